//! What Linux and macOS share. The two offer the same names, and the other modules know them as `platform`.

pub mod files;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod terminal;
#[cfg(test)]
mod tests;
mod tree;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(target_os = "macos")]
use self::macos as platform;
pub use self::platform::{DEVICES, Opened, can_filter, can_lay, can_nest_rules, sandbox_available};
pub use self::terminal::{StopSignals, discard_typed_keys};
pub use self::tree::{Tree, spawn};
use crate::exit::Exit;

/// The system looks for it on the process's own `PATH`.
pub fn program(name: &OsStr, _find: impl Fn(&OsStr) -> Option<PathBuf>) -> Command {
    Command::new(name)
}

/// The arguments become `$1`, `$2`, ….
pub fn shell(script: &str, arguments: &[OsString], find: impl Fn(&str) -> Option<PathBuf>) -> io::Result<Command> {
    let mut shell = Command::new(find("bash").unwrap_or_else(|| "/bin/sh".into()));
    shell.args(["-c", script, "sh"]).args(arguments);
    Ok(shell)
}

/// The shell's own status tells.
pub fn lacks_program(_script: &str, _exists: impl Fn(&str) -> bool) -> bool {
    false
}

pub fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code)
}

/// Where ordinary programs keep what they need for a while.
pub fn temporary_folders() -> Vec<PathBuf> {
    [vec!["/tmp".into(), "/var/tmp".into(), std::env::temp_dir()], platform::own_caches()].concat()
}

pub fn physical_memory() -> u64 {
    // SAFETY: `sysconf` only reads.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    u64::try_from(pages).map_or(u64::MAX, |pages| pages * rustix::param::page_size() as u64)
}
