//! Ways to move through a syntax tree that hold for every language.

use std::ops::RangeInclusive;

use regex::regex;
use tree_sitter::{Node, Parser, Tree};

use crate::kind::Kind;
use crate::language::{Language, is};

/// The tree of a file, if its name shows a language that we know.
pub fn parse(path: &str, source: &str) -> Option<Tree> {
    Language::of(path)?.parse(source)
}

pub fn parse_shell(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(source, None)
}

/// The modules, folders and items that a line names, if it is an import or one line of a longer one.
pub fn imported_names(line: &str) -> Vec<&str> {
    let import_pattern = regex!(
        r#"^\s*(import|from|(pub )?(use|mod)) |\b(require|import)\(|\bfrom ['"]|^\t(\w+ )?"[\w./-]+"$|^\s+\w+,$"#
    );
    let names = line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    if import_pattern.is_match(line) { names.collect() } else { Vec::new() }
}

/// `node` and everything in it, in source order. It does not recurse, so deep nesting cannot overflow the stack.
pub fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = Some(node.walk());
    std::iter::from_fn(move || {
        let walker = cursor.as_mut()?;
        let current = walker.node();
        if !walker.goto_first_child() {
            while !walker.goto_next_sibling() {
                if !walker.goto_parent() {
                    cursor = None;
                    break;
                }
            }
        }
        Some(current)
    })
}

/// The named children, without comments.
pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

/// What encloses `node`, nearest first.
pub fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent)
}

pub fn text<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

pub fn field_text<'a>(node: Node<'_>, field: &str, source: &'a str) -> Option<&'a str> {
    node.child_by_field_name(field).map(|child| text(child, source))
}

/// The first and last line, counted from 1.
pub fn lines(node: Node<'_>) -> RangeInclusive<u32> {
    let (start, end) = (node.start_position(), node.end_position());
    let last = if end.column == 0 && end.row > start.row { end.row } else { end.row + 1 };
    start.row as u32 + 1..=last as u32
}

pub fn is_function(node: Node<'_>) -> bool {
    is(node, Kind::Function)
}

pub fn is_statement(node: Node<'_>) -> bool {
    node.kind().ends_with("_statement") || is(node, Kind::Statement)
}

/// A number or a string.
pub fn is_literal(node: Node<'_>) -> bool {
    [Kind::Integer, Kind::Text, Kind::Literal].into_iter().any(|kind| is(node, kind))
}
