//! Where tests run: a snapshot of the project, its shadow with one patch laid over it, and a runner for each framework.
//!
//! A runner makes two kinds of run: *trials*, which may select and reorder tests, and runs of the project's own command.
//! A test's verdict comes from its own report, never from an exit status. A failing test is data; an `Err` is a problem
//! with the set-up, and its message names the next step.

mod case;
mod framework;
mod launcher;
mod local;
mod old_builds;
mod own_command;
mod printed;
mod restarts;
mod runners;
mod suite;
mod testbed;
mod user_reports;
pub mod worker;
mod workspace;

pub use self::case::{Case, Clues};
pub use self::framework::{Discovered, Purpose, Request, Role, Runner, Selection};
pub use self::launcher::{Launcher, Reach};
pub use self::local::{LocalTestbed, Reservation};
pub use self::own_command::{OwnCommand, OwnRun};
pub use self::printed::read_printed;
pub use self::restarts::{files_of, request_for, run_all, run_own, run_through};
pub use self::suite::{Suite, resolve, without_runner_marks};
pub use self::testbed::Testbed;
pub use self::user_reports::{Finding, UserReports};
pub use self::worker::{End, Fault, Order, Part, Steps, Watched, Worker};
pub use self::workspace::{
    Commit, Difference, Freshness, ProjectState, Shadow, digest_of_environment, git, read_current, read_disk,
    write_patch,
};
