//! testmend fixes failing tests in a private copy of a project, and proves each fix before it offers it.

mod agent;
mod config;
mod display;
mod evidence;
mod history;
mod model;
mod oracle;
mod permission;
mod process;
mod repair;
mod runner;
mod syntax;
mod workspace;

/// Property tests use one fixed seed, so that a failure seen once is seen on every machine.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(0x7e57), failure_persistence: None, ..Config::default() }
}
