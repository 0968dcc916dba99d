//! The two traits that a test framework implements. Nothing outside `runners` names one.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use base::config::Settings;
use base::{Failure, RelPath, RunReport, TestId};
use system::Command;
use tree_sitter::Tree;

use crate::launcher::Launcher;
use crate::own_command::{OwnCommand, OwnRun};

/// What is known about a test framework without running anything.
#[async_trait]
pub trait Framework: Send + Sync {
    /// As the `runner` setting spells it.
    fn name(&self) -> &'static str;

    /// Frameworks of one family share a suite, since one command may start several of them.
    fn family(&self) -> &'static str {
        self.name()
    }

    /// Whether a test can decide to skip itself by what it finds around it.
    fn skips_at_run_time(&self) -> bool {
        true
    }

    /// Judged by the file's name alone.
    fn may_hold_tests(&self, file: &RelPath) -> bool;

    /// The folder to start in, if this framework tests `file`: a test or a source file in its language. When the
    /// `runner` setting names this framework, it claims every file that it can run. May read manifests in `root`.
    fn home(&self, root: &Path, file: &RelPath, settings: &Settings) -> Option<RelPath>;

    /// The tests in a file, in source order. Does no I/O.
    fn discover(&self, file: &RelPath, source: &str, tree: &Tree) -> Vec<Discovered>;

    /// The names of all the tests in a file, if no code that it calls can add or remove one.
    fn stated_tests(&self, _source: &str, _tree: &Tree) -> Option<Vec<String>> {
        None
    }

    /// Whether a trial can list tests at much less cost than running them.
    fn lists_tests(&self) -> bool {
        false
    }

    /// Whether the runner makes a test with the name `run` from the one that the source calls `written`, as a
    /// decorator or a table can. The cases that an id `covers` need no mention here.
    fn generates(&self, _written: &str, _run: &str) -> bool {
        false
    }

    /// What the runner's usual output says of single tests and files. `output` has no escape codes.
    fn printed(&self, _output: &str) -> Vec<Printed> {
        Vec::new()
    }

    /// Whether a `place` in that output can mean this test file.
    fn is_printed_as(&self, root: &Path, file: &RelPath, place: &str) -> bool {
        file.under(root).ends_with(place.trim_start_matches("./"))
    }

    /// Reads a target that is neither a path nor `path::name`, such as `module.Class.method`, typed in `folder`.
    /// A bare name need not be handled: it is looked for among the discovered tests.
    fn spelled(&self, _root: &Path, _folder: &RelPath, _spelling: &str) -> Option<TestId> {
        None
    }

    /// A name as the runner reports it, given the name as it was typed.
    fn respell(&self, name: &str) -> String {
        name.to_owned()
    }

    /// Whether a folder holds this framework's settings, which can make tests of files with any name.
    fn is_configured_in(&self, _folder: &Path) -> bool {
        false
    }

    /// What a file is to this framework. It is asked about every changed file, before and after the change; `text`
    /// is empty where the file does not exist.
    fn role(&self, file: &RelPath, text: &str) -> Role;

    /// Files that the settings make part of the runner, whatever they are called.
    fn own_files(&self, _settings: &Settings) -> Vec<RelPath> {
        Vec::new()
    }

    /// Makes the shadow ready, so that its code is what runs. It is called again after a shell command has damaged
    /// what it built; what it keeps in the shadow's `env` and `build` folders otherwise lasts from run to run.
    async fn start(&self, launcher: Arc<Launcher>, home: &RelPath) -> Result<Box<dyn Runner>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discovered {
    /// The `name` of its id, which `covers` the ids of its cases.
    pub name: String,
    /// Counted from 1, with decorators and attributes.
    pub lines: RangeInclusive<u32>,
    /// The line that holds its name.
    pub name_line: u32,
}

/// One statement in a runner's output. With no `name` and no `line`, it is about all the tests of its place.
#[derive(Clone, Debug, Default)]
pub struct Printed {
    /// A file or a package, as printed. Empty where the output does not say.
    pub place: String,
    pub name: String,
    /// A line of the test, for a runner whose names do not tell its tests apart.
    pub line: Option<u32>,
    /// None says that earlier failures no longer hold.
    pub failure: Option<Failure>,
}

impl Printed {
    pub fn cleared(place: &str, name: &str) -> Self {
        Self { place: place.to_owned(), name: name.to_owned(), ..Self::default() }
    }

