//! A missing check for zero, for an empty collection or for a missing value.

use std::collections::BTreeMap;

use tree_sitter::Node;

use super::Site;
use super::exits::{fallbacks, returned_by};
use crate::repair::edit::Family::Guard;
use crate::repair::edit::line_start;
use crate::repair::shapes::{
    binary, binding, call, function_of, index, is_callee, is_condition, is_loop, is_place, is_read, is_statement,
    is_string, last_name, member, statement_of, statements, unary, unwrapped,
};
use crate::repair::words::keyed;
use crate::syntax::{Language, ancestors, children, descendants, field_text, is_literal, lines};

#[derive(Clone, Copy, PartialEq)]
enum Hazard {
    Zero,
    Empty,
    Missing,
}

impl Hazard {
    fn is_named_in(self, message: &str) -> bool {
        let signs: &[&str] = match self {
            Self::Zero => &["ZeroDivision", "by zero", "divisor of zero", "NaN", "Inf"],
            Self::Empty => &["IndexError", "out of range", "out of bounds", "empty", "StopIteration", "of undefined"],
            Self::Missing => &["None", "nil pointer", "of undefined", "of null", "not iterable"],
        };
        signs.iter().any(|sign| message.contains(sign))
    }
}

pub fn propose<'a>(site: &mut Site<'a>, node: Node<'a>) {
    if site.function.is_none() {
        return;
    }
    let message = &site.clue.message;
    let crashed_here = statement_of(node).is_some_and(|it| site.clue.lines.range(lines(it)).next().is_some());
    if let Some(division) = binary(node).filter(|it| matches!(it.operator.kind(), "/" | "//" | "%")) {
        if !is_literal(division.right) && !is_string(division.left) {
            let odds = if Hazard::Zero.is_named_in(message) { 4.0 } else { 0.05 };
            let (subject, hazard) = counted(site, division.right);
            guard(site, subject, hazard, odds);
        }
    } else if crashed_here && is_place(node) && (node.kind() != "identifier" || is_read(node)) {
        let is_variable = descendants(node)
            .find(|it| it.child_count() == 0)
            .is_some_and(|first| site.variable(site.text(first)).is_some() || matches!(first.kind(), "this" | "self"));
        let is_used = !is_callee(node) && !matches!(site.text(node), "self" | "this" | "cls");
        let owns =
            node.parent().and_then(|it| member(it).or_else(|| index(it))).is_some_and(|(owner, _)| owner == node);
        for hazard in [Hazard::Empty, Hazard::Missing] {
            if is_variable && is_used && hazard.is_named_in(message) {
                guard(site, node, hazard, if owns { 1.0 } else { 0.5 });
            }
        }
    }
    if crashed_here && site.is_python() && site.clue.message.contains("KeyError") {
        optional_key(site, node);
    }
    if is_statement(node) {
        borrowed(site, node);
    }
    if is_statement(node) && !site.is_typed() {
        at_entry(site, node);
        in_each_round(site, node);
    }
}

/// A divisor that is a length asks for a check of the collection.
fn counted<'a>(site: &Site<'a>, divisor: Node<'a>) -> (Node<'a>, Hazard) {
    let divisor = unwrapped(divisor);
    if let Some((callee, arguments)) = call(divisor) {
        match (site.text(last_name(callee)), &children(arguments)[..], member(callee)) {
            ("len", [only], _) => return (*only, Hazard::Empty),
            ("len", [], Some((owner, _))) => return (owner, Hazard::Empty),
            ("float" | "float64" | "float32" | "int" | "int64" | "Number", [only], _) => return counted(site, *only),
            _ => {}
        }
    }
    match (member(divisor), divisor.child_by_field_name("value")) {
        (Some((owner, name)), _) if site.text(name) == "length" => (owner, Hazard::Empty),
        (_, Some(cast)) if divisor.kind() == "type_cast_expression" => counted(site, cast),
        _ => (divisor, Hazard::Zero),
    }
}

/// The test that the hazard is there, and the test that it is not.
fn checks<'a>(site: &Site<'a>, subject: Node<'a>, hazard: Hazard) -> Option<(String, String)> {
    let it = site.tight(subject);
    Some(match (hazard, site.language) {
        (Hazard::Zero, Language::Rust) if site.clue.message.contains("NaN") => {
            (format!("{it} == 0.0"), format!("{it} != 0.0"))
        }
        (Hazard::Zero, Language::Python | Language::Go | Language::Rust) => {
            (format!("{it} == 0"), format!("{it} != 0"))
        }
        (Hazard::Zero, _) => (format!("{it} === 0"), format!("{it} !== 0")),
        (Hazard::Empty, Language::Python) => (format!("not {it}"), it),
        (Hazard::Empty, Language::Go) => (format!("len({it}) == 0"), format!("len({it}) > 0")),
        (Hazard::Empty, Language::Rust) => (format!("{it}.is_empty()"), format!("!{it}.is_empty()")),
        (Hazard::Empty, _) => (format!("{it}.length === 0"), format!("{it}.length > 0")),
        (Hazard::Missing, Language::Python) => (format!("{it} is None"), format!("{it} is not None")),
        (Hazard::Missing, Language::Go) => (format!("{it} == nil"), format!("{it} != nil")),
        (Hazard::Missing, Language::Rust) => return None,
        (Hazard::Missing, _) => (format!("{it} == null"), format!("{it} != null")),
    })
}

