//! The project's code as evidence may see it. Every file is read through here, and `read` leaves out those that are withheld.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use base::RelPath;
use languages::Language;
use languages::names::identifiers;
use testbed::{Role, Suite};

use crate::outline::{Item, Outline};

/// A larger file is generated or data, and its tree would take more memory than all the rest.
const LARGEST_FILE: usize = 600_000;
/// Bounds on one search for definitions, so that its cost does not grow with the project.
const MOST_READ: usize = 60;
const MOST_PARSED: usize = 6;

type Reader<'a> = dyn Fn(&RelPath) -> Option<String> + Send + Sync + 'a;

pub(super) struct Sources<'a> {
    pub suite: Suite,
    files: &'a [RelPath],
    read: Box<Reader<'a>>,
    outlines: BTreeMap<RelPath, Option<Arc<Outline>>>,
    neighbours: BTreeMap<RelPath, Vec<RelPath>>,
    defined: BTreeMap<RelPath, HashSet<String>>,
    inline_tests: BTreeMap<RelPath, Vec<RangeInclusive<u32>>>,
}

impl<'a> Sources<'a> {
    pub fn new(suite: Suite, files: &'a [RelPath], read: Box<Reader<'a>>) -> Self {
        let (outlines, neighbours, defined, inline_tests) = Default::default();
        Self { suite, files, read, outlines, neighbours, defined, inline_tests }
    }

    /// The files in a language that we parse.
    pub fn code(&self) -> impl Iterator<Item = &'a RelPath> + use<'a> {
        self.files.iter().filter(|file| Language::of(file.as_str()).is_some())
    }

    pub fn text(&self, file: &RelPath) -> Option<String> {
        (self.read)(file).filter(|text| text.len() <= LARGEST_FILE)
    }

    pub fn outline(&mut self, file: &RelPath) -> Option<Arc<Outline>> {
        if !self.outlines.contains_key(file) {
            let outline = self.text(file).map(|text| Arc::new(Outline::new(file.as_str(), &text)));
            self.outlines.insert(file.clone(), outline);
        }
        self.outlines.get(file)?.clone()
    }

    pub fn is_test_code(&self, file: &RelPath) -> bool {
        Suite::roles(file, "").any(|role| matches!(role, Role::Test | Role::Settings))
    }

    /// Also true of a test that lies in a source file, but not of a function with an example in its documentation.
    pub fn is_of_a_test(&mut self, file: &RelPath, item: &Item) -> bool {
        if self.is_test_code(file) {
            return true;
        }
        if !self.inline_tests.contains_key(file) {
            let tests = self.suite.discover(file, &self.text(file).unwrap_or_default());
            self.inline_tests.insert(file.clone(), tests.into_iter().map(|test| test.lines).collect());
        }
        self.inline_tests[file].iter().any(|test| test.contains(item.head.start()))
    }

    /// The files, other than tests, from which `from` may take one of `names`.
    pub fn used_by(&mut self, from: &RelPath, outline: &Outline, names: &BTreeSet<&str>) -> Vec<RelPath> {
        if !self.neighbours.contains_key(from) {
            self.neighbours.insert(from.clone(), self.near(from, outline));
        }
        let mut used = Vec::new();
        for file in self.neighbours.get(from).into_iter().flatten() {
            if !self.defined.contains_key(file) {
                self.defined.insert(file.clone(), defined_names(&self.text(file).unwrap_or_default()));
            }
            if self.defined.get(file).is_some_and(|defined| names.iter().any(|name| defined.contains(*name))) {
                used.push(file.clone());
            }
            if used.len() == MOST_PARSED {
                break;
            }
        }
        used
    }

    /// Of the files near `starts`, those that hold most of the topic's rarer words.
    pub fn about<'b>(
        &self,
        starts: impl Iterator<Item = (&'b RelPath, &'b Outline)>,
        topic: &BTreeMap<String, f32>,
    ) -> Vec<RelPath> {
        let near: BTreeSet<RelPath> = starts.flat_map(|(file, outline)| self.near(file, outline)).collect();
        let held = |file: &RelPath| {
            let text = self.text(file).unwrap_or_default().to_lowercase();
            topic.keys().take(200).filter(|word| text.contains(*word)).collect::<Vec<_>>()
        };
        let held: Vec<_> = near.iter().map(|file| (file, held(file))).collect();
        let mut holders: BTreeMap<&String, f32> = BTreeMap::new();
        held.iter().flat_map(|(_, words)| words).for_each(|word| *holders.entry(word).or_default() += 1.0);
        let score = |words: &[&String]| words.iter().map(|word| topic[*word] / holders[word].sqrt()).sum::<f32>();
        let mut ranked: Vec<_> = held.iter().map(|(file, words)| (score(words), *file)).collect();
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        ranked.retain(|(score, _)| *score > 0.0);
        ranked.into_iter().take(MOST_PARSED).map(|(_, file)| file.clone()).collect()
    }

    /// The files that the imports or the name of `from` point to, and then the nearest.
    fn near(&self, from: &RelPath, outline: &Outline) -> Vec<RelPath> {
        let imported: BTreeSet<&str> = outline.identifiers(outline.imports.iter().copied()).collect();
        let own_words: BTreeSet<&str> = stem(from.name()).split(['_', '-']).collect();
        let closeness = |file: &RelPath| {
            let mut parts = file.as_str().rsplit('/');
            let (name, folder) = (stem(parts.next().unwrap_or_default()), parts.next().unwrap_or_default());
            4 * usize::from(own_words.contains(name))
                + 4 * usize::from(imported.contains(name))
                + 3 * usize::from(imported.contains(folder))
                + shared_folders(from, file).min(3)
        };
        let mut ranked: Vec<_> = self.code().filter(|file| *file != from).map(|f| (closeness(f), f)).collect();
        ranked.sort_by_key(|(closeness, _)| std::cmp::Reverse(*closeness));
        let nearest = ranked.into_iter().map(|(_, file)| file).take(20 * MOST_READ);
        let only_declares = |file: &RelPath| file.name().rsplit('.').nth(1) == Some("d");
        nearest.filter(|file| !self.is_test_code(file) && !only_declares(file)).take(MOST_READ).cloned().collect()
    }
}

/// A guess that spares parsing: a definition has its name among the first words of a line that is indented little.
fn defined_names(text: &str) -> HashSet<String> {
    let outer = text.lines().filter(|line| !line.starts_with("     ") && !line.contains("import "));
    let heads = outer.filter_map(|line| {
        let is_top = !line.starts_with([' ', '\t', '#', '/']);
        line.split_once('=').or(line.rsplit_once(['(', '{'])).map(|(head, _)| head).or(is_top.then_some(line))
    });
    heads.flat_map(|head| identifiers(head).take(5)).map(str::to_owned).collect()
}

pub(super) fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

pub(super) fn shared_folders(left: &RelPath, right: &RelPath) -> usize {
    let shared = left.as_str().split('/').zip(right.as_str().split('/')).take_while(|(left, right)| left == right);
    let beside =
        left.as_str().rsplit_once('/').map(|pair| pair.0) == right.as_str().rsplit_once('/').map(|pair| pair.0);
    shared.count() + usize::from(beside)
}
