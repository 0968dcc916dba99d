//! Decides whether a patch is a fix. Only this crate can make a `Verified`.
//!
//! A trial can reject a patch. Only the project's own command can prove one, in a fresh process, on the snapshot plus
//! the patch and nothing else.

mod attempts;
mod baseline;
mod blame;
mod changes;
mod control;
mod decide;
#[cfg(test)]
mod fake;
mod format;
mod idle;
mod judge;
mod judgement;
mod listing;
mod luck;
mod oracle;
mod progress;
mod protection;
mod prove;
mod reached;
mod runs;
mod sensitivity;
mod solver;
mod tally;
#[cfg(test)]
mod tests;
mod tidy;
mod unseen;
mod untested;
mod usage;
pub mod verify;
mod warnings;

pub use self::attempts::{Accepted, Attempts, Proposal, Ruling};
pub use self::control::{Comparison, Difference};
pub use self::judge::{Assignment, Judge, Situation};
pub use self::judgement::{Proof, Verified};
pub use self::luck::{Finding, Luck};
pub use self::oracle::{Oracle, Rules};
pub use self::protection::{Access, Protection};
pub use self::runs::Runs;
pub use self::solver::{Solver, Unsolved};