fn guard<'a>(site: &mut Site<'a>, subject: Node<'a>, hazard: Hazard, odds: f64) {
    let (Some((bad, good)), Some(statement)) = (checks(site, subject, hazard), statement_of(subject)) else { return };
    let origin = origin(site, subject, statement);
    // A value that a caller passed in may be the caller's to check.
    let odds = if site.variable(site.text(subject)).is_some_and(|it| !it.is_parameter) { odds * 1.5 } else { odds };
    // A field in a bad state was put there by other code, and skipping the work only hides that.
    let is_state = member(subject).is_some() && hazard != Hazard::Zero;
    let odds = if is_state { odds * 0.25 } else { odds };
    for (value, share) in fallbacks(site) {
        let share = if value.is_empty() && is_state { share * 0.3 } else { share };
        let exit = format!("return {value}");
        leave(site, origin, &bad, exit.trim_end(), odds * share);
        leave(site, statement, &bad, exit.trim_end(), odds * share * 0.05);
        if hazard == Hazard::Missing && !site.is_typed() {
            leave(
                site,
                origin,
                &format!("{}{}", site.not(), site.tight(subject)),
                exit.trim_end(),
                odds * share * 0.05,
            );
        }
    }
    if ancestors(statement).take_while(|it| Some(*it) != site.function).any(is_loop) {
        leave(site, statement, &bad, "continue", odds * 0.5);
    }
    let inside = ancestors(subject).take_while(|it| *it != statement);
    let is_whole = |it: &Node<'a>| {
        is_condition(*it) && it.parent().and_then(unary).is_none() && it.kind() != "parenthesized_expression"
    };
    if let Some(condition) = inside.into_iter().find(is_whole) {
        let (and, or) = if site.is_python() { ("and", "or") } else { ("&&", "||") };
        let said = site.text(condition);
        site.replace(condition, format!("{good} {and} {said}"), Guard, odds * 1.2);
        if condition.parent().and_then(binary).is_none() {
            site.replace(condition, format!("{bad} {or} {said}"), Guard, odds * 0.6);
        }
    } else if statement.kind() == "expression_statement" && lines(statement).count() == 1 && !site.is_typed() {
        let wrapped = branch(site, statement, &good, site.text(statement).trim_end_matches(';'));
        site.replace(statement, wrapped, Guard, odds * 0.4);
    }
    if site.is_script() && hazard == Hazard::Missing && site.source[subject.end_byte()..].starts_with('.') {
        site.offer(subject.end_byte()..subject.end_byte(), "?", Guard, odds * 1.5);
    }
}

/// The first statement that has the value which `subject` has in `statement`: people check a value where they get it.
fn origin<'a>(site: &Site<'a>, subject: Node<'a>, statement: Node<'a>) -> Node<'a> {
    let name = site.text(subject);
    let sets_it = |part| bound_by(part).into_iter().any(|target| site.text(target) == name);
    let mut earliest = statement;
    while site.variable(name).is_some()
        && let Some(block) = earliest.parent()
    {
        let all = statements(block);
        let earlier = all.iter().rev().skip_while(move |it| **it != earliest).skip(1);
        for &before in earlier.take_while(|it| !is_string(unwrapped(**it))) {
            if descendants(before).any(sets_it) {
                return earliest;
            }
            earliest = before;
        }
        let outer = statement_of(block).filter(|outer| function_of(*outer) == site.function);
        // In a loop, the value may come from its head or from the round before.
        match outer.filter(|outer| !descendants(*outer).any(sets_it)) {
            Some(outer) => earliest = outer,
            None => break,
        }
    }
    earliest
}

