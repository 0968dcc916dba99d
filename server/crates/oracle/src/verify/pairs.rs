//! Finds what has become of each old test: the same test, one with another name or place, cases of a table, or nothing.
//!
//! A test lives on in new ones that have its values and call its functions. Whether it still holds is not decided
//! here, but by running its old text.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base::{TestId, Verdict};
use languages::names::pieces;

use super::edits::Edits;
use super::rows::{lost_copies, surplus, take_renumbered};
use super::side::Results;
use super::written::{Facts, Sources, Written, own_name, without_case};

/// A longer test may lose a message or a helper on its way. One with four facts or fewer must keep them all.
const ENOUGH: f32 = 0.8;
/// For a test that has kept its own name, in another file or class.
const ENOUGH_FOR_A_NAMESAKE: f32 = 0.5;
const LEAST_STEPS: usize = 4;

/// With no old test it was added, and with no new one it has gone.
#[derive(Debug, Default)]
pub struct Pair {
    pub old: Vec<TestId>,
    pub new: Vec<TestId>,
}

/// The results of one function that the other side lacks.
struct Function {
    id: TestId,
    written: Option<Arc<Written>>,
    cases: Vec<TestId>,
}

/// Whether an old function lives on as a new one.
type Rule<'a> = &'a dyn Fn(&Function, &Function) -> bool;

