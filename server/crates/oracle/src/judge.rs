//! Puts a solver's patches to the oracle, tells the user of each verdict, and keeps what came of them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base::display::{count, number, one_line};
use base::{End, Event, EventLog, Failure, Goal, Patch, Permissions, RunReport, Task, TestId, Verdict};
use testbed::{Case, Clues, Suite, Testbed, run_all};
use tokio::sync::watch;

use crate::attempts::{Accepted, Attempts, Proposal, Ruling};
use crate::decide::UNCHANGED;
use crate::judgement::{Judgement, Objection, Verified};
use crate::oracle::{Before, Checking, Oracle, Rules};
use crate::progress::progress;
use crate::protection::Protection;
use crate::runs::Runs;
use crate::warnings::{undoes, warnings};

/// A proof that takes longer shows its progress, and its patch.
const LONG_PROOF: Duration = Duration::from_secs(2);
const UNDOES: &str = "the patch undoes your own uncommitted change. If you meant that change, update the test instead.";

/// One group of failing tests, and the run that it is part of.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub task: &'a Task,
    pub events: &'a EventLog,
    pub permissions: &'a Permissions<'a>,
    pub case: Case<'a>,
}

/// What a solver is given.
pub struct Assignment<'a> {
    pub situation: Situation<'a>,
    pub runs: Arc<Runs>,
    /// The tests that the case's base has fixed.
    pub held: Vec<(Suite, Vec<TestId>)>,
    /// How often the tests have been seen to fail, and whether others ran before them in the case's report.
    pub times_failed: u32,
    pub ran_after_others: bool,
    pub attempts: &'a mut Attempts,
}

pub struct Judge<'a> {
    situation: Situation<'a>,
    attempts: &'a mut Attempts,
    oracle: Oracle,
    /// Takes the user's latest changes back.
    earlier: Patch,
    /// The failures that the solver has last been told of.
    known: Vec<(TestId, Failure)>,
    /// No patch is run twice, so none can pass by luck on a second try.
    refuted: HashMap<Patch, Objection>,
    cause: String,
}

impl<'a> Assignment<'a> {
    /// None if every target turns out to be flaky.
    pub async fn into_judge(mut self, Clues { survey, code, earlier }: Clues<'_>) -> Result<Option<Judge<'a>>> {
        self.attempts.flaky = self.passing_unchanged(survey).await?;
        let Self { situation, runs, held, times_failed, attempts, .. } = self;
        let Situation { task, case, .. } = situation;
        let targets: Vec<_> = case.failing.iter().filter(|id| !attempts.flaky.contains(id)).cloned().collect();
        if targets.is_empty() {
            return Ok(None);
        }
        let (failures, mut in_source) = (Case { failing: &targets, ..case }.failures(), Patch::default());
        for (file, change) in earlier.iter().filter(|(file, _)| !Suite::may_hold_tests(file)) {
            in_source.set(file.clone(), change.before.clone(), change.after.clone());
        }
        let cost = case.report.elapsed;
        let before = Some(Before { failures: failures.clone(), runs: times_failed, cost, code, earlier: in_source });
        let rules =
            Rules { goal: task.goal, base: case.base.clone(), targets, held, before, rejected: task.rejected.clone() };
        let oracle = Oracle::new(runs, case.suite.clone(), rules, survey).await?;
        let unchanged = Objection { failures: failures.clone(), ..Objection::saying(UNCHANGED) };
        let refuted = HashMap::from([(case.base.clone(), unchanged)]);
        Ok(Some(Judge { situation, attempts, oracle, earlier, known: failures, refuted, cause: String::new() }))
    }

    /// The targets that pass when they are run a second time with no change. The survey often is that second time.
    async fn passing_unchanged(&mut self, survey: Option<&RunReport>) -> Result<Vec<TestId>> {
        let Case { testbed, suite, base, failing, report } = self.situation.case;
        let holds_all = |report: &RunReport| failing.iter().all(|id| report.results.contains_key(id));
        let is_quick = report.end == End::Complete && report.elapsed < testbed.settings().trial_budget() / 4;
        let again;
        let second = match survey.filter(|survey| holds_all(survey)) {
            Some(survey) => survey,
            None if is_quick && !self.ran_after_others && holds_all(report) => {
                again = run_all(testbed, suite, base, failing, None).await.context("cannot run the target again")?;
                &again
            }
            None => return Ok(Vec::new()),
        };
        self.times_failed += 1;
        Ok(failing.iter().filter(|id| second.results.get(id).is_some_and(Verdict::passed)).cloned().collect())
    }
}

impl Judge<'_> {
    /// The tests that must come to pass. One that turns out to be flaky leaves them.
    pub fn targets(&mut self) -> Vec<TestId> {
        self.attempts.flaky.extend(self.oracle.take_flaky());
        self.oracle.rules.targets.clone()
    }

    pub fn protection(&self) -> &Protection {
        &self.oracle.protection
    }

