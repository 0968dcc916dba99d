//! Masks secrets in any text that leaves the tools: the values that are known, and those that the text itself shows.

mod files;
mod spot;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use regex::Regex;

pub use self::files::{credential_stores, is_local_file, is_secret_file, values_in};
use self::spot::{Telling, is_plain, is_random, is_secret, secrets_in, telling};
use crate::display::pattern;

/// Shorter values are too likely to be ordinary words, unless they stand under the name of a secret.
pub const SHORTEST_SECRET: usize = 8;
const SHORTEST_FRAGMENT: usize = 5;
/// Looking for the ends of a value that was cut short is slow, so it is done for the first ones only.
const MOST_IN_FRAGMENTS: usize = 1000;
const MASK_START: &str = "[masked secret ";

/// Values that `.env` files are full of, and that source code uses too.
const ORDINARY: [&str; 8] =
    ["development", "production", "localhost", "127.0.0.1", "disabled", "postgres", "postgresql", "critical"];

/// Where a test runner, or we ourselves, leave out the middle of a long value.
static ELISION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\n?\[(…|\.\.\.)? ?([0-9,]+ bytes (cut|left out)|cut)? ?(…|\.\.\.)?\]\n?| \.\.\. |\.\.\.|…|\[[0-9]+ chars\]",
    )
});

/// The secret values seen so far. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// A value's mask carries its position here, so values are only ever appended.
    values: Vec<String>,
    positions: HashMap<String, usize>,
    /// The values that are masked wherever they stand. The others are plain words, which are so only under their name.
    distinct: Vec<String>,
    finder: Option<AhoCorasick>,
    paths: String,
}

impl Secrets {
    /// Learns every value in a file of secrets.
    pub fn learn_file(&self, path: &str, text: &str) {
        files::values_in(path, text).iter().for_each(|value| self.learn_value(value));
        self.learn_from(path, text);
    }

    /// Learns what looks like a secret in any file.
    pub fn learn_from(&self, path: &str, text: &str) {
        self.spot(text, files::is_code(path));
    }

    /// Learns the strings that look random and that a change took out, as one does with a key that was committed.
    pub fn learn_removed(&self, before: &str, after: &str) {
        let strings = before.split(['"', '\'', '`']).filter(|it| it.len() >= 16 && !it.contains(char::is_whitespace));
        strings.filter(|it| is_random(it) && !after.contains(it)).for_each(|value| self.learn_value(value));
        self.spot(before, true);
    }

    /// A value that is part of a path, such as a database named after the package, is no secret. Masking it would
    /// put those files out of reach.
    pub fn know_paths<'a>(&self, paths: impl Iterator<Item = &'a str>) {
        self.0.lock().paths = paths.collect::<Vec<_>>().join("\0");
    }

    pub fn learn_value(&self, value: &str) {
        let value = value.trim();
        if value.chars().count() >= SHORTEST_SECRET && !ORDINARY.contains(&value.to_lowercase().as_str()) {
            self.0.lock().learn(value);
        }
    }

    /// Learns the variables whose names say that they are secret, and what looks like a secret in any other.
    pub fn learn_environment(&self) {
        for (name, value) in std::env::vars_os() {
            self.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
    }

    fn learn_variable(&self, name: &str, value: &str) {
        let names_a_file = value.starts_with('/') && std::path::Path::new(value).exists();
        let name = name.to_uppercase();
        let is_told = name.split('_').any(|word| telling(word) != Telling::No);
        if is_told && !names_a_file && !name.starts_with("GIT_CONFIG_") {
            self.learn_value(value);
            if !is_plain(value) && is_secret(value, telling(&name)) {
                self.0.lock().learn(value);
            }
        }
        for found in secrets_in(value, false) {
            self.learn_value(&value[found.range]);
        }
        self.spot(value, false);
    }

    /// The secrets that a text shows by itself, each with its position. They are known from now on.
    fn spot(&self, text: &str, is_code: bool) -> Vec<(Range<usize>, usize)> {
        let (found, mut known) = (secrets_in(text, is_code), self.0.lock());
        let mut spotted = Vec::new();
        for found in found.into_iter().filter(|it| !ORDINARY.contains(&&text[it.range.clone()])) {
            let value = &text[found.range.clone()];
            if found.is_distinct {
                known.learn(value);
            }
            spotted.push((found.range, known.position_of(value)));
        }
        spotted
    }

    pub fn mask(&self, text: &str) -> String {
        let mut found: Vec<_> = self.spot(text, true).into_iter().map(|(range, at)| (range, mask_of(at))).collect();
        found.extend(self.0.lock().find_in(text));
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));

        let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
        for (range, mask) in found {
            if range.end > done {
                masked.push_str(text.get(done..range.start).unwrap_or_default());
                masked.push_str(&mask);
                done = range.end;
            }
        }
        masked + text.get(done..).unwrap_or_default()
    }

    /// Puts back the values whose masks `quoted` holds, so that text which the model quotes from a file matches that
    /// file. Any other mask stays, or a model could have a secret written out.
    pub fn unmask(&self, text: &str, quoted: &str) -> String {
        let known = self.0.lock();
        let masks = known.values.iter().enumerate().map(|(index, value)| (mask_of(index), value));
        masks
            .filter(|(mask, _)| quoted.contains(mask))
            .fold(text.to_owned(), |text, (mask, value)| text.replace(&mask, value))
    }

    pub fn holds_mask(&self, text: &str) -> bool {
        is_masked(text) && !self.0.lock().values.is_empty()
    }
}

