//! A run from start to end: each is a task of its own that works on the buffers as they were when it started.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use engine::config::ApplyMode;
use engine::display::{count, list, one_line};
use engine::{Ending, Job, Outcome, Stop, Task, TestId, Verdict, blocking, new_run_id};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tower_lsp::lsp_types::MessageType;

use super::extensions::{Purpose, UPDATE_TITLE};
use super::peer::own_fault;
use super::reporter::Reporter;
use super::state::{Order, Pending, Place, Run, RunStage, Server, State, short_name};

/// How many ended runs are kept here. The history has the others.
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

    /// The job of a run, on the buffers as they are now and with the editor's settings.
    pub fn job(&self, run: &str, order: &Order) -> Job {
        let (buffers, mut overrides) = (self.texts(&order.root).buffers(), self.overrides.clone());
        if !order.allow.is_empty() {
            let set = overrides.values.remove("allow").map(|set| set.as_array().cloned().unwrap_or(vec![set]));
            let rules = set.into_iter().flatten().chain(order.allow.iter().cloned().map(Into::into));
            overrides.values.insert("allow".to_owned(), rules.collect());
        }
        Job { run: run.to_owned(), buffers, overrides, checking: Default::default(), ..order.job.clone() }
    }

    pub fn set_run_stage(&mut self, id: &str, stage: RunStage) {
        self.runs.iter_mut().filter(|run| run.id == id).for_each(|run| run.stage = stage);
        self.changed();
    }
}

fn unknown(id: &str) -> String {
    format!("This editor has started no run `{}`; `testmend runs` lists earlier ones", one_line(id, 80))
}

impl Server {
    /// Returns the id of the new run, or of the run that is already working on these targets.
    pub fn start(&self, order: Order) -> String {
        if let Some(test) = order.tests().next() {
            self.load(&Place::new(&order.root, &test.file));
        }
        let state = &mut *self.state();
        let is_on_it = |run: &&Run| run.is_running() && !run.cancel.is_cancelled() && run.order.includes(&order);
        if let Some(run) = state.runs.iter().find(is_on_it) {
            return run.id.clone();
        }
        let (id, cancel) = (new_run_id(), CancellationToken::new());
        let reporter = Arc::new(Reporter::begin(self, state, &id, &order));
        let chooser = (state.abilities.choice && order.is_asked()).then(|| reporter.clone() as _);
        let job = Job { chooser, editor: self.editor_models(state), ..state.job(&id, &order) };
        let work = match order.purpose {
            Purpose::Run => tokio::spawn(self.clone().test(job, reporter.clone(), cancel.clone())),
            Purpose::Verify => tokio::spawn(self.clone().verify(job, reporter.clone(), cancel.clone())),
            _ => tokio::spawn(self.clone().fix(job, reporter.clone(), cancel.clone())),
        };
        self.peer.spawn(self.clone().supervise(work, reporter));

        let ended = state.runs.iter().position(|run| run.stage == RunStage::Over);
        if let Some(oldest) = ended.filter(|_| state.runs.len() >= REMEMBERED) {
            state.runs.remove(oldest);
        }
        state.runs.push(Run { id: id.clone(), order, stage: RunStage::Working, cancel, unfixed: Vec::new() });
        id
    }

    /// A fault of ours ends one run, with a message, and leaves the server and the other runs alone.
    async fn supervise(self, work: JoinHandle<()>, reporter: Arc<Reporter>) {
        if let Err(fault) = work.await {
            let text = own_fault(&fault);
            reporter.stop(&Stop::new(Ending::Error, text), &[]).await;
        }
        self.state().set_run_stage(&reporter.run, RunStage::Over);
    }

    async fn test(self, job: Job, reporter: Arc<Reporter>, cancel: CancellationToken) {
        let work = cancel.run_until_cancelled(async {
            engine::run_tests(&blocking(|| Task::load(job)).await??, reporter.clone()).await
        });
        let results = work.await;
        self.state().set_run_stage(&reporter.run, RunStage::Closing);
        match results {
            None => reporter.stop(&Stop::new(Ending::Cancelled, "Cancelled."), &[]).await,
            Some(Err(error)) => reporter.stop(&Stop::error(&error), &[]).await,
            Some(Ok(results)) => {
                reporter.record(results.iter().cloned().collect());
                let any_failed = results.iter().any(|(_, verdict)| verdict.failure().is_some());
                reporter.end(if any_failed { "failed" } else { "passed" }, &tally(&results), &results, None).await;
                if reporter.order.is_asked() && !self.state().abilities.status {
                    self.peer.show(MessageType::INFO, &tally(&results));
                } else if !cancel.is_cancelled() {
                    self.fix_what_turned_red(&reporter.order, &results);
                }
            }
        }
    }

    async fn fix(self, job: Job, reporter: Arc<Reporter>, cancel: CancellationToken) {
        let patches = job.checking.subscribe();
        let ((Outcome { report, fixes, stop, offer_update, .. }, hooks), ()) =
            tokio::join!(engine::start(job, reporter.clone(), &cancel), reporter.show_checking(patches));
        let (root, failing) = (&reporter.order.root, reporter.failing());
        let settings = self.read_settings(root);
        let is_unfixed = |test: &&TestId| report.tests.unfixed.contains(&test.to_string());
        let unfixed: Vec<TestId> = failing.iter().filter(|_| fixes.is_some()).filter(is_unfixed).cloned().collect();
        let pending = fixes.map(|fixes| Pending {
            is_automatic: settings.apply == ApplyMode::Auto && report.warnings.is_empty(),
            ..Pending::new(&report.run, root.clone(), fixes)
        });
        let all = pending.as_ref().map(|pending| pending.choice(pending.fixes.numbers()));
        {
            let mut state = self.state();
            let project = state.project(root);
            project.outdated.retain(|test| all.is_none() || !failing.contains(test));
            project.outdated.extend(failing.iter().filter(|_| offer_update).cloned());
            project.turned_red.retain(|test| report.ending == Ending::Cancelled || !failing.contains(test));
            pending.into_iter().for_each(|pending| state.hold(pending));
            state.runs.iter_mut().filter(|run| run.id == report.run).for_each(|run| run.unfixed.clone_from(&unfixed));
            state.set_run_stage(&report.run, RunStage::Closing);
        }
        self.follow_fixes().await;
        match &stop {
            Some(stop) => reporter.stop(stop, &unfixed).await,
            None => reporter.end(report.ending.name(), &report.summary, &[], None).await,
        }
        if let Some(all) = all {
            let advice = offer_update.then(|| format!(" If the code is right, choose \"{UPDATE_TITLE}\" on the test."));
            self.peer.spawn(self.clone().keep_proved(report.run));
            self.peer.spawn(self.clone().offer(all, advice.unwrap_or_default()));
        }
        hooks.await.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
    }

    pub async fn stop_runs(&self) {
        self.state().runs.iter().for_each(|run| run.cancel.cancel());
        let all_over = self.until(|state| state.runs.iter().all(|run| run.stage == RunStage::Over));
        let written = self.state().store.flush();
        tokio::time::timeout(EXIT_WAIT, async { tokio::join!(all_over, written) }).await.ok();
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
