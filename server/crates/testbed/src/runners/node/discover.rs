//! Finds `test` and `it` calls, inside any number of `describe` calls.

use std::collections::HashSet;

use languages::syntax::{self, children, text};
use languages::{Kind, is};
use regex::regex;
use tree_sitter::{Node, Tree};

use super::SEPARATOR;
use crate::framework::Discovered;

const MODIFIERS: [&str; 12] = [
    "only",
    "skip",
    "todo",
    "each",
    "for",
    "concurrent",
    "sequential",
    "shuffle",
    "fails",
    "failing",
    "skipIf",
    "runIf",
];

/// A title with placeholders, such as `adds %i` or `${name}`, is kept as written.
pub fn tests(source: &str, tree: &Tree) -> Vec<Discovered> {
    let mut found = Vec::new();
    let mut suites: Vec<(usize, String)> = Vec::new();
    let mut test_end = 0;
    let extended = extended_tests(source);
    for call in syntax::descendants(tree.root_node()).filter(|node| node.kind() == "call_expression") {
        let Some((callee, title)) = read_call(call, source).filter(|_| call.start_byte() >= test_end) else { continue };
        suites.retain(|(end, _)| call.start_byte() < *end);
        let has_body =
            call.child_by_field_name("arguments").is_some_and(|it| children(it).into_iter().any(syntax::is_function));
        // One that another file has extended is known only by its name, and by being called as a test is.
        let looks_so = || {
            has_body && title.kind().ends_with("string") && regex!(r"^(test|it)[A-Z]|[a-z](Test|It)$").is_match(callee)
        };
        match if extended.contains(callee) || looks_so() { "test" } else { callee } {
            "describe" | "context" | "suite" | "fdescribe" | "xdescribe" => {
                suites.push((call.end_byte(), title_of(title, source)))
            }
            "test" | "it" | "specify" | "fit" | "xit" | "xtest" => {
                test_end = call.end_byte();
                let name: Vec<_> =
                    suites.iter().map(|(_, title)| title.clone()).chain([title_of(title, source)]).collect();
                let name_line = *syntax::lines(title).start();
                found.push(Discovered { name: name.join(SEPARATOR), lines: syntax::lines(call), name_line });
            }
            _ => {}
        }
    }
    found
}

/// Whether loading the file does no more than import, declare, and define tests with plain titles.
pub fn states_its_tests(source: &str, tree: &Tree) -> bool {
    let has_subtests = regex!(r"\w\.test\(\s*[^)]*,").is_match(source);
    !has_subtests && !tree.root_node().has_error() && only_states_tests(tree.root_node(), source)
}

fn only_states_tests(block: Node<'_>, source: &str) -> bool {
    let harmless = regex!(r"^(require|(before|after)(Each|All)?|(vi|jest)\.\w+)$");
    let mut pending = children(block);
    while let Some(node) = pending.pop() {
        if [Kind::Branch, Kind::Loop, Kind::Return].into_iter().any(|kind| is(node, kind)) {
            return false;
        } else if is(node, Kind::Call) {
            let callee = syntax::field_text(node, "function", source).unwrap_or_default();
            let arguments = node.child_by_field_name("arguments").map(children).unwrap_or_default();
            let has_title = arguments.first().is_some_and(|title| title.kind() == "string");
            let body = arguments.last().and_then(|last| last.child_by_field_name("body"));
            match (callee, body) {
                ("test" | "it", _) if has_title => {}
                ("describe" | "context" | "suite", Some(body)) if has_title => pending.push(body),
                _ if harmless.is_match(callee) => {}
                _ => return false,
            }
        } else if !syntax::is_function(node) {
            pending.extend(children(node));
        }
    }
    true
}

