//! What the oracle answers: a verified patch with its proof, or the objection to a patch.

use std::collections::BTreeSet;

use crate::display::{count, number};
use crate::runner::{Failure, TestId};
use crate::workspace::Patch;

pub enum Judgement {
    Fixed(Verified),
    NotFixed(Objection),
}

pub struct Verified {
    pub(super) patch: Patch,
    pub(super) proof: Proof,
    pub(super) dropped: Vec<String>,
}

impl Verified {
    pub fn patch(&self) -> &Patch {
        &self.patch
    }

    pub fn proof(&self) -> &Proof {
        &self.proof
    }

    /// The places of the hunks that the fix did not need.
    pub fn dropped(&self) -> &[String] {
        &self.dropped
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
    pub flaky: usize,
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
        self.flaky = self.flaky.max(later.flaky);
        self.caveats.retain(|caveat| !later.caveats.contains(caveat));
        self.caveats.extend(later.caveats.iter().cloned());
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let steps = self
            .failed_steps
            .iter()
            .map(|step| format!("`{step}` fails with and without the patch; the rest was run."));
        steps.chain(self.caveats.iter().cloned())
    }

    /// Runs them all from the project's root.
    pub fn command(&self) -> String {
        self.commands.join(" && ")
    }

    pub fn sentence(&self, fixed: usize) -> String {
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
        let flaky =
            if self.flaky == 0 { String::new() } else { format!(" ({} ignored)", count(self.flaky, "flaky test")) };
        let verb = if fixed == 1 { "passes" } else { "pass" };
        format!("{} now {verb}, {others}{flaky}. Proved by `{}`.", count(fixed, "test"), self.command())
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
    /// Why the tests cannot have seen the patch, if that is so.
    pub unseen: Option<String>,
    pub targets_passing: usize,
}
