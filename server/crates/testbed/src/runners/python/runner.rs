//! Starts the driver in the venv, and watches over it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use base::display::{clip, list, one_line};
use base::{End, Failure, RelPath, RunReport, System, TestId, Verdict};
use parking_lot::Mutex;
use system::{Command, Finished};
use tempfile::TempDir;

use super::Python;
use super::commands::Commands;
use super::events::{Events, Told};
use super::protocol::{Envelope, Order};
use super::shadow_venv::ShadowVenv;
use crate::framework::{Framework, Purpose, Request, Runner, Selection, Warm};
use crate::launcher::Launcher;
use crate::own_command::{OwnCommand, OwnRun};
use crate::runners::hits::{self, Probe};

const EVENTS: &str = "events.jsonl";
const POLL: Duration = Duration::from_millis(50);
/// The driver times tests out itself. This is how long it may take beyond that, before it is ended from outside.
const GRACE: Duration = Duration::from_secs(4);
/// Starting the interpreter and importing the tests may take longer than the user allows one test.
const MIN_LOAD_TIME: Duration = Duration::from_secs(30);
/// After the last test, a thread that one left behind can keep the interpreter from exiting.
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub struct PythonRunner {
    launcher: Arc<Launcher>,
    home: RelPath,
    framework: Python,
    venv: ShadowVenv,
    driver: PathBuf,
    commands: Commands,
    seen: Mutex<Seen>,
}

/// What earlier runs showed.
#[derive(Default)]
struct Seen {
    passed: HashSet<TestId>,
    failed: HashSet<TestId>,
    hung: HashSet<TestId>,
    /// As of each test's first run.
    skipped_subtests: HashMap<TestId, usize>,
    /// Whether a bare `pytest` could not collect, in a trial and as the own command. A part of the suite can fail so
    /// where the whole does not.
    trials_need_module: bool,
    own_needs_module: bool,
}

enum Stop {
    Exited(Finished),
    Silent,
    OutOfBudget,
    Lingering,
}

impl PythonRunner {
    pub fn new(launcher: Arc<Launcher>, home: RelPath, framework: Python, venv: ShadowVenv, driver: PathBuf) -> Self {
        let commands = Commands::new(&launcher, &home, framework);
        Self { launcher, home, framework, venv, driver, commands, seen: Mutex::default() }
    }

    /// The driver's command, and the folder with its order and its events.
    fn command(&self, order: &Order) -> Result<(Command, TempDir)> {
        let (shadow, settings) = (&self.launcher.shadow, &self.launcher.settings);
        let folder = tempfile::Builder::new().prefix("run-").tempdir_in(shadow.tmp())?;
        let envelope = Envelope {
            order,
            framework: self.framework.name(),
            events: folder.path().join(EVENTS),
            root: self.launcher.tree(),
            original: shadow.root(),
            bytecode: shadow.build().join("bytecode"),
            home: &self.home,
            timeout: settings.test_timeout.duration().as_secs_f64(),
        };
        let order_file = folder.path().join("order.json");
        fs::write(&order_file, serde_json::to_vec(&envelope)?)?;
        File::create(&envelope.events)?;
        let command = self
            .launcher
            .command(self.venv.python(&self.launcher), &self.commands.folder)
            .arg(&self.driver)
            .arg(order_file);
        Ok((self.with_environment(command), folder))
    }

    fn order(&self, request: &Request) -> Order {
        let (first, skip) = match &request.selection {
            Selection::Only(tests) => (tests, None),
            Selection::Suite { first, skip } => (first, Some(skip)),
        };
        let is_whole = |id: &TestId| id.is_scope() && self.home.is_within(&id.file);
        let (seen, coverage) = (self.seen.lock(), request.purpose == Purpose::Coverage);
        // Waiting for a second time-out is too dear a price for coverage.
        let is_worth_waiting_for = |id: &TestId| !(coverage && seen.hung.contains(id));
        let is_target = |id: &&TestId| !id.is_scope() && seen.failed.contains(*id) && is_worth_waiting_for(id);
        Order {
            as_module: seen.trials_need_module || seen.own_needs_module,
            arguments: self.commands.for_trial(skip.is_some() || first.iter().any(is_whole)),
            suite: skip.is_some() || first.iter().any(is_whole),
            first: first.iter().filter(|id| !is_whole(id)).cloned().collect(),
            targets: first.iter().filter(is_target).cloned().collect(),
            skip: skip.into_iter().flatten().cloned().collect(),
            budget: request.budget.map(|budget| budget.as_secs_f64()),
            coverage,
            updates_snapshots: request.purpose == Purpose::Snapshots,
            ..Order::default()
        }
    }

