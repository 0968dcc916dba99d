//! Cargo in the root of one workspace: its metadata, and the commands that start it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base::display::one_line;
use base::{RelPath, RunReport, TestId, Verdict, blocking};
use system::Command;
use tokio::sync::OnceCell;

use super::invocation::Arguments;
use super::package::Metadata;
use super::target_folder;
use crate::launcher::Launcher;
use crate::runners::reading::failure;

pub struct CargoTest {
    pub launcher: Arc<Launcher>,
    pub home: RelPath,
    pub(crate) program: PathBuf,
    /// With the target folder, unless that is where cargo puts it by itself.
    pub(crate) workspace: OnceCell<(Arc<Metadata>, Option<PathBuf>)>,
}

impl CargoTest {
    pub async fn start(launcher: Arc<Launcher>, home: RelPath, program: PathBuf) -> Self {
        let runner = Self { launcher, home, program, workspace: OnceCell::new() };
        // A shell command may be the first to build. Whatever is wrong here comes up again with the first test.
        _ = runner.metadata().await;
        runner
    }

    /// `cargo test`, with what it takes to read its output and nothing that a test could see.
    pub fn test(&self) -> Command {
        let command = self.with_target_folder(self.launcher.command(&self.program, &self.home)).merge_output();
        let mut command = command.without_env("UPDATE_EXPECT").without_env("RUST_TEST_NOCAPTURE");
        if command.var("INSTA_UPDATE").is_some() {
            command = command.env("INSTA_UPDATE", "no");
        }
        let given = Arguments::new(&self.launcher.settings.test_args);
        command
            .args(["--color=never", "--config=term.quiet=false", "--config=term.verbose=false"])
            .args(["test", "--no-fail-fast", "--message-format=json-render-diagnostics"])
            .args((self.is_offline() && !given.has("--offline")).then_some("--offline"))
    }

    /// The sandbox keeps cargo's home read-only, so a download could only fail, and slowly.
    pub(crate) fn is_offline(&self) -> bool {
        self.launcher.settings.sandbox
    }

    pub(crate) fn with_target_folder(&self, command: Command) -> Command {
        let private = || Some(target_folder::private(&self.launcher));
        match self.workspace.get().map_or_else(private, |(_, folder)| folder.clone()) {
            Some(folder) => command.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder),
            None => command,
        }
    }

    pub(crate) fn broken_manifest(&self, said: &str, wanted: &[TestId]) -> RunReport {
        let broken =
            Verdict::Failed(failure(&self.launcher.shadow, &self.home.under(self.launcher.tree()), said, said));
        let results = wanted.iter().map(|id| (TestId::all_in(id.file.clone()), broken.clone())).collect();
        RunReport { results, ..RunReport::default() }
    }

    /// The inner error is what cargo says of a broken manifest, which an edit can mend.
    pub(crate) async fn metadata(&self) -> Result<Result<Arc<Metadata>, String>> {
        if let Some((known, _)) = self.workspace.get() {
            return Ok(Ok(known.clone()));
        }
        let ask =
            self.launcher.command(&self.program, &self.home).args(["metadata", "--no-deps", "--format-version=1"]);
        let answer = ask.output_limit(256 << 20).timeout(Duration::from_secs(120)).run().await?;
        if !answer.success() {
            if !answer.stderr.contains("Cargo.toml") {
                let said = one_line(&self.launcher.shadow.hide(&answer.stderr), 300);
                bail!("cargo does not start ({said}); install the project's toolchain with rustup");
            }
            return Ok(Err(answer.stderr));
        }
        let metadata: Arc<Metadata> =
            Arc::new(serde_json::from_str(&answer.stdout).context("cannot read `cargo metadata`")?);
        let in_original =
            |path: &Path| self.launcher.shadow.locate(path).filter(|_| !path.starts_with(self.launcher.tree()));
        if let Some(folder) = metadata.path_dependencies().find_map(in_original) {
            bail!(
                "a Cargo.toml names {folder} by its absolute path, so a copy of the project would still build the original; make that path relative"
            );
        }
        let (launcher, found) = (self.launcher.clone(), metadata.clone());
        let folder = blocking(move || target_folder::prepare(&launcher, &found)).await??;
        Ok(Ok(self.workspace.get_or_init(async || (metadata, folder)).await.0.clone()))
    }
}
