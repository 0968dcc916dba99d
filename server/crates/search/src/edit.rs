//! A small edit of one file, and the kinds of slip that edits undo.

use std::ops::Range;

use crate::weights::weight;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Boundary,
    Operator,
    Negation,
    OffByOne,
    Constant,
    Rounding,
    Order,
    Argument,
    Variable,
    Member,
    Key,
    Falsy,
    Guard,
    Forgotten,
    Block,
    Recent,
    Spelling,
    Import,
    Suggestion,
    Rename,
}

impl Family {
    /// The slip, in words that follow "fixes".
    pub fn slip(self) -> &'static str {
        match self {
            Self::Boundary => "a comparison that is wrong at its boundary",
            Self::Operator => "a wrong operator",
            Self::Negation => "an inverted condition",
            Self::OffByOne => "an off-by-one",
            Self::Constant => "a wrong constant",
            Self::Rounding => "rounding in the wrong direction",
            Self::Order => "swapped values",
            Self::Argument => "an argument that was not passed on",
            Self::Variable => "a wrong variable",
            Self::Member => "a wrong field or function",
            Self::Key => "a wrong key",
            Self::Falsy => "a mix-up of empty and missing",
            Self::Guard => "a missing guard",
            Self::Forgotten => "a forgotten keyword, call or assignment",
            Self::Block => "a statement in the wrong place",
            Self::Recent => "that taking back a part of your own change passes",
            Self::Spelling => "a misspelt name",
            Self::Import => "a missing import",
            Self::Suggestion => "a compiler error, as the compiler suggests",
            Self::Rename => "a rename or move that was half done",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// Bytes of the file's decoded text.
    pub range: Range<usize>,
    pub text: String,
    /// The line that the edit is about, counted from 1.
    pub line: u32,
    pub family: Family,
    /// How likely this slip is on a line that is at fault. An everyday one, such as `+` for `-`, is near 1.
    pub odds: f64,
    /// What the odds are made of.
    pub signs: Vec<Sign>,
}

/// A row of the table of weights, and how far it holds.
pub type Sign = (&'static str, f64);

impl Edit {
    /// `kind` is its first sign.
    pub fn new(range: Range<usize>, text: String, line: u32, family: Family, kind: &'static str) -> Self {
        Self { range, text, line, family, odds: weight(kind).exp(), signs: vec![(kind, 1.0)] }
    }

    pub fn with(&mut self, sign: &'static str, amount: impl Into<f64>) -> &mut Self {
        let amount = amount.into();
        if amount != 0.0 {
            self.odds *= (weight(sign) * amount).exp();
            self.signs.push((sign, amount));
        }
        self
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.range.start <= other.range.end && other.range.start <= self.range.end
    }

    /// The same change, without the text that it leaves as it is at either end.
    pub fn trimmed(mut self, source: &str) -> Self {
        let old = &source[self.range.clone()];
        let head = shared(old.chars(), self.text.chars());
        let tail = shared(old[head..].chars().rev(), self.text[head..].chars().rev());
        self.text = self.text[head..self.text.len() - tail].to_owned();
        self.range = self.range.start + head..self.range.end - tail;
        self
    }
}

fn shared(left: impl Iterator<Item = char>, right: impl Iterator<Item = char>) -> usize {
    left.zip(right).take_while(|(left, right)| left == right).map(|(same, _)| same.len_utf8()).sum()
}

/// The text of `span` after `edits`, which lie inside it and do not overlap.
pub fn apply<'a>(source: &str, span: Range<usize>, edits: impl IntoIterator<Item = &'a Edit>) -> String {
    let mut edits: Vec<_> = edits.into_iter().collect();
    edits.sort_by_key(|edit| edit.range.start);
    let (mut result, mut done) = (String::new(), span.start);
    for edit in edits {
        result.push_str(&source[done..edit.range.start]);
        result.push_str(&edit.text);
        done = edit.range.end;
    }
    result + &source[done..span.end]
}

pub fn line_start(source: &str, at: usize) -> usize {
    source[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// The end of the line, before its line break.
pub fn line_end(source: &str, at: usize) -> usize {
    source[at..].find(['\r', '\n']).map_or(source.len(), |end| at + end)
}

pub fn indentation(source: &str, at: usize) -> &str {
    let line = &source[line_start(source, at)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The bytes of a line, counted from 1, without its line break.
pub fn line_range(source: &str, line: u32) -> Option<Range<usize>> {
    let start = source.split_inclusive('\n').take(line.checked_sub(1)? as usize).map(str::len).sum();
    (start < source.len()).then(|| start..line_end(source, start))
}
