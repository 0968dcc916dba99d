//! What a trial is asked to do, and what came of it.

use std::collections::BTreeMap;

use base::{Failure, TestId, Verdict};
use testbed::Steps;

use crate::candidate::{Candidate, Change};

pub struct Job<'a> {
    pub candidate: &'a Candidate,
    /// Each test, and whether the rest is pointless once it has failed.
    pub tests: Vec<(&'a TestId, bool)>,
    /// Record what the functions of these changes do.
    pub watch: Vec<&'a Change>,
    /// Call them with further arguments too.
    pub probe: bool,
}

impl<'a> Job<'a> {
    pub fn new(candidate: &'a Candidate, tests: Vec<(&'a TestId, bool)>) -> Self {
        Self { candidate, tests, watch: Vec::new(), probe: false }
    }
}

#[derive(Clone, Default)]
pub struct Outcome {
    /// A test that did not run is missing.
    pub verdicts: BTreeMap<TestId, Verdict>,
    /// The attributes of an object that lacked the one asked for.
    pub names: Vec<String>,
    pub steps: Steps,
    /// Checksums of what the watched functions gave. Empty if they could not be watched.
    pub values: BTreeMap<String, u32>,
    /// It was not tried, and has to be in a fresh process.
    pub needs_import: bool,
    /// A failure may be due to a tight time limit, or to another candidate in the same fork.
    pub is_doubtful: bool,
}

impl Outcome {
    pub fn passed(&self, test: &TestId) -> bool {
        self.verdicts.get(test).is_some_and(Verdict::passed)
    }

    pub fn failure(&self, test: &TestId) -> Option<&Failure> {
        self.verdicts.get(test)?.failure()
    }
}
