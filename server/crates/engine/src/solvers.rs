//! Chooses the solver that the settings name. Nothing else tells one from another.

use std::path::Path;

use agent::{AgentLoop, OutsideAgent};
use anyhow::{Result, ensure};
use base::config::{Agent, Settings};
use base::{Job, NextStep, Stop, Task};
use models::{Notice, Recording, Reply, open_model};
use oracle::Solver;
use search::SearchSolver;

pub async fn open_solver(task: &Task) -> Result<Box<dyn Solver>> {
    let (settings, recording) = (&task.config.settings, || task.record.as_deref().map(Recording::new).transpose());
    let unusable = |error: anyhow::Error| Stop::error(&error).then([NextStep::CheckModel]);
    Ok(match Agent::chosen(settings) {
        Some(agent) => Box::new(agent.and_then(OutsideAgent::new).map_err(unusable)?),
        None if settings.is_builtin() => Box::new(SearchSolver::new(recording()?)),
        None => Box::new(AgentLoop::new(open_model(settings, task).await.map_err(unusable)?, recording()?)),
    })
}

/// Whether the solver reads words: a hint, or the wish to update a test.
pub fn reads_hints(settings: &Settings) -> bool {
    !settings.is_builtin()
}

/// The first step that a run would take on `text`. No tool runs.
pub async fn one_step(settings: &Settings, text: String, record: Option<&Path>, notice: &Notice<'_>) -> Result<Reply> {
    ensure!(
        Agent::chosen(settings).is_none(),
        "an outside agent takes no single step; check it with `testmend doctor`"
    );
    let model = if settings.is_builtin() { None } else { Some(open_model(settings, &Job::default()).await?) };
    let recording = record.map(Recording::new).transpose()?;
    let (step, keys) = match &model {
        Some(model) => (agent::first_step(&**model, text, notice).await?, model.keys()),
        None => (SearchSolver::first_step(), Vec::new()),
    };
    recording.inspect(|recording| recording.add(&step, &keys, notice));
    Ok(step)
}
