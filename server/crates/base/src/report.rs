//! The result of a run, as `--json` prints it. The doc comments here are the published schema's descriptions.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::IntoStaticStr;

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The run's id in the history.
    pub run: String,
    pub ending: Ending,
    /// What happened, with the proof or the next step.
    pub summary: String,
    /// What was verified, as a unified diff. Empty if nothing was.
    pub diff: String,
    /// The same, cause by cause. Each can be applied alone, and is then proved alone first.
    #[serde(default)]
    pub fixes: Vec<FixReport>,
    /// The project's own command that proved the fix, or that found nothing to fix. Empty if none did.
    #[serde(default)]
    pub command: String,
    /// Reasons to read the diff with care.
    pub warnings: Vec<String>,
    pub tests: Tests,
    pub turns: Vec<Turn>,
    pub usage: Totals,
}

impl Report {
    /// For a run that could not start.
    pub fn error(run: &str, summary: impl Into<String>) -> Self {
        Self { run: run.to_owned(), summary: summary.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FixReport {
    /// The tests that it makes pass.
    pub tests: Vec<String>,
    /// What was wrong, in the solver's words.
    pub cause: String,
    /// Its own changes, as a unified diff against the project without any fix.
    pub diff: String,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    /// The targets pass, and nothing else broke.
    Fixed,
    /// The targets ran and passed before any change.
    AlreadyPassing,
    /// A target both fails and passes with no change, or fails only after other tests.
    Flaky,
    /// `max_iterations` model steps were taken.
    IterationCap,
    /// The budget of tokens, dollars or time is used up.
    BudgetSpent,
    /// The model made the same call a third time.
    Stuck,
    /// The model cannot fix it, or holds that the test is wrong.
    GaveUp,
    /// The user interrupted the run.
    Cancelled,
    /// The run could not start or go on.
    #[default]
    Error,
}

impl Ending {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn exit_status(self) -> u8 {
        match self {
            Self::Fixed | Self::AlreadyPassing => 0,
            Self::Flaky | Self::IterationCap | Self::BudgetSpent | Self::Stuck | Self::GaveUp => 1,
            Self::Error => 2,
            Self::Cancelled => 130,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tests {
    /// The targets that failed, and pass with the diff.
    pub fixed: Vec<String>,
    /// The targets that still fail.
    pub unfixed: Vec<String>,
    /// The tests that fail with and without the diff.
    #[serde(default)]
    pub still_failing: Vec<String>,
    /// How many other tests ran with the diff.
    pub checked: usize,
    /// How many other tests there are. It is more than `checked` when `regression_budget` ran out, or a warning says why.
    pub total: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub thought: String,
    pub calls: Vec<CallRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallRecord {
    pub tool: String,
    pub arguments: Value,
    /// What the model was told. The last result of a turn ends with the oracle's verdict.
    pub result: String,
    /// Milliseconds that the call took.
    pub ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub requests: u64,
    /// Cached input included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    /// In dollars, or null when the price is unknown.
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All input, cached or not.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}
