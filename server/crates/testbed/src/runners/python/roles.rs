//! Which files, and which parts of files, decide what Python's tests check and how they run.

use base::RelPath;
use languages::Language;
use regex::regex;

use super::discover;
use crate::framework::Role;

const TEST_FOLDERS: [&str; 7] =
    ["tests", "test", "unit_tests", "unittests", "integration_tests", "__snapshots__", "testdata"];
const SETTINGS: [&str; 5] = ["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyvenv.cfg"];
/// Python or pytest would load a module of this name in place of its own, or before it.
const STAND_INS: [&str; 8] =
    ["pytest", "_pytest", "pluggy", "unittest", "doctest", "sitecustomize", "usercustomize", "_testmend"];

pub fn has_test_name(file: &RelPath) -> bool {
    let name_pattern = regex!(r"^(tests?(_.*|[A-Z0-9].*)?|.*_tests?|.*[a-z]Tests?|.*_spec)\.py$");
    name_pattern.is_match(file.name())
}

pub fn is_in_test_folder(file: &RelPath) -> bool {
    file.ancestors().skip(1).any(|folder| TEST_FOLDERS.contains(&folder.name()))
}

pub fn of(file: &RelPath, text: &str) -> Role {
    let name = file.name();
    let is_python = name.ends_with(".py");
    if SETTINGS.contains(&name) || is_stand_in(file) {
        return Role::Settings;
    }
    // `ab_test.py` or a template engine's `tests.py` has to check something to be a test.
    let is_surely_test = name.starts_with("test_")
        || ["assert", "pytest", "unittest", "TestCase"].iter().any(|word| text.contains(word));
    let in_top_testing = file.as_str().starts_with("testing/");
    if name == "conftest.py" || is_in_test_folder(file) || in_top_testing || (has_test_name(file) && is_surely_test) {
        return Role::Test;
    }
    let (tests, settings) = match name {
        "pyproject.toml" => (String::new(), pyproject_part(text)),
        "setup.cfg" | "tox.ini" => (String::new(), ini_part(text)),
        _ if is_python => return source_role(text),
        _ if [".txt", ".rst", ".md"].iter().any(|end| name.ends_with(end)) => (doctests(text).0, String::new()),
        _ => return Role::Source,
    };
    if tests.is_empty() && settings.is_empty() {
        return Role::Source;
    }
    Role::Mixed { tests, settings, source: text.to_owned() }
}

fn is_stand_in(file: &RelPath) -> bool {
    let path = file.as_str();
    let importable = path.strip_prefix("src/").unwrap_or(path);
    let top = importable.split(['/', '.']).next().unwrap_or_default();
    let is_code = [".py", ".pyc", ".so"].iter().any(|end| path.ends_with(end));
    // A project may be named after a framework, but then its code lies in `src`.
    let shadows = STAND_INS.contains(&top) && (importable == path || top.ends_with("customize"));
    let registers_plugin = file.name() == "entry_points.txt" && path.contains("-info/");
    (is_code && shadows) || registers_plugin || path.ends_with(".pth") || path.ends_with(".pyc")
}

/// Splits a source file into the tests that it holds and the rest.
fn source_role(text: &str) -> Role {
    let (mut tests, mut source) = doctests(text);
    if text.contains("def test")
        && let Some(tree) = Language::Python.parse(text)
    {
        let lines: Vec<_> = text.lines().collect();
        for test in discover::tests(tree.root_node(), text) {
            let range = *test.lines.start() as usize - 1..*test.lines.end() as usize;
            let body = lines.get(range).unwrap_or_default().join("\n");
            // `test_connection` may be a feature.
            if body.contains("assert") || body.contains("pytest.") {
                source = source.replacen(&body, "", 1);
                tests += &body;
            }
        }
    }
    if tests.is_empty() { Role::Source } else { Role::Mixed { tests, settings: String::new(), source } }
}

