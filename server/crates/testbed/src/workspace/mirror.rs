//! Keeps one folder a copy of another, by comparing file stamps with a manifest.
//!
//! Each file is also kept in a store that no test can write to. The copy is put back from there, and never from the
//! project, which the user goes on changing.
//!
//! A file is written only when its content differs, and then gets the present time: builds stay incremental, and
//! never take a restored file for one that they have already seen. An ignored file keeps its own time, so that an old
//! build does not pass for a fresh one.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base::display::number;
use base::{FILE_LIMIT, RelPath, System, follow_links};
use languages::{BYTECODE, Language, is_cache_folder};
use serde::{Deserialize, Serialize};
use system::files::{self, Stamp};
use xxhash_rust::xxh3::xxh3_128;

use super::disk::read_disk;
use super::ignored::Ignored;
use super::large::Large;

const MOST_FILES: usize = 500_000;
const UNREADABLE: [io::ErrorKind; 2] = [io::ErrorKind::NotFound, io::ErrorKind::PermissionDenied];
/// Marks a folder that a runner asked to keep.
const KEPT: &str = ".kept";
pub const HISTORIES: [&str; 4] = [".git", ".hg", ".svn", ".jj"];
/// What marks a folder as an environment or a cache, which a runner rebuilds in its own way.
const CACHE_TAG: &str = "CACHEDIR.TAG";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Folder,
    File { source: Stamp, copy: Stamp },
    Link { source: Stamp, copy: Stamp },
}

pub struct Mirror {
    root: PathBuf,
    tree: PathBuf,
    manifest: PathBuf,
    store: PathBuf,
    pub entries: BTreeMap<OsString, Entry>,
    /// Folders that are not copied. What a runner builds in their place is left alone.
    pub left_out: BTreeSet<PathBuf>,
    /// The `.git` of the project, and those of its submodules.
    pub repositories: BTreeSet<PathBuf>,
    pub size: u64,
    ignored: Arc<Ignored>,
    /// Files and folders that are too large to copy.
    linked: HashSet<PathBuf>,
}

/// What a copy leaves out.
pub struct Limits<'a> {
    /// Where testmend keeps its things.
    pub own: &'a [PathBuf],
    pub bytes: u64,
    /// Whether something stops tests from writing through a link.
    pub links_are_safe: bool,
}

/// What becomes of a file or folder of the project.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handling {
    Copied,
    Repository,
    /// An environment or a cache.
    Rebuilt,
    PassedOver,
}

impl Handling {
    /// `own` are testmend's folders.
    pub fn of(path: &Path, metadata: &Metadata, own: &[PathBuf]) -> Self {
        let markers = || Language::all().flat_map(|language| language.build_markers).chain([&CACHE_TAG]);
        let is_marked = || markers().any(|marker| path.join(marker).exists());
        match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            ".git" => Self::Repository,
            name if HISTORIES.contains(&name) || name == BYTECODE => Self::PassedOver,
            _ if metadata.is_file() => Self::Copied,
            _ if own.iter().any(|own| own == path) || !(metadata.is_dir() || metadata.is_symlink()) => Self::PassedOver,
            name if is_cache_folder(name) || is_marked() => Self::Rebuilt,
            _ => Self::Copied,
        }
    }
}

impl Mirror {
    /// Brings `tree` up to date with `root`. The manifest and the store are kept in `folder`.
    pub fn sync(root: &Path, tree: &Path, folder: &Path, ignored: Arc<Ignored>, limits: &Limits<'_>) -> Result<Self> {
        let (manifest, store) = (folder.join("manifest"), folder.join("snapshot"));
        let (entries, mut left_out): (_, BTreeSet<PathBuf>) =
            fs::read(&manifest).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default();
        // A build folder that only the copy has is worth keeping too.
        left_out.retain(|folder| !root.join(folder).exists() && tree.join(folder).join(KEPT).exists());
        let (root, tree) = (root.to_owned(), tree.to_owned());
        let (repositories, linked) = Default::default();
        let mut mirror =
            Self { root, tree, manifest, store, entries, left_out, repositories, size: 0, ignored, linked };
        let mut stale = mirror.scan_source(limits)?;
        fs::create_dir_all(&mirror.tree)?;
        fs::create_dir_all(&mirror.store)?;
        for path in &stale {
            let stored = mirror.take(path);
            stored.with_context(|| {
                format!("cannot copy {} into the shadow; check the free disk space", path.display())
            })?;
        }
        stale.extend(mirror.differences());
        if !stale.is_empty() {
            stale.iter().try_for_each(|path| mirror.restore(path))?;
            mirror.save()?;
        }
        Ok(mirror)
    }

