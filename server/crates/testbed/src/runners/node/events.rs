//! Follows the file of events that our reporters, and the steps of a script, write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use base::display::strip_colours;
use base::{Failure, RelPath, RunReport, TestId, Verdict};
use regex::regex;
use serde::Deserialize;

use super::SEPARATOR;
use super::traces::Traces;
use crate::runners::clock::Clock;
use crate::runners::reading::{failure, record};
use crate::workspace::Shadow;

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    Runner,
    Started { file: PathBuf },
    Loaded { file: PathBuf },
    Progress,
    Test { file: PathBuf, titles: Vec<String>, verdict: Outcome, error: String },
    Ended { file: PathBuf, error: Option<String> },
    Covered { test: Option<Titled>, lines: BTreeMap<PathBuf, Vec<u32>> },
    Hit { values: Vec<(String, String)> },
    Complete,
}

#[derive(Deserialize)]
struct Titled {
    file: PathBuf,
    titles: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Passed,
    Failed,
    Skipped,
}

pub struct Events<'a> {
    shadow: &'a Shadow,
    folder: PathBuf,
    file: File,
    unread: Vec<u8>,
    pub report: RunReport,
    pub started: BTreeSet<RelPath>,
    pub ended: BTreeSet<RelPath>,
    pub traces: Traces,
    /// How many runners have started, and how many of them have got to their end.
    pub runners: [usize; 2],
    /// The steps that are running, and whether a test has failed in each.
    steps: Vec<(Step, bool)>,
    /// The steps that failed although no test in them did.
    pub failed_steps: Vec<Step>,
    /// The status of the last step that failed.
    pub status: Option<i32>,
}

/// A step by its number, and the folder of its script.
pub type Step = (usize, RelPath);

impl<'a> Events<'a> {
    pub fn create(path: &Path, shadow: &'a Shadow, home: &RelPath) -> std::io::Result<Self> {
        File::create(path)?;
        let (folder, file) = (home.under(shadow.tree()), File::open(path)?);
        let (unread, report, started, ended, traces, runners, steps, failed_steps, status) = Default::default();
        Ok(Self { shadow, folder, file, unread, report, started, ended, traces, runners, steps, failed_steps, status })
    }

    /// Takes in the whole lines that have been written since the last call.
    pub fn catch_up(&mut self, clock: &Clock) {
        self.file.read_to_end(&mut self.unread).ok();
        let Some(end) = self.unread.iter().rposition(|byte| *byte == b'\n') else { return };
        let written: Vec<u8> = self.unread.drain(..=end).collect();
        for line in String::from_utf8_lossy(&written).lines() {
            if let Ok(event) = serde_json::from_str(line) {
                clock.testing();
                // Each test is reported as it ends, and once more with its file.
                let known = self.report.results.len();
                self.take(event);
                (known..self.report.results.len()).for_each(|_| clock.tests_ended.add_one());
            } else if self.take_step(line).is_some() && self.runners[0] == self.runners[1] {
                clock.building();
            }
        }
    }

    /// The files whose tests have started and not ended.
    pub fn running(&self) -> Vec<RelPath> {
        self.started.difference(&self.ended).cloned().collect()
    }

    /// A shell writes `NUMBER STATUS FOLDER`, with `-` for the status of a step that begins.
    fn take_step(&mut self, line: &str) -> Option<()> {
        let (number, rest) = line.split_once(' ')?;
        let (status, folder) = rest.split_once(' ')?;
        let step = (number.parse().ok()?, self.shadow.locate(Path::new(folder)).unwrap_or_default());
        let Ok(status) = status.parse::<i32>() else {
            self.steps.push((step, false));
            return Some(());
        };
        let (_, has_failed_test) = self.steps.remove(self.steps.iter().rposition(|(running, _)| *running == step)?);
        if status != 0 {
            self.status = Some(status);
            if !has_failed_test && !self.running().iter().any(|file| file.is_within(&step.1)) {
                self.failed_steps.push(step);
            }
        }
        Some(())
    }

    fn record(&mut self, id: TestId, verdict: Verdict) {
        for ((_, folder), has_failed_test) in &mut self.steps {
            *has_failed_test |= verdict.failure().is_some() && id.file.is_within(folder);
        }
        record(&mut self.report, id, verdict);
    }

    fn take(&mut self, event: Event) -> Option<()> {
        let shadow = self.shadow;
        match event {
            Event::Progress => {}
            Event::Runner => self.runners[0] += 1,
            Event::Complete => self.runners[1] += 1,
            Event::Started { file } => {
                self.ended.remove(&shadow.locate(&file)?);
                self.started.insert(shadow.locate(&file)?);
            }
            Event::Loaded { file } => _ = self.started.remove(&shadow.locate(&file)?),
            Event::Covered { test, lines } => {
                let test = test.and_then(|it| Some(TestId::new(shadow.locate(&it.file)?, it.titles.join(SEPARATOR))));
                let lines = lines.into_iter().filter_map(|(file, lines)| Some((shadow.locate(&file)?, lines)));
                self.traces.lines.push((test, lines.collect()));
            }
            Event::Hit { values } => self.traces.hits.push(values),
            Event::Test { file, titles, verdict, error } => {
                let verdict = match verdict {
                    Outcome::Passed => Verdict::Passed,
                    Outcome::Skipped => Verdict::Skipped("it is skipped, or expected to fail".to_owned()),
                    Outcome::Failed => self.failed(&error),
                };
                self.record(TestId::new(shadow.locate(&file)?, titles.join(SEPARATOR)), verdict);
            }
            Event::Ended { file, error } => {
                let file = shadow.locate(&file)?;
                if let Some(verdict) = error.map(|error| self.failed(&error)) {
                    self.record(TestId::all_in(file.clone()), verdict);
                }
                self.ended.insert(file);
            }
        }
        Some(())
    }

    pub fn failed(&self, error: &str) -> Verdict {
        let foreign_frame = regex!(r"(?m)^\s+at .*(node_modules/|node:|<anonymous>\)).*$\n?");
        let error = strip_colours(error);
        let detail = foreign_frame.replace_all(&error, "");
        let stated =
            regex!(r"\n\s+at ").split(&detail).next().unwrap_or_default().replace("● Test suite failed to run", "");
        // Jest opens a syntax error with a page of general advice.
        let stated = stated.rsplit("\n    Details:\n").next().unwrap_or_default();
        let found = failure(self.shadow, &self.folder, stated, &detail);
        Verdict::Failed(Failure { setup: self.missing_package(&error), ..found })
    }

    /// An import of a package that the manifest lists and that is not installed. Any other may be a slip in the code.
    fn missing_package(&self, error: &str) -> Option<String> {
        let missing = regex!(
            r#"(?:Cannot find (?:module|package)|Failed to (?:resolve import|load url)) ['"]?((?:@[\w.-]+/)?\w[\w.-]*)"#
        );
        let name = missing.captures(error)?.get(1)?.as_str();
        let is_listed = |folder: &Path| {
            let manifest = super::project::manifest(folder);
            ["dependencies", "devDependencies"].iter().any(|kind| !manifest[kind][name].is_null())
        };
        let is_installed = |folder: &Path| folder.join("node_modules").join(name).exists();
        (self.folder.ancestors().any(is_listed) && !self.folder.ancestors().any(is_installed))
            .then(|| format!("the package `{name}` is not installed; run `npm install` (or `pnpm install`, `yarn`)"))
    }
}
