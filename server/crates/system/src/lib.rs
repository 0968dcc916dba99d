//! The one owner of child processes, the sandbox, and what else depends on the operating system.
//!
//! Every child gets an empty standard input, capped output and a memory limit. Its whole tree ends when it exits, when it
//! is dropped, when its time is up, and when testmend itself dies.
//!
//! `unix` (with `linux` and `macos` in it) and `windows` offer the same names, and the other modules know them as `os`.

mod capture;
mod child;
mod command;
mod exit;
pub mod files;
mod policy;
mod sandbox;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg(unix)]
mod unix;
#[cfg(not(target_os = "linux"))]
mod unwatched;
#[cfg(windows)]
mod windows;

pub use self::child::{Child, end_all};
pub use self::command::{Command, find_program, variable_name};
pub use self::exit::{Exit, Finished};
pub use self::os::{Opened, StopSignals, can_filter, discard_typed_keys, sandbox_available, temporary_folders};
pub use self::policy::{Layer, Sandbox};
#[cfg(unix)]
use self::unix as os;
#[cfg(windows)]
use self::windows as os;
