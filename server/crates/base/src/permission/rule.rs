//! A rule, `KIND` or `KIND:PATTERN`, and its wildcard.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use crate::display::nearest;

/// How a pattern spells a star that is not a wildcard. A backslash would collide with the shell's own escapes.
const LITERAL_STAR: &str = "[*]";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    IntoStaticStr,
    Display,
    EnumString,
    VariantNames,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Bash,
    ExternalDirectory,
    EditTests,
    Secrets,
    Writable,
    Network,
    Unconfined,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    pub kind: Kind,
    /// `None` covers the whole kind.
    pub pattern: Option<String>,
}

impl Rule {
    /// The rule that covers `text` and nothing else.
    pub(super) fn exactly(kind: Kind, text: &str) -> Self {
        Self { kind, pattern: Some(escape(text.trim())) }
    }

    /// The rule that covers `start`, and whatever follows it after `separator`.
    pub(super) fn starting(kind: Kind, start: &str, separator: char) -> Self {
        Self { kind, pattern: Some(format!("{}{separator}*", escape(start))) }
    }
}

impl From<Kind> for Rule {
    fn from(kind: Kind) -> Self {
        Self { kind, pattern: None }
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, pattern) = match text.split_once(':') {
            Some((name, pattern)) => (name.trim(), Some(pattern.trim())),
            None => (text.trim(), None),
        };
        let Ok(kind) = name.parse::<Kind>() else {
            let names = Kind::VARIANTS;
            let guess = nearest(name, names.iter().copied())
                .map(|meant| format!(" (did you mean `{meant}`?)"))
                .unwrap_or_default();
            bail!("`{name}` is not a kind of permission{guess}; write KIND or KIND:PATTERN with {}", names.join(", "));
        };
        ensure!(pattern != Some(""), "the rule `{text}` has an empty pattern; write `{kind}` to cover every case");
        Ok(Self { kind, pattern: pattern.filter(|pattern| *pattern != "*").map(str::to_owned) })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Some(pattern) => write!(f, "{}:{pattern}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}

impl TryFrom<String> for Rule {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

pub(super) fn escape(text: &str) -> String {
    text.replace('*', LITERAL_STAR)
}

/// Whether `pattern` covers all of `text`. `git log *` also covers `git log`, and `/etc/*` covers `/etc`.
pub(super) fn matches(pattern: &str, text: &str, separator: char) -> bool {
    let bare = pattern.strip_suffix('*').and_then(|rest| rest.strip_suffix(separator));
    wildcard(pattern, text) || bare.is_some_and(|bare| wildcard(bare, text))
}

fn wildcard(pattern: &str, text: &str) -> bool {
    // Neither a command nor a path can hold NUL, so it can stand in for the literal star.
    let pattern = pattern.replace(LITERAL_STAR, "\0");
    let mut pieces = pattern.split('*').map(|piece| piece.replace('\0', "*"));
    let Some(rest) = text.strip_prefix(&pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    rest.strip_suffix(&last)
        .and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(&piece)?.1)))
        .is_some()
}
