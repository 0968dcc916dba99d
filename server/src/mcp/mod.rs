//! The front end for other agents, and the only module that knows the Model Context Protocol.
//!
//! A caller can grant itself no permission, choose no model and write no file.

mod runs;
mod server;
mod tools;

pub use self::server::serve;
