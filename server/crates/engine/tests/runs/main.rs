//! Whole runs in this process: a real shadow, a scripted model, and a table in place of a test runner.
//! The table is a shell script, so Windows has only `tests/platforms`.
#![cfg(unix)]

mod agent_loop;
mod permissions;
mod project;
mod protection;
mod referee;
mod verdicts;
mod warnings;
