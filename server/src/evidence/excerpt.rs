//! Chooses the lines of a definition that are worth their bytes, and prints them with numbers and marks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use super::outline::{Item, Outline};
use super::spectrum::Ran;
use crate::workspace::RelPath;

/// Lines shown on each side of one that matters.
const CONTEXT: u32 = 2;
/// A gap this short costs about as much as the mark that would stand for it.
const SHORTEST_GAP: u32 = 3;
const LONGEST_LINE: usize = 200;
/// What a line costs beyond its text: the number, the mark and the line end as JSON spells it.
const LINE_OVERHEAD: usize = 6;

/// A definition, and how much each of its lines matters. A line without a weight is shown only to complete it.
#[derive(Clone)]
pub(super) struct Piece {
    pub file: RelPath,
    pub outline: Arc<Outline>,
    pub item: Item,
    pub score: f32,
    pub weights: BTreeMap<u32, f32>,
}

impl Piece {
    /// Earlier lines matter more.
    pub fn whole(file: &RelPath, outline: &Arc<Outline>, item: Item) -> Self {
        let code = item.lines.clone().filter(|line| !item.in_doc(*line));
        let weights = code.map(|line| (line, 0.01 / line as f32)).collect();
        Self { file: file.clone(), outline: outline.clone(), item, score: 0.0, weights }
    }

    /// The lines of its body that a failing test ran. The first line runs when it is merely defined.
    pub fn ran<'a>(&self, ran: &'a Ran) -> impl Iterator<Item = (u32, f32)> + use<'a> {
        let (head, last) = (*self.item.head.start(), *self.item.lines.end());
        let body = (head + 1).min(last)..=last;
        ran.get(&self.file)
            .into_iter()
            .flat_map(move |lines| lines.range(body.clone()).map(|(line, score)| (*line, *score)))
    }

    pub fn bytes(&self, lines: impl IntoIterator<Item = u32>) -> usize {
        lines.into_iter().map(|line| cost(&self.outline, line)).sum()
    }

    /// All of it, or the slices around its weightiest lines that fit in `room` bytes beyond what is `shown`.
    fn choose(&self, room: usize, detail: Detail, shown: &BTreeSet<u32>) -> BTreeSet<u32> {
        let (item, outline) = (&self.item, &self.outline);
        let around =
            |first: u32, last: u32| first.saturating_sub(CONTEXT).max(1)..=(last + CONTEXT).min(outline.last_line());
        let new_bytes = |lines: &BTreeSet<u32>| self.bytes(lines.difference(shown).copied());
        let mut chosen: BTreeSet<u32> = outline.openers(*item.head.start()).into_iter().collect();
        if detail == Detail::Whole {
            let whole =
                chosen.iter().copied().chain(item.lines.clone().filter(|line| *line <= outline.last_line())).collect();
            if new_bytes(&whole) <= room {
                return whole;
            }
        }
        chosen.extend(item.head.clone().take(4));
        let mut spent = new_bytes(&chosen);
        let mut heaviest: Vec<(u32, f32)> = self.weights.iter().map(|(line, weight)| (*line, *weight)).collect();
        heaviest.sort_by(|left, right| right.1.total_cmp(&left.1));
        let mut any = false;
        for (line, _) in heaviest.into_iter().take(400) {
            let window = around(line, line).chain(outline.openers(line));
            let window: BTreeSet<u32> = window.filter(|line| !chosen.contains(line)).collect();
            if spent + new_bytes(&window) <= room {
                spent += new_bytes(&window);
                chosen.extend(window);
                any = true;
            } else if !any {
                return BTreeSet::new();
            }
        }
        let gaps: Vec<_> = chosen.iter().zip(chosen.iter().skip(1)).map(|(above, below)| above + 1..*below).collect();
        for gap in gaps.into_iter().filter(|gap| gap.end - gap.start < SHORTEST_GAP) {
            let bytes = new_bytes(&gap.clone().collect());
            if spent + bytes <= room {
                spent += bytes;
                chosen.extend(gap);
            }
        }
        chosen
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Every line, if there is room.
    Whole,
    /// Only around the lines that have a weight.
    Slices,
}

fn cost(outline: &Outline, line: u32) -> usize {
    let text = outline.line(line);
    text.len().min(LONGEST_LINE) + text.matches(['"', '\\']).count().min(LONGEST_LINE) + LINE_OVERHEAD
}

/// The lines chosen so far, by file, in the order in which the files came up. No line is there twice.
#[derive(Default)]
pub(super) struct Sheet {
    files: Vec<(RelPath, Arc<Outline>, BTreeSet<u32>)>,
    pub bytes: usize,
}

impl Sheet {
    /// Whether anything of `piece` is on the sheet afterwards.
    pub fn add(&mut self, piece: &Piece, room: usize, detail: Detail) -> bool {
        let known = self.files.iter().position(|(file, ..)| *file == piece.file);
        let heading = if known.is_some() { 0 } else { piece.file.as_str().len() + 8 };
        let none = BTreeSet::new();
        let shown = known.map_or(&none, |index| &self.files[index].2);
        let lines = piece.choose(room.saturating_sub(heading), detail, shown);
        if lines.is_empty() {
            return false;
        }
        self.bytes += heading + piece.bytes(lines.difference(shown).copied());
        match known {
            Some(index) => self.files[index].2.extend(lines),
            None => self.files.push((piece.file.clone(), piece.outline.clone(), lines)),
        }
        true
    }

    pub fn print(&self, ran: &Ran) -> String {
        let mut text = String::new();
        for (file, outline, lines) in &self.files {
            _ = writeln!(text, "\n## {file}");
            let width = lines.last().map_or(1, |last| last.to_string().len());
            let mut previous = None;
            for &line in lines {
                if previous.is_some_and(|previous| previous + 1 < line) {
                    text.push_str("…\n");
                }
                previous = Some(line);
                let mark = if ran.get(file).is_some_and(|ran| ran.contains_key(&line)) { '>' } else { '|' };
                let code = outline.line(line);
                let (start, rest) = code.split_at(code.floor_char_boundary(LONGEST_LINE));
                _ = writeln!(text, "{line:>width$}{mark}{start}{}", if rest.is_empty() { "" } else { "…" });
            }
        }
        text
    }
}
