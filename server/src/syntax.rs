//! The languages that we parse, and ways to move through their trees that hold for all of them.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::{Node, Parser, Tree};

use crate::display::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Python,
    Go,
    Rust,
    JavaScript,
    TypeScript,
    Tsx,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1 {
            "py" => Self::Python,
            "go" => Self::Go,
            "rs" => Self::Rust,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            _ => return None,
        })
    }

    pub fn parser(self) -> Option<Parser> {
        let grammar = match self {
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
        };
        let mut parser = Parser::new();
        parser.set_language(&grammar.into()).ok()?;
        Some(parser)
    }

    pub fn parse(self, source: &str) -> Option<Tree> {
        self.parser()?.parse(source, None)
    }
}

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
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"^\s*(import|from|(pub )?(use|mod)) |\b(require|import)\(|\bfrom ['"]|^\t(\w+ )?"[\w./-]+"$|^\s+\w+,$"#,
        )
    });
    let names = line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    if IMPORT.is_match(line) { names.collect() } else { Vec::new() }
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
    matches!(
        node.kind(),
        "function_definition"
            | "function_declaration"
            | "generator_function_declaration"
            | "method_declaration"
            | "method_definition"
            | "function_item"
            | "function_expression"
            | "arrow_function"
            | "func_literal"
    )
}

pub fn is_statement(node: Node<'_>) -> bool {
    node.kind().ends_with("_statement")
        || matches!(node.kind(), "lexical_declaration" | "let_declaration" | "short_var_declaration")
}

/// A number or a string.
pub fn is_literal(node: Node<'_>) -> bool {
    node.is_named()
        && matches!(
            node.kind(),
            "integer"
                | "float"
                | "number"
                | "string"
                | "int_literal"
                | "integer_literal"
                | "float_literal"
                | "char_literal"
                | "rune_literal"
                | "string_literal"
                | "raw_string_literal"
                | "interpreted_string_literal"
                | "template_string"
        )
}
