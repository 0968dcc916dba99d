//! Takes a candidate that passes its first test through the other tests that reach it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::candidate::{Candidate, Change};
use super::edit::Family;
use super::outcome::{Job, Outcome};
use super::survey::{Survey, has_line};
use super::trial::Trials;
use super::{Problem, constant, doubts};
use crate::runner::{Failure, Lines, TestId};
use crate::syntax::lines;

/// The seconds of traced time that a candidate's passing and failing tests may have taken, each time that it is vetted.
const CHECKING: f64 = 0.3;
const CHECKING_THOROUGHLY: f64 = 3.0;
/// Each round is on further tests, and few tests take a condition its rare way.
const ROUNDS_FOR_CONSTANTS: usize = 12;
const FEWEST_CHECKS: usize = 8;
const FEWEST_OTHERS: usize = 2;
const OTHER_FAILURES: usize = 12;
/// An edit with less than this share of a survivor's score is no serious rival.
const RIVAL: f64 = 0.2;
/// Where one test is all the evidence for an edit of middling odds, any other that passes shows how little it proves.
const RIVAL_FOR_ONE_TEST: f64 = 0.05;
/// Even an unlikely edit of the same line shows, by passing, that the tests are loose there.
const RIVAL_ON_ITS_LINE: f64 = 0.02;
/// From this score, an edit is an everyday slip on a suspect line, or the code looks wrong even without a failing test.
const GLARING: f64 = 1.0;

/// A candidate that has passed every target and broken none of the tests that it met.
pub struct Survivor {
    pub candidate: Candidate,
    /// Of the failing tests that reach it and are no targets, those that it mends and those that it does not.
    pub mends: BTreeSet<TestId>,
    pub leaves: BTreeSet<TestId>,
    /// Its function now gives other values in tests that passed before.
    pub disturbs: bool,
    /// No test reaches some code any more, or takes one way of a condition.
    pub deadens: bool,
    /// How many lines of its function some passing tests ran, and they and the failing ones no longer do.
    pub diverts: usize,
    /// A line that only failing tests ran, and that none runs now.
    pub skirts: Option<u32>,
    /// One failing test is all that speaks for it.
    pub is_alone: bool,
    /// A test that it had to meet needs a connection, and so said nothing.
    pub lacks_connection: bool,
    /// How many lines were suspect when it was found.
    lines_run: usize,
    /// How many passing tests run its line.
    pub passing_on_line: usize,
    /// The runner has no forks, so what it does to values and paths is not seen.
    pub is_opaque: bool,
    /// The search ended before it had tried every rival on its line.
    pub has_untried_rivals: bool,
    /// It has been compared with its rivals, on the tests that it has met.
    pub is_watched: bool,
    /// The same edit with its condition held true or false, for as long as that passes too. None until it is tried.
    pub constants: Option<Vec<Survivor>>,
    met: BTreeSet<TestId>,
}

impl Survivor {
    pub fn new(candidate: Candidate, lines_run: usize) -> Self {
        let [mends, leaves, met] = Default::default();
        Self {
            candidate,
            mends,
            leaves,
            disturbs: false,
            deadens: false,
            diverts: 0,
            skirts: None,
            is_alone: true,
            lacks_connection: false,
            lines_run,
            passing_on_line: 0,
            is_opaque: false,
            has_untried_rivals: false,
            is_watched: false,
            constants: None,
            met,
        }
    }

    /// The score from which it is a fix, if nothing else speaks against it.
    pub fn bar(&self, problem: &Problem<'_>) -> f64 {
        doubts::bar(problem.failing.len() + self.mends.len(), self.lines_run)
    }

    pub fn is_vetted(&self) -> bool {
        !self.met.is_empty()
    }

    /// Whether `other`, with this score or these odds, could be the fix in this one's place.
    pub fn is_rivalled_by(&self, other: &Candidate, score: f64) -> bool {
        let is_weak = self.is_alone && self.score() < GLARING;
        score >= self.score() * if is_weak { RIVAL_FOR_ONE_TEST } else { RIVAL } || self.must_rule_out(other)
    }

