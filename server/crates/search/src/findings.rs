//! What a search found and how far it can be trusted, and the same as text.

use std::fmt;
use std::time::Duration;

use base::Patch;
use base::display::{count, list, one_line};
use evidence::Suspect;
use oracle::Proposal;
use serde::Serialize;

use crate::candidate::{Candidate, Change};
use crate::doubts;
use crate::edit::{Edit, Family, apply, line_end, line_start};
use crate::problem::Problem;
use crate::survivor::Survivor;

const MOST_SHOWN: usize = 4;

#[derive(Default)]
pub struct Findings {
    /// Best first.
    pub fixes: Vec<Fix>,
    /// The best is a fix, and not only a lead.
    pub is_credible: bool,
    /// An edit got as far as a connection, which it was denied.
    pub lacks_connection: bool,
    /// The user did not allow one then.
    pub was_denied_connection: bool,
    /// Empty unless it has no fix.
    pub suspects: String,
    pub(crate) tried: usize,
    pub(crate) elapsed: Duration,
    pub(crate) ran_out: bool,
    /// The search ended before it had seen all of the suite.
    pub is_early: bool,
}

#[derive(Clone)]
pub struct Fix {
    /// On top of the problem's base.
    pub patch: Patch,
    pub warnings: Vec<String>,
    /// The place where it takes back a change of the user's, if it does.
    pub takes_back: Option<String>,
    pub title: String,
    /// The score, and what the tests add to it.
    grounds: String,
    pub calls: Vec<Replacement>,
}

/// The arguments of an `edit` call. `old` occurs once in the file.
#[derive(Clone, Serialize)]
pub struct Replacement {
    pub path: String,
    pub old: String,
    pub new: String,
}

impl Findings {
    /// `survivors` are ranked, and differ from the first.
    pub(super) fn new(problem: &Problem<'_>, survivors: &[Survivor]) -> Self {
        let fix = |survivor: &Survivor| {
            let Survivor { candidate, mends, .. } = survivor;
            let titles: Vec<_> = candidate.changes.iter().map(title).collect();
            let is_rename = candidate.changes.iter().all(|change| change.edit.family == Family::Rename);
            Some(Fix {
                patch: candidate.patch(problem.testbed.shadow(), problem.base)?.since(problem.base),
                warnings: doubts::about(survivor, survivors, problem).iter().map(|it| format!("It {it}.")).collect(),
                takes_back: candidate
                    .changes
                    .iter()
                    .find(|change| change.edit.family == Family::Recent)
                    .map(|change| format!("{}:{}", change.file.path, change.edit.line)),
                title: titles[..if is_rename { 1 } else { titles.len() }].join(", and "),
                grounds: format!(
                    "score {:.3}; it also mends {}",
                    survivor.score(),
                    count(mends.len(), "other failing test"),
                ),
                calls: replacements(candidate),
            })
        };
        let fixes: Vec<_> = survivors.iter().filter_map(fix).take(MOST_SHOWN).collect();
        Self {
            is_credible: fixes.first().is_some_and(|best| best.warnings.is_empty()),
            fixes,
            lacks_connection: survivors.first().is_some_and(|best| best.lacks_connection),
            ..Self::default()
        }
    }

    pub fn name_suspects(&mut self, suspects: &[Suspect]) {
        let named = suspects.iter().take(3).map(|it| format!("{} ({}:{})", it.name, it.file, it.lines.start()));
        self.suspects = if suspects.is_empty() { String::new() } else { format!(" Most suspect: {}.", list(named, 3)) };
    }

    /// The first sentences of the text.
    pub fn effort(&self) -> String {
        let denied = if self.was_denied_connection { "Some edits needed a connection, which was denied. " } else { "" };
        let limit = if self.ran_out { ", until time ran out" } else { "" };
        format!("{denied}Tried {} in {:.1} s{limit}.", count(self.tried, "small edit"), self.elapsed.as_secs_f64())
    }
}

impl Fix {
    /// What the judge is told of a patch that holds this edit.
    pub fn describe(&self, proposal: &mut Proposal, base: &Patch) {
        if self.patch == proposal.patch.since(base) {
            (proposal.has_passed_targets, proposal.takes_back) = (true, self.takes_back.clone());
        }
        proposal.warnings.retain(|warning| !self.warnings.contains(warning));
        proposal.warnings.extend(self.warnings.iter().cloned());
        proposal.origin = Some("Found by search.");
    }
}

fn title(change: &Change) -> String {
    format!("{} at {}:{}", change.edit.family, change.file.path, change.edit.line)
}

fn replacements(candidate: &Candidate) -> Vec<Replacement> {
    let mut calls = Vec::new();
    for (file, mut edits) in candidate.by_file() {
        // From the bottom up, so that each leaves the places of the others as they are.
        edits.sort_by_key(|edit| std::cmp::Reverse(edit.range.start));
        let mut text = file.text.clone();
        for edit in edits {
            let (old, new) = in_context(&text, edit);
            calls.push(Replacement { path: file.path.to_string(), old, new });
            text = apply(&text, 0..text.len(), [edit]);
        }
    }
    calls
}

/// The edited lines before and after, with as many neighbours as it takes to make both unique.
fn in_context(source: &str, edit: &Edit) -> (String, String) {
    let edited = apply(source, 0..source.len(), [edit]);
    let is_unique = |text: &str, part: &str| !part.trim().is_empty() && text.find(part) == text.rfind(part);
    let mut span = line_start(source, edit.range.start)..line_end(source, edit.range.end);
    loop {
        let (old, new) = (source[span.clone()].to_owned(), apply(source, span.clone(), [edit]));
        if (is_unique(source, &old) && is_unique(&edited, &new)) || span == (0..source.len()) {
            return (old, new);
        }
        let next = source[span.end..].find('\n').map_or(source.len(), |end| line_end(source, span.end + end + 1));
        span = line_start(source, span.start.saturating_sub(1))..next;
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ", self.effort())?;
        match self.fixes.len() {
            0 => write!(out, "None makes the tests pass.")?,
            1 => write!(out, "One makes the tests pass; it is not applied yet.")?,
            several => write!(out, "{several} make the tests pass, best first; none is applied yet.")?,
        }
        if !self.is_credible && !self.fixes.is_empty() {
            write!(out, " The tests pin none of them down.")?;
        }
        if self.is_credible && self.is_early {
            write!(out, " Only a part of the suite has run so far.")?;
        }
        write!(out, "{}", self.suspects)?;
        for (fix, number) in self.fixes.iter().zip(1..) {
            write!(out, "\n{number}. {}\n   {}", one_line(&fix.title, 400), fix.grounds)?;
            for call in &fix.calls {
                write!(out, "\n   edit {}", serde_json::to_string(call).map_err(|_| fmt::Error)?)?;
            }
            fix.warnings.iter().try_for_each(|warning| write!(out, "\n   warning: {warning}"))?;
        }
        Ok(())
    }
}
