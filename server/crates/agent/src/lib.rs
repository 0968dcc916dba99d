//! The solvers that use a language model: our loop of think, act, observe and evaluate, with its tools and guards, and
//! an outside agent.

mod act;
mod guards;
mod outside;
mod prompt;
mod replace;
mod tools;
mod transcript;
mod turns;

pub use self::outside::{INSIDE_A_RUN, OutsideAgent, Program, offer};
pub use self::transcript::first_step;
pub use self::turns::AgentLoop;