    /// Whether this one is no fix until `other` has failed.
    pub fn must_rule_out(&self, other: &Candidate) -> bool {
        let ([one], [other]) = (&self.candidate.changes[..], &other.changes[..]) else { return false };
        // Without forks, other names are too many to try, and one that passes is mostly another way to the same value.
        let is_name = matches!(other.edit.family, Family::Variable | Family::Member | Family::Key);
        // To tell empty from missing often makes a condition always true, which loose tests accept.
        let needs_care =
            if self.is_opaque { !is_name } else { self.score() < GLARING || one.edit.family == Family::Falsy };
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
        self.score() * if self.is_alone && self.score() < GLARING { 0.05 } else { 0.1 }
    }

    /// Once it `is_late`, the time goes only to this one's own function, and to what would be the new best.
    pub fn is_worth_a_try_beside(&self, other: &Candidate, worth: f64, is_late: bool, is_warm: bool) -> bool {
        let places = || [&self.candidate, other].map(|it| it.changes.first().map(Change::place));
        let is_near = || is_warm && !other.needs_import && !other.is_solitary && places()[0] == places()[1];
        let bar = if is_late && self.leaves.is_empty() { self.score() } else { self.least_rival_worth() };
        self.is_rivalled_by(other, other.plausibility()) && (worth >= bar || is_near() || self.must_rule_out(other))
    }

    pub fn score(&self) -> f64 {
        // A slip is the cause of all the failures that run through it, as a rule.
        let explained = (1 + self.mends.len()) as f64 / (1 + self.mends.len() + self.leaves.len()) as f64;
        let doubts = [
            (!self.leaves.is_empty(), 0.15 * explained),
            (self.disturbs, 0.7),
            (self.deadens, 0.1),
            (self.diverts > 0 && !self.deadens, 0.4f64.powi(self.diverts.min(3) as i32)),
            (self.skirts.is_some(), 0.5),
        ];
        doubts.into_iter().filter(|(holds, _)| *holds).fold(self.candidate.plausibility(), |score, (_, by)| score * by)
    }
}

pub enum Vetted {
    Survives(Survivor),
    /// It breaks nothing, but this target still fails.
    Partly(Candidate, TestId, Outcome),
    Rejected,
}

pub struct Vet<'a> {
    problem: &'a Problem<'a>,
    /// Tests that have rejected a candidate. They go first.
    strict: BTreeSet<TestId>,
    /// Tests that pass in the suite, but not in a trial without any edit.
    unsound: BTreeSet<TestId>,
}

/// The tests that a candidate is to meet.
struct Exam {
    checks: Vec<TestId>,
    targets: Vec<TestId>,
    /// Failing tests that are no targets.
    others: Vec<TestId>,
}

impl Exam {
    fn tests(&self) -> impl Iterator<Item = (&TestId, bool)> {
        let failing = self.targets.iter().chain(&self.others);
        self.checks.iter().map(|id| (id, true)).chain(failing.map(|id| (id, false)))
    }
}

