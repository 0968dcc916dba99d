//! A forgotten `return`, `await`, `raise`, call or assignment.

use languages::shapes::{
    binary, binding, call, function_of, index, is_block, is_callee, is_exit, is_place, is_read, is_statement,
    is_string, last_name, member, statements, unwrapped,
};
use languages::syntax::{ancestors, children, descendants, field_text};
use languages::{Kind, Language, is};
use tree_sitter::Node;

use super::EditSite;
use super::exits::returned_by;
use super::from_failure::unknown_name;
use crate::edit::Family::Forgotten;
use crate::edit::line_end;

const GIVES_NOTHING: [&str; 9] =
    ["__init__", "append", "extend", "insert", "sort", "clear", "close", "print", "setattr"];

pub fn propose<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    if is_statement(node) {
        if node.kind() == "expression_statement" {
            discarded(site, node, unwrapped(node));
        }
        ending(site, node);
    }
    if call(node).is_some() {
        awaited(site, node);
    } else if let Some((_, name)) = member(node).filter(|_| !is_callee(node) && !site.language.is_typed) {
        const METHODS: [&str; 10] =
            ["lower", "upper", "strip", "keys", "values", "items", "copy", "trim", "toLowerCase", "toUpperCase"];
        let name = site.text(name);
        if site.words.called.contains(name) || METHODS.contains(&name) {
            site.replace(node, format!("{}()", site.text(node)), Forgotten, "call");
        }
    }
    if is(node, Kind::Return) && children(node).is_empty() && !site.language.is_typed {
        let at = node.start_byte() + "return".len();
        for (name, is_unread) in results(site, node) {
            site.offer(at..at, format!(" {name}"), Forgotten, "return of a variable")
                .with("name is never read", is_unread);
        }
    }
}

/// A value that is worked out and then dropped.
fn discarded<'a>(site: &mut EditSite<'a>, statement: Node<'a>, value: Node<'a>) {
    if binding(value).is_some() || is(value, Kind::Yield) || is(value, Kind::Step) {
        return;
    }
    let is_last = is_last(statement);
    let (start, said) = (statement.start_byte(), site.text(value));
    if is_string(value) && !is_last {
        return;
    }
    if site.language == Language::Rust {
        if is_last && site.text(statement).ends_with(';') {
            site.replace(statement, said, Forgotten, "return");
        }
    } else if is_last && site.function.is_some() {
        let owes = owes_a_value(site, statement);
        let edit = site.offer(start..start, "return ", Forgotten, "return");
        edit.with("function owes a value", owes).with("statement has no effect", call(value).is_none());
    }
    if let Some(operation) = binary(value).filter(|it| is_place(it.left)) {
        let operator = operation.operator.kind();
        let assigns = if matches!(operator, "==" | "===") { "=".to_owned() } else { format!("{operator}=") };
        site.replace(operation.operator, assigns, Forgotten, "assignment").with("statement has no effect", true);
    }
    let inner = if is(value, Kind::Await) { children(value).first().copied() } else { None };
    let called = call(inner.unwrap_or(value));
    if let Some((callee, _)) = called {
        let name = site.text(last_name(callee));
        if name.ends_with("Error") || name.ends_with("Exception") {
            let keyword = if site.is_python() { "raise " } else { "throw " };
            site.offer(start..start, keyword, Forgotten, "return").with("statement has no effect", true);
        }
    }
    let is_read_later = |name: &&str| {
        let later =
            site.function.into_iter().flat_map(descendants).filter(|it| it.start_byte() >= statement.end_byte());
        later.filter(|it| site.text(*it) == *name).any(is_read)
    };
    if let Some(name) = unknown_name(&site.clue.message).filter(|name| site.is_python() && is_read_later(name)) {
        site.offer(start..start, format!("{name} = "), Forgotten, "the failure asks for it");
    }
    if called.is_some_and(|(callee, _)| site.is_python() && GIVES_NOTHING.contains(&site.text(last_name(callee)))) {
        return;
    }
    // The result belongs in something that the expression was made from.
    let sources = descendants(value).filter(|part| is_place(*part) && !is_callee(*part) && *part != value);
    let sources = sources.filter(|part| match member(*part).or_else(|| index(*part)) {
        Some(_) => true,
        None => site.variable(site.text(*part)).is_some() && !matches!(site.text(*part), "self" | "cls"),
    });
    for target in sources.take(3).collect::<Vec<_>>() {
        let edit = site.offer(start..start, format!("{} = ", site.text(target)), Forgotten, "assignment");
        edit.with("statement has no effect", called.is_none());
    }
}

/// Whether the function ends with `statement`, although its signature or its other paths promise a result.
fn owes_a_value<'a>(site: &EditSite<'a>, statement: Node<'a>) -> bool {
    let is_closing = |letter: char| letter.is_whitespace() || letter == '}';
    let ends_here = |it: &Node<'a>| {
        site.source.get(statement.end_byte()..it.end_byte()).is_some_and(|rest| rest.chars().all(is_closing))
    };
    let Some(function) = site.function.filter(ends_here) else { return false };
    let field = |name| field_text(function, name, site.source).unwrap_or_default();
    let declared = field("return_type").to_lowercase();
    let is_promised =
        !declared.is_empty() && !["none", "void", "noreturn", "any", "optional"].iter().any(|it| declared.contains(it));
    let gives_one = || returned_by(function).iter().any(|value| !is(value, Kind::Nothing));
    (is_promised || gives_one()) && descendants(function).all(|it| !is(it, Kind::Yield))
}

fn is_last(statement: Node<'_>) -> bool {
    statement.parent().is_some_and(|block| statements(block).last() == Some(&statement))
}

fn awaited<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    let in_async =
        function_of(node).is_some_and(|it| site.text(it).split('(').next().is_some_and(|it| it.contains("async")));
    let Some(parent) = node.parent().filter(|parent| in_async && !is(*parent, Kind::Await)) else { return };
    let expected = ["coroutine", "Promise", "future", "await"].iter().any(|word| site.clue.message.contains(word));
    let is_owner = member(parent).or_else(|| index(parent)).is_some_and(|(owner, _)| owner == node);
    let text = match site.language {
        Language::Rust => format!("{}.await", site.text(node)),
        _ if is_owner => format!("(await {})", site.text(node)),
        _ => format!("await {}", site.text(node)),
    };
    site.replace(node, text, Forgotten, if expected { "the failure asks for it" } else { "await" });
}

/// A result that is worked out and never returned.
fn ending<'a>(site: &mut EditSite<'a>, statement: Node<'a>) {
    let owner = ancestors(statement).find(|it| !is_block(*it));
    if is_exit(statement) || !is_last(statement) || owner != site.function || site.language.is_typed {
        return;
    }
    let at = line_end(site.source, statement.end_byte());
    for (name, is_unread) in results(site, statement) {
        let line = format!("\n{}return {name}{}", site.indentation(statement), site.semicolon());
        site.offer(at..at, line, Forgotten, "return of a variable").with("name is never read", is_unread);
    }
}

/// The variables that a function may have been meant to return, latest first, and whether nothing reads them.
fn results<'a>(site: &EditSite<'a>, last: Node<'a>) -> Vec<(&'a str, bool)> {
    let known = site.variables.iter().rev().filter(|variable| variable.since <= last.end_byte());
    known.map(|it| (it.name, it.reads == 0 && !it.is_parameter)).take(3).collect()
}
