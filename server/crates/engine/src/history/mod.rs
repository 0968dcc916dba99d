//! What outlasts a run or leaves it: stored runs, notes, hooks and spans.

mod conceal;
mod facts;
mod hooks;
mod otlp;
mod page;
mod spans;
mod store;

pub use self::hooks::Hooks;
pub use self::otlp::Exporter;
pub use self::spans::{Span, spans};
pub use self::store::{Entry, FixStatus, History, Record, Recorder, Run};
