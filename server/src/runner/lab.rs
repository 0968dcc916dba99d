//! Runs tests on the snapshot plus a patch, and nothing else. One shadow holds one patch, so runs take turns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::builds::Loads;
use super::clock::BUILD_ALLOWANCE;
use super::reading::failure;
use super::{OwnCommand, OwnRun, Reach, Request, RunReport, Runner, Stage, Suite, TestId, Verdict};
use crate::display::clip;
use crate::workspace::{Patch, RelPath, Shadow, blocking};

/// Comparing more files with the index takes longer than most runs of tests.
const MOST_FILES_TO_REFRESH: usize = 20_000;

pub struct Lab {
    pub stage: Arc<Stage>,
    pub loads: Loads,
    state: Arc<Mutex<State>>,
}

type Runners = Vec<(Suite, Arc<dyn Runner>)>;

#[derive(Default)]
struct State {
    runners: Runners,
    /// The runners in the user's own folder.
    control: Option<(Arc<Stage>, Runners)>,
}

/// The shadow, reserved until this is dropped.
pub struct Bench<'a> {
    lab: &'a Lab,
    state: OwnedMutexGuard<State>,
}

impl Lab {
    pub fn new(stage: Stage) -> Self {
        Self { stage: Arc::new(stage), loads: Loads::default(), state: Arc::default() }
    }

    pub fn shadow(&self) -> &Shadow {
        &self.stage.shadow
    }

    /// Reserves the shadow, with everything in it put back and `patch` laid over it.
    pub async fn bench(&self, patch: &Patch) -> Result<Bench<'_>> {
        let (mut state, stage, patch) = (self.state.clone().lock_owned().await, self.stage.clone(), patch.clone());
        // The lock goes with the work, which carries on even if this future is dropped.
        let reset = move || {
            if stage.shadow.reset(&patch)? {
                state.runners.clear();
            }
            anyhow::Ok(state)
        };
        let bench = Bench { lab: self, state: blocking(reset).await?? };
        self.stage.set_reach(Reach::Usual);
        self.refresh_repositories().await;
        Ok(bench)
    }

    /// An index holds the times of the user's files, and git's plumbing would take every copy for a change.
    async fn refresh_repositories(&self) {
        let (shadow, new) = (self.shadow(), self.shadow().take_new_repositories());
        for folder in new.iter().filter(|_| shadow.files().len() <= MOST_FILES_TO_REFRESH) {
            let git = self.stage.command("git", folder).args(["-c", "core.hooksPath=/dev/null", "update-index"]);
            _ = git.args(["-q", "--refresh"]).timeout(Duration::from_secs(10)).run().await;
        }
        if !new.is_empty() {
            shadow.accept_repositories();
        }
    }

    /// Reserves the shadow as it is, for a process that still runs there and may need what it wrote.
    pub async fn resume(&self) -> Bench<'_> {
        Bench { lab: self, state: self.state.clone().lock_owned().await }
    }

    /// For asking what a runner can do; running it takes a `Bench`.
    pub async fn runner(&self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        self.resume().await.runner(suite).await
    }

    /// Runs tests on the user's saved code in their own folder. No patch can get there.
    pub async fn run_in_project(&self, suite: &Suite, request: &Request) -> Result<RunReport> {
        let mut bench = self.resume().await;
        let (stage, runners) = match &mut bench.state.control {
            Some(control) => control,
            none => none.insert((Arc::new(self.stage.for_control()?), Vec::new())),
        };
        started(runners, suite, stage).await?.trial(request).await
    }
}

