//! The solver called `builtin`: search, and propose the best edit unless it is only a lead.

use anyhow::Result;
use async_trait::async_trait;
use base::display::one_line;
use base::permission::Kind;
use base::{Ending, Event, EventLog, Goal, NextStep, Phase, RunReport, Stop, Task, changed_ranges};
use evidence::gather;
use models::{Call, Recording, Reply};
use oracle::{Assignment, Proposal, Ruling, Situation, Solver, Unsolved};
use serde_json::{Value, json};
use testbed::Case;
use tokio::time::timeout;

use crate::findings::{Findings, Fix};
use crate::problem::TIME_LIMIT;
use crate::searcher::{Query, Searcher};
use crate::warm_up::{run_beside_new_worker, survey_in_forks};

const SEARCHING: &str = "Searching for a small edit that makes the tests pass.";
const SEARCHING_AGAIN: &str = "The full check refused that. Searching again, with all of the suite.";

pub struct SearchSolver {
    recording: Option<Recording>,
}

impl SearchSolver {
    pub fn new(recording: Option<Recording>) -> Self {
        Self { recording }
    }

    pub fn first_step() -> Reply {
        step(1, SEARCHING, "mutate", [json!({})])
    }

    /// Its steps are shown as turns, named as the tools with which a model would take them.
    fn begin_turn(&self, events: &EventLog, thought: &str, tool: &str, arguments: Vec<Value>) -> (u32, Vec<Call>) {
        let turn = events.begin_turn();
        let step = step(turn, thought, tool, arguments);
        self.recording.iter().for_each(|recording| recording.add(&step, &[], &|text| events.notice(text)));
        let (thought, stop, usage) = (step.thought, step.stop.as_ref().to_owned(), step.usage);
        events.emit(Event::ThinkEnd { turn, thought, stop, usage, cost: Some(0.0) });
        (turn, step.calls)
    }

    async fn search(&self, searcher: &mut Searcher, query: Query<'_>, thought: &str) -> Result<Findings> {
        let Situation { events, case, .. } = query.situation;
        let (turn, calls) = self.begin_turn(events, thought, "mutate", vec![json!({})]);
        let end = events.begin_call(turn, &calls[0].id, "mutate", json!({}));
        let findings = searcher.search(query).await;
        let text = findings.as_ref().map_or_else(|error| format!("Error: {error:#}"), Findings::to_string);
        end(&case.testbed.clean(&text), findings.is_err());
        findings
    }

    fn show_edits(&self, events: &EventLog, fix: &Fix, cause: &str) -> u32 {
        let (turn, calls) = self.begin_turn(events, cause, "edit", fix.calls.iter().map(|it| json!(it)).collect());
        for (call, edit) in calls.iter().zip(&fix.calls) {
            let changed = changed_ranges(&Vec::from_iter(edit.old.lines()), &Vec::from_iter(edit.new.lines()));
            let (added, removed) =
                changed.iter().fold((0, 0), |sum, (old, new)| (sum.0 + new.len(), sum.1 + old.len()));
            events.begin_call(turn, &call.id, "edit", json!(edit))(&format!("+{added} / -{removed} lines"), false);
        }
        turn
    }
}

#[async_trait]
impl Solver for SearchSolver {
    fn prepare(&self, task: &Task, events: &EventLog) {
        task.hint.iter().for_each(|_| events.notice("`builtin` cannot read a hint; a language model can."));
    }

    async fn reproduce(&self, case: Case<'_>) -> Result<RunReport> {
        run_beside_new_worker(case).await
    }

