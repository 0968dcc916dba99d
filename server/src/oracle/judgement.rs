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
    /// The other tests that ran with the patch.
    pub checked: BTreeSet<TestId>,
    /// The other tests that the budget left no time for.
    pub unchecked: BTreeSet<TestId>,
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
        self.is_partial |= later.is_partial;
        self.flaky = self.flaky.max(later.flaky);
        self.caveats.retain(|caveat| !later.caveats.contains(caveat));
        self.caveats.extend(later.caveats.iter().cloned());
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
                "{} of {} checked within `regression_budget`, none broke",
                number(checked as u64),
                count(checked + left, "other")
            ),
        };
        let flaky =
            if self.flaky == 0 { String::new() } else { format!(" ({} ignored)", count(self.flaky, "flaky test")) };
        format!("{} now {}, {others}{flaky}.", count(fixed, "test"), if fixed == 1 { "passes" } else { "pass" })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Objection {
    /// One line.
    pub summary: String,
    /// The targets that still fail, or else the tests that broke.
    pub failures: Vec<(TestId, Failure)>,
    /// What a `check` command printed.
    pub output: String,
    pub targets_passing: usize,
}
