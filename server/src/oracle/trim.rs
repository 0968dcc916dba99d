//! Drops the hunks that a fix does not need. What is left has been through the whole proof again.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;

use super::{Oracle, Verified};
use crate::runner::TestId;
use crate::workspace::{Hunk, Patch, RelPath};

/// Each try costs a test run.
const MOST_TRIES: usize = 16;

impl Oracle {
    pub(super) async fn trim(&mut self, whole: Verified, allowed: &[RelPath], related: &[TestId]) -> Result<Verified> {
        let base = self.rules.base.clone();
        let own = whole.patch.since(&base);
        let all = own.hunks();
        let units = units(&own, &all);
        let without = |dropped: &[&Vec<Hunk>]| {
            let is_kept = |hunk: &&Hunk| !dropped.iter().any(|unit| unit.contains(hunk));
            base.then(&own.only(&all.iter().filter(is_kept).cloned().collect::<Vec<_>>()))
        };
        let verified = |dropped: &[&Vec<Hunk>], proof| {
            let places = all.iter().filter(|hunk| dropped.iter().any(|unit| unit.contains(hunk))).map(Hunk::to_string);
            Verified { patch: without(dropped), proof, dropped: places.collect() }
        };
        let deadline = Instant::now() + self.lab.stage.settings.trial_budget();

        // The targets alone are a cheap first sieve.
        let mut needless: Vec<&Vec<Hunk>> = Vec::new();
        for unit in units.iter().rev().take(MOST_TRIES) {
            if needless.len() + 1 == units.len() || Instant::now() > deadline {
                break;
            }
            needless.push(unit);
            let patch = without(&needless);
            if self.breach(&patch, allowed).is_some() || self.still_failing(&self.run_targets(&patch).await?).is_some()
            {
                needless.pop();
            }
        }
        if needless.is_empty() {
            return Ok(whole);
        }
        if let Ok(proof) = self.prove(&without(&needless), related).await? {
            return Ok(verified(&needless, proof));
        }
        // Another test or a check needs one of them.
        let (mut best, mut dropped) = (whole, Vec::new());
        for unit in needless.iter().filter(|_| needless.len() > 1 && Instant::now() < deadline) {
            dropped.push(*unit);
            match self.prove(&without(&dropped), related).await? {
                Ok(proof) => best = verified(&dropped, proof),
                Err(_) => _ = dropped.pop(),
            }
        }
        Ok(best)
    }
}

/// Hunks stand or fall together if they share a name that the patch brings in or takes away: no test may reach the
/// line that needs a new import, or the caller of a renamed function.
fn units(patch: &Patch, hunks: &[Hunk]) -> Vec<Vec<Hunk>> {
    let moved: BTreeSet<String> = patch.iter().flat_map(|(_, change)| differing_names(change.texts())).collect();
    let mut units: Vec<(BTreeSet<String>, Vec<Hunk>)> = Vec::new();
    for hunk in hunks {
        let mut unit = (&differing_names(patch.hunk_texts(hunk)) & &moved, vec![hunk.clone()]);
        unit.0.extend(moved_lines(patch, hunk));
        let own = unit.0.clone();
        for (names, hunks) in units.extract_if(.., |(names, _)| !names.is_disjoint(&own)) {
            unit.0.extend(names);
            unit.1.extend(hunks);
        }
        units.push(unit);
    }
    units.into_iter().map(|(_, hunks)| hunks).collect()
}

/// The lines that a hunk adds or removes and that the file has as often as before: half of a move is a copy or a loss.
fn moved_lines(patch: &Patch, hunk: &Hunk) -> Vec<String> {
    let Some([before, after]) = patch.get(&hunk.path).map(|change| change.texts()) else { return Vec::new() };
    let times = |text: &str, line: &str| text.lines().filter(|other| other.trim() == line).count();
    let [old, new] = patch.hunk_texts(hunk);
    let lines = old.lines().chain(new.lines()).map(str::trim).filter(|line| !line.is_empty()).take(40);
    let has_moved = |line: &&str| times(&old, line) != times(&new, line) && times(&before, line) == times(&after, line);
    lines.filter(has_moved).map(str::to_owned).collect()
}

/// The names in code that only one of two texts holds.
fn differing_names(texts: [String; 2]) -> BTreeSet<String> {
    /// Words that any line may bring in, and that tie it to no other.
    const COMMON: [&str; 22] = [
        "and", "const", "def", "else", "False", "false", "fn", "for", "from", "func", "if", "import", "in", "is",
        "let", "None", "not", "or", "print", "return", "True", "true",
    ];
    let [before, after] = texts.map(|text| {
        let code = text
            .lines()
            .map(|line| ["# ", "// "].iter().fold(line, |code, mark| code.split(mark).next().unwrap_or(code)));
        let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words
            .filter(|word| word.starts_with(|c: char| !c.is_numeric()) && !COMMON.contains(word))
            .map(str::to_owned)
            .collect::<BTreeSet<_>>()
    });
    &before ^ &after
}
