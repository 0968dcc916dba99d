//! Whole runs in this process: a real shadow, a scripted model, and a table in place of a test runner.

mod agent_loop;
mod permissions;
mod project;
mod protection;
mod referee;
mod verdicts;
mod warnings;
