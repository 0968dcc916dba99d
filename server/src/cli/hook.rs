//! `testmend hook`. An agent takes exit status 2 for an order to go on, so whatever happens, the status is 0.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use engine::permission::{Answer, Request};
use engine::{AgentCall, Event, Frontend, HookAnswer, Job, answer_hook, find_root, follow_links, is_inside_a_run};
use serde_json::{Value, json};

use super::arguments::Against;
use super::output::print;
use super::process::{current_folder, interruption};

/// The events at which an agent has a new request and has not begun on it.
const STARTS: [&str; 3] = ["UserPromptSubmit", "SessionStart", "BeforeAgent"];
const INPUT_WAIT: Duration = Duration::from_secs(10);

pub async fn run(against: Against) {
    let told = match answer(against).await.unwrap_or_else(|error| HookAnswer::unchecked(&format!("{error:#}"))) {
        HookAnswer::MayStop => return,
        HookAnswer::MayStopAlthough(why) => json!({"systemMessage": why}),
        HookAnswer::SendBack(reason) => json!({"decision": "block", "reason": reason}),
    };
    // If that fails, the agent has gone.
    _ = print(format!("{told}\n"));
}

async fn answer(against: Against) -> Result<HookAnswer> {
    let input = read_input().await?;
    let text = |key: &str| input[key].as_str().unwrap_or_default().to_owned();
    let folder = match text("cwd") {
        given if given.is_empty() => current_folder()?,
        given => follow_links(&std::path::absolute(given)?),
    };
    if is_inside_a_run(&folder) {
        return Ok(HookAnswer::MayStop);
    }
    anyhow::ensure!(folder.is_dir(), "the agent's folder, {}, does not exist", folder.display());
    // An agent that has moved into one package may have changed others.
    let project = std::env::var_os("CLAUDE_PROJECT_DIR").map(|it| follow_links(&PathBuf::from(it)));
    let project = project.filter(|it| folder.starts_with(it) && it.starts_with(find_root(&folder, &folder)));
    let call = AgentCall {
        session: text("session_id"),
        is_start: STARTS.contains(&&*text("hook_event_name")),
        was_sent_back: input["stop_hook_active"] == true,
        last_message: text("last_assistant_message"),
    };
    let job = Job { overrides: against.overrides(), ..Job::new(project.unwrap_or(folder), []) };
    let (cancel, work) = (interruption()?, answer_hook(job, against.base.as_deref(), &call, Arc::new(Silent)));
    cancel.run_until_cancelled(work).await.unwrap_or(Ok(HookAnswer::MayStop))
}

/// One JSON value, since an agent may leave the pipe open after it.
async fn read_input() -> Result<Value> {
    if std::io::stdin().is_terminal() {
        return Ok(Value::Null);
    }
    let (sender, read) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        sender.send(serde_json::Deserializer::from_reader(std::io::stdin().lock()).into_iter().next())
    });
    let first = tokio::time::timeout(INPUT_WAIT, read).await.ok().and_then(Result::ok).flatten();
    first.unwrap_or(Ok(Value::Null)).context("standard input is not the JSON that an agent gives its stop hook")
}

struct Silent;

#[async_trait]
impl Frontend for Silent {
    fn event(&self, _: &Event) {}

    async fn permit(&self, _: &Request) -> Answer {
        Answer::NobodyToAsk
    }
}
