//! The language models that an editor provides, and the requests that it passes on to them.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[async_trait]
pub trait EditorModels: Send + Sync {
    async fn list(&self) -> Vec<EditorModel>;

    /// Dropping the future cancels the request. `alive` is called for each sign that the reply is coming.
    async fn chat(&self, request: ChatRequest, alive: &(dyn Fn() + Send + Sync)) -> ChatReply;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EditorModel {
    /// Follows `editor/` in a model's name.
    pub id: String,
    /// Who provides it.
    pub vendor: String,
    pub max_input_tokens: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChatRequest {
    pub model: String,
    pub system: String,
    pub tools: Vec<ChatTool>,
    pub messages: Vec<ChatMessage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChatTool {
    pub name: String,
    pub description: String,
    #[schemars(with = "String", extend("lsp" = "LSPObject"))]
    pub schema: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum ChatMessage {
    User { text: String },
    Assistant { text: String, calls: Vec<ChatCall> },
    Tool { results: Vec<ChatResult> },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChatCall {
    pub id: String,
    pub name: String,
    #[schemars(with = "String", extend("lsp" = "LSPObject"))]
    pub arguments: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChatResult {
    pub id: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChatReply {
    pub text: String,
    pub calls: Vec<ChatCall>,
    pub error: Option<ChatError>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChatError {
    /// `NoPermissions`, `Blocked` or `NotFound`, as VS Code names them. Any other is judged by its message.
    #[serde(default)]
    pub code: String,
    pub message: String,
}
