//! Off by one, rounding and missing brackets.

use languages::shapes::{
    Binary, binary, binding, call, index, is_integer, is_tight, last_name, member, unary, unwrapped,
};
use languages::syntax::is_literal;
use languages::{Kind, Language, is};
use tree_sitter::Node;

use super::EditSite;
use crate::edit::Family::{OffByOne, Operator, Rounding};

pub fn propose<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    if is_integer(node) {
        constant(site, node);
    }
    if let Some(operation) = binary(node) {
        stray_one(site, node, &operation);
        rounding(site, node, &operation);
        brackets(site, node, &operation);
    }
    missing_one(site, node);
}

fn constant<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    let Ok(size) = site.text(node).parse::<i32>().map(i64::from) else { return };
    let negated = node.parent().filter(|parent| matches!(unary(*parent), Some(("-", _))));
    let (whole, value) = negated.map_or((node, size), |parent| (parent, -size));
    let is_step = whole.parent().and_then(binary).is_some_and(|it| matches!(it.operator.kind(), "+" | "-" | "*"));
    // `x + 0` is no way to write `x`.
    for other in [value + 1, value - 1].into_iter().filter(|other| !(is_step && *other == 0)) {
        site.replace(whole, other.to_string(), OffByOne, "next number");
    }
}

fn stray_one<'a>(site: &mut EditSite<'a>, node: Node<'a>, operation: &Binary<'a>) {
    if matches!(operation.operator.kind(), "+" | "-") && site.text(operation.right) == "1" {
        let brackets = node.parent().filter(|it| it.kind() == "parenthesized_expression" && is_tight(operation.left));
        let is_operand = |brackets: &Node<'a>| brackets.parent().and_then(binary).is_some();
        site.replace(brackets.filter(is_operand).unwrap_or(node), site.text(operation.left), OffByOne, "stray one");
    }
}

/// Adds or takes one where a count or a position is meant.
fn missing_one<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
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
    let is_value = is(parent, Kind::Arguments)
        || is(parent, Kind::Return)
        || parent.kind() == "expression_list"
        || parent.child_by_field_name("value") == Some(node) && parent.kind() == "keyword_argument"
        || binding(parent).is_some_and(|(_, value)| value.map(unwrapped) == Some(node));
    let kind = match parent.kind() {
        _ if is(parent, Kind::Range) => "one more or less at a bound",
        "slice_expression" if parent.child_by_field_name("operand") != Some(node) => "one more or less at a bound",
        _ if index(parent).is_some_and(|(_, position)| position == node) => "one more or less at a bound",
        _ if matches!(parent.parent().and_then(called), Some("range" | "slice" | "substring")) => {
            "one more or less at a bound"
        }
        _ if matches!(around, Some("<" | "<=" | ">" | ">=" | "==" | "!=" | "===" | "*" | "%")) => {
            "one more or less beside an operator"
        }
        _ if is_value && (operation.is_some() || is_length) => "one more or less elsewhere",
        _ => return,
    };
    for step in [" + 1", " - 1"] {
        let text = format!("{}{step}", site.text(node));
        let text = if matches!(around, Some("*" | "%")) { format!("({text})") } else { text };
        site.replace(node, text, OffByOne, kind);
    }
}

fn rounding<'a>(site: &mut EditSite<'a>, node: Node<'a>, operation: &Binary<'a>) {
    let (amount, unit) = (site.text(operation.left), site.text(operation.right));
    match (operation.operator.kind(), site.language) {
        ("//", _) | ("/", Language::Go | Language::Rust) => {
            let rest = unit.parse::<i64>().map_or_else(|_| format!("{unit} - 1"), |unit| (unit - 1).to_string());
            let amount = site.text(unwrapped(operation.left));
            site.replace(operation.left, format!("({amount} + {rest})"), Rounding, "rounding");
        }
        ("/", _) if site.is_script() => {
            for name in ["floor", "ceil"] {
                site.replace(node, format!("Math.{name}({amount} / {unit})"), Rounding, "rounding");
            }
        }
        _ => {}
    }
}

/// `a + b / c` for `(a + b) / c`, and `a or b and c` for `(a or b) and c`.
fn brackets<'a>(site: &mut EditSite<'a>, node: Node<'a>, outer: &Binary<'a>) {
    let binds_tighter = |inner: &Binary<'a>| match outer.operator.kind() {
        "+" | "-" => matches!(inner.operator.kind(), "*" | "/" | "//" | "%"),
        "or" | "||" => matches!(inner.operator.kind(), "and" | "&&"),
        _ => false,
    };
    let mut enclose = |start: usize, end: usize| {
        site.offer(start..end, format!("({})", &site.source[start..end]), Operator, "brackets");
    };
    if let Some(inner) = binary(outer.right).filter(binds_tighter) {
        enclose(node.start_byte(), inner.left.end_byte());
    }
    if let Some(inner) = binary(outer.left).filter(|it| binds_tighter(it) || it.operator.kind() == "-") {
        enclose(inner.right.start_byte(), node.end_byte());
    }
}
