//! Anthropic's Messages API.

use std::collections::BTreeMap;

use base::Usage;
use serde_json::{Map, Value, json};

use super::{
    Format, Joiner, NOTHING, Options, append, field, items, or_nothing, paragraphs, take_fields, take_list, text,
    thought, tokens,
};
use crate::calls::Ids;
use crate::fault::Fault;
use crate::model::{Message, Reply, Request, Stop};

/// The API requires a cap, and every current model allows this one.
const DEFAULT_MAX_TOKENS: u64 = 16_000;

pub struct Messages;

impl Format for Messages {
    fn body(&self, request: &Request<'_>, options: &Options<'_>) -> Value {
        let mut body = json!({
            "model": options.model,
            "max_tokens": options.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "stream": true,
            "system": [{"type": "text", "text": or_nothing(request.system), "cache_control": {"type": "ephemeral"}}],
        });
        if !request.tools.is_empty() {
            let tools = request.tools.iter();
            body["tools"] = tools
                .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}))
                .collect();
        }
        body["messages"] = turns(request.messages);
        if let Some(effort) = options.effort {
            body["output_config"]["effort"] = effort.into();
        }
        if let Some(schema) = options.output_schema {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        body
    }

    fn joiner(&self) -> Box<dyn Joiner> {
        Box::<Stream>::default()
    }

    fn read(&self, mut response: Value, ids: &mut Ids) -> Result<Reply, Fault> {
        let mut blocks = take_list(&mut response, "/content")?;
        let stop = text(&response["stop_reason"]).parse::<Stop>().unwrap_or_default();
        blocks.retain(|block| match text(&block["type"]) {
            "thinking" => !(stop.is_cut_off() && text(&block["signature"]).is_empty()),
            kind => !kind.is_empty(),
        });

        let mut calls = Vec::new();
        for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            let call = ids.call(&block["id"], &block["name"], &block["input"]);
            block["id"] = call.id.as_str().into();
            block["name"] = call.name.as_str().into();
            block["input"] = call.replayed_arguments();
            calls.push(call);
        }
        let joined = |key: &str| paragraphs(blocks.iter().map(|block| text(&block[key])));
        let thought = match stop {
            Stop::Refusal => text(&response["stop_details"]["explanation"]).to_owned(),
            _ => thought(joined("text"), joined("thinking")),
        };
        Ok(Reply { thought, calls, stop, usage: usage(&response["usage"]), cost: None, raw: without_blanks(blocks) })
    }

    fn said(&self, raw: &Value) -> String {
        paragraphs(items(raw).iter().map(|block| text(&block["text"])))
    }
}

/// The API sends blank text, yet refuses it in a request. Blocks of reasoning that it kept apart must stay apart.
fn without_blanks(blocks: Vec<Value>) -> Value {
    let (mut kept, mut follows_blank) = (Vec::<Value>::new(), false);
    for block in blocks {
        let is_blank = block["type"] == "text" && text(&block["text"]).trim().is_empty();
        if follows_blank && is_reasoning(&block) && kept.last().is_some_and(is_reasoning) {
            kept.push(text_block(NOTHING));
        }
        follows_blank = is_blank;
        kept.extend((!is_blank).then_some(block));
    }
    kept.into()
}

fn is_reasoning(block: &Value) -> bool {
    text(&block["type"]).ends_with("thinking")
}

fn turns(messages: &[Message]) -> Value {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in messages {
        let (role, blocks) = match message {
            Message::User(said) => ("user", vec![text_block(said)]),
            Message::Assistant(reply) => ("assistant", assistant_blocks(reply)),
            Message::Results(results) => {
                let blocks = results.iter().map(|result| {
                    json!({
                        "type": "tool_result",
                        "tool_use_id": result.id,
                        "content": or_nothing(&result.content),
                        "is_error": result.is_error,
                    })
                });
                ("user", blocks.collect())
            }
        };
        match turns.last_mut() {
            _ if blocks.is_empty() => {}
            Some((last, held)) if *last == role => held.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    // The last marker writes the cache. The one before it finds the previous request's entry even after a turn of
    // more than the twenty blocks that a marker looks back.
    for (_, blocks) in turns.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        if let Some(last) = blocks.last_mut() {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn assistant_blocks(reply: &Reply) -> Vec<Value> {
    let mut blocks = items(&reply.raw).to_vec();
    if blocks.is_empty() {
        blocks.extend((!reply.thought.trim().is_empty()).then(|| text_block(&reply.thought)));
        blocks.extend(reply.calls.iter().map(
            |call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.replayed_arguments()}),
        ));
    }
    // A turn may neither be empty nor end in its reasoning.
    if blocks.last().is_none_or(is_reasoning) {
        blocks.push(text_block(NOTHING));
    }
    blocks
}

fn text_block(said: &str) -> Value {
    json!({"type": "text", "text": or_nothing(said)})
}

fn usage(usage: &Value) -> Usage {
    let read = tokens(&usage["cache_read_input_tokens"]);
    let written = tokens(&usage["cache_creation_input_tokens"]);
    Usage {
        input_tokens: tokens(&usage["input_tokens"]).saturating_add(read).saturating_add(written),
        output_tokens: tokens(&usage["output_tokens"]),
        cache_read_tokens: read,
        cache_write_tokens: written,
    }
}

#[derive(Default)]
struct Stream {
    response: Map<String, Value>,
    usage: Map<String, Value>,
    blocks: BTreeMap<u64, Map<String, Value>>,
}

impl Stream {
    /// Counts are cumulative, so a later one replaces an earlier one.
    fn count(&mut self, holder: &mut Map<String, Value>) {
        self.usage.extend(take_fields(holder, "usage").into_iter().filter(|(_, count)| !count.is_null()));
    }
}

impl Joiner for Stream {
    fn take(&mut self, mut event: Map<String, Value>) -> Result<Option<Value>, Fault> {
        let index = tokens(field(&event, "index"));
        match text(field(&event, "type")) {
            "message_start" => self.count(&mut take_fields(&mut event, "message")),
            "content_block_start" => _ = self.blocks.insert(index, take_fields(&mut event, "content_block")),
            "content_block_delta" => {
                let (block, delta) = (self.blocks.entry(index).or_default(), field(&event, "delta"));
                match text(&delta["type"]) {
                    "text_delta" => append(block, "text", text(&delta["text"])),
                    "thinking_delta" => append(block, "thinking", text(&delta["thinking"])),
                    "signature_delta" => append(block, "signature", text(&delta["signature"])),
                    "input_json_delta" if delta["partial_json"] != "" => {
                        append(block, "input", text(&delta["partial_json"]));
                    }
                    _ => {}
                }
            }
            "message_delta" => {
                self.count(&mut event);
                self.response.extend(take_fields(&mut event, "delta"));
            }
            "message_stop" => {
                let Self { mut response, usage, blocks } = std::mem::take(self);
                response.insert("usage".to_owned(), usage.into());
                response.insert("content".to_owned(), blocks.into_values().collect());
                return Ok(Some(response.into()));
            }
            "error" => return Err(Fault::reported(None, &event.into())),
            _ => {}
        }
        Ok(None)
    }
}
