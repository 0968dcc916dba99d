//! Operators, boundaries, negations, the order of values, and empty against missing.

use languages::shapes::{
    Binary, binary, binding, call, is_comparison, is_condition, is_place, is_string, parameters, parts, statement_of,
    unary, unwrapped,
};
use languages::syntax::{children, field_text};
use languages::{Kind, is};
use regex::regex;
use tree_sitter::Node;

use super::EditSite;
use super::fit::gain_by_exchange;
use crate::edit::Family::{self, Boundary, Constant, Falsy, Negation, Operator, Rounding};

/// Operators that are written for each other.
const BOUNDARIES: &str = "< <=, > >=, .. ..=";
const NEGATIONS: &str = "== !=, === !==, is is_not, in not_in";
const OPPOSITES: &str = "and or, && ||, + -, += -=, & |, << >>, ++ --";
const ROUNDINGS: &str = "/ //, /= //=";
const REVERSALS: &str = "< >, <= >=, < >=, > <=, * /, + *, break continue";

fn alternatives(token: &str) -> impl Iterator<Item = (String, Family, &'static str)> {
    let tables = [
        (BOUNDARIES, Boundary, "boundary"),
        (NEGATIONS, Negation, "negated comparison"),
        (OPPOSITES, Operator, "opposite operator"),
        (ROUNDINGS, Rounding, "rounding"),
        (REVERSALS, Operator, "reversed operator"),
        ("|| ??", Falsy, "missing for empty"),
    ];
    tables.into_iter().flat_map(move |(table, family, kind)| {
        let pairs = table.split(", ").filter_map(|pair| pair.split_once(' ')).flat_map(|(a, b)| [(a, b), (b, a)]);
        let others = pairs.filter(move |(one, _)| one.replace('_', " ") == token);
        others.map(move |(_, other)| (other.replace('_', " "), family, kind))
    })
}

pub fn propose<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    tokens(site, node);
    negations(site, node);
    order(site, node);
    if !site.language.is_typed {
        falsy(site, node);
    }
    if is(node, Kind::Truth) {
        let [no, yes] = site.language.words.truths;
        site.replace(node, if site.text(node) == yes { no } else { yes }, Constant, "other truth value");
    }
}

fn tokens<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    let kind = node.kind();
    let has_operators = kind.ends_with("_operator") || kind.contains("assignment") || kind.starts_with("binary");
    let has_one = is(node, Kind::Step) || is(node, Kind::Jump) || is(node, Kind::Range);
    if kind == "unary_operator" || !(has_operators || has_one) {
        return;
    }
    let all = parts(node);
    let on_text = all.iter().any(|operand| is_string(*operand));
    for token in all.into_iter().filter(|token| !token.is_named()) {
        for (other, family, kind) in alternatives(token.kind()) {
            let exists = match &*other {
                "//" | "//=" => site.is_python(),
                "??" => site.is_script(),
                _ => true,
            };
            if exists && !(on_text && matches!(token.kind(), "+" | "%" | "*")) {
                site.replace(token, other, family, kind);
            }
        }
        match (token.kind(), binding(node)) {
            ("==" | "!=", _) if site.is_script() => {
                site.replace(token, format!("{}=", token.kind()), Operator, "reversed operator");
            }
            ("=", Some((target, Some(_)))) if has_earlier_value(site, target) => {
                site.replace(token, "+=", Operator, "adds to the earlier value");
            }
            _ => {}
        }
    }
}

fn has_earlier_value<'a>(site: &EditSite<'a>, target: Node<'a>) -> bool {
    match site.variable(site.text(target)) {
        Some(variable) => variable.since <= target.start_byte(),
        None => is_place(unwrapped(target)),
    }
}

fn negations<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    // The brackets of JavaScript's `if` belong to the statement.
    let is_group =
        node.kind() == "parenthesized_expression" && (!site.is_script() || node.parent().and_then(binary).is_some());
    let is_operand = is_place(node) || call(node).is_some() || is_group;
    if let Some(("not" | "!", operand)) = unary(node) {
        site.replace(node, site.text(operand), Negation, "not removed");
    } else if is_operand && is_truth_value(site, node) && node.parent().and_then(unary).is_none() {
        site.replace(node, format!("{}{}", site.language.words.not, site.text(node)), Negation, "not added");
    }
}

