//! Go.

use crate::description::{Description, WORDS_LIKE_C, Words};
use crate::kind::Kind::*;

pub const GO: Description = Description {
    extensions: &["go"],
    grammar: || tree_sitter_go::LANGUAGE.into(),
    kinds: &[
        (Function, "func_literal method_declaration"),
        (Type, "type_alias type_spec"),
        (Import, "import_declaration"),
        (Block, "statement_list"),
        (Statement, "short_var_declaration"),
        (Binding, "assignment_statement const_spec range_clause short_var_declaration var_spec"),
        (Branch, "expression_switch_statement select_statement type_switch_statement"),
        (Case, "expression_case"),
        (Step, "dec_statement inc_statement"),
        (Keyed, "keyed_element"),
        (Member, "selector_expression"),
        (Literal, "rune_literal"),
        (Integer, "int_literal"),
        (Text, "interpreted_string_literal"),
    ],
    is_typed: true,
    words: Words { is_empty: ["len({}) == 0", "len({}) > 0"], is_missing: ["{} == nil", "{} != nil"], ..WORDS_LIKE_C },
    assertions: r"(\w+\.)?(assert|require)\.\w+",
    failure_reports: r"[a-z]{1,2}\.((Error|Fatal)f?|Fail(Now)?)",
    framework_imports: r#"^(import |\t)(\w+ )?"(testing|github\.com/stretchr/testify/\w+)"\r?$"#,
    signs_of_testing: r#"testing\.Testing|flag\.Lookup\("test\.|"\.test"|runtime\.Caller"#,
    failure_before: |_, it| Some((it.start..it.start, "if true { panic(\"reached\") }; ".to_owned())),
    formatter: |project| project.in_its_folder("gofmt"),
    cache_folders: &[],
    build_markers: &[],
};
