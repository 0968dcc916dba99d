//! The built-in search for small edits. It changes nothing: the model applies the edit that it believes.

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Place;
use super::{Context, Found, confinement};
use crate::evidence::{Case, gather};
use crate::oracle::{run_all, verdicts};
use crate::repair::{Problem, TIME_LIMIT, search};
use crate::runner::Reach;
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
    let refused = context.work().refused.clone();
    let allows = |whole: &Patch| {
        let is_free = whole.since(&patch).iter().all(|(path, change)| context.is_free(path, change));
        is_free && context.task.rejected.iter().chain(&refused).all(|rejected| rejected.gist() != whole.gist())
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
    let (mut forks, is_thorough, deadline) = {
        let mut work = context.work();
        // A search that only repeats the last one shares its time.
        let earlier = work.last_search.take().filter(|(searched, _)| *searched == patch && within.is_none());
        let deadline =
            earlier.map(|(_, deadline)| deadline).filter(|deadline| *deadline > Instant::now() + TIME_LIMIT / 4);
        work.searches += 1;
        (work.forks.take(), work.searches > 1, deadline)
    };
    confinement::settle(context, &case, &mut forks).await?;
    let deadline = deadline.unwrap_or_else(|| Instant::now() + TIME_LIMIT);
    context.work().last_search = Some((patch.clone(), deadline));
    let mut problem = Problem { case, evidence, within: within.as_ref(), allows: &allows, is_thorough, deadline };
    let (mut findings, mut survey) = Box::pin(search(&problem, forks, &|text| context.progress(text))).await?;
    let mut refusal = String::new();
    if !findings.is_credible && findings.lacks_connection && lab.stage.reach_of_wrong_code() == Some(Reach::Offline) {
        match confinement::allow_connections(context, "a test that runs this code").await {
            Ok(()) => {
                problem.deadline = Instant::now() + TIME_LIMIT;
                (findings, survey) = Box::pin(search(&problem, None, &|text| context.progress(text))).await?;
            }
            Err(_) => refusal = "Some edits needed a connection, which takes `--allow network`. ".to_owned(),
        }
    }
    if !findings.is_credible {
        // The search has seen more of the suite than the evidence had.
        findings.name_suspects(gather(&case, &data, Some(survey)).await.suspects());
    }
    let found = findings.fixes.iter().map(|fix| Found {
        edit: fix.patch.clone(),
        warnings: fix.warnings.clone(),
        takes_back: fix.takes_back.clone(),
    });
    let mut work = context.work();
    work.found.retain(|earlier| findings.fixes.iter().all(|fix| fix.patch != earlier.edit));
    work.found.extend(found);
    // Without this, a small model searches again in place of applying what was found.
    let next = if findings.fixes.is_empty() { "" } else { "\nTo apply one, call `edit` with its arguments." };
    Ok(format!("{refusal}{findings}{next}"))
}
