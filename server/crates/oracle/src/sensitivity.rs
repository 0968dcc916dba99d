//! An updated test must still be able to fail: on the code as it was, or on a small change to the code that it runs.
//!
//! The changes are made to the text, so they work in any language. They are wrong on purpose, and are confined as the
//! search's candidates are.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use base::display::list;
use base::{Failure, Patch, RelPath, RunReport, TestId};
use regex::regex;
use testbed::{Reach, request_for};
use tokio::time::{Instant, timeout};

use crate::judgement::Objection;
use crate::oracle::Oracle;

const MOST_CHANGES: usize = 40;
const MOST_FILES: usize = 5;
const LONGEST: Duration = Duration::from_secs(180);
const SWAPS: [(&str, &str); 16] = [
    (" == ", " != "),
    (" != ", " == "),
    (" === ", " !== "),
    (" !== ", " === "),
    (" > ", " <= "),
    (" >= ", " < "),
    (" < ", " >= "),
    (" <= ", " > "),
    (" + ", " - "),
    (" - ", " + "),
    (" * ", " + "),
    (" / ", " * "),
    ("True", "False"),
    ("False", "True"),
    ("true", "false"),
    ("false", "true"),
];

pub async fn objection(oracle: &Oracle, patch: &Patch) -> Result<Option<Objection>> {
    let (testbed, targets) = (oracle.testbed(), &oracle.rules.targets);
    let run = async |patch: &Patch, reach| {
        testbed.trial(&oracle.suite, patch, &request_for(&oracle.suite, targets, None), reach).await
    };
    // One case that can fail shows that the function still checks something.
    let function =
        |id: &TestId| if id.name.ends_with(']') || id.file.name().ends_with(".go") { id.parent() } else { id.clone() };
    let function = |id: &TestId| Some(function(id)).filter(|it| !it.is_scope()).unwrap_or_else(|| id.clone());
    let mut left: BTreeSet<TestId> = targets.iter().map(function).collect();

    let earlier = oracle.rules.before.as_ref().map(|before| before.earlier.clone()).unwrap_or_default();
    if !earlier.is_empty() && earlier.paths().all(|path| patch.get(path).is_none()) {
        let report = run(&patch.then(&earlier), Reach::Usual).await.unwrap_or_default();
        left.retain(|test| !has_noticed(oracle, test, &report));
    }
    if left.is_empty() {
        return Ok(None);
    }
    let cannot = |left: &BTreeSet<TestId>, why: &str| {
        Objection::saying(format!("{} cannot be shown to be able to fail: {why}", list(left, 3)))
    };
    let Some(reach) = testbed.reach_of_wrong_code() else {
        return Ok(Some(cannot(
            &left,
            "that takes running changed code, which without a sandbox needs `--allow unconfined`",
        )));
    };
    let (started, unchanged) = (Instant::now(), run(patch, reach).await?);
    let (patience, deadline) = (started.elapsed() * 5 + Duration::from_secs(10), started + LONGEST);
    let works_offline = targets.iter().all(|id| unchanged.outcome(id).passed());
    for changed in small_changes(oracle, patch).into_iter().take(if works_offline { MOST_CHANGES } else { 0 }) {
        if let Ok(Ok(report)) = timeout(patience, run(&changed, reach)).await {
            left.retain(|test| !has_noticed(oracle, test, &report));
        }
        if left.is_empty() || Instant::now() > deadline {
            break;
        }
    }
    let why = match works_offline {
        true => "no small change to the code makes it fail. It must still call the code and check the result",
        false => {
            "changed code may not write outside the project, and may open a connection only with `--allow network`"
        }
    };
    Ok((!left.is_empty()).then(|| cannot(&left, why)))
}

/// Code that does not load or that throws fails any test that calls it, even one that checks nothing.
fn has_noticed(oracle: &Oracle, test: &TestId, report: &RunReport) -> bool {
    let by_check = regex!(r"(?i)assert|expect|did not raise");
    let thrown = regex!(r"^(did not run|panic: |\w+(Error|Exception)\b)");
    let is_check = |failure: &Failure| {
        let is_in_test = failure.frames.last().is_none_or(|frame| oracle.protection.holds_tests(&frame.file));
        let first = failure.message.lines().next().unwrap_or_default();
        is_in_test && (!thrown.is_match(first) || by_check.is_match(first.split(':').next().unwrap_or_default()))
    };
    // A command that gives only an exit status has no other id than its folder's.
    let is_run =
        |id: &TestId| !id.is_scope() || (id == test && report.results.len() == 1 && id.file == oracle.suite.home);
    report.failures().any(|(id, failure)| test.covers(id) && is_run(id) && is_check(failure))
}

