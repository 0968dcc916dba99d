//! A commit of the user's repository, and how the working tree differs from it. Nothing is written there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base::config::Dirs;
use base::display::one_line;
use base::{Buffers, Content, FILE_LIMIT, Patch, RelPath, follow_links};

use super::disk::{read_current, read_disk};
use super::git::command;
use super::ignored::Ignored;
use super::mirror::Handling;
use super::shadow::Shadow;

const TIMEOUT: Duration = Duration::from_secs(120);
const MOST_BYTES: u64 = 1 << 30;
const SUBMODULE: &str = "160000";
const LINK: &str = "120000";
const EXECUTABLE: &str = "100755";
const STORED_ELSEWHERE: &[u8] = b"version https://git-lfs";

#[derive(Clone, Debug)]
pub struct Commit {
    root: PathBuf,
    pub id: String,
    /// As the user gave it.
    spelling: String,
}

#[derive(Clone, Default)]
pub struct Difference {
    /// Makes the working tree, with its untracked files and unsaved text, what the commit holds.
    pub to_commit: Patch,
    /// Changed links, and changed files that are too large or stored elsewhere. They stay as they are now.
    pub unheld: Vec<RelPath>,
}

impl Difference {
    /// The files of a snapshot that only the changed rules hide from git.
    pub fn newly_ignored(&self, shadow: &Shadow) -> Vec<RelPath> {
        let rules = self.to_commit.only(|path| path.name() == ".gitignore");
        if rules.is_empty() {
            return Vec::new();
        }
        let then = Ignored::with(shadow.root(), rules);
        shadow.ignored_files().into_iter().filter(|file| !then.matches(file)).collect()
    }
}

/// A file as the commit has it.
struct Entry {
    mode: String,
    object: String,
    size: u64,
}

impl Commit {
    /// `REV...` stands for the commit at which `HEAD` left `REV`.
    pub async fn find(root: &Path, spelling: &str) -> Result<Self> {
        ensure!(
            root.join(".git").exists(),
            "{} is not in a git repository, so there is no commit to compare with; run `git init`, and commit the \
             state to start from",
            root.display()
        );
        ask(root, &["rev-parse", "--git-dir"], "").await?;
        let shown = one_line(spelling, 100);
        let branch = spelling.strip_suffix("...HEAD").or(spelling.strip_suffix("..."));
        let Some(mut id) = resolve(root, branch.unwrap_or(spelling)).await else {
            ensure!(
                resolve(root, "HEAD").await.is_some(),
                "this repository has no commit yet to compare with; commit the state to start from"
            );
            bail!("`{shown}` is no commit of this repository; give a branch, a tag or a commit, and fetch it first");
        };
        if branch.is_some() {
            let found = ask(root, &["merge-base", &id, "HEAD"], "").await.ok().with_context(|| {
                format!("`{shown}` has no commit in common with HEAD here; fetch the whole history first")
            })?;
            id = String::from_utf8_lossy(&found).trim().to_owned();
        }
        Ok(Self { root: root.to_owned(), id, spelling: shown })
    }

    /// Whether `HEAD` is this commit or builds on it.
    pub async fn is_in_history(&self) -> bool {
        self.spelling == "HEAD" || ask(&self.root, &["merge-base", "--is-ancestor", &self.id, "HEAD"], "").await.is_ok()
    }

    pub async fn difference(&self, buffers: &Buffers, dirs: &Dirs) -> Result<Difference> {
        let own = [&dirs.shadows, &dirs.data].map(|folder| follow_links(folder));
        let mut difference = Difference::default();
        let mut waiting = vec![(RelPath::default(), self.id.clone())];
        while let Some((folder, id)) = waiting.pop() {
            let repository = Repository { project: &self.root, root: folder.under(&self.root), folder, buffers };
            match repository.compare(&id, &own, &mut difference).await {
                Ok(submodules) => waiting.extend(submodules),
                Err(error) if repository.folder.is_root() => return Err(error),
                Err(_) => difference.unheld.push(repository.folder),
            }
        }
        Ok(difference)
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = self.id.get(..7).unwrap_or(&self.id);
        match self.id.starts_with(&self.spelling) {
            true => write!(formatter, "{short}"),
            false => write!(formatter, "{} ({short})", self.spelling),
        }
    }
}

/// The project's own, or a submodule's.
struct Repository<'a> {
    project: &'a Path,
    folder: RelPath,
    root: PathBuf,
    buffers: &'a Buffers,
}

