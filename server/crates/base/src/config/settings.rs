//! Every setting, with its default. The doc comments here are the reference that `docs/settings.md` is made from.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use smart_default::SmartDefault;

use super::models::ModelSettings;
use crate::permission::Rule;
use crate::system::System;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, SmartDefault)]
#[serde(default)]
pub struct Settings {
    /// The model, as `provider/model`, `agent/NAME` or `editor/NAME`. `builtin` searches for small edits and sends nothing anywhere.
    #[default("builtin")]
    pub model: String,
    /// The most model steps for one group of failing tests.
    #[schemars(range(min = 1))]
    #[default(25)]
    pub max_iterations: u32,
    /// The most tokens for one run: input plus output, less cache reads.
    #[default(500_000)]
    pub token_budget: u64,
    /// The most dollars for one run, where the model's price is known.
    pub cost_budget: Option<f64>,
    /// The most seconds for one run, not counting time spent waiting for you. A proof that has begun is finished.
    #[default(Seconds(900.0))]
    pub time_budget: Seconds,
    /// Seconds without progress after which a test is stopped and counts as failed.
    #[schemars(range(min = 0.001))]
    #[default(Seconds(120.0))]
    pub test_timeout: Seconds,
    /// Seconds after which the proof is cut short, with a warning. By default the whole suite runs.
    pub regression_budget: Option<Seconds>,
    /// Seconds for repeating the targets to rule out luck. A fix that needs longer has a warning.
    #[default(Seconds(300.0))]
    pub repeat_budget: Seconds,
    /// Run only the first tool call of each reply.
    pub one_tool_per_turn: bool,
    /// Let tests and commands write only to the shadow, the temporary folders and your cache folder.
    #[default(true)]
    pub sandbox: bool,
    /// More files and folders that tests may write to. The project itself never is one.
    pub writable: Vec<PathBuf>,
    /// In an editor, run the related tests whenever a file is saved.
    pub run_on_save: bool,
    /// In an editor, start fixing when a save turns a test red. Further typing ends that run.
    pub fix_on_save: bool,
    /// The test runner, where detection picks the wrong one.
    pub runner: Option<String>,
    /// The shell command that runs the tests, for a framework that has no runner of its own.
    pub test_command: Option<String>,
    /// A shell command that runs in the shadow before the tests of each patch, for a build that the test command lacks.
    pub build_command: Option<String>,
    /// The Python interpreter that runs the tests, where detection picks the wrong one.
    pub python: Option<PathBuf>,
    /// More arguments for the test runner. One string is split as a shell would split it.
    #[serde(deserialize_with = "words")]
    #[schemars(extend("type" = ["array", "string"]))]
    pub test_args: Vec<String>,
    /// Shell commands, such as a linter, that must still succeed after a fix if they did before.
    pub check: Vec<String>,
    /// Globs for more files that count as tests, and so cannot be changed without your permission.
    pub protect: Vec<String>,
    /// Provider key variables that tests and commands may see. All others are withheld.
    #[serde(deserialize_with = "names")]
    #[schemars(extend("type" = ["array", "string"]))]
    pub pass_env: Vec<String>,
    /// Permission rules that need no question, such as `bash:git log *`.
    pub allow: Vec<Rule>,
    /// Permission rules that are always refused. They win over `allow`.
    pub deny: Vec<Rule>,
    /// In an editor, `ask` before applying a verified fix, or apply it at once (`auto`) unless it has warnings.
    pub apply: ApplyMode,
    /// Shell commands that get each event of a run as JSON on standard input.
    pub hooks: Hooks,
    /// Megabytes of memory after which a test run is stopped.
    #[schemars(range(min = 1))]
    #[default(4096)]
    pub memory_limit_mb: u64,
    /// Megabytes of disk for the shadows of all projects. The least recently used go first.
    #[default(10_240)]
    pub shadow_limit_mb: u64,
    /// Megabytes of disk for stored runs. The oldest go first.
    #[default(200)]
    pub history_limit_mb: u64,
    #[serde(flatten)]
    pub models: ModelSettings,
}

impl Settings {
    /// Whether the search for small edits stands in for a language model.
    pub fn is_builtin(&self) -> bool {
        self.model.trim() == "builtin"
    }

    /// The time for a run that only guides the work, and so may be cut short.
    pub fn trial_budget(&self) -> Duration {
        self.regression_budget.unwrap_or(Seconds(60.0)).duration()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Seconds(pub f64);

impl Seconds {
    /// At most about thirty years, so that adding it to the clock cannot overflow.
    pub fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0.min(1e9)).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApplyMode {
    #[default]
    Ask,
    Auto,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Hooks {
    /// Runs when a run starts.
    pub agent_start: Option<String>,
    /// Runs after each reply of the model, and gets the thought.
    pub think_end: Option<String>,
    /// Runs before each tool call, and gets the call.
    pub tool_start: Option<String>,
    /// Runs after each tool call, and gets the call with its result.
    pub tool_end: Option<String>,
    /// Runs when a run ends, and gets the whole result.
    pub agent_end: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ListOrText {
    List(Vec<String>),
    Text(String),
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match ListOrText::deserialize(deserializer)? {
        ListOrText::List(list) => Ok(list),
        ListOrText::Text(text) => {
            // On Windows a backslash belongs to a path.
            let text = if System::OWN == System::Windows { text.replace('\\', r"\\") } else { text };
            shlex::split(&text).ok_or_else(|| de::Error::custom("it cannot be split into words; write it as a list"))
        }
    }
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match ListOrText::deserialize(deserializer)? {
        ListOrText::List(list) => list,
        ListOrText::Text(text) => text.replace(',', " ").split_whitespace().map(str::to_owned).collect(),
    })
}
