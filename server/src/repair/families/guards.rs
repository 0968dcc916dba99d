//! A missing check for zero, for an empty collection or for a missing value.

use tree_sitter::Node;

use super::Site;
use crate::repair::edit::Family::Guard;
use crate::repair::edit::line_start;
use crate::repair::shapes::{
    binary, binding, call, function_of, index, is_callee, is_comparison, is_condition, is_integer, is_loop, is_place,
    is_read, is_statement, is_string, last_name, member, statement_of, statements, unary, unwrapped,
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
            Self::Missing => &["NoneType", "not None", "nil pointer", "of undefined", "of null", "not iterable"],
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
    let first_use = first_use(site, subject, statement);
    // A field in a bad state was put there by other code, and skipping the work only hides that.
    let is_state = member(subject).is_some() && hazard != Hazard::Zero;
    let odds = if is_state { odds * 0.4 } else { odds };
    for (value, share) in fallbacks(site) {
        let share = if value.is_empty() && is_state { share * 0.3 } else { share };
        leave(site, first_use, &bad, format!("return {value}").trim_end(), odds * share);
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

/// A parameter is guarded before any branch looks into it, and not only before the one that the test took.
fn first_use<'a>(site: &Site<'a>, subject: Node<'a>, statement: Node<'a>) -> Node<'a> {
    let name = site.text(subject);
    let earlier = statement.parent().map(statements).unwrap_or_default();
    let earlier: Vec<_> = earlier.into_iter().take_while(|it| *it != statement).collect();
    let parts = || earlier.iter().flat_map(|it| descendants(*it).map(move |part| (*it, part)));
    let is_rebound = parts().any(|(_, part)| binding(part).is_some_and(|(target, _)| site.text(target) == name));
    let looks_into = |part| member(part).or_else(|| index(part)).is_some_and(|(owner, _)| site.text(owner) == name);
    let is_given = !is_rebound && site.variable(name).is_some_and(|it| it.is_parameter);
    parts().find(|(_, part)| is_given && looks_into(*part)).map_or(statement, |(first, _)| first)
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
    let parameters: Vec<_> = site.in_scope(statement).filter(|it| it.is_parameter).map(|it| it.name).take(3).collect();
    for name in parameters {
        let missing = format!("{name} {}", if site.is_python() { "is None" } else { "== null" });
        for (value, share) in fallbacks(site).into_iter().filter(|(_, share)| *share >= 0.3) {
            for check in [&format!("{}{name}", site.not()), &missing] {
                leave(site, statement, check, format!("return {value}").trim_end(), 0.06 * share);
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

/// What the function may return early, each with its share of the odds.
fn fallbacks(site: &Site<'_>) -> Vec<(String, f64)> {
    let Some(function) = site.function else { return Vec::new() };
    let declared = ["result", "return_type"].into_iter().find_map(|field| function.child_by_field_name(field));
    if site.is_typed() {
        let types = match declared {
            Some(list) if list.kind() == "parameter_list" => {
                children(list).into_iter().filter_map(|it| field_text(it, "type", site.source)).collect()
            }
            other => Vec::from_iter(other.map(|only| site.text(only))),
        };
        let zeros: Vec<_> = types.into_iter().map(|name| zero(site.language, name)).collect();
        return vec![(zeros.join(", "), 1.0)];
    }
    let returned: Vec<_> = descendants(function)
        .filter(|node| node.kind() == "return_statement" && function_of(*node) == Some(function))
        .filter_map(|node| children(node).first().copied())
        .collect();
    if returned.is_empty() {
        return vec![(String::new(), 1.0)];
    }
    let declared = declared.map_or("", |it| site.text(it)).to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let holds = |test: &dyn Fn(Node<'_>) -> bool| returned.iter().any(|value| descendants(*value).any(test));
    let is_number =
        says(&["int", "float", "number"]) || holds(&|it| is_integer(it) || matches!(it.kind(), "/" | "//" | "*"));
    let is_truth = says(&["bool"])
        || returned.iter().any(|it| matches!(it.kind(), "true" | "false" | "not_operator"))
        || returned.iter().filter_map(|it| binary(*it)).any(|it| is_comparison(it.operator.kind()));
    let is_text = says(&["str"]) || holds(&is_string);
    let (none, no, yes) = if site.is_python() { ("None", "False", "True") } else { ("null", "false", "true") };
    let quotes = if site.source.matches('\'').count() > site.source.matches('"').count() { "''" } else { "\"\"" };
    let share = |fits: bool, otherwise: f64| if fits { 1.0 } else { otherwise };
    // A function that always returns the same thing, or never nothing, will go on doing so.
    let is_constant = returned.iter().all(|it| is_place(*it) && site.text(*it) == site.text(returned[0]));
    let may_be_missing = declared.is_empty() || says(&["none", "optional", "null", "undefined", "any"]);
    let mut values = vec![
        (none.to_owned(), if may_be_missing { 0.7 } else { 0.1 }),
        (if declared == "float" { "0.0" } else { "0" }.to_owned(), share(is_number && !is_truth, 0.2)),
        (quotes.to_owned(), share(is_text, 0.2)),
        ("[]".to_owned(), share(says(&["list", "[]"]), 0.3)),
        ("{}".to_owned(), share(says(&["dict"]), 0.1)),
        (no.to_owned(), share(is_truth, 0.02)),
        (yes.to_owned(), share(is_truth, 0.02) / 2.0),
    ];
    let is_simple = |it: &&Node<'_>| it.kind() == "identifier" || is_literal(**it) || unary(**it).is_some();
    values
        .extend(returned.iter().filter(is_simple).map(|value| (site.text(*value).to_owned(), share(is_constant, 0.3))));
    if is_constant && matches!(site.text(returned[0]), "self" | "this") {
        return vec![(site.text(returned[0]).to_owned(), 1.0)];
    }
    let is_fallback = |name: &str| name.contains("default") || name.contains("fallback");
    let spare = site.variables.iter().filter(|it| it.is_parameter && (it.reads == 0 || is_fallback(it.name)));
    values.extend(spare.filter(|it| !matches!(it.name, "self" | "cls")).map(|it| (it.name.to_owned(), 2.0)));
    values
}

/// The value that stands for nothing in a Go or Rust type.
fn zero(language: Language, name: &str) -> String {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_sized = name.len() > 1 && name[name.ceil_char_boundary(1)..].parse::<u8>().is_ok();
    let value = match language {
        _ if name == "bool" => "false",
        Language::Go if name == "string" => "\"\"",
        Language::Go if starts(&["*", "[]", "map[", "func", "chan", "error", "any", "interface"]) => "nil",
        Language::Go if starts(&["int", "uint", "float", "byte", "rune", "time.Duration"]) => "0",
        Language::Go => return format!("{name}{{}}"),
        _ if is_sized && starts(&["f"]) => "0.0",
        _ if is_sized || name.ends_with("size") => "0",
        _ if starts(&["Option"]) => "None",
        _ if starts(&["Vec"]) => "Vec::new()",
        _ if name == "String" => "String::new()",
        _ if name.contains("Result") => "Ok(Default::default())",
        _ => "Default::default()",
    };
    value.to_owned()
}
