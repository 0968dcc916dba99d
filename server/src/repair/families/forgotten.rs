//! A forgotten `return`, `await`, `raise`, `break`, call or assignment.

use tree_sitter::Node;

use super::Site;
use super::exits::returned_by;
use super::steering::unknown_name;
use crate::repair::edit::Family::Forgotten;
use crate::repair::edit::line_end;
use crate::repair::shapes::{
    binary, binding, call, function_of, index, is_block, is_callee, is_exit, is_loop, is_place, is_read, is_statement,
    is_string, last_name, member, statements, unwrapped,
};
use crate::repair::words::Variable;
use crate::syntax::{Language, ancestors, children, descendants, field_text};

const GIVES_NOTHING: [&str; 9] =
    ["__init__", "append", "extend", "insert", "sort", "clear", "close", "print", "setattr"];

pub fn propose<'a>(site: &mut Site<'a>, node: Node<'a>) {
    if is_statement(node) {
        if node.kind() == "expression_statement" {
            discarded(site, node, unwrapped(node));
        }
        ending(site, node);
    }
    if call(node).is_some() {
        awaited(site, node);
    } else if let Some((_, name)) = member(node).filter(|_| !is_callee(node) && !site.is_typed()) {
        const METHODS: [&str; 10] =
            ["lower", "upper", "strip", "keys", "values", "items", "copy", "trim", "toLowerCase", "toUpperCase"];
        let name = site.text(name);
        if site.words.called.contains(name) || METHODS.contains(&name) {
            site.replace(node, format!("{}()", site.text(node)), Forgotten, 0.4);
        }
    }
    if node.kind() == "return_statement" && children(node).is_empty() && !site.is_typed() {
        for (name, odds) in results(site, node) {
            site.offer(
                node.start_byte()..node.start_byte() + "return".len(),
                format!("return {name}"),
                Forgotten,
                odds,
            );
        }
    }
}

/// A value that is worked out and then dropped.
fn discarded<'a>(site: &mut Site<'a>, statement: Node<'a>, value: Node<'a>) {
    if binding(value).is_some() || matches!(value.kind(), "yield" | "yield_expression" | "update_expression") {
        return;
    }
    let is_last = is_last(statement);
    let (start, said) = (statement.start_byte(), site.text(value));
    if is_string(value) && !is_last {
        return;
    }
    if site.language == Language::Rust {
        if is_last && site.text(statement).ends_with(';') {
            site.replace(statement, said, Forgotten, 0.3);
            site.offer(start..start, "return ", Forgotten, 0.2);
        }
    } else if is_last && site.function.is_some() {
        // An expression that is no call has no other purpose.
        let odds = if call(value).is_none() || owes_a_value(site, statement) { 5.0 } else { 0.5 };
        site.offer(start..start, "return ", Forgotten, odds);
        if site.is_python() && site.function.is_some_and(|it| descendants(it).any(|inner| inner.kind() == "yield")) {
            site.offer(start..start, "yield ", Forgotten, odds / 2.0);
        }
    }
    if let Some(operation) = binary(value).filter(|it| is_place(it.left)) {
        let operator = operation.operator.kind();
        let assigns = if matches!(operator, "==" | "===") { "=".to_owned() } else { format!("{operator}=") };
        site.replace(operation.operator, assigns, Forgotten, 4.0);
    }
    let inner = if value.kind().starts_with("await") { children(value).first().copied() } else { None };
    let called = call(inner.unwrap_or(value));
    if let Some((callee, _)) = called {
        let name = site.text(last_name(callee));
        if name.ends_with("Error") || name.ends_with("Exception") {
            site.offer(start..start, if site.is_python() { "raise " } else { "throw " }, Forgotten, 4.0);
        }
    }
    let is_read_later = |name: &&str| {
        let later =
            site.function.into_iter().flat_map(descendants).filter(|it| it.start_byte() >= statement.end_byte());
        later.filter(|it| site.text(*it) == *name).any(is_read)
    };
    if let Some(name) = unknown_name(&site.clue.message).filter(|name| site.is_python() && is_read_later(name)) {
        site.offer(start..start, format!("{name} = "), Forgotten, 3.0);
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
    for (place, target) in sources.take(4).collect::<Vec<_>>().into_iter().enumerate() {
        let odds = if called.is_some() { 0.45 } else { 4.0 } / (place + 1) as f64;
        site.offer(start..start, format!("{} = ", site.text(target)), Forgotten, odds);
    }
}

/// Whether the function ends with `statement`, although its signature or its other paths promise a result.
fn owes_a_value<'a>(site: &Site<'a>, statement: Node<'a>) -> bool {
    const ANSWERING: [&str; 10] = [
        "__len__",
        "__str__",
        "__repr__",
        "__bool__",
        "__hash__",
        "__eq__",
        "__getitem__",
        "__getattr__",
        "__contains__",
        "__iter__",
    ];
    let is_closing = |letter: char| letter.is_whitespace() || letter == '}';
    let ends_here = |it: &Node<'a>| {
        site.source.get(statement.end_byte()..it.end_byte()).is_some_and(|rest| rest.chars().all(is_closing))
    };
    let Some(function) = site.function.filter(ends_here) else { return false };
    let field = |name| field_text(function, name, site.source).unwrap_or_default();
    let declared = field("return_type").to_lowercase();
    let is_promised =
        !declared.is_empty() && !["none", "void", "noreturn", "any", "optional"].iter().any(|it| declared.contains(it));
    let gives_one = || returned_by(function).iter().any(|value| !matches!(value.kind(), "none" | "null"));
    (is_promised || ANSWERING.contains(&field("name")) || gives_one())
        && descendants(function).all(|it| it.kind() != "yield")
}

