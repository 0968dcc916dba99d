//! The cases of one test function, when its table has changed. A case may take its name from its values, its place or
//! chance, so a name that has gone does not show that a case has.

use std::collections::{BTreeMap, BTreeSet};

use base::TestId;
use regex::regex;

use super::written::{Written, tokens};

const MOST_COMPARISONS: usize = 1_000_000;

/// A runner numbers the values that it cannot print and the cases that share a name, as in `value3`. Any new row moves
/// those numbers.
pub fn without_numbering(id: &TestId) -> TestId {
    let (function, case) = id.name.split_at(id.name.find(['[', '#']).unwrap_or(id.name.len()));
    TestId::new(id.file.clone(), format!("{function}{}", regex!(r"([\p{L}_#])\d+\b").replace_all(case, "$1")))
}

/// Takes out the cases that have only got another number, and returns the old and the new ones of each name.
pub fn take_renumbered(gone: &mut Vec<TestId>, fresh: &mut Vec<TestId>) -> Vec<[Vec<TestId>; 2]> {
    let mut alike: BTreeMap<TestId, [Vec<TestId>; 2]> = BTreeMap::new();
    for (side, cases) in [&mut *gone, &mut *fresh].into_iter().enumerate() {
        cases.drain(..).for_each(|id| alike.entry(without_numbering(&id)).or_default()[side].push(id));
    }
    for [old, new] in alike.values_mut() {
        let kept = old.len().min(new.len());
        gone.extend(old.drain(kept..));
        fresh.extend(new.drain(kept..));
    }
    alike.into_values().filter(|[old, _]| !old.is_empty()).collect()
}

/// What is left of `fresh` when each of `gone` has taken the one whose name is most like its own.
pub fn surplus<'a>(gone: &[TestId], fresh: &[&'a TestId]) -> BTreeSet<&'a TestId> {
    if fresh.len() <= gone.len() || gone.len() * fresh.len() > MOST_COMPARISONS {
        return BTreeSet::new();
    }
    let words = |id: &TestId| BTreeSet::from_iter(regex!(r"\w+").find_iter(&id.name).map(|it| it.as_str().to_owned()));
    let mut left = Vec::from_iter(fresh.iter().map(|id| (*id, words(id))));
    for own in gone.iter().map(words) {
        if let Some(nearest) = (0..left.len()).min_by_key(|place| own.symmetric_difference(&left[*place].1).count()) {
            left.remove(nearest);
        }
    }
    left.into_iter().map(|(id, _)| id).collect()
}

/// How many rows a table has lost that were copies of rows which it still has.
pub fn lost_copies(old: &Written, new: &Written) -> usize {
    let [old, new] = [old, new].map(|test| tokens(&test.id.file, &test.text));
    let mut amounts: BTreeMap<&[String], [usize; 2]> = BTreeMap::new();
    for (side, rows) in [table(&old), table(&new)].into_iter().enumerate() {
        rows.into_iter().for_each(|row| amounts.entry(row).or_default()[side] += 1);
    }
    amounts.into_values().filter(|[_, has]| *has > 0).map(|[had, has]| had.saturating_sub(has)).sum()
}

/// The first of the longest lists whose items end in a bracket.
fn table(tokens: &[String]) -> Vec<&[String]> {
    let is_closing = |token: &String| matches!(token.as_str(), ")" | "]" | "}");
    let (mut open, mut longest) = (Vec::<(usize, Vec<&[String]>)>::new(), Vec::new());
    for (place, token) in tokens.iter().enumerate() {
        if matches!(token.as_str(), "(" | "[" | "{") {
            open.push((place + 1, Vec::new()));
        } else if let Some((start, rows)) = open.last_mut().filter(|_| token == "," || is_closing(token)) {
            rows.extend(Some(&tokens[*start..place]).filter(|row| row.last().is_some_and(is_closing)));
            *start = place + 1;
            if let Some((_, rows)) = open.pop_if(|_| is_closing(token)).filter(|(_, rows)| rows.len() > longest.len()) {
                longest = rows;
            }
        }
    }
    longest
}
