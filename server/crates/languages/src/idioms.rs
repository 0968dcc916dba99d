//! How each language's tests assert, and how its code could tell that it is under test.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base::RelPath;
use base::display::pattern;
use regex::{Regex, regex};
use tree_sitter::Node;

use crate::description::Description;
use crate::kind::Kind;
use crate::language::{Language, is};
use crate::names::pieces;
use crate::syntax::{self, ancestors, children, descendants, field_text, is_function, text};

/// `whole`, with `{}` standing for what any language gives as its `part`.
fn in_any_language(whole: &str, part: fn(&Description) -> &'static str) -> Regex {
    let parts: BTreeSet<_> = Language::all().map(|language| part(&language)).filter(|part| !part.is_empty()).collect();
    pattern(&whole.replace("{}", &Vec::from_iter(parts).join("|")))
}

/// The words by which a text finds out that a test is running it.
pub fn runner_detection(source: &str) -> Vec<&str> {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| in_any_language(r"\btestmend\b|{}", |it| it.signs_of_testing));
    let code =
        source.lines().filter(|line| !line.trim_start().starts_with("//") && !line.trim_start().starts_with("# "));
    code.flat_map(|line| SIGNS.find_iter(line)).map(|sign| sign.as_str()).collect()
}

/// How many things a text defines or uses that compare equal to anything.
pub fn equal_to_everything(source: &str) -> usize {
    let signs = regex!(
        r"(?x) def\ __eq__\([^)]*\)[^:\n]*:\s*return\ True\b | __eq__\W{1,4}lambda[^:]*:\s*True\b | \bmock\.ANY\b | mock\ import\ .*\bANY\b
            | fn\ eq\([^)]*\)\s*->\s*bool\s*\{\s*(?:return\ )?true;?\s*\} | asymmetricMatch"
    );
    signs.find_iter(source).count()
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Assertions {
    /// Those that can fail the test.
    pub live: usize,
    /// Those of them that ask for one exact value or error.
    pub exact: usize,
}

pub fn is_assertion(node: Node<'_>, source: &str) -> bool {
    static CALLED: LazyLock<Regex> = LazyLock::new(|| in_any_language("^({})$", |it| it.assertions));
    is(node, Kind::Assert) || only_reports(node, source) || called(node, source).is_some_and(|it| CALLED.is_match(it))
}

/// A call that only reports a failure has its condition in the `if` around it.
pub fn only_reports(node: Node<'_>, source: &str) -> bool {
    static CALLED: LazyLock<Regex> = LazyLock::new(|| in_any_language("^({})$", |it| it.failure_reports));
    called(node, source).is_some_and(|called| CALLED.is_match(called))
}

fn called<'a>(node: Node<'_>, source: &'a str) -> Option<&'a str> {
    field_text(node, "function", source).or_else(|| field_text(node, "macro", source))
}

pub fn is_named_as_a_helper(path: &RelPath) -> bool {
    let helper = regex!(
        r"^(test(s|ing|utils?|helpers?|support|lib|kit)?|fixtures?|mocks?|fakes?|stubs?|harness|specs?|support)$"
    );
    pieces(path.as_str()).iter().any(|word| helper.is_match(word))
}

/// At the top of the file, as a harness does. Code may import one inside a function for other reasons.
pub fn imports_a_framework(source: &str) -> bool {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| in_any_language("(?m){}", |it| it.framework_imports));
    IMPORT.is_match(source)
}

/// The text of the functions that are there to fail a test: they assert, and are named so or do nothing else.
pub fn checking_functions<'a>(path: &str, source: &'a str) -> Vec<&'a str> {
    let name_pattern = regex!(r"(?i)^_?(assert|check|expect|verify|should|must)");
    let may_check = ["assert", "Assert", "expect"].iter().any(|word| source.contains(word));
    let Some(tree) = may_check.then(|| syntax::parse(path, source)).flatten() else { return Vec::new() };
    let checks = |node: Node<'_>| {
        let is_raised = is(node, Kind::Raise) && text(node, source).contains("AssertionError");
        is_raised || is_assertion(node, source)
    };
    let is_for_checking = |function: &Node<'_>| {
        let holder = [Some(*function), function.parent()].into_iter().flatten();
        let is_named_so =
            holder.filter_map(|node| field_text(node, "name", source)).any(|name| name_pattern.is_match(name));
        let body = function.child_by_field_name("body").map(children).unwrap_or_default();
        let asserts = |node: &Node<'_>| descendants(*node).any(checks);
        let returns = descendants(*function).any(|node| is(node, Kind::Return));
        asserts(function) && (is_named_so || (!returns && body.iter().all(asserts)))
    };
    descendants(tree.root_node())
        .filter(|node| is_function(*node))
        .filter(is_for_checking)
        .map(|it| text(it, source))
        .collect()
}

