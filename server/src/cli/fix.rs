//! `testmend fix`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use engine::display::list;
use engine::trace::Tone;
use engine::{Ending, Fix, Goal, Job, RelPath, Task};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::arguments;
use super::output::{print_json, print_patch};
use super::process::{current_folder, exit_code, interruption};
use super::terminal::Terminal;

pub async fn run(arguments: arguments::Fix) -> Result<ExitCode> {
    let cancel = interruption()?;
    let job = Job {
        overrides: arguments.overrides(),
        hint: arguments.hint,
        goal: if arguments.update_test { Goal::UpdateTest } else { Goal::default() },
        continues: arguments.continues,
        record: arguments.record,
        ..Job::new(current_folder()?, arguments.targets)
    };
    let terminal = Arc::new(Terminal::new(arguments.verbose));
    let (outcome, readers) = engine::start(job.clone(), terminal.clone(), &cancel).await;
    let (run, ending) = (&job.run, outcome.report.ending);

    let printed = match &outcome.fix {
        _ if arguments.json => print_json(&outcome.report),
        Some(fix) => print_patch(&fix.patch),
        None => Ok(()),
    };
    wait_for(readers, &terminal, &cancel).await;
    printed?;
    if outcome.offer_update {
        let offer = format!("If it is the test that is out of date: testmend fix --update-test --continue {run}");
        terminal.say(Tone::Warning, &offer);
    }
    let Some(fix) = &outcome.fix else { return Ok(exit_code(ending)) };

    // Nobody can judge a diff that went into a pipe.
    let asks = !arguments.json && Terminal::can_ask() && std::io::stdout().is_terminal();
    let consent = async {
        arguments.apply || (asks && matches!(terminal.ask("Apply this fix?", "[y/N]").await.as_str(), "y" | "yes"))
    };
    let consent = cancel.run_until_cancelled(consent).await;
    if consent == Some(true) {
        let failure = apply(Job { folder: RelPath::default(), ..job.clone() }, fix, &terminal, &cancel).await;
        return Ok(failure.unwrap_or(exit_code(ending)));
    }
    if !arguments.json {
        terminal.say(Tone::Faint, &format!("Your files are unchanged. To apply the fix: testmend apply {run}"));
    }
    Ok(exit_code(if consent.is_none() { Ending::Cancelled } else { ending }))
}

/// Hooks hear of a cancelled run too. Only a Ctrl-C that comes while we wait for them cuts them short.
async fn wait_for(readers: JoinHandle<()>, terminal: &Terminal, cancel: &CancellationToken) {
    let explain = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        terminal.say(Tone::Faint, "Waiting for hooks or the collector; Ctrl-C stops that.");
        std::future::pending::<()>().await;
    };
    tokio::select! {
        _ = readers => {}
        () = cancel.cancelled(), if !cancel.is_cancelled() => {}
        () = explain => {}
    }
}

/// Merges a fix onto the files as they are now, writes it, and says what happened. Returns a status if it failed.
pub async fn apply(job: Job, fix: &Fix, terminal: &Arc<Terminal>, cancel: &CancellationToken) -> Option<ExitCode> {
    let write = async {
        let task = Task::load(job)?;
        let (written, kept) = engine::apply(&task, fix, terminal.clone()).await?;
        let (files, run) = (list(written.paths(), 5), &task.run);
        match kept {
            Ok(()) => terminal.say(Tone::Good, &format!("Applied to {files}. To take it back: testmend undo {run}")),
            Err(error) => {
                terminal.say(Tone::Warning, &format!("Applied to {files}, but `undo` will not work: {error:#}"))
            }
        }
        anyhow::Ok(())
    };
    let (reason, status) = match cancel.run_until_cancelled(write).await {
        Some(Ok(())) => return None,
        Some(Err(error)) => (format!("{error:#}"), ExitCode::FAILURE),
        None => ("cancelled".to_owned(), exit_code(Ending::Cancelled)),
    };
    terminal.say(Tone::Bad, &format!("Not applied: {reason}"));
    Some(status)
}
