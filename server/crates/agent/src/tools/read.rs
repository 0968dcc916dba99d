//! Shows a file's numbered lines, or a folder's entries.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use base::display::{count, list, nearest};
use base::permission::is_secret_file;
use base::{FILE_LIMIT, RelPath};
use schemars::JsonSchema;
use serde::Deserialize;
use testbed::read_disk;

use super::context::{Context, Place};

pub const DESCRIPTION: &str = "Show a file's numbered lines, or a folder's entries.";

const MOST_BYTES: usize = 24_000;
const LONGEST_LINE: usize = 2000;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    start_line: Option<usize>,
    end_line: Option<usize>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let (shadow, patch) = (context.shadow(), context.patch());
    let (real, content, added) = match context.locate(&args.path).await? {
        Place::Inside(file) => {
            let real = file.under(shadow.root());
            // Installed packages are not in the snapshot.
            let is_installed = shadow.left_out().iter().any(|folder| file.is_within(folder));
            let content = if is_installed { read_disk(&real) } else { shadow.read_with(&patch, &file) };
            let added =
                patch.paths().filter(|path| **path != file).filter_map(|path| path.below(&file)?.split('/').next());
            (real, content, added.map(str::to_owned).collect())
        }
        Place::Outside(real) => (real.clone(), read_disk(&real), BTreeSet::new()),
    };
    let Some(content) = content else {
        if real.is_dir() || !added.is_empty() {
            return Ok(entries(&real, added));
        }
        ensure!(
            !real.metadata().is_ok_and(|found| found.len() > FILE_LIMIT),
            "{} is larger than {} MB, too large to read",
            args.path,
            FILE_LIMIT >> 20
        );
        let near = nearest(&args.path, shadow.files().iter().take(50_000).map(RelPath::as_str));
        bail!(
            "there is no file {}{}",
            args.path,
            near.map(|near| format!("; did you mean {near}?")).unwrap_or_default()
        );
    };
    let body = content.text().with_context(|| format!("{} is not a text file", args.path))?;
    if is_secret_file(&real.to_string_lossy()) {
        context.events.secrets.learn_file(&real.to_string_lossy(), &body);
    }
    let (first, total) = (args.start_line.unwrap_or(1), body.lines().count());
    if total == 0 {
        return Ok("The file is empty.".to_owned());
    }
    ensure!(
        first <= total.min(args.end_line.unwrap_or(total)),
        "there are no such lines; {} has {}",
        args.path,
        count(total, "line")
    );
    Ok(numbered(&context.clean(&body), first, args.end_line.unwrap_or(total)))
}

/// Lines `first` to `last`, counted from 1, or as many as fit.
pub fn numbered(body: &str, first: usize, last: usize) -> String {
    let mut shown = String::new();
    for (line, number) in body.lines().zip(1..).take(last).skip(first.saturating_sub(1)) {
        if shown.len() > MOST_BYTES {
            return format!("{shown}[{} in all; go on with start_line {number}]", count(body.lines().count(), "line"));
        }
        let kept = &line[..line.floor_char_boundary(LONGEST_LINE)];
        shown += &format!("{number}\t{kept}{}\n", if kept.len() < line.len() { "[… cut]" } else { "" });
    }
    shown
}

fn entries(folder: &Path, mut names: BTreeSet<String>) -> String {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        names.remove(&name);
        if name != ".git" && name != "__pycache__" {
            names.insert(if entry.path().is_dir() { name + "/" } else { name });
        }
    }
    if names.is_empty() { "The folder is empty.".to_owned() } else { list(names, 300) }
}
