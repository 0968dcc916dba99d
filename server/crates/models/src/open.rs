//! Chooses a model by its name.

use std::path::Path;

use anyhow::Result;
use base::config::Settings;

use crate::cassette::{Recorder, Recording, Replay};
use crate::model::Model;
use crate::remote::Remote;

/// The model that `settings` names. Nothing is sent yet. A relative cassette is looked for in `folder`, and with
/// `record` every reply is also written to that file.
pub async fn open_model(settings: &Settings, folder: &Path, record: Option<&Path>) -> Result<Box<dyn Model>> {
    let name = settings.model.trim();
    let model: Box<dyn Model> = match name.split_once('/') {
        Some(("replay", file)) => Box::new(Replay::load(&folder.join(file), settings.models.context_window)?),
        _ => Box::new(Remote::open(name, &settings.models).await?),
    };
    Ok(match record {
        Some(path) => Box::new(Recorder { model, recording: Recording::new(path)? }),
        None => model,
    })
}
