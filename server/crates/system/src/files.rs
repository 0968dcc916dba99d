//! What the workspace needs from the file system.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::os::files as os;
pub use crate::os::files::{
    changed_at, create_private, has_other_names, is_executable, is_in_use, link, make_private, may_write, replace,
    set_mode_and_owner, set_modified,
};

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64);

impl Stamp {
    /// Matches no file.
    pub const UNKNOWN: Self = Self(0);

    pub const FOLDER: Self = Self(1);

    pub fn of(metadata: &Metadata) -> Self {
        Self(xxh3_64(os::facts(metadata).map(|row| row.map(u64::to_le_bytes)).as_flattened().as_flattened()))
    }

    /// Follows links. None for what is not a plain file.
    pub fn of_file(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(Metadata::is_file).as_ref().map(Self::of)
    }

    pub fn at(path: &Path) -> Self {
        path.symlink_metadata().map_or(Self::UNKNOWN, |metadata| Self::of(&metadata))
    }
}

/// A file that was changed just now could change again within the same tick of a coarse clock, and keep its stamp.
pub fn is_settled(metadata: &Metadata) -> bool {
    changed_at(metadata) + Duration::from_secs(2) < SystemTime::now()
}

/// Waits for the file system's clock to move, so that no later write can share a time with an earlier one.
pub fn tick(marker: &Path) -> io::Result<()> {
    let touch = || fs::write(marker, "-").and_then(|()| marker.metadata()).map(|metadata| changed_at(&metadata));
    let before = touch()?;
    for _ in 0..2500 {
        if touch()? != before {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Makes a link at `path`, or where the system has none to give, a copy of what it would lead to.
pub fn link_or_copy(target: &Path, path: &Path) -> io::Result<()> {
    link(target, path).or_else(|error| match path.parent().map(|folder| folder.join(target)) {
        Some(source) if error.kind() != io::ErrorKind::AlreadyExists => copy_all(&source, path),
        _ => Err(error),
    })
}

/// Copies a file, or a folder with all that it holds.
pub fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir(to)?;
    // Links are not followed, since they may lead in a circle.
    walk(from, |path, metadata| {
        match metadata.is_dir() {
            true => fs::create_dir(to.join(path))?,
            false if from.join(path).is_file() => _ = fs::copy(from.join(path), to.join(path))?,
            false => _ = link(&from.join(path), &to.join(path)),
        }
        Ok(true)
    })
}

/// Replaces whatever is at `path`, without writing through a link.
pub fn write_new(path: &Path, bytes: &[u8], executable: bool) -> io::Result<()> {
    remove(path)?;
    let mut file = File::create_new(path)?;
    file.write_all(bytes)?;
    set_mode_and_owner(&file, None, executable)
}

/// Removes a file, a link or a whole folder, even one that a test has locked.
pub fn remove(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        forget_bytecode(path);
        return os::remove_file_or_link(path, &metadata);
    }
    fs::remove_dir_all(path).or_else(|_| {
        os::unlock(path)?;
        fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
        fs::remove_dir(path)
    })
}

/// Python trusts its cached bytecode while a file's size and the second of its last change stay the same.
pub fn forget_bytecode(path: &Path) {
    let (Some(stem), true) = (path.file_stem(), path.extension().is_some_and(|extension| extension == "py")) else {
        return;
    };
    let (cache, start) = (path.with_file_name("__pycache__"), format!("{}.", stem.display()));
    for entry in fs::read_dir(&cache).into_iter().flatten().flatten().filter(|_| !cache.is_symlink()) {
        if entry.file_name().to_string_lossy().starts_with(&start) {
            _ = fs::remove_file(entry.path());
        }
    }
}

/// Visits all below `folder`, with paths from there, a folder before what it holds. `visit` says whether to go into
/// a folder. Links are not followed, and what cannot be read is passed over.
pub fn walk<E>(folder: &Path, mut visit: impl FnMut(&Path, &Metadata) -> Result<bool, E>) -> Result<(), E> {
    let mut waiting = vec![std::path::PathBuf::new()];
    while let Some(inner) = waiting.pop() {
        for entry in fs::read_dir(folder.join(&inner)).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let path = inner.join(entry.file_name());
            if visit(&path, &metadata)? && metadata.is_dir() {
                waiting.push(path);
            }
        }
    }
    Ok(())
}

pub fn is_disk_full(folder: &Path) -> bool {
    os::is_disk_full(folder, 1 << 20)
}

pub fn touch(file: &Path) -> io::Result<()> {
    set_modified(file, SystemTime::now())
}
