//! The model's last word. A claim of success is only a request for the oracle's verdict.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Context;

pub const DESCRIPTION: &str = "End the work, saying why. A fix needs no call: the tests decide.";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Args {
    pub outcome: Answer,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Fixed,
    CannotFix,
    TestIsWrong,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    context.work().finish = Some(args);
    Ok("Noted.".to_owned())
}