    /// Runs one process.
    async fn execute(&self, order: &Order) -> Result<(RunReport, Told)> {
        let (shadow, mut report) = (&self.launcher.shadow, RunReport::default());
        let (command, folder) = self.command(order)?;
        let mut events = Events::new(&self.launcher, File::open(folder.path().join(EVENTS))?, &mut report);
        let stop = tokio::select! {
            finished = command.run() => Stop::Exited(finished?),
            stop = self.watch(&mut events, order) => stop,
        };
        events.catch_up();
        match stop {
            Stop::Exited(finished) => {
                let output = finished.output();
                events.report.output = shadow.hide(&clip(&output, 16_000));
                if !events.told.has_ended {
                    events.crashed(&finished.exit.to_string(), &output);
                }
            }
            Stop::Silent => {
                let limit = self.launcher.settings.test_timeout.duration().as_secs_f64();
                events.crashed(&format!("timed out after {limit} s"), "");
            }
            Stop::OutOfBudget => events.report.end = End::OutOfBudget,
            Stop::Lingering => {}
        }
        self.refuse_leaks(&events.told.leaks)?;
        self.discount_new_skips(&mut events);
        if !events.told.has_listed && events.report.results.is_empty() {
            let failure = self.failure_to_start(&events.report.output);
            events.report.results.insert(TestId::all_in(self.home.clone()), Verdict::Failed(failure));
        }
        let told = events.told;
        Ok((report, told))
    }

    /// Changes to `python -m pytest` if only that can collect, and remembers how each test did.
    async fn execute_and_learn(&self, mut order: Order) -> Result<(RunReport, Told)> {
        let (mut report, mut told) = self.execute(&order).await?;
        // No patch can choose the command that it is judged by.
        if told.needs_start_folder && !order.as_module && self.launcher.is_unpatched() {
            order.as_module = true;
            self.seen.lock().trials_need_module = true;
            self.seen.lock().own_needs_module |= order.own;
            (report, told) = self.execute(&order).await?;
        }
        let mut seen = self.seen.lock();
        seen.passed.extend(report.passed().cloned());
        seen.failed.extend(report.failures().map(|(id, _)| id.clone()));
        let hung = report.failures().filter(|(_, failure)| failure.message.to_lowercase().contains("timed out after"));
        seen.hung.extend(hung.map(|(id, _)| id.clone()));
        drop(seen);
        Ok((report, told))
    }

    /// Returns when the process has to be ended.
    async fn watch(&self, events: &mut Events<'_>, order: &Order) -> Stop {
        let timeout = self.launcher.settings.test_timeout.duration();
        loop {
            tokio::time::sleep(POLL).await;
            events.catch_up();
            let silence = events.last_event.elapsed();
            let test = events.told.running.as_ref().filter(|running| !running.is_scope());
            let spent = events.told.budget_started.map(|started| started.elapsed().as_secs_f64());
            if events.told.has_ended {
                if silence > EXIT_WAIT {
                    return Stop::Lingering;
                }
            } else if silence > GRACE + if test.is_some() { timeout } else { timeout.max(MIN_LOAD_TIME) } {
                return Stop::Silent;
            } else if spent > order.budget
                // One that passed before is let finish: if it hangs now, that is a regression and not a lack of time.
                && test.is_some_and(|test| order.coverage || !self.seen.lock().passed.contains(test))
            {
                return Stop::OutOfBudget;
            }
        }
    }

    /// A test may skip some of its subtests by design. One that starts to skip more has not passed.
    fn discount_new_skips(&self, events: &mut Events<'_>) {
        let mut seen = self.seen.lock();
        for (test, verdict) in &mut events.report.results {
            let skipped = events.told.skipped_subtests.get(test).copied().unwrap_or_default();
            if skipped > *seen.skipped_subtests.entry(test.clone()).or_insert(skipped) && verdict.passed() {
                *verdict = Verdict::Skipped("it skips subtests that it ran before".to_owned());
            }
        }
    }

