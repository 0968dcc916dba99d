//! Tells the files that belong to the tests by how they are used, whatever folder they lie in.
//!
//! In a library, nothing but tests imports any of the code, so that alone says little. It counts together with another
//! sign: the file lies outside the project's package, is named as helpers are, or holds the tests' checks.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use base::RelPath;
use languages::names::pieces;
use languages::{Language, idioms, syntax};
use parking_lot::Mutex;
use regex::{Regex, regex};
use testbed::{Role, Suite, Testbed};

const MOST_FILES: usize = 20_000;
const LARGEST_FILE: usize = 300_000;
/// Programs in languages that we do not parse, and what builds take in.
const CODE: [&str; 36] = [
    "sh", "bash", "zsh", "c", "h", "cc", "cpp", "hpp", "cs", "java", "kt", "scala", "swift", "rb", "php", "ex", "exs",
    "lua", "dart", "hs", "zig", "pl", "pm", "r", "jl", "ml", "clj", "erl", "pyx", "pxd", "pyi", "vue", "svelte",
    "proto", "mk", "cmake",
];
/// They name files without using them.
const PROSE: [&str; 6] = ["md", "rst", "adoc", "lock", "gitignore", "gitattributes"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Product,
    /// A harness, a helper, or data that only tests read.
    Tests,
    /// Only tests import it, so the functions in it that do nothing but check are theirs.
    Checks,
}

pub struct Usage {
    testbed: Arc<dyn Testbed>,
    /// Read only once a file shows some other sign.
    files: OnceLock<Vec<File>>,
    known: Mutex<HashMap<RelPath, Use>>,
}

struct File {
    path: RelPath,
    /// The text of its tests, and the rest.
    parts: [String; 2],
}

/// Whether a file is a test by its name or its place.
pub type IsTest<'a> = &'a dyn Fn(&RelPath, &str) -> bool;

impl Usage {
    pub fn new(testbed: Arc<dyn Testbed>) -> Self {
        Self { testbed, files: OnceLock::new(), known: Mutex::default() }
    }

    /// Judged by the snapshot, so no patch can move it.
    pub fn of(&self, path: &RelPath, is_test: IsTest<'_>) -> Use {
        let known = || self.known.lock();
        let found = known().get(path).copied();
        found.unwrap_or_else(|| {
            let text = self.text(path).unwrap_or_default();
            let is_code = CODE.contains(&path.extension()) || text.starts_with("#!");
            let found = match Language::of(path.as_str()) {
                Some(_) => self.of_code(path, &text, is_test),
                None if !is_code && self.is_read_only_by_tests(path, is_test) => Use::Tests,
                None => Use::Product,
            };
            known().insert(path.clone(), found);
            found
        })
    }

    fn text(&self, path: &RelPath) -> Option<String> {
        self.testbed.read(path)?.text()
    }

    fn of_code(&self, path: &RelPath, text: &str, is_test: IsTest<'_>) -> Use {
        let has_inline_tests = || Suite::roles(path, text).any(|role| matches!(role, Role::Mixed { .. }));
        if idioms::imports_a_framework(text) && !has_inline_tests() && !self.is_a_plugin(path) {
            // The product may use it too, as Django does its own test client.
            let is_tested = !idioms::is_named_as_a_helper(path) && self.has_tests_of_its_own(path);
            return if is_tested || self.importers(path, is_test)[1] > 0 { Use::Product } else { Use::Tests };
        }
        let is_apart =
            idioms::is_named_as_a_helper(path) || (self.lies_outside_the_package(path) && !text.contains("__main__"));
        if !is_apart && idioms::checking_functions(path.as_str(), text).is_empty() {
            return Use::Product;
        }
        match self.importers(path, is_test) {
            [(1..), 0] if is_apart && !self.has_tests_of_its_own(path) => Use::Tests,
            [(1..), 0] => Use::Checks,
            _ => Use::Product,
        }
    }

    /// How many tests import a file, and how many other files.
    fn importers(&self, path: &RelPath, is_test: IsTest<'_>) -> [usize; 2] {
        let name = module_name(path);
        let imports =
            |text: &str| text.contains(name) && text.lines().any(|it| syntax::imported_names(it).contains(&name));
        let is_neighbour = |file: &File| path.name().ends_with(".go") && file.path.parent() == path.parent();
        let others =
            self.files(is_test).iter().filter(|file| file.path != *path && Language::of(file.path.as_str()).is_some());
        // Helpers import each other.
        let is_helper = |file: &File| file.path.parent() == path.parent() && idioms::is_named_as_a_helper(&file.path);
        others.fold([0, 0], |[tests, rest], file| {
            let uses = |text: &str| imports(text) || (is_neighbour(file) && !text.is_empty());
            [tests + usize::from(uses(&file.parts[0])), rest + usize::from(!is_helper(file) && uses(&file.parts[1]))]
        })
    }

