//! What a front end gives the loop, and what it gets back.

use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Event, Report};
use crate::config::Loaded;
use crate::oracle::Goal;
use crate::permission::{Answer, Request};
use crate::runner::{Target, TestId};
use crate::workspace::{Buffers, Patch, ProjectState, RelPath};

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub run: String,
    /// With its links resolved.
    pub root: PathBuf,
    /// Where the targets were typed.
    pub folder: RelPath,
    /// None at all means every failing test in `folder`.
    pub targets: Vec<Target>,
    pub buffers: Buffers,
    pub config: Loaded,
    pub hint: Option<String>,
    pub goal: Goal,
    /// Notes, the project's instructions, and what an earlier run learned.
    pub briefing: String,
    /// Fixes that the user has turned down, which are never offered again.
    pub rejected: Vec<Patch>,
    /// Is given a patch while its proof takes long, and an empty one afterwards.
    pub checking: watch::Sender<Patch>,
}

#[async_trait]
pub trait Frontend: Send + Sync {
    /// Must not block. Secrets are already masked.
    fn event(&self, event: &Event);

    /// The future is dropped if the run is cancelled.
    async fn permit(&self, request: &Request) -> Answer;
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub report: Report,
    /// What was verified. A run that ends otherwise than `fixed` has one if some group of its targets was fixed.
    pub fix: Option<Fix>,
    /// The best unverified attempt of each group that was not fixed, as a masked diff.
    pub attempt: Option<String>,
    /// The test may be what is out of date.
    pub offer_update: bool,
}

/// A verified patch, with all that it takes to verify it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub patch: Patch,
    /// What was wrong, in the model's words, on one line.
    pub cause: String,
    /// What the tests showed, as a sentence.
    pub proof: String,
    pub tests: Vec<TestId>,
    pub goal: Goal,
    /// Protected files that the user allowed it to change.
    pub allowed: Vec<RelPath>,
    /// What it was proved for. A fix that was stored without one fits no state.
    #[serde(default)]
    pub state: ProjectState,
}
