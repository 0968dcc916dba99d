//! The course of a search: tracing more tests, trying edits, looking further afield, and when to stop.

mod approaches;
mod chains;
mod rounds;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use base::display::count;
use base::{End, Failure, Lines, RelPath, RunReport, TestId};
use testbed::Selection;
use tokio::time::timeout_at;

use self::approaches::Approach;
use crate::candidate::Change;
use crate::check::Checker;
use crate::findings::Findings;
use crate::forks::Forks;
use crate::outcome::Outcome;
use crate::plan::Planner;
use crate::problem::Problem;
use crate::queue::Queue;
use crate::survey::Survey;
use crate::survivor::{Survivor, bar};
use crate::suspicion::Suspicion;
use crate::trial::Trials;
use crate::warm_up::warm_up;
use crate::{compare, doubts, unfinished};

/// Of the time limit, this much is kept for comparing the survivors.
const COMPARING: Duration = Duration::from_secs(8);
/// After this long, or this many runs of the targets, the search goes on only with what is promising.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_IN_RUNS: u32 = 4;
const PROMISING: f64 = 0.15;
/// From this score, a longer look at the suite would hardly change the answer.
const CLEAR: f64 = 0.3;
const MOST_TRACING: Duration = Duration::from_secs(12);
/// Tracing in a fresh process costs many trials, so it waits until they have had this long.
const COLD_TRACING_DELAY: Duration = Duration::from_secs(6);
/// Edits are made for this many lines at a time.
const LINES_AT_ONCE: usize = 150;
/// An edit with lower odds would not be believed if it passed.
const LEAST_ODDS: f64 = 0.004;
/// In trials in a shared fork: for one way of looking, and for the whole search.
const EFFORT_PER_APPROACH: f64 = 3000.0;
const MOST_EFFORT: f64 = 6000.0;
const MOST_APART: usize = 3;

struct Search<'a> {
    problem: &'a Problem<'a>,
    survey: Survey,
    planner: Planner<'a>,
    trials: Trials<'a>,
    checker: Checker<'a>,
    lead: Lead,
    /// What is left to try when the lead gives nothing. The next is last.
    approaches: Vec<Approach>,
    queue: Queue,
    /// For the length of a candidate, how many such have been taken further.
    steps: BTreeMap<usize, usize>,
    survivors: Vec<Survivor>,
    has_compared_early: bool,
    started: Instant,
    spent: Spent,
}

/// The failing test that edits are made for and screened with.
#[derive(Default)]
struct Lead {
    test: TestId,
    failure: Failure,
    /// The attributes of an object that lacked one.
    names: Vec<String>,
    suspicion: Suspicion,
    /// The lines that edits have been made for, and those edits.
    done: BTreeSet<(RelPath, u32)>,
    changes: Vec<Change>,
}

#[derive(Default)]
struct Spent {
    tried: usize,
    effort: f64,
    /// The effort at which the next approach is due.
    patience: f64,
    tracing: Duration,
    trying: Duration,
    /// The `effort` and `trying` that it took to find the best survivor.
    until_best: (f64, Duration),
    ran_out: bool,
    lacked_a_connection: bool,
}

/// Also returns what was learned of the suite. `progress` gets a line now and then. Dropping the future ends every
/// process of the search.
pub async fn explore(
    problem: &Problem<'_>,
    mut forks: Option<Forks>,
    progress: &(dyn Fn(String) + Sync),
) -> Result<(Findings, RunReport)> {
    let started = Instant::now();
    let known = problem.evidence.survey.as_ref();
    if forks.is_none() {
        forks = timeout_at(problem.deadline.into(), warm_up(problem, known)).await.ok().flatten().map(|(it, _)| it);
    }
    let mut survey = Survey { report: known.unwrap_or(problem.report).clone(), is_partial: false };
    survey.is_partial = match &forks {
        Some(forks) => forks.has_untraced(),
        None => survey.report.end == End::OutOfBudget && survey.covered().any(|(.., passed)| passed),
    };
    let mut search = Search {
        problem,
        survey,
        planner: Planner::new(problem),
        approaches: if forks.is_some() { vec![Approach::Imports, Approach::OtherTest] } else { Vec::new() },
        trials: Trials::new(problem, forks).await?,
        checker: Checker::new(problem),
        lead: Lead::default(),
        queue: Queue::default(),
        steps: BTreeMap::new(),
        survivors: Vec::new(),
        has_compared_early: false,
        started: Instant::now(),
        spent: Spent { patience: EFFORT_PER_APPROACH, ..Spent::default() },
    };
    let whole = async {
        if search.finish_what_was_begun().await? {
            return Ok(());
        }
        search.begin().await?;
        loop {
            search.run(problem.deadline - COMPARING, progress).await?;
            // What seemed clear may not be so after a closer look.
            let has_sunk = search.compare().await?;
            if search.spent.ran_out || search.spent.effort >= MOST_EFFORT || !(has_sunk || search.trace_more().await?) {
                return anyhow::Ok(());
            }
        }
    };
    let is_cut = timeout_at(problem.deadline.into(), whole).await.ok().transpose()?.is_none();
    search.rank();
    let Search { mut survivors, spent, survey, queue, .. } = search;
    for survivor in survivors.iter_mut().filter(|_| spent.ran_out || is_cut) {
        survivor.has_untried_rivals = queue.waiting.iter().any(|other| survivor.must_rule_out(other));
    }
    let mut findings = Findings::new(problem, &survivors);
    (findings.tried, findings.elapsed, findings.ran_out) = (spent.tried, started.elapsed(), spent.ran_out || is_cut);
    findings.lacks_connection |= spent.lacked_a_connection;
    findings.is_early = survey.is_partial && spent.tracing <= MOST_TRACING;
    Ok((findings, survey.report))
}

