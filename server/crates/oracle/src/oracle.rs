//! What the rules have to go by for one group of targets.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base::{Failure, Goal, Patch, RelPath, RunReport, TestId};
use system::Finished;
use testbed::{Suite, Testbed};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::baseline::Baseline;
use crate::luck::Luck;
use crate::protection::Protection;
use crate::runs::Runs;

#[derive(Default)]
pub struct Rules {
    pub goal: Goal,
    /// Fixes that were verified earlier, which every patch includes.
    pub base: Patch,
    /// The tests that fail on `base` and must pass.
    pub targets: Vec<TestId>,
    /// The tests that `base` fixed, which are checked whatever the budget.
    pub held: Vec<(Suite, Vec<TestId>)>,
    pub rejected: Vec<Patch>,
    /// None for a fix that is proved again. It has been shown once that its targets do not pass by luck or in vain.
    pub before: Option<Before>,
}

/// What is known of the targets without the patch.
#[derive(Default)]
pub struct Before {
    pub failures: Vec<(TestId, Failure)>,
    /// How often they have failed, and how long a run of them takes.
    pub runs: u32,
    pub cost: Duration,
    /// The lines of source that they are thought to run, likeliest file first.
    pub code: Vec<(RelPath, Vec<u32>)>,
    /// Takes the user's latest changes back.
    pub earlier: Patch,
}

/// A proof that is under way, for a patch that is not yet verified.
#[derive(Clone)]
pub struct Checking {
    pub patch: Patch,
    pub started: Instant,
    /// `Testbed::tests_ended` when it began.
    pub ended_before: usize,
    pub tests: Option<usize>,
}

pub struct Oracle {
    pub(crate) runs: Arc<Runs>,
    pub(crate) rules: Rules,
    pub(crate) protection: Protection,
    pub(crate) suite: Suite,
    /// One for each command. That of the targets' suite comes first.
    pub(crate) baselines: Vec<Baseline>,
    pub(crate) luck: Luck,
    /// Targets that have turned out to pass without any patch, and are targets no more.
    flaky: Vec<TestId>,
    /// None until it has mattered.
    pub(crate) earlier_tests: Option<EarlierTests>,
    pub(crate) checks_before: HashMap<String, Finished>,
    pub(crate) checking: watch::Sender<Option<Checking>>,
    /// The solver has made the trial of the targets, which spares most wrong patches the whole suite.
    pub(crate) is_tried: bool,
}

impl Oracle {
    /// `survey` is a run of the suite on `rules.base`, whole or in part.
    pub async fn new(runs: Arc<Runs>, suite: Suite, rules: Rules, survey: Option<&RunReport>) -> Result<Self> {
        let testbed = runs.testbed.clone();
        let seen = survey.iter().flat_map(|survey| survey.listed.iter().chain(survey.results.keys()));
        let test_files = seen.chain(&rules.targets).filter(|id| !id.is_scope()).map(|id| id.file.clone());
        let test_files = test_files.chain(suite.framework.own_files(testbed.settings())).collect();
        let protection = Protection::new(testbed.clone(), rules.goal, suite.home.clone(), test_files)?;
        let runner = testbed.runner(&suite).await?;
        let survey = survey.filter(|_| runner.orders_tests()).cloned();
        let baselines =
            vec![Baseline::new(runs.clone(), suite.clone(), runner.own_command(), rules.base.clone(), survey)];
        let seen = rules.before.as_ref().map(|before| (before.runs, before.cost)).unwrap_or_default();
        let luck = Luck::new(testbed, suite.clone(), rules.base.clone(), &rules.targets, seen);
        let (flaky, earlier_tests, checks_before, checking, is_tried) = Default::default();
        Ok(Self {
            runs,
            rules,
            protection,
            suite,
            baselines,
            luck,
            flaky,
            earlier_tests,
            checks_before,
            checking,
            is_tried,
        })
    }

    pub(crate) fn testbed(&self) -> &dyn Testbed {
        &*self.runs.testbed
    }

    pub fn work_in_background(&mut self) {
        self.baselines[0].resume();
        self.luck.resume();
    }

    /// The targets that were found to be flaky since the last call.
    pub fn take_flaky(&mut self) -> Vec<TestId> {
        self.drop_flaky_targets();
        std::mem::take(&mut self.flaky)
    }

    pub(crate) fn drop_flaky_targets(&mut self) {
        self.flaky.extend(self.luck.take_flaky());
        self.rules.targets.retain(|target| !self.flaky.contains(target));
    }
}

/// Whether the targets build on the tests before them, by how they fail alone and among those.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EarlierTests {
    Needless,
    /// They fail at the same check with other values, which may also be times or addresses.
    Unclear,
    Needed,
}
