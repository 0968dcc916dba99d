//! Finds secrets in any text, by the name that they stand under or by their own shape.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Regex, regex};

use crate::display::pattern;

const SHORTEST: usize = 6;
/// Tokens that say whose they are.
const SHAPES: [&str; 17] = [
    r"(?:AKIA|ASIA)[0-9A-Z]{16}",
    r"gh[pousr]_[0-9A-Za-z]{30,}",
    r"github_pat_\w{40,}",
    r"glpat-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}",
    r"hooks\.slack\.com/services/[\w/]{20,}",
    r"[sr]k_(?:live|test)_[0-9A-Za-z]{16,}",
    r"whsec_[\w+/]{24,}",
    r"sk-[\w-]{20,}",
    r"AIza[\w-]{35}",
    r"(?:GOCSPX-|ya29\.)[\w-]{24,}",
    r"(?:npm|hf|gsk|dop_v1|shp(?:at|ss|ca))_[0-9A-Za-z]{30,}",
    r"pypi-AgE[\w-]{40,}",
    r"SG\.[\w-]{20,}\.[\w-]{20,}",
    r"hv[sb]\.[\w-]{24,}",
    r"AGE-SECRET-KEY-1[0-9A-Z]{50,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
];
/// The last word of a name whose value is secret, whatever it looks like.
const SURE: [&str; 9] =
    ["password", "passwd", "pwd", "passphrase", "secret", "pgpassword", "apikey", "credential", "credentials"];
/// These are everyday words too. They are sure after one of `KINDS`, or in a constant or a variable of the environment.
const DOUBTFUL: [&str; 8] = ["key", "token", "pass", "pw", "auth", "authorization", "salt", "signature"];
const KINDS: [&str; 16] = [
    "api",
    "secret",
    "private",
    "access",
    "auth",
    "signing",
    "encryption",
    "client",
    "session",
    "master",
    "license",
    "refresh",
    "account",
    "db",
    "admin",
    "smtp",
];
/// A value that is made of words, one of them from here, only stands for a secret.
const PLACEHOLDERS: [&str; 16] = [
    "test",
    "example",
    "dummy",
    "fake",
    "changeme",
    "your",
    "foo",
    "foobar",
    "none",
    "null",
    "undefined",
    "required",
    "string",
    "hidden",
    "redacted",
    "invalid",
];

pub struct Spotted {
    pub range: Range<usize>,
    /// It is no plain word, so it can be masked wherever else it stands.
    pub is_distinct: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Telling {
    No,
    /// Only a value that looks random is secret.
    Perhaps,
    /// Any value that is not plain words is.
    Likely,
    Surely,
}

/// What a name says about its value.
pub fn telling(name: &str) -> Telling {
    let mut words = words(name);
    words.retain(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
    words.pop_if(|last| ["base", "value", "str", "hash", "b", "prod", "dev"].contains(&last.as_str()));
    let is_constant = !name.contains(char::is_lowercase);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [.., last] if SURE.contains(&last) => Telling::Surely,
        [.., kind, last] if DOUBTFUL.contains(&last) && KINDS.contains(&kind) => Telling::Surely,
        [.., last] if DOUBTFUL.contains(&last) && is_constant => Telling::Likely,
        [.., last] if DOUBTFUL.contains(&last) => Telling::Perhaps,
        _ => Telling::No,
    }
}

/// In `is_code`, a value without quotes is as a rule an expression.
pub fn secrets_in(text: &str, is_code: bool) -> Vec<Spotted> {
    let mut found = named(text, is_code);
    found.extend(in_urls(text));
    found.extend(by_shape(text).map(|range| Spotted { range, is_distinct: true }));
    found
}

fn named(text: &str, is_code: bool) -> Vec<Spotted> {
    let name_pattern = regex!(r"(?i-u)\w*(?:pass|pw|secret|token|key|credential|auth|salt|signature)\w*");
    let value_pattern = regex!(
        r#"(?x) ^ \\?["']?\]? (?P<sign> :\ [\w&]+\ =\ | \ *(?:=>|:=|={1,3}|:|,)\ * ) [bru]?
            (?: \\?"(?P<a>[^"\n]+?)\\?" | '(?P<b>[^'\n]+)' | `(?P<c>[^`\s]+)` | (?P<bare>[^\s"'`&;,()\[\]{}<>\\]+) )"#
    );
    let spot = |name: regex::Match<'_>| {
        let (before, rest) = (&text[..name.start()], &text[name.end()..]);
        // `api-key` is one name.
        let start = before.strip_suffix('-').map_or(before.len(), |it| it.trim_end_matches(char::is_alphabetic).len());
        let mut told = Some(telling(&text[start..name.end()])).filter(|told| *told != Telling::No)?;
        let found = value_pattern.captures(rest)?;
        let value = ["a", "b", "c", "bare"].into_iter().find_map(|group| found.name(group))?;
        let (sign, is_bare) = (found["sign"].trim(), found.name("bare").is_some());
        let is_in_query = before.ends_with(['?', '&', ';']) && &found["sign"] == "=";
        let is_setting = &found["sign"] == "=" && !before.trim_end().ends_with(['(', ',', '.']);
        if is_bare && (sign == "," || rest[value.end()..].starts_with(['(', '['])) {
            return None;
        } else if sign == "," || (is_bare && is_code && !is_setting) {
            told = Telling::Perhaps;
        } else if is_bare && is_code && !is_in_query {
            told = told.min(Telling::Likely);
        }
        let range = name.end() + value.start()..name.end() + value.end();
        is_secret(value.as_str(), told).then(|| Spotted { range, is_distinct: !is_plain(value.as_str()) })
    };
    name_pattern.find_iter(text).filter_map(spot).collect()
}

