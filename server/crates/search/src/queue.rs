//! The candidates that wait for their first test, with the best chance for their cost in front.

use std::collections::HashSet;

use crate::candidate::Candidate;
use crate::sense::is_sensible;
use crate::suspicion::Suspicion;
use crate::trial::Trials;

/// How many trials in a shared fork take as long as one in a fork of its own, or in a fresh process.
const OWN_FORK_COST: f64 = 5.0;
const FRESH_COST: f64 = 60.0;
/// Below this worth, the wait is longer than the chance deserves.
const LEAST_WORTH: f64 = 0.001;

#[derive(Default)]
pub struct Queue {
    /// The next is last.
    pub waiting: Vec<Candidate>,
    is_sorted: bool,
    seen: HashSet<u64>,
}

pub fn cost(candidate: &Candidate, trials: &Trials<'_>) -> f64 {
    match trials.is_warm() {
        true if candidate.needs_import => FRESH_COST,
        true if candidate.needs_own_fork => OWN_FORK_COST,
        _ => 1.0,
    }
}

pub fn worth(candidate: &Candidate, trials: &Trials<'_>) -> f64 {
    candidate.odds * candidate.suspicion / cost(candidate, trials)
}

impl Queue {
    /// A candidate is taken only once.
    pub fn push(&mut self, candidate: Candidate) {
        if self.seen.insert(candidate.fingerprint()) {
            self.put_back(candidate);
        }
    }

    pub fn put_back(&mut self, candidate: Candidate) {
        self.waiting.push(candidate);
        self.is_sorted = false;
    }

    pub fn reweigh(&mut self, suspicion: &Suspicion) {
        for candidate in &mut self.waiting {
            if let [only] = &candidate.changes[..] {
                candidate.suspicion = suspicion.in_change(only);
            }
        }
        self.is_sorted = false;
    }

    /// The worth of the next candidate.
    pub fn best(&mut self, trials: &Trials<'_>) -> f64 {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.waiting.sort_by(|left, right| worth(left, trials).total_cmp(&worth(right, trials)));
        }
        self.waiting.last().map_or(0.0, |next| worth(next, trials))
    }

    /// The best of the `wanted`: enough for one round in forks, or else one for a fresh process.
    pub fn next(&mut self, trials: &Trials<'_>, wanted: impl Fn(&Candidate) -> bool) -> Vec<Candidate> {
        self.best(trials);
        let (mut batch, mut passed_over, mut load) = (Vec::new(), Vec::new(), 0.0);
        while load < 1.0
            && let Some(candidate) = self.waiting.pop_if(|next| worth(next, trials) >= LEAST_WORTH)
        {
            let forks = trials.forks.as_ref().filter(|_| !candidate.needs_import);
            match forks {
                _ if !wanted(&candidate) => passed_over.push(candidate),
                Some(forks) => {
                    load += forks.load(&candidate);
                    batch.push(candidate);
                }
                None if !batch.is_empty() => {
                    passed_over.push(candidate);
                    break;
                }
                None if is_sensible(&candidate) => {
                    batch.push(candidate);
                    break;
                }
                None => {}
            }
        }
        self.waiting.extend(passed_over.into_iter().rev());
        batch
    }
}
