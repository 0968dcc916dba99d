//! OpenAI's Chat Completions, as it and the many servers that imitate it speak it.

use base::config::OutputCap;
use serde_json::{Map, Value, json};

use super::{
    Format, Joiner, Options, append, arguments_text, billed, field, flagged, into_fields, items, openai_usage,
    or_nothing, paragraphs, take_fields, take_list, text, thought,
};
use crate::calls::Ids;
use crate::fault::{Fault, Kind};
use crate::model::{Message, Reply, Request, Stop};

/// The fields of a message that come in pieces. Any other text field comes whole, perhaps in every chunk.
const STREAMED_TEXT: [&str; 5] = ["content", "refusal", "reasoning", "reasoning_content", "reasoning_text"];

const REASONING_TEXT: [&str; 2] = ["text", "summary"];

pub struct Chat;

impl Format for Chat {
    fn body(&self, request: &Request<'_>, options: &Options<'_>) -> Value {
        let mut body = json!({"model": options.model, "stream": true, "stream_options": {"include_usage": true}});
        if let Some(cap) = options.max_output_tokens {
            body[match options.output_cap {
                OutputCap::MaxTokens => "max_tokens",
                OutputCap::MaxCompletionTokens => "max_completion_tokens",
            }] = cap.into();
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
                json!({"type": "function", "function": function})
            });
            body["tools"] = tools.collect();
        }
        let system = json!({"role": "system", "content": request.system});
        let mut messages: Vec<Value> = [system].into_iter().chain(request.messages.iter().flat_map(turns)).collect();
        // Gateways name Claude so, and it caches only where it is asked to.
        if options.model.contains("anthropic/") {
            for at in [0, messages.len() - 1] {
                if let Value::String(said) = &messages[at]["content"] {
                    messages[at]["content"] =
                        json!([{"type": "text", "text": said, "cache_control": {"type": "ephemeral"}}]);
                }
            }
        }
        body["messages"] = messages.into();
        if let Some(effort) = options.effort {
            body["reasoning_effort"] = effort.into();
        }
        if let Some(schema) = options.output_schema {
            body["response_format"] = if options.is_llama_server {
                json!({"type": "json_object", "schema": schema})
            } else {
                json!({"type": "json_schema", "json_schema": {"name": "turn", "schema": schema, "strict": true}})
            };
        }
        body
    }

    fn joiner(&self) -> Box<dyn Joiner> {
        Box::<Stream>::default()
    }

    fn read(&self, mut response: Value, ids: &mut Ids) -> Result<Reply, Fault> {
        let Some(choice) = take_list(&mut response, "/choices")?.into_iter().next() else {
            return Err(Fault::new(Kind::Passing, "the response holds no reply"));
        };
        check(&choice)?;
        let mut choice = into_fields(choice);
        let mut message = take_fields(&mut choice, "message");

        let (mut calls, mut replayed) = (Vec::new(), Vec::new());
        for entry in items(&message.shift_remove("tool_calls").unwrap_or_default()) {
            let mut entry = into_fields(entry.clone());
            let mut function = Value::from(take_fields(&mut entry, "function"));
            entry.shift_remove("index");
            let mut entry = Value::from(entry);
            let call = ids.call(&entry["id"], &function["name"], &function["arguments"]);
            function["name"] = call.name.as_str().into();
            function["arguments"] = arguments_text(&function["arguments"], &call);
            entry["id"] = call.id.as_str().into();
            entry["type"] = "function".into();
            entry["function"] = function;
            replayed.push(entry);
            calls.push(call);
        }
        let mut message = Value::from(message);
        message["role"] = "assistant".into();
        if !replayed.is_empty() {
            message["tool_calls"] = replayed.into();
        }

        let content = content(&message);
        let (inline, said) = split_reasoning(&content);
        let reasoned = [inline, text(&message["reasoning_content"]), text(&message["reasoning"])];
        let reasoned = reasoned.into_iter().map(str::trim).find(|text| !text.is_empty()).unwrap_or_default();
        let (stop, said) = match (text(&message["refusal"]), text(field(&choice, "finish_reason"))) {
            ("", "" | "stop" | "tool_calls" | "function_call") => (Stop::EndTurn, said),
            ("", "length") => (Stop::MaxTokens, said),
            (refusal, reason) if !refusal.is_empty() || reason == "content_filter" => (Stop::Refusal, refusal),
            (_, other) => (Stop::Other(other.to_owned()), said),
        };
        Ok(Reply {
            thought: thought(said.to_owned(), reasoned.to_owned()),
            calls,
            stop,
            usage: openai_usage(&response["usage"], "prompt_tokens", "completion_tokens"),
            cost: billed(&response["usage"]),
            raw: message,
        })
    }

    fn said(&self, raw: &Value) -> String {
        split_reasoning(&content(raw)).1.to_owned()
    }
}

