//! What the driver is asked, and the events with which it answers.

use std::path::{Path, PathBuf};

use base::{Frame, Lines, RelPath, TestId};
use serde::{Deserialize, Serialize};

use crate::runners::hits::{Hit, Probe};

/// The work of one process. `request.py` explains the fields.
#[derive(Clone, Default, Serialize)]
pub struct Order {
    pub own: bool,
    pub as_module: bool,
    pub arguments: Vec<String>,
    pub suite: bool,
    pub first: Vec<TestId>,
    pub targets: Vec<TestId>,
    pub skip: Vec<TestId>,
    pub plugins: Vec<String>,
    pub budget: Option<f64>,
    pub coverage: bool,
    pub updates_snapshots: bool,
    pub probe: Option<Probe<RelPath>>,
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

/// The driver spells a test as `[file, name]`.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Loading { test: TestId },
    Loaded,
    Imported { lines: Lines },
    Listed { tests: Vec<TestId> },
    Started { test: TestId },
    Covered { test: TestId, lines: Lines },
    Passed { test: TestId },
    Skipped { test: TestId, reason: String },
    Failed { test: TestId, message: String, detail: String, frames: Vec<Frame>, setup: Option<String> },
    SkippedSubtest { test: TestId },
    Hit(Hit),
    BudgetStarted,
    BudgetSpent,
    Stopped { why: String },
    NeedsStartFolder,
    OtherFailure,
    Ended { leaks: Vec<RelPath>, status: i32 },
}
