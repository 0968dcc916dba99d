//! What the engine asks of whoever proposes patches.

use anyhow::Result;
use async_trait::async_trait;
use base::{EventLog, RunReport, Stop, Task};
use testbed::{Case, run_all};

use crate::judge::Assignment;

/// No other code asks which solver it has, and the judge takes a patch whoever made it.
#[async_trait]
pub trait Solver: Send + Sync {
    /// Comes before anything else is told of the run.
    fn prepare(&self, task: &Task, events: &EventLog);

    /// Runs tests that it may next be asked to mend. It can start its own work beside them. The case has no report yet.
    async fn reproduce(&self, case: Case<'_>) -> Result<RunReport> {
        run_all(case.testbed, case.suite, case.base, case.failing, None).await
    }

    /// Proposes patches until the judge accepts one or has no target left. An error ends the whole run.
    async fn solve(&self, assignment: Assignment<'_>) -> Result<Option<Unsolved>>;
}

pub struct Unsolved {
    pub stop: Stop,
    /// The test may be what is out of date.
    pub doubts_the_test: bool,
    /// It might mend some of the tests if it got them apart from the others.
    pub wants_parts: bool,
}

impl From<Stop> for Unsolved {
    fn from(stop: Stop) -> Self {
        Self { stop, doubts_the_test: false, wants_parts: false }
    }
}
