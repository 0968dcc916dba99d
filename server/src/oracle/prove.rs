//! The rules that take running something: the targets pass, no other test broke, and the checks still succeed.

use std::time::Instant;

use anyhow::Result;

use super::baseline::Baseline;
use super::sweep::{run_all, shortfall, sweep};
use super::{Objection, Oracle, Proof};
use crate::display::{clip, count, list, one_line};
use crate::process::Finished;
use crate::runner::{End, Request, RunReport, Suite, Target, TestId, Verdict, resolve};
use crate::workspace::{Patch, RelPath};

const WEAKER: &str = "The proof is weaker than usual: `test_command` gave only an exit status, so a test that was \
                      skipped or has gone would not show. Have it write a JUnit XML report.";

impl Oracle {
    pub(super) async fn prove(&mut self, patch: &Patch, related: &[TestId]) -> Result<Result<Proof, Objection>> {
        let (lab, suite) = (self.lab.clone(), self.baselines[0].suite.clone());
        let runner = lab.runner(&suite).await?;
        let (targets, budget) = (self.rules.targets.clone(), lab.stage.settings.regression_budget.duration());

        // One process serves for rules 1 and 2 where the whole suite is quick, or cannot be split.
        let mut together = None;
        let is_hopeful = self.is_hopeful && runner.orders_tests() && self.baselines[0].knows_its_tests();
        if !runner.names_tests() || self.baselines[0].is_quick || is_hopeful {
            let first = targets.iter().chain(related.iter().filter(|_| !self.baselines[0].is_quick));
            let request = Request::suite(first.cloned().collect(), budget);
            let report = sweep(&lab, &suite, patch, request.clone()).await?;
            let is_cut_short =
                report.end == End::OutOfBudget && targets.iter().any(|id| !report.results.contains_key(id));
            together = (!is_cut_short).then_some((request, report));
        }
        // A target may lie outside the suite, or be spelled in a way that only a run of its own answers to.
        let holds_targets = |report: &RunReport| {
            let answers = |id: &TestId, other: &TestId| id.covers(other) || (other.is_scope() && other.covers(id));
            let is_held = |id: &TestId| report.results.keys().any(|other| answers(id, other));
            runner.orders_tests() || targets.iter().all(is_held)
        };
        let report = match together.as_ref().filter(|(_, report)| holds_targets(report)) {
            Some((_, report)) => report,
            None => &self.run_targets(patch).await?,
        };
        if let Some(objection) = self.still_failing(report) {
            return Ok(Err(objection));
        }
        let is_case = |id: &TestId| targets.iter().any(|target| !target.is_scope() && target.covers(id));
        let skipped =
            report.results.iter().filter(|(id, verdict)| matches!(verdict, Verdict::Skipped(_)) && is_case(id));
        let skipped = list(skipped.map(|(id, _)| id), 3);

        let (mut proof, started) = (Proof::default(), Instant::now());
        proof
            .caveats
            .extend((!skipped.is_empty()).then(|| format!("Some cases of the target were skipped: {skipped}.")));
        for index in self.suites_to_check(patch, &mut proof) {
            let (baseline, left) = (&mut self.baselines[index], budget.saturating_sub(started.elapsed()));
            let first = if index == 0 { related } else { &[] };
            // The run of an outer suite often holds the tests of the packages inside it.
            let Suite { home, framework } = &baseline.suite;
            let is_inner = index > 0 && home.is_within(&suite.home) && framework.name() == suite.framework.name();
            if is_inner && proof.checked.iter().any(|id| id.file.is_within(home)) {
                continue;
            }
            match baseline.check(patch, together.take(), first, left, &targets, &mut proof).await {
                Ok(broken) if broken.is_empty() => {}
                Ok(broken) => {
                    let (amount, ids) = (count(broken.len(), "other test"), list(broken.iter().map(|(id, _)| id), 3));
                    let summary = format!("the target passes, but {amount} broke: {ids}");
                    return Ok(Err(Objection {
                        summary,
                        failures: broken,
                        output: String::new(),
                        targets_passing: targets.len(),
                    }));
                }
                Err(error) if index == 0 => return Err(error),
                Err(error) => {
                    proof.caveats.push(format!("The tests of {:?} were not checked: {error:#}", baseline.suite))
                }
            }
        }
        proof.unchecked.retain(|id| !proof.checked.contains(id));
        proof.caveats.extend((!runner.names_tests()).then(|| WEAKER.to_owned()));
        Ok(match self.lost_ground(patch, &mut proof).await? {
            Some(objection) => Err(Objection { targets_passing: targets.len(), ..objection }),
            None => Ok(proof),
        })
    }

    pub(super) async fn run_targets(&self, patch: &Patch) -> Result<RunReport> {
        run_all(&self.lab, &self.baselines[0].suite, patch, &self.rules.targets, None).await
    }

