//! The rules that take running something: the targets pass, nothing gets worse, and it was not luck.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use base::display::{clip, count, list, one_line};
use base::{Failure, Goal, Patch, RelPath, RunReport, TestId, Verdict, shortfall};
use testbed::{OwnCommand, OwnRun, Suite, files_of, run_all};
use tokio::time::Instant;

use crate::baseline::{Attempt, Baseline};
use crate::judgement::{Judgement, Objection, Proof, Verified};
use crate::luck::Finding;
use crate::oracle::{Checking, EarlierTests, Oracle};
use crate::{idle, reached, sensitivity, unseen, untested};

pub const WEAKER: &str = "The proof is weaker than usual: `test_command` gave only an exit status, so a test that was \
                      skipped or has gone would not show. Have it write a JUnit XML report.";

/// A patch's own objection ends the proof as an error would.
macro_rules! stop_at {
    ($objection:expr) => {
        if let Some(objection) = $objection {
            return Ok(Err(objection));
        }
    };
}

impl Oracle {
    /// The only place where a `Verified` is made.
    pub(super) async fn prove(&mut self, patch: &Patch, related: &[TestId]) -> Result<Judgement> {
        let (testbed, targets) = (self.runs.testbed.clone(), self.rules.targets.clone());
        let names_tests = testbed.runner(&self.suite).await?.names_tests();
        let mut trial = None;
        if names_tests
            && !self.is_tried
            && self.earlier_tests != Some(EarlierTests::Needed)
            && !self.baselines[0].is_quick()
        {
            let report = self.run_targets(patch).await?;
            match self.target_objection(&report, patch) {
                Some(objection) if !self.targets_need_earlier_tests(patch).await? => return Ok(Err(objection)),
                Some(_) => {}
                None => trial = Some(report),
            }
        }
        let mut passes = 1 + u32::from(trial.is_some());

        let (started, ended_before) = (Instant::now(), testbed.tests_ended());
        let tests = self.baselines[0].size();
        self.checking.send_replace(Some(Checking { patch: patch.clone(), started, ended_before, tests }));
        let runs = self.run_commands(patch).await?;
        // A target may lie outside the suite, or be spelled in a way that only a run of its own answers to.
        let is_held = |id: &TestId| runs.iter().any(|(_, run)| run.report.answers_for(id));
        if !targets.iter().all(is_held) {
            passes = 1;
            if trial.is_none() {
                trial = Some(self.run_targets(patch).await?);
            }
        }
        let all = merged(trial, &runs);
        if let Some(objection) = self.target_objection(&all, patch) {
            if passes > 1 {
                self.luck.look_for_flakiness().await?;
            }
            return Ok(Err(objection));
        }

        let (mut proof, attempt) = (Proof::default(), Attempt { patch, targets: &targets, related });
        proof.caveats.extend(skipped_cases(&all, &targets));
        proof.caveats.extend((!names_tests).then(|| WEAKER.to_owned()));
        for (index, run) in &runs {
            stop_at!(self.baselines[*index].compare(attempt, run, &mut proof).await?);
        }
        ensure!(
            runs.iter().any(|(_, run)| !run.report.results.is_empty() || run.report.is_out_of_budget()),
            "`{}` reports no test, so it cannot prove a fix; set `test_args` or `test_command` to what runs your tests",
            proof.command()
        );
        stop_at!(self.check_other_suites(patch, &mut proof).await?);
        proof.unchecked.retain(|id| !proof.checked.contains(id));
        let passing = |objection| Objection { targets_passing: targets.len(), ..objection };
        stop_at!(self.undoes_earlier_fix(patch, &proof).await?.map(passing));
        stop_at!(self.failed_check(patch, &mut proof).await?.map(passing));
        if self.rules.before.is_some() {
            stop_at!(self.meaningless_pass(patch, passes, runs[0].1.report.elapsed, &mut proof).await?);
        }
        Ok(Ok(Verified::new(patch.clone(), self.rules.targets.clone(), proof)))
    }

    /// A target that builds on earlier tests fails in another way without them, and would do so with any patch.
    async fn targets_need_earlier_tests(&mut self, patch: &Patch) -> Result<bool> {
        let Some(before) = &self.rules.before else { return Ok(true) };
        let (files, budget) = (files_of(&self.rules.targets), Some(self.testbed().settings().trial_budget()));
        if self.earlier_tests.is_none() && self.rules.targets.iter().any(|id| !id.is_scope()) {
            let after_others = match self.baselines[0].known() {
                Some(run) => run.report.clone(),
                None => run_all(self.testbed(), &self.suite, &self.rules.base, &files, budget).await?,
            };
            let compare = |(id, alone): &(TestId, Failure)| match after_others.outcome(id).failure() {
                Some(it) if after_others.answers_for(id) && !it.is_like(alone) => EarlierTests::Needed,
                Some(it) if (&it.message, &it.detail) != (&alone.message, &alone.detail) => EarlierTests::Unclear,
                _ => EarlierTests::Needless,
            };
            self.earlier_tests = before.failures.iter().map(compare).max().or(Some(EarlierTests::Needless));
        }
        if self.earlier_tests == Some(EarlierTests::Unclear) {
            let after_others = run_all(self.testbed(), &self.suite, patch, &files, budget).await?;
            return Ok(self.target_objection(&after_others, patch).is_none());
        }
        Ok(self.earlier_tests == Some(EarlierTests::Needed))
    }

