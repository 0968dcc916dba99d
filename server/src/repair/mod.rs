//! The search for small edits that make failing tests pass, without a language model.
//!
//! Edits are tried in the order of their odds. One that passes is only a survivor: the search goes on for rivals, and
//! an edit that the tests do not pin down is only a lead. Nothing here is a verdict; the oracle checks what is chosen.

mod candidate;
mod compare;
mod constant;
mod doubts;
mod edit;
mod families;
mod findings;
mod forks;
mod idiom;
mod likeness;
mod moves;
mod outcome;
mod plan;
mod queue;
mod renames;
mod search;
mod sense;
mod shapes;
mod signs;
mod survey;
mod suspicion;
mod trial;
mod unfinished;
mod vet;
mod warm_up;
mod weights;
mod words;
mod worker;

use std::ops::Deref;
use std::time::{Duration, Instant};

pub use self::findings::Listing;
pub use self::forks::Forks;
pub use self::search::search;
pub use self::signs::edits_with_signs;
pub use self::warm_up::{HeadStart, scout};
use crate::evidence::{Case, Evidence};
use crate::workspace::{Patch, RelPath};

/// The searches for one cause end within this time.
pub const TIME_LIMIT: Duration = Duration::from_secs(55);

pub struct Problem<'a> {
    pub case: Case<'a>,
    pub evidence: &'a Evidence,
    /// Only this file or folder may be edited.
    pub within: Option<&'a RelPath>,
    /// Whether a patch, the base included, may be offered at all.
    pub allows: &'a (dyn Fn(&Patch) -> bool + Sync),
    /// Try even the likeliest edit against all of the suite, as when an earlier search's edit was refused.
    pub is_thorough: bool,
    pub deadline: Instant,
}

impl<'a> Deref for Problem<'a> {
    type Target = Case<'a>;

    fn deref(&self) -> &Case<'a> {
        &self.case
    }
}
