//! Runs tests to the end, going on past one that crashes the runner or hangs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use base::{End, Patch, RunReport, TestId};
use tokio::time::Instant;

use crate::framework::{Purpose, Request, Selection};
use crate::launcher::Reach;
use crate::own_command::{OwnCommand, OwnRun};
use crate::suite::Suite;
use crate::testbed::Testbed;

/// A patch that crashes this many tests has been judged well enough.
const MOST_RESTARTS: usize = 8;
/// More ids could overflow a command line, so their files are run instead.
const MOST_IDS: usize = 200;

/// With no patch, they run as the control.
pub async fn run_through(
    testbed: &dyn Testbed,
    suite: &Suite,
    patch: Option<&Patch>,
    mut request: Request,
) -> Result<RunReport> {
    let (started, budget) = (Instant::now(), request.budget);
    let run = async |request: Request| match patch {
        Some(patch) => testbed.trial(suite, patch, &request, Reach::Usual).await,
        None => testbed.control(suite, &request).await,
    };
    let mut whole = run(request.clone()).await?;
    for _ in 0..MOST_RESTARTS {
        let is_skipped = |id: &TestId| matches!(&request.selection, Selection::Suite { skip, .. } if skip.contains(id));
        let rest: Vec<TestId> =
            whole.listed.iter().filter(|id| !whole.results.contains_key(id) && !is_skipped(id)).cloned().collect();
        if !matches!(whole.end, End::Crashed(_)) || rest.is_empty() || whole.results.is_empty() {
            break;
        }
        request.budget = budget.map(|budget| budget.saturating_sub(started.elapsed()));
        if request.budget == Some(Duration::ZERO) {
            whole.end = End::OutOfBudget;
            break;
        }
        match &mut request.selection {
            Selection::Only(tests) => *tests = rest,
            Selection::Suite { skip, .. } => skip.extend(whole.results.keys().cloned()),
        }
        let (more, known) = (run(request.clone()).await?, whole.results.len());
        for (id, verdict) in more.results {
            whole.results.entry(id).or_insert(verdict);
        }
        if whole.results.len() == known {
            break;
        }
        (whole.end, whole.elapsed) = (more.end, started.elapsed());
    }
    Ok(whole)
}

/// Runs what `tests` cover. The suite's own folder stands for the whole suite.
pub async fn run_all(
    testbed: &dyn Testbed,
    suite: &Suite,
    patch: &Patch,
    tests: &[TestId],
    budget: Option<Duration>,
) -> Result<RunReport> {
    run_through(testbed, suite, Some(patch), request_for(suite, tests, budget)).await
}

pub fn request_for(suite: &Suite, tests: &[TestId], budget: Option<Duration>) -> Request {
    let selection = if tests.contains(&TestId::all_in(suite.home.clone())) {
        Selection::Suite { first: Vec::new(), skip: BTreeSet::new() }
    } else {
        Selection::Only(if tests.len() > MOST_IDS { files_of(tests) } else { tests.to_vec() })
    };
    Request { selection, budget, purpose: Purpose::Verdicts }
}

/// Runs one of the project's own commands. What a crash kept it from reaching gets a trial, so that it can be compared.
pub async fn run_own(
    testbed: &dyn Testbed,
    suite: &Suite,
    command: &OwnCommand,
    patch: &Patch,
    has_budget: bool,
) -> Result<OwnRun> {
    let budget = testbed.settings().regression_budget.filter(|_| has_budget).map(|budget| budget.duration());
    let mut run = testbed.run_own(suite, command, patch, budget).await?;
    if matches!(run.report.end, End::Crashed(_)) && testbed.runner(suite).await?.own_command() == run.command {
        let selection = Selection::Suite { first: Vec::new(), skip: run.report.results.keys().cloned().collect() };
        let rest =
            run_through(testbed, suite, Some(patch), Request { selection, budget, purpose: Purpose::Verdicts }).await?;
        // A failure that the trial has placed in a test or a file is no longer one of the whole command.
        if !run.report.results.is_empty() && rest.failures().any(|(id, _)| !run.report.results.contains_key(id)) {
            run.failed_steps.retain(|step| *step != run.command.to_string());
        }
        for (id, verdict) in rest.results {
            run.report.results.entry(id).or_insert(verdict);
        }
        run.report.listed.extend(rest.listed);
        run.report.end = rest.end;
    }
    Ok(run)
}

pub fn files_of(tests: &[TestId]) -> Vec<TestId> {
    tests.iter().map(|id| TestId::all_in(id.file.clone())).collect::<BTreeSet<_>>().into_iter().collect()
}
