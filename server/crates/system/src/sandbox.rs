//! What a process tree may write, read and connect to, and how that is put to the system.
//!
//! Landlock can only allow: a folder that is writable is so with all that it holds. To keep a project in `/tmp`
//! read-only, the process gets mounts of its own. Where the system forbids those, the project's neighbours are allowed
//! one by one, and nothing new can be made beside it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use base::follow_links;

use crate::unix::{self, Mount, Mounts, Prepared, mounts};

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

impl Sandbox {
    /// Whether a new file can be made in a folder, or a file be changed.
    pub fn allows(&self, path: &Path) -> bool {
        let (path, rules) = (follow_links(path), self.rules());
        let nearest = rules.iter().rfind(|(rule, _)| path.starts_with(rule));
        let holds_read_only = rules.iter().any(|(rule, is_writable)| !is_writable && rule.starts_with(&path));
        !unix::sandbox_available()
            || nearest.is_some_and(|(_, is_writable)| *is_writable) && (!holds_read_only || mounts::available())
    }

    pub(super) fn prepare(&self, folder: Option<&Path>) -> Result<Prepared> {
        self.prepare_with(folder, mounts::available)
    }

    fn prepare_with(&self, folder: Option<&Path>, can_mount: impl Fn() -> bool) -> Result<Prepared> {
        let rules = self.rules();
        let mut writable: Vec<_> = rules.iter().filter(|(_, it)| *it).map(|(path, _)| path.clone()).collect();
        let mut needed = if self.is_strict { all_read_only_but(&rules) } else { mounts_for(&rules) };
        if !needed.is_empty() && !can_mount() {
            needed.clear();
            writable = writable.into_iter().flat_map(|path| around_read_only(path, &rules)).collect();
        }
        for layer in &self.layers {
            needed.push(layer.mount()?);
        }
        // Mounts of its own change how a process sees other users, so hiding alone is left to Landlock.
        let hidden: Vec<_> = self.hidden.iter().filter_map(|path| Some((path.canonicalize().ok()?, false))).collect();
        let readable = (needed.is_empty() && !hidden.is_empty()).then(|| around_read_only("/".into(), &hidden));
        if !needed.is_empty() {
            needed.extend(hidden.into_iter().map(|(path, _)| Mount::Empty { path, is_writable: false }));
        }
        let is_open = writable.iter().any(|path| path.parent().is_none()) && readable.is_none();
        Ok(Prepared {
            filters: unix::filters(self.is_offline, self.is_strict && needed.is_empty())?,
            mounts: (!needed.is_empty()).then(|| Mounts::new(&needed, folder)).transpose()?,
            rules: if is_open { None } else { unix::landlock_rules(&writable, readable.as_deref())? },
        })
    }

    /// Each path that exists and whether it is writable, a folder before what it holds.
    fn rules(&self) -> Vec<(PathBuf, bool)> {
        let writable = self.writable.iter().map(PathBuf::as_path).chain(unix::DEVICES.map(Path::new));
        let read_only = self.read_only.iter().chain(&self.hidden);
        let all = writable.map(|path| (path, true)).chain(read_only.map(|path| (path.as_path(), false)));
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

/// Devices can be written to on a read-only mount too. Shared memory becomes the process tree's own.
fn all_read_only_but(rules: &[(PathBuf, bool)]) -> Vec<Mount> {
    let mount = |(path, is_writable): (PathBuf, bool)| match unix::DEVICES.iter().any(|it| path == Path::new(it)) {
        true => path.ends_with("shm").then_some(Mount::Empty { path, is_writable }),
        false => Some(Mount::Bind { path, is_writable }),
    };
    // The shadow may itself lie in shared memory.
    let is_needed = |path: &Path| rules.iter().any(|(rule, _)| rule != path && rule.starts_with(path));
    let keep = |mount| match mount {
        Mount::Empty { path, is_writable } if is_needed(&path) => Mount::Bind { path, is_writable },
        mount => mount,
    };
    [Mount::ReadOnlyRoot].into_iter().chain(rules.iter().cloned().filter_map(mount).map(keep)).collect()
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
    use crate::unix;

    /// Whether each command succeeds, in a folder where `own` is writable and `key` is hidden.
    async fn succeeds<const N: usize>(is_strict: bool, can_mount: bool, scripts: [&str; N]) -> [bool; N] {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        std::fs::create_dir(at("own")).unwrap();
        ["other", "key"].into_iter().for_each(|name| std::fs::write(at(name), "text").unwrap());
        let _service = std::os::unix::net::UnixListener::bind(at("socket")).unwrap();
        let (writable, hidden) = (vec![at("own")], vec![at("key")]);
        let sandbox = Sandbox { writable, hidden, is_strict, is_offline: is_strict, ..Sandbox::default() };
        let mut results = [false; N];
        for (script, result) in scripts.into_iter().zip(&mut results) {
            let mut command = tokio::process::Command::new(unix::SHELL);
            command.args(["-c", script]).current_dir(folder.path()).stderr(std::process::Stdio::null());
            let prepared = sandbox.prepare_with(Some(folder.path()), || can_mount).unwrap();
            let (mut child, _stop_socket) = unix::spawn_supervised(command, prepared, false).unwrap();
            *result = child.wait().await.unwrap().success();
        }
        results
    }

    #[tokio::test]
    async fn wrong_code_changes_nothing_outside_and_opens_no_connection() {
        let python = |code: &str| format!("python3 -c 'from socket import *; {code}'");
        let (unix, datagram) = (python(r#"socket(AF_UNIX).connect("socket")"#), python("socket(type=SOCK_DGRAM)"));
        for can_mount in [false, mounts::available()].into_iter().filter(|_| unix::sandbox_available()) {
            let outside = ["chmod 600 other", "touch -d 2001-01-01 other", &unix, &datagram];
            assert_eq!(succeeds(true, can_mount, outside).await, [false; 4]);
            assert_eq!(succeeds(false, can_mount, [&unix, &datagram]).await, [true; 2]);
            let inside = ["echo > own/a", "echo > /dev/null", &python("socketpair()"), "echo > own/a; chmod 600 own/a"];
            assert_eq!(succeeds(true, can_mount, inside).await, [true, true, true, can_mount]);
        }
    }

    #[tokio::test]
    async fn what_is_hidden_cannot_be_read() {
        for is_strict in [false, true].into_iter().filter(|_| unix::sandbox_available()) {
            let scripts = ["grep -q text key", "grep -q text other", "echo new > own/a && grep -q new own/a"];
            assert_eq!(succeeds(is_strict, mounts::available(), scripts).await, [false, true, true]);
        }
    }

    #[test]
    fn without_mounts_only_the_neighbours_of_a_read_only_folder_are_allowed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        for path in ["other", "work/project", "work/notes"] {
            std::fs::create_dir_all(at(path)).unwrap();
        }
        crate::files::link(&at("work/project"), &at("link")).unwrap();
        let mut allowed = around_read_only(folder.path().into(), &[(at("work/project"), false)]);
        allowed.sort();
        assert_eq!(allowed, [at("other"), at("work/notes")]);
    }
}
