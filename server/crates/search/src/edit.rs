//! A small edit of one file, and the kinds of slip that edits undo.

use std::ops::Range;

use derive_more::Display;

use crate::weights::weight;

/// Its text names the slip, in words that follow "found".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
pub enum Family {
    #[display("a comparison that is wrong at its boundary")]
    Boundary,
    #[display("a wrong operator")]
    Operator,
    #[display("an inverted condition")]
    Negation,
    #[display("an off-by-one")]
    OffByOne,
    #[display("a wrong constant")]
    Constant,
    #[display("rounding in the wrong direction")]
    Rounding,
    #[display("swapped values")]
    Order,
    #[display("an argument that was not passed on")]
    Argument,
    #[display("a wrong variable")]
    Variable,
    #[display("a wrong field or function")]
    Member,
    #[display("a wrong key")]
    Key,
    #[display("a mix-up of empty and missing")]
    Falsy,
    #[display("a missing guard")]
    Guard,
    #[display("a forgotten keyword, call or assignment")]
    Forgotten,
    #[display("a statement in the wrong place")]
    Block,
    #[display("that taking back a part of your own change passes")]
    Recent,
    #[display("a misspelt name")]
    Spelling,
    #[display("a missing import")]
    Import,
    #[display("a compiler error, as the compiler suggests")]
    Suggestion,
    #[display("a rename or move that was half done")]
    Rename,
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