pub fn pairs(old: &Results, new: &Results, edits: &Edits) -> Vec<Pair> {
    let same = old.keys().filter(|id| new.contains_key(id));
    let mut pairs = Vec::from_iter(same.map(|id| Pair { old: vec![id.clone()], new: vec![id.clone()] }));
    let (gone, mut fresh) = (only_in(old, new, &edits.old), only_in(new, old, &edits.new));
    let mut left = Vec::new();
    for function in gone {
        let in_file = new.range(TestId::all_in(function.id.file.clone())..).map(|(id, _)| id);
        let mut in_file = in_file.take_while(|id| id.file == function.id.file);
        match fresh.iter().position(|it| it.id == function.id) {
            Some(place) => pairs.extend(by_cases(function, fresh.remove(place).cases, [old, new], edits)),
            None if in_file.any(|id| function.id.covers(id) && identify(id, &edits.new).0 == function.id) => {
                let both = function.written.clone().zip(edits.new.written(&function.id));
                let copies = both.map_or(0, |(old, new)| lost_copies(&old, &new));
                left.extend((function.cases.len() > copies).then_some(function));
            }
            None => left.insert(0, function),
        }
    }
    let is_copy = |old: &Function, new: &Function| {
        old.written.as_ref().zip(new.written.as_ref()).is_some_and(|(old, new)| old.shape == new.shape)
    };
    let is_namesake = |old: &Function, new: &Function| {
        let is_similar = |(old, new): (&Arc<Written>, &Arc<Written>)| {
            old.facts.share_in(&with_support(new, edits)) >= ENOUGH_FOR_A_NAMESAKE
        };
        // In Go a name belongs to its package, whichever file holds it.
        let is_same_test = old.id.file.extension() == "go" && old.id.file.parent() == new.id.file.parent();
        let is_moved = old.id.name == new.id.name && (is_same_test || !edits.new.file(&old.id.file).exists);
        !old.id.is_scope()
            && own_name(&old.id) == own_name(&new.id)
            && (is_moved || old.written.as_ref().zip(new.written.as_ref()).is_none_or(is_similar))
    };
    let rules: [Rule<'_>; 3] = [&|old, new| is_copy(old, new) && is_namesake(old, new), &is_copy, &is_namesake];
    for fits in rules {
        for function in std::mem::take(&mut left) {
            match fresh.iter().position(|it| fits(&function, it)) {
                Some(place) => pairs.extend(by_cases(function, fresh.remove(place).cases, [old, new], edits)),
                None => left.push(function),
            }
        }
    }

    let heirs = if left.is_empty() { Vec::new() } else { heirs(&fresh, new, edits) };
    let mut merged: BTreeMap<Vec<TestId>, Vec<TestId>> = BTreeMap::new();
    for function in left {
        let found = function.written.as_ref().map(|written| carried_on(written, &heirs, edits)).unwrap_or_default();
        merged.entry(found).or_default().extend(function.cases);
    }
    let taken = BTreeSet::from_iter(merged.keys().flatten().cloned());
    pairs.extend(merged.into_iter().map(|(new, old)| Pair { old, new }));
    let added = fresh.into_iter().flat_map(|function| function.cases).filter(|id| !taken.contains(id));
    pairs.extend(added.map(|id| Pair { old: Vec::new(), new: vec![id] }));
    pairs
}

fn identify(id: &TestId, sources: &Sources) -> (TestId, Option<Arc<Written>>) {
    let written = Some(id).filter(|id| !id.is_scope()).and_then(|id| sources.written(id));
    let function = written.as_ref().map(|written| written.id.clone());
    (function.unwrap_or_else(|| TestId::new(id.file.clone(), without_case(&id.name))), written)
}

fn only_in(own: &Results, other: &Results, sources: &Sources) -> Vec<Function> {
    let mut functions = BTreeMap::new();
    for case in own.keys().filter(|id| !other.contains_key(id)) {
        let (id, written) = identify(case, sources);
        functions.entry(id.clone()).or_insert(Function { id, written, cases: Vec::new() }).cases.push(case.clone());
    }
    functions.into_values().collect()
}

/// Cases may take their names from their values or from chance, so they are counted where the names do not agree.
fn by_cases(function: Function, mut fresh: Vec<TestId>, [old, new]: [&Results; 2], edits: &Edits) -> Vec<Pair> {
    let case_of = |id: &TestId, sources: &Sources| {
        let case = id.name.strip_prefix(&identify(id, sources).0.name);
        case.unwrap_or(own_name(id)).to_owned()
    };
    let mut by_name: BTreeMap<String, TestId> = fresh.iter().map(|id| (case_of(id, &edits.new), id.clone())).collect();
    let (mut pairs, mut gone) = (Vec::new(), Vec::new());
    let heir = fresh.first().and_then(|id| identify(id, &edits.new).1);
    for id in function.cases {
        match by_name.remove(&case_of(&id, &edits.old)) {
            Some(same) => pairs.push(Pair { old: vec![id], new: vec![same] }),
            None => gone.push(id),
        }
    }
    let taken = BTreeSet::from_iter(pairs.iter().flat_map(|pair| pair.new.clone()));
    fresh.retain(|id| !taken.contains(id));
    // Where only a number tells cases apart, a guess could make one that failed before seem new or broken.
    let had_failures = gone.iter().any(|id| old[id].failure().is_some());
    if !had_failures && gone.iter().all(|id| !is_skipped(&old[id])) && fresh.iter().all(|id| !is_skipped(&new[id])) {
        pairs.extend(take_renumbered(&mut gone, &mut fresh).into_iter().map(|[old, new]| Pair { old, new }));
    }
    let running = Vec::from_iter(fresh.iter().filter(|id| !is_skipped(&new[*id])));
    let ran = gone.iter().filter(|id| !is_skipped(&old[*id])).count();
    let both = function.written.as_ref().zip(heir.as_ref());
    let is_rewritten = both.is_some_and(|(old, new)| keeps_every_value(old, new, edits));
    let copies = both.map_or(0, |(old, new)| lost_copies(old, new));
    let has_enough = if ran > 0 { running.len() + copies >= ran } else { fresh.len() + copies >= gone.len() };
    let mut added = BTreeSet::from_iter(&fresh);
    if !gone.is_empty() && (is_rewritten || has_enough) {
        added = surplus(&gone, &running);
        added.retain(|id| !had_failures || new[*id].passed());
        let renamed = Vec::from_iter(fresh.iter().filter(|id| !added.contains(id)).cloned());
        // With none left, they live on in cases that have been paired already.
        pairs.extend((!renamed.is_empty()).then_some(Pair { old: gone, new: renamed }));
    } else {
        pairs.extend((!gone.is_empty()).then(|| Pair { old: gone, new: Vec::new() }));
    }
    pairs.extend(added.into_iter().map(|id| Pair { old: Vec::new(), new: vec![id.clone()] }));
    pairs
}

pub fn is_skipped(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Skipped(_))
}

