//! Rejects edits that nobody would write, whatever the tests say.

use languages::shapes::{
    binary, binding, call, is_block, is_comparison, is_condition, is_exit, is_logical, is_loop, last_name, member,
    statements, unwrapped,
};
use languages::syntax::{ancestors, children, descendants, is_function, is_literal, text};
use languages::{Kind, is};
use tree_sitter::Node;

use crate::candidate::Candidate;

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

fn is_nonsense(node: Node<'_>, source: &str) -> bool {
    let said = |node| text(node, source);
    if let Some(operation) = binary(node) {
        let (left, operator, right) = (operation.left, operation.operator.kind(), operation.right);
        let cancels = is_comparison(operator) || is_logical(operator) || matches!(operator, "-" | "/" | "//" | "%");
        return (cancels && said(left) == said(right))
            || (is_comparison(operator) && is_literal(left) && is_literal(right))
            || (is_length(left, source) && matches!((operator, said(right)), (">=" | "<", "0") | (_, "-1")))
            || (is_position(left, source) && matches!((operator, said(right)), (">=" | "<", "-1")))
            || (is_logical(operator) && is_literal(left))
            || matches!((operator, said(right)), ("*" | "/" | "//" | "%" | "**", "0" | "1") | ("+" | "-", "0"))
            || matches!((said(left), operator), ("0" | "1", "*" | "**") | ("0", "+" | "-" | "/" | "//"))
            || (matches!(operator, "+" | "-") && said(right) == "1" && is_stepped(left, source));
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
        if has_idle_branch(node, source) || runs_only_once(node) {
            return true;
        }
        return statements(node).into_iter().rev().skip(1).any(is_exit);
    }
    // It would swallow every exception.
    let is_in_finally = || ancestors(node).take_while(|it| !is_function(*it)).any(|it| it.kind() == "finally_clause");
    (is(node, Kind::Return) && is_in_finally())
        || node.is_error()
        || node.is_missing()
        || (matches!(said(node), "False" | "false") && node.is_named() && is_condition(node))
}

/// `x + 1` or `x - 1`, to which nobody adds another one.
fn is_stepped(node: Node<'_>, source: &str) -> bool {
    binary(unwrapped(node)).is_some_and(|it| matches!(it.operator.kind(), "+" | "-") && text(it.right, source) == "1")
}

/// Whether an `if` in a block leads to the same statement either way.
fn has_idle_branch(block: Node<'_>, source: &str) -> bool {
    let only = |block: Node<'_>| match descendants(block).find(|it| is_block(*it)).map(statements)?[..] {
        [statement] => Some((text(statement, source), is_exit(unwrapped(statement)))),
        _ => None,
    };
    let all = statements(block);
    all.iter().enumerate().any(|(at, statement)| {
        let part = |name| unwrapped(*statement).child_by_field_name(name);
        let Some((then, leaves)) = part("consequence").and_then(only) else { return false };
        match part("alternative") {
            Some(other) => other.kind() != "elif_clause" && only(other).is_some_and(|(it, _)| it == then),
            None => leaves && all.get(at + 1).is_some_and(|next| text(*next, source) == then),
        }
    })
}

/// Whether `block` is the body of a loop that never gets to a second round.
fn runs_only_once(block: Node<'_>) -> bool {
    block.parent().is_some_and(|it| is_loop(it) && it.child_by_field_name("body") == Some(block))
        && statements(block).last().is_some_and(|last| is_exit(unwrapped(*last)))
        && !descendants(block).any(|it| it.kind().starts_with("continue"))
}

/// The result of a search that gives -1 for nothing.
fn is_position(node: Node<'_>, source: &str) -> bool {
    let name = call(node).map_or("", |(callee, _)| text(last_name(callee), source));
    name.to_lowercase().contains("index") || name.ends_with("find")
}

fn is_length(node: Node<'_>, source: &str) -> bool {
    let name = call(node).map(|(callee, _)| last_name(callee)).or_else(|| member(node).map(|(_, name)| name));
    name.is_some_and(|name| matches!(text(name, source), "len" | "length"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_nobody_would_write_is_nonsense() {
        let has_some = |body: &str| {
            let source = format!("def f(a, b):\n {body}\n");
            descendants(languages::syntax::parse("a.py", &source).unwrap().root_node())
                .any(|it| is_nonsense(it, &source))
        };
        let idle = ["if a:\n  return b\n return b", "if a:\n  g(b)\n else:\n  g(b)"];
        for body in ["return 1 * g(a)", "return a + 1 - 1", "return a < a", "return len(a) >= 0", idle[0], idle[1]] {
            assert!(has_some(body), "{body}");
        }
        assert!(has_some("return a.find(b) < -1") && !has_some("return a.find(b) > -1"));
        assert!(has_some("try:\n  g(a)\n finally:\n  return g(b)"));
        assert!(has_some("for c in a:\n  return g(c)"));
        assert!(!has_some("for c in a:\n  if c:\n   continue\n  return g(c)"));
        for body in ["return 1 - a", "return 1 / a", "if a:\n  return b\n return a", "if a:\n  g(b)\n g(b)"] {
            assert!(!has_some(body), "{body}");
        }
    }
}
