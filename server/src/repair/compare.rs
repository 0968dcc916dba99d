//! Ranks the survivors, and finds out which of them really differ from the best.

use anyhow::Result;

use super::candidate::Change;
use super::trial::{Job, Outcome, Trials};
use super::vet::{Survivor, Vet};
use crate::runner::TestId;

const MOST_COMPARED: usize = 6;
const CHECKS: usize = 300;

/// Leaves the best survivor first, followed by those that are not known to behave as it does.
pub async fn rank(
    survivors: &mut Vec<Survivor>,
    failing: &[TestId],
    trials: &mut Trials<'_>,
    vet: &mut Vet<'_>,
) -> Result<()> {
    loop {
        survivors.sort_by(|left, right| right.score().total_cmp(&left.score()));
        let Some(best) = survivors.first().filter(|best| trials.is_quick(&best.candidate)) else { return Ok(()) };
        let is_close = |it: &usize| {
            best.is_rivalled_by(&survivors[*it].candidate, survivors[*it].score())
                && trials.is_quick(&survivors[*it].candidate)
        };
        let close: Vec<_> = (0..survivors.len()).filter(is_close).take(MOST_COMPARED).collect();
        if close.len() < 2 {
            return Ok(());
        }
        let mut watch: Vec<&Change> = close.iter().flat_map(|it| &survivors[*it].candidate.changes).collect();
        let checks = vet.reaching(trials, &watch, true, CHECKS);
        watch.sort_by_key(|change| change.place());
        watch.dedup_by_key(|change| change.place());
        let targets = failing.iter().filter(|id| trials.knows(id)).map(|id| (id, false));
        let tests: Vec<_> = targets.chain(checks.iter().map(|id| (*id, true))).collect();
        // The best runs twice, to show which values vary by themselves.
        let job = |it: &usize| Job {
            candidate: &survivors[*it].candidate,
            tests: tests.clone(),
            watch: watch.clone(),
            probe: true,
        };
        let jobs: Vec<_> = close.iter().chain(&close[..1]).map(job).collect();
        let mut outcomes = trials.run(&jobs).await?;
        let again = outcomes.pop().unwrap_or_default();

        let mut dropped = Vec::new();
        for (&place, outcome) in close.iter().zip(&outcomes) {
            let broken = checks.iter().find(|id| outcome.failure(id).is_some());
            if let Some(broken) = broken
                && vet.is_sound(trials, broken).await?
            {
                dropped.push(place);
            }
        }
        let is_settled = !dropped.contains(&0);
        if is_settled {
            let alike = close.iter().zip(&outcomes).skip(1).filter(|(_, other)| agree(&outcomes[0], &again, other));
            dropped.extend(alike.map(|(place, _)| *place));
        }
        let mut places = 0..;
        survivors.retain(|_| places.next().is_some_and(|place| !dropped.contains(&place)));
        if is_settled {
            return Ok(());
        }
    }
}

fn agree(best: &Outcome, again: &Outcome, other: &Outcome) -> bool {
    let steady = best.values.iter().filter(|(key, value)| again.values.get(*key) == Some(value));
    let same: Vec<_> = steady.filter_map(|(key, value)| Some(other.values.get(key)? == value)).collect();
    !same.is_empty() && !same.contains(&false)
}
