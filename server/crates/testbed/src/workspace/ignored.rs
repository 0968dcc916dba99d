//! Which files git ignores, by the user's own rules: a patch to `.gitignore` cannot move them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use base::{Patch, RelPath};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::git::git;

pub struct Ignored {
    root: PathBuf,
    /// Each folder's own rules, and whether the folder is itself ignored.
    folders: Mutex<HashMap<RelPath, (Gitignore, bool)>>,
    tracked: OnceCell<BTreeSet<RelPath>>,
    /// Read in place of the files on disk.
    patch: Patch,
}

impl Ignored {
    pub fn new(root: &Path) -> Self {
        Self::with(root, Patch::default())
    }

    /// By the rules of another state of the project.
    pub fn with(root: &Path, patch: Patch) -> Self {
        Self { root: root.to_owned(), folders: Mutex::default(), tracked: OnceCell::new(), patch }
    }

    /// By the rules alone.
    pub fn matches(&self, file: &RelPath) -> bool {
        self.matches_entry(file, false)
    }

    pub fn matches_entry(&self, file: &RelPath, is_folder: bool) -> bool {
        let mut folders = self.folders.lock();
        let unread: Vec<RelPath> =
            file.ancestors().skip(1).take_while(|folder| !folders.contains_key(folder)).collect();
        for folder in unread.into_iter().rev() {
            let rules = (self.rules(&folder), self.decide(&folders, &folder, true) || self.is_other_checkout(&folder));
            folders.insert(folder, rules);
        }
        self.decide(&folders, file, is_folder)
    }

    /// A file that git tracks is not ignored, whatever the rules say.
    pub async fn ignores(&self, file: &RelPath) -> bool {
        self.matches(file) && !self.tracked().await.contains(file)
    }

    /// The same, once `tracked` has been asked. Until then, the rules alone decide.
    pub fn is_untracked(&self, file: &RelPath) -> bool {
        self.matches(file) && self.tracked.get().is_none_or(|tracked| !tracked.contains(file))
    }

    /// The files that git tracks although the rules match them.
    pub async fn tracked(&self) -> &BTreeSet<RelPath> {
        let list = async {
            let listed = git(&self.root, &["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).await;
            listed.unwrap_or_default().split('\0').filter_map(RelPath::new).collect()
        };
        self.tracked.get_or_init(|| list).await
    }

    /// Git does not ignore a work tree that lies inside the project, but its files are those of another branch.
    fn is_other_checkout(&self, folder: &RelPath) -> bool {
        let pointer = || std::fs::read_to_string(folder.under(&self.root).join(".git")).unwrap_or_default();
        let is_linked = || Path::new(pointer().trim()).parent().is_some_and(|all| all.ends_with("worktrees"));
        !folder.is_root() && self.root.join(".git").exists() && is_linked()
    }

    fn rules(&self, folder: &RelPath) -> Gitignore {
        let path = folder.under(&self.root);
        let mut builder = GitignoreBuilder::new(&path);
        let personal = [ignore::gitignore::gitconfig_excludes_path(), Some(path.join(".git/info/exclude"))];
        let personal = personal.into_iter().flatten().filter(|_| folder.is_root() && path.join(".git").exists());
        let patched = folder.join(".gitignore").and_then(|file| self.patch.get(&file)).map(|change| change.texts());
        let own = patched.is_none().then(|| path.join(".gitignore"));
        for file in personal.chain(own).filter(|file| file.is_file()) {
            builder.add(file);
        }
        for line in patched.iter().flat_map(|[_, text]| text.lines()) {
            _ = builder.add_line(None, line);
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }

    fn decide(&self, folders: &HashMap<RelPath, (Gitignore, bool)>, path: &RelPath, is_folder: bool) -> bool {
        for (rules, is_ignored) in path.ancestors().skip(1).filter_map(|folder| folders.get(&folder)) {
            if *is_ignored {
                return true;
            }
            if !rules.is_empty() {
                let matched = rules.matched(path.under(&self.root), is_folder);
                if !matched.is_none() {
                    return matched.is_ignore();
                }
            }
        }
        false
    }
}
