//! The order in which candidates are tried, and when the search stops.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::timeout;

use super::candidate::{Candidate, Change};
use super::compare;
use super::edit::Family;
use super::findings::{Findings, is_clear};
use super::plan::{Plan, Planner};
use super::sense::is_sensible;
use super::survey;
use super::trial::{Job, Outcome, Trials};
use super::vet::{Survivor, Vet, Vetted};
use super::{Problem, TIME_LIMIT};
use crate::display::count;
use crate::runner::{End, Failure, Lines, TestId};
use crate::workspace::{RelPath, blocking};

/// Of the time limit, this much is kept for comparing the survivors.
const COMPARING: Duration = Duration::from_secs(8);
/// How long to go on for rivals once there is a survivor, in forks and in fresh processes.
const RIVALS_WARM: Duration = Duration::from_secs(3);
const RIVALS_COLD: Duration = Duration::from_secs(8);
/// Where the first pass gives up on a part of the suite.
const QUICK_TRIES: usize = 300;
const QUICK_TIME: Duration = Duration::from_secs(5);
const BATCH: usize = 24;
/// How many trials in forks take as long as one in a fresh process.
const FRESH_COST: f64 = 25.0;
/// An edit with lower odds would not be believed if it passed.
const LEAST_ODDS: f64 = 0.003;
/// In trials in forks. By then an edit that passes is an accident more often than not.
const MOST_EFFORT: f64 = 1500.0;
const MOST_CHANGES: usize = 4;
/// How many half-way candidates of each length are taken further.
const MOST_STEPS: usize = 3;
const MOST_TEST_FILES: usize = 25;

struct Search<'a> {
    problem: &'a Problem<'a>,
    planner: Planner<'a>,
    trials: Trials<'a>,
    vet: Vet<'a>,
    /// The next to try is last.
    queue: Vec<Candidate>,
    /// For the length of a candidate, how many such have been taken further.
    steps: BTreeMap<usize, usize>,
    survivors: Vec<Survivor>,
    first_found: Option<Instant>,
}

/// What lasts from the quick pass to the thorough one.
struct Tally {
    started: Instant,
    tried: usize,
    effort: f64,
    /// The candidates that failed their first test.
    failed: HashSet<u64>,
    ran_out: bool,
}

/// `progress` gets a line now and then. Dropping the future ends every process of the search.
pub async fn search(problem: &Problem<'_>, progress: &(dyn Fn(String) + Sync)) -> Result<Findings> {
    let mut tally = Tally { started: Instant::now(), tried: 0, effort: 0.0, failed: HashSet::new(), ran_out: false };
    let apart = survey::with_targets_apart(problem).await?;
    let problem = &Problem { survey: apart.as_ref().or(problem.survey), ..*problem };
    let is_traced = problem.covered().any(|(.., passed)| passed);
    let partial = problem.survey.filter(|survey| is_traced && survey.end == End::OutOfBudget);
    let mut survivors = pass(problem, &mut tally, partial.is_some(), progress).await?;
    // Most slips show in a part of the suite. Otherwise the rest is worth its time: it narrows the suspect lines, and
    // rules out more accidents.
    if let Some(partial) = partial.filter(|_| !is_clear(&survivors) && tally.started.elapsed() < TIME_LIMIT / 2) {
        progress("tracing the rest of the suite".to_owned());
        let survey = survey::completed(problem, partial).await;
        survivors = pass(&Problem { survey: Some(&survey), ..*problem }, &mut tally, false, progress).await?;
    }
    Ok(Findings::new(problem, &survivors, tally.tried, tally.started.elapsed(), tally.ran_out))
}

