//! System calls that wrong code may not make. A filter cannot see a path or an address, so it forbids a call outright.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule};

pub type Filter = BpfProgram;

/// The newest ways to change a mode or an attribute. Their numbers are the same on every processor.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;

pub fn can_filter() -> bool {
    seccompiler::TargetArch::try_from(std::env::consts::ARCH).is_ok()
}

/// Forbids every connection, also to a socket in the file system. A process can still talk to its own children.
pub fn without_connections() -> Result<Filter> {
    const KIND: u64 = 0xf;
    let when = |conditions: &[(u8, SeccompCmpOp, i32)]| {
        let each =
            conditions.iter().map(|(at, is, value)| SeccompCondition::new(*at, Dword, is.clone(), *value as u64));
        SeccompRule::new(each.collect::<Result<_, _>>()?)
    };
    // These send without connecting. Netlink only asks the kernel.
    let of_kind = |kind| when(&[(0, SeccompCmpOp::Ne, libc::AF_NETLINK), (1, SeccompCmpOp::MaskedEq(KIND), kind)]);
    let fast_open = |at| when(&[(at, SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)]);
    let calls = [
        (libc::SYS_connect, Vec::new()),
        (libc::SYS_socket, vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?]),
        (libc::SYS_sendto, vec![fast_open(3)?]),
        (libc::SYS_sendmsg, vec![fast_open(2)?]),
        // What goes through this passes no filter. Libraries do without it.
        (libc::SYS_io_uring_setup, Vec::new()),
    ];
    failing_with(libc::ENETDOWN, calls.into())
}

/// Forbids changing any file's mode, owner, times or attributes, which Landlock does not cover.
pub fn without_changes_to_metadata() -> Result<Filter> {
    use libc::*;
    let mut calls = vec![SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat];
    calls.extend([SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT]);
    calls.extend([SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, REMOVEXATTRAT]);
    #[cfg(target_arch = "x86_64")]
    calls.extend([SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat]);
    failing_with(EPERM, calls.into_iter().map(|call| (call, Vec::new())).collect())
}

fn failing_with(error: i32, calls: BTreeMap<i64, Vec<SeccompRule>>) -> Result<Filter> {
    let (refusal, processor) = (SeccompAction::Errno(error.cast_unsigned()), std::env::consts::ARCH.try_into()?);
    SeccompFilter::new(calls, SeccompAction::Allow, refusal, processor)?
        .try_into()
        .context("cannot filter system calls")
}

/// Allocates nothing, so a fresh fork may call it.
pub fn enter(filter: &Filter) -> std::io::Result<()> {
    seccompiler::apply_filter(filter).map_err(|_| std::io::Error::last_os_error())
}
