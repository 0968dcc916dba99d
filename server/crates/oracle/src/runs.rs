//! What the oracles of one run share: the testbed, the control, and the runs of own commands that need no repeating.

use std::sync::Arc;

use anyhow::Result;
use base::Patch;
use parking_lot::Mutex;
use testbed::{OwnCommand, OwnRun, Suite, Testbed, run_own};

use crate::control::Control;

type Known = Vec<(Suite, Patch, Arc<OwnRun>)>;

pub struct Runs {
    pub testbed: Arc<dyn Testbed>,
    pub control: Control,
    /// Each may serve as what a later patch is compared with.
    known: Mutex<Known>,
}

impl Runs {
    pub fn new(testbed: Arc<dyn Testbed>) -> Self {
        Self { control: Control::new(testbed.clone()), testbed, known: Mutex::default() }
    }

    /// `has_budget` lets `regression_budget` cut the run short.
    pub async fn own(
        &self,
        suite: &Suite,
        command: &OwnCommand,
        patch: &Patch,
        has_budget: bool,
    ) -> Result<Arc<OwnRun>> {
        let run = Arc::new(run_own(&*self.testbed, suite, command, patch, has_budget).await?);
        self.known.lock().push((suite.clone(), patch.clone(), run.clone()));
        Ok(run)
    }

    /// The first run of this command on this patch, if there has been one.
    pub(super) fn recall(&self, suite: &Suite, command: &OwnCommand, patch: &Patch) -> Option<Arc<OwnRun>> {
        let known = self.known.lock();
        let found = known.iter().find(|known| known.0 == *suite && known.1 == *patch && known.2.command == *command);
        found.map(|(_, _, run)| run.clone())
    }

    /// Drops the runs of patches that can no longer be built on.
    pub(super) fn keep_only(&self, base: &Patch) {
        self.known.lock().retain(|(_, patch, _)| patch == base);
    }

    /// For when the sandbox has changed.
    pub async fn forget(&self) {
        self.control.forget().await;
        self.known.lock().clear();
    }
}
