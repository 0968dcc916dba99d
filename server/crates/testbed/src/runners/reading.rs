//! What the runners share in turning a tool's own output into a report.

use std::collections::BTreeMap;
use std::path::Path;

use base::display::{clip, strip_colours};
use base::{Coverage, End, Failure, Frame, Lines, RelPath, RunReport, TestId, Verdict, decode};
use languages::syntax;
use regex::{Captures, Regex, regex};

use crate::framework::{Framework, Purpose, Request, Selection};
use crate::workspace::Shadow;

const MESSAGE_LIMIT: usize = 2500;
const DETAIL_LIMIT: usize = 12_000;
const FRAME_LIMIT: usize = 12;

/// A failure whose frames are the places that `detail` names, innermost first, as absolute paths or from `folder`.
pub fn failure(shadow: &Shadow, folder: &Path, message: &str, detail: &str) -> Failure {
    let tidy = |text: &str, limit| shadow.hide(&clip(strip_colours(text).trim(), limit));
    let frames = frames(shadow, folder, &strip_colours(&clip(detail, 8 * DETAIL_LIMIT)));
    Failure { frames, ..Failure::new(tidy(message, MESSAGE_LIMIT), tidy(detail, DETAIL_LIMIT)) }
}

fn frames(shadow: &Shadow, folder: &Path, text: &str) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::new();
    for line in text.lines().filter(|line| line.len() < 2000 && !regex!(r"node_modules[/\\]").is_match(line)) {
        let Some(number) = regex!(r"\.[A-Za-z]+:(\d+)").captures(line).and_then(|found| found.get(1)) else { continue };
        // A path may hold spaces and brackets, so each way that it could start is tried, longest first.
        let before = &line[..number.start() - 1];
        let starts = [0].into_iter().chain(before.match_indices([' ', '\t', '(', '"', '\'']).map(|(at, _)| at + 1));
        let file = starts
            .map(|start| path_of(&before[start..]))
            .find_map(|path| shadow.locate(&folder.join(path)).filter(|file| file.under(shadow.tree()).is_file()));
        if let (Some(file), Ok(line)) = (file, number.as_str().parse())
            && !frames.iter().any(|frame| frame.file == file && frame.line == line)
        {
            frames.push(Frame { file, line, ..Frame::default() });
        }
    }
    frames.truncate(FRAME_LIMIT);
    frames.reverse();
    frames
}

fn path_of(place: &str) -> std::path::PathBuf {
    let url = place.starts_with("file://").then(|| url::Url::parse(place).ok()?.to_file_path().ok());
    url.flatten().unwrap_or_else(|| place.into())
}

/// Adds to what a test has printed, keeping the start and the end within bounds.
pub fn append(printed: &mut String, text: &str) {
    printed.push_str(text);
    if printed.len() > 8 * DETAIL_LIMIT {
        *printed = clip(printed, 4 * DETAIL_LIMIT).into_owned();
    }
}

/// Several tests can share a name. The name has passed only if all of them have.
pub fn record(report: &mut RunReport, id: TestId, verdict: Verdict) {
    let weight = |verdict: &Verdict| match verdict {
        Verdict::Passed => 0,
        Verdict::Skipped(_) => 1,
        Verdict::Failed(_) => 2,
    };
    if report.results.get(&id).is_none_or(|known| weight(known) < weight(&verdict)) {
        report.results.insert(id, verdict);
    }
}

/// What a request asks for, with the whole suite as its home folder.
pub fn wanted(request: &Request, home: &RelPath) -> Vec<TestId> {
    match &request.selection {
        Selection::Only(ids) => ids.clone(),
        Selection::Suite { .. } => vec![TestId::all_in(home.clone())],
    }
}

/// Whether any of the ids is in this file, or holds it.
pub fn asks_for(wanted: &[TestId], file: &RelPath) -> bool {
    wanted.iter().any(|id| file.is_within(&id.file))
}

