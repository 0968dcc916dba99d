//! Refuses a patch with which a target passes because it no longer gets to its checks, as when the code under test
//! hands it an empty list of cases.
//!
//! No runner traces its own test files in every language, so a trial has a failure planted in front of the checks. A
//! target that still passes does not get there.

use std::collections::BTreeMap;

use anyhow::Result;
use base::display::list;
use base::{Failure, Patch, RelPath, TestId, changed_ranges};
use languages::syntax::{self, ancestors, descendants, field_text, is_function, is_statement};
use languages::{Kind, Language, idioms, is};
use testbed::run_all;
use tree_sitter::Node;

use crate::judgement::{Objection, Proof};
use crate::oracle::Oracle;

pub async fn objection(oracle: &Oracle, patch: &Patch, proof: &mut Proof) -> Result<Option<Objection>> {
    let failures = oracle.rules.before.iter().flat_map(|before| &before.failures);
    let mut places: BTreeMap<(RelPath, u32), Vec<TestId>> = BTreeMap::new();
    for (test, failure) in failures.filter(|(test, _)| oracle.rules.targets.contains(test) && !test.is_scope()) {
        if let Some(frame) = failure.frames.iter().rfind(|frame| oracle.protection.holds_tests(&frame.file)) {
            places.entry((frame.file.clone(), frame.line)).or_default().push(test.clone());
        }
    }
    for ((file, line), tests) in places.into_iter().take(5) {
        let Some(source) = oracle.testbed().text_with(&oracle.rules.base, &file) else { continue };
        // Only a file with inline tests can have changed, and then its lines have moved.
        let now = oracle.testbed().text_with(patch, &file).unwrap_or_default();
        let Some([at_failure, at_all]) = planted(&file, &now, moved(line, &source, &now)) else { continue };
        let passing = async |text: String, tests: Vec<TestId>| -> Result<Vec<TestId>> {
            let content = patch.get(&file).map_or_else(|| oracle.testbed().read(&file), |change| change.after.clone());
            let (mut planted, after) = (patch.clone(), content.as_ref().and_then(|it| it.with_text(&text).ok()));
            planted.set(file.clone(), content, after);
            let report = run_all(oracle.testbed(), &oracle.suite, &planted, &tests, None).await?;
            Ok(tests.into_iter().filter(|test| report.outcome(test).passed()).collect())
        };
        let short = passing(at_failure, tests).await?;
        if short.is_empty() {
            continue;
        }
        let why = format!("no longer gets to the check at {file}:{line}");
        let empty = passing(at_all, short.clone()).await?;
        if !empty.is_empty() {
            let summary = format!("the target passes only because it now does far less: it {why}, nor to any after it");
            let failures = empty.into_iter().map(|test| (test, Failure::new(&summary, ""))).collect();
            return Ok(Some(Objection { summary, failures, ..Objection::default() }));
        }
        proof.caveats.push(format!("{} {why}, where it failed.", list(short, 3)));
    }
    Ok(None)
}

fn moved(line: u32, before: &str, after: &str) -> u32 {
    let changed = changed_ranges(&Vec::from_iter(before.lines()), &Vec::from_iter(after.lines()));
    let above = changed.into_iter().rfind(|(old, _)| old.end < line as usize);
    above.map_or(line, |(old, new)| line + new.end as u32 - old.end as u32)
}

/// The source with a failure in front of the check on `line`, and with one in front of every check from there on.
/// None if the test cannot pass without getting there.
fn planted(file: &RelPath, source: &str, line: u32) -> Option<[String; 2]> {
    let (language, tree) = (Language::of(file.as_str())?, syntax::parse(file.as_str(), source)?);
    let checks = descendants(tree.root_node()).filter(|node| idioms::is_assertion(*node, source));
    let checks: Vec<_> = checks.filter_map(|node| Some((syntax::lines(node), deciding(node, source)?))).collect();
    let failed = checks.iter().rfind(|(lines, it)| lines.contains(&line) || syntax::lines(*it).start() == &line)?.1;
    if !can_be_passed_over(failed, source) {
        return None;
    }
    let plant = |nodes: Vec<Node<'_>>| {
        let mut edits: Vec<_> =
            nodes.into_iter().filter_map(|node| (language.failure_before)(source, node.byte_range())).collect();
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        edits.dedup_by(|later, earlier| later.0.start < earlier.0.end || later.0 == earlier.0);
        let mut text = source.to_owned();
        edits.into_iter().rev().for_each(|(range, planted)| text.replace_range(range, &planted));
        text
    };
    (language.failure_before)(source, failed.byte_range())?;
    let later = checks.iter().map(|(_, node)| *node).filter(|node| node.start_byte() >= failed.start_byte());
    Some([plant(vec![failed]), plant(later.collect())])
}

