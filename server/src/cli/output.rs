//! Writing to the two streams. Unlike `print!`, none of this panics when the reader has gone.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use console::Style;
use engine::display::{list, plain};
use engine::trace::{Line, Tone, diff_tone};
use engine::{FixReport, Patch};
use serde::Serialize;

pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn print_error(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// Byte for byte into a pipe, for `git apply`; coloured and harmless at a terminal.
pub fn print_patch(patch: &Patch) -> Result<()> {
    if std::io::stdout().is_terminal() { print(coloured_diff(&patch.diff())) } else { print(patch.diff_bytes()) }
}

/// Each fix under its number, with its tests, its cause and its warnings.
pub fn numbered_fixes(fixes: &[FixReport]) -> String {
    let one = |(fix, number): (&FixReport, usize)| {
        let label = format!("Fix {number} of {}: ", fixes.len());
        let heading = Line::new(&label, Tone::Plain, &format!("{}\n{}", list(&fix.tests, 3), fix.cause));
        let warnings = fix.warnings.iter().map(|warning| Line::new("WARNING: ", Tone::Warning, warning));
        let lines: String = [heading].into_iter().chain(warnings).map(|line| coloured(&line, Style::new())).collect();
        format!("\n{lines}{}", coloured_diff(&fix.diff))
    };
    fixes.iter().zip(1..).map(one).collect()
}

pub fn coloured_diff(diff: &str) -> String {
    plain(diff).lines().map(|line| format!("{}\n", tinted(Style::new(), diff_tone(line)).apply_to(line))).collect()
}

/// `stream` is a plain style for standard output or for standard error, and so knows whether colours are wanted.
pub fn coloured(line: &Line, stream: Style) -> String {
    let label = if line.label.is_empty() { stream.clone() } else { stream.clone().bold() };
    format!("{}{}\n", label.apply_to(&line.label), tinted(stream, line.tone).apply_to(&line.text))
}

pub fn tinted(style: Style, tone: Tone) -> Style {
    match tone {
        Tone::Plain => style,
        Tone::Faint => style.dim(),
        Tone::Action => style.cyan(),
        Tone::Good => style.green(),
        Tone::Warning => style.yellow(),
        Tone::Bad => style.red(),
    }
}
