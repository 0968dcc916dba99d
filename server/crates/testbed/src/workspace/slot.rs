//! The folders that hold shadows: one run at a time in each, and the least recently used removed.

use std::convert::Infallible;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use base::{follow_links, nested_in};
use system::files;
use xxhash_rust::xxh3::xxh3_64;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const RUNS_AT_ONCE: u32 = 32;

pub struct Slot {
    pub folder: PathBuf,
    _lock: File,
}

impl Slot {
    /// The first of this project's slots that no other run holds.
    pub fn claim(shadows: &Path, root: &Path) -> Result<Self> {
        let advice = || {
            format!(
                "cannot keep a shadow in {}; set TESTMEND_HOME to a folder that you can write to",
                shadows.display()
            )
        };
        fs::create_dir_all(shadows).with_context(advice)?;
        let shadows = follow_links(shadows);
        ensure!(
            !root.starts_with(&shadows),
            "{} lies in {}, where testmend keeps and deletes its copies; move the project, or set TESTMEND_HOME elsewhere",
            root.display(),
            shadows.display()
        );
        // A shadow holds the project's secrets, whatever guards them in the project.
        files::make_private(&shadows).with_context(advice)?;
        let project = xxh3_64(root.as_os_str().as_encoded_bytes()) >> 16;
        for number in 0..RUNS_AT_ONCE {
            if let Some(slot) = Self::lock(shadows.join(format!("{project:012x}-{number}"))).with_context(advice)? {
                fs::write(slot.folder.join("project"), root.as_os_str().as_encoded_bytes()).with_context(advice)?;
                return Ok(slot);
            }
        }
        bail!("{RUNS_AT_ONCE} runs are already working on this project; wait for one to end")
    }

    /// Where the project's copy lies. All there is overwritten, so it must be in the slot, whatever links have been made.
    pub fn place_for(&self, root: &Path) -> Result<PathBuf> {
        let tree = nested_in(&self.folder.join("tree"), root);
        let real = follow_links(&tree);
        ensure!(
            real.starts_with(&self.folder) && !root.starts_with(&real),
            "the shadow of this project would be {}, which is not testmend's; delete {} and try again",
            real.display(),
            self.folder.display()
        );
        Ok(real)
    }

    /// `needed` is a folder in the slot.
    pub fn check(&self, needed: &Path) -> Result<()> {
        let shadows = self.folder.parent().unwrap_or(&self.folder).display();
        let is_there = needed.is_dir() && self.folder.join("lock").exists();
        ensure!(is_there, "the shadow in {shadows} was deleted during the run; start it again to make a new one");
        ensure!(
            !files::is_disk_full(&self.folder),
            "the disk that holds the shadow in {shadows} is full; free some space, or set TESTMEND_HOME to another disk"
        );
        Ok(())
    }

    fn lock(folder: PathBuf) -> std::io::Result<Option<Self>> {
        fs::create_dir_all(&folder)?;
        let lock = match File::create(folder.join("lock")) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            lock => lock?,
        };
        match lock.try_lock() {
            // Another process may have removed the slot between the two steps.
            Ok(()) => Ok(folder.join("lock").exists().then(|| Self { folder, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Slot {
    /// What was written to a full disk may be cut short, and would spoil every later run.
    fn drop(&mut self) {
        if files::is_disk_full(&self.folder) {
            _ = files::remove(&self.folder);
        }
    }
}

/// Removes shadows that are old, whose project has gone, or that take the total over `limit` bytes.
pub fn evict(own: &Path, own_size: u64, limit: u64) {
    let used = |folder: &Path| folder.join("project").metadata().and_then(|metadata| metadata.modified()).ok();
    let others = own.parent().and_then(|shadows| fs::read_dir(shadows).ok()).into_iter().flatten().flatten();
    let mut others: Vec<_> =
        others.map(|entry| entry.path()).filter(|folder| folder != own).map(|folder| (used(&folder), folder)).collect();
    others.sort();
    let mut total = own_size;
    for (used, folder) in others.into_iter().rev() {
        if folder.extension().is_some_and(|extension| extension == "gone") {
            _ = files::remove(&folder);
            continue;
        }
        let Some(used) = used else { continue };
        let is_orphan =
            fs::read_to_string(folder.join("project")).is_ok_and(|root| !root.is_empty() && !Path::new(&root).exists());
        let size = size(&folder, used);
        if !is_orphan && used.elapsed().unwrap_or_default() < KEPT_FOR && total + size <= limit {
            total += size;
        } else if let Ok(Some(slot)) = Slot::lock(folder) {
            // Removing can be slow, and this process may end first; a later run then finishes the job.
            let gone = slot.folder.with_extension(format!("{}.gone", fastrand::u32(..)));
            let (folder, moved) = (slot.folder.clone(), fs::rename(&slot.folder, &gone));
            // Windows moves no folder with an open file in it, which guards it as the lock would.
            drop(slot);
            _ = moved.or_else(|_| fs::rename(folder, &gone)).and_then(|()| files::remove(&gone));
        }
    }
}

/// Measured once after each use.
fn size(folder: &Path, used: SystemTime) -> u64 {
    let note = folder.join("size");
    let is_current = note.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|noted| noted > used);
    if let Some(size) = fs::read_to_string(&note).ok().and_then(|size| size.parse().ok()).filter(|_| is_current) {
        return size;
    }
    let mut size = 0;
    let Ok(()) = files::walk::<Infallible>(folder, |_, metadata| {
        size += metadata.len();
        Ok(true)
    });
    _ = fs::write(note, size.to_string());
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shadow_is_never_the_project() {
        let folder = tempfile::tempdir().unwrap();
        let (shadows, root) = (follow_links(folder.path()).join("shadows"), follow_links(folder.path()).join("work"));
        fs::create_dir(&root).unwrap();
        let slot = Slot::claim(&shadows, &root).unwrap();
        let tree = slot.place_for(&root).unwrap();
        assert!(tree.starts_with(&shadows) && tree.ends_with("work"));

        for inside in [shadows.clone(), tree.clone()] {
            assert!(Slot::claim(&shadows, &inside).is_err_and(|error| error.to_string().contains("move the project")));
        }
        fs::create_dir_all(tree.parent().unwrap()).unwrap();
        if files::link(&root, &tree).is_ok() {
            assert!(slot.place_for(&root).is_err_and(|error| error.to_string().contains("not testmend's")));
        }
    }
}
