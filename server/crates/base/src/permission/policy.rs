//! Decides requests from the `allow` and `deny` settings and from what the user chose to always allow.

#[cfg(test)]
mod tests;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::request::{Request, parse};
use super::rule::{Kind, Rule, escape, matches};
use super::script::{Part, Reading};
use super::{cmd, posix};
use crate::data_file;
use crate::path::{expand_home, follow_links};
use crate::system::{Shell, System};

const STORE_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Deny(Rule),
    Ask,
}

#[derive(Debug)]
pub struct Policy {
    allow: Mutex<Vec<Rule>>,
    deny: Vec<Rule>,
    store: PathBuf,
    system: System,
}

impl Policy {
    pub fn open(allow: &[Rule], deny: &[Rule], project_data: &Path) -> Result<Self> {
        let store = project_data.join("permissions.json");
        let allow = [allow, &Stored::read(&store)?.allow].concat();
        Ok(Self { allow: Mutex::new(allow), deny: deny.to_vec(), store, system: System::OWN })
    }

    pub fn decide(&self, request: &Request) -> Decision {
        let allow = self.allow.lock();
        let allow: Vec<&Rule> = allow.iter().filter(|rule| rule.kind == request.kind).collect();
        let deny: Vec<&Rule> = self.deny.iter().filter(|rule| rule.kind == request.kind).collect();
        if request.kind == Kind::Bash {
            return decide_command(self.system.shell(), &request.subject, &allow, &deny);
        }
        match deny.into_iter().find(|rule| covers_path(self.system, rule, &request.subject)) {
            Some(rule) => Decision::Deny(rule.clone()),
            None if allow.iter().any(|rule| covers_path(self.system, rule, &request.subject)) => Decision::Allow,
            None => Decision::Ask,
        }
    }

    /// The paths that `writable` rules name outright, and no rule denies.
    pub fn writable_paths(&self) -> Vec<PathBuf> {
        let allow = self.allow.lock().clone();
        let patterns = allow.into_iter().filter(|rule| rule.kind == Kind::Writable).filter_map(|rule| rule.pattern);
        let paths = patterns.map(|pattern| follow_links(&expand_home(Path::new(&pattern))));
        paths.filter(|path| path.exists() && self.decide(&Request::writable(path)) == Decision::Allow).collect()
    }

    /// Allows the request's rules from now on, in this project. They hold for this run even if storing them fails.
    pub fn always(&self, request: &Request) -> Result<()> {
        self.allow.lock().extend(request.rules.iter().cloned());
        Stored::add(&self.store, &request.rules)
            .with_context(|| format!("cannot store the permission in {}", self.store.display()))
    }
}

fn covers_path(system: System, rule: &Rule, path: &str) -> bool {
    let Some(pattern) = &rule.pattern else { return true };
    // The request's path has its links resolved, so the rule's must be too.
    let resolved = match expand_home(Path::new(pattern)) {
        whole if whole.is_absolute() => follow_links(&whole),
        _ => pattern.trim_start_matches("./").into(),
    };
    let spelled = |path: &str| match system {
        System::Linux => path.to_owned(),
        System::MacOs => path.to_lowercase(),
        System::Windows => path.to_lowercase().replace('\\', "/"),
    };
    matches(&spelled(&resolved.to_string_lossy()), &spelled(path), '/')
}

fn decide_command(shell: Shell, command: &str, allow: &[&Rule], deny: &[&Rule]) -> Decision {
    let script = parse(shell, command);
    let of_part = if shell == Shell::Cmd { cmd::spellings } else { posix::spellings };
    let spellings: Vec<String> = script.parts.iter().flat_map(of_part).chain([command.trim().to_owned()]).collect();
    let denies = |pattern: &String| {
        let lower = (shell == Shell::Cmd).then(|| pattern.to_lowercase());
        lower.iter().chain([pattern]).any(|pattern| spellings.iter().any(|spelling| matches(pattern, spelling, ' ')))
    };
    if let Some(rule) = deny.iter().find(|rule| rule.pattern.as_ref().is_none_or(denies)) {
        return Decision::Deny((*rule).clone());
    }

    let patterns: Vec<&str> = allow.iter().filter_map(|rule| rule.pattern.as_deref()).collect();
    let allows_all = patterns.len() < allow.len();
    let may_hide_denied = script.reading == Reading::Unknown && !deny.is_empty();
    let allowed = patterns.contains(&escape(command.trim()).as_str())
        || (allows_all && !may_hide_denied)
        || (script.reading == Reading::Plain && covers_every_part(shell, &patterns, &script.parts));
    if allowed { Decision::Allow } else { Decision::Ask }
}

/// A pattern is taken apart like a command, so a star never reaches from one part into the next.
fn covers_every_part(shell: Shell, patterns: &[&str], parts: &[Part]) -> bool {
    let mut covered = vec![false; parts.len()];
    for pattern in patterns.iter().map(|pattern| parse(shell, pattern).parts).filter(|parts| !parts.is_empty()) {
        for (start, run) in parts.windows(pattern.len()).enumerate() {
            let same = |(wanted, part): (&Part, &Part)| {
                wanted.redirection == part.redirection && matches(&wanted.text, &part.text, ' ')
            };
            if pattern.iter().zip(run).all(same) {
                covered.iter_mut().skip(start).take(run.len()).for_each(|covered| *covered = true);
            }
        }
    }
    !parts.is_empty() && !covered.contains(&false)
}

/// The rules that the user chose to always allow in one project.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    allow: Vec<Rule>,
}

impl Stored {
    fn read(path: &Path) -> Result<Self> {
        let advice = || format!("cannot read the stored permissions in {}; mend or delete that file", path.display());
        let text = match std::fs::read_to_string(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Self { version: STORE_VERSION, allow: Vec::new() });
            }
            text => text.with_context(advice)?,
        };
        let stored: Self = serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(advice)?;
        ensure!(stored.version <= STORE_VERSION, "{} is from a newer testmend; upgrade, or delete it", path.display());
        Ok(stored)
    }

    fn add(path: &Path, rules: &[Rule]) -> Result<()> {
        // Another run may be adding a rule at this moment.
        let _lock = data_file::lock(path)?;
        let mut stored = Self::read(path)?;
        stored.allow.retain(|rule| !rules.contains(rule));
        stored.allow.extend_from_slice(rules);
        data_file::replace(path, format!("{}\n", serde_json::to_string_pretty(&stored)?).as_bytes())?;
        Ok(())
    }
}
