//! The processes of a tree, from `/proc`.

use std::io::Write;
use std::os::fd::RawFd;
use std::process::Command;

/// Finds the processes that have left the program's group. The supervisor adopts each when its parent dies.
pub struct Strays;

impl Strays {
    pub fn prepare(_command: &mut Command) -> Self {
        Self
    }

    pub unsafe fn watch(&self) {
        // SAFETY: the name is a C string. With a name of its own, the supervisor outlives a `killall testmend`.
        unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1usize);
            libc::prctl(libc::PR_SET_NAME, c"tree-supervisor".as_ptr());
        }
    }

    /// The supervisor calls this again until it returns false. Each death hands it the next generation.
    pub unsafe fn kill(&mut self) -> bool {
        // SAFETY: a child's id cannot be reused before we reap it.
        unsafe {
            if libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) < 0 {
                return false;
            }
            let supervisor = std::process::id();
            each_process(|pid, parent| {
                if parent == supervisor {
                    libc::kill(pid.cast_signed(), libc::SIGKILL);
                }
            });
        }
        true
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

/// Its private resident bytes.
pub fn memory_of(pid: u32) -> Option<u64> {
    let statm = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let pages: Vec<u64> = statm.split(' ').filter_map(|field| field.parse().ok()).collect();
    Some(pages.get(1)?.saturating_sub(*pages.get(2)?) * rustix::param::page_size() as u64)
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
