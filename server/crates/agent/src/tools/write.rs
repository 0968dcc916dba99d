//! Creates or replaces a whole file.

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::edit::encoded;
use crate::replace::rewrite;

pub const DESCRIPTION: &str = "Create a file, or replace all of one.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    content: String,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    let file = context.writable(&args.path).await?;
    let present = context.shadow().read_with(&context.patch(), &file).unwrap_or_default();
    let body = present.text().with_context(|| format!("{file} is not a text file"))?;
    context.change(&file, Some(encoded(&file, &present, &rewrite(&body, &args.content))?)).await
}
