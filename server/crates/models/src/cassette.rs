//! Cassettes: responses of the Messages API, one JSON value after another. `Replay` plays one and `Recording` writes one.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use base::Usage;
use base::display::{count, one_line};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::calls::Ids;
use crate::model::{Model, ModelError, Notice, Reply, Request, without_keys};
use crate::wire::{Format, Messages};

const SIZE_LIMIT: u64 = 64 << 20;

pub struct Replay {
    path: PathBuf,
    length: usize,
    left: Mutex<VecDeque<Value>>,
    window: Option<u64>,
}

impl Replay {
    pub fn load(path: &Path, window: Option<u64>) -> Result<Self> {
        let replies = read(path).with_context(|| format!("cannot play the cassette {}", path.display()))?;
        Ok(Self { path: path.to_owned(), length: replies.len(), left: Mutex::new(replies.into()), window })
    }
}

fn read(path: &Path) -> Result<Vec<Value>> {
    let found = path.metadata().map_err(|error| anyhow!("{error}; check the path after `replay/`"))?;
    ensure!(found.is_file(), "it is not a file; check the path after `replay/`");
    ensure!(found.len() <= SIZE_LIMIT, "it is larger than 64 MiB, the limit for a cassette");
    parse(&std::fs::read(path)?)
}

fn parse(bytes: &[u8]) -> Result<Vec<Value>> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!damaged, "it is not UTF-8 text; save it as UTF-8");
    // Joining two files leaves a byte order mark between their values.
    let text = text.replace("\n\u{feff}", "\n").replace("}\u{feff}{", "}{");
    let mut replies = Vec::new();
    for value in serde_json::Deserializer::from_str(text.trim_end_matches('\x1a')).into_iter() {
        match value.map_err(|error| anyhow!("it is not valid JSON: {error}; mend it, or record it again"))? {
            Value::Array(several) => replies.extend(several),
            one => replies.push(one),
        }
    }
    for (number, reply) in (1..).zip(&replies) {
        ensure!(
            reply["content"].is_array() || reply["error"].is_object(),
            "value {number} has no `content` list; each value must be a response of the Messages API"
        );
    }
    Ok(replies)
}

#[async_trait]
impl Model for Replay {
    async fn reply(&self, request: &Request<'_>, _: &(dyn Fn(String) + Send + Sync)) -> Result<Reply, ModelError> {
        let path = self.path.display();
        let Some(next) = self.left.lock().pop_front() else {
            return Err(ModelError::Failed(match self.length {
                0 => format!("the cassette {path} holds no reply; record one with --record"),
                length => format!(
                    "the cassette {path} ran out after {}; add a reply, or record it again with --record",
                    count(length, "response")
                ),
            }));
        };
        Messages.read(next, &mut Ids::of(request.messages)).map(Reply::sealed).map_err(|fault| {
            let message = format!("the cassette {path} plays an error: {}", one_line(&fault.cause, 400));
            fault.into_error(message)
        })
    }

    async fn window(&self) -> Option<u64> {
        self.window
    }
}

/// A cassette that is being written.
pub struct Recording {
    path: PathBuf,
    /// Emptied at the first reply, so that a run which gets none leaves an earlier recording alone.
    file: Mutex<Option<File>>,
}

impl Recording {
    pub fn new(path: &Path) -> Result<Self> {
        let trial = OpenOptions::new().append(true).create(true).open(path);
        trial.map_err(|error| anyhow!("cannot record to {}: {error}; give --record another file", path.display()))?;
        Ok(Self { path: path.to_owned(), file: Mutex::default() })
    }

    /// The reply is paid for, so a full disk does not end the run.
    pub fn add(&self, reply: &Reply, keys: &[&str], notice: &Notice<'_>) {
        let text = without_keys(&format!("{:#}\n", as_response(reply)), keys);
        let written = match &mut *self.file.lock() {
            Some(file) => file.write_all(text.as_bytes()),
            none => File::create(&self.path).and_then(|file| none.insert(file).write_all(text.as_bytes())),
        };
        written.unwrap_or_else(|error| notice(format!("This reply is missing from {}: {error}", self.path.display())));
    }
}

fn as_response(reply: &Reply) -> Value {
    let thought = (!reply.thought.is_empty()).then(|| json!({"type": "text", "text": reply.thought}));
    let calls = reply.calls.iter().map(|call| {
        // Text in place of an object makes the call invalid again when it is played.
        let input = call.arguments.clone().unwrap_or_else(Value::String);
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
    });
    let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens } = reply.usage;
    json!({
        "type": "message",
        "role": "assistant",
        "content": thought.into_iter().chain(calls).collect::<Vec<_>>(),
        "stop_reason": reply.stop.as_ref(),
        "usage": {
            "input_tokens": input_tokens.saturating_sub(cache_read_tokens).saturating_sub(cache_write_tokens),
            "cache_read_input_tokens": cache_read_tokens,
            "cache_creation_input_tokens": cache_write_tokens,
            "output_tokens": output_tokens,
        },
    })
}
