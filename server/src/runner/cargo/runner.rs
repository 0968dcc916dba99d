//! Cargo in the root of one workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::invocation::Arguments;
use super::package::Metadata;
use super::run::Run;
use super::target_folder;
use crate::display::one_line;
use crate::process::Command;
use crate::runner::reading::{self, failure};
use crate::runner::{OwnCommand, OwnRun, Request, RunReport, Runner, Stage, TestId, Verdict};
use crate::workspace::{RelPath, blocking};

pub struct CargoTest {
    pub stage: Arc<Stage>,
    pub home: RelPath,
    program: PathBuf,
    /// With the target folder, unless that is where cargo puts it by itself.
    workspace: OnceCell<(Arc<Metadata>, Option<PathBuf>)>,
}

#[async_trait]
impl Runner for CargoTest {
    async fn trial(&self, request: &Request) -> Result<RunReport> {
        let wanted = reading::wanted(request, &self.home);
        match self.metadata().await? {
            Ok(metadata) => Run::new(self, &metadata, &wanted, request.budget).trial(&request.selection).await,
            Err(said) => Ok(self.broken_manifest(&said, &wanted)),
        }
    }

    fn own_command(&self) -> OwnCommand {
        OwnCommand::new(&self.home, "cargo test", &self.stage.settings.test_args)
    }

    /// A workspace that has a root package or `default-members` tests the other members only when asked.
    async fn further_commands(&self, _seen: &RunReport, targets: &[TestId], changed: &[RelPath]) -> Vec<OwnCommand> {
        let test_args = &self.stage.settings.test_args;
        let known = self.workspace.get().filter(|_| !Arguments::new(test_args).selects_packages());
        let files = targets.iter().map(|id| &id.file).chain(changed).map(|file| file.under(self.stage.tree()));
        let mut packages: Vec<_> = files.filter_map(|file| known?.0.left_out_member(&file)).collect();
        packages.sort_unstable();
        packages.dedup();
        let arguments = |package: &str| [&["-p".to_owned(), package.to_owned()], &test_args[..]].concat();
        packages.into_iter().map(|package| OwnCommand::new(&self.home, "cargo test", &arguments(package))).collect()
    }

    async fn run_own(&self, command: &OwnCommand, budget: Option<Duration>) -> Result<OwnRun> {
        let wanted = [TestId::all_in(self.home.clone())];
        match self.metadata().await? {
            Ok(metadata) => Run::new(self, &metadata, &wanted, budget).own(command).await,
            Err(said) => Ok(OwnRun::new(command.clone(), self.broken_manifest(&said, &wanted), false)),
        }
    }

    fn describe(&self) -> Option<String> {
        Some(self.program.display().to_string())
    }

    fn equip(&self, command: Command) -> Command {
        let command = self.with_target_folder(command);
        if self.is_offline() { command.env("CARGO_NET_OFFLINE", "true") } else { command }
    }
}

impl CargoTest {
    pub async fn start(stage: Arc<Stage>, home: RelPath, program: PathBuf) -> Self {
        let runner = Self { stage, home, program, workspace: OnceCell::new() };
        // A shell command may be the first to build. Whatever is wrong here comes up again with the first test.
        _ = runner.metadata().await;
        runner
    }

    /// `cargo test`, with what it takes to read its output and nothing that a test could see.
    pub fn test(&self) -> Command {
        let command = self.with_target_folder(self.stage.command(&self.program, &self.home)).merge_output();
        let mut command = command.without_env("UPDATE_EXPECT").without_env("RUST_TEST_NOCAPTURE");
        if command.var("INSTA_UPDATE").is_some() {
            command = command.env("INSTA_UPDATE", "no");
        }
        let given = Arguments::new(&self.stage.settings.test_args);
        command
            .args(["--color=never", "--config=term.quiet=false", "--config=term.verbose=false"])
            .args(["test", "--no-fail-fast", "--message-format=json-render-diagnostics"])
            .args((self.is_offline() && !given.has("--offline")).then_some("--offline"))
    }

    /// The sandbox keeps cargo's home read-only, so a download could only fail, and slowly.
    fn is_offline(&self) -> bool {
        self.stage.settings.sandbox
    }

    fn with_target_folder(&self, command: Command) -> Command {
        let private = || Some(target_folder::private(&self.stage));
        match self.workspace.get().map_or_else(private, |(_, folder)| folder.clone()) {
            Some(folder) => command.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder),
            None => command,
        }
    }

    fn broken_manifest(&self, said: &str, wanted: &[TestId]) -> RunReport {
        let broken = Verdict::Failed(failure(&self.stage.shadow, &self.home.under(self.stage.tree()), said, said));
        let results = wanted.iter().map(|id| (TestId::all_in(id.file.clone()), broken.clone())).collect();
        RunReport { results, ..RunReport::default() }
    }

    /// The inner error is what cargo says of a broken manifest, which an edit can mend.
    async fn metadata(&self) -> Result<Result<Arc<Metadata>, String>> {
        if let Some((known, _)) = self.workspace.get() {
            return Ok(Ok(known.clone()));
        }
        let ask = self.stage.command(&self.program, &self.home).args(["metadata", "--no-deps", "--format-version=1"]);
        let answer = ask.output_limit(256 << 20).timeout(Duration::from_secs(120)).run().await?;
        if !answer.success() {
            if !answer.stderr.contains("Cargo.toml") {
                let said = one_line(&self.stage.shadow.hide(&answer.stderr), 300);
                bail!("cargo does not start ({said}); install the project's toolchain with rustup");
            }
            return Ok(Err(answer.stderr));
        }
        let metadata: Arc<Metadata> =
            Arc::new(serde_json::from_str(&answer.stdout).context("cannot read `cargo metadata`")?);
        let in_original = |path: &Path| self.stage.shadow.locate(path).filter(|_| !path.starts_with(self.stage.tree()));
        if let Some(folder) = metadata.path_dependencies().find_map(in_original) {
            bail!(
                "a Cargo.toml names {folder} by its absolute path, so a copy of the project would still build the original; make that path relative"
            );
        }
        let (stage, found) = (self.stage.clone(), metadata.clone());
        let folder = blocking(move || target_folder::prepare(&stage, &found)).await??;
        Ok(Ok(self.workspace.get_or_init(async || (metadata, folder)).await.0.clone()))
    }
}
