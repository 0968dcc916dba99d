//! Linux: Landlock, seccomp, private mounts and adopted orphans.

mod calls;
mod confine;
mod landlock;
mod mounts;
mod opened;
mod processes;

pub use self::calls::can_filter;
pub use self::confine::{Confinement, DEVICES, can_lay};
pub use self::landlock::sandbox_available;
pub use self::mounts::available as can_nest_rules;
pub use self::opened::Opened;
pub use self::processes::{Strays, child_exits, close_from, descendants, memory_of};

/// There are none beside the XDG folders.
pub fn own_caches() -> Vec<std::path::PathBuf> {
    Vec::new()
}
