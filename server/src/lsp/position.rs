//! Converts between LSP positions and byte offsets, both ways. A position outside the text is clamped.

use ropey::{Rope, RopeSlice};
use tower_lsp::lsp_types::{Position, Range};

/// The unit in which the client counts columns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Columns {
    Utf8,
    #[default]
    Utf16,
}

impl Columns {
    /// A column inside a character means that character's start.
    pub fn offset(self, text: &Rope, position: Position) -> usize {
        let Some(line) = content(text, position.line as usize) else { return text.len_bytes() };
        let column = position.character as usize;
        let characters = match self {
            Self::Utf8 => line.byte_to_char(column.min(line.len_bytes())),
            Self::Utf16 => line.utf16_cu_to_char(column.min(line.len_utf16_cu())),
        };
        text.line_to_byte(position.line as usize) + line.char_to_byte(characters)
    }

    pub fn position(self, text: &Rope, offset: usize) -> Position {
        let end = text.byte_to_char(offset.min(text.len_bytes()));
        let line = text.char_to_line(end);
        Position::new(line as u32, self.width(text.slice(text.line_to_char(line)..end)))
    }

    /// A line without its indentation and its line end.
    pub fn line_range(self, text: &Rope, line: u32) -> Range {
        let content = content(text, line as usize).unwrap_or_else(|| "".into());
        let indentation = content.chars().take_while(|c| matches!(c, ' ' | '\t')).count();
        Range::new(Position::new(line, indentation as u32), Position::new(line, self.width(content)))
    }

    fn width(self, text: RopeSlice) -> u32 {
        match self {
            Self::Utf8 => text.len_bytes() as u32,
            Self::Utf16 => text.len_utf16_cu() as u32,
        }
    }
}

fn content(text: &Rope, line: usize) -> Option<RopeSlice<'_>> {
    let line = text.get_line(line)?;
    let ending = line.chars_at(line.len_chars()).reversed().take_while(|c| matches!(c, '\r' | '\n')).count();
    Some(line.slice(..line.len_chars() - ending))
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;

    pub const AWKWARD_TEXT: &str = "(a|b| |λ|😀|\u{2028}|\u{c}|\n|\r\n|\r){0,40}";

    pub fn any_columns() -> impl Strategy<Value = Columns> {
        prop_oneof![Just(Columns::Utf8), Just(Columns::Utf16)]
    }

    #[test]
    fn columns_count_the_agreed_unit_and_only_lsp_line_ends_break_lines() {
        let text = Rope::from_str("\u{2028}\u{c}\r\nλ😀x");
        let x = text.len_bytes() - 1;
        assert_eq!(Columns::Utf16.position(&text, x), Position::new(1, 3));
        assert_eq!(Columns::Utf8.position(&text, x), Position::new(1, 6));
        assert_eq!(Columns::Utf16.offset(&text, Position::new(0, 99)), 4);
    }

    proptest! {
        #[test]
        fn every_offset_survives_the_round_trip(text in AWKWARD_TEXT, columns in any_columns()) {
            let rope = Rope::from_str(&text);
            let inside_crlf = |at: usize| text[..at].ends_with('\r') && text[at..].starts_with('\n');
            for offset in (0..=text.len()).filter(|&at| text.is_char_boundary(at) && !inside_crlf(at)) {
                prop_assert_eq!(columns.offset(&rope, columns.position(&rope, offset)), offset);
            }
        }

        #[test]
        fn any_position_lands_on_a_character_at_or_before_it(
            text in AWKWARD_TEXT, columns in any_columns(), line in 0..20u32, character in 0..30u32,
        ) {
            let (rope, position) = (Rope::from_str(&text), Position::new(line, character));
            let offset = columns.offset(&rope, position);
            prop_assert!(text.is_char_boundary(offset));
            prop_assert!(columns.position(&rope, offset) <= position);
        }
    }
}
