//! A set of changed files, each held whole before and after, so that it can be merged and undone exactly.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use derive_more::{Display, Error};
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::path::RelPath;
use crate::text::Text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Content {
    #[serde(with = "text_or_bytes")]
    pub bytes: Arc<[u8]>,
    pub executable: bool,
}

impl Content {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into().into(), executable: false }
    }

    /// None for a binary file.
    pub fn text(&self) -> Option<String> {
        Text::decode(&self.bytes).map(|text| text.body)
    }

    /// The same file with other text, in the same encoding; or the first character that the encoding lacks.
    pub fn with_text(&self, body: &str) -> Result<Self, char> {
        let bytes = Text::decode(&self.bytes).map_or_else(|| Ok(body.into()), |text| text.encode(body))?;
        Ok(Self { bytes: bytes.into(), executable: self.executable })
    }
}

/// None means that the file does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub before: Option<Content>,
    pub after: Option<Content>,
}

impl Change {
    /// The text before and after; empty for a file that is absent or binary.
    pub fn texts(&self) -> [String; 2] {
        [&self.before, &self.after].map(|content| content.as_ref().and_then(Content::text).unwrap_or_default())
    }

    pub(super) fn lines(&self) -> [Vec<&[u8]>; 2] {
        [&self.before, &self.after].map(lines)
    }

    /// Whether it changes lines and nothing else, so that it has hunks of its own.
    fn is_divisible(&self) -> bool {
        self.before
            .as_ref()
            .zip(self.after.as_ref())
            .is_some_and(|(before, after)| before.executable == after.executable)
    }
}

/// A run of changed lines, counted from 0.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
#[display("{path}:{}", old.start + 1)]
pub struct Hunk {
    pub path: RelPath,
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The patch and the user changed the same lines.
#[derive(Clone, Debug, PartialEq, Eq, Display, Error)]
#[display(
    "{path}:{line} was changed meanwhile, and the fix overlaps that change. Nothing was written; run the fix again"
)]
pub struct Conflict {
    pub path: RelPath,
    pub line: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Patch(BTreeMap<RelPath, Change>);

impl Patch {
    /// Makes a file hold `after`. `before` counts only if the patch does not change the file yet.
    pub fn set(&mut self, path: RelPath, before: Option<Content>, after: Option<Content>) {
        let before = self.0.remove(&path).map_or(before, |change| change.before);
        if before != after {
            self.0.insert(path, Change { before, after });
        }
    }

