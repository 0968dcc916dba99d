//! All that a front end can ask for: fix, run, apply and undo, with the history, hooks and spans that follow a run.
//!
//! A fix is reproduce, solve, judge. Cancelling drops its future, which ends every process that it started.

mod apply;
mod choosing;
mod diagnose;
mod first_run;
mod fix;
mod fixes;
pub mod history;
mod newly_broken;
mod outcome;
mod recheck;
mod reproduce;
mod results;
mod run;
mod secrets;
mod session;
mod snapshot;
mod solvers;
mod stop_hook;
mod time_budget;
pub mod trace;
mod update_snapshots;
mod verify;

pub use agent::{Program, first_step};
pub use base::{
    Buffers, CallRecord, Change, Chooser, Conflict, Content, Ending, Event, Failure, FixReport, Frontend, Goal, Job,
    NextStep, Notes, Offer, Patch, Phase, RelPath, Report, Stop, System, Target, Task, TestId, Tests, Totals, Turn,
    Usage, Verdict, blocking, changed_ranges, config, display, editor_models, find_root, follow_links, new_run_id,
    permission, verification,
};
pub use languages::Language;
pub use models::{LocalServer, local_servers, open_model};
pub use system::{StopSignals, discard_typed_keys, end_all, files::Stamp, sandbox_available};
pub use testbed::{
    Discovered, Finding, Freshness, ProjectState, Role, Suite, UserReports, git, read_current, read_disk, read_printed,
    without_runner_marks,
};

pub use self::apply::{apply, undo};
pub use self::choosing::offers;
pub use self::diagnose::{Diagnosis, diagnose};
pub use self::fixes::{Fix, Fixes};
pub use self::outcome::Outcome;
pub use self::recheck::{freshness, prove_again, run_tests};
pub use self::session::{fix, start};
pub use self::snapshot::describe_runners;
pub use self::solvers::{one_step, reads_hints};
pub use self::stop_hook::{AgentCall, HookAnswer, answer_hook, is_inside_a_run};
pub use self::verify::verify;
