//! `go test`.

mod events;
mod package;
mod run;
mod toolchain;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use base::RelPath;
use base::config::Settings;
use languages::syntax;
use tree_sitter::Tree;

use super::reading::folder_with;
use crate::framework::{Discovered, Framework, Role, Runner};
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
        let functions = syntax::children(tree.root_node()).into_iter();
        functions
            .filter(|node| self.may_hold_tests(file) && node.kind() == "function_declaration")
            .filter_map(|function| {
                let name = syntax::field_text(function, "name", source).filter(|name| is_test_name(name))?;
                // An example without an expected output is compiled, but never run.
                let runs = !name.starts_with("Example") || syntax::text(function, source).contains("utput:");
                let lines = syntax::lines(function);
                runs.then(|| Discovered { name: name.to_owned(), name_line: *lines.start(), lines })
            })
            .collect()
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

fn is_test_name(name: &str) -> bool {
    let rest = ["Test", "Example", "Fuzz"].iter().find_map(|prefix| name.strip_prefix(prefix));
    name != "TestMain" && rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
}