impl Repository<'_> {
    /// Returns the submodules that may differ, each with the commit that it had.
    async fn compare(&self, id: &str, own: &[PathBuf], found: &mut Difference) -> Result<Vec<(RelPath, String)>> {
        let (entries, mut paths) = tokio::try_join!(self.entries(id), self.candidates(id))?;
        let mut is_copied = HashMap::new();
        paths.retain(|path| {
            let mut places = path.ancestors().filter(|place| !place.is_root());
            places.all(|place| *is_copied.entry(place).or_insert_with_key(|it| self.is_copied(it, own)))
        });
        let unchanged = self.unchanged(&paths, &entries).await?;
        let (mut wanted, mut submodules) = (Vec::new(), Vec::new());
        for path in paths.into_iter().filter(|path| !unchanged.contains(path)) {
            let (file, entry) = (path.under(self.project), entries.get(&path));
            let is_linked = follow_links(&file) != file;
            match entry {
                Some(entry) if entry.mode == SUBMODULE && file.join(".git").exists() => {
                    submodules.push((path, entry.object.clone()));
                }
                Some(entry) if entry.mode == SUBMODULE && file.is_dir() => {}
                Some(entry) if entry.mode == LINK && self.leads_as_before(&file, entry).await => {}
                Some(entry) if is_linked || [SUBMODULE, LINK].contains(&&*entry.mode) || entry.size > FILE_LIMIT => {
                    found.unheld.push(path);
                }
                Some(entry) => wanted.push((path, entry)),
                None => match self.now(&path) {
                    Some(now) if !is_linked => found.to_commit.set(path, Some(now), None),
                    _ => found.unheld.extend(file.is_file().then_some(path)),
                },
            }
        }
        let contents = self.contents(wanted.iter().map(|(_, entry)| *entry).collect()).await?;
        for ((path, entry), bytes) in wanted.into_iter().zip(contents) {
            let now = self.now(&path);
            if bytes.starts_with(STORED_ELSEWHERE) || (now.is_none() && path.under(self.project).is_file()) {
                found.unheld.push(path);
                continue;
            }
            let executable = cfg!(unix) && entry.mode == EXECUTABLE;
            found.to_commit.set(path, now, Some(Content { executable, ..Content::new(bytes) }));
        }
        Ok(submodules)
    }

    fn now(&self, path: &RelPath) -> Option<Content> {
        read_current(self.project, self.buffers, path)
    }

    /// Packages and caches are no change, even where the project forgets to ignore them.
    fn is_copied(&self, place: &RelPath, own: &[PathBuf]) -> bool {
        let whole = place.under(self.project);
        whole.symlink_metadata().map_or(true, |metadata| Handling::of(&whole, &metadata, own) == Handling::Copied)
    }

    async fn leads_as_before(&self, link: &Path, entry: &Entry) -> bool {
        let then = ask(&self.root, &["cat-file", "blob", &entry.object], "").await.unwrap_or_default();
        link.read_link().is_ok_and(|now| now == Path::new(&*String::from_utf8_lossy(&then)))
    }

    async fn entries(&self, id: &str) -> Result<BTreeMap<RelPath, Entry>> {
        let entry = |line: &String| {
            let (facts, path) = line.split_once('\t')?;
            let [mode, _, object, size] = facts.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            let entry = Entry { mode: mode.to_owned(), object: object.to_owned(), size: size.parse().unwrap_or(0) };
            Some((self.folder.join(path)?, entry))
        };
        Ok(self.list(&["ls-tree", "-r", "-l", "-z", id]).await?.iter().filter_map(entry).collect())
    }

    /// The files that may differ. `git diff` would say which do, but it writes the index.
    async fn candidates(&self, id: &str) -> Result<BTreeSet<RelPath>> {
        let compare = ["diff-index", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", id, "--"];
        let (changed, listed) = tokio::try_join!(
            self.list(&compare),
            self.list(&["ls-files", "-v", "-z", "--cached", "--others", "--exclude-standard"])
        )?;
        // Git does not look at a file that it was told to take for unchanged. A sparse checkout lacks some of those.
        let is_unseen = |(mark, path): &(&str, &str)| match *mark {
            "H" => false,
            "S" | "s" => self.root.join(path).exists(),
            _ => true,
        };
        let unseen = listed.iter().filter_map(|line| line.split_once(' ')).filter(is_unseen).map(|(_, path)| path);
        let saved = changed.iter().map(String::as_str).chain(unseen).filter_map(|path| self.folder.join(path));
        let ignored = Ignored::new(self.project);
        let unsaved = self.buffers.keys().filter(|path| self.is_unsaved(path) && !ignored.matches(path));
        let is_own = |path: &&RelPath| {
            path.ancestors().find(|it| it.under(self.project).join(".git").exists()).as_ref() == Some(&self.folder)
        };
        Ok(saved.chain(unsaved.filter(is_own).cloned()).collect())
    }

    fn is_unsaved(&self, path: &RelPath) -> bool {
        self.buffers.contains_key(path) && self.now(path) != read_disk(&path.under(self.project))
    }

    /// Only git knows whether a file with other line ends, or one that a filter has written, is the commit's.
    async fn unchanged(
        &self,
        paths: &BTreeSet<RelPath>,
        entries: &BTreeMap<RelPath, Entry>,
    ) -> Result<BTreeSet<RelPath>> {
        let may_be = |path: &&RelPath| {
            let (Some(entry), Ok(found)) = (entries.get(*path), path.under(self.project).symlink_metadata()) else {
                return false;
            };
            let has_mode = !cfg!(unix) || system::files::is_executable(&found) == (entry.mode == EXECUTABLE);
            found.is_file() && has_mode && !self.is_unsaved(path) && !path.as_str().contains(['\n', '\r', '"'])
        };
        let asked: Vec<&RelPath> = paths.iter().filter(may_be).collect();
        if asked.is_empty() {
            return Ok(BTreeSet::new());
        }
        let lines: String =
            asked.iter().filter_map(|path| path.below(&self.folder)).flat_map(|it| [it, "\n"]).collect();
        let objects = ask(&self.root, &["hash-object", "--stdin-paths"], &lines).await?;
        let objects = String::from_utf8_lossy(&objects);
        let same = asked.into_iter().zip(objects.lines()).filter(|(path, object)| entries[*path].object == *object);
        Ok(same.map(|(path, _)| path.clone()).collect())
    }

    async fn contents(&self, entries: Vec<&Entry>) -> Result<Vec<Vec<u8>>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        ensure!(
            entries.iter().map(|entry| entry.size).sum::<u64>() <= MOST_BYTES,
            "more than 1 GB of files have changed since that commit; compare with a later one"
        );
        let objects: String = entries.iter().flat_map(|entry| [&entry.object, "\n"]).collect();
        let printed = ask(&self.root, &["cat-file", "--batch"], &objects).await?;
        let mut rest = &printed[..];
        let mut next = |entry: &Entry| {
            let start = rest.iter().position(|byte| *byte == b'\n')? + 1;
            let (header, end) = (String::from_utf8_lossy(&rest[..start]), start + entry.size as usize);
            let bytes = rest.get(start..end).filter(|_| header.contains(" blob "))?;
            rest = rest.get(end + 1..)?;
            Some(bytes.to_vec())
        };
        let contents = entries.iter().map(|entry| next(entry)).collect::<Option<_>>();
        contents.context("git lacks some files of that commit; fetch it whole, and try again")
    }

    async fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        let printed = ask(&self.root, args, "").await?;
        let items = printed.split(|byte| *byte == 0).filter(|item| !item.is_empty());
        Ok(items.filter_map(|item| String::from_utf8(item.to_vec()).ok()).collect())
    }
}

async fn resolve(root: &Path, spelling: &str) -> Option<String> {
    if spelling.starts_with('-') || spelling.starts_with('^') {
        return None;
    }
    let found = ask(root, &["rev-parse", "--verify", "--quiet", &format!("{spelling}^{{commit}}")], "").await.ok()?;
    Some(String::from_utf8_lossy(&found).trim().to_owned())
}

async fn ask(root: &Path, args: &[&str], input: &str) -> Result<Vec<u8>> {
    let (git, mut printed) = (command(root, args).input(input).timeout(TIMEOUT).output_limit(4000), Vec::new());
    let finished = git.run_with(|bytes| printed.extend_from_slice(bytes), pending()).await;
    let finished = finished.context("git is needed to compare with a commit; install it, or put it on PATH")?;
    ensure!(
        finished.success(),
        "`git {}` {} ({}); check that `git status` works in the project",
        args[0],
        finished.exit,
        one_line(&finished.stderr, 300)
    );
    Ok(printed)
}
