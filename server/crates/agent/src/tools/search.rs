//! Finds lines or files among those that git does not ignore. Files of secrets are never searched.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};
use base::RelPath;
use base::display::one_line;
use base::permission::is_secret_file;
use globset::GlobBuilder;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;

pub const DESCRIPTION: &str =
    "Find lines that match the regex `pattern`, in files that match `glob`; with a glob alone, list the files.";

const MOST_MATCHES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    pattern: Option<String>,
    glob: Option<String>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let [pattern, glob] = [args.pattern, args.glob].map(|given| given.filter(|given| !given.is_empty()));
    ensure!(pattern.is_some() || glob.is_some(), "give a `pattern`, a `glob` or both");
    let pattern = pattern.map(|pattern| Regex::new(&pattern)).transpose().context("`pattern` is not a valid regex")?;
    let compile = |glob: String| {
        GlobBuilder::new(glob.trim_start_matches("./").trim_end_matches('/')).literal_separator(true).build()
    };
    let glob = glob.map(compile).transpose().context("`glob` is not valid")?.map(|glob| glob.compile_matcher());
    let is_wanted = |file: &&RelPath| {
        glob.as_ref()
            .is_none_or(|glob| glob.is_match(file.name()) || file.ancestors().any(|part| glob.is_match(part.as_str())))
    };

    let (shadow, patch) = (context.shadow(), context.patch());
    let exists = |file: &&RelPath| patch.get(file).is_none_or(|change| change.after.is_some());
    let files: BTreeSet<&RelPath> =
        shadow.files().iter().chain(patch.paths()).filter(exists).filter(is_wanted).collect();
    let mut found = Vec::new();
    for file in files {
        match &pattern {
            None => found.push(file.to_string()),
            Some(_) if is_secret_file(file.as_str()) => {}
            Some(pattern) => {
                // Matching on the masked text keeps a model from guessing a secret letter by letter.
                let body = context.events.secrets.mask(&shadow.text_with(&patch, file).unwrap_or_default());
                let lines = body.lines().zip(1..).filter(|(line, _)| pattern.is_match(line)).take(MOST_MATCHES + 1);
                found.extend(lines.map(|(line, number)| format!("{file}:{number}: {}", one_line(line, 200))));
                tokio::task::yield_now().await;
            }
        }
        if found.len() > MOST_MATCHES {
            found.truncate(MOST_MATCHES);
            found.push("[there are more; narrow the search]".to_owned());
            break;
        }
    }
    Ok(if found.is_empty() { "No match.".to_owned() } else { found.join("\n") })
}
