//! Replaces one place in a file, or every place.

use anyhow::{Context as _, Result, anyhow, ensure};
use base::display::list;
use base::{Content, FILE_LIMIT, RelPath};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::read::numbered;
use crate::replace::{Miss, replace, replace_all};

pub const DESCRIPTION: &str = "Replace the one place in a file where `old` occurs with `new`, or with `all` every place. Quote without line numbers.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let file = context.writable(&args.path).await?;
    let content = context
        .shadow()
        .read_with(&context.patch(), &file)
        .with_context(|| format!("there is no file {file}; find it with `search`, or create it with `write`"))?;
    let body = content.text().with_context(|| format!("{file} is not a text file"))?;
    ensure!(!args.old.is_empty(), "`old` is empty; quote the text to replace, or use `write` for a whole file");
    let [old, new] = [&args.old, &args.new].map(|text| context.events.secrets.unmask(text, &args.old));
    let edited = if args.all == Some(true) { replace_all(&body, &old, &new) } else { replace(&body, &old, &new) };
    let edited = edited.map_err(|miss| match miss {
        Miss::Several(lines) => anyhow!(
            "`old` occurs {} times in {file}, at lines {}; quote more, so that it occurs once, or set `all`",
            lines.len(),
            list(&lines, 50)
        ),
        Miss::LookAlike { line, there, quoted } => anyhow!(
            "`old` does not occur in {file}: line {line} has {} where you wrote {}; quote that, or leave that part out",
            spelled(there),
            spelled(quoted)
        ),
        Miss::Nowhere(None) => anyhow!("`old` does not occur in {file}; `read` the file and quote it exactly"),
        Miss::Nowhere(Some(line)) => {
            let near = numbered(&body, line.saturating_sub(1), line + args.old.lines().count().min(20));
            anyhow!("`old` does not occur in {file}. The closest lines are:\n{near}")
        }
    })?;
    context.change(&file, Some(encoded(&file, &content, &edited)?)).await
}

fn spelled(character: char) -> String {
    format!("U+{:04X} ({character})", u32::from(character))
}

pub fn encoded(file: &RelPath, like: &Content, body: &str) -> Result<Content> {
    ensure!(body.len() as u64 <= FILE_LIMIT && !body.contains('\0'), "{file} would be too large, or no longer text");
    like.with_text(body).map_err(|lacking| anyhow!("the encoding of {file} has no {lacking:?}; write it as an escape"))
}
