//! Settings: where they come from, and which source wins.
//!
//! Weakest first: the user's `config.toml`, the project's `testmend.toml`, `TESTMEND_*` variables, then flags or the
//! editor's settings. A project's file cannot choose a model, grant a permission or switch the sandbox off.

mod agents;
pub mod chosen;
mod dirs;
mod file;
mod models;
pub mod presets;
#[cfg(test)]
mod reference;
mod schema;
mod settings;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

pub use self::agents::Agent;
pub use self::dirs::Dirs;
pub use self::models::{ModelFacts, ModelSettings, OutputCap, ProviderSettings, ToolCalls, Wire};
pub use self::presets::{KNOWN_MODELS, PRESETS, Preset, Probe, key_variables};
pub use self::settings::{ApplyMode, Hooks, Seconds, Settings};
use crate::display::nearest;
use crate::path::expand_home;

pub const PROJECT_FILE: &str = "testmend.toml";

/// All that a file which came with a cloned repository may set.
const PROJECT_KEYS: [&str; 9] = [
    "runner",
    "test_command",
    "build_command",
    "test_args",
    "test_timeout",
    "regression_budget",
    "check",
    "protect",
    "deny",
];

/// Lists that add up across layers; every other list is replaced by a stronger layer.
const ADDING_KEYS: [&str; 2] = ["allow", "deny"];

/// The strongest layer: command-line flags, or the editor's settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    /// Completes "`key` in …", as in "the editor's settings".
    pub origin: String,
    pub values: Map<String, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub settings: Settings,
    pub dirs: Dirs,
    /// For each key that is not at its default, the strongest layer that set it.
    pub origins: BTreeMap<String, String>,
    /// Keys that were ignored, and why.
    pub warnings: Vec<String>,
    /// No layer names a model, and the user has chosen this one when asked.
    pub is_model_remembered: bool,
}

impl Loaded {
    /// Whether the user has ever said which model to use, if only `builtin`.
    pub fn has_model(&self) -> bool {
        self.is_model_remembered || self.origins.contains_key("model")
    }
}

/// Reads every layer for the project at `root`. An unknown key is a warning; a bad value is an error.
pub fn load(root: &Path, overrides: &Overrides) -> Result<Loaded> {
    load_layers(file::read(&root.join(PROJECT_FILE))?, overrides)
}

/// The same, as if the project's file held these bytes.
pub fn load_with(project_file: &[u8], overrides: &Overrides) -> Result<Loaded> {
    load_layers(file::parse(project_file)?, overrides)
}

fn load_layers(project: Map<String, Value>, overrides: &Overrides) -> Result<Loaded> {
    let dirs = Dirs::locate()?;
    let mut layers = Layers::default();
    layers.add(&dirs.config_file.display().to_string(), file::read(&dirs.config_file)?)?;
    layers.add_project(project, &dirs.config_file)?;
    for (name, value) in std::env::vars_os() {
        layers.add_variable(&name.to_string_lossy(), &value.to_string_lossy())?;
    }
    layers.add(&overrides.origin, overrides.values.clone())?;

    let mut settings: Settings = serde_json::from_value(layers.values.into()).context("the settings do not agree")?;
    settings.python = settings.python.map(|python| expand_home(&python));
    let remembered = chosen::read(&dirs).filter(|_| !layers.origins.contains_key("model"));
    let is_model_remembered = remembered.is_some();
    settings.model = remembered.unwrap_or(settings.model);
    Ok(Loaded { settings, dirs, origins: layers.origins, warnings: layers.warnings, is_model_remembered })
}

#[derive(Default)]
struct Layers {
    values: Map<String, Value>,
    origins: BTreeMap<String, String>,
    warnings: Vec<String>,
}

impl Layers {
    fn add(&mut self, origin: &str, values: Map<String, Value>) -> Result<()> {
        for (key, value) in schema::check(values, origin, &mut self.warnings)? {
            let held = self.values.entry(&key).or_insert(Value::Null);
            match (held, value) {
                (Value::Array(held), Value::Array(more)) if ADDING_KEYS.contains(&key.as_str()) => held.extend(more),
                (held, value) => overlay(held, value),
            }
            self.origins.insert(key, origin.to_owned());
        }
        Ok(())
    }

    fn add_project(&mut self, mut values: Map<String, Value>, user_file: &Path) -> Result<()> {
        values.retain(|key, _| {
            let refused = schema::keys().any(|known| known == key) && !PROJECT_KEYS.contains(&key.as_str());
            if refused {
                self.warnings.push(format!(
                    "`{key}` in testmend.toml is ignored: a project may set only {}. Put it in {} instead",
                    PROJECT_KEYS.join(", "),
                    user_file.display()
                ));
            }
            !refused
        });
        self.add(PROJECT_FILE, values)
    }

    fn add_variable(&mut self, name: &str, value: &str) -> Result<()> {
        let Some(key) = name.strip_prefix("TESTMEND_").map(str::to_lowercase) else { return Ok(()) };
        if schema::keys().any(|known| known == key) {
            return self.add(name, Map::from_iter([(key, value.into())]));
        }
        // Scripts keep variables of their own under this prefix, so only a near miss is worth a warning.
        if let Some(meant) = nearest(&key, schema::keys()).filter(|meant| strsim::osa_distance(&key, meant) <= 2) {
            self.warnings.push(format!("{name} is not a setting; did you mean TESTMEND_{}?", meant.to_uppercase()));
        }
        Ok(())
    }
}

/// Tables merge key by key, so that setting one hook in the editor keeps the others.
fn overlay(held: &mut Value, stronger: Value) {
    match (held, stronger) {
        (Value::Object(held), Value::Object(stronger)) => {
            for (key, value) in stronger {
                overlay(held.entry(key).or_insert(Value::Null), value);
            }
        }
        (held, stronger) => *held = stronger,
    }
}
