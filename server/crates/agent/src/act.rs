//! Carries out the calls of one reply. Each gets exactly one result, whether it ran or not.

use anyhow::{Result, anyhow};
use base::display::clip;
use base::{CallRecord, EventLog};
use futures_util::future::join_all;
use models::{Call, ToolResult};
use oracle::Judge;
use serde_json::{Value, json};

use crate::guards::Repeats;
use crate::tools::{Context, Needs, Toolbox};

const LONGEST_RESULT: usize = 30_000;

pub struct Actor<'a> {
    pub context: &'a Context<'a>,
    pub toolbox: Toolbox,
    pub repeats: Repeats,
    /// The tool whose call came a third time.
    pub stuck_on: Option<String>,
}

/// The calls that have not started. If the run is cancelled, the report still has a result for each.
struct Waiting<'a> {
    events: &'a EventLog,
    calls: &'a [Call],
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let unrun = self.calls.iter().map(|call| {
            let arguments = call.arguments.clone().unwrap_or_else(|_| json!({}));
            let result = "Error: not run: the run was cancelled".to_owned();
            self.events.masked(CallRecord { tool: call.name.clone(), arguments, result, ms: 0 })
        });
        if let Some(turn) = self.events.tally().turns.last_mut() {
            turn.calls.extend(unrun);
        }
    }
}

impl Actor<'_> {
    pub async fn act(&mut self, turn: u32, calls: &[Call], judge: &mut Judge<'_>) -> Vec<ToolResult> {
        let needs = |call: &Call| self.toolbox.find(&call.name).map_or(Needs::OnlyToRead, |tool| tool.needs);
        let batches: Vec<(&[Call], Needs)> = calls
            .chunk_by(|a, b| [a, b].map(needs) == [Needs::OnlyToRead; 2])
            .map(|batch| (batch, needs(&batch[0])))
            .collect();
        let mut results = Vec::new();
        let mut waiting = Waiting { events: self.context.events, calls };
        for (batch, needs) in batches {
            let refusals: Vec<_> =
                batch.iter().enumerate().map(|(index, call)| self.refusal(call, results.len() + index)).collect();
            if needs == Needs::TheShadow && refusals[0].is_none() {
                judge.give_way().await;
            }
            let before = self.context.patch();
            waiting.calls = &waiting.calls[batch.len()..];
            results.extend(
                join_all(batch.iter().zip(refusals).map(|(call, refusal)| self.timed(turn, call, refusal))).await,
            );
            let after = self.context.patch();
            if after != before {
                self.repeats.note_change(&batch[0], &after);
            }
        }
        results
    }

    fn refusal(&mut self, call: &Call, position: usize) -> Option<&'static str> {
        if position > 0 && self.context.task.config.settings.one_tool_per_turn {
            return Some("not run: only the first call of a reply runs");
        }
        if self.stuck_on.is_none() && self.repeats.is_third(call) {
            self.stuck_on = Some(call.name.clone());
        }
        self.stuck_on.as_ref().map(|_| "not run: the same call has come a third time")
    }

    async fn timed(&self, turn: u32, call: &Call, refusal: Option<&str>) -> ToolResult {
        let arguments = call.arguments.clone().unwrap_or_else(|_| json!({}));
        let end = self.context.events.begin_call(turn, &call.id, &call.name, arguments);
        let (text, is_error) = match self.call(call, refusal).await {
            Ok(text) => (text, false),
            Err(error) => (format!("Error: {error:#}"), true),
        };
        let content = clip(&self.context.clean(&text), LONGEST_RESULT).into_owned();
        end(&content, is_error);
        ToolResult { id: call.id.clone(), content, is_error }
    }

    async fn call(&self, call: &Call, refusal: Option<&str>) -> Result<String> {
        if let Some(refusal) = refusal {
            return Err(anyhow!("{refusal}"));
        }
        let arguments: Value = call.arguments.clone().map_err(anyhow::Error::msg)?;
        (self.toolbox.find(&call.name)?.run)(self.context, arguments).await
    }
}
