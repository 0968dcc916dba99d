//! A source file as the functions and data that it defines. It goes by the fields that all our grammars share.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use languages::is;
use languages::names::identifiers;
use languages::syntax::{self, children, descendants, field_text, is_function};
use tree_sitter::Node;

/// The most lines of comments and attributes above a definition that count as part of it.
const LEADING_LINES: u32 = 8;
const NEAR: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    /// A constant, a table or a class attribute.
    Data,
    /// A type, or a signature alone.
    Type,
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub kind: Kind,
    pub name: String,
    /// The class or type that it belongs to.
    pub owner: Option<String>,
    /// With decorators and the comments above it.
    pub lines: RangeInclusive<u32>,
    /// From its name to the start of its body.
    pub head: RangeInclusive<u32>,
    /// A docstring, or the comments above it.
    pub doc: Option<RangeInclusive<u32>>,
}

impl Item {
    pub fn spanning(name: &str, lines: RangeInclusive<u32>, head: u32) -> Self {
        Self { kind: Kind::Function, name: name.to_owned(), owner: None, lines, head: head..=head, doc: None }
    }

    pub fn full_name(&self) -> String {
        self.owner.as_ref().map_or_else(|| self.name.clone(), |owner| format!("{owner}.{}", self.name))
    }

    pub fn in_doc(&self, line: u32) -> bool {
        self.doc.as_ref().is_some_and(|doc| doc.contains(&line))
    }
}

#[derive(Debug, Default)]
pub(super) struct Outline {
    lines: Vec<String>,
    /// In source order. A nested function is part of the one around it.
    pub items: Vec<Item>,
    /// The lines of its import statements.
    pub imports: Vec<u32>,
    /// Lines that go on with a string, so that their indentation means nothing.
    quoted: BTreeSet<u32>,
}

impl Outline {
    /// A file in a language that we do not parse has lines, but no items.
    pub fn new(path: &str, source: &str) -> Self {
        let mut outline = Self { lines: source.lines().map(str::to_owned).collect(), ..Self::default() };
        let Some(tree) = syntax::parse(path, source) else { return outline };
        let literals = descendants(tree.root_node()).filter(|node| node.start_position().row < node.end_position().row);
        let literals = literals.filter(|node| syntax::is_literal(*node));
        outline.quoted = literals.flat_map(|node| syntax::lines(node).skip(1)).collect();
        let mut pending = Vec::new();
        let statements = |body, owner: Option<String>| {
            children(body).into_iter().rev().map(move |node| Place { node, statement: node, owner: owner.clone() })
        };
        pending.extend(statements(tree.root_node(), None));
        while let Some(place) = pending.pop() {
            let node = place.node;
            let name = ["name", "key", "property"].iter().find_map(|field| field_text(node, field, source));
            let name = name.or_else(|| field_text(node, "left", source).filter(|_| node.kind().contains("assignment")));
            let value = ["value", "right"].iter().find_map(|field| node.child_by_field_name(field));
            if is(node, languages::Kind::Import) {
                outline.imports.extend(syntax::lines(node));
            } else if let Some(function) = Some(node).into_iter().chain(value).find(|node| is_function(*node)) {
                outline.items.push(place.function(function, name.unwrap_or_default(), source));
            } else if let Some(body) = node.child_by_field_name("body").filter(|body| holds_function(*body)) {
                let owner = name.or_else(|| field_text(node, "type", source));
                pending.extend(statements(body, owner.and_then(|owner| identifiers(owner).next()).map(str::to_owned)));
            } else if node.kind() == "decorator" || (is_expression(node) && !holds_function(node)) {
                continue;
            } else if let Some(name) = name.filter(|_| !holds_function(node)) {
                let kind = if is(node, languages::Kind::Type) { Kind::Type } else { Kind::Data };
                outline.items.push(place.item(kind, name, syntax::lines(node)));
            } else {
                let parts = children(node);
                // A wrapper such as `export` belongs to what it wraps; a block's statements stand alone.
                let wraps = |part: &Node| parts.len() == 1 || node.child_by_field_name("definition") == Some(*part);
                pending.extend(parts.iter().rev().map(|part| Place {
                    node: *part,
                    statement: if wraps(part) { place.statement } else { *part },
                    owner: place.owner.clone(),
                }));
            }
        }
        outline
    }

    pub fn last_line(&self) -> u32 {
        self.lines.len() as u32
    }

    /// Counted from 1; empty beyond the file.
    pub fn line(&self, number: u32) -> &str {
        self.lines.get((number as usize).wrapping_sub(1)).map_or("", String::as_str)
    }

    /// The definition that holds `line`, or else the lines near it.
    pub fn around(&self, line: u32) -> Item {
        // The number may come from a test's output, and so be anything.
        let line = line.min(self.last_line()).max(1);
        let near = || Item::spanning("", line.saturating_sub(NEAR).max(1)..=line + NEAR, line);
        self.items.iter().find(|item| item.lines.contains(&line)).cloned().unwrap_or_else(near)
    }

