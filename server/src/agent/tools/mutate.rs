//! The built-in search for small edits. It changes nothing: the model applies the edit that it believes.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Place;
use super::{Context, Found};
use crate::evidence::{Case, gather};
use crate::oracle::{run_all, verdicts};
use crate::repair::{Problem, search};
use crate::workspace::Patch;

pub const DESCRIPTION: &str = "Search for small edits (operator, off by one, name, guard) that make the failing tests \
    pass. Lists them best first and applies none. Takes up to a minute.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Only in this file or folder.
    path: Option<String>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let (lab, suite, patch) = (context.lab, context.suite, context.patch());
    let within = match args.path.filter(|path| !path.is_empty()) {
        Some(path) => match context.locate(&path).await? {
            Place::Inside(within)
                if context.shadow().files().iter().chain(patch.paths()).any(|file| file.is_within(&within)) =>
            {
                Some(within)
            }
            _ => bail!("{path} is no file or folder of the project; name one, or leave `path` out"),
        },
        None => None,
    };
    let allows = |whole: &Patch| {
        let is_free = whole.since(&patch).iter().all(|(path, change)| context.is_free(path, change));
        is_free && context.task.rejected.iter().all(|rejected| rejected.gist() != whole.gist())
    };
    let data = context.task.config.dirs.project_data(&context.task.root);
    let mut case = Case { lab, suite, base: &patch, failing: context.targets, report: context.report };
    let mut evidence = context.evidence;
    // After an edit, the lines and the failures are no longer those of the first run.
    let (report, failing, gathered);
    if patch != *context.base {
        report = run_all(lab, suite, &patch, context.targets, None).await?;
        let failed = verdicts(&report, context.targets).into_iter().filter(|(_, verdict)| !verdict.passed());
        failing = failed.map(|(id, _)| id).collect::<Vec<_>>();
        ensure!(
            !failing.is_empty(),
            "the target tests pass with the changes so far, so there is nothing to search for"
        );
        case = Case { failing: &failing, report: &report, ..case };
        gathered = gather(&case, &data, None).await;
        evidence = &gathered;
    }
    let (forks, is_thorough) = {
        let mut work = context.work();
        work.searches += 1;
        (work.forks.take(), work.searches > 1)
    };
    let problem = Problem { case, evidence, within: within.as_ref(), allows: &allows, is_thorough };
    let (mut findings, survey) = search(&problem, forks, &|text| context.progress(text)).await?;
    if !findings.is_credible {
        // The search has seen more of the suite than the evidence had.
        findings.name_suspects(gather(&case, &data, Some(survey)).await.suspects());
    }
    let found = findings.fixes.iter().map(|fix| Found { edit: fix.patch.clone(), warnings: fix.warnings.clone() });
    let mut work = context.work();
    work.found.retain(|earlier| findings.fixes.iter().all(|fix| fix.patch != earlier.edit));
    work.found.extend(found);
    // Without this, a small model searches again in place of applying what was found.
    let next = if findings.fixes.is_empty() { "" } else { "\nTo apply one, call `edit` with its arguments." };
    Ok(format!("{findings}{next}"))
}
