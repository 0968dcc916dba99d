//! The Python code that runs in the project's interpreter. It is part of the binary, so there is nothing to install.

use std::path::{Path, PathBuf};
use std::{fs, io};

use xxhash_rust::xxh3::Xxh3;

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("driver/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "__main__.py",
    "make_venv.py",
    "_testmend/__init__.py",
    "_testmend/bytecode.py",
    "_testmend/clock.py",
    "_testmend/coverage.py",
    "_testmend/failure.py",
    "_testmend/missing.py",
    "_testmend/paths.py",
    "_testmend/probe.py",
    "_testmend/pytest_run.py",
    "_testmend/request.py",
    "_testmend/session.py",
    "_testmend/swap.py",
    "_testmend/trials.py",
    "_testmend/unittest_result.py",
    "_testmend/unittest_run.py",
    "_testmend/values.py",
    "_testmend/warm.py",
    "_testmend/watch.py",
    "_testmend/xdist_reports.py",
];

/// Writes the driver beneath `parent`, unless it is there already, and returns its folder.
pub fn install(parent: &Path) -> io::Result<PathBuf> {
    let mut version = Xxh3::new();
    FILES.iter().for_each(|(_, text)| version.update(text.as_bytes()));
    let folder = parent.join(format!("driver-{:08x}", version.digest() as u32));
    fs::create_dir_all(folder.join("_testmend"))?;
    for (name, text) in FILES {
        let path = folder.join(name);
        if fs::read(&path).ok().is_none_or(|found| found != text.as_bytes()) {
            fs::write(path, text)?;
        }
    }
    Ok(folder)
}
