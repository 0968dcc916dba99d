//! Runs tests on the snapshot plus a patch, and nothing else. One shadow holds one patch, so runs take turns.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use base::config::Settings;
use base::display::clip;
use base::{Content, OldBuild, Patch, RelPath, RunReport, TestId, Verdict, blocking};
use system::files::may_write;
use system::{Finished, sandbox_available};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::framework::{Request, Runner};
use crate::launcher::{Launcher, Reach};
use crate::old_builds::{Loads, is_used_by};
use crate::own_command::{OwnCommand, OwnRun};
use crate::runners::{BUILD_ALLOWANCE, failure};
use crate::suite::Suite;
use crate::testbed::Testbed;
use crate::worker::Worker;
use crate::workspace::Shadow;

/// Comparing more files with the index takes longer than most runs of tests.
const MOST_FILES_TO_REFRESH: usize = 20_000;

pub struct LocalTestbed {
    pub launcher: Arc<Launcher>,
    pub loads: Loads,
    state: Arc<Mutex<StartedRunners>>,
    /// A worker that has collected a suite and run no test. It lasts until the shadow is next put back.
    spare_worker: Mutex<Option<(Suite, Worker)>>,
}

type Runners = Vec<(Suite, Arc<dyn Runner>)>;

#[derive(Default)]
struct StartedRunners {
    runners: Runners,
    /// The runners in the user's own folder.
    control: Option<(Arc<Launcher>, Runners)>,
}

/// The shadow, reserved until this is dropped.
pub struct Reservation<'a> {
    testbed: &'a LocalTestbed,
    state: OwnedMutexGuard<StartedRunners>,
}

impl LocalTestbed {
    pub fn new(launcher: Launcher) -> Self {
        let (loads, state, spare_worker) = Default::default();
        Self { launcher: Arc::new(launcher), loads, state, spare_worker }
    }

    pub fn shadow(&self) -> &Shadow {
        &self.launcher.shadow
    }

    /// Text that is fit to leave the run: no secret, and no path of the shadow.
    pub fn clean(&self, text: &str) -> String {
        self.launcher.secrets.mask(&self.shadow().hide(text))
    }

    pub async fn keep_spare_worker(&self, suite: &Suite, worker: Worker) {
        *self.spare_worker.lock().await = Some((suite.clone(), worker));
    }

    pub async fn take_spare_worker(&self, suite: &Suite) -> Option<Worker> {
        self.spare_worker.lock().await.take().filter(|(its, _)| its == suite).map(|(_, worker)| worker)
    }

    /// Reserves the shadow, with everything in it put back and `patch` laid over it.
    pub async fn reserve(&self, patch: &Patch) -> Result<Reservation<'_>> {
        *self.spare_worker.lock().await = None;
        let (mut state, launcher, patch) =
            (self.state.clone().lock_owned().await, self.launcher.clone(), patch.clone());
        // The lock goes with the work, which carries on even if this future is dropped.
        let reset = move || {
            if launcher.shadow.reset(&patch)? {
                state.runners.clear();
            }
            anyhow::Ok(state)
        };
        let reserved = Reservation { testbed: self, state: blocking(reset).await?? };
        self.launcher.set_reach(Reach::Usual);
        self.refresh_repositories().await;
        Ok(reserved)
    }

    /// An index holds the times of the user's files, and git's plumbing would take every copy for a change.
    async fn refresh_repositories(&self) {
        let (shadow, new) = (self.shadow(), self.shadow().take_new_repositories());
        for folder in new.iter().filter(|_| shadow.files().len() <= MOST_FILES_TO_REFRESH) {
            let git = self.launcher.command("git", folder).args(["-c", "core.hooksPath=/dev/null", "update-index"]);
            _ = git.args(["-q", "--refresh"]).timeout(Duration::from_secs(10)).run().await;
        }
        if !new.is_empty() {
            shadow.accept_repositories();
        }
    }

    /// Reserves the shadow as it is, for a process that still runs there and may need what it wrote.
    pub async fn reserve_as_it_is(&self) -> Reservation<'_> {
        Reservation { testbed: self, state: self.state.clone().lock_owned().await }
    }
}

