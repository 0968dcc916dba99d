//! Events as lines of text, for a terminal, an editor's log and `testmend show`.
//!
//! Every line is plain text, and whatever a model or a test wrote is indented, so it cannot pass for a line of ours.

use std::collections::VecDeque;

use base::display::{count, one_line, plain};
use base::{Ending, Event, Report};
use derive_more::Display;
use serde_json::Value;

const THOUGHT_CHARACTERS: usize = 300;
const LINE_CHARACTERS: usize = 160;
const FAILURES_LISTED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Faint,
    Action,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Debug, Display)]
#[display("{label}{text}")]
pub struct Line {
    pub label: String,
    pub tone: Tone,
    pub text: String,
}

impl Line {
    pub fn new(label: &str, tone: Tone, text: &str) -> Self {
        let text = plain(text.trim_end()).replace('\n', &format!("\n{}", " ".repeat(label.len().max(2))));
        Self { label: label.to_owned(), tone, text }
    }
}

#[derive(Default)]
pub struct Trace {
    verbose: bool,
    /// As wide as `[Turn N] `.
    margin: String,
    /// Calls may end in any order, but each is shown with its result, in the order that they started.
    calls: VecDeque<Call>,
    /// The latest result waits for the next event, as the oracle's verdict joins it.
    result: Option<(Tone, String)>,
    awaits_evaluation: bool,
    lines: Vec<Line>,
}

struct Call {
    id: String,
    /// None once it has been shown.
    title: Option<String>,
    result: Option<(Tone, String)>,
}

impl Trace {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, ..Self::default() }
    }

    /// The lines that an event adds, which may be none.
    pub fn lines(&mut self, event: &Event) -> Vec<Line> {
        match event {
            Event::AgentStart { model, .. } => self.add("MODEL: ", Tone::Faint, model),
            Event::Tested { failed, .. } => {
                let listed = if self.verbose { usize::MAX } else { FAILURES_LISTED };
                for (test, failure) in failed.iter().take(listed) {
                    let message = self.short(&failure.message, LINE_CHARACTERS);
                    self.add("FAIL:  ", Tone::Bad, &format!("{test}: {message}"));
                }
                if failed.len() > listed {
                    self.add("FAIL:  ", Tone::Bad, &format!("and {} more", failed.len() - listed));
                }
            }
            Event::ThinkStart { .. } => self.evaluate(Tone::Faint, "continue"),
            Event::ThinkEnd { turn, thought, .. } => {
                let start = format!("[Turn {turn}] ");
                (self.margin, self.awaits_evaluation) = (" ".repeat(start.len()), true);
                let thought = if thought.trim().is_empty() { "(nothing said)" } else { thought.trim() };
                self.add(&format!("{start}THINK: "), Tone::Plain, &self.short(thought, THOUGHT_CHARACTERS));
            }
            Event::ToolStart { id, tool, arguments, .. } => {
                let mut title = call_title(tool, arguments);
                if self.verbose {
                    title = format!("{title}\n{arguments}");
                }
                self.calls.push_back(Call { id: id.clone(), title: Some(title), result: None });
                self.show_calls();
            }
            Event::ToolEnd { id, result, is_error, .. } => {
                let result = (if *is_error { Tone::Bad } else { Tone::Plain }, self.gist(result));
                if let Some(call) = self.calls.iter_mut().find(|call| call.id == *id && call.result.is_none()) {
                    call.result = Some(result);
                }
                self.show_calls();
            }
            Event::OracleEnd { fixed, summary, detail, .. } => {
                let verdict = if self.verbose && !fixed { detail } else { summary };
                self.result = Some(match self.result.take() {
                    Some((tone, result)) => (tone, format!("{result}; {verdict}")),
                    None => (Tone::Plain, verdict.clone()),
                });
                self.awaits_evaluation = true;
                let (tone, word) = if *fixed { (Tone::Good, "done") } else { (Tone::Faint, "continue") };
                self.evaluate(tone, word);
            }
            Event::Notice { text } => self.add("! ", Tone::Warning, text),
            Event::AutoRejected { text } => self.add("", Tone::Warning, text),
            Event::AgentEnd { report } => self.conclude(report),
            Event::PhaseStart { .. } | Event::PhaseEnd { .. } | Event::OracleStart { .. } | Event::Progress { .. } => {}
        }
        std::mem::take(&mut self.lines)
    }

    /// What is still held back, for a stream that stops without an end.
    pub fn rest(mut self) -> Vec<Line> {
        self.show_result();
        self.lines
    }

    fn show_calls(&mut self) {
        while let Some(call) = self.calls.front_mut() {
            let (title, result) = (call.title.take(), call.result.take());
            if let Some(title) = title {
                self.show_result();
                self.add(&format!("{}ACT:   ", self.margin), Tone::Action, &title);
            }
            if result.is_none() {
                return;
            }
            self.result = result;
            self.calls.pop_front();
        }
    }

    fn show_result(&mut self) {
        if let Some((tone, text)) = self.result.take() {
            self.add(&format!("{}RESULT: ", self.margin), tone, &text);
        }
    }

    fn evaluate(&mut self, tone: Tone, word: &str) {
        self.show_result();
        if std::mem::take(&mut self.awaits_evaluation) {
            self.add(&format!("{}EVAL:  ", self.margin), tone, word);
        }
    }

    fn conclude(&mut self, report: &Report) {
        self.evaluate(Tone::Faint, "stop");
        for warning in &report.warnings {
            self.add("WARNING: ", Tone::Warning, warning);
        }
        self.add("DONE: ", tone_of(report.ending), &report.summary);
    }

    fn add(&mut self, label: &str, tone: Tone, text: &str) {
        self.lines.push(Line::new(label, tone, text));
    }

    fn short(&self, text: &str, max: usize) -> String {
        if self.verbose { text.to_owned() } else { one_line(text, max) }
    }

    fn gist(&self, result: &str) -> String {
        match result.trim().split_once('\n').filter(|_| !self.verbose) {
            Some((first, rest)) => {
                format!("{} (and {})", one_line(first, LINE_CHARACTERS), count(rest.lines().count(), "more line"))
            }
            None => self.short(result.trim_end(), LINE_CHARACTERS),
        }
    }
}

