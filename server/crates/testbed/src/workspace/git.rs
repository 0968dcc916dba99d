//! Asks the user's repository a question, and changes nothing in it.

use std::path::Path;
use std::time::Duration;

use base::FILE_LIMIT;
use system::Command;

/// What git prints, if there is a repository and git answers soon.
pub async fn git(root: &Path, args: &[&str]) -> Option<String> {
    if !root.join(".git").exists() {
        return None;
    }
    let git = command(root, args).timeout(Duration::from_secs(3));
    let finished = git.output_limit(FILE_LIMIT as usize).run().await.ok()?;
    finished.success().then_some(finished.stdout)
}

/// No index is refreshed and no monitor is started.
pub(super) fn command(root: &Path, args: &[&str]) -> Command {
    let git = Command::new("git").args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(args).dir(root);
    git.without_env("GIT_DIR").without_env("GIT_INDEX_FILE").without_env("GIT_WORK_TREE")
}
