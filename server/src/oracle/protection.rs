//! Rule 3: what a patch may change without asking, what needs the user's leave, and what it may not change at all.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::runner::{Role, Suite, idioms};
use crate::workspace::{Change, RelPath};

/// Folders that hold tests and their data, whatever the framework.
const TEST_FOLDERS: [&str; 6] = ["tests", "test", "__tests__", "testdata", "__snapshots__", "__mocks__"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    #[default]
    FixCode,
    /// The source is locked, and the tests may change if they keep their assertions.
    UpdateTest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Free,
    Protected,
    /// With the reason, for the model.
    Locked(String),
}

#[derive(Clone)]
pub struct Protection {
    pub(super) goal: Goal,
    pub(super) home: RelPath,
    /// Files that tests were seen in, whatever they are called.
    pub(super) test_files: BTreeSet<RelPath>,
}

/// The parts of a file that a change touches.
#[derive(Default)]
pub(super) struct Touched {
    pub source: bool,
    pub tests: bool,
    pub settings: bool,
}

impl Protection {
    pub fn access(&self, path: &RelPath, change: &Change) -> Access {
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
        if path.name() == "testmend.toml" || has(Role::Settings) {
            return Touched { settings: true, ..Touched::default() };
        }
        let mixed: Vec<_> = roles.iter().filter(|pair| **pair != (Role::Source, Role::Source)).collect();
        // A project that lies in a folder called `tests` is not all tests.
        let folders = path.below(&self.home).unwrap_or(path.as_str()).rsplit('/').skip(1);
        let is_test = folders.into_iter().any(|folder| TEST_FOLDERS.contains(&folder))
            || (mixed.is_empty() && self.test_files.contains(path));
        if has(Role::Test) || is_test {
            return Touched { tests: true, ..Touched::default() };
        }
        let mut touched = Touched { source: true, ..Touched::default() };
        for (old, new) in mixed {
            let ([old_tests, old_settings, old_source], [tests, settings, source]) =
                (parts(old, &before), parts(new, &after));
            touched.tests |= old_tests != tests;
            touched.settings |= old_settings != settings;
            touched.source &= old_source != source;
        }
        touched
    }
}

fn parts<'a>(role: &'a Role, whole: &'a str) -> [&'a str; 3] {
    match role {
        Role::Mixed { tests, settings, source } => [tests, settings, source],
        _ => ["", "", whole],
    }
}