pub fn tone_of(ending: Ending) -> Tone {
    match ending {
        Ending::Fixed | Ending::AlreadyPassing => Tone::Good,
        Ending::Cancelled => Tone::Warning,
        _ => Tone::Bad,
    }
}

/// A call in a few words, as in `edit(shop/paging.py)`.
pub fn call_title(tool: &str, arguments: &Value) -> String {
    const TELLING: [&str; 7] = ["path", "pattern", "glob", "command", "target", "note", "outcome"];
    let subject = TELLING.iter().find_map(|key| arguments[key].as_str()).unwrap_or_default();
    format!("{}({})", one_line(tool, 40), one_line(subject, 100))
}

/// What the run is busy with from this event on, if that has changed.
pub fn activity(event: &Event) -> Option<String> {
    Some(match event {
        Event::PhaseStart { name } => name.activity().to_owned(),
        Event::ThinkStart { turn } => format!("Turn {turn}: thinking"),
        Event::ToolStart { turn, tool, arguments, .. } => format!("Turn {turn}: {}", call_title(tool, arguments)),
        Event::OracleStart { turn } => format!("Turn {turn}: verifying"),
        Event::Progress { text } => one_line(text, LINE_CHARACTERS),
        _ => return None,
    })
}

/// How a line of a unified diff is coloured.
pub fn diff_tone(line: &str) -> Tone {
    let names_a_file = ["--- a/", "+++ b/", "--- \"a/", "+++ \"b/", "--- /dev/null", "+++ /dev/null"];
    match line.chars().next() {
        _ if names_a_file.iter().any(|start| line.starts_with(start)) => Tone::Faint,
        Some('+') => Tone::Good,
        Some('-') => Tone::Bad,
        Some(' ') => Tone::Plain,
        _ => Tone::Faint,
    }
}
