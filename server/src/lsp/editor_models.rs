//! Passes a run's requests on to the language models that the client provides.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use engine::editor_models::{ChatError, ChatReply, ChatRequest, EditorModel, EditorModels};
use tokio::time::timeout;

use super::extensions::{CancelChat, Chat, ChatId, ListModels};
use super::peer::Peer;
use super::state::{Server, State};

/// A provider that has just been woken may first have to sign in.
const LISTING_WAIT: Duration = Duration::from_secs(30);

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Cancels a chat that is dropped before its answer.
struct Unanswered<'a>(&'a Peer, Option<u64>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.1.inspect(|&id| self.0.notify::<CancelChat>(ChatId { id }));
    }
}

impl Server {
    pub fn editor_models(&self, state: &State) -> Option<Arc<dyn EditorModels>> {
        state.abilities.models.then(|| Arc::new(self.clone()) as _)
    }

    pub async fn chat_progress(&self, ChatId { id }: ChatId) {
        _ = self.live_chats.send(id);
    }
}

#[async_trait]
impl EditorModels for Server {
    async fn list(&self) -> Vec<EditorModel> {
        let listed = timeout(LISTING_WAIT, self.peer.request::<ListModels>(ListModels {})).await;
        listed.ok().and_then(Result::ok).unwrap_or_default()
    }

    async fn chat(&self, request: ChatRequest, alive: &(dyn Fn() + Send + Sync)) -> ChatReply {
        let (id, mut signs) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), self.live_chats.subscribe());
        let mut unanswered = Unanswered(&self.peer, Some(id));
        let mut answer = std::pin::pin!(self.peer.request::<Chat>(Chat { id, request }));
        let answer = loop {
            tokio::select! {
                answer = &mut answer => break answer,
                sign = signs.recv() => if sign == Ok(id) { alive() },
            }
        };
        unanswered.1 = None;
        answer.unwrap_or_else(|error| ChatReply {
            error: Some(ChatError { code: String::new(), message: error.message.into_owned() }),
            ..ChatReply::default()
        })
    }
}
