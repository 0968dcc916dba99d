//! The limits that end a run which is going nowhere.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use serde_json::Value;

use super::Ending;
use super::journal::Journal;
use super::ledger::Stop;
use crate::config::Settings;
use crate::display::{count, number};
use crate::model::Call;
use crate::workspace::Patch;

/// Checked before each step. `steps` are those that this group has taken.
pub fn limit_reached(settings: &Settings, journal: &Journal, steps: u32) -> Option<Stop> {
    if steps >= settings.max_iterations {
        return Some(Stop::new(
            Ending::IterationCap,
            format!("No fix in {}. Give a hint, or raise `max_iterations`.", count(steps as usize, "turn")),
        ));
    }
    budget_spent(settings, journal)
}

pub fn budget_spent(settings: &Settings, journal: &Journal) -> Option<Stop> {
    let (elapsed, tally) = (journal.elapsed(), journal.tally());
    let tokens = tally
        .usage
        .input_tokens
        .saturating_add(tally.usage.output_tokens)
        .saturating_sub(tally.usage.cache_read_tokens);
    let (key, budget) = if tokens >= settings.token_budget && tokens > 0 {
        ("token_budget", format!("{} tokens", number(settings.token_budget)))
    } else if let Some(dollars) = settings.cost_budget.filter(|dollars| tally.cost >= *dollars && tally.cost > 0.0) {
        ("cost_budget", format!("${dollars}"))
    } else {
        return (elapsed >= settings.time_budget.duration()).then(|| out_of_time(settings));
    };
    Some(spent(key, &budget))
}

/// Drops `work` when `time_budget` is spent, even in the middle of a turn, but not during a proof or a question.
pub async fn within_time<T>(settings: &Settings, journal: &Journal, work: impl Future<Output = T>) -> Result<T, Stop> {
    let time_runs_out = async {
        loop {
            let left = settings.time_budget.duration().saturating_sub(journal.elapsed());
            if left.is_zero() && !journal.is_held() {
                break;
            }
            tokio::time::sleep(left.max(Duration::from_millis(100))).await;
        }
    };
    tokio::select! {
        biased;
        done = work => Ok(done),
        () = time_runs_out => Err(out_of_time(settings)),
    }
}

fn out_of_time(settings: &Settings) -> Stop {
    spent("time_budget", &format!("{} s", settings.time_budget.0))
}

fn spent(key: &str, budget: &str) -> Stop {
    Stop::new(Ending::BudgetSpent, format!("The budget of {budget} is spent. Give a hint, or raise `{key}`."))
}

/// Notices a model that goes round in circles.
#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    /// How often each call has come, and whether it ever changed the shadow.
    calls: HashMap<u64, (u32, bool)>,
    states: HashSet<u64>,
}

impl Repeats {
    pub fn starting_at(patch: &Patch) -> Self {
        let mut repeats = Self::default();
        repeats.states.insert(repeats.hasher.hash_one(patch));
        repeats
    }

    /// Counts a call, and says whether this is its third time.
    pub fn is_third(&mut self, call: &Call) -> bool {
        let key = self.key(call);
        let (times, _) = self.calls.entry(key).or_default();
        *times += 1;
        *times >= 3 && !call.name.eq_ignore_ascii_case("finish")
    }

    /// In a state not seen before, looking again is no repeat.
    pub fn note_change(&mut self, call: &Call, patch: &Patch) {
        let key = self.key(call);
        self.calls.entry(key).or_default().1 = true;
        if self.states.insert(self.hasher.hash_one(patch)) {
            self.calls.retain(|_, (_, has_changed)| *has_changed);
        }
    }

    fn key(&self, call: &Call) -> u64 {
        let mut arguments = call.arguments.clone().unwrap_or_else(Value::String);
        arguments.sort_all_objects();
        self.hasher.hash_one((call.name.to_lowercase(), arguments.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::sleep;

    use super::*;
    use crate::agent::{Event, Frontend};
    use crate::config::Seconds;
    use crate::permission::{Answer, Request};

    struct SlowUser;

    #[async_trait::async_trait]
    impl Frontend for SlowUser {
        fn event(&self, _: &Event) {}

        async fn permit(&self, _: &Request) -> Answer {
            sleep(Duration::from_secs(500)).await;
            Answer::Once
        }
    }

    #[tokio::test(start_paused = true)]
    async fn time_runs_out_within_a_turn_but_not_in_a_question_or_a_proof() {
        let settings = Settings { time_budget: Seconds(60.0), ..Settings::default() };
        let (journal, seconds, mut done) = (Journal::new(Arc::new(SlowUser)), Duration::from_secs, Vec::new());
        let work = async {
            journal.ask(&Request::edit_tests("a")).await;
            sleep(seconds(50)).await;
            done.push("turn");
            journal.uninterrupted(sleep(seconds(1000))).await;
            done.push("proof");
            sleep(seconds(1)).await;
            done.push("next turn");
        };
        assert_eq!(within_time(&settings, &journal, work).await.unwrap_err().ending, Ending::BudgetSpent);
        assert_eq!(done, ["turn", "proof"]);
    }
}
