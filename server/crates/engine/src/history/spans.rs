//! The events of a run as a tree of timed spans, with OpenTelemetry's GenAI attributes.

use std::collections::HashMap;
use std::time::Duration;

use base::display::{number, one_line};
use base::{Ending, Event};
use derive_more::Display;
use serde_json::{Value, json};

use super::store::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
#[display(rename_all = "snake_case")]
pub enum Kind {
    Run,
    Phase,
    Think,
    Model,
    Tool,
    Oracle,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub kind: Kind,
    pub name: String,
    /// An index into the same list. Parents come first, each directly before its children.
    pub parent: Option<usize>,
    pub start: Duration,
    pub end: Duration,
    /// It ended in an error, or never ended.
    pub failed: bool,
    pub attributes: Vec<(&'static str, Value)>,
}

impl Span {
    pub fn depth(&self) -> usize {
        match self.kind {
            Kind::Run => 0,
            Kind::Model => 2,
            _ => 1,
        }
    }

    /// How long it took, for people.
    pub fn time(&self) -> String {
        match self.end.saturating_sub(self.start) {
            time if time < Duration::from_secs(10) => format!("{} ms", number(time.as_millis() as u64)),
            time => format!("{:.1} s", time.as_secs_f64()),
        }
    }

    /// The name that the GenAI conventions ask for: the operation, then what it acts on.
    pub fn exported_name(&self) -> String {
        let text = |key| self.attributes.iter().find(|(name, _)| *name == key).and_then(|(_, value)| value.as_str());
        let subject = ["gen_ai.agent.name", "gen_ai.tool.name", "gen_ai.request.model"].into_iter().find_map(text);
        match text("gen_ai.operation.name").zip(subject) {
            Some((operation, subject)) => format!("{operation} {}", one_line(subject, 200)),
            None => self.name.clone(),
        }
    }
}

/// The first span is the run. One that a cancel or a kill left open ends with the last event.
pub fn spans(entries: &[Entry]) -> Vec<Span> {
    let last = entries.last().map(Entry::time).unwrap_or_default();
    let mut tree = Tree { last, ..Tree::default() };
    tree.open(Kind::Run, "", "run", None, [operation("invoke_agent"), ("gen_ai.agent.name", json!("testmend"))]);
    for entry in entries {
        tree.now = entry.time();
        tree.add(&entry.event);
    }
    tree.spans
}

#[derive(Default)]
struct Tree {
    spans: Vec<Span>,
    open: HashMap<(Kind, String), usize>,
    model: Vec<(&'static str, Value)>,
    now: Duration,
    last: Duration,
}

impl Tree {
    fn add(&mut self, event: &Event) {
        const RUN: Option<usize> = Some(0);
        match event {
            Event::AgentStart { model, .. } => {
                let (provider, name) = model.split_once('/').unwrap_or((model, model));
                self.model = vec![("gen_ai.provider.name", json!(provider)), ("gen_ai.request.model", json!(name))];
                self.spans[0].attributes.extend(self.model.clone());
            }
            Event::PhaseStart { name } => self.open(Kind::Phase, name.name(), name.name(), RUN, []),
            Event::PhaseEnd { name } => self.close(Kind::Phase, name.name(), false, []),
            Event::ThinkStart { turn } => {
                let think = Some(self.spans.len());
                self.open(Kind::Think, "", &format!("think {turn}"), RUN, []);
                let facts = self.model.clone().into_iter().chain([operation("chat")]);
                self.open(Kind::Model, "", "model call", think, facts);
            }
            Event::ThinkEnd { stop, usage, cost, .. } => {
                let facts = [
                    ("gen_ai.response.finish_reasons", json!([stop])),
                    ("gen_ai.usage.input_tokens", json!(usage.input_tokens)),
                    ("gen_ai.usage.output_tokens", json!(usage.output_tokens)),
                    ("gen_ai.usage.cache_read.input_tokens", json!(usage.cache_read_tokens)),
                    ("testmend.cost", json!(cost)),
                ];
                self.close(Kind::Model, "", false, facts);
                self.close(Kind::Think, "", false, []);
            }
            Event::ToolStart { id, tool, .. } => {
                let facts =
                    [operation("execute_tool"), ("gen_ai.tool.name", json!(tool)), ("gen_ai.tool.call.id", json!(id))];
                self.open(Kind::Tool, id, &format!("tool {}", one_line(tool, 40)), RUN, facts);
            }
            Event::ToolEnd { id, is_error, .. } => self.close(Kind::Tool, id, *is_error, []),
            Event::OracleStart { .. } => self.open(Kind::Oracle, "", "oracle", RUN, []),
            Event::OracleEnd { fixed, .. } => {
                let verdict = if *fixed { "fixed" } else { "not_fixed" };
                self.close(Kind::Oracle, "", false, [("testmend.verdict", json!(verdict))]);
            }
            Event::AgentEnd { report } => {
                let facts = [
                    ("gen_ai.conversation.id", json!(report.run)),
                    ("gen_ai.usage.input_tokens", json!(report.usage.input_tokens)),
                    ("gen_ai.usage.output_tokens", json!(report.usage.output_tokens)),
                    ("testmend.cost", json!(report.usage.cost)),
                    ("testmend.ending", json!(report.ending)),
                ];
                self.close(Kind::Run, "", report.ending == Ending::Error, facts);
            }
            _ => {}
        }
    }

    fn open(&mut self, kind: Kind, key: &str, name: &str, parent: Option<usize>, facts: impl Attributes) {
        self.open.insert((kind, key.to_owned()), self.spans.len());
        let (name, attributes) = (name.to_owned(), facts.into_iter().collect());
        self.spans.push(Span { kind, name, parent, start: self.now, end: self.last, failed: true, attributes });
    }

    fn close(&mut self, kind: Kind, key: &str, failed: bool, facts: impl Attributes) {
        if let Some(span) = self.open.remove(&(kind, key.to_owned())).map(|index| &mut self.spans[index]) {
            (span.end, span.failed) = (self.now, failed);
            span.attributes.extend(facts);
        }
    }
}

trait Attributes: IntoIterator<Item = (&'static str, Value)> {}
impl<T: IntoIterator<Item = (&'static str, Value)>> Attributes for T {}

fn operation(name: &str) -> (&'static str, Value) {
    ("gen_ai.operation.name", name.into())
}
