//! The `Model` trait, and the conversation that it takes.

use anyhow::Result;
use async_trait::async_trait;
use base::Usage;
use derive_more::{Display, Error};
use regex::regex;
use serde_json::Value;
use strum::{AsRefStr, EnumString};

/// Tells the user, in one line, what a slow step is doing: a retry, a fresh transcript, a small window.
pub type Notice<'a> = dyn Fn(String) + Send + Sync + 'a;

#[async_trait]
pub trait Model: Send + Sync {
    /// One reply. Passing faults have been retried before an error is returned.
    async fn reply(&self, request: &Request<'_>, notice: &(dyn Fn(String) + Send + Sync)) -> Result<Reply, ModelError>;

    /// The context window in tokens, if it is known.
    async fn window(&self) -> Option<u64>;

    /// The keys in use, so that they can be masked. They may have come from a command, not from the environment.
    fn keys(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Where requests go and whose key they carry, in one line that holds no secret.
    fn route(&self) -> Option<String> {
        None
    }

    /// What the user can do about a window that is too small.
    fn how_to_widen(&self) -> &str {
        LARGER_MODEL
    }

    /// The bytes that the system prompt and the tools take in each request.
    fn overhead(&self, system: &str, tools: &[ToolSpec]) -> usize {
        native_overhead(system, tools)
    }
}

pub const LARGER_MODEL: &str = "choose a model with a larger window, or raise `context_window` if it is set too low";

pub fn native_overhead(system: &str, tools: &[ToolSpec]) -> usize {
    system.len() + tools.iter().map(ToolSpec::size).sum::<usize>()
}

pub const LONGEST_REPLY: u64 = 64_000;

/// The part of a window that is kept free for the reply, in tokens.
pub fn reply_share(window: u64) -> u64 {
    (window / 4).min(LONGEST_REPLY)
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

impl ToolSpec {
    fn size(&self) -> usize {
        const WRAPPING: usize = 60;
        self.name.len() + self.description.len() + self.schema.to_string().len() + WRAPPING
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant(Reply),
    /// One result for each call of the reply before it.
    Results(Vec<ToolResult>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub id: String,
    pub content: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub thought: String,
    pub calls: Vec<Call>,
    pub stop: Stop,
    pub usage: Usage,
    /// In dollars, if the server or the known prices tell.
    pub cost: Option<f64>,
    /// The turn as its wire format gave it, reasoning and unknown fields included, to be sent back unchanged.
    /// When it is null, the turn is rebuilt from `thought` and `calls`.
    pub raw: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// A JSON object, or the error that the model gets as this call's result.
    pub arguments: Result<Value, String>,
}

/// As text, it is spelled as in the Messages API, which is how cassettes and `testmend step` show it.
#[derive(Clone, Debug, Default, PartialEq, Eq, AsRefStr, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Stop {
    #[default]
    #[strum(to_string = "end_turn", serialize = "")]
    EndTurn,
    ToolUse,
    MaxTokens,
    /// The reply was cut off because the context window filled up.
    #[strum(serialize = "model_context_window_exceeded")]
    WindowFull,
    Refusal,
    #[strum(default, transparent)]
    Other(String),
}

impl Stop {
    pub fn is_cut_off(&self) -> bool {
        matches!(self, Self::MaxTokens | Self::WindowFull)
    }
}

/// Each message names the cause and the user's next step.
#[derive(Clone, Debug, PartialEq, Display, Error)]
#[error(ignore)]
pub enum ModelError {
    /// The request is too long. `window` is the limit in tokens, if the server named it.
    #[display("{message}")]
    Overflow {
        message: String,
        window: Option<u64>,
    },
    /// The server no longer accepts the reasoning of earlier turns, so only a fresh transcript can go on.
    StaleReasoning(String),
    Failed(String),
}

/// Masks the keys in use, and any of Meta's, which a proxy may have put in their place.
pub fn without_keys(text: &str, keys: &[&str]) -> String {
    // A short key is a stand-in such as `none` or `ollama`, and masking it would only damage the text.
    let text = keys.iter().filter(|key| key.len() >= 8).fold(text.to_owned(), |text, key| text.replace(key, "[key]"));
    regex!(r"LLM\|\d+\|[\w-]{8,}").replace_all(&text, "[key]").into_owned()
}
