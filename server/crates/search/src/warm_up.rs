//! Gets forks ready for a search, as early as possible.

use std::time::Duration;

use anyhow::Result;
use base::{End, Frame, RunReport, TestId, Verdict};
use evidence::worth_collecting;
use testbed::{Case, Selection, Worker, run_all};
use tokio::time::timeout;

use crate::forks::{Forks, STOPPED};

/// Seconds of tracing before any edit is tried.
const FIRST_SLICE: f64 = 0.15;
/// A first run that takes longer gains little from an early worker, and may be waiting for a lock that the worker holds.
const LONGEST_OVERLAP: Duration = Duration::from_secs(8);

/// Runs the tests of `case`, while a worker starts to collect the whole suite. The worker is left with the testbed.
pub async fn run_beside_new_worker(case: Case<'_>) -> Result<RunReport> {
    let run = || run_all(case.testbed, case.suite, case.base, case.failing, None);
    let Some(worker) = start_worker_early(&case).await else { return run().await };
    let mut running = Box::pin(run());
    let Ok(report) = timeout(LONGEST_OVERLAP, &mut running).await else {
        drop(worker);
        return running.await;
    };
    let report = report?;
    if report.failures().any(|(id, _)| id.is_scope()) {
        // Two processes that import the same tests can get in each other's way.
        drop(worker);
        return run().await;
    }
    if report.failures().next().is_some() {
        case.testbed.keep_spare_worker(case.suite, worker).await;
    }
    Ok(report)
}

async fn start_worker_early(case: &Case<'_>) -> Option<Worker> {
    let file = &lead(case)?.file;
    case.failing.iter().all(|test| test.file == *file).then_some(())?;
    let mut reserved = case.testbed.reserve(case.base).await.ok()?;
    let runner = reserved.runner_beside_next_run(case.suite).await.ok().filter(|runner| runner.can_fork())?;
    // Which part of a large suite is worth collecting depends on the failure.
    let selection = Some(worth_collecting(case)).filter(is_whole)?;
    Worker::spawn(runner.warm(selection).ok()?).ok()
}

/// None unless the lead fails in a fork by way of a line where it did in the first run.
async fn forks_of_spare_worker(case: &Case<'_>) -> Option<Forks> {
    let (lead, worker) = (lead(case)?, case.testbed.take_spare_worker(case.suite).await?);
    let forks = Forks::start(case.testbed.launcher.clone(), worker, lead, None).await?;
    let (forked, fresh) = (forks.failure_of(lead)?, case.report.outcome(lead));
    let is_shared = |it: &Frame| forked.frames.iter().any(|own| own.file == it.file && own.line == it.line);
    let frames = &fresh.failure()?.frames;
    (frames.is_empty() || frames.iter().any(is_shared)).then_some(forks)
}

fn lead<'a>(case: &Case<'a>) -> Option<&'a TestId> {
    case.failing.first().filter(|_| case.failing.iter().all(|test| !test.is_scope()))
}

fn is_whole(selection: &Selection) -> bool {
    matches!(selection, Selection::Suite { .. })
}

/// Starts forks for the suite, or for as much of a large one as is quickly collected. None if the runner has none.
/// Also says whether they hold the whole suite.
pub async fn warm_up(case: &Case<'_>, traced: Option<&RunReport>) -> Option<(Forks, bool)> {
    let lead = lead(case)?;
    let mut reserved = case.testbed.reserve(case.base).await.ok()?;
    let runner = reserved.runner(case.suite).await.ok().filter(|runner| runner.can_fork())?;
    let selection = worth_collecting(case);
    let is_whole = is_whole(&selection);
    let worker = Worker::spawn(runner.warm(selection).ok()?).ok()?;
    Some((Forks::start(case.testbed.launcher.clone(), worker, lead, traced).await?, is_whole))
}

/// For a run that will do nothing but search: the forks, and a short survey made in them, which takes the place of the
/// evidence's longer one. None unless every target has failed in them again.
pub async fn survey_in_forks(case: &Case<'_>) -> Option<(Forks, RunReport)> {
    if case.report.end != End::Complete || case.report.elapsed >= case.testbed.launcher.settings.test_timeout.duration()
    {
        return None;
    }
    let (mut forks, is_whole) = match forks_of_spare_worker(case).await {
        Some(forks) => (forks, true),
        None => warm_up(case, None).await?,
    };
    let listed = if is_whole { forks.tests.clone() } else { Vec::new() };
    let mut report = RunReport { listed, end: End::OutOfBudget, ..RunReport::default() };
    forks.put_first(case.failing);
    loop {
        forks.trace(&mut report, FIRST_SLICE).await.ok()?;
        if case.failing.iter().all(|test| !forks.knows(test) || forks.seconds(test).is_some()) {
            break;
        }
    }
    // This is also the run that shows a flaky target, so one that was only stopped does not count.
    let has_failed = |test| {
        let failure = report.results.get(test).and_then(Verdict::failure);
        failure.is_some_and(|it| it.message != STOPPED && !it.lacks_a_connection())
    };
    case.failing.iter().all(has_failed).then_some((forks, report))
}
