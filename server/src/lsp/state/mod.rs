//! All that the server knows, behind one lock.

mod pending;
mod project;
mod run;
mod verdicts;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine::config::Overrides;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tower_lsp::Client;
use tower_lsp::lsp_types::{Diagnostic, MessageType};

pub use self::pending::{Applied, Choice, FixStage, Pending};
pub use self::project::{Place, Project};
pub use self::run::{Order, Origin, Run, RunStage};
pub use self::verdicts::{Failed, Mark, Site, Tests, short_name, short_names};
use super::capabilities::Abilities;
use super::documents::Documents;
use super::peer::Peer;
use super::store::Store;
use super::texts::Texts;
use super::uri::Spellings;

#[derive(Clone)]
pub struct Server {
    pub peer: Peer,
    /// Each goes one at a time: bringing previews up to date, proving and sending an edit, and reading a terminal.
    pub following: Arc<tokio::sync::Mutex<()>>,
    pub editing: Arc<tokio::sync::Mutex<()>>,
    pub observing: Arc<tokio::sync::Mutex<()>>,
    /// The id of each chat whose reply the client says is coming.
    pub live_chats: tokio::sync::broadcast::Sender<u64>,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub peer: Peer,
    pub abilities: Abilities,
    /// The editor's settings.
    pub overrides: Overrides,
    pub folders: Vec<PathBuf>,
    pub spellings: Arc<Spellings>,
    pub documents: Documents,
    /// By root.
    pub projects: BTreeMap<PathBuf, Project>,
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Of two fixes for the same test, the later one here is shown.
    pub pending: Vec<Pending>,
    /// What can be undone, oldest first.
    pub applied: Vec<Applied>,
    pub store: Store,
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
            spellings: Arc::default(),
            documents: Documents::default(),
            projects: BTreeMap::new(),
            runs: Vec::new(),
            pending: Vec::new(),
            applied: Vec::new(),
            store: Store::new(peer.clone()),
            published: HashMap::new(),
            noticed: HashSet::new(),
            changes: watch::Sender::new(()),
        };
        Self {
            peer,
            following: Arc::default(),
            editing: Arc::default(),
            observing: Arc::default(),
            live_chats: tokio::sync::broadcast::Sender::new(64),
            state: Arc::new(Mutex::new(state)),
        }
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
    pub fn project(&mut self, root: &Path) -> &mut Project {
        self.projects.entry(root.to_owned()).or_default()
    }

    pub fn texts(&self, root: &Path) -> Texts {
        Texts::of(root, &self.documents, self.spellings.clone(), self.abilities)
    }

    /// Of a file that is open, or has been loaded.
    pub fn tests(&mut self, place: &Place) -> Tests {
        let Some(document) = self.documents.get(&place.path()) else { return Tests::default() };
        Tests { all: document.tests(&place.file), suite: document.suite().cloned() }
    }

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
