//! What a guard may return.

use tree_sitter::Node;

use super::Site;
use crate::repair::shapes::{binary, function_of, is_comparison, is_integer, is_place, is_string, unary};
use crate::syntax::{Language, children, descendants, field_text, is_literal};

/// What the function may return early, each with its share of the odds.
pub fn fallbacks(site: &Site<'_>) -> Vec<(String, f64)> {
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
    let returned = returned_by(function);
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
    // A function that answers yes or no has no use for other kinds of nothing.
    let share = |fits: bool, otherwise: f64| {
        if fits {
            1.0
        } else if is_truth {
            otherwise / 3.0
        } else {
            otherwise
        }
    };
    // A function that always returns the same thing, or never nothing, will go on doing so.
    let is_constant = returned.iter().all(|it| is_place(*it) && site.text(*it) == site.text(returned[0]));
    let may_be_missing = (declared.is_empty() && !is_truth) || says(&["none", "optional", "null", "undefined", "any"]);
    let mut values = vec![
        (none.to_owned(), if may_be_missing { 0.7 } else { 0.1 }),
        (if declared == "float" { "0.0" } else { "0" }.to_owned(), share(is_number && !is_truth, 0.2)),
        (quotes.to_owned(), share(is_text && !is_truth, 0.2)),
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

pub fn returned_by(function: Node<'_>) -> Vec<Node<'_>> {
    descendants(function)
        .filter(|node| node.kind() == "return_statement" && function_of(*node) == Some(function))
        .filter_map(|node| children(node).first().copied())
        .collect()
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
