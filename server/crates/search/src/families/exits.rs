//! What a guard may return.

use languages::shapes::{binary, function_of, is_comparison, unary};
use languages::syntax::{children, descendants, field_text, is_literal};
use languages::{Kind, Language, is};
use tree_sitter::Node;

use super::EditSite;

/// What the function may return early. Each comes with whether its own text suggests it.
pub fn fallbacks(site: &EditSite<'_>) -> Vec<(String, bool)> {
    let Some(function) = site.function else { return Default::default() };
    let declared = ["result", "return_type"].into_iter().find_map(|field| function.child_by_field_name(field));
    if site.language.is_typed {
        let types = match declared {
            Some(list) if list.kind() == "parameter_list" => {
                children(list).into_iter().filter_map(|it| field_text(it, "type", site.source)).collect()
            }
            other => Vec::from_iter(other.map(|only| site.text(only))),
        };
        let zeros: Vec<_> = types.into_iter().map(|name| zero(site.language, name)).collect();
        return vec![(zeros.join(", "), true)];
    }
    let returned = returned_by(function);
    if returned.is_empty() {
        return vec![(String::new(), true)];
    }
    let declared = declared.map_or("", |it| site.text(it));
    let is_truth = declared.contains("bool")
        || returned.iter().any(|it| matches!(it.kind(), "true" | "false" | "not_operator"))
        || returned.iter().filter_map(|it| binary(*it)).any(|it| is_comparison(it.operator.kind()));
    let quotes = if site.source.matches('\'').count() > site.source.matches('"').count() { "''" } else { "\"\"" };
    let zero = if declared == "float" { "0.0" } else { "0" };
    let holds = |kinds: &[&str]| returned.iter().any(|value| descendants(*value).any(|it| kinds.contains(&it.kind())));
    let says = |words: &[&str]| words.iter().any(|word| declared.to_lowercase().contains(word));
    let [none, no, yes] = if site.is_python() { ["None", "False", "True"] } else { ["null", "false", "true"] };
    let mut values = match is_truth {
        true => vec![(no, true), (yes, true)],
        false => vec![
            (zero, says(&["int", "float", "number"]) || holds(&["integer", "number", "/", "//", "*"])),
            (none, declared.is_empty() || says(&["none", "optional", "null"])),
            (quotes, says(&["str"]) || holds(&["string"])),
            ("[]", says(&["list", "[]"]) || holds(&["list", "array", "list_comprehension"])),
            ("{}", says(&["dict"]) || holds(&["dictionary"])),
        ],
    };
    let is_simple = |it: &&Node<'_>| it.kind() == "identifier" || is_literal(**it) || unary(**it).is_some();
    values.extend(returned.iter().filter(is_simple).map(|value| (site.text(*value), false)));
    let parameters = site.variables.iter().filter(|it| it.is_parameter && !matches!(it.name, "self" | "cls"));
    values.extend(parameters.take(3).map(|it| (it.name, it.reads == 0 || it.name.contains("default"))));
    values.into_iter().map(|(value, fits)| (value.to_owned(), fits)).collect()
}

pub fn returned_by(function: Node<'_>) -> Vec<Node<'_>> {
    descendants(function)
        .filter(|node| is(node, Kind::Return) && function_of(*node) == Some(function))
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
