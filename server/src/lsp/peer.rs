//! Everything that the server sends unasked. Messages leave in the order of the calls, and no call blocks.

use std::time::Duration;

use engine::display;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tower_lsp::lsp_types::notification::{Notification, ShowMessage};
use tower_lsp::lsp_types::request::{Request, ShowMessageRequest};
use tower_lsp::lsp_types::{MessageActionItem, MessageType, ShowMessageParams, ShowMessageRequestParams};
use tower_lsp::{Client, jsonrpc};

/// Some editors never answer a request whose prompt was dismissed.
pub const SILENCE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Peer {
    client: Client,
    queue: mpsc::UnboundedSender<BoxFuture<'static, ()>>,
}

impl Peer {
    pub fn new(client: Client) -> Self {
        let (queue, mut sends) = mpsc::unbounded_channel::<BoxFuture<()>>();
        tokio::spawn(async move {
            while let Some(send) = sends.recv().await {
                send.await;
            }
        });
        Self { client, queue }
    }

    pub fn notify<N: Notification<Params: Send> + 'static>(&self, params: N::Params) {
        let client = self.client.clone();
        self.enqueue(async move { client.send_notification::<N>(params).await });
    }

    /// Sends at once. The returned future may be dropped: tower-lsp panics when an answer finds nobody waiting, so a
    /// task of its own does the waiting.
    pub fn request<R: Request<Params: Send, Result: Send> + 'static>(
        &self,
        params: R::Params,
    ) -> impl Future<Output = jsonrpc::Result<R::Result>> + use<R> {
        let (client, (answer, answered)) = (self.client.clone(), oneshot::channel());
        self.enqueue(async move {
            tokio::spawn(async move { answer.send(client.send_request::<R>(params).await).ok() });
        });
        answered.map(|answer| answer.unwrap_or_else(|_| Err(jsonrpc::Error::internal_error())))
    }

    /// Starts a task. If it panics, the user is told, since something that they rely on has then stopped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (peer, task) = (self.clone(), tokio::spawn(task));
        tokio::spawn(
            async move { task.await.unwrap_or_else(|fault| peer.show(MessageType::ERROR, &own_fault(&fault))) },
        );
    }

    pub fn show(&self, typ: MessageType, text: &str) {
        self.notify::<ShowMessage>(ShowMessageParams { typ, message: plain(text) });
    }

    /// The chosen button; none when the question was dismissed, and an error when the client cannot ask.
    pub async fn ask(&self, typ: MessageType, text: &str, buttons: &[&str]) -> jsonrpc::Result<Option<String>> {
        let button = |title: &&str| MessageActionItem { title: (*title).to_owned(), properties: Default::default() };
        let actions = Some(buttons.iter().map(button).collect());
        let params = ShowMessageRequestParams { typ, message: plain(text), actions };
        Ok(self.request::<ShowMessageRequest>(params).await?.map(|chosen| chosen.title))
    }

    fn enqueue(&self, send: impl Future<Output = ()> + Send + 'static) {
        // The queue closes only when the process is ending.
        self.queue.send(send.boxed()).ok();
    }
}

/// VS Code draws `[a](b)` in messages and progress as a link that hides its target.
pub fn plain(text: &str) -> String {
    display::plain(text).replace("](", "] (")
}

pub fn own_fault(fault: &tokio::task::JoinError) -> String {
    tracing::error!(%fault);
    format!("Some work stopped on a fault in testmend ({fault}). Please report it, with the log.")
}
