//! Files on Unix: modes, owners, status change times and symbolic links.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// They hold the status change time, which no program can set back.
pub fn facts(metadata: &Metadata) -> [[u64; 4]; 2] {
    let times = [metadata.ctime(), metadata.ctime_nsec(), metadata.mtime(), metadata.mtime_nsec()];
    [times.map(i64::cast_unsigned), [metadata.size(), metadata.ino(), metadata.mode().into(), 0]]
}

pub fn changed_at(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0).cast_unsigned(), metadata.ctime_nsec() as u32)
}

pub fn set_modified(file: &Path, time: SystemTime) -> io::Result<()> {
    File::open(file)?.set_modified(time)
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Whether the user may write to an existing file or folder.
pub fn may_write(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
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

/// Makes a link at `path`.
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

pub fn remove_file_or_link(path: &Path, _metadata: &Metadata) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| unlock(path.parent().ok_or(error)?).and_then(|()| fs::remove_file(path)))
}

pub fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}

/// Moves `new` into the place of `file`, with its attributes. Access lists are among them.
pub fn replace(new: &Path, file: &Path) -> io::Result<()> {
    for name in xattr::list(file).into_iter().flatten() {
        // Only root may set some of them.
        _ = xattr::get(file, &name).and_then(|value| xattr::set(new, &name, &value.unwrap_or_default()));
    }
    fs::rename(new, file)
}

/// Whether it failed because another program has the file open.
pub fn is_in_use(_error: &io::Error) -> bool {
    false
}

pub fn is_disk_full(folder: &Path, least_bytes: u64) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|disk| {
        let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        (disk.f_blocks > 0 && free.saturating_mul(disk.f_frsize) < least_bytes)
            || (disk.f_files > 0 && disk.f_ffree == 0)
    })
}

pub fn has_other_names(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() > 1)
}

/// Keeps other users out.
pub fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Makes a folder and those above it. Other users cannot look into the new ones.
pub fn create_private(folder: &Path) -> io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700).create(folder)
}
