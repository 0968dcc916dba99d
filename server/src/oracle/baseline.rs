//! Rule 2: no test that passed before now fails or has gone.
//!
//! What the tests did before is learned while the model thinks. It need not be complete: a test that passes with the
//! patch is settled, and any other is run without the patch when the need arises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use super::Proof;
use super::sweep::{files_of, run_all, shortfall, sweep};
use crate::runner::{End, Failure, Lab, Request, RunReport, Selection, Suite, TestId, Verdict};
use crate::workspace::Patch;

/// Suspects are tried this many at a time; one true regression settles the matter.
const SUSPECTS_AT_ONCE: usize = 20;
/// Runs without the patch in which a flaky test can show itself, and further ones if it has passed with the patch.
const TRIES: [usize; 2] = [3, 5];

/// A suite that takes less is run whole for every patch, which saves the targets a process of their own.
const QUICK: Duration = Duration::from_secs(3);

pub struct Baseline {
    lab: Arc<Lab>,
    pub suite: Suite,
    base: Patch,
    /// Whether each test that has run without the patch passed.
    passed: BTreeMap<TestId, bool>,
    listed: BTreeSet<TestId>,
    flaky: BTreeSet<TestId>,
    /// The suite has had its whole budget, or did not need it.
    is_done: bool,
    /// The whole suite has run within its budget.
    fits_budget: bool,
    pub is_quick: bool,
    running: JoinSet<Result<RunReport>>,
}

impl Baseline {
    pub fn new(lab: Arc<Lab>, suite: Suite, base: Patch, survey: Option<&RunReport>) -> Self {
        let is_quick = survey.is_some_and(|survey| survey.end == End::Complete);
        let (passed, listed, flaky, running) = Default::default();
        let mut baseline = Self {
            lab,
            suite,
            base,
            passed,
            listed,
            flaky,
            is_done: is_quick,
            fits_budget: is_quick,
            is_quick,
            running,
        };
        if let Some(survey) = survey {
            baseline.listed.extend(survey.listed.iter().cloned());
            // Coverage slows tests and changes their order, so only a pass under it is taken as it stands.
            baseline.passed.extend(
                survey
                    .results
                    .iter()
                    .filter(|(_, verdict)| verdict.failure().is_none())
                    .map(|(id, verdict)| (id.clone(), verdict.passed())),
            );
        }
        baseline
    }

    /// Tests that are known to fail without the patch.
    pub fn note_failing(&mut self, tests: &[TestId]) {
        self.passed.extend(tests.iter().map(|id| (id.clone(), false)));
    }

