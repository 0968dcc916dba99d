//! Operators, boundaries, negations, the order of values, and empty against missing.

use tree_sitter::Node;

use super::Site;
use super::fit::exchange_favour;
use crate::repair::edit::Family::{self, Boundary, Constant, Falsy, Negation, Operator, Order, Rounding};
use crate::repair::shapes::{
    Binary, binary, binding, call, is_comparison, is_condition, is_logical, is_place, is_string, is_tight, parts,
    unary, unwrapped,
};
use crate::syntax::{Language, children, is_literal};

/// What each token is written for, and how often.
fn alternatives(token: &str) -> &'static [(&'static str, Family, f64)] {
    match token {
        "<" => &[("<=", Boundary, 1.5), (">", Operator, 0.5), (">=", Negation, 0.25), ("!=", Operator, 0.05)],
        "<=" => &[("<", Boundary, 1.5), (">=", Operator, 0.5), (">", Negation, 0.25), ("==", Operator, 0.1)],
        ">" => &[(">=", Boundary, 1.5), ("<", Operator, 0.5), ("<=", Negation, 0.25), ("!=", Operator, 0.05)],
        ">=" => &[(">", Boundary, 1.5), ("<=", Operator, 0.5), ("<", Negation, 0.25), ("==", Operator, 0.1)],
        "==" => &[("!=", Negation, 0.7), (">=", Operator, 0.08), ("<=", Operator, 0.08)],
        "!=" => &[("==", Negation, 0.7), (">", Operator, 0.05), ("<", Operator, 0.05)],
        "===" => &[("!==", Negation, 0.7), (">=", Operator, 0.08), ("<=", Operator, 0.08)],
        "!==" => &[("===", Negation, 0.7), (">", Operator, 0.05), ("<", Operator, 0.05)],
        "is" => &[("is not", Negation, 0.7), ("==", Operator, 0.1)],
        "is not" => &[("is", Negation, 0.7), ("!=", Operator, 0.1)],
        "in" => &[("not in", Negation, 0.7)],
        "not in" => &[("in", Negation, 0.7)],
        "and" => &[("or", Operator, 0.8)],
        "or" => &[("and", Operator, 0.8)],
        "&&" => &[("||", Operator, 0.8)],
        "||" => &[("&&", Operator, 0.8), ("??", Falsy, 0.5)],
        "??" => &[("||", Falsy, 0.4)],
        "+" => &[("-", Operator, 0.8), ("*", Operator, 0.15)],
        "-" => &[("+", Operator, 0.8), ("*", Operator, 0.05), ("/", Operator, 0.05)],
        "*" => &[("/", Operator, 0.4), ("+", Operator, 0.3), ("//", Operator, 0.15), ("**", Operator, 0.1)],
        "/" => &[("//", Rounding, 1.2), ("*", Operator, 0.4), ("%", Operator, 0.15), ("-", Operator, 0.05)],
        "//" => &[("/", Rounding, 1.2), ("%", Operator, 0.3), ("*", Operator, 0.2)],
        "%" => &[("//", Operator, 0.3), ("/", Operator, 0.2)],
        "**" => &[("*", Operator, 0.3)],
        "&" => &[("|", Operator, 0.6)],
        "|" => &[("&", Operator, 0.6), ("^", Operator, 0.1)],
        "^" => &[("|", Operator, 0.2), ("&", Operator, 0.2), ("**", Operator, 0.3)],
        "<<" => &[(">>", Operator, 0.6)],
        ">>" => &[("<<", Operator, 0.6)],
        "+=" => &[("-=", Operator, 0.7), ("=", Operator, 0.25), ("*=", Operator, 0.1)],
        "-=" => &[("+=", Operator, 0.7), ("=", Operator, 0.1)],
        "*=" => &[("+=", Operator, 0.3), ("/=", Operator, 0.3)],
        "/=" => &[("//=", Rounding, 0.5), ("*=", Operator, 0.3)],
        "//=" => &[("/=", Rounding, 0.5)],
        "|=" => &[("&=", Operator, 0.5)],
        "&=" => &[("|=", Operator, 0.5)],
        "++" => &[("--", Operator, 0.5)],
        "--" => &[("++", Operator, 0.5)],
        ".." => &[("..=", Boundary, 1.5)],
        "..=" => &[("..", Boundary, 1.5)],
        "break" => &[("continue", Operator, 0.6)],
        "continue" => &[("break", Operator, 0.6)],
        _ => &[],
    }
}

pub fn propose<'a>(site: &mut Site<'a>, node: Node<'a>) {
    tokens(site, node);
    negations(site, node);
    order(site, node);
    if !site.is_typed() {
        falsy(site, node);
    }
    let flipped = match site.text(node) {
        _ if !matches!(node.kind(), "true" | "false" | "boolean_literal") => return,
        "True" => "False",
        "False" => "True",
        "true" => "false",
        _ => "true",
    };
    site.replace(node, flipped, Constant, 0.45);
}