/// The survivors, ranked.
async fn pass(
    problem: &Problem<'_>,
    tally: &mut Tally,
    is_quick: bool,
    progress: &(dyn Fn(String) + Sync),
) -> Result<Vec<Survivor>> {
    let mut search = Search {
        problem,
        planner: Planner::new(problem),
        trials: Trials::new(problem).await?,
        vet: Vet::new(problem),
        queue: Vec::new(),
        steps: BTreeMap::new(),
        survivors: Vec::new(),
        first_found: None,
    };
    let left = |tally: &Tally| TIME_LIMIT.saturating_sub(tally.started.elapsed());
    let is_cut = timeout(left(tally), search.run(tally, is_quick, progress)).await.ok().transpose()?.is_none();
    let Search { mut survivors, mut trials, mut vet, .. } = search;
    // A trial that was cut off leaves the worker in the middle of an answer.
    if !is_cut {
        let ranking = compare::rank(&mut survivors, problem.failing, &mut trials, &mut vet);
        timeout(left(tally), ranking).await.ok().transpose()?;
    }
    tally.ran_out |= is_cut;
    survivors.sort_by(|left, right| right.score().total_cmp(&left.score()));
    Ok(survivors)
}

impl Search<'_> {
    async fn run(&mut self, tally: &mut Tally, is_quick: bool, progress: &(dyn Fn(String) + Sync)) -> Result<()> {
        self.begin().await?;
        self.queue.retain(|candidate| !tally.failed.contains(&candidate.fingerprint()));
        let (begun, mut reported) = (Instant::now(), Instant::now());
        // Stopping between batches, well before the limit, keeps the worker for the comparison.
        while tally.effort < MOST_EFFORT {
            let is_hopeful = self.survivors.is_empty() && tally.tried < QUICK_TRIES && begun.elapsed() < QUICK_TIME;
            if is_quick
                && self.trials.is_warm()
                && !is_hopeful
                && !self.survivors.iter().any(|it| is_clear(std::slice::from_ref(it)))
            {
                break;
            }
            let batch = self.next_batch();
            tally.ran_out = !batch.is_empty() && tally.started.elapsed() > TIME_LIMIT - COMPARING;
            if batch.is_empty() || tally.ran_out {
                break;
            }
            let jobs: Vec<_> = batch.iter().map(Job::screen).collect();
            let outcomes = self.trials.run(&jobs).await?;
            for (candidate, outcome) in batch.into_iter().zip(outcomes) {
                tally.tried += usize::from(!outcome.needs_import);
                tally.effort += if self.trials.is_warm() && candidate.needs_import { FRESH_COST } else { 1.0 };
                let is_dead_end =
                    outcome.failure(&candidate.test).is_none_or(|it| !self.moves_the_crash(&candidate, it));
                if is_dead_end && !outcome.needs_import && !outcome.passed(&candidate.test) {
                    tally.failed.insert(candidate.fingerprint());
                }
                self.consider(candidate, outcome).await?;
            }
            if reported.elapsed() > Duration::from_millis(500) {
                reported = Instant::now();
                progress(format!("{} tried, {} passing", count(tally.tried, "edit"), self.survivors.len()));
            }
        }
        Ok(())
    }

    /// Makes the edits for the failing test that runs the least code, while the worker starts.
    async fn begin(&mut self) -> Result<()> {
        let problem = self.problem;
        let size = |test: &&TestId| {
            let ran = problem.covered().find(|(id, ..)| id == test).map(|(_, ran, _)| ran.values().map(Vec::len).sum());
            ran.filter(|size| *size > 0).unwrap_or(usize::MAX)
        };
        let Some(test) = problem.failing.iter().min_by_key(size) else { return Ok(()) };
        let failure = problem.report.outcome(test).failure().cloned().unwrap_or_default();
        let plan = self.planner.plan(test, &failure, &[], false);
        let files = self.test_files(&plan);
        let (changes, first_look) = tokio::join!(blocking(|| plan.changes()), self.trials.warm_up(&files, test));
        let (mut changes, names) = (changes?, first_look?.names);
        if !names.is_empty() {
            let steered = self.planner.plan(test, &failure, &names, true).changes();
            let is_known = |new: &Change| {
                changes.iter().any(|old| old.edit.range == new.edit.range && old.edit.text == new.edit.text)
            };
            let new: Vec<_> =
                steered.into_iter().filter(|it| it.edit.family == Family::Spelling && !is_known(it)).collect();
            changes.extend(new);
        }
        self.enqueue(&Candidate { odds: 1.0, ..Candidate::default() }, changes, test);
        Ok(())
    }

    /// The files of the targets, then those with the most tests that run the suspect lines.
    fn test_files(&self, plan: &Plan) -> Vec<RelPath> {
        let mut counts: BTreeMap<&RelPath, usize> = BTreeMap::new();
        for (id, ..) in self.problem.covered().filter(|(_, ran, _)| plan.is_reached_by(ran, 0.02)) {
            *counts.entry(&id.file).or_default() += 1;
        }
        let mut ranked: Vec<_> = counts.into_iter().collect();
        ranked.sort_by_key(|(_, tests)| std::cmp::Reverse(*tests));
        let related = ranked.into_iter().map(|(file, _)| file).take(MOST_TEST_FILES);
        let files: BTreeSet<_> = self.problem.failing.iter().map(|id| &id.file).chain(related).collect();
        files.into_iter().cloned().collect()
    }

    /// Queues `prefix` with each one of `changes`.
    fn enqueue(&mut self, prefix: &Candidate, changes: Vec<Change>, test: &TestId) {
        let survey = self.problem.survey.and_then(|survey| survey.coverage.as_ref());
        let has_line = |ran: Option<&Lines>, change: &Change| {
            ran.and_then(|ran| ran.get(&change.file.path))
                .is_some_and(|ran| ran.binary_search(&change.edit.line).is_ok())
        };
        for change in changes {
            let clashes =
                |earlier: &Change| earlier.file.path == change.file.path && earlier.edit.overlaps(&change.edit);
            let own = change.edit.odds * change.suspicion;
            let odds = if prefix.changes.is_empty() { own } else { prefix.odds * (own / 2.0).min(0.7) };
            if odds < LEAST_ODDS || prefix.changes.iter().any(clashes) {
                continue;
            }
            let on_import = has_line(survey.map(|it| &it.outside), &change);
            let in_test = has_line(survey.and_then(|it| it.by_test.get(test)), &change);
            // A file that the test does not seem to run may run in a process that the test starts.
            let is_remote =
                survey.and_then(|it| it.by_test.get(test)).is_some_and(|ran| !ran.contains_key(&change.file.path));
            let needs_import =
                prefix.needs_import || is_remote || (on_import && !in_test) || change.function().is_none();
            let changes = prefix.changes.iter().cloned().chain([change]).collect();
            let candidate = Candidate { changes, odds, test: test.clone(), needs_import };
            if on_import && !needs_import && self.trials.is_warm() {
                // Its effect may lie in what was built on import, which a fork cannot show.
                self.queue.push(Candidate { needs_import: true, odds: odds / 3.0, ..candidate.clone() });
            }
            self.queue.push(candidate);
        }
        self.sort();
    }

    fn sort(&mut self) {
        let is_warm = self.trials.is_warm();
        let worth = |it: &Candidate| if is_warm && it.needs_import { it.odds / FRESH_COST } else { it.odds };
        self.queue.sort_by(|left, right| worth(left).total_cmp(&worth(right)));
    }

    fn next_batch(&mut self) -> Vec<Candidate> {
        if let Some(best) = self.survivors.iter().max_by(|left, right| left.score().total_cmp(&right.score())) {
            let is_warm = self.trials.is_warm();
            if best.leaves == 0
                && self.first_found.is_some_and(|at| at.elapsed() > if is_warm { RIVALS_WARM } else { RIVALS_COLD })
            {
                // What is left of the time goes only to its own line, and to candidates that would be the new best.
                self.queue.retain(|candidate| {
                    candidate.odds > best.score() * 2.0 || (is_warm && best.shares_lines_with(candidate))
                });
            }
            // Beside forks, a fresh process is too dear to spend on a mere rival.
            self.queue
                .retain(|it| best.is_rivalled_by(it, if is_warm && it.needs_import { it.odds / 8.0 } else { it.odds }));
        }
        let mut batch = Vec::new();
        while let Some(candidate) = self.queue.pop() {
            if self.trials.is_quick(&candidate) {
                batch.push(candidate);
                if batch.len() == BATCH {
                    break;
                }
            } else if !batch.is_empty() {
                self.queue.push(candidate);
                break;
            } else if is_sensible(&candidate) {
                return vec![candidate];
            }
        }
        batch
    }

    async fn consider(&mut self, candidate: Candidate, outcome: Outcome) -> Result<()> {
        if outcome.needs_import {
            self.queue.push(Candidate { needs_import: true, ..candidate });
            self.sort();
        } else if let Some(failure) = outcome.failure(&candidate.test) {
            if self.moves_the_crash(&candidate, failure) {
                self.take_further(&candidate, &candidate.test, &outcome, true).await?;
            }
        } else if outcome.passed(&candidate.test) && self.is_worth_vetting(&candidate) {
            match self.vet.vet(&mut self.trials, &candidate).await? {
                Vetted::Survives(survivor) => {
                    self.first_found.get_or_insert_with(Instant::now);
                    self.survivors.push(survivor);
                }
                Vetted::Partly(target, outcome) if self.is_separate(&candidate, &target, &outcome) => {
                    self.take_further(&candidate, &target, &outcome, false).await?;
                }
                Vetted::Partly(..) | Vetted::Rejected => {}
            }
        }
        Ok(())
    }

    fn is_worth_vetting(&self, candidate: &Candidate) -> bool {
        self.survivors.iter().all(|it| it.is_rivalled_by(candidate, candidate.odds))
            && candidate
                .patch(self.problem.lab.shadow(), self.problem.base)
                .is_some_and(|it| (self.problem.allows)(&it))
            && is_sensible(candidate)
    }

    /// Whether an edit that the failure asked for has let the test get further, to another crash in the source.
    fn moves_the_crash(&mut self, candidate: &Candidate, failure: &Failure) -> bool {
        let (Some(last), Some(frame)) = (candidate.changes.last(), failure.frames.last()) else { return false };
        let was_asked_for =
            matches!(last.edit.family, Family::Guard | Family::Spelling | Family::Import | Family::Suggestion);
        let near = i64::from(last.edit.line)..=i64::from(last.edit.line) + last.growth();
        let is_elsewhere = frame.file != last.file.path || !near.contains(&i64::from(frame.line));
        was_asked_for && last.edit.odds >= 1.0 && is_elsewhere && self.planner.file(&frame.file).is_some()
    }

    /// Whether a target that still fails has a fault of its own. If not, the candidate fits just some of the tests.
    fn is_separate(&mut self, candidate: &Candidate, target: &TestId, outcome: &Outcome) -> bool {
        let Some((last, failure)) = candidate.changes.last().zip(outcome.failure(target)) else { return false };
        let ran = self.problem.covered().find(|(id, ..)| *id == target).map(|(_, ran, _)| ran.get(&last.file.path));
        let is_untouched = match ran {
            Some(ran) => ran.is_none_or(|ran| !ran.contains(&last.edit.line)),
            None => {
                self.problem.report.outcome(target).failure().is_some_and(|before| before.message == failure.message)
            }
        };
        is_untouched || self.moves_the_crash(candidate, failure)
    }

    async fn take_further(&mut self, prefix: &Candidate, test: &TestId, outcome: &Outcome, narrow: bool) -> Result<()> {
        let taken = self.steps.entry(prefix.changes.len()).or_default();
        let Some(mut failure) = outcome.failure(test).cloned().filter(|_| *taken < MOST_STEPS) else { return Ok(()) };
        if prefix.changes.len() >= MOST_CHANGES || !self.survivors.is_empty() {
            return Ok(());
        }
        *taken += 1;
        // Its lines are those of the edited files. A fork moves only the lines of the edited function.
        let is_quick = self.trials.is_quick(prefix);
        for frame in &mut failure.frames {
            let moves = |change: &&Change| {
                let end = change.function().filter(|_| is_quick).map(|it| *crate::syntax::lines(it).end());
                let is_inside = end.is_none_or(|end| i64::from(frame.line) <= i64::from(end) + change.growth());
                change.file.path == frame.file
                    && is_inside
                    && (change.edit.line <= frame.line || change.edit.family == Family::Import)
            };
            let growth: i64 = prefix.changes.iter().filter(moves).map(Change::growth).sum();
            frame.line = frame.line.saturating_add_signed(-growth as i32);
        }
        let plan = self.planner.plan(test, &failure, &outcome.names, narrow);
        let mut changes = blocking(|| plan.changes()).await?;
        changes.retain(|change| !narrow || change.edit.odds >= 0.5);
        self.enqueue(prefix, changes, test);
        Ok(())
    }
}
