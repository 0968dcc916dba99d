//! Where a runner's processes run: in the shadow, confined to it, and without the user's keys.

use std::ffi::OsStr;
use std::path::Path;

use crate::config::Settings;
use crate::model;
use crate::process::Command;
use crate::workspace::{RelPath, Shadow};

/// Variables that hold paths, which could lead a child back to the original's code.
const PATH_VARIABLES: [&str; 6] = ["PATH", "PYTHONPATH", "NODE_PATH", "GOWORK", "LD_LIBRARY_PATH", "CLASSPATH"];

pub struct Stage {
    pub shadow: Shadow,
    pub settings: Settings,
}

impl Stage {
    /// A program that starts in a folder of the shadow. It has no time limit until it is given one.
    pub fn command(&self, program: impl AsRef<OsStr>, folder: &RelPath) -> Command {
        self.confine(Command::new(program), folder)
    }

    pub fn shell(&self, script: &str, folder: &RelPath) -> Command {
        self.confine(Command::shell(script), folder)
    }

    fn confine(&self, command: Command, folder: &RelPath) -> Command {
        let shadow = &self.shadow;
        let folder = folder.under(shadow.tree());
        let mut command = command.dir(&folder).memory_limit(self.settings.memory_limit_mb.saturating_mul(1 << 20));
        let keys = model::key_variables(&self.settings.models);
        for (name, value) in std::env::vars_os() {
            let text = name.to_string_lossy();
            let withheld =
                keys.iter().any(|key| *key == text) || text.starts_with("GIT_") || text.starts_with("TESTMEND_");
            if withheld && !self.settings.pass_env.iter().any(|passed| *passed == text) {
                command = command.without_env(&name);
            } else if PATH_VARIABLES.contains(&&*text)
                && let Ok(paths) = std::env::join_paths(std::env::split_paths(&value).map(|path| self.repoint(&path)))
            {
                command = command.env(&name, paths);
            }
        }
        command = command
            .env("PWD", &folder)
            .env("TMPDIR", shadow.tmp())
            .env("GIT_CEILING_DIRECTORIES", shadow.tree().parent().unwrap_or(shadow.tree()))
            .env("UV_NO_SYNC", "1")
            .env("NO_COLOR", "1");
        if self.settings.sandbox { command.confine(shadow.writable()).never_writable(shadow.root()) } else { command }
    }

    /// A folder that was left out of the shadow, such as a toolchain's, is still only in the project.
    fn repoint(&self, path: &Path) -> std::path::PathBuf {
        Some(self.shadow.repoint(path)).filter(|moved| moved.exists()).unwrap_or_else(|| path.to_owned())
    }
}
