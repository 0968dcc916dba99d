use base::config::{OutputCap, Wire};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::sse::Decoder;
use super::{Options, format};
use crate::calls::Ids;
use crate::fault::{Fault, Kind};
use crate::model::{Call, Message, Reply, Request, Stop};

const WIRES: [Wire; 3] = [Wire::Messages, Wire::Responses, Wire::Chat];

/// A reply that says `said`, and then calls `write` with `content`.
fn events(wire: Wire, said: &str, content: &str) -> Vec<Value> {
    let arguments = json!({"content": content}).to_string();
    let (first, second) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
    match wire {
        Wire::Messages => {
            let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
            let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            vec![
                json!({"type": "message_start", "message": {"usage": {"input_tokens": 7, "output_tokens": 1}}}),
                start(0, json!({"type": "text", "text": ""})),
                delta(0, json!({"type": "text_delta", "text": said})),
                json!({"type": "an_event_of_the_future"}),
                start(1, json!({"type": "tool_use", "id": "a", "name": "write", "input": {}})),
                delta(1, json!({"type": "input_json_delta", "partial_json": first})),
                delta(1, json!({"type": "input_json_delta", "partial_json": second})),
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 3}}),
                json!({"type": "message_stop"}),
            ]
        }
        Wire::Responses => {
            let done = |item| json!({"type": "response.output_item.done", "item": item});
            vec![
                done(json!({"type": "message", "content": [{"type": "output_text", "text": said}]})),
                done(json!({"type": "function_call", "call_id": "a", "name": "write", "arguments": arguments})),
                json!({"type": "response.completed", "response": {"usage": {"input_tokens": 7, "output_tokens": 3}}}),
            ]
        }
        Wire::Chat => {
            let delta = |delta| json!({"choices": [{"delta": delta}]});
            let usage = json!({"prompt_tokens": 7, "completion_tokens": 3});
            vec![
                delta(json!({"content": said})),
                delta(
                    json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "write", "arguments": first}}]}),
                ),
                delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": second}}]})),
                json!({"choices": [{"finish_reason": "tool_calls"}], "usage": usage}),
            ]
        }
    }
}

fn stream(events: &[Value], line_end: &str) -> Vec<u8> {
    let text: String = events.iter().map(|event| format!(": comment\nevent: any\ndata: {event}\n\n")).collect();
    text.replace('\n', line_end).into_bytes()
}

fn decode<'a>(wire: Wire, chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Reply, Fault> {
    let mut decoder = Decoder::new(format(wire).0.joiner());
    let whole = chunks.into_iter().find_map(|chunk| decoder.feed(chunk).transpose());
    format(wire).0.read(whole.unwrap_or_else(|| decoder.end())?, &mut Ids::default()).map(Reply::sealed)
}

