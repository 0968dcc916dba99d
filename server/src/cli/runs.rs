//! The commands that work on what is stored: `runs`, `show`, `apply`, `undo` and `notes`.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use console::Style;
use engine::config::{self, Dirs};
use engine::display::{self, one_line, plain};
use engine::history::{Entry, FixStatus, History, Run, Span, spans};
use engine::trace::{Line, Tone, Trace};
use engine::{Event, Fixes, Job, Notes};
use serde_json::{Map, Value, json};

use super::arguments::WhichFixes;
use super::fix;
use super::output::{coloured, coloured_diff, numbered_fixes, print, print_error, print_json};
use super::process::{interruption, project_root};
use super::terminal::Terminal;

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
        let (fix, subject) =
            (run.record.fix.map(|it| it.to_string()).unwrap_or_default(), one_line(&run.subject(), 200));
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

/// The run, and the fixes that were named; or else those with this status, or all if none has it.
fn chosen(WhichFixes { which, numbers }: WhichFixes, usual: FixStatus) -> Result<(Run, Fixes, Vec<usize>)> {
    let run = history()?.find(&which.run)?;
    let fixes = run.fixes_on_disk()?;
    let numbers = [numbers, run.numbers_of(usual), fixes.numbers()].into_iter().find(|numbers| !numbers.is_empty());
    let numbers = Vec::from_iter(BTreeSet::from_iter(numbers.unwrap_or_default()));
    numbers.iter().try_for_each(|number| fixes.get(*number).map(drop))?;
    Ok((run, fixes, numbers))
}

pub async fn apply(which: WhichFixes) -> Result<ExitCode> {
    let (run, fixes, numbers) = chosen(which, FixStatus::Pending)?;
    let job = Job { run: run.record.run.clone(), root: run.record.root.clone(), ..Job::default() };
    // Bad settings are an error, where a fix that no longer fits is only a failure.
    config::load(&job.root, &job.overrides)?;
    let failure = fix::apply(job, &fixes, &numbers, &Arc::new(Terminal::new(false)), &interruption()?).await;
    Ok(failure.unwrap_or(ExitCode::SUCCESS))
}

pub fn undo(which: WhichFixes) -> Result<ExitCode> {
    let (mut run, fixes, numbers) = chosen(which, FixStatus::Applied)?;
    let terminal = Terminal::new(false);
    match fixes.chosen(&numbers).and_then(|fix| engine::undo(&run, &fix)) {
        Ok(patch) => terminal.say(Tone::Good, &format!("Took the fix out of {}.", display::list(patch.paths(), 5))),
        Err(error) => {
            terminal.say(Tone::Bad, &format!("Not undone: {error:#}"));
            return Ok(ExitCode::FAILURE);
        }
    }
    run.mark(&numbers, FixStatus::Pending).map(|()| ExitCode::SUCCESS)
}

pub fn notes() -> Result<()> {
    let notes = Notes::of(&Dirs::locate()?.project_data(&project_root()?));
    print(format!("{}\n{}", notes.path.display(), plain(&notes.read())).trim_end().to_owned() + "\n")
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

    if let Some(report) = Entry::report(entries).filter(|report| !report.diff.is_empty()) {
        let several = report.fixes.len() > 1;
        let diff = if several { numbered_fixes(&report.fixes) } else { coloured_diff(&report.diff) };
        sections.push(format!("Verified diff:\n{diff}"));
    }
    sections.extend(run.attempt().map(|diff| format!("Best attempt (unverified):\n{}", coloured_diff(&diff))));
    sections.join("\n")
}
