//! Runs a shell command in the shadow. What it changes goes through the same checks as an edit.

use anyhow::{Result, ensure};
use base::RelPath;
use base::display::{clip, list};
use base::permission::{Kind, Request};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;

pub const DESCRIPTION: &str =
    "Run a shell command at the project's root, if the user allows it. Prefer the other tools.";

/// A command that changes more has run a formatter or a generator, and its result is no small fix.
const MOST_FILES: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    command: String,
}

pub async fn run(context: &Context<'_>, args: Args) -> Result<String> {
    ensure!(!args.command.trim().is_empty() && !args.command.contains('\0'), "`command` is empty or is not text");
    let (launcher, shadow, root) = (&context.case.testbed.launcher, context.shadow(), RelPath::default());
    let mut requests = Request::bash(&args.command, shadow.root());
    let withheld =
        Request::files_named_in(&args.command, shadow.root()).into_iter().filter(|it| launcher.withholds(it));
    for request in withheld.map(|file| Request::secrets(file.as_str())) {
        requests.extend((!requests.contains(&request)).then_some(request));
    }
    for request in requests {
        context.permissions.permit(&request).await?;
        if request.kind == Kind::Secrets {
            launcher.reveal(request.subject.as_ref());
        }
    }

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
    let changes = after.since(&before);
    let changed = changes.paths().count();
    if changed > MOST_FILES {
        lines.push(format!("It changed {changed} files, too many for a fix; all were put back."));
    }
    for (file, change) in changes.iter().filter(|_| changed <= MOST_FILES) {
        lines.push(match context.change(file, change.after.clone()).await {
            Ok(size) => format!("{file}: {size}"),
            Err(refusal) => format!("{file} was put back: {refusal:#}"),
        });
    }
    if !unheld.is_empty() {
        lines.push(format!("Put back, as a fix holds only text files: {}", list(unheld, 10)));
    }
    Ok(lines.join("\n").trim_start().to_owned())
}
