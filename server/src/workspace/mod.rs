//! The user's files, the shadow that stands in for them, and the patch that lies between the two.
//!
//! Only `disk::apply` ever writes into the project.

mod disk;
pub mod edit;
mod files;
mod git;
mod ignored;
mod large;
mod mirror;
mod opened;
mod patch;
mod path;
mod repository;
mod shadow;
mod slot;
mod state;
mod text;
mod unified;

pub use self::disk::{Buffers, apply, read_current, read_disk};
pub use self::files::{link, remove, write_new};
pub use self::git::git;
pub use self::opened::Opened;
pub use self::patch::{Change, Conflict, Content, Hunk, Patch, changed_ranges};
pub use self::path::{RelPath, expand_home, find_root, follow_links};
pub use self::shadow::Shadow;
pub use self::state::{Currency, ProjectState};
pub use self::text::Text;

/// The largest file that is read, edited or put in a patch.
pub const FILE_LIMIT: u64 = 16 << 20;

/// Runs work on the disk without holding up the other tasks.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