    /// Makes a folder of the copy that lasts from run to run, whether or not the project has it.
    pub fn keep(&mut self, folder: &Path) -> Result<()> {
        self.entries.retain(|path, _| !Path::new(path).starts_with(folder));
        self.left_out.insert(folder.to_owned());
        let copy = self.tree.join(folder);
        if copy.is_symlink() {
            files::remove(&copy)?;
        }
        fs::create_dir_all(&copy)?;
        File::options().append(true).create(true).open(copy.join(KEPT))?;
        self.save()
    }

    pub fn save(&self) -> Result<()> {
        let unfinished = self.manifest.with_extension("new");
        fs::write(&unfinished, postcard::to_stdvec(&(&self.entries, &self.left_out))?)?;
        Ok(fs::rename(unfinished, &self.manifest)?)
    }

    /// Lists the project in `entries`, and returns what has changed there since the last time.
    fn scan_source(&mut self, limits: &Limits<'_>) -> Result<BTreeSet<PathBuf>> {
        let (own, limit, ignored) = (limits.own, limits.bytes, self.ignored.clone());
        let mut large = Large::new(limits.links_are_safe.then_some(&*ignored));
        let (root, mut known, mut stale) = (self.root.clone(), std::mem::take(&mut self.entries), BTreeSet::new());
        files::walk(&root, |path, metadata| {
            let sort = Handling::of(&root.join(path), metadata, own);
            self.repositories.extend((sort == Handling::Repository).then(|| path.to_owned()));
            self.left_out.extend((sort == Handling::Rebuilt).then(|| path.to_owned()));
            if sort != Handling::Copied {
                return Ok(false);
            }
            let is_linked = large.holds(&root, path, metadata);
            self.linked.extend(is_linked.then(|| path.to_owned()));
            let is_link = is_linked || metadata.is_symlink();
            let entry = match known.remove(path.as_os_str()) {
                Some(Entry::Folder) if metadata.is_dir() && !is_link => Entry::Folder,
                Some(entry @ Entry::File { source, .. }) if !is_link && source == Stamp::of(metadata) => entry,
                Some(entry @ Entry::Link { source, .. }) if is_link && source == Stamp::of(metadata) => entry,
                _ => {
                    stale.insert(path.to_owned());
                    if metadata.is_dir() {
                        Entry::Folder
                    } else {
                        Entry::File { source: Stamp::UNKNOWN, copy: Stamp::UNKNOWN }
                    }
                }
            };
            self.entries.insert(path.into(), entry);
            self.size += if is_linked { 0 } else { metadata.len() };
            ensure!(
                self.entries.len() <= MOST_FILES,
                "{} holds more than {} files, too many to copy; run testmend in the project's own folder or repository",
                root.display(),
                number(MOST_FILES as u64)
            );
            ensure!(
                self.size <= limit,
                "{} is larger than `shadow_limit_mb` ({} MB); raise that setting, or move large data out of the project",
                root.display(),
                number(limit >> 20)
            );
            Ok(!is_linked)
        })?;
        for gone in known.keys() {
            files::remove(&self.stored(Path::new(gone)))?;
        }
        Ok(stale)
    }

    /// What was changed, added or removed in the copy.
    pub fn differences(&self) -> BTreeSet<PathBuf> {
        let (mut differing, mut seen) = (BTreeSet::new(), HashSet::with_capacity(self.entries.len()));
        let Ok(()) = files::walk::<Infallible>(&self.tree, |path, metadata| {
            let is_apart = self.left_out.contains(path) || self.repositories.contains(path);
            if is_apart || (metadata.is_dir() && path.ends_with(BYTECODE)) {
                return Ok(false);
            }
            let found = self.entries.get_key_value(path.as_os_str());
            seen.extend(found.map(|(key, _)| key.as_os_str()));
            let is_same = match found {
                Some((_, Entry::Folder)) => metadata.is_dir(),
                Some((_, Entry::File { copy, .. } | Entry::Link { copy, .. })) => *copy == Stamp::of(metadata),
                None => false,
            };
            if !is_same {
                differing.insert(path.to_owned());
            }
            Ok(true)
        });
        if seen.len() < self.entries.len() {
            differing.extend(self.entries.keys().filter(|key| !seen.contains(key.as_os_str())).map(PathBuf::from));
        }
        differing
    }

    /// Where the snapshot's version of a file lies, or the target of a link.
    pub fn stored(&self, path: &Path) -> PathBuf {
        self.store.join(format!("{:032x}", xxh3_128(path.as_os_str().as_encoded_bytes())))
    }

