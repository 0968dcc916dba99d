//! The wire formats. Each builds a request, joins a stream into the response that would have come unstreamed, and
//! reads that response, so streamed and plain replies take one path.
//!
//! No request sets a temperature or a stop sequence, or forces a tool: current models refuse those.

mod messages;

use serde_json::{Map, Value};

pub use self::messages::Messages;
use super::calls::Ids;
use super::fault::{Fault, Kind};
use super::{Reply, Request};
use crate::config::models::OutputCap;

/// Stands in for a turn or a result with no text, which servers refuse.
const NOTHING: &str = "(nothing)";

pub trait Format: Sync {
    /// Follows the base URL.
    fn path(&self) -> &'static str;

    fn body(&self, request: &Request<'_>, options: &Options<'_>) -> Value;

    fn joiner(&self) -> Box<dyn Joiner>;

    fn read(&self, response: Value, ids: &mut Ids) -> Result<Reply, Fault>;
}

pub trait Joiner: Send {
    /// Takes one event, and returns the response if that was the last.
    fn take(&mut self, event: Map<String, Value>) -> Result<Option<Value>, Fault>;

    /// The response, if the stream may end here. `announced` says that it ended with `[DONE]`.
    fn end(&mut self, _announced: bool) -> Option<Value> {
        None
    }
}

pub struct Options<'a> {
    pub model: &'a str,
    pub max_output_tokens: Option<u64>,
    pub output_cap: OutputCap,
    pub effort: Option<&'a str>,
    /// The schema that the reply's text must follow.
    pub output_schema: Option<&'a Value>,
}

/// The list at `pointer`, which every response of the format has.
fn take_list(response: &mut Value, pointer: &str) -> Result<Vec<Value>, Fault> {
    if !response["error"].is_null() || !response[0]["error"].is_null() {
        return Err(Fault::reported(None, response));
    }
    match response.pointer_mut(pointer) {
        Some(Value::Array(list)) => Ok(std::mem::take(list)),
        _ => Err(Fault::new(Kind::NotAnApi, format!("the response has no `{}` list", &pointer[1..]))),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn tokens(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

fn or_nothing(text: &str) -> &str {
    if text.trim().is_empty() { NOTHING } else { text }
}

fn paragraphs<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// What the model said, or its reasoning if it said nothing: some models narrate only there.
fn thought(said: String, reasoned: String) -> String {
    if said.is_empty() { reasoned } else { said }
}

fn append(fields: &mut Map<String, Value>, key: &str, more: &str) {
    match fields.entry(key).or_insert(Value::Null) {
        Value::String(held) => held.push_str(more),
        held => *held = more.into(),
    }
}

fn into_fields(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// Unlike indexing a `Map`, this never panics on what a server left out.
fn field<'a>(fields: &'a Map<String, Value>, key: &str) -> &'a Value {
    fields.get(key).unwrap_or(&Value::Null)
}

fn take_fields(fields: &mut Map<String, Value>, key: &str) -> Map<String, Value> {
    fields.shift_remove(key).map(into_fields).unwrap_or_default()
}
