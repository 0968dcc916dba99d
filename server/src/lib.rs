//! testmend fixes failing tests in a private copy of a project, and proves each fix before it offers it.
//!
//! Start with [`fix`]; `examples/events.rs` is a whole program.

mod cli;
mod lsp;
mod mcp;

pub use async_trait::async_trait;
pub use engine::permission::{Answer, Kind, Request};
pub use engine::{
    CallRecord, Ending, Event, Failure, FixReport, Frontend, Goal, Job, Phase, Report, TestId, Tests, Totals, Turn,
    Usage, fix,
};
pub use tokio_util::sync::CancellationToken;

pub use self::cli::main;