impl<'a> Vet<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        Self { problem, strict: BTreeSet::new(), unsound: BTreeSet::new() }
    }

    pub fn targets(&self) -> &'a [TestId] {
        self.problem.failing
    }

    /// The tests that reach one of `changes` and passed (or failed) before, spread over the suite: those that run the
    /// very line come first.
    pub fn reaching<'s>(&self, survey: &'s Survey, changes: &[&Change], passed: bool) -> Vec<&'s TestId> {
        let spans: Vec<_> = changes.iter().map(|change| (&change.file.path, change.function().map(lines))).collect();
        let reaches = |ran: &Lines| {
            spans.iter().any(|(path, span)| {
                span.as_ref()
                    .is_none_or(|span| ran.get(*path).is_some_and(|ran| ran.iter().any(|it| span.contains(it))))
            })
        };
        let mut found: Vec<(bool, &TestId)> = Vec::new();
        for (id, ran, _) in survey.covered().filter(|(_, ran, did)| *did == passed && reaches(ran)) {
            let on_line = |it: &&Change| has_line(Some(ran), &it.file.path, it.anchor.map_or(0, |(line, _)| line));
            found.push((changes.iter().any(on_line), id));
        }
        found.retain(|(_, id)| !self.unsound.contains(id) && !self.problem.failing.contains(id));
        found.sort_by_cached_key(|(on_line, id)| (!self.strict.contains(id), !on_line, scattered(id)));
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// Up to `seconds` of the passing tests that reach `changes`, in the order in which to run them.
    pub fn checks(
        &self,
        (trials, survey): (&Trials<'_>, &Survey),
        changes: &[&Change],
        seconds: f64,
        is_wanted: impl Fn(&TestId) -> bool,
    ) -> Vec<TestId> {
        let mut found = self.reaching(survey, changes, true);
        if found.len() < FEWEST_CHECKS {
            // Code that runs once and is then remembered shows only in the coverage of the first test to need it, and
            // some runners give no coverage at all.
            let is_spare = |id: &&TestId| !self.unsound.contains(id) && !found.contains(id);
            let mut spare: Vec<_> = survey.report.passed().filter(is_spare).collect();
            let is_neighbour = |id: &TestId| self.problem.failing.iter().any(|target| target.file == id.file);
            spare.sort_by_cached_key(|id| (!self.strict.contains(id), !is_neighbour(id), scattered(id)));
            let most = if trials.is_warm() { FEWEST_CHECKS } else { 2 * FEWEST_CHECKS };
            found.extend(spare.into_iter().take(most - found.len()));
        }
        found.retain(|id| is_wanted(id));
        let mut found = within(trials, found, seconds);
        found.sort_by_cached_key(|id| (!self.strict.contains(id), id.file.clone()));
        found
    }

    fn exam(&self, trials: &Trials<'_>, survey: &Survey, entrant: &Survivor) -> Exam {
        let candidate = &entrant.candidate;
        let changes: Vec<_> = candidate.changes.iter().collect();
        let is_new = |id: &TestId| !entrant.met.contains(id) && trials.knows(candidate, id);
        let mut others = self.reaching(survey, &changes, false);
        others.retain(|id| is_new(id));
        others.truncate(OTHER_FAILURES.saturating_sub(entrant.mends.len() + entrant.leaves.len()).max(FEWEST_OTHERS));
        let seconds = if self.problem.is_thorough { CHECKING_THOROUGHLY } else { CHECKING };
        Exam {
            checks: self.checks((trials, survey), &changes, seconds, is_new),
            targets: self.problem.failing.iter().filter(|id| is_new(id)).cloned().collect(),
            others: within(trials, others, CHECKING),
        }
    }

    /// Runs each entrant on tests that it has not met.
    pub async fn vet(
        &mut self,
        trials: &mut Trials<'_>,
        survey: &Survey,
        mut entrants: Vec<Survivor>,
    ) -> Result<Vec<Vetted>> {
        let mut vetted = Vec::new();
        while !entrants.is_empty() {
            let exams: Vec<_> = entrants.iter().map(|entrant| self.exam(trials, survey, entrant)).collect();
            let jobs: Vec<_> =
                entrants.iter().zip(&exams).map(|(it, exam)| Job::new(&it.candidate, exam.tests().collect())).collect();
            let outcomes = trials.run(&jobs).await?;
            for ((entrant, exam), outcome) in std::mem::take(&mut entrants).into_iter().zip(exams).zip(outcomes) {
                match exam.checks.iter().find(|id| !outcome.passed(id)) {
                    None => vetted.push(self.mark((trials, survey), entrant, exam, outcome).await?),
                    Some(broken) if outcome.failure(broken).is_some_and(Failure::lacks_a_connection) => {
                        self.unsound.insert(broken.clone());
                        entrants.push(Survivor { lacks_connection: true, ..entrant });
                    }
                    Some(broken) if outcome.verdicts.is_empty() || self.is_sound(trials, broken).await? => {
                        vetted.push(Vetted::Rejected);
                    }
                    Some(_) => entrants.push(entrant),
                }
            }
        }
        Ok(vetted)
    }

    /// Finds out whether the tests would as well accept the survivor's condition always true, or always false. That
    /// says nothing where only failing tests reach the line: they may all take it one way.
    pub async fn try_constants(&mut self, trials: &mut Trials<'_>, survey: &Survey, best: &mut Survivor) -> Result<()> {
        if best.passing_on_line == 0 {
            return Ok(());
        }
        let versions = || constant::versions(&best.candidate).into_iter().map(|it| Survivor::new(it, 0)).collect();
        let mut left = best.constants.take().unwrap_or_else(versions);
        for _ in 0..ROUNDS_FOR_CONSTANTS {
            let mends_as_much = |it: &Survivor| best.mends.intersection(&it.met).all(|id| it.mends.contains(id));
            let as_good = |vetted| match vetted {
                Vetted::Survives(it) if it.leaves.is_subset(&best.leaves) && mends_as_much(&it) => Some(it),
                _ => None,
            };
            left = self.vet(trials, survey, left).await?.into_iter().filter_map(as_good).collect();
        }
        best.constants = Some(left);
        Ok(())
    }

    async fn mark(
        &self,
        (trials, survey): (&mut Trials<'_>, &Survey),
        mut entrant: Survivor,
        exam: Exam,
        mut outcome: Outcome,
    ) -> Result<Vetted> {
        // One that was screened with another test may mend the targets where no fork shows it.
        let is_indirect = !self.problem.failing.contains(&entrant.candidate.test);
        let failing: Vec<_> = exam.targets.iter().chain(&exam.others).collect();
        if is_indirect && trials.is_quick(&entrant.candidate) && !failing.iter().all(|id| outcome.passed(id)) {
            outcome = trials.run_fresh(&entrant.candidate, &failing).await?;
        }
        if let Some(target) = exam.targets.iter().find(|id| !outcome.passed(id)) {
            return Ok(if is_indirect {
                Vetted::Rejected
            } else {
                Vetted::Partly(entrant.candidate, target.clone(), outcome)
            });
        }
        for other in &exam.others {
            let failure = outcome.failure(other);
            entrant.lacks_connection |= failure.is_some_and(Failure::lacks_a_connection);
            if outcome.passed(other) {
                entrant.mends.insert(other.clone());
            } else if !self.has_another_cause(failure, survey.report.outcome(other).failure()) {
                entrant.leaves.insert(other.clone());
            }
        }
        let runs_its_line = |ran: &Lines| {
            let is_run = |it: &Change| it.anchor.is_some_and(|(line, _)| has_line(Some(ran), &it.file.path, line));
            entrant.candidate.changes.iter().any(is_run)
        };
        entrant.passing_on_line = survey.covered().filter(|(_, ran, passed)| *passed && runs_its_line(ran)).count();
        entrant.is_alone = self.problem.failing.len() + entrant.mends.len() == 1;
        entrant.is_watched &= exam.tests().next().is_none();
        entrant.met.extend(exam.tests().map(|(id, _)| id.clone()));
        Ok(Vetted::Survives(entrant))
    }

    /// Whether a test fails just as it did without the edit, and with another kind of error than any target.
    fn has_another_cause(&self, now: Option<&Failure>, before: Option<&Failure>) -> bool {
        let Some((now, before)) = now.zip(before) else { return false };
        let is_alike =
            |id: &TestId| self.problem.report.outcome(id).failure().is_some_and(|it| it.kind() == now.kind());
        now.ends_where(before) && now.kind() == before.kind() && !self.problem.failing.iter().any(is_alike)
    }

    /// Whether the failure of a test in a trial can be laid to the candidate.
    pub async fn is_sound(&mut self, trials: &mut Trials<'_>, test: &TestId) -> Result<bool> {
        if self.strict.contains(test) || !trials.is_warm() {
            return Ok(true);
        }
        let is_sound = !self.unsound.contains(test) && {
            let nothing = Candidate::default();
            trials.run(&[Job::new(&nothing, vec![(test, true); 2])]).await?.iter().all(|outcome| outcome.passed(test))
        };
        if is_sound { &mut self.strict } else { &mut self.unsound }.insert(test.clone());
        Ok(is_sound)
    }
}

/// Neighbours in the suite tend to check the same thing.
fn scattered(id: &TestId) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.name.as_bytes())
}

/// The first two tests, and as many others as fit into `seconds`.
pub fn within(trials: &Trials<'_>, tests: Vec<&TestId>, mut seconds: f64) -> Vec<TestId> {
    let fits = |(place, id): &(usize, &TestId)| {
        let fits = *place < 2 || trials.seconds(id) <= seconds;
        seconds -= if fits { trials.seconds(id).min(if *place < 2 { seconds / 4.0 } else { seconds }) } else { 0.0 };
        fits
    };
    tests.into_iter().enumerate().filter(fits).map(|(_, id)| id.clone()).collect()
}
