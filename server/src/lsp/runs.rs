//! A run from start to end: each is a task of its own that works on the buffers as they were when it started.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use engine::display::{count, list, one_line};
use engine::{Ending, Job, Outcome, Task, TestId, Verdict, blocking, new_run_id};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tower_lsp::lsp_types::MessageType;

use super::extensions::{Purpose, UPDATE_TITLE};
use super::peer::own_fault;
use super::reporter::Reporter;
use super::state::{Order, Run, RunStage, Server, State, short_name};

/// How many ended runs a command can still name.
const REMEMBERED: usize = 100;

/// How long the end of the process waits for runs to store their ending and for their hooks.
const EXIT_WAIT: Duration = Duration::from_secs(2);

impl State {
    pub fn cancel(&self, id: Option<&str>) -> Result<String> {
        let run = match id {
            Some(id) => self.runs.iter().find(|run| run.id == id).with_context(|| unknown(id))?,
            None => self.runs.iter().rfind(|run| run.is_running()).context("Nothing is running")?,
        };
        run.cancel.cancel();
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

    /// `job` for a run, on the buffers as they are now and with the editor's settings.
    pub fn job(&self, run: &str, job: &Job) -> Job {
        let (buffers, overrides) = (self.documents.buffers(&job.root), self.overrides.clone());
        Job { run: run.to_owned(), buffers, overrides, checking: Default::default(), ..job.clone() }
    }

    fn set_stage(&mut self, id: &str, stage: RunStage) {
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
        state.project(&order.root).settings = None;
        let (id, cancel) = (new_run_id(), CancellationToken::new());
        let reporter = Arc::new(Reporter::begin(self, state, &id, &order));
        let job = state.job(&id, &order);
        let work = match order.purpose {
            Purpose::Run => tokio::spawn(self.clone().test(job, reporter.clone(), cancel.clone())),
            _ => tokio::spawn(self.clone().fix(job, reporter.clone(), cancel.clone())),
        };
        self.peer.spawn(self.clone().supervise(work, reporter));

        let ended = state.runs.iter().position(|run| run.stage == RunStage::Over && !state.is_pending(&run.id));
        if let Some(oldest) = ended.filter(|_| state.runs.len() >= REMEMBERED) {
            state.runs.remove(oldest);
        }
        state.runs.push(Run { id: id.clone(), order, stage: RunStage::Working, cancel });
        id
    }

    /// A fault of ours ends one run, with a message, and leaves the server and the other runs alone.
    async fn supervise(self, work: JoinHandle<()>, reporter: Arc<Reporter>) {
        if let Err(fault) = work.await {
            let text = own_fault(&fault);
            reporter.end(Ending::Error.name(), &text, &[]).await;
            self.peer.show(MessageType::ERROR, &text);
        }
        self.state().set_stage(&reporter.run, RunStage::Over);
    }

    async fn test(self, job: Job, reporter: Arc<Reporter>, cancel: CancellationToken) {
        let work = cancel.run_until_cancelled(async {
            engine::run_tests(&blocking(|| Task::load(job)).await??, reporter.clone()).await
        });
        let (ending, text, results) = match work.await {
            None => ("cancelled", "Cancelled.".to_owned(), Vec::new()),
            Some(Err(error)) => ("error", format!("{error:#}"), Vec::new()),
            Some(Ok(results)) => {
                reporter.record(results.iter().cloned().collect());
                let any_failed = results.iter().any(|(_, verdict)| verdict.failure().is_some());
                (if any_failed { "failed" } else { "passed" }, tally(&results), results)
            }
        };
        self.state().set_stage(&reporter.run, RunStage::Closing);
        reporter.end(ending, &text, &results).await;
        if ending == "error" {
            self.peer.show(MessageType::ERROR, &text);
        } else if ending != "cancelled" && !reporter.order.unasked && !self.state().abilities.status {
            self.peer.show(MessageType::INFO, &text);
        }
    }

    async fn fix(self, job: Job, reporter: Arc<Reporter>, cancel: CancellationToken) {
        let patches = job.checking.subscribe();
        let ((Outcome { report, fix, offer_update, .. }, hooks), ()) =
            tokio::join!(engine::start(job, reporter.clone(), &cancel), reporter.show_checking(patches));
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
            state.set_stage(&report.run, RunStage::Closing);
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
            self.peer.spawn(self.clone().keep_proved(report.run.clone()));
            self.peer.spawn(self.clone().offer(report.run, advice.to_owned()));
        }
        hooks.await.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
    }

    pub async fn stop_runs(&self) {
        self.state().runs.iter().for_each(|run| run.cancel.cancel());
        let all_over = self.until(|state| state.runs.iter().all(|run| run.stage == RunStage::Over));
        tokio::time::timeout(EXIT_WAIT, all_over).await.ok();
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