impl Reservation<'_> {
    /// Whoever has the runner may start processes that write to the shadow, so it is put back before its next use.
    pub async fn runner(&mut self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        self.testbed.shadow().expect_writes();
        self.runner_beside_next_run(suite).await
    }

    /// For a process that is to live through the run which follows at once. That run finds nothing to put back.
    pub async fn runner_beside_next_run(&mut self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        started(&mut self.state.runners, suite, &self.testbed.launcher).await
    }

    pub async fn trial(&mut self, suite: &Suite, request: &Request) -> Result<RunReport> {
        let runner = self.runner(suite).await?;
        let ran = self.after_build(suite, &*runner, runner.trial(request), |report| report).await?;
        Ok(ran.unwrap_or_else(|failed| failed))
    }

    /// Swaps the patch, without looking for what the tests wrote. It is for a search, and not for a verdict.
    pub fn lay(&mut self, patch: &Patch) -> Result<()> {
        self.testbed.launcher.set_reach(self.testbed.launcher.reach_of_wrong_code().unwrap_or(Reach::Offline));
        self.testbed.shadow().lay(patch)
    }

    /// Runs `build_command` if the patch has not been built. If it fails, that is the failure of the whole suite.
    pub async fn build(&self, suite: &Suite, runner: &dyn Runner) -> Result<Option<RunReport>> {
        let (launcher, shadow) = (&self.testbed.launcher, self.testbed.shadow());
        let Some(script) = launcher.settings.build_command.as_ref().filter(|_| !shadow.is_built()) else {
            return Ok(None);
        };
        let command = runner.with_environment(launcher.shell(script, &RelPath::default())).merge_output();
        let finished = command.timeout(launcher.settings.test_timeout.duration().max(BUILD_ALLOWANCE)).run().await?;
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
        let (LocalTestbed { launcher, loads, .. }, started) = (self.testbed, Instant::now());
        let watch = (launcher.reach() == Reach::Usual).then(|| loads.watch(&launcher.shadow)).flatten();
        if let Some(failed) = self.build(suite, runner).await? {
            return Ok(Err(failed));
        }
        let mut ran = run.await?;
        let report = report_of(&mut ran);
        report.elapsed = started.elapsed();
        let (tests, failed) = (report.results.len(), report.failures().count());
        tracing::info!(?suite, tests, failed, end = ?report.end, took = ?report.elapsed, "ran tests");
        report.old_builds = watch.map(|watch| loads.finish(watch, &launcher.shadow)).unwrap_or_default();
        Ok(Ok(ran))
    }
}

async fn started(runners: &mut Runners, suite: &Suite, launcher: &Arc<Launcher>) -> Result<Arc<dyn Runner>> {
    if let Some((_, runner)) = runners.iter().find(|(started, _)| started == suite) {
        return Ok(runner.clone());
    }
    let runner: Arc<dyn Runner> = suite.framework.start(launcher.clone(), &suite.home).await?.into();
    runners.push((suite.clone(), runner.clone()));
    Ok(runner)
}

#[async_trait]
impl Testbed for LocalTestbed {
    fn settings(&self) -> &Settings {
        &self.launcher.settings
    }

    fn files(&self) -> &[RelPath] {
        self.shadow().files()
    }

    fn read(&self, file: &RelPath) -> Option<Content> {
        self.shadow().read(file)
    }

    fn to_saved(&self) -> Patch {
        self.shadow().to_saved().clone()
    }

    fn suites(&self) -> Vec<Suite> {
        Suite::all_in(self.shadow().root(), &RelPath::default(), self.files(), self.settings())
    }

    fn suite_of(&self, file: &RelPath) -> Option<Suite> {
        Suite::of(self.shadow().root(), file, self.settings())
    }

    async fn runner(&self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        self.reserve_as_it_is().await.runner(suite).await
    }

    async fn trial(&self, suite: &Suite, patch: &Patch, request: &Request, reach: Reach) -> Result<RunReport> {
        let mut reserved = self.reserve(patch).await?;
        // A runner may have to build its environment first, which takes its usual rights.
        reserved.runner(suite).await?;
        self.launcher.set_reach(reach);
        reserved.trial(suite, request).await
    }

    async fn run_own(
        &self,
        suite: &Suite,
        command: &OwnCommand,
        patch: &Patch,
        budget: Option<Duration>,
    ) -> Result<OwnRun> {
        let mut reserved = self.reserve(patch).await?;
        let runner = reserved.runner(suite).await?;
        let ran = reserved.after_build(suite, &*runner, runner.run_own(command, budget), |run| &mut run.report).await?;
        Ok(ran.unwrap_or_else(|failed| OwnRun::new(command.clone(), failed, false)))
    }

    async fn control(&self, suite: &Suite, request: &Request) -> Result<RunReport> {
        let mut reserved = self.reserve_as_it_is().await;
        let (launcher, runners) = match &mut reserved.state.control {
            Some(control) => control,
            none => none.insert((Arc::new(self.launcher.for_control()?), Vec::new())),
        };
        // These tests have run in the shadow, which shows what they would do to the user's files.
        let would_write = launcher.is_read_only() && !sandbox_available() && self.shadow().was_written_to();
        ensure!(!would_write, "the tests write to the project, and no sandbox protects it");
        started(runners, suite, launcher).await?.trial(request).await
    }

    async fn shell(&self, suite: &Suite, patch: &Patch, script: &str, input: &str) -> Result<Finished> {
        let mut reserved = self.reserve(patch).await?;
        let runner = reserved.runner(suite).await?;
        reserved.build(suite, &*runner).await?;
        let command = runner.with_environment(self.launcher.shell(script, &RelPath::default())).input(input);
        command.timeout(self.settings().test_timeout.duration().max(BUILD_ALLOWANCE)).run().await
    }

    fn hides_secrets(&self) -> bool {
        !self.launcher.hidden().is_empty()
    }

    fn reach_of_wrong_code(&self) -> Option<Reach> {
        self.launcher.reach_of_wrong_code()
    }

    fn forbids(&self, path: &Path) -> bool {
        path.ancestors().find(|it| it.exists()).is_some_and(|it| may_write(it) && self.launcher.forbids(it))
    }

    fn never_loaded(&self, patch: &Patch) -> Vec<RelPath> {
        self.loads.never_loaded(patch)
    }

    fn uses_build(&self, tests: &RelPath, build: &OldBuild) -> bool {
        is_used_by(build, tests, self.shadow())
    }

    fn tests_ended(&self) -> usize {
        self.launcher.tests_ended.get()
    }
}
