//! Keeps the lines that a fix leaves alone out of the history, as they may hold secrets.
//!
//! Each is stored as a fingerprint. A merge only compares such lines, so that is all it needs: one that the file
//! still holds is put back, and one that it no longer holds counts as changed by the user.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use base::{Content, Hunk, Patch, RelPath};
use xxhash_rust::xxh3::xxh3_64;

const MARK: &str = "\u{241e}unchanged ";

pub fn conceal(patch: &Patch) -> Patch {
    let (hunks, mut concealed) = (patch.hunks(), Patch::default());
    for (path, change) in patch.iter() {
        let hide = |content: &Option<Content>, side: fn(&Hunk) -> &Range<usize>| {
            let changed = |at| hunks.iter().any(|hunk| hunk.path == *path && side(hunk).contains(&at));
            map_lines(content, |at, line| if changed(at) { line.to_vec() } else { fingerprint(line) })
        };
        concealed.set(path.clone(), hide(&change.before, |hunk| &hunk.old), hide(&change.after, |hunk| &hunk.new));
    }
    concealed
}

/// A patch that is fit to be rebased, forwards or reversed, onto the files that `now` gives.
pub fn reveal(concealed: &Patch, now: impl Fn(&RelPath) -> Option<Content>) -> Result<Patch> {
    let mut patch = Patch::default();
    for (path, change) in concealed.iter() {
        let current = now(path).unwrap_or_default();
        let known: HashMap<Vec<u8>, &[u8]> = lines(&current).map(|line| (fingerprint(line), line)).collect();
        let show = |content| map_lines(content, |_, line| known.get(line).unwrap_or(&line).to_vec());
        patch.set(path.clone(), show(&change.before), show(&change.after));
    }
    for hunk in patch.hunks() {
        let writes_a_fingerprint = patch.hunk_texts(&hunk).iter().any(|text| text.contains(MARK));
        ensure!(!writes_a_fingerprint, "{hunk} has changed too much since that run; run the fix again");
    }
    Ok(patch)
}

fn fingerprint(line: &[u8]) -> Vec<u8> {
    format!("{MARK}{:016x}\n", xxh3_64(line)).into_bytes()
}

fn lines(content: &Content) -> impl Iterator<Item = &[u8]> {
    content.bytes.split_inclusive(|byte| *byte == b'\n')
}

fn map_lines(content: &Option<Content>, map: impl Fn(usize, &[u8]) -> Vec<u8>) -> Option<Content> {
    content.as_ref().map(|content| Content {
        bytes: lines(content).enumerate().flat_map(|(at, line)| map(at, line)).collect(),
        executable: content.executable,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = "([a-d]\r?\n){0,8}[a-d]?";

    proptest! {
        #[test]
        fn a_stored_fix_merges_as_the_whole_one_does(before in TEXT, after in TEXT, later in TEXT) {
            let file = |text: &str| Some(Content::new(text));
            let mut patch = Patch::default();
            patch.set(RelPath::new("f").unwrap(), file(&before), file(&after));
            let stored = conceal(&patch);
            prop_assert_eq!(&reveal(&stored, |_| file(&before)).unwrap(), &patch);
            prop_assert_eq!(&reveal(&stored, |_| file(&after)).unwrap(), &patch);
            if let Ok(Ok(merged)) = reveal(&stored, |_| file(&later)).map(|fix| fix.rebase(|_| file(&later))) {
                prop_assert!(!merged.diff().contains(MARK));
            }
        }
    }
}
