//! Runs tests to the end, going on past one that crashes the runner or hangs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::Testbed;
use crate::display::{clip, count};
use crate::runner::{End, Failure, OwnCommand, OwnRun, Reach, Request, RunReport, Selection, Suite, TestId, Verdict};
use crate::workspace::Patch;

/// A patch that crashes this many tests has been judged well enough.
const MOST_RESTARTS: usize = 8;
/// More ids could overflow a command line, so their files are run instead.
const MOST_IDS: usize = 200;

pub async fn sweep(testbed: &dyn Testbed, suite: &Suite, patch: &Patch, mut request: Request) -> Result<RunReport> {
    let (started, budget) = (Instant::now(), request.budget);
    let mut whole = testbed.trial(suite, patch, &request, Reach::Usual).await?;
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
        let (more, known) = (testbed.trial(suite, patch, &request, Reach::Usual).await?, whole.results.len());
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
    sweep(testbed, suite, patch, request_for(suite, tests, budget)).await
}

pub fn request_for(suite: &Suite, tests: &[TestId], budget: Option<Duration>) -> Request {
    let selection = if tests.contains(&TestId::all_in(suite.home.clone())) {
        Selection::Suite { first: Vec::new(), skip: BTreeSet::new() }
    } else {
        Selection::Only(if tests.len() > MOST_IDS { files_of(tests) } else { tests.to_vec() })
    };
    Request { selection, budget, coverage: false }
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
    if matches!(run.report.end, End::Crashed(_)) && testbed.abilities(suite).await?.command == run.command {
        let selection = Selection::Suite { first: Vec::new(), skip: run.report.results.keys().cloned().collect() };
        let rest = sweep(testbed, suite, patch, Request { selection, budget, coverage: false }).await?;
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

/// The verdict on each single test that `tests` cover. An id that covers no result has one of its own.
pub fn verdicts(report: &RunReport, tests: &[TestId]) -> Vec<(TestId, Verdict)> {
    let mut found = std::collections::BTreeMap::new();
    for asked in tests {
        let covered: Vec<_> = report.results.iter().filter(|(id, _)| report.stands_for(asked, id)).collect();
        let crashed_unseen = matches!(report.end, End::Crashed(_))
            && !report.results.contains_key(asked)
            && report.failures().next().is_none();
        if covered.is_empty() || crashed_unseen {
            found.insert(asked.clone(), report.outcome(asked));
        }
        found.extend(covered.into_iter().map(|(id, verdict)| (id.clone(), verdict.clone())));
    }
    found.into_iter().collect()
}

/// Why a test has not passed in a report, if it has not.
pub fn shortfall(report: &RunReport, id: &TestId) -> Option<(TestId, Failure)> {
    let failure = match report.outcome(id) {
        Verdict::Passed => return None,
        Verdict::Failed(failure) => failure,
        Verdict::Skipped(reason) => {
            Failure::new(format!("did not run: it was skipped or marked to fail, which is no pass ({reason})"), "")
        }
    };
    Some((id.clone(), failure))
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
