//! Chooses the solver that the settings name. Nothing else tells one from another.

use std::path::Path;

use agent::AgentLoop;
use anyhow::Result;
use base::Task;
use base::config::Settings;
use models::{Notice, Recording, Reply, open_model};
use oracle::Solver;
use search::SearchSolver;

pub async fn open_solver(task: &Task) -> Result<Box<dyn Solver>> {
    let (settings, folder) = (&task.config.settings, task.working_folder.as_ref().unwrap_or(&task.root));
    Ok(match settings.is_builtin() {
        true => Box::new(SearchSolver::new(task)?),
        false => Box::new(AgentLoop { model: open_model(settings, folder, task.record.as_deref()).await? }),
    })
}

/// The first step that a run would take on `text`. No tool runs.
pub async fn one_step(settings: &Settings, text: String, record: Option<&Path>, notice: &Notice<'_>) -> Result<Reply> {
    if !settings.is_builtin() {
        return Ok(agent::first_step(&*open_model(settings, Path::new(""), record).await?, text, notice).await?);
    }
    let step = SearchSolver::first_step();
    record.map(Recording::new).transpose()?.inspect(|recording| recording.add(&step, None, notice));
    Ok(step)
}
