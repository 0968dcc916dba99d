//! What `tracing.cjs` has told of a run.

use base::{Coverage, Lines, RunReport, TestId};

use super::Node;
use crate::framework::Framework;
use crate::runners::hits::Hit;

#[derive(Default)]
pub struct Traces {
    /// Each with the test that ran them, if that is known.
    pub lines: Vec<(Option<TestId>, Lines)>,
    /// The values at the probed line, each time that it was reached.
    pub hits: Vec<Vec<(String, String)>>,
}

impl Traces {
    pub fn append(&mut self, mut more: Self) {
        self.lines.append(&mut more.lines);
        self.hits.append(&mut more.hits);
    }

    pub fn into_hits(self) -> Vec<Hit> {
        self.hits.into_iter().zip(1..).map(|(values, number)| Hit { number, values }).collect()
    }

    pub fn coverage(&self, report: &RunReport) -> Option<Coverage> {
        let mut coverage = Coverage::default();
        for (test, lines) in &self.lines {
            match test.as_ref().filter(|test| report.results.contains_key(test)) {
                Some(test) => add(coverage.by_test.entry(test.clone()).or_default(), lines),
                None => add(&mut coverage.outside, lines),
            }
        }
        // A test that calls none of the project's code checks what a hook or its suite has computed.
        for (test, _) in report.failures().filter(|(test, _)| !test.is_scope()).take(50) {
            let own = coverage.by_test.entry(test.clone()).or_default();
            if own.keys().all(|file| Node::Builtin.may_hold_tests(file)) {
                add(own, &coverage.outside);
            }
        }
        self.lines.iter().any(|(_, lines)| !lines.is_empty()).then_some(coverage)
    }
}

fn add(all: &mut Lines, more: &Lines) {
    for (file, lines) in more {
        let known = all.entry(file.clone()).or_default();
        known.extend(lines);
        known.sort_unstable();
        known.dedup();
    }
}
