//! All that depends on the operating system: the guardian of a process tree, memory readings and the sandbox.
//!
//! The process we spawn is not the program but its *guardian*: a fork of ours that starts the program and then only
//! waits. It holds one end of a socket, the lifeline. When the program exits, or our end closes (which the kernel
//! sees to even after SIGKILL), it kills whatever is left and exits as the program did. On Linux it adopts orphans,
//! so a daemon that called `setsid` is found too; on other Unix systems it reaches the program's process group.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use super::Exit;
use super::sandbox::Prepared;
pub use platform::{Filter, can_filter, filters, landlock_rules, memory_of_descendants, sandbox_available};

pub const SHELL: &str = "/bin/sh";

/// Ordinary programs write to these: for locks between processes, pseudo-terminals and discarded output.
pub const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

/// Whether the user may write to an existing file or folder.
pub fn may_write(path: &Path) -> bool {
    let Ok(path) = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()) else { return false };
    // SAFETY: the path is a C string.
    unsafe { libc::access(path.as_ptr(), libc::W_OK) == 0 }
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub fn exit_of(status: std::process::ExitStatus) -> Exit {
    status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code)
}

pub fn physical_memory() -> u64 {
    // SAFETY: `sysconf` only reads.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).map_or(u64::MAX, |pages| pages * page_size())
}

fn page_size() -> u64 {
    // SAFETY: `sysconf` only reads.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// Our end of the socket to a guardian.
pub struct Lifeline(UnixStream);

impl Lifeline {
    /// Tells the guardian to end its tree.
    pub fn cut(&self) {
        self.0.shutdown(std::net::Shutdown::Write).ok();
    }

    /// Blocks until the guardian has gone, which it does last.
    pub fn wait(&self, limit: Duration) {
        if self.0.set_read_timeout(Some(limit)).is_ok() {
            (&self.0).read_exact(&mut [0]).ok();
        }
    }
}

pub fn spawn_guarded(
    mut command: tokio::process::Command,
    sandbox: Prepared,
    merged_output: bool,
) -> io::Result<(tokio::process::Child, Lifeline)> {
    let (ours, theirs) = UnixStream::pair()?;
    let start = move || {
        // SAFETY: this runs after a fork in a threaded process, so it makes only system calls, and never allocates.
        unsafe {
            libc::setsid();
            platform::adopt_orphans();
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    libc::setpgid(0, 0);
                    if merged_output {
                        libc::dup2(1, 2);
                    }
                    let rules = sandbox.rules.as_ref().map(AsRawFd::as_raw_fd);
                    if let Some(mounts) = &sandbox.mounts {
                        mounts.enter()?;
                        rules.inspect(|rules| mounts.new_folders().for_each(|folder| platform::allow(*rules, folder)));
                    }
                    platform::enter(rules, &sandbox.filters)
                }
                program => guard(program, theirs.as_raw_fd()),
            }
        }
    };
    // SAFETY: see above.
    unsafe { command.pre_exec(start) };
    Ok((command.spawn()?, Lifeline(ours)))
}

/// The guardian's whole life. Must only be called in a fresh fork, whose descriptors it closes.
unsafe fn guard(program: libc::pid_t, lifeline: RawFd) -> ! {
    // SAFETY: plain system calls on this process's own children, descriptors and stack.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_SETMASK, &signals, std::ptr::null_mut());
        libc::setpgid(program, program);
        libc::dup2(lifeline, 0);
        if !platform::close_from(1) {
            for descriptor in 1..libc::getdtablesize().min(1 << 16) {
                libc::close(descriptor);
            }
        }

        let exits = platform::child_exits();
        let mut status = libc::SIGKILL;
        'watch: loop {
            let mut reaped_status = 0;
            while let reaped @ 1.. = libc::waitpid(-1, &mut reaped_status, libc::WNOHANG) {
                if reaped == program {
                    status = reaped_status;
                    break 'watch;
                }
            }
            let mut watched = [0, exits].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            libc::poll(watched.as_mut_ptr(), 2, if exits < 0 { 10 } else { -1 });
            if watched[0].revents != 0 {
                break;
            }
            let mut signal = [0u8; 128];
            libc::read(exits, signal.as_mut_ptr().cast(), signal.len());
        }

        libc::kill(-program, libc::SIGKILL);
        // Each death hands us the next generation, until no child is left.
        while let reaped @ 0.. = libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) {
            if reaped == 0 {
                platform::kill_children();
                libc::poll(std::ptr::null_mut(), 0, 2);
            }
        }

        if libc::WIFSIGNALED(status) {
            let signal = libc::WTERMSIG(status);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::signal(signal, libc::SIG_DFL);
            libc::sigdelset(&mut signals, signal);
            libc::sigprocmask(libc::SIG_SETMASK, &signals, std::ptr::null_mut());
            libc::kill(libc::getpid(), signal);
        }
        libc::_exit(libc::WEXITSTATUS(status))
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::io::{self, Write};
    use std::os::fd::{OwnedFd, RawFd};
    use std::path::PathBuf;

    use anyhow::{Context, Result};
    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};

    use crate::process::calls;
    pub use crate::process::calls::{Filter, can_filter};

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
        // SAFETY: the name is a C string. With a name of its own, the guardian outlives a `killall testmend`.
        unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1usize);
            libc::prctl(libc::PR_SET_NAME, c"tree-guardian".as_ptr());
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
        let guardian = std::process::id();
        each_process(|pid, parent| {
            if parent == guardian {
                // SAFETY: a child's id cannot be reused before we reap it.
                unsafe { libc::kill(pid.cast_signed(), libc::SIGKILL) };
            }
        });
    }

    /// The private resident bytes of each process beneath `root`.
    pub fn memory_of_descendants(root: u32) -> Vec<u64> {
        let mut others = Vec::new();
        each_process(|pid, parent| others.push((pid, parent)));
        let (mut parents, mut sizes) = (vec![root], Vec::new());
        while let Some(next) = parents.pop() {
            for (pid, _) in others.extract_if(.., |(_, parent)| *parent == next) {
                parents.push(pid);
                let statm = std::fs::read_to_string(format!("/proc/{pid}/statm")).unwrap_or_default();
                let pages: Vec<u64> = statm.split(' ').filter_map(|field| field.parse().ok()).collect();
                if let [_, resident, shared, ..] = pages[..] {
                    sizes.push(resident.saturating_sub(shared) * super::page_size());
                }
            }
        }
        sizes
    }

    /// Calls `visit` with the id of every process and of its parent. Allocates nothing, for the guardian's sake.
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
}

/// Other Unix systems: process groups, with no sandbox and no memory limit.
#[cfg(not(target_os = "linux"))]
mod platform {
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
}