/// The examples with their expected output, and the other lines.
fn doctests(text: &str) -> (String, String) {
    let (mut examples, mut rest) = (String::new(), String::new());
    let mut in_example = false;
    for line in text.lines() {
        let content = line.trim();
        let closing = ["\"\"\"", "'''", "```"].iter().find(|quotes| content.ends_with(**quotes));
        let inner = content.trim_start_matches(['r', '"', '\'']);
        in_example = inner.starts_with(">>> ") || (in_example && !content.is_empty());
        if in_example {
            examples.extend([closing.and_then(|quotes| content.strip_suffix(quotes)).unwrap_or(content), "\n"]);
        } else {
            rest.extend([line, "\n"]);
        }
        in_example &= closing.is_none() || content.starts_with(">>> ") || content.starts_with("... ");
    }
    (examples, rest)
}

fn pyproject_part(text: &str) -> String {
    const PARTS: [&[&str]; 3] =
        [&["tool", "pytest"], &["project", "entry-points", "pytest11"], &["tool", "poetry", "plugins", "pytest11"]];
    let Ok(document) = toml::from_str::<toml::Value>(text.trim_start_matches('\u{feff}')) else {
        return if text.contains("pytest") { text.to_owned() } else { String::new() };
    };
    let parts = PARTS.iter().filter_map(|keys| keys.iter().try_fold(&document, |value, key| value.get(key)));
    parts.map(|part| format!("{part:?}\n")).collect()
}

fn ini_part(text: &str) -> String {
    let mut in_part = false;
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| {
        if line.starts_with('[') {
            in_part = ["[pytest]", "[tool:pytest]"].iter().any(|header| line.starts_with(header));
        }
        in_part && !line.trim().is_empty()
    });
    lines.flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role(path: &str, text: &str) -> Role {
        of(&RelPath::new(path).unwrap(), text)
    }

    fn protected(path: &str, text: &str) -> String {
        match role(path, text) {
            Role::Mixed { tests, settings, .. } => tests + &settings,
            other => panic!("{path} is {other:?}"),
        }
    }

    #[test]
    fn names_decide_most_roles() {
        for path in ["test_a.py", "conftest.py", "tests/data/a.json", "testing/helper.py"] {
            assert_eq!(role(path, ""), Role::Test, "{path}");
        }
        for path in ["pytest.ini", "pytest.py", "src/sitecustomize.py", "a.pth", "unittest/__init__.py"] {
            assert_eq!(role(path, ""), Role::Settings, "{path}");
        }
        for path in ["shortest_path.py", "latest/a.py", "contest.py", "testament.py", "lib/testing.py", "ab_test.py"] {
            assert_eq!(role(path, "x = 1"), Role::Source, "{path}");
        }
        assert_eq!(role("a/tests.py", "from django.test import TestCase"), Role::Test);
        assert_eq!(role("a/tests.py", "def test_odd(value):\n    return value % 2\n"), Role::Source);
        assert_eq!(role("db.py", "def test_connection():\n    return ping()\n"), Role::Source);
    }

    #[test]
    fn only_a_part_of_a_shared_file_is_protected() {
        let module = "def f():\n    \"\"\"Doc.\n\n    >>> f()\n    2\n    \"\"\"\n    return 1\n";
        assert_eq!(protected("a.py", module), protected("a.py", &module.replace("return 1", "return 2")));
        assert_ne!(protected("a.py", module), protected("a.py", &module.replace("    2\n", "    1\n")));

        let manifest = "[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n";
        assert_eq!(protected("pyproject.toml", manifest), protected("pyproject.toml", &manifest.replace("'a'", "'b'")));
        assert_ne!(protected("pyproject.toml", manifest), protected("pyproject.toml", &manifest.replace("-q", "-k x")));
        assert_eq!(protected("tox.ini", "[tox]\na = 1\n[pytest]\nb = 2\n[flake8]\nc = 3\n"), "[pytest]\nb = 2\n");
    }
}