    async fn run_commands(&mut self, patch: &Patch) -> Result<Vec<(usize, Arc<OwnRun>)>> {
        let (runner, suite) = (self.testbed().runner(&self.suite).await?, self.suite.clone());
        let changed: Vec<RelPath> = patch.since(&self.rules.base).paths().cloned().collect();
        let mut runs = vec![(0, self.baselines[0].run(patch).await?)];
        for command in runner.further_commands(&runs[0].1.report, &self.rules.targets, &changed).await {
            let index = self.baseline(&suite, command);
            runs.push((index, self.baselines[index].run(patch).await?));
        }
        Ok(runs)
    }

    /// The ways in which targets can pass and show nothing: by luck, by doing less, or by being unable to fail.
    async fn meaningless_pass(
        &mut self,
        patch: &Patch,
        mut passes: u32,
        took: Duration,
        proof: &mut Proof,
    ) -> Result<Option<Objection>> {
        let objection = match self.rules.goal {
            Goal::FixCode => reached::objection(self, patch, proof).await?,
            Goal::UpdateTest => sensitivity::objection(self, patch).await?,
        };
        if objection.is_some() {
            return Ok(objection);
        }
        if self.rules.goal == Goal::FixCode {
            let (lines, has_passed) = untested::lines(self, patch, took).await;
            (proof.untested, passes) = (lines, passes + u32::from(has_passed));
        }
        let is_idle = idle::kind(&patch.since(&self.rules.base)).is_some();
        Ok(match self.luck.rule_out(patch, passes, is_idle).await? {
            Finding::RuledOut => None,
            Finding::Unsure(passes) => {
                let (lead, times) =
                    ("`repeat_budget` ran out before luck was ruled out", count(passes as usize, "time"));
                proof.caveats.push(format!("{lead}: the target passed {times} with the patch."));
                None
            }
            Finding::Unsteady(passes, failures) => {
                let summary = format!(
                    "the target passes only by chance: it failed again after {}",
                    count(passes as usize, "run")
                );
                Some(Objection { summary, failures, ..Objection::default() })
            }
        })
    }

    async fn check_other_suites(&mut self, patch: &Patch, proof: &mut Proof) -> Result<Option<Objection>> {
        let targets = self.rules.targets.clone();
        for (suite, is_owner) in self.other_suites(patch, proof) {
            // The run of an outer suite often holds the tests of the packages inside it.
            if suite.is_inside(&self.suite) && proof.checked.iter().any(|id| id.file.is_within(&suite.home)) {
                continue;
            }
            let check = async {
                let index = self.baseline(&suite, self.runs.testbed.runner(&suite).await?.own_command());
                let (baseline, has_pass) = (&mut self.baselines[index], |run: &OwnRun| run.report.passed().count() > 0);
                let run = baseline.run(patch).await?;
                // A project that lies about and has never worked is no part of the user's own run.
                if !is_owner && !has_pass(&run) && !has_pass(&*baseline.without().await?) {
                    return Ok(None);
                }
                baseline.compare(Attempt { patch, targets: &targets, related: &[] }, &run, proof).await
            };
            match check.await {
                Ok(None) => {}
                Ok(objection) => return Ok(objection),
                Err(error) => proof.caveats.push(format!("The tests of {suite:?} were not checked: {error:#}")),
            }
        }
        Ok(None)
    }

    fn baseline(&mut self, suite: &Suite, command: OwnCommand) -> usize {
        self.baselines.iter().position(|known| known.is_for(suite, &command)).unwrap_or_else(|| {
            let base = self.rules.base.clone();
            self.baselines.push(Baseline::new(self.runs.clone(), suite.clone(), command, base, None));
            self.baselines.len() - 1
        })
    }

    pub(super) async fn run_targets(&self, patch: &Patch) -> Result<RunReport> {
        run_all(self.testbed(), &self.suite, patch, &self.rules.targets, None).await
    }

    fn target_objection(&self, report: &RunReport, patch: &Patch) -> Option<Objection> {
        let targets = &self.rules.targets;
        // A test that passes in a file or package which then fails as a whole still leaves the user's run red.
        let around = |id: &TestId| {
            let (_, failure) = report.failures().find(|(outer, _)| outer.is_scope() && outer.covers(id))?;
            Some((id.clone(), failure.clone()))
        };
        let failures: Vec<_> = targets.iter().filter_map(|id| shortfall(report, id).or_else(|| around(id))).collect();
        let first = one_line(&failures.first()?.1.message, 120);
        let summary = match (targets.len(), failures.len()) {
            (1, _) => format!("the target still fails: {first}"),
            (all, 1) => format!("1 of {all} target tests still fails: {first}"),
            (all, some) => format!("{some} of {all} target tests still fail: {first}"),
        };
        let unseen = unseen::explain(self.testbed(), report, &patch.since(&self.rules.base));
        Some(Objection {
            summary,
            targets_passing: targets.len() - failures.len(),
            failures,
            unseen,
            output: String::new(),
        })
    }

