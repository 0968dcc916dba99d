//! Chooses the solver that the settings name. Nothing else tells one from another.

use std::path::Path;

use agent::AgentLoop;
use anyhow::Result;
use base::config::Settings;
use base::{NextStep, Stop, Task};
use models::{Notice, Recording, Reply, open_model};
use oracle::Solver;
use search::SearchSolver;

pub async fn open_solver(task: &Task) -> Result<Box<dyn Solver>> {
    let (settings, folder) = (&task.config.settings, task.working_folder.as_ref().unwrap_or(&task.root));
    let recording = || task.record.as_deref().map(Recording::new).transpose();
    let model =
        async || open_model(settings, folder).await.map_err(|error| Stop::error(&error).then([NextStep::CheckModel]));
    Ok(match settings.is_builtin() {
        true => Box::new(SearchSolver::new(task, recording()?)?),
        false => Box::new(AgentLoop { model: model().await?, recording: recording()? }),
    })
}

/// Whether the solver reads words: a hint, or the wish to update a test.
pub fn reads_hints(settings: &Settings) -> bool {
    !settings.is_builtin()
}

/// The first step that a run would take on `text`. No tool runs.
pub async fn one_step(settings: &Settings, text: String, record: Option<&Path>, notice: &Notice<'_>) -> Result<Reply> {
    let model = if settings.is_builtin() { None } else { Some(open_model(settings, Path::new("")).await?) };
    let recording = record.map(Recording::new).transpose()?;
    let (step, key) = match &model {
        Some(model) => (agent::first_step(&**model, text, notice).await?, model.key()),
        None => (SearchSolver::first_step(), None),
    };
    recording.inspect(|recording| recording.add(&step, key, notice));
    Ok(step)
}
