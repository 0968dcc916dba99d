//! What a solver proposes, and what comes of it.

use base::{Patch, RelPath, TestId};
use testbed::Suite;

use crate::judgement::Verified;

/// What has come of a solver's patches. It outlives a solver that is cancelled.
#[derive(Default)]
pub struct Attempts {
    pub accepted: Option<Accepted>,
    /// The best patch that was refused, with the number of targets that it makes pass.
    pub best: Option<(Patch, usize)>,
    /// Why the tests did not see the latest patch that was refused, if that is so.
    pub unseen: Option<String>,
    /// Targets that pass without any patch too.
    pub flaky: Vec<TestId>,
}

/// One group's fix, and all that is to be said about it.
pub struct Accepted {
    pub verified: Verified,
    pub suite: Suite,
    pub cause: String,
    pub warnings: Vec<String>,
    /// Protected files that the user allowed it to change.
    pub allowed: Vec<RelPath>,
    pub origin: Option<&'static str>,
    /// It undoes what the user did, so the test may be what is out of date.
    pub doubts_the_test: bool,
}

#[derive(Default)]
pub struct Proposal {
    /// All that differs from the snapshot, the case's base included.
    pub patch: Patch,
    /// Empty leaves that of the proposal before.
    pub cause: String,
    /// The tests to check whatever the budget.
    pub related: Vec<TestId>,
    /// The solver has seen the targets pass with it, so a run of their own would seldom spare the suite's.
    pub has_passed_targets: bool,
    /// What the solver itself holds against it.
    pub warnings: Vec<String>,
    /// The place where it takes back a part of a change of the user's.
    pub takes_back: Option<String>,
    /// A sentence for the summary on how it was found.
    pub origin: Option<&'static str>,
}

pub enum Ruling {
    Fixed,
    /// With the reason, as text for a model.
    NotFixed(String),
}
