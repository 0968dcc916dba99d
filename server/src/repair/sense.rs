//! Rejects edits that nobody would write, whatever the tests say.

use tree_sitter::Node;

use super::candidate::{Candidate, Change};
use super::edit::Family;
use super::shapes::{
    binary, binding, call, function_of, is_block, is_comparison, is_condition, is_exit, is_logical, last_name, member,
    statements,
};
use super::smells::Smells;
use crate::syntax::{children, descendants, is_literal, text};

/// Whether the edited files parse, and have no more constant conditions or dead code than before.
pub fn is_sensible(candidate: &Candidate) -> bool {
    candidate.by_file().all(|(file, edits)| {
        let start = edits.iter().map(|edit| edit.range.start).min().unwrap_or(0);
        let Some(edited) = file.with(&edits) else { return false };
        // What ends before the first edit is the same in both.
        let count = |root: Node<'_>, source| {
            let changed = root.children(&mut root.walk()).filter(|top| top.end_byte() >= start).collect::<Vec<_>>();
            changed.into_iter().flat_map(descendants).filter(|node| is_nonsense(*node, source)).count()
        };
        count(edited.tree.root_node(), &edited.text) <= count(file.tree.root_node(), &file.text)
    })
}

/// A factor for the odds of a change, by the smells that it removes from its function or adds to it.
pub fn freshening(change: &Change) -> f64 {
    let measure = || {
        let (before, edited) = (change.function()?, change.file.with(&[&change.edit])?);
        let start = before.start_byte();
        let first = edited.tree.root_node().descendant_for_byte_range(start, start + 1)?;
        let after = function_of(first)?;
        Some(
            Smells::of(before, &change.file.text)
                .favour(&Smells::of(after, &edited.text), change.edit.family == Family::Guard),
        )
    };
    measure().unwrap_or(1.0)
}

fn is_nonsense(node: Node<'_>, source: &str) -> bool {
    let said = |node| text(node, source);
    if let Some(operation) = binary(node) {
        let (left, operator, right) = (operation.left, operation.operator.kind(), operation.right);
        let cancels = is_comparison(operator) || is_logical(operator) || matches!(operator, "-" | "/" | "//" | "%");
        return (cancels && said(left) == said(right))
            || (is_comparison(operator) && is_literal(left) && is_literal(right))
            || (is_length(left, source) && matches!((operator, said(right)), (">=" | "<", "0") | (_, "-1")))
            || (is_logical(operator) && is_literal(left))
            || matches!((operator, said(right)), ("*" | "/" | "//" | "%", "0" | "1") | ("+" | "-", "0"));
    }
    if let Some((target, Some(value))) = binding(node) {
        return said(target) == said(value) && source[target.end_byte()..value.start_byte()].trim() == "=";
    }
    if let Some((callee, arguments)) = call(node) {
        // `int(int(x))`
        let inner = children(arguments).first().copied().and_then(call);
        return callee.kind() == "identifier" && inner.is_some_and(|(inner, _)| said(inner) == said(callee));
    }
    if is_block(node) {
        return statements(node).into_iter().rev().skip(1).any(is_exit);
    }
    node.is_error()
        || node.is_missing()
        || (matches!(said(node), "False" | "false") && node.is_named() && is_condition(node))
}

fn is_length(node: Node<'_>, source: &str) -> bool {
    let name = call(node).map(|(callee, _)| last_name(callee)).or_else(|| member(node).map(|(_, name)| name));
    name.is_some_and(|name| matches!(text(name, source), "len" | "length"))
}
