//! A run as one web page that loads nothing and runs nothing. All text gets onto it through [`text`].

use anyhow::Result;
use base::display::{count, list, plain};
use base::{Event, FixReport, Report};

use super::spans::{Span, spans};
use super::store::{Entry, Run};
use crate::trace::{Tone, call_title, diff_tone, tone_of};

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n",
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n",
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<style>\n",
    include_str!("page.css"),
    "</style>\n"
);

impl Run {
    pub fn html(&self) -> Result<String> {
        let entries = self.entries()?;
        let report = Entry::report(&entries);
        let tone = report.map_or(Tone::Warning, |report| tone_of(report.ending));
        let mut page = vec![
            HEAD.to_owned(),
            text("title", "", &format!("testmend {}: {}", self.record.run, self.status())),
            text("span", if tone == Tone::Good { "ending good" } else { "ending bad" }, self.status()),
        ];
        match report {
            Some(report) if !report.diff.is_empty() => {
                page.push(fixes(report));
                page.push(section("proof", "Proof", &(text("p", "", &report.summary) + &proof(report))));
            }
            Some(report) => page.push(text("h1", "", &report.summary)),
            None => page.push(text("h1", "", "This run has not reported an end.")),
        }
        page.extend(self.attempt().map(|attempt| section("attempt", "Best attempt (unverified)", &diff(&attempt))));
        page.push(section("run", "Run", &facts(self.facts(&entries))));
        page.push(section("time", "Time", &waterfall(&spans(&entries))));
        let steps: String = entries.iter().map(|entry| step(&entry.event, &entries)).collect();
        page.push(section("steps", "Steps", &steps));
        Ok(page.concat())
    }
}

/// An element that holds only text.
fn text(tag: &str, class: &str, text: &str) -> String {
    let escaped = plain(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<{tag} class='{class}'>{escaped}</{tag}>")
}

fn section(id: &str, title: &str, body: &str) -> String {
    format!("\n<section id={id}><h2>{title}</h2>\n{body}</section>\n")
}

fn folded(class: &str, summary: &str, blocks: &[&str]) -> String {
    let blocks: String = blocks.iter().filter(|block| !block.is_empty()).map(|block| text("pre", "", block)).collect();
    format!("<details>{}{blocks}</details>\n", text("summary", class, summary))
}

fn facts(facts: Vec<(&str, String)>) -> String {
    let rows = facts.iter().filter(|(_, value)| !value.is_empty());
    format!("<dl>{}</dl>", rows.map(|(name, value)| text("dt", "", name) + &text("dd", "", value)).collect::<String>())
}

/// Each cause with its diff. A run that was stored without its causes has one diff.
fn fixes(report: &Report) -> String {
    let whole = FixReport { diff: report.diff.clone(), warnings: report.warnings.clone(), ..FixReport::default() };
    let fix = |fix: &FixReport| {
        let warnings: String = fix.warnings.iter().map(|warning| text("p", "warning", warning)).collect();
        let tests = if report.fixes.len() > 1 { text("p", "heading", &list(&fix.tests, 5)) } else { String::new() };
        text("h1", "", if fix.cause.is_empty() { "Verified fix" } else { &fix.cause })
            + &tests
            + &diff(&fix.diff)
            + &warnings
    };
    let each: String = if report.fixes.is_empty() { fix(&whole) } else { report.fixes.iter().map(fix).collect() };
    format!("\n<section id=diff>{each}</section>\n")
}

fn proof(report: &Report) -> String {
    let tests = &report.tests;
    facts(vec![
        ("Failed before, pass now", tests.fixed.join("\n")),
        ("Still fail", tests.unfixed.join("\n")),
        ("Checked, and not broken", format!("{} of {}", tests.checked, count(tests.total, "other test"))),
    ])
}

fn diff(diff: &str) -> String {
    let line = |line| {
        let class = match diff_tone(line) {
            Tone::Good => "added",
            Tone::Bad => "removed",
            Tone::Plain => "",
            _ => "heading",
        };
        text("span", class, line)
    };
    format!("<pre class=diff>{}</pre>", diff.lines().map(line).collect::<String>())
}

fn waterfall(spans: &[Span]) -> String {
    let whole = spans.iter().map(|span| span.end.as_secs_f64()).fold(f64::EPSILON, f64::max);
    let row = |span: &Span| {
        let [from, to] = [span.start, span.end].map(|time| 100.0 * time.as_secs_f64() / whole);
        format!(
            "<div class=span>{}{}<div><div class='bar {} {}' style='margin-left: {from:.2}%; width: {:.2}%'></div></div></div>\n",
            text("span", "name", &format!("{}{}", "\u{a0}".repeat(2 * span.depth()), span.name)),
            text("span", "time", &span.time()),
            span.kind,
            if span.failed { "failed" } else { "" },
            to - from,
        )
    };
    spans.iter().map(row).collect()
}

fn step(event: &Event, entries: &[Entry]) -> String {
    match event {
        Event::Tested { failed, .. } => failed
            .iter()
            .map(|(test, failure)| folded("bad", &format!("{test} fails"), &[&failure.message, &failure.detail]))
            .collect(),
        Event::ThinkEnd { turn, thought, .. } => text("h3", "", &format!("Turn {turn}")) + &text("p", "", thought),
        Event::ToolStart { turn, id, tool, arguments } => {
            let end = entries.iter().find_map(|entry| match &entry.event {
                Event::ToolEnd { turn: at, id: of, result, is_error, .. } if (at, of) == (turn, id) => {
                    Some((result.as_str(), *is_error))
                }
                _ => None,
            });
            let (result, is_error) = end.unwrap_or(("This call did not end.", true));
            let class = if is_error { "bad" } else { "" };
            folded(class, &call_title(tool, arguments), &[&format!("{arguments:#}"), result])
        }
        Event::OracleEnd { fixed, summary, detail, .. } => {
            folded(if *fixed { "good" } else { "bad" }, &format!("oracle: {summary}"), &[detail])
        }
        Event::Notice { text: notice } | Event::AutoRejected { text: notice } => text("p", "warning", notice),
        _ => String::new(),
    }
}
