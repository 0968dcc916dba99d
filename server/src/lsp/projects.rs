//! Which project a file belongs to, with that project's settings and the file's text. All of this reads the disk, so
//! it is done before the lock is taken, and the state only keeps the results.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::config::{self, Settings};
use engine::{RelPath, Stamp, Suite, find_root, git, read_disk};
use serde_json::Value;
use tower_lsp::lsp_types::{MessageType, Url};

use super::documents::{Document, Original};
use super::state::{Place, Server};
use super::targets::is_source;
use super::uri;

/// For this long, git is not asked again what a file held at the last commit.
const COMMIT_AGE: Duration = Duration::from_secs(5);

impl Server {
    pub fn locate(&self, path: &Path) -> Option<Place> {
        let folder = self.state().folders.iter().filter(|folder| path.starts_with(folder)).max().cloned();
        let root = find_root(path, folder.as_deref().or(if path.is_dir() { Some(path) } else { path.parent() })?);
        Some(Place { file: RelPath::of(&root, path)?, root })
    }

    /// The place of a document that the client names, ready for the state to be asked about.
    pub fn load_uri(&self, uri: &Url) -> Option<Place> {
        self.locate(&uri::to_path(uri)?).inspect(|place| _ = self.load(place))
    }

    /// Remembers how the client spells it too.
    pub fn learn(&self, uri: &Url) -> Option<PathBuf> {
        let spelled = uri::with_folders(uri);
        Arc::make_mut(&mut self.state().spellings).learn(&spelled);
        spelled.into_iter().next().map(|(path, _)| path)
    }

    /// Reads a closed file, unless that has been done since it last changed. Returns whether it was read.
    pub fn load(&self, place: &Place) -> bool {
        let (path, stamp) = (place.path(), Stamp::of_file(&place.path()));
        if self.state().documents.is_loaded(&path, stamp) {
            return false;
        }
        let text = read_disk(&path).and_then(|content| content.text()).unwrap_or_default();
        let document = Document::new(&text, None, self.suite(place));
        self.state().documents.set_closed(path, stamp, document);
        true
    }

    /// Learns what an open source file held at the last commit, which tells the lines that the user has changed.
    pub async fn read_last_commit(&self, place: &Place) {
        let is_due = |document: &mut Document| {
            let is_due =
                document.version.is_some() && document.original.checked.is_none_or(|at| at.elapsed() > COMMIT_AGE);
            is_due && document.suite().is_some()
        };
        if !is_source(&place.file) || !self.state().documents.get(&place.path()).is_some_and(is_due) {
            return;
        }
        let committed = git(&place.root, &["cat-file", "blob", &format!("HEAD:{}", place.file)]).await;
        let original = committed.map(|text| Original::of(&text));
        if let Some(document) = self.state().documents.get(&place.path()) {
            document.original = original.unwrap_or_else(|| std::mem::take(&mut document.original));
            document.original.checked = Some(Instant::now());
        }
    }

    pub fn suite(&self, place: &Place) -> Option<Suite> {
        Suite::of(&place.root, &place.file, &self.settings(&place.root))
    }

    /// Watches `path` and the folders above it for what runners leave behind.
    pub fn watch(&self, path: &Path) {
        if let Some(Place { root, file }) = self.locate(path) {
            let folders = file.ancestors().skip(usize::from(!path.is_dir()));
            self.state().project(&root).watched.extend(folders);
        }
    }

    pub fn add_folder(&self, uri: &Url) {
        if let Some(path) = self.learn(uri) {
            self.state().folders.push(path.clone());
            self.watch(&path);
        }
    }

    pub fn remove_folder(&self, uri: &Url) {
        let Some(removed) = uri::to_path(uri) else { return };
        let state = &mut *self.state();
        state.folders.retain(|folder| *folder != removed);
        let used: Vec<&PathBuf> = state.folders.iter().chain(state.documents.opened().map(|(path, _)| path)).collect();
        state.projects.retain(|root, _| used.iter().any(|path| path.starts_with(root)));
    }

    /// Settings that cannot be read count as the defaults here; a run refuses them and says why.
    pub fn settings(&self, root: &Path) -> Arc<Settings> {
        let known = self.state().project(root).settings.clone();
        known.unwrap_or_else(|| self.read_settings(root))
    }

    pub fn read_settings(&self, root: &Path) -> Arc<Settings> {
        let overrides = self.state().overrides.clone();
        let settings = Arc::new(config::load(root, &overrides).unwrap_or_default().settings);
        self.state().project(root).settings = Some(settings.clone());
        settings
    }

    /// Settings and manifests decide which framework claims a file.
    pub fn reload_settings(&self) {
        let roots: Vec<PathBuf> = self.state().projects.keys().cloned().collect();
        roots.iter().for_each(|root| _ = self.read_settings(root));
        let open: Vec<PathBuf> = self.state().documents.opened().map(|(path, _)| path.clone()).collect();
        for place in open.iter().filter_map(|path| self.locate(path)) {
            let suite = self.suite(&place);
            self.state()
                .documents
                .get(&place.path())
                .into_iter()
                .for_each(|document| document.set_suite(suite.clone()));
        }
        self.state().documents.doubt_closed();
    }

    pub fn set_overrides(&self, values: Value) {
        let Value::Object(mut values) = values else { return };
        values.retain(|_, value| !value.is_null());
        self.state().overrides.values = values;
        self.reload_settings();
    }

    /// Tells the user of a bad value now, and not only when a run refuses it.
    pub fn check_settings(&self) {
        let (root, overrides) = {
            let state = self.state();
            (state.projects.keys().next().cloned(), state.overrides.clone())
        };
        if let Some(Err(error)) = root.map(|root| config::load(&root, &overrides)) {
            self.peer.show(MessageType::ERROR, &format!("{error:#}"));
        }
    }
}
