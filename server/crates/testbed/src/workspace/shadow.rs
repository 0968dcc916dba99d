//! The private copy of a project where all work happens: a snapshot, and at any time one patch laid over it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use base::config::{Dirs, Settings};
use base::{Buffers, Content, Patch, RelPath, follow_links};
use languages::{BYTECODE, is_cache_folder};
use parking_lot::Mutex;
use system::files::{self, Stamp};
use system::sandbox_available;

use super::disk::{read_current, read_disk};
use super::hide::hide;
use super::ignored::Ignored;
use super::mirror::{Entry, Limits, Mirror};
use super::repository::Repositories;
use super::slot::{self, Slot};
use super::surroundings::link_surroundings;

pub struct Shadow {
    root: PathBuf,
    tree: PathBuf,
    slot: Slot,
    ignored: Arc<Ignored>,
    /// From the snapshot back to what the user has saved.
    to_saved: Patch,
    files: OnceLock<Vec<RelPath>>,
    state: Mutex<Contents>,
}

struct Contents {
    mirror: Mirror,
    /// The snapshot's version of each file that a buffer or a patch has replaced.
    pinned: BTreeMap<RelPath, Option<Content>>,
    laid: Patch,
    may_be_dirty: bool,
    /// Whether something that was written has been put back since the snapshot.
    was_written_to: bool,
    repositories: Repositories,
    /// What `build_command` made of the laid patch, if it has run. A file that it removed has the unknown stamp.
    built: Option<BTreeMap<PathBuf, Stamp>>,
}

impl Shadow {
    /// Takes the snapshot. `root` must have its links resolved.
    pub fn open(root: &Path, buffers: &Buffers, dirs: &Dirs, settings: &Settings) -> Result<Self> {
        let limit = settings.shadow_limit_mb.saturating_mul(1 << 20);
        let slot = Slot::claim(&dirs.shadows, root)?;
        let tree = slot.place_for(root)?;
        let own = [&dirs.shadows, &dirs.data].map(|folder| follow_links(folder));
        let limits = Limits { own: &own, bytes: limit, links_are_safe: settings.sandbox && sandbox_available() };
        let ignored = Arc::new(Ignored::new(root));
        let mirror = Mirror::sync(root, &tree, &slot.folder, ignored.clone(), &limits);
        let mirror = mirror.or_else(|error| slot.check(&slot.folder).and(Err(error)))?;
        let repositories = Repositories::open(root, &tree, &mirror.repositories, &slot.folder.join("repositories"));
        link_surroundings(root, &tree);
        let (folder, size) = (slot.folder.clone(), 2 * mirror.size);
        _ = std::thread::Builder::new().spawn(move || slot::evict(&folder, size, limit));

        let mut pinned = BTreeMap::new();
        for path in
            buffers.keys().filter(|path| !mirror.left_out.iter().any(|folder| path.to_path().starts_with(folder)))
        {
            if let Some(real) =
                RelPath::of(root, follow_links(&path.under(root))).filter(|real| !real.under(root).is_dir())
            {
                pinned.insert(real, read_current(root, buffers, path));
            }
        }
        let mut to_saved = Patch::default();
        for (path, unsaved) in &pinned {
            to_saved.set(path.clone(), unsaved.clone(), read_disk(&path.under(root)));
        }
        let (laid, may_be_dirty, was_written_to, built) = Default::default();
        let state = Contents { mirror, pinned, laid, may_be_dirty, was_written_to, repositories, built };
        let (root, state) = (root.to_owned(), Mutex::new(state));
        let shadow = Self { root, tree, slot, ignored, to_saved, files: OnceLock::new(), state };
        shadow.drop_what_commands_changed()?;
        shadow.clear_tmp()?;
        shadow.writable().iter().try_for_each(fs::create_dir_all)?;
        shadow.lay(&Patch::default())?;
        Ok(shadow)
    }

    /// The user's project.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Its copy.
    pub fn tree(&self) -> &Path {
        &self.tree
    }

