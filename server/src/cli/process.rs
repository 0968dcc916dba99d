//! What the commands need of their own process: its folder, its signals and its exit status.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use engine::{Ending, StopSignals, end_all, find_root};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::output::print_error;

pub fn exit_code(ending: Ending) -> ExitCode {
    ending.exit_status().into()
}

pub fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().context("the current folder is gone; change to your project's")
}

pub fn project_root() -> Result<PathBuf> {
    current_folder().map(|folder| find_root(&folder, &folder))
}

/// Cancelled by the first signal to stop. The second ends the process, whatever it is still waiting for.
pub fn interruption() -> Result<CancellationToken> {
    let mut signals = StopSignals::catch()?;
    let cancel = CancellationToken::new();
    let interrupted = cancel.clone();
    tokio::spawn(async move {
        loop {
            signals.next().await;
            if interrupted.is_cancelled() {
                end_all();
                std::process::exit(Ending::Cancelled.exit_status().into());
            }
            interrupted.cancel();
        }
    });
    Ok(cancel)
}

/// With TESTMEND_LOG set to a level, such as `info`, writes a log to standard error.
pub fn start_log() {
    let Ok(level) = std::env::var("TESTMEND_LOG") else { return };
    let Ok(level) = level.parse::<LevelFilter>() else {
        return print_error("! TESTMEND_LOG is ignored; set it to `info` or `debug`\n");
    };
    // Libraries may log what is not masked, such as the headers of a request.
    let ours = Targets::new().with_target("testmend", level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(ours)
        .init();
}
