//! Tool calls for a model that has none: the tools are described in the prompt, and the server constrains each reply
//! to one JSON object with a thought and a call.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use crate::calls::Ids;
use crate::model::{Call, Message, Reply, Request, ToolSpec};

/// In characters. Left unbounded, a small model can spend its reply before it reaches the call.
const LONGEST_THOUGHT: usize = 240;

/// A request with no tools that asks the same as one with them.
pub struct Prompt {
    system: String,
    messages: Vec<Message>,
    pub schema: Value,
}

impl Prompt {
    /// Local servers can enforce a length, which hosted ones refuse in a schema.
    pub fn new(request: &Request<'_>, is_local: bool) -> Self {
        Self {
            system: system(request.system, request.tools),
            messages: request.messages.iter().map(as_text).collect(),
            schema: schema(request.tools, is_local),
        }
    }

    pub fn request(&self) -> Request<'_> {
        Request { system: &self.system, tools: &[], messages: &self.messages }
    }
}

pub fn system(system: &str, tools: &[ToolSpec]) -> String {
    let mut text = format!("{system}\n\nTools (give null for an argument marked ? that you do not need):\n");
    for tool in tools {
        let arguments = properties(&tool.schema).map(|(name, schema)| {
            let optional = if is_required(&tool.schema, name) { "" } else { "?" };
            let choices = schema.get("enum").map(|choices| format!(": one of {choices}")).unwrap_or_default();
            format!("{name}{optional}{choices}")
        });
        _ = writeln!(text, "- {}({}): {}", tool.name, arguments.collect::<Vec<_>>().join(", "), tool.description);
    }
    // The shape holds no sample text, which a small model would copy.
    text + "\nAnswer with one JSON object, "
        + r#"{"thought": …, "call": {"name": …, "arguments": {…}}}"#
        + ", whose thought says in a sentence what is wrong with the code."
}

/// The thought and the call of a reply that follows the schema.
pub fn read(said: &str, ids: &mut Ids) -> Option<(String, Vec<Call>)> {
    let mut values = serde_json::Deserializer::from_str(&said[said.find('{')?..]).into_iter::<Value>();
    let turn = values.next()?.ok()?;
    let call = turn.get("call").filter(|call| call["name"].is_string())?;
    let mut call = ids.call(&Value::Null, &call["name"], &call["arguments"]);
    if let Ok(Value::Object(arguments)) = &mut call.arguments {
        arguments.retain(|_, value| !value.is_null());
    }
    Some((turn["thought"].as_str().unwrap_or_default().trim().to_owned(), vec![call]))
}

/// The thought of a reply that was cut off in its call, so that broken JSON is neither shown nor sent back.
pub fn leading_thought(said: &str) -> Option<String> {
    let (_, rest) = said.split_once("\"thought\"")?;
    serde_json::Deserializer::from_str(rest.trim_start().strip_prefix(':')?).into_iter().next()?.ok()
}

fn as_text(message: &Message) -> Message {
    match message {
        Message::User(_) => message.clone(),
        Message::Assistant(reply) => {
            let turns = reply.calls.iter().map(|call| {
                let call = json!({"name": call.name, "arguments": call.replayed_arguments()});
                json!({"thought": reply.thought, "call": call}).to_string()
            });
            let turns = turns.collect::<Vec<_>>().join("\n");
            let thought = if turns.is_empty() { reply.thought.clone() } else { turns };
            Message::Assistant(Reply { thought, ..Reply::default() })
        }
        Message::Results(results) => {
            let label = |is_error| if is_error { "The call failed" } else { "Result" };
            let texts = results.iter().map(|result| format!("{}:\n{}", label(result.is_error), result.content));
            Message::User(texts.collect::<Vec<_>>().join("\n\n"))
        }
    }
}

fn schema(tools: &[ToolSpec], bounded: bool) -> Value {
    let calls = tools.iter().map(|tool| {
        closed([("name", json!({"type": "string", "enum": [tool.name]})), ("arguments", strict(&tool.schema))])
    });
    let mut thought = json!({"type": "string"});
    if bounded {
        thought["maxLength"] = LONGEST_THOUGHT.into();
    }
    closed([("thought", thought), ("call", json!({"anyOf": calls.collect::<Vec<_>>()}))])
}

fn closed<'a>(properties: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> = properties.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    let required: Vec<_> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// The subset that every server can enforce: all properties required, the optional ones nullable, and no bounds.
fn strict(schema: &Value) -> Value {
    if schema["type"] == "object" {
        return closed(properties(schema).map(|(name, property)| {
            let mut property = strict(property);
            if !is_required(schema, name) && property["type"].is_string() {
                property = json!({"anyOf": [property, {"type": "null"}]});
            }
            (name, property)
        }));
    }
    let kept = schema.as_object().into_iter().flatten().filter_map(|(key, value)| match (key.as_str(), value) {
        ("type" | "enum" | "const", _) => Some((key.as_str(), value.clone())),
        ("items", _) => Some(("items", strict(value))),
        ("anyOf" | "oneOf", Value::Array(choices)) => Some(("anyOf", choices.iter().map(strict).collect())),
        _ => None,
    });
    kept.collect()
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, property)| (name.as_str(), property))
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|each| each == name))
}
