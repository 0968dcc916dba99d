//! Reads `presets.toml` and `known_models.toml`, and lays the user's prices and sizes over them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::regex;
use serde::Deserialize;

use super::models::{ModelFacts, ModelSettings, OutputCap, Wire};

#[derive(Deserialize)]
pub struct Presets {
    pub providers: BTreeMap<String, Preset>,
    pub agents: BTreeMap<String, AgentPreset>,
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
    /// Holds more headers, one a line.
    pub headers_env: Option<String>,
    /// Where its own wire format is spoken. Any other host that `base_url_env` names is taken for an imitation.
    pub domains: Vec<String>,
    /// What a user who has its key is offered.
    pub first_model: Option<String>,
    pub output_cap: Option<OutputCap>,
    pub probe: Option<Probe>,
    /// How to start the server, for one that the user runs.
    pub start: Option<String>,
    /// How to give it a larger context window.
    pub widen: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentPreset {
    pub title: String,
    pub command: Vec<String>,
    /// The npm package that holds the command.
    pub package: Option<String>,
    /// The program that its users know, if `command` is an adapter for that.
    pub usual_program: Option<String>,
    /// How to sign in.
    pub sign_in: Option<String>,
    pub state: Vec<String>,
    pub key_envs: Vec<String>,
    /// Keys that it can sign in with, and that tests may need too. They are withheld only while it is the model.
    pub common_envs: Vec<String>,
    /// Variables that it gets inside our sandbox, unless the user has set them.
    pub env_in_sandbox: BTreeMap<String, String>,
    /// The providers whose keys it gets. By default, all.
    pub providers: Option<Vec<String>>,
}

pub static PRESETS: LazyLock<Presets> =
    LazyLock::new(|| toml::from_str(include_str!("presets.toml")).expect("the presets in the source are valid"));

pub static KNOWN_MODELS: LazyLock<BTreeMap<String, ModelFacts>> =
    LazyLock::new(|| toml::from_str(include_str!("known_models.toml")).expect("the models in the source are valid"));

/// Every variable that may hold the key of a provider or an agent, and so is withheld from tests and commands.
pub fn key_variables(settings: &ModelSettings) -> Vec<String> {
    let of_presets = PRESETS.agents.values().flat_map(|agent| &agent.key_envs);
    let of_agents = of_presets.chain(settings.agents.values().flat_map(|agent| &agent.key_envs));
    of_agents.cloned().chain(provider_variables(settings, |_| true)).collect()
}

pub(super) fn provider_variables(settings: &ModelSettings, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let presets = PRESETS.providers.iter().filter(|(name, _)| is_wanted(name));
    let own = settings.providers.iter().filter(|(name, _)| is_wanted(name)).flat_map(|(_, it)| &it.api_key_env);
    presets.flat_map(|(_, preset)| preset.key_envs.iter().chain(&preset.headers_env)).chain(own).cloned().collect()
}

/// The facts about `provider/model`. A dated snapshot of a model shares that model's.
pub fn facts(name: &str, settings: &ModelSettings) -> ModelFacts {
    let undated = regex!(r"-\d{4}-?\d\d-?\d\d$").replace(name, "");
    let find = |table: &BTreeMap<String, ModelFacts>| table.get(name).or(table.get(&*undated)).copied();
    let (own, known) = (find(&settings.models).unwrap_or_default(), find(&KNOWN_MODELS).unwrap_or_default());
    ModelFacts {
        context_window: own.context_window.or(known.context_window),
        max_output_tokens: own.max_output_tokens.or(known.max_output_tokens),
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
