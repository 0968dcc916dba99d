//! The failing tests themselves: their source, the fixtures and helpers that they use, and what they talk about.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::excerpt::Piece;
use super::outline::{Item, Kind};
use super::sources::{Sources, stem};
use super::spectrum::{Ran, without_case};
use super::words::{identifiers, words};
use crate::runner::{Discovered, Failure, Frame, TestId};
use crate::workspace::RelPath;

const MOST_TESTS: usize = 4;

#[derive(Default)]
pub(super) struct Subject {
    pub failures: Vec<(TestId, Failure)>,
    pub tests: Vec<Piece>,
    /// The identifiers in the tests.
    pub names: BTreeSet<String>,
    /// Every test in the failing tests' files, which may hold the code under test too.
    discovered: BTreeMap<RelPath, Vec<Discovered>>,
}

impl Subject {
    pub fn new(failures: Vec<(TestId, Failure)>, sources: &mut Sources) -> Self {
        let mut subject = Self::default();
        for (id, failure) in &failures {
            if subject.tests.len() == MOST_TESTS {
                break;
            }
            let Some(outline) = sources.outline(&id.file) else { continue };
            let discover = || sources.suite.discover(&id.file, &sources.text(&id.file).unwrap_or_default());
            let discovered = subject.discovered.entry(id.file.clone()).or_insert_with(discover);
            let covering = discovered.iter().filter(|test| TestId::new(id.file.clone(), &test.name).covers(id));
            let own_frames = || failure.frames.iter().filter(|frame| frame.file == id.file).map(|frame| frame.line);
            // A test that is inherited or made at run time is found by where it failed.
            let found = match covering.max_by_key(|test| test.name.len()) {
                Some(test) => Some(Item::spanning(&test.name, test.lines.clone(), test.name_line)),
                None => own_frames().next().map(|line| outline.around(line)),
            };
            let Some(item) = found else { continue };
            if subject.tests.iter().any(|test| test.file == id.file && test.item.lines == item.lines) {
                continue;
            }
            let failed_at = own_frames().rfind(|line| item.lines.contains(line)).unwrap_or(*item.lines.end());
            let case = words(identifiers(&id.name[without_case(&id.name).len()..]));
            let weight = |line: u32| match line < *item.head.start() {
                // Of a long list of parameters, those of the failing case matter.
                true if words(outline.identifiers([line])).is_disjoint(&case) => 0.2 / line as f32,
                true => 0.5,
                false if line > failed_at => 0.2 / line as f32,
                false => 0.3 + 1.0 / (1 + failed_at - line) as f32,
            };
            let weights = item.lines.clone().map(|line| (line, weight(line))).collect();
            subject.names.extend(outline.identifiers(item.lines.clone()).map(str::to_owned));
            subject.tests.push(Piece { file: id.file.clone(), outline, item, score: 1.0, weights });
        }
        Self { failures, ..subject }
    }

    pub fn frames(&self) -> impl Iterator<Item = &[Frame]> {
        self.failures.iter().take(MOST_TESTS).map(|(_, failure)| failure.frames.as_slice())
    }

    pub fn is_test_code(&self, file: &RelPath, lines: &RangeInclusive<u32>, sources: &Sources) -> bool {
        let overlaps = |test: &Discovered| test.lines.start() <= lines.end() && lines.start() <= test.lines.end();
        self.discovered.get(file).is_some_and(|tests| tests.iter().any(overlaps)) || sources.is_test_code(file)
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
        let shared =
            sources.files.iter().filter(|file| !sources.suite.framework.may_hold_tests(file) && is_above(file));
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
