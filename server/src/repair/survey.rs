//! More coverage than the evidence holds, where a run for it saves many trials.

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::Problem;
use crate::runner::{End, Request, RunReport, Selection};

const TRACING: Duration = Duration::from_secs(10);
const MOST_APART: usize = 3;

/// `partial`, with as many of the suite's other tests as there is time to trace.
pub async fn completed(problem: &Problem<'_>, partial: &RunReport) -> RunReport {
    let selection = Selection::Suite { first: Vec::new(), skip: partial.results.keys().cloned().collect() };
    let mut survey = partial.clone();
    trace(problem, selection, &mut survey).await;
    survey
}

/// Some runners give one coverage for all the tests of a run. There each trial takes a build, and it pays to learn
/// which lines the targets have in common.
pub async fn with_targets_apart(problem: &Problem<'_>) -> Result<Option<RunReport>> {
    let is_known = problem.failing.len() == 1 && problem.covered().next().is_some();
    let is_traceable =
        problem.report.end == End::Complete && problem.evidence.suspects().iter().any(|it| !it.ran.is_empty());
    if is_known || !is_traceable || problem.lab.runner(problem.suite).await?.orders_tests() {
        return Ok(None);
    }
    let mut survey = RunReport { coverage: None, ..problem.survey.unwrap_or(problem.report).clone() };
    for target in problem.failing.iter().take(MOST_APART) {
        trace(problem, Selection::Only(vec![target.clone()]), &mut survey).await;
    }
    Ok(Some(survey))
}

/// Coverage is a help and not a need, so a run that goes wrong adds nothing.
async fn trace(problem: &Problem<'_>, selection: Selection, survey: &mut RunReport) {
    let request = Request { selection, budget: Some(TRACING), coverage: true };
    if let Ok(Ok(more)) = timeout(TRACING * 3 / 2, problem.lab.run(problem.suite, problem.base, &request)).await {
        survey.results.extend(more.results);
        survey.coverage.get_or_insert_default().by_test.extend(more.coverage.into_iter().flat_map(|it| it.by_test));
    }
}
