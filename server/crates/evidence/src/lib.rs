//! What a solver starts from: the failure, the values, the suspect code and the recent changes.
//!
//! Gathering never fails and is bounded in time. Whatever cannot be had, such as coverage or git, is done without.

mod changes;
mod choose;
mod copies;
mod coverage_cache;
mod excerpt;
mod gather;
mod leftovers;
mod outline;
mod rank;
mod render;
mod sources;
mod spectrum;
mod subject;
mod survey;
mod versions;
mod words;

pub use self::changes::note_passes;
pub use self::coverage_cache::delete_unmasked_caches;
pub use self::gather::{Evidence, Suspect, gather, worth_collecting};
