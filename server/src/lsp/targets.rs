//! Which tests a command means.

use std::path::{Path, PathBuf};

use engine::{Language, RelPath, Role, Suite, Target, TestId, without_runner_marks};
use regex::regex;

use super::extensions::{Argument, Purpose};
use super::state::{Order, Place, Server, State};

impl Server {
    pub fn open_folders(&self) -> Vec<Place> {
        let folders: Vec<PathBuf> = self.state().folders.clone();
        let places: Vec<Place> = folders.iter().filter_map(|folder| self.locate(folder)).collect();
        match places.is_empty() {
            true => self.state().projects.keys().map(|root| Place::new(root, &RelPath::default())).collect(),
            false => places,
        }
    }

    /// What a command without a file means: the workspace folders with known failures, or else all of them.
    pub fn default_places(&self) -> Vec<Place> {
        let (mut places, state) = (self.open_folders(), self.state());
        let is_failing = |place: &Place| {
            let files = state.projects.get(&place.root).map(|project| project.verdicts.failing_files());
            files.is_some_and(|files| files.iter().any(|file| file.is_within(&place.file)))
        };
        if places.iter().any(is_failing) {
            places.retain(is_failing);
        }
        places
    }

    pub fn order_for(&self, place: &Place, asked: &Argument, purpose: Purpose) -> Order {
        let is_folder = place.path().is_dir();
        if purpose == Purpose::Verify {
            let holds = |folder: &Place| folder.root == place.root && place.file.is_within(&folder.file);
            let around = || self.open_folders().into_iter().find(holds).map(|folder| folder.file).unwrap_or_default();
            let mut order = Order { base: asked.base.clone(), ..Order::new(purpose, &place.root, Vec::new()) };
            order.job.folder = if is_folder { place.file.clone() } else { around() };
            return order;
        }
        let mut state = self.state();
        let tests = match (&asked.test, asked.line) {
            (Some(test), _) if is_folder => {
                return Order::new(purpose, &place.root, vec![Target::Spelled(test.clone())]);
            }
            (Some(test), _) => return Order::new(purpose, &place.root, vec![state.named(place, test)]),
            (None, Some(line)) if !asked.changed => state.on_line(place, line),
            _ => Vec::new(),
        };
        if !tests.is_empty() {
            return Order::on_tests(purpose, &place.root, tests);
        }
        let source = state.documents.get(&place.path()).and_then(|it| Some((it.suite()?.clone(), it.text.clone())));
        drop(state);
        // A runner's settings can make a test file of any name.
        let has_no_test =
            |(suite, text): &(Suite, ropey::Rope)| suite.discover(&place.file, &text.to_string()).is_empty();
        match source.filter(|source| asked.changed || (is_source(&place.file) && has_no_test(source))) {
            Some((suite, _)) => {
                let mut order = Order::on_tests(purpose, &place.root, [TestId::all_in(suite.home)]);
                order.job.only_newly_broken = purpose != Purpose::Run;
                order
            }
            None => Order::on_tests(purpose, &place.root, [place.test("")]),
        }
    }
}

/// Judged by its name.
pub fn is_source(file: &RelPath) -> bool {
    Language::of(file.as_str()).is_some() && Suite::roles(file, "").all(|role| role != Role::Test)
}

impl State {
    /// `spelling` is a whole id, with its file from any folder, or a test's name with or without what encloses it.
    fn named(&mut self, place: &Place, spelling: &str) -> Target {
        let spelling = without_runner_marks(spelling);
        let (path, rest) = spelling.split_once("::").unwrap_or((&spelling, ""));
        let name = if Path::new(path).file_name() == Some(place.file.name().as_ref()) { rest } else { &spelling };
        let tests = self.tests(place);
        if name.is_empty() || tests.owners()(&place.test(name)).is_some() {
            return Target::Test(place.test(name));
        }
        let ends_so = |whole: &str| ["::", " > ", "/"].iter().any(|mark| whole.ends_with(&format!("{mark}{name}")));
        // unittest's dotted names and Cargo's paths hold their own module.
        let holds_module = |name: &str| {
            regex!(r"^(\w+ \()?\w+(\.\S+)+$").is_match(name)
                || tests.all.iter().any(|it| name.ends_with(&format!("::{}", it.name)))
        };
        match tests.all.iter().find(|test| ends_so(&test.name)) {
            Some(test) => Target::Test(place.test(&test.name)),
            None if name == spelling && holds_module(name) => Target::Spelled(name.to_owned()),
            None => Target::Test(place.test(name)),
        }
    }

    fn on_line(&mut self, place: &Place, line: u32) -> Vec<TestId> {
        let tests: Vec<TestId> = self.tests(place).on_line(line).iter().map(|test| place.test(&test.name)).collect();
        if tests.is_empty() { self.failed_on(place, &(line..=line)) } else { tests }
    }
}
