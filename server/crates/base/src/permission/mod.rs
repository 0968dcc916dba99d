//! What a model may do without asking, and what must not leave the machine.
//!
//! This module decides and remembers. Putting a question to the user is the front end's job.

mod cmd;
mod policy;
mod posix;
mod request;
mod rule;
mod script;
mod secrets;

pub use self::policy::{Decision, Policy};
pub use self::request::{Answer, Request};
pub use self::rule::{Kind, Rule};
pub use self::secrets::{
    SHORTEST_SECRET, Secrets, credential_stores, is_local_file, is_masked, is_secret_file, values_in,
};