    async fn solve(&self, assignment: Assignment<'_>) -> Result<Option<Unsolved>> {
        let (situation @ Situation { task, events, case, .. }, mut searcher) =
            (assignment.situation, Searcher::default());
        if task.goal != Goal::FixCode {
            let why = "`builtin` only searches the source; updating this test takes a language model.";
            return Ok(Some(Stop::new(Ending::Error, why).then([NextStep::ChooseModel]).into()));
        }
        let gathering = async {
            let (forks, survey) = timeout(TIME_LIMIT / 2, survey_in_forks(&case)).await.ok().flatten().unzip();
            searcher.forks = forks;
            gather(&case, &task.data(), survey).await
        };
        let evidence = events.phase(Phase::Evidence, gathering).await;
        let Some(mut judge) = assignment.into_judge(evidence.clues(&case)).await? else { return Ok(None) };
        let mut refused = Vec::new();
        loop {
            let (targets, protection) = (judge.targets(), judge.protection());
            let situation = Situation { case: Case { failing: &targets, ..case }, ..situation };
            let query =
                Query { situation, evidence: &evidence, protection, patch: case.base, within: None, refused: &refused };
            let thought = if refused.is_empty() { SEARCHING } else { SEARCHING_AGAIN };
            let findings = match self.search(&mut searcher, query, thought).await {
                Ok(findings) => findings,
                Err(error) => return Ok(Some(give_up(&case, Stop::error(&error)))),
            };
            if let Some(fix) = findings.fixes.first().filter(|_| findings.is_credible) {
                let (patch, cause) = (case.base.then(&fix.patch), format!("The search found {}.", fix.title));
                let turn = self.show_edits(events, fix, &cause);
                let mut proposal = Proposal { related: evidence.related(&patch), patch, cause, ..Proposal::default() };
                fix.describe(&mut proposal, case.base);
                refused.push(proposal.patch.clone());
                if matches!(judge.judge(turn, proposal).await?, Ruling::Fixed) || judge.targets().is_empty() {
                    return Ok(None);
                } else if findings.is_early && refused.len() == 1 {
                    continue;
                }
            }
            // A test that the search cannot mend must not hold up one that it can.
            let wants_parts = findings.fixes.is_empty() && refused.is_empty();
            return Ok(Some(Unsolved { wants_parts, ..give_up(&case, no_fix(&findings)) }));
        }
    }
}

fn step(turn: u32, thought: &str, tool: &str, arguments: impl IntoIterator<Item = Value>) -> Reply {
    let call = |(arguments, number)| Call {
        id: format!("builtin_{turn}_{number}"),
        name: tool.into(),
        arguments: Ok(arguments),
    };
    let calls = arguments.into_iter().zip(1..).map(call).collect();
    Reply { thought: thought.to_owned(), stop: models::Stop::ToolUse, calls, ..Reply::default() }
}

fn give_up(case: &Case<'_>, stop: Stop) -> Unsolved {
    let why = format!("Not fixed: {} No language model was used.", one_line(&case.testbed.clean(&stop.why), 1300));
    Stop { ending: Ending::GaveUp, why, ..stop }.then([NextStep::ChooseModel]).into()
}

fn no_fix(findings: &Findings) -> Stop {
    let brief = match findings.fixes.first().filter(|best| !best.warnings.is_empty()) {
        Some(_) => "The built-in search found a lead, but the tests cannot confirm it.",
        None => "The built-in search found no small edit that fixes this.",
    };
    let allow = findings.was_denied_connection.then(|| NextStep::Allow { rule: Kind::Network.to_string() });
    Stop { brief: Some(brief.to_owned()), ..Stop::new(Ending::GaveUp, why_no_fix(findings)) }.then(allow)
}

fn why_no_fix(findings: &Findings) -> String {
    let Some(best) = findings.fixes.first() else { return findings.to_string() };
    let shown = findings.fixes.iter().flat_map(|fix| fix.calls.first()).map(|edit| {
        let only_in = |text: &str, other: &str| {
            let lines = text.lines().filter(|line| !other.lines().any(|kept| kept == *line));
            one_line(&lines.collect::<Vec<_>>().join(" "), 60)
        };
        match [only_in(&edit.new, &edit.old), only_in(&edit.old, &edit.new)] {
            [added, _] if !added.is_empty() => format!("`{added}` in {}", edit.path),
            [_, removed] if !removed.is_empty() => format!("removing `{removed}` from {}", edit.path),
            _ => format!("moving or repeating a line in {}", edit.path),
        }
    });
    let (effort, shown, suspects) =
        (findings.effort(), shown.take(2).collect::<Vec<_>>().join("; "), &findings.suspects);
    match best.warnings.first() {
        None => format!("{effort} Those that pass the failing tests were refused by the full check ({shown})."),
        Some(doubt) => {
            format!("{effort} Leads that pass, but are no fix: {shown}. As for the first: {doubt}{suspects}")
        }
    }
}
