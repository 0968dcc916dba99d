//! One reading of the constructs that every grammar has under a different name.

use tree_sitter::Node;

use crate::kind::Kind;
use crate::language::is;
use crate::syntax::{ancestors, children, is_function, is_literal};

pub struct Binary<'a> {
    pub left: Node<'a>,
    pub operator: Node<'a>,
    pub right: Node<'a>,
}

pub fn binary(node: Node<'_>) -> Option<Binary<'_>> {
    let is_binary = is(node, Kind::Binary);
    match parts(node)[..] {
        [left, operator, right] if is_binary => Some(Binary { left, operator, right }),
        _ => None,
    }
}

/// Every child but comments, punctuation included.
pub fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

/// The operator and operand of `not x`, `!x` or `-x`.
pub fn unary(node: Node<'_>) -> Option<(&'static str, Node<'_>)> {
    if !is(node, Kind::Unary) {
        return None;
    }
    match parts(node)[..] {
        [operator, operand] => Some((["not", "!", "-"].into_iter().find(|known| *known == operator.kind())?, operand)),
        _ => None,
    }
}

/// What is called, and the list of arguments.
pub fn call(node: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    let callee = || node.child_by_field_name("function").or_else(|| node.child_by_field_name("constructor"));
    Some((is(node, Kind::Call).then(callee)??, node.child_by_field_name("arguments")?))
}

pub fn is_callee(node: Node<'_>) -> bool {
    node.parent().and_then(call).is_some_and(|(callee, _)| callee == node)
}

/// The name at the end of `f` or `a.b.f`.
pub fn last_name(node: Node<'_>) -> Node<'_> {
    member(node).map_or(node, |(_, name)| name)
}

/// The two sides of `owner.name`.
pub fn member(node: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    is(node, Kind::Member).then(|| ends(node))?
}

/// The two sides of `owner[index]`.
pub fn index(node: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    is(node, Kind::Index).then(|| ends(node))?
}

fn ends(node: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    let named = children(node);
    Some((*named.first()?, *named.last()?))
}

/// The target and the value of an assignment, a declaration, or the head of a loop over a collection.
pub fn binding(node: Node<'_>) -> Option<(Node<'_>, Option<Node<'_>>)> {
    let fields = [("left", "right"), ("pattern", "value"), ("name", "value"), ("alias", "value")];
    let sides = |(target, value)| Some((node.child_by_field_name(target)?, node.child_by_field_name(value)));
    is(node, Kind::Binding).then(|| fields.into_iter().find_map(sides))?
}

pub fn is_block(node: Node<'_>) -> bool {
    is(node, Kind::Block)
}

pub fn is_loop(node: Node<'_>) -> bool {
    is(node, Kind::Loop)
}

/// A statement after which nothing in its block runs.
pub fn is_exit(node: Node<'_>) -> bool {
    [Kind::Return, Kind::Raise, Kind::Jump].into_iter().any(|kind| is(node, kind))
}

pub fn is_statement(node: Node<'_>) -> bool {
    node.is_named() && !node.is_extra() && !is_block(node) && node.parent().is_some_and(is_block)
}

/// The statement inside a function that holds `node`.
pub fn statement_of(node: Node<'_>) -> Option<Node<'_>> {
    std::iter::once(node).chain(ancestors(node)).find(|around| is_statement(*around))
}

pub fn statements(block: Node<'_>) -> Vec<Node<'_>> {
    match children(block)[..] {
        [list] if is_block(list) => children(list),
        ref all => all.to_vec(),
    }
}

/// A statement's own expression, or a list's only item.
pub fn unwrapped(node: Node<'_>) -> Node<'_> {
    match (node.kind(), &children(node)[..]) {
        ("expression_statement" | "expression_list" | "parenthesized_expression", [only]) => *only,
        _ => node,
    }
}

pub fn function_of(node: Node<'_>) -> Option<Node<'_>> {
    ancestors(node).find(|around| is_function(*around))
}

/// Whether only the truth of `node` matters where it stands.
pub fn is_condition(node: Node<'_>) -> bool {
    let Some(parent) = node.parent() else { return false };
    match parent.kind() {
        "parenthesized_expression" => is_condition(parent),
        "conditional_expression" => children(parent).get(1) == Some(&node),
        "if_clause" => true,
        _ if is(parent, Kind::Assert) => parent.named_child(0) == Some(node),
        _ if unary(parent).is_some_and(|(operator, _)| operator != "-") => true,
        _ if binary(parent).is_some_and(|it| is_logical(it.operator.kind())) => node.is_named() && is_condition(parent),
        _ => parent.child_by_field_name("condition") == Some(node),
    }
}

pub fn is_logical(operator: &str) -> bool {
    matches!(operator, "and" | "or" | "&&" | "||")
}

pub fn is_comparison(operator: &str) -> bool {
    matches!(operator, "<" | "<=" | ">" | ">=" | "==" | "!=" | "===" | "!==" | "is" | "is not" | "in" | "not in")
}

pub fn is_integer(node: Node<'_>) -> bool {
    is(node, Kind::Integer)
}

pub fn is_string(node: Node<'_>) -> bool {
    is(node, Kind::Text)
}

/// A variable, or a path of fields and indexes from one.
pub fn is_place(node: Node<'_>) -> bool {
    node.kind() == "identifier"
        || is(node, Kind::Receiver)
        || member(node).or_else(|| index(node)).is_some_and(|(owner, _)| is_place(owner))
}

/// Whether `node` needs no brackets, whatever operator is put beside it.
pub fn is_tight(node: Node<'_>) -> bool {
    is_literal(node)
        || matches!(node.kind(), "identifier" | "parenthesized_expression")
        || call(node).or_else(|| member(node)).or_else(|| index(node)).is_some()
}

pub fn parameters(function: Node<'_>) -> Vec<Node<'_>> {
    let lists =
        ["receiver", "parameters", "parameter"].into_iter().filter_map(|name| function.child_by_field_name(name));
    let each = lists.flat_map(|list| if list.kind() == "identifier" { vec![list] } else { children(list) });
    each.flat_map(|parameter| match parameter.kind() {
        "identifier" => vec![parameter],
        "parameter_declaration" => children(parameter),
        _ => children(parameter).into_iter().filter(|part| part.kind() != "mutable_specifier").take(1).collect(),
    })
    .filter(|name| name.kind() == "identifier")
    .collect()
}

/// Whether an identifier stands for a variable's value, and is not a label, a field or a definition.
pub fn is_read(node: Node<'_>) -> bool {
    let Some(parent) = node.parent().filter(|_| node.kind() == "identifier") else { return false };
    let is_list = |list: &Node<'_>| list.kind().contains("pattern") || list.kind() == "expression_list";
    let whole = ancestors(node).take_while(is_list).last().unwrap_or(node);
    !(member(parent).is_some_and(|(_, name)| name == node)
        || parent.child_by_field_name("name") == Some(node)
        || (parent.kind().contains("parameter") && parent.child_by_field_name("value") != Some(node))
        || matches!(parent.kind(), "dotted_name" | "aliased_import" | "scoped_identifier" | "macro_invocation")
        || whole.parent().and_then(binding).is_some_and(|(target, _)| target == whole))
}
