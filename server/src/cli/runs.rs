//! The commands that work on what is stored: `runs`, `show`, `apply`, `undo` and `notes`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use console::Style;
use serde_json::{Map, Value, json};

use super::output::{coloured, coloured_diff, print, print_error, print_json};
use super::terminal::Terminal;
use super::{fix, interruption, project_root};
use crate::agent::Event;
use crate::config::{self, Dirs, Overrides};
use crate::display::{self, one_line, plain};
use crate::history::{Entry, History, Notes, Run, Span, State, spans};
use crate::trace::{Line, Tone, Trace};
use crate::workspace::{self, Conflict, RelPath, read_disk};

fn history() -> Result<History> {
    Ok(History::of(&Dirs::locate()?, &project_root()?))
}

pub fn list(json: bool) -> Result<()> {
    let runs = history()?.runs();
    if json {
        return print_json(&runs.iter().map(record_json).collect::<Vec<_>>());
    }
    if runs.is_empty() {
        print_error("This project has no runs yet. Start one with `testmend fix`.\n");
    }
    let row = |run: &Run| {
        let (fix, subject) = (run.record.fix.map_or("", State::name), one_line(&run.subject(), 200));
        format!("{}  {}  {:15}  {fix:9}  {subject}\n", run.record.run, run.local_start(), run.status())
    };
    print(runs.iter().map(row).collect::<String>())
}

pub fn show(name: &str, json: bool, html: bool) -> Result<()> {
    let run = history()?.find(name)?;
    match (json, html) {
        (true, _) => print_json(&as_json(&run, &run.entries()?)),
        (_, true) => print(run.html()?),
        _ => print(as_text(&run, &run.entries()?)),
    }
}

pub async fn apply(name: &str) -> Result<ExitCode> {
    let run = history()?.find(name)?;
    let (root, overrides) = (&run.record.root, Overrides::default());
    // Bad settings are an error, where a fix that no longer fits is only a failure.
    config::load(root, &overrides)?;
    let fix = run.fix(|path| read_disk(&path.under(root)))?;
    let terminal = Arc::new(Terminal::new(false));
    let failure = fix::apply(&run.record.run, root, &overrides, &fix, &terminal, &interruption()?).await;
    Ok(failure.unwrap_or(ExitCode::SUCCESS))
}

pub fn undo(name: &str) -> Result<ExitCode> {
    let mut run = history()?.find(name)?;
    let root = run.record.root.clone();
    let now = |path: &RelPath| read_disk(&path.under(&root));
    // The files decide, not the record: the fix may have been applied by `git apply`.
    let undone = run.fix(now)?.patch.reversed().rebase(now);
    let write = || {
        let patch = undone.map_err(|Conflict { path, line }| {
            anyhow!("{path}:{line} has been changed since the fix. Nothing was written; take it out by hand")
        })?;
        ensure!(!patch.is_empty(), "the files do not hold this fix");
        workspace::apply(&root, &patch).map(|()| patch)
    };
    let terminal = Terminal::new(false);
    match write() {
        Ok(patch) => terminal.say(Tone::Good, &format!("Took the fix out of {}.", display::list(patch.paths(), 5))),
        Err(error) => {
            terminal.say(Tone::Bad, &format!("Not undone: {error:#}"));
            return Ok(ExitCode::FAILURE);
        }
    }
    run.mark(State::Pending).map(|()| ExitCode::SUCCESS)
}

pub fn notes() -> Result<()> {
    let notes = Notes::of(&Dirs::locate()?.project_data(&project_root()?));
    print(format!("{}\n{}", notes.path().display(), plain(&notes.read())).trim_end().to_owned() + "\n")
}

fn record_json(run: &Run) -> Value {
    let mut record = json!(run.record);
    record["status"] = run.status().into();
    record["targets"] = run.record.targets.iter().map(ToString::to_string).collect();
    record
}

fn as_json(run: &Run, entries: &[Entry]) -> Value {
    let span = |span: &Span| {
        let [start, end] = [span.start, span.end].map(|time| time.as_micros() as f64 / 1000.0);
        let attributes: Map<_, _> = span.attributes.iter().map(|(key, value)| ((*key).into(), value.clone())).collect();
        json!({
            "name": span.name, "parent": span.parent, "start_ms": start, "end_ms": end,
            "failed": span.failed, "attributes": attributes,
        })
    };
    let mut all = Entry::report(entries).map_or(json!({"run": run.record.run, "ending": null}), |report| json!(report));
    all["unverified_attempt"] = json!(run.attempt());
    all["record"] = record_json(run);
    all["events"] = json!(entries);
    all["spans"] = spans(entries).iter().map(span).collect();
    all
}

fn as_text(run: &Run, entries: &[Entry]) -> String {
    let shown = |lines: Vec<Line>| lines.iter().map(|line| coloured(line, Style::new())).collect::<String>();
    let fact = |(name, value): (&str, String)| Line::new(&format!("{:11}", format!("{name}:")), Tone::Plain, &value);
    let mut sections = vec![shown(run.facts(entries).into_iter().map(fact).collect())];

    let mut trace = Trace::new(true);
    let steps = entries.iter().filter(|entry| !matches!(entry.event, Event::AgentStart { .. }));
    sections.push(steps.map(|entry| shown(trace.lines(&entry.event))).collect::<String>() + &shown(trace.rest()));

    let row = |span: &Span| format!("  {:30} {:>9}\n", "  ".repeat(span.depth()) + &span.name, span.time());
    sections.push(format!("Time:\n{}", spans(entries).iter().map(row).collect::<String>()));

    let verified = Entry::report(entries).map(|report| &report.diff).filter(|diff| !diff.is_empty());
    sections.extend(verified.map(|diff| format!("Verified diff:\n{}", coloured_diff(diff))));
    sections.extend(run.attempt().map(|diff| format!("Best attempt (unverified):\n{}", coloured_diff(&diff))));
    sections.join("\n")
}
