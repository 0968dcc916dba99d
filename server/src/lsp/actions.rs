//! What is offered on a line: code actions, lenses and the list of tests. Nothing here runs the project's code.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use engine::{Discovered, RelPath, TestId};
use serde_json::{Value, json};
use tower_lsp::lsp_types::{CodeAction, CodeActionKind, CodeLens, Command, Diagnostic, Range};

use super::extensions::{APPLY, FIX, ListedTest, RUN, Standing, UPDATE_TEST, UPDATE_TITLE};
use super::state::{Mark, Place, State, short_name};

/// A selection can hold thousands of tests, and a menu cannot.
const MOST_TESTS: usize = 8;

impl State {
    /// `lines` are counted from 0. `shown` are the diagnostics that the client has there.
    pub fn actions(&mut self, place: &Place, lines: &RangeInclusive<u32>, shown: &[Diagnostic]) -> Vec<CodeAction> {
        let touches = |first: u32, last: u32| first <= *lines.end() && *lines.start() <= last;
        let marks = self.marks(place);
        let marked_here = marks.iter().filter(|mark| touches(*mark.lines.start(), *mark.lines.end()));
        let mut failing: Vec<TestId> = marked_here.map(|mark| mark.test.clone()).take(MOST_TESTS).collect();
        let in_test = failing.clone();
        failing.extend(self.failed_on(place, lines).into_iter().filter(|test| !in_test.contains(test)));
        failing.truncate(MOST_TESTS);

        let mut commands = Vec::new();
        for fix in self.pending.iter().rev().filter(|fix| fix.root == place.root) {
            if fix.changes(&place.file) || in_test.iter().any(|test| fix.mends(test)) {
                commands.push(command(format!("Apply fix: {}", fix.name), APPLY, json!({"run": fix.run})));
            }
        }
        for test in &failing {
            commands.push(self.on_test(format!("Fix failing test: {}", short_name(test)), FIX, place, test));
        }
        let tests = self.tests(place);
        for test in tests.iter().filter(|test| touches(test.lines.start() - 1, test.name_line - 1)).take(MOST_TESTS) {
            let (id, project) = (place.test(&test.name), self.project(&place.root));
            if !failing.contains(&id) && project.verdicts.passed_at(&id) <= project.edited {
                commands.push(self.on_test(format!("Run and fix: {}", short_name(&id)), FIX, place, &id));
            }
        }
        let outdated = &self.project(&place.root).outdated;
        if let Some(test) = in_test.iter().find(|test| outdated.iter().any(|case| test.covers(case))) {
            commands.push(self.on_test(UPDATE_TITLE.to_owned(), UPDATE_TEST, place, test));
        }
        if !failing.is_empty() && (marks.len() > 1 || self.project(&place.root).verdicts.failing_files().len() > 1) {
            let everything = TestId::all_in(RelPath::default());
            commands.push(self.on_test("Fix all failing tests".to_owned(), FIX, place, &everything));
        }

        let ours: Vec<_> = shown.iter().filter(|shown| shown.source.as_deref() == Some("testmend")).cloned().collect();
        let action = |command: Command| CodeAction {
            title: command.title.clone(),
            kind: Some(CodeActionKind::QUICKFIX),
            diagnostics: (!ours.is_empty()).then(|| ours.clone()),
            command: Some(command),
            ..CodeAction::default()
        };
        commands.into_iter().map(action).collect()
    }

    pub fn lenses(&mut self, place: &Place) -> Vec<CodeLens> {
        let (tests, marks, columns) = (self.tests(place), self.marks(place), self.abilities.columns);
        let Some(text) = self.documents.get(&place.path()).map(|document| document.text.clone()) else { return vec![] };
        let runs = tests.iter().map(|test| (test.name_line - 1, "Run", RUN, place.test(&test.name)));
        let fixes = marks.into_iter().map(|mark| (mark.line, "Fix", FIX, mark.test));
        let lens = |(line, title, name, test): (u32, &str, &str, TestId)| CodeLens {
            range: columns.line_range(&text, line),
            command: Some(self.on_test(title.to_owned(), name, place, &test)),
            data: None,
        };
        let mut lenses: Vec<CodeLens> = runs.chain(fixes).map(lens).collect();
        lenses.sort_by_key(|lens| lens.range.start.line);
        lenses
    }

    pub fn listed_tests(&mut self, place: &Place) -> Vec<ListedTest> {
        let (tests, marks, columns) = (self.tests(place), self.marks(place), self.abilities.columns);
        let Some(text) = self.documents.get(&place.path()).map(|document| document.text.clone()) else { return vec![] };
        let marks: HashMap<&TestId, &Mark> = marks.iter().map(|mark| (&mark.test, mark)).collect();
        let verdicts = &self.project(&place.root).verdicts;
        let listed = |test: &Discovered| {
            let id = place.test(&test.name);
            let (status, message) = match marks.get(&id) {
                Some(mark) => (Standing::Failed, mark.message.clone()),
                None if verdicts.passed_at(&id).is_some() => (Standing::Passed, String::new()),
                None => (Standing::Unknown, String::new()),
            };
            let [first, last] = [test.name_line, *test.lines.end()].map(|line| columns.line_range(&text, line - 1));
            let range = Range::new(first.start, last.end);
            ListedTest { id: id.to_string(), name: test.name.clone(), range, status, message }
        };
        tests.iter().map(listed).collect()
    }

    fn on_test(&self, title: String, name: &str, project: &Place, test: &TestId) -> Command {
        let mut argument = json!({"uri": self.spellings.spell(&test.file.under(&project.root))});
        if !test.is_scope() {
            argument["test"] = test.to_string().into();
        }
        command(title, name, argument)
    }
}

pub fn command(title: String, name: &str, argument: Value) -> Command {
    Command::new(title, name.to_owned(), Some(vec![argument]))
}