    /// Puts a file of the project into the store. One that has just gone, or cannot be read, is no part of the snapshot.
    fn take(&mut self, path: &Path) -> io::Result<()> {
        let (from, stored, is_linked) = (self.root.join(path), self.stored(path), self.linked.contains(path));
        files::remove(&stored)?;
        let taken = from.symlink_metadata().and_then(|metadata| {
            let source = if files::is_settled(&metadata) { Stamp::of(&metadata) } else { Stamp::UNKNOWN };
            if metadata.is_symlink() || is_linked {
                let target = from.read_link().map_or_else(|_| from.clone(), |target| self.repoint_link(&from, target));
                let text = postcard::to_stdvec(target.as_os_str()).map_err(io::Error::other)?;
                return fs::write(&stored, text).map(|()| Entry::Link { source, copy: Stamp::UNKNOWN });
            } else if metadata.is_dir() {
                return Ok(Entry::Folder);
            }
            fs::copy(&from, &stored)?;
            files::set_modified(&stored, metadata.modified()?)?;
            Ok(Entry::File { source, copy: Stamp::UNKNOWN })
        });
        match taken {
            Ok(entry) => _ = self.entries.insert(path.into(), entry),
            Err(error) if UNREADABLE.contains(&error.kind()) || files::is_in_use(&error) => {
                self.entries.remove(path.as_os_str());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Makes one path of the copy what it is in the snapshot. Its folder must have been restored first.
    pub fn restore(&mut self, path: &Path) -> Result<()> {
        let to = self.tree.join(path);
        // If the folder is no longer one, the path has gone with it, and must not be reached through a link.
        let in_folder = path.ancestors().skip(1).all(|folder| {
            folder.as_os_str().is_empty() || self.entries.get(folder.as_os_str()) == Some(&Entry::Folder)
        });
        match self.entries.get(path.as_os_str()).copied().filter(|_| in_folder) {
            Some(entry) => {
                let advice = || format!("cannot copy {} into the shadow; check the free disk space", path.display());
                self.entries.insert(path.into(), self.copy(path, entry).with_context(advice)?);
            }
            None => {
                self.entries.remove(path.as_os_str());
                if to.parent().is_some_and(|folder| follow_links(folder) == folder) {
                    files::remove(&to).with_context(|| format!("cannot remove {} from the shadow", path.display()))?;
                }
            }
        }
        Ok(())
    }

    fn copy(&self, path: &Path, entry: Entry) -> io::Result<Entry> {
        let (from, to) = (&self.stored(path), &self.tree.join(path));
        let present = to.symlink_metadata().ok();
        match entry {
            Entry::Folder => {
                if !present.is_some_and(|present| present.is_dir()) {
                    files::remove(to)?;
                    fs::create_dir(to)?;
                }
                Ok(entry)
            }
            Entry::Link { source, .. } => {
                let target =
                    PathBuf::from(postcard::from_bytes::<OsString>(&fs::read(from)?).map_err(io::Error::other)?);
                if to.read_link().ok().as_ref() != Some(&target) {
                    files::remove(to)?;
                    files::link(&target, to).or_else(|_| files::copy_all(&self.root.join(path), to))?;
                }
                Ok(Entry::Link { source, copy: Stamp::at(to) })
            }
            Entry::File { source, .. } => {
                let stored = from.metadata()?;
                let is_alike = |it: Metadata| it.len() == stored.len() && it.permissions() == stored.permissions();
                if !(present.is_some_and(is_alike) && stored.len() <= FILE_LIMIT && read_disk(from) == read_disk(to)) {
                    files::remove(to)?;
                    fs::copy(from, to)?;
                    if System::OWN != System::Linux {
                        // The others copy the time too.
                        files::touch(to)?;
                    }
                }
                if RelPath::new(path).is_some_and(|file| self.ignored.matches(&file)) {
                    files::set_modified(to, stored.modified()?)?;
                }
                Ok(Entry::File { source, copy: Stamp::at(to) })
            }
        }
    }

    /// A link that leads into the project leads into the copy, however it is spelled.
    fn repoint_link(&self, link: &Path, target: PathBuf) -> PathBuf {
        let end = follow_links(link);
        let is_left_out = |inside: &Path| self.left_out.iter().any(|folder| inside.starts_with(folder));
        match end.strip_prefix(&self.root) {
            Ok(inside) if target.is_absolute() && !is_left_out(inside) => self.tree.join(inside),
            Ok(_) => target,
            Err(_) => end,
        }
    }
}
