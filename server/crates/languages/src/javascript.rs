//! JavaScript, and TypeScript with its two grammars.

use base::RelPath;
use base::display::quote;

use crate::description::{Description, Surroundings, WORDS_LIKE_C, Words};
use crate::kind::Kind::*;

pub const JAVASCRIPT: Description = Description {
    extensions: &["js", "jsx", "mjs", "cjs"],
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    kinds: &[
        (Function, "arrow_function function_expression generator_function_declaration method_definition"),
        (Class, "class_body class_declaration"),
        (Type, "function_signature interface_declaration method_signature type_alias_declaration"),
        (Annotation, "type_annotation"),
        (Block, "statement_block"),
        (Statement, "lexical_declaration"),
        (Binding, "augmented_assignment_expression for_in_statement variable_declarator"),
        (Branch, "switch_statement"),
        (Case, "switch_case"),
        (Loop, "for_in_statement"),
        (Catch, "catch_clause"),
        (Raise, "throw_statement"),
        (Step, "update_expression"),
        (Choice, "ternary_expression"),
        (Call, "new_expression"),
        (Spread, "spread_element"),
        (Member, "member_expression"),
        (Index, "subscript_expression"),
        (Tuple, "array_pattern"),
        (List, "array"),
        (Integer, "number"),
        (Text, "template_string"),
        (Nothing, "null"),
        (Receiver, "this"),
    ],
    is_typed: false,
    words: Words {
        is_zero: ["{} === 0", "{} !== 0"],
        is_empty: ["{}.length === 0", "{}.length > 0"],
        is_missing: ["{} == null", "{} != null"],
        ..WORDS_LIKE_C
    },
    assertions: r"expect|(\w+\.)?assert(\w*|\.\w+)",
    failure_reports: r"(assert|expect)\.fail",
    framework_imports: r#"^\S.*(from |require\()['"](vitest|@jest/globals|node:test|mocha|chai|sinon|@testing-library/[\w-]+)['"]"#,
    signs_of_testing: concat!(
        r"JEST_WORKER_ID|\bVITEST\w*|__vitest\w*|typeof (jest|vi|describe|expect)\b|NODE_TEST_CONTEXT",
        r"|(NODE_ENV|env\.MODE)\W{1,8}test",
    ),
    // A block can stand for one statement, and for the body of an arrow function.
    failure_before: |_, statement| Some((statement, "{ throw new Error(\"reached\"); }".to_owned())),
    formatter,
    cache_folders: &["node_modules"],
    build_markers: &[],
};

pub const TYPESCRIPT: Description = Description {
    extensions: &["ts", "mts", "cts"],
    grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
    ..JAVASCRIPT
};

pub const TSX: Description =
    Description { extensions: &["tsx"], grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(), ..JAVASCRIPT };

fn formatter(project: &Surroundings<'_>) -> Option<String> {
    if project.says("biome.json", "") || project.says("biome.jsonc", "") {
        return project.in_its_folder("biome format --stdin-file-path={}");
    }
    let is_settings = |file: &RelPath| {
        [".prettierrc", "prettier.config."].iter().any(|start| file.name().starts_with(start))
            && file.parent().is_some_and(|folder| project.file.is_within(&folder))
    };
    let is_used = project.says("package.json", "\"prettier\"") || project.files.iter().any(is_settings);
    // It reads its ignore file where it starts.
    is_used.then(|| format!("prettier --stdin-filepath {}", quote(&format!("./{}", project.file))))
}
