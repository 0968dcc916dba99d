//! What a run has achieved so far. It outlives a cancelled or failed run, so no verified fix is lost.

use super::journal::Journal;
use super::report::Tests;
use super::{Ending, Fix, Goal, Outcome, Report, Task};
use crate::display::{count, list, number, one_line};
use crate::oracle::{Proof, Verified};
use crate::runner::{Suite, TestId};
use crate::workspace::{Patch, ProjectState, RelPath};

/// Any ending but `fixed`, with what the user is told.
#[derive(Clone, Debug)]
pub struct Stop {
    pub ending: Ending,
    pub why: String,
}

impl Stop {
    pub fn new(ending: Ending, why: impl Into<String>) -> Self {
        Self { ending, why: why.into() }
    }

    pub fn error(error: &anyhow::Error) -> Self {
        Self::new(Ending::Error, format!("{error:#}"))
    }
}

/// One group's fix, and all that is to be said about it.
pub struct Entry {
    pub verified: Verified,
    pub suite: Suite,
    pub cause: String,
    pub warnings: Vec<String>,
    pub allowed: Vec<RelPath>,
    pub by_search: bool,
}

#[derive(Default)]
pub struct Ledger {
    expected: Vec<TestId>,
    entries: Vec<Entry>,
    /// Failing tests that another group's fix has mended too.
    bystanders: Vec<(Suite, Vec<TestId>)>,
    first_stop: Option<Stop>,
    is_spent: bool,
    /// The current group's best attempt, with the number of targets that it makes pass.
    attempt: Option<(Patch, usize)>,
    /// The best attempts of the groups that were not fixed, as diffs.
    unverified: String,
    pub offer_update: bool,
    /// Why the tests did not see the latest patch that was refused, if that is so.
    pub unseen: Option<String>,
    /// The own command that found nothing to fix.
    pub command: String,
    /// What the snapshot was taken of.
    pub state: ProjectState,
}

/// There is no way to end as `fixed` without a `Verified`.
enum Conclusion<'a> {
    Fixed(&'a Verified),
    Stopped(Stop),
}

impl Ledger {
    pub fn expect(&mut self, tests: impl Iterator<Item = TestId>) {
        self.expected.extend(tests);
    }

    /// All that is verified so far.
    pub fn patch(&self) -> Patch {
        self.entries.last().map(|entry| entry.verified.patch().clone()).unwrap_or_default()
    }

    pub fn fixed(&self) -> Vec<TestId> {
        self.fixed_by_suite().into_iter().flat_map(|(_, tests)| tests).collect()
    }

    pub fn fixed_by_suite(&self) -> Vec<(Suite, Vec<TestId>)> {
        let targets = self.entries.iter().map(|entry| (entry.suite.clone(), entry.verified.tests().to_vec()));
        targets.chain(self.bystanders.iter().cloned()).collect()
    }

    /// Whether a test failed in the last proof that held it, whatever it does alone.
    pub fn fails_in_the_proof(&self, test: &TestId) -> bool {
        self.proof().still_failing.iter().any(|id| id == test || (test.is_scope() && test.covers(id)))
    }

    fn proof(&self) -> Proof {
        let mut proof = Proof::default();
        self.entries.iter().for_each(|entry| proof.add(entry.verified.proof()));
        proof
    }

