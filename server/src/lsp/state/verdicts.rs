//! What is known about each test. It is kept by test id and never by line, so a mark follows its test through any edit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::time::SystemTime;

use engine::display::{count, one_line};
use engine::{Discovered, RelPath, TestId};

use crate::lsp::documents::Document;

#[derive(Default)]
pub struct Verdicts {
    pub failed: BTreeMap<TestId, Failed>,
    pub passed: BTreeMap<TestId, SystemTime>,
}

pub struct Failed {
    pub at: SystemTime,
    pub message: String,
    pub site: Option<Site>,
    /// Where to mark a test that the source does not spell out, such as a generated or an inherited one.
    pub fallback_line: Option<u32>,
}

/// The line where a test failed, known by its text too, so that it is found again after typing has moved it.
pub struct Site {
    pub file: RelPath,
    pub line: u32,
    pub text: String,
}

impl Site {
    pub fn line_in(&self, document: &Document) -> u32 {
        let near = (0..500).flat_map(|distance| [self.line + distance, self.line.saturating_sub(distance)]);
        near.into_iter().find(|line| document.line(*line).as_ref() == Some(&self.text)).unwrap_or(self.line)
    }
}

impl Verdicts {
    /// When this test, or any case of it, last passed.
    pub fn passed_at(&self, test: &TestId) -> Option<SystemTime> {
        let candidates = self.passed.range(test..);
        let mut alike = candidates.take_while(|(id, _)| id.file == test.file && id.name.starts_with(&test.name));
        alike.find(|(id, _)| test.covers(id)).map(|(_, at)| *at)
    }

    pub fn failing_files(&self) -> BTreeSet<RelPath> {
        self.failed.keys().map(|id| id.file.clone()).collect()
    }

    pub fn forget(&mut self, scope: &TestId, before: SystemTime) {
        self.failed.retain(|id, failed| failed.at >= before || !scope.covers(id));
    }

    pub fn is_known_after(&self, id: &TestId, time: SystemTime) -> bool {
        self.failed.get(id).map(|failed| &failed.at).or(self.passed.get(id)).is_some_and(|at| *at > time)
    }
}

/// A test in the source with the failures that belong to it. Lines are counted from 0.
pub struct Mark {
    pub test: TestId,
    pub line: u32,
    pub lines: RangeInclusive<u32>,
    pub cases: Vec<TestId>,
    pub message: String,
}

impl Mark {
    pub fn headline(&self) -> String {
        let what = match &self.cases[..] {
            [only] => short_name(only),
            cases => format!("{} of {}", count(cases.len(), "case"), short_name(&self.test)),
        };
        if self.message.is_empty() { format!("{what} failed") } else { format!("{what} failed: {}", self.message) }
    }
}

/// Finds the innermost discovered test that covers an id.
pub struct Owners<'a>(HashMap<&'a str, &'a Discovered>);

impl<'a> Owners<'a> {
    pub fn new(tests: &'a [Discovered]) -> Self {
        Self(tests.iter().map(|test| (test.name.as_str(), test)).collect())
    }

    pub fn of(&self, id: &TestId) -> Option<&'a Discovered> {
        let mut named = (1..=id.name.len()).rev().filter_map(|end| self.0.get(id.name.get(..end)?).copied());
        named.find(|test| test.name == id.name || TestId::new(id.file.clone(), &test.name).covers(id))
    }
}

/// A test as a title names it.
pub fn short_name(test: &TestId) -> String {
    match (test.is_scope(), test.file.is_root()) {
        (true, true) => "all tests".to_owned(),
        (true, false) => one_line(test.file.name(), 100),
        (false, _) => one_line(&test.name, 100),
    }
}
