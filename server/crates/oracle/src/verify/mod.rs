//! Judges a change that somebody else made, by the project's own command on up to four states of the project.
//!
//! | Code | Tests | Shows |
//! |---|---|---|
//! | new | new | what the user's own run says now |
//! | old | old | what it said at the base |
//! | new | old | tests that pass only because they were changed |
//! | old | new | added tests that pass without the change |

mod blocks;
mod case;
mod compare;
mod edits;
mod kept;
mod pairs;
mod referee;
mod rows;
mod side;
mod steps;
mod written;

pub use self::case::Case;
pub use self::edits::matters;
pub use self::referee::{Judged, judge};
