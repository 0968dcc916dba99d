//! Runs tests on the snapshot plus a patch, and nothing else. One shadow holds one patch, so runs take turns.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Request, RunReport, Runner, Stage, Suite};
use crate::workspace::{Patch, Shadow, blocking};

pub struct Lab {
    pub stage: Arc<Stage>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    runners: Vec<(Suite, Arc<dyn Runner>)>,
}

/// The shadow, reserved until this is dropped.
pub struct Bench<'a> {
    stage: &'a Arc<Stage>,
    state: OwnedMutexGuard<State>,
}

impl Lab {
    pub fn new(stage: Stage) -> Self {
        Self { stage: Arc::new(stage), state: Arc::default() }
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
        Ok(Bench { stage: &self.stage, state: blocking(reset).await?? })
    }

    /// Reserves the shadow as it is, for a process that still runs there and may need what it wrote.
    pub async fn resume(&self) -> Bench<'_> {
        Bench { stage: &self.stage, state: self.state.clone().lock_owned().await }
    }

    /// For asking what a runner can do; running it takes a `Bench`.
    pub async fn runner(&self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        self.resume().await.runner(suite).await
    }

    pub async fn run(&self, suite: &Suite, patch: &Patch, request: &Request) -> Result<RunReport> {
        self.bench(patch).await?.run(suite, request).await
    }
}

impl Bench<'_> {
    /// Whoever has the runner may start processes that write to the shadow, so it is put back before its next use.
    pub async fn runner(&mut self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        self.stage.shadow.expect_writes();
        self.runner_beside_next_run(suite).await
    }

    /// For a process that is to live through the run which follows at once. That run finds nothing to put back.
    pub async fn runner_beside_next_run(&mut self, suite: &Suite) -> Result<Arc<dyn Runner>> {
        if let Some((_, runner)) = self.state.runners.iter().find(|(started, _)| started == suite) {
            return Ok(runner.clone());
        }
        let runner: Arc<dyn Runner> = suite.framework.start(self.stage.clone(), &suite.home).await?.into();
        self.state.runners.push((suite.clone(), runner.clone()));
        Ok(runner)
    }

    pub async fn run(&mut self, suite: &Suite, request: &Request) -> Result<RunReport> {
        let started = std::time::Instant::now();
        let mut report = self.runner(suite).await?.run(request).await?;
        report.elapsed = started.elapsed();
        Ok(report)
    }

    /// Swaps the patch, without looking for what the tests wrote. It is for a search, and not for a verdict.
    pub fn lay(&mut self, patch: &Patch) -> Result<()> {
        self.stage.shadow.lay(patch)
    }
}
