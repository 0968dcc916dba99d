//! Vitest, Jest, Mocha and `node --test`. A test is named by its titles, as in `cart.test.ts::Cart > adds an item`.

mod commands;
mod discover;
mod events;
mod hooks;
mod packages;
mod printed;
mod project;
mod run;
mod selection;
mod steps;
mod traces;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use base::RelPath;
use base::config::Settings;
use languages::Language;
use regex::regex;
use tree_sitter::Tree;

pub use self::hooks::without_watching;
pub use self::packages::{link_packages, package_layers};
pub use self::project::{entry_folders, imports_build};
use crate::framework::{Discovered, Framework, Printed, Role, Runner};
use crate::launcher::Launcher;

const SEPARATOR: &str = " > ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Vitest,
    Jest,
    Mocha,
    Builtin,
}

impl Node {
    const ALL: [Self; 4] = [Self::Vitest, Self::Jest, Self::Mocha, Self::Builtin];
}

pub fn is_node(framework: &dyn Framework) -> bool {
    framework.family() == Node::Builtin.family()
}

#[async_trait]
impl Framework for Node {
    fn name(&self) -> &'static str {
        match self {
            Self::Vitest => "vitest",
            Self::Jest => "jest",
            Self::Mocha => "mocha",
            Self::Builtin => "node",
        }
    }

    fn family(&self) -> &'static str {
        "node"
    }

    fn may_hold_tests(&self, file: &RelPath) -> bool {
        let test_pattern = regex!(r"(^|/)(__tests__/.*|tests?/.*|test(-[^/]*)?|[^/]*[-_.](test|spec))\.[cm]?[jt]sx?$");
        let path = file.as_str();
        test_pattern.is_match(path) && !path.ends_with(".d.ts") && !path.contains("node_modules/")
    }

    fn home(&self, root: &Path, file: &RelPath, settings: &Settings) -> Option<RelPath> {
        if !matches!(Language::of(file.as_str())?, Language::JavaScript | Language::TypeScript | Language::Tsx) {
            return None;
        }
        let chosen = settings.runner.as_deref() == Some(self.name());
        (chosen || project::runner_of(root, file)? == *self).then(|| project::home(root, file, *self))
    }

    fn discover(&self, file: &RelPath, source: &str, tree: &Tree) -> Vec<Discovered> {
        if self.may_hold_tests(file) { discover::tests(source, tree) } else { Vec::new() }
    }

    fn stated_tests(&self, source: &str, tree: &Tree) -> Option<Vec<String>> {
        discover::states_its_tests(source, tree)
            .then(|| discover::tests(source, tree).into_iter().map(|it| it.name).collect())
    }

    fn lists_tests(&self) -> bool {
        true
    }

    fn generates(&self, written: &str, run: &str) -> bool {
        selection::fills_in(written, run)
    }

    fn printed(&self, output: &str) -> Vec<Printed> {
        printed::read(*self, output)
    }

    fn is_configured_in(&self, folder: &Path) -> bool {
        project::runner_in(folder) == Some(*self)
    }

    fn role(&self, file: &RelPath, text: &str) -> Role {
        // They agree, so one answers for all.
        if *self == Self::Vitest { project::role(file, text) } else { Role::Source }
    }

    async fn start(&self, launcher: Arc<Launcher>, home: &RelPath) -> Result<Box<dyn Runner>> {
        link_packages(&launcher).await?;
        Ok(Box::new(run::NodeTest::new(launcher, home.clone(), *self)?))
    }
}
