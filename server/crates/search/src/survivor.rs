//! An edit that passes, with what speaks for it and against it.

use std::collections::BTreeSet;

use base::TestId;

use crate::candidate::{Candidate, Change};
use crate::edit::{Edit, Family};
use crate::families::ALIKE;

/// The score that an edit needs. Of many edits some pass by chance, so it rises with the lines that a target runs.
/// To mend many tests does not lower it: they often fail in the same way, and so fall for the same wrong edit.
pub fn bar(lines_run: usize) -> f64 {
    const IN_MUCH_CODE: f64 = 0.4;
    const MANY_LINES: f64 = 100.0;
    IN_MUCH_CODE * (lines_run as f64 / MANY_LINES).clamp(0.075, 1.0)
}

/// An edit with less than this share of a survivor's score is no serious rival.
pub const RIVAL: f64 = 0.2;

/// Where one test is all the evidence for an edit of middling odds, any other that passes shows how little it proves.
pub const RIVAL_FOR_ONE_TEST: f64 = 0.05;

/// Even an unlikely edit of the same line shows, by passing, that the tests are loose there.
pub const RIVAL_ON_ITS_LINE: f64 = 0.02;

/// From this score, an edit is an everyday slip on a suspect line, or the code looks wrong even without a failing test.
pub const OBVIOUS: f64 = 1.0;

pub const FEWEST_OTHERS: usize = 2;

/// A candidate that has passed every target and broken none of the tests that it met.
#[derive(Default)]
pub struct Survivor {
    pub candidate: Candidate,
    /// Of the failing tests that reach it and are no targets, those that it mends and those that it does not.
    pub mends: BTreeSet<TestId>,
    pub leaves: BTreeSet<TestId>,
    /// Its function now gives other values in tests that passed before.
    pub changes_values: bool,
    /// No test reaches some code any more, or takes one way of a condition.
    pub leaves_dead_code: bool,
    /// How many lines of its function some passing tests ran, and they and the failing ones no longer do.
    pub lines_lost: usize,
    /// A line that only failing tests ran, and that none runs now.
    pub avoided_line: Option<u32>,
    /// One failing test is all that speaks for it.
    pub is_alone: bool,
    /// A test that it had to meet needs a connection, and so said nothing.
    pub lacks_connection: bool,
    /// How many lines were suspect when it was found.
    pub(crate) lines_run: usize,
    /// How many passing tests run its line.
    pub passing_on_line: usize,
    /// The runner has no forks, so what it does to values and paths is not seen.
    pub cannot_be_watched: bool,
    /// The search ended before it had tried every rival on its line.
    pub has_untried_rivals: bool,
    /// It has been compared with its rivals, on the tests that it has met.
    pub is_watched: bool,
    /// The same edit with its condition held true or false, for as long as that passes too. None until it is tried.
    pub constants: Option<Vec<Survivor>>,
    pub(crate) met: BTreeSet<TestId>,
}

impl Survivor {
    pub fn new(candidate: Candidate, lines_run: usize) -> Self {
        Self { candidate, lines_run, is_alone: true, ..Self::default() }
    }

    pub fn is_checked(&self) -> bool {
        !self.met.is_empty()
    }

    /// Whether `other`, with this score or these odds, could be the fix in this one's place.
    pub fn is_rivalled_by(&self, other: &Candidate, score: f64) -> bool {
        let is_weak = self.is_alone && self.score() < OBVIOUS;
        score >= self.score() * if is_weak { RIVAL_FOR_ONE_TEST } else { RIVAL } || self.must_rule_out(other)
    }

    /// Whether this one is no fix until `other` has failed.
    pub fn must_rule_out(&self, other: &Candidate) -> bool {
        let ([one], [other]) = (&self.candidate.changes[..], &other.changes[..]) else { return false };
        // Without forks, other names are too many to try, and one that passes is mostly another way to the same value.
        let is_name = matches!(other.edit.family, Family::Variable | Family::Member | Family::Key);
        // To tell empty from missing often makes a condition always true, which loose tests accept.
        let is_doubtful = one.edit.family == Family::Falsy || is_loose_look_alike(&one.edit);
        let needs_care = if self.cannot_be_watched { !is_name } else { self.score() < OBVIOUS || is_doubtful };
        let is_same_line = (&one.file.path, one.edit.line) == (&other.file.path, other.edit.line);
        needs_care && is_same_line && other.edit.odds >= one.edit.odds * RIVAL_ON_ITS_LINE
    }

    /// Whether this one mends what the other does, and a test that the other leaves failing or does not even reach.
    /// Of two that mend the same, one that corrects a misspelt name wins, since the failure determines it.
    pub fn outdoes(&self, other: &Self) -> bool {
        let mends_more = |one: &Self, other: &Self| {
            let is_complete = other.mends.len() + other.leaves.len() < FEWEST_OTHERS;
            one.mends.iter().any(|test| other.leaves.contains(test) || (is_complete && !other.mends.contains(test)))
        };
        let respells = |it: &Self| it.candidate.changes.iter().all(|it| it.edit.family == Family::Spelling);
        (mends_more(self, other) || (respells(self) && !respells(other))) && !mends_more(other, self)
    }

    pub fn least_rival_worth(&self) -> f64 {
        self.score() * if self.is_alone && self.score() < OBVIOUS { 0.05 } else { 0.1 }
    }

    /// Once it `is_late`, the time goes only to this one's own function, and to what would be the new best.
    pub fn is_worth_a_try_beside(&self, other: &Candidate, worth: f64, is_late: bool, is_warm: bool) -> bool {
        let places = || [&self.candidate, other].map(|it| it.changes.first().map(Change::place));
        let is_near = || is_warm && !other.needs_import && !other.needs_own_fork && places()[0] == places()[1];
        let bar = if is_late && self.leaves.is_empty() { self.score() } else { self.least_rival_worth() };
        self.is_rivalled_by(other, other.plausibility()) && (worth >= bar || is_near() || self.must_rule_out(other))
    }

    pub fn score(&self) -> f64 {
        // A slip is the cause of all the failures that run through it, as a rule.
        let explained = (1 + self.mends.len()) as f64 / (1 + self.mends.len() + self.leaves.len()) as f64;
        let doubts = [
            (!self.leaves.is_empty(), 0.15 * explained),
            (self.changes_values, 0.7),
            (self.leaves_dead_code, 0.1),
            (self.lines_lost > 0 && !self.leaves_dead_code, 0.4f64.powi(self.lines_lost.min(3) as i32)),
            (self.avoided_line.is_some(), 0.5),
        ];
        doubts.into_iter().filter(|(holds, _)| *holds).fold(self.candidate.plausibility(), |score, (_, by)| score * by)
    }
}

/// A name that only resembles the unknown one scores well, though a wrong name is as likely a cause as a misspelling.
pub fn is_loose_look_alike(edit: &Edit) -> bool {
    const CLOSE: f64 = 0.64;
    edit.family != Family::Spelling && edit.signs.iter().any(|(sign, amount)| *sign == ALIKE && *amount < CLOSE)
}
