//! OpenAI's Responses API, used without server-side state: reasoning travels encrypted in the conversation.

use serde_json::{Map, Value, json};

use super::{
    Format, Joiner, Options, arguments_text, billed, field, flagged, items, openai_usage, or_nothing, paragraphs,
    take_fields, take_list, text, thought,
};
use crate::calls::Ids;
use crate::fault::{Fault, Kind};
use crate::model::{Message, Reply, Request, Stop};

pub struct Responses;

impl Format for Responses {
    fn body(&self, request: &Request<'_>, options: &Options<'_>) -> Value {
        let mut body = json!({
            "model": options.model,
            "stream": true,
            "store": false,
            "include": if options.may_reason { &["reasoning.encrypted_content"][..] } else { &[] },
            "instructions": request.system,
        });
        if let Some(cap) = options.max_output_tokens {
            body["max_output_tokens"] = cap.into();
        }
        if !request.tools.is_empty() {
            // Left unset, `strict` turns on and makes every optional argument required.
            let tools = request.tools.iter().map(|tool| {
                json!({
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.schema,
                    "strict": false,
                })
            });
            body["tools"] = tools.collect();
        }
        body["input"] = request.messages.iter().flat_map(input_items).collect();
        if let Some(effort) = options.effort {
            body["reasoning"]["effort"] = effort.into();
        }
        if let Some(schema) = options.output_schema {
            body["text"]["format"] = json!({"type": "json_schema", "name": "turn", "schema": schema, "strict": true});
        }
        body
    }

    fn joiner(&self) -> Box<dyn Joiner> {
        Box::<Stream>::default()
    }

    fn read(&self, mut response: Value, ids: &mut Ids) -> Result<Reply, Fault> {
        let mut output = take_list(&mut response, "/output")?;
        let mut stop = match (text(&response["status"]), text(&response["incomplete_details"]["reason"])) {
            ("failed" | "cancelled", _) => return Err(Fault::new(Kind::Passing, "the server gave up on the reply")),
            (_, "content_filter") => Stop::Refusal,
            ("incomplete", _) => Stop::MaxTokens,
            _ => Stop::EndTurn,
        };

        let mut calls = Vec::new();
        for item in output.iter_mut().filter(|item| item["type"] == "function_call") {
            let call = ids.call(&item["call_id"], &item["name"], &item["arguments"]);
            item["call_id"] = call.id.as_str().into();
            item["name"] = call.name.as_str().into();
            item["arguments"] = arguments_text(&item["arguments"], &call);
            calls.push(call);
        }
        let mut said = joined(&output, "message", "content", "text");
        let refusal = joined(&output, "message", "content", "refusal");
        if !refusal.is_empty() || stop == Stop::Refusal {
            (stop, said) = (Stop::Refusal, refusal);
        }
        let thought = thought(said, joined(&output, "reasoning", "summary", "text"));

        // The API refuses reasoning that comes back without the item that followed it.
        while output.pop_if(|item| item["type"] == "reasoning").is_some() {}
        let usage = openai_usage(&response["usage"], "input_tokens", "output_tokens");
        Ok(Reply { thought, calls, stop, usage, cost: billed(&response["usage"]), raw: output.into() })
    }

    fn said(&self, raw: &Value) -> String {
        joined(items(raw), "message", "content", "text")
    }
}

fn joined(output: &[Value], kind: &str, list: &str, key: &str) -> String {
    let parts = output.iter().filter(|item| item["type"] == kind).flat_map(|item| items(&item[list]));
    paragraphs(parts.map(|part| text(&part[key])))
}

fn input_items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(said) => vec![json!({"role": "user", "content": or_nothing(said)})],
        Message::Assistant(reply) if !items(&reply.raw).is_empty() => items(&reply.raw).to_vec(),
        Message::Assistant(reply) => {
            let said = json!({"role": "assistant", "content": or_nothing(&reply.thought)});
            let calls = reply.calls.iter().map(|call| {
                let arguments = call.replayed_arguments().to_string();
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
            });
            [said].into_iter().chain(calls).collect()
        }
        Message::Results(results) => results
            .iter()
            .map(|result| json!({"type": "function_call_output", "call_id": result.id, "output": flagged(result)}))
            .collect(),
    }
}

#[derive(Default)]
struct Stream {
    /// Taken from `done` events only: an item that was just added may hold part of its encrypted content.
    output: Vec<Value>,
}

impl Joiner for Stream {
    fn take(&mut self, mut event: Map<String, Value>) -> Result<Option<Value>, Fault> {
        let status = match text(field(&event, "type")) {
            "response.output_item.done" => {
                self.output.push(take_fields(&mut event, "item").into());
                return Ok(None);
            }
            "response.completed" => "completed",
            "response.incomplete" => "incomplete",
            "response.failed" => "failed",
            kind if kind == "error" || !field(&event, "error").is_null() => {
                return Err(Fault::reported(None, &event.into()));
            }
            _ => return Ok(None),
        };
        let mut response = Value::from(take_fields(&mut event, "response"));
        response["status"] = status.into();
        if self.output.len() >= items(&response["output"]).len() {
            response["output"] = std::mem::take(&mut self.output).into();
        }
        Ok(Some(response))
    }
}
