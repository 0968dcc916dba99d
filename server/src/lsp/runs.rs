//! A run from start to end: each is a task of its own that works on the buffers as they were when it started.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tower_lsp::lsp_types::MessageType;

use super::actions::UPDATE_TITLE;
use super::extensions::Purpose;
use super::failures::short_name;
use super::reporter::Reporter;
use super::state::{Server, State};
use crate::agent::{self, Ending, Goal, Outcome, Task};
use crate::config;
use crate::display::{count, list, one_line};
use crate::history::new_run_id;
use crate::runner::{Target, TestId, Verdict};
use crate::session::{self, Job};
use crate::workspace::RelPath;

/// How many ended runs a command can still name.
const REMEMBERED: usize = 100;

/// How long the end of the process waits for runs to store their ending and for their hooks.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// What a run is asked to do.
#[derive(Clone)]
pub struct Order {
    pub purpose: Purpose,
    pub root: PathBuf,
    pub targets: Vec<Target>,
    pub hint: Option<String>,
    pub continues: Option<String>,
    /// A save started it, so it keeps quiet unless it cannot run.
    pub unasked: bool,
}

impl Order {
    pub fn new(purpose: Purpose, root: &Path, targets: Vec<Target>) -> Self {
        Self { purpose, root: root.to_owned(), targets, hint: None, continues: None, unasked: false }
    }

    pub fn tests(&self) -> impl Iterator<Item = &TestId> {
        self.targets.iter().filter_map(|target| if let Target::Test(id) = target { Some(id) } else { None })
    }

    pub fn includes(&self, other: &Self) -> bool {
        let holds = |target: &Target| match target {
            Target::Test(id) => self.tests().any(|ours| ours.covers(id)),
            Target::Spelled(_) => self.targets.contains(target),
        };
        self.purpose == other.purpose && self.root == other.root && other.targets.iter().all(holds)
    }

    pub fn title(&self) -> String {
        let name = |target: &Target| match target {
            Target::Test(id) => short_name(id),
            Target::Spelled(spelling) => one_line(spelling, 100),
        };
        let verb = match self.purpose {
            Purpose::Fix => "Fixing",
            Purpose::Run => "Running",
            Purpose::UpdateTest => "Updating",
        };
        format!("{verb} {}", list(self.targets.iter().map(name), 2))
    }
}

pub struct Run {
    pub id: String,
    pub order: Order,
    stage: Stage,
    cancel: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Working,
    /// It has ended, but its hooks have not.
    Closing,
    Over,
}

impl Run {
    pub fn is_running(&self) -> bool {
        self.stage == Stage::Working
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }
}

impl State {
    pub fn cancel(&self, id: Option<&str>) -> Result<String> {
        let run = match id {
            Some(id) => self.runs.iter().find(|run| run.id == id).with_context(|| unknown(id))?,
            None => self.runs.iter().rfind(|run| run.is_running()).context("Nothing is running")?,
        };
        run.cancel();
        Ok(run.id.clone())
    }

    /// A run that the history holds, which a mere run of tests is not. No id means the latest.
    pub fn stored_run(&self, id: Option<&str>) -> Result<&Run> {
        let mut stored = self.runs.iter().rev().filter(|run| run.order.purpose != Purpose::Run);
        match id {
            Some(id) => stored.find(|run| run.id == id).with_context(|| unknown(id)),
            None => stored.next().context("There is no run yet; start one with \"Fix failing test\""),
        }
    }

    /// A job without a model, on the buffers as they are now.
    pub fn task(&self, run: &str, root: &Path, targets: Vec<Target>) -> Result<Task> {
        let (config, buffers) = (config::load(root, &self.overrides)?, self.documents.buffers(root));
        Ok(Task { run: run.to_owned(), root: root.to_owned(), targets, buffers, config, ..Task::default() })
    }

    fn set_stage(&mut self, id: &str, stage: Stage) {
        self.runs.iter_mut().filter(|run| run.id == id).for_each(|run| run.stage = stage);
        self.changed();
    }
}

fn unknown(id: &str) -> String {
    format!("This editor has started no run `{}`; `testmend runs` lists earlier ones", one_line(id, 80))
}