impl Bench<'_> {
    /// Whoever has the runner may start processes that write to the shadow, so it is put back before its next use.
    pub async fn runner(&mut self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        self.lab.shadow().expect_writes();
        self.runner_beside_next_run(suite).await
    }

    /// For a process that is to live through the run which follows at once. That run finds nothing to put back.
    pub async fn runner_beside_next_run(&mut self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        started(&mut self.state.runners, suite, &self.lab.stage).await
    }

    pub async fn trial(&mut self, suite: &Suite, request: &Request) -> Result<RunReport> {
        let runner = self.runner(suite).await?;
        let ran = self.after_build(suite, &*runner, runner.trial(request), |report| report).await?;
        Ok(ran.unwrap_or_else(|failed| failed))
    }

    pub async fn run_own(&mut self, suite: &Suite, command: &OwnCommand, budget: Option<Duration>) -> Result<OwnRun> {
        let runner = self.runner(suite).await?;
        let ran = self.after_build(suite, &*runner, runner.run_own(command, budget), |run| &mut run.report).await?;
        Ok(ran.unwrap_or_else(|failed| OwnRun::new(command.clone(), failed, false)))
    }

    /// Swaps the patch, without looking for what the tests wrote. It is for a search, and not for a verdict.
    pub fn lay(&mut self, patch: &Patch) -> Result<()> {
        self.lab.stage.set_reach(self.lab.stage.reach_of_wrong_code().unwrap_or(Reach::Offline));
        self.lab.shadow().lay(patch)
    }

    pub fn set_reach(&mut self, reach: Reach) {
        self.lab.stage.set_reach(reach);
    }

    /// Runs `build_command` if the patch has not been built. If it fails, that is the failure of the whole suite.
    pub async fn build(&self, suite: &Suite, runner: &dyn Runner) -> Result<Option<RunReport>> {
        let (stage, shadow) = (&self.lab.stage, self.lab.shadow());
        let Some(script) = stage.settings.build_command.as_ref().filter(|_| !shadow.is_built()) else {
            return Ok(None);
        };
        let command = runner.equip(stage.shell(script, &RelPath::default())).merge_output();
        let finished = command.timeout(stage.settings.test_timeout.duration().max(BUILD_ALLOWANCE)).run().await?;
        if finished.success() {
            shadow.note_built();
            return Ok(None);
        }
        let message = format!("`build_command` {}\n{}", finished.exit, clip(finished.stdout.trim(), 1000));
        let mut failed = failure(shadow, shadow.tree(), &message, &finished.stdout);
        let remedy = format!("{}; install what it needs, or correct it", failed.message);
        failed.setup = finished.exit.is_not_started().then_some(remedy);
        let results = [(TestId::all_in(suite.home.clone()), Verdict::Failed(failed))].into();
        Ok(Some(RunReport { results, ..RunReport::default() }))
    }

    /// Builds, then does `run`, and adds to its report how long it took and what it loaded.
    async fn after_build<T>(
        &self,
        suite: &Suite,
        runner: &dyn Runner,
        run: impl Future<Output = Result<T>>,
        report_of: fn(&mut T) -> &mut RunReport,
    ) -> Result<Result<T, RunReport>> {
        let (Lab { stage, loads, .. }, started) = (self.lab, Instant::now());
        let watch = (stage.reach() == Reach::Usual).then(|| loads.watch(&stage.shadow)).flatten();
        if let Some(failed) = self.build(suite, runner).await? {
            return Ok(Err(failed));
        }
        let mut ran = run.await?;
        let report = report_of(&mut ran);
        report.elapsed = started.elapsed();
        report.old_builds = watch.map(|watch| loads.finish(watch, &stage.shadow)).unwrap_or_default();
        Ok(Ok(ran))
    }
}

async fn started(runners: &mut Runners, suite: &Suite, stage: &Arc<Stage>) -> Result<Arc<dyn Runner>> {
    if let Some((_, runner)) = runners.iter().find(|(started, _)| started == suite) {
        return Ok(runner.clone());
    }
    let runner: Arc<dyn Runner> = suite.framework.start(stage.clone(), &suite.home).await?.into();
    runners.push((suite.clone(), runner.clone()));
    Ok(runner)
}