    fn conclusion(&self) -> Conclusion<'_> {
        match (self.first_stop.clone(), self.entries.last()) {
            (None, Some(last)) => Conclusion::Fixed(&last.verified),
            (stop, _) => Conclusion::Stopped(stop.unwrap_or_else(|| Stop::new(Ending::GaveUp, "Nothing was fixed."))),
        }
    }

    pub fn add(&mut self, entry: Entry) {
        self.entries.push(entry);
        (self.attempt, self.unseen) = (None, None);
    }

    pub fn add_bystanders(&mut self, suite: &Suite, tests: Vec<TestId>) {
        self.bystanders.push((suite.clone(), tests));
    }

    pub fn note_attempt(&mut self, patch: &Patch, targets_passing: usize) {
        if self.attempt.as_ref().is_none_or(|(_, best)| targets_passing >= *best) {
            self.attempt = Some((patch.since(&self.patch()), targets_passing));
        }
    }

    pub fn stop(&mut self, mut stop: Stop) {
        stop.why.extend(self.unseen.take().map(|why| format!(" {why}")));
        self.is_spent |= stop.ending == Ending::BudgetSpent;
        self.unverified.extend(self.attempt.take().map(|(attempt, _)| attempt.diff()));
        self.first_stop.get_or_insert(stop);
    }

    pub fn cancel(&mut self) {
        self.first_stop = None;
        self.stop(Stop::new(Ending::Cancelled, "Cancelled. Your files are unchanged."));
    }

    pub fn has_stopped(&self) -> bool {
        self.first_stop.is_some()
    }

    /// For when its real cause has come to light.
    pub fn forget_stop(&mut self) {
        self.first_stop = None;
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent
    }

    pub fn close(self, task: &Task, journal: &Journal) -> Outcome {
        let (ending, patch, stop) = match self.conclusion() {
            Conclusion::Fixed(verified) => (Ending::Fixed, verified.patch().clone(), None),
            Conclusion::Stopped(stop) => (stop.ending, self.patch(), Some(stop.why)),
        };
        let (fixed, mut proof) = (self.fixed(), self.proof());
        for others in [&mut proof.checked, &mut proof.unchecked] {
            others.retain(|id| !fixed.iter().any(|target| target == id || (target.is_scope() && target.covers(id))));
        }
        proof.still_failing.retain(|id| !fixed.contains(id));
        let unfixed = self.expected.iter().filter(|id| !fixed.contains(id));
        let tests = Tests {
            fixed: fixed.iter().map(TestId::to_string).collect(),
            unfixed: unfixed.map(TestId::to_string).collect(),
            still_failing: proof.still_failing.iter().map(TestId::to_string).collect(),
            checked: proof.checked.len(),
            total: proof.checked.len() + proof.unchecked.len(),
        };
        let mut warnings: Vec<String> = self.entries.iter().flat_map(|entry| entry.warnings.clone()).collect();
        warnings.extend(proof.warnings());
        let summary = self.summary(task, journal, stop, &proof);
        let (turns, usage) = {
            let tally = journal.tally();
            (tally.turns.clone(), tally.totals())
        };
        let command = if self.entries.is_empty() { self.command.clone() } else { proof.command() };
        let report = Report {
            run: task.run.clone(),
            ending,
            summary,
            diff: String::new(),
            command,
            warnings,
            tests,
            turns,
            usage,
        };
        let fix = (!self.entries.is_empty()).then(|| Fix {
            cause: journal.secrets.mask(&one_line(
                &self.entries.iter().map(|entry| entry.cause.as_str()).collect::<Vec<_>>().join(" "),
                300,
            )),
            proof: proof.sentence(fixed.len()),
            tests: fixed,
            goal: task.goal,
            allowed: self.entries.iter().flat_map(|entry| entry.allowed.clone()).collect(),
            patch: patch.clone(),
            state: self.state.clone(),
        });
        // A mask in the diff would be written to a file by whoever applies it.
        let report = Report { diff: patch.diff(), ..journal.masked(report) };
        Outcome {
            report,
            fix,
            attempt: Some(journal.secrets.mask(&self.unverified)).filter(|diff| !diff.is_empty()),
            offer_update: self.offer_update && task.goal == Goal::FixCode,
        }
    }

    fn summary(&self, task: &Task, journal: &Journal, stop: Option<String>, proof: &Proof) -> String {
        let seconds = journal.elapsed().as_secs_f64();
        let totals = journal.tally().totals();
        let mut sentences: Vec<String> = Vec::from_iter(stop);
        if !self.entries.is_empty() {
            let places = list(self.patch().hunks(), 3);
            let turns = count(totals.requests as usize, "turn");
            sentences.push(match (&self.first_stop, task.goal) {
                (Some(_), _) => format!("The other failures have a verified fix ({places})."),
                (None, Goal::FixCode) => format!("Fixed in {turns} ({places})."),
                (None, Goal::UpdateTest) => {
                    format!("Test updated to match the code in {turns} ({places}); the code is unchanged.")
                }
            });
            sentences.push(proof.sentence(self.fixed().len()));
        }
        if self.entries.iter().any(|entry| entry.by_search) {
            sentences.push("Found by search.".to_owned());
        }
        let removed = list(self.entries.iter().flat_map(|entry| entry.verified.removed()), 10);
        sentences
            .extend((!removed.is_empty()).then(|| format!("Took out debugging output and scratch files: {removed}.")));
        if totals.requests > 0 {
            let cost = totals.cost.filter(|cost| *cost > 0.0).map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
            sentences.push(format!("{} tokens{cost}, {seconds:.1} s.", number(totals.total_tokens)));
        }
        let ended = |sentence: &String| {
            if sentence.ends_with(['.', '?', '!']) || sentences.len() == 1 {
                sentence.clone()
            } else {
                format!("{sentence}.")
            }
        };
        sentences.iter().map(ended).collect::<Vec<_>>().join(" ")
    }
}
