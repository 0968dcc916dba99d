//! testmend fixes failing tests in a private copy of a project, and proves each fix before it offers it.
//!
//! Start with [`fix`]; `examples/events.rs` is a whole program.

mod agent;
mod cli;
mod config;
mod data_file;
mod display;
mod evidence;
mod history;
mod lsp;
mod model;
mod oracle;
mod permission;
mod process;
mod repair;
mod runner;
mod session;
mod syntax;
mod trace;
mod workspace;

pub use async_trait::async_trait;
pub use tokio_util::sync::CancellationToken;

pub use crate::agent::{CallRecord, Ending, Event, Frontend, Goal, Phase, Report, Tests, Totals, Turn};
pub use crate::cli::main;
pub use crate::model::Usage;
pub use crate::permission::{Answer, Kind, Request};
#[doc(hidden)]
pub use crate::repair::edits_with_signs;
pub use crate::runner::{Failure, TestId};
pub use crate::session::{Job, fix};

/// Property tests use one fixed seed, so that a failure seen once is seen on every machine.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(0x7e57), failure_persistence: None, ..Config::default() }
}
