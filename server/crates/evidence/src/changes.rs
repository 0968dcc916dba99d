//! What changed since a test last passed, or else since the last commit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use base::permission::{Secrets, is_masked, is_secret_file};
use base::{RelPath, RunReport, TestId};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use similar::TextDiff;
use testbed::{LocalTestbed, Shadow, git};
use xxhash_rust::xxh3::xxh3_64;

use crate::coverage_cache::{load, store};

const FILE: &str = "passes-2.bin";
const MOST_CHECKPOINTS: usize = 6;
const MOST_FILES: usize = 24;
const MOST_COMPARED: usize = 300;
const LARGEST_FILE: usize = 300_000;
const CHECKPOINT_BYTES: usize = 600_000;

#[derive(Clone, Debug)]
pub struct Change {
    pub file: RelPath,
    /// Empty for a new file. Both texts have plain line ends.
    pub before: String,
    pub after: String,
}

impl Change {
    fn compare(&self) -> TextDiff<'_, '_, str> {
        TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(&self.before, &self.after)
    }

    /// The lines of the present text that are new, or that follow a deletion.
    pub(super) fn lines(&self) -> BTreeSet<u32> {
        let edits = self.compare().ops().to_vec().into_iter().filter(|op| op.tag() != similar::DiffTag::Equal);
        let ranges = edits.map(|op| op.new_range()).map(|new| new.start..new.end.max(new.start + 1));
        ranges.flatten().map(|index| index as u32 + 1).collect()
    }

    pub(super) fn hunks(&self) -> String {
        self.compare().unified_diff().context_radius(1).missing_newline_hint(false).to_string()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Since {
    LastPass,
    #[default]
    LastCommit,
    /// Nothing is uncommitted, so these are the last commit's own changes.
    CommitBefore,
}

#[derive(Default)]
pub(super) struct Changes {
    pub since: Since,
    pub files: Vec<Change>,
}

/// The project at a moment when some tests passed: a commit, and the files that differed from it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    commit: Option<String>,
    edited: BTreeMap<RelPath, String>,
    passed: BTreeSet<u64>,
}

impl Checkpoint {
    /// The present state, as far as git knows of it.
    pub async fn saved(shadow: &Shadow) -> Self {
        let root = shadow.root();
        let (commit, files) = tokio::join!(git(root, &["rev-parse", "--verify", "--quiet", "HEAD"]), uncommitted(root));
        let mut checkpoint = Self { commit: commit.map(|commit| commit.trim().to_owned()), ..Self::default() };
        checkpoint.add(shadow, &files);
        checkpoint
    }

    /// Adds those of `files` that differ in an editor's buffer, or all of them if there is no commit to go back to.
    pub fn add_unsaved(&mut self, shadow: &Shadow, files: &BTreeSet<RelPath>) {
        let has_commit = self.commit.is_some();
        let is_unsaved = |file: &&RelPath| {
            let saved = || std::fs::read(file.under(shadow.root())).unwrap_or_default();
            !has_commit || shadow.read(file).is_some_and(|content| saved()[..] != content.bytes[..])
        };
        self.add(shadow, files.iter().take(MOST_COMPARED).filter(is_unsaved));
    }

    fn add<'a>(&mut self, shadow: &Shadow, files: impl IntoIterator<Item = &'a RelPath>) {
        let mut room = CHECKPOINT_BYTES;
        self.edited.extend(files.into_iter().take(MOST_COMPARED).filter_map(|file| {
            let text = present_text(shadow, file)?;
            room = room.checked_sub(text.len())?;
            Some((file.clone(), text))
        }));
    }

    /// Stores this state as the one in which the passing tests of `report` were last seen to pass.
    pub fn store(mut self, report: &RunReport, data: &Path, secrets: &Secrets) {
        self.passed = report.passed().map(key).collect();
        if self.passed.is_empty() {
            return;
        }
        self.edited.values_mut().for_each(|text| *text = without_secret_lines(text, secrets));
        let mut older: Vec<Self> = load(&data.join(FILE));
        older.retain(|older| !older.passed.is_subset(&self.passed));
        older.insert(0, self);
        older.truncate(MOST_CHECKPOINTS);
        store(&data.join(FILE), &older);
    }

    /// The changes that led to this state, those to `relevant` files first.
    pub async fn changes(&self, shadow: &Shadow, test: &TestId, relevant: &BTreeSet<RelPath>, data: &Path) -> Changes {
        let stored: Vec<Self> = load(&data.join(FILE));
        let at = |commit: Option<String>| Self { commit, ..Self::default() };
        let last_pass = stored.into_iter().find(|checkpoint| checkpoint.passed.contains(&key(test)));
        let starts = last_pass.map(|start| (Since::LastPass, start)).into_iter().chain([
            (Since::LastCommit, at(self.commit.clone())),
            (Since::CommitBefore, at(self.commit.as_ref().map(|commit| format!("{commit}~")))),
        ]);
        for (since, start) in starts {
            let files = self.changes_from(&start, shadow, relevant).await;
            if !files.is_empty() {
                return Changes { since, files };
            }
        }
        Changes::default()
    }

