//! Runs tests on the patch as it stands.

use anyhow::Result;
use base::display::{clip, count};
use base::{Failure, RelPath, Target, TestId, Verdict, verdicts};
use schemars::JsonSchema;
use serde::Deserialize;
use testbed::{resolve, run_all};

use super::context::Context;

pub const DESCRIPTION: &str = "Run a test, file or folder; by default the failing tests.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    target: Option<String>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let settings = &context.task.config.settings;
    let suites = match args.target.filter(|target| !target.is_empty()) {
        Some(target) => resolve(context.shadow(), &RelPath::default(), &[Target::Spelled(target)], settings)?,
        None => vec![(context.case.suite.clone(), context.case.failing.to_vec())],
    };
    let mut results = Vec::new();
    for (suite, tests) in suites {
        let report =
            run_all(context.case.testbed, &suite, &context.patch(), &tests, Some(settings.trial_budget())).await?;
        results.extend(verdicts(&report, &tests));
    }
    let failed: Vec<_> =
        results.iter().filter_map(|(id, verdict)| Some((id.clone(), verdict.failure()?.clone()))).collect();
    let skipped = results.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Skipped(_))).count();
    let counts =
        format!("{} passed, {} failed, {skipped} skipped", results.len() - failed.len() - skipped, failed.len());
    let detail = failed.first().map(|(_, failure)| clip(&context.clean(&failure.detail), 4000).into_owned());
    Ok(format!("{counts}\n{}\n{}", describe(&failed), detail.unwrap_or_default()).trim_end().to_owned())
}

/// A few failures in a few lines each.
pub fn describe(failures: &[(TestId, Failure)]) -> String {
    const MOST: usize = 5;
    let place = |failure: &Failure| {
        failure.frames.last().map(|frame| format!(" (at {}:{})", frame.file, frame.line)).unwrap_or_default()
    };
    let described = failures
        .iter()
        .take(MOST)
        .map(|(id, failure)| format!("{id}{}\n{}", place(failure), clip(&failure.message, 1000)));
    let more = (failures.len() > MOST).then(|| format!("and {}", count(failures.len() - MOST, "more failure")));
    described.chain(more).collect::<Vec<_>>().join("\n")
}
