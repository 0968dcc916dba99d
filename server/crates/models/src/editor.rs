//! A model that the editor provides. The editor holds the sign-in, and repeats what its own service lets it repeat.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use base::Usage;
use base::config::{ModelSettings, Seconds};
use base::display::{list, one_line};
use base::editor_models::{
    ChatCall, ChatError, ChatMessage, ChatReply, ChatRequest, ChatResult, ChatTool, EditorModel, EditorModels,
};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::calls::Ids;
use crate::fault::{Fault, Kind};
use crate::model::{Message, Model, ModelError, Reply, Request, Stop};
use crate::text_calls;
use crate::wire::{flagged, or_nothing};

/// The first request may wait for the user's consent.
const USUAL_SILENCE: f64 = 600.0;

pub struct InEditor {
    editor: Arc<dyn EditorModels>,
    model: EditorModel,
    silence: Duration,
}

impl InEditor {
    /// `name` is a model's id, with or without its vendor.
    pub async fn open(name: &str, editor: Option<Arc<dyn EditorModels>>, settings: &ModelSettings) -> Result<Self> {
        let shown = one_line(name, 80);
        let editor = editor.with_context(|| {
            format!("`editor/{shown}` works only inside an editor that provides models; choose another model here")
        })?;
        let all = editor.list().await;
        let exact = all.iter().find(|model| model.id == name);
        let Some(model) = exact.or(all.iter().find(|model| model.id.ends_with(&format!("/{name}")))) else {
            match list(all.iter().map(|model| format!("editor/{}", model.id)), 8).as_str() {
                "" => bail!("the editor has no language model; sign in to its provider, or choose another model"),
                names => bail!("the editor has no model `{shown}`; choose one of {}", one_line(names, 400)),
            }
        };
        let max_input_tokens = settings.context_window.or(model.max_input_tokens.filter(|tokens| *tokens > 0));
        let silence = Seconds(settings.stall_timeout.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_SILENCE));
        Ok(Self { editor, model: EditorModel { max_input_tokens, ..model.clone() }, silence: silence.duration() })
    }

    fn explain(&self, ChatError { code, message }: ChatError) -> ModelError {
        let fault = Fault::reported(None, &json!({"message": message}));
        let advice = match (code.as_str(), fault.kind) {
            ("NoPermissions", _) => "allow testmend to use it when the editor asks, or in the editor's Accounts menu",
            ("Blocked", _) | (_, Kind::RateLimit | Kind::Credit) => {
                "wait for its limit to pass, or choose another model"
            }
            ("NotFound", _) => "choose another model",
            (_, Kind::Overflow { .. }) => self.how_to_widen(),
            _ => "try again, or choose another model",
        };
        let cause = one_line(&message, 300);
        fault.into_error(format!(
            "the editor's model `{}` failed ({}); {advice}",
            self.model.id,
            cause.trim_end_matches('.')
        ))
    }
}

#[async_trait]
impl Model for InEditor {
    async fn reply(&self, request: &Request<'_>, _: &(dyn Fn(String) + Send + Sync)) -> Result<Reply, ModelError> {
        let tools = request.tools.iter().cloned();
        let chat = ChatRequest {
            model: self.model.id.clone(),
            system: request.system.to_owned(),
            tools: tools.map(|it| ChatTool { name: it.name, description: it.description, schema: it.schema }).collect(),
            messages: request.messages.iter().map(chat_message).collect(),
        };
        // No editor reports usage, and the token budget needs some.
        let (input_tokens, signs) = (json!(chat).to_string().len() as u64 / 4, Notify::new());
        let alive = || signs.notify_one();
        let silence = async { while timeout(self.silence, signs.notified()).await.is_ok() {} };
        let answer = tokio::select! {
            answer = self.editor.chat(chat, &alive) => answer,
            () = silence => {
                let (id, seconds) = (&self.model.id, self.silence.as_secs_f64());
                let why = format!("the editor's model `{id}` gave no answer for {seconds} s; try again, or raise `stall_timeout`");
                return Err(ModelError::Failed(why));
            }
        };
        let usage =
            Usage { input_tokens, output_tokens: json!(answer).to_string().len() as u64 / 4, ..Usage::default() };
        let ChatReply { text, calls, error } = answer;
        if let Some(error) = error {
            return Err(self.explain(error));
        }
        let mut ids = Ids::of(request.messages);
        let calls: Vec<_> =
            calls.into_iter().map(|it| ids.call(&it.id.into(), &it.name.into(), &it.arguments)).collect();
        let recovered = calls.is_empty().then(|| text_calls::recover(&text, request.tools, &mut ids)).flatten();
        let (thought, calls) = recovered.unwrap_or((text.trim().to_owned(), calls));
        Ok(Reply { thought, calls, stop: Stop::EndTurn, usage, ..Reply::default() }.sealed())
    }

    async fn window(&self) -> Option<u64> {
        self.model.max_input_tokens
    }
}

fn chat_message(message: &Message) -> ChatMessage {
    match message {
        Message::User(text) => ChatMessage::User { text: or_nothing(text).to_owned() },
        Message::Assistant(Reply { thought, calls, .. }) => ChatMessage::Assistant {
            text: if calls.is_empty() { or_nothing(thought) } else { thought }.to_owned(),
            calls: (calls.iter())
                .map(|it| ChatCall { id: it.id.clone(), name: it.name.clone(), arguments: it.replayed_arguments() })
                .collect(),
        },
        Message::Results(results) => ChatMessage::Tool {
            results: results.iter().map(|it| ChatResult { id: it.id.clone(), text: flagged(it) }).collect(),
        },
    }
}
