//! How a process ended, and what it printed.

use derive_more::Display;

/// Its text completes a sentence that starts with the program's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub enum Exit {
    #[display("exited with status {_0}")]
    Code(i32),
    #[display("was ended by signal {_0}")]
    Signal(i32),
    /// Windows tells of a crash by a code of its own.
    #[display("crashed with code {_0:#X}")]
    Crashed(u32),
    #[display("timed out")]
    TimedOut,
    #[display("was stopped for using too much memory")]
    OutOfMemory,
}

impl Exit {
    /// What a shell answers for a program that it cannot find.
    pub(crate) const NOT_FOUND: Self = Self::Code(127);

    pub fn success(self) -> bool {
        self == Exit::Code(0)
    }

    /// Whether a shell could not find or execute the program.
    pub fn is_not_started(self) -> bool {
        matches!(self, Exit::Code(126 | 127))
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
