//! A file's bytes as text, and back again without changing a byte that was not edited.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use regex::regex;

#[derive(Clone, Debug, PartialEq)]
pub struct Text {
    /// Without a byte order mark, and with the file's own line ends.
    pub body: String,
    encoding: &'static Encoding,
    marked: bool,
}

impl Text {
    /// None for a binary file.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (by_mark, mark) = Encoding::for_bom(bytes).unzip();
        let rest = &bytes[mark.unwrap_or(0)..];
        // Windows-1252 gives every byte a character, so a file in an unknown encoding still survives an edit.
        let guesses = match by_mark {
            Some(encoding) => vec![encoding],
            None => declared(bytes).into_iter().chain([UTF_8, WINDOWS_1252]).collect(),
        };
        guesses.into_iter().find_map(|encoding| {
            let body = encoding.decode_without_bom_handling_and_without_replacement(rest)?.into_owned();
            let text = Self { body, encoding, marked: mark.is_some() };
            (!text.body.contains('\0') && text.encode(&text.body).is_ok_and(|again| again == bytes)).then_some(text)
        })
    }

    /// `body` as this file would hold it, or the first character that its encoding lacks.
    pub fn encode(&self, body: &str) -> Result<Vec<u8>, char> {
        let whole = if self.marked { format!("\u{feff}{body}") } else { body.to_owned() };
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let unit = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(whole.encode_utf16().flat_map(unit).collect());
        }
        match self.encoding.encode(&whole) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => Err(whole.chars().find(|c| self.encoding.encode(c.encode_utf8(&mut [0; 4])).2).unwrap_or('?')),
        }
    }
}

/// The encoding that a coding line names, in the first two lines.
fn declared(bytes: &[u8]) -> Option<&'static Encoding> {
    let coding_pattern = regex!(r"^(?:.*\n)?[ \t]*#.*?coding[:=][ \t]*([-A-Za-z0-9_.]+)");
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(400)]);
    if !start.contains("coding") {
        return None;
    }
    let label = coding_pattern.captures(&start)?.get(1)?.as_str();
    let spellings = [label.to_owned(), label.replace('_', "-"), label.replace(['_', '-'], "")];
    spellings
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .map(Encoding::output_encoding)
}

/// The text of a file that is only read: UTF-8, or what its byte order mark names.
pub fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_coding_line_decides_how_new_characters_are_written() {
        let text = Text::decode(b"# -*- coding: latin-1 -*-\nx = 1\n").unwrap();
        assert_eq!(text.encode("é").unwrap(), b"\xe9");
        assert_eq!(text.encode("aλ"), Err('λ'));
    }

    proptest! {
        #[test]
        fn any_bytes_without_a_nul_come_back_unchanged(bytes in proptest::collection::vec(1u8..0xef, 0..60)) {
            let text = Text::decode(&bytes).unwrap();
            prop_assert_eq!(text.encode(&text.body).unwrap(), bytes);
        }
    }
}
