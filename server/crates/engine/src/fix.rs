//! One run: reproduce the failures, then have the solver propose patches for each group of them.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use base::{Event, EventLog, Frontend, Goal, NextStep, Permissions, Phase, Stop, Target, Task};
use oracle::{Assignment, Runs, Situation, Solver, Unsolved};
use testbed::Case;
use tokio_util::sync::CancellationToken;

use crate::choosing::ask_for_model;
use crate::newly_broken;
use crate::outcome::Outcome;
use crate::recheck::project_state;
use crate::reproduce::{self, Group, Reproduced};
use crate::results::Results;
use crate::run::Run;
use crate::snapshot::open_testbed;
use crate::time_budget::within_time;
use crate::update_snapshots::{speak_of_a_snapshot, update_snapshots};

/// Always ends with an `AgentEnd` event, and never changes the user's files.
pub async fn fix_with(
    task: &Task,
    solver: &dyn Solver,
    frontend: Arc<dyn Frontend>,
    cancel: &CancellationToken,
) -> Outcome {
    let (events, mut results) = (EventLog::new(frontend), Results::default());
    let work = async {
        events.secrets.learn_environment();
        solver.prepare(task, &events);
        events.emit(start_of(task));
        // These futures are too large to be moved about on a thread's stack.
        Box::pin(fix_all(task, solver, &events, &mut results)).await
    };
    match cancel.run_until_cancelled(within_time(&task.config.settings, &events, work)).await {
        Some(Ok(Ok(()))) => {}
        Some(Ok(Err(error))) => results.stop(Stop::error(&error)),
        Some(Err(spent)) => results.stop(spent),
        None => results.cancel(),
    }
    let outcome = results.close(task, &events);
    events.emit(Event::AgentEnd { report: outcome.report.clone() });
    outcome
}

pub fn start_of(task: &Task) -> Event {
    let (model, targets) = (task.config.settings.model.clone(), task.targets.iter().map(Target::to_string).collect());
    Event::AgentStart { model, targets, hint: task.hint.clone(), goal: task.goal }
}

async fn fix_all(task: &Task, solver: &dyn Solver, events: &EventLog, results: &mut Results) -> Result<()> {
    let permissions = &Permissions::open(task, events)?;
    let snapshot = async {
        results.state = project_state(task).await?;
        open_testbed(task, events).await
    };
    let testbed = events.phase(Phase::Snapshot, snapshot).await?;
    let run = Run { task, solver, events, runs: Arc::new(Runs::new(testbed.clone())), testbed, permissions };
    let result = fix_groups(&run, results).await;
    if result.is_err() || !results.stops.is_empty() {
        // A shadow that has gone is the real cause of whatever else went wrong.
        run.testbed.shadow().check().inspect_err(|_| results.stops.clear())?;
    }
    result
}

async fn fix_groups(run: &Run<'_>, results: &mut Results) -> Result<()> {
    let reproduce = async {
        match reproduce::targets(run, results).await? {
            Reproduced::Failing(groups) if run.task.only_newly_broken => newly_broken::narrow(run, groups).await,
            reproduced => Ok(reproduced),
        }
    };
    let groups = match run.events.phase(Phase::Reproduce, reproduce).await? {
        Reproduced::Failing(groups) => groups,
        Reproduced::Nothing(stop) => {
            results.stop(stop);
            return Ok(());
        }
    };
    results.expected.extend(groups.iter().flat_map(|group| group.failing.clone()));
    let left = solve_all(run, groups, results).await?;

    let wants_model = |stop: &Stop| stop.next.contains(&NextStep::ChooseModel);
    let Some(stop) = results.stops.iter().find(|stop| wants_model(stop) && !results.is_spent) else { return Ok(()) };
    let Some(chosen) = ask_for_model(run.task, run.events, stop).await else { return Ok(()) };
    results.stops.retain(|stop| !wants_model(stop));
    let (task, solver) = chosen?;
    results.chosen_model = Some(task.config.settings.model.clone());
    solver.prepare(&task, run.events);
    solve_all(&Run { task: &task, solver: &*solver, ..run.clone() }, left, results).await.map(drop)
}

/// Returns the groups that the solver did not fix.
async fn solve_all(run: &Run<'_>, groups: Vec<Group>, results: &mut Results) -> Result<Vec<Group>> {
    let (mut waiting, mut left) = (VecDeque::from(groups), Vec::new());
    while let Some(group) = waiting.pop_front().filter(|_| !results.is_spent) {
        let Some(group) = reproduce::again(run, group, results).await? else { continue };
        match solve(run, &group, results).await? {
            Some(parts) if parts.is_empty() => left.push(group),
            Some(parts) => waiting.extend(parts),
            None => reproduce::join_mended(&mut waiting, results),
        }
    }
    Ok(left)
}

/// None if the group is done with. Otherwise its parts to try one by one, or none of them and a stop in the results.
async fn solve(run: &Run<'_>, group: &Group, results: &mut Results) -> Result<Option<Vec<Group>>> {
    let base = results.patch();
    let case = group.case(run, &base);
    results.snapshot_differs |= speak_of_a_snapshot(&case.failures());
    let is_updated = run.task.goal == Goal::UpdateTest && update_snapshots(assign(run, group, case, results)).await?;
    let unsolved = if is_updated { None } else { run.solver.solve(assign(run, group, case, results)).await? };
    results.take_in_attempts();
    let Some(Unsolved { stop, doubts_the_test, wants_parts }) = unsolved else { return Ok(None) };
    results.offer_update |= doubts_the_test;
    let parts = if wants_parts { group.parts(&case.failures()) } else { Vec::new() };
    if parts.is_empty() {
        results.stop(stop);
    }
    Ok(Some(parts))
}

fn assign<'a>(run: &'a Run<'_>, group: &Group, case: Case<'a>, results: &'a mut Results) -> Assignment<'a> {
    Assignment {
        situation: Situation { task: run.task, events: run.events, permissions: run.permissions, case },
        runs: run.runs.clone(),
        held: results.fixed_by_suite(),
        times_failed: group.times_failed,
        ran_after_others: group.ran_after_others,
        attempts: &mut results.attempts,
    }
}
