//! A run that this editor has started.

use std::path::Path;

use derive_more::Deref;
use engine::display::{list, one_line};
use engine::{Goal, Job, Target, TestId};
use tokio_util::sync::CancellationToken;

use super::verdicts::short_name;
use crate::lsp::extensions::Purpose;

/// What a run is asked to do.
#[derive(Clone, Deref)]
pub struct Order {
    pub purpose: Purpose,
    #[deref]
    pub job: Job,
    /// A save started it, so it keeps quiet unless it cannot run.
    pub unasked: bool,
}

impl Order {
    pub fn new(purpose: Purpose, root: &Path, targets: Vec<Target>) -> Self {
        let goal = if purpose == Purpose::UpdateTest { Goal::UpdateTest } else { Goal::FixCode };
        Self { purpose, job: Job { root: root.to_owned(), targets, goal, ..Job::default() }, unasked: false }
    }

    pub fn tests(&self) -> impl Iterator<Item = &TestId> {
        self.targets.iter().filter_map(|target| if let Target::Test(id) = target { Some(id) } else { None })
    }

    pub fn includes(&self, other: &Self) -> bool {
        let holds = |target: &Target| match target {
            Target::Test(id) => self.tests().any(|ours| ours.covers(id)),
            Target::Spelled(_) => self.targets.contains(target),
        };
        self.purpose == other.purpose && self.root == other.root && other.targets.iter().all(holds)
    }

    pub fn title(&self) -> String {
        let name = |target: &Target| match target {
            Target::Test(id) => short_name(id),
            Target::Spelled(spelling) => one_line(spelling, 100),
        };
        let verb = match self.purpose {
            Purpose::Fix => "Fixing",
            Purpose::Run => "Running",
            Purpose::UpdateTest => "Updating",
        };
        format!("{verb} {}", list(self.targets.iter().map(name), 2))
    }
}

pub struct Run {
    pub id: String,
    pub order: Order,
    pub stage: RunStage,
    pub cancel: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RunStage {
    Working,
    /// It has ended, but its hooks have not.
    Closing,
    Over,
}

impl Run {
    pub fn is_running(&self) -> bool {
        self.stage == RunStage::Working
    }
}
