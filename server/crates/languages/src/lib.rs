//! One [`Language`] for each grammar, and ways to read a syntax tree that hold for all of them.

mod description;
mod go;
pub mod idioms;
mod javascript;
mod kind;
mod language;
pub mod names;
mod python;
mod rust;
pub mod shapes;
pub mod syntax;

pub use self::description::{Surroundings, Words};
pub use self::kind::Kind;
pub use self::language::{Language, is, is_cache_folder};
pub use self::python::BYTECODE;
