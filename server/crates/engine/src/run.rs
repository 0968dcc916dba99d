//! What every group of one run shares.

use std::sync::Arc;

use base::{EventLog, Permissions, Task};
use oracle::{Runs, Solver};
use testbed::LocalTestbed;

#[derive(Clone)]
pub struct Run<'a> {
    pub task: &'a Task,
    pub solver: &'a dyn Solver,
    pub events: &'a EventLog,
    pub testbed: Arc<LocalTestbed>,
    /// Every test is run through this.
    pub runs: Arc<Runs>,
    pub permissions: &'a Permissions<'a>,
}
