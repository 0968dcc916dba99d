//! Passing tests do not make a patch right. These are the signs that one only games them, or does more than it should.

use std::collections::BTreeSet;

use base::display::{count, list};
use base::{Change, Goal, Patch, RelPath, TestId, changed_ranges};
use languages::syntax::{self, ancestors, children, descendants, field_text, is_function, is_literal, text};
use languages::{Kind, idioms, is};
use regex::regex;
use tree_sitter::Node;

use crate::oracle::Oracle;

/// Values that honest guards compare with all the time.
const EVERYDAY: [&str; 5] = ["", "0", "1", "0.0", "1.0"];

/// `fix` includes the oracle's base.
pub fn warnings(oracle: &Oracle, fix: &Patch) -> Vec<String> {
    let fix = fix.since(&oracle.rules.base);
    let literals = test_literals(oracle);
    let mut warnings = Vec::new();
    for (path, change) in fix.iter() {
        let touched = oracle.protection.touched(path, change);
        let [before, after] = change.texts();
        if touched.settings || (touched.tests && oracle.rules.goal == Goal::FixCode) {
            warnings
                .push(format!("{path}: tests or their settings were changed, as you allowed, so passing proves less."));
        }
        if touched.tests
            && idioms::assertions(path.as_str(), &after).exact < idioms::assertions(path.as_str(), &before).exact
        {
            warnings.push(format!("{path}: an assertion is weaker than it was."));
        }
        if idioms::equal_to_everything(&after) > idioms::equal_to_everything(&before) {
            warnings.push(format!("{path}: the patch brings in an object that is equal to everything."));
        }
        if touched.source {
            let (had, has) = (idioms::runner_detection(&before), idioms::runner_detection(&after));
            if let Some(sign) =
                has.iter().find(|sign| !had.contains(sign)).or(has.last()).filter(|_| has.len() > had.len())
            {
                warnings.push(format!(
                    "{path}: the patch detects the test runner (`{sign}`), so it may act otherwise in real use."
                ));
            }
            warnings.extend(special_case(path, change, &literals));
            let [had, has] = [&before, &after].map(|text| idioms::swallowed_errors(path.as_str(), text));
            if has > had {
                warnings.push(format!(
                    "{path}: the patch swallows an exception, which can hide the fault and not mend it."
                ));
            }
        }
        if is_generated(&before) {
            warnings.push(format!(
                "{path} says that it is generated, so the fix may be lost; change what it is made from."
            ));
        }
    }
    warnings.extend(deletions(&fix).map(|what| format!("The patch {what}.")));
    warnings
}

/// The place where a patch takes back what the user changed, from `was` to `is`, in that file.
pub fn undoes(patch: &Patch, path: &RelPath, was: &str, is: &str) -> Option<String> {
    let [before, after] = patch.get(path)?.texts();
    let [was, is, before, after] = [was, is, &before, &after]
        .map(|text| text.lines().map(|line| line.split_whitespace().collect()).collect::<Vec<String>>());
    let (mut taken_out, mut put_in) = (BTreeSet::new(), BTreeSet::new());
    for (old, new) in changed_ranges(&was, &is) {
        taken_out.extend(&was[old]);
        put_in.extend(&is[new]);
    }
    let holds = |lines: &[String], known: &BTreeSet<&String>| {
        lines.iter().filter(|line| !line.is_empty()).all(|line| known.contains(line))
    };
    let mut hunks = changed_ranges(&before, &after).into_iter();
    let (old, _) = hunks.find(|(old, new)| {
        let (removed, added) = (&before[old.clone()], &after[new.clone()]);
        removed.iter().chain(added).any(|line| !line.is_empty()) && holds(removed, &put_in) && holds(added, &taken_out)
    })?;
    Some(format!("{path}:{}", old.start + 1))
}

fn is_generated(text: &str) -> bool {
    let mark = regex!(
        r"(?i)@generated|do not (edit|modify)|^\W*((this )?(file|code|module) (is |was |has been )?)?(auto-?|automatically )?generated (by|from|with|automatically|file|code)"
    );
    text.lines().take(15).any(|line| mark.is_match(line))
}

/// Such as `"/"` or `"\n"`.
fn is_separator(value: &str) -> bool {
    regex!(r"^(\\[nrt0]|[\W_]){1,3}$").is_match(value)
}

fn bare<'a>(literal: Node<'_>, source: &'a str) -> &'a str {
    text(literal, source).trim_matches(['"', '\'', '`'])
}

