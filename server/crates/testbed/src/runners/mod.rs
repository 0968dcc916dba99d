//! One module for each test framework, and what they share.

mod cargo;
mod clock;
mod command;
mod go;
mod hits;
pub mod junit;
pub mod node;
mod python;
mod reading;

pub use self::clock::BUILD_ALLOWANCE;
pub use self::reading::{failure, read};
use crate::framework::Framework;

/// Every framework. The first that claims a path runs its tests.
pub const FRAMEWORKS: &[&dyn Framework] = &[
    &command::TestCommand,
    &python::Python::Pytest,
    &python::Python::Unittest,
    &go::Go,
    &cargo::Cargo,
    &node::Node::Vitest,
    &node::Node::Jest,
    &node::Node::Mocha,
    &node::Node::Builtin,
];
