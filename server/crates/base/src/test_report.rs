//! What a run of tests showed, in terms that name no language.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::display::clip;
use crate::path::RelPath;
use crate::test_id::TestId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Passed,
    Failed(Failure),
    /// Skipped or expected to fail, with the reason. It is never a pass.
    Skipped(String),
}

impl Verdict {
    pub fn passed(&self) -> bool {
        *self == Self::Passed
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Failed(failure) = self { Some(failure) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The exception or assertion with expected and actual values, or the compiler's first error. A few lines.
    pub message: String,
    /// The runner's whole account and what the test printed, capped.
    pub detail: String,
    /// The places in the project that led to the failure, outermost first.
    pub frames: Vec<Frame>,
    /// Set when no edit can mend it, as with a missing package. It names the cause and the next step.
    pub setup: Option<String>,
}

impl Failure {
    pub fn new(message: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { message: message.into(), detail: detail.into(), ..Self::default() }
    }

    /// The type of the exception. It is empty for a check that failed, and where the runner names no type.
    pub fn kind(&self) -> &str {
        let first = self.message.split([':', ' ', '\n']).next().unwrap_or_default();
        let is_thrown = ["Error", "Exception", "panic"].iter().any(|end| first.ends_with(end));
        if is_thrown && first != "AssertionError" { first.rsplit('.').next().unwrap_or(first) } else { "" }
    }

    /// Whether both are the same exception with the same words. Two checks that fail alike need not share a cause.
    pub fn has_error_of(&self, other: &Self) -> bool {
        !self.kind().is_empty() && self.message.lines().next() == other.message.lines().next()
    }

    pub fn names_what_is_missing(&self) -> bool {
        let missing = regex::regex!(
            r"^(Import|ModuleNotFound|Name|Reference)Error|module '.*' has no attribute|is not a function|no.* export"
        );
        missing.is_match(self.message.lines().next().unwrap_or_default())
    }

    pub fn ends_where(&self, other: &Self) -> bool {
        let place = |failure: &Self| failure.frames.last().map(|frame| (frame.file.clone(), frame.line));
        place(self) == place(other)
    }

    /// Whether it shows the error that confined code gets for a connection.
    pub fn lacks_a_connection(&self) -> bool {
        [&self.message, &self.detail].iter().any(|text| text.contains("etwork is down") || text.contains("ENETDOWN"))
    }

    /// A message can hold an address or a time, and an edit can move a line, so it is enough that one is the same.
    pub fn is_like(&self, other: &Self) -> bool {
        let kind = |failure: &Self| failure.message.split([':', ' ']).next().map(str::to_owned);
        self.message == other.message || (self.ends_where(other) && kind(self) == kind(other))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub file: RelPath,
    /// Counted from 1.
    pub line: u32,
    pub function: String,
    /// Names with their printed values.
    pub locals: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum End {
    #[default]
    Complete,
    /// Stopped at the request's budget. The test that was running has no result.
    OutOfBudget,
    /// The process died, exited early or was stopped; this says how. The test that was running has failed.
    Crashed(String),
}

/// Lines that ran, counted from 1 and sorted, for each file of the project.
pub type Lines = BTreeMap<RelPath, Vec<u32>>;

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// A runner that cannot tell tests apart gives one entry for a file or folder.
    pub by_test: BTreeMap<TestId, Lines>,
    /// What ran outside any test, such as at import.
    pub outside: Lines,
}

#[derive(Clone, Debug, Default)]
pub struct RunReport {
    /// Each test's own verdict. A file or folder that could not be imported or compiled fails under its own id.
    pub results: BTreeMap<TestId, Verdict>,
    /// Every test that the selection holds, run or not, if the runner can tell. Tests to skip are listed too.
    pub listed: Vec<TestId>,
    pub end: End,
    /// What the process printed, capped.
    pub output: String,
    pub coverage: Option<Coverage>,
    pub elapsed: Duration,
    pub old_builds: Vec<OldBuild>,
}

impl RunReport {
    pub fn is_out_of_budget(&self) -> bool {
        self.end == End::OutOfBudget
    }

    /// Whether any result is about this test, or about the file or folder that holds it.
    pub fn answers_for(&self, id: &TestId) -> bool {
        self.results.contains_key(id) || self.results.keys().any(|it| id.covers(it) || (it.is_scope() && it.covers(id)))
    }

    /// Whether `result` is one of those that `id` is judged by. A name can start with that of a test beside it, as
    /// `GET /orders/7` does, so a test with a result of its own stands for no other.
    pub fn stands_for(&self, id: &TestId, result: &TestId) -> bool {
        id == result || (id.covers(result) && (id.is_scope() || !self.results.contains_key(id)))
    }

    pub fn failures(&self) -> impl Iterator<Item = (&TestId, &Failure)> {
        self.results.iter().filter_map(|(id, verdict)| Some((id, verdict.failure()?)))
    }

    pub fn passed(&self) -> impl Iterator<Item = &TestId> {
        self.results.iter().filter(|(_, verdict)| verdict.passed()).map(|(id, _)| id)
    }

    /// The verdict on a test, or on all that an id covers. What did not run has failed.
    pub fn outcome(&self, id: &TestId) -> Verdict {
        if let Some(verdict) = self.results.get(id) {
            return verdict.clone();
        }
        let related = |other: &TestId| id.covers(other) || (other.is_scope() && other.covers(id));
        if let Some((_, failure)) = self.failures().find(|(other, _)| related(other)) {
            return Verdict::Failed(failure.clone());
        }
        if self.end == End::Complete {
            // A file or folder passes as a whole only where an exit status is all there is to know.
            if self.passed().any(related) {
                return Verdict::Passed;
            }
            if let Some((_, skipped)) = self.results.iter().find(|(other, verdict)| related(other) && !verdict.passed())
            {
                return skipped.clone();
            }
        }
        let why = match &self.end {
            End::Complete => "the runner reported no result for it",
            End::OutOfBudget => "time ran out first",
            End::Crashed(how) => how,
        };
        Verdict::Failed(Failure::new(format!("did not run: {why}"), clip(&self.output, 4000)))
    }
}

/// A changed file, and a build of it from before the change that a run has loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OldBuild {
    pub source: RelPath,
    pub built: RelPath,
    pub package: RelPath,
}

/// The verdict on each single test that `tests` cover. An id that covers no result has one of its own.
pub fn verdicts(report: &RunReport, tests: &[TestId]) -> Vec<(TestId, Verdict)> {
    let mut found = std::collections::BTreeMap::new();
    for asked in tests {
        let covered: Vec<_> = report.results.iter().filter(|(id, _)| report.stands_for(asked, id)).collect();
        let crashed_unseen = matches!(report.end, End::Crashed(_))
            && !report.results.contains_key(asked)
            && report.failures().next().is_none();
        if covered.is_empty() || crashed_unseen {
            found.insert(asked.clone(), report.outcome(asked));
        }
        found.extend(covered.into_iter().map(|(id, verdict)| (id.clone(), verdict.clone())));
    }
    found.into_iter().collect()
}

/// Why a test has not passed in a report, if it has not.
pub fn shortfall(report: &RunReport, id: &TestId) -> Option<(TestId, Failure)> {
    let failure = match report.outcome(id) {
        Verdict::Passed => return None,
        Verdict::Failed(failure) => failure,
        Verdict::Skipped(reason) => {
            Failure::new(format!("did not run: it was skipped or marked to fail, which is no pass ({reason})"), "")
        }
    };
    Some((id.clone(), failure))
}
