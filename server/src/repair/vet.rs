//! Takes a candidate that passes its first test through the other tests that reach it, and weighs what it does there.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Problem;
use super::candidate::{Candidate, Change};
use super::trial::{Job, Outcome, Trials};
use super::worker::Steps;
use crate::runner::{Lines, TestId};
use crate::syntax::lines;
use crate::workspace::RelPath;

/// How many passing tests a candidate meets here. Rivals meet more, and the oracle runs them all.
const CHECKS: usize = 60;
const FEWEST_CHECKS: usize = 16;
const OTHER_FAILURES: usize = 12;
/// An edit with less than this share of a survivor's score is no serious rival.
const RIVAL: f64 = 0.2;
const RIVAL_ON_THE_LINE: f64 = 0.06;

/// A candidate that passes every target and breaks none of the tests that it met.
pub struct Survivor {
    pub candidate: Candidate,
    /// Of the failing tests that reach it and are no targets, those that it mends and those that it does not.
    pub mends: usize,
    pub leaves: usize,
    /// Of the passing tests that reach it, those in which its function now gives other values.
    pub disturbs: usize,
    pub checked: usize,
}

impl Survivor {
    /// Whether an edit with this score, or these odds, could be the fix in this one's place.
    pub fn is_rivalled_by(&self, other: &Candidate, score: f64) -> bool {
        // Where the line is agreed on, the odds of two edits say little about which was meant.
        score >= self.score() * if self.shares_lines_with(other) { RIVAL_ON_THE_LINE } else { RIVAL }
    }

    pub fn shares_lines_with(&self, other: &Candidate) -> bool {
        let (ours, theirs) = (&self.candidate.changes, &other.changes);
        let is_same = |(ours, theirs): (&Change, &Change)| {
            ours.edit.line == theirs.edit.line && ours.file.path == theirs.file.path
        };
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_same)
    }

    pub fn score(&self) -> f64 {
        // A slip is the cause of all the failures that run through it, as a rule.
        let explained = (1 + self.mends) as f64 / (1 + self.mends + self.leaves) as f64;
        let calm = if self.disturbs == 0 { 1.0 } else { 0.6 - 0.3 * self.disturbs as f64 / self.checked as f64 };
        self.candidate.odds * calm * if self.leaves == 0 { 1.0 } else { 0.15 * explained }
    }
}

pub enum Vetted {
    Survives(Survivor),
    /// It breaks nothing, but this target still fails.
    Partly(TestId, Outcome),
    Rejected,
}

pub struct Vet<'a> {
    problem: &'a Problem<'a>,
    /// Tests that have rejected a candidate. They go first.
    strict: BTreeSet<TestId>,
    /// Tests that pass in the suite, but not in a trial without any edit.
    unsound: BTreeSet<TestId>,
    /// What some functions do without any edit.
    unedited: BTreeMap<Vec<(RelPath, u32)>, Unedited>,
}

struct Unedited {
    steps: Steps,
    /// Only those values that two runs agree on.
    values: BTreeMap<String, u32>,
}

fn reaches(ran: &Lines, change: &Change) -> bool {
    let span = change.function().map_or(1..=u32::MAX, lines);
    ran.get(&change.file.path).is_some_and(|ran| ran.iter().any(|line| span.contains(line)))
}

