//! What a JavaScript project's files say about its tests: which runner, from where, and what belongs to it.

use std::path::Path;
use std::sync::LazyLock;

use base::RelPath;
use base::display::pattern;
use languages::{Language, idioms, syntax};
use regex::{Regex, regex};
use serde_json::{Map, Value};

use super::Node;
use crate::framework::{Framework, Role};
use crate::runners::reading::{folder_with, read};

pub fn manifest(folder: &Path) -> Value {
    serde_json::from_str(&read(&folder.join("package.json"))).unwrap_or_default()
}

/// The names and texts of the scripts that may run tests, `test` first.
pub fn test_scripts(manifest: &Value) -> Vec<(&str, &str)> {
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    let scripts = scripts.filter_map(|(name, script)| Some((name.as_str(), script.as_str()?)));
    // `npm init` writes one that only complains.
    let is_real = |script: &str| !script.trim().is_empty() && !script.contains("Error: no test specified");
    let mut scripts: Vec<_> = scripts.filter(|(name, script)| is_test_script(name) && is_real(script)).collect();
    scripts.sort_by_key(|(name, _)| (*name != "test", !name.contains("unit")));
    scripts
}

pub fn has_test_script(folder: &Path) -> bool {
    test_scripts(&manifest(folder)).first().is_some_and(|(name, _)| *name == "test")
}

/// Whether a script names a runner itself, and not just another script.
pub fn starts_a_runner(script: &str) -> bool {
    Node::ALL.iter().any(|runner| runner.is_started_by(script))
}

fn is_test_script(name: &str) -> bool {
    ["test", "pretest", "posttest", "unit"].iter().any(|start| name.starts_with(start))
}

impl Node {
    fn is_started_by(self, script: &str) -> bool {
        script.split_whitespace().any(|word| match self {
            Self::Builtin => word == "--test",
            _ => Path::new(word)
                .file_stem()
                .is_some_and(|stem| stem.to_string_lossy().trim_start_matches('_') == self.name()),
        })
    }

