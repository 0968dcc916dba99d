//! What `verify` found. The doc comments of the serialized fields are the published schema's descriptions.

use schemars::JsonSchema;
use serde::Serialize;

use crate::display::{count, one_line, plain};
use crate::test_id::TestId;

/// Of each kind, in the summary.
const MOST_LISTED: usize = 10;

/// What a change has done to the tests.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Verification {
    pub verdict: Ruling,
    /// The verdict in its first line. Below it are the reasons, and what else the reader should know.
    pub summary: String,
    /// The project's own command, as it ran on the changes. Empty if none did.
    pub command: String,
    pub tests: Lists,
    /// What the summary is made from, offences first.
    #[serde(skip)]
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub passing: Vec<TestId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    /// No test is broken or weakened, and no added test fails.
    Verified,
    /// A test is broken, or weakened without `edit_tests`, or an added test fails.
    Rejected,
    /// The changes could not be judged.
    #[default]
    Error,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Lists {
    /// They failed at the base, and pass now.
    pub fixed: Vec<String>,
    /// They did not fail at the base, and fail now. A folder stands for a step of its command that is no test.
    pub broken: Vec<String>,
    /// They were removed or are newly skipped, or their old text fails on the new code.
    pub weakened: Vec<String>,
    /// The base does not have them. One that was only renamed or moved is not among them.
    pub added: Vec<String>,
    /// They failed at the base, and still do.
    pub still_failing: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub test: TestId,
    pub kind: Kind,
    /// A few lines at most. Empty where the kind says it all.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Broken,
    AddedAndFailing,
    Weakened,
    WeakenedAsAllowed,
    StillFailing,
    Fixed,
    AddedAndPassingBefore,
    Added,
}

impl Kind {
    pub fn is_offence(self) -> bool {
        self <= Self::Weakened
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Broken => "Broken",
            Self::AddedAndFailing => "Added, and failing",
            Self::Weakened => "Weakened",
            Self::WeakenedAsAllowed => "Weakened, as allowed",
            Self::StillFailing => "Still failing",
            Self::Fixed => "Fixed",
            Self::AddedAndPassingBefore => "Added, but also passing on the old code",
            Self::Added => "Added",
        }
    }
}

impl Finding {
    pub fn new(test: &TestId, kind: Kind, reason: impl Into<String>) -> Self {
        Self { test: test.clone(), kind, reason: reason.into() }
    }

    /// The test and the reason, on one line.
    pub fn brief(&self) -> String {
        let test = one_line(&self.test.to_string(), 300);
        if self.reason.is_empty() { test } else { format!("{test}: {}", one_line(&self.reason, 300)) }
    }
}

impl Verification {
    /// `setting` completes the first line, with what was compared and how.
    pub fn new(mut findings: Vec<Finding>, warnings: Vec<String>, command: String, setting: &str) -> Self {
        findings.sort_by(|left, right| (left.kind, &left.test).cmp(&(right.kind, &right.test)));
        let ids = |kinds: &[Kind]| {
            let of_kinds = findings.iter().filter(|finding| kinds.contains(&finding.kind));
            let tests: std::collections::BTreeSet<_> = of_kinds.map(|finding| &finding.test).collect();
            Vec::from_iter(tests.into_iter().map(TestId::to_string))
        };
        let tests = Lists {
            fixed: ids(&[Kind::Fixed]),
            broken: ids(&[Kind::Broken]),
            weakened: ids(&[Kind::Weakened, Kind::WeakenedAsAllowed]),
            added: ids(&[Kind::AddedAndFailing, Kind::AddedAndPassingBefore, Kind::Added]),
            still_failing: ids(&[Kind::StillFailing]),
        };
        let amounts = [
            (tests.broken.len(), "broken"),
            (ids(&[Kind::AddedAndFailing]).len(), "added and failing"),
            (tests.weakened.len(), "weakened"),
            (tests.fixed.len(), "fixed"),
            (ids(&[Kind::AddedAndPassingBefore, Kind::Added]).len(), "added"),
            (tests.still_failing.len(), "still failing"),
        ];
        let amounts = amounts.iter().filter(|(amount, _)| *amount > 0);
        let amounts = Vec::from_iter(amounts.map(|(amount, what)| format!("{} {what}", count(*amount, "test"))));
        let amounts = if amounts.is_empty() { "no test is broken or weakened".to_owned() } else { amounts.join(", ") };
        let (verdict, word) = match findings.iter().any(|finding| finding.kind.is_offence()) {
            true => (Ruling::Rejected, "Rejected"),
            false => (Ruling::Verified, "Verified"),
        };
        let mut summary = format!("{word}: {amounts}. {}", one_line(setting, 500));
        summary += &listing(&findings, MOST_LISTED);
        summary.extend(warnings.iter().map(|warning| format!("\nWarning: {}", one_line(warning, 600))));
        Self { verdict, summary, command, tests, findings, warnings, passing: Vec::new() }
    }

    pub fn error(why: &str) -> Self {
        Self { summary: plain(why).trim_end().replace('\n', "\n  "), ..Self::default() }
    }

    pub fn headline(&self) -> &str {
        self.summary.lines().next().unwrap_or_default()
    }

    pub fn exit_status(&self) -> u8 {
        match self.verdict {
            Ruling::Verified => 0,
            Ruling::Rejected => 1,
            Ruling::Error => 2,
        }
    }
}

/// Sorted findings under their titles. Each line starts with a line end, and what a test wrote is indented.
pub fn listing(findings: &[Finding], most: usize) -> String {
    let mut text = String::new();
    for alike in findings.chunk_by(|left, right| left.kind == right.kind) {
        text += &format!("\n{}:", alike[0].kind.title());
        text.extend(alike.iter().take(most).map(|finding| format!("\n  {}", finding.brief())));
        if alike.len() > most {
            text += &format!("\n  and {} more", alike.len() - most);
        }
    }
    text
}
