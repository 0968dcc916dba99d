//! How each language's tests assert, and how its code could tell that it is under test.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use crate::display::pattern;
use crate::syntax::{self, ancestors, children, descendants, field_text, is_function, text};

/// The words by which a text finds out that a test is running it.
pub fn runner_detection(source: &str) -> Vec<&str> {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?x) PYTEST_\w+ | \b_?pytest\b | \bunittest\b | inspect\.(?:stack|currentframe) | sys\._getframe | extract_stack
            | JEST_WORKER_ID | \bVITEST\w* | __vitest\w* | typeof\ (?:jest|vi|describe|expect)\b | NODE_TEST_CONTEXT
            | (?:NODE_ENV|env\.MODE)\W{1,8}test | testing\.Testing | flag\.Lookup\("test\. | "\.test" | runtime\.Caller
            | cfg!\(\s*(?:not\()?test | cfg\(\s*not\(\s*test | RUST_TEST_\w+ | \btestmend\b"#,
        )
    });
    let code =
        source.lines().filter(|line| !line.trim_start().starts_with("//") && !line.trim_start().starts_with("# "));
    code.flat_map(|line| SIGNS.find_iter(line)).map(|sign| sign.as_str()).collect()
}

/// How many things a text defines or uses that compare equal to anything.
pub fn equal_to_everything(source: &str) -> usize {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x) def\ __eq__\([^)]*\)[^:\n]*:\s*return\ True\b | __eq__\W{1,4}lambda[^:]*:\s*True\b | \bmock\.ANY\b | mock\ import\ .*\bANY\b
            | fn\ eq\([^)]*\)\s*->\s*bool\s*\{\s*(?:return\ )?true;?\s*\} | asymmetricMatch",
        )
    });
    SIGNS.find_iter(source).count()
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Assertions {
    /// Those that can fail the test.
    pub live: usize,
    /// Those of them that ask for one exact value or error.
    pub exact: usize,
}

pub fn assertions(path: &str, source: &str) -> Assertions {
    static CALLED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:\w+\.)?(?:assert\w*|raises|warns)$|^expect$|^(?:\w+\.)?(?:assert|require)\.\w+$|^[a-z]{1,2}\.(?:Error|Fatal)f?$",
        )
    });
    static EXACT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"==| is [NTF]|(?i:equal|raises|throw)|_eq\b|\.toBe\(|\.(?:Error|Fatal)"));
    let mut found = Assertions::default();
    let Some(tree) = syntax::parse(path, source) else { return found };
    for node in descendants(tree.root_node()) {
        let called = field_text(node, "function", source).or_else(|| field_text(node, "macro", source));
        if node.kind() == "assert_statement" || called.is_some_and(|called| CALLED.is_match(called)) {
            let statement = [node]
                .into_iter()
                .chain(ancestors(node))
                .find(|outer| outer.kind().ends_with("statement"))
                .unwrap_or(node);
            // A call that only reports a failure has its condition in the `if` around it.
            let only_reports = called.is_some_and(|called| called.contains(".Error") || called.contains(".Fatal"));
            if (only_reports || !is_vacuous(text(statement, source))) && !is_disarmed(statement, source) {
                found.live += 1;
                found.exact += usize::from(EXACT.is_match(text(statement, source)));
            }
        }
    }
    found
}

/// True whatever the code does: it holds only constants, or compares something with itself.
fn is_vacuous(assertion: &str) -> bool {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:assert\s|[\w.]+!?\()"));
    static BETWEEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"===?| is |,|\)\.to\w+\("));
    static CONSTANT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^(?i:true|false|none|null|[\d.]*|"[^"]*"|'[^']*')$"#));
    let claim = HEAD.replace(assertion, "");
    let claim = claim.trim().trim_end_matches(';');
    let claim = if assertion.starts_with("assert ") { claim } else { claim.strip_suffix(')').unwrap_or(claim) };
    let parts: Vec<&str> = BETWEEN.split(claim).map(str::trim).collect();
    let (left, right) = parts.split_at(parts.len() / 2);
    parts.iter().all(|part| CONSTANT.is_match(part))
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
        let is_caught = node.kind() != "except_clause"
            && node.kind() != "catch_clause"
            && node.parent().is_some_and(|outer| {
                children(outer).iter().any(|part| matches!(part.kind(), "except_clause" | "catch_clause"))
            });
        is_never
            || is_caught
            || before.any(|earlier| earlier.kind() == "return_statement" || text(earlier, source) == "return;")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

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
