//! The rules that take running something: the targets pass, no other test broke, and the checks still succeed.

use anyhow::{Result, ensure};

use super::baseline::Baseline;
use super::sweep::{run_all, shortfall};
use super::{Objection, Oracle, Proof, unseen};
use crate::display::{clip, list, one_line};
use crate::process::Finished;
use crate::runner::{OwnCommand, RunReport, Suite, Target, TestId, Verdict, resolve};
use crate::workspace::{Patch, RelPath};

const WEAKER: &str = "The proof is weaker than usual: `test_command` gave only an exit status, so a test that was \
                      skipped or has gone would not show. Have it write a JUnit XML report.";

impl Oracle {
    pub(super) async fn prove(&mut self, patch: &Patch, related: &[TestId]) -> Result<Result<Proof, Objection>> {
        let (suite, targets) = (self.suite.clone(), self.rules.targets.clone());
        let runner = self.lab.runner(&suite).await?;
        // A trial of the targets spares most wrong patches the whole suite.
        let mut trial = None;
        if runner.names_tests() && !self.is_hopeful && !self.baselines[0].is_quick() {
            let report = trial.insert(self.run_targets(patch).await?);
            if let Some(objection) = self.target_objection(report, patch) {
                return Ok(Err(objection));
            }
        }

        let changed: Vec<RelPath> = patch.since(&self.rules.base).paths().cloned().collect();
        let mut runs = vec![(0, self.baselines[0].run(patch).await?)];
        for command in runner.further_commands(&runs[0].1.report, &targets, &changed).await {
            let index = self.baseline(&suite, command);
            runs.push((index, self.baselines[index].run(patch).await?));
        }
        // A target may lie outside the suite, or be spelled in a way that only a run of its own answers to.
        let is_held = |id: &TestId| runs.iter().any(|(_, run)| run.report.answers_for(id));
        if trial.is_none() && !targets.iter().all(is_held) {
            trial = Some(self.run_targets(patch).await?);
        }
        let mut all = trial.unwrap_or_default();
        all.results.retain(|id, _| !is_held(id));
        for (id, verdict) in runs.iter().flat_map(|(_, run)| &run.report.results) {
            if all.results.get(id).is_none_or(Verdict::passed) {
                all.results.insert(id.clone(), verdict.clone());
            }
        }
        all.old_builds.extend(runs.iter().flat_map(|(_, run)| run.report.old_builds.clone()));
        if let Some(objection) = self.target_objection(&all, patch) {
            return Ok(Err(objection));
        }

        let mut proof = Proof::default();
        let is_case = |id: &TestId| targets.iter().any(|target| !target.is_scope() && target.covers(id));
        let skipped = all.results.iter().filter(|(id, verdict)| matches!(verdict, Verdict::Skipped(_)) && is_case(id));
        let skipped = list(skipped.map(|(id, _)| id), 3);
        proof
            .caveats
            .extend((!skipped.is_empty()).then(|| format!("Some cases of the target were skipped: {skipped}.")));
        for (index, run) in &runs {
            if let Some(objection) = self.baselines[*index].compare(patch, run, &targets, related, &mut proof).await? {
                return Ok(Err(objection));
            }
        }
        ensure!(
            runs.iter().any(|(_, run)| !run.report.results.is_empty() || run.report.is_out_of_budget()),
            "`{}` reports no test, so it cannot prove a fix; set `test_args` or `test_command` to what runs your tests",
            proof.command()
        );
        if let Some(objection) = self.check_other_suites(patch, &mut proof).await? {
            return Ok(Err(objection));
        }
        proof.unchecked.retain(|id| !proof.checked.contains(id));
        proof.caveats.extend((!runner.names_tests()).then(|| WEAKER.to_owned()));
        Ok(match self.lost_ground(patch, &mut proof).await? {
            Some(objection) => Err(Objection { targets_passing: targets.len(), ..objection }),
            None => Ok(proof),
        })
    }

    async fn check_other_suites(&mut self, patch: &Patch, proof: &mut Proof) -> Result<Option<Objection>> {
        for suite in self.other_suites(patch, proof) {
            // The run of an outer suite often holds the tests of the packages inside it.
            if suite.is_inside(&self.suite) && proof.checked.iter().any(|id| id.file.is_within(&suite.home)) {
                continue;
            }
            let check = async {
                let index = self.baseline(&suite, self.lab.runner(&suite).await?.own_command());
                let run = self.baselines[index].run(patch).await?;
                self.baselines[index].compare(patch, &run, &self.rules.targets, &[], proof).await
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
            self.baselines.push(Baseline::new(
                self.control.clone(),
                suite.clone(),
                command,
                self.rules.base.clone(),
                None,
            ));
            self.baselines.len() - 1
        })
    }

    pub(super) async fn run_targets(&self, patch: &Patch) -> Result<RunReport> {
        run_all(&self.lab, &self.suite, patch, &self.rules.targets, None).await
    }

    fn target_objection(&self, report: &RunReport, patch: &Patch) -> Option<Objection> {
        let objection = self.still_failing(report)?;
        Some(Objection { unseen: unseen::explain(&self.lab, report, &patch.since(&self.rules.base)), ..objection })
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
        Some(Objection { summary, targets_passing: targets.len() - failures.len(), failures, ..Objection::default() })
    }

    /// Those that test a changed file, then any other that could import one.
    fn other_suites(&self, patch: &Patch, proof: &mut Proof) -> Vec<Suite> {
        const MOST_SUITES: usize = 12;
        let (shadow, settings) = (self.lab.shadow(), &self.lab.stage.settings);
        let changed = patch.since(&self.rules.base);
        let owners: Vec<Suite> = changed.paths().filter_map(|path| Suite::of(shadow.root(), path, settings)).collect();
        let mut suites = Suite::all_in(shadow.root(), &RelPath::default(), shadow.files(), settings);
        let could_import = |suite: &Suite| {
            owners
                .iter()
                .any(|owner| owner.framework.family() == suite.framework.family() && !owner.is_sample_in(&suite.home))
        };
        suites.retain(|suite| *suite != self.suite && (owners.contains(suite) || could_import(suite)));
        suites.sort_by_key(|suite| !owners.contains(suite));
        if suites.len() > MOST_SUITES {
            let homes = list(suites.drain(MOST_SUITES..).map(|suite| suite.home), 3);
            proof.caveats.push(format!("The project has too many suites to check them all; left out were {homes}."));
        }
        suites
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
        let runner = bench.runner(&self.suite).await?;
        bench.build(&self.suite, &*runner).await?;
        let command = runner.equip(stage.shell(command, &RelPath::default()));
        command.timeout(stage.settings.test_timeout.duration()).run().await
    }
}