fn content(message: &Value) -> String {
    let parts = items(&message["content"]).iter().map(|part| text(&part["text"]));
    paragraphs(parts.chain([text(&message["content"])]))
}

/// OpenRouter reports a provider's failure inside the choice.
fn check(choice: &Value) -> Result<(), Fault> {
    if !choice["error"].is_null() {
        return Err(Fault::reported(None, choice));
    }
    if choice["finish_reason"] == "error" {
        return Err(Fault::new(Kind::Passing, "the reply ended in an error"));
    }
    Ok(())
}

/// Inline reasoning, and the text after it. Some chat templates put the opening tag in the prompt.
fn split_reasoning(content: &str) -> (&str, &str) {
    match (content.strip_prefix("<think>"), content.split_once("</think>")) {
        (_, Some((reasoning, said))) => (reasoning.trim_start_matches("<think>"), said.trim()),
        (Some(unfinished), None) => (unfinished, ""),
        (None, None) => ("", content),
    }
}

fn turns(message: &Message) -> Vec<Value> {
    match message {
        Message::User(said) => vec![json!({"role": "user", "content": or_nothing(said)})],
        Message::Assistant(reply) => vec![assistant_turn(reply)],
        Message::Results(results) => {
            let results = results.iter();
            results
                .map(|result| json!({"role": "tool", "tool_call_id": result.id, "content": flagged(result)}))
                .collect()
        }
    }
}

fn assistant_turn(reply: &Reply) -> Value {
    let mut turn = reply.raw.clone();
    if !turn.is_object() {
        turn = json!({"role": "assistant", "content": reply.thought});
        if !reply.calls.is_empty() {
            let calls = reply.calls.iter().map(|call| {
                let function = json!({"name": call.name, "arguments": call.replayed_arguments().to_string()});
                json!({"id": call.id, "type": "function", "function": function})
            });
            turn["tool_calls"] = calls.collect();
        }
    }
    if reply.calls.is_empty() && !turn["content"].is_array() {
        turn["content"] = or_nothing(text(&turn["content"])).into();
    }
    turn
}

#[derive(Default)]
struct Stream {
    message: Map<String, Value>,
    calls: Vec<PartialCall>,
    reasoning: Vec<Map<String, Value>>,
    finish_reason: Value,
    usage: Value,
}

#[derive(Default)]
struct PartialCall {
    entry: Map<String, Value>,
    function: Map<String, Value>,
}

impl PartialCall {
    fn is_whole(&self) -> bool {
        let arguments = field(&self.function, "arguments");
        arguments.is_object() || serde_json::from_str::<Value>(text(arguments)).is_ok()
    }

    /// Servers give every call index 0, or no index, or no id, or the same id, so no one field tells.
    fn is_continued_by(&self, piece: &Self) -> bool {
        let (id, name) = (text(field(&piece.entry, "id")), text(field(&piece.function, "name")));
        let arguments = field(&piece.function, "arguments");
        let held_name = text(field(&self.function, "name"));
        let new_id = !id.is_empty() && id != field(&self.entry, "id");
        match name {
            _ if held_name.is_empty() => true,
            "" => !(new_id && self.is_whole()),
            _ if new_id || name != held_name => false,
            _ if arguments.is_object() || !text(arguments).is_empty() => !self.is_whole(),
            _ => true,
        }
    }
}

