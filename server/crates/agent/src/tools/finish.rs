//! The model's last word. A claim of success is only a request for the oracle's verdict.

use anyhow::Result;

use super::context::{Context, Finish};

pub const DESCRIPTION: &str = "End the work, saying why. A fix needs no call: the tests decide.";

pub type Args = Finish;

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    context.work().finish = Some(args);
    Ok("Noted.".to_owned())
}
