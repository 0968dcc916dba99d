//! Makes text from models, tests and users fit to show: harmless, short, and worded for people.

use std::borrow::Cow;

use regex::{Regex, regex};

use crate::system::Shell;

/// Compiles a pattern that is written in our source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("patterns in the source are valid")
}

/// Removes the colour codes that tools print even into a pipe.
pub fn strip_colours(text: &str) -> Cow<'_, str> {
    regex!("\x1b\\[[0-9;]*[mK]").replace_all(text, "")
}

/// Spells out every character that could move the cursor or reorder what is shown. Line ends and tabs stay.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Plain text on one line, of at most `max` characters.
pub fn one_line(text: &str, max: usize) -> String {
    let line = plain(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= max {
        return line;
    }
    line.chars().take(max.saturating_sub(1)).chain(['…']).collect()
}

/// Keeps about `max` bytes: the start, and more of the end, where a failure is stated.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let head = text.floor_char_boundary(max / 3);
    let tail = text.ceil_char_boundary(text.len() - (max - max / 3));
    format!("{}\n[… {} bytes cut …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// `1480` as `1,480`.
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 test`, `2 tests`.
pub fn count(amount: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(amount as u64), if amount == 1 { "" } else { "s" })
}

/// The first `max` items, and how many more there are.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>, max: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(max).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(word, candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}

/// One word for this system's shell.
pub fn quote(word: &str) -> String {
    Shell::OWN.quote(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(plain("a\x1b[2Jb\rc\r\n\u{202e}"), "a\\u{1b}[2Jb\\rc\n\\u{202e}");
    }

    #[test]
    fn clipping_keeps_both_ends_on_character_boundaries() {
        let text = format!("start{}end", "é".repeat(500));
        for max in 30..40 {
            let clipped = clip(&text, max);
            assert!(clipped.starts_with("start") && clipped.ends_with("end") && clipped.len() < 80);
        }
    }

    #[test]
    fn amounts_read_well() {
        assert_eq!(count(1, "test"), "1 test");
        assert_eq!(count(1_234_567, "test"), "1,234,567 tests");
        assert_eq!(list(1..=5, 2), "1, 2 and 3 more");
    }
}
