//! Finds Go, and keeps its workspace and replacements from leading back to the original.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base::display::one_line;
use base::{RelPath, follow_links};
use regex::{Captures, regex};
use system::{Command, find_program};

use crate::launcher::Launcher;
use crate::runners::reading::read;
use crate::workspace::Shadow;

pub struct Toolchain {
    pub program: PathBuf,
    /// The user's own build cache. Its entries are named by their content, so sharing it is safe.
    cache: PathBuf,
    /// What must differ from the user's environment.
    variables: Vec<(&'static str, PathBuf)>,
    /// Whether it has `-skip` and `-fullpath`, which Go 1.21 does.
    pub is_recent: bool,
    /// The user's `GOFLAGS` have linker flags, which ours would replace.
    pub has_linker_flags: bool,
    /// The build tags of `test_args` or `GOFLAGS`.
    tags: BTreeSet<String>,
}

impl Toolchain {
    pub async fn find(launcher: &Launcher, home: &RelPath) -> Result<Self> {
        let program = find_program("go").context("`go` was not found on PATH; install Go from https://go.dev/dl")?;
        let ask =
            launcher.command(&program, home).args(["env", "GOCACHE", "GOVERSION", "GOFLAGS"]).env("GOWORK", "off");
        let answer = ask.timeout(Duration::from_secs(60)).run().await?;
        let said = one_line(&launcher.shadow.hide(&answer.output()), 300);
        ensure!(answer.success(), "`go env` failed ({said}); run `go test` once yourself to set Go up");
        let (cache, version) = answer.stdout.split_once('\n').unwrap_or_default();
        let minor = version.strip_prefix("go1.").and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());

        let shadow = &launcher.shadow;
        let shared = Path::new(cache);
        let usable = shared.is_absolute() && shadow.locate(shared).is_none() && fs::create_dir_all(shared).is_ok();
        let cache = if usable { shared.to_owned() } else { shadow.build().join("go") };
        let is_recent = minor.and_then(|minor| minor.parse::<u32>().ok()).is_none_or(|minor| minor >= 21);
        let has_linker_flags = answer.stdout.contains("-ldflags");
        let mut variables = Vec::from_iter((!usable).then(|| ("GOCACHE", cache.clone())));
        if !launcher.is_control() {
            variables.extend(work_file(shadow, home)?.map(|file| ("GOWORK", file)));
        }
        let flags = format!("{} {}", answer.stdout, launcher.settings.test_args.join(" "));
        let given = regex!(r"\s--?tags[= ](\S+)").captures_iter(&flags).last();
        let tags = given.iter().flat_map(|found| found[1].split(',')).map(str::to_owned).collect();
        Ok(Self { program, cache, variables, is_recent, has_linker_flags, tags })
    }

    /// The user's arguments, with `needed` added to their tags. The last `-tags` counts, and none after `-args`.
    pub fn with_tags(&self, arguments: &[String], needed: &BTreeSet<String>) -> Vec<String> {
        let mut arguments = arguments.to_vec();
        if !needed.is_subset(&self.tags) {
            let at = arguments.iter().take_while(|it| *it != "-args").count();
            arguments.insert(at, format!("-tags={}", Vec::from_iter(needed | &self.tags).join(",")));
        }
        arguments
    }

    pub fn with_environment(&self, command: Command) -> Command {
        self.variables
            .iter()
            .fold(command.also_writable(&self.cache), |command, (name, value)| command.env(name, value))
    }
}

/// A copy of the `go.work` that the user's own run reads, if that would lead out of the shadow.
fn work_file(shadow: &Shadow, home: &RelPath) -> Result<Option<PathBuf>> {
    let original = match std::env::var_os("GOWORK").filter(|value| !value.is_empty() && value != "auto") {
        Some(value) => Some(PathBuf::from(value)),
        None => home.under(shadow.root()).ancestors().map(|folder| folder.join("go.work")).find(|file| file.is_file()),
    };
    let Some(original) = original.filter(|file| file.is_absolute()) else { return Ok(None) };
    let text = read(&original);
    if shadow.locate(&original).is_some() && repoint_paths(shadow, &text, None) == text {
        return Ok(None);
    }
    let copy = shadow.env().join("go.work");
    fs::write(&copy, repoint_paths(shadow, &text, original.parent()))?;
    fs::write(shadow.env().join("go.work.sum"), read(&original.with_extension("work.sum")))?;
    Ok(Some(copy))
}

/// An overlay for `go build` that re-points the absolute replacements of every `go.mod`, if there are any.
pub fn overlay(launcher: &Launcher, scratch: &Path) -> Result<Option<PathBuf>> {
    let (shadow, mut replaced) = (&launcher.shadow, BTreeMap::new());
    for manifest in shadow
        .files()
        .iter()
        .filter(|file| file.name() == "go.mod" && !launcher.is_control())
        .map(|file| file.under(shadow.tree()))
    {
        let text = read(&manifest);
        let repointed = repoint_paths(shadow, &text, None);
        if repointed != text {
            let copy = scratch.join(format!("{}.mod", replaced.len()));
            fs::write(&copy, repointed)?;
            replaced.insert(manifest, copy);
        }
    }
    if replaced.is_empty() {
        return Ok(None);
    }
    let overlay = scratch.join("overlay.json");
    fs::write(&overlay, serde_json::to_string(&BTreeMap::from([("Replace", replaced)]))?)?;
    Ok(Some(overlay))
}

/// Rewrites the absolute folders in a `go.mod` or `go.work`, and the relative ones too if given their `base`.
fn repoint_paths(shadow: &Shadow, text: &str, base: Option<&Path>) -> String {
    let folder = regex!(
        r#"(?m)(^[ \t]*(?:use[ \t]+)?|=>[ \t]*)(?:"((?:[./]|[A-Za-z]:)[^"\n]*)"|(\.\S*|/[^/\s]\S*|[A-Za-z]:[/\\]\S*))"#
    );
    let rewrite = |found: &Captures<'_>| {
        let path = Path::new(found.get(2).or(found.get(3)).map_or("", |path| path.as_str()));
        match base.or(path.is_absolute().then_some(Path::new("/"))) {
            Some(base) => {
                let moved = shadow.repoint(&follow_links(&base.join(path)));
                format!("{}{}", &found[1], serde_json::Value::from(moved.to_string_lossy()))
            }
            None => found[0].to_owned(),
        }
    };
    folder.replace_all(text, rewrite).into_owned()
}
