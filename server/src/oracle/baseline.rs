//! Rule 2, for one of the project's own commands: no test that passed before now fails or has gone, and no step does.
//!
//! The command runs without the patch while the model thinks. Where a trial has listed the suite, and all of it passes
//! with the patch, that run is not needed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use super::sweep::{run_all, run_own, shortfall};
use super::{Control, Difference, Objection, Proof, unseen};
use crate::display::{clip, count, list};
use crate::runner::{End, Failure, Lab, OwnCommand, OwnRun, RunReport, Suite, TestId, Verdict};
use crate::workspace::Patch;

/// Suspects are tried this many at a time; one true regression settles the matter.
const SUSPECTS_AT_ONCE: usize = 20;
/// Runs without the patch in which a flaky test can show itself, and further ones if it has passed with the patch.
const TRIES: [usize; 2] = [3, 5];
/// A suite that takes less is run whole for every patch, which saves the targets a process of their own.
const QUICK: Duration = Duration::from_secs(3);

pub struct Baseline {
    lab: Arc<Lab>,
    control: Arc<Control>,
    suite: Suite,
    command: OwnCommand,
    base: Patch,
    /// A trial of the suite on `base` that lists the very tests of the command.
    survey: Option<RunReport>,
    flaky: BTreeSet<TestId>,
    running: JoinSet<Result<Arc<OwnRun>>>,
}

impl Baseline {
    pub fn new(
        control: Arc<Control>,
        suite: Suite,
        command: OwnCommand,
        base: Patch,
        survey: Option<RunReport>,
    ) -> Self {
        let (lab, survey) = (control.lab.clone(), survey.filter(|survey| !survey.listed.is_empty()));
        Self { lab, control, suite, command, base, survey, flaky: BTreeSet::new(), running: JoinSet::new() }
    }

    pub fn is_for(&self, suite: &Suite, command: &OwnCommand) -> bool {
        self.suite == *suite && self.command == *command
    }

    pub fn is_quick(&self) -> bool {
        let is_quick = |run: Arc<OwnRun>| run.report.end == End::Complete && run.report.elapsed < QUICK;
        self.is_surveyed_whole() || self.known().is_some_and(is_quick)
    }