/// The names that `test.extend` has made, directly or through each other.
fn extended_tests(source: &str) -> HashSet<&str> {
    let imported = regex!(r"\b(?:test|it)\s+as\s+(\w+)").captures_iter(source);
    let mut names: HashSet<&str> = imported.filter_map(|found| Some(found.get(1)?.as_str())).collect();
    for found in regex!(r"\b(?:const|let|var)\s+(\w+)\s*(?::[^=\n]+)?=\s*(\w+)\s*\.extend\b").captures_iter(source) {
        let (_, [name, base]) = found.extract();
        if matches!(base, "test" | "it") || names.contains(base) {
            names.insert(name);
        }
    }
    names
}

/// The name at the head of a chain such as `test.concurrent.each(table)`, and the call's first argument.
fn read_call<'a, 't>(call: Node<'t>, source: &'a str) -> Option<(&'a str, Node<'t>)> {
    let (mut callee, mut is_suite) = (call.child_by_field_name("function")?, false);
    loop {
        callee = match callee.kind() {
            "identifier" => break,
            "call_expression" => callee.child_by_field_name("function")?,
            "member_expression" if syntax::field_text(callee, "property", source) == Some("describe") => {
                is_suite = true;
                callee.child_by_field_name("object")?
            }
            "member_expression" if MODIFIERS.contains(&syntax::field_text(callee, "property", source)?) => {
                callee.child_by_field_name("object")?
            }
            _ => return None,
        };
    }
    let is_table = call.parent().is_some_and(|parent| parent.child_by_field_name("function") == Some(call));
    let title = *children(call.child_by_field_name("arguments")?).first().filter(|_| !is_table)?;
    Some((if is_suite { "describe" } else { text(callee, source) }, title))
}

fn title_of(title: Node<'_>, source: &str) -> String {
    if !matches!(title.kind(), "string" | "template_string") {
        return format!("${{{}}}", text(title, source).replace(['{', '}'], ""));
    }
    let part = |node: Node<'_>| match (node.kind(), text(node, source)) {
        ("escape_sequence", escape) => {
            serde_json::from_str(&format!("\"{escape}\"")).unwrap_or_else(|_| escape[1..].to_owned())
        }
        (_, plain) => plain.to_owned(),
    };
    children(title).into_iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use languages::Language;

    #[test]
    fn titles_nest_and_keep_their_placeholders() {
        let source = "describe('Cart', () => {\n it.skip('it\\'s \\u00e9', () => { /a/.test('a'); test('inner') });\n\
            test.each([[1]])('adds %i', () => {});\n});\ntest(`for ${name}`, () => {});\ntest(title, run);";
        let found = super::tests(source, &Language::TypeScript.parse(source).unwrap());
        let names: Vec<_> = found.iter().map(|test| test.name.as_str()).collect();
        assert_eq!(names, ["Cart > it's é", "Cart > adds %i", "for ${name}", "${title}"]);
    }

    #[test]
    fn a_file_states_its_tests_unless_other_code_has_a_say_in_them() {
        let states = |source| super::states_its_tests(source, &Language::JavaScript.parse(source).unwrap());
        assert!(states(
            "const { f } = require('./f');\ndescribe('a', () => { beforeEach(g); it('b', () => { if (f()) g() }) });"
        ));
        for source in [
            "if (isOn) it('a', run);",
            "describe('a', () => { if (!isOn) return; it('b', run) });",
            "describe('a', () => sharedTests());",
            "CASES.forEach((name) => it(name, run));",
            "test.each(CASES)('a %s', run);",
            "test('a', async (t) => { await t.test('b', run) });",
        ] {
            assert!(!states(source), "{source}");
        }
    }

    #[test]
    fn a_test_function_may_have_a_name_of_its_own() {
        let source = "import { test as base } from 'vitest';\nconst withCart = base.extend<Cart>({});\n\
            const paid = withCart.extend({});\npaid.describe('a', () => { paid.skip('b', run) });\n\
            dbTest('c', async () => {});\nrunTest('data');\nlatest('no', () => {});";
        let found = super::tests(source, &Language::TypeScript.parse(source).unwrap());
        assert_eq!(found.iter().map(|test| test.name.as_str()).collect::<Vec<_>>(), ["a > b", "c"]);
    }
}
