//! Finds the statements of a verified patch that no test runs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use base::{Change, End, Patch, RelPath, RunReport, changed_ranges};
use languages::syntax::{self, ancestors, descendants, is_function, is_statement};
use languages::{Kind, is};
use testbed::{Purpose, Reach, Request, Selection};
use tree_sitter::Node;

use crate::oracle::Oracle;

/// Tracing a longer suite is not worth the wait, and then nothing is said of the lines that it might run.
const LONGEST: Duration = Duration::from_secs(5);

/// Their places, and whether the targets have passed once more on the way. The proof `took` this long.
pub async fn lines(oracle: &Oracle, patch: &Patch, took: Duration) -> (Vec<String>, bool) {
    let (testbed, own, targets) = (oracle.testbed(), patch.since(&oracle.rules.base), &oracle.rules.targets);
    let mut left: BTreeMap<&RelPath, Vec<_>> = own.iter().map(|(path, it)| (path, statements(path, it))).collect();
    left.retain(|_, statements| !statements.is_empty());
    // If the patch is one statement, that is what made the targets pass.
    if own.hunks().len() == 1 && left.values().flatten().count() <= 1 {
        return (Vec::new(), false);
    }
    let unloaded = testbed.never_loaded(&own);
    let mut untested: Vec<_> = left.extract_if(.., |path, _| unloaded.contains(path)).collect();

    let (mut has_passed, mut traced) = (false, BTreeSet::new());
    let can_trace = took < LONGEST && testbed.runner(&oracle.suite).await.is_ok_and(|runner| runner.traces_all_tests());
    let suite = Selection::Suite { first: targets.clone(), skip: BTreeSet::new() };
    for (selection, is_suite) in [(Selection::Only(targets.clone()), false), (suite, true)] {
        if left.is_empty() || !can_trace {
            break;
        }
        let request = Request { selection, budget: Some(2 * LONGEST), purpose: Purpose::Coverage };
        let report = testbed.trial(&oracle.suite, patch, &request, Reach::Usual).await.unwrap_or_default();
        has_passed |= targets.iter().all(|id| report.outcome(id).passed());
        if report.coverage.is_none() || report.end != End::Complete {
            break;
        }
        for (path, statements) in &mut left {
            let ran = lines_run(&report, path);
            statements.retain(|lines| ran.range(lines.clone()).next().is_none());
            traced.extend((!ran.is_empty()).then_some(*path));
        }
        left.retain(|_, statements| !statements.is_empty());
        if is_suite {
            // A file that is loaded and never traced may run in another process.
            untested.extend(left.extract_if(.., |path, _| traced.contains(path)));
        }
    }
    untested.sort_by_key(|(path, _)| *path);
    let places = |(path, statements): (&RelPath, Vec<RangeInclusive<u32>>)| -> Vec<String> {
        let runs = statements.chunk_by(|above, below| *below.start() <= above.end() + 1);
        let spelled = |run: &[RangeInclusive<u32>]| match (run[0].start(), run[run.len() - 1].end()) {
            (first, last) if first == last => format!("{path}:{first}"),
            (first, last) => format!("{path}:{first}-{last}"),
        };
        runs.map(spelled).collect()
    };
    (untested.into_iter().flat_map(places).collect(), has_passed)
}

fn lines_run(report: &RunReport, path: &RelPath) -> BTreeSet<u32> {
    let all = report.coverage.iter().flat_map(|coverage| coverage.by_test.values().chain([&coverage.outside]));
    all.filter_map(|lines| lines.get(path)).flatten().copied().collect()
}

/// The lines of each changed statement in a function, without the statements inside it.
fn statements(path: &RelPath, change: &Change) -> Vec<RangeInclusive<u32>> {
    let [before, after] = change.texts();
    let Some(tree) = syntax::parse(path.as_str(), &after) else { return Vec::new() };
    let changed = changed_ranges(&Vec::from_iter(before.lines()), &Vec::from_iter(after.lines()));
    let is_changed = |line: u32| changed.iter().any(|(_, new)| new.contains(&(line as usize - 1)));
    // These leave no trace when they run.
    let is_silent = |node: Node<'_>| {
        is(node, Kind::Idle)
            || matches!(syntax::children(node)[..], [only] if node.kind() == "expression_statement" && only.kind() == "string")
    };
    let own_lines = |node: Node<'_>| {
        let (lines, inner) = (syntax::lines(node), descendants(node).skip(1).find(|inner| is_statement(*inner)));
        *lines.start()..=inner.map_or(*lines.end(), |inner| (syntax::lines(inner).start() - 1).max(*lines.start()))
    };
    let all = descendants(tree.root_node()).filter(|node| is_statement(*node) && !is_silent(*node));
    let mut found: Vec<_> = all.filter(|node| ancestors(*node).any(is_function)).map(own_lines).collect();
    found.retain(|lines| lines.clone().any(is_changed));
    found.dedup();
    found
}
