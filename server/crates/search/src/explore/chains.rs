//! Candidates of several changes, where one edit mends a failure and uncovers the next.

use std::collections::BTreeSet;

use anyhow::Result;
use base::{Failure, Frame, TestId, blocking};

use super::{LEAST_ODDS, LINES_AT_ONCE, Search, by_file};
use crate::candidate::{Candidate, Change};
use crate::edit::Family;
use crate::outcome::Outcome;
use crate::survey::has_line;
use crate::suspicion::Suspicion;

const MOST_CHANGES: usize = 4;
/// How many half-way candidates of each length are taken further.
const MOST_STEPS: usize = 3;

impl Search<'_> {
    /// Whether an edit that the failure asked for has let the test get further, to another crash in the source.
    pub(super) fn moves_the_crash(&mut self, candidate: &Candidate, failure: &Failure) -> bool {
        let (Some(last), Some(frame)) = (candidate.changes.last(), failure.frames.last()) else { return false };
        let was_asked_for =
            matches!(last.edit.family, Family::Guard | Family::Spelling | Family::Import | Family::Suggestion);
        let near = i64::from(last.edit.line)..=i64::from(last.edit.line) + last.growth();
        let is_elsewhere = frame.file != last.file.path || !near.contains(&i64::from(frame.line));
        let line = candidate.line_before(&frame.file, frame.line, self.trials.is_quick(candidate));
        let is_old = |old: &Frame| old.file == frame.file && old.line == line;
        let before = self.trials.forks.as_ref().and_then(|forks| forks.failure_of(&candidate.test));
        let has_moved = !before.unwrap_or(&self.lead.failure).frames.last().is_some_and(is_old);
        was_asked_for && has_moved && last.edit.odds >= 1.0 && is_elsewhere && self.planner.file(&frame.file).is_some()
    }

    /// Whether a target that still fails has a fault of its own. If not, the candidate fits just some of the tests.
    pub(super) fn is_separate(&mut self, candidate: &Candidate, target: &TestId, outcome: &Outcome) -> bool {
        let Some((last, failure)) = candidate.changes.last().zip(outcome.failure(target)) else { return false };
        let is_untouched = match self.survey.lines_of(target) {
            Some(ran) => !has_line(Some(ran), &last.file.path, last.edit.line),
            None => {
                self.problem.report.outcome(target).failure().is_some_and(|before| before.message == failure.message)
            }
        };
        is_untouched || self.moves_the_crash(candidate, failure)
    }

    /// Queues `prefix` with each edit for the failure that is left. With `narrow`, only on the lines that it names.
    pub(super) async fn take_further(
        &mut self,
        prefix: &Candidate,
        test: &TestId,
        outcome: &Outcome,
        narrow: bool,
    ) -> Result<()> {
        let taken = self.steps.entry(prefix.changes.len()).or_default();
        let Some(mut failure) = outcome.failure(test).cloned().filter(|_| *taken < MOST_STEPS) else { return Ok(()) };
        if prefix.changes.len() >= MOST_CHANGES || !self.survivors.is_empty() {
            return Ok(());
        }
        *taken += 1;
        for frame in &mut failure.frames {
            frame.line = prefix.line_before(&frame.file, frame.line, self.trials.is_quick(prefix));
        }
        self.trials.look(test).await;
        let suspicion = match narrow {
            true => Suspicion::default().focus(&failure, |path| self.planner.file(path)),
            false => self.suspicion_for(test, &failure),
        };
        let mut lines = suspicion.ranked(&BTreeSet::new());
        lines.truncate(2 * LINES_AT_ONCE);
        let plan = self.planner.plan(by_file(lines), &failure, &outcome.names);
        for change in blocking(|| plan.changes()).await? {
            let clashes = |it: &Change| it.file.path == change.file.path && it.edit.overlaps(&change.edit);
            let is_asked_for = change.edit.odds >= 0.5 && change.edit.family != Family::Recent;
            if (is_asked_for || !narrow) && !prefix.changes.iter().any(clashes) {
                let candidate = self.candidate(prefix, change, test, &suspicion);
                if candidate.odds >= LEAST_ODDS {
                    self.queue.push(candidate);
                }
            }
        }
        Ok(())
    }
}
