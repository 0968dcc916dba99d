//! Reads `presets.toml`, and lays the user's prices and sizes over it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::models::{ModelFacts, ModelSettings, OutputCap, Wire};

#[derive(Deserialize)]
pub struct Presets {
    pub providers: BTreeMap<String, Preset>,
    pub models: BTreeMap<String, ModelFacts>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// Who gets the code: the company, or the program that the user runs.
    pub title: String,
    pub base_url: Option<String>,
    pub base_url_env: Option<String>,
    pub wire: Option<Wire>,
    /// The first that is set holds the key. With none, the server needs no key.
    pub key_envs: Vec<String>,
    pub output_cap: Option<OutputCap>,
    pub probe: Option<Probe>,
    /// How to start the server, for one that the user runs.
    pub start: Option<String>,
    /// How to give it a larger context window.
    pub widen: Option<String>,
}

pub static PRESETS: LazyLock<Presets> =
    LazyLock::new(|| toml::from_str(include_str!("presets.toml")).expect("the presets in the source are valid"));

/// Every variable that may hold a provider's key, and so is withheld from tests and commands.
pub fn key_variables(settings: &ModelSettings) -> Vec<String> {
    let built_in = PRESETS.providers.values().flat_map(|preset| &preset.key_envs);
    built_in.chain(settings.providers.values().flat_map(|provider| &provider.api_key_env)).cloned().collect()
}

/// The facts about `provider/model`. A dated snapshot of a model shares that model's.
pub fn facts(name: &str, settings: &ModelSettings) -> ModelFacts {
    let undated = match name.rsplit_once('-') {
        Some((stem, date)) if date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()) => stem,
        _ => name,
    };
    let find = |table: &BTreeMap<String, ModelFacts>| table.get(name).or(table.get(undated)).copied();
    let (own, known) = (find(&settings.models).unwrap_or_default(), find(&PRESETS.models).unwrap_or_default());
    ModelFacts {
        context_window: own.context_window.or(known.context_window),
        input: own.input.or(known.input),
        output: own.output.or(known.output),
        cache_read: own.cache_read.or(known.cache_read),
        cache_write: own.cache_write.or(known.cache_write),
        long_prompt: own.long_prompt.or(known.long_prompt),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    Anthropic,
    Ollama,
    LlamaServer,
    LmStudio,
    ModelList,
}