    async fn changes_from(&self, start: &Self, shadow: &Shadow, relevant: &BTreeSet<RelPath>) -> Vec<Change> {
        let root = shadow.root();
        let mut files: BTreeSet<RelPath> = start.edited.keys().cloned().collect();
        if let Some(from) = &start.commit {
            files.extend(self.edited.keys().cloned());
            if let Some(to) = self.commit.as_ref().filter(|to| *to != from) {
                files.extend(committed(root, from, to).await);
            }
        }
        let mut files: Vec<RelPath> = files.into_iter().collect();
        files.sort_by_key(|file| !relevant.contains(file));
        let change = async |file: RelPath| {
            let after = present_text(shadow, &file)?;
            let before = match (start.edited.get(&file), &start.commit) {
                (Some(text), _) => with_secret_lines(text, &after),
                (None, commit) => {
                    let blob = git(root, &["cat-file", "blob", &format!("{}:{file}", commit.as_ref()?)]).await;
                    tidy(&blob.unwrap_or_default())
                }
            };
            // Git's output was read as UTF-8, so a file in another encoding would seem changed where it is not.
            let comparable = before.len() <= LARGEST_FILE && !before.contains('\u{fffd}');
            (comparable && before != after).then_some(Change { file, before, after })
        };
        join_all(files.into_iter().take(MOST_FILES).map(change)).await.into_iter().flatten().collect()
    }
}

/// Notes that these tests pass on the project as it is, so that a later failure can be traced to what changed.
pub async fn note_passes(testbed: &LocalTestbed, report: &RunReport, data: &Path) {
    if report.passed().next().is_some() {
        let mut checkpoint = Checkpoint::saved(testbed.shadow()).await;
        checkpoint.add_unsaved(testbed.shadow(), &covered_files(report));
        checkpoint.store(report, data, &testbed.launcher.secrets);
    }
}

pub(super) fn covered_files(report: &RunReport) -> BTreeSet<RelPath> {
    let all = report.coverage.iter().flat_map(|coverage| coverage.by_test.values().chain([&coverage.outside]));
    all.flat_map(|lines| lines.keys()).collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

/// Each line with a secret becomes a fingerprint.
fn without_secret_lines(text: &str, secrets: &Secrets) -> String {
    let masked = secrets.mask(text);
    let is_aligned = masked.lines().count() == text.lines().count();
    let lines = text.split_inclusive('\n').zip(masked.split_inclusive('\n').chain(std::iter::repeat("")));
    lines.map(|(line, seen)| if is_masked(seen) || !is_aligned { fingerprint(line) } else { line.to_owned() }).collect()
}

/// Puts back those that `now` still holds. The others are left out.
fn with_secret_lines(stored: &str, now: &str) -> String {
    let find = |line: &str| now.split_inclusive('\n').find(|present| fingerprint(present) == line);
    stored
        .split_inclusive('\n')
        .filter_map(|line| if line.starts_with('\0') { find(line) } else { Some(line) })
        .collect()
}

fn fingerprint(line: &str) -> String {
    format!("\0{:08x}\n", xxh3_64(line.as_bytes()) as u32)
}

fn key(test: &TestId) -> u64 {
    xxh3_64(test.to_string().as_bytes())
}

/// Empty for a deleted file. None for a secrets file, and for what is not a text of ordinary size.
fn present_text(shadow: &Shadow, file: &RelPath) -> Option<String> {
    let text = match shadow.text(file) {
        _ if is_secret_file(file.as_str()) => return None,
        None if !file.under(shadow.root()).exists() => String::new(),
        text => text?,
    };
    (text.len() <= LARGEST_FILE && !text.contains('\0')).then(|| tidy(&text))
}

fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

async fn uncommitted(root: &Path) -> Vec<RelPath> {
    let args = ["status", "--porcelain", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules"];
    let entries = git(root, &args).await.unwrap_or_default();
    entries.split_terminator('\0').filter_map(|entry| RelPath::new(entry.get("XY ".len()..)?)).collect()
}

async fn committed(root: &Path, from: &str, to: &str) -> Vec<RelPath> {
    let names = git(root, &["diff-tree", "-r", "--name-only", "-z", from, to, "--"]).await.unwrap_or_default();
    names.split_terminator('\0').filter_map(RelPath::new).collect()
}