fn tokens<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let kind = node.kind();
    let has_operators = kind.ends_with("_operator") || kind.contains("assignment") || kind.starts_with("binary");
    let has_one = matches!(
        kind,
        "update_expression"
            | "inc_statement"
            | "dec_statement"
            | "range_expression"
            | "break_statement"
            | "continue_statement"
            | "break_expression"
            | "continue_expression"
    );
    if kind == "unary_operator" || !(has_operators || has_one) {
        return;
    }
    let all = parts(node);
    let on_text = all.iter().any(|operand| is_string(*operand));
    for token in all.into_iter().filter(|token| !token.is_named()) {
        for &(other, family, odds) in alternatives(token.kind()) {
            let exists = match other {
                "//" | "//=" => site.is_python(),
                "**" => !site.is_typed(),
                "??" => site.is_script(),
                _ => true,
            };
            if exists && !(on_text && matches!(token.kind(), "+" | "%" | "*")) {
                site.replace(token, other, family, odds);
            }
        }
        match (token.kind(), binding(node)) {
            ("==" | "!=", _) if site.is_script() => site.replace(token, format!("{}=", token.kind()), Operator, 0.4),
            ("=", Some((target, Some(_)))) if has_earlier_value(site, target) => {
                site.replace(token, "+=", Operator, 0.4);
                site.replace(token, "-=", Operator, 0.12);
            }
            _ => {}
        }
    }
}

fn has_earlier_value<'a>(site: &Site<'a>, target: Node<'a>) -> bool {
    match site.variable(site.text(target)) {
        Some(variable) => variable.since <= target.start_byte(),
        None => is_place(unwrapped(target)),
    }
}

fn negations<'a>(site: &mut Site<'a>, node: Node<'a>) {
    if let Some((operator, operand)) = unary(node) {
        let (family, odds) = if operator == "-" { (Operator, 0.3) } else { (Negation, 0.7) };
        return site.replace(node, site.text(operand), family, odds);
    }
    let is_negated = node.parent().and_then(unary).is_some();
    let is_answer = node.parent().is_some_and(|parent| parent.kind() == "return_statement");
    if is_negated || is_literal(node) || node.kind() == "parenthesized_expression" {
        return;
    }
    if is_tight(node) && is_condition(node) {
        site.replace(node, format!("{}{}", site.not(), site.text(node)), Negation, 0.6);
    } else if is_tight(node) && is_answer && !site.is_typed() {
        site.replace(node, format!("{}{}", site.not(), site.text(node)), Negation, 0.05);
        site.replace(node, format!("-{}", site.text(node)), Operator, 0.03);
    } else if binary(node).is_some_and(|it| is_logical(it.operator.kind())) && is_condition(node) {
        site.replace(node, format!("{}({})", site.not(), site.text(node)), Negation, 0.15);
    }
}

fn order<'a>(site: &mut Site<'a>, node: Node<'a>) {
    if let Some(Binary { left, operator, right }) = binary(node) {
        let odds = match operator.kind() {
            "-" | "/" | "//" | "%" | "**" | "<<" | ">>" => 0.3,
            "+" | "or" | "in" | "not in" | "??" if !site.is_typed() && !is_condition(node) => 0.12,
            "and" | "&&" => 0.05,
            _ => return,
        };
        if binary(left).is_none() && binary(right).is_none() {
            site.exchange(left, right, Order, odds);
        }
        return;
    }
    let mut items = children(node);
    let odds = match node.kind() {
        "argument_list" | "arguments" if node.parent().and_then(call).is_some() => 0.7,
        "expression_list" | "pattern_list" | "tuple" | "tuple_expression" | "tuple_pattern" | "array_pattern" => 0.4,
        "slice" => 0.1,
        "conditional_expression" | "ternary_expression" if items.len() == 3 => {
            items.remove(usize::from(site.is_python()));
            0.4
        }
        _ => return,
    };
    items.retain(|item| !item.kind().contains("splat") && item.kind() != "spread_element");
    items.truncate(6);
    let value = |item: Node<'a>| item.child_by_field_name("value").filter(|_| item.kind() == "keyword_argument");
    for (place, &first) in items.iter().enumerate() {
        for (gap, &second) in items[place + 1..].iter().enumerate() {
            match (value(first), value(second)) {
                (None, None) => {
                    let favour = exchange_favour(site, node, [first, second]);
                    site.exchange(first, second, Order, favour * odds / (1 + 2 * gap) as f64);
                }
                (Some(first), Some(second)) => site.exchange(first, second, Order, 0.2 / (1 + 2 * gap) as f64),
                _ => {}
            }
        }
    }
}

fn falsy<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let (missing, present) =
        if site.language == Language::Python { ("is None", "is not None") } else { ("== null", "!= null") };
    let is_negated = node.parent().and_then(unary).is_some();
    if let Some(("not" | "!", operand)) = unary(node).filter(|(_, operand)| is_tight(*operand)) {
        let odds = if is_place(operand) { 0.8 } else { 0.1 };
        site.replace(node, format!("{} {missing}", site.text(operand)), Falsy, odds);
    } else if (is_place(node) || call(node).is_some()) && !is_negated && is_condition(node) {
        site.replace(node, format!("{} {present}", site.text(node)), Falsy, if is_place(node) { 0.8 } else { 0.1 });
    } else if let Some(Binary { left, operator, right }) = binary(node) {
        let (subject, operator) = (site.tight(left), operator.kind());
        if is_comparison(operator) && matches!(site.text(right), "None" | "null" | "undefined") {
            let not = if matches!(operator, "is" | "==" | "===") { site.not() } else { "" };
            site.replace(node, format!("{not}{subject}"), Falsy, 0.3);
        } else if operator == "or" && is_place(left) && !is_condition(node) {
            let kept = format!("{subject} if {subject} is not None else {}", site.text(right));
            let stands_alone = node.parent().and_then(binary).is_none();
            site.replace(node, if stands_alone { kept } else { format!("({kept})") }, Falsy, 0.5);
        }
    }
}