    fn is_configured(self, folder: &Path, manifest: &Value) -> bool {
        let exists = |stem: &str| {
            ["ts", "js", "mjs", "mts", "cjs", "cts", "json", "jsonc", "yaml", "yml"]
                .iter()
                .any(|end| folder.join(format!("{stem}.{end}")).is_file())
        };
        match self {
            Self::Vitest => exists("vitest.config") || exists("vitest.workspace"),
            Self::Jest => exists("jest.config") || !manifest["jest"].is_null(),
            Self::Mocha => exists(".mocharc") || !manifest["mocha"].is_null(),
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
    let import_pattern = regex!(r#"(?:from|require\(|import\(?)\s*['"](vitest|@jest/globals|mocha|node:test)['"]"#);
    if let Some(import) = import_pattern.captures(&read(&file.under(root))) {
        return Node::ALL.into_iter().find(|node| import[1].contains(node.name()));
    }
    file.ancestors().skip(1).find_map(|folder| runner_in(&folder.under(root)))
}

/// The runner that a folder's files name. A wrapper such as `react-scripts` names none, but brings one along.
pub fn runner_in(folder: &Path) -> Option<Node> {
    let manifest = manifest(folder);
    let by = |sign: &dyn Fn(Node) -> bool| Node::ALL.into_iter().find(|node| sign(*node));
    let scripted = test_scripts(&manifest).into_iter().find_map(|(_, script)| by(&|node| node.is_started_by(script)));
    let is_there = |node: Node| node != Node::Builtin && folder.join("node_modules").join(node.name()).exists();
    scripted
        .or_else(|| by(&|node| node.is_configured(folder, &manifest)))
        .or_else(|| by(&|node| node.is_installed(&manifest)))
        .or_else(|| by(&is_there).filter(|_| has_test_script(folder)))
}

/// The root of the file's workspace if that has a `test` script, which may build what the members' tests need.
pub fn home(root: &Path, file: &RelPath, runner: Node) -> RelPath {
    let is_workspace = |path: &Path| {
        !manifest(path)["workspaces"].is_null()
            || ["pnpm-workspace.yaml", "lerna.json"].iter().any(|it| path.join(it).exists())
    };
    let workspace = file.ancestors().find(|it| is_workspace(&it.under(root)) && has_test_script(&it.under(root)));
    workspace.unwrap_or_else(|| package_of(root, file, runner))
}

/// The file's package, unless that says nothing of tests and a folder above does.
pub fn package_of(root: &Path, file: &RelPath, runner: Node) -> RelPath {
    let package = folder_with(root, file, "package.json").unwrap_or_default();
    let decides = |folder: &RelPath| {
        let (path, manifest) = (folder.under(root), manifest(&folder.under(root)));
        runner.is_configured(&path, &manifest) || !test_scripts(&manifest).is_empty()
    };
    package.ancestors().find(decides).unwrap_or_else(|| package.clone())
}

/// Where in a package its entry points lie, if `source` is of the kind that they may be built from.
pub fn entry_folders(source: &RelPath, package: &Path) -> Vec<String> {
    if !matches!(Language::of(source.as_str()), Some(Language::JavaScript | Language::TypeScript | Language::Tsx)) {
        return Vec::new();
    }
    let (manifest, mut folders) = (manifest(package), Vec::new());
    let mut waiting = Vec::from(["main", "module", "exports", "bin"].map(|key| &manifest[key]));
    while let Some(value) = waiting.pop() {
        waiting
            .extend(value.as_object().into_iter().flat_map(Map::values).chain(value.as_array().into_iter().flatten()));
        folders.extend(value.as_str().and_then(|path| path.split('/').find(|part| !["", "."].contains(part))));
    }
    // An entry point that leads to the sources is no build.
    folders.into_iter().filter(|it| !source.as_str().split('/').any(|part| part == *it)).map(str::to_owned).collect()
}

/// Whether a test file imports its own package by an entry point, and not by a source file.
pub fn imports_build(tests: &str, package: &Path) -> bool {
    let import_pattern = regex!(r#"(?:from|require\(|import\(?)\s*['"]([^'"]+)['"]"#);
    let name = manifest(package)["name"].take();
    let folders = RelPath::new("any.js").map(|source| entry_folders(&source, package)).unwrap_or_default();
    import_pattern.captures_iter(tests).any(|import| {
        match import[1].split('/').find(|part| !["", ".", ".."].contains(part)) {
            Some(first) if import[1].starts_with('.') => folders.iter().any(|folder| folder == first),
            Some(_) => name.as_str().is_some_and(|name| Path::new(&import[1]).starts_with(name)),
            None => true,
        }
    })
}

pub fn role(file: &RelPath, text: &str) -> Role {
    static SUPPORT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(^|/)__(tests|mocks|snapshots|fixtures)__/|\.snapshot$",
            r"|(^|/)((jest|vitest|tests?)[-_.]?[sS]etup|setup[-_.]?([tT]ests?|[jJ]est|[vV]itest)|test[-_]?([uU]til|[hH]elper)s?)\.[cm]?[jt]sx?$",
        ))
    });
    let settings = regex!(
        r"^((vitest|vite|jest)[-.].*(config|workspace|preset).*\.(json|[cm]?[jt]s)|babel\.config\..*|\.babelrc.*|node\.config\.json|\.mocharc\..*)$"
    );
    if Node::Vitest.may_hold_tests(file) || SUPPORT.is_match(file.as_str()) {
        Role::Test
    } else if settings.is_match(file.name()) {
        Role::Settings
    } else if file.name() == "package.json" {
        split_manifest(text)
    } else {
        inline_tests(file, text).unwrap_or(Role::Source)
    }
}

/// Splits a module that exports code and also tests it, as under Vitest's `includeSource`.
fn inline_tests(file: &RelPath, text: &str) -> Option<Role> {
    let test_pattern = regex!(r"^(if \(.*import\.meta\.vitest|(describe|suite|test|it)(\.\w+)*\()");
    let may_hold =
        text.contains("import.meta.vitest") || (text.contains("export") && idioms::imports_a_framework(text));
    let tree = may_hold.then(|| syntax::parse(file.as_str(), text)).flatten()?;
    let statements = syntax::children(tree.root_node()).into_iter().map(|node| syntax::text(node, text));
    let (tests, source): (Vec<_>, Vec<_>) = statements.partition(|statement| test_pattern.is_match(statement));
    (!tests.is_empty()).then(|| Role::Mixed {
        tests: tests.join("\n"),
        settings: String::new(),
        source: source.join("\n"),
    })
}

fn split_manifest(text: &str) -> Role {
    let mut rest: Map<String, Value> = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let mut settings: Vec<_> =
        ["jest", "vitest", "mocha", "babel"].iter().filter_map(|key| rest.shift_remove_entry(*key)).collect();
    if let Some(scripts) = rest.get_mut("scripts").and_then(Value::as_object_mut) {
        let names: Vec<_> = scripts.keys().filter(|name| is_test_script(name)).cloned().collect();
        settings.extend(names.iter().filter_map(|name| scripts.shift_remove_entry(name)));
    }
    let settings = settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
    Role::Mixed { tests: String::new(), settings, source: Value::Object(rest).to_string() }
}