    pub fn knows_its_tests(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Goes on in the background, unless there is nothing left to learn.
    pub fn resume(&mut self, first: Vec<TestId>) {
        if self.is_done || !self.running.is_empty() {
            return;
        }
        let (lab, suite, base) = (self.lab.clone(), self.suite.clone(), self.base.clone());
        let selection = Selection::Suite { first, skip: self.passed.keys().cloned().collect() };
        let request = Request { selection, budget: Some(self.budget()), coverage: false };
        self.running.spawn(async move { sweep(&lab, &suite, &base, request).await });
    }

    /// Frees the shadow at once. What an unfinished run had learned is lost.
    pub async fn give_way(&mut self) {
        self.running.abort_all();
        _ = self.finish().await;
    }

    /// Frees the shadow, waiting only for a run that would have to be repeated.
    pub async fn settle(&mut self) -> Result<()> {
        if !self.listed.is_empty() {
            self.running.abort_all();
        }
        self.finish().await
    }

    async fn finish(&mut self) -> Result<()> {
        if let Some(Ok(report)) = self.running.join_next().await {
            let report = report?;
            self.listed.extend(report.listed.iter().cloned());
            self.learn(&report);
            (self.is_done, self.fits_budget) = (true, report.end == End::Complete);
            self.is_quick = self.fits_budget && report.elapsed < QUICK && !report.listed.is_empty();
        }
        Ok(())
    }

    fn learn(&mut self, report: &RunReport) {
        for (id, verdict) in &report.results {
            self.passed.entry(id.clone()).or_insert(verdict.passed());
        }
    }

    fn budget(&self) -> Duration {
        self.lab.stage.settings.regression_budget.duration()
    }

    /// Runs the suite with `patch`, unless that run is given, and returns what broke. The counts go into `proof`.
    pub async fn check(
        &mut self,
        patch: &Patch,
        given: Option<(Request, RunReport)>,
        first: &[TestId],
        budget: Duration,
        targets: &[TestId],
        proof: &mut Proof,
    ) -> Result<Vec<(TestId, Failure)>> {
        let (request, mut with) = match given {
            Some(run) => run,
            None => {
                // The tests of before must be known, or one that goes would not be missed.
                if self.listed.is_empty() {
                    self.resume(first.to_vec());
                    self.finish().await?;
                }
                let request = Request::suite(first.to_vec(), budget);
                (request.clone(), sweep(&self.lab, &self.suite, patch, request).await?)
            }
        };
        if with.end == End::OutOfBudget {
            self.finish_what_matters(patch, first, &mut with).await?;
        }
        let broken = self.regressions(patch, &request, &with, targets).await?;

        let before = self.listed.iter().chain(self.passed.keys()).filter(|_| with.end != End::Complete);
        let known = before.chain(&with.listed).chain(with.results.keys());
        for id in known.filter(|id| !id.is_scope() && !targets.iter().any(|target| target.covers(id))) {
            let tally = if with.results.contains_key(id) { &mut proof.checked } else { &mut proof.unchecked };
            tally.insert(id.clone());
        }
        proof.is_partial |= with.end == End::OutOfBudget;
        proof.flaky += self.flaky.len();
        Ok(broken)
    }

    /// Adds to a run that the budget ended. A patch that makes a test hang must not pass for a slow suite, and a
    /// runner that cannot order tests may not have reached the related ones.
    async fn finish_what_matters(&self, patch: &Patch, related: &[TestId], with: &mut RunReport) -> Result<()> {
        let is_unreached = |id: &&TestId| !with.results.contains_key(id);
        let passed_before = |id: &&TestId| self.passed.get(id) == Some(&true);
        let put_first = related.iter().flat_map(|first| with.listed.iter().filter(|id| first.covers(id)));
        let interrupted: Vec<TestId> = match self.fits_budget {
            true => self.passed.keys().filter(is_unreached).filter(passed_before).cloned().collect(),
            false => {
                put_first.chain(&with.listed).find(is_unreached).filter(passed_before).cloned().into_iter().collect()
            }
        };
        let is_ordered = self.lab.runner(&self.suite).await?.orders_tests();
        let related: Vec<TestId> =
            related.iter().filter(is_unreached).filter(|_| !is_ordered).take(SUSPECTS_AT_ONCE).cloned().collect();
        for (tests, budget) in [(interrupted, None), (related, Some(self.budget() / 2))] {
            if !tests.is_empty() {
                for (id, verdict) in run_all(&self.lab, &self.suite, patch, &tests, budget).await?.results {
                    with.results.entry(id).or_insert(verdict);
                }
            }
        }
        Ok(())
    }

    /// The tests that `patch` breaks, given `with`, the report of `request` on it. `targets` are judged elsewhere.
    async fn regressions(
        &mut self,
        patch: &Patch,
        request: &Request,
        with: &RunReport,
        targets: &[TestId],
    ) -> Result<Vec<(TestId, Failure)>> {
        let still_listed: BTreeSet<&TestId> = with.listed.iter().collect();
        let has_gone = |id: &TestId| match with.end {
            End::OutOfBudget if still_listed.is_empty() => {
                with.failures().any(|(file, _)| file.is_scope() && file.covers(id))
            }
            End::OutOfBudget => !still_listed.contains(id),
            End::Crashed(_) if self.passed.contains_key(id) => true,
            End::Crashed(_) => !still_listed.contains(id),
            End::Complete => true,
        };
        let missing =
            self.listed.iter().chain(self.passed.keys()).filter(|id| !with.results.contains_key(id) && has_gone(id));
        let not_passing = with.results.iter().filter(|(_, verdict)| !verdict.passed()).map(|(id, _)| id);
        let mut suspects: BTreeSet<TestId> =
            not_passing.chain(missing).filter(|id| !targets.contains(id)).cloned().collect();
        suspects.retain(|id| !self.flaky.contains(id) && self.passed.get(id) != Some(&false));

        let unknown = |baseline: &Self| {
            suspects.iter().filter(|id| !baseline.passed.contains_key(id)).cloned().collect::<Vec<_>>()
        };
        // One that is skipped or missing with the patch is nearly always so without it, and that takes no time to see.
        let is_idle = |id: &TestId, report: &RunReport| {
            report.results.get(id).is_none_or(|verdict| matches!(verdict, Verdict::Skipped(_)))
        };
        let idle: Vec<TestId> = unknown(self).into_iter().filter(|id| !id.is_scope() && is_idle(id, with)).collect();
        if !idle.is_empty() {
            let report = run_all(&self.lab, &self.suite, &self.base, &idle, Some(self.budget())).await?;
            if report.end == End::Complete && report.failures().next().is_none() {
                self.passed.extend(idle.into_iter().filter(|id| is_idle(id, &report)).map(|id| (id, false)));
            }
        }
        // Whole files come first, for a test that passes only after its neighbours.
        for (tests, budget) in
            [(files_of as fn(&[TestId]) -> Vec<TestId>, Some(self.budget())), (<[TestId]>::to_vec, None)]
        {
            let tests = tests(&unknown(self));
            if !tests.is_empty() {
                let report = run_all(&self.lab, &self.suite, &self.base, &tests, budget).await?;
                self.learn(&report);
                for id in unknown(self).into_iter().filter(|_| report.end == End::Complete) {
                    self.passed.insert(id.clone(), report.outcome(&id).passed());
                }
            }
        }
        let suspects: Vec<TestId> = suspects.into_iter().filter(|id| self.passed.get(id) == Some(&true)).collect();
        for (index, some) in suspects.chunks(SUSPECTS_AT_ONCE).enumerate() {
            let mut broken = self.confirm(patch, request, some).await?;
            if !broken.is_empty() {
                broken.extend(suspects.iter().skip((index + 1) * SUSPECTS_AT_ONCE).cloned());
                let gone = |id: &TestId| (id.clone(), Failure::new("it passed before, and now has no result", ""));
                return Ok(broken.iter().map(|id| shortfall(with, id).unwrap_or_else(|| gone(id))).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Which of the suspects the patch is to blame for. Only failing without the patch clears one.
    async fn confirm(&mut self, patch: &Patch, request: &Request, suspects: &[TestId]) -> Result<Vec<TestId>> {
        let (steady, never_alone) = self.try_alone(suspects, TRIES[0]).await?;
        if !steady.is_empty() {
            let with = run_all(&self.lab, &self.suite, patch, &steady, None).await?;
            let broken: Vec<TestId> = steady.iter().filter(|id| !with.outcome(id).passed()).cloned().collect();
            if !broken.is_empty() {
                return Ok(broken);
            }
        }
        // What is left depends on chance or on other tests, so it gets the same company without the patch.
        let mut left = if steady.is_empty() { steady } else { self.try_alone(&steady, TRIES[1]).await?.0 };
        left.extend(never_alone);
        if !left.is_empty() {
            let without = sweep(&self.lab, &self.suite, &self.base, request.clone()).await?;
            let fails = |id: &TestId| {
                (without.end == End::Complete || without.results.contains_key(id)) && !without.outcome(id).passed()
            };
            self.flaky.extend(left.extract_if(.., |id| fails(id)));
        }
        Ok(left)
    }

    /// Runs tests without the patch, and returns those that always passed and those that never did. The rest are flaky.
    async fn try_alone(&mut self, tests: &[TestId], times: usize) -> Result<(Vec<TestId>, Vec<TestId>)> {
        let mut seen: BTreeMap<TestId, BTreeSet<bool>> = tests.iter().map(|id| (id.clone(), BTreeSet::new())).collect();
        for _ in 0..times {
            let open: Vec<TestId> = seen.keys().cloned().collect();
            if open.is_empty() {
                break;
            }
            let report = run_all(&self.lab, &self.suite, &self.base, &open, None).await?;
            seen.iter_mut().for_each(|(id, results)| _ = results.insert(report.outcome(id).passed()));
            self.flaky.extend(seen.extract_if(.., |_, results| results.len() > 1).map(|(id, _)| id));
        }
        Ok(seen.keys().cloned().partition(|id| seen[id].contains(&true)))
    }
}
