//! Turns two versions of a text into LSP edits: whole lines for drawing, or only the characters that differ.

use std::ops::Range as Span;

use engine::changed_ranges;
use ropey::Rope;
use similar::DiffableStr;
use tower_lsp::lsp_types::{Range, TextEdit};

use super::position::Columns;

pub fn whole_lines(before: &str, after: &str, columns: Columns) -> Vec<TextEdit> {
    to_edits(before, changed_lines(before, after), columns)
}

/// Editors keep the cursor, marks and folds in text that no edit covers.
pub fn minimal(before: &str, after: &str, columns: Columns) -> Vec<TextEdit> {
    let narrowed = changed_lines(before, after).into_iter().map(|(span, new)| {
        let old = &before[span.clone()];
        if old.is_empty() || new.is_empty() {
            return (span, new);
        }
        let head = common_bytes(old.chars(), new.chars(), '\r');
        let tail = common_bytes(old[head..].chars().rev(), new[head..].chars().rev(), '\n');
        (span.start + head..span.end - tail, &new[head..new.len() - tail])
    });
    to_edits(before, narrowed, columns)
}

/// The length of the common start, less a last `half`: no position lies between the halves of a CRLF.
fn common_bytes(old: impl Iterator<Item = char>, new: impl Iterator<Item = char>, half: char) -> usize {
    let common: String = old.zip(new).take_while(|(old, new)| old == new).map(|(same, _)| same).collect();
    common.len() - usize::from(common.ends_with(half))
}

/// Sorted spans of `before` that do not touch each other, each with the part of `after` that replaces it.
fn changed_lines<'a>(before: &str, after: &'a str) -> Vec<(Span<usize>, &'a str)> {
    let (old_lines, new_lines) = (before.tokenize_lines(), after.tokenize_lines());
    let (old_starts, new_starts) = (starts(&old_lines), starts(&new_lines));
    let in_bytes = |(old, new): (Span<usize>, Span<usize>)| {
        (old_starts[old.start]..old_starts[old.end], &after[new_starts[new.start]..new_starts[new.end]])
    };
    changed_ranges(&old_lines, &new_lines).into_iter().map(in_bytes).collect()
}

/// The offset of each line, and of the end.
fn starts(lines: &[&str]) -> Vec<usize> {
    lines.iter().fold(vec![0], |mut starts, line| {
        starts.push(starts[starts.len() - 1] + line.len());
        starts
    })
}

fn to_edits<'a>(
    before: &str,
    changes: impl IntoIterator<Item = (Span<usize>, &'a str)>,
    columns: Columns,
) -> Vec<TextEdit> {
    let text = Rope::from_str(before);
    let range = |span: Span<usize>| Range::new(columns.position(&text, span.start), columns.position(&text, span.end));
    changes.into_iter().map(|(span, new)| TextEdit::new(range(span), new.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tower_lsp::lsp_types::Position;

    use super::super::position::tests::{AWKWARD_TEXT, any_columns};
    use super::*;

    fn apply(before: &str, edits: &[TextEdit], columns: Columns) -> String {
        let (rope, mut text) = (Rope::from_str(before), before.to_owned());
        for TextEdit { range, new_text } in edits.iter().rev() {
            text.replace_range(columns.offset(&rope, range.start)..columns.offset(&rope, range.end), new_text);
        }
        text
    }

    #[test]
    fn a_minimal_edit_covers_only_what_differs() {
        let edits = minimal("a\r\n😀 x < y\r\nb", "a\r\n😀 x > y\r\nb", Columns::Utf16);
        assert_eq!(edits, [TextEdit::new(Range::new(Position::new(1, 5), Position::new(1, 6)), ">".to_owned())]);
    }

    proptest! {
        #[test]
        fn edits_turn_one_text_into_the_other(before in AWKWARD_TEXT, after in AWKWARD_TEXT, columns in any_columns()) {
            prop_assert_eq!(&apply(&before, &whole_lines(&before, &after, columns), columns), &after);
            prop_assert_eq!(&apply(&before, &minimal(&before, &after, columns), columns), &after);
        }
    }
}
