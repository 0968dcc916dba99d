//! Keeps a fact for later turns, and for later runs in this project.

use anyhow::Result;
use base::Notes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;

pub const DESCRIPTION: &str = "Keep one short fact about this project for later turns and later runs.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    note: String,
}

pub async fn run(context: &Context<'_>, Args { note }: Args) -> Result<String> {
    let (task, note) = (context.task, context.clean(&note));
    Notes::of(&task.data()).add(&note)?;
    context.work().notes.push(note);
    Ok("Noted.".to_owned())
}
