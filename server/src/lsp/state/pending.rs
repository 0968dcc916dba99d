//! The verified fixes of a run, and what has become of each.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use engine::{Fix, Fixes, Patch, ProjectState, TestId};

use super::verdicts::Failed;
use crate::lsp::extensions::Preview;

pub struct Pending {
    pub run: String,
    pub root: PathBuf,
    /// As the run made them. What is shown is merged anew onto what the files hold at that moment.
    pub fixes: Arc<Fixes>,
    pub stages: Vec<FixStage>,
    /// The latest proof for some of them, by their numbers.
    pub proved: Option<(Vec<usize>, Fix)>,
    /// Held while they are proved again.
    pub proving: Arc<tokio::sync::Mutex<Option<Refuted>>>,
    /// They are to be applied without a question, so they are not drawn.
    pub is_automatic: bool,
    /// What the client was last sent, or would have been if it drew previews.
    pub preview: Preview,
    pub told_of_overlap: BTreeSet<usize>,
}

/// The last fixes that did not hold, by their numbers, with the state of the project then and the reason.
type Refuted = (Vec<usize>, ProjectState, String);

#[derive(Clone, Copy, PartialEq)]
pub enum FixStage {
    Offered,
    Verifying,
    /// The edit is with the client, so the buffers may hold any part of it.
    Sent,
    Applied,
    Discarded,
}

/// Some fixes of one run.
#[derive(Clone, PartialEq)]
pub struct Choice {
    pub run: String,
    pub root: PathBuf,
    /// Sorted, and never empty.
    pub numbers: Vec<usize>,
}

pub struct Applied {
    pub choice: Choice,
    pub patch: Arc<Patch>,
    /// The marks that it took away.
    pub failures: Vec<(TestId, Failed)>,
    /// Until the files have been seen to hold it, their lacking it says nothing.
    pub was_seen: bool,
}

impl Pending {
    pub fn new(run: &str, root: PathBuf, fixes: Fixes) -> Self {
        Self {
            run: run.to_owned(),
            root,
            stages: vec![FixStage::Offered; fixes.each.len()],
            fixes: Arc::new(fixes),
            proved: None,
            proving: Arc::default(),
            is_automatic: false,
            preview: Preview { run: run.to_owned(), ..Preview::default() },
            told_of_overlap: BTreeSet::new(),
        }
    }

    /// Each fix that is neither applied nor discarded, with its number.
    pub fn waiting(&self) -> impl Iterator<Item = (usize, &Fix)> {
        let waits = |number: &usize| !matches!(self.stages[number - 1], FixStage::Applied | FixStage::Discarded);
        (1..).zip(&self.fixes.each).filter(move |(number, _)| waits(number))
    }

    pub fn are_at(&self, numbers: &[usize], stage: FixStage) -> bool {
        numbers.iter().all(|number| self.stages[number - 1] == stage)
    }

    pub fn choice(&self, numbers: Vec<usize>) -> Choice {
        Choice { run: self.run.clone(), root: self.root.clone(), numbers }
    }

    pub fn tests(&self, numbers: &[usize]) -> Vec<TestId> {
        numbers.iter().flat_map(|number| self.fixes.each[number - 1].tests.clone()).collect()
    }
}