    fn refuse_leaks(&self, leaks: &[RelPath]) -> Result<()> {
        let left_out = self.launcher.shadow.left_out();
        let leaks: Vec<_> = leaks.iter().filter(|file| !left_out.iter().any(|out| file.is_within(out))).collect();
        if !leaks.is_empty() && !self.launcher.is_control() {
            bail!(
                "the tests import {} from the project itself and not from testmend's copy, so a fix could not be \
                 checked; look for the project's absolute path in a conftest.py, `sys.path` or the pytest settings, \
                 and make it relative",
                list(leaks, 3)
            );
        }
        Ok(())
    }

    fn failure_to_start(&self, output: &str) -> Failure {
        let name = self.framework.name();
        let telling = output.lines().filter(|line| !line.trim().is_empty() && !line.contains("usage:"));
        let said = one_line(&telling.collect::<Vec<_>>().join(" "), 500).replace("__main__.py: error: ", "");
        let advice = if said.contains("unrecognized arguments") && self.framework == Python::Pytest {
            "install the plugin that they belong to, or remove them from `addopts` or `test_args`".to_owned()
        } else {
            format!("check that `{}` works in the project, and the `test_args` setting", self.own_command())
        };
        Failure {
            setup: Some(format!("{name} did not start ({said}); {advice}")),
            ..Failure::new(format!("{name} did not start"), output)
        }
    }
}

#[async_trait]
impl Runner for PythonRunner {
    async fn trial(&self, request: &Request) -> Result<RunReport> {
        Ok(self.execute_and_learn(self.order(request)).await?.0)
    }

    fn own_command(&self) -> OwnCommand {
        self.commands.own(self.seen.lock().own_needs_module)
    }

    async fn further_commands(&self, seen: &RunReport, targets: &[TestId], _changed: &[RelPath]) -> Vec<OwnCommand> {
        self.commands.further(seen, targets)
    }

    async fn run_own(&self, command: &OwnCommand, budget: Option<Duration>) -> Result<OwnRun> {
        let (as_module, arguments) = (self.seen.lock().own_needs_module, command.arguments.clone());
        let budget = budget.map(|budget| budget.as_secs_f64());
        let order = Order { own: true, suite: true, as_module, arguments, budget, ..Order::default() };
        let (report, Told { has_succeeded, has_other_failure, .. }) = self.execute_and_learn(order).await?;
        let command = OwnCommand { arguments: command.arguments.clone(), ..self.own_command() };
        // To find no test is no fault of a step.
        let has_succeeded = has_succeeded || (report.results.is_empty() && report.end == End::Complete);
        Ok(OwnRun { has_other_failure, ..OwnRun::new(command, report, has_succeeded) })
    }

    fn with_environment(&self, command: Command) -> Command {
        self.venv.activate(&self.launcher, command)
    }

    fn can_fork(&self) -> bool {
        self.framework == Python::Pytest && System::OWN != System::Windows
    }

    fn warm(&self, tests: Selection) -> Result<Warm> {
        let request = Request { selection: tests, budget: None, purpose: Purpose::Verdicts };
        let order = Order { plugins: vec!["_testmend.warm".to_owned()], ..self.order(&request) };
        let (command, folder) = self.command(&order)?;
        let reach = self.launcher.reach_of_wrong_code().context("there is no sandbox for the search")?;
        Ok(Warm { command: self.launcher.confine(command, reach), _folder: folder })
    }

    fn describe(&self) -> Option<String> {
        let facts = &self.venv.facts;
        Some(format!("{} (Python {})", facts.executable.display(), facts.version))
    }

    fn installed(&self) -> Vec<PathBuf> {
        self.venv.facts.watched.clone()
    }

    fn orders_tests(&self) -> bool {
        true
    }

    fn can_inspect(&self) -> bool {
        true
    }

    async fn inspect(&self, tests: &[TestId], file: &RelPath, line: u32, expressions: &[String]) -> Result<String> {
        let probe = Probe { file: file.clone(), line, expressions: expressions.to_vec() };
        let order = Order { probe: Some(probe), ..self.order(&Request::only(tests.iter().cloned())) };
        let (report, Told { hits, .. }) = self.execute(&order).await?;
        Ok(self.launcher.shadow.hide(&hits::describe(&hits, file, line, &report)))
    }
}
