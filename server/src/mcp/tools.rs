//! The three tools: what each takes, does and answers.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use engine::display::{count, list, one_line};
use engine::verification::Ruling;
use engine::{Diagnosis, Ending, Job, Task, blocking};
use rmcp::model::{JsonObject, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::runs::{Reply, Watcher};

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    RunTests,
    Fix,
    Verify,
}

/// Each tool takes only those that its schema names.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub targets: Vec<String>,
    pub hint: Option<String>,
    pub base: Option<String>,
    pub folder: Option<String>,
    pub run: Option<String>,
    pub cancel: bool,
    pub wait: Option<f64>,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::RunTests, Self::Fix, Self::Verify];

    pub fn name(self) -> &'static str {
        match self {
            Self::RunTests => "run_tests",
            Self::Fix => "fix",
            Self::Verify => "verify",
        }
    }

    pub fn describe(self) -> rmcp::model::Tool {
        let description = match self {
            Self::RunTests => {
                "Run the project's tests. For failures it returns the values at the failure, the functions most likely \
                 at fault, ranked by coverage, and the recent changes."
            }
            Self::Fix => {
                "Look for a fix for failing tests, and prove it with the whole suite. It returns a diff for you to \
                 apply, and changes no file."
            }
            Self::Verify => {
                "Check the uncommitted changes before you finish. It runs the project's own test command with and \
                 without them, and says which tests were fixed, broken, weakened and added."
            }
        };
        let schema = json!({"type": "object", "properties": self.properties(), "additionalProperties": false});
        // A fix may ask the model that the user has chosen.
        let hints = ToolAnnotations::new().read_only(true).open_world(self == Self::Fix);
        rmcp::model::Tool::new(self.name(), description, schema.as_object().cloned().unwrap_or_default())
            .with_annotations(hints)
    }

    fn properties(self) -> JsonObject {
        let of_type = |kind: &str, description: &str| json!({"type": kind, "description": description});
        let mut targets =
            of_type("array", "Test ids in the runner's own spelling, files or folders. Default: all tests.");
        targets["items"] = json!({"type": "string"});
        let own = match self {
            Self::RunTests => vec![("targets", targets)],
            Self::Fix => vec![("targets", targets), ("hint", of_type("string", "What you know about the cause."))],
            Self::Verify => vec![("base", of_type("string", "The commit to compare with. Default: HEAD."))],
        };
        let shared = [
            ("folder", of_type("string", "Where to start, for one package of a larger repository.")),
            ("run", of_type("string", "The id of an unfinished run, to wait for it again.")),
            ("cancel", of_type("boolean", "Ends that run.")),
            ("wait", of_type("number", "Seconds after which an unfinished run returns its id. Default: 45.")),
        ];
        own.into_iter().chain(shared).map(|(name, schema)| (name.to_owned(), schema)).collect()
    }

    pub fn read(self, mut given: JsonObject) -> Result<Arguments> {
        // Models fill in what they have no use for.
        given.retain(|_, value| !value.is_null() && *value != "");
        let known = self.properties();
        if let Some(unknown) = given.keys().find(|name| !known.contains_key(*name)) {
            bail!("`{}` takes no `{}`; it takes {}", self.name(), one_line(unknown, 80), list(known.keys(), 10));
        }
        if let Some(one) = given.get_mut("targets").filter(|targets| targets.is_string()) {
            *one = json!([one]);
        }
        serde_path_to_error::deserialize(Value::Object(given))
            .map_err(|error| anyhow!("{}; correct that argument", one_line(&error.to_string(), 300)))
    }

    pub async fn work(
        self,
        job: Job,
        base: Option<String>,
        watcher: Arc<Watcher>,
        cancel: CancellationToken,
    ) -> Result<Reply> {
        let ended = match self {
            Self::RunTests => cancel.run_until_cancelled(run_tests(job, watcher.clone())).await,
            Self::Verify => cancel.run_until_cancelled(verify(job, base, watcher.clone())).await,
            Self::Fix => Some(fix(job, watcher.clone(), &cancel).await),
        };
        let mut reply = ended.unwrap_or_else(|| Ok(Reply::cancelled()))?;
        reply.text.extend(watcher.notices.lock().iter().take(5).map(|notice| format!("\nNote: {notice}")));
        Ok(reply)
    }
}

async fn run_tests(job: Job, watcher: Arc<Watcher>) -> Result<Reply> {
    let found = engine::diagnose(&blocking(|| Task::load(job)).await??, watcher).await?;
    let Diagnosis { command, passed, skipped, failed, failures, failed_steps, causes } = &found;
    let by = if command.is_empty() { String::new() } else { format!("`{command}`: ") };
    let mut text = format!("{by}{} passed, {failed} failed, {skipped} skipped.", count(*passed, "test"));
    text.extend(failed_steps.iter().map(|step| format!("\n`{step}` fails, although no test in it does.")));
    text.extend(failures.iter().map(|it| format!("\n  {}: {}", one_line(&it.test, 300), one_line(&it.message, 200))));
    for cause in causes {
        _ = write!(text, "\n\n{}", cause.evidence.trim_end());
        if !cause.suspects.is_empty() {
            _ = write!(text, "\n\nSuspects, likeliest first: {}", cause.suspects.join(", "));
        }
    }
    if !causes.is_empty() {
        text += "\nIn listings, `12>` is a line that the failing test ran and `12|` any other.";
    }
    Ok(Reply { text, data: Some(json!(found)), is_error: false })
}

async fn fix(job: Job, watcher: Arc<Watcher>, cancel: &CancellationToken) -> Result<Reply> {
    drop(engine::start(job, watcher.clone(), cancel).await);
    let report = watcher.report.lock().take().context("the run ended without a result")?;
    let mut text = format!("{}: {}", report.ending.name(), report.summary);
    text.extend(report.warnings.iter().map(|warning| format!("\nWarning: {}", one_line(warning, 600))));
    if !report.diff.is_empty() {
        let (run, diff) = (&report.run, &report.diff);
        _ = write!(text, "\n\nNo file was changed. Make this edit, or run `testmend apply {run}`:\n\n{diff}");
    }
    let mut data = json!(report);
    // The solver's own steps would only fill the caller's window.
    data.as_object_mut().map(|fields| fields.shift_remove("turns"));
    Ok(Reply { text, data: Some(data), is_error: report.ending == Ending::Error })
}

async fn verify(job: Job, base: Option<String>, watcher: Arc<Watcher>) -> Result<Reply> {
    let found = engine::verify(job, base.as_deref(), watcher).await;
    Ok(Reply { text: found.summary.clone(), data: Some(json!(found)), is_error: found.verdict == Ruling::Error })
}
