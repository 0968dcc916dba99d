//! The search for small edits that make failing tests pass, without a language model.
//!
//! Edits are tried in the order of their odds. One that passes is only a survivor: the search goes on for rivals, and
//! says so when the tests cannot tell which is right. Nothing here is a verdict; the oracle checks what is chosen.

mod candidate;
mod compare;
mod edit;
mod families;
mod findings;
mod idiom;
mod plan;
mod search;
mod sense;
mod shapes;
mod survey;
mod trial;
mod vet;
mod words;
mod worker;

use std::time::Duration;

pub use self::findings::Listing;
pub use self::search::search;
use crate::evidence::Evidence;
use crate::runner::{Lab, Lines, RunReport, Suite, TestId};
use crate::workspace::{Patch, RelPath};

/// The whole search ends within this time.
const TIME_LIMIT: Duration = Duration::from_secs(55);

/// Tests that fail on the snapshot plus `base`.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub lab: &'a Lab,
    pub suite: &'a Suite,
    pub base: &'a Patch,
    pub failing: &'a [TestId],
    /// How they failed.
    pub report: &'a RunReport,
    pub evidence: &'a Evidence,
    /// A run of the suite, or of a part of it, with the lines of each test.
    pub survey: Option<&'a RunReport>,
    /// Only this file or folder may be edited.
    pub within: Option<&'a RelPath>,
    /// Whether a patch, `base` included, may be offered at all.
    pub allows: &'a (dyn Fn(&Patch) -> bool + Sync),
}

impl Problem<'_> {
    /// The tests whose own lines are known, each with whether it passed.
    fn covered(&self) -> impl Iterator<Item = (&TestId, &Lines, bool)> {
        let report = self.survey.unwrap_or(self.report);
        report.coverage.iter().flat_map(|coverage| &coverage.by_test).filter_map(|(id, lines)| {
            let verdict = report.results.get(id)?;
            (verdict.passed() || verdict.failure().is_some()).then_some((id, lines, verdict.passed()))
        })
    }
}
