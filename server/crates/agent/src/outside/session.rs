//! One conversation with an agent: our prompts, its updates and questions, and the guards that end its work.

use std::time::Duration;

use anyhow::Result;
use base::config::Agent;
use base::{Ending, Event, NextStep, Patch, Stop};
use serde_json::{Value, json};
use system::Command;

use super::connection::{Connection, Incoming};
use super::questions;
use super::steps::{Steps, denial_of};
use crate::guards::{Repeats, limit_reached, stuck};
use crate::tools::Context;

pub struct Session<'a> {
    context: &'a Context<'a>,
    connection: Connection<'a>,
    id: Value,
    steps: Steps<'a>,
    repeats: Repeats,
    /// The shadow as the agent's latest call left it.
    seen: Patch,
}

impl<'a> Session<'a> {
    pub async fn start(agent: &'a Agent, command: &Command, context: &'a Context<'a>) -> Result<Self> {
        context.events.emit(Event::Progress { text: format!("Starting {}", agent.title) });
        let mut connection = Connection::start(agent, command, &context.task.config.settings)?;
        let id = connection.open_session(context.shadow().tree()).await?;
        let (repeats, seen) = (Repeats::starting_at(context.case.base), context.patch());
        Ok(Self { context, connection, id, steps: Steps::new(context), repeats, seen })
    }

    /// Returns when the agent has finished, or with the limit that it has reached. It must then be paused.
    pub async fn work_on(&mut self, request: &str) -> Result<Option<Stop>> {
        let (context, settings) = (self.context, &self.context.task.config.settings);
        if let Some(stop) = limit_reached(settings, context.events, self.steps.taken) {
            return Ok(Some(stop));
        }
        let prompt = json!({"sessionId": self.id, "prompt": [{"type": "text", "text": request}]});
        self.connection.ask("session/prompt", prompt).await?;
        self.steps.begin_turn();
        loop {
            let grace = if self.steps.is_acting() { settings.test_timeout.duration() } else { Duration::ZERO };
            let update = match self.connection.next(grace).await? {
                Incoming::Update(update) => update,
                Incoming::Answer(answer) => {
                    self.steps.finish(&answer);
                    let refusal = Stop::new(Ending::GaveUp, "Not fixed: the agent refused the task.");
                    return Ok((answer["stopReason"] == "refusal").then(|| refusal.then([NextStep::ChooseModel])));
                }
                Incoming::Question { id, params } => {
                    let call = self.steps.asked_about(&params["toolCall"]);
                    let is_allowed = questions::allows(context, &call).await;
                    self.connection.answer(id, questions::answer(&params["options"], is_allowed)).await?;
                    if is_allowed { Value::Null } else { denial_of(&call) }
                }
            };
            if let Some(stop) = self.follow(&update).await {
                self.steps.interrupt();
                return Ok(Some(stop));
            }
        }
    }

    async fn follow(&mut self, update: &Value) -> Option<Stop> {
        let call = self.steps.update(update)?;
        if self.repeats.is_third(&call) {
            return Some(stuck(&call.name));
        }
        if !["read", "search"].contains(&call.name.as_str()) {
            let now = self.context.shadow().capture().await.0;
            if now != self.seen {
                self.repeats.note_change(&call, &now);
                self.seen = now;
            }
        }
        if self.steps.is_acting() {
            return None;
        }
        let limit = limit_reached(&self.context.task.config.settings, self.context.events, self.steps.taken);
        if limit.is_none() {
            self.steps.begin_turn();
        }
        limit
    }

    /// The latest turn, and what the agent last said.
    pub fn last_words(&self) -> (u32, String) {
        (self.steps.turn, self.steps.last_words.clone())
    }

    pub fn check_sign_in(&self) -> Result<()> {
        self.connection.check_sign_in(&self.steps.last_words)
    }

    /// Nothing that it has left running can then change the files that are being judged.
    pub fn pause(&self) {
        self.connection.child.pause();
    }

    pub fn resume(&self) {
        self.connection.child.resume();
    }
}
