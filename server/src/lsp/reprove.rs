//! Keeps the proof of a pending fix up to date, so that accepting it seldom has to wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use engine::permission::{Answer, Request};
use engine::{Buffers, Event, Fix, Freshness, Frontend, ProjectState, Task, blocking, freshness, prove_again};
use tokio::time::sleep;

use super::extensions::Purpose;
use super::progress::Progress;
use super::state::{Choice, FixStage, Order, Pending, Server};

/// The project must have been left alone for this long.
const PAUSE: Duration = Duration::from_secs(2);

impl Server {
    /// Runs until the run has no fix left that waits. A proof takes a whole run of the suite, so only the fix that is
    /// likely to be accepted next is kept proved.
    pub async fn keep_proved(self, run: String) {
        let next = || {
            let state = self.state();
            let pending = state.pending(&run).ok()?;
            let is_idle = !pending.stages.iter().any(|stage| matches!(stage, FixStage::Verifying | FixStage::Sent));
            Some(pending.choice(vec![pending.preview.fixes.first().filter(|_| is_idle)?.number]))
        };
        let watch = async {
            let mut last = None;
            loop {
                let Some(choice) = next() else {
                    sleep(PAUSE).await;
                    continue;
                };
                let (now, is_stale) = self.look_after_a_pause(&choice).await?;
                if is_stale && next().as_ref() == Some(&choice) && last.as_ref() == Some(&now) {
                    let is_needed = || self.state().is_waiting(&choice);
                    let changes_again = async {
                        while is_needed() && self.look_after_a_pause(&choice).await.is_ok_and(|(later, _)| later == now)
                        {
                        }
                    };
                    // What goes wrong is told when the user accepts. Until then, they may be half-way through a change.
                    tokio::select! {
                        _ = self.bring_up_to_date(&choice, true, false) => {}
                        () = changes_again => {}
                    }
                }
                last = Some(now);
            }
        };
        let _: Result<()> = tokio::select! {
            failed = watch => failed,
            () = self.until(|state| !state.pending(&run).is_ok_and(|it| it.waiting().next().is_some())) => Ok(()),
        };
    }

    /// The state of the project, and whether its files have changed since the proof.
    async fn look_after_a_pause(&self, choice: &Choice) -> Result<(ProjectState, bool)> {
        let started = Instant::now();
        let (task, fix) = self.pending_task(choice).await?;
        let (freshness, now) = freshness(&task, &fix).await?;
        // Looking at a large project takes a while, and should keep the disk busy for only a part of the time.
        sleep(PAUSE.max(started.elapsed() * 10)).await;
        Ok((now, freshness == Freshness::FilesChanged))
    }

    /// The fix and the buffers for which its proof holds, if it did. Otherwise it is proved again, and the caller looks
    /// anew. Once it has been, `is_lenient` keeps something like a log that is written all the time from holding it up.
    pub async fn bring_up_to_date(
        &self,
        choice: &Choice,
        is_lenient: bool,
        is_awaited: bool,
    ) -> Result<Option<(Fix, Buffers)>> {
        let Choice { run, numbers, .. } = choice;
        let proving = self.state().pending(run)?.proving.clone();
        let mut refuted = proving.lock().await;
        let (task, fix) = self.pending_task(choice).await?;
        let (freshness, now) = freshness(&task, &fix).await?;
        if freshness == Freshness::Current || (is_lenient && freshness == Freshness::SurroundingsChanged) {
            return Ok(Some((fix, task.job.buffers)));
        }
        if let Some((.., why)) = refuted.as_ref().filter(|(tried, state, _)| tried == numbers && *state == now) {
            let why = anyhow!("{why}");
            // Whoever asks a second time may know of a reason why it should hold now.
            refuted.take_if(|_| is_awaited);
            return Err(why);
        }
        let name = format!("{run}/{}", if is_awaited { "apply" } else { "check" });
        let title = if fix.state == ProjectState::default() {
            "Verifying what you chose"
        } else {
            "Verifying with your changes"
        };
        let progress = Progress::begin(&self.state(), &name, title, false);
        let proved = prove_again(&task, &fix, Arc::new(Unattended)).await;
        *refuted =
            proved.as_ref().err().filter(|_| !is_awaited).map(|error| (numbers.clone(), now, format!("{error:#}")));
        let merged = proved?;
        progress.end(&merged.proof).await;
        self.state().pending_mut(run).into_iter().for_each(|it| it.proved = Some((numbers.clone(), merged.clone())));
        Ok(None)
    }

    async fn pending_task(&self, Choice { run, root, numbers }: &Choice) -> Result<(Task, Fix)> {
        let (job, fixes, proved) = {
            let state = self.state();
            let Pending { fixes, proved, .. } = state.pending(run)?;
            let job = state.job(run, &Order::new(Purpose::Fix, root, Vec::new()));
            (job, fixes.clone(), proved.clone().filter(|(proved, _)| proved == numbers))
        };
        let numbers = numbers.clone();
        blocking(move || Ok((Task::load(job)?, proved.map_or_else(|| fixes.chosen(&numbers), |(_, fix)| Ok(fix))?)))
            .await?
    }
}

/// Proving a fix again asks for no permission, and has its own progress.
struct Unattended;

#[async_trait]
impl Frontend for Unattended {
    fn event(&self, _: &Event) {}

    async fn permit(&self, _: &Request) -> Answer {
        Answer::NobodyToAsk
    }
}
