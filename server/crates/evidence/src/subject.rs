//! The failing tests themselves: their source, the fixtures and helpers that they use, and what they talk about.

use std::collections::{BTreeMap, BTreeSet};

use base::{Failure, Frame, RelPath, RunReport, TestId};
use languages::names::identifiers;
use regex::regex;
use testbed::{Discovered, Suite};

use crate::excerpt::Piece;
use crate::outline::{Item, Kind};
use crate::sources::{Sources, stem};
use crate::spectrum::{Ran, without_case};
use crate::words::words;

const MOST_TESTS: usize = 4;
const MOST_FAILURES: usize = 50;
/// Of a longer table of cases, the rows that pass are left out.
const LONGEST_WHOLE_TABLE: usize = 6;

#[derive(Default)]
pub(super) struct Subject {
    pub failures: Vec<(TestId, Failure)>,
    /// They fail because their code does not compile, or cannot be imported.
    pub does_not_load: bool,
    pub tests: Vec<Piece>,
    /// The identifiers in the tests.
    pub names: BTreeSet<String>,
    /// Every test in the failing tests' files, which may hold the code under test too.
    discovered: BTreeMap<RelPath, Vec<Discovered>>,
}

impl Subject {
    pub fn new(failures: Vec<(TestId, Failure)>, sources: &mut Sources) -> Self {
        let mut subject = Self::default();
        for (id, failure) in failures.iter().take(MOST_FAILURES) {
            for (file, item) in subject.locate(id, failure, sources) {
                let is_new = subject.tests.iter().all(|test| test.file != file || test.item.lines != item.lines);
                if let Some(outline) = sources.outline(&file).filter(|_| is_new && subject.tests.len() < MOST_TESTS) {
                    subject.names.extend(outline.identifiers(item.lines.clone()).map(str::to_owned));
                    let mut piece = Piece { score: 1.0, ..Piece::whole(&file, &outline, item) };
                    piece.weights = weights(&piece, id, failure);
                    subject.tests.push(piece);
                }
            }
        }
        Self { failures, ..subject }
    }

    /// The test that `id` names. Where a runner knows only that something failed, the tests that its output names.
    fn locate(&mut self, id: &TestId, failure: &Failure, sources: &mut Sources) -> Vec<(RelPath, Item)> {
        let said = format!("{} {} {}", id.name, failure.message, failure.detail);
        let mut files = vec![id.file.clone()];
        if sources.outline(&id.file).is_none() {
            let named = said.split(|c: char| c.is_whitespace() || "\"'():,".contains(c)).filter_map(RelPath::new);
            let all = failure.frames.iter().map(|frame| frame.file.clone()).chain(named);
            let all: BTreeSet<RelPath> = all.collect();
            files = all.into_iter().filter(|file| sources.is_test_code(file) && sources.text(file).is_some()).collect();
        }
        let said: BTreeSet<&str> = identifiers(&said).collect();
        let mut found = Vec::new();
        for file in files.into_iter().take(MOST_TESTS) {
            let Some(outline) = sources.outline(&file) else { continue };
            let discover = || sources.suite.discover(&file, &sources.text(&file).unwrap_or_default());
            let tests = self.discovered.entry(file.clone()).or_insert_with(discover).iter();
            let is_meant = |test: &&Discovered| match file == id.file {
                true => TestId::new(file.clone(), &test.name).covers(id),
                false => identifiers(&test.name).all(|name| said.contains(name)),
            };
            let named = tests.filter(is_meant).max_by_key(|test| test.name.len());
            let named = named.map(|test| Item::spanning(&test.name, test.lines.clone(), test.name_line));
            // A test that is inherited or made at run time is found by where it failed.
            let framed =
                || failure.frames.iter().find(|frame| frame.file == file).map(|frame| outline.around(frame.line));
            found.extend(named.or_else(framed).map(|item| (file.clone(), item)));
        }
        found
    }

    /// The other failing tests that may have the same cause. The likeliest come first.
    pub fn siblings(&self, reports: &[&RunReport]) -> Vec<(TestId, Failure)> {
        let others: BTreeMap<&TestId, &Failure> = reports.iter().flat_map(|report| report.failures()).collect();
        let closeness = |id: &TestId, failure: &Failure| {
            let to_target = |(target, its): &(TestId, Failure)| match () {
                () if without_case(&id.name) == without_case(&target.name) => 3,
                () if failure.has_error_of(its) => 2,
                () => u8::from(id.file == target.file),
            };
            self.failures.iter().take(MOST_FAILURES).map(to_target).max().unwrap_or(0)
        };
        let is_target = |id: &TestId| self.failures.iter().any(|(target, _)| target.covers(id) || id.covers(target));
        let mut siblings: Vec<_> =
            others.into_iter().filter(|(id, it)| !is_target(id) && closeness(id, it) > 0).collect();
        siblings.sort_by_cached_key(|(id, failure)| std::cmp::Reverse(closeness(id, failure)));
        siblings.into_iter().map(|(id, failure)| (id.clone(), failure.clone())).collect()
    }

    pub fn frames(&self) -> impl Iterator<Item = &[Frame]> {
        self.failures.iter().take(MOST_TESTS).map(|(_, failure)| failure.frames.as_slice())
    }