impl Known {
    fn position_of(&mut self, value: &str) -> usize {
        *self.positions.entry(value.to_owned()).or_insert_with(|| {
            self.values.push(value.to_owned());
            self.values.len() - 1
        })
    }

    fn learn(&mut self, value: &str) {
        if self.distinct.iter().any(|known| known == value) || self.paths.contains(value) {
            return;
        }
        // Tests print values as JSON and as Python literals too, and code decodes what it takes from a URL.
        let escaped = value.replace('\\', "\\\\").replace('\n', "\\n");
        let decoded = percent_decode_str(value).decode_utf8_lossy().into_owned();
        let mut forms = vec![value.to_owned()];
        for form in [escaped.replace('"', "\\\""), escaped.replace('\'', "\\'"), escaped, decoded] {
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
        forms.iter().for_each(|form| _ = self.position_of(form));
        self.distinct.extend(forms);
        self.finder = None;
    }

    fn find_in(&mut self, text: &str) -> Vec<(Range<usize>, String)> {
        if self.finder.is_none() {
            self.finder = AhoCorasick::new(&self.distinct).ok();
        }
        let is_word = |range: &Range<usize>| {
            !text[..range.start].ends_with(char::is_alphanumeric)
                && !text[range.end..].starts_with(char::is_alphanumeric)
        };
        let whole = self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(text)).map(|it| it.range());
        let whole = whole.filter(|range| range.len() >= SHORTEST_SECRET || is_word(range));
        let mut found: Vec<_> = whole.map(|range| (range.clone(), mask_of(self.positions[&text[range]]))).collect();
        for elision in ELISION.find_iter(text).map(|found| found.range()) {
            for value in self.distinct.iter().take(MOST_IN_FRAGMENTS) {
                let mask = || format!("{MASK_START}{}, in part]", self.positions[value] + 1);
                found.extend(fragments_around(text, &elision, value).map(|range| (range, mask())));
            }
        }
        found
    }
}

pub fn is_masked(text: &str) -> bool {
    text.contains(MASK_START)
}

fn mask_of(index: usize) -> String {
    format!("{MASK_START}{}]", index + 1)
}

/// The start of `value` just before an elision, and its end just after it.
fn fragments_around(text: &str, elision: &Range<usize>, value: &str) -> impl Iterator<Item = Range<usize>> {
    let (before, after) = (text.get(..elision.start).unwrap_or_default(), text.get(elision.end..).unwrap_or_default());
    let lengths = || (SHORTEST_FRAGMENT..value.len()).rev();
    let start = lengths().find(|&length| value.get(..length).is_some_and(|start| before.ends_with(start)));
    let end = lengths().find(|&length| value.get(value.len() - length..).is_some_and(|end| after.starts_with(end)));
    let start = start.map(|length| elision.start - length..elision.start);
    start.into_iter().chain(end.map(|length| elision.end..elision.end + length))
}
