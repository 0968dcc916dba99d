//! Passes events on with secrets masked, and keeps the tally that the guards and the report need.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::event::{Event, Frontend, Phase};
use crate::permission::{Answer, Request, Secrets};
use crate::report::{CallRecord, Totals, Turn, Usage};

pub struct EventLog {
    frontend: Arc<dyn Frontend>,
    pub secrets: Secrets,
    started: Instant,
    tally: Mutex<Tally>,
}

#[derive(Default)]
pub struct Tally {
    pub turns: Vec<Turn>,
    pub usage: Usage,
    pub cost: f64,
    is_price_unknown: bool,
    /// The position in its turn of each call that has not ended. Calls that only read end in any order.
    running: HashMap<String, usize>,
    waited: Duration,
    /// How many proofs and questions are under way.
    holds: usize,
}

impl EventLog {
    pub fn new(frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend, secrets: Secrets::default(), started: Instant::now(), tally: Mutex::default() }
    }

    pub fn emit(&self, event: Event) {
        let event = self.masked(event);
        tracing::debug!(event = %serde_json::json!(event));
        self.tally().add(&event);
        self.frontend.event(&event);
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice { text: text.into() });
    }

    pub async fn phase<T>(&self, name: Phase, work: impl Future<Output = T>) -> T {
        self.emit(Event::PhaseStart { name });
        let result = work.await;
        self.emit(Event::PhaseEnd { name });
        result
    }

    /// Tells of the start of a tool call. The result is to be called with the call's own, and whether that is an error.
    pub fn begin_call(&self, turn: u32, id: &str, tool: &str, arguments: Value) -> impl FnOnce(&str, bool) + use<'_> {
        let (id, tool, started) = (id.to_owned(), tool.to_owned(), Instant::now());
        self.emit(Event::ToolStart { turn, id: id.clone(), tool: tool.clone(), arguments: arguments.clone() });
        move |result, is_error| {
            let (result, ms) = (result.to_owned(), started.elapsed().as_millis() as u64);
            self.emit(Event::ToolEnd { turn, id, tool, arguments, result, is_error, ms });
        }
    }

    /// Tells of the start of the next turn, and returns its number.
    pub fn begin_turn(&self) -> u32 {
        let turn = self.tally().turns.len() as u32 + 1;
        self.emit(Event::ThinkStart { turn });
        turn
    }

    pub async fn ask(&self, request: &Request) -> Answer {
        self.wait_for_user(self.frontend.permit(request)).await
    }

    /// The time does not count against `time_budget`.
    pub async fn wait_for_user<T>(&self, question: impl Future<Output = T>) -> T {
        let asked = Instant::now();
        let answer = self.uninterrupted(question).await;
        self.tally().waited += asked.elapsed();
        answer
    }

    /// Keeps `time_budget` from ending the run until `work` is done.
    pub async fn uninterrupted<T>(&self, work: impl Future<Output = T>) -> T {
        self.tally().holds += 1;
        let result = work.await;
        self.tally().holds -= 1;
        result
    }

    pub fn is_held(&self) -> bool {
        self.tally().holds > 0
    }

    /// Not counting the time spent waiting for the user.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed().saturating_sub(self.tally().waited)
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock()
    }

    /// Masks every string in a value, so that a new field cannot be forgotten.
    pub fn masked<T: Serialize + DeserializeOwned>(&self, item: T) -> T {
        fn mask(value: &mut Value, secrets: &Secrets) {
            match value {
                Value::String(text) => *text = secrets.mask(text),
                Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
                Value::Object(fields) => {
                    // These hold our own fixed words, which a secret such as `PASSWORD=snapshot` must not garble.
                    let is_tag = |key: &str| ["event", "ending", "goal"].contains(&key);
                    fields.iter_mut().filter(|(key, _)| !is_tag(key)).for_each(|(_, field)| mask(field, secrets));
                }
                _ => {}
            }
        }
        let Ok(mut value) = serde_json::to_value(&item) else { return item };
        mask(&mut value, &self.secrets);
        serde_json::from_value(value).unwrap_or(item)
    }
}

impl Tally {
    fn add(&mut self, event: &Event) {
        match event {
            Event::ThinkEnd { thought, usage, cost, .. } => {
                self.turns.push(Turn { thought: thought.clone(), calls: Vec::new() });
                self.usage += *usage;
                self.cost += cost.unwrap_or(0.0);
                self.is_price_unknown |= cost.is_none();
            }
            Event::ToolStart { id, tool, arguments, .. } => {
                if let Some(turn) = self.turns.last_mut() {
                    self.running.insert(id.clone(), turn.calls.len());
                    let result = "Error: interrupted".to_owned();
                    turn.calls.push(CallRecord { tool: tool.clone(), arguments: arguments.clone(), result, ms: 0 });
                }
            }
            Event::ToolEnd { id, result, ms, .. } => {
                let place = self.turns.last_mut().zip(self.running.remove(id));
                if let Some(call) = place.and_then(|(turn, position)| turn.calls.get_mut(position)) {
                    (call.result, call.ms) = (result.clone(), *ms);
                }
            }
            Event::OracleEnd { detail, .. } => {
                if let Some(call) = self.turns.last_mut().and_then(|turn| turn.calls.last_mut()) {
                    call.result = format!("{}\n\n{detail}", call.result);
                }
            }
            _ => {}
        }
    }

    pub fn totals(&self) -> Totals {
        let Usage { input_tokens, output_tokens, .. } = self.usage;
        Totals {
            requests: self.turns.len() as u64,
            input_tokens,
            output_tokens,
            total_tokens: input_tokens.saturating_add(output_tokens),
            cost: (!self.is_price_unknown).then_some(self.cost),
        }
    }
}
