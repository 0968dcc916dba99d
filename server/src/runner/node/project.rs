//! What a JavaScript project's files say about its tests: which runner, from where, and what belongs to it.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::Node;
use crate::display::pattern;
use crate::runner::reading::{folder_with, read};
use crate::runner::{Framework, Role};
use crate::workspace::RelPath;

pub fn manifest(folder: &Path) -> Value {
    serde_json::from_str(&read(&folder.join("package.json"))).unwrap_or_default()
}

/// The scripts that may run tests, `test` first.
pub fn test_scripts(manifest: &Value) -> Vec<&str> {
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    let mut scripts: Vec<_> = scripts.filter(|(name, _)| is_test_script(name)).collect();
    scripts.sort_by_key(|(name, _)| (*name != "test", !name.contains("unit")));
    scripts.into_iter().filter_map(|(_, script)| script.as_str()).collect()
}

fn is_test_script(name: &str) -> bool {
    ["test", "pretest", "posttest", "unit"].iter().any(|start| name.starts_with(start))
}

impl Node {
    /// Whether this word of a script starts the runner.
    pub(super) fn is_started_by(self, word: &str) -> bool {
        match self {
            Self::Builtin => word == "--test",
            _ => Path::new(word).file_stem().is_some_and(|stem| stem == self.name()),
        }
    }

    fn is_scripted(self, manifest: &Value) -> bool {
        test_scripts(manifest).iter().flat_map(|script| script.split_whitespace()).any(|word| self.is_started_by(word))
    }

    fn is_configured(self, folder: &Path, manifest: &Value) -> bool {
        let exists = |stem: &str| {
            ["ts", "js", "mjs", "mts", "cjs", "cts", "json"]
                .iter()
                .any(|end| folder.join(format!("{stem}.{end}")).is_file())
        };
        match self {
            Self::Vitest => exists("vitest.config") || exists("vitest.workspace"),
            Self::Jest => exists("jest.config") || !manifest["jest"].is_null(),
            Self::Builtin => false,
        }
    }

    fn is_installed(self, manifest: &Value) -> bool {
        self != Self::Builtin
            && ["devDependencies", "dependencies"].iter().any(|kind| !manifest[kind][self.name()].is_null())
    }
}

/// A file's own import decides; otherwise the nearest folder that names a runner does.
pub fn runner_of(root: &Path, file: &RelPath) -> Option<Node> {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:from|require\(|import\(?)\s*['"](vitest|@jest/globals|node:test)['"]"#));
    if let Some(import) = IMPORT.captures(&read(&file.under(root))) {
        return Node::ALL.into_iter().find(|node| import[1].contains(node.name()));
    }
    file.ancestors().skip(1).find_map(|folder| {
        let folder = folder.under(root);
        let manifest = manifest(&folder);
        let by = |sign: &dyn Fn(Node) -> bool| Node::ALL.into_iter().find(|node| sign(*node));
        by(&|node| node.is_scripted(&manifest))
            .or_else(|| by(&|node| node.is_configured(&folder, &manifest)))
            .or_else(|| by(&|node| node.is_installed(&manifest)))
    })
}

/// The file's package, unless that says nothing of the runner and a folder above holds the runner's settings.
pub fn home(root: &Path, file: &RelPath, runner: Node) -> RelPath {
    let package = folder_with(root, file, "package.json").unwrap_or_default();
    let decides = |folder: &RelPath| {
        let (path, manifest) = (folder.under(root), manifest(&folder.under(root)));
        // The root's script has the flags, such as a TypeScript loader, that `node --test` has in place of settings.
        runner.is_configured(&path, &manifest)
            || (runner.is_scripted(&manifest) && (*folder == package || runner == Node::Builtin))
    };
    package.ancestors().find(decides).unwrap_or_else(|| package.clone())
}

pub fn role(file: &RelPath, text: &str) -> Role {
    static SUPPORT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(^|/)__(tests|mocks|snapshots|fixtures)__/|\.snapshot$",
            r"|(^|/)((jest|vitest|tests?)[-_.]?[sS]etup|setup[-_.]?([tT]ests?|[jJ]est|[vV]itest)|test[-_]?([uU]til|[hH]elper)s?)\.[cm]?[jt]sx?$",
        ))
    });
    static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^((vitest|vite|jest)[-.].*(config|workspace|preset).*\.(json|[cm]?[jt]s)|babel\.config\..*|\.babelrc.*|node\.config\.json)$",
        )
    });
    if Node::Vitest.may_hold_tests(file) || SUPPORT.is_match(file.as_str()) {
        Role::Test
    } else if SETTINGS.is_match(file.name()) {
        Role::Settings
    } else if file.name() == "package.json" {
        split_manifest(text)
    } else {
        Role::Source
    }
}

fn split_manifest(text: &str) -> Role {
    let mut rest: Map<String, Value> = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let mut settings: Vec<_> =
        ["jest", "vitest", "babel"].iter().filter_map(|key| rest.shift_remove_entry(*key)).collect();
    if let Some(scripts) = rest.get_mut("scripts").and_then(Value::as_object_mut) {
        let names: Vec<_> = scripts.keys().filter(|name| is_test_script(name)).cloned().collect();
        settings.extend(names.iter().filter_map(|name| scripts.shift_remove_entry(name)));
    }
    let settings = settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
    Role::Mixed { tests: String::new(), settings, source: Value::Object(rest).to_string() }
}
