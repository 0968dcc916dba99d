//! Other places with the same text as the likeliest lines. A fault that was copied has to be mended in each.

use base::RelPath;

use crate::excerpt::Piece;
use crate::sources::Sources;

const MOST_LINES: usize = 3;
/// A shorter line, or one in more places, is a common phrase and no copy.
const SHORTEST_LINE: usize = 24;
const MOST_PLACES: usize = 6;
const MOST_FILES_READ: usize = 2000;

pub(super) struct Copied {
    /// In the likeliest suspect.
    pub line: u32,
    pub places: Vec<(RelPath, u32)>,
}

pub(super) fn find(suspect: &Piece, sources: &Sources) -> Vec<Copied> {
    let text_of = |line: u32| suspect.outline.line(line).trim();
    let is_code = |line: u32| line > *suspect.item.head.end() && !text_of(line).starts_with(['#', '/', '*']);
    let mut lines: Vec<(u32, f32)> = suspect.weights.iter().map(|(line, weight)| (*line, *weight)).collect();
    lines.retain(|(line, _)| is_code(*line) && text_of(*line).len() >= SHORTEST_LINE);
    lines.sort_by(|left, right| right.1.total_cmp(&left.1));
    let mut found: Vec<_> =
        lines.iter().take(MOST_LINES).map(|(line, _)| Copied { line: *line, places: Vec::new() }).collect();
    let alike =
        sources.code().filter(|file| file.extension() == suspect.file.extension() && !sources.is_test_code(file));
    for file in alike.take(if found.is_empty() { 0 } else { MOST_FILES_READ }) {
        for (number, line) in (1..).zip(sources.text(file).unwrap_or_default().lines()) {
            let is_elsewhere = *file != suspect.file || !suspect.item.lines.contains(&number);
            if let Some(copied) = found.iter_mut().find(|it| is_elsewhere && text_of(it.line) == line.trim()) {
                copied.places.push((file.clone(), number));
            }
        }
    }
    found.retain(|copied| (1..=MOST_PLACES).contains(&copied.places.len()));
    found
}