    pub(super) fn still_failing(&self, report: &RunReport) -> Option<Objection> {
        let targets = &self.rules.targets;
        // A test that passes in a file or package which then fails as a whole still leaves the user's run red.
        let around = |id: &TestId| {
            let (_, failure) = report.failures().find(|(outer, _)| outer.is_scope() && outer.covers(id))?;
            Some((id.clone(), failure.clone()))
        };
        let failures: Vec<_> = targets.iter().filter_map(|id| shortfall(report, id).or_else(|| around(id))).collect();
        let first = one_line(&failures.first()?.1.message, 120);
        let summary = match targets.len() {
            1 => format!("the target still fails: {first}"),
            all => format!(
                "{} of {all} target tests still {}: {first}",
                failures.len(),
                if failures.len() == 1 { "fails" } else { "fail" }
            ),
        };
        Some(Objection { summary, targets_passing: targets.len() - failures.len(), failures, output: String::new() })
    }

    /// The targets' suite, then those that test a changed file, then any other that could import one.
    fn suites_to_check(&mut self, patch: &Patch, proof: &mut Proof) -> Vec<usize> {
        const MOST_SUITES: usize = 12;
        let (shadow, settings) = (self.lab.shadow(), &self.lab.stage.settings);
        let changed = patch.since(&self.rules.base);
        let owners: Vec<Suite> = changed.paths().filter_map(|path| Suite::of(shadow.root(), path, settings)).collect();
        let mut suites = Suite::all_in(shadow.root(), &RelPath::default(), shadow.files(), settings);
        let own = self.baselines[0].suite.clone();
        let could_import = |suite: &Suite| {
            owners
                .iter()
                .any(|owner| owner.framework.name() == suite.framework.name() && !owner.is_sample_in(&suite.home))
        };
        suites.retain(|suite| *suite != own && (owners.contains(suite) || could_import(suite)));
        suites.sort_by_key(|suite| !owners.contains(suite));
        if suites.len() > MOST_SUITES {
            let homes = list(suites.drain(MOST_SUITES..).map(|suite| suite.home), 3);
            proof.caveats.push(format!("The project has too many suites to check them all; left out were {homes}."));
        }
        let mut indexes = vec![0];
        for suite in suites {
            indexes.push(self.baselines.iter().position(|baseline| baseline.suite == suite).unwrap_or_else(|| {
                self.baselines.push(Baseline::new(self.lab.clone(), suite, self.rules.base.clone(), None));
                self.baselines.len() - 1
            }));
        }
        indexes
    }

    /// An earlier group's fix that no longer holds, or a `check` command that no longer succeeds.
    async fn lost_ground(&mut self, patch: &Patch, proof: &mut Proof) -> Result<Option<Objection>> {
        let unseen = self.rules.held.iter().filter(|id| !proof.checked.iter().any(|checked| id.covers(checked)));
        let unseen: Vec<_> = unseen.cloned().map(Target::Test).collect();
        let settings = &self.lab.stage.settings;
        let suites = if unseen.is_empty() {
            Vec::new()
        } else {
            resolve(self.lab.shadow(), &RelPath::default(), &unseen, settings)?
        };
        for (suite, tests) in suites {
            let report = run_all(&self.lab, &suite, patch, &tests, None).await?;
            let failures: Vec<_> = tests.iter().filter_map(|id| shortfall(&report, id)).collect();
            if !failures.is_empty() {
                return Ok(Some(Objection {
                    summary: "it breaks a test that was fixed earlier".to_owned(),
                    failures,
                    ..Objection::default()
                }));
            }
        }
        for command in &settings.check {
            let with = self.check(command, patch).await?;
            if with.success() {
                continue;
            }
            if !self.checks_before.contains_key(command) {
                let succeeded = self.check(command, &self.rules.base).await?.success();
                self.checks_before.insert(command.clone(), succeeded);
            }
            if self.checks_before[command] {
                let summary =
                    format!("the tests pass, but the check `{command}`, which succeeded before, {}", with.exit);
                return Ok(Some(Objection {
                    summary,
                    output: clip(&with.output(), 4000).into_owned(),
                    ..Objection::default()
                }));
            }
            if with.exit.is_not_started() {
                proof.caveats.push(format!("The check `{command}` cannot be started; install it, or correct `check`."));
            }
        }
        Ok(None)
    }

    async fn check(&self, command: &str, patch: &Patch) -> Result<Finished> {
        let (stage, mut bench) = (&self.lab.stage, self.lab.bench(patch).await?);
        let command = bench.runner(&self.baselines[0].suite).await?.equip(stage.shell(command, &RelPath::default()));
        command.timeout(stage.settings.test_timeout.duration()).run().await
    }
}
