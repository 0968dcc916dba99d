//! How a test is named, by a runner and by a user.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::path::RelPath;

/// A test, or with an empty name every test in a file or folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[display("{file}{}{name}", if name.is_empty() { "" } else { "::" })]
pub struct TestId {
    pub file: RelPath,
    /// In the runner's own spelling. It must not move when lines are added above the test.
    pub name: String,
}

impl TestId {
    pub fn new(file: RelPath, name: impl Into<String>) -> Self {
        Self { file, name: name.into() }
    }

    pub fn all_in(path: RelPath) -> Self {
        Self { file: path, name: String::new() }
    }

    pub fn is_scope(&self) -> bool {
        self.name.is_empty()
    }

    /// The function that this is a case of, or else the suite or the file around it.
    pub fn parent(&self) -> Self {
        let name = self.name.as_str();
        let outer = match self.file.as_str().rsplit_once('.').map(|(_, end)| end) {
            Some("py") => name.split_once('[').or(name.rsplit_once("::")),
            Some("go") => name.split_once('/'),
            _ => name.rsplit_once(" > ").or(name.split_once('[')).or(name.rsplit_once("::")),
        };
        Self::new(self.file.clone(), outer.map_or("", |(outer, _)| outer))
    }

    /// A name typed without its file, for a runner whose tests cannot be looked up beforehand, fits any file.
    fn names(&self, other: &Self) -> bool {
        let module = other.file.as_str().rsplit_once('.').map_or("", |(path, _)| path);
        let dotted = |name: &str| format!(".{name}").replace("::", ".").replace('/', ".");
        dotted(&format!("{module}.{}", other.name)).ends_with(&dotted(&self.name))
    }

    /// Whether `other` is this test, or one of its cases, methods or subtests, or lies in this file or folder.
    pub fn covers(&self, other: &Self) -> bool {
        if self.is_scope() {
            return other.file.is_within(&self.file);
        }
        if self.file.is_root() && !other.is_scope() && self.names(other) {
            return true;
        }
        let nested = |rest: &str| rest.is_empty() || ["::", "[", "/", " > "].iter().any(|mark| rest.starts_with(mark));
        // A case's parameters may hold any of those marks, and nothing is nested in a case.
        let is_case = self.name.ends_with(']') && self.file.as_str().ends_with(".py");
        self.file == other.file
            && other
                .name
                .strip_prefix(&self.name)
                .is_some_and(|rest| if is_case { rest.is_empty() } else { nested(rest) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(untagged)]
pub enum Target {
    /// As typed: a test id in the runner's own spelling, a file or a folder.
    Spelled(String),
    Test(TestId),
}
