//! Shows values at a line while the failing tests run, on the patch as it stands.

use anyhow::{Context as _, Result, bail, ensure};
use base::display::{clip, count};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::{Context, Place};

pub const DESCRIPTION: &str = "Run the failing tests and show the values of expressions just before a line runs.";

const MOST_EXPRESSIONS: usize = 20;
const MOST_BYTES: usize = 8000;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    line: u32,
    expressions: Vec<String>,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let Place::Inside(file) = context.locate(&args.path).await? else {
        bail!("{} is outside the project; choose a line in the project's own code", args.path)
    };
    let patch = context.patch();
    let text = context.shadow().text_with(&patch, &file).with_context(|| format!("there is no source file {file}"))?;
    let lines = text.lines().count();
    ensure!(
        (1..=lines).contains(&(args.line as usize)),
        "there is no line {}; {file} has {}",
        args.line,
        count(lines, "line")
    );
    ensure!((1..=MOST_EXPRESSIONS).contains(&args.expressions.len()), "give 1 to {MOST_EXPRESSIONS} expressions");

    let mut reserved = context.case.testbed.reserve(&patch).await?;
    let runner = reserved.runner(context.case.suite).await?;
    ensure!(
        reserved.build(context.case.suite, &*runner).await?.is_none(),
        "`build_command` fails; call `test` to see why"
    );
    let values = runner.inspect(context.case.failing, &file, args.line, &args.expressions).await?;
    Ok(clip(&context.clean(&values), MOST_BYTES).into_owned())
}
