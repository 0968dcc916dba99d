//! `testmend verify`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use console::Style;
use engine::trace::Tone;
use engine::verification::{Ruling, Verification};
use engine::{Ending, Job};

use super::arguments;
use super::markdown::markdown;
use super::output::{print, print_json, tinted};
use super::process::{current_folder, exit_code, interruption};
use super::terminal::Terminal;

pub async fn run(arguments: arguments::Verify) -> Result<ExitCode> {
    let (cancel, terminal) = (interruption()?, Arc::new(Terminal::new(false)));
    let job = Job { overrides: arguments.against.overrides(), ..Job::new(current_folder()?, []) };
    let ended = cancel.run_until_cancelled(engine::verify(job, arguments.against.base.as_deref(), terminal.clone()));
    let (found, status) = match ended.await {
        Some(found) => (found.clone(), found.exit_status().into()),
        None => (Verification::error("Cancelled."), exit_code(Ending::Cancelled)),
    };
    terminal.stop_spinning();
    if found.verdict == Ruling::Error {
        terminal.say(Tone::Bad, &format!("testmend: {}", found.summary));
    }
    match found.verdict {
        _ if arguments.json => print_json(&found)?,
        _ if arguments.markdown => print(markdown(&found))?,
        Ruling::Error => {}
        verdict => {
            let tone = if verdict == Ruling::Verified { Tone::Good } else { Tone::Bad };
            let (headline, rest) = found.summary.split_at(found.headline().len());
            print(format!("{}{rest}\n", tinted(Style::new(), tone).apply_to(headline)))?;
        }
    }
    Ok(status)
}