    fn is_surveyed_whole(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.end == End::Complete)
    }

    fn known(&self) -> Option<Arc<OwnRun>> {
        self.lab.recall(&self.suite, &self.command, &self.base)
    }

    /// Goes on in the background, unless there is nothing left to learn.
    pub fn resume(&mut self) {
        if self.known().is_none() && !self.is_surveyed_whole() && self.running.is_empty() {
            self.running.spawn(self.run_on(&self.base));
        }
    }

    fn run_on(&self, patch: &Patch) -> impl Future<Output = Result<Arc<OwnRun>>> + use<> {
        let (lab, suite, command, patch) = (self.lab.clone(), self.suite.clone(), self.command.clone(), patch.clone());
        let budget = lab.stage.settings.regression_budget.map(|budget| budget.duration());
        async move { run_own(&lab, &suite, &command, &patch, budget).await }
    }

    /// Frees the shadow at once. What an unfinished run had learned is lost.
    pub async fn give_way(&mut self) {
        self.running.abort_all();
        _ = self.settle().await;
    }

    /// Frees the shadow, waiting only for a run that would have to be repeated.
    pub async fn settle(&mut self) -> Result<()> {
        if self.survey.is_some() {
            self.running.abort_all();
        }
        if let Some(Ok(run)) = self.running.join_next().await {
            self.command = run?.command.clone();
        }
        Ok(())
    }

    async fn without(&mut self) -> Result<Arc<OwnRun>> {
        let run = match self.known() {
            Some(run) => run,
            None => self.run_on(&self.base).await?,
        };
        self.command = run.command.clone();
        Ok(run)
    }

    /// Runs the command with the patch.
    pub async fn run(&mut self, patch: &Patch) -> Result<Arc<OwnRun>> {
        let with = self.run_on(patch).await?;
        // What does not load may be a sign that the user types another command, which only their own code can show.
        let is_unloaded = with.report.failures().any(|(id, _)| id.is_scope());
        if is_unloaded && self.without().await?.command != with.command {
            return self.run_on(patch).await;
        }
        Ok(with)
    }

    /// What `with`, the run with `patch`, has against it. The counts go into `proof`. `targets` are judged elsewhere.
    pub async fn compare(
        &mut self,
        patch: &Patch,
        with: &OwnRun,
        targets: &[TestId],
        related: &[TestId],
        proof: &mut Proof,
    ) -> Result<Option<Objection>> {
        let is_other = |id: &TestId| !targets.iter().any(|target| !target.is_scope() && target.covers(id));
        let mut report = with.report.clone();
        let without = if self.is_plainly_fine(with).await { None } else { Some(self.without().await?) };
        if let Some(without) = &without {
            if report.is_out_of_budget() {
                self.finish_what_matters(patch, related, &without.report, &mut report).await?;
            }
            let mut broken = self.regressions(patch, &without.report, &report, targets).await?;
            if broken.is_empty() {
                broken = self.discount_differences(&without.report, &mut report, &is_other, proof).await?;
            }
            if let Some(objection) = objection(broken, with, without, targets.len()) {
                return Ok(Some(objection));
            }
            proof.failed_steps.extend(with.failed_steps.iter().cloned());
        }

        for build in &with.report.old_builds {
            let is_blind = |id: &TestId| {
                self.lab.loads.never_loaded(patch).contains(&build.source)
                    || build.is_used_by(&id.file, self.lab.shadow())
            };
            let files: BTreeSet<_> = report.results.keys().map(|id| TestId::all_in(id.file.clone())).collect();
            let blind: BTreeSet<_> = files.into_iter().filter(is_blind).map(|id| id.file).collect();
            let dropped = report.results.extract_if(.., |id, _| blind.contains(&id.file) && is_other(id));
            let dropped: Vec<_> = dropped.map(|(id, _)| id).collect();
            if !dropped.is_empty() {
                proof.caveats.push(format!("Not checked: {}. {}", list(&dropped, 3), unseen::of_old_build(build)));
                proof.unchecked.extend(dropped);
            }
        }
        let before = without.iter().flat_map(|run| run.report.results.keys()).filter(|_| report.end != End::Complete);
        let known = before.chain(&report.listed).chain(report.results.keys());
        for id in known.filter(|id| !id.is_scope() && is_other(id)) {
            let tally = if report.results.contains_key(id) { &mut proof.checked } else { &mut proof.unchecked };
            tally.insert(id.clone());
        }
        proof.still_failing.extend(report.failures().map(|(id, _)| id.clone()).filter(|id| !self.flaky.contains(id)));
        proof.commands.push(with.command.to_string());
        proof.is_partial |= report.is_out_of_budget();
        proof.flaky += self.flaky.len();
        Ok(None)
    }

    /// Every listed test has passed, or is skipped for the user too.
    async fn is_plainly_fine(&self, with: &OwnRun) -> bool {
        let report = &with.report;
        let has_all = self.survey.as_ref().is_some_and(|it| it.listed.iter().all(|id| report.results.contains_key(id)));
        if !has_all
            || report.end != End::Complete
            || !with.failed_steps.is_empty()
            || report.failures().next().is_some()
        {
            return false;
        }
        let skipped: Vec<_> = report.results.iter().filter(|(_, it)| !it.passed()).map(|(id, _)| id.clone()).collect();
        let for_user = self.control.verdicts(&self.suite, &skipped).await;
        let has_passed =
            |id: &TestId| self.survey.as_ref().is_some_and(|it| it.results.get(id) == Some(&Verdict::Passed));
        skipped.iter().all(|id| matches!(for_user.get(id), Some(Verdict::Skipped(_))) && !has_passed(id))
    }

    /// Takes the tests that do not pass because of the shadow out of `with`, and names them. Returns those that the
    /// patch makes fail before they get that far.
    async fn discount_differences(
        &self,
        without: &RunReport,
        with: &mut RunReport,
        is_other: &(dyn Fn(&TestId) -> bool + Sync),
        proof: &mut Proof,
    ) -> Result<Vec<(TestId, Failure)>> {
        let not_passing =
            with.results.iter().filter(|(id, it)| !it.passed() && is_other(id) && !self.flaky.contains(id));
        let before = not_passing.filter_map(|(id, _)| Some((id.clone(), without.results.get(id)?.clone())));
        let differences = self.control.compare(&self.suite, before.collect()).await?.differences;
        let mut broken = Vec::new();
        for Difference { test, passes_for_user, .. } in &differences {
            let (then, now) = (without.outcome(test), with.results.remove(test));
            if let (true, Some(then), Some(Verdict::Failed(now))) = (*passes_for_user, then.failure(), now)
                && !then.is_like(&now)
            {
                broken.push((test.clone(), now));
            }
            proof.unchecked.insert(test.clone());
        }
        proof.caveats.extend(Difference::not_checked(&differences));
        Ok(broken)
    }

    /// Adds to a run that the budget ended. A patch that makes a test hang must not pass for a slow suite, and the
    /// command's own order may not have reached the related tests.
    async fn finish_what_matters(
        &self,
        patch: &Patch,
        related: &[TestId],
        without: &RunReport,
        with: &mut RunReport,
    ) -> Result<()> {
        let is_unreached = |id: &&TestId| !with.answers_for(id);
        let interrupted: Vec<TestId> = match without.end {
            End::Complete => without.passed().filter(is_unreached).cloned().collect(),
            _ => with
                .listed
                .iter()
                .find(is_unreached)
                .filter(|id| without.outcome(id).passed())
                .cloned()
                .into_iter()
                .collect(),
        };
        let is_in_suite = |id: &&TestId| with.listed.iter().any(|listed| id.covers(listed));
        let related = related.iter().filter(is_unreached).filter(is_in_suite).take(SUSPECTS_AT_ONCE).cloned().collect();
        for (tests, budget) in [(interrupted, None), (related, Some(self.lab.stage.settings.trial_budget()))] {
            if !tests.is_empty() {
                for (id, verdict) in run_all(&self.lab, &self.suite, patch, &tests, budget).await?.results {
                    with.results.entry(id).or_insert(verdict);
                }
            }
        }
        Ok(())
    }

    /// The tests that `patch` breaks.
    async fn regressions(
        &mut self,
        patch: &Patch,
        without: &RunReport,
        with: &RunReport,
        targets: &[TestId],
    ) -> Result<Vec<(TestId, Failure)>> {
        // Only a run that got to its end shows that a test has gone.
        let is_gone = |id: &&TestId| {
            let is_lost = || with.failures().any(|(outer, _)| outer.is_scope() && outer.covers(id));
            !with.results.contains_key(id) && (!with.is_out_of_budget() || is_lost())
        };
        let not_passing = with.results.iter().filter(|(_, verdict)| !verdict.passed()).map(|(id, _)| id);
        let (known, unreached): (Vec<_>, Vec<_>) =
            not_passing.cloned().partition(|id| without.end == End::Complete || without.answers_for(id));
        let is_new = |id: &TestId| !without.answers_for(id) && with.outcome(id).failure().is_some();
        let mut suspects: BTreeSet<TestId> = without.passed().filter(is_gone).cloned().collect();
        let (new, known): (Vec<_>, Vec<_>) = known.into_iter().partition(is_new);
        suspects.extend(known.into_iter().filter(|id| without.outcome(id).passed()));
        if !unreached.is_empty() {
            let report = run_all(&self.lab, &self.suite, &self.base, &unreached, None).await?;
            suspects.extend(unreached.into_iter().filter(|id| report.outcome(id).passed()));
        }
        suspects.retain(|id| !self.flaky.contains(id) && !targets.contains(id));
        // A file that did not fail before now does, although it has no test that passed.
        let mut broken: Vec<_> = new.into_iter().filter(|id| id.is_scope() && !targets.contains(id)).collect();

        let suspects = Vec::from_iter(suspects);
        for (index, some) in suspects.chunks(SUSPECTS_AT_ONCE).enumerate() {
            let confirmed = self.confirm(patch, some).await?;
            if !confirmed.is_empty() {
                broken
                    .extend(confirmed.into_iter().chain(suspects.iter().skip((index + 1) * SUSPECTS_AT_ONCE).cloned()));
                break;
            }
        }
        let gone = |id: &TestId| (id.clone(), Failure::new("it passed before, and now has no result", ""));
        Ok(broken.iter().map(|id| shortfall(with, id).unwrap_or_else(|| gone(id))).collect())
    }

    /// Which of the suspects the patch is to blame for. Only failing without the patch clears one.
    async fn confirm(&mut self, patch: &Patch, suspects: &[TestId]) -> Result<Vec<TestId>> {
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
            let without = &self.run_on(&self.base).await?.report;
            let fails = |id: &TestId| {
                (without.end == End::Complete || without.answers_for(id)) && !without.outcome(id).passed()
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

/// A step that failed before only because of its tests has no excuse once they pass.
fn objection(broken: Vec<(TestId, Failure)>, with: &OwnRun, without: &OwnRun, targets: usize) -> Option<Objection> {
    let passing = Objection { targets_passing: targets, ..Objection::default() };
    if !broken.is_empty() {
        let (amount, ids) = (count(broken.len(), "other test"), list(broken.iter().map(|(id, _)| id), 3));
        return Some(Objection {
            summary: format!("the target passes, but {amount} broke: {ids}"),
            failures: broken,
            ..passing
        });
    }
    let step = with.failed_steps.iter().find(|step| !without.failed_steps.contains(step))?;
    let summary = format!("the target passes, but `{step}` fails, and no test is to blame");
    Some(Objection { summary, output: clip(&with.report.output, 4000).into_owned(), ..passing })
}
