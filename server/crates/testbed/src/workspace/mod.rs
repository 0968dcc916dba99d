//! The user's files, and the shadow that stands in for them. Only `disk::write_patch` ever writes into the project.

mod commit;
mod disk;
mod environment;
mod git;
mod hide;
mod ignored;
mod large;
mod mirror;
mod repository;
mod shadow;
mod slot;
mod state;
mod surroundings;

pub use self::commit::{Commit, Difference};
pub use self::disk::{read_current, read_disk, write_patch};
pub use self::environment::digest_of_environment;
pub use self::git::git;
pub use self::shadow::Shadow;
pub use self::state::{Freshness, ProjectState};