impl Search<'_> {
    async fn run(&mut self, deadline: Instant, progress: &(dyn Fn(String) + Sync)) -> Result<()> {
        let mut reported = Instant::now();
        while self.spent.effort < MOST_EFFORT {
            self.spent.ran_out = Instant::now() > deadline;
            if self.spent.ran_out {
                break;
            }
            if reported.elapsed() > Duration::from_millis(500) {
                reported = Instant::now();
                progress(format!("{} tried, {} passing", count(self.spent.tried, "edit"), self.survivors.len()));
            }
            let delay = if self.trials.is_warm() { Duration::ZERO } else { COLD_TRACING_DELAY };
            let is_due = self.spent.tracing + delay < self.spent.trying;
            if is_due && self.trace_more().await? {
                continue;
            }
            if self.survivors.is_empty() && self.spent.effort > self.spent.patience && self.next_approach().await? {
                continue;
            }
            let started = Instant::now();
            let has_tried = self.try_more().await?;
            self.spent.trying += started.elapsed();
            if !(has_tried || self.trace_more().await? || (self.survivors.is_empty() && self.next_approach().await?)) {
                break;
            }
        }
        Ok(())
    }

    /// Whether carrying the user's rename or move through mends every target.
    async fn finish_what_was_begun(&mut self) -> Result<bool> {
        let problem = self.problem;
        let Some(candidate) = unfinished::finish(problem, &mut self.planner) else { return Ok(false) };
        // To undo a rename is no way to finish it.
        self.planner.takes_back = false;
        self.spent.tried += 1;
        let outcome = self.trials.run_fresh(&candidate, &Vec::from_iter(problem.failing)).await?;
        let is_allowed =
            candidate.patch(problem.testbed.shadow(), problem.base).is_some_and(|it| (problem.allows)(&it));
        if is_allowed && problem.failing.iter().all(|test| outcome.passed(test)) {
            self.survivors.push(Survivor::new(candidate, 0));
            self.survey.is_partial = false;
        }
        Ok(!self.survivors.is_empty())
    }

    /// Whether the time for looking everywhere is over, with no edit in sight that could become a fix.
    fn is_impatient(&self) -> bool {
        let could_be_a_fix = |best: &Survivor| best.leaves.is_empty() && best.score() >= bar(best.lines_run) / 2.0;
        self.patience_used() > 1.0 && !self.survivors.first().is_some_and(could_be_a_fix)
    }

    fn patience_used(&self) -> f64 {
        self.started.elapsed().div_duration_f64(PATIENCE.max(self.problem.report.elapsed * PATIENCE_IN_RUNS))
    }

    /// What an edit must be worth to be tried. It rises, since each promising edit that fails speaks against the rest.
    fn least_worth(&self) -> f64 {
        if self.is_impatient() { PROMISING * self.patience_used().powi(2) } else { 0.0 }
    }

    /// Leads with the target that runs the least code.
    async fn begin(&mut self) -> Result<()> {
        self.trace_targets_apart().await?;
        let problem = self.problem;
        let size = |test: &&TestId| self.survey.lines_of(test).map(size).filter(|size| *size > 0).unwrap_or(usize::MAX);
        let Some(test) = problem.failing.iter().min_by_key(size) else { return Ok(()) };
        let look = self.trials.look(test).await;
        if look.is_none() {
            self.trials.forks = None;
        }
        self.follow(test, problem.report.outcome(test).failure().cloned().unwrap_or_default(), look);
        let runs_source = |ran: &Lines| ran.keys().any(|path| self.planner.file(path).is_some());
        if self.trials.is_warm() && !self.survey.lines_of(test).is_some_and(runs_source) {
            self.next_approach().await?;
        }
        Ok(())
    }

    /// Some runners give one coverage for all the tests of a run. There each trial takes a build, and it pays to learn
    /// which lines the targets have in common.
    async fn trace_targets_apart(&mut self) -> Result<()> {
        let problem = self.problem;
        let is_known = problem.failing.len() == 1 && self.survey.covered().next().is_some();
        let is_traceable =
            problem.report.end == End::Complete && problem.evidence.suspects.iter().any(|it| !it.ran.is_empty());
        if !is_known && is_traceable && !self.trials.orders_tests().await? {
            self.survey.report.coverage = None;
            for target in problem.failing.iter().take(MOST_APART) {
                self.survey.add(self.trials.trace_fresh(Selection::Only(vec![target.clone()])).await);
            }
        }
        Ok(())
    }

    fn follow(&mut self, test: &TestId, failure: Failure, look: Option<Outcome>) {
        let names = look.map(|look| look.names).unwrap_or_default();
        self.lead = Lead { test: test.clone(), failure, names, ..Lead::default() };
        self.reweigh();
    }

    fn suspicion_for(&mut self, test: &TestId, failure: &Failure) -> Suspicion {
        let once = self.trials.forks.as_ref().and_then(|forks| forks.run_once(test));
        let suspects = if self.problem.failing.contains(test) { &self.problem.evidence.suspects[..] } else { &[] };
        Suspicion::of(test, &self.survey, once, suspects).focus(failure, |path| self.planner.file(path))
    }

    fn reweigh(&mut self) {
        self.lead.suspicion = self.suspicion_for(&self.lead.test.clone(), &self.lead.failure.clone());
        self.queue.reweigh(&self.lead.suspicion);
        for survivor in &mut self.survivors {
            if let [only] = &survivor.candidate.changes[..] {
                survivor.candidate.suspicion = self.lead.suspicion.in_change(only);
            }
        }
    }

    /// Whether the best score has fallen so far that edits which were passed over may now be rivals.
    async fn compare(&mut self) -> Result<bool> {
        let best = |survivors: &[Survivor]| survivors.first().map_or(0.0, Survivor::score);
        let before = best(&self.survivors);
        compare::rank(&mut self.survivors, &self.survey, &mut self.trials, &mut self.checker).await?;
        if let Some(best) = self.survivors.first_mut() {
            self.checker.try_constants(&mut self.trials, &self.survey, best).await?;
        }
        let has_sunk = best(&self.survivors) < before / 3.0;
        if has_sunk {
            self.spent.until_best = (self.spent.effort, self.spent.trying);
        }
        Ok(has_sunk)
    }

    /// More of the suite narrows the suspect lines, and rules out more accidents. False if there is no call for it.
    async fn trace_more(&mut self) -> Result<bool> {
        let has_only_near_rivals = self.survivors.first().is_some_and(|best| {
            let mut rivals = doubts::rivals(best, &self.survivors).peekable();
            rivals.peek().is_some() && rivals.all(|it| it.candidate.places() == best.candidate.places())
        });
        if self.survey.is_partial && has_only_near_rivals && !std::mem::replace(&mut self.has_compared_early, true) {
            // They often prove to be one edit in two spellings, which no further test would tell apart.
            self.compare().await?;
        }
        let is_clear = |best: &Survivor| {
            let least = if best.mends.len() < 2 { CLEAR } else { CLEAR / 3.0 };
            best.score() >= least && doubts::about(best, &self.survivors, self.problem).is_empty()
        };
        let is_settled = !self.problem.is_thorough && self.survivors.first().is_some_and(is_clear);
        if is_settled || self.is_impatient() || !self.survey.is_partial || self.spent.tracing > MOST_TRACING {
            return Ok(false);
        }
        let started = Instant::now();
        // Each slice costs new forks and fixtures, so they grow.
        self.trials.trace_more(&mut self.survey, (0.25 + self.spent.tracing.as_secs_f64() / 3.0).min(1.0)).await;
        self.reweigh();
        let survivors = std::mem::take(&mut self.survivors);
        self.check_all(survivors).await?;
        self.spent.tracing += started.elapsed();
        Ok(true)
    }
}

fn size(ran: &Lines) -> usize {
    ran.values().map(Vec::len).sum()
}

fn by_file(ranked: Vec<(f64, (RelPath, u32))>) -> BTreeMap<RelPath, Vec<u32>> {
    let mut files: BTreeMap<RelPath, Vec<u32>> = BTreeMap::new();
    ranked.into_iter().for_each(|(_, (path, line))| files.entry(path).or_default().push(line));
    files
}
