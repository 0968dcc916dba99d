//! What every other crate speaks of: paths, text, patches, test ids and reports, events, settings, permission rules and
//! secrets. Nothing here starts a process or knows a test runner.

mod asking;
mod choice;
pub mod config;
pub mod data_file;
pub mod display;
pub mod editor_models;
mod event;
mod event_log;
mod failure_text;
mod notes;
mod patch;
mod path;
pub mod permission;
mod report;
mod stop;
mod system;
mod task;
mod test_id;
mod test_report;
mod text;
mod threads;
mod unified;
pub mod verification;
mod windows_path;

pub use self::asking::Permissions;
pub use self::choice::{Chooser, Offer};
pub use self::event::{Event, Frontend, Goal, Phase};
pub use self::event_log::EventLog;
pub use self::failure_text::{describe, shortened};
pub use self::notes::Notes;
pub use self::patch::{Change, Conflict, Content, FILE_LIMIT, Hunk, Patch, changed_ranges};
pub use self::path::{RelPath, expand_home, find_root, follow_links, nested_in};
pub use self::report::{CallRecord, Ending, FixReport, Report, Tests, Totals, Turn, Usage};
pub use self::stop::{NextStep, Stop, out_of_time, spent};
pub use self::system::{Shell, System};
pub use self::task::{Buffers, Job, Task, new_run_id};
pub use self::test_id::{Target, TestId};
pub use self::test_report::{Coverage, End, Failure, Frame, Lines, OldBuild, RunReport, Verdict, shortfall, verdicts};
pub use self::text::decode;
pub use self::threads::blocking;