fn in_urls(text: &str) -> impl Iterator<Item = Spotted> {
    let url = regex!(
        r#"://([^\s:/@"']*)(?::([^\s/"']+))?@|\b\w+:([^\s/"']+)@(?:tcp|unix)\(|\b(?:Bearer|Basic) ([\w.+/=-]+)"#
    );
    url.captures_iter(text).filter_map(|found| {
        let password = found.get(2).or(found.get(3)).map(|value| (value, Telling::Surely));
        let (value, told) = password.or(found.get(1).or(found.get(4)).map(|value| (value, Telling::Perhaps)))?;
        is_secret(value.as_str(), told)
            .then(|| Spotted { range: value.range(), is_distinct: !is_plain(value.as_str()) })
    })
}

fn by_shape(text: &str) -> impl Iterator<Item = Range<usize>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?-u)\b(?:{})", SHAPES.join("|"))));
    let key_pattern = regex!(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END|$)");
    let encoded = regex!(r"(?:\\n)?([0-9A-Za-z+/=]{16,})");
    let tokens = TOKEN.find_iter(text).filter(|token| token.as_str().contains(|c: char| !c.is_lowercase() && c != '-'));
    let key_lines = key_pattern.find_iter(text).flat_map(|key| {
        let lines = encoded.captures_iter(key.as_str()).filter_map(|found| found.get(1));
        lines.filter(|line| is_random(line.as_str())).map(move |it| key.start() + it.start()..key.start() + it.end())
    });
    tokens.map(|token| token.range()).chain(key_lines)
}

pub fn is_secret(value: &str, told: Telling) -> bool {
    let pattern_pattern = regex!(r"\\[dswb]|\w-\w\]|\(\?|\{\w*\}|^\$|^%\(?\w+\)?s?$|^<.*>$");
    // A passphrase has spaces too, but neither the capital nor the punctuation of a message.
    let is_message = value.contains(' ')
        && (told < Telling::Surely || value.trim() != value || value.contains(|c: char| !c.is_lowercase() && c != ' '));
    if value.chars().count() < SHORTEST
        || is_message
        || pattern_pattern.is_match(value)
        || !value.contains(char::is_alphanumeric)
    {
        return false;
    }
    let is_place = value.starts_with(['/', '.', '~', '-']) || value.contains("://");
    let stands_for_one = is_plain(value)
        && words(value).iter().any(|word| [&SURE[..], &DOUBTFUL, &PLACEHOLDERS].concat().contains(&word.as_str()));
    match told {
        Telling::No => false,
        Telling::Perhaps => is_random(value),
        Telling::Likely => is_random(value) || (!is_place && value.contains(char::is_numeric) && value.len() >= 8),
        Telling::Surely => is_random(value) || !(is_place || stands_for_one),
    }
}

/// Words, with nothing but what joins them.
pub fn is_plain(value: &str) -> bool {
    value.chars().all(|c| c.is_alphabetic() || "_-.: ".contains(c)) && !is_random(value)
}

/// Whether small letters, capitals and digits take turns more often than they do in names.
pub fn is_random(value: &str) -> bool {
    let turns = value.as_bytes().windows(2).filter(|pair| {
        let (first, second) = (pair[0], pair[1]);
        let is_joined = first.is_ascii_alphanumeric() && second.is_ascii_alphanumeric();
        is_joined
            && (first.is_ascii_digit() != second.is_ascii_digit()
                || (first.is_ascii_lowercase() && second.is_ascii_uppercase()))
    });
    let has_long_number = value.len() >= 24 && value.bytes().filter(u8::is_ascii_digit).count() >= 10;
    let turns = turns.count();
    value.len() >= 10
        && !value.contains(' ')
        && (turns * 4 > value.len() || turns >= 8 || (has_long_number && turns > 0))
}

fn words(name: &str) -> Vec<String> {
    regex!(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+").find_iter(name).map(|word| word.as_str().to_lowercase()).collect()
}
