//! Python.

use std::ops::Range;

use crate::description::{Description, Surroundings, WORDS_LIKE_C, Words};
use crate::kind::Kind::*;

pub const PYTHON: Description = Description {
    extensions: &["py"],
    grammar: || tree_sitter_python::LANGUAGE.into(),
    kinds: &[
        (Function, "function_definition"),
        (Class, "class_definition"),
        (Import, "future_import_statement import_from_statement"),
        (Annotation, "type"),
        (Idle, "global_statement nonlocal_statement pass_statement"),
        (Binding, "as_pattern assignment augmented_assignment for_in_clause named_expression"),
        (Branch, "match_statement"),
        (Case, "case_pattern"),
        (Catch, "except_clause"),
        (Raise, "raise_statement"),
        (Assert, "assert_statement"),
        (Binary, "binary_operator boolean_operator comparison_operator"),
        (Unary, "not_operator unary_operator"),
        (Choice, "conditional_expression"),
        (Call, "call"),
        (Keyed, "keyword_argument"),
        (
            Spread,
            "dictionary_splat dictionary_splat_pattern list_splat list_splat_pattern \
            parenthesized_list_splat splat_pattern splat_type",
        ),
        (Index, "subscript"),
        (Range, "slice"),
        (Await, "await"),
        (Yield, "yield"),
        (Tuple, "pattern_list tuple"),
        (List, "list"),
        (Literal, "float"),
        (Integer, "integer"),
        (Nothing, "none"),
    ],
    is_typed: false,
    words: Words {
        not: "not ",
        and: "and",
        or: "or",
        truths: ["False", "True"],
        is_empty: ["not {}", "{}"],
        is_missing: ["{} is None", "{} is not None"],
        ..WORDS_LIKE_C
    },
    assertions: r"(\w+\.)?(assert\w*|raises|warns)",
    failure_reports: r"(pytest|self)\.fail",
    framework_imports: r"^(import|from) (pytest|unittest|django\.test|hypothesis)( |\r?$)",
    signs_of_testing: r"PYTEST_\w+|\b_?pytest\b|\bunittest\b|inspect\.(stack|currentframe)|sys\._getframe|extract_stack",
    failure_before: |source, Range { start, .. }| {
        let indent = &source[source[..start].rfind('\n').map_or(0, |at| at + 1)..start];
        indent.trim().is_empty().then(|| (start..start, format!("raise AssertionError('reached')\n{indent}")))
    },
    formatter,
    cache_folders: &[BYTECODE, ".pytest_cache"],
    build_markers: &["pyvenv.cfg", "conda-meta"],
};

/// The folder beside a module that holds its compiled forms.
pub const BYTECODE: &str = "__pycache__";

fn formatter(project: &Surroundings<'_>) -> Option<String> {
    if project.says("pyproject.toml", "[tool.black") || project.says(".pre-commit-config.yaml", "id: black") {
        return project.in_its_folder("black --quiet --stdin-filename {} -");
    }
    let is_used = ["pyproject.toml", ".pre-commit-config.yaml"].iter().any(|file| project.says(file, "ruff"))
        || ["ruff.toml", ".ruff.toml"].iter().any(|file| project.says(file, ""));
    project.in_its_folder("ruff format --no-cache --force-exclude --stdin-filename {}").filter(|_| is_used)
}
