//! Proposes small edits for some lines of a file. Nothing here runs code or reads the disk.

mod arithmetic;
mod blocks;
mod exits;
mod fit;
mod forgotten;
mod from_failure;
mod guards;
mod names;
mod operators;
mod recent;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use languages::shapes::{call, is_tight, last_name, statements};
use languages::syntax::{children, is_function, lines, text};
use languages::{Kind, Language, is};
use tree_sitter::Node;

pub use self::from_failure::{ALIKE, suggestions};
pub use self::guards::MAY_HIDE_THE_FAULT;
pub use self::names::OTHER_LEVEL;
pub use self::recent::take_back;
use crate::candidate::File;
use crate::edit::{Edit, Family, indentation};
use crate::words::{Variable, Words, variables};

/// What the failure says, as far as it concerns one file.
#[derive(Default)]
pub struct Clue {
    pub message: String,
    /// The lines of this file that the traceback or the compiler names.
    pub lines: BTreeSet<u32>,
    /// The function that failed was called by a test itself, which so chose its arguments.
    pub is_called_by_test: bool,
    /// The attributes that the object at fault has, or keys like the one that was missed.
    pub names: BTreeSet<String>,
    /// The keys of the mappings that were in scope at the failure.
    pub keys: BTreeSet<String>,
    /// The short strings of the files around this one, without their quotes.
    pub strings: Arc<BTreeSet<String>>,
    /// The import statements of the project's other files.
    pub imports: BTreeSet<String>,
}

/// What a family sees, and where it leaves its edits.
struct EditSite<'a> {
    language: Language,
    source: &'a str,
    root: Node<'a>,
    words: &'a Words,
    clue: &'a Clue,
    function: Option<Node<'a>>,
    variables: Vec<Variable<'a>>,
    pub line: u32,
    edits: Vec<Edit>,
}

/// Every edit for the nodes that start on the `wanted` lines.
pub fn propose(file: &File, wanted: &BTreeSet<u32>, clue: &Clue) -> Vec<Edit> {
    let (language, source, root, words) = (file.language, &*file.text, file.tree.root_node(), file.words());
    let (function, variables, line, edits) = Default::default();
    let mut site = EditSite { language, source, root, words, clue, function, variables, line, edits };
    let mut waiting = vec![(root, None)];
    while let Some((node, function)) = waiting.pop() {
        if wanted.range(lines(node)).next().is_none() || site.is_off_limits(node) {
            continue;
        }
        let function = if is_function(node) { Some(node) } else { function };
        waiting.extend(children(node).into_iter().rev().map(|child| (child, function)));
        site.line = *lines(node).start();
        if wanted.contains(&site.line) {
            site.enter(function);
            operators::propose(&mut site, node);
            arithmetic::propose(&mut site, node);
            names::propose(&mut site, node);
            forgotten::propose(&mut site, node);
            guards::propose(&mut site, node);
            blocks::propose(&mut site, node);
            from_failure::propose(&mut site, node);
        }
    }
    distinct(site.edits, source)
}

/// Keeps the likeliest of the edits that have the same result, and none that changes nothing.
pub fn distinct(edits: Vec<Edit>, source: &str) -> Vec<Edit> {
    let mut best: BTreeMap<(usize, usize, String), Edit> = BTreeMap::new();
    for edit in edits.into_iter().map(|edit| edit.trimmed(source)) {
        let key = (edit.range.start, edit.range.end, edit.text.clone());
        if !(edit.range.is_empty() && edit.text.is_empty()) && best.get(&key).is_none_or(|it| it.odds < edit.odds) {
            best.insert(key, edit);
        }
    }
    best.into_values().collect()
}

impl<'a> EditSite<'a> {
    fn enter(&mut self, function: Option<Node<'a>>) {
        if function != self.function {
            self.function = function;
            self.variables = function.map(|function| variables(function, self.source)).unwrap_or_default();
        }
    }

    /// Types change no behaviour, tests must stay as they are, and a guess at what to delete or kill could do harm.
    fn is_off_limits(&self, node: Node<'a>) -> bool {
        const HARMFUL: [&str; 9] =
            ["kill", "killpg", "rmtree", "unlink", "rmdir", "RemoveAll", "remove_dir_all", "rmSync", "system"];
        let is_test = |mark: Node<'a>| mark.kind() == "attribute_item" && self.text(mark).contains("test");
        node.kind() == "comment"
            || (is(node, Kind::Annotation) && node.kind() != "decorator")
            || (matches!(node.kind(), "mod_item" | "function_item") && node.prev_sibling().is_some_and(is_test))
            || call(node).is_some_and(|(callee, _)| HARMFUL.contains(&self.text(last_name(callee))))
    }

    fn text(&self, node: Node<'a>) -> &'a str {
        text(node, self.source)
    }

    /// The text of `node`, in brackets if an operator beside it would split it.
    fn tight(&self, node: Node<'a>) -> String {
        if is_tight(node) { self.text(node).to_owned() } else { format!("({})", self.text(node)) }
    }

    fn offer(&mut self, range: Range<usize>, text: impl Into<String>, family: Family, kind: &'static str) -> &mut Edit {
        let mut text = text.into();
        if text.contains('\n') && self.source.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        self.edits.push_mut(Edit::new(range, text, self.line, family, kind))
    }

    fn replace(&mut self, node: Node<'a>, text: impl Into<String>, family: Family, kind: &'static str) -> &mut Edit {
        self.offer(node.byte_range(), text, family, kind)
    }

    fn exchange(&mut self, first: Node<'a>, second: Node<'a>, kind: &'static str) -> &mut Edit {
        let between = &self.source[first.end_byte()..second.start_byte()];
        let text = format!("{}{between}{}", self.text(second), self.text(first));
        self.offer(first.start_byte()..second.end_byte(), text, Family::Order, kind)
    }

    fn is_python(&self) -> bool {
        self.language == Language::Python
    }

    fn is_script(&self) -> bool {
        matches!(self.language, Language::JavaScript | Language::TypeScript | Language::Tsx)
    }

    /// What ends a statement in this file.
    fn semicolon(&self) -> &'static str {
        let uses_them = || self.source.lines().any(|line| line.ends_with(';'));
        if self.language == Language::Rust || (self.is_script() && uses_them()) { ";" } else { "" }
    }

    fn indentation(&self, node: Node<'a>) -> &'a str {
        indentation(self.source, node.start_byte())
    }

    /// One level of indentation, as the function's body has it.
    fn level(&self) -> &'a str {
        let measured = || {
            let function = self.function?;
            let first = *statements(function.child_by_field_name("body")?).first()?;
            self.indentation(first).strip_prefix(self.indentation(function)).filter(|level| !level.is_empty())
        };
        measured().unwrap_or("    ")
    }

    fn variable(&self, name: &str) -> Option<&Variable<'a>> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    /// The variables that have a value at `node`.
    fn in_scope(&self, node: Node<'a>) -> impl Iterator<Item = &Variable<'a>> {
        let usable = move |it: &&Variable<'a>| it.since <= node.start_byte() && !matches!(it.name, "self" | "cls");
        self.variables.iter().filter(usable)
    }
}
