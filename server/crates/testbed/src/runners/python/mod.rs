//! pytest and unittest. Both run through one driver, in a venv of the user's environment.

mod commands;
mod discover;
mod driver;
mod events;
mod interpreter;
mod printed;
mod protocol;
mod roles;
mod runner;
mod shadow_venv;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use base::config::Settings;
use base::{RelPath, TestId};
use tree_sitter::Tree;

use self::runner::PythonRunner;
use self::shadow_venv::ShadowVenv;
use crate::framework::{Discovered, Framework, Printed, Role, Runner};
use crate::launcher::Launcher;
use crate::workspace::Shadow;

const MANIFESTS: [&str; 10] = [
    "pyproject.toml",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "setup.py",
    "setup.cfg",
    "tox.ini",
    "Pipfile",
    "manage.py",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Python {
    /// Also stands for unittest in a project that has no pytest and shows no sign of wanting it.
    Pytest,
    Unittest,
}

#[async_trait]
impl Framework for Python {
    fn name(&self) -> &'static str {
        match self {
            Self::Pytest => "pytest",
            Self::Unittest => "unittest",
        }
    }

    fn family(&self) -> &'static str {
        "python"
    }

    fn may_hold_tests(&self, file: &RelPath) -> bool {
        roles::has_test_name(file) || (file.name().ends_with(".py") && roles::is_in_test_folder(file))
    }

    fn home(&self, root: &Path, file: &RelPath, settings: &Settings) -> Option<RelPath> {
        let is_chosen = settings.runner.as_deref() == Some(self.name());
        let ends_with = |ends: &[&str]| ends.iter().any(|end| file.name().ends_with(end));
        let holds_doctests = || std::fs::read_to_string(file.under(root)).is_ok_and(|text| text.contains(">>> "));
        let is_ours = ends_with(&[".py"]) || (ends_with(&[".txt", ".rst", ".md"]) && holds_doctests());
        if !is_ours || (*self == Self::Unittest && !is_chosen) {
            return None;
        }
        let has = |folder: &RelPath, name: &str| folder.under(root).join(name).is_file();
        let is_project = |folder: &RelPath| {
            // A package's `setup.py` or `manage.py` is one of its modules.
            let mut names = MANIFESTS.iter().filter(|name| !name.ends_with(".py") || !has(folder, "__init__.py"));
            names.any(|name| has(folder, name)) || interpreter::has_usual_venv(&folder.under(root))
        };
        let has_requirements = |folder: &RelPath| {
            let is_for_tests = folder.join("a.py").is_some_and(|inner| roles::is_in_test_folder(&inner));
            has(folder, "requirements.txt") && !has(folder, "__init__.py") && !is_for_tests
        };
        let folders = || file.ancestors().skip(1);
        Some(folders().find(is_project).or_else(|| folders().find(has_requirements)).unwrap_or_default())
    }

    fn discover(&self, file: &RelPath, source: &str, tree: &Tree) -> Vec<Discovered> {
        let is_helper = !file.name().ends_with(".py") || file.name() == "conftest.py";
        if is_helper { Vec::new() } else { discover::tests(tree.root_node(), source) }
    }

    /// `parameterized` and `ddt` put a number after the name of the function or the class.
    fn generates(&self, written: &str, run: &str) -> bool {
        let is_made_from = |(written, run): (&str, &str)| {
            let is_number = |rest: &str| rest.strip_prefix('_').is_some_and(|it| it.starts_with(char::is_numeric));
            run.strip_prefix(written).is_some_and(|rest| rest.is_empty() || is_number(rest))
        };
        let run = run.split('[').next().unwrap_or_default();
        written.matches("::").count() == run.matches("::").count()
            && written.split("::").zip(run.split("::")).all(is_made_from)
    }

    fn printed(&self, output: &str) -> Vec<Printed> {
        match self {
            Self::Pytest => printed::pytest(output),
            Self::Unittest => printed::unittest(output),
        }
    }

    /// unittest's `package.module.Class.method`, or any start of it.
    fn spelled(&self, root: &Path, folder: &RelPath, spelling: &str) -> Option<TestId> {
        let spelling = printed::dotted(spelling);
        let parts: Vec<_> = spelling.split('.').collect();
        if parts.iter().any(|part| part.is_empty() || !part.chars().all(|c| c.is_alphanumeric() || c == '_')) {
            return None;
        }
        let starts = folder.ancestors().chain(["tests", "test", "src"].iter().filter_map(|name| folder.join(name)));
        starts.into_iter().find_map(|start| {
            let module = (1..=parts.len()).find_map(|length| {
                let file = start.join(parts[..length].join("/") + ".py")?;
                file.under(root).is_file().then(|| TestId::new(file, parts[length..].join("::")))
            });
            let package = start.join(parts.join("/")).filter(|path| path.under(root).join("__init__.py").is_file());
            module.filter(|id| parts.len() > 1 || self.may_hold_tests(&id.file)).or(package.map(TestId::all_in))
        })
    }

    /// pytest escapes what is not ASCII in a case's parameters.
    fn respell(&self, name: &str) -> String {
        let (function, case) = name.split_at(name.find('[').unwrap_or(name.len()));
        let escape = |character: char| match u32::from(character) {
            0..0x80 => character.to_string(),
            code @ 0x80..0x100 => format!("\\x{code:02x}"),
            code @ 0x100..0x1_0000 => format!("\\u{code:04x}"),
            code => format!("\\U{code:08x}"),
        };
        function.to_owned() + &case.chars().map(escape).collect::<String>()
    }

    fn is_configured_in(&self, folder: &Path) -> bool {
        MANIFESTS.iter().filter_map(RelPath::new).any(|file| {
            std::fs::read_to_string(file.under(folder)).is_ok_and(|text| match self.role(&file, &text) {
                Role::Mixed { settings, .. } => !settings.is_empty(),
                role => role == Role::Settings,
            })
        })
    }

    fn role(&self, file: &RelPath, text: &str) -> Role {
        match self {
            Self::Pytest => roles::of(file, text),
            // Every framework is asked, and the answer would be the same.
            Self::Unittest => Role::Source,
        }
    }

    async fn start(&self, launcher: Arc<Launcher>, home: &RelPath) -> Result<Box<dyn Runner>> {
        let shadow = &launcher.shadow;
        let driver = driver::install(&shadow.env()).context("could not write the Python driver to the shadow")?;
        let may_use_unittest =
            || launcher.settings.runner.as_deref() != Some("pytest") && only_needs_unittest(shadow, home);
        let mut without_pytest = None;
        for python in interpreter::candidates(shadow.root(), home, &launcher.settings)? {
            let venv = ShadowVenv::open(&launcher, home, &python, &driver).await?;
            if venv.facts.has_pytest || *self == Self::Unittest {
                // Without its plugin, pytest cannot run what `manage.py test` does.
                let has = |name: &str| home.under(shadow.tree()).join(name).is_file();
                let is_django_site = has("manage.py") && !has("conftest.py") && !venv.facts.has_pytest_django;
                let framework = if is_django_site && may_use_unittest() { Self::Unittest } else { *self };
                return Ok(Box::new(PythonRunner::new(launcher, home.clone(), framework, venv, driver)));
            }
            without_pytest.get_or_insert(venv);
        }
        let venv = without_pytest.context("Python was not found")?;
        if may_use_unittest() {
            return Ok(Box::new(PythonRunner::new(launcher, home.clone(), Self::Unittest, venv, driver)));
        }
        let python = venv.facts.executable.display();
        let has = |name: &str| home.ancestors().any(|folder| folder.under(shadow.root()).join(name).exists());
        let install = match () {
            () if has("uv.lock") => "uv add --dev pytest".to_owned(),
            () if has("poetry.lock") => "poetry add --group dev pytest".to_owned(),
            () => format!("{python} -m pip install pytest"),
        };
        bail!(
            "pytest is not installed for {python} (Python {}); install it with `{install}`, or set `python` to the \
             interpreter that runs your tests",
            venv.facts.version
        )
    }
}

/// Whether there are tests in classes, and nothing that only pytest could run.
fn only_needs_unittest(shadow: &Shadow, home: &RelPath) -> bool {
    let tests = shadow.files().iter().filter(|file| file.is_within(home) && roles::has_test_name(file));
    let mut has_test_case = false;
    for text in tests.take(200).filter_map(|file| shadow.text(file)) {
        let uses_unittest = ["unittest", "TestCase"].iter().any(|word| text.contains(word));
        let starts = |line: &str| ["import pytest", "from pytest", "def test_"].iter().any(|it| line.starts_with(it));
        if text.lines().any(starts) {
            return false;
        }
        has_test_case |= uses_unittest;
    }
    has_test_case
}