    pub fn get(&self, path: &RelPath) -> Option<&Change> {
        self.0.get(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RelPath, &Change)> {
        self.0.iter()
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.0.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// This patch, followed by one that was made on top of it.
    pub fn then(&self, later: &Self) -> Self {
        let mut both = self.clone();
        for (path, change) in later.iter() {
            both.set(path.clone(), change.before.clone(), change.after.clone());
        }
        both
    }

    /// This patch, merged with one that was made beside it.
    pub fn with(&self, other: &Self) -> Result<Self, Conflict> {
        let now =
            |path: &RelPath| self.get(path).map_or_else(|| other.get(path)?.before.clone(), |it| it.after.clone());
        Ok(self.then(&other.rebase(now)?))
    }

    /// The changes to some of its files.
    pub fn only(&self, is_wanted: impl Fn(&RelPath) -> bool) -> Self {
        Self(self.0.clone().into_iter().filter(|(path, _)| is_wanted(path)).collect())
    }

    pub fn reversed(&self) -> Self {
        let reverse = |change: &Change| Change { before: change.after.clone(), after: change.before.clone() };
        Self(self.iter().map(|(path, change)| (path.clone(), reverse(change))).collect())
    }

    /// What this patch changes beyond `base`, as a patch on top of `base`.
    pub fn since(&self, base: &Self) -> Self {
        base.reversed().then(self)
    }

    pub fn hunks(&self) -> Vec<Hunk> {
        let of_file = |(path, change): (&RelPath, &Change)| {
            let [old, new] = change.lines();
            let ranges =
                if change.is_divisible() { changed_ranges(&old, &new) } else { vec![(0..old.len(), 0..new.len())] };
            ranges.into_iter().map(|(old, new)| Hunk { path: path.clone(), old, new }).collect::<Vec<_>>()
        };
        self.iter().flat_map(of_file).collect()
    }

    /// The lines that one of this patch's hunks removes and adds.
    pub fn hunk_texts(&self, hunk: &Hunk) -> [String; 2] {
        let [old, new] = self.get(&hunk.path).map(Change::lines).unwrap_or_default();
        [old.get(hunk.old.clone()), new.get(hunk.new.clone())]
            .map(|lines| String::from_utf8_lossy(&lines.unwrap_or_default().concat()).into_owned())
    }

    /// The changed lines alone, by which a change is known again after the user has typed elsewhere.
    pub fn gist(&self) -> Vec<([String; 2], RelPath)> {
        let bare = |text: String| text.split_whitespace().collect::<String>();
        self.hunks().into_iter().map(|hunk| (self.hunk_texts(&hunk).map(bare), hunk.path)).collect()
    }

    /// Lines added and lines removed.
    pub fn size(&self) -> (usize, usize) {
        let ranges = self.0.values().map(Change::lines).flat_map(|[old, new]| changed_ranges(&old, &new));
        ranges.fold((0, 0), |(added, removed), (old, new)| (added + new.len(), removed + old.len()))
    }

    /// Merges three ways onto what the files hold now. If none has changed, the result equals this patch.
    pub fn rebase(&self, mut now: impl FnMut(&RelPath) -> Option<Content>) -> Result<Self, Conflict> {
        let mut merged = Self::default();
        for (path, change) in self.iter() {
            let current = now(path);
            let after = merge(change, &current).map_err(|line| Conflict { path: path.clone(), line })?;
            merged.set(path.clone(), current, after);
        }
        Ok(merged)
    }
}

fn merge(change: &Change, current: &Option<Content>) -> Result<Option<Content>, usize> {
    if *current == change.before || *current == change.after {
        return Ok(change.after.clone());
    }
    let (Some(before), Some(after), Some(now)) = (&change.before, &change.after, current) else { return Err(1) };
    let ([base, ours], theirs) = (change.lines(), lines(current));
    let mut edits: Vec<(Range<usize>, &[&[u8]])> = Vec::new();
    for side in [&ours, &theirs] {
        edits.extend(changed_ranges(&base, side).into_iter().map(|(old, new)| (old, &side[new])));
    }
    edits.sort_by_key(|(old, _)| (old.start, old.end));
    edits.dedup();
    // Lines that the file has already gained, beside an edit of the user's, are not inserted a second time.
    let typed = changed_ranges(&base, &theirs);
    edits.retain(|(at, added)| {
        let holds = |(old, new): &(Range<usize>, Range<usize>)| {
            let new = &theirs[new.clone()];
            (old != at || new != *added)
                && ((old.start == at.start && new.starts_with(added)) || (old.end == at.start && new.ends_with(added)))
        };
        !at.is_empty() || !typed.iter().any(holds)
    });
    for pair in edits.windows(2) {
        let ((first, text), (second, _)) = (&pair[0], &pair[1]);
        let runs_on = first.end == second.start && text.last().is_some_and(|line| !line.ends_with(b"\n"));
        if second.start < first.end || first == second || runs_on {
            // The user looks for the line in the file as it is now.
            let above = typed.iter().rfind(|(old, _)| old.end < second.start + usize::from(!old.is_empty()));
            return Err(above.map_or(second.start, |(old, new)| new.end + second.start - old.end) + 1);
        }
    }
    let executable = if before.executable == after.executable { now.executable } else { after.executable };
    Ok(Some(Content { bytes: splice(&base, edits).into(), executable }))
}

fn splice<'a>(base: &[&'a [u8]], edits: impl IntoIterator<Item = (Range<usize>, &'a [&'a [u8]])>) -> Vec<u8> {
    let (mut bytes, mut done) = (Vec::new(), 0);
    for (old, new) in edits {
        bytes.extend(base[done..old.start].concat());
        bytes.extend(new.concat());
        done = old.end;
    }
    bytes.extend(base[done..].concat());
    bytes
}

