//! A run that this editor has started.

use std::collections::BTreeSet;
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
    pub origin: Origin,
    /// Permission rules for this run alone.
    pub allow: Vec<String>,
    /// What the changes are verified against.
    pub base: Option<String>,
}

/// A run that the user did not ask for keeps quiet, unless it cannot run.
#[derive(Clone, PartialEq)]
pub enum Origin {
    User,
    /// It keeps the marks true.
    Marks,
    /// `fix_on_save`, which ends when the user types on.
    Save {
        failing_before: BTreeSet<TestId>,
        /// What to run next, if these tests show nothing new.
        then: Option<TestId>,
    },
}

impl Order {
    pub fn new(purpose: Purpose, root: &Path, targets: Vec<Target>) -> Self {
        let goal = if purpose == Purpose::UpdateTest { Goal::UpdateTest } else { Goal::FixCode };
        let job = Job { root: root.to_owned(), targets, goal, is_from_editor: true, ..Job::default() };
        Self { purpose, job, origin: Origin::User, allow: Vec::new(), base: None }
    }

    pub fn on_tests(purpose: Purpose, root: &Path, tests: impl IntoIterator<Item = TestId>) -> Self {
        Self::new(purpose, root, tests.into_iter().map(Target::Test).collect())
    }

    pub fn makes_fixes(&self) -> bool {
        matches!(self.purpose, Purpose::Fix | Purpose::UpdateTest)
    }

    pub fn is_asked(&self) -> bool {
        self.origin == Origin::User
    }

    pub fn tests(&self) -> impl Iterator<Item = &TestId> {
        self.targets.iter().filter_map(|target| if let Target::Test(id) = target { Some(id) } else { None })
    }

    pub fn includes(&self, other: &Self) -> bool {
        let holds = |target: &Target| match target {
            Target::Test(id) => self.tests().any(|ours| ours.covers(id)),
            Target::Spelled(_) => self.targets.contains(target),
        };
        // A run that typing would end cannot stand in for one that was asked for.
        let is_as_wide = (self.is_asked() || !other.is_asked()) && (!self.only_newly_broken || other.only_newly_broken);
        let is_same = other.purpose != Purpose::Verify || (&self.folder, &self.base) == (&other.folder, &other.base);
        is_as_wide
            && is_same
            && self.purpose == other.purpose
            && self.root == other.root
            && other.targets.iter().all(holds)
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
            Purpose::Verify => return "Verifying your changes".to_owned(),
        };
        if self.only_newly_broken && self.tests().all(TestId::is_scope) {
            return format!("{verb} the tests that your changes broke");
        }
        format!("{verb} {}", list(self.targets.iter().map(name), 2))
    }
}

pub struct Run {
    pub id: String,
    pub order: Order,
    pub stage: RunStage,
    pub cancel: CancellationToken,
    /// What is left for a second try, if it has fixed only some of its tests.
    pub unfixed: Vec<TestId>,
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
