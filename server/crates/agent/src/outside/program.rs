//! Finds an agent's program, and sets up what it may see and write.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base::config::{Agent, Settings};
use base::display::one_line;
use base::{Offer, RelPath, expand_home};
use system::{Command, find_program, sandbox_available};
use testbed::Launcher;

use super::connection::Connection;

/// Tells the hook and the MCP server that the user has given an agent to stay out of its work for us.
pub const INSIDE_A_RUN: &str = "TESTMEND_INSIDE_A_RUN";

pub struct Program {
    pub(super) agent: Agent,
    pub path: PathBuf,
}

impl Program {
    pub fn find(agent: Agent) -> Result<Self> {
        let path = locate(&agent).with_context(|| {
            let (title, program) = (&agent.title, one_line(&agent.command[0], 200));
            format!("cannot start {title}: `{program}` was not found; {}", how_to_install(&agent))
        })?;
        Ok(Self { agent, path })
    }

    pub(super) fn command(&self, launcher: &Launcher, withheld: &[RelPath]) -> Command {
        // The sandbox can allow only what exists, and an agent that has never run has no folder yet.
        let is_own = |path: &&PathBuf| path.extension().is_none() && path.to_string_lossy().contains(&self.agent.name);
        for folder in self.agent.state.iter().filter(is_own).filter(|_| self.agent.preset.package.is_some()) {
            _ = std::fs::create_dir_all(folder);
        }
        let command =
            launcher.agent(&self.path, &self.agent, withheld).args(&self.agent.command[1..]).env(INSIDE_A_RUN, "1");
        let given =
            self.agent.preset.env_in_sandbox.iter().filter(|_| launcher.settings.sandbox && sandbox_available());
        let unset = given.filter(|(name, _)| std::env::var_os(name).is_none());
        unset.fold(command, |command, (name, value)| command.env(name, value))
    }

    /// Starts it in an empty folder and opens a session, which shows whether it works. It is asked nothing.
    pub async fn try_out(&self, settings: &Settings) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let command = Command::new(&self.path).args(&self.agent.command[1..]).dir(folder.path());
        Connection::start(&self.agent, &command, settings)?.open_session(folder.path()).await.map(drop)
    }
}

/// A relative path would lead into the project, which must not choose the program.
fn locate(agent: &Agent) -> Option<PathBuf> {
    let program = expand_home(Path::new(&agent.command[0]));
    (program.is_absolute() || program.components().count() == 1).then(|| find_program(program))?
}

fn how_to_install(agent: &Agent) -> String {
    match agent.preset.package.as_ref().filter(|_| agent.command == agent.preset.command) {
        Some(package) => format!("install it with `npm install -g {package}`"),
        None => format!("put it on PATH, or give its whole path in `command` under [agents.{}]", agent.name),
    }
}

/// None if it is not installed. One that lacks only its adapter is offered, and says so.
pub fn offer(agent: &Agent) -> Option<Offer> {
    let mut destination = format!("Sends code wherever {} is signed in.", agent.title);
    if locate(agent).is_none() {
        find_program(agent.preset.usual_program.as_ref()?)?;
        destination += &format!(" It needs an adapter first: {}.", how_to_install(agent));
    }
    Some(Offer { model: format!("agent/{}", agent.name), destination })
}
