//! Makes the tool calls of any model safe to act on: unique ids, arguments that are an object, none from a cut reply.

use std::collections::HashSet;

use base::display::one_line;
use serde_json::{Map, Value};

use crate::model::{Call, Message, Reply, Stop};

/// The call ids that a conversation has used.
#[derive(Default)]
pub struct Ids(HashSet<String>);

impl Ids {
    pub fn of(messages: &[Message]) -> Self {
        let calls = messages.iter().flat_map(|message| match message {
            Message::Assistant(reply) => reply.calls.as_slice(),
            _ => &[],
        });
        Self(calls.map(|call| call.id.clone()).collect())
    }

    /// The server's id if it gave a fresh one, and otherwise one of ours.
    fn claim(&mut self, given: &Value) -> String {
        let mut id = given.as_str().unwrap_or_default().to_owned();
        let mut number = self.0.len();
        while id.is_empty() || self.0.contains(&id) {
            number += 1;
            // Mistral's chat templates accept only nine letters and digits.
            id = format!("call{number:05}");
        }
        self.0.insert(id.clone());
        id
    }

    pub fn call(&mut self, id: &Value, name: &Value, arguments: &Value) -> Call {
        let name = name.as_str().filter(|name| !name.is_empty()).unwrap_or("unnamed");
        Call { id: self.claim(id), name: name.to_owned(), arguments: read_arguments(arguments) }
    }
}

/// Servers give an object, JSON text, or JSON text that was encoded twice.
fn read_arguments(given: &Value) -> Result<Value, String> {
    match given {
        Value::Object(_) => Ok(given.clone()),
        Value::Null => Ok(Map::new().into()),
        Value::String(text) if text.trim().is_empty() => Ok(Map::new().into()),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(inner) => read_arguments(&inner),
            Err(error) => Err(format!(
                "Not run: the arguments are not valid JSON ({error}): {}\nSend the call again with one JSON object.",
                one_line(text, 200)
            )),
        },
        _ => Err("Not run: the arguments must be one JSON object. Send the call again.".to_owned()),
    }
}

impl Call {
    /// The arguments as they go back in the history, where servers refuse any that do not parse.
    pub(super) fn replayed_arguments(&self) -> Value {
        self.arguments.clone().unwrap_or_else(|_| Map::new().into())
    }
}

impl Reply {
    /// Lets the calls decide the stop reason, as servers often give the wrong one, unless the reply is not whole.
    pub(super) fn sealed(mut self) -> Self {
        match self.stop {
            Stop::Refusal => (self.calls, self.raw) = (Vec::new(), Value::Null),
            Stop::MaxTokens | Stop::WindowFull => {
                for call in &mut self.calls {
                    call.arguments = Err("Not run: your reply was cut off. Send a shorter one.".to_owned());
                }
            }
            _ if !self.calls.is_empty() => self.stop = Stop::ToolUse,
            Stop::ToolUse => self.stop = Stop::EndTurn,
            Stop::EndTurn | Stop::Other(_) => {}
        }
        self
    }
}
