//! The front end for terminals and CI. Results go to standard output, and all else to standard error.

mod arguments;
mod doctor;
mod fix;
mod output;
mod runs;
mod step;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::arguments::{Arguments, Command, Schema, flags};
use self::output::{print, print_error, print_json};
use crate::agent::{Ending, Report};
use crate::config::{self, Settings};
use crate::display::plain;
use crate::lsp;
use crate::process::end_all;
use crate::workspace::find_root;

/// The `testmend` program.
pub fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let status = tokio::runtime::Runtime::new().context("cannot start any threads").and_then(|runtime| {
        let status = runtime.block_on(dispatch(command));
        end_all();
        // A cancelled run may still be copying files, and nobody waits for that.
        runtime.shutdown_background();
        status
    });
    status.unwrap_or_else(|error| {
        print_error(&format!("testmend: {}\n", plain(&format!("{error:#}"))));
        exit_code(Ending::Error)
    })
}

async fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Fix(arguments) => return fix::run(arguments).await,
        Command::Lsp { .. } => return Ok(lsp::serve().await),
        Command::Apply(which) => return runs::apply(&which.run).await,
        Command::Undo(which) => return runs::undo(&which.run),
        Command::Doctor { model } => {
            return doctor::run(&project_root()?, &current_folder()?, &flags(json!({ "model": model }))).await;
        }
        Command::Step { text, model, record } => {
            let config = config::load(&project_root()?, &flags(json!({ "model": model })))?;
            config.warnings.iter().for_each(|warning| print_error(&format!("! {}\n", plain(warning))));
            return step::run(&config, text, record.as_deref()).await;
        }
        Command::Runs { json } => runs::list(json)?,
        Command::Show { which, json, html } => runs::show(&which.run, json, html)?,
        Command::Notes => runs::notes()?,
        Command::Schema { of: Schema::Result } => {
            let generator = schemars::generate::SchemaSettings::default().for_serialize().into_generator();
            print_json(&generator.into_root_schema_for::<Report>())?;
        }
        Command::Schema { of: Schema::Settings } => print_json(&schemars::schema_for!(Settings))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "testmend", &mut script);
            print(script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn exit_code(ending: Ending) -> ExitCode {
    ending.exit_status().into()
}

fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().context("the current folder is gone; change to your project's")
}

fn project_root() -> Result<PathBuf> {
    current_folder().map(|folder| find_root(&folder, &folder))
}

/// Cancelled by the first signal to stop. The second ends the process, whatever it is still waiting for.
fn interruption() -> Result<CancellationToken> {
    let hangup = (!ignores_hangup()).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals = kinds.map(signal).collect::<Result<Vec<_>, _>>()?;
    let cancel = CancellationToken::new();
    let interrupted = cancel.clone();
    tokio::spawn(async move {
        loop {
            futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
            if interrupted.is_cancelled() {
                end_all();
                std::process::exit(Ending::Cancelled.exit_status().into());
            }
            interrupted.cancel();
        }
    });
    Ok(cancel)
}

/// `nohup` asks that a closed terminal be ignored.
fn ignores_hangup() -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
