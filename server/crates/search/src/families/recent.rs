//! Taking back a part of what was changed since the last commit.

use std::ops::Range;

use base::changed_ranges;
use regex::regex;

use crate::edit::{Edit, Family};

/// More lines than this are a piece of work, and no slip.
const LONGEST: usize = 4;
const MOST_LINES: usize = 20_000;

/// Edits that each put back one token, or a few lines, of `committed`.
pub fn take_back(source: &str, committed: &str) -> Vec<Edit> {
    let token_pattern = regex!(r"\w+|\s+|[<>=!+*/&|-]+|(?s:.)");
    let now: Vec<_> = source.split_inclusive('\n').take(MOST_LINES).collect();
    let then: Vec<_> = committed.split_inclusive('\n').take(MOST_LINES).collect();
    let mut edits = Vec::new();
    let mut offer = |range: Range<usize>, text: String, kind| {
        let line = source[..range.start].matches('\n').count() as u32 + 1;
        edits.push(Edit::new(range, text, line, Family::Recent, kind));
    };
    for (ours, theirs) in changed_ranges(&now, &then) {
        let (range, earlier) = (bytes(&now, ours.clone()), then[theirs.clone()].concat());
        if ours.len().max(theirs.len()) <= 10 * LONGEST {
            let now: Vec<_> = token_pattern.find_iter(&source[range.clone()]).map(|token| token.as_str()).collect();
            let then: Vec<_> = token_pattern.find_iter(&earlier).map(|token| token.as_str()).collect();
            for (ours, theirs) in
                changed_ranges(&now, &then).into_iter().filter(|(ours, theirs)| ours.len().max(theirs.len()) <= 8)
            {
                let inner = bytes(&now, ours);
                offer(range.start + inner.start..range.start + inner.end, then[theirs].concat(), "takes back a token");
            }
        }
        if ours.len().max(theirs.len()) <= LONGEST {
            offer(range, earlier, "takes back lines");
        }
    }
    edits
}

fn bytes(pieces: &[&str], range: Range<usize>) -> Range<usize> {
    let length = |pieces: &[&str]| pieces.iter().map(|piece| piece.len()).sum();
    length(&pieces[..range.start])..length(&pieces[..range.end])
}