/// Outside a condition, `a or b` mostly picks a value, unless one side is a comparison.
fn is_truth_value<'a>(site: &EditSite<'a>, node: Node<'a>) -> bool {
    let compares = |side: Node<'_>| binary(side).is_some_and(|it| is_comparison(it.operator.kind()));
    is_condition(node)
        || is_yes_or_no_answer(site, node)
        || node.parent().and_then(binary).is_some_and(|it| match it.operator.kind() {
            "and" | "&&" => true,
            "or" | "||" => compares(it.left) || compares(it.right),
            _ => false,
        })
}

/// Whether `node` is returned by a function whose name or type promises a truth value.
fn is_yes_or_no_answer<'a>(site: &EditSite<'a>, node: Node<'a>) -> bool {
    let question = regex!("^_*([Ii]s|[Hh]as|[Cc]an)[_A-Z]");
    let field = |name| site.function.and_then(|it| field_text(it, name, site.source)).unwrap_or_default();
    let is_declared = |name| matches!(field(name).trim_start_matches([':', ' ']), "bool" | "boolean");
    let is_returned = statement_of(node).is_some_and(|statement| {
        is(statement, Kind::Return) && children(statement).into_iter().map(unwrapped).eq([node])
    });
    is_returned && (question.is_match(field("name")) || is_declared("return_type") || is_declared("result"))
}

fn order<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    if let Some(Binary { left, operator, right }) = binary(node) {
        let is_ordered = matches!(operator.kind(), "-" | "/" | "//" | "%" | "**" | "<<" | ">>" | "in" | "not in");
        if is_ordered && binary(left).is_none() && binary(right).is_none() {
            site.exchange(left, right, "exchanged operands");
        }
        return;
    }
    let mut items = children(node);
    let kind = match () {
        () if is(node, Kind::Arguments) && node.parent().and_then(call).is_some() => "exchanged arguments",
        () if is(node, Kind::Tuple) => "exchanged items",
        () if is(node, Kind::Choice) && items.len() == 3 => {
            items.remove(usize::from(site.is_python()));
            "exchanged items"
        }
        _ => return,
    };
    items.retain(|it| !is(*it, Kind::Spread) && !is(*it, Kind::Keyed));
    for pair in items.windows(2).take(6) {
        let gain = gain_by_exchange(site, node, [pair[0], pair[1]]);
        let place = |item| site.function.map(parameters)?.iter().position(|it| site.text(*it) == site.text(item));
        let order = place(pair[0]).zip(place(pair[1])).map_or(0, |(first, second)| first.cmp(&second) as i8);
        let edit = site.exchange(pair[0], pair[1], kind);
        edit.with("arguments suit their parameters", gain).with("parameters keep their order", order);
    }
}

fn falsy<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    let [missing, present] = site.language.words.is_missing;
    if let Some(("not" | "!", operand)) = unary(node).filter(|(_, operand)| is_place(*operand)) {
        site.replace(node, missing.replace("{}", site.text(operand)), Falsy, "missing for empty");
    } else if is_place(node)
        && node.parent().and_then(unary).is_none()
        && (is_condition(node) || is_yes_or_no_answer(site, node))
    {
        site.replace(node, present.replace("{}", site.text(node)), Falsy, "missing for empty");
    } else if let Some(Binary { left, operator, right }) = binary(node) {
        let (subject, operator) = (site.tight(left), operator.kind());
        if is_comparison(operator) && matches!(site.text(right), "None" | "null" | "undefined") {
            let not = if matches!(operator, "is" | "==" | "===") { site.language.words.not } else { "" };
            site.replace(node, format!("{not}{subject}"), Falsy, "empty for missing");
        } else if operator == "or" && is_place(left) && !is_condition(node) {
            let kept = format!("{subject} if {subject} is not None else {}", site.text(right));
            let stands_alone = node.parent().and_then(binary).is_none();
            site.replace(node, if stands_alone { kept } else { format!("({kept})") }, Falsy, "empty for missing");
        }
    }
}
