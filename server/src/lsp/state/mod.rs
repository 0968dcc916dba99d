//! All that the server knows, behind one lock.

mod pending;
mod project;
mod run;
mod verdicts;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use engine::config::Overrides;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tower_lsp::Client;
use tower_lsp::lsp_types::{Diagnostic, MessageType};

pub use self::pending::{FixStage, Pending, Proving};
pub use self::project::{Place, Project};
pub use self::run::{Order, Run, RunStage};
pub use self::verdicts::{Failed, Mark, Owners, Site, short_name};
use super::capabilities::Abilities;
use super::documents::Documents;
use super::peer::Peer;
use super::uri::Spellings;

#[derive(Clone)]
pub struct Server {
    pub peer: Peer,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub peer: Peer,
    pub abilities: Abilities,
    /// The editor's settings.
    pub overrides: Overrides,
    pub folders: Vec<PathBuf>,
    pub spellings: Spellings,
    pub documents: Documents,
    /// By root.
    pub projects: BTreeMap<PathBuf, Project>,
    /// Oldest first, as are the pending fixes.
    pub runs: Vec<Run>,
    pub pending: Vec<Pending>,
    /// The diagnostics that the client shows now.
    pub published: HashMap<PathBuf, Vec<Diagnostic>>,
    noticed: HashSet<String>,
    changes: watch::Sender<()>,
}

impl Server {
    pub fn new(client: Client) -> Self {
        let peer = Peer::new(client);
        let state = State {
            peer: peer.clone(),
            abilities: Abilities::default(),
            overrides: Overrides { origin: "the editor's settings".to_owned(), ..Overrides::default() },
            folders: Vec::new(),
            spellings: Spellings::default(),
            documents: Documents::default(),
            projects: BTreeMap::new(),
            runs: Vec::new(),
            pending: Vec::new(),
            published: HashMap::new(),
            noticed: HashSet::new(),
            changes: watch::Sender::new(()),
        };
        Self { peer, state: Arc::new(Mutex::new(state)) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Waits until `holds`, which is asked again after each change.
    pub async fn until(&self, mut holds: impl FnMut(&mut State) -> bool) {
        let mut changes = self.changes();
        while !holds(&mut self.state()) && changes.changed().await.is_ok() {}
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.state().changes.subscribe()
    }
}

impl State {
    /// Shows a notice the first time that it comes. Every run would repeat a warning about a setting.
    pub fn notice(&mut self, text: &str) {
        if self.noticed.insert(text.to_owned()) {
            self.peer.show(MessageType::WARNING, text);
        }
    }

    /// Wakes whoever waits for a change, and has diagnostics and previews brought up to date soon.
    pub fn changed(&self) {
        self.changes.send_replace(());
    }
}
