//! A fingerprint of all that tests can see of a project, which ties a proof to the state that it was made for.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fs;
use std::hash::{Hash, Hasher};
use std::path::Path;

use base::config::Dirs;
use base::{Buffers, FILE_LIMIT, RelPath, follow_links};
use languages::BYTECODE;
use serde::{Deserialize, Serialize};
use system::files::{self, Stamp};
use xxhash_rust::xxh3::Xxh3;

use super::disk::{read_current, read_disk};
use super::ignored::Ignored;
use super::mirror::Handling;
use super::repository;

/// Package managers rewrite these whenever they change `node_modules`.
const INSTALLED: [&str; 4] = [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectState {
    /// Files that count by their content: those that were open or had just been changed. Any other counts by its stamp.
    by_content: BTreeSet<RelPath>,
    /// Of the files that git does not ignore, and of all else. Text, since JSON readers round large numbers.
    digests: [String; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// Only ignored files, installed packages or git's references have changed. A log may do so all the time.
    SurroundingsChanged,
    FilesChanged,
}

impl ProjectState {
    /// Must come before the snapshot, so that a change between the two counts as a change.
    pub fn take(root: &Path, buffers: &Buffers, dirs: &Dirs) -> Self {
        let mut state = Self { by_content: buffers.keys().cloned().collect(), ..Self::default() };
        state.digests = state.digest(root, buffers, dirs, true);
        state
    }

    /// The same files count by their content, so two results are equal if nothing has changed between them.
    pub fn taken_again(&self, root: &Path, buffers: &Buffers, dirs: &Dirs) -> Self {
        let mut state = self.clone();
        state.digests = state.digest(root, buffers, dirs, false);
        state
    }

    pub fn compared_with(&self, now: &Self) -> Freshness {
        match [0, 1].map(|part| self.digests[part] == now.digests[part]) {
            [false, _] => Freshness::FilesChanged,
            [true, false] => Freshness::SurroundingsChanged,
            [true, true] => Freshness::Current,
        }
    }

    fn digest(&mut self, root: &Path, buffers: &Buffers, dirs: &Dirs, is_first: bool) -> [String; 2] {
        let (own, ignored) = ([&dirs.shadows, &dirs.data].map(|folder| follow_links(folder)), Ignored::new(root));
        // A sum does not depend on the order in which a folder is listed.
        let mut sums = [0u64; 2];
        let mut add = |is_surroundings: bool, digest: u64| {
            sums[usize::from(is_surroundings)] = sums[usize::from(is_surroundings)].wrapping_add(digest);
        };
        let Ok(()) = files::walk::<Infallible>(root, |path, metadata| {
            let (whole, file) = (root.join(path), RelPath::new(path).unwrap_or_default());
            let sort = Handling::of(&whole, metadata, &own);
            match sort {
                Handling::Repository => add(true, references(&whole)),
                Handling::Rebuilt => add(true, packages(&whole)),
                Handling::Copied if !metadata.is_dir() => {
                    if is_first && metadata.is_file() && metadata.len() <= FILE_LIMIT && !files::is_settled(metadata) {
                        self.by_content.insert(file.clone());
                    }
                    if !self.by_content.contains(&file) {
                        add(ignored.matches(&file), digest_of((path, Stamp::of(metadata))));
                    }
                }
                _ => {}
            }
            Ok(sort == Handling::Copied)
        });
        for file in self.by_content.iter().chain(buffers.keys().filter(|file| !self.by_content.contains(file))) {
            let content = read_current(root, buffers, file);
            // To open a file changes nothing.
            if self.by_content.contains(file) || content != read_disk(&file.under(root)) {
                add(ignored.matches(file), digest_of((file, content)));
            }
        }
        sums.map(|sum| format!("{sum:016x}"))
    }
}

fn digest_of(value: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The commit that is checked out, and the tags.
fn references(repository: &Path) -> u64 {
    let folders = repository::sources(repository);
    let read = |name: &str| folders.iter().rev().find_map(|folder| fs::read_to_string(folder.join(name)).ok());
    let head = read("HEAD").unwrap_or_default();
    let commit = head.strip_prefix("ref:").and_then(|branch| read(branch.trim()));
    digest_of((commit, &head, names(&folders[0].join("refs/tags"))))
}

/// Which packages an environment holds. Its caches do not count.
fn packages(environment: &Path) -> u64 {
    let libraries = names(&environment.join("lib")).into_iter().map(|python| environment.join("lib").join(python));
    let libraries = libraries.chain([environment.join("Lib")]);
    let mut python: Vec<_> = libraries.flat_map(|library| names(&library.join("site-packages"))).collect();
    python.retain(|name| name != BYTECODE);
    let node = INSTALLED.map(|name| Stamp::at(&environment.join(name)));
    if python.is_empty() && node == [Stamp::UNKNOWN; 4] { 0 } else { digest_of((python, node)) }
}

fn names(folder: &Path) -> BTreeSet<std::ffi::OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_tests_can_see_counts_and_nothing_else_does() {
        let folder = tempfile::tempdir().unwrap();
        let (root, dirs) = (folder.path(), Dirs::default());
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        };
        let open = |path: &str, text: &str| Buffers::from([(RelPath::new(path).unwrap(), text.to_owned())]);
        [("a.py", "a"), ("b.py", "b"), (".gitignore", ".env")].into_iter().for_each(|(path, text)| write(path, text));
        let state = ProjectState::take(root, &open("a.py", "typed"), &dirs);
        let now = |buffers: &Buffers| state.compared_with(&state.taken_again(root, buffers, &dirs));

        assert_eq!(now(&open("a.py", "typed more")), Freshness::FilesChanged);
        assert_eq!(now(&Buffers::new()), Freshness::FilesChanged);
        write("a.py", "typed");
        write("__pycache__/a.pyc", "");
        write(".pytest_cache/CACHEDIR.TAG", "");
        assert_eq!(now(&open("b.py", "b")), Freshness::Current);
        write(".env", "A=1");
        assert_eq!(now(&Buffers::new()), Freshness::SurroundingsChanged);
        write("new.py", "");
        assert_eq!(now(&Buffers::new()), Freshness::FilesChanged);
    }
}
