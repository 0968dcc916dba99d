//! What the oracle answers: a verified patch with its proof, or the objection to a patch.

use std::collections::BTreeSet;

use base::display::{count, list, number};
use base::{Failure, Patch, TestId};

pub type Judgement = Result<Verified, Objection>;

pub struct Verified {
    patch: Patch,
    /// Never empty.
    tests: Vec<TestId>,
    proof: Proof,
    pub(super) removed: Vec<String>,
}

impl Verified {
    pub(super) fn new(patch: Patch, tests: Vec<TestId>, proof: Proof) -> Self {
        Self { patch, tests, proof, removed: Vec::new() }
    }

    /// None if it fixes none of these.
    pub(super) fn narrowed_to(mut self, targets: &[TestId]) -> Option<Self> {
        self.tests.retain(|test| targets.contains(test));
        (!self.tests.is_empty()).then_some(self)
    }

    pub fn patch(&self) -> &Patch {
        &self.patch
    }

    /// The targets, which failed without the patch and pass with it.
    pub fn tests(&self) -> &[TestId] {
        &self.tests
    }

    pub fn proof(&self) -> &Proof {
        &self.proof
    }

    /// The places of the debugging output and scratch files that were taken out.
    pub fn removed(&self) -> &[String] {
        &self.removed
    }
}

#[derive(Clone, Debug, Default)]
pub struct Proof {
    /// The project's own commands that made this proof.
    pub commands: Vec<String>,
    /// The other tests that ran with the patch.
    pub checked: BTreeSet<TestId>,
    /// The other tests that say nothing about it: they were not reached, or a caveat explains why.
    pub unchecked: BTreeSet<TestId>,
    /// The other tests that fail with and without the patch, for the user too.
    pub still_failing: BTreeSet<TestId>,
    /// The steps of those commands that fail with and without the patch.
    pub failed_steps: BTreeSet<String>,
    /// The budget ran out, even if the runner cannot say what was left.
    pub is_partial: bool,
    /// The other tests that both pass and fail, and so were ignored.
    pub flaky: BTreeSet<TestId>,
    /// The places in the patch that no test runs.
    pub untested: Vec<String>,
    /// What makes this proof weaker than usual.
    pub caveats: Vec<String>,
}

impl Proof {
    /// Takes in the proof of a later fix. A test counts as checked only if it was so the last time that it mattered.
    pub fn add(&mut self, later: &Self) {
        self.checked.retain(|id| !later.unchecked.contains(id));
        self.checked.extend(later.checked.iter().cloned());
        self.unchecked.extend(later.unchecked.iter().cloned());
        self.unchecked.retain(|id| !self.checked.contains(id));
        self.still_failing.retain(|id| !later.checked.iter().any(|checked| id.covers(checked)));
        self.still_failing.extend(later.still_failing.iter().cloned());
        if self.commands.iter().all(|command| later.commands.contains(command)) {
            self.failed_steps.clear();
        }
        self.failed_steps.extend(later.failed_steps.iter().cloned());
        self.commands.retain(|command| !later.commands.contains(command));
        self.commands.extend(later.commands.iter().cloned());
        self.is_partial |= later.is_partial;
        self.flaky.extend(later.flaky.iter().cloned());
        self.untested.extend(later.untested.iter().cloned());
        self.caveats.retain(|caveat| !later.caveats.contains(caveat));
        self.caveats.extend(later.caveats.iter().cloned());
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let steps = self
            .failed_steps
            .iter()
            .map(|step| format!("`{step}` fails with and without the patch; the rest was run."));
        let partial = "`regression_budget` ran out before every test was checked; run the whole suite, or unset it.";
        steps.chain(self.is_partial.then(|| partial.to_owned())).chain(self.caveats.iter().cloned())
    }

    /// Runs them all from the project's root.
    pub fn command(&self) -> String {
        self.commands.join(" && ")
    }

    pub fn sentence(&self, fixed: usize) -> String {
        self.worded(fixed, &list(&self.still_failing, 5))
    }

    /// For a place beside the code, where a list of ids would crowd out the fix.
    pub fn short_sentence(&self, fixed: usize) -> String {
        self.worded(fixed, &count(self.still_failing.len(), "other test"))
    }

    fn worded(&self, fixed: usize, still_failing: &str) -> String {
        let (checked, left) = (self.checked.len(), self.unchecked.len());
        let others = match (checked, left) {
            (0, 0) if !self.is_partial => "there are no others".to_owned(),
            (_, 0) if self.is_partial => {
                format!("{} checked before `regression_budget` ran out, none broke", count(checked, "other"))
            }
            (_, 0) => format!("{} checked, none broke", count(checked, "other")),
            _ => format!(
                "{} of {} checked{}, none broke",
                number(checked as u64),
                count(checked + left, "other"),
                if self.is_partial { " within `regression_budget`" } else { "" }
            ),
        };
        let verb = if fixed == 1 { "passes" } else { "pass" };
        let mut text = format!("{} now {verb}, {others}", count(fixed, "test"));
        if !self.flaky.is_empty() {
            text += &format!(" ({} ignored: {})", count(self.flaky.len(), "flaky test"), list(&self.flaky, 5));
        }
        text += &format!(". Proved by `{}`.", self.command());
        if !self.still_failing.is_empty() {
            text += &format!(" Failing as before: {still_failing}.");
        }
        if !self.untested.is_empty() {
            text += &format!(" No test runs {}.", list(&self.untested, 8));
        }
        text
    }
}

#[derive(Clone, Debug, Default)]
pub struct Objection {
    /// One line.
    pub summary: String,
    /// The targets that still fail, or else the tests that broke.
    pub failures: Vec<(TestId, Failure)>,
    /// What a `check` command, or a step of the project's own, printed.
    pub output: String,
    /// Why the tests cannot have seen the patch, or what else in the shadow is in the way.
    pub unseen: Option<String>,
    pub targets_passing: usize,
}

impl Objection {
    pub fn saying(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..Self::default() }
    }
}
