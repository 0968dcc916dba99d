//! Other Unix systems: process groups, with no sandbox and no memory limit.

use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;

pub fn sandbox_available() -> bool {
    false
}

pub enum Filter {}

pub fn can_filter() -> bool {
    false
}

pub fn filters(_is_offline: bool, _keeps_metadata: bool) -> anyhow::Result<Vec<Filter>> {
    Ok(Vec::new())
}

pub fn landlock_rules(_writable: &[PathBuf], _readable: Option<&[PathBuf]>) -> anyhow::Result<Option<OwnedFd>> {
    Ok(None)
}

pub unsafe fn allow(_rules: RawFd, _folder: &std::ffi::CStr) {}

pub unsafe fn enter(_sandbox: Option<RawFd>, _filters: &[Filter]) -> std::io::Result<()> {
    Ok(())
}

pub unsafe fn adopt_orphans() {}

pub unsafe fn close_from(_first: RawFd) -> bool {
    false
}

pub unsafe fn child_exits() -> RawFd {
    -1
}

pub unsafe fn kill_children() {}

pub fn memory_of_descendants(_root: u32) -> Vec<u64> {
    Vec::new()
}

pub fn descendants(root: u32) -> Vec<u32> {
    let listed = std::process::Command::new("pgrep").args(["-P", &root.to_string()]).output();
    let listed = listed.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    listed
        .lines()
        .filter_map(|pid| pid.parse().ok())
        .flat_map(|pid| [pid].into_iter().chain(descendants(pid)))
        .collect()
}
