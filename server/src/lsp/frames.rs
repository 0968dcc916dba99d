//! The filter between standard input and tower-lsp, which stops for good at the first frame that it cannot parse.
//!
//! Only well-formed messages pass. Anything else becomes a [`MALFORMED`] request, so that the refusal reaches the
//! client through the server's one writer.

use regex::{Captures, regex};
use serde_json::{Value, json};
use tokio::io::{self, AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tower_lsp::jsonrpc::{self, ErrorCode, Id, Request, Response};

use super::lenient;

/// The method whose parameters are the JSON-RPC error to answer with.
pub const MALFORMED: &str = "testmend/malformed";

const MESSAGE_LIMIT_MB: u64 = 64;
const HEADER_LINE_LIMIT: u64 = 8 * 1024;

/// Forwards messages until `exit` or the end of input. Returns whether the client asked for `shutdown` before that.
///
/// Before `initialize` the server takes no request, so a refusal then goes straight to the `client`.
pub async fn forward(
    mut input: impl AsyncBufRead + Unpin,
    mut server: impl AsyncWrite + Unpin,
    mut client: impl AsyncWrite + Unpin,
) -> bool {
    let (mut initialized, mut shut_down) = (false, false);
    while let Ok(frame) = read_frame(&mut input).await {
        let message = match frame.and_then(|body| parse(&body)).map_err(Refusal::explain) {
            Ok(message) => message,
            Err((id, error)) if initialized => json!(Request::build(MALFORMED).id(id).params(json!(error)).finish()),
            Err((id, error)) => {
                write_frame(&mut client, &json!(Response::from_error(id, error))).await.ok();
                continue;
            }
        };
        match message["method"].as_str() {
            Some("initialize") => initialized = true,
            Some("shutdown") => shut_down = true,
            Some("exit") => break,
            _ => {}
        }
        if write_frame(&mut server, &message).await.is_err() {
            break;
        }
        // tower-lsp lets an answer overtake the notifications before it, so let it handle each message first.
        tokio::task::yield_now().await;
    }
    shut_down
}

async fn write_frame(output: &mut (impl AsyncWrite + Unpin), message: &Value) -> io::Result<()> {
    let body = message.to_string();
    output.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    output.flush().await
}

struct Refusal {
    id: Id,
    code: ErrorCode,
    cause: String,
}

impl Refusal {
    fn unreadable(cause: impl Into<String>) -> Self {
        Self { id: Id::Null, code: ErrorCode::ParseError, cause: cause.into() }
    }

    fn explain(self) -> (Id, jsonrpc::Error) {
        let message = format!(
            "Skipped a malformed LSP message: {}. If it was an edit, close and reopen the file; \
             if it happens again, check the editor's LSP log.",
            self.cause
        );
        eprintln!("testmend: {message}");
        (self.id, jsonrpc::Error { code: self.code, message: message.into(), data: None })
    }
}

/// Reads one frame's body. The end of input is an I/O error.
async fn read_frame(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Result<Vec<u8>, Refusal>> {
    let Some(length) = read_length(input).await? else {
        return Ok(Err(Refusal::unreadable("it has no valid Content-Length header")));
    };
    let mut body = input.take(length);
    if length > MESSAGE_LIMIT_MB << 20 {
        let refusal = Refusal::unreadable(format!("its {length} bytes are over the limit of {MESSAGE_LIMIT_MB} MB"));
        // Waiting for the announced bytes would never end if the length is wrong; the next header is found anyway.
        return Ok(Err(refusal));
    }
    let mut bytes = Vec::new();
    body.read_to_end(&mut bytes).await?;
    if body.limit() > 0 {
        eprintln!("testmend: the input ended in the middle of an LSP message; check the editor's LSP log.");
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(Ok(bytes))
}

/// Reads up to the blank line that ends a header. The length may follow the remains of a broken frame on its line.
async fn read_length(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<u64>> {
    let (mut length, mut started, mut line) = (None, false, Vec::new());
    loop {
        if input.take(HEADER_LINE_LIMIT).read_until(b'\n', &mut line).await? == 0 {
            if started {
                eprintln!("testmend: the input ended with no valid Content-Length header; run `lsp` from an editor.");
            }
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if !line.ends_with(b"\n") {
            started = true;
            line.drain(..line.len().saturating_sub(64));
            continue;
        }
        let text = String::from_utf8_lossy(&line).to_ascii_lowercase();
        if let Some((_, value)) = text.rsplit_once("content-length:") {
            length = value.trim().parse().ok();
        } else if text.trim().is_empty() && started {
            return Ok(length);
        }
        started |= !text.trim().is_empty();
        line.clear();
    }
}

/// Turns a body into a message in the one shape that tower-lsp accepts.
fn parse(body: &[u8]) -> Result<Value, Refusal> {
    let text = String::from_utf8_lossy(body);
    let message: Value = serde_json::from_str(&text)
        .or_else(|_| serde_json::from_str(&replace_lone_surrogates(&text)))
        .map_err(|error| Refusal::unreadable(format!("it is not valid JSON ({error})")))?;
    let invalid = |id, cause: &str| Refusal { id, code: ErrorCode::InvalidRequest, cause: cause.to_owned() };
    let Value::Object(mut fields) = message else { return Err(invalid(Id::Null, "it is not a JSON object")) };
    let id: Option<Id> = fields
        .remove("id")
        .map(serde_json::from_value)
        .transpose()
        .map_err(|_| invalid(Id::Null, "its id is neither an integer nor a string"))?;
    fields.retain(|_, value| !value.is_null());

    match (fields.remove("method"), id) {
        (Some(Value::String(method)), id) => {
            let mut request = json!({"jsonrpc": "2.0", "method": method});
            if let Some(id) = id {
                request["id"] = json!(id);
            }
            if let Some(mut params) = fields.remove("params").filter(|_| method != "shutdown") {
                lenient::mend(&method, &mut params);
                request["params"] = params;
            }
            Ok(request)
        }
        (None, Some(id)) => Ok(json!(match fields.get("error") {
            Some(error) => Response::from_error(id, jsonrpc::Error::invalid_params(error["message"].to_string())),
            None => Response::from_ok(id, fields.remove("result").unwrap_or_default()),
        })),
        (_, id) => Err(invalid(id.unwrap_or_default(), "it names no method")),
    }
}

/// Editors with UTF-16 buffers send half of a surrogate pair when an edit splits one. U+FFFD has the same width.
fn replace_lone_surrogates(json: &str) -> String {
    let escape = regex!(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})");
    let mend = |found: &Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() };
    escape.replace_all(json, mend).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(body: &str) -> String {
        format!("Content-Length: {}\r\n\r\n{body}", body.len())
    }

    fn filter(input: &[u8], chunk: usize) -> Vec<Value> {
        let mut output = Vec::new();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(forward(io::BufReader::with_capacity(chunk, input), &mut output, io::sink()));
        let output = String::from_utf8(output).unwrap();
        let bodies = output.split("\r\n\r\n").skip(1);
        bodies.map(|rest| serde_json::Deserializer::from_str(rest).into_iter().next().unwrap().unwrap()).collect()
    }

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let message = filter(frame(r#"{"method":"m","params":["\ud83d \ud83d\ude00 \\ud83d \ude00"]}"#).as_bytes(), 64);
        assert_eq!(message[0]["params"][0], "\u{fffd} 😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn an_answer_with_both_result_and_error_is_an_error() {
        let message = filter(frame(r#"{"id":1,"result":null,"error":{"message":"no","x":1}}"#).as_bytes(), 64);
        assert!(serde_json::from_value::<Response>(message[0].clone()).unwrap().is_error());
    }

    proptest! {
        #[test]
        fn a_message_after_noise_arrives_however_it_is_split(noise: Vec<u8>, framed: bool, chunk in 1..40usize) {
            let mut input = if framed { format!("Content-Length: {}\r\n\r\n", noise.len()).into_bytes() } else { vec![] };
            input.extend(noise);
            input.extend(frame(r#"{"method":"é"}"#).bytes());
            prop_assert_eq!(filter(&input, chunk).pop(), Some(json!({"jsonrpc": "2.0", "method": "é"})));
        }
    }
}
