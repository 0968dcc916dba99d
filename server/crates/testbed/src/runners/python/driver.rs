//! The Python code that runs in the project's interpreter. It is part of the binary, so there is nothing to install.

use std::path::{Path, PathBuf};
use std::{fs, io};

use include_dir::{Dir, include_dir};
use xxhash_rust::xxh3::Xxh3;

static DRIVER: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/runners/python/driver");

/// Writes the driver beneath `parent`, unless it is there already, and returns its folder.
pub fn install(parent: &Path) -> io::Result<PathBuf> {
    let (files, mut version) = (|| DRIVER.files().chain(DRIVER.dirs().flat_map(Dir::files)), Xxh3::new());
    files().for_each(|file| version.update(file.contents()));
    let folder = parent.join(format!("driver-{:08x}", version.digest() as u32));
    fs::create_dir_all(folder.join("_testmend"))?;
    for file in files() {
        let path = folder.join(file.path());
        if fs::read(&path).ok().is_none_or(|found| found != file.contents()) {
            fs::write(path, file.contents())?;
        }
    }
    Ok(folder)
}