fn lines(content: &Option<Content>) -> Vec<&[u8]> {
    content.iter().flat_map(|content| content.bytes.split_inclusive(|byte| *byte == b'\n')).collect()
}

/// Sorted runs of `old` that do not touch each other, each with the run of `new` that replaces it.
pub fn changed_ranges<T: Eq + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<(Range<usize>, Range<usize>)> {
    let deadline = Instant::now() + Duration::from_secs(5);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
    let (mut ranges, mut before, mut after) = (Vec::new(), 0..0, 0..0);
    for run in operations.chunk_by(|a, b| a.tag() != DiffTag::Equal && b.tag() != DiffTag::Equal) {
        before = before.end..before.end + run.iter().map(|operation| operation.old_range().len()).sum::<usize>();
        after = after.end..after.end + run.iter().map(|operation| operation.new_range().len()).sum::<usize>();
        if run[0].tag() != DiffTag::Equal {
            ranges.push((before.clone(), after.clone()));
        }
    }
    ranges
}

/// A stored file is a JSON string where it is UTF-8, and otherwise an array of its bytes.
mod text_or_bytes {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &Arc<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(bytes) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_seq(bytes.iter()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.into_bytes().into(),
            Stored::Bytes(bytes) => bytes.into(),
        })
    }
}

/// The largest file that is read, edited or put in a patch.
pub const FILE_LIMIT: u64 = 16 << 20;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn patch(before: &str, after: &str) -> Patch {
        let mut patch = Patch::default();
        patch.set(RelPath::new("f").unwrap(), Some(Content::new(before)), Some(Content::new(after)));
        patch
    }

    fn merged(patch: &Patch, now: &str) -> Result<String, Conflict> {
        let rebased = patch.rebase(|_| Some(Content::new(now)))?;
        Ok(rebased.iter().next().map_or(now.to_owned(), |(_, change)| change.texts()[1].clone()))
    }

    #[test]
    fn the_next_line_merges_and_the_same_line_does_not() {
        let fix = patch("a\nb\nc\n", "a\nB\nc\n");
        assert_eq!(merged(&fix, "a\nb\nC\n").unwrap(), "a\nB\nC\n");
        assert_eq!(merged(&fix, "a\nbb\nc\n").unwrap_err().line, 2);
    }

    #[test]
    fn an_insertion_that_is_already_there_is_not_made_again() {
        assert_eq!(merged(&patch("a\nb\n", "a\nguard\nb\n"), "a\nguard\nB\n").unwrap(), "a\nguard\nB\n");
    }

    proptest! {
        #[test]
        fn apply_then_undo_gives_the_same_bytes(before in "[abé\r\n]{0,24}", after in "[abé\r\n]{0,24}") {
            let fix = patch(&before, &after);
            prop_assert_eq!(&merged(&fix, &before).unwrap(), &after);
            prop_assert_eq!(merged(&fix.reversed(), &after).unwrap(), before);
        }

        #[test]
        fn text_typed_elsewhere_is_never_lost(length in 2usize..12, fixed in 0usize..12, typed in 0usize..12, inserts: bool) {
            let (fixed, typed) = (fixed % length, typed % length);
            let file = |fix: bool, typing: bool| -> String {
                let line = |at| match (fix && at == fixed, typing && at == typed) {
                    (true, _) => "fixed\n".to_owned(),
                    (_, true) if inserts => format!("typed\n{at}\n"),
                    (_, true) => "typed\n".to_owned(),
                    _ => format!("{at}\n"),
                };
                (0..length).map(line).collect()
            };
            prop_assume!(fixed != typed);
            prop_assert_eq!(merged(&patch(&file(false, false), &file(true, false)), &file(false, true)), Ok(file(true, true)));
        }

        #[test]
        fn a_merge_keeps_every_typed_line_or_refuses(base in "([a-c]\n){0,8}", fix in "([a-cF]\n){0,8}", now in "([a-cT]\n){0,8}") {
            if let Ok(text) = merged(&patch(&base, &fix), &now) {
                prop_assert_eq!(text.matches('T').count(), now.matches('T').count());
            }
        }
    }
}
