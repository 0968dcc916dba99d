//! Off by one, rounding and missing brackets.

use tree_sitter::Node;

use super::Site;
use crate::repair::edit::Family::{Constant, OffByOne, Operator, Rounding};
use crate::repair::shapes::{
    Binary, binary, binding, call, index, is_integer, is_tight, last_name, member, parts, unary, unwrapped,
};
use crate::syntax::{Language, children, is_literal};

pub fn propose<'a>(site: &mut Site<'a>, node: Node<'a>) {
    if is_integer(node) {
        constant(site, node);
    }
    if let Some(operation) = binary(node) {
        stray_one(site, node, &operation);
        rounding(site, node, &operation);
        brackets(site, node, &operation);
    }
    if node.kind() == "slice" {
        open_ends(site, node);
    }
    missing_one(site, node);
}

fn constant<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let Ok(size) = site.text(node).parse::<i32>().map(i64::from) else { return };
    let negated = node.parent().filter(|parent| matches!(unary(*parent), Some(("-", _))));
    let (whole, value) = negated.map_or((node, size), |parent| (parent, -size));
    let is_step = whole.parent().and_then(binary).is_some_and(|it| matches!(it.operator.kind(), "+" | "-" | "*"));
    // A large number is a quantity that somebody chose, and seldom one off.
    let odds = if size <= 3 { 0.55 } else { 0.25 };
    for other in [value + 1, value - 1] {
        // `x + 0` is no way to write `x`.
        if !(is_step && other == 0) {
            site.replace(whole, other.to_string(), OffByOne, if other < 0 && value == 0 { 0.25 } else { odds });
        }
    }
    if size >= 10 && size % 10 == 0 {
        site.replace(node, (size * 10).to_string(), Constant, 0.15);
        site.replace(node, (size / 10).to_string(), Constant, 0.15);
    }
}

fn stray_one<'a>(site: &mut Site<'a>, node: Node<'a>, operation: &Binary<'a>) {
    if matches!(operation.operator.kind(), "+" | "-") && site.text(operation.right) == "1" {
        let brackets = node.parent().filter(|it| it.kind() == "parenthesized_expression" && is_tight(operation.left));
        let is_operand = |brackets: &Node<'a>| brackets.parent().and_then(binary).is_some();
        site.replace(brackets.filter(is_operand).unwrap_or(node), site.text(operation.left), OffByOne, 0.9);
    }
}

/// Adds or takes one where a count or a position is meant.
fn missing_one<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let operation = binary(node).filter(|it| matches!(it.operator.kind(), "+" | "-" | "*" | "/" | "//"));
    let is_bare = is_tight(node) && !is_literal(node) && node.kind() != "parenthesized_expression";
    let Some(parent) = node.parent().filter(|_| is_bare || operation.is_some()) else { return };
    if operation.as_ref().is_some_and(|it| is_literal(it.left) || is_literal(it.right) && it.operator.kind() != "*") {
        return;
    }
    let called = |node: Node<'a>| call(node).map(|(callee, _)| site.text(last_name(callee)));
    let named = called(node).or_else(|| member(node).map(|(_, name)| site.text(name)));
    let is_length = matches!(named, Some("len" | "length" | "count" | "size" | "index" | "find" | "indexOf"));
    let around = binary(parent).map(|it| it.operator.kind());
    let is_value = matches!(parent.kind(), "argument_list" | "arguments" | "return_statement" | "expression_list")
        || parent.child_by_field_name("value") == Some(node) && parent.kind() == "keyword_argument"
        || binding(parent).is_some_and(|(_, value)| value.map(unwrapped) == Some(node));
    let odds: f64 = match parent.kind() {
        "slice" | "range_expression" => 0.35,
        "slice_expression" if parent.child_by_field_name("operand") != Some(node) => 0.35,
        _ if index(parent).is_some_and(|(_, position)| position == node) => 0.3,
        _ if matches!(parent.parent().and_then(called), Some("range" | "slice" | "substring")) => 0.4,
        _ if matches!(around, Some("<" | "<=" | ">" | ">=")) => 0.06,
        _ if matches!(around, Some("==" | "!=" | "===" | "*" | "%")) => 0.08,
        _ if is_value && operation.is_some() => 0.2,
        _ if is_value && (is_length || looks_counted(site, node)) => 0.15,
        _ if is_value && node.kind() == "identifier" && !site.is_typed() => 0.02,
        _ => return,
    };
    for step in [" + 1", " - 1"] {
        let text = format!("{}{step}", site.text(node));
        let text = if matches!(around, Some("*" | "%")) { format!("({text})") } else { text };
        site.replace(node, text, OffByOne, if is_length && around.is_none() { odds.max(0.3) } else { odds });
    }
}

