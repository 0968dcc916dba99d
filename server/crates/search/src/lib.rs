//! The search for small edits that make failing tests pass, without a language model.
//!
//! Edits are tried in the order of their odds. One that passes is only a survivor: the search goes on for rivals, and
//! an edit that the tests do not pin down is only a lead. Nothing here is a verdict; the oracle checks what is chosen.

mod candidate;
mod check;
mod compare;
mod confinement;
mod constant;
mod doubts;
mod edit;
mod explore;
mod families;
mod findings;
mod forks;
mod likeness;
mod moves;
mod outcome;
mod plan;
mod problem;
mod queue;
mod renames;
mod searcher;
mod sense;
mod signs;
mod solver;
mod survey;
mod survivor;
mod suspicion;
mod token_model;
mod trial;
mod unfinished;
mod warm_up;
mod weights;
mod words;

pub use self::findings::Fix;
pub use self::searcher::{Query, Searcher};
pub use self::signs::edits_with_signs;
pub use self::solver::SearchSolver;
