//! All that the oracle needs from the world: a snapshot to read, and ways to run tests on it.
//!
//! `LocalTestbed` is the real one. The rules are tested against a table.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use base::config::Settings;
use base::{Content, OldBuild, Patch, RelPath, RunReport};
use system::Finished;

use crate::framework::{Request, Runner};
use crate::launcher::Reach;
use crate::own_command::{OwnCommand, OwnRun};
use crate::suite::Suite;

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

    /// For asking what a runner can do. Tests are run through the methods below, which lay the patch first.
    async fn runner(&self, suite: &Suite) -> Result<Arc<dyn Runner>>;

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
