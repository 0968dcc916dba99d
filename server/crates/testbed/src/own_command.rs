//! The project's own test command, and what a run of it showed. Only such a run can prove a fix.

use std::fmt;

use base::display::quote;
use base::{RelPath, RunReport};

/// A command as the user would type it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnCommand {
    pub folder: RelPath,
    /// Shell text that `arguments` follow.
    pub program: String,
    pub arguments: Vec<String>,
}

impl OwnCommand {
    pub fn new(folder: &RelPath, program: impl Into<String>, arguments: &[String]) -> Self {
        Self { folder: folder.clone(), program: program.into(), arguments: arguments.to_vec() }
    }
}

/// Runs from the project's root.
impl fmt::Display for OwnCommand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments: String = self.arguments.iter().map(|argument| format!(" {}", quote(argument))).collect();
        match self.folder.is_root() {
            true => write!(formatter, "{}{arguments}", self.program),
            false => write!(
                formatter,
                "(cd {} && {}{arguments})",
                quote(&self.folder.to_path().to_string_lossy()),
                self.program
            ),
        }
    }
}

#[derive(Clone, Debug)]
pub struct OwnRun {
    /// What ran. On the user's own code, a runner may have found that they must be using another command.
    pub command: OwnCommand,
    pub report: RunReport,
    /// The parts of the command that failed although no test in them did, or else the whole command.
    pub failed_steps: Vec<String>,
    /// The runner has seen something fail that is no test, such as a coverage threshold, even if tests failed too.
    pub has_other_failure: bool,
}

impl OwnRun {
    /// For a command of one step.
    pub fn new(command: OwnCommand, report: RunReport, succeeded: bool) -> Self {
        let is_unexplained = !succeeded && report.failures().next().is_none() && !report.is_out_of_budget();
        Self {
            failed_steps: Vec::from_iter(is_unexplained.then(|| command.to_string())),
            has_other_failure: false,
            command,
            report,
        }
    }
}
