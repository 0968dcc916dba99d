//! What a process tree may write, read and connect to. Each system that has a sandbox enforces the same policy.

use std::path::{Path, PathBuf};

use base::follow_links;

/// Of two paths that hold a file, the nearer decides. A path that is in both lists is writable.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub layers: Vec<Layer>,
    /// These can be neither read nor written.
    pub hidden: Vec<PathBuf>,
    /// Nothing changes outside `writable`: not a mode, an owner or a time either.
    pub is_strict: bool,
    /// Forbids every connection.
    pub is_offline: bool,
}

/// Lets a process write in `folder`, while the changes really go to `store`.
#[derive(Clone, Debug)]
pub struct Layer {
    pub folder: PathBuf,
    pub store: PathBuf,
}

impl Layer {
    /// Holds the files that were written, each at its path from `folder`.
    pub fn changes(&self) -> PathBuf {
        self.store.join("upper")
    }
}

impl Sandbox {
    /// Each path that exists and whether it is writable, a folder before what it holds.
    pub(crate) fn rules(&self, devices: &[&str]) -> Vec<(PathBuf, bool)> {
        let writable = self.writable.iter().map(PathBuf::as_path).chain(devices.iter().map(Path::new));
        let read_only = self.read_only.iter().chain(&self.hidden);
        let all = writable.map(|path| (path, true)).chain(read_only.map(|path| (path.as_path(), false)));
        let mut rules: Vec<_> = all.filter_map(|(path, it)| Some((existing(path)?, it))).collect();
        rules.sort_by(|left, right| left.0.cmp(&right.0));
        rules.dedup_by(|later, earlier| later.0 == earlier.0);
        rules
    }
}

/// The kernel knows a file by its path without links.
pub fn existing(path: &Path) -> Option<PathBuf> {
    path.exists().then(|| follow_links(path))
}