/// For a function that has fewer cases than it had, and so must show that it lost none of them.
fn keeps_every_value(old: &Written, new: &Written, edits: &Edits) -> bool {
    let lost = old.facts.clone().since(&with_support(new, edits));
    old.shape != new.shape && !old.facts.values.is_empty() && lost.values.is_empty() && !loses_support(old, edits)
}

fn support(written: &Written, sources: &Sources) -> Facts {
    Facts::of(&written.id.file, &sources.file(&written.id.file).support)
}

fn loses_support(old: &Written, edits: &Edits) -> bool {
    edits.new.file(&old.id.file).exists && !support(old, &edits.old).since(&support(old, &edits.new)).values.is_empty()
}

/// With the tables and helpers that its file has gained, into which its values may have moved.
fn with_support(new: &Written, edits: &Edits) -> Facts {
    let (now, before) = (support(new, &edits.new), support(new, &edits.old));
    let calls = &now.calls - &before.calls;
    let mut facts = Facts { calls, ..now.since(&before) };
    facts.add(&new.facts);
    facts
}

/// A test that may have taken an old one in, with what it has gained.
struct Heir {
    written: Arc<Written>,
    gained: Facts,
    cases: Vec<TestId>,
}

fn heirs(fresh: &[Function], new: &Results, edits: &Edits) -> Vec<Heir> {
    let mut functions: BTreeMap<TestId, Heir> = BTreeMap::new();
    let is_fresh = BTreeSet::from_iter(fresh.iter().flat_map(|function| &function.cases));
    for id in new.keys().filter(|id| edits.has_changed(&id.file)) {
        let Some(written) = identify(id, &edits.new).1 else { continue };
        let before = edits.old.written(&written.id).filter(|before| before.id == written.id);
        if before.as_ref().is_some_and(|before| before.shape == written.shape) && !is_fresh.contains(id) {
            continue;
        }
        let heir = || {
            let gained = with_support(&written, edits).since(&before.map(|it| it.facts.clone()).unwrap_or_default());
            Heir { written: written.clone(), gained, cases: Vec::new() }
        };
        functions.entry(written.id.clone()).or_insert_with(heir).cases.push(id.clone());
    }
    functions.into_values().collect()
}

/// A test of several steps that has kept them all and most of its name is the same one, even with other values.
fn is_reworked(old: &Written, new: &Written) -> bool {
    let [words, others] = [old, new].map(|test| BTreeSet::from_iter(pieces(own_name(&test.id))));
    let has_steps = old.facts.calls.len() >= LEAST_STEPS && old.facts.calls.is_subset(&new.facts.calls);
    has_steps && 3 * words.intersection(&others).count() >= 2 * words.len().max(others.len())
}

/// The cases of the one test that holds enough of `old`, or of all that it was split into.
fn carried_on(old: &Written, heirs: &[Heir], edits: &Edits) -> Vec<TestId> {
    // A test that is still there as it was has been left out, whatever else is like it.
    if edits.new.written(&old.id).is_some_and(|now| now.id == old.id && now.shape == old.shape) {
        return Vec::new();
    }
    let others = || heirs.iter().filter(|heir| heir.written.id != old.id);
    let fit = |heir: &Heir| (old.facts.share_in(&heir.gained), heir.written.facts.share_in(&old.facts));
    let best = others().max_by(|left, right| fit(left).partial_cmp(&fit(right)).unwrap_or(std::cmp::Ordering::Equal));
    if let Some(heir) = best.filter(|heir| fit(heir).0 >= ENOUGH || is_reworked(old, &heir.written)) {
        return heir.cases.clone();
    }
    let own = heirs.iter().filter(|heir| heir.written.id == old.id);
    let parts = Vec::from_iter(others().filter(|heir| fit(heir).1 >= ENOUGH_FOR_A_NAMESAKE).chain(own));
    let mut together = Facts::default();
    parts.iter().for_each(|part| together.add(&part.written.facts));
    let is_whole = old.facts.clone().since(&together).values.is_empty() && old.facts.share_in(&together) >= ENOUGH;
    parts.iter().filter(|_| is_whole).flat_map(|part| part.cases.clone()).collect()
}
