//! One round of a search: edits are made, screened with one failing test, and checked if they pass it.

use std::time::Duration;

use anyhow::Result;
use base::{Failure, TestId, blocking};

use super::{EFFORT_PER_APPROACH, LEAST_ODDS, LINES_AT_ONCE, Lead, Search, by_file};
use crate::candidate::{Candidate, Change};
use crate::check::Checked;
use crate::queue::{cost, worth};
use crate::sense::is_sensible;
use crate::survivor::{Survivor, bar};
use crate::suspicion::Suspicion;

/// An edit with less than this share of the bar is not worth a trial, even as a lead.
const LEAST_OF_THE_BAR: f64 = 0.15;
/// How long to go on for rivals once there is a survivor: in trials, in trials if it mends only one test, and at most.
const RIVALS: f64 = 60.0;
const RIVALS_ALONE: f64 = 300.0;
const RIVALS_TIME: Duration = Duration::from_secs(8);

impl Search<'_> {
    /// Screens one batch, and checks what passes. False if nothing is worth trying.
    pub(super) async fn try_more(&mut self) -> Result<bool> {
        let (mut is_exhausted, least) = (false, LEAST_OF_THE_BAR * bar(self.lead.suspicion.lines()));
        let least_worth = self.least_worth();
        let batch = loop {
            let has_made = self.make_edits(is_exhausted).await?;
            let (best, trials) = (self.survivors.first(), &self.trials);
            let is_late = best.is_some_and(|best| self.is_late_for_rivals(best));
            let batch = self.queue.next(trials, |it| match best {
                _ if worth(it, trials) < least_worth => false,
                Some(best) => best.is_worth_a_try_beside(it, worth(it, trials), is_late, trials.is_warm()),
                None => it.plausibility() >= least,
            });
            if !batch.is_empty() {
                break batch;
            } else if !has_made && (is_exhausted || best.is_some() || least_worth > 0.0) {
                return Ok(false);
            }
            is_exhausted = best.is_none() && least_worth == 0.0;
        };
        let outcomes = self.trials.screen(&batch).await?;
        let mut passing = Vec::new();
        for (candidate, outcome) in batch.into_iter().zip(outcomes) {
            let Some(outcome) = outcome else {
                self.queue.put_back(candidate);
                continue;
            };
            self.spent.tried += usize::from(!outcome.needs_import && !candidate.needs_own_fork);
            self.spent.effort += cost(&candidate, &self.trials);
            self.spent.lacked_a_connection |= outcome.failure(&candidate.test).is_some_and(Failure::lacks_a_connection);
            if outcome.needs_import {
                self.queue.push(Candidate { needs_import: true, ..candidate });
            } else if outcome.passed(&candidate.test) {
                if self.is_worth_checking(&candidate) {
                    let mut survivor = Survivor::new(candidate, self.lead.suspicion.lines());
                    survivor.cannot_be_watched = !self.trials.is_warm();
                    passing.push(survivor);
                }
            } else if outcome.is_doubtful && !candidate.needs_own_fork {
                self.queue.push(Candidate { needs_own_fork: true, ..candidate });
            } else if outcome.failure(&candidate.test).is_some_and(|it| self.moves_the_crash(&candidate, it)) {
                self.take_further(&candidate, &candidate.test, &outcome, true).await?;
            }
        }
        let before = self.survivors.first().map(Survivor::score);
        self.check_all(passing).await?;
        if self.survivors.first().map(Survivor::score) > before {
            self.spent.until_best = (self.spent.effort, self.spent.trying);
        }
        Ok(true)
    }

    fn is_late_for_rivals(&self, best: &Survivor) -> bool {
        let (effort, time) = (self.spent.effort - self.spent.until_best.0, self.spent.trying - self.spent.until_best.1);
        let enough = match best.is_alone {
            // Another edit may explain the other failures too.
            true if self.survey.report.failures().count() > 1 => EFFORT_PER_APPROACH,
            true => RIVALS_ALONE,
            false => RIVALS,
        };
        time > RIVALS_TIME || (self.trials.is_warm() && effort > enough)
    }

    /// Makes the edits of the next lines, if they could come before those that wait. False if it did not.
    async fn make_edits(&mut self, is_needed: bool) -> Result<bool> {
        let mut lines = self.lead.suspicion.ranked(&self.lead.done);
        let bar = self.survivors.first().map_or(0.0, |best| best.least_rival_worth());
        let bar = bar.max(self.least_worth());
        let bar = if is_needed { bar } else { self.queue.best(&self.trials).max(bar) };
        // The likeliest slip of a line has odds of about 2.
        if lines.first().is_none_or(|(weight, _)| 2.0 * weight < bar) {
            return Ok(false);
        }
        let top = lines[0].0;
        lines.truncate(lines.partition_point(|(weight, _)| *weight >= top / 3.0).clamp(20, LINES_AT_ONCE));
        self.lead.done.extend(lines.iter().map(|(_, line)| line.clone()));
        let plan = self.planner.plan(by_file(lines), &self.lead.failure, &self.lead.names);
        let changes = blocking(|| plan.changes()).await?;
        for change in changes.into_iter().filter(|change| change.edit.odds >= LEAST_ODDS) {
            let Lead { test, suspicion, .. } = &self.lead;
            self.queue.push(self.candidate(&Candidate::default(), change.clone(), test, suspicion));
            self.lead.changes.push(change);
        }
        Ok(true)
    }

    /// `prefix`, which may be empty, with one more change.
    pub(super) fn candidate(
        &self,
        prefix: &Candidate,
        change: Change,
        test: &TestId,
        suspicion: &Suspicion,
    ) -> Candidate {
        let (file, ran) = (&change.file.path, self.survey.lines_of(test));
        // A file that the test does not seem to run may run on import, or in a process that the test starts.
        let is_remote = ran.is_some_and(|ran| !ran.contains_key(file)) && prefix.changes.is_empty();
        let needs_import = prefix.needs_import || is_remote || change.function().is_none();
        let (odds, suspicion) = match prefix.changes.is_empty() {
            true => (change.edit.odds, suspicion.in_change(&change)),
            false => (prefix.odds * (change.edit.odds * suspicion.in_change(&change) / 2.0).min(0.7), prefix.suspicion),
        };
        let changes = prefix.changes.iter().cloned().chain([change]).collect();
        Candidate { changes, odds, suspicion, test: test.clone(), needs_import, needs_own_fork: false }
    }

    /// Keeps those that still pass, after they have met the tests that they had not.
    pub(super) async fn check_all(&mut self, mut waiting: Vec<Survivor>) -> Result<()> {
        waiting.sort_by(|left, right| left.score().total_cmp(&right.score()));
        while !waiting.is_empty() {
            let at_once = if waiting.iter().all(|it| self.trials.is_quick(&it.candidate)) { 4 } else { 1 };
            let mut next = waiting.split_off(waiting.len().saturating_sub(at_once));
            next.retain(|it| it.is_checked() || self.could_rival(&it.candidate));
            for checked in self.checker.check(&mut self.trials, &self.survey, next).await? {
                match checked {
                    Checked::Survives(survivor) => self.survivors.push(survivor),
                    Checked::Partly(candidate, target, outcome) if self.is_separate(&candidate, &target, &outcome) => {
                        self.take_further(&candidate, &target, &outcome, false).await?;
                    }
                    Checked::Partly(..) | Checked::Rejected => {}
                }
            }
            self.rank();
        }
        Ok(())
    }

    pub(super) fn rank(&mut self) {
        let is_outdone =
            |one: &Survivor| self.survivors.iter().any(|it| it.outdoes(one) && it.score() > 0.05 * one.score());
        let mut is_outdone = self.survivors.iter().map(is_outdone).collect::<Vec<_>>().into_iter();
        self.survivors.retain(|_| is_outdone.next() != Some(true));
        self.survivors.sort_by(|left, right| right.score().total_cmp(&left.score()));
    }

    fn could_rival(&self, candidate: &Candidate) -> bool {
        self.survivors.first().is_none_or(|best| best.is_rivalled_by(candidate, candidate.plausibility()))
    }

    fn is_worth_checking(&self, candidate: &Candidate) -> bool {
        let patch = candidate.patch(self.problem.testbed.shadow(), self.problem.base);
        patch.is_some_and(|patch| (self.problem.allows)(&patch)) && is_sensible(candidate)
    }
}
