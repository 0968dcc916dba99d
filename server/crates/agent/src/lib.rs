//! The solver that asks a language model: the loop of think, act, observe and evaluate, with its tools and guards.

mod act;
mod guards;
mod prompt;
mod replace;
mod tools;
mod transcript;
mod turns;

pub use self::transcript::first_step;
pub use self::turns::AgentLoop;
