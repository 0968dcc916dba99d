//! The settings that say how a model is reached. The built-in presets and prices use these same types, so whatever
//! testmend knows about a provider or a model, the user can override.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default)]
pub struct ModelSettings {
    /// The wire format, in place of the provider's own: `messages`, `responses` or `chat`.
    pub wire: Option<Wire>,
    /// A shell command that prints the API key. It runs when the chosen provider's key variable is not set.
    pub api_key_command: Option<String>,
    /// The model's context window in tokens, in place of the known or reported one.
    pub context_window: Option<u64>,
    /// The most tokens that one reply may take. By default a quarter of the window, up to 64,000 and the model's limit.
    pub max_output_tokens: Option<u64>,
    /// The reasoning effort, such as `low` or `high`. By default none is sent.
    pub effort: Option<String>,
    /// How the model calls tools: `native`, `json` (constrained output, for models without tool calling) or `auto`.
    #[default(ToolCalls::Auto)]
    pub tool_calls: ToolCalls,
    /// How often a model request is repeated after a passing fault.
    #[default(4)]
    pub max_retries: u32,
    /// Seconds of silence after which a model request is repeated, or an agent is ended. By default 90 to 600.
    pub stall_timeout: Option<f64>,
    /// Providers to move or add, by name: `[providers.NAME]`.
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Outside agents to change or add, by name: `[agents.NAME]`.
    pub agents: BTreeMap<String, AgentSettings>,
    /// Prices and sizes to correct or add, by model: `[models."provider/model"]`.
    pub models: BTreeMap<String, ModelFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProviderSettings {
    /// Where the API is, such as `http://127.0.0.1:8080/v1`.
    pub base_url: Option<String>,
    /// The wire format. A provider that you add speaks `chat` by default.
    pub wire: Option<Wire>,
    /// The environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// A shell command that prints this provider's API key.
    pub api_key_command: Option<String>,
    /// More HTTP headers for each request, as in `{ x-team = "depot" }`.
    pub headers: BTreeMap<String, String>,
    /// The context window of this provider's models, in tokens.
    pub context_window: Option<u64>,
    /// The Chat Completions field that caps a reply: `max_tokens` or `max_completion_tokens`.
    pub output_cap: Option<OutputCap>,
    /// The preset whose server runs at `base_url`, such as `ollama`, so that its window can be asked for.
    pub like: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentSettings {
    /// The program that speaks the Agent Client Protocol, and its arguments, as a list.
    pub command: Vec<String>,
    /// More files and folders in which it keeps its settings and sign-in. It may write there, and tests may not look.
    pub state: Vec<String>,
    /// More variables that hold its keys, which tests do not get.
    pub key_envs: Vec<String>,
}

/// Prices are in dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelFacts {
    /// The context window, in tokens.
    pub context_window: Option<u64>,
    /// The most tokens that the model gives in one reply.
    pub max_output_tokens: Option<u64>,
    /// The price of input that is not cached.
    pub input: Option<f64>,
    /// The price of output, reasoning included.
    pub output: Option<f64>,
    /// The price of input read from the cache. By default that of `input`.
    pub cache_read: Option<f64>,
    /// The price of input written to the cache. By default 1.25 times that of `input`.
    pub cache_write: Option<f64>,
    /// Higher prices for a request with a long prompt.
    pub long_prompt: Option<LongPrompt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LongPrompt {
    /// The number of input tokens above which the factors apply.
    pub above: u64,
    /// The factor on every input price.
    pub input_factor: f64,
    /// The factor on the output price.
    pub output_factor: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    #[serde(alias = "anthropic")]
    Messages,
    Responses,
    #[serde(alias = "chat_completions", alias = "chat-completions")]
    Chat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolCalls {
    Auto,
    Native,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputCap {
    MaxTokens,
    MaxCompletionTokens,
}