impl<'a> Vet<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        Self { problem, strict: BTreeSet::new(), unsound: BTreeSet::new(), unedited: BTreeMap::new() }
    }

    /// Up to `most` tests that reach one of `changes` and passed (or failed) before, spread over the suite.
    pub fn reaching(&self, trials: &Trials<'_>, changes: &[&Change], passed: bool, most: usize) -> Vec<&'a TestId> {
        let problem = self.problem;
        let mut found: Vec<(bool, &TestId)> = Vec::new();
        for (id, ran, _) in problem.covered().filter(|(.., did)| *did == passed) {
            if changes.iter().any(|change| change.function().is_none() || reaches(ran, change)) {
                let on_line = |it: &&Change| ran.get(&it.file.path).is_some_and(|ran| ran.contains(&it.edit.line));
                found.push((changes.iter().any(on_line), id));
            }
        }
        found.retain(|(_, id)| trials.knows(id) && !self.unsound.contains(id) && !problem.failing.contains(id));
        // Neighbours in the suite tend to check the same thing.
        let scattered = |id: &TestId| xxhash_rust::xxh3::xxh3_64(id.name.as_bytes());
        found.sort_by_cached_key(|(on_line, id)| (!on_line, scattered(id)));
        let mut found: Vec<_> = found.into_iter().map(|(_, id)| id).take(most).collect();
        if passed {
            // Code that runs once and is then remembered shows only in the coverage of the first test to need it, and
            // some runners give no coverage at all.
            let is_usable = |id: &&TestId| trials.knows(id) && !self.unsound.contains(id) && !found.contains(id);
            let mut spare: Vec<_> =
                problem.survey.iter().flat_map(|survey| survey.passed()).filter(is_usable).collect();
            let is_neighbour = |id: &TestId| problem.failing.iter().any(|target| target.file == id.file);
            spare.sort_by_cached_key(|id| (!self.strict.contains(id), !is_neighbour(id), scattered(id)));
            found.extend(spare.into_iter().take(FEWEST_CHECKS.saturating_sub(found.len())));
        }
        found.sort_by_key(|id| (!self.strict.contains(id), &id.file));
        found
    }

    pub async fn vet(&mut self, trials: &mut Trials<'_>, candidate: &Candidate) -> Result<Vetted> {
        let changes: Vec<_> = candidate.changes.iter().collect();
        let others = self.reaching(trials, &changes, false, OTHER_FAILURES);
        let targets: Vec<_> = self.problem.failing.iter().filter(|id| trials.knows(id)).collect();
        let (checks, outcome) = loop {
            let checks = self.reaching(trials, &changes, true, CHECKS);
            let optional = targets.iter().chain(&others).map(|id| (*id, false));
            let tests = checks.iter().map(|id| (*id, true)).chain(optional).collect();
            let job = Job { candidate, tests, watch: changes.clone(), probe: false };
            let outcome = trials.run(&[job]).await?.pop().unwrap_or_default();
            match checks.iter().find(|id| !outcome.passed(id)) {
                None => break (checks, outcome),
                Some(broken) if outcome.verdicts.is_empty() || self.is_sound(trials, broken).await? => {
                    return Ok(Vetted::Rejected);
                }
                Some(_) => {}
            }
        };
        if let Some(&target) = targets.iter().find(|id| !outcome.passed(id)) {
            return Ok(Vetted::Partly(target.clone(), outcome));
        }
        let mends = others.iter().filter(|id| outcome.passed(id)).count();
        let mut survivor = Survivor {
            candidate: candidate.clone(),
            mends,
            leaves: others.len() - mends,
            disturbs: 0,
            checked: checks.len(),
        };
        if trials.is_quick(candidate) && !checks.is_empty() {
            let unedited = self.unedited(trials, &changes, &checks).await?;
            if checks.len() < CHECKS && deadens(&changes, &unedited.steps, &outcome.steps) {
                return Ok(Vetted::Rejected);
            }
            let differs = |(key, value): &(&String, &u32)| outcome.values.get(*key).is_some_and(|now| now != *value);
            survivor.disturbs = unedited.values.iter().filter(differs).count().min(checks.len());
        }
        Ok(Vetted::Survives(survivor))
    }

    /// Whether the failure of a test in a trial can be laid to the candidate.
    pub async fn is_sound(&mut self, trials: &mut Trials<'_>, test: &TestId) -> Result<bool> {
        if self.strict.contains(test) || !trials.is_warm() {
            return Ok(true);
        }
        let nothing = Candidate::default();
        let job = Job { candidate: &nothing, tests: vec![(test, true); 2], watch: Vec::new(), probe: false };
        let is_sound = trials.run(&[job]).await?.iter().all(|outcome| outcome.passed(test));
        if is_sound { &mut self.strict } else { &mut self.unsound }.insert(test.clone());
        Ok(is_sound)
    }

    async fn unedited(
        &mut self,
        trials: &mut Trials<'_>,
        changes: &[&Change],
        checks: &[&TestId],
    ) -> Result<&Unedited> {
        let places: Vec<_> =
            changes.iter().map(|change| change.place()).map(|(path, line)| (path.clone(), line)).collect();
        if !self.unedited.contains_key(&places) {
            let nothing = Candidate::default();
            let tests: Vec<_> = checks.iter().map(|id| (*id, false)).collect();
            let job = || Job { candidate: &nothing, tests: tests.clone(), watch: changes.to_vec(), probe: false };
            let mut runs = trials.run(&[job(), job()]).await?;
            let (again, Outcome { steps, mut values, .. }) =
                (runs.pop().unwrap_or_default(), runs.pop().unwrap_or_default());
            values.retain(|key, value| again.values.get(key) == Some(value));
            self.unedited.insert(places.clone(), Unedited { steps, values });
        }
        Ok(&self.unedited[&places])
    }
}

/// Whether a line that passing tests ran now never runs, or a condition that went both ways now goes one.
fn deadens(changes: &[&Change], before: &Steps, after: &Steps) -> bool {
    // Lines that have moved cannot be matched up.
    let [change] = changes else { return false };
    if after.is_empty() || change.edit.text.contains('\n') || change.growth() != 0 {
        return false;
    }
    let reached = |steps: &Steps| steps.iter().map(|(_, _, to)| *to).collect::<BTreeSet<_>>();
    let ways = |steps: &Steps| steps.iter().filter(|(_, from, _)| *from == change.edit.line).count();
    let is_branch = |line: &str| ["if ", "elif ", "while "].iter().any(|word| line.trim_start().starts_with(word));
    let on_branch = change.file.text.lines().nth(change.edit.line as usize - 1).is_some_and(is_branch);
    !reached(before).is_subset(&reached(after)) || (on_branch && ways(before) > 1 && ways(after) == 1)
}
