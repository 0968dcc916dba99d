//! Chooses the lines of a definition that are worth their bytes, and prints them with numbers and marks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use base::RelPath;

use crate::outline::{Item, Kind, Outline};
use crate::spectrum::Ran;

/// Lines shown on each side of one that matters.
const CONTEXT: u32 = 2;
/// A gap this short costs about as much as the mark that would stand for it.
const SHORTEST_GAP: usize = 3;
/// Any line of code may hold the fault, so only one that is generated or all data is cut.
const LONGEST_LINE: usize = 1000;
/// What a line costs beyond its text: the number, the mark and the line end as JSON spells it.
const LINE_OVERHEAD: usize = 6;

/// Near the end of the room, a few smaller windows are tried before giving up.
const MOST_MISFITS: usize = 8;

/// A definition of at most this many lines is not sliced.
const SHORT_DEFINITION: usize = 12;
/// The claims of lines, as shares of the claim of the weightiest line in their definition.
const LEAST_SHARE: f32 = 0.35;
const NOT_RUN: f32 = 0.1;
const DOCSTRING: f32 = 0.25;

/// A definition, and how much each of its lines matters. A line without a weight is shown only to complete it, and one
/// that weighs nothing only beside another.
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
        let weights = code.zip(10..).map(|(line, place)| (line, 1.0 / place as f32)).collect();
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

    /// Each line with its claim to a place: roughly how likely the fault is to be there.
    fn claims(&self) -> impl Iterator<Item = (f32, u32)> {
        let item = &self.item;
        let heaviest = self.weights.values().copied().fold(f32::EPSILON, f32::max);
        let is_short = item.lines.clone().filter(|line| !item.in_doc(*line)).count() <= SHORT_DEFINITION;
        let lines = *item.lines.start()..=self.outline.last_line().min(*item.lines.end());
        lines.filter(|line| self.weights.get(line) != Some(&0.0)).map(move |line| {
            let share = match (self.weights.get(&line), &item.doc) {
                // A docstring opens with what the function is meant to do.
                (_, Some(doc)) if doc.contains(&line) => DOCSTRING / (1 + line - doc.start()) as f32,
                _ if is_short => 1.0,
                // Coverage cannot point at missing code, which often belongs at the end.
                _ if item.kind == Kind::Function && line == *item.lines.end() => 1.0,
                (Some(weight), _) => LEAST_SHARE + (1.0 - LEAST_SHARE) * weight / heaviest,
                // The branches not taken by a prime suspect often need the same fix.
                (None, _) => NOT_RUN + (LEAST_SHARE - NOT_RUN) * self.score.powi(4),
            };
            (self.score * share, line)
        })
    }

    /// Every line with its margins, but of a long docstring only the two ends.
    fn all_lines(&self) -> BTreeSet<u32> {
        let Self { item, outline, .. } = self;
        let is_shown = |line: &u32| [line.saturating_sub(2), *line, line + 2].iter().any(|near| !item.in_doc(*near));
        let own = item.lines.clone().take_while(|line| *line <= outline.last_line()).filter(is_shown);
        let edges = [*item.lines.start(), *item.lines.end()].map(|line| self.window(line, Margins::With));
        own.chain(edges.into_iter().flatten()).collect()
    }

    /// What it costs to show it whole.
    pub fn bytes(&self) -> usize {
        self.all_lines().into_iter().map(|line| cost(&self.outline, line)).sum()
    }

    /// What must be on the sheet for `line` to make sense: its neighbours, and the start of each block that it is in.
    fn window(&self, line: u32, margins: Margins) -> BTreeSet<u32> {
        let near = line.saturating_sub(CONTEXT).max(1)..=(line + CONTEXT).min(self.outline.last_line());
        let near = near.filter(|line| margins == Margins::With || self.item.lines.contains(line));
        near.chain(self.item.head.clone().take(4)).chain(self.outline.openers(line)).collect()
    }
}

/// Whether the lines just outside a definition are shown too, so that an edit at its edge has text to hold on to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Margins {
    With,
    Without,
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
    /// Adds the lines with the best claims, whichever piece they are in, until the sheet holds `room` bytes.
    pub fn fill(&mut self, pieces: &[Piece], room: usize, margins: Margins) {
        let claims = pieces.iter().flat_map(|piece| piece.claims().map(move |(claim, line)| (claim, line, piece)));
        let mut claims: Vec<_> = claims.collect();
        claims.sort_by(|left, right| right.0.total_cmp(&left.0));
        let mut misfits = 0;
        for (_, line, piece) in claims {
            let known = self.files.iter().position(|(file, ..)| *file == piece.file);
            let none = BTreeSet::new();
            let shown = known.map_or(&none, |index| &self.files[index].2);
            let mut new = &piece.window(line, margins) - shown;
            for edge in new.clone() {
                let above =
                    shown.range(..edge).next_back().max(new.range(..edge).next_back()).map(|above| above + 1..edge);
                let below = shown.range(edge..).next().map(|below| edge + 1..*below);
                new.extend([above, below].into_iter().flatten().filter(|gap| gap.len() < SHORTEST_GAP).flatten());
            }
            let heading = if known.is_some() { 0 } else { piece.file.as_str().len() + 8 };
            let gaps =
                new.iter().filter(|line| ![&new, shown].iter().any(|lines| lines.contains(&(*line - 1)))).count();
            let bytes = heading + 5 * gaps + new.iter().map(|line| cost(&piece.outline, *line)).sum::<usize>();
            if self.bytes + bytes > room {
                misfits += 1;
                if misfits == MOST_MISFITS {
                    break;
                }
                continue;
            }
            self.add(piece, known, new, bytes);
        }
    }

    /// Adds all of a definition, if the sheet then holds at most `room` bytes. Returns whether it did.
    pub fn add_whole(&mut self, piece: &Piece, room: usize) -> bool {
        let mut new = piece.all_lines();
        let known = self.files.iter().position(|(other, ..)| *other == piece.file);
        known.inspect(|index| new.retain(|line| !self.files[*index].2.contains(line)));
        let bytes = piece.file.as_str().len() + new.iter().map(|line| cost(&piece.outline, *line)).sum::<usize>();
        let fits = self.bytes + bytes <= room;
        if fits {
            self.add(piece, known, new, bytes);
        }
        fits
    }

    fn add(&mut self, piece: &Piece, known: Option<usize>, lines: BTreeSet<u32>, bytes: usize) {
        self.bytes += bytes;
        match known {
            Some(index) => self.files[index].2.extend(lines),
            None => self.files.push((piece.file.clone(), piece.outline.clone(), lines)),
        }
    }

    /// The names in the lines that are shown.
    pub fn names(&self) -> BTreeSet<String> {
        let names = self.files.iter().flat_map(|(_, outline, lines)| outline.identifiers(lines.iter().copied()));
        names.map(str::to_owned).collect()
    }

    pub fn shows(&self, piece: &Piece) -> bool {
        self.files.iter().any(|(file, _, lines)| *file == piece.file && lines.contains(piece.item.head.start()))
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
