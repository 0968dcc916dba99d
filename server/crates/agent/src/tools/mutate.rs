//! The built-in search for small edits. It changes nothing: the model applies the edit that it believes.

use anyhow::{Result, bail};
use base::Patch;
use oracle::Proposal;
use schemars::JsonSchema;
use search::Query;
use serde::Deserialize;

use super::context::{Context, Place};

pub const DESCRIPTION: &str = "Search for small edits (operator, off by one, name, guard) that make the failing tests \
    pass, for up to a minute. Applies none.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Only in this file or folder.
    path: Option<String>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let patch = context.patch();
    let within = match args.path.filter(|path| !path.is_empty()) {
        Some(path) => match context.locate(&path).await? {
            Place::Inside(within)
                if context.shadow().files().iter().chain(patch.paths()).any(|file| file.is_within(&within)) =>
            {
                Some(within)
            }
            _ => bail!("{path} is no file or folder of the project; name one, or leave `path` out"),
        },
        None => None,
    };
    let mut searcher = std::mem::take(&mut context.work().searcher);
    let refused = context.work().refused.clone();
    let (Context { situation, evidence, protection, .. }, within) = (context, within.as_ref());
    let query = Query { situation: *situation, evidence, protection, patch: &patch, within, refused: &refused };
    let findings = searcher.search(query).await;
    let mut work = context.work();
    work.searcher = searcher;
    let findings = findings?;
    work.found.retain(|earlier| findings.fixes.iter().all(|fix| fix.patch != earlier.patch));
    work.found.extend(findings.fixes.iter().cloned());
    // Without this, a small model searches again in place of applying what was found.
    let next = if findings.fixes.is_empty() { "" } else { "\nTo apply one, call `edit` with its arguments." };
    Ok(format!("{findings}{next}"))
}

/// If the patch holds edits that the search found, the result says so and carries their warnings.
pub fn credit(context: &Context<'_>, proposal: &mut Proposal) {
    let changes =
        |patch: &Patch| Vec::from_iter(patch.hunks().into_iter().map(|hunk| (patch.hunk_texts(&hunk), hunk.path)));
    let made = changes(&proposal.patch.since(context.case.base));
    for found in context.work().found.iter().filter(|found| changes(&found.patch).iter().all(|it| made.contains(it))) {
        found.describe(proposal, context.case.base);
    }
}
