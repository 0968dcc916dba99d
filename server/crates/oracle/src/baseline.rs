//! Nothing gets worse under one of the project's own commands: no test, and no step.
//!
//! The command runs without the patch while the model thinks. Where its tests can be listed, and all of them pass with
//! the patch, that run is not needed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base::display::{clip, count, list};
use base::{End, Failure, Patch, RelPath, RunReport, TestId, Verdict};
use testbed::{OwnCommand, OwnRun, Suite, Testbed, run_all};
use tokio::task::JoinSet;

use crate::blame::Blame;
use crate::changes::{self, Suspect};
use crate::control::Difference;
use crate::judgement::{Objection, Proof};
use crate::runs::Runs;
use crate::{listing, unseen};

/// Suspects are tried this many at a time; one true regression settles the matter.
const SUSPECTS_AT_ONCE: usize = 20;
/// A suite that takes less is run whole for every patch, which saves the targets a process of their own.
const QUICK: Duration = Duration::from_secs(3);

pub struct Baseline {
    runs: Arc<Runs>,
    suite: Suite,
    command: OwnCommand,
    base: Patch,
    /// A trial of the suite on `base` that lists the very tests of the command.
    survey: Option<RunReport>,
    flaky: BTreeSet<TestId>,
    running: JoinSet<Result<Arc<OwnRun>>>,
}

/// A patch, and what it is for.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub patch: &'a Patch,
    pub targets: &'a [TestId],
    /// The tests to check whatever the budget.
    pub related: &'a [TestId],
}

impl Baseline {
    pub fn new(runs: Arc<Runs>, suite: Suite, command: OwnCommand, base: Patch, survey: Option<RunReport>) -> Self {
        let survey = survey.filter(|survey| !survey.listed.is_empty());
        Self { runs, suite, command, base, survey, flaky: BTreeSet::new(), running: JoinSet::new() }
    }

    pub fn is_for(&self, suite: &Suite, command: &OwnCommand) -> bool {
        self.suite == *suite && self.command == *command
    }

    pub fn is_quick(&self) -> bool {
        let is_quick = |run: Arc<OwnRun>| run.report.end == End::Complete && run.report.elapsed < QUICK;
        self.is_surveyed_whole() || self.known().is_some_and(is_quick)
    }

    /// How many tests the command holds, if that is known yet.
    pub fn size(&self) -> Option<usize> {
        let whole = self.known().filter(|run| run.report.end == End::Complete);
        whole.map(|run| run.report.results.len()).or(self.survey.as_ref().map(|survey| survey.listed.len()))
    }

    fn testbed(&self) -> &dyn Testbed {
        &*self.runs.testbed
    }

