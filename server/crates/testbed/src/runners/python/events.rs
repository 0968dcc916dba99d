//! Follows the events of one driver process while it runs, and makes a report of them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Instant;

use base::display::clip;
use base::{End, Failure, Frame, RelPath, RunReport, TestId, Verdict};
use regex::regex;

use super::protocol::Event;
use crate::launcher::{Counter, Launcher};
use crate::runners::hits::Hit;
use crate::workspace::Shadow;

pub struct Events<'a> {
    shadow: &'a Shadow,
    tests_ended: &'a Counter,
    events: BufReader<File>,
    unfinished_line: Vec<u8>,
    pub report: &'a mut RunReport,
    pub last_event: Instant,
    pub told: Told,
}

/// What one process has told, beyond its verdicts.
#[derive(Default)]
pub struct Told {
    /// The test that is running, or the file that is being imported.
    pub running: Option<TestId>,
    pub budget_started: Option<Instant>,
    pub has_listed: bool,
    pub has_ended: bool,
    pub has_succeeded: bool,
    pub has_other_failure: bool,
    /// Something could not be collected that would be with the start folder on `sys.path`.
    pub needs_start_folder: bool,
    pub hits: Vec<Hit>,
    pub skipped_subtests: HashMap<TestId, usize>,
    /// Files that were imported from the user's project, and not from the shadow.
    pub leaks: Vec<RelPath>,
}

impl<'a> Events<'a> {
    pub fn new(launcher: &'a Launcher, events: File, report: &'a mut RunReport) -> Self {
        let (Launcher { shadow, tests_ended, .. }, events) = (launcher, BufReader::new(events));
        let (unfinished_line, told) = Default::default();
        Self { shadow, tests_ended, events, unfinished_line, report, last_event: Instant::now(), told }
    }

    pub fn catch_up(&mut self) {
        while self.events.read_until(b'\n', &mut self.unfinished_line).is_ok() && self.unfinished_line.ends_with(b"\n")
        {
            if let Ok(event) = serde_json::from_slice(&std::mem::take(&mut self.unfinished_line)) {
                self.last_event = Instant::now();
                self.record(event);
            }
        }
    }

    fn record(&mut self, event: Event) {
        match event {
            Event::Loading { test } | Event::Started { test } => self.told.running = Some(test),
            Event::Loaded => self.told.running = None,
            Event::Imported { lines } => {
                for (file, lines) in lines {
                    let known = self.report.coverage.get_or_insert_default().outside.entry(file).or_default();
                    known.extend(lines);
                    known.sort_unstable();
                    known.dedup();
                }
            }
            Event::Listed { tests } => (self.told.has_listed, self.report.listed) = (true, tests),
            Event::Covered { test, lines } => {
                self.report.coverage.get_or_insert_default().by_test.insert(test, lines);
            }
            Event::Passed { test } => self.settle(test, Verdict::Passed),
            Event::Skipped { test, reason } => self.settle(test, Verdict::Skipped(self.hide(&reason))),
            Event::Failed { test, message, detail, mut frames, setup } => {
                for (_, value) in frames.iter_mut().flat_map(|frame| &mut frame.locals) {
                    *value = self.hide(value);
                }
                let failure = Failure { message: self.hide(&message), detail: self.hide(&detail), frames, setup };
                self.settle(test, Verdict::Failed(failure));
            }
            Event::SkippedSubtest { test } => *self.told.skipped_subtests.entry(test).or_default() += 1,
            Event::Hit(hit) => self.told.hits.push(hit),
            Event::BudgetStarted => self.told.budget_started = Some(Instant::now()),
            Event::BudgetSpent => self.report.end = End::OutOfBudget,
            Event::Stopped { why } => self.report.end = End::Crashed(why),
            Event::OtherFailure => self.told.has_other_failure = true,
            Event::NeedsStartFolder => self.told.needs_start_folder = true,
            Event::Ended { leaks, status } => {
                (self.told.has_ended, self.told.has_succeeded) = (true, status == 0);
                self.told.leaks = leaks;
            }
        }
    }

    fn hide(&self, text: &str) -> String {
        self.shadow.hide(text)
    }

    /// A failure stands, whatever is reported for the same id later.
    fn settle(&mut self, test: TestId, verdict: Verdict) {
        self.tests_ended.add_one();
        self.told.running.take_if(|running| *running == test);
        if self.report.results.get(&test).is_none_or(|earlier| earlier.failure().is_none()) {
            self.report.results.insert(test, verdict);
        }
    }

    /// The process ended before its time. `how` completes a sentence about it.
    pub fn crashed(&mut self, how: &str, output: &str) {
        self.report.end = End::Crashed(format!("the test process {how}"));
        let Some(test) = self.told.running.clone() else { return };
        let message = if test.is_scope() {
            format!("did not run: the test process {how} while importing the tests")
        } else {
            format!("did not run to its end: the test process {how}")
        };
        let (frames, output) = (self.fault_frames(output), self.hide(output));
        let detail = output.lines().filter(|line| !regex::regex!(r"(-packages|_testmend)[/\\]").is_match(line));
        let detail = clip(&detail.collect::<Vec<_>>().join("\n"), 2000).into_owned();
        self.settle(test, Verdict::Failed(Failure { message, detail, frames, setup: None }));
    }

    /// The stack that Python's fault handler prints, innermost first, when the interpreter itself dies.
    fn fault_frames(&self, output: &str) -> Vec<Frame> {
        let frame = regex!(r#"(?m)^  File "(.+)", line (\d+) in (.+)$"#);
        let frames = frame.captures_iter(output).filter_map(|found| {
            let file = self.shadow.locate(Path::new(&found[1]))?;
            Some(Frame { file, line: found[2].parse().ok()?, function: found[3].to_owned(), locals: Vec::new() })
        });
        let mut frames: Vec<_> = frames.take(12).collect();
        frames.reverse();
        frames
    }
}
