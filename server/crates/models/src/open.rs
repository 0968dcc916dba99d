//! Chooses a model by its name.

use anyhow::Result;
use base::Job;
use base::config::Settings;

use crate::cassette::Replay;
use crate::editor::InEditor;
use crate::model::Model;
use crate::remote::Remote;

/// The model that `settings` names. Nothing is sent yet.
pub async fn open_model(settings: &Settings, job: &Job) -> Result<Box<dyn Model>> {
    let name = settings.model.trim();
    let folder = job.working_folder.as_ref().unwrap_or(&job.root);
    Ok(match name.split_once('/') {
        Some(("replay", file)) => Box::new(Replay::load(&folder.join(file), settings.models.context_window)?),
        Some(("editor", id)) => Box::new(InEditor::open(id, job.editor.clone(), &settings.models).await?),
        _ => Box::new(Remote::open(name, &settings.models).await?),
    })
}
