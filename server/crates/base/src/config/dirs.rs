//! Where testmend keeps the user's settings, its shadows and its history.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use xxhash_rust::xxh3::xxh3_64;

use crate::path::{expand_home, follow_links};

/// All paths are absolute. None is created until something is written there.
#[derive(Clone, Debug, Default)]
pub struct Dirs {
    pub config_file: PathBuf,
    /// Can be deleted at any time.
    pub shadows: PathBuf,
    pub data: PathBuf,
}

impl Dirs {
    /// One folder if `TESTMEND_HOME` is set, and otherwise the platform's conventions.
    pub fn locate() -> Result<Self> {
        if let Some(home) = std::env::var_os("TESTMEND_HOME").filter(|home| !home.is_empty()) {
            let home = std::path::absolute(expand_home(Path::new(&home)))
                .context("TESTMEND_HOME is relative and the current folder is gone; set it to an absolute path")?;
            return Ok(Self { config_file: home.join("config.toml"), shadows: home.join("shadows"), data: home });
        }
        let platform = etcetera::choose_base_strategy().context("no home folder was found; set TESTMEND_HOME")?;
        Ok(Self {
            config_file: platform.config_dir().join("testmend").join("config.toml"),
            shadows: shadows_in(&platform.cache_dir(), platform.home_dir()),
            data: platform.data_dir().join("testmend"),
        })
    }

    /// The folder for what is kept about one project: runs, notes, stored permissions, coverage.
    pub fn project_data(&self, root: &Path) -> PathBuf {
        let root =
            if root.exists() { follow_links(&std::path::absolute(root).unwrap_or_default()) } else { root.to_owned() };
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(40).collect();
        self.data.join("projects").join(format!("{name}-{:016x}", xxh3_64(root.as_os_str().as_encoded_bytes())))
    }
}

/// Tests see the shadow's whole path. Runners, coverage tools and file servers pass over paths with a hidden folder,
/// a cache or the word "test" in them, so the usual `~/.cache/testmend` would change what the tests do.
fn shadows_in(cache: &Path, home: &Path) -> PathBuf {
    let is_hidden = cache.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    (if is_hidden { home } else { cache }).join("mend-shadows")
}
