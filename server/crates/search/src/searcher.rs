//! The searches for one group of failing tests, which share their forks and their time.

use std::time::Instant;

use anyhow::{Result, ensure};
use base::{Event, Patch, RelPath, verdicts};
use evidence::{Evidence, gather};
use oracle::{Access, Protection, Situation};
use testbed::{Case, Reach, run_all};

use crate::confinement;
use crate::explore::explore;
use crate::findings::Findings;
use crate::forks::Forks;
use crate::problem::{Problem, TIME_LIMIT};

#[derive(Default)]
pub struct Searcher {
    /// Started for the first search, which nothing else may come before.
    pub(crate) forks: Option<Forks>,
    /// The patch that the last search began with, and when its time was up.
    last: Option<(Patch, Instant)>,
}

/// Where a search starts from, and what it may not propose.
pub struct Query<'a> {
    pub situation: Situation<'a>,
    pub evidence: &'a Evidence,
    pub protection: &'a Protection,
    /// The case's base, or that with the changes so far.
    pub patch: &'a Patch,
    /// Only this file or folder may be edited.
    pub within: Option<&'a RelPath>,
    pub refused: &'a [Patch],
}

impl Searcher {
    /// Changes nothing. An error says why the search may not run.
    pub async fn search(&mut self, query: Query<'_>) -> Result<Findings> {
        let Query { situation, mut evidence, protection, patch, within, refused } = query;
        let Situation { task, events, mut case, .. } = situation;
        let allows = |whole: &Patch| {
            let is_free =
                whole.since(patch).iter().all(|(path, change)| protection.access(path, change) == Access::Free);
            let is_any = |patches: &[Patch], it: &Patch| patches.iter().any(|known| known.gist() == it.gist());
            is_free && !is_any(refused, whole) && !is_any(&task.rejected, &whole.since(case.base))
        };
        // After an edit, the lines and the failures are no longer those of the first run.
        let (report, failing, gathered);
        if patch != case.base {
            report = run_all(case.testbed, case.suite, patch, case.failing, None).await?;
            let failed = verdicts(&report, case.failing).into_iter().filter(|(_, verdict)| !verdict.passed());
            failing = failed.map(|(id, _)| id).collect::<Vec<_>>();
            ensure!(
                !failing.is_empty(),
                "the target tests pass with the changes so far, so there is nothing to search for"
            );
            case = Case { base: patch, failing: &failing, report: &report, ..case };
            gathered = gather(&case, &task.data(), None).await;
            evidence = &gathered;
        }
        let (situation, is_thorough) = (Situation { case, ..situation }, self.last.is_some());
        confinement::settle(situation, &mut self.forks).await?;
        // A search that only repeats the last one shares its time.
        let earlier = self.last.take().filter(|(searched, _)| searched == patch && within.is_none());
        let deadline = earlier.map(|(_, deadline)| deadline).filter(|it| *it > Instant::now() + TIME_LIMIT / 4);
        let deadline = deadline.unwrap_or_else(|| Instant::now() + TIME_LIMIT);
        self.last = Some((patch.clone(), deadline));

        let mut problem = Problem { case, evidence, within, allows: &allows, is_thorough, deadline };
        let progress = |text| events.emit(Event::Progress { text });
        let (mut findings, mut survey) = Box::pin(explore(&problem, self.forks.take(), &progress)).await?;
        let is_offline = case.testbed.launcher.reach_of_wrong_code() == Some(Reach::Offline);
        if !findings.is_credible && findings.lacks_connection && is_offline {
            if confinement::allow_connections(situation, "a test that runs this code").await.is_ok() {
                problem.deadline = Instant::now() + TIME_LIMIT;
                (findings, survey) = Box::pin(explore(&problem, None, &progress)).await?;
            } else {
                findings.was_denied_connection = true;
            }
        }
        if !findings.is_credible {
            // The search has seen more of the suite than the evidence had.
            findings.name_suspects(&gather(&case, &task.data(), Some(survey)).await.suspects);
        }
        Ok(findings)
    }
}
