//! What Unix systems share, above all the supervisor of a process tree.
//!
//! The process we spawn is not the program but its *supervisor*: a fork of ours that starts the program and then only
//! waits. It holds one end of a socket, `stop_socket`. When the program exits, or our end closes (which the kernel
//! sees to even after SIGKILL), it kills whatever is left and exits as the program did. On Linux it adopts orphans,
//! so a daemon that called `setsid` is found too; on other Unix systems it reaches the program's process group.

#[cfg(target_os = "linux")]
mod calls;
pub mod mounts;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod platform;

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

pub use self::mounts::{Mount, Mounts};
pub use self::platform::{Filter, can_filter, filters, landlock_rules, memory_of_descendants, sandbox_available};
use crate::exit::Exit;

pub const SHELL: &str = "/bin/sh";

/// Ordinary programs write to these: for locks between processes, pseudo-terminals and discarded output.
pub const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

/// Whether the user may write to an existing file or folder.
pub fn may_write(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Stops every process beneath a supervisor, or lets them go on.
pub fn set_paused(supervisor: u32, is_paused: bool) {
    let signal = if is_paused { Signal::STOP } else { Signal::CONT };
    let mut told = HashSet::new();
    // One may start another between the look and the signal, so we look until there is no new one.
    loop {
        let mut new: Vec<u32> = platform::descendants(supervisor).into_iter().filter(|pid| told.insert(*pid)).collect();
        if !is_paused {
            // A shell that woke before its child would take that child for a stopped job.
            new.reverse();
        }
        new.iter().filter_map(|pid| Pid::from_raw(pid.cast_signed())).for_each(|pid| _ = kill_process(pid, signal));
        if new.is_empty() || !is_paused {
            return;
        }
    }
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

/// Our end of the socket to a supervisor.
pub struct StopSocket(UnixStream);

impl StopSocket {
    /// Tells the supervisor to end its tree.
    pub fn cut(&self) {
        self.0.shutdown(std::net::Shutdown::Write).ok();
    }

    /// Blocks until the supervisor has gone, which it does last.
    pub fn wait(&self, limit: Duration) {
        if self.0.set_read_timeout(Some(limit)).is_ok() {
            (&self.0).read_exact(&mut [0]).ok();
        }
    }
}

pub fn spawn_supervised(
    mut command: tokio::process::Command,
    sandbox: Prepared,
    merged_output: bool,
) -> io::Result<(tokio::process::Child, StopSocket)> {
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
    Ok((command.spawn()?, StopSocket(ours)))
}

/// The supervisor's whole life. Must only be called in a fresh fork, whose descriptors it closes.
unsafe fn guard(program: libc::pid_t, stop_socket: RawFd) -> ! {
    // SAFETY: plain system calls on this process's own children, descriptors and stack.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_SETMASK, &signals, std::ptr::null_mut());
        libc::setpgid(program, program);
        libc::dup2(stop_socket, 0);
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

/// What a new process enters before it is executed.
#[derive(Default)]
pub struct Prepared {
    pub mounts: Option<Mounts>,
    pub rules: Option<OwnedFd>,
    pub filters: Vec<Filter>,
}
