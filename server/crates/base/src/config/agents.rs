//! An outside agent, as its preset and the user's settings describe it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use super::models::ModelSettings;
use super::presets::{AgentPreset, PRESETS, provider_variables};
use super::settings::Settings;
use crate::display::{list, nearest, one_line};

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    pub title: String,
    /// Never empty.
    pub command: Vec<String>,
    /// Where it keeps its settings and its sign-in. These need not exist.
    pub state: Vec<PathBuf>,
    /// The variables with a key that it gets, and tests do not.
    pub key_envs: Vec<String>,
    pub preset: AgentPreset,
}

impl Agent {
    pub fn names(settings: &ModelSettings) -> BTreeSet<&str> {
        PRESETS.agents.keys().chain(settings.agents.keys()).map(String::as_str).collect()
    }

    /// None if the model is no agent.
    pub fn chosen(settings: &Settings) -> Option<Result<Self>> {
        Some(Self::named(settings.model.trim().strip_prefix("agent/")?, &settings.models))
    }

    pub fn named(name: &str, settings: &ModelSettings) -> Result<Self> {
        let (own, known) = (settings.agents.get(name).cloned().unwrap_or_default(), PRESETS.agents.get(name));
        let preset = known.cloned().unwrap_or_else(|| AgentPreset {
            title: one_line(name, 60),
            state: ["~/.", "~/.config/", "~/.local/share/", "~/.local/state/"].map(|it| format!("{it}{name}")).into(),
            ..AgentPreset::default()
        });
        let Some(command) = [own.command, preset.command.clone()].into_iter().find(|it| !it.is_empty()) else {
            let (shown, names) = (&preset.title, Self::names(settings));
            let meant = nearest(&name.to_lowercase(), names.iter().copied()).filter(|meant| *meant != name);
            let guess = meant.map(|meant| format!(" (did you mean `agent/{meant}`?)")).unwrap_or_default();
            bail!(
                "there is no agent `{shown}`{guess}; choose one of {}, or set `command` under [agents.{shown}] in your \
                 config.toml",
                list(PRESETS.agents.keys(), 10)
            );
        };
        let is_its_provider =
            |provider: &str| preset.providers.as_ref().is_none_or(|its| its.iter().any(|it| it == provider));
        let key_envs = [
            provider_variables(settings, is_its_provider),
            own.key_envs,
            preset.key_envs.clone(),
            preset.common_envs.clone(),
        ];
        let state = preset.state.iter().chain(&own.state).filter_map(|path| expand(path)).collect();
        Ok(Self {
            name: name.to_owned(),
            title: preset.title.clone(),
            command,
            state,
            key_envs: key_envs.concat(),
            preset,
        })
    }
}

/// Follows the XDG variables for the folders that they move. None if the path starts with a variable that is not set.
fn expand(path: &str) -> Option<PathBuf> {
    let xdg = Xdg::new().ok()?;
    let starts = [
        ("~/.config", xdg.config_dir()),
        ("~/.local/share", xdg.data_dir()),
        ("~/.local/state", xdg.state_dir()?),
        ("~", xdg.home_dir().to_owned()),
    ];
    let moved = starts.iter().find_map(|(start, folder)| Some(folder.join(Path::new(path).strip_prefix(start).ok()?)));
    let expanded = match path.strip_prefix('$').map(|rest| rest.split_once('/').unwrap_or((rest, ""))) {
        Some((variable, rest)) => PathBuf::from(std::env::var_os(variable)?).join(rest),
        None => moved.unwrap_or(path.into()),
    };
    expanded.is_absolute().then(|| expanded.components().collect())
}