/// Patches that each change one place in the source, those on lines that the targets run first.
fn small_changes(oracle: &Oracle, patch: &Patch) -> Vec<Patch> {
    let testbed = oracle.testbed();
    let words = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()).map(str::to_owned).collect()
    };
    let own = patch.since(&oracle.rules.base);
    let updated = words(&own.hunks().iter().flat_map(|hunk| own.hunk_texts(hunk)).collect::<Vec<_>>().join("\n"));
    let in_tests = words(&own.iter().map(|(_, change)| change.texts()[1].clone()).collect::<String>());

    let mut code = oracle.rules.before.as_ref().map(|before| before.code.clone()).unwrap_or_default();
    if code.len() < MOST_FILES {
        // Where nothing is known, the files that share the most words with the tests.
        let kinds: BTreeSet<_> = own.paths().map(RelPath::extension).collect();
        let is_source = |file: &&RelPath| kinds.contains(file.extension()) && !oracle.protection.is_all_tests(file);
        let shared =
            |file: &RelPath| words(&testbed.text_with(patch, file).unwrap_or_default()).intersection(&in_tests).count();
        let mut others: Vec<_> =
            testbed.files().iter().filter(is_source).take(2000).map(|it| (shared(it), it)).collect();
        others.sort_by_key(|(shared, _)| std::cmp::Reverse(*shared));
        others.retain(|(_, file)| code.iter().all(|(known, _)| known != *file));
        code.extend(others.into_iter().map(|(_, file)| (file.clone(), Vec::new())));
    }

    let mut ranked = Vec::new();
    for (rank, (file, ran)) in code.iter().take(MOST_FILES).enumerate() {
        let content = patch.get(file).map_or_else(|| testbed.read(file), |change| change.after.clone());
        let Some((content, text)) = content.and_then(|it| Some((it.clone(), it.text()?))) else { continue };
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        for (at, line) in lines.iter().enumerate() {
            let is_run = ran.contains(&(at as u32 + 1));
            let likeness = words(line).intersection(&updated).count() + usize::from(line.contains("return"));
            for variant in variants(line) {
                ranked.push(((!is_run, rank, std::cmp::Reverse(likeness)), file, content.clone(), at, variant));
            }
        }
    }
    ranked.sort_by_key(|(order, ..)| *order);
    let patches = ranked.into_iter().filter_map(|(_, file, content, at, variant)| {
        let text = content.text()?;
        let lines = text.split_inclusive('\n').enumerate().map(|(row, line)| if row == at { &variant } else { line });
        let mut step = Patch::default();
        step.set(file.clone(), Some(content.clone()), Some(content.with_text(&lines.collect::<String>()).ok()?));
        let touched = oracle.protection.touched(file, step.get(file)?);
        (!touched.tests && !touched.settings && super::idle::kind(&step).is_none()).then(|| patch.then(&step))
    });
    patches.take(MOST_CHANGES).collect()
}

/// A line with one number, string, operator or returned value changed.
fn variants(line: &str) -> Vec<String> {
    let not_code = regex!(r"^\s*(#|//|\*|import |from |use |package )|require\(");
    if not_code.is_match(line) || line.len() > 300 {
        return Vec::new();
    }
    let with =
        |range: std::ops::Range<usize>, text: &str| format!("{}{text}{}", &line[..range.start], &line[range.end..]);
    let numbers = regex!(r"(?:^|[^\w$.])(\d{1,9})\b").captures_iter(line).filter_map(|found| found.get(1)).take(2);
    let numbers =
        numbers.filter_map(|it| Some(with(it.range(), &(it.as_str().parse::<u64>().ok()? * 2 + 1).to_string())));
    let strings = regex!(r#""[^"]*"|'[^']*'|`[^`]*`"#)
        .find_iter(line)
        .take(2)
        .map(|it| with(it.start() + 1..it.start() + 1, "x"));
    let swapped = SWAPS.iter().filter(|(old, _)| line.contains(old)).map(|(old, new)| line.replacen(old, new, 1));
    let returned =
        regex!(r"^\s*return (.+?);?\s*$").captures(line).and_then(|found| found.get(1)).map(|it| with(it.range(), "0"));
    numbers.chain(swapped).chain(strings).chain(returned).filter(|variant| variant != line).collect()
}
