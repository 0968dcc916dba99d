//! What a front end gets back from a run.

use base::{Goal, Patch, RelPath, Report, TestId};
use serde::{Deserialize, Serialize};
use testbed::ProjectState;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub report: Report,
    /// What was verified. A run that ends otherwise than `fixed` has one if some group of its targets was fixed.
    pub fix: Option<Fix>,
    /// The best unverified attempt of each group that was not fixed, as a masked diff.
    pub attempt: Option<String>,
    /// The test may be what is out of date.
    pub offer_update: bool,
}

/// A verified patch, with all that it takes to verify it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub patch: Patch,
    /// What was wrong, in the model's words, on one line.
    pub cause: String,
    /// What the tests showed, as a sentence.
    pub proof: String,
    pub tests: Vec<TestId>,
    pub goal: Goal,
    /// Protected files that the user allowed it to change.
    pub allowed: Vec<RelPath>,
    /// What it was proved for. A fix that was stored without one fits no state.
    #[serde(default)]
    pub state: ProjectState,
}
