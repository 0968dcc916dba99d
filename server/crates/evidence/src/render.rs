//! Writes the evidence as the model reads it, cut to a budget. The failure is never what is left out.

use std::fmt::Write;

use base::describe;
use base::display::{clip, list, one_line};
use languages::Language;

use crate::changes::Since;
use crate::excerpt::{Margins, Piece, Sheet};
use crate::gather::Evidence;
use crate::outline::Item;

const MOST_FAILURES: usize = 3;
/// A suspect that scores less than this share of the best is not worth its bytes.
const LEAST_SCORE: f32 = 0.1;
/// A file this small is shown whole, since the model would otherwise ask for the rest.
const SMALL_FILE: u32 = 50;
/// The score of the likeliest file's imports, which a fix may have to use or add to.
const IMPORTS: f32 = 0.45;
const HEADINGS: usize = 450;

impl Evidence {
    /// At most about `budget` bytes, counted as JSON spells them.
    pub fn render(&self, budget: usize) -> String {
        let mut text = self.failures(budget / 5);
        let changes = self.recent_changes(budget / 7);
        let room = budget.saturating_sub(json_bytes(&text) + json_bytes(&changes) + HEADINGS);

        let mut tests = Sheet::default();
        tests.fill(&self.subject.tests, (room / 6).max(400), Margins::Without);
        tests.fill(&self.support, (tests.bytes + room / 8).min(room / 4), Margins::Without);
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
        let mut pieces: Vec<Piece> =
            self.pieces.iter().take_while(|piece| piece.score >= LEAST_SCORE).cloned().collect();
        let Some(Piece { file, outline, .. }) = pieces.first().cloned() else {
            return format!(
                "\n# No suspect was found. Some of the project's files\n{}\n",
                clip(&list(&self.nearby, usize::MAX), room)
            );
        };
        let first_definition = outline.items.first().map_or(u32::MAX, |item| *item.lines.start());
        let imports: Vec<u32> = outline.imports.iter().copied().filter(|line| *line < first_definition).collect();
        let top = match (imports.first(), imports.last()) {
            _ if outline.last_line() <= SMALL_FILE => Some(1..=outline.last_line()),
            (first, last) => first.zip(last).map(|(first, last)| *first..=*last),
        };
        if let Some(lines) = top {
            let item = Item::spanning("", lines.clone(), *lines.start());
            pieces.push(Piece { score: IMPORTS, ..Piece::whole(&file, &outline, item) });
        }
        let mut sheet = Sheet::default();
        sheet.fill(&pieces, room, Margins::With);

        let named = pieces.iter().filter(|piece| !piece.item.name.is_empty() && sheet.shows(piece)).take(5);
        let names: Vec<String> = named
            .map(|piece| format!("{}:{}", one_line(&piece.item.full_name(), 50), piece.item.head.start()))
            .collect();
        let order = if names.len() > 1 { format!(" (likeliest first: {})", names.join(", ")) } else { String::new() };
        format!("\n# Suspect code{order}{}", sheet.print(&self.ran))
    }

    /// Hunks of the files that had a part in the failure or that are not code, and the names of the others.
    fn recent_changes(&self, budget: usize) -> String {
        let since = self.changes.since;
        let (mut hunks, mut others) = (String::new(), Vec::new());
        for change in &self.changes.files {
            let is_code = Language::of(change.file.as_str()).is_some();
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

fn json_bytes(text: &str) -> usize {
    serde_json::to_string(text).map_or(text.len(), |json| json.len())
}