    /// The patch that takes unsaved changes out again.
    pub fn to_saved(&self) -> &Patch {
        &self.to_saved
    }

    /// For what the runners pass to and from their processes. Emptied before each judged run.
    pub fn tmp(&self) -> PathBuf {
        self.slot.folder.join("tmp")
    }

    /// For build caches. It lasts until a shell command changes it.
    pub fn build(&self) -> PathBuf {
        self.slot.folder.join("build")
    }

    /// For a runner's environment and helpers. It lasts until a shell command changes it.
    pub fn env(&self) -> PathBuf {
        self.slot.folder.join("env")
    }

    /// An empty folder for what a run in the user's own folder writes there.
    pub fn clear_layer(&self) -> Result<PathBuf> {
        let layer = self.slot.folder.join("layer");
        files::remove(&layer)?;
        Ok(layer)
    }

    /// Makes a folder of the copy last like `build`, for a tool that expects its cache in the project.
    pub fn keep(&self, folder: &RelPath) -> Result<()> {
        self.state.lock().mirror.keep(&folder.to_path())
    }

    /// The folders whose repository was made anew since the last call.
    pub fn take_new_repositories(&self) -> Vec<RelPath> {
        self.state.lock().repositories.take_new().iter().filter_map(RelPath::new).collect()
    }

    /// Takes the repositories as they are now for their proper state.
    pub fn accept_repositories(&self) {
        self.state.lock().repositories.accept();
    }

    pub fn writable(&self) -> Vec<PathBuf> {
        vec![self.tree.clone(), self.tmp(), self.build(), self.env()]
    }

    /// Environments, packages and caches, which are not copied.
    pub fn left_out(&self) -> Vec<RelPath> {
        self.state.lock().mirror.left_out.iter().filter_map(RelPath::new).collect()
    }

    /// Every regular file of the snapshot, ignored or not, that `wanted` accepts.
    pub fn files_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<RelPath> {
        let state = self.state.lock();
        let copied = state.mirror.entries.iter().filter(|(_, entry)| matches!(entry, Entry::File { .. }));
        let unsaved = state.pinned.iter().filter(|(_, content)| content.is_some()).map(|(path, _)| path.clone());
        let paths = copied.filter_map(|(path, _)| RelPath::new(path)).chain(unsaved);
        let mut files: Vec<RelPath> = paths.filter(|path| wanted(path.as_str())).collect();
        files.sort();
        files.dedup();
        files
    }

