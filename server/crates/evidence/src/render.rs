//! Writes the evidence as the model reads it, cut to a budget. The failure is never what is left out.

use std::fmt::Write;

use base::display::{clip, count, list, one_line};
use base::{describe, shortened};
use languages::Language;

use crate::changes::Since;
use crate::choose;
use crate::copies::Copied;
use crate::excerpt::{Margins, Piece, Sheet};
use crate::gather::Evidence;
use crate::leftovers::Leftover;
use crate::outline::Item;
use crate::versions;

/// The failure, the tests and the changes each get a share of this, however large the budget is.
const USUAL_BYTES: usize = 6400;
const LONGEST_USE: usize = 160;
const MOST_FAILURES: usize = 3;
/// A file this small is shown whole, since the model would otherwise ask for the rest.
const SMALL_FILE: u32 = 50;
const MOST_NAMED: usize = 4;
const MOST_VERSIONS: usize = 8;
const HEADINGS: usize = 600;

impl Evidence {
    /// At most about `budget` bytes, counted as JSON spells them. Most failures take far less.
    pub fn render(&self, budget: usize) -> String {
        // These are never cut for the sake of the usual size: each use has to be mended, and a compiler's error read.
        let leftovers = self.leftovers(budget / 2);
        let budget = budget.saturating_sub(json_bytes(&leftovers));
        let usual = budget.min(USUAL_BYTES);
        let mut text = self.failures(if self.subject.does_not_load { budget / 3 } else { usual / 5 });
        let changes = self.recent_changes(usual / 4);
        let room = budget.saturating_sub(json_bytes(&text) + json_bytes(&changes) + HEADINGS);
        let changes = changes + &leftovers;

        let mut tests = Sheet::default();
        tests.fill(&self.subject.tests, (room.min(usual) / 5).max(400), Margins::Without);
        tests.fill(&self.support, tests.bytes + room.min(usual) / 12, Margins::Without);
        if tests.bytes > 0 {
            _ = write!(text, "\n# Test code{}", tests.print(&self.ran));
        }
        text + &self.suspect_code(room.saturating_sub(tests.bytes)) + &changes
    }

    fn failures(&self, budget: usize) -> String {
        let mut text = String::new();
        let (mut described, mut rest) = (Vec::new(), Vec::new());
        let all = self.subject.failures.iter().chain(&self.siblings);
        for (id, failure) in all.clone() {
            let room = budget.saturating_sub(text.len());
            if described.is_empty() {
                let share = if all.clone().count() > 1 { budget / 4 * 3 } else { budget };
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

    /// Each use that is left, and beyond the budget only the files that hold some.
    fn leftovers(&self, budget: usize) -> String {
        let mut text = String::new();
        for Leftover { news, uses } in &self.leftovers {
            _ = writeln!(text, "\n# {news} It is named at");
            let mut unshown = Vec::new();
            for in_file in uses.chunk_by(|a, b| a.0 == b.0) {
                let line =
                    |(_, number, code): &(_, u32, String)| format!("{number}|{}\n", shortened(code, LONGEST_USE));
                let listed = format!("## {}\n{}", in_file[0].0, in_file.iter().map(line).collect::<String>());
                match json_bytes(&text) + json_bytes(&listed) < budget / 4 * 3 {
                    true => text += &listed,
                    false => unshown.push(format!("{} ({})", in_file[0].0, count(in_file.len(), "line"))),
                }
            }
            if !unshown.is_empty() {
                _ = writeln!(text, "And in {}", clip(&list(unshown, 60), budget / 4 / self.leftovers.len()));
            }
        }
        text
    }

    fn suspect_code(&self, room: usize) -> String {
        let pieces = &self.pieces;
        let Some(Piece { file, outline, .. }) = pieces.first() else {
            return format!(
                "\n# No suspect was found. Some of the project's files\n{}\n",
                clip(&list(&self.nearby, usize::MAX), room)
            );
        };
        let first_definition = outline.items.first().map_or(u32::MAX, |item| *item.lines.start());
        let imports: Vec<u32> = outline.imports.iter().copied().filter(|line| *line < first_definition).collect();
        let lacks_a_name =
            self.subject.does_not_load || self.subject.failures.iter().any(|(_, it)| it.names_what_is_missing());
        let top = match (imports.first(), imports.last()) {
            _ if outline.last_line() <= SMALL_FILE => Some(1..=outline.last_line()),
            (first, last) => first.zip(last).map(|(first, last)| *first..=*last).filter(|_| lacks_a_name),
        };
        let top = top.map(|lines| Piece::whole(file, outline, Item::spanning("", lines.clone(), *lines.start())));
        let sheet = choose::suspects(&self.pieces, top.as_ref(), room);

        let named = pieces.iter().filter(|piece| !piece.item.name.is_empty() && sheet.shows(piece)).take(5);
        let names: Vec<String> = named
            .map(|piece| format!("{}:{}", one_line(&piece.item.full_name(), 50), piece.item.head.start()))
            .collect();
        let order = if names.len() > 1 { format!(" (likeliest first: {})", names.join(", ")) } else { String::new() };
        let unshown = pieces.iter().filter(|piece| !piece.item.name.is_empty() && !sheet.shows(piece)).take(MOST_NAMED);
        let place =
            |it: &Piece| format!("{} ({}:{})", one_line(&it.item.full_name(), 50), it.file, it.item.head.start());
        let rest = Some(list(unshown.map(place), MOST_NAMED)).filter(|rest| !rest.is_empty());
        let rest = rest.map(|rest| format!("\n# Less likely, and not shown\n{rest}\n")).unwrap_or_default();
        let copied = |Copied { line, places }: &Copied| {
            format!(
                "{file}:{line} is also at {}\n",
                list(places.iter().map(|(file, line)| format!("{file}:{line}")), 6)
            )
        };
        let copies: String = self.copies.iter().map(copied).collect();
        let copies = if copies.is_empty() { copies } else { format!("\n# The same text elsewhere\n{copies}") };
        format!("\n# Suspect code{order}{}{copies}{rest}", sheet.print(&self.ran))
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
            } else if let Some(mut moved) = (!is_code).then(|| versions::moved(change)).filter(|it| !it.is_empty()) {
                let is_named = |it: &String| {
                    let name = it.split(' ').next().unwrap_or_default().to_lowercase();
                    self.subject.failures.iter().any(|(_, failure)| failure.detail.to_lowercase().contains(&name))
                };
                moved.sort_by_key(|it| !is_named(it));
                _ = writeln!(hunks, "## {}\nVersions: {}", change.file, one_line(&list(moved, MOST_VERSIONS), 400));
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
