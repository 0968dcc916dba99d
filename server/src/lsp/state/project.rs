//! A project, and a place in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use engine::config::Settings;
use engine::verification::Finding;
use engine::{RelPath, TestId};

use super::verdicts::Verdicts;

#[derive(Default)]
pub struct Project {
    pub verdicts: Verdicts,
    /// Where to look for what runners leave behind.
    pub watched: BTreeSet<RelPath>,
    /// When the user last typed in it. A pass from before then says little.
    pub edited: Option<SystemTime>,
    /// Tests for which a run has suggested that the test, and not the code, is out of date.
    pub outdated: BTreeSet<TestId>,
    /// Tests that a save has turned red, and that no run has yet finished trying to fix.
    pub turned_red: BTreeSet<TestId>,
    /// What the last verification held against the changes, other than tests that fail, each with the file that shows it.
    pub offences: Vec<(RelPath, Finding)>,
    pub settings: Option<Arc<Settings>>,
}

/// A file or folder of a project.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub root: PathBuf,
    pub file: RelPath,
}

impl Place {
    pub fn new(root: &Path, file: &RelPath) -> Self {
        Self { root: root.to_owned(), file: file.clone() }
    }

    pub fn path(&self) -> PathBuf {
        self.file.under(&self.root)
    }

    pub fn test(&self, name: &str) -> TestId {
        TestId::new(self.file.clone(), name)
    }
}
