//! What outlasts a run or leaves it: stored runs, notes, hooks and spans. All are readers of the event stream.

mod notes;

pub use self::notes::Notes;
