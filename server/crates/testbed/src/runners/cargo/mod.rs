//! `cargo test`. A test is named by its file and its path from there, as in `src/paging.rs::tests::last_page`.

mod coverage;
mod discover;
mod invocation;
mod libtest;
mod output;
mod package;
mod printed;
mod roles;
mod run;
mod runner;
mod target_folder;
mod workspace;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use base::config::Settings;
use base::{RelPath, TestId};
use languages::Language;
use system::find_program;
use tree_sitter::Tree;

use super::reading::{folder_with, read};
use crate::framework::{Discovered, Framework, Printed, Role, Runner};
use crate::launcher::Launcher;

/// Ends the name that all the examples in one item's documentation share. Their line numbers would move with edits.
const DOCTEST: &str = "(doctest)";

pub struct Cargo;

#[async_trait]
impl Framework for Cargo {
    fn name(&self) -> &'static str {
        "cargo"
    }

    fn skips_at_run_time(&self) -> bool {
        false
    }

    fn may_hold_tests(&self, file: &RelPath) -> bool {
        file.name().ends_with(".rs")
    }

    fn home(&self, root: &Path, file: &RelPath, _settings: &Settings) -> Option<RelPath> {
        let package = folder_with(root, file, "Cargo.toml").filter(|_| self.may_hold_tests(file))?;
        Some(workspace_of(root, &package).unwrap_or(package))
    }

    fn discover(&self, _file: &RelPath, source: &str, tree: &Tree) -> Vec<Discovered> {
        discover::tests(source, tree)
    }

    fn printed(&self, output: &str) -> Vec<Printed> {
        printed::read(output)
    }

    /// A path from the crate's root, as `cargo test` prints it.
    fn spelled(&self, root: &Path, folder: &RelPath, spelling: &str) -> Option<TestId> {
        let home = folder_with(root, folder, "Cargo.toml").filter(|_| spelling.contains("::"))?;
        let integration = std::fs::read_dir(home.under(root).join("tests")).into_iter().flatten().flatten();
        let crates = ["src/lib.rs", "src/main.rs"].map(|file| home.under(root).join(file));
        let crates =
            crates.into_iter().chain(integration.flat_map(|entry| [entry.path(), entry.path().join("main.rs")]));
        crates.filter_map(|file| RelPath::of(root, file)).find_map(|file| {
            let id = package::Modules::read(root, &file).id(spelling);
            let source = read(&id.file.under(root));
            let tests = discover::tests(&source, &Language::Rust.parse(&source)?);
            let mut known = tests.into_iter().map(|test| TestId::new(id.file.clone(), test.name));
            known.any(|test| test.covers(&id) || id.covers(&test)).then_some(id.clone())
        })
    }

    fn role(&self, file: &RelPath, text: &str) -> Role {
        roles::role(file, text)
    }

    async fn start(&self, launcher: Arc<Launcher>, home: &RelPath) -> Result<Box<dyn Runner>> {
        let program =
            find_program("cargo").context("`cargo` was not found on PATH; install Rust from https://rustup.rs")?;
        Ok(Box::new(workspace::CargoTest::start(launcher, home.clone(), program).await))
    }
}

/// The root of the workspace that a package is in, as cargo looks for it.
fn workspace_of(root: &Path, package: &RelPath) -> Option<RelPath> {
    package.ancestors().find(|folder| {
        let manifest: Option<toml::Table> = toml::from_str(&read(&folder.under(root).join("Cargo.toml"))).ok();
        manifest.as_ref().and_then(|manifest| manifest.get("workspace")).is_some_and(|workspace| {
            let excluded = workspace.get("exclude").and_then(toml::Value::as_array).into_iter().flatten();
            !excluded.filter_map(|path| folder.join(path.as_str()?)).any(|excluded| package.is_within(&excluded))
        })
    })
}

fn doctest_name(item: &str) -> String {
    format!("{item} {DOCTEST}").trim_start().to_owned()
}