    fn is_surveyed_whole(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.end == End::Complete)
    }

    pub fn known(&self) -> Option<Arc<OwnRun>> {
        self.runs.recall(&self.suite, &self.command, &self.base)
    }

    /// Goes on in the background, unless there is nothing left to learn.
    pub fn resume(&mut self) {
        if self.known().is_none() && !self.is_surveyed_whole() && self.running.is_empty() {
            self.running.spawn(self.run_on(&self.base));
        }
    }

    fn run_on(&self, patch: &Patch) -> impl Future<Output = Result<Arc<OwnRun>>> + use<> {
        let (runs, suite, command, patch) =
            (self.runs.clone(), self.suite.clone(), self.command.clone(), patch.clone());
        async move { runs.own(&suite, &command, &patch, true).await }
    }

    /// Frees the shadow at once. What an unfinished run had learned is lost.
    pub async fn give_way(&mut self) {
        self.running.abort_all();
        _ = self.settle().await;
    }

    /// Frees the shadow, waiting only for a run that would have to be repeated.
    pub async fn settle(&mut self) -> Result<()> {
        if self.survey.is_some() || self.suite.framework.lists_tests() {
            self.running.abort_all();
        }
        if let Some(Ok(run)) = self.running.join_next().await {
            self.command = run?.command.clone();
        }
        Ok(())
    }

    pub async fn without(&mut self) -> Result<Arc<OwnRun>> {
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

    /// What `with`, the run with the patch, has against it. The counts go into `proof`. Targets are judged elsewhere.
    pub async fn compare(
        &mut self,
        attempt: Attempt<'_>,
        with: &OwnRun,
        proof: &mut Proof,
    ) -> Result<Option<Objection>> {
        let Attempt { patch, targets, .. } = attempt;
        let is_other = |id: &TestId| !targets.iter().any(|it| !it.is_scope() && with.report.stands_for(it, id));
        let mut report = with.report.clone();
        let without = if self.is_plainly_fine(with).await { None } else { Some(self.without().await?) };
        if let Some(without) = &without {
            if report.is_out_of_budget() {
                self.finish_what_matters(attempt, &without.report, &mut report).await?;
            }
            let mut broken = self.regressions(attempt, &without.report, &report, proof).await?;
            if broken.is_empty() {
                broken = self.discount_differences(&without.report, &mut report, &is_other, proof).await?;
            }
            let objection = match broken.is_empty() {
                true => self.step_objection(patch, with, without).await?,
                false => Some(Objection::broke(broken)),
            };
            if let Some(objection) = objection {
                return Ok(Some(Objection { targets_passing: targets.len(), ..objection }));
            }
            proof.failed_steps.extend(with.failed_steps.iter().cloned());
        }
        self.discount_old_builds(patch, &mut report, &is_other, proof);

        let before = without.iter().flat_map(|run| run.report.results.keys()).filter(|_| report.end != End::Complete);
        let known = before.chain(&report.listed).chain(report.results.keys());
        for id in known.filter(|id| !id.is_scope() && is_other(id)) {
            let tally = if report.results.contains_key(id) { &mut proof.checked } else { &mut proof.unchecked };
            tally.insert(id.clone());
        }
        let is_flaky = |id: &TestId| self.flaky.iter().any(|flaky| report.stands_for(flaky, id));
        proof.still_failing.extend(report.failures().map(|(id, _)| id.clone()).filter(|id| !is_flaky(id)));
        proof.commands.push(with.command.to_string());
        proof.is_partial |= report.is_out_of_budget();
        proof.flaky.extend(self.flaky.iter().cloned());
        Ok(None)
    }

    /// Every listed test has passed, or is skipped for the user too.
    async fn is_plainly_fine(&self, with: &OwnRun) -> bool {
        let report = &with.report;
        let is_green = with.failed_steps.is_empty() && !with.has_other_failure && report.failures().next().is_none();
        if !is_green || report.end != End::Complete || !self.has_lost_none(with).await {
            return false;
        }
        let skipped: Vec<_> = report.results.iter().filter(|(_, it)| !it.passed()).map(|(id, _)| id.clone()).collect();
        let for_user = self.runs.control.verdicts(&self.suite, &skipped).await;
        let has_passed =
            |id: &TestId| self.survey.as_ref().is_some_and(|it| it.results.get(id) == Some(&Verdict::Passed));
        skipped.iter().all(|id| matches!(for_user.get(id), Some(Verdict::Skipped(_))) && !has_passed(id))
    }

    async fn has_lost_none(&self, with: &OwnRun) -> bool {
        if let Some(survey) = &self.survey {
            return survey.listed.iter().all(|id| with.report.results.contains_key(id));
        }
        let is_own = self.testbed().runner(&self.suite).await.is_ok_and(|runner| runner.own_command() == with.command);
        let is_worth_listing = is_own && self.suite.framework.lists_tests() && self.known().is_none();
        is_worth_listing && listing::has_lost_none(self.testbed(), &self.suite, &self.base, &with.report).await
    }

    /// The tests that the patch breaks.
    async fn regressions(
        &mut self,
        Attempt { patch, targets, .. }: Attempt<'_>,
        without: &RunReport,
        with: &RunReport,
        proof: &mut Proof,
    ) -> Result<Vec<(TestId, Failure)>> {
        if let Some(target) = targets.iter().find(|target| changes::has_lost_cases(target, without, with)) {
            return Ok(vec![(target.clone(), Failure::new("it runs fewer cases than it did", ""))]);
        }
        let unknown = changes::between(without, with).unknown;
        let without = if unknown.is_empty() { without.clone() } else { self.completed(without, &unknown).await? };
        // A table's cases may take their names from the code, but no new test stands in for a whole one that has gone.
        let gone = self.gone_with_the_patch(&changes::between(&without, with).renamed, &without, with).await?;
        let (tests, cases): (Vec<_>, Vec<_>) = gone.into_iter().partition(|id| id.parent().is_scope());
        let mut comparable = with.clone();
        for id in tests {
            let verdict = without.outcome(&id);
            if verdict.passed() {
                return Ok(vec![(id, Failure::new(changes::GONE, ""))]);
            }
            comparable.results.insert(id, verdict);
        }
        let mut suspects = changes::between(&without, &comparable).worse;
        suspects.retain(|suspect| !self.flaky.contains(&suspect.id));
        let runs = self.runs.clone();
        let blame =
            Blame { testbed: &*runs.testbed, suite: &self.suite, command: &self.command, sides: [&self.base, patch] };
        for (index, some) in suspects.chunks(SUSPECTS_AT_ONCE).enumerate() {
            let blamed = blame.settle(some).await?;
            if !blamed.broken.is_empty() {
                let broken = blamed.broken.iter().chain(suspects.iter().skip((index + 1) * SUSPECTS_AT_ONCE));
                return Ok(broken.flat_map(|suspect| suspect.failures_in(with)).collect());
            }
            for (Suspect { id, .. }, fails_without) in blamed.flaky {
                if fails_without {
                    self.flaky.insert(id);
                } else {
                    proof.caveats.push(format!("{id} failed now and then with the patch, and never without it."));
                    proof.flaky.insert(id);
                }
            }
        }
        let functions = list(cases.iter().map(TestId::parent).collect::<BTreeSet<_>>(), 3);
        proof.caveats.extend((!cases.is_empty()).then(|| format!("The patch changes which cases run in {functions}.")));
        Ok(Vec::new())
    }

    /// Adds what a run that was cut short did not get to.
    async fn completed(&self, without: &RunReport, unknown: &[TestId]) -> Result<RunReport> {
        let mut completed = run_all(self.testbed(), &self.suite, &self.base, unknown, None).await?;
        // A case that cannot be found again may have another id in each run.
        let lost = unknown.iter().filter(|id| !completed.answers_for(id)).map(TestId::parent);
        let lost = Vec::from_iter(lost.collect::<BTreeSet<_>>());
        if !lost.is_empty() {
            completed.results.extend(run_all(self.testbed(), &self.suite, &self.base, &lost, None).await?.results);
        }
        completed.results.extend(without.results.clone());
        Ok(RunReport { end: End::Complete, ..completed })
    }

    /// The ids in `renamed` that only the patch makes go. Those that are drawn at random go by themselves.
    async fn gone_with_the_patch(
        &self,
        renamed: &[TestId],
        without: &RunReport,
        with: &RunReport,
    ) -> Result<Vec<TestId>> {
        if renamed.is_empty() {
            return Ok(Vec::new());
        }
        let again = run_all(self.testbed(), &self.suite, &self.base, renamed, None).await?;
        let gone = without.results.keys().filter(|id| renamed.contains(&id.parent()) && !with.results.contains_key(id));
        Ok(gone.filter(|id| again.results.contains_key(id)).cloned().collect())
    }

    /// A step that failed before only because of its tests has no excuse once they pass.
    async fn step_objection(&self, patch: &Patch, with: &OwnRun, without: &OwnRun) -> Result<Option<Objection>> {
        let whole = with.command.to_string();
        let new = with.failed_steps.iter().find(|step| !without.failed_steps.contains(step));
        if let Some(step) = new.or((with.has_other_failure && !without.has_other_failure).then_some(&whole)) {
            return Ok(Some(Objection {
                summary: format!("the target passes, but `{step}` fails, and no test is to blame"),
                output: clip(&with.report.output, 4000).into_owned(),
                unseen: self.runs.control.denial_in(&with.report.output),
                ..Objection::default()
            }));
        }
        for step in with.failed_steps.iter().filter(|step| **step != whole) {
            let mut printed = Vec::new();
            for side in [patch, &self.base] {
                printed.push(self.testbed().shell(&self.suite, side, step, "").await?.output());
            }
            let changed: Vec<RelPath> = patch.since(&self.base).paths().cloned().collect();
            if let Some(objection) = Objection::complains_more(step, &printed[1], &printed[0], &changed) {
                return Ok(Some(objection));
            }
        }
        Ok(None)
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
        let differences = self.runs.control.compare(&self.suite, before.collect()).await?.differences;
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

    /// Takes the tests that loaded a build from before the patch out of `with`, and names them.
    fn discount_old_builds(
        &self,
        patch: &Patch,
        with: &mut RunReport,
        is_other: &dyn Fn(&TestId) -> bool,
        proof: &mut Proof,
    ) {
        for build in &with.old_builds {
            let is_unloaded = self.testbed().never_loaded(patch).contains(&build.source);
            let mut blind: BTreeSet<_> = with.results.keys().map(|id| id.file.clone()).collect();
            blind.retain(|file| is_unloaded || self.testbed().uses_build(file, build));
            let dropped = with.results.extract_if(.., |id, _| blind.contains(&id.file) && is_other(id));
            let dropped: Vec<_> = dropped.map(|(id, _)| id).collect();
            if !dropped.is_empty() {
                proof.caveats.push(format!("Not checked: {}. {}", list(&dropped, 3), unseen::of_old_build(build)));
                proof.unchecked.extend(dropped);
            }
        }
    }

    /// Adds to a run that the budget ended. A patch that makes a test hang must not pass for a slow suite, and the
    /// command's own order may not have reached the related tests.
    async fn finish_what_matters(&self, attempt: Attempt<'_>, without: &RunReport, with: &mut RunReport) -> Result<()> {
        let is_unreached = |id: &&TestId| !with.answers_for(id);
        let interrupted = with.listed.iter().find(is_unreached).filter(|id| without.outcome(id).passed());
        let is_in_suite = |id: &&TestId| with.listed.iter().any(|listed| id.covers(listed));
        let related = attempt.related.iter().filter(is_unreached).filter(is_in_suite).take(SUSPECTS_AT_ONCE);
        let (interrupted, related) = (Vec::from_iter(interrupted.cloned()), Vec::from_iter(related.cloned()));
        for (tests, budget) in [(interrupted, None), (related, Some(self.testbed().settings().trial_budget()))] {
            if !tests.is_empty() {
                for (id, verdict) in run_all(self.testbed(), &self.suite, attempt.patch, &tests, budget).await?.results
                {
                    with.results.entry(id).or_insert(verdict);
                }
            }
        }
        Ok(())
    }
}

impl Objection {
    fn broke(broken: Vec<(TestId, Failure)>) -> Self {
        let (amount, ids) = (count(broken.len(), "other test"), list(broken.iter().map(|(id, _)| id), 3));
        Self { summary: format!("the target passes, but {amount} broke: {ids}"), failures: broken, ..Self::default() }
    }

    /// For a command that fails with and without the patch.
    pub(super) fn complains_more(command: &str, before: &str, after: &str, changed: &[RelPath]) -> Option<Self> {
        let new = changes::new_complaints(before, after, changed).join("\n");
        let summary = format!("the target passes, but `{command}`, which failed before, now has more to complain of");
        (!new.is_empty()).then(|| Self { summary, output: clip(&new, 4000).into_owned(), ..Self::default() })
    }
}
