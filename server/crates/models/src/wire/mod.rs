//! The wire formats. Each builds a request, joins a stream into the response that would have come unstreamed, and
//! reads that response, so streamed and plain replies take one path.
//!
//! No request sets a temperature or a stop sequence, or forces a tool: current models refuse those.

mod chat;
mod messages;
mod responses;
mod sse;
#[cfg(test)]
mod tests;

use base::Usage;
use base::config::{OutputCap, Wire};
use serde_json::{Map, Value};

use self::chat::Chat;
pub use self::messages::Messages;
use self::responses::Responses;
pub use self::sse::Decoder;
use crate::calls::Ids;
use crate::fault::{Fault, Kind};
use crate::model::{Call, Reply, Request, ToolResult};

/// Stands in for a turn or a result with no text, which servers refuse.
const NOTHING: &str = "(nothing)";

/// With the path that follows the base URL.
pub fn format(wire: Wire) -> (&'static dyn Format, &'static str) {
    match wire {
        Wire::Messages => (&Messages, "/v1/messages"),
        Wire::Responses => (&Responses, "/responses"),
        Wire::Chat => (&Chat, "/chat/completions"),
    }
}

pub trait Format: Sync {
    fn body(&self, request: &Request<'_>, options: &Options<'_>) -> Value;

    fn joiner(&self) -> Box<dyn Joiner>;

    fn read(&self, response: Value, ids: &mut Ids) -> Result<Reply, Fault>;

    /// The text of a reply's `raw` turn, without its reasoning.
    fn said(&self, raw: &Value) -> String;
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
    pub may_reason: bool,
    /// The schema that the reply's text must follow.
    pub output_schema: Option<&'a Value>,
    /// llama-server takes that schema in a spelling of its own.
    pub is_llama_server: bool,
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

pub fn or_nothing(text: &str) -> &str {
    if text.trim().is_empty() { NOTHING } else { text }
}

/// OpenAI's formats have no error flag on a result.
pub fn flagged(result: &ToolResult) -> String {
    let content = or_nothing(&result.content);
    if result.is_error && !content.starts_with("Error") { format!("Error: {content}") } else { content.to_owned() }
}

/// Both of OpenAI's formats count cached input as part of the input, under different names.
fn openai_usage(usage: &Value, input: &str, output: &str) -> Usage {
    let details = &usage[format!("{input}_details")];
    Usage {
        input_tokens: tokens(&usage[input]),
        output_tokens: tokens(&usage[output]),
        cache_read_tokens: tokens(&details["cached_tokens"]),
        cache_write_tokens: tokens(&details["cache_write_tokens"]),
    }
}

/// What a gateway says that it has charged. With the user's own key behind it, the provider charges them too.
fn billed(usage: &Value) -> Option<f64> {
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    Some(usage["cost"].as_f64()? + upstream.unwrap_or(0.0)).filter(|dollars| *dollars >= 0.0)
}

/// The arguments as JSON text: the model's own, where that is a valid object.
fn arguments_text(given: &Value, call: &Call) -> Value {
    match given.as_str() {
        Some(own) if serde_json::from_str::<Map<String, Value>>(own).is_ok() => own.into(),
        _ => call.replayed_arguments().to_string().into(),
    }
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
