//! Server-sent events, from bytes split anywhere to the response that they add up to.

use base::display::one_line;
use serde_json::Value;

use super::Joiner;
use crate::fault::{Fault, Kind};

pub struct Decoder {
    joiner: Box<dyn Joiner>,
    line: Vec<u8>,
    after_carriage_return: bool,
    data: String,
    /// Events so far, not counting those that only keep the connection alive.
    pub events: usize,
}

impl Decoder {
    pub fn new(joiner: Box<dyn Joiner>) -> Self {
        Self { joiner, line: Vec::new(), after_carriage_return: false, data: String::new(), events: 0 }
    }

    /// Returns the response once it is whole.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Option<Value>, Fault> {
        for &byte in bytes {
            let ends_crlf = std::mem::replace(&mut self.after_carriage_return, byte == b'\r') && byte == b'\n';
            if byte != b'\r' && byte != b'\n' {
                self.line.push(byte);
            } else if !ends_crlf && let Some(response) = self.end_line()? {
                return Ok(Some(response));
            }
        }
        Ok(None)
    }

    /// The connection has closed, perhaps without the line ends after the last event.
    pub fn end(mut self) -> Result<Value, Fault> {
        let response = self.feed(b"\n\n\n")?.or_else(|| self.joiner.end(false));
        response.ok_or_else(ended_early)
    }

    fn end_line(&mut self) -> Result<Option<Value>, Fault> {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        if line.is_empty() {
            return self.end_event();
        }
        match line.trim_start_matches('\u{feff}').split_once(':') {
            Some(("data", data)) => {
                // Some servers leave out the blank line between events.
                let is_whole = self.data.ends_with("}\n") && serde_json::from_str::<Value>(&self.data).is_ok();
                let response = if is_whole { self.end_event()? } else { None };
                self.data.extend([data.trim(), "\n"]);
                Ok(response)
            }
            // Older builds of llama-server report an error in a field of this name.
            Some(("error", error)) => {
                Err(Fault::reported(None, &serde_json::from_str(error).unwrap_or_else(|_| error.into())))
            }
            _ => Ok(None),
        }
    }

    fn end_event(&mut self) -> Result<Option<Value>, Fault> {
        let data = std::mem::take(&mut self.data);
        match (data.trim(), serde_json::from_str(&data)) {
            ("", _) => Ok(None),
            ("[DONE]", _) => self.joiner.end(true).map(Some).ok_or_else(ended_early),
            (_, Ok(Value::Object(event))) => {
                self.events += usize::from(event.get("type").is_none_or(|kind| kind != "ping"));
                self.joiner.take(event)
            }
            (_, Ok(list)) if !list[0]["error"].is_null() => Err(Fault::reported(None, &list)),
            (_, Ok(_)) => Ok(None),
            (data, Err(_)) => Err(Fault::new(Kind::Passing, format!("the stream broke at: {}", one_line(data, 80)))),
        }
    }
}

fn ended_early() -> Fault {
    Fault::new(Kind::Passing, "the stream ended before the reply did")
}
