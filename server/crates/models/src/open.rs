//! Chooses a model by its name.

use std::path::Path;

use anyhow::Result;
use base::config::Settings;

use crate::cassette::Replay;
use crate::model::Model;
use crate::remote::Remote;

/// The model that `settings` names. Nothing is sent yet. A relative cassette is looked for in `folder`.
pub async fn open_model(settings: &Settings, folder: &Path) -> Result<Box<dyn Model>> {
    let name = settings.model.trim();
    Ok(match name.split_once('/') {
        Some(("replay", file)) => Box::new(Replay::load(&folder.join(file), settings.models.context_window)?),
        _ => Box::new(Remote::open(name, &settings.models).await?),
    })
}