    pub fn identifiers(&self, lines: impl IntoIterator<Item = u32>) -> impl Iterator<Item = &str> {
        lines.into_iter().flat_map(|line| identifiers(self.line(line)))
    }

    /// The lines that open the blocks around `line`, innermost first, judged by indentation.
    pub fn openers(&self, line: u32) -> Vec<u32> {
        let indent = |number| {
            let (line, code) = (self.line(number), self.line(number).trim_start());
            (!code.is_empty() && !code.starts_with([')', ']', '#', '/'])).then(|| line.len() - code.len())
        };
        let mut depth = indent(line).unwrap_or(0);
        let mut openers = Vec::new();
        for above in (1..line).rev() {
            if depth == 0 {
                break;
            }
            if let Some(outer) = indent(above).filter(|outer| *outer < depth && !self.quoted.contains(&above)) {
                depth = outer;
                openers.push(above);
            }
        }
        openers
    }
}

struct Place<'a> {
    node: Node<'a>,
    statement: Node<'a>,
    owner: Option<String>,
}

impl Place<'_> {
    fn item(&self, kind: Kind, name: &str, lines: RangeInclusive<u32>) -> Item {
        let start = *syntax::lines(self.statement).start();
        let (mut first, mut last_comment) = (start, None);
        for above in std::iter::successors(self.statement.prev_named_sibling(), Node::prev_named_sibling) {
            let lines = syntax::lines(above);
            let leads = above.kind().contains("comment") || above.kind() == "attribute_item";
            let own_line = above.start_position().column <= self.statement.start_position().column;
            if !leads || !own_line || lines.end() + 1 < first || start - lines.start() > LEADING_LINES {
                break;
            }
            first = *lines.start();
            last_comment = last_comment.or(above.kind().contains("comment").then_some(*lines.end()));
        }
        Item {
            kind,
            name: identifiers(name).last().unwrap_or_default().to_owned(),
            owner: self.owner.clone(),
            lines: first..=*lines.end(),
            head: *lines.start()..=*lines.start(),
            doc: last_comment.map(|last| first..=last),
        }
    }

    fn function(&self, function: Node, name: &str, source: &str) -> Item {
        let mut item = self.item(Kind::Function, name, syntax::lines(function));
        let signature = ["parameters", "return_type", "result"].iter().filter_map(|f| function.child_by_field_name(f));
        item.head =
            *item.head.start()..=signature.map(|part| *syntax::lines(part).end()).fold(*item.head.end(), u32::max);
        let opening = function.child_by_field_name("body").and_then(|body| children(body).first().copied());
        item.doc = opening.filter(|node| node.child(0).is_some_and(syntax::is_literal)).map(syntax::lines).or(item.doc);
        if syntax::text(self.statement, source)
            .lines()
            .next()
            .is_some_and(|first| first.trim_end().ends_with("overload"))
        {
            item.kind = Kind::Type;
        }
        if let Some(receiver) = field_text(function, "receiver", source) {
            item.owner = identifiers(receiver).last().map(str::to_owned);
        }
        item
    }
}

/// The names inside these are arguments and keys, and define nothing.
fn is_expression(node: Node) -> bool {
    ["call", "argument", "pair", "member"].iter().any(|kind| node.kind().contains(kind))
}

fn holds_function(node: Node) -> bool {
    descendants(node).any(is_function)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(path: &str, source: &str) -> Vec<String> {
        let describe = |item: &Item| format!("{:?} {} {:?}", item.kind, item.full_name(), item.lines);
        Outline::new(path, source).items.iter().map(describe).collect()
    }

    #[test]
    fn functions_and_data_are_found_in_every_language() {
        let python =
            "import os\nRATE = 2\nclass A:\n    size = 1\n    @cached\n    def f(self):\n        def g(): pass\n";
        assert_eq!(items("a.py", python), ["Data RATE 2..=2", "Data A.size 4..=4", "Function A.f 5..=7"]);
        let go = "package a\nconst Rate = 2\n// F is.\nfunc (a *A) F() {\n}\n";
        assert_eq!(items("a.go", go), ["Data Rate 2..=2", "Function A.F 3..=5"]);
        let rust = "use b;\nstruct A { x: u8 }\nimpl<T> A<T> {\n    #[inline]\n    fn f() {}\n}\n";
        assert_eq!(items("a.rs", rust), ["Type A 2..=2", "Function A.f 4..=5"]);
        let script = "export const RATE = 2;\nexport const f = (a) =>\n  a;\nclass A {\n  g() {}\n}\n";
        assert_eq!(items("a.ts", script), ["Data RATE 1..=1", "Function f 2..=3", "Function A.g 5..=5"]);
    }
}
