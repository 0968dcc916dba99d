//! Writes to the history what became of each fix: in the order of the calls, and without holding anything up.

use std::path::Path;

use anyhow::Result;
use engine::blocking;
use engine::config::Dirs;
use engine::history::{History, Run};
use tokio::sync::{mpsc, oneshot};
use tower_lsp::lsp_types::MessageType;

use super::peer::Peer;

type Write = Box<dyn FnOnce() -> Result<()> + Send>;

pub struct Store(mpsc::UnboundedSender<Write>);

pub fn history(root: &Path) -> Result<History> {
    Ok(History::of(&Dirs::locate()?, root))
}

impl Store {
    pub fn new(peer: Peer) -> Self {
        let (queue, mut writes) = mpsc::unbounded_channel::<Write>();
        peer.clone().spawn(async move {
            while let Some(write) = writes.recv().await {
                if let Err(error) = blocking(write).await.flatten() {
                    peer.show(
                        MessageType::WARNING,
                        &format!("The history does not say what became of a fix: {error:#}"),
                    );
                }
            }
        });
        Self(queue)
    }

    pub fn update(&self, root: &Path, run: &str, update: impl FnOnce(&mut Run) -> Result<()> + Send + 'static) {
        let (root, run) = (root.to_owned(), run.to_owned());
        // The queue closes only when the process is ending.
        self.0.send(Box::new(move || update(&mut history(&root)?.find(&run)?))).ok();
    }

    /// Ends when all that came before is written.
    pub fn flush(&self) -> impl Future<Output = ()> + use<> {
        let (sender, dropped) = oneshot::channel::<()>();
        let last = || {
            drop(sender);
            Ok(())
        };
        self.0.send(Box::new(last)).ok();
        async { _ = dropped.await }
    }
}
