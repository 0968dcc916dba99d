//! What a Python user types to run the tests, and where.

use base::{RelPath, RunReport, TestId};

use super::Python;
use crate::launcher::Launcher;
use crate::own_command::OwnCommand;

const TEST_FOLDERS: [&str; 2] = ["tests", "test"];

pub struct Commands {
    pub folder: RelPath,
    kind: Kind,
    test_args: Vec<String>,
    /// What must follow them for the command to find the suite.
    suite: Vec<String>,
    /// Folders with tests that unittest's search from `folder` does not enter.
    unsearched: Vec<RelPath>,
}

#[derive(PartialEq)]
enum Kind {
    Pytest,
    Unittest,
    Django,
}

impl Commands {
    pub fn new(launcher: &Launcher, home: &RelPath, framework: Python) -> Self {
        let has = |folder: &RelPath, name: &str| folder.under(launcher.shadow.tree()).join(name).is_file();
        let kind = match framework {
            Python::Pytest => Kind::Pytest,
            Python::Unittest if has(home, "manage.py") => Kind::Django,
            Python::Unittest => Kind::Unittest,
        };
        // Such a folder has settings of its own, but is no project.
        let outer = home.parent().filter(|_| kind == Kind::Pytest && TEST_FOLDERS.contains(&home.name()));
        let mut suite = Vec::from_iter(outer.is_some().then(|| home.name().to_owned()));
        let mut test_args = launcher.settings.test_args.clone();
        test_args.retain(|argument| kind == Kind::Pytest || argument != "discover");

        let mut unsearched = Vec::new();
        if kind == Kind::Unittest && !test_args.iter().any(|it| it.starts_with("-s") || it.starts_with("--start")) {
            let is_test = |file: &&RelPath| {
                file.is_within(home) && file.name().starts_with("test") && file.name().ends_with(".py")
            };
            let start_of = |file: &RelPath| file.ancestors().skip(1).find(|it| it == home || !has(it, "__init__.py"));
            unsearched = launcher.shadow.files().iter().filter(is_test).filter_map(start_of).collect();
            unsearched.sort_by_key(|folder| (folder != home, !TEST_FOLDERS.contains(&folder.name()), folder.clone()));
            unsearched.dedup();
            suite = unsearched.first().map(|first| start_at(first, home)).unwrap_or_default();
        }
        Self { folder: outer.unwrap_or_else(|| home.clone()), kind, test_args, suite, unsearched }
    }

    pub fn own(&self, as_module: bool) -> OwnCommand {
        self.command(as_module, &self.suite)
    }

    /// A trial of some tests finds those itself.
    pub fn for_trial(&self, is_suite: bool) -> Vec<String> {
        [&self.test_args[..], if is_suite || self.kind != Kind::Pytest { &self.suite } else { &[] }].concat()
    }

    /// unittest has to be started in each folder that is no package.
    pub fn further(&self, seen: &RunReport, targets: &[TestId]) -> Vec<OwnCommand> {
        let start_of = |id: &TestId| id.file.ancestors().find(|folder| self.unsearched.contains(folder));
        let mut starts: Vec<_> = targets.iter().filter(|id| !seen.answers_for(id)).filter_map(start_of).collect();
        starts.retain(|start| Some(start) != self.unsearched.first());
        starts.dedup();
        starts.iter().map(|start| self.command(false, &start_at(start, &self.folder))).collect()
    }

    fn command(&self, as_module: bool, suite: &[String]) -> OwnCommand {
        let program = match self.kind {
            Kind::Pytest if as_module => "python -m pytest",
            Kind::Pytest => "pytest",
            Kind::Unittest => "python -m unittest discover",
            Kind::Django => "python manage.py test",
        };
        OwnCommand::new(&self.folder, program, &[&self.test_args, suite].concat())
    }
}

fn start_at(folder: &RelPath, home: &RelPath) -> Vec<String> {
    folder.below(home).filter(|it| !it.is_empty()).map(|it| vec!["-s".to_owned(), it.to_owned()]).unwrap_or_default()
}
