//! How a policy is put to Linux.
//!
//! Landlock can only allow: a folder that is writable is so with all that it holds. To keep a project in `/tmp`
//! read-only, the process gets mounts of its own. Where the system forbids those, the project's neighbours are allowed
//! one by one, and nothing new can be made beside it.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::calls::{self, Filter};
use super::landlock;
use super::mounts::{self, Mount, Mounts};
use crate::policy::{Layer, Sandbox, existing};

/// Ordinary programs write to these: for locks between processes, pseudo-terminals and discarded output.
pub const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

pub fn can_lay(layer: &Layer) -> bool {
    mounts::work(&[Mount::Layer(layer.clone())])
}

/// What a new process enters before it is executed.
#[derive(Default)]
pub struct Confinement {
    mounts: Option<Mounts>,
    rules: Option<OwnedFd>,
    filters: Vec<Filter>,
}

impl Confinement {
    pub fn prepare(command: &mut Command, sandbox: Option<&Sandbox>) -> Result<Self> {
        sandbox.map_or_else(|| Ok(Self::default()), |it| Self::new(it, command.get_current_dir(), mounts::available))
    }

    fn new(sandbox: &Sandbox, folder: Option<&Path>, can_mount: impl Fn() -> bool) -> Result<Self> {
        let rules = sandbox.rules(DEVICES);
        let mut writable: Vec<_> = rules.iter().filter(|(_, it)| *it).map(|(path, _)| path.clone()).collect();
        let mut needed = if sandbox.is_strict { all_read_only_but(&rules) } else { mounts_for(&rules) };
        if !needed.is_empty() && !can_mount() {
            needed.clear();
            writable = writable.into_iter().flat_map(|path| around_read_only(path, &rules)).collect();
        }
        needed.extend(sandbox.layers.iter().cloned().map(Mount::Layer));
        // Mounts of its own change how a process sees other users, so hiding alone is left to Landlock.
        let hidden: Vec<_> = sandbox.hidden.iter().filter_map(|path| Some((existing(path)?, false))).collect();
        let readable = (needed.is_empty() && !hidden.is_empty()).then(|| around_read_only("/".into(), &hidden));
        if !needed.is_empty() {
            needed.extend(hidden.into_iter().map(|(path, _)| Mount::Empty { path, is_writable: false }));
        }
        let is_open = writable.iter().any(|path| path.parent().is_none()) && readable.is_none();
        let connections = sandbox.is_offline.then(calls::without_connections);
        let metadata = (sandbox.is_strict && needed.is_empty()).then(calls::without_changes_to_metadata);
        Ok(Self {
            filters: connections.into_iter().chain(metadata).collect::<Result<_>>()?,
            mounts: (!needed.is_empty()).then(|| Mounts::new(&needed, folder)).transpose()?,
            rules: if is_open { None } else { landlock::rules(&writable, readable.as_deref())? },
        })
    }

    /// Must only be called in a fresh fork, just before the program is executed.
    pub unsafe fn enter(&self) -> io::Result<()> {
        let rules = self.rules.as_ref().map(AsRawFd::as_raw_fd);
        // SAFETY: each step is made for a fresh fork.
        unsafe {
            if let Some(mounts) = &self.mounts {
                mounts.enter()?;
                rules.inspect(|rules| mounts.new_folders().for_each(|folder| landlock::allow(*rules, folder)));
            }
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            rules.map_or(Ok(()), |rules| landlock::enter(rules))?;
        }
        self.filters.iter().try_for_each(calls::enter)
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
    let mount = |(path, is_writable): (PathBuf, bool)| match DEVICES.iter().any(|it| path == Path::new(it)) {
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
    use std::os::unix::process::CommandExt;

    use super::landlock::sandbox_available;
    use super::*;

    /// Whether each command succeeds, in a folder where `own` is writable and `key` is hidden.
    fn succeeds<const N: usize>(is_strict: bool, can_mount: bool, scripts: [&str; N]) -> [bool; N] {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        std::fs::create_dir(at("own")).unwrap();
        ["other", "key"].into_iter().for_each(|name| std::fs::write(at(name), "text").unwrap());
        let _service = std::os::unix::net::UnixListener::bind(at("socket")).unwrap();
        let (writable, hidden) = (vec![at("own")], vec![at("key")]);
        let sandbox = Sandbox { writable, hidden, is_strict, is_offline: is_strict, ..Sandbox::default() };
        let mut results = [false; N];
        for (script, result) in scripts.into_iter().zip(&mut results) {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script]).current_dir(folder.path());
            let confinement = Confinement::new(&sandbox, Some(folder.path()), || can_mount).unwrap();
            // SAFETY: `enter` is made for a fresh fork.
            unsafe { command.pre_exec(move || confinement.enter()) };
            *result = command.output().unwrap().status.success();
        }
        results
    }

    #[test]
    fn wrong_code_changes_nothing_outside_and_opens_no_connection() {
        let python = |code: &str| format!("python3 -c 'from socket import *; {code}'");
        let (unix, datagram) = (python(r#"socket(AF_UNIX).connect("socket")"#), python("socket(type=SOCK_DGRAM)"));
        for can_mount in [false, mounts::available()].into_iter().filter(|_| sandbox_available()) {
            let outside = ["chmod 600 other", "touch -d 2001-01-01 other", &unix, &datagram];
            assert_eq!(succeeds(true, can_mount, outside), [false; 4]);
            assert_eq!(succeeds(false, can_mount, [&unix, &datagram]), [true; 2]);
            let inside = ["echo > own/a", "echo > /dev/null", &python("socketpair()"), "echo > own/a; chmod 600 own/a"];
            assert_eq!(succeeds(true, can_mount, inside), [true, true, true, can_mount]);
        }
    }

    #[test]
    fn what_is_hidden_cannot_be_read() {
        for is_strict in [false, true].into_iter().filter(|_| sandbox_available()) {
            let scripts = ["grep -q text key", "grep -q text other", "echo new > own/a && grep -q new own/a"];
            assert_eq!(succeeds(is_strict, mounts::available(), scripts), [false, true, true]);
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
