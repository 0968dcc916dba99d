//! Gets our code into whichever runner a script starts: a `node` on PATH that loads `preload.cjs` first.
//! Windows starts no script as a program, so there `NODE_OPTIONS` loads it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base::System;
use base::display::quote;
use include_dir::{Dir, include_dir};
use serde::Serialize;
use system::files::write_new;
use system::{Command, find_program};

use super::steps::Plan;
use crate::runners::hits::Probe;

static HOOKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/runners/node/hooks");
pub const EVENTS: &str = "events";

/// What the hooks are to do.
#[derive(Default, Serialize)]
pub struct Order {
    /// More arguments for the runner.
    pub arguments: Vec<String>,
    pub trial: Option<Trial>,
    /// For `cmd_steps.cjs`.
    pub scripts: Plan,
    /// What the variables that we have set held before, for the runner to put back.
    restore: BTreeMap<&'static str, Option<String>>,
}

#[derive(Clone, Default, Serialize)]
pub struct Trial {
    /// Of the files that the command would run, those in these paths do.
    pub paths: Vec<PathBuf>,
    pub skip: Vec<PathBuf>,
    /// The test files in those paths, for `node --test`, which cannot narrow its own search. None for all.
    pub files: Option<Vec<PathBuf>>,
    /// A pattern for the names of the tests.
    pub names: Option<String>,
    /// The tests are only named. `node --test` cannot do that, and runs them.
    pub lists: bool,
    pub updates_snapshots: bool,
    pub tracing: Option<Tracing>,
}

/// Lines are recorded, or with a probe the values at one.
#[derive(Clone, Serialize)]
pub struct Tracing {
    pub tree: PathBuf,
    /// A pattern for the tests whose lines matter most.
    pub targets: String,
    pub probe: Option<Probe<PathBuf>>,
}

impl Order {
    /// Sets a variable for the package manager. The tests do not see it.
    pub fn set(&mut self, command: Command, name: &'static str, value: impl AsRef<std::ffi::OsStr>) -> Command {
        self.restore.insert(name, command.var(name).map(|value| value.to_string_lossy().into_owned()));
        command.env(name, value)
    }

    /// Writes the hooks into `folder`, and puts them in the command's way.
    pub fn install(mut self, command: Command, node: &Path, folder: &Path) -> Result<Command> {
        HOOKS.extract(folder)?;
        let command = match System::OWN {
            System::Windows => self.preload_by_variable(command, folder),
            _ => Self::preload_by_shim(command, node, folder)?,
        };
        fs::write(folder.join("order.json"), serde_json::to_vec(&self)?)?;
        Ok(command)
    }

    fn preload_by_variable(&mut self, command: Command, folder: &Path) -> Command {
        let own = command.var("NODE_OPTIONS").unwrap_or_default();
        // Node takes a backslash in quotes for an escape.
        let preload = folder.join("preload.cjs").to_string_lossy().replace('\\', "/");
        self.set(command, "NODE_OPTIONS", format!("{} --require \"{preload}\"", own.display()))
    }

    fn preload_by_shim(command: Command, node: &Path, folder: &Path) -> Result<Command> {
        fs::create_dir_all(folder.join("bin"))?;
        let [node, preload] = [node, &folder.join("preload.cjs")].map(|path| quote(&path.to_string_lossy()));
        // Under `--test` or `--watch`, node would start its runner before the preload could add a reporter.
        let shim = format!(
            "#!/bin/sh\nfor word do\n  shift\n  case $word in --test) word=--no_test ;; --watch) word=--no_watch ;; esac\n  \
             set -- \"$@\" \"$word\"\ndone\nexec {node} --require {preload} \"$@\"\n"
        );
        write_new(&folder.join("bin/node"), shim.as_bytes(), true)?;
        Ok(command.prepend_path(folder.join("bin")))
    }
}

/// Keeps any JavaScript runner that a command starts from watching, stopping early or rewriting snapshots.
pub fn without_watching(command: Command, folder: &Path) -> Result<Command> {
    match find_program("node") {
        Some(node) => Order::default().install(command, &node, folder),
        None => Ok(command),
    }
}