fn looks_counted<'a>(site: &Site<'a>, node: Node<'a>) -> bool {
    const COUNTS: [&str; 16] = [
        "idx", "index", "pos", "len", "count", "num", "size", "start", "end", "offset", "depth", "level", "line",
        "page", "width", "total",
    ];
    let name = site.text(last_name(node)).to_lowercase();
    call(node).is_none() && (matches!(&*name, "i" | "j" | "n") || COUNTS.iter().any(|word| name.contains(word)))
}

/// `[:n]` for `[1:n]`, and `[n:]` for `[n:-1]`.
fn open_ends<'a>(site: &mut Site<'a>, slice: Node<'a>) {
    let all = parts(slice);
    if all.first().is_some_and(|first| !first.is_named()) {
        site.replace(slice, format!("1{}", site.text(slice)), OffByOne, 0.1);
    }
    if all.last().is_some_and(|last| !last.is_named()) {
        site.replace(slice, format!("{}-1", site.text(slice)), OffByOne, 0.1);
    }
    for bound in children(slice) {
        if matches!(site.text(bound), "1" | "-1") {
            site.replace(bound, "", OffByOne, 0.2);
        }
    }
}

fn rounding<'a>(site: &mut Site<'a>, node: Node<'a>, operation: &Binary<'a>) {
    let (amount, unit) = (site.text(operation.left), site.text(operation.right));
    match (operation.operator.kind(), site.language) {
        ("//", _) | ("/", Language::Go | Language::Rust) => {
            let rest = unit.parse::<i64>().map_or_else(|_| format!("{unit} - 1"), |unit| (unit - 1).to_string());
            let amount = site.text(unwrapped(operation.left));
            let wants_fraction = site.is_python() && wants_fraction(site, node, operation);
            site.replace(
                operation.left,
                format!("({amount} + {rest})"),
                Rounding,
                if wants_fraction { 0.1 } else { 0.6 },
            );
            if wants_fraction {
                site.replace(operation.operator, "/", Rounding, 4.0);
            }
            if site.is_python() {
                site.replace(node, format!("round({} / {unit})", site.text(operation.left)), Rounding, 0.08);
            }
        }
        ("/", _) if site.is_script() => {
            for (name, odds) in [("floor", 0.4), ("ceil", 0.3), ("round", 0.15)] {
                site.replace(node, format!("Math.{name}({amount} / {unit})"), Rounding, odds);
            }
        }
        _ => {}
    }
}

/// Whether a quotient is rounded afterwards, or made from a number that was meant to keep its fraction.
fn wants_fraction<'a>(site: &Site<'a>, node: Node<'a>, division: &Binary<'a>) -> bool {
    let called = |node| call(node).map(|(callee, _)| site.text(last_name(callee)));
    let around = node.parent().filter(|list| children(*list).first() == Some(&node)).and_then(|list| list.parent());
    matches!(around.and_then(called), Some("round" | "ceil" | "floor" | "float"))
        || [division.left, division.right].into_iter().any(|it| it.kind() == "float" || called(it) == Some("float"))
}

/// `a + b / c` for `(a + b) / c`, and `a or b and c` for `(a or b) and c`.
fn brackets<'a>(site: &mut Site<'a>, node: Node<'a>, outer: &Binary<'a>) {
    let binds_tighter = |inner: &Binary<'a>| match outer.operator.kind() {
        "+" | "-" => matches!(inner.operator.kind(), "*" | "/" | "//" | "%"),
        "or" | "||" => matches!(inner.operator.kind(), "and" | "&&"),
        _ => false,
    };
    let mut enclose = |start: usize, end: usize| {
        site.offer(start..end, format!("({})", &site.source[start..end]), Operator, 0.3);
    };
    if let Some(inner) = binary(outer.right).filter(binds_tighter) {
        enclose(node.start_byte(), inner.left.end_byte());
    }
    if let Some(inner) = binary(outer.left).filter(|it| binds_tighter(it) || it.operator.kind() == "-") {
        enclose(inner.right.start_byte(), node.end_byte());
    }
}
