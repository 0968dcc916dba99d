//! JSON-RPC with an agent's process, one message a line. Every way in which it can fail gives the remedy.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use base::config::{Agent, Seconds, Settings};
use base::display::{one_line, strip_colours};
use base::{Ending, NextStep, Stop};
use regex::regex;
use serde_json::{Value, json};
use system::{Child, Command};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

const PROTOCOL_VERSION: u64 = 1;
const NEEDS_SIGN_IN: i64 = -32000;
const NO_SUCH_METHOD: i64 = -32601;

const LONGEST_MESSAGE: u64 = 64 << 20;
const KEPT_OF_ERRORS: usize = 4000;
const USUAL_SILENCE: f64 = 300.0;
const LAST_WORDS_WAIT: Duration = Duration::from_secs(2);

pub struct Connection<'a> {
    agent: &'a Agent,
    pub child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    errors: JoinHandle<String>,
    silence: Duration,
    /// The id of our latest request.
    asked: u64,
}

pub enum Incoming {
    Answer(Value),
    Update(Value),
    Question { id: Value, params: Value },
}

impl<'a> Connection<'a> {
    pub fn start(agent: &'a Agent, command: &Command, settings: &Settings) -> Result<Self> {
        let mut child = command.spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.context("the agent's streams are not connected")?;
        let silence = settings.models.stall_timeout.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_SILENCE);
        let (output, errors) = (BufReader::new(output), tokio::spawn(end_of(errors)));
        Ok(Self { agent, child, input, output, errors, silence: Seconds(silence).duration(), asked: 0 })
    }

    /// Returns the session's id. The agent is offered no files and no terminal: it uses its own.
    pub async fn open_session(&mut self, folder: &Path) -> Result<Value> {
        let client = json!({"name": "testmend", "version": env!("CARGO_PKG_VERSION")});
        let abilities = json!({"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false});
        let hello = json!({"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": abilities, "clientInfo": client});
        let version = self.call("initialize", hello).await?["protocolVersion"].clone();
        ensure!(
            version == PROTOCOL_VERSION,
            self.failure(&format!(
                "speaks version {} of the Agent Client Protocol, and testmend speaks {PROTOCOL_VERSION}; update the older of the two",
                one_line(&version.to_string(), 20)
            ))
        );
        let opened = self.call("session/new", json!({"cwd": folder.to_string_lossy(), "mcpServers": []})).await?;
        Ok(opened["sessionId"].clone())
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.ask(method, params).await?;
        loop {
            match self.next(Duration::ZERO).await? {
                Incoming::Answer(result) => return Ok(result),
                Incoming::Question { id, .. } => self.answer(id, json!({"outcome": {"outcome": "cancelled"}})).await?,
                Incoming::Update(_) => {}
            }
        }
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Result<()> {
        self.asked += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.asked, "method": method, "params": params})).await
    }

    pub async fn answer(&mut self, id: Value, result: Value) -> Result<()> {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result})).await
    }

    async fn send(&mut self, message: Value) -> Result<()> {
        match timeout(self.silence, self.input.write_all(format!("{message}\n").as_bytes())).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) => Err(self.ended().await),
            Err(_) => Err(self.silent(self.silence)),
        }
    }

    /// The next message that concerns us. `grace` is how much longer than usual the agent may be silent.
    pub async fn next(&mut self, grace: Duration) -> Result<Incoming> {
        let deadline = Instant::now() + self.silence + grace;
        loop {
            let mut line = Vec::new();
            match timeout_at(deadline, (&mut self.output).take(LONGEST_MESSAGE).read_until(b'\n', &mut line)).await {
                Ok(Ok(1..)) if Instant::now() < deadline => {}
                Ok(Ok(0) | Err(_)) => return Err(self.ended().await),
                _ => return Err(self.silent(self.silence + grace)),
            }
            // Agents and their wrappers print banners between the messages.
            let message: Value = serde_json::from_slice(&line).unwrap_or_default();
            let (id, params) = (message["id"].clone(), message["params"].clone());
            match message["method"].as_str() {
                Some("session/update") => return Ok(Incoming::Update(params["update"].clone())),
                Some("session/request_permission") => return Ok(Incoming::Question { id, params }),
                Some(_) if !id.is_null() => {
                    let error = json!({"code": NO_SUCH_METHOD, "message": "testmend does not offer this method"});
                    self.send(json!({"jsonrpc": "2.0", "id": id, "error": error})).await?;
                }
                None if id == self.asked && message["error"].is_null() => {
                    return Ok(Incoming::Answer(message["result"].clone()));
                }
                None if id == self.asked => return Err(self.refused(&message["error"])),
                _ => {}
            }
        }
    }

    /// Some agents tell of a refused key in an ordinary answer.
    pub fn check_sign_in(&self, answer: &str) -> Result<()> {
        let error = regex!(r"(?m)(?:^|\.)Error: (.+)").captures(answer).map(|found| one_line(&found[1], 400));
        error.filter(|cause| tells_of_sign_in(cause)).map_or(Ok(()), |cause| Err(self.signed_out(&cause)))
    }

    fn refused(&self, error: &Value) -> Error {
        let data = &error["data"];
        let texts = [&error["message"], data, &data["message"], &data["details"]].map(Value::as_str);
        let cause = one_line(&texts.into_iter().flatten().collect::<Vec<_>>().join(": "), 400);
        match error["code"] == NEEDS_SIGN_IN || tells_of_sign_in(&cause) {
            true => self.signed_out(&cause),
            false => self.failure(&format!("failed ({cause}); {}", self.how_to_check())),
        }
    }

    async fn ended(&mut self) -> Error {
        let exit = timeout(LAST_WORDS_WAIT, self.child.wait()).await.ok().and_then(Result::ok);
        self.child.end();
        let said = timeout(LAST_WORDS_WAIT, &mut self.errors).await.ok().and_then(Result::ok).unwrap_or_default();
        // Node prints a stack and its version after the error.
        let is_telling = |line: &&str| !regex!(r"^\s*($|at |[\]}]|Node\.js v)").is_match(line);
        let last: Vec<&str> = said.lines().rev().filter(is_telling).take(3).collect();
        let last = one_line(&last.into_iter().rev().collect::<Vec<_>>().join(" "), 400);
        let how = exit.map_or("closed its output".to_owned(), |exit| exit.to_string());
        match last.as_str() {
            cause if tells_of_sign_in(cause) => self.signed_out(cause),
            "" => self.failure(&format!("stopped before it had finished ({how}); {}", self.how_to_check())),
            cause => self.failure(&format!("stopped before it had finished ({how}: {cause}); {}", self.how_to_check())),
        }
    }

    fn signed_out(&self, cause: &str) -> Error {
        let remedy = self.agent.preset.sign_in.as_deref().unwrap_or("run it in a terminal, and sign in");
        self.failure(&format!("is not signed in, or its key is refused ({}); {remedy}", cause.trim_end_matches('.')))
    }

    fn silent(&self, limit: Duration) -> Error {
        let seconds = limit.as_secs_f64();
        self.failure(&format!(
            "said nothing for {seconds} s and was ended; raise `stall_timeout`, or {}",
            self.how_to_check()
        ))
    }

    fn how_to_check(&self) -> String {
        let program = self.agent.preset.usual_program.as_ref().unwrap_or(&self.agent.command[0]);
        format!("check that `{}` works in a terminal and is up to date", one_line(program, 100))
    }

    fn failure(&self, predicate: &str) -> Error {
        Stop::new(Ending::Error, format!("{} {predicate}", self.agent.title)).then([NextStep::CheckModel]).into()
    }
}

fn tells_of_sign_in(cause: &str) -> bool {
    regex!(r"(?i)\b401\b|authenticat|unauthori[sz]ed|api.?key|\blog ?in\b|logged in|\bsign(ed)?.in\b").is_match(cause)
}

/// Reads all of it, so that the agent never blocks on it.
async fn end_of(mut stream: ChildStderr) -> String {
    let mut kept = Vec::new();
    while stream.read_buf(&mut kept).await.is_ok_and(|size| size > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_OF_ERRORS));
        kept.reserve(KEPT_OF_ERRORS);
    }
    strip_colours(&String::from_utf8_lossy(&kept)).to_string()
}