    /// Uses the time in which a solver leaves the shadow alone for the runs without a patch.
    pub fn work_in_background(&mut self) {
        self.oracle.work_in_background();
    }

    pub async fn give_way(&mut self) {
        self.oracle.luck.give_way().await;
        self.oracle.baselines[0].give_way().await;
    }

    pub async fn judge(&mut self, turn: u32, proposal: Proposal) -> Result<Ruling> {
        let Situation { events, case, .. } = self.situation;
        if !proposal.cause.trim().is_empty() {
            self.cause = one_line(&case.testbed.clean(&proposal.cause), 300);
        }
        events.emit(Event::OracleStart { turn });
        let judgement = match self.refuted.get(&proposal.patch) {
            Some(objection) => Err(objection.clone()),
            None => self.prove(&proposal).await?,
        };
        self.targets();
        match judgement {
            Ok(verified) => {
                let targets = verified.tests().len();
                let summary =
                    format!("{} {}", count(targets, "target test"), if targets == 1 { "passes" } else { "pass" });
                let detail = format!("Fixed: {}", verified.proof().sentence(targets));
                events.emit(Event::OracleEnd { turn, fixed: true, summary, detail });
                self.accept(verified, proposal).await;
                Ok(Ruling::Fixed)
            }
            Err(objection) => {
                let summary = case.testbed.clean(&objection.summary);
                let detail = self.refuse(objection, proposal.patch);
                events.emit(Event::OracleEnd { turn, fixed: false, summary, detail: detail.clone() });
                Ok(Ruling::NotFixed(detail))
            }
        }
    }

    async fn prove(&mut self, proposal: &Proposal) -> Result<Judgement> {
        let Situation { task, events, permissions, .. } = self.situation;
        self.oracle.is_tried = proposal.has_passed_targets;
        let (allowed, progress) =
            (permissions.allowed_tests().await, show_progress(self.situation, self.oracle.checking.subscribe()));
        let judgement = tokio::select! {
            judgement = events.uninterrupted(self.oracle.judge(&proposal.patch, &allowed, &proposal.related)) => judgement,
            never = progress => match never {},
        };
        task.checking.send_replace(Patch::default());
        judgement
    }

    /// Returns the reason.
    fn refuse(&mut self, objection: Objection, patch: Patch) -> String {
        let Case { testbed, base, .. } = self.situation.case;
        let mut news = objection.output.clone();
        if !objection.failures.is_empty() {
            news = progress(&std::mem::replace(&mut self.known, objection.failures.clone()), &objection.failures);
        }
        let unseen = objection.unseen.as_ref().map(|why| format!("{why}\n")).unwrap_or_default();
        let reason = testbed.clean(format!("Not fixed: {}\n{unseen}{news}", objection.summary).trim_end());
        self.attempts.unseen.clone_from(&objection.unseen);
        if patch != *base && self.attempts.best.as_ref().is_none_or(|(_, best)| objection.targets_passing >= *best) {
            self.attempts.best = Some((patch.since(base), objection.targets_passing));
        }
        self.refuted.insert(patch, objection);
        reason
    }

    async fn accept(&mut self, verified: Verified, proposal: Proposal) {
        let Situation { task, permissions, case, .. } = self.situation;
        let (own, mut warnings) = (verified.patch().since(case.base), warnings(&self.oracle, verified.patch()));
        let mut edits = self.earlier.iter().filter(|_| task.goal == Goal::FixCode).map(|(file, it)| (file, it.texts()));
        let undone = edits.find_map(|(file, [is, was])| undoes(&own, file, &was, &is)).or(proposal.takes_back);
        warnings.extend(undone.iter().map(|place| format!("{place}: {UNDOES}")));
        warnings.extend(proposal.warnings);
        let (suite, cause, allowed) = (case.suite.clone(), self.cause.clone(), permissions.allowed_tests().await);
        let (origin, doubts_the_test) = (proposal.origin, undone.is_some());
        self.attempts.accepted = Some(Accepted { verified, suite, cause, warnings, allowed, origin, doubts_the_test });
        (self.attempts.best, self.attempts.unseen) = (None, None);
    }
}

async fn show_progress(situation: Situation<'_>, checking: watch::Receiver<Option<Checking>>) -> Infallible {
    loop {
        tokio::time::sleep(LONG_PROOF / 4).await;
        let Some(now) = checking.borrow().clone().filter(|it| it.started.elapsed() > LONG_PROOF) else { continue };
        let ended = situation.case.testbed.tests_ended() - now.ended_before;
        let text = match now.tests {
            Some(all) if ended <= all => format!("still checking: {} of {}", number(ended as u64), count(all, "test")),
            None if ended > 0 => format!("still checking: {} so far", count(ended, "test")),
            _ => format!("still checking, for {} s", now.started.elapsed().as_secs()),
        };
        situation.events.emit(Event::Progress { text });
        situation.task.checking.send_replace(now.patch);
    }
}
