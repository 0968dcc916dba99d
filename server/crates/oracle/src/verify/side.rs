//! One state of the project, and what its own commands report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use base::display::{clip, count, strip_colours};
use base::{End, Event, EventLog, Failure, Patch, RelPath, TestId, Verdict};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use testbed::{LocalTestbed, OwnCommand, OwnRun, Suite, Testbed, run_all, run_own};

use crate::unseen;

pub type Results = BTreeMap<TestId, Verdict>;

#[derive(Clone)]
pub struct Side<'a> {
    pub testbed: Arc<LocalTestbed>,
    pub patch: Patch,
    /// An outer one comes before those inside it.
    pub suites: Vec<Suite>,
    /// What is shown while it runs.
    pub activity: &'static str,
    pub events: &'a EventLog,
}

/// It holds no secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(serialize_with = "as_pairs", deserialize_with = "from_pairs")]
    pub results: Results,
    pub commands: Vec<String>,
    /// Each with its suite's folder.
    pub failed_steps: Vec<(RelPath, String)>,
    /// The end of what a command printed whose step failed, or that reported no test.
    pub output: String,
    /// The folders of the suites that a crash kept from their end, each with how.
    pub crashed: Vec<(RelPath, String)>,
    /// Only an exit status is known.
    pub is_unnamed: bool,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub runs: Vec<(Suite, Arc<OwnRun>)>,
}