fn bound_by(node: Node<'_>) -> Vec<Node<'_>> {
    let target = binding(node).map(|(target, _)| target).filter(|it| member(*it).or_else(|| index(*it)).is_none());
    target.into_iter().flat_map(descendants).filter(|name| name.kind() == "identifier").collect()
}

/// A check that the file makes elsewhere, of a name that has just got its value here.
fn borrowed<'a>(site: &mut Site<'a>, statement: Node<'a>) {
    let (Some(function), Some(block)) = (site.function, statement.parent()) else { return };
    let all = statements(block);
    let names: Vec<_> =
        match all.iter().take_while(|it| **it != statement).last().filter(|it| !is_string(unwrapped(**it))) {
            Some(before) => bound_by(unwrapped(*before)).into_iter().map(|name| site.text(name)).collect(),
            None if block.parent() != site.function => return,
            None => site.in_scope(statement).filter(|it| it.is_parameter).map(|it| it.name).collect(),
        };
    let is_known = |name: &String| {
        name == "self" || site.in_scope(statement).any(|it| it.name == name) || name.starts_with(char::is_uppercase)
    };
    let own_name = field_text(function, "name", site.source);
    let mut counts: BTreeMap<_, [f64; 2]> = BTreeMap::new();
    for guard in site.words.guards.iter().filter(|guard| !function.byte_range().contains(&guard.at)) {
        if guard.reads[0].iter().any(|name| names.contains(&&**name)) && guard.reads.iter().flatten().all(is_known) {
            counts.entry((&guard.condition, &guard.exit)).or_default()
                [usize::from(own_name == Some(&guard.function))] += 1.0;
        }
    }
    let crashed_here = site.clue.lines.range(lines(function)).next().is_some();
    counts.retain(|(_, exit), _| (*exit == "return") == returned_by(function).is_empty());
    for ((condition, exit), [elsewhere, in_namesakes]) in counts {
        // Methods of one name in several classes make the same checks.
        let weight = 0.5 * elsewhere.min(2.0) + 2.0 * in_namesakes.min(3.0);
        leave(site, statement, condition, exit, weight * if crashed_here { 1.0 } else { 0.15 });
    }
}

/// `if condition` with one statement, laid out for the place of `beside`.
fn branch<'a>(site: &Site<'a>, beside: Node<'a>, condition: &str, body: &str) -> String {
    let (outer, level, end) = (site.indentation(beside), site.level(), site.semicolon());
    match site.language {
        Language::Python => format!("if {condition}:\n{outer}{level}{body}"),
        Language::Go | Language::Rust => format!("if {condition} {{\n{outer}{level}{body}{end}\n{outer}}}"),
        _ => format!("if ({condition}) {{\n{outer}{level}{body}{end}\n{outer}}}"),
    }
}

fn leave<'a>(site: &mut Site<'a>, before: Node<'a>, condition: &str, exit: &str, odds: f64) {
    let (at, indentation) = (line_start(site.source, before.start_byte()), site.indentation(before));
    if at + indentation.len() == before.start_byte() {
        site.offer(at..at, format!("{indentation}{}\n", branch(site, before, condition, exit)), Guard, odds);
    }
}

/// An edge case that gives a wrong result, and no crash to show where.
fn at_entry<'a>(site: &mut Site<'a>, statement: Node<'a>) {
    let body = site.function.and_then(|function| function.child_by_field_name("body")).map(statements);
    if body.unwrap_or_default().into_iter().find(|it| !is_string(unwrapped(*it))) != Some(statement) {
        return;
    }
    let parameters: Vec<_> =
        site.in_scope(statement).filter(|it| it.is_parameter).map(|it| (it.name, it.reads)).take(3).collect();
    for &(name, reads) in &parameters {
        let missing = format!("{name} {}", if site.is_python() { "is None" } else { "== null" });
        // A parameter that nothing reads may have been there for the guard.
        let odds = if reads == 0 { 0.3 } else { 0.06 };
        let unchanged = parameters.first().map(|(first, _)| ((*first).to_owned(), 0.6));
        for (value, share) in fallbacks(site).into_iter().filter(|(_, share)| *share >= 0.3).chain(unchanged) {
            for check in [&format!("{}{name}", site.not()), &missing] {
                leave(site, statement, check, format!("return {value}").trim_end(), odds * share);
            }
        }
    }
}

/// An empty item that should have been passed over.
fn in_each_round<'a>(site: &mut Site<'a>, statement: Node<'a>) {
    let Some(block) = statement.parent().filter(|block| statements(*block).first() == Some(&statement)) else { return };
    let item = block.parent().filter(|owner| is_loop(*owner)).and_then(binding).map(|(item, _)| item);
    for name in item.into_iter().flat_map(descendants).filter(|name| name.kind() == "identifier").take(2) {
        let name = site.text(name);
        leave(site, statement, &format!("{}{name}", site.not()), "continue", 0.1);
        let missing = format!("{name} {}", if site.is_python() { "is None" } else { "== null" });
        leave(site, statement, &missing, "continue", 0.06);
    }
}

fn optional_key<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let Some((owner, key)) = index(node) else { return };
    // A quoted key is more often misspelt than optional.
    let odds = if keyed(node, site.source).is_some() { 0.2 } else { 0.8 };
    for (default, share) in [("", 1.0), (", 0", 0.6), (", []", 0.2), (", \"\"", 0.15)] {
        site.replace(node, format!("{}.get({}{default})", site.text(owner), site.text(key)), Guard, odds * share);
    }
}
