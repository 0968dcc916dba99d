//! Runs tests on the patch as it stands.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Context;
use crate::display::clip;
use crate::oracle::{describe, run_all, verdicts};
use crate::runner::{Target, Verdict, resolve};
use crate::workspace::RelPath;

pub const DESCRIPTION: &str =
    "Run a test, file or folder; by default the failing tests. They also run by themselves after each change.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    target: Option<String>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let settings = &context.task.config.settings;
    let suites = match args.target.filter(|target| !target.is_empty()) {
        Some(target) => resolve(context.shadow(), &RelPath::default(), &[Target::Spelled(target)], settings)?,
        None => vec![(context.suite.clone(), context.targets.to_vec())],
    };
    let mut results = Vec::new();
    for (suite, tests) in suites {
        let report = run_all(context.lab, &suite, &context.patch(), &tests, Some(settings.trial_budget())).await?;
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
