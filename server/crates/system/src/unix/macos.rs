//! macOS: Seatbelt, and finding a tree's processes where no process can adopt orphans.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use libc::pid_t;

use crate::policy::{Layer, Sandbox};
use crate::seatbelt;
pub use crate::seatbelt::DEVICES;
pub use crate::unwatched::Opened;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const MOST_PROCESSES: usize = 16_384;
/// The most bytes of arguments and environment that a process can have.
const ARGUMENT_LIMIT: usize = 1 << 20;

/// Tried once, with a rule of every form: a sandbox cannot start inside another, and Apple may change the language.
pub fn sandbox_available() -> bool {
    static AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        let (writable, hidden) = (vec!["/private".into()], vec!["/private/var/empty".into()]);
        let sandbox = Sandbox { writable, hidden, is_strict: true, is_offline: true, ..Sandbox::default() };
        let mut probe = Command::new(SANDBOX_EXEC);
        probe.args(seatbelt::options(&sandbox)).arg("/usr/bin/true").stdin(Stdio::null());
        probe.output().is_ok_and(|output| output.status.success())
    });
    *AVAILABLE
}

pub fn can_filter() -> bool {
    true
}

pub fn can_nest_rules() -> bool {
    true
}

pub fn can_lay(_layer: &Layer) -> bool {
    false
}

/// Apple's tools keep their caches in the folder `C` beside the user's temporary folder.
pub fn own_caches() -> Vec<PathBuf> {
    let beside = Some(std::env::temp_dir()).filter(|it| it.ends_with("T")).map(|it| it.with_file_name("C"));
    beside.into_iter().chain(std::env::home_dir().map(|home| home.join("Library/Caches"))).collect()
}

/// `sandbox-exec` does all the work, so nothing is left for the fork.
pub struct Confinement;

impl Confinement {
    pub fn prepare(command: &mut Command, sandbox: Option<&Sandbox>) -> Result<Self> {
        let Some(sandbox) = sandbox.filter(|_| sandbox_available()) else { return Ok(Self) };
        let mut confined = Command::new(SANDBOX_EXEC);
        let mut variables: std::collections::BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => variables.insert(name.to_owned(), value.to_owned()),
                None => variables.remove(name),
            };
        }
        // Looked for here, so that a missing program is the same error as without a sandbox.
        let folder = command.get_current_dir().map_or_else(std::env::current_dir, |folder| Ok(folder.to_owned()))?;
        let program = which::which_in(command.get_program(), variables.get(OsStr::new("PATH")), &folder)
            .context("there is no such program")?;
        confined.args(seatbelt::options(sandbox));
        // The system's own programs start without the linker's variables, so those are set again afterwards.
        let for_linker = variables.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"DYLD_"));
        let for_linker: Vec<_> = for_linker.map(|(name, value)| [&**name, value].join(OsStr::new("="))).collect();
        if !for_linker.is_empty() {
            confined.arg("/usr/bin/env").args(for_linker);
        }
        confined.arg(program).args(command.get_args()).env_clear().envs(variables).current_dir(folder);
        *command = confined;
        Ok(Self)
    }

    pub unsafe fn enter(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Finds the processes that have left the program's group, by a variable that they have inherited.
pub struct Strays {
    mark: Vec<u8>,
    /// The supervisor may not allocate, so it gets its room beforehand.
    pids: Vec<pid_t>,
    arguments: Vec<u8>,
}

impl Strays {
    pub fn prepare(command: &mut Command) -> Self {
        static TREES: AtomicU64 = AtomicU64::new(0);
        let name = format!("MEND_TREE_{}_{}", std::process::id(), TREES.fetch_add(1, Ordering::Relaxed));
        command.env(&name, "1");
        let mark = format!("\0{name}=").into_bytes();
        Self { mark, pids: vec![0; MOST_PROCESSES], arguments: vec![0; ARGUMENT_LIMIT] }
    }

    pub unsafe fn watch(&self) {}

    /// The supervisor calls this again until it returns false.
    pub unsafe fn kill(&mut self) -> bool {
        self.pids.fill(0);
        // SAFETY: the kernel writes at most the given number of bytes.
        unsafe { libc::proc_listallpids(self.pids.as_mut_ptr().cast(), size_of_val(&*self.pids) as i32) };
        let own_children = children(std::process::id().cast_signed());
        let mut has_killed = own_children.filter(|child| kill_with_descendants(*child, 0)).count() > 0;
        for &pid in self.pids.iter().filter(|pid| **pid > 0) {
            let (mut name, mut size) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid], self.arguments.len());
            let room = self.arguments.as_mut_ptr().cast();
            // SAFETY: the kernel writes at most `size` bytes. It refuses for other users' processes, and for dead ones.
            let is_read = unsafe { libc::sysctl(name.as_mut_ptr(), 3, room, &mut size, std::ptr::null_mut(), 0) } == 0;
            if is_read && self.arguments[..size].windows(self.mark.len()).any(|it| it == self.mark) {
                has_killed |= kill_with_descendants(pid, 0);
            }
        }
        has_killed
    }
}

/// This also reaches those that were started with an empty environment. Stopped first, none can start another.
fn kill_with_descendants(pid: pid_t, depth: u8) -> bool {
    // SAFETY: these calls take only numbers.
    unsafe {
        libc::kill(pid, libc::SIGSTOP);
        children(pid).filter(|_| depth < 32).for_each(|child| _ = kill_with_descendants(child, depth + 1));
        libc::kill(pid, libc::SIGKILL) == 0
    }
}

/// Allocates nothing, for the supervisor's sake.
fn children(parent: pid_t) -> impl Iterator<Item = pid_t> {
    let mut pids: [pid_t; 512] = [0; 512];
    // SAFETY: the kernel writes at most the given number of bytes.
    unsafe { libc::proc_listchildpids(parent, pids.as_mut_ptr().cast(), size_of_val(&pids) as i32) };
    pids.into_iter().filter(|pid| *pid > 0)
}

/// The processes beneath `root`, each after its parent.
pub fn descendants(root: u32) -> Vec<u32> {
    let below = children(root.cast_signed()).map(pid_t::cast_unsigned);
    below.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

/// The bytes that Activity Monitor shows, with those that the system has compressed.
pub fn memory_of(pid: u32) -> Option<u64> {
    // SAFETY: all zeroes are a valid record, and the call fills in the version that it is asked for.
    unsafe {
        let mut usage: libc::rusage_info_v0 = std::mem::zeroed();
        let status = libc::proc_pid_rusage(pid.cast_signed(), libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
        (status == 0).then_some(usage.ri_phys_footprint)
    }
}

pub unsafe fn close_from(_first: RawFd) -> bool {
    false
}

/// There is no such descriptor here, so the supervisor looks at short intervals.
pub unsafe fn child_exits() -> RawFd {
    -1
}
