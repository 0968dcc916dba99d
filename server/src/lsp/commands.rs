//! Reads the arguments of each command. A command starts its work and returns a run's id at once.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use engine::display::one_line;
use engine::{RelPath, Target, TestId};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower_lsp::jsonrpc;
use tower_lsp::lsp_types::Url;

use super::extensions::{APPLY, CANCEL, COMMANDS, DISCARD, FIX, Purpose, RETRY, RUN, SHOW_RUN, UPDATE_TEST};
use super::state::{Order, Owners, Place, Server, State};

#[derive(Default, Deserialize)]
struct OnTests {
    uri: Option<Url>,
    test: Option<String>,
    line: Option<u32>,
    hint: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct OnRun {
    pub run: Option<String>,
    hint: Option<String>,
}

pub fn refusal(error: anyhow::Error) -> jsonrpc::Error {
    jsonrpc::Error::invalid_params(format!("{error:#}"))
}

fn read<T: DeserializeOwned + Default>(argument: &Value, command: &str, shape: &str) -> Result<T> {
    let read = Option::<T>::deserialize(argument).with_context(|| format!("{command} takes one object, {shape}"))?;
    Ok(read.unwrap_or_default())
}

/// An input box that was left empty sends an empty string.
fn unless_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

impl Server {
    pub fn execute(&self, command: &str, argument: &Value) -> Result<String> {
        let on_tests = |purpose| self.start_on(read(argument, command, "{uri?, test?, line?, hint?}")?, purpose);
        let on_run = || read::<OnRun>(argument, command, "{run?, hint?}");
        match command {
            FIX => on_tests(Purpose::Fix),
            RUN => on_tests(Purpose::Run),
            UPDATE_TEST => on_tests(Purpose::UpdateTest),
            CANCEL => self.state().cancel(on_run()?.run.as_deref()),
            APPLY => self.apply(on_run()?.run.as_deref()),
            DISCARD => self.state().discard(on_run()?.run.as_deref()),
            RETRY => on_run().and_then(|OnRun { run, hint }| self.retry(run.as_deref(), hint)),
            SHOW_RUN => self.show_run(on_run()?.run.as_deref()),
            _ => bail!("`{}` is not a command of testmend; it has {}", one_line(command, 80), COMMANDS.join(", ")),
        }
    }

    fn start_on(&self, asked: OnTests, purpose: Purpose) -> Result<String> {
        let mut state = self.state();
        let (test, hint) = (unless_blank(asked.test), unless_blank(asked.hint));
        let places = match &asked.uri {
            Some(uri) => {
                let place = state.spellings.learn(uri).and_then(|path| state.locate(&path));
                vec![place.context("This document is not a file on disk. Save it in the project first")?]
            }
            None => state.default_places(),
        };
        let mut runs = Vec::new();
        for place in places {
            let targets = match (&test, asked.line) {
                (Some(test), _) => vec![state.named(&place, test)],
                (None, Some(line)) => state.on_line(&place, line).into_iter().map(Target::Test).collect(),
                (None, None) => vec![Target::Test(place.test(""))],
            };
            let mut order = Order::new(purpose, &place.root, targets);
            order.job.hint.clone_from(&hint);
            runs.push(self.start(&mut state, order));
        }
        runs.into_iter()
            .next()
            .context("No folder is open. Open the project's folder, or give the `uri` of a test file")
    }

    pub fn retry(&self, run: Option<&str>, hint: Option<String>) -> Result<String> {
        let mut state = self.state();
        let earlier = state.stored_run(run.or(state.pending.last().map(|fix| fix.run.as_str())))?;
        ensure!(!earlier.is_running(), "Run {} has not ended yet; cancel it first", earlier.id);
        let mut order = earlier.order.clone();
        (order.job.continues, order.job.hint) = (Some(earlier.id.clone()), unless_blank(hint));
        // A run that found no fix has none to discard.
        state.discard(order.continues.as_deref()).ok();
        Ok(self.start(&mut state, order))
    }

    /// A saved test file is run. For any other file, the open and the failing test files are.
    pub fn run_on_save(&self, state: &mut State, saved: &Place) {
        let mut files = vec![saved.file.clone()];
        if state.tests(saved).is_empty() {
            files = state.documents.open_paths().filter_map(|path| RelPath::of(&saved.root, path)).collect();
            files.retain(|file| !state.tests(&Place::new(&saved.root, file)).is_empty());
            files.extend(state.project(&saved.root).verdicts.failing_files());
            files.retain(|file| file.under(&saved.root).exists());
        }
        files.sort();
        files.dedup();
        if files.is_empty() {
            return;
        }
        let targets = files.into_iter().map(|file| Target::Test(TestId::all_in(file))).collect();
        let order = Order { unasked: true, ..Order::new(Purpose::Run, &saved.root, targets) };
        // What an earlier save started is testing text that is gone.
        state
            .runs
            .iter()
            .filter(|run| run.order.unasked && order.includes(&run.order))
            .for_each(|run| run.cancel.cancel());
        self.start(state, order);
    }
}

impl State {
    /// What a command without a file means: the workspace folders with known failures, or else all of them.
    fn default_places(&self) -> Vec<Place> {
        let mut places: Vec<Place> = self.folders.iter().filter_map(|folder| self.locate(folder)).collect();
        if places.is_empty() {
            places = self.projects.keys().map(|root| Place::new(root, &RelPath::default())).collect();
        }
        let is_failing = |place: &Place| {
            let files = self.projects.get(&place.root).map(|project| project.verdicts.failing_files());
            files.is_some_and(|files| files.iter().any(|file| file.is_within(&place.file)))
        };
        if places.iter().any(is_failing) {
            places.retain(is_failing);
        }
        places
    }

    /// `spelling` is a whole id, with its file from any folder, or a test's name with or without what encloses it.
    fn named(&mut self, place: &Place, spelling: &str) -> Target {
        if place.path().is_dir() {
            return Target::Spelled(spelling.to_owned());
        }
        let (path, rest) = spelling.split_once("::").unwrap_or((spelling, ""));
        let name = if Path::new(path).file_name() == Some(place.file.name().as_ref()) { rest } else { spelling };
        let tests = self.tests(place);
        if name.is_empty() || Owners::new(&tests).of(&place.test(name)).is_some() {
            return Target::Test(place.test(name));
        }
        let ends_so = |whole: &str| ["::", " > "].iter().any(|mark| whole.ends_with(&format!("{mark}{name}")));
        match tests.iter().find(|test| ends_so(&test.name)) {
            Some(test) => Target::Test(place.test(&test.name)),
            // A dotted name, such as unittest's, holds its own module.
            None if name == spelling && name.contains('.') && !name.contains(' ') => Target::Spelled(name.to_owned()),
            None => Target::Test(place.test(name)),
        }
    }

    fn on_line(&mut self, place: &Place, line: u32) -> Vec<TestId> {
        let tests = self.tests(place);
        if let Some(test) = tests.iter().rfind(|test| test.lines.contains(&line.saturating_add(1))) {
            return vec![place.test(&test.name)];
        }
        let failed_here = self.failed_on(place, &(line..=line));
        if failed_here.is_empty() { vec![place.test("")] } else { failed_here }
    }
}