/// Drops what a loose filter ran beyond the ids, and lists the tests. Those never reached are found in their files.
pub fn conclude(mut report: RunReport, wanted: &[TestId], framework: &dyn Framework, shadow: &Shadow) -> RunReport {
    report.results.retain(|id, _| wanted.iter().any(|asked| asked.covers(id) || (id.is_scope() && id.covers(asked))));
    report.listed = report.results.keys().filter(|id| !id.is_scope()).cloned().collect();
    if report.end == End::OutOfBudget {
        for file in shadow.files().iter().filter(|file| asks_for(wanted, file) && framework.may_hold_tests(file)) {
            for id in discovered(framework, shadow, file) {
                let reported = report.results.range(&id..).next().is_some_and(|(next, _)| id.covers(next));
                if !reported && wanted.iter().any(|asked| asked.covers(&id)) {
                    report.listed.push(id);
                }
            }
        }
    }
    report.output = shadow.hide(&clip(&strip_colours(&report.output), 4 * DETAIL_LIMIT));
    report
}

/// The tests in a file as the shadow holds it now.
pub fn discovered(framework: &dyn Framework, shadow: &Shadow, file: &RelPath) -> Vec<TestId> {
    let source = read(&file.under(shadow.tree()));
    let tests = syntax::parse(file.as_str(), &source).map(|tree| framework.discover(file, &source, &tree));
    tests.into_iter().flatten().map(|test| TestId::new(file.clone(), test.name)).collect()
}

/// Each match of a heading in a runner's output, with the text below it up to the next.
pub fn sections<'a>(heading: &Regex, output: &'a str) -> Vec<(Captures<'a>, &'a str)> {
    let found: Vec<Captures<'a>> = heading.captures_iter(output).collect();
    let ends: Vec<usize> = found.iter().skip(1).map(|next| next.get_match().start()).chain([output.len()]).collect();
    let with_text = |(heading, end): (Captures<'a>, usize)| {
        let start = heading.get_match().end();
        (heading, &output[start..output.floor_char_boundary(end.min(start + DETAIL_LIMIT))])
    };
    found.into_iter().zip(ends).map(with_text).collect()
}

/// A group's text, which is empty if it took no part in the match.
pub fn group<'a>(found: &Captures<'a>, name: &str) -> &'a str {
    found.name(name).map_or("", |group| group.as_str())
}

/// The first lines that are not blank, up to one that is. A line that ends with a colon goes on after that.
pub fn first_paragraph(text: &str) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for line in text.lines().map(str::trim) {
        if kept.len() == 4 || (line.is_empty() && kept.last().is_some_and(|last| !last.ends_with(':'))) {
            break;
        }
        kept.extend(Some(line).filter(|line| !line.is_empty()));
    }
    kept.join("\n")
}

/// A file's text, or nothing if it cannot be read.
pub fn read(path: &Path) -> String {
    if path.is_file() { decode(&std::fs::read(path).unwrap_or_default()) } else { String::new() }
}

/// The nearest folder above `file` that holds `manifest`.
pub fn folder_with(root: &Path, file: &RelPath, manifest: &str) -> Option<RelPath> {
    file.ancestors().find(|folder| folder.under(root).join(manifest).is_file())
}

/// Coverage tools count a whole process, so the lines of a run are put down to each test that failed in it.
pub fn coverage_of_failures(report: &RunReport, mut lines: Lines) -> Option<Coverage> {
    lines.retain(|_, numbers| {
        numbers.sort_unstable();
        numbers.dedup();
        !numbers.is_empty()
    });
    let by_test: BTreeMap<_, _> = report.failures().take(50).map(|(id, _)| (id.clone(), lines.clone())).collect();
    let outside = if by_test.is_empty() { lines.clone() } else { Lines::new() };
    (!lines.is_empty()).then_some(Coverage { by_test, outside })
}

/// For the same reason, coverage is worth its time only in a run that is made for the sake of named tests.
pub fn wants_coverage(request: &Request) -> bool {
    request.purpose == Purpose::Coverage
        && match &request.selection {
            Selection::Only(ids) => !ids.iter().any(TestId::is_scope),
            Selection::Suite { first, .. } => !first.iter().all(TestId::is_scope),
        }
}
