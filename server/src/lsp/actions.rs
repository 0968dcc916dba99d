//! What is offered on a line: code actions, lenses and the list of tests. Nothing here runs the project's code.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use engine::{Discovered, RelPath, TestId};
use serde_json::{Value, json};
use tower_lsp::lsp_types::{CodeAction, CodeActionKind, CodeLens, Command, Diagnostic, Range};

use super::documents::Document;
use super::extensions::{APPLY, FIX, ListedTest, RUN, SWITCH, Standing, UPDATE_TEST, UPDATE_TITLE};
use super::state::{FixStage, Mark, Place, State, short_name};
use super::targets::is_source;

/// A selection can hold thousands of tests, and a menu cannot.
const MOST_TESTS: usize = 8;

impl State {
    /// `lines` are counted from 0. `shown` are the diagnostics that the client has there. What would keep the lightbulb
    /// on in a whole file is offered there only if the user `has_asked`.
    pub fn actions(
        &mut self,
        place: &Place,
        lines: &RangeInclusive<u32>,
        shown: &[Diagnostic],
        has_asked: bool,
    ) -> Vec<CodeAction> {
        let touches = |first: u32, last: u32| first <= *lines.end() && *lines.start() <= last;
        let marks = self.marks(place);
        let marked_here: Vec<&Mark> =
            marks.iter().filter(|mark| touches(*mark.lines.start(), *mark.lines.end())).take(MOST_TESTS).collect();
        let mut failing: Vec<TestId> = marked_here.iter().map(|mark| mark.test.clone()).collect();
        let elsewhere: Vec<_> =
            self.failed_on(place, lines).into_iter().filter(|test| !failing.contains(test)).collect();
        failing.extend(elsewhere);
        failing.truncate(MOST_TESTS);
        let tests = self.tests(place);
        let tests_here = tests.all.iter().filter(|test| touches(test.lines.start() - 1, test.lines.end() - 1));
        let tests_here: Vec<TestId> = tests_here.take(MOST_TESTS).map(|test| place.test(&test.name)).collect();
        let cases_here = || marked_here.iter().flat_map(|mark| &mark.cases);

        let mut commands = self.fix_commands(place, &tests_here.iter().chain(cases_here()).collect::<Vec<_>>());
        for test in &failing {
            commands.push(self.on_test(format!("Fix failing test: {}", short_name(test)), FIX, place, test));
        }
        for test in tests_here.iter().filter(|test| !failing.contains(test)) {
            let project = self.project(&place.root);
            if project.verdicts.passed_at(test) <= project.edited {
                commands.push(self.on_test(format!("Run and fix: {}", short_name(test)), FIX, place, test));
            }
        }
        let outdated = &self.project(&place.root).outdated;
        if let Some(mark) = marked_here.iter().find(|mark| mark.cases.iter().any(|case| outdated.contains(case))) {
            commands.push(self.on_test(UPDATE_TITLE.to_owned(), UPDATE_TEST, place, &mark.test));
        }
        if !failing.is_empty() && (marks.len() > 1 || self.project(&place.root).verdicts.failing_files().len() > 1) {
            let everything = TestId::all_in(RelPath::default());
            commands.push(self.on_test("Fix all failing tests".to_owned(), FIX, place, &everything));
        }
        let source = self
            .documents
            .get(&place.path())
            .filter(|it| tests_here.is_empty() && it.version.is_some() && it.suite().is_some());
        let is_changed = |it: &mut Document| {
            lines.clone().take(1000).any(|line| it.is_new_line(line)) || (has_asked && it.is_changed())
        };
        if source.filter(|_| is_source(&place.file)).is_some_and(is_changed) {
            let argument = json!({"uri": self.spellings.spell(&place.path()), "changed": true});
            commands.push(command("Fix the tests that this change broke".to_owned(), FIX, argument));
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

    /// For each fix that is shown, and changes this file or mends one of `tests`.
    fn fix_commands(&self, place: &Place, tests: &[&TestId]) -> Vec<Command> {
        let (mut commands, uri) = (Vec::new(), self.spellings.spell(&place.path()));
        for pending in self.pending.iter().rev().filter(|pending| pending.root == place.root) {
            let shown = pending.preview.fixes.iter().filter(|it| pending.are_at(&[it.number], FixStage::Offered));
            let before = commands.len();
            for card in shown.clone() {
                let mends = |test: &&TestId| pending.fixes.each[card.number - 1].mends(test);
                if tests.iter().any(mends) || card.files.iter().any(|file| Some(&file.uri) == uri.as_ref()) {
                    let argument = json!({"run": pending.run, "fixes": [card.number]});
                    commands.push(command(format!("Apply fix: {}", card.name), APPLY, argument.clone()));
                    commands.extend(
                        card.has_other.then(|| command(format!("Show the other fix: {}", card.name), SWITCH, argument)),
                    );
                }
            }
            if commands.len() > before && shown.clone().count() > 1 {
                commands.push(command(
                    format!("Apply all {} fixes", shown.count()),
                    APPLY,
                    json!({"run": pending.run}),
                ));
            }
        }
        commands
    }

    pub fn lenses(&mut self, place: &Place) -> Vec<CodeLens> {
        let (tests, marks, columns) = (self.tests(place), self.marks(place), self.abilities.columns);
        let Some(text) = self.documents.get(&place.path()).map(|document| document.text.clone()) else { return vec![] };
        let runs = tests.all.iter().map(|test| (test.name_line - 1, "Run", RUN, place.test(&test.name)));
        let fixes = marks.into_iter().map(|mark| (mark.line, "Fix", FIX, mark.test));
        let lens = |(line, title, name, test): (u32, &str, &str, TestId)| CodeLens {
            range: columns.line_range(&text, line),
            command: Some(self.on_test(title.to_owned(), name, place, &test)),
            data: None,
        };
        let mut lenses: Vec<CodeLens> = runs.chain(fixes).map(lens).collect();
        lenses.sort_by_key(|lens| lens.range.start.line);
        // A test that several classes inherit gets one lens, which takes them all by their line.
        lenses.dedup_by(|next, kept| {
            let (Some(later), Some(first)) = (&next.command, &mut kept.command) else { return false };
            let is_same = next.range == kept.range && later.command == first.command;
            if is_same {
                first.arguments =
                    Some(vec![json!({"uri": self.spellings.spell(&place.path()), "line": kept.range.start.line})]);
            }
            is_same
        });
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
        tests.all.iter().map(listed).collect()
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
