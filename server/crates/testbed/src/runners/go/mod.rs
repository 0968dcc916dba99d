//! `go test`.

mod discover;
mod events;
mod package;
mod printed;
mod run;
mod toolchain;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use base::RelPath;
use base::config::Settings;
use tree_sitter::Tree;

use super::reading::folder_with;
use crate::framework::{Discovered, Framework, Printed, Role, Runner};
use crate::launcher::Launcher;

pub struct Go;

#[async_trait]
impl Framework for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn may_hold_tests(&self, file: &RelPath) -> bool {
        file.name().ends_with("_test.go")
    }

    fn home(&self, root: &Path, file: &RelPath, _settings: &Settings) -> Option<RelPath> {
        file.name().ends_with(".go").then(|| folder_with(root, file, "go.mod"))?
    }

    fn discover(&self, file: &RelPath, source: &str, tree: &Tree) -> Vec<Discovered> {
        if self.may_hold_tests(file) { discover::tests(source, tree) } else { Vec::new() }
    }

    fn generates(&self, written: &str, run: &str) -> bool {
        written
            .split_once('.')
            .is_some_and(|(_, method)| !written.contains('/') && run.split('/').nth(1) == Some(method))
    }

    fn printed(&self, output: &str) -> Vec<Printed> {
        printed::read(output)
    }

    fn is_printed_as(&self, root: &Path, file: &RelPath, place: &str) -> bool {
        let (home, folder) = (folder_with(root, file, "go.mod").unwrap_or_default(), file.parent().unwrap_or_default());
        package::import_path(&package::module_path(root, &home), folder.below(&home).unwrap_or_default()) == place
    }

    fn role(&self, file: &RelPath, text: &str) -> Role {
        if self.may_hold_tests(file) || file.ancestors().any(|folder| folder.name() == "testdata") {
            return Role::Test;
        }
        match file.name() {
            "go.work" => Role::Settings,
            "go.mod" => {
                // A replacement can swap the assertion library, and `ignore` hides whole folders from `./...`.
                let steers = |line: &&str| line.contains("=>") || line.starts_with("ignore");
                let (settings, source): (Vec<_>, Vec<_>) = text.lines().partition(steers);
                Role::Mixed { tests: String::new(), settings: settings.join("\n"), source: source.join("\n") }
            }
            _ => Role::Source,
        }
    }

    async fn start(&self, launcher: Arc<Launcher>, home: &RelPath) -> Result<Box<dyn Runner>> {
        let toolchain = toolchain::Toolchain::find(&launcher, home).await?;
        Ok(Box::new(run::GoTest { launcher, home: home.clone(), toolchain }))
    }
}
