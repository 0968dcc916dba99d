//! The front end for terminals and CI. Results go to standard output, and all else to standard error.

mod arguments;
mod doctor;
mod fix;
mod hook;
mod markdown;
mod output;
mod process;
mod runs;
mod step;
mod terminal;
mod verify;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use engine::config::{self, Settings};
use engine::display::plain;
use engine::verification::Verification;
use engine::{Ending, Report, end_all};
use serde_json::json;

use self::arguments::{Arguments, Command, Schema, flags};
use self::output::{print, print_error, print_json};
use self::process::{current_folder, exit_code, interruption, project_root, start_log};
use crate::{lsp, mcp};

/// The `testmend` program.
pub fn main() -> ExitCode {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        // An agent would take the usual status for an order to go on, at every stop.
        Err(error) if std::env::args_os().nth(1).is_some_and(|name| name == "hook") => {
            _ = error.print();
            return ExitCode::SUCCESS;
        }
        Err(error) => error.exit(),
    };
    start_log();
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
        Command::Verify(arguments) => return verify::run(arguments).await,
        Command::Hook(against) => hook::run(against).await,
        Command::Mcp { model, allow } => {
            mcp::serve(current_folder()?, flags(json!({ "model": model, "allow": allow })), interruption()?).await?;
        }
        Command::Lsp { .. } => return Ok(lsp::serve().await),
        Command::Apply(which) => return runs::apply(which).await,
        Command::Undo(which) => return runs::undo(which),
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
        Command::Schema { of: Schema::Result } => print_schema_of_output::<Report>()?,
        Command::Schema { of: Schema::Verification } => print_schema_of_output::<Verification>()?,
        Command::Schema { of: Schema::Settings } => print_json(&schemars::schema_for!(Settings))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "testmend", &mut script);
            print(script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_schema_of_output<T: schemars::JsonSchema>() -> Result<()> {
    let generator = schemars::generate::SchemaSettings::default().for_serialize().into_generator();
    print_json(&generator.into_root_schema_for::<T>())
}
