//! How a process ended, and what it printed.

use std::fmt;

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
