//! What the driver is asked, and the events with which it answers.

use std::path::{Path, PathBuf};

use base::{Frame, Lines, RelPath, TestId};
use serde::{Deserialize, Serialize};

/// A test's id as the driver spells it: `[file, name]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Id(RelPath, String);

impl From<&TestId> for Id {
    fn from(id: &TestId) -> Self {
        Self(id.file.clone(), id.name.clone())
    }
}

impl From<Id> for TestId {
    fn from(Id(file, name): Id) -> Self {
        Self { file, name }
    }
}

/// The work of one process. `request.py` explains the fields.
#[derive(Clone, Default, Serialize)]
pub struct Order {
    pub own: bool,
    pub as_module: bool,
    pub arguments: Vec<String>,
    pub suite: bool,
    pub first: Vec<Id>,
    pub targets: Vec<Id>,
    pub skip: Vec<Id>,
    pub plugins: Vec<String>,
    pub budget: Option<f64>,
    pub coverage: bool,
    pub probe: Option<Probe>,
}

#[derive(Clone, Serialize)]
pub struct Probe {
    pub file: RelPath,
    pub line: u32,
    pub expressions: Vec<String>,
}

/// An order, with what is the same for every order.
#[derive(Serialize)]
pub struct Envelope<'a> {
    #[serde(flatten)]
    pub order: &'a Order,
    pub framework: &'a str,
    pub events: PathBuf,
    pub root: &'a Path,
    pub original: &'a Path,
    pub bytecode: PathBuf,
    pub home: &'a RelPath,
    pub timeout: f64,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Loading { test: Id },
    Loaded,
    Imported { lines: Lines },
    Listed { tests: Vec<Id> },
    Started { test: Id },
    Covered { test: Id, lines: Lines },
    Passed { test: Id },
    Skipped { test: Id, reason: String },
    Failed { test: Id, message: String, detail: String, frames: Vec<Frame>, setup: Option<String> },
    SkippedSubtest { test: Id },
    Hit(Hit),
    BudgetStarted,
    BudgetSpent,
    Stopped { why: String },
    NeedsStartFolder,
    OtherFailure,
    Ended { leaks: Vec<RelPath>, status: i32 },
}

/// One time that a probed line was reached.
#[derive(Deserialize)]
pub struct Hit {
    pub number: usize,
    pub values: Vec<(String, String)>,
}
