//! Landlock: which files a process tree may write and read.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};

/// Landlock's first version forbids every move between folders, which builds need, so it does not count.
pub fn sandbox_available() -> bool {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_VERSION) >= 2 }
}

/// A rule set that allows writing only beneath `writable`, and signals only within the sandbox. With
/// `readable`, no file elsewhere can be read.
pub fn rules(writable: &[PathBuf], readable: Option<&[PathBuf]>) -> Result<Option<OwnedFd>> {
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

pub unsafe fn enter(rules: RawFd) -> io::Result<()> {
    // SAFETY: these calls take only numbers.
    let has_failed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) != 0
            || libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) != 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