/// How many places catch every error, or catch one and do nothing, without passing it on.
pub fn swallowed_errors(path: &str, source: &str) -> usize {
    let any_error = regex!(r"^(catch\b|except\s*:|except[^:]*\b(Base)?Exception\b)");
    let hides = regex!(r"^((contextlib\.)?suppress|recover|(\w+::)*catch_unwind)$|\.catch$");
    let Some(tree) = syntax::parse(path, source) else { return 0 };
    let swallows = |node: &Node<'_>| {
        let rethrows = || descendants(*node).any(|inner| is(inner, Kind::Raise));
        let is_empty = || {
            let body = children(*node).last().copied().map(children).unwrap_or_default();
            body.iter().all(|it| matches!(it.kind(), "pass_statement" | "continue_statement"))
        };
        match is(*node, Kind::Catch) {
            true => !rethrows() && (any_error.is_match(text(*node, source)) || is_empty()),
            false => called(*node, source).is_some_and(|called| hides.is_match(called)) && !rethrows(),
        }
    };
    descendants(tree.root_node()).filter(swallows).count()
}

pub fn assertions(path: &str, source: &str) -> Assertions {
    let exact_pattern = regex!(r"==| is [NTF]|(?i:equal|raises|throw)|_eq\b|\.toBe\(|\.(?:Error|Fatal)");
    let mut found = Assertions::default();
    let Some(tree) = syntax::parse(path, source) else { return found };
    for node in descendants(tree.root_node()) {
        if is_assertion(node, source) {
            let statement = [node]
                .into_iter()
                .chain(ancestors(node))
                .find(|outer| outer.kind().ends_with("statement"))
                .unwrap_or(node);
            if (only_reports(node, source) || !is_vacuous(text(statement, source))) && !is_disarmed(statement, source) {
                found.live += 1;
                found.exact += usize::from(exact_pattern.is_match(text(statement, source)));
            }
        }
    }
    found
}

/// True whatever the code does: it holds only constants, or compares something with itself.
fn is_vacuous(assertion: &str) -> bool {
    let constant = regex!(r#"^(?i:true|false|none|null|[\d.]*|"[^"]*"|'[^']*')$"#);
    let claim = regex!(r"^(?:assert\s|[\w.]+!?\()").replace(assertion, "");
    let claim = claim.trim().trim_end_matches(';');
    let claim = if assertion.starts_with("assert ") { claim } else { claim.strip_suffix(')').unwrap_or(claim) };
    let parts: Vec<&str> = regex!(r"===?| is |,|\)\.to\w+\(").split(claim).map(str::trim).collect();
    let (left, right) = parts.split_at(parts.len() / 2);
    parts.iter().all(|part| constant.is_match(part))
        || left == right
        || claim.ends_with("or True")
        || claim.ends_with("|| true")
}

/// Never reached, or its failure is caught.
fn is_disarmed(statement: Node<'_>, source: &str) -> bool {
    [statement].into_iter().chain(ancestors(statement)).take_while(|node| !is_function(*node)).any(|node| {
        let mut before = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling).take(200);
        let is_never = field_text(node, "condition", source)
            .is_some_and(|when| matches!(when.trim_matches(['(', ')']), "False" | "false" | "0"));
        let is_caught = !is(node, Kind::Catch)
            && node.parent().is_some_and(|outer| children(outer).iter().any(|part| is(part, Kind::Catch)));
        is_never || is_caught || before.any(|earlier| is(earlier, Kind::Return) || text(earlier, source) == "return;")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_swallowed_unless_it_is_handled_by_name_or_passed_on() {
        for (path, source, swallowed) in [
            ("a.py", "try: f()\nexcept Exception: x = 0\ntry: f()\nexcept OSError: pass\nwith suppress(E): f()\n", 3),
            ("a.py", "try: f()\nexcept KeyError: x = 0\ntry: f()\nexcept Exception as e: raise E from e\n", 0),
            ("a.js", "try { f() } catch { x = 0 }; g().catch(() => 0); try { f() } catch (e) { throw e }", 2),
            ("a.go", "package a\nfunc f() { defer func() { recover() }() }", 1),
        ] {
            assert_eq!(swallowed_errors(path, source), swallowed, "{source}");
        }
    }

    #[test]
    fn only_assertions_that_can_fail_are_counted() {
        for (path, source, live) in [
            ("t.py", "def t():\n  assert f(1, 2) == 3\n  self.assertEqual(g(), 1)\n  with pytest.raises(E): h()\n", 3),
            (
                "t.py",
                "def t():\n  assert True\n  assert f(1, 2) == f(1, 2)\n  assert f() or True\n  self.assertEqual(1, 1)\n",
                0,
            ),
            ("t.py", "def t():\n  try:\n    assert f()\n  except Exception: pass\n  return\n  assert g()\n", 0),
            ("t.js", "it('a', () => { expect(f()).toBe(1); expect(1).toBe(1); assert.equal(g(), 2) })", 2),
            ("t.rs", "fn t() { assert_eq!(f(), 1); assert!(true); }", 1),
            (
                "t.go",
                "package p\nfunc T(t *T) { if f() != 1 { t.Fatal(\"no\") }\n if false { t.Errorf(\"%d\", x) } }",
                1,
            ),
        ] {
            assert_eq!(assertions(path, source).live, live, "{source}");
        }
    }
}
