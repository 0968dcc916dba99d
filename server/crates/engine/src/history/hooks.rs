//! Runs the user's hooks, one at a time in the order of the events, beside the run.

use std::sync::Arc;
use std::time::Duration;

use base::config::{self, key_variables};
use base::display::{clip, one_line};
use base::{Event, Frontend, Task};
use serde_json::{Value, json};
use system::Command;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Hooks {
    run: String,
    commands: config::Hooks,
    queue: mpsc::UnboundedSender<(&'static str, Command)>,
    worker: JoinHandle<()>,
}

impl Hooks {
    /// A hook that fails is told to `frontend` as a notice.
    pub fn start(task: &Task, frontend: Arc<dyn Frontend>) -> Self {
        let (settings, root) = (&task.config.settings, task.root.clone());
        let mut withheld = key_variables(&settings.models);
        withheld.retain(|name| !settings.pass_env.contains(name));
        let (queue, mut queued) = mpsc::unbounded_channel::<(&str, Command)>();
        let worker = tokio::spawn(async move {
            while let Some((name, command)) = queued.recv().await {
                let command = withheld.iter().fold(command, Command::without_env).dir(&root).timeout(TIMEOUT);
                let trouble = match command.run().await {
                    Ok(finished) if finished.success() => continue,
                    Ok(finished) => format!("{}. {}", finished.exit, one_line(&clip(&finished.stderr, 300), 400)),
                    Err(error) => format!("could not be started: {error:#}"),
                };
                frontend.event(&Event::Notice { text: format!("the {name} hook {trouble}") });
            }
        });
        Self { run: task.run.clone(), commands: settings.hooks.clone(), queue, worker }
    }

    pub fn send(&self, event: &Event) {
        let (name, command) = match event {
            Event::AgentStart { .. } => ("agent_start", &self.commands.agent_start),
            Event::ThinkEnd { .. } => ("think_end", &self.commands.think_end),
            Event::ToolStart { .. } => ("tool_start", &self.commands.tool_start),
            Event::ToolEnd { .. } => ("tool_end", &self.commands.tool_end),
            Event::AgentEnd { .. } => ("agent_end", &self.commands.agent_end),
            _ => return,
        };
        let Some(command) = command else { return };
        let mut input: Value = if let Event::AgentEnd { report } = event { json!(report) } else { json!(event) };
        (input["event"], input["run"]) = (name.into(), self.run.as_str().into());
        let _ = self.queue.send((name, Command::shell(command).input(format!("{input}\n"))));
    }

    /// The handle is done when every hook is.
    pub fn finish(self, last: &Event) -> JoinHandle<()> {
        self.send(last);
        self.worker
    }
}
