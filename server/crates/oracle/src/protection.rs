//! Rule 3: what a patch may change without asking, what needs the user's leave, and what it may not change at all.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use base::config::PROJECT_FILE;
use base::{Change, Goal, RelPath, System};
use globset::{Glob, GlobSet};
use languages::idioms;
use testbed::{Role, Suite, Testbed};

use crate::usage::{Usage, Use};

/// Folders that hold tests and their data, whatever the framework.
pub(super) const TEST_FOLDERS: [&str; 6] = ["tests", "test", "__tests__", "testdata", "__snapshots__", "__mocks__"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Free,
    Protected,
    /// With the reason, for the model.
    Locked(String),
}

#[derive(Clone)]
pub struct Protection {
    testbed: Arc<dyn Testbed>,
    goal: Goal,
    home: RelPath,
    /// Files that tests were seen in, whatever they are called.
    test_files: BTreeSet<RelPath>,
    /// The `protect` setting.
    protected: GlobSet,
    usage: Arc<Usage>,
}

/// The parts of a file that a change touches.
#[derive(Default)]
pub(super) struct Touched {
    pub source: bool,
    pub tests: bool,
    pub settings: bool,
}

impl Protection {
    pub(super) fn new(
        testbed: Arc<dyn Testbed>,
        goal: Goal,
        home: RelPath,
        test_files: BTreeSet<RelPath>,
    ) -> Result<Self> {
        let mut protected = GlobSet::builder();
        for glob in &testbed.settings().protect {
            // As in a `.gitignore`, a name alone fits in any folder, and a folder stands for all that it holds.
            let bare = glob.trim_start_matches("./").trim_matches('/');
            let start = if glob.trim_end_matches('/').contains('/') { "" } else { "**/" };
            for end in ["", "/**"] {
                let parsed = Glob::new(&format!("{start}{bare}{end}"));
                protected.add(parsed.with_context(|| format!("`{glob}` in `protect` is no glob; correct it"))?);
            }
        }
        let usage = Arc::new(Usage::new(testbed.clone()));
        Ok(Self { testbed, goal, home, test_files, protected: protected.build()?, usage })
    }

    pub fn access(&self, path: &RelPath, change: &Change) -> Access {
        // Where case does not count, a runner that looks for `conftest.py` finds a new `CONFTEST.py`.
        let lower = RelPath::new(path.as_str().to_lowercase());
        let other = lower.filter(|it| it != path && change.before.is_none() && System::OWN.ignores_case());
        match self.access_by_name(path, change) {
            Access::Free => other.map_or(Access::Free, |other| self.access_by_name(&other, change)),
            access => access,
        }
    }

    fn access_by_name(&self, path: &RelPath, change: &Change) -> Access {
        let touched = self.touched(path, change);
        if self.goal == Goal::UpdateTest {
            if touched.source {
                return Access::Locked(format!(
                    "the source is locked while tests are updated, so {path} cannot change that way"
                ));
            }
            let [before, after] = change.texts().map(|text| idioms::assertions(path.as_str(), &text).live);
            if after < before {
                return Access::Locked(format!(
                    "the tests must keep their assertions, and {path} would have {after} that can fail instead of {before}"
                ));
            }
        }
        if touched.settings || (touched.tests && self.goal == Goal::FixCode) { Access::Protected } else { Access::Free }
    }

    pub(super) fn touched(&self, path: &RelPath, change: &Change) -> Touched {
        if change.before == change.after {
            return Touched::default();
        }
        let [before, after] = change.texts();
        let roles: Vec<(Role, Role)> = Suite::roles(path, &before).zip(Suite::roles(path, &after)).collect();
        let has = |role: Role| roles.iter().any(|(before, after)| *before == role || *after == role);
        if path.name() == PROJECT_FILE || has(Role::Settings) {
            return Touched { settings: true, ..Touched::default() };
        }
        let mixed: Vec<_> = roles.iter().filter(|pair| **pair != (Role::Source, Role::Source)).collect();
        if has(Role::Test) || self.is_test_by_place(path, &before) || self.use_of(path) == Use::Tests {
            return Touched { tests: true, ..Touched::default() };
        }
        let mut touched = Touched { source: true, ..Touched::default() };
        if self.use_of(path) == Use::Checks {
            let kept = |check: &&str| after.contains(check);
            touched.tests = !idioms::checking_functions(path.as_str(), &before).iter().all(kept);
        }
        for (old, new) in mixed {
            let ([old_tests, old_settings, old_source], [tests, settings, source]) =
                (parts(old, &before), parts(new, &after));
            touched.tests |= old_tests != tests;
            touched.settings |= old_settings != settings;
            touched.source &= old_source != source;
        }
        touched
    }

    /// Whether nothing in a file of the snapshot is source.
    pub(super) fn is_all_tests(&self, path: &RelPath) -> bool {
        self.is_test_by_place(path, &self.text(path)) || self.use_of(path) == Use::Tests
    }

    /// Whether it counts among the tests only by how it is used, which is a guess.
    pub(super) fn is_guessed_helper(&self, path: &RelPath) -> bool {
        !self.is_test_by_place(path, &self.text(path)) && self.use_of(path) == Use::Tests
    }

    /// Whether anything in it is a test or a check.
    pub(super) fn holds_tests(&self, path: &RelPath) -> bool {
        let has_some = |role| matches!(role, Role::Mixed { tests, .. } if !tests.is_empty());
        self.is_all_tests(path)
            || self.use_of(path) == Use::Checks
            || Suite::roles(path, &self.text(path)).any(has_some)
    }

    fn text(&self, path: &RelPath) -> String {
        self.testbed.read(path).and_then(|content| content.text()).unwrap_or_default()
    }

    fn use_of(&self, path: &RelPath) -> Use {
        self.usage.of(path, &|path, text| self.is_test_by_place(path, text))
    }

    fn is_test_by_place(&self, path: &RelPath, text: &str) -> bool {
        // A project that lies in a folder called `tests` is not all tests.
        let mut folders = path.below(&self.home).unwrap_or(path.as_str()).rsplit('/').skip(1);
        let roles: Vec<Role> = Suite::roles(path, text).collect();
        folders.any(|folder| TEST_FOLDERS.contains(&folder))
            || self.protected.is_match(path.as_str())
            || roles.contains(&Role::Test)
            || (self.test_files.contains(path) && roles.iter().all(|role| *role == Role::Source))
    }
}

fn parts<'a>(role: &'a Role, whole: &'a str) -> [&'a str; 3] {
    match role {
        Role::Mixed { tests, settings, source } => [tests, settings, source],
        _ => ["", "", whole],
    }
}
