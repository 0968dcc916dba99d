//! What is known about each test. It is kept by test id and never by line, so a mark follows its test through any edit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::SystemTime;

use engine::display::{count, list, one_line};
use engine::{Discovered, RelPath, Suite, TestId};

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
        // A test explorer tells of the test as a whole, which is not one more case of it.
        let cases: Vec<&TestId> =
            self.cases.iter().filter(|case| **case != self.test || self.cases.len() == 1).collect();
        let what = match &cases[..] {
            [only] => short_name(only),
            cases => format!("{} of {}", count(cases.len(), "case"), short_name(&self.test)),
        };
        if self.message.is_empty() { format!("{what} failed") } else { format!("{what} failed: {}", self.message) }
    }
}

/// The tests that the source of one file spells out.
#[derive(Default)]
pub struct Tests {
    pub all: Arc<[Discovered]>,
    pub suite: Option<Suite>,
}

impl Tests {
    /// Finds the innermost test that covers an id, or else the one that the runner has made it from.
    pub fn owners<'a>(&'a self) -> impl Fn(&TestId) -> Option<&'a Discovered> {
        let by_name: HashMap<&str, &Discovered> = self.all.iter().map(|test| (test.name.as_str(), test)).collect();
        move |id| {
            let mut named = (1..=id.name.len()).rev().filter_map(|end| by_name.get(id.name.get(..end)?).copied());
            let covering =
                named.find(|test| test.name == id.name || TestId::new(id.file.clone(), &test.name).covers(id));
            // The line of a class covers all that is in it, and so says less than a test that generates this one.
            if covering.is_some_and(|test| test.name == id.name || test.lines.start() != test.lines.end()) {
                return covering;
            }
            let framework = self.suite.as_ref().filter(|_| !id.is_scope()).map(|suite| suite.framework);
            let sources = self.all.iter().filter(|test| framework.is_some_and(|it| it.generates(&test.name, &id.name)));
            sources.chain(covering).max_by_key(|test| test.name.len())
        }
    }

    /// Those on a line, which is counted from 0. A test that several classes inherit is there once for each.
    pub fn on_line(&self, line: u32) -> Vec<&Discovered> {
        let innermost = self.all.iter().rfind(|test| test.lines.contains(&line.saturating_add(1)));
        self.all.iter().filter(|test| innermost.is_some_and(|it| it.lines == test.lines)).collect()
    }
}

/// Several tests in a few words, with the cases of one test under its name.
pub fn short_names<'a>(tests: impl IntoIterator<Item = &'a TestId>) -> String {
    let mut names: Vec<String> = tests.into_iter().map(short_name).collect();
    if names.len() > 1 {
        names.iter_mut().for_each(|name| name.truncate(name.find('[').filter(|at| *at > 0).unwrap_or(name.len())));
        names.dedup();
    }
    list(names, 2)
}

/// A test as a title names it.
pub fn short_name(test: &TestId) -> String {
    match (test.is_scope(), test.file.is_root()) {
        (true, true) => "all tests".to_owned(),
        (true, false) => one_line(test.file.name(), 100),
        (false, _) => one_line(&test.name, 100),
    }
}