/// The statement that decides whether a check fails. For a call that only reports, that is the `if` around it.
fn deciding<'t>(check: Node<'t>, source: &str) -> Option<Node<'t>> {
    let outward = || [check].into_iter().chain(ancestors(check));
    let is_arrow_body = |node: &Node<'_>| node.parent().is_some_and(|outer| outer.kind() == "arrow_function");
    let is_tail = |node: &Node<'_>| node.parent().is_some_and(|outer| outer.kind() == "block");
    let statement = outward().find(|node| is_statement(*node) || is_arrow_body(node) || is_tail(node))?;
    if !idioms::only_reports(check, source) {
        return Some(statement);
    }
    let decides = |node: &Node<'_>| is(*node, Kind::Branch);
    // An `else if` cannot have anything put in front of it.
    let is_first =
        |node: &Node<'_>| node.parent().is_none_or(|outer| !decides(&outer) && !outer.kind().contains("else"));
    outward().take_while(|node| !is_function(*node)).find(|node| decides(node) && is_first(node) && is_statement(*node))
}

/// Whether it lies in a loop, a branch or a callback, or after a `return`.
fn can_be_passed_over(statement: Node<'_>, source: &str) -> bool {
    let is_test_body = |function: Node<'_>| {
        let call = ancestors(function).nth(1).and_then(|call| field_text(call, "function", source));
        call.is_none_or(|callee| {
            ["it", "test", "describe", "suite", "context"].contains(&callee.split(['.', '(']).next().unwrap_or(""))
        })
    };
    let is_choice = |node: Node<'_>| {
        [Kind::Loop, Kind::Branch, Kind::Catch].into_iter().any(|kind| is(node, kind)) && node.kind() != "try_statement"
            || node.kind().contains("closure")
            || (is_function(node) && !is_test_body(node))
    };
    let function = ancestors(statement).find(|node| is_function(*node));
    let mut earlier =
        function.into_iter().flat_map(descendants).take_while(|it| it.start_byte() < statement.start_byte());
    ancestors(statement).any(is_choice) || earlier.any(|node| is(node, Kind::Return))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_failure(path: &str, source: &str, line: u32) -> Option<String> {
        planted(&RelPath::new(path).unwrap(), source, line).map(|[first, _]| first)
    }

    #[test]
    fn a_failure_is_planted_only_where_a_check_can_be_passed_over() {
        assert_eq!(at_failure("t.py", "def t():\n    assert f()\n", 2), None);
        assert_eq!(at_failure("t.js", "describe('a', () => it('b', () => {\n expect(f()).toBe(1) }))", 2), None);
        assert_eq!(
            at_failure("t.py", "def t():\n  for c in cases():\n    assert f(c)\n", 3).unwrap(),
            "def t():\n  for c in cases():\n    raise AssertionError('reached')\n    assert f(c)\n"
        );
        assert_eq!(
            at_failure("t.js", "it('a', () => cases().forEach((c) => expect(c).toBe(1)))", 1).unwrap(),
            "it('a', () => cases().forEach((c) => { throw new Error(\"reached\"); }))"
        );
        let go = "package p\nfunc T(t *T) {\nfor range cases() {\nif f() {\nt.Fatal(1)\n}\n}\n}";
        assert!(at_failure("t.go", go, 5).unwrap().contains("panic(\"reached\") }; if f()"));
        assert_eq!(at_failure("t.go", "package p\nfunc T(t *T) {\nif f() {\nt.Fatal(1)\n}\n}", 4), None);
    }
}