fn is_last(statement: Node<'_>) -> bool {
    statement.parent().is_some_and(|block| statements(block).last() == Some(&statement))
}

fn awaited<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let in_async =
        function_of(node).is_some_and(|it| site.text(it).split('(').next().is_some_and(|it| it.contains("async")));
    let Some(parent) = node.parent().filter(|parent| in_async && !parent.kind().starts_with("await")) else { return };
    let expected = ["coroutine", "Promise", "future", "await"].iter().any(|word| site.clue.message.contains(word));
    let is_owner = member(parent).or_else(|| index(parent)).is_some_and(|(owner, _)| owner == node);
    let text = match site.language {
        Language::Rust => format!("{}.await", site.text(node)),
        _ if is_owner => format!("(await {})", site.text(node)),
        _ => format!("await {}", site.text(node)),
    };
    site.replace(node, text, Forgotten, if expected { 4.0 } else { 0.7 });
}

/// What is missing after the last statement of a function, or of a branch in a loop.
fn ending<'a>(site: &mut Site<'a>, statement: Node<'a>) {
    if is_exit(statement) || !is_last(statement) {
        return;
    }
    let Some(owner) = ancestors(statement).find(|it| !is_block(*it)) else { return };
    let mut endings = Vec::new();
    if Some(owner) == site.function {
        if !site.is_typed() {
            endings.extend(results(site, statement).into_iter().map(|(name, odds)| (format!("return {name}"), odds)));
        }
    } else if owner.kind().starts_with("if_") || owner.kind().starts_with("el") || owner.kind().starts_with("except") {
        if ancestors(owner).take_while(|it| Some(*it) != site.function).any(is_loop) {
            endings.extend([("break".to_owned(), 0.15), ("continue".to_owned(), 0.15)]);
        }
        endings.push(("return".to_owned(), 0.1));
    }
    let at = line_end(site.source, statement.end_byte());
    for (ending, odds) in endings {
        site.offer(at..at, format!("\n{}{ending}{}", site.indentation(statement), site.semicolon()), Forgotten, odds);
    }
}

/// The variables that a function may have been meant to return, latest first.
fn results<'a>(site: &Site<'a>, last: Node<'a>) -> Vec<(&'a str, f64)> {
    let known = site.variables.iter().rev().filter(|variable| variable.since <= last.end_byte());
    let odds = |variable: &Variable<'a>| match variable.reads {
        0 if !variable.is_parameter => 3.0,
        _ if variable.is_parameter => 0.15,
        _ => 0.5,
    };
    known.map(|variable| (variable.name, odds(variable))).take(12).collect()
}