    /// Those that test a changed file, which are marked, then any other that could import one.
    fn other_suites(&self, patch: &Patch, proof: &mut Proof) -> Vec<(Suite, bool)> {
        const MOST_SUITES: usize = 12;
        let changed = patch.since(&self.rules.base);
        let owners: Vec<Suite> = changed.paths().filter_map(|path| self.testbed().suite_of(path)).collect();
        let could_import = |suite: &Suite| {
            let is_alike = |owner: &&Suite| owner.framework.family() == suite.framework.family();
            owners.iter().filter(is_alike).any(|owner| !owner.is_sample_in(&suite.home))
        };
        let mut suites = self.testbed().suites();
        suites.retain(|suite| *suite != self.suite && (owners.contains(suite) || could_import(suite)));
        suites.sort_by_key(|suite| !owners.contains(suite));
        if suites.len() > MOST_SUITES {
            let homes = list(suites.drain(MOST_SUITES..).map(|suite| suite.home), 3);
            proof.caveats.push(format!("The project has too many suites to check them all; left out were {homes}."));
        }
        suites.into_iter().map(|suite| (suite.clone(), owners.contains(&suite))).collect()
    }

    async fn undoes_earlier_fix(&self, patch: &Patch, proof: &Proof) -> Result<Option<Objection>> {
        for (suite, tests) in &self.rules.held {
            let is_checked =
                |id: &&TestId| proof.checked.iter().any(|it| it == *id || (id.is_scope() && id.covers(it)));
            let unseen: Vec<_> = tests.iter().filter(|id| !is_checked(id)).cloned().collect();
            if unseen.is_empty() {
                continue;
            }
            let report = run_all(self.testbed(), suite, patch, &unseen, None).await?;
            let failures: Vec<_> = unseen.iter().filter_map(|id| shortfall(&report, id)).collect();
            if !failures.is_empty() {
                let summary = "it breaks a test that was fixed earlier".to_owned();
                return Ok(Some(Objection { summary, failures, ..Objection::default() }));
            }
        }
        Ok(None)
    }

    async fn failed_check(&mut self, patch: &Patch, proof: &mut Proof) -> Result<Option<Objection>> {
        let testbed = self.runs.testbed.clone();
        for command in &testbed.settings().check {
            let with = testbed.shell(&self.suite, patch, command, "").await?;
            if with.success() {
                continue;
            }
            if !self.checks_before.contains_key(command) {
                let before = testbed.shell(&self.suite, &self.rules.base, command, "").await?;
                self.checks_before.insert(command.clone(), before);
            }
            let before = &self.checks_before[command];
            if before.success() {
                let summary =
                    format!("the tests pass, but the check `{command}`, which succeeded before, {}", with.exit);
                return Ok(Some(Objection {
                    summary,
                    output: clip(&with.output(), 4000).into_owned(),
                    ..Objection::default()
                }));
            }
            let changed: Vec<RelPath> = patch.since(&self.rules.base).paths().cloned().collect();
            if let Some(objection) = Objection::complains_more(command, &before.output(), &with.output(), &changed) {
                return Ok(Some(objection));
            }
            if with.exit.is_not_started() {
                proof.caveats.push(format!("The check `{command}` cannot be started; install it, or correct `check`."));
            }
        }
        Ok(None)
    }
}

/// The results of the own commands, where the worse of two counts, and those of the trial for what they do not hold.
fn merged(trial: Option<RunReport>, runs: &[(usize, Arc<OwnRun>)]) -> RunReport {
    let mut all = trial.unwrap_or_default();
    all.results.retain(|id, _| !runs.iter().any(|(_, run)| run.report.answers_for(id)));
    for (id, verdict) in runs.iter().flat_map(|(_, run)| &run.report.results) {
        if all.results.get(id).is_none_or(Verdict::passed) {
            all.results.insert(id.clone(), verdict.clone());
        }
    }
    all.old_builds.extend(runs.iter().flat_map(|(_, run)| run.report.old_builds.clone()));
    all
}

fn skipped_cases(report: &RunReport, targets: &[TestId]) -> Option<String> {
    let is_case = |id: &TestId| targets.iter().any(|target| !target.is_scope() && report.stands_for(target, id));
    let skipped = report.results.iter().filter(|(id, verdict)| matches!(verdict, Verdict::Skipped(_)) && is_case(id));
    let skipped = list(skipped.map(|(id, _)| id), 3);
    (!skipped.is_empty()).then(|| format!("Some cases of the target were skipped: {skipped}."))
}