impl Stream {
    /// OpenRouter streams a block of reasoning in pieces, its signature last. Claude takes it back only whole.
    fn take_reasoning(&mut self, piece: Map<String, Value>) {
        let has_words = REASONING_TEXT.iter().any(|key| !text(field(&piece, key)).is_empty());
        let is_of_block = |held: &Map<String, Value>| field(held, "index") == field(&piece, "index");
        let goes_on = |held: &Map<String, Value>| {
            let is_signed = !text(field(held, "signature")).is_empty();
            field(held, "type") == field(&piece, "type") && field(held, "data").is_null() && !(is_signed && has_words)
        };
        match self.reasoning.iter_mut().rfind(|held| is_of_block(held)).filter(|held| goes_on(held)) {
            Some(held) => merge(held, piece, &REASONING_TEXT),
            None => self.reasoning.push(piece),
        }
    }

    fn take_call(&mut self, piece: Value) {
        let mut entry = into_fields(piece);
        let piece = PartialCall { function: take_fields(&mut entry, "function"), entry };
        let shares = |key| {
            let wanted = field(&piece.entry, key);
            move |call: &PartialCall| wanted.is_null() || wanted == "" || wanted == field(&call.entry, key)
        };
        let (same_index, same_id) = (shares("index"), shares("id"));
        let candidate = self.calls.iter().rposition(|call| same_index(call) && same_id(call));
        let candidate = candidate.or_else(|| self.calls.iter().rposition(same_index));
        let position = candidate.filter(|&at| self.calls[at].is_continued_by(&piece)).unwrap_or_else(|| {
            self.calls.push(PartialCall::default());
            self.calls.len() - 1
        });
        merge(&mut self.calls[position].entry, piece.entry, &[]);
        merge(&mut self.calls[position].function, piece.function, &["arguments"]);
    }
}

/// Keeps fields that we do not know: Gemini and OpenRouter refuse the next request without theirs.
fn merge(held: &mut Map<String, Value>, delta: Map<String, Value>, streamed: &[&str]) {
    for (key, value) in delta {
        match (held.get_mut(&key), value) {
            (_, Value::Null) => {}
            (Some(_), Value::String(piece)) if piece.is_empty() => {}
            (_, Value::String(piece)) if streamed.contains(&key.as_str()) => append(held, &key, &piece),
            (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
            (Some(Value::Object(fields)), Value::Object(more)) => merge(fields, more, &[]),
            (_, value) => _ = held.insert(key, value),
        }
    }
}

impl Joiner for Stream {
    fn take(&mut self, event: Map<String, Value>) -> Result<Option<Value>, Fault> {
        let event = Value::from(event);
        if !event["error"].is_null() {
            return Err(Fault::reported(None, &event));
        }
        let choice = &event["choices"][0];
        check(choice)?;
        if event["usage"].is_object() {
            self.usage = event["usage"].clone();
        }
        if !text(&choice["finish_reason"]).is_empty() {
            self.finish_reason = choice["finish_reason"].clone();
        }
        let mut delta = into_fields(choice["delta"].clone());
        if let Some(Value::Array(pieces)) = delta.shift_remove("tool_calls") {
            pieces.into_iter().for_each(|piece| self.take_call(piece));
        }
        if let Some(Value::Array(pieces)) = delta.shift_remove("reasoning_details") {
            pieces.into_iter().for_each(|piece| self.take_reasoning(into_fields(piece)));
        }
        merge(&mut self.message, delta, &STREAMED_TEXT);
        Ok(None)
    }

    fn end(&mut self, announced: bool) -> Option<Value> {
        let Self { mut message, calls, reasoning, finish_reason, usage } = std::mem::take(self);
        if !reasoning.is_empty() {
            message.insert("reasoning_details".to_owned(), reasoning.into());
        }
        let began = !message.is_empty() || !calls.is_empty();
        let calls = calls.into_iter().map(|PartialCall { mut entry, function }| {
            entry.insert("function".to_owned(), function.into());
            entry
        });
        message.insert("tool_calls".to_owned(), calls.collect());
        (!finish_reason.is_null() || (announced && began))
            .then(|| json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}))
    }
}
