//! Runs a shell command in the shadow. What it changes goes through the same checks as an edit.

use anyhow::{Result, ensure};
use base::display::clip;
use base::{RelPath, Shell};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;

pub const DESCRIPTION: &str = match Shell::OWN {
    Shell::Posix => "Run a shell command at the project's root, if the user allows it. Prefer the other tools.",
    Shell::Cmd => {
        "Run one line in Windows' cmd.exe at the project's root, if the user allows it. Prefer the other tools."
    }
};

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    command: String,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    ensure!(!args.command.trim().is_empty() && !args.command.contains('\0'), "`command` is empty or is not text");
    let (launcher, shadow, root) = (&context.case.testbed.launcher, context.shadow(), RelPath::default());
    context.permit_command(&args.command).await?;

    let before = context.patch();
    let mut reserved = context.case.testbed.reserve(&before).await?;
    let command = launcher.shell(&args.command, &root);
    let command = reserved
        .runner(context.case.suite)
        .await?
        .with_environment(command)
        .timeout(launcher.settings.test_timeout.duration());
    shadow.expect_command()?;
    let finished = command.run().await?;
    let (after, unheld) = shadow.capture().await;
    drop(reserved);

    let mut lines =
        vec![clip(context.clean(&finished.output()).trim_end(), 12_000).into_owned(), format!("[{}]", finished.exit)];
    lines.extend(context.take_in(&after.since(&before), unheld).await);
    Ok(lines.join("\n").trim_start().to_owned())
}