/// A JSON pointer to every value inside `value`.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let inner: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, inner)| (key.clone(), inner)).collect(),
        Value::Array(list) => list.iter().enumerate().map(|(index, inner)| (index.to_string(), inner)).collect(),
        _ => Vec::new(),
    };
    let below = inner.into_iter().flat_map(|(key, inner)| pointers(inner, &format!("{prefix}/{key}")));
    below.chain([prefix.to_owned()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    #[test]
    fn a_stream_split_at_any_byte_gives_the_same_reply(
        said in "[aé😀][ a-z:\r\né😀\u{2028}]{0,12}[aé😀]",
        content in "(?s).{0,12}",
        line_end in prop::sample::select(&["\n", "\r\n", "\r"]),
    ) {
        for wire in WIRES {
            let bytes = stream(&events(wire, &said, &content), line_end);
            let reply = decode(wire, bytes.chunks(1)).unwrap();
            let call = Call { id: "a".to_owned(), name: "write".to_owned(), arguments: Ok(json!({"content": content})) };
            prop_assert_eq!((&reply.thought, &reply.calls, &reply.stop), (&said, &vec![call], &Stop::ToolUse));
            prop_assert_eq!((reply.usage.input_tokens, reply.usage.output_tokens), (7, 3));
            for at in 0..=bytes.len() {
                prop_assert_eq!(&decode(wire, [&bytes[..at], &bytes[at..]]).unwrap(), &reply);
            }
        }
    }
}

#[test]
fn a_stream_cut_at_any_byte_is_a_passing_fault() {
    for wire in WIRES {
        let bytes = stream(&events(wire, "é", "😀"), "\n");
        let needed = bytes.trim_ascii_end();
        assert!(decode(wire, [needed]).is_ok());
        for at in 0..needed.len() {
            assert_eq!(decode(wire, [&bytes[..at]]).unwrap_err().kind, Kind::Passing, "{wire:?} cut at {at}");
        }
    }
}

#[test]
fn pieces_of_reasoning_are_joined_block_by_block() {
    let words = |index, said| json!({"type": "reasoning.text", "index": index, "text": said});
    let signature = |index, mark| json!({"type": "reasoning.text", "index": index, "signature": mark});
    let whole = |index, said, mark| json!({"type": "reasoning.text", "index": index, "text": said, "signature": mark});
    let sealed = |data| json!({"type": "reasoning.encrypted", "index": 2, "data": data});
    let pieces = [
        words(0, "a"),
        words(1, "c"),
        words(0, "b"),
        signature(0, "A"),
        signature(1, "B"),
        words(1, "d"),
        sealed("x"),
        sealed("y"),
    ];
    let mut events = Vec::from(pieces.map(|piece| json!({"choices": [{"delta": {"reasoning_details": [piece]}}]})));
    let usage = json!({"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 5}});
    events.push(json!({"choices": [{"finish_reason": "stop"}], "usage": usage}));
    let reply = decode(Wire::Chat, [stream(&events, "\n").as_slice()]).unwrap();
    let joined = json!([whole(0, "ab", "A"), whole(1, "c", "B"), words(1, "d"), sealed("x"), sealed("y")]);
    assert_eq!((&reply.raw["reasoning_details"], reply.cost), (&joined, Some(5.25)));
}

#[test]
fn blank_text_is_not_sent_back_and_still_parts_two_blocks_of_reasoning() {
    let (thinking, blank) = (json!({"type": "thinking", "thinking": "Hm."}), json!({"type": "text", "text": " "}));
    let response = json!({"content": [blank, thinking, blank, thinking, blank]});
    let reply = format(Wire::Messages).0.read(response, &mut Ids::default()).unwrap();
    assert_eq!(reply.raw, json!([thinking, {"type": "text", "text": "(nothing)"}, thinking]));
    assert_eq!(reply.thought, "Hm.\n\nHm.");
}

#[test]
fn a_value_of_the_wrong_type_anywhere_gives_a_fault_or_a_turn_that_can_be_sent_back() {
    let options = Options {
        model: "any",
        max_output_tokens: None,
        output_cap: OutputCap::MaxTokens,
        effort: None,
        may_reason: true,
        output_schema: None,
        is_llama_server: false,
    };
    for wire in WIRES {
        let sound = Value::from(events(wire, "said", "content"));
        for pointer in pointers(&sound, "").into_iter().filter(|pointer| !pointer.is_empty()) {
            for wrong in [json!(null), json!(-1), json!(u64::MAX), json!("x"), json!([1]), json!({})] {
                let mut damaged = sound.clone();
                *damaged.pointer_mut(&pointer).unwrap() = wrong;
                let Ok(reply) = decode(wire, [stream(damaged.as_array().unwrap(), "\n").as_slice()]) else { continue };
                let ids: Vec<_> = reply.calls.iter().map(|call| format!("\"{}\"", call.id)).collect();
                let request = Request { system: "", tools: &[], messages: &[Message::Assistant(reply)] };
                let sent = format(wire).0.body(&request, &options).to_string();
                assert!(ids.iter().all(|id| id.len() > 2 && sent.contains(id)), "{pointer}: {sent}");
            }
        }
    }
}
