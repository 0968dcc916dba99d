//! The packages of a module that have tests. Go reports a test by package, and we need its file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base::{RelPath, TestId};
use regex::regex;

use super::Go;
use super::discover::{is_test_name, tags};
use crate::framework::Framework;
use crate::runners::reading::{asks_for, folder_with, read};

#[derive(Debug, Default)]
pub struct Package {
    pub folder: RelPath,
    /// As `go test` takes it, from the module's folder.
    pub argument: String,
    pub import_path: String,
    /// The file of each test function.
    pub tests: BTreeMap<String, RelPath>,
    /// The build tags of the files that were asked for by name.
    pub tags: BTreeSet<String>,
}

impl Package {
    /// The packages that hold what is wanted. Like `./...`, a folder leaves out what Go takes for data.
    pub fn find(tree: &Path, home: &RelPath, files: &[RelPath], wanted: &[TestId]) -> Vec<Self> {
        let module = module_path(tree, home);
        let is_data = |part: &str| part.starts_with(['.', '_']) || matches!(part, "testdata" | "vendor");
        let mut packages: BTreeMap<RelPath, Self> = BTreeMap::new();
        for file in files.iter().filter(|file| Go.may_hold_tests(file)) {
            let folder = file.parent().unwrap_or_default();
            let Some(below) = folder.below(home) else { continue };
            let reaches = |id: &TestId| file.below(&id.file).is_some_and(|rest| !rest.split('/').any(is_data));
            if !wanted.iter().any(reaches) || folder_with(tree, file, "go.mod").as_ref() != Some(home) {
                continue;
            }
            let package = packages.entry(folder.clone()).or_insert_with(|| Self {
                argument: format!("./{below}").trim_end_matches('/').to_owned(),
                import_path: import_path(&module, below),
                folder: folder.clone(),
                ..Self::default()
            });
            let source = read(&file.under(tree));
            if wanted.iter().any(|id| id.file == *file) {
                package.tags.extend(tags(&source));
            }
            for found in
                regex!(r"(?m)^func\s+(\w+)\s*\(").captures_iter(&source).filter(|found| is_test_name(&found[1]))
            {
                package.tests.entry(found[1].to_owned()).or_insert_with(|| file.clone());
            }
        }
        packages.into_values().collect()
    }

    pub fn id(&self, test: &str) -> Option<TestId> {
        Some(TestId::new(self.tests.get(function_of(test))?.clone(), test))
    }

    /// Go has no snapshots of its own. By custom, tests define a flag that makes them rewrite their golden files.
    pub fn update_flag(&self, tree: &Path, files: &[RelPath]) -> Option<String> {
        let definition = regex!(r#"\bflag\.Bool(?:Var)?\([^"\n]*"(update[\w.-]*)""#);
        let mut own =
            files.iter().filter(|file| Go.may_hold_tests(file) && file.parent().as_ref() == Some(&self.folder));
        own.find_map(|file| Some(format!("-{}", &definition.captures(&read(&file.under(tree)))?[1])))
    }

    /// The tests to name in `-run`, or `None` when the whole package is wanted.
    pub fn selection(&self, wanted: &[TestId]) -> Option<Vec<String>> {
        if asks_for(wanted, &self.folder) {
            return None;
        }
        let (scopes, named): (Vec<_>, Vec<_>) = wanted.iter().cloned().partition(TestId::is_scope);
        let in_files = self.tests.iter().filter(|(_, file)| asks_for(&scopes, file)).map(|(name, _)| name.clone());
        let here = named.into_iter().filter(|id| id.file.parent().as_ref() == Some(&self.folder));
        Some(in_files.chain(here.map(|id| id.name)).collect())
    }
}

pub fn function_of(test: &str) -> &str {
    test.split('/').next().unwrap_or_default()
}

pub fn import_path(module: &str, folder: &str) -> String {
    format!("{module}/{folder}").trim_end_matches('/').to_owned()
}

pub fn module_path(tree: &Path, home: &RelPath) -> String {
    let module_pattern = regex!(r#"(?m)^\s*module[\s(]+"?([^\s"]+)"#);
    let manifest = read(&home.under(tree).join("go.mod"));
    module_pattern.captures(&manifest).map(|found| found[1].to_owned()).unwrap_or_default()
}

/// A pattern for `-run` or `-skip` that matches exactly these tests. Go matches each level of a name on its own.
pub fn exactly<'a>(tests: impl IntoIterator<Item = &'a String>) -> String {
    let anchored = |level: &str| format!("^{}$", regex::escape(level));
    let whole = |test: &String| test.split('/').map(anchored).collect::<Vec<_>>().join("/");
    tests.into_iter().map(whole).collect::<Vec<_>>().join("|")
}
