//! The venv: an environment with the user's libraries in which the project's name means the shadow.
//!
//! `make_venv.py` builds it. It is kept until the user's environment changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base::RelPath;
use base::display::one_line;
use serde::{Deserialize, Serialize};
use system::files::{link_or_copy, remove};
use system::{Command, sandbox_available};
use xxhash_rust::xxh3::xxh3_64;

use super::interpreter::python_in;
use crate::launcher::Launcher;

const BUILD_TIMEOUT: Duration = Duration::from_secs(120);

pub struct ShadowVenv {
    folder: PathBuf,
    pub facts: Facts,
}

#[derive(Serialize, Deserialize)]
pub struct Facts {
    /// The user's interpreter. It is not the program that we started if that was a version manager's shim.
    pub executable: PathBuf,
    /// Its environment.
    prefix: PathBuf,
    /// What activating that environment would put on `PATH`, and the venv does not hold.
    programs: Vec<PathBuf>,
    pub version: String,
    pub has_pytest: bool,
    pub has_pytest_django: bool,
    pub watched: Vec<PathBuf>,
    #[serde(default)]
    fingerprint: u64,
}

impl ShadowVenv {
    pub async fn open(launcher: &Launcher, home: &RelPath, python: &Path, driver: &Path) -> Result<Self> {
        let key = xxh3_64(format!("{} {home}", python.display()).as_bytes());
        let folder = launcher.shadow.env().join(format!("python-{:08x}", key as u32));
        let record = folder.join("venv.json");
        let kept = fs::read(&record).ok().and_then(|bytes| serde_json::from_slice::<Facts>(&bytes).ok());
        // What a shim starts depends on files and variables that only its version manager knows. The control comes
        // after a run in the venv, which may still be in use.
        let is_current = |kept: &Facts| {
            launcher.is_control() || (kept.executable == python && kept.fingerprint == fingerprint(kept, driver))
        };
        let facts = match kept.filter(is_current) {
            Some(facts) => facts,
            None => {
                let mut facts = build(launcher, home, python, driver, &folder).await?;
                facts.fingerprint = fingerprint(&facts, driver);
                fs::write(&record, serde_json::to_vec(&facts)?)?;
                facts
            }
        };
        let venv = Self { folder, facts };
        if !launcher.is_control() {
            venv.stand_in_for_project_venv(launcher)?;
        }
        Ok(venv)
    }

    /// The control runs in the user's own environment.
    pub fn python(&self, launcher: &Launcher) -> PathBuf {
        if launcher.is_control() { self.facts.executable.clone() } else { python_in(&self.folder) }
    }

    pub fn activate(&self, launcher: &Launcher, mut command: Command) -> Command {
        command = self.facts.programs.iter().fold(command, Command::prepend_path);
        if !(launcher.settings.sandbox && sandbox_available()) || launcher.is_read_only() {
            // The borrowed libraries are the user's. The driver keeps its own bytecode elsewhere.
            command = command.env("PYTHONDONTWRITEBYTECODE", "1");
        }
        let python = self.python(launcher);
        for name in ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"] {
            // uv would otherwise make or change an environment of its own choice.
            if !launcher.is_control() && (command.var(name).is_some() || command.var("UV_NO_SYNC").is_some()) {
                command = command.env(name, &self.folder);
            }
        }
        // The user's environment may lie in a folder that tests can write to, as Poetry's does.
        let users = Some(&self.facts.prefix).filter(|it| it.join("pyvenv.cfg").exists());
        command = users.filter(|_| !launcher.is_control()).into_iter().fold(command, Command::never_writable);
        command
            .prepend_path(python.parent().unwrap_or(&python))
            .without_env("PYTHONPYCACHEPREFIX")
            .without_env("PYTHONINSPECT")
    }

    /// So that `.venv/bin/ruff` works in a `check`, a test or a shell command.
    fn stand_in_for_project_venv(&self, launcher: &Launcher) -> Result<()> {
        let shadow = &launcher.shadow;
        let prefix = RelPath::of(shadow.root(), &self.facts.prefix);
        let Some(place) = prefix.filter(|prefix| shadow.left_out().contains(prefix)) else { return Ok(()) };
        let place = place.under(shadow.tree());
        if place.read_link().ok().as_ref() != Some(&self.folder) {
            let made = remove(&place).and_then(|()| link_or_copy(&self.folder, &place));
            made.with_context(|| format!("could not create {}", place.display()))?;
        }
        Ok(())
    }
}

async fn build(launcher: &Launcher, home: &RelPath, python: &Path, driver: &Path, folder: &Path) -> Result<Facts> {
    let shadow = &launcher.shadow;
    remove(folder).ok();
    let finished = launcher
        .command(python, home)
        // A version manager chooses by the folder, and may read files above the project.
        .dir(home.under(shadow.root()))
        .arg("-B")
        .arg(driver.join("make_venv.py"))
        .args([folder, shadow.root(), shadow.tree(), Path::new(home.as_str())])
        .timeout(BUILD_TIMEOUT)
        .run()
        .await?;
    if let Some(facts) = finished.stdout.lines().rev().find_map(|line| serde_json::from_str(line).ok()) {
        return Ok(facts);
    }
    let said = finished.stderr.lines().rfind(|line| !line.trim().is_empty());
    bail!(
        "the interpreter {} cannot be used ({}); testmend needs Python 3.8 or later, and `python` chooses another",
        python.display(),
        said.map_or_else(|| format!("it {}", finished.exit), |line| one_line(line, 300))
    )
}

fn fingerprint(facts: &Facts, driver: &Path) -> u64 {
    let stamp = |path: &PathBuf| path.metadata().ok().map(|found| (found.len(), found.modified().ok()));
    let stamps: Vec<_> = facts.watched.iter().map(stamp).collect();
    let variables = ["PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"].map(std::env::var_os);
    xxh3_64(format!("{driver:?} {stamps:?} {variables:?}").as_bytes())
}