    pub fn links(&self) -> Vec<RelPath> {
        let state = self.state.lock();
        let links = state.mirror.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Link { .. }));
        links.filter_map(|(path, _)| RelPath::new(path)).collect()
    }

    /// The snapshot's regular files that git does not ignore, sorted.
    pub fn files(&self) -> &[RelPath] {
        self.files
            .get_or_init(|| self.files_where(|_| true).into_iter().filter(|file| !self.ignored.matches(file)).collect())
    }

    /// Has `files` name some that only a patch will bring, so that runners know their tests. Must come before `files`.
    pub fn expect_files(&self, absent: &[RelPath]) {
        let present = self.files_where(|_| true).into_iter().filter(|file| !self.ignored.matches(file));
        _ = self.files.set(Vec::from_iter(std::collections::BTreeSet::from_iter(present.chain(absent.to_vec()))));
    }

    /// The snapshot's files that git ignores, such as builds.
    pub fn ignored_files(&self) -> Vec<RelPath> {
        let mut files = self.files_where(|_| true);
        files.retain(|file| self.files().binary_search(file).is_err());
        files
    }

    /// Whether a change to this file could be no part of a patch.
    pub async fn ignores(&self, file: &RelPath) -> bool {
        let is_outside = |folder: RelPath| folder.name() == ".git" || is_cache_folder(folder.name());
        let is_left_out =
            file.ancestors().any(is_outside) || self.left_out().iter().any(|folder| file.is_within(folder));
        is_left_out || self.ignored.ignores(file).await
    }

    /// Must come before `is_untracked`.
    pub async fn ask_what_is_tracked(&self) {
        if !self.ignored_files().is_empty() {
            self.ignored.tracked().await;
        }
    }

    /// Whether git ignores a file that is no part of an installed package or a cache.
    pub fn is_untracked(&self, file: &RelPath) -> bool {
        let is_left_out = || self.state.lock().mirror.left_out.iter().any(|it| file.to_path().starts_with(it));
        self.ignored.is_untracked(file) && !is_left_out()
    }

    /// Fails if the shadow has been deleted or its disk is full. Nothing that was seen in it can then be trusted.
    pub fn check(&self) -> Result<()> {
        self.slot.check(&self.tree)
    }

    /// A file of the snapshot, whatever is laid over it just now.
    pub fn read(&self, path: &RelPath) -> Option<Content> {
        self.snapshot(&self.state.lock(), path)
    }

    pub fn read_with(&self, patch: &Patch, path: &RelPath) -> Option<Content> {
        patch.get(path).map_or_else(|| self.read(path), |change| change.after.clone())
    }

    pub fn text(&self, path: &RelPath) -> Option<String> {
        self.read(path)?.text()
    }

    pub fn text_with(&self, patch: &Patch, path: &RelPath) -> Option<String> {
        self.read_with(patch, path)?.text()
    }

    /// The same place in the shadow, for a path in the project.
    pub fn repoint(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root)
            .map_or_else(|_| path.to_owned(), |inside| self.tree.join(inside).components().collect())
    }

    /// The place in the project of an absolute path in the shadow or the project.
    pub fn locate(&self, path: &Path) -> Option<RelPath> {
        RelPath::of(&self.tree, path).or_else(|| RelPath::of(&self.root, path))
    }

    /// Text without the shadow's own path.
    pub fn hide(&self, text: &str) -> String {
        hide(text, &self.root, &self.tree, &self.slot.folder)
    }

    /// Makes every file newer than a build cache that was just seeded.
    pub fn touch_sources(&self) -> Result<()> {
        let mut state = self.state.lock();
        for (path, entry) in &mut state.mirror.entries {
            let file = self.tree.join(path);
            if let Entry::File { copy, .. } = entry {
                let is_intact = *copy == Stamp::at(&file);
                if files::touch(&file).is_ok() && is_intact {
                    *copy = Stamp::at(&file);
                }
            }
        }
        state.mirror.save()
    }

    /// Swaps the patch, and looks at no other file.
    pub fn lay(&self, patch: &Patch) -> Result<()> {
        let mut state = self.state.lock();
        for path in patch.paths() {
            let content = self.snapshot(&state, path);
            state.pinned.insert(path.clone(), content);
        }
        for (path, snapshot) in &state.pinned {
            let wanted = patch.get(path).map_or(snapshot, |change| &change.after);
            if state.laid.get(path) != patch.get(path) {
                // A command may have written this very text already, and left the old text's bytecode beside it.
                files::forget_bytecode(&path.under(&self.tree));
            }
            self.put(path, wanted).with_context(|| format!("cannot write {path} in the shadow"))?;
        }
        if state.laid != *patch {
            (state.laid, state.built) = (patch.clone(), None);
        }
        Ok(files::tick(&self.slot.folder.join("clock"))?)
    }

    pub fn expect_writes(&self) {
        self.state.lock().may_be_dirty = true;
    }

    /// Whether any run has changed more than caches in the copy.
    pub fn was_written_to(&self) -> bool {
        let state = self.state.lock();
        state.was_written_to || !self.strays(&state).iter().all(|path| is_cache(path))
    }

    pub fn laid(&self) -> Patch {
        self.state.lock().laid.clone()
    }

    /// Whether nothing has rewritten a file since it was copied.
    pub fn is_as_copied(&self, file: &RelPath) -> bool {
        let entry = self.state.lock().mirror.entries.get(file.to_path().as_os_str()).copied();
        matches!(entry, Some(Entry::File { copy, .. }) if copy == Stamp::at(&file.under(&self.tree)))
    }

    pub fn is_built(&self) -> bool {
        self.state.lock().built.is_some()
    }

    /// What differs now is the build of the laid patch, and stays for as long as that patch does.
    pub fn note_built(&self) {
        let mut state = self.state.lock();
        let stamped = self.strays(&state).into_iter().map(|path| (path.clone(), self.stamp(&path)));
        state.built = Some(stamped.collect());
    }

    /// Leaves the snapshot plus `patch` and its build, and nothing else. True if something that a runner built had to go.
    pub fn reset(&self, patch: &Patch) -> Result<bool> {
        let dropped = self.drop_what_commands_changed()?;
        let mut state = self.state.lock();
        let had_build = state.built.is_some();
        let is_intact = |built: &BTreeMap<PathBuf, Stamp>| built.iter().all(|(path, stamp)| self.stamp(path) == *stamp);
        let built = state.built.take().filter(|built| !dropped && state.laid == *patch && is_intact(built));
        if state.may_be_dirty || (had_build && built.is_none()) {
            for path in self.strays(&state) {
                if !built.as_ref().is_some_and(|built| built.contains_key(&path)) {
                    state.was_written_to |= !is_cache(&path);
                    state.mirror.restore(&path)?;
                }
            }
            state.repositories.restore();
            self.clear_tmp()?;
            state.may_be_dirty = false;
        }
        state.built = built;
        drop(state);
        self.lay(patch).map(|()| dropped)
    }

    /// From now on, what changes in a cache or an environment is a command's doing. The note outlives a killed run.
    pub fn expect_command(&self) -> Result<()> {
        self.expect_writes();
        Ok(files::tick(&self.slot.folder.join("command"))?)
    }

    /// Removes files from the copy until it is next put back.
    pub fn take_out(&self, paths: &[RelPath]) -> Result<()> {
        self.expect_writes();
        // Through a linked folder, this would reach the user's own file.
        let is_in_copy = |file: &PathBuf| file.parent().is_some_and(|folder| follow_links(folder) == folder);
        Ok(paths
            .iter()
            .map(|path| path.under(&self.tree))
            .filter(is_in_copy)
            .try_for_each(|file| files::remove(&file))?)
    }

    /// The laid patch with what a command has changed, and the changes that a patch cannot hold.
    pub async fn capture(&self) -> (Patch, Vec<RelPath>) {
        let (mut patch, changed) = {
            let state = self.state.lock();
            let is_built = |path: &PathBuf| state.built.as_ref().and_then(|it| it.get(path)) == Some(&self.stamp(path));
            let strays = self.strays(&state).into_iter().filter(|path| !is_built(path)).filter_map(RelPath::new);
            (state.laid.clone(), strays.chain(state.pinned.keys().cloned()).collect::<Vec<_>>())
        };
        let mut unheld = Vec::new();
        for path in changed {
            let copy = path.under(&self.tree);
            if (copy.is_dir() && !copy.is_symlink()) || self.ignores(&path).await {
                continue;
            }
            let (before, after) = (self.read(&path), read_disk(&copy));
            let is_text = |content: &Option<Content>, file: &Path| {
                content.as_ref().map_or(!file.is_file(), |content| content.text().is_some())
            };
            let is_plain = follow_links(&copy) == copy && !path.under(&self.root).is_symlink();
            if is_plain
                && is_text(&after, &copy)
                && (is_text(&before, &path.under(&self.root)) || patch.get(&path).is_some())
            {
                patch.set(path, before, after);
            } else if before != after || !is_plain {
                unheld.push(path);
            }
        }
        (patch, unheld)
    }

    /// A folder's own stamp moves with what it holds, so every folder counts as the same.
    fn stamp(&self, path: &Path) -> Stamp {
        let copy = self.tree.join(path);
        if copy.is_dir() && !copy.is_symlink() { Stamp::FOLDER } else { Stamp::at(&copy) }
    }

    fn snapshot(&self, state: &Contents, path: &RelPath) -> Option<Content> {
        if let Some(content) = state.pinned.get(path) {
            return content.clone();
        }
        match state.mirror.entries.get(path.to_path().as_os_str())? {
            Entry::File { .. } => read_disk(&state.mirror.stored(&path.to_path())),
            _ => read_disk(&path.under(&self.root)),
        }
    }

    /// Differences from the project that neither a buffer nor a patch explains.
    fn strays(&self, state: &Contents) -> Vec<PathBuf> {
        let is_explained = |path: &PathBuf| {
            let Some(path) = RelPath::new(path) else { return false };
            let holds = |file: &RelPath| {
                state.laid.get(file).map_or(state.pinned[file].is_some(), |change| change.after.is_some())
            };
            let is_needed = || state.pinned.keys().any(|file| file.is_within(&path) && holds(file));
            state.pinned.contains_key(&path)
                || (is_needed() && path.under(&self.tree).symlink_metadata().is_ok_and(|found| found.is_dir()))
        };
        state.mirror.differences().into_iter().filter(|path| !is_explained(path)).collect()
    }

    fn put(&self, path: &RelPath, content: &Option<Content>) -> Result<()> {
        let file = path.under(&self.tree);
        let folder = file.parent().context("it is the project's folder")?;
        ensure!(follow_links(folder) == folder, "its folder is a link");
        if file.is_symlink() || read_disk(&file) != *content {
            match content {
                Some(content) => fs::create_dir_all(folder)
                    .and_then(|()| files::write_new(&file, &content.bytes, content.executable))?,
                None => files::remove(&file)?,
            }
        }
        // An empty folder is a package to Python, so one that only a patch needed must go with it.
        for folder in
            path.ancestors().skip(1).take_while(|folder| content.is_none() && !folder.under(&self.root).exists())
        {
            files::remove(&folder.under(&self.tree).join(BYTECODE))?;
            _ = fs::remove_dir(folder.under(&self.tree));
        }
        Ok(())
    }

    fn clear_tmp(&self) -> Result<()> {
        files::remove(&self.tmp())?;
        Ok(fs::create_dir(self.tmp())?)
    }

    fn drop_what_commands_changed(&self) -> Result<bool> {
        let note = self.slot.folder.join("command");
        let Ok(since) = note.metadata().map(|metadata| files::changed_at(&metadata)) else { return Ok(false) };
        let built =
            self.left_out().into_iter().map(|folder| folder.under(&self.tree)).chain([self.build(), self.env()]);
        let mut dropped = false;
        for folder in built.collect::<Vec<_>>() {
            if has_changed(&folder, since) || !folder.exists() {
                files::remove(&folder)?;
                dropped = true;
            }
        }
        has_changed(&self.tree, since);
        self.writable().iter().try_for_each(fs::create_dir_all)?;
        fs::remove_file(note)?;
        Ok(dropped)
    }
}

fn is_cache(path: &Path) -> bool {
    path.iter().any(|name| name.to_str().is_some_and(is_cache_folder))
}

/// Whether anything but bytecode has changed in a folder. Bytecode that has changed is removed.
fn has_changed(folder: &Path, since: SystemTime) -> bool {
    let is_new = |metadata: &fs::Metadata| files::changed_at(metadata) >= since;
    let (mut changed, mut caches) = (Vec::new(), Vec::new());
    let Ok(()) = files::walk::<Infallible>(folder, |path, metadata| {
        if is_new(metadata) {
            match path.ancestors().find(|part| part.ends_with(BYTECODE)) {
                Some(cache) => caches.push(cache.to_owned()),
                None => changed.push(path.to_owned()),
            }
        }
        Ok(true)
    });
    changed.extend(folder.symlink_metadata().ok().filter(is_new).map(|_| PathBuf::new()));
    caches.dedup();
    for cache in &caches {
        _ = files::remove(&folder.join(cache));
    }
    changed.iter().any(|path| !caches.contains(&path.join(BYTECODE)))
}
