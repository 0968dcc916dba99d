//! Writes the evidence as the model reads it, cut to a budget. The failure is never what is left out.

use std::fmt::Write;

use super::Evidence;
use super::changes::Since;
use super::excerpt::{Detail, Piece, Sheet};
use super::outline::Item;
use crate::display::{clip, list, one_line, strip_colours};
use crate::runner::{Failure, Frame};

const MOST_FAILURES: usize = 3;
const MOST_FRAMES: usize = 7;
/// The suspects that are shown whole, with their docstrings, if they are not too long.
const PRIME_SUSPECTS: usize = 3;
const PRIME_BYTES: usize = 2000;
const OTHER_BYTES: usize = 1100;
/// A suspect that scores less than this share of the best is not worth its bytes.
const LEAST_SCORE: f32 = 0.1;
/// A file this small is shown whole, since the model would otherwise ask for the rest.
const SMALL_FILE: usize = 1500;
const HEADINGS: usize = 450;

impl Evidence {
    /// At most about `budget` bytes, counted as JSON spells them.
    pub fn render(&self, budget: usize) -> String {
        let mut text = self.failures(budget / 5);
        let changes = self.recent_changes(budget / 7);
        let room = budget.saturating_sub(json_bytes(&text) + json_bytes(&changes) + HEADINGS);

        let mut tests = Sheet::default();
        for test in &self.subject.tests {
            tests.add(test, (room / 6).max(400).saturating_sub(tests.bytes), Detail::Whole);
        }
        for piece in &self.support {
            tests.add(piece, (room / 4).saturating_sub(tests.bytes).min(room / 12), Detail::Whole);
        }
        if tests.bytes > 0 {
            _ = write!(text, "\n# Test code{}", tests.print(&self.ran));
        }
        text + &self.suspect_code(room.saturating_sub(tests.bytes)) + &changes
    }

    fn failures(&self, budget: usize) -> String {
        let mut text = String::new();
        let (mut described, mut rest) = (Vec::new(), Vec::new());
        for (id, failure) in &self.subject.failures {
            let room = budget.saturating_sub(text.len());
            if described.is_empty() {
                let share = if self.subject.failures.len() > 1 { budget / 4 * 3 } else { budget };
                _ = write!(text, "# Failing: {id}\n{}", describe(failure, share));
            } else if described.len() < MOST_FAILURES && room > 200 && !described.contains(&&failure.message) {
                _ = write!(text, "\n# Also failing: {id}\n{}", describe(failure, room.min(budget / 4)));
            } else {
                rest.push(one_line(&id.to_string(), 150));
                continue;
            }
            described.push(&failure.message);
        }
        if !rest.is_empty() {
            _ = writeln!(text, "\n# Also failing: {}", list(rest, 5));
        }
        text
    }

    fn suspect_code(&self, room: usize) -> String {
        let mut sheet = Sheet::default();
        let mut shown: Vec<&Piece> = Vec::new();
        for piece in self.pieces.iter().take_while(|piece| piece.score >= LEAST_SCORE) {
            let (most, detail) =
                if shown.len() < PRIME_SUSPECTS { (PRIME_BYTES, Detail::Whole) } else { (OTHER_BYTES, Detail::Slices) };
            let most = most.min(room / 2).min(room.saturating_sub(sheet.bytes));
            // The slices first, since they bring the lines around a definition too.
            let before = sheet.bytes;
            if sheet.add(piece, most, Detail::Slices) {
                shown.push(piece);
                let left = most.saturating_sub(sheet.bytes - before);
                sheet.add(piece, if detail == Detail::Whole { left } else { left.min(200) }, Detail::Whole);
            }
        }
        let Some(best) = shown.first() else { return String::new() };
        // What is left goes to what a fix may need next: the imports, and the rest of the likeliest functions.
        let mut file = Piece::whole(&best.file, &best.outline, Item::spanning("", 1..=best.outline.last_line(), 1));
        file.weights = best.outline.imports.iter().map(|line| (*line, 1.0)).collect();
        let is_small = file.bytes(file.item.lines.clone()) <= SMALL_FILE;
        let detail = if is_small { Detail::Whole } else { Detail::Slices };
        sheet.add(&file, room.saturating_sub(sheet.bytes).min(SMALL_FILE), detail);
        for piece in &shown {
            sheet.add(piece, room.saturating_sub(sheet.bytes), Detail::Whole);
        }

        let named = shown.iter().filter(|piece| !piece.item.name.is_empty()).take(5);
        let names: Vec<String> = named.map(|piece| one_line(&piece.item.full_name(), 50)).collect();
        let order = if names.len() > 1 { format!(" (likeliest first: {})", names.join(", ")) } else { String::new() };
        format!("\n# Suspect code{order}{}", sheet.print(&self.ran))
    }

