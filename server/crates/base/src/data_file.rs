//! Writing testmend's own files, which another run may be reading or writing at the same moment.

use std::fs::{self, File};
use std::io::{Result, Write};
use std::path::Path;

/// A reader sees the old bytes or the new ones, never a part.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder_of(path)?)?;
    file.write_all(bytes)?;
    // On Windows, only the standard library's way can replace a file that is being read.
    file.persist(path).map(drop).or_else(|failed| fs::rename(failed.file.path(), path))
}

/// Keeps other runs from changing the file between a read and a `replace`, until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    folder_of(path)?;
    let lock = File::create(path.with_extension("lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn folder_of(path: &Path) -> Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map(|()| folder)
}
