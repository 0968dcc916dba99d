//! The shadow's own git repositories. Each has a copy of the user's references, index and settings, and reads their
//! objects where they lie. What git writes goes to the copy.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use base::follow_links;
use system::files::{self, Stamp};
use xxhash_rust::xxh3::Xxh3;

/// Stores of content, and other checkouts' parts.
const NOT_COPIED: [&str; 5] = ["objects", "lfs", "annex", "modules", "worktrees"];
/// These would make the copy a part of the user's repository.
const TIES: [&str; 2] = ["commondir", "gitdir"];

pub struct Repositories {
    root: PathBuf,
    tree: PathBuf,
    record: PathBuf,
    /// For each `.git`, the state of the user's when it was copied, and that of the copy.
    states: BTreeMap<PathBuf, (u64, u64)>,
    new: Vec<PathBuf>,
}

impl Repositories {
    /// Copies those of `places` that have changed, here or there, since the last run.
    pub fn open(root: &Path, tree: &Path, places: &BTreeSet<PathBuf>, record: &Path) -> Self {
        let known: BTreeMap<PathBuf, (u64, u64)> =
            fs::read(record).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default();
        let state = |place: &PathBuf| {
            let source =
                sources(&root.join(place)).iter().fold(0, |state, folder| state ^ state_of(folder, &NOT_COPIED));
            let copy = known.get(place).filter(|(then, _)| *then == source).map_or(0, |(_, copy)| *copy);
            (place.clone(), (source, copy))
        };
        let states = places.iter().map(state).collect();
        let mut repositories =
            Self { root: root.to_owned(), tree: tree.to_owned(), record: record.to_owned(), states, new: Vec::new() };
        repositories.restore();
        repositories
    }

    /// Undoes what was done to the copies. One that cannot be made is left out, and the control shows if that matters.
    pub fn restore(&mut self) {
        for (place, (_, state)) in &mut self.states {
            let copy = self.tree.join(place);
            if *state != state_of(&copy, &[]) {
                if copy_repository(&self.root.join(place), &copy).is_err() {
                    _ = files::remove(&copy);
                }
                *state = state_of(&copy, &[]);
                self.new.extend(place.parent().map(Path::to_owned));
            }
        }
    }

    pub fn take_new(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.new)
    }

    pub fn accept(&mut self) {
        for (place, (_, state)) in &mut self.states {
            *state = state_of(&self.tree.join(place), &[]);
        }
        // Without the record, the next run only copies again.
        _ = postcard::to_stdvec(&self.states).map(|bytes| fs::write(&self.record, bytes));
    }
}

/// The folder that holds the objects, then a work tree's own if it has one. A submodule's `.git` is a file.
pub fn sources(place: &Path) -> Vec<PathBuf> {
    let named_in = |file: &Path, prefix: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(follow_links(&file.parent()?.join(text.strip_prefix(prefix)?.trim())))
    };
    let own = named_in(place, "gitdir:").unwrap_or_else(|| follow_links(place));
    named_in(&own.join("commondir"), "").into_iter().chain([own]).collect()
}

fn state_of(folder: &Path, left_out: &[&str]) -> u64 {
    let mut state = Xxh3::new();
    let Ok(()) = files::walk::<Infallible>(folder, |path, metadata| {
        if !metadata.is_dir() {
            (path, Stamp::of(metadata)).hash(&mut state);
        }
        Ok(!left_out.iter().any(|name| path == Path::new(name)))
    });
    state.finish()
}

fn copy_repository(place: &Path, copy: &Path) -> io::Result<()> {
    files::remove(copy)?;
    fs::create_dir_all(copy.join("objects/info"))?;
    let sources = sources(place);
    for source in &sources {
        files::walk::<io::Error>(source, |path, metadata| {
            let is_left_out = NOT_COPIED.iter().chain(&TIES).any(|name| path == Path::new(name));
            if is_left_out || path.extension().is_some_and(|extension| extension == "lock") {
                return Ok(false);
            }
            if metadata.is_dir() {
                fs::create_dir_all(copy.join(path))?;
            } else if source.join(path).is_file() {
                // Git may remove a file of its own at any moment.
                _ = fs::copy(source.join(path), copy.join(path));
            }
            Ok(true)
        })?;
    }
    fs::write(copy.join("objects/info/alternates"), sources[0].join("objects").as_os_str().as_encoded_bytes())?;
    for settings in ["config", "config.worktree"].map(|name| copy.join(name)).iter().filter(|file| file.exists()) {
        // The last value counts. The user's could name their own folder, or start a monitor that outlives the run.
        let ours = b"\n[core]\n\tbare = false\n\tworktree = ..\n\tfsmonitor = false\n";
        fs::write(settings, [fs::read(settings)?, ours.to_vec()].concat())?;
    }
    Ok(())
}
