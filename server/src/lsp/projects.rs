//! Which project a file belongs to, with that project's settings and the tests in the file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine::config::{self, Settings};
use engine::{Discovered, RelPath, Suite, find_root};
use serde_json::Value;
use tower_lsp::lsp_types::{MessageType, Url};

use super::state::{Place, Project, State};
use super::uri;

impl State {
    pub fn locate(&self, path: &Path) -> Option<Place> {
        let folder = self.folders.iter().filter(|folder| path.starts_with(folder)).max().map(PathBuf::as_path);
        let root = find_root(path, folder.or(if path.is_dir() { Some(path) } else { path.parent() })?);
        Some(Place { file: RelPath::of(&root, path)?, root })
    }

    pub fn locate_uri(&self, uri: &Url) -> Option<Place> {
        self.locate(&uri::to_path(uri)?)
    }

    pub fn project(&mut self, root: &Path) -> &mut Project {
        self.projects.entry(root.to_owned()).or_default()
    }

    /// Watches `path` and the folders above it for what runners leave behind.
    pub fn watch(&mut self, path: &Path) {
        if let Some(Place { root, file }) = self.locate(path) {
            self.project(&root).watched.extend(file.ancestors().skip(usize::from(!path.is_dir())));
        }
    }

    pub fn add_folder(&mut self, uri: &Url) {
        if let Some(path) = self.spellings.learn(uri) {
            self.folders.push(path.clone());
            self.watch(&path);
        }
    }

    pub fn remove_folder(&mut self, uri: &Url) {
        let Some(removed) = uri::to_path(uri) else { return };
        self.folders.retain(|folder| *folder != removed);
        let used: Vec<&Path> = self.folders.iter().map(PathBuf::as_path).chain(self.documents.open_paths()).collect();
        self.projects.retain(|root, _| used.iter().any(|path| path.starts_with(root)));
    }

    /// Settings that cannot be read count as the defaults here; a run refuses them and says why.
    pub fn settings(&mut self, root: &Path) -> Arc<Settings> {
        let load = || Arc::new(config::load(root, &self.overrides).unwrap_or_default().settings);
        self.projects.entry(root.to_owned()).or_default().settings.get_or_insert_with(load).clone()
    }

    pub fn reload_settings(&mut self) {
        self.projects.values_mut().for_each(|project| project.settings = None);
        self.documents.forget_tests();
    }

    pub fn set_overrides(&mut self, values: Value) {
        let Value::Object(mut values) = values else { return };
        values.retain(|_, value| !value.is_null());
        self.overrides.values = values;
        self.reload_settings();
    }

    /// Tells the user of a bad value now, and not only when a run refuses it.
    pub fn check_settings(&self) {
        if let Some(Err(error)) = self.projects.keys().next().map(|root| config::load(root, &self.overrides)) {
            self.peer.show(MessageType::ERROR, &format!("{error:#}"));
        }
    }

    pub fn tests(&mut self, place: &Place) -> Arc<[Discovered]> {
        if !Suite::may_hold_tests(&place.file) {
            return Arc::default();
        }
        let settings = self.settings(&place.root);
        let suite = || Suite::of(&place.root, &place.file, &settings);
        self.documents.get(&place.path()).map(|document| document.tests(&place.file, suite)).unwrap_or_default()
    }
}
