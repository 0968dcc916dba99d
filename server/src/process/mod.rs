//! The one owner of child processes.
//!
//! Every child gets an empty standard input, capped output, a memory limit and a guardian that ends its whole tree:
//! when it exits, when it is dropped, when its time is up, and when testmend itself dies.

#[cfg(target_os = "linux")]
mod calls;
mod capture;
mod child;
mod command;
mod mounts;
mod sandbox;
mod system;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

pub use child::{Child, end_all};
pub use command::Command;
pub use sandbox::{Layer, Sandbox};
pub use system::{can_filter, may_write, sandbox_available};

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    OutOfMemory,
}

impl Exit {
    pub fn success(self) -> bool {
        self == Exit::Code(0)
    }

    /// What a shell answers for a program that it cannot find or execute.
    pub fn is_not_started(self) -> bool {
        matches!(self, Exit::Code(126 | 127))
    }
}

/// Completes a sentence that starts with the program's name.
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(f, "exited with status {code}"),
            Exit::Signal(signal) => write!(f, "was ended by signal {signal}"),
            Exit::TimedOut => f.write_str("timed out"),
            Exit::OutOfMemory => f.write_str("was stopped for using too much memory"),
        }
    }
}

/// A process that has ended, with the start and the end of what it printed.
#[derive(Debug, Clone)]
pub struct Finished {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn success(&self) -> bool {
        self.exit.success()
    }

    /// Standard output, then standard error.
    pub fn output(&self) -> String {
        let streams = [self.stdout.trim_end(), self.stderr.trim_end()];
        streams.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// The first program of this name on `PATH`.
pub fn find_program(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_programs(name).into_iter().next()
}

/// Every program of this name on `PATH`, in order. Relative entries are passed over: they would lead into the project.
pub fn find_programs(name: impl AsRef<OsStr>) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(Path::new(name.as_ref())))
        .filter(|program| system::is_executable(program))
        .collect()
}

#[cfg(test)]
mod tests;
