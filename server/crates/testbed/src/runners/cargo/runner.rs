//! What the `Runner` trait asks of Cargo.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use base::{RelPath, RunReport, TestId};
use system::Command;

use super::coverage;
use super::invocation::Arguments;
use super::run::Run;
use super::workspace::CargoTest;
use crate::framework::{Request, Runner};
use crate::own_command::{OwnCommand, OwnRun};
use crate::runners::reading;

#[async_trait]
impl Runner for CargoTest {
    async fn trial(&self, request: &Request) -> Result<RunReport> {
        let wanted = reading::wanted(request, &self.home);
        let metadata = match self.metadata().await? {
            Ok(metadata) => metadata,
            Err(said) => return Ok(self.broken_manifest(&said, &wanted)),
        };
        let mut report = Run::new(self, &metadata, &wanted, request.budget).trial(request).await?;
        if reading::wants_coverage(request) {
            let traced = coverage::trace(self, &metadata, &report).await;
            report.coverage = traced.inspect_err(|error| tracing::info!("no coverage: {error:#}")).ok();
        }
        Ok(report)
    }

    fn traces_all_tests(&self) -> bool {
        false
    }

    fn own_command(&self) -> OwnCommand {
        OwnCommand::new(&self.home, "cargo test", &self.launcher.settings.test_args)
    }

    /// A workspace that has a root package or `default-members` tests the other members only when asked, and
    /// a test behind a feature runs only with that feature.
    async fn further_commands(&self, seen: &RunReport, targets: &[TestId], changed: &[RelPath]) -> Vec<OwnCommand> {
        let test_args = &self.launcher.settings.test_args;
        let known = self.workspace.get().filter(|_| !Arguments::new(test_args).selects_packages());
        let files = targets.iter().map(|id| &id.file).chain(changed).map(|file| file.under(self.launcher.tree()));
        let mut packages: Vec<_> = files.filter_map(|file| known?.0.left_out_member(&file)).collect();
        packages.sort_unstable();
        packages.dedup();
        let arguments = |package: &str| [&["-p".to_owned(), package.to_owned()], &test_args[..]].concat();
        let mut lists: Vec<Vec<String>> = packages.into_iter().map(arguments).collect();

        let (tree, unseen) =
            (self.launcher.tree(), Vec::from_iter(targets.iter().filter(|id| !seen.answers_for(id)).cloned()));
        let units = self.workspace.get().filter(|_| !unseen.is_empty()).map(|known| known.0.units(tree));
        for unit in units
            .iter()
            .flatten()
            .filter(|unit| unit.modules.files.values().any(|file| reading::asks_for(&unseen, file)))
        {
            let flags = unit.feature_flags(tree, &unseen);
            let package =
                ["-p".to_owned(), unit.package.clone()].into_iter().filter(|_| known.is_some() && !unit.is_default);
            let list: Vec<String> = package.chain(flags.iter().cloned()).chain(test_args.iter().cloned()).collect();
            if !flags.is_empty() && !lists.contains(&list) {
                lists.push(list);
            }
        }
        lists.iter().map(|list| OwnCommand::new(&self.home, "cargo test", list)).collect()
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

    fn with_environment(&self, command: Command) -> Command {
        let command = self.with_target_folder(command);
        if self.is_offline() { command.env("CARGO_NET_OFFLINE", "true") } else { command }
    }
}
