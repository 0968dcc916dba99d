//! Rust.

use base::display::pattern;

use crate::description::{Description, Surroundings, WORDS_LIKE_C, Words};
use crate::kind::Kind::*;

pub const RUST: Description = Description {
    extensions: &["rs"],
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    kinds: &[
        (Function, "function_item"),
        (Class, "impl_item"),
        (Type, "enum_item function_signature_item struct_item trait_item type_item"),
        (Import, "use_declaration"),
        (Annotation, "attribute_item"),
        (Statement, "let_declaration"),
        (Binding, "compound_assignment_expr const_item for_expression let_condition let_declaration"),
        (Branch, "if_expression match_expression"),
        (Case, "match_pattern"),
        (Loop, "for_expression loop_expression while_expression"),
        (Return, "return_expression"),
        (Jump, "break_expression continue_expression"),
        (Keyed, "field_initializer"),
        (Member, "field_expression"),
        (Range, "range_expression"),
        (Tuple, "tuple_expression"),
        (Literal, "char_literal"),
        (Integer, "integer_literal"),
        (Text, "string_literal"),
        (Truth, "boolean_literal"),
        (Receiver, "self"),
    ],
    is_typed: true,
    words: Words { is_empty: ["{}.is_empty()", "!{}.is_empty()"], ..WORDS_LIKE_C },
    assertions: r"assert\w*",
    failure_reports: "",
    framework_imports: "",
    signs_of_testing: r"cfg!\(\s*(not\()?test|cfg\(\s*not\(\s*test|RUST_TEST_\w+",
    failure_before: |_, it| Some((it.start..it.start, "assert!(false, \"reached\"); ".to_owned())),
    formatter,
    cache_folders: &[],
    build_markers: &[".rustc_info.json"],
};

fn formatter(project: &Surroundings<'_>) -> Option<String> {
    let (stated, manifests) = (pattern(r#"(?m)^edition *= *"(\d+)""#), project.texts("Cargo.toml"));
    let edition = manifests.iter().find_map(|text| Some(stated.captures(text)?.get(1)?.as_str()));
    project.in_its_folder(&format!("rustfmt --edition {}", edition.unwrap_or("2015")))
}
