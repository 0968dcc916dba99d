//! The supervisor of a process tree.
//!
//! The process we spawn is not the program but its *supervisor*: a fork of ours that starts the program and then only
//! waits. It holds one end of a socket, `stop_socket`. When the program exits, or our end closes (which the kernel
//! sees to even after SIGKILL), it kills whatever is left and exits as the program did. Each system has its own
//! way to find a daemon that called `setsid`.

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;

use super::platform::{self, Confinement, Strays};
use crate::policy::Sandbox;

pub struct Tree {
    supervisor: u32,
    stop_socket: UnixStream,
}

impl Tree {
    /// Starts ending every process.
    pub fn end(&self) {
        self.stop_socket.shutdown(std::net::Shutdown::Write).ok();
    }

    /// Blocks until the supervisor has gone, which it does last.
    pub fn wait(&self, limit: Duration) {
        if self.stop_socket.set_read_timeout(Some(limit)).is_ok() {
            (&self.stop_socket).read_exact(&mut [0]).ok();
        }
    }

    pub fn set_paused(&self, is_paused: bool) {
        let (signal, mut told) = (if is_paused { Signal::STOP } else { Signal::CONT }, HashSet::new());
        // One may start another between the look and the signal, so we look until there is no new one.
        loop {
            let mut new = platform::descendants(self.supervisor);
            new.retain(|pid| told.insert(*pid));
            if !is_paused {
                // A shell that woke before its child would take that child for a stopped job.
                new.reverse();
            }
            for pid in new.iter().filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
                _ = kill_process(pid, signal);
            }
            if new.is_empty() || !is_paused {
                return;
            }
        }
    }

    /// The bytes that each process holds.
    pub fn memory(&self) -> Vec<u64> {
        platform::descendants(self.supervisor).into_iter().filter_map(platform::memory_of).collect()
    }
}

pub fn spawn(mut command: Command, stdin: Stdio, is_merged: bool, sandbox: Option<&Sandbox>) -> Result<(Child, Tree)> {
    let mut strays = Strays::prepare(&mut command);
    let confinement = Confinement::prepare(&mut command, sandbox)?;
    let (stop_socket, theirs) = UnixStream::pair()?;
    let start = move || {
        // SAFETY: this runs after a fork in a threaded process, so it makes only system calls, and never allocates.
        unsafe {
            libc::setsid();
            strays.watch();
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    libc::setpgid(0, 0);
                    if is_merged {
                        libc::dup2(1, 2);
                    }
                    confinement.enter()
                }
                program => guard(program, theirs.as_raw_fd(), &mut strays),
            }
        }
    };
    let mut command = tokio::process::Command::from(command);
    // SAFETY: see above.
    let child =
        unsafe { command.pre_exec(start) }.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let supervisor = child.id().context("it has already gone")?;
    Ok((child, Tree { supervisor, stop_socket }))
}

/// The supervisor's whole life. Must only be called in a fresh fork, whose descriptors it closes.
unsafe fn guard(program: libc::pid_t, stop_socket: RawFd, strays: &mut Strays) -> ! {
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

        // Stopped and not yet killed, the group's processes still lead to their children.
        libc::kill(-program, libc::SIGSTOP);
        loop {
            while libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) > 0 {}
            let may_be_more = strays.kill();
            libc::kill(-program, libc::SIGKILL);
            if !may_be_more {
                break;
            }
            libc::poll(std::ptr::null_mut(), 0, 2);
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
