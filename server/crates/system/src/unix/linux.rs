//! Linux: Landlock, seccomp, adopted orphans and memory readings.

use std::io::{self, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};

use super::calls;
pub use super::calls::{Filter, can_filter};

pub fn filters(is_offline: bool, keeps_metadata: bool) -> Result<Vec<Filter>> {
    let connections = is_offline.then(calls::without_connections);
    connections.into_iter().chain(keeps_metadata.then(calls::without_changes_to_metadata)).collect()
}

/// Landlock's first version forbids every move between folders, which builds need, so it does not count.
pub fn sandbox_available() -> bool {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_VERSION) >= 2 }
}

/// A rule set that allows writing only beneath `writable`, and signals only within the sandbox. With
/// `readable`, no file elsewhere can be read.
pub fn landlock_rules(writable: &[PathBuf], readable: Option<&[PathBuf]>) -> Result<Option<OwnedFd>> {
    if !sandbox_available() {
        return Ok(None);
    }
    let write = AccessFs::from_write(ABI::V3);
    let build = || {
        let rules = Ruleset::default().handle_access(write)?.scope(Scope::Signal)?;
        let rules = if readable.is_some() { rules.handle_access(AccessFs::ReadFile)? } else { rules };
        let reading = path_beneath_rules(readable.unwrap_or_default(), AccessFs::ReadFile);
        rules.create()?.add_rules(path_beneath_rules(writable, write))?.add_rules(reading)
    };
    Ok(build().context("could not set up the sandbox; `sandbox = false` runs tests without it")?.into())
}

/// Adds a folder that has only just been mounted. A fresh fork may not allocate, as the library would.
pub unsafe fn allow(rules: RawFd, folder: &std::ffi::CStr) {
    #[repr(C, packed)]
    struct PathBeneath(u64, RawFd);
    const PATH_BENEATH: usize = 1;
    // SAFETY: both pointers outlive their calls. A kernel refuses the rights that it does not know.
    unsafe {
        let folder = libc::open(folder.as_ptr(), libc::O_PATH | libc::O_CLOEXEC);
        for version in [ABI::V2, ABI::V3] {
            let rule = PathBeneath(AccessFs::from_write(version).bits(), folder);
            libc::syscall(libc::SYS_landlock_add_rule, rules, PATH_BENEATH, &raw const rule, 0usize);
        }
    }
}

/// Runs in the program's process, just before it is executed.
pub unsafe fn enter(sandbox: Option<RawFd>, filters: &[Filter]) -> io::Result<()> {
    // SAFETY: these calls take only numbers.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        if let Some(rules) = sandbox
            && (libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) != 0
                || libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) != 0)
        {
            return Err(io::Error::last_os_error());
        }
    }
    filters.iter().try_for_each(calls::enter)
}

pub unsafe fn adopt_orphans() {
    // SAFETY: the name is a C string. With a name of its own, the supervisor outlives a `killall testmend`.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1usize);
        libc::prctl(libc::PR_SET_NAME, c"tree-supervisor".as_ptr());
    }
}

pub unsafe fn close_from(first: RawFd) -> bool {
    // SAFETY: the caller uses none of these descriptors again.
    unsafe { libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, 0) == 0 }
}

/// A descriptor that becomes readable when a child exits.
pub unsafe fn child_exits() -> RawFd {
    // SAFETY: the set lives on this stack.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        libc::signalfd(-1, &signals, libc::SFD_NONBLOCK)
    }
}

pub unsafe fn kill_children() {
    let supervisor = std::process::id();
    each_process(|pid, parent| {
        if parent == supervisor {
            // SAFETY: a child's id cannot be reused before we reap it.
            unsafe { libc::kill(pid.cast_signed(), libc::SIGKILL) };
        }
    });
}

/// The processes beneath `root`, each after its parent.
pub fn descendants(root: u32) -> Vec<u32> {
    let (mut others, mut found, mut looked_at) = (Vec::new(), vec![root], 0);
    each_process(|pid, parent| others.push((pid, parent)));
    while let Some(&next) = found.get(looked_at) {
        found.extend(others.extract_if(.., |(_, parent)| *parent == next).map(|(pid, _)| pid));
        looked_at += 1;
    }
    found.split_off(1)
}

/// The private resident bytes of each process beneath `root`.
pub fn memory_of_descendants(root: u32) -> Vec<u64> {
    let size = |pid| {
        let statm = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
        let pages: Vec<u64> = statm.split(' ').filter_map(|field| field.parse().ok()).collect();
        Some(pages.get(1)?.saturating_sub(*pages.get(2)?) * super::page_size())
    };
    descendants(root).into_iter().filter_map(size).collect()
}

/// Calls `visit` with the id of every process and of its parent. Allocates nothing, for the supervisor's sake.
fn each_process(mut visit: impl FnMut(u32, u32)) {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut entries = [0u8; 8192];
    // SAFETY: the kernel writes at most `entries.len()` bytes, and the descriptor is ours.
    unsafe {
        let folder = libc::open(c"/proc".as_ptr(), libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC);
        while let size @ 1.. = libc::syscall(libc::SYS_getdents64, folder, entries.as_mut_ptr(), entries.len()) {
            let mut rest = &entries[..size as usize];
            while rest.len() > NAME_AT {
                let length = u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]);
                let name = rest[NAME_AT..].split(|byte| *byte == 0).next();
                if let Some(pid) = name.and_then(number)
                    && let Some(parent) = parent_of(pid)
                {
                    visit(pid, parent);
                }
                rest = &rest[usize::from(length)..];
            }
        }
        libc::close(folder);
    }
}

fn parent_of(pid: u32) -> Option<u32> {
    let (mut path, mut stat) = ([0u8; 32], [0u8; 128]);
    write!(&mut path[..], "/proc/{pid}/stat").ok()?;
    // SAFETY: `path` ends in zeros, and the kernel writes at most `stat.len()` bytes.
    unsafe {
        let file = libc::open(path.as_ptr().cast(), libc::O_RDONLY | libc::O_CLOEXEC);
        libc::read(file, stat.as_mut_ptr().cast(), stat.len());
        libc::close(file);
    }
    // "pid (name) state parent …", where the name may hold anything.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    after_name.split(|byte| *byte == b' ').nth(2).and_then(number)
}

fn number(digits: &[u8]) -> Option<u32> {
    std::str::from_utf8(digits).ok()?.parse().ok()
}