    pub fn failed(place: &str, name: &str, message: &str, detail: &str) -> Self {
        Self { failure: Some(Failure::new(message.trim(), detail)), ..Self::cleared(place, name) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    /// A test, or a helper, fixture or snapshot of tests.
    Test,
    /// The runner's settings, or something that could take the runner's place.
    Settings,
    /// A source file with inline tests or doctests, or a manifest that the runner shares. Each field is that part's
    /// text in any form that changes only when the part does; a part that the file lacks is empty.
    Mixed {
        tests: String,
        settings: String,
        source: String,
    },
}

/// A framework that is ready to run in one folder of the shadow. Dropping a future ends its processes.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Runs some tests in a fresh process, in whatever way is fastest. A test that outlasts `test_timeout` has failed.
    async fn trial(&self, request: &Request) -> Result<RunReport>;

    /// What the user types to run this suite.
    fn own_command(&self) -> OwnCommand;

    /// What they type for the `targets`, and for the tests of `changed` files, where the own command ran only `seen`.
    async fn further_commands(&self, _seen: &RunReport, _targets: &[TestId], _changed: &[RelPath]) -> Vec<OwnCommand> {
        Vec::new()
    }

    /// Runs such a command whole and in its own order, with a reporter added. Only watching, stopping early and
    /// rewriting snapshots are switched off. The report is `Crashed` if a crash kept tests from running.
    async fn run_own(&self, command: &OwnCommand, budget: Option<Duration>) -> Result<OwnRun>;

    /// Gives a shell command the environment that the tests get.
    fn with_environment(&self, command: Command) -> Command {
        command
    }

    /// False when only an exit status is known; the one result then has the id of the folder where it runs.
    fn names_tests(&self) -> bool {
        true
    }

    /// Whether a trial of the suite honours `first`, and lists the very tests of the own command.
    fn orders_tests(&self) -> bool {
        false
    }

    /// Whether the coverage of a trial tells its tests apart. If not, it is that of the failing ones.
    fn traces_each_test(&self) -> bool {
        false
    }

    /// Whether the coverage of a trial can show that no test runs a line.
    fn traces_all_tests(&self) -> bool {
        true
    }

    fn can_fork(&self) -> bool {
        false
    }

    /// A process, not yet started, that loads these tests once and then tries edits in forks of itself.
    fn warm(&self, _tests: Selection) -> Result<Warm> {
        bail!("this test runner has no process that forks")
    }

    /// The interpreter or toolchain in use, for `doctor`.
    fn describe(&self) -> Option<String> {
        None
    }

    /// The files and folders that change when the toolchain does, or a package that no lock file pins.
    fn installed(&self) -> Vec<PathBuf> {
        self.describe().map(PathBuf::from).into_iter().collect()
    }

    fn can_inspect(&self) -> bool {
        false
    }

    /// The values of `expressions` each time that `tests` reach a line, as text for the model.
    async fn inspect(&self, _tests: &[TestId], _file: &RelPath, _line: u32, _expressions: &[String]) -> Result<String> {
        bail!("this test runner cannot show values at a line")
    }
}

/// The search for small edits is the other end of its pipes.
pub struct Warm {
    pub command: Command,
    /// Holds files that the process needs.
    pub _folder: tempfile::TempDir,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub selection: Selection,
    /// Time for running tests, after which the run ends as `OutOfBudget`. Building and collecting do not count.
    pub budget: Option<Duration>,
    pub purpose: Purpose,
}

/// What a trial is for. A runner that cannot serve it gives the verdicts alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Verdicts,
    /// Also the lines that each test runs.
    Coverage,
    /// Only which tests the own command holds, so they need not run.
    Listing,
    /// The runner stores what the tests compute as what they expect.
    Snapshots,
}

impl Request {
    pub fn only(tests: impl IntoIterator<Item = TestId>) -> Self {
        Self { selection: Selection::Only(tests.into_iter().collect()), budget: None, purpose: Purpose::Verdicts }
    }
}

#[derive(Clone, Debug)]
pub enum Selection {
    /// All that these ids cover. An id that matches nothing gets no result, and does not stop the others.
    Only(Vec<TestId>),
    /// Every test that the user's own run in the home folder would hold. What `first` covers runs first, in that
    /// order. A runner that cannot leave out `skip` runs them too.
    Suite { first: Vec<TestId>, skip: BTreeSet<TestId> },
}
