//! Tells a patch that leaves all code as it was.

use base::{Change, Patch, RelPath};
use languages::syntax::{self, children, descendants, text};
use regex::regex;
use tree_sitter::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Nothing that runs can tell.
    Comments,
    /// Layout, documentation or a comment that a tool reads. A test could depend on it, as on a help text.
    Documentation,
}

pub fn kind(patch: &Patch) -> Option<Kind> {
    patch.iter().map(|(path, change)| of_file(path, change)).collect::<Option<Vec<_>>>()?.into_iter().max()
}

fn of_file(path: &RelPath, change: &Change) -> Option<Kind> {
    if change.before.as_ref()?.executable != change.after.as_ref()?.executable {
        return None;
    }
    let [before, after] = change.texts();
    let (before, after) = (Parts::of(path, &before)?, Parts::of(path, &after)?);
    let is_only_comments = before.documentation == after.documentation && before.comments != after.comments;
    (before.code == after.code).then_some(if is_only_comments { Kind::Comments } else { Kind::Documentation })
}

#[derive(Default)]
struct Parts<'a> {
    /// Each token with how deep it lies, which in Python is all that shows a block.
    code: Vec<(usize, &'a str)>,
    documentation: Vec<&'a str>,
    comments: Vec<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(path: &RelPath, source: &'a str) -> Option<Self> {
        let read_by_tools = regex!(
            r"^(#!|///|//!|/\*[*!]|//\w)|\+build|coding[:=]|[#/*] *@\w|noqa|pragma|\b(type|fmt|\w*lint|ruff|mypy|pyright):|-(ignore|disable)| ignore (next|if|else|file)"
        );
        let mut parts = Self::default();
        let tree = match syntax::parse(path.as_str(), source) {
            None if [".sh", ".bash"].iter().any(|end| path.name().ends_with(end)) => syntax::parse_shell(source),
            tree => tree,
        };
        let tree = tree.filter(|tree| !tree.root_node().has_error())?;
        // Go reads C code from a comment.
        let has_cgo = source.contains("import \"C\"");
        let (mut passed, mut open) = (0, Vec::new());
        for node in descendants(tree.root_node()).skip(1) {
            let (words, start) = (text(node, source), node.start_byte());
            if start < passed {
                continue;
            }
            while open.last().is_some_and(|outer| Some(*outer) != node.parent()) {
                open.pop();
            }
            match node.kind().ends_with("comment") {
                true if has_cgo || read_by_tools.is_match(words) => parts.documentation.push(words),
                true => parts.comments.push(words),
                false if is_docstring(node) => parts.documentation.push(words),
                // A string's own text lies between its children.
                false
                    if node.child_count() == 0 || node.kind().contains("string") || node.kind().contains("heredoc") =>
                {
                    parts.code.push((open.len(), words));
                }
                false => {
                    open.push(node);
                    continue;
                }
            }
            passed = node.end_byte();
        }
        Some(parts)
    }
}

fn is_docstring(node: Node<'_>) -> bool {
    let is_in_python = node.parent().is_some_and(|outer| matches!(outer.kind(), "module" | "block"));
    is_in_python
        && node.kind() == "expression_statement"
        && matches!(children(node)[..], [only] if only.kind() == "string")
}

#[cfg(test)]
mod tests {
    use base::Content;

    use super::*;

    #[test]
    fn only_a_change_that_no_code_can_notice_is_idle() {
        for (path, before, after, expected) in [
            ("a.py", "x = 1  # one\n", "# The first.\nx = 1\n", Some(Kind::Comments)),
            ("a.go", "package a\n", "// Package a.\npackage a\n", Some(Kind::Comments)),
            ("a.sh", "echo 1\n", "echo 1 # again\n", Some(Kind::Comments)),
            ("a.py", "def f():\n    'One.'\n    g()\n", "def f():\n    'Two.'\n    g()\n", Some(Kind::Documentation)),
            ("a.go", "package a\n", "//go:build linux\npackage a\n", Some(Kind::Documentation)),
            ("a.rs", "fn f() {}\n", "/// Help.\nfn f() {}\n", Some(Kind::Documentation)),
            ("a.py", "if a:\n    f()\n    g()\n", "if a:\n    f()\ng()  # always\n", None),
            ("a.py", "x = 'a\\n# b'\n", "x = 'a\\n# c'\n", None),
            ("a.js", "f(`a ${b} c`)\n", "f(`a ${b} d`) // d\n", None),
            ("a.txt", "# a\n", "# b\n", None),
        ] {
            let mut patch = Patch::default();
            patch.set(RelPath::new(path).unwrap(), Some(Content::new(before)), Some(Content::new(after)));
            assert_eq!(kind(&patch), expected, "{after}");
        }
    }
}