impl Server {
    /// Returns the id of the new run, or of the run that is already working on these targets.
    pub fn start(&self, state: &mut State, order: Order) -> String {
        let is_on_it = |run: &&Run| run.is_running() && !run.cancel.is_cancelled() && run.order.includes(&order);
        if let Some(run) = state.runs.iter().find(is_on_it) {
            return run.id.clone();
        }
        state.project(&order.root).reload_settings();
        let (id, cancel) = (new_run_id(), CancellationToken::new());
        let reporter = Arc::new(Reporter::begin(self, state, &id, &order));
        let work = if order.purpose == Purpose::Run {
            let task = state.task(&id, &order.root, order.targets.clone());
            tokio::spawn(self.clone().test(task, reporter.clone(), cancel.clone()))
        } else {
            let job = Job {
                run: id.clone(),
                root: order.root.clone(),
                folder: RelPath::default(),
                targets: order.targets.clone(),
                buffers: state.documents.buffers(&order.root),
                overrides: state.overrides.clone(),
                hint: order.hint.clone(),
                goal: if order.purpose == Purpose::UpdateTest { Goal::UpdateTest } else { Goal::FixCode },
                continues: order.continues.clone(),
                ..Job::default()
            };
            tokio::spawn(self.clone().mend(job, reporter.clone(), cancel.clone()))
        };
        tokio::spawn(self.clone().supervise(work, reporter));

        let ended = state.runs.iter().position(|run| run.stage == Stage::Over && !state.is_pending(&run.id));
        if let Some(oldest) = ended.filter(|_| state.runs.len() >= REMEMBERED) {
            state.runs.remove(oldest);
        }
        state.runs.push(Run { id: id.clone(), order, stage: Stage::Working, cancel });
        id
    }

    /// A fault of ours ends one run, with a message, and leaves the server and the other runs alone.
    async fn supervise(self, work: JoinHandle<()>, reporter: Arc<Reporter>) {
        if let Err(fault) = work.await {
            let text = format!("The run stopped on a fault in testmend ({fault}). Please report it, with the log.");
            reporter.end(Ending::Error.name(), &text, &[]).await;
            self.peer.show(MessageType::ERROR, &text);
        }
        self.state().set_stage(&reporter.run, Stage::Over);
    }

    async fn test(self, task: Result<Task>, reporter: Arc<Reporter>, cancel: CancellationToken) {
        let work = cancel.run_until_cancelled(async { agent::run_tests(&task?, reporter.clone()).await });
        let (ending, text, results) = match work.await {
            None => ("cancelled", "Cancelled.".to_owned(), Vec::new()),
            Some(Err(error)) => ("error", format!("{error:#}"), Vec::new()),
            Some(Ok(results)) => {
                reporter.record(results.iter().cloned().collect());
                let any_failed = results.iter().any(|(_, verdict)| verdict.failure().is_some());
                (if any_failed { "failed" } else { "passed" }, tally(&results), results)
            }
        };
        self.state().set_stage(&reporter.run, Stage::Closing);
        reporter.end(ending, &text, &results).await;
        if ending == "error" {
            self.peer.show(MessageType::ERROR, &text);
        } else if ending != "cancelled" && !reporter.order.unasked && !self.state().abilities.status {
            self.peer.show(MessageType::INFO, &text);
        }
    }

    async fn mend(self, job: Job, reporter: Arc<Reporter>, cancel: CancellationToken) {
        let patches = job.checking.subscribe();
        let ((Outcome { report, fix, offer_update, .. }, hooks), ()) =
            tokio::join!(session::start(job, reporter.clone(), &cancel), reporter.show_checking(patches));
        let (root, has_fix) = (&reporter.order.root, fix.is_some());
        {
            let mut state = self.state();
            let outdated = &mut state.project(root).outdated;
            for test in reporter.failing() {
                if offer_update {
                    outdated.insert(test);
                } else if has_fix {
                    outdated.remove(&test);
                }
            }
            if let Some(fix) = fix {
                state.hold(root, fix, &report);
                state.follow_pending();
            }
            state.set_stage(&report.run, Stage::Closing);
        }
        reporter.end(report.ending.name(), &report.summary, &[]).await;

        let advice = format!(" If the code is right, choose \"{UPDATE_TITLE}\" on the test.");
        let advice = if offer_update { advice.as_str() } else { "" };
        let level = match report.ending {
            Ending::Fixed | Ending::Cancelled => None,
            Ending::AlreadyPassing => Some(MessageType::INFO),
            Ending::Error => Some(MessageType::ERROR),
            _ => Some(MessageType::WARNING),
        };
        if let Some(level) = level {
            self.peer.show(level, &format!("{}{advice}", report.summary));
        }
        if has_fix {
            tokio::spawn(self.clone().keep_proved(report.run.clone()));
            tokio::spawn(self.clone().offer(report.run, advice.to_owned()));
        }
        hooks.await.ok();
    }

    pub async fn stop_runs(&self) {
        self.state().runs.iter().for_each(Run::cancel);
        let all_over = self.until(|state| state.runs.iter().all(|run| run.stage == Stage::Over));
        tokio::time::timeout(LAST_WORDS, all_over).await.ok();
    }
}

fn tally(results: &[(TestId, Verdict)]) -> String {
    let failed: Vec<_> = results.iter().filter(|(_, verdict)| verdict.failure().is_some()).collect();
    let passed = results.iter().filter(|(_, verdict)| verdict.passed()).count();
    let mut text = format!("{} passed", count(passed, "test"));
    if results.len() > passed + failed.len() {
        text += &format!(", {} skipped", results.len() - passed - failed.len());
    }
    if !failed.is_empty() {
        text += &format!(", {} failed: {}", failed.len(), list(failed.iter().map(|(id, _)| short_name(id)), 3));
    }
    text + "."
}