    /// Words that the faulty code is likely to hold too, each with its weight.
    pub fn topic(&self) -> BTreeMap<String, f32> {
        let mut topic = BTreeMap::new();
        let mut add = |found: BTreeSet<String>, weight: f32| {
            found.into_iter().for_each(|word| *topic.entry(word).or_default() += weight);
        };
        let failures = || self.failures.iter().take(MOST_TESTS);
        add(words(self.names.iter().map(String::as_str)), 1.0);
        add(words(failures().flat_map(|(id, _)| identifiers(&id.name))), 1.0);
        add(words(failures().map(|(id, _)| stem(id.file.name()))), 0.3);
        add(words(failures().flat_map(|(_, failure)| identifiers(&failure.message).take(80))), 0.5);
        topic
    }

    /// The fixtures, helpers and data that the tests ran or name, those that they name first.
    pub fn support(&self, ran: &Ran, sources: &mut Sources) -> Vec<Piece> {
        let own: BTreeSet<&RelPath> = self.tests.iter().map(|test| &test.file).collect();
        let is_above =
            |file: &RelPath| own.iter().any(|own| file.parent().is_some_and(|folder| own.is_within(&folder)));
        let shared = sources.code().filter(|file| !Suite::may_hold_tests(file) && is_above(file));
        let framed = self.frames().flatten().map(|frame| &frame.file);
        let files = own.iter().copied().chain(framed).chain(ran.keys()).chain(shared.take(200));
        let files: BTreeSet<RelPath> = files.filter(|file| sources.is_test_code(file)).take(40).cloned().collect();

        let mut unused = Vec::new();
        for file in files {
            let Some(outline) = sources.outline(&file) else { continue };
            let tests = self.discovered.get(&file).into_iter().flatten();
            let is_test = |item: &Item| tests.clone().any(|test| item.lines.contains(&test.name_line));
            let items = outline.items.iter().filter(|item| !is_test(item));
            unused.extend(items.map(|item| Piece::whole(&file, &outline, item.clone())));
        }
        let mut names = self.names.clone();
        let mut used = Vec::new();
        for round in 0..3 {
            let executed = |piece: &Piece| {
                let framed = |frame: &Frame| frame.file == piece.file && piece.item.lines.contains(&frame.line);
                piece.item.kind == Kind::Function
                    && (piece.ran(ran).next().is_some() || self.frames().flatten().any(framed))
            };
            let is_used = |piece: &mut Piece| {
                let in_reach = piece.item.owner.as_ref().is_none_or(|owner| {
                    names.contains(owner) || self.tests.iter().any(|test| test.item.name.contains(owner))
                });
                (in_reach && names.contains(&piece.item.name)) || (round > 0 && executed(piece))
            };
            for piece in unused.extract_if(.., is_used).collect::<Vec<_>>() {
                names.extend(piece.outline.identifiers(piece.item.lines.clone()).map(str::to_owned));
                used.push(Piece { score: 1.0 / (1.0 + round as f32 / 4.0), ..piece });
            }
        }
        used
    }
}

/// In a long test, what matters is the line that failed, what led up to it, and the parameters of the failing case.
fn weights(test: &Piece, id: &TestId, failure: &Failure) -> BTreeMap<u32, f32> {
    let Piece { file, outline, item, .. } = test;
    let frame = failure.frames.iter().rfind(|frame| frame.file == *file && item.lines.contains(&frame.line));
    let failed_at = frame.map_or(*item.lines.end(), |frame| frame.line);
    let case = id.name.split_once(['[', '/']).map_or("", |(_, case)| case);
    let (case, said) = (words(identifiers(case)), format!("{} {}", id.name, failure.message));
    // How much of a row the failure repeats, in the case's name or in its message.
    let likeness = |line: u32| {
        let values = regex!(r#""([^"]+)"|'([^']+)'|`([^`]+)`|\b(\d[\d.]*)"#).captures_iter(outline.line(line));
        let values = values.filter_map(|found| found.iter().skip(1).flatten().next()).map(|value| value.as_str());
        let repeated = values.filter(|value| said.contains(value) || said.contains(&value.replace(' ', "_")));
        repeated.map(str::len).sum::<usize>() + 4 * words(outline.identifiers([line])).intersection(&case).count()
    };
    let is_row = |line: &u32| regex!(r"^\s*([\w.]*\(|[\[{]).*[\])}],\s*((#|//).*)?$").is_match(outline.line(*line));
    let before: Vec<u32> = item.lines.clone().take(5000).filter(|line| *line < failed_at).collect();
    let (rows, best) =
        (before.iter().filter(|line| is_row(line)).count(), before.iter().map(|line| likeness(*line)).max());
    let is_failing_row = |line: u32| Some(likeness(line)) == best && best > Some(0);
    let indent = |line: u32| outline.line(line).len() - outline.line(line).trim_start().len();
    let goes_on =
        |line: &u32| indent(*line) > indent(failed_at) || outline.line(*line).trim_start().starts_with([')', ']']);
    let statement_end = (failed_at + 1..=*item.lines.end()).take_while(goes_on).last().unwrap_or(failed_at);
    let weight = |line: u32| match line < *item.head.start() {
        _ if line < failed_at && is_failing_row(line) => 1.0,
        _ if (failed_at + 1..=statement_end).contains(&line) => 1.0,
        _ if rows > LONGEST_WHOLE_TABLE && best > Some(0) && line != failed_at && is_row(&line) => 0.0,
        true => 0.2 / line as f32,
        false if line > failed_at => 0.2 / line as f32,
        false => 0.3 + 1.0 / (1 + failed_at - line) as f32,
    };
    item.lines.clone().take(5000).map(|line| (line, weight(line))).collect()
}
