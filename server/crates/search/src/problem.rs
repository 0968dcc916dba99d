//! What one search is asked to do.

use std::ops::Deref;
use std::time::{Duration, Instant};

use base::{Patch, RelPath};
use evidence::Evidence;
use testbed::Case;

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