    /// The most exact way in which any file names it decides: by its name, its stem, a pattern, or a folder.
    fn is_read_only_by_tests(&self, path: &RelPath, is_test: IsTest<'_>) -> bool {
        let (stem, end) = path.name().split_once('.').unwrap_or((path.name(), ""));
        let quoted = |name: &str| format!(r#"["'`/]{}["'`/]"#, regex::escape(name));
        let mut ways = vec![if end.is_empty() { quoted(stem) } else { format!(r"\b{}\b", regex::escape(path.name())) }];
        ways.extend(path.parent().filter(|it| !it.is_root()).map(|folder| quoted(folder.name())));
        ways.extend((!end.is_empty()).then(|| format!(r#"["'`*}}s]\.{}["'`]"#, regex::escape(path.extension()))));
        ways.extend(path.ancestors().skip(2).filter(|it| !it.is_root()).map(|folder| quoted(folder.name())));
        let named = ways.iter().filter_map(|way| Regex::new(way).ok()).find_map(|way| {
            let others = || self.files(is_test).iter().filter(|file| file.path != *path);
            let [by_tests, by_others] = [0, 1].map(|part| others().any(|file| way.is_match(&file.parts[part])));
            (by_tests || by_others).then_some(!by_others)
        });
        // A tool reads such a file without being told its name.
        let is_manifest =
            ["Cargo.toml", "package.json", "pyproject.toml", "setup.cfg", "go.mod"].contains(&path.name());
        named == Some(true) && !is_manifest
    }

    fn files(&self, is_test: IsTest<'_>) -> &[File] {
        self.files.get_or_init(|| {
            let paths = self.testbed.files().iter().filter(|path| !PROSE.contains(&path.extension())).take(MOST_FILES);
            let read =
                paths.filter_map(|path| Some((path, self.text(path).filter(|text| text.len() <= LARGEST_FILE)?)));
            read.map(|(path, text)| File { path: path.clone(), parts: parts(path, text, is_test) }).collect()
        })
    }

    fn has_tests_of_its_own(&self, path: &RelPath) -> bool {
        let name = module_name(path);
        let tests = self.testbed.files().iter().filter(|file| Suite::may_hold_tests(file));
        tests.into_iter().any(|file| pieces(file.name()).join("_").contains(&pieces(name).join("_")))
    }

    /// Only where the project shows what its package is: by a `src` folder, or by a folder of its own name.
    fn lies_outside_the_package(&self, path: &RelPath) -> bool {
        let name_pattern = regex!(r#"(?m)^name *= *["']([\w.-]+)"#);
        let manifest = if path.name().ends_with(".py") { "pyproject.toml" } else { "package.json" };
        let found = path.ancestors().skip(1).find_map(|folder| Some((self.text(&folder.join(manifest)?)?, folder)));
        let Some((text, folder)) = found.filter(|_| !["go", "rs"].contains(&path.extension())) else { return false };
        let named = name_pattern.captures(&text).map(|name| name[1].to_lowercase().replace(['-', '.'], "_"));
        let packages = named.into_iter().chain(["src".to_owned()]).filter_map(|name| folder.join(name));
        let packages: Vec<_> =
            packages.filter(|it| self.testbed.files().iter().any(|file| file.is_within(it))).collect();
        let top = path.below(&folder).and_then(|rest| rest.split('/').next()).unwrap_or_default();
        let is_listed = text.contains(top.trim_end_matches(".py"));
        !packages.is_empty() && !is_listed && !packages.iter().any(|package| path.is_within(package))
    }

    /// A plugin for a test framework imports that framework, and is the product.
    fn is_a_plugin(&self, path: &RelPath) -> bool {
        let manifests = path.ancestors().skip(1).flat_map(|folder| {
            ["pyproject.toml", "setup.py", "setup.cfg"].map(|name| folder.join(name).and_then(|file| self.text(&file)))
        });
        let names: BTreeSet<&str> = path.as_str().split(['/', '.']).collect();
        manifests.flatten().any(|text| {
            let entry = text.split_once("pytest11").map(|(_, rest)| rest.lines().take(3).collect::<String>());
            entry.is_some_and(|entry| {
                entry.split(['"', '\'', '.', ' ']).any(|word| word.len() > 3 && names.contains(word))
            })
        })
    }
}

fn parts(path: &RelPath, text: String, is_test: IsTest<'_>) -> [String; 2] {
    let mixed = Suite::roles(path, &text).find_map(|role| match role {
        Role::Mixed { tests, source, .. } if !tests.is_empty() => Some([tests, source]),
        _ => None,
    });
    match mixed {
        _ if is_test(path, &text) => [text, String::new()],
        Some(parts) => parts,
        None if Language::of(path.as_str()).is_some() && idioms::imports_a_framework(&text) => [text, String::new()],
        None => [String::new(), text],
    }
}

/// What an import calls the file.
fn module_name(path: &RelPath) -> &str {
    let stem = path.name().split('.').next().unwrap_or_default();
    let is_folder = ["__init__", "index", "mod"].contains(&stem) || path.extension() == "go";
    path.as_str().rsplit('/').nth(1).filter(|_| is_folder).unwrap_or(stem)
}
