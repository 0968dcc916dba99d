//! A shell script, taken apart into the commands and redirections that rules are matched against.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reading {
    /// The parts are all that the script does.
    #[default]
    Plain,
    /// Every command was found, but loops, here-documents or expansions add to what they do.
    Intricate,
    /// It may run commands that are not among the parts.
    Unknown,
}

/// One simple command, or one redirection to or from a file.
#[derive(Debug)]
pub(super) struct Part {
    pub redirection: bool,
    /// As written, with single spaces between words.
    pub text: String,
    /// The program and its arguments, or the file, without quotes and variable assignments.
    pub words: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct Script {
    pub parts: Vec<Part>,
    pub reading: Reading,
}