    /// Hunks of the files that had a part in the failure or that are not code, and the names of the others.
    fn recent_changes(&self, budget: usize) -> String {
        let since = self.changes.since;
        let (mut hunks, mut others) = (String::new(), Vec::new());
        for change in &self.changes.files {
            let is_code = crate::syntax::Language::of(change.file.as_str()).is_some();
            let has_part = self.relevant.contains(&change.file) || self.pieces.iter().any(|p| p.file == change.file);
            let room = budget.saturating_sub(hunks.len());
            if change.before.is_empty() {
                others.push(format!("{} (new)", change.file));
            } else if change.after.is_empty() {
                others.push(format!("{} (deleted)", change.file));
            } else if room > 200 && (has_part || (!is_code && since != Since::CommitBefore)) {
                let room = if has_part { room } else { room.min(400) };
                _ = writeln!(hunks, "## {}\n{}", change.file, clip(change.hunks().trim_end(), room));
            } else {
                others.push(change.file.to_string());
            }
        }
        let heading = match since {
            _ if hunks.is_empty() && (others.is_empty() || since == Since::CommitBefore) => return String::new(),
            Since::LastPass => "Changed since this test last passed",
            Since::LastCommit => "Changed since the last commit",
            Since::CommitBefore => "Changed by the last commit",
        };
        let also = if hunks.is_empty() { "" } else { "Also: " };
        let others = if others.is_empty() { String::new() } else { format!("{also}{}\n", list(others, 6)) };
        format!("\n# {heading}\n{hunks}{others}")
    }
}

/// One failure in about `budget` bytes: the message, the frames with their values, and the runner's further account.
pub(super) fn describe(failure: &Failure, budget: usize) -> String {
    let message = strip_colours(&failure.message);
    let mut text = format!("{}\n", clip(message.trim(), (budget / 2).max(300)));
    let frames = traceback(&failure.frames, budget.saturating_sub(text.len()) * 3 / 5);
    let detail = strip_colours(&failure.detail);
    let said: Vec<&str> = message.lines().map(str::trim).collect();
    let news: Vec<&str> =
        detail.lines().filter(|line| !line.trim().is_empty() && !said.contains(&line.trim())).collect();
    let room = budget.saturating_sub(text.len() + frames.len());
    if !news.is_empty() && room > 100 {
        _ = writeln!(text, "{}", clip(&news.join("\n"), room));
    }
    text + &frames
}

/// The test's own frame and the innermost ones say most, so they are kept first and get most of the room.
fn traceback(frames: &[Frame], budget: usize) -> String {
    let inner = frames.len().saturating_sub(MOST_FRAMES - 1).max(1);
    let mut lines = Vec::new();
    let mut room = budget;
    for (index, frame) in frames.iter().enumerate().rev().filter(|(index, _)| *index == 0 || *index >= inner) {
        let function =
            if frame.function.is_empty() { String::new() } else { format!(" in {}", one_line(&frame.function, 80)) };
        let mut line = format!("at {}:{}{function}", frame.file, frame.line);
        let share = if index == 0 { room } else { room / 2 };
        let mut separator = ": ";
        for (name, value) in &frame.locals {
            let local = format!("{separator}{name} = {}", shortened(value, (share / 3).clamp(40, 200)));
            if line.len() + local.len() <= share {
                line += &local;
                separator = "; ";
            }
        }
        room = room.saturating_sub(line.len());
        if index == 0 && inner > 1 {
            lines.push(format!("… {} more frames\n", inner - 1));
        }
        lines.push(line + "\n");
    }
    lines.into_iter().rev().collect()
}

/// Spaces inside a value may be the very fault, so they stay as they are.
fn shortened(value: &str, most: usize) -> String {
    let (start, rest) = value.split_at(value.floor_char_boundary(most));
    start.replace('\n', "\\n") + if rest.is_empty() { "" } else { "…" }
}

fn json_bytes(text: &str) -> usize {
    serde_json::to_string(text).map_or(text.len(), |json| json.len())
}
