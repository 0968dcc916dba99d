//! The loop: think, act, observe and evaluate, until the judge or a guard ends it.

use std::sync::Once;

use anyhow::Result;
use async_trait::async_trait;
use base::display::clip;
use base::{Event, EventLog, NextStep, Phase, Stop, Task};
use evidence::gather;
use models::{Message, Model, Recording, Reply, ToolResult};
use oracle::{Assignment, Judge, Proposal, Ruling, Situation, Solver, Unsolved};
use testbed::{Case, Testbed};

use crate::act::Actor;
use crate::guards::{Repeats, limit_reached, reason_to_stop};
use crate::prompt;
use crate::tools::{Claim, Context, Finish, Toolbox, credit};
use crate::transcript::{Transcript, opening_budget};

const UNKNOWN_PRICE: &str =
    "This model's price is unknown, so `cost_budget` cannot stop the run; set its price, or `token_budget`.";

pub struct AgentLoop {
    model: Box<dyn Model>,
    recording: Option<Recording>,
    told_of_price: Once,
}

impl AgentLoop {
    pub fn new(model: Box<dyn Model>, recording: Option<Recording>) -> Self {
        Self { model, recording, told_of_price: Once::new() }
    }

    async fn take_turns(&self, mut actor: Actor<'_>, judge: &mut Judge<'_>) -> Result<Option<Unsolved>> {
        let (context, mut steps, mut claims) = (actor.context, 0, 0);
        let mut transcript = self.open_transcript(context, &actor.toolbox).await;
        loop {
            if let Some(stop) = limit_reached(&context.task.config.settings, context.events, steps) {
                return Ok(Some(stop.into()));
            }
            steps += 1;

            // Think.
            judge.work_in_background();
            let (turn, reply) = self.think(context, &mut transcript).await?;

            // Act.
            let before = context.patch();
            let results = actor.act(turn, &reply.calls, judge).await;

            // Observe.
            let finish = context.work().finish.take();
            let is_claim = reply.calls.is_empty() || finish.as_ref().is_some_and(|it| it.outcome == Claim::Fixed);
            claims += u32::from(is_claim);

            // Evaluate.
            let mut verdict = String::new();
            if is_claim || context.patch() != before {
                match judge.judge(turn, proposal(context, &reply, finish.as_ref())).await? {
                    Ruling::Fixed => return Ok(None),
                    Ruling::NotFixed(reason) => verdict = reason,
                }
                let patch = context.patch();
                context.work().refused.push(patch);
            }
            if judge.targets().is_empty() {
                return Ok(None);
            } else if let Some(unsolved) = reason_to_stop(finish, actor.stuck_on.as_deref(), claims) {
                return Ok(Some(unsolved));
            }
            transcript.push(answer(results, &verdict));
        }
    }

    async fn open_transcript(&self, context: &Context<'_>, toolbox: &Toolbox) -> Transcript {
        let (task, tools) = (context.task, toolbox.specs());
        let system = prompt::system(task.goal);
        let opening = prompt::opening(context.evidence, task, opening_budget(&*self.model, system, &tools).await);
        Transcript::new(system.to_owned(), tools, context.clean(&opening))
    }

    async fn think(&self, context: &Context<'_>, transcript: &mut Transcript) -> Result<(u32, Reply)> {
        let (events, turn) = (context.events, context.events.begin_turn());
        let reply = transcript.step(&*self.model, &recap(context), &|text| events.notice(text)).await;
        let reply = reply.map_err(|error| Stop::error(&error.into()).then([NextStep::CheckModel]))?;
        self.recording.iter().for_each(|it| it.add(&reply, &self.model.keys(), &|text| events.notice(text)));
        let (thought, stop, usage) = (reply.thought.clone(), reply.stop.as_ref().to_owned(), reply.usage);
        events.emit(Event::ThinkEnd { turn, thought, stop, usage, cost: reply.cost });
        if reply.cost.is_none() && context.task.config.settings.cost_budget.is_some() {
            self.told_of_price.call_once(|| events.notice(UNKNOWN_PRICE));
        }
        context.shadow().check().map(|()| (turn, reply))
    }
}

#[async_trait]
impl Solver for AgentLoop {
    fn prepare(&self, _: &Task, events: &EventLog) {
        self.model.keys().into_iter().for_each(|key| events.secrets.learn_value(key));
    }

    async fn solve(&self, assignment: Assignment<'_>) -> Result<Option<Unsolved>> {
        let situation @ Situation { task, events, case, .. } = assignment.situation;
        let evidence = events.phase(Phase::Evidence, gather(&case, &task.data(), None)).await;
        let Some(mut judge) = assignment.into_judge(evidence.clues(&case)).await? else { return Ok(None) };
        let targets = judge.targets();
        let situation = Situation { case: Case { failing: &targets, ..case }, ..situation };
        let context = Context::new(situation, &evidence, judge.protection().clone());
        let toolbox = Toolbox::new(case.testbed.runner(case.suite).await?.can_inspect());
        let actor = Actor { context: &context, toolbox, repeats: Repeats::starting_at(case.base), stuck_on: None };
        self.take_turns(actor, &mut judge).await
    }
}

fn proposal(context: &Context<'_>, reply: &Reply, finish: Option<&Finish>) -> Proposal {
    let cause = finish.filter(|_| reply.thought.trim().is_empty()).map_or(&reply.thought, |it| &it.summary).clone();
    let patch = context.patch();
    let mut proposal = Proposal { related: context.evidence.related(&patch), patch, cause, ..Proposal::default() };
    credit(context, &mut proposal);
    proposal
}

/// The last result of a turn ends with the verdict.
fn answer(mut results: Vec<ToolResult>, verdict: &str) -> Message {
    let Some(last) = results.last_mut() else {
        return Message::User(format!("{verdict}\nChange the code by calling a tool, or call `finish`."));
    };
    last.content = format!("{}\n\n{verdict}", last.content).trim_end().to_owned();
    Message::Results(results)
}

/// What a fresh transcript must be told, should the old one get too long.
fn recap(context: &Context<'_>) -> String {
    let notes = context.work().notes.join("\n");
    let diff = context.patch().since(context.case.base).diff();
    let parts = [("Your notes", notes), ("Your changes so far", clip(&diff, 12_000).into_owned())];
    let parts = parts.iter().filter(|(_, text)| !text.is_empty()).map(|(title, text)| format!("{title}:\n{text}"));
    context.clean(&parts.collect::<Vec<_>>().join("\n\n"))
}
