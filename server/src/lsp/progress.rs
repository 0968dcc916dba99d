//! One `$/progress`, which always ends: with the last words of its work, or when it is dropped.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout;
use tower_lsp::lsp_types::request::WorkDoneProgressCreate;
use tower_lsp::lsp_types::*;

use super::peer::plain;
use super::state::State;

const PREFIX: &str = "testmend/";

/// How long the end waits for a client that has not yet agreed to the token.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Progress(mpsc::UnboundedSender<WorkDoneProgress>);

impl Progress {
    /// `name` is the id of a run, or for other work a name that is no such id.
    pub fn begin(state: &State, name: &str, title: &str, cancellable: bool) -> Self {
        let (sender, mut values) = mpsc::unbounded_channel();
        let begin = WorkDoneProgressBegin { title: plain(title), cancellable: Some(cancellable), ..Default::default() };
        sender.send(WorkDoneProgress::Begin(begin)).ok();
        if state.abilities.progress {
            let (peer, token) = (state.peer.clone(), ProgressToken::String(format!("{PREFIX}{name}")));
            // The token may not be used before the client has agreed to it, and the work need not wait for that.
            let created = peer.request::<WorkDoneProgressCreate>(WorkDoneProgressCreateParams { token: token.clone() });
            tokio::spawn(async move {
                let mut open = created.await.is_ok();
                while open {
                    let value = values.recv().await.unwrap_or(WorkDoneProgress::End(WorkDoneProgressEnd::default()));
                    open = !matches!(value, WorkDoneProgress::End(_));
                    let value = ProgressParamsValue::WorkDone(value);
                    peer.notify::<notification::Progress>(ProgressParams { token: token.clone(), value });
                }
            });
        }
        Self(sender)
    }

    pub fn report(&self, message: &str) {
        let report = WorkDoneProgressReport { message: Some(plain(message)), ..Default::default() };
        self.0.send(WorkDoneProgress::Report(report)).ok();
    }

    /// Returns when the end is on its way, so that what is sent next arrives after it.
    pub async fn end(&self, message: &str) {
        self.0.send(WorkDoneProgress::End(WorkDoneProgressEnd { message: Some(plain(message)) })).ok();
        timeout(PATIENCE, self.0.closed()).await.ok();
    }
}

pub fn run_of(token: &ProgressToken) -> Option<&str> {
    let ProgressToken::String(token) = token else { return None };
    token.strip_prefix(PREFIX)
}
