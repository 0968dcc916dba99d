//! The one owner of child processes, the sandbox, and what else depends on the operating system.
//!
//! Every child gets an empty standard input, capped output, a memory limit and a supervisor that ends its whole tree:
//! when it exits, when it is dropped, when its time is up, and when testmend itself dies.

mod capture;
mod child;
mod command;
mod exit;
pub mod files;
mod opened;
mod sandbox;
#[cfg(test)]
mod tests;
mod unix;

pub use self::child::{Child, end_all};
pub use self::command::{Command, find_program};
pub use self::exit::{Exit, Finished};
pub use self::opened::Opened;
pub use self::sandbox::{Layer, Sandbox};
pub use self::unix::{can_filter, may_write, sandbox_available};