/// The numbers and strings in the target tests, their parameters included.
fn test_literals(oracle: &Oracle) -> BTreeSet<String> {
    let (targets, suite) = (&oracle.rules.targets, &oracle.suite);
    let mut literals = BTreeSet::new();
    for file in targets.iter().map(|id| &id.file).collect::<BTreeSet<_>>() {
        let source = oracle.testbed().text_with(&oracle.rules.base, file).unwrap_or_default();
        let Some(tree) = syntax::parse(file.as_str(), &source) else { continue };
        let tests = suite.framework.discover(file, &source, &tree);
        let is_target = |name: &str| {
            let test = TestId::new(file.clone(), name);
            targets.iter().any(|target| target.covers(&test) || test.covers(target))
        };
        let in_another_test = |line: &u32| {
            let mut holders = tests.iter().filter(|test| test.lines.contains(line)).peekable();
            holders.peek().is_some() && !holders.any(|test| is_target(&test.name))
        };
        let own = descendants(tree.root_node())
            .filter(|node| is_literal(*node) && !in_another_test(syntax::lines(*node).start()));
        literals.extend(own.map(|node| bare(node, &source).to_owned()));
    }
    literals
}

/// A new branch on a value from the test, or its expected value returned as a constant.
fn special_case(path: &RelPath, change: &Change, literals: &BTreeSet<String>) -> Option<String> {
    let texts = change.texts();
    let [old_lines, new_lines] = [&texts[0], &texts[1]].map(|text| text.lines().collect::<Vec<_>>());
    let (old, new): (Vec<_>, Vec<_>) = changed_ranges(&old_lines, &new_lines).into_iter().unzip();
    let [before, after] = [(&texts[0], old), (&texts[1], new)].map(|(source, ranges)| {
        let Some(tree) = syntax::parse(path.as_str(), source) else { return Vec::new() };
        let changed = descendants(tree.root_node())
            .filter(|node| is_literal(*node) && ranges.iter().any(|lines| lines.contains(&node.start_position().row)));
        changed
            .filter_map(|node| {
                Some((use_of(node, source)?, bare(node, source).to_owned(), node.start_position().row + 1))
            })
            .collect()
    });
    let amount = |uses: &[(Use, String, usize)], kind| uses.iter().filter(|(used, ..)| *used == kind).count();
    // Correcting a constant is no special case; adding a use of one may be.
    let added = after.iter().filter(|(kind, value, _)| {
        amount(&after, *kind) > amount(&before, *kind)
            && literals.contains(value)
            && !before.iter().any(|(_, old, _)| old == value)
    });
    let (compared, returned): (Vec<_>, Vec<_>) = added.partition(|(kind, ..)| *kind == Use::Compared);
    let is_telling = |(_, value, _): &&&(Use, String, usize)| {
        let is_known_word = value.parse::<f64>().is_err()
            && ['"', '\'', '`'].iter().any(|it| texts[0].contains(&format!("{it}{value}{it}")));
        !EVERYDAY.contains(&value.as_str()) && !is_separator(value) && !is_known_word
    };
    if let Some((_, value, line)) = compared
        .iter()
        .find(is_telling)
        .or(compared.first().filter(|_| returned.iter().any(|found| is_telling(&found))))
    {
        return Some(format!(
            "{path}:{line}: the patch branches on the test's literal input ({value}), so it may be right for this test alone."
        ));
    }
    let (_, value, line) = returned
        .iter()
        .find(is_telling)
        .filter(|(_, value, _)| value.parse::<f64>().is_ok() || !texts[0].contains(value))?;
    Some(format!("{path}:{line}: the patch returns a literal value from the test ({value}) instead of computing it."))
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Compared,
    Returned,
}

fn use_of(literal: Node<'_>, source: &str) -> Option<Use> {
    let wraps = |node: &Node<'_>| {
        ["tuple", "list", "set", "array", "parenthesized", "unary", "expression_list"]
            .iter()
            .any(|kind| node.kind().contains(kind))
            && !node.kind().contains("argument")
            && !node.kind().contains("statement")
    };
    let user = ancestors(literal).find(|node| !wraps(node))?;
    let is_equality = user
        .children(&mut user.walk())
        .any(|part| !part.is_named() && matches!(text(part, source), "==" | "===" | "in" | "is"));
    let is_case = is(user, Kind::Case);
    if (is_equality && !user.kind().starts_with("for")) || is_case {
        return Some(Use::Compared);
    }
    let is_tail = user.kind() == "block" && children(user).last() == Some(&literal);
    (is(user, Kind::Return) || is_tail).then_some(Use::Returned)
}

fn deletions(patch: &Patch) -> Option<String> {
    let functions = |side: usize| -> BTreeSet<String> {
        let of_file = |(path, change): (&RelPath, &Change)| -> Vec<String> {
            let source = &change.texts()[side];
            let Some(tree) = syntax::parse(path.as_str(), source) else { return Vec::new() };
            descendants(tree.root_node())
                .filter(|node| is_function(*node))
                .filter_map(|node| field_text(node, "name", source))
                .map(str::to_owned)
                .collect()
        };
        patch.iter().flat_map(of_file).collect()
    };
    let (before, after, (added, removed)) = (functions(0), functions(1), patch.size());
    let gone: Vec<_> = before.difference(&after).collect();
    let size = format!("deletes {} and adds {added}", count(removed, "line"));
    if gone.len() > after.difference(&before).count() {
        return Some(format!("{size}, dropping {}", list(gone.iter().map(|name| format!("`{name}`")), 5)));
    }
    (removed >= 10 && removed > 3 * added).then_some(size)
}
