//! Results that last from call to call, each under a digest of all that it depends on.

use std::fs;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::time::Duration;

use base::data_file;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3;

/// Tests can depend on what no digest holds, such as a database or the date.
const KEPT_FOR: Duration = Duration::from_secs(12 * 60 * 60);
const MOST_RESULTS: usize = 24;

pub struct Kept {
    folder: PathBuf,
    /// Of what all results depend on.
    common: Xxh3,
}

impl Kept {
    pub fn new(folder: PathBuf, common: impl Hash) -> Self {
        let mut digest = Xxh3::new();
        (env!("CARGO_PKG_VERSION"), common).hash(&mut digest);
        Self { folder, common: digest }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &impl Hash) -> Option<T> {
        let file = self.file(key);
        file.metadata().ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < KEPT_FOR)?;
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    /// A result that cannot be stored only costs the next call its time. It must hold no secret.
    pub fn put(&self, key: &impl Hash, value: &impl Serialize) {
        _ = serde_json::to_vec(value).map(|bytes| data_file::replace(&self.file(key), &bytes));
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files = Vec::from_iter(files.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path()))));
        files.sort();
        files.iter().rev().skip(MOST_RESULTS).for_each(|(_, file)| _ = fs::remove_file(file));
    }

    pub fn forget(&self, key: &impl Hash) {
        _ = fs::remove_file(self.file(key));
    }

    fn file(&self, key: &impl Hash) -> PathBuf {
        let mut digest = self.common.clone();
        key.hash(&mut digest);
        self.folder.join(format!("{:016x}.json", digest.finish()))
    }
}
