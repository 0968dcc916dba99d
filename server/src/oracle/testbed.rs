//! All that the oracle and the loop need from the world: a snapshot to read, and ways to run tests on it.
//!
//! `Lab` is the real one. The rules are tested against a table in `fake.rs`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::config::Settings;
use crate::process::{Finished, may_write};
use crate::runner::{BUILD_ALLOWANCE, Lab, OldBuild, OwnCommand, OwnRun, Reach, Request, RunReport, Suite, TestId};
use crate::workspace::{Content, Patch, RelPath};

/// What can be said of a suite's runner without running a test.
pub struct Abilities {
    pub command: OwnCommand,
    pub names_tests: bool,
    pub orders_tests: bool,
}

/// Every patch is laid over the same snapshot, and no run leaves anything to the next.
#[async_trait]
pub trait Testbed: Send + Sync {
    fn settings(&self) -> &Settings;

    /// The snapshot's files that git does not ignore, sorted.
    fn files(&self) -> &[RelPath];

    fn read(&self, file: &RelPath) -> Option<Content>;

    /// The patch that takes unsaved changes out of the snapshot.
    fn to_saved(&self) -> Patch;

    fn suites(&self) -> Vec<Suite>;

    /// The suite that tests a file, be it a test or a source file.
    fn suite_of(&self, file: &RelPath) -> Option<Suite>;

    async fn abilities(&self, suite: &Suite) -> Result<Abilities>;

    async fn further_commands(
        &self,
        suite: &Suite,
        seen: &RunReport,
        targets: &[TestId],
        changed: &[RelPath],
    ) -> Result<Vec<OwnCommand>>;

    async fn trial(&self, suite: &Suite, patch: &Patch, request: &Request, reach: Reach) -> Result<RunReport>;

    async fn run_own(
        &self,
        suite: &Suite,
        command: &OwnCommand,
        patch: &Patch,
        budget: Option<Duration>,
    ) -> Result<OwnRun>;

    /// Runs tests on the user's saved code in their own folder.
    async fn control(&self, suite: &Suite, request: &Request) -> Result<RunReport>;

    /// Runs a shell command at the project's root, in the suite's environment.
    async fn shell(&self, suite: &Suite, patch: &Patch, script: &str, input: &str) -> Result<Finished>;

    /// Whether the user could write to a path, and the sandbox keeps tests from it.
    fn forbids(&self, path: &Path) -> bool;

    fn hides_secrets(&self) -> bool;

    /// None if code that is wrong on purpose may not run at all.
    fn reach_of_wrong_code(&self) -> Option<Reach>;

    /// The files of a patch that are known not to have been opened by any run with it.
    fn never_loaded(&self, patch: &Patch) -> Vec<RelPath>;

    fn uses_build(&self, tests: &RelPath, build: &OldBuild) -> bool;

    /// Counts up as tests end, through all runs.
    fn tests_ended(&self) -> usize;

    fn text_with(&self, patch: &Patch, file: &RelPath) -> Option<String> {
        patch.get(file).map_or_else(|| self.read(file), |change| change.after.clone())?.text()
    }
}

#[async_trait]
impl Testbed for Lab {
    fn settings(&self) -> &Settings {
        &self.stage.settings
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

    async fn abilities(&self, suite: &Suite) -> Result<Abilities> {
        let runner = self.runner(suite).await?;
        let (names_tests, orders_tests) = (runner.names_tests(), runner.orders_tests());
        Ok(Abilities { command: runner.own_command(), names_tests, orders_tests })
    }

    async fn further_commands(
        &self,
        suite: &Suite,
        seen: &RunReport,
        targets: &[TestId],
        changed: &[RelPath],
    ) -> Result<Vec<OwnCommand>> {
        Ok(self.runner(suite).await?.further_commands(seen, targets, changed).await)
    }

    async fn trial(&self, suite: &Suite, patch: &Patch, request: &Request, reach: Reach) -> Result<RunReport> {
        let mut bench = self.bench(patch).await?;
        // A runner may have to build its environment first, which takes its usual rights.
        bench.runner(suite).await?;
        bench.set_reach(reach);
        bench.trial(suite, request).await
    }

    async fn run_own(
        &self,
        suite: &Suite,
        command: &OwnCommand,
        patch: &Patch,
        budget: Option<Duration>,
    ) -> Result<OwnRun> {
        self.bench(patch).await?.run_own(suite, command, budget).await
    }

    async fn control(&self, suite: &Suite, request: &Request) -> Result<RunReport> {
        self.run_in_project(suite, request).await
    }

    async fn shell(&self, suite: &Suite, patch: &Patch, script: &str, input: &str) -> Result<Finished> {
        let mut bench = self.bench(patch).await?;
        let runner = bench.runner(suite).await?;
        bench.build(suite, &*runner).await?;
        let command = runner.equip(self.stage.shell(script, &RelPath::default())).input(input);
        command.timeout(self.settings().test_timeout.duration().max(BUILD_ALLOWANCE)).run().await
    }

    fn hides_secrets(&self) -> bool {
        !self.stage.hidden().is_empty()
    }

    fn reach_of_wrong_code(&self) -> Option<Reach> {
        self.stage.reach_of_wrong_code()
    }

    fn forbids(&self, path: &Path) -> bool {
        path.ancestors().find(|it| it.exists()).is_some_and(|it| may_write(it) && self.stage.forbids(it))
    }

    fn never_loaded(&self, patch: &Patch) -> Vec<RelPath> {
        self.loads.never_loaded(patch)
    }

    fn uses_build(&self, tests: &RelPath, build: &OldBuild) -> bool {
        build.is_used_by(tests, self.shadow())
    }

    fn tests_ended(&self) -> usize {
        self.stage.tests_ended.get()
    }
}
