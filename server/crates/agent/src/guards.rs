//! The limits that end a run which is going nowhere.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use base::config::Settings;
use base::display::{count, number, one_line};
use base::{Ending, EventLog, NextStep, Patch, Stop, Usage, out_of_time, spent};
use models::Call;
use oracle::Unsolved;
use serde_json::Value;

use crate::tools::{Claim, Finish};

/// A model that claims success this often, with the tests still red, has nothing more to try.
const MOST_CLAIMS: u32 = 3;

const OTHER_WAYS: [NextStep; 2] = [NextStep::Hint, NextStep::ChooseModel];

pub fn reason_to_stop(finish: Option<Finish>, stuck_on: Option<&str>, claims: u32) -> Option<Unsolved> {
    if let Some(finish) = finish.filter(|finish| finish.outcome != Claim::Fixed) {
        let doubts_the_test = finish.outcome == Claim::TestIsWrong;
        let lead = if doubts_the_test { "Not fixed; the model holds that the test is wrong" } else { "Not fixed" };
        let stop = Stop::new(Ending::GaveUp, format!("{lead}: {}", one_line(&finish.summary, 1500)));
        let stop = stop.then((!doubts_the_test).then_some(NextStep::Hint));
        return Some(Unsolved { doubts_the_test, ..stop.into() });
    }
    let why = "Not fixed: the model stopped three times with the tests still failing.";
    let gave_up = (claims == MOST_CLAIMS).then(|| Stop::new(Ending::GaveUp, why).then(OTHER_WAYS));
    stuck_on.map(stuck).or(gave_up).map(Unsolved::from)
}

pub fn stuck(tool: &str) -> Stop {
    let why = format!("Stuck: the model made the same `{}` call three times.", one_line(tool, 40));
    Stop::new(Ending::Stuck, why).then(OTHER_WAYS)
}

/// Checked before each step. `steps` are those that this group has taken.
pub fn limit_reached(settings: &Settings, events: &EventLog, steps: u32) -> Option<Stop> {
    if steps >= settings.max_iterations {
        let stop = Stop::new(Ending::IterationCap, format!("No fix in {}.", count(steps as usize, "turn")));
        return Some(stop.then([NextStep::Hint, NextStep::Raise { setting: "max_iterations".to_owned() }]));
    }
    budget_spent(settings, events)
}

fn budget_spent(settings: &Settings, events: &EventLog) -> Option<Stop> {
    let (elapsed, tally) = (events.elapsed(), events.tally());
    let Usage { input_tokens, output_tokens, cache_read_tokens, .. } = tally.usage;
    let tokens = input_tokens.saturating_add(output_tokens).saturating_sub(cache_read_tokens);
    let (key, budget) = if tokens >= settings.token_budget && tokens > 0 {
        ("token_budget", format!("{} tokens", number(settings.token_budget)))
    } else if let Some(dollars) = settings.cost_budget.filter(|dollars| tally.cost >= *dollars && tally.cost > 0.0) {
        ("cost_budget", format!("${dollars}"))
    } else {
        return (elapsed >= settings.time_budget.duration()).then(|| out_of_time(settings));
    };
    Some(spent(key, &budget))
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
