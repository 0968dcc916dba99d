//! A patch as a unified diff that `git apply` takes.

use std::ops::Range;

use crate::patch::{Change, Content, Patch, changed_ranges};
use crate::path::RelPath;

const CONTEXT: usize = 3;

impl Patch {
    /// For people, models and JSON. A line that is not UTF-8 is shown as Latin-1.
    pub fn diff(&self) -> String {
        let shown = |line: &[u8]| {
            String::from_utf8(line.to_vec()).unwrap_or_else(|_| line.iter().copied().map(char::from).collect())
        };
        self.diff_bytes().split_inclusive(|byte| *byte == b'\n').map(shown).collect()
    }

    /// With each file's own bytes, as `git apply` needs them.
    pub fn diff_bytes(&self) -> Vec<u8> {
        self.iter().flat_map(|(path, change)| of_file(path, change)).collect()
    }
}

fn of_file(path: &RelPath, change: &Change) -> Vec<u8> {
    let mode = |content: &Content| if content.executable { "100755" } else { "100644" };
    let (from, to) = (quoted("a", path), quoted("b", path));
    let mut diff = format!("diff --git {from} {to}\n");
    diff += &match (&change.before, &change.after) {
        (None, Some(after)) => format!("new file mode {}\n", mode(after)),
        (Some(before), None) => format!("deleted file mode {}\n", mode(before)),
        (Some(before), Some(after)) if before.executable != after.executable => {
            format!("old mode {}\nnew mode {}\n", mode(before), mode(after))
        }
        _ => String::new(),
    };
    let [old, new] = change.lines();
    let ranges = changed_ranges(&old, &new);
    if !ranges.is_empty() {
        // A tab shows where a name with spaces ends.
        let end = if from.contains(' ') && !from.starts_with('"') { "\t" } else { "" };
        let name = |content: &Option<Content>, name: &str| {
            if content.is_some() { format!("{name}{end}") } else { "/dev/null".to_owned() }
        };
        diff += &format!("--- {}\n+++ {}\n", name(&change.before, &from), name(&change.after, &to));
    }

    let mut diff = diff.into_bytes();
    for group in ranges.chunk_by(|a, b| b.0.start - a.0.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) = (first.0.start.min(CONTEXT), (old.len() - last.0.end).min(CONTEXT));
        let (old_span, new_span) = (first.0.start - lead..last.0.end + trail, first.1.start - lead..last.1.end + trail);
        diff.extend(format!("@@ -{} +{} @@\n", span(&old_span), span(&new_span)).bytes());
        let mut done = old_span.start;
        for (removed, added) in group {
            push_lines(&mut diff, b' ', &old[done..removed.start]);
            push_lines(&mut diff, b'-', &old[removed.clone()]);
            push_lines(&mut diff, b'+', &new[added.clone()]);
            done = removed.end;
        }
        push_lines(&mut diff, b' ', &old[done..old_span.end]);
    }
    diff
}

fn span(lines: &Range<usize>) -> String {
    format!("{},{}", lines.start + usize::from(!lines.is_empty()), lines.len())
}

fn push_lines(diff: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        diff.push(sign);
        diff.extend(*line);
        if !line.ends_with(b"\n") {
            diff.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

fn quoted(side: &str, path: &RelPath) -> String {
    let is_special = |c: char| c.is_ascii_control() || matches!(c, '"' | '\\');
    let escaped: String = path
        .as_str()
        .chars()
        .map(|c| if is_special(c) { format!("\\{:03o}", u32::from(c)) } else { c.into() })
        .collect();
    if escaped == path.as_str() { format!("{side}/{path}") } else { format!("\"{side}/{escaped}\"") }
}
