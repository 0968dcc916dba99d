//! Rules out that the targets passed by chance, by repeating them with the patch and without it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base::{Failure, Patch, TestId, shortfall};
use parking_lot::Mutex;
use testbed::{Suite, Testbed, files_of, run_all};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::tally::chance_of_luck;

/// For the first patch that passes. Later ones get less, or trying often enough would win.
const ALLOWED_CHANCE: f64 = 0.002;
/// For a patch that changes only documentation or layout.
const ALLOWED_CHANCE_IF_IDLE: f64 = 0.000_1;
const LEAST_PASSES: u32 = 3;
const MOST_RUNS: u32 = 40;
/// More failures without the patch would spare few runs with it.
const ENOUGH_FAILURES: u32 = 12;
const LOOKING_FOR_FLAKINESS: Duration = Duration::from_secs(30);

pub struct Luck {
    testbed: Arc<dyn Testbed>,
    suite: Suite,
    base: Patch,
    without: Arc<Mutex<Without>>,
    patches_tried: u32,
    running: JoinSet<Result<()>>,
}

/// The runs of the targets without the patch.
struct Without {
    /// Those that have failed in every run.
    failing: Vec<TestId>,
    /// Those that have passed, and have not been reported yet.
    flaky: Vec<TestId>,
    runs: u32,
    cost: Duration,
}

pub enum Finding {
    RuledOut,
    /// Time ran out after this many runs with the patch, all of which passed.
    Unsure(u32),
    /// A run with the patch failed, after this many had passed.
    Unsteady(u32, Vec<(TestId, Failure)>),
}

impl Luck {
    /// `seen` is how often the targets have failed on `base`, and about how long a run of them takes.
    pub fn new(testbed: Arc<dyn Testbed>, suite: Suite, base: Patch, tests: &[TestId], seen: (u32, Duration)) -> Self {
        let (runs, cost) = seen;
        let without = Arc::new(Mutex::new(Without { failing: tests.to_vec(), flaky: Vec::new(), runs, cost }));
        Self { testbed, suite, base, without, patches_tried: 0, running: JoinSet::new() }
    }

    /// Repeats the targets in the background, while the shadow has nothing else to do.
    pub fn resume(&mut self) {
        if self.running.is_empty() {
            self.running.spawn(self.repeat_without(ENOUGH_FAILURES, self.deadline()));
        }
    }

    pub async fn give_way(&mut self) {
        self.running.shutdown().await;
    }

    /// The targets that have turned out to pass without the patch. They are repeated no more.
    pub fn take_flaky(&self) -> Vec<TestId> {
        std::mem::take(&mut self.without.lock().flaky)
    }

    /// The targets have passed `passes` times with the patch.
    pub async fn rule_out(&mut self, patch: &Patch, mut passes: u32, is_idle: bool) -> Result<Finding> {
        self.patches_tried += 1;
        let mut allowed = if is_idle { ALLOWED_CHANCE_IF_IDLE } else { ALLOWED_CHANCE } / f64::from(self.patches_tried);
        let (deadline, mut cost) = (self.deadline(), None);
        // A target that has never passed alone may build on the tests before it: those of its file, or else of the suite.
        let (mut earlier_tests, mut has_passed_so) = (0, false);
        // All runs with the patch come first, since changing sides may take a build.
        while passes < LEAST_PASSES || self.plan(allowed, passes, cost).1 > passes {
            let (targets, started) = (self.without.lock().failing.clone(), Instant::now());
            if targets.is_empty() {
                return Ok(Finding::RuledOut);
            } else if started >= deadline {
                return Ok(Finding::Unsure(passes));
            }
            let selections = [targets.clone(), files_of(&targets), vec![TestId::all_in(self.suite.home.clone())]];
            let report = run_all(&*self.testbed, &self.suite, patch, &selections[earlier_tests], None).await?;
            let failures: Vec<_> = targets.iter().filter_map(|id| shortfall(&report, id)).collect();
            if failures.is_empty() {
                (passes, cost, has_passed_so) = (passes + 1, Some(started.elapsed()), true);
                continue;
            }
            if earlier_tests == 0 {
                self.look_for_flakiness().await?;
            }
            if has_passed_so || earlier_tests + 1 == selections.len() {
                return Ok(Finding::Unsteady(passes, failures));
            }
            (earlier_tests, passes, allowed) = (earlier_tests + 1, 0, allowed / 4.0);
        }
        self.repeat_without(self.plan(allowed, passes, cost).0, deadline).await?;
        let without = self.without.lock();
        let is_ruled_out = without.failing.is_empty() || chance_of_luck(without.runs, passes) <= allowed;
        Ok(if is_ruled_out { Finding::RuledOut } else { Finding::Unsure(passes) })
    }

    /// For targets that have gone both ways with a patch, and may well do so without it.
    pub async fn look_for_flakiness(&self) -> Result<()> {
        let runs = self.without.lock().runs;
        self.repeat_without(runs + ENOUGH_FAILURES, self.deadline().min(Instant::now() + LOOKING_FOR_FLAKINESS)).await
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.testbed.settings().repeat_budget.duration()
    }

    /// The numbers of runs without and with the patch that are enough, and take the least time from here.
    fn plan(&self, allowed: f64, passes: u32, cost_with: Option<Duration>) -> (u32, u32) {
        let Without { runs, cost, .. } = *self.without.lock();
        let (without, with) = (runs..=runs.max(MOST_RUNS), passes..=passes.max(MOST_RUNS));
        let plans = without.flat_map(|failures| with.clone().map(move |passes| (failures, passes)));
        let time = |plan: &(u32, u32)| cost * (plan.0 - runs) + cost_with.unwrap_or(cost) * (plan.1 - passes);
        let enough = plans.filter(|(failures, passes)| chance_of_luck(*failures, *passes) <= allowed);
        enough.min_by_key(|plan| (time(plan), plan.0 + plan.1)).unwrap_or((runs, passes))
    }

    fn repeat_without(&self, runs: u32, deadline: Instant) -> impl Future<Output = Result<()>> + use<> {
        let (testbed, suite, base) = (self.testbed.clone(), self.suite.clone(), self.base.clone());
        let shared = self.without.clone();
        async move {
            loop {
                let (targets, started) = (shared.lock().failing.clone(), Instant::now());
                if targets.is_empty() || shared.lock().runs >= runs || started + shared.lock().cost > deadline {
                    return Ok(());
                }
                let report = run_all(&*testbed, &suite, &base, &targets, None).await?;
                let passed: BTreeSet<_> = targets.iter().filter(|id| report.outcome(id).passed()).collect();
                let mut without = shared.lock();
                without.failing.retain(|id| !passed.contains(id));
                without.flaky.extend(passed.into_iter().cloned());
                (without.runs, without.cost) = (without.runs + 1, report.elapsed);
            }
        }
    }
}
