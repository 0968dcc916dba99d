//! `testmend fix`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use engine::display::list;
use engine::trace::Tone;
use engine::{Ending, Fixes, Goal, Job, RelPath, Task};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::arguments;
use super::output::{numbered_fixes, print, print_json, print_patch};
use super::process::{current_folder, exit_code, interruption};
use super::terminal::Terminal;

pub async fn run(arguments: arguments::Fix) -> Result<ExitCode> {
    let cancel = interruption()?;
    let terminal = Arc::new(Terminal::new(arguments.verbose));
    // Nobody can judge a diff that went into a pipe, and a script must not meet a question.
    let asks = !arguments.json && Terminal::can_ask() && std::io::stdout().is_terminal();
    let job = Job {
        chooser: asks.then(|| terminal.clone() as _),
        overrides: arguments.overrides(),
        hint: arguments.hint,
        goal: if arguments.update_test { Goal::UpdateTest } else { Goal::default() },
        continues: arguments.continues,
        record: arguments.record,
        ..Job::new(current_folder()?, arguments.targets)
    };
    let (outcome, readers) = engine::start(job.clone(), terminal.clone(), &cancel).await;
    let (run, ending) = (&job.run, outcome.report.ending);

    let printed = match &outcome.fixes {
        _ if arguments.json => print_json(&outcome.report),
        Some(fixes) if fixes.each.len() > 1 && std::io::stdout().is_terminal() => {
            print(numbered_fixes(&outcome.report.fixes))
        }
        Some(fixes) => print_patch(&fixes.whole.patch),
        None => Ok(()),
    };
    wait_for(readers, &terminal, &cancel).await;
    printed?;
    if outcome.offer_update {
        let offer = format!("If it is the test that is out of date: testmend fix --update-test --continue {run}");
        terminal.say(Tone::Warning, &offer);
    }
    let Some(fixes) = &outcome.fixes else { return Ok(exit_code(ending)) };

    let choice = async {
        match (arguments.apply, asks) {
            (true, _) => fixes.numbers(),
            (_, true) => choose(fixes.numbers(), &terminal).await,
            _ => Vec::new(),
        }
    };
    let choice = cancel.run_until_cancelled(choice).await;
    if let Some(numbers) = choice.as_ref().filter(|numbers| !numbers.is_empty()) {
        let job = Job { folder: RelPath::default(), ..job.clone() };
        return Ok(apply(job, fixes, numbers, &terminal, &cancel).await.unwrap_or(exit_code(ending)));
    }
    if !arguments.json {
        let some = if fixes.each.len() > 1 { " (add `--fix 1,2` for only some)" } else { "" };
        terminal.say(Tone::Faint, &format!("Your files are unchanged. To apply the fix: testmend apply {run}{some}"));
    }
    Ok(exit_code(if choice.is_none() { Ending::Cancelled } else { ending }))
}

/// Asks which of the fixes to apply.
async fn choose(all: Vec<usize>, terminal: &Terminal) -> Vec<usize> {
    let (question, choices) = match all.len() {
        1 => ("Apply this fix?".to_owned(), "[y/N]"),
        many => (format!("Apply these {many} fixes?"), "[y/N, or the numbers of some]"),
    };
    loop {
        let answer = terminal.ask(&question, choices).await;
        if matches!(answer.as_str(), "y" | "yes") {
            return all;
        } else if !answer.starts_with(|first: char| first.is_ascii_digit()) {
            return Vec::new();
        }
        let words = answer.split([' ', ',']).filter(|word| !word.is_empty());
        let known = words.map(|word| word.parse().ok().filter(|number| all.contains(number)));
        match known.collect::<Option<BTreeSet<usize>>>() {
            Some(numbers) => return numbers.into_iter().collect(),
            None => terminal.say(Tone::Warning, &format!("The fixes have the numbers {}.", list(&all, 20))),
        }
    }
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

/// Merges fixes onto the files as they are now, writes them, and says what happened. Returns a status if it failed.
pub async fn apply(
    job: Job,
    fixes: &Fixes,
    numbers: &[usize],
    terminal: &Arc<Terminal>,
    cancel: &CancellationToken,
) -> Option<ExitCode> {
    let write = async {
        let task = Task::load(job)?;
        let (written, kept) = engine::apply(&task, fixes, numbers, terminal.clone()).await?;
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
