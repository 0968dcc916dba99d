//! What the workspace needs from the file system. All that is specific to Unix is here.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Changes whenever a file does. It holds the status change time, which no program can set back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64);

impl Stamp {
    /// Matches no file.
    pub const UNKNOWN: Self = Self(0);

    pub const FOLDER: Self = Self(1);

    pub fn of(metadata: &Metadata) -> Self {
        let times =
            [metadata.ctime(), metadata.ctime_nsec(), metadata.mtime(), metadata.mtime_nsec()].map(i64::cast_unsigned);
        let facts = [times, [metadata.size(), metadata.ino(), metadata.mode().into(), 0]];
        Self(xxh3_64(facts.map(|row| row.map(u64::to_le_bytes)).as_flattened().as_flattened()))
    }

    /// Follows links. None for what is not a plain file.
    pub fn of_file(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(Metadata::is_file).as_ref().map(Self::of)
    }

    pub fn at(path: &Path) -> Self {
        path.symlink_metadata().map_or(Self::UNKNOWN, |metadata| Self::of(&metadata))
    }
}

pub fn changed_at(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0).cast_unsigned(), metadata.ctime_nsec() as u32)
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

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Gives a new file the owner and mode of the one that it replaces.
pub fn set_mode_and_owner(file: &File, like: Option<&Metadata>, executable: bool) -> io::Result<()> {
    let mode = like.map_or(0o644, |like| like.mode() & 0o7777);
    let mode = match (executable, mode & 0o100 != 0) {
        (true, false) => mode | (mode & 0o444) >> 2,
        (false, true) => mode & !0o111,
        _ => mode,
    };
    if let Some(like) = like {
        // Only root may give a file away; anyone else already owns it, or cannot help it.
        _ = std::os::unix::fs::fchown(file, Some(like.uid()), Some(like.gid()));
    }
    file.set_permissions(Permissions::from_mode(mode))
}

/// Makes a symbolic link at `path`.
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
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
        return fs::remove_file(path)
            .or_else(|error| unlock(path.parent().ok_or(error)?).and_then(|()| fs::remove_file(path)));
    }
    fs::remove_dir_all(path).or_else(|_| {
        unlock(path)?;
        fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
        fs::remove_dir(path)
    })
}

fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))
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
    const LEAST_BYTES: u64 = 1 << 20;
    rustix::fs::statvfs(folder).is_ok_and(|disk| {
        let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        (disk.f_blocks > 0 && free.saturating_mul(disk.f_frsize) < LEAST_BYTES)
            || (disk.f_files > 0 && disk.f_ffree == 0)
    })
}

pub fn has_other_names(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() > 1)
}

/// Access lists are among them. Those that only root may set are passed over.
pub fn copy_attributes(from: &Path, to: &Path) {
    for name in xattr::list(from).into_iter().flatten() {
        _ = xattr::get(from, &name).and_then(|value| xattr::set(to, &name, &value.unwrap_or_default()));
    }
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

pub fn touch(file: &Path) -> io::Result<()> {
    File::open(file)?.set_modified(SystemTime::now())
}
