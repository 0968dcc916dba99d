//! Where a process tree may write, and how that is put to the system.
//!
//! Landlock can only allow: a folder that is writable is so with all that it holds. To keep a project in `/tmp`
//! read-only, the process gets mounts of its own. Where the system forbids those, the project's neighbours are allowed
//! one by one, and nothing new can be made beside it.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::mounts::{self, Mount, Mounts};
use super::system;
use crate::workspace::follow_links;

/// Of two paths that hold a file, the nearer decides. A path that is in both lists is writable.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub layers: Vec<Layer>,
    /// Forbids TCP connections, from Linux 6.7.
    pub is_offline: bool,
}

/// Lets a process write in `folder`, while the changes really go to `store`.
#[derive(Clone, Debug)]
pub struct Layer {
    folder: PathBuf,
    store: PathBuf,
}

impl Layer {
    /// None where the system cannot do it.
    pub fn new(folder: &Path, store: &Path) -> Option<Self> {
        let layer = Self { folder: folder.to_owned(), store: store.to_owned() };
        mounts::work(&[layer.mount().ok()?]).then_some(layer)
    }

    /// Holds the files that were written, each at its path from `folder`.
    pub fn changes(&self) -> PathBuf {
        self.store.join(mounts::PARTS_OF_A_LAYER[0])
    }

    /// The store may have been emptied since the last time.
    fn mount(&self) -> std::io::Result<Mount> {
        mounts::PARTS_OF_A_LAYER.iter().try_for_each(|part| std::fs::create_dir_all(self.store.join(part)))?;
        Ok(Mount::Layer { folder: self.folder.clone(), store: self.store.clone() })
    }
}

/// What a new process enters before it is executed.
#[derive(Default)]
pub struct Prepared {
    pub mounts: Option<Mounts>,
    pub rules: Option<OwnedFd>,
}

impl Sandbox {
    /// Whether a new file can be made in a folder, or a file be changed.
    pub fn allows(&self, path: &Path) -> bool {
        let (path, rules) = (follow_links(path), self.rules());
        let nearest = rules.iter().rfind(|(rule, _)| path.starts_with(rule));
        let holds_read_only = rules.iter().any(|(rule, is_writable)| !is_writable && rule.starts_with(&path));
        !system::sandbox_available()
            || nearest.is_some_and(|(_, is_writable)| *is_writable) && (!holds_read_only || mounts::available())
    }

    pub(super) fn prepare(&self, folder: Option<&Path>) -> Result<Prepared> {
        let rules = self.rules();
        let writable = || rules.iter().filter(|(_, is_writable)| *is_writable).map(|(path, _)| path.clone());
        let mut needed = mounts_for(&rules);
        if !needed.is_empty() && !mounts::available() {
            let allowed: Vec<_> = writable().flat_map(|path| around_read_only(path, &rules)).collect();
            return Ok(Prepared { mounts: None, rules: system::write_rules(&allowed, self.is_offline)? });
        }
        for layer in &self.layers {
            needed.push(layer.mount()?);
        }
        let is_open = writable().any(|path| path.parent().is_none());
        Ok(Prepared {
            mounts: (!needed.is_empty()).then(|| Mounts::new(&needed, folder)).transpose()?,
            rules: if is_open { None } else { system::write_rules(&writable().collect::<Vec<_>>(), self.is_offline)? },
        })
    }

    /// Each path that exists and whether it is writable, a folder before what it holds.
    fn rules(&self) -> Vec<(PathBuf, bool)> {
        let writable = self.writable.iter().map(PathBuf::as_path).chain(system::DEVICES.map(Path::new));
        let all = writable.map(|path| (path, true)).chain(self.read_only.iter().map(|path| (path.as_path(), false)));
        let mut rules: Vec<_> = all.filter_map(|(path, it)| Some((path.canonicalize().ok()?, it))).collect();
        rules.sort_by(|left, right| left.0.cmp(&right.0));
        rules.dedup_by(|later, earlier| later.0 == earlier.0);
        rules
    }
}

/// The mounts that take back what Landlock allows too widely.
fn mounts_for(rules: &[(PathBuf, bool)]) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for (index, (path, is_writable)) in rules.iter().enumerate() {
        let mut outer = rules[..index].iter().filter(|(outer, _)| path.starts_with(outer)).map(|(_, it)| *it);
        if outer.clone().any(|it| it) && outer.next_back() != Some(*is_writable) {
            mounts.push(Mount::Bind { path: path.clone(), is_writable: *is_writable });
        }
    }
    mounts
}

/// All of `path` that lies beside the read-only paths in it.
fn around_read_only(path: PathBuf, rules: &[(PathBuf, bool)]) -> Vec<PathBuf> {
    match rules.iter().find(|(rule, is_writable)| !is_writable && rule.starts_with(&path)) {
        None => vec![path],
        Some((rule, _)) if *rule == path => Vec::new(),
        Some(_) => (path.read_dir().into_iter().flatten().flatten())
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
            .flat_map(|entry| around_read_only(entry.path(), rules))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_mounts_only_the_neighbours_of_a_read_only_folder_are_allowed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        for path in ["other", "work/project", "work/notes"] {
            std::fs::create_dir_all(at(path)).unwrap();
        }
        crate::workspace::link(&at("work/project"), &at("link")).unwrap();
        let mut allowed = around_read_only(folder.path().into(), &[(at("work/project"), false)]);
        allowed.sort();
        assert_eq!(allowed, [at("other"), at("work/notes")]);
    }
}
