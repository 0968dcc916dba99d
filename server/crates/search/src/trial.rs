//! Runs tests on candidates: in forks of a warm process where that is sound, and otherwise in fresh processes.

use std::time::Duration;

use anyhow::Result;
use base::{RunReport, TestId};
use testbed::{Purpose, Request, Reservation, Selection};
use tokio::time::timeout;

use crate::candidate::Candidate;
use crate::forks::Forks;
use crate::outcome::{Job, Outcome};
use crate::problem::Problem;
use crate::survey::Survey;

/// For one run that traces tests in a fresh process.
const TRACING: Duration = Duration::from_secs(10);

pub struct Trials<'a> {
    problem: &'a Problem<'a>,
    reserved: Reservation<'a>,
    /// None also once a candidate has brought the worker down. Fresh processes are slower, but still right.
    pub forks: Option<Forks>,
}

impl<'a> Trials<'a> {
    pub async fn new(problem: &'a Problem<'a>, forks: Option<Forks>) -> Result<Self> {
        let reserved = if forks.is_some() {
            problem.testbed.reserve_as_it_is().await
        } else {
            problem.testbed.reserve(problem.base).await?
        };
        Ok(Self { problem, reserved, forks })
    }

    pub fn is_warm(&self) -> bool {
        self.forks.is_some()
    }

    pub fn is_quick(&self, candidate: &Candidate) -> bool {
        self.is_warm() && !candidate.needs_import
    }

    /// Whether a trial of this candidate can run this test.
    pub fn knows(&self, candidate: &Candidate, test: &TestId) -> bool {
        candidate.needs_import || self.forks.as_ref().is_none_or(|it| it.knows(test))
    }

    pub async fn orders_tests(&mut self) -> Result<bool> {
        Ok(self.reserved.runner(self.problem.suite).await?.orders_tests())
    }

    pub fn seconds(&self, test: &TestId) -> f64 {
        self.forks.as_ref().and_then(|forks| forks.seconds(test)).unwrap_or(0.005)
    }

    /// How a test fails in a fork with no edit. None if it does not.
    pub async fn look(&mut self, test: &TestId) -> Option<Outcome> {
        let looked = self.forks.as_mut()?.look(test).await.map(|outcome| outcome.cloned());
        self.unless_broken(looked)?
    }

    /// Adds to the survey for about `seconds`, or all at once where that takes a fresh process.
    pub async fn trace_more(&mut self, survey: &mut Survey, seconds: f64) {
        if let Some(forks) = &mut self.forks {
            let traced = forks.trace(&mut survey.report, seconds).await;
            survey.is_partial = forks.has_untraced();
            self.unless_broken(traced);
        } else {
            survey.is_partial = false;
            let skip = survey.report.results.keys().cloned().collect();
            survey.add(self.trace_fresh(Selection::Suite { first: Vec::new(), skip }).await);
        }
    }

    /// Coverage is a help and not a need, so a run that goes wrong reports nothing.
    pub async fn trace_fresh(&mut self, selection: Selection) -> RunReport {
        let request = Request { selection, budget: Some(TRACING), purpose: Purpose::Coverage };
        let run = async {
            self.reserved.lay(self.problem.base)?;
            self.reserved.trial(self.problem.suite, &request).await
        };
        timeout(TRACING * 3 / 2, run).await.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// Runs each candidate's own test. They are all quick, or none is. An outcome is None if it was not tried.
    pub async fn screen(&mut self, candidates: &[Candidate]) -> Result<Vec<Option<Outcome>>> {
        if let Some(forks) = self.forks.as_mut().filter(|_| candidates.iter().all(|it| !it.needs_import)) {
            let screened = forks.screen(candidates).await;
            return Ok(self.unless_broken(screened).unwrap_or_else(|| vec![None; candidates.len()]));
        }
        let mut outcomes = Vec::new();
        for candidate in candidates {
            outcomes.push(Some(self.run_fresh(candidate, &[&candidate.test]).await?));
        }
        Ok(outcomes)
    }

    pub async fn run(&mut self, jobs: &[Job<'_>]) -> Result<Vec<Outcome>> {
        let mut forked = Vec::new().into_iter();
        if let Some(forks) = &mut self.forks {
            let ran = forks.run(&jobs.iter().filter(|job| !job.candidate.needs_import).collect::<Vec<_>>()).await;
            forked = self.unless_broken(ran).unwrap_or_default().into_iter();
        }
        let mut outcomes = Vec::new();
        for job in jobs {
            let tests: Vec<_> = job.tests.iter().map(|(test, _)| *test).collect();
            outcomes.push(match self.is_quick(job.candidate) {
                true => forked.next().unwrap_or_default(),
                false => self.run_fresh(job.candidate, &tests).await?,
            });
        }
        Ok(outcomes)
    }

    fn unless_broken<T>(&mut self, result: Result<T>) -> Option<T> {
        self.forks.take_if(|_| result.is_err());
        result.ok()
    }

    pub async fn run_fresh(&mut self, candidate: &Candidate, tests: &[&TestId]) -> Result<Outcome> {
        let problem = self.problem;
        let patch = candidate.patch(problem.testbed.shadow(), problem.base);
        let Some(patch) = patch.filter(|_| !tests.is_empty()) else { return Ok(Outcome::default()) };
        // A budget leaves out the time to build, so it stops an endless loop early without cutting a slow compiler short.
        let budget = problem.report.elapsed.min(Duration::from_secs(5)) * 2 + Duration::from_secs(2);
        let budget = if tests.len() == 1 { budget } else { budget + Duration::from_secs(10) };
        let request = Request { budget: Some(budget), ..Request::only(tests.iter().map(|test| (*test).clone())) };
        self.reserved.lay(&patch)?;
        let patience = (budget * 3).max(problem.report.elapsed.min(Duration::from_secs(10)) * 3);
        let report = timeout(patience, self.reserved.trial(problem.suite, &request)).await;
        if self.is_warm() {
            // Its forks may still import from the shadow.
            self.reserved.lay(problem.base)?;
        }
        // A set-up error here is the candidate's doing: the same tests ran without it.
        let Ok(Ok(report)) = report else { return Ok(Outcome::default()) };
        let verdicts = tests.iter().map(|test| ((*test).clone(), report.outcome(test))).collect();
        Ok(Outcome { verdicts, ..Outcome::default() })
    }
}
