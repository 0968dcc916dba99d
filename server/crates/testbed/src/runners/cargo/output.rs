//! Splits what one `cargo test` prints among the test binaries that it starts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use regex::regex;
use serde::Deserialize;
use system::Exit;

use super::libtest::Log;
use super::package::{Target, Unit};
use crate::runners::clock::Clock;

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: Target,
    executable: Option<PathBuf>,
}

/// A unit, by its package's manifest and its flag.
type Key = (PathBuf, String);

#[derive(Default)]
pub struct Output {
    tree: PathBuf,
    /// All that came before the first binary.
    pub build: Log,
    sections: Vec<(Key, Log)>,
    /// By the name that cargo announces them with.
    known: HashMap<String, Key>,
    executables: Vec<(Key, PathBuf)>,
}

impl Output {
    /// `tree` tells the project's crates from dependencies of the same name.
    pub fn new(tree: &Path) -> Self {
        Self { tree: tree.to_owned(), ..Self::default() }
    }

    pub fn read(&mut self, line: &str, clock: &Clock) {
        let started = regex!(r"^ +(?:Running .*[/\\]([^/\\]+)\)|Doc-tests (\S+))$");
        if line.starts_with(r#"{"reason":"#) && self.sections.is_empty() {
            let Ok(Artifact { manifest_path, target, executable }) = serde_json::from_str(line) else { return };
            if target.flag() == "--lib" && manifest_path.starts_with(&self.tree) {
                self.known.insert(target.name.replace('-', "_"), (manifest_path.clone(), "--doc".to_owned()));
            }
            let name = executable.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
            let key = (manifest_path, target.flag());
            self.known.extend(name.map(|name| (format!("/{name}"), key.clone())));
            self.executables.extend(executable.map(|file| (key, file)));
            return;
        }
        let name = started.captures(line).map(|found| match found.get(1) {
            Some(binary) => format!("/{}", binary.as_str()),
            None => found[2].replace('-', "_"),
        });
        self.sections.extend(name.and_then(|name| self.known.get(&name)).map(|key| (key.clone(), Log::default())));
        self.sections.last_mut().map_or(&mut self.build, |(_, log)| log).read(line, clock);
    }

    pub fn executable(&self, unit: &Unit) -> Option<&Path> {
        let is_its = |(manifest, flag): &Key| *manifest == unit.manifest && *flag == unit.flag;
        self.executables.iter().find(|(key, _)| is_its(key)).map(|(_, file)| file.as_path())
    }

    pub fn executables(&self) -> Vec<PathBuf> {
        self.executables.iter().map(|(_, file)| file.clone()).collect()
    }

    pub fn text(&self) -> String {
        [&self.build].into_iter().chain(self.sections.iter().map(|(_, log)| log)).map(|log| log.text.as_str()).collect()
    }

    /// What a unit printed, and how it ended, given how cargo did. None if it was not started.
    pub fn of(&self, unit: &Unit, exit: Exit) -> Option<(&Log, Exit)> {
        let at =
            self.sections.iter().position(|((manifest, flag), _)| *manifest == unit.manifest && *flag == unit.flag)?;
        let log = &self.sections[at].1;
        let was_stopped = at + 1 == self.sections.len() && !matches!(exit, Exit::Code(_));
        Some((log, if was_stopped || log.has_failed { exit } else { Exit::Code(0) }))
    }
}