impl Side<'_> {
    /// The suites that test `folder`, or else the nearest folder above it that has any.
    pub async fn find_suites(&mut self, folder: &RelPath) -> Result<()> {
        let _laid = self.testbed.reserve(&self.patch).await?;
        let (shadow, settings) = (self.testbed.shadow(), self.testbed.settings());
        let root = if self.patch.is_empty() { shadow.root() } else { shadow.tree() };
        let files = Vec::from_iter(shadow.files().iter().filter(|file| file.under(shadow.tree()).exists()).cloned());
        let mut found = folder.ancestors().map(|folder| Suite::all_in(root, &folder, &files, settings));
        self.suites = found.find(|suites| !suites.is_empty()).unwrap_or_default();
        self.suites.sort_by_key(|suite| suite.home.clone());
        Ok(())
    }

    /// Runs every suite. Of several, one that cannot start is left out unless it holds a `changed` file.
    pub async fn run(&self, changed: &[RelPath]) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for suite in &self.suites {
            let has_changed = changed.iter().any(|file| self.testbed.suite_of(file).as_ref() == Some(suite));
            let outer = Vec::from_iter(outcome.runs.iter().filter(|(outer, _)| suite.is_inside(outer)));
            let is_held =
                outer.iter().any(|(_, run)| run.report.results.keys().any(|it| it.file.is_within(&suite.home)));
            let runs_no_test = outer.iter().all(|(_, run)| run.report.results.is_empty());
            if is_held || !(has_changed || runs_no_test) {
                continue;
            }
            if let Err(error) = self.showing_progress(self.activity, self.run_suite(suite, changed, &mut outcome)).await
            {
                let why = self.testbed.clean(&format!("{error:#}"));
                let is_last_hope = self.suites.last() == Some(suite) && outcome.runs.is_empty();
                ensure!(!has_changed && !is_last_hope, why);
                outcome.warnings.push(format!("The tests of {suite:?} were left out: {why}"));
            }
        }
        self.testbed.shadow().check()?;
        Ok(outcome)
    }

    async fn run_suite(&self, suite: &Suite, changed: &[RelPath], outcome: &mut Outcome) -> Result<()> {
        // Which command is the project's own is read from the files, so they are laid first.
        let runner = self.testbed.reserve(&self.patch).await?.runner_beside_next_run(suite).await?;
        let run = async |command: OwnCommand| run_own(&*self.testbed, suite, &command, &self.patch, false).await;
        let mut runs = vec![run(runner.own_command()).await?];
        for command in runner.further_commands(&runs[0].report, &[], changed).await {
            runs.push(run(command).await?);
        }
        outcome.is_unnamed |= !runner.names_tests();
        for run in runs {
            let (command, clean) = (run.command.to_string(), |text: &str| self.testbed.clean(text));
            let steps = run.failed_steps.iter().chain(run.has_other_failure.then_some(&command));
            let steps = BTreeSet::from_iter(steps.map(|step| (suite.home.clone(), clean(step))));
            if !steps.is_empty() || run.report.results.is_empty() {
                outcome.output = clip(&clean(strip_colours(&run.report.output).trim()), 1200).into_owned();
            }
            outcome.failed_steps.extend(steps);
            if let End::Crashed(how) = &run.report.end {
                outcome.crashed.push((suite.home.clone(), clean(how)));
            }
            outcome.warnings.extend(run.report.old_builds.iter().take(1).map(unseen::of_old_build));
            self.add(&run.report.results, &mut outcome.results);
            outcome.commands.push(clean(&command));
            outcome.runs.push((suite.clone(), Arc::new(run)));
        }
        Ok(())
    }

    /// Runs some tests or files in the fastest way.
    pub async fn try_only(&self, tests: &[TestId]) -> Result<Results> {
        let (mut left, mut results) = (tests.to_vec(), Results::new());
        for suite in self.suites.iter().rev() {
            let is_its = |id: &mut TestId| {
                let owner = self.testbed.suite_of(&id.file).filter(|owner| self.suites.contains(owner));
                owner.map_or(id.file.is_within(&suite.home), |owner| owner == *suite)
            };
            let its = Vec::from_iter(left.extract_if(.., is_its));
            if !its.is_empty() {
                let report = self
                    .showing_progress(self.activity, run_all(&*self.testbed, suite, &self.patch, &its, None))
                    .await?;
                self.add(&report.results, &mut results);
            }
        }
        Ok(results)
    }

    /// Of two results for one test, the worse counts.
    fn add(&self, more: &Results, results: &mut Results) {
        let clean = |text: &str| self.testbed.clean(&strip_colours(text));
        for (id, verdict) in more {
            let verdict = match verdict {
                Verdict::Passed => Verdict::Passed,
                Verdict::Skipped(why) => Verdict::Skipped(clean(why)),
                Verdict::Failed(failure) => Verdict::Failed(Failure {
                    setup: failure.setup.as_deref().map(clean),
                    ..Failure::new(clip(clean(&failure.message).trim(), 600), "")
                }),
            };
            let id = TestId::new(id.file.clone(), self.testbed.launcher.secrets.mask(&id.name));
            if results.get(&id).is_none_or(Verdict::passed) {
                results.insert(id, verdict);
            }
        }
    }

    pub async fn showing_progress<T>(&self, activity: &str, work: impl Future<Output = T>) -> T {
        let before = self.testbed.tests_ended();
        let show = async {
            let mut shown = None;
            loop {
                let ended = self.testbed.tests_ended() - before;
                if shown.replace(ended) != Some(ended) {
                    let done = if ended > 0 { format!(": {} done", count(ended, "test")) } else { String::new() };
                    self.events.emit(Event::Progress { text: format!("{activity}{done}") });
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::select! {
            biased;
            never = show => never,
            done = Box::pin(work) => done,
        }
    }
}

impl Outcome {
    pub fn has_passes(&self) -> bool {
        self.results.values().any(Verdict::passed)
    }

    pub fn failing(&self) -> Vec<TestId> {
        self.results.iter().filter(|(_, verdict)| verdict.failure().is_some()).map(|(id, _)| id.clone()).collect()
    }

    /// The suite and the command that answer for a test. A kept outcome knows none.
    pub fn run_of(&self, id: &TestId) -> Option<&(Suite, Arc<OwnRun>)> {
        let has = |(_, run): &&(Suite, Arc<OwnRun>)| run.report.results.contains_key(id);
        self.runs.iter().find(has).or_else(|| self.runs.iter().find(|(_, run)| run.report.answers_for(id)))
    }
}

/// How the group, file or folder around a test failed as a whole, if it did.
pub fn failure_around<'a>(id: &TestId, results: &'a Results) -> Option<&'a Failure> {
    groups_of(id).chain(id.file.ancestors().map(TestId::all_in)).find_map(|around| results.get(&around)?.failure())
}

/// The suites or classes around a test. One has a result of its own only when its set-up or clean-up fails.
pub fn groups_of(id: &TestId) -> impl Iterator<Item = TestId> {
    let ends = id.name.rmatch_indices(" > ").chain(id.name.rmatch_indices("::"));
    ends.map(|(end, _)| TestId::new(id.file.clone(), &id.name[..end]))
}

fn as_pairs<S: Serializer>(results: &Results, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(results)
}

fn from_pairs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Results, D::Error> {
    Vec::<(TestId, Verdict)>::deserialize(deserializer).map(Results::from_iter)
}
