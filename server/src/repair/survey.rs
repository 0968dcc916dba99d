//! What is known of the suite without any edit: which tests pass, and the lines of each. It grows during the search.

use super::forks::{Forks, STOPPED};
use crate::evidence::{Case, worth_collecting};
use crate::runner::{End, Lines, RunReport, Selection, TestId, Verdict};
use crate::workspace::RelPath;

/// Seconds of tracing before any edit is tried.
const FIRST_SLICE: f64 = 0.2;

#[derive(Default)]
pub struct Survey {
    pub report: RunReport,
    /// Whether more tests can be traced.
    pub is_partial: bool,
}

impl Survey {
    /// The tests whose own lines are known, each with whether it passed.
    pub fn covered(&self) -> impl Iterator<Item = (&TestId, &Lines, bool)> {
        self.report.coverage.iter().flat_map(|coverage| &coverage.by_test).filter_map(|(id, lines)| {
            let verdict = self.report.results.get(id)?;
            (verdict.passed() || verdict.failure().is_some()).then_some((id, lines, verdict.passed()))
        })
    }

    pub fn lines_of(&self, test: &TestId) -> Option<&Lines> {
        self.report.coverage.as_ref()?.by_test.get(test)
    }

    pub fn on_import(&self) -> Option<&Lines> {
        self.report.coverage.as_ref().map(|coverage| &coverage.outside)
    }

    pub fn add(&mut self, more: RunReport) {
        self.report.results.extend(more.results);
        if let Some(more) = more.coverage {
            let known = self.report.coverage.get_or_insert_default();
            known.by_test.extend(more.by_test);
            known.outside.extend(more.outside);
        }
    }
}

pub fn has_line(ran: Option<&Lines>, file: &RelPath, line: u32) -> bool {
    ran.and_then(|ran| ran.get(file)).is_some_and(|ran| ran.binary_search(&line).is_ok())
}

/// Starts forks for the suite, or for as much of a large one as is quickly collected. None if the runner has none.
/// Also says whether they hold the whole suite.
pub async fn warm_up(case: &Case<'_>, traced: Option<&RunReport>) -> Option<(Forks, bool)> {
    let lead = case.failing.first().filter(|_| case.failing.iter().all(|test| !test.is_scope()))?;
    let mut bench = case.lab.bench(case.base).await.ok()?;
    let runner = bench.runner(case.suite).await.ok().filter(|runner| runner.can_fork())?;
    let selection = worth_collecting(case);
    let is_whole = matches!(selection, Selection::Suite { .. });
    Some((Forks::start(case.lab.stage.clone(), runner.warm(selection).ok()?, lead, traced).await?, is_whole))
}

/// For a run that will do nothing but search: the forks, and a short survey made in them, which takes the place of the
/// evidence's longer one. None unless every target has failed in them again.
pub async fn scout(case: &Case<'_>) -> Option<(Forks, RunReport)> {
    if case.report.end != End::Complete || case.report.elapsed >= case.lab.stage.settings.test_timeout.duration() {
        return None;
    }
    let (mut forks, is_whole) = warm_up(case, None).await?;
    let listed = if is_whole { forks.tests().to_vec() } else { Vec::new() };
    let mut report = RunReport { listed, end: End::OutOfBudget, ..RunReport::default() };
    forks.put_first(case.failing);
    loop {
        forks.trace(&mut report, FIRST_SLICE).await.ok()?;
        if case.failing.iter().all(|test| !forks.knows(test) || forks.seconds(test).is_some()) {
            break;
        }
    }
    // This is also the run that shows a flaky target, so one that was only stopped does not count.
    let has_failed = |test| report.results.get(test).and_then(Verdict::failure).is_some_and(|it| it.message != STOPPED);
    case.failing.iter().all(has_failed).then_some((forks, report))
}
