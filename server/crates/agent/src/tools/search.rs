//! Finds lines or files among the project's own, or in an installed library. Files of secrets are never searched.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use base::display::{list, plain};
use base::{RelPath, blocking};
use globset::GlobBuilder;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use system::files;
use testbed::read_disk;

use super::context::{Context, Place};

pub const DESCRIPTION: &str =
    "Find lines that match the regex `pattern`, in files that match `glob`; with a glob alone, list the files.";

const MOST_MATCHES: usize = 100;
/// With more matches than this, the lines around them would hide the list.
const MOST_WITH_CONTEXT: usize = 10;
const CONTEXT: usize = 2;
const LONGEST_LINE: usize = 200;
const MOST_LIBRARY_FILES: usize = 30_000;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    pattern: Option<String>,
    glob: Option<String>,
}

/// A line of the result.
struct Found {
    alone: String,
    in_context: String,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let [pattern, glob] = [args.pattern, args.glob].map(|given| given.filter(|given| !given.is_empty()));
    ensure!(pattern.is_some() || glob.is_some(), "give a `pattern`, a `glob` or both");
    let pattern = pattern.map(|pattern| Regex::new(&pattern)).transpose().context("`pattern` is not a valid regex")?;
    let glob = glob.as_deref().map(|glob| glob.trim_start_matches("./").trim_end_matches('/'));
    let matcher = glob.map(|glob| GlobBuilder::new(glob).literal_separator(true).build());
    let matcher = matcher.transpose().context("`glob` is not valid")?.map(|glob| glob.compile_matcher());
    let is_wanted = |file: &RelPath| {
        (matcher.as_ref())
            .is_none_or(|it| it.is_match(file.name()) || file.ancestors().any(|part| it.is_match(part.as_str())))
    };

    let (shadow, patch) = (context.shadow(), context.patch());
    let installed = library_files(context, glob.unwrap_or_default()).await?;
    let tracked = shadow.ignored_files().into_iter().filter(|file| !shadow.is_untracked(file));
    let own = shadow.files().iter().chain(patch.paths()).cloned().chain(tracked);
    let own = own.filter(|file| patch.get(file).is_none_or(|change| change.after.is_some()));
    let mut found = Vec::new();
    for file in own.chain(installed.iter().cloned()).filter(is_wanted).collect::<BTreeSet<_>>() {
        match &pattern {
            None => found.push(Found { alone: file.to_string(), in_context: file.to_string() }),
            Some(_) if context.case.testbed.launcher.withholds(&file) => {}
            Some(pattern) => {
                let content = match installed.contains(&file) {
                    true => read_disk(&file.under(shadow.root())),
                    false => shadow.read_with(&patch, &file),
                };
                // Matching on the masked text keeps a model from guessing a secret letter by letter.
                let body = context.events.secrets.mask(&content.and_then(|it| it.text()).unwrap_or_default());
                found.extend(matches(&file, &body, pattern));
                tokio::task::yield_now().await;
            }
        }
        if found.len() > MOST_MATCHES {
            break;
        }
    }
    let lines = found.iter().take(MOST_MATCHES);
    let lines = lines.map(|it| if found.len() <= MOST_WITH_CONTEXT { &*it.in_context } else { &it.alone });
    let end = match found.len() {
        _ if installed.len() >= MOST_LIBRARY_FILES => {
            Some("[that folder is too large to search whole; narrow the glob]".into())
        }
        0 => Some(format!("No match. {}", left_out(context))),
        size => (size > MOST_MATCHES).then(|| "[there are more; narrow the search]".to_owned()),
    };
    Ok(lines.chain(end.as_deref()).collect::<Vec<_>>().join("\n").trim_end().to_owned())
}

fn matches(file: &RelPath, body: &str, pattern: &Regex) -> Vec<Found> {
    let lines: Vec<&str> = body.lines().collect();
    let cut = |at: usize| plain(&lines[at][..lines[at].floor_char_boundary(LONGEST_LINE)]);
    let found = |at: usize| {
        let alone = format!("{file}:{}: {}", at + 1, cut(at));
        let near = at.saturating_sub(CONTEXT)..lines.len().min(at + CONTEXT + 1);
        let line =
            |near: usize| if near == at { format!("{alone}\n") } else { format!("{}- {}\n", near + 1, cut(near)) };
        Found { in_context: near.map(line).collect(), alone }
    };
    (0..lines.len()).filter(|at| pattern.is_match(lines[*at])).take(MOST_MATCHES + 1).map(found).collect()
}

/// The files below the folder with which `glob` starts, if that holds installed packages.
async fn library_files(context: &Context<'_>, glob: &str) -> Result<BTreeSet<RelPath>> {
    let fixed: Vec<&str> = glob.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
    let is_installed = |start: &RelPath| context.shadow().left_out().iter().any(|folder| start.is_within(folder));
    let Some(start) = RelPath::new(fixed.join("/")).filter(is_installed) else { return Ok(BTreeSet::new()) };
    let real = match context.locate(start.as_str()).await? {
        Place::Inside(file) => file.under(context.shadow().root()),
        Place::Outside(real) => real,
    };
    blocking(move || {
        let mut found = BTreeSet::from_iter(real.is_file().then(|| start.clone()));
        let Ok(()) = files::walk::<std::convert::Infallible>(&real, |path: &Path, metadata| {
            let has_room = found.len() < MOST_LIBRARY_FILES;
            found.extend(path.to_str().filter(|_| has_room && metadata.is_file()).and_then(|path| start.join(path)));
            Ok(has_room && !path.ends_with("__pycache__"))
        });
        found
    })
    .await
}

fn left_out(context: &Context<'_>) -> String {
    let mut folders = context.shadow().left_out();
    folders.retain(|folder| !languages::is_cache_folder(folder.name()) || folder.name() == "node_modules");
    let libraries = match list(folders, 4).as_str() {
        "" => String::new(),
        folders => format!(" Nor are {folders}, unless the glob starts with one."),
    };
    format!("Files of secrets and untracked files that git ignores are not searched.{libraries}")
}
