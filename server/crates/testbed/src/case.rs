//! What a solver is given, and what it finds out before its first patch.

use base::{Failure, Patch, RelPath, RunReport, TestId};

use crate::local::LocalTestbed;
use crate::suite::Suite;

/// Tests that fail on the snapshot plus `base`, and the run that showed it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub testbed: &'a LocalTestbed,
    pub suite: &'a Suite,
    pub base: &'a Patch,
    pub failing: &'a [TestId],
    pub report: &'a RunReport,
}

impl Case<'_> {
    pub fn failures(&self) -> Vec<(TestId, Failure)> {
        self.failing.iter().filter_map(|id| Some((id.clone(), self.report.outcome(id).failure()?.clone()))).collect()
    }
}

/// What a solver has found out about a case, and the oracle can use. Any of it may be empty.
#[derive(Default)]
pub struct Clues<'a> {
    /// A run of the suite without a patch, whole or in part.
    pub survey: Option<&'a RunReport>,
    /// The lines of source that the failing tests are thought to run, likeliest file first.
    pub code: Vec<(RelPath, Vec<u32>)>,
    /// Takes the user's latest changes back.
    pub earlier: Patch,
}
