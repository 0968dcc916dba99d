//! Keeps the proof of a pending fix up to date, so that accepting it seldom has to wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use engine::permission::{Answer, Request};
use engine::{Buffers, Event, Fix, Freshness, Frontend, Job, ProjectState, Task, blocking, freshness, prove_again};
use tokio::time::sleep;

use super::progress::Progress;
use super::state::{FixStage, Pending, Server};

/// The project must have been left alone for this long.
const PAUSE: Duration = Duration::from_secs(2);

impl Server {
    /// Runs until the fix is no longer pending.
    pub async fn keep_proved(self, run: String) {
        let Ok(settled) = self.state().pending(Some(&run)).map(|pending| pending.settled.clone()) else { return };
        let watch = async {
            let mut last = None;
            loop {
                let (now, is_stale) = self.look_after_a_pause(&run).await?;
                let is_offered = self.state().pending(Some(&run))?.stage == FixStage::Offered;
                if is_stale && is_offered && last.as_ref() == Some(&now) {
                    let changes_again =
                        async { while self.look_after_a_pause(&run).await.is_ok_and(|(later, _)| later == now) {} };
                    // What goes wrong is told when the user accepts. Until then, they may be half-way through a change.
                    tokio::select! {
                        _ = self.bring_up_to_date(&run, true, false) => {}
                        () = changes_again => {}
                    }
                }
                last = Some(now);
            }
        };
        let _: Option<Result<()>> = settled.run_until_cancelled(watch).await;
    }

    /// The state of the project, and whether its files have changed since the proof.
    async fn look_after_a_pause(&self, run: &str) -> Result<(ProjectState, bool)> {
        let started = Instant::now();
        let (task, fix) = self.pending_task(run).await?;
        let (freshness, now) = freshness(&task, &fix).await?;
        // Looking at a large project takes a while, and should keep the disk busy for only a part of the time.
        sleep(PAUSE.max(started.elapsed() * 10)).await;
        Ok((now, freshness == Freshness::FilesChanged))
    }

    /// The buffers for which the proof holds, if it did. Otherwise the fix is proved again, and the caller looks anew.
    /// Once it has been, `is_lenient` keeps something like a log that is written all the time from holding it up.
    pub async fn bring_up_to_date(&self, run: &str, is_lenient: bool, is_awaited: bool) -> Result<Option<Buffers>> {
        let proving = self.state().pending(Some(run))?.proving.clone();
        let mut refuted = proving.lock().await;
        let (task, fix) = self.pending_task(run).await?;
        let (freshness, now) = freshness(&task, &fix).await?;
        if freshness == Freshness::Current || (is_lenient && freshness == Freshness::SurroundingsChanged) {
            return Ok(Some(task.job.buffers));
        }
        if let Some((_, why)) = refuted.as_ref().filter(|(state, _)| *state == now) {
            let why = anyhow!("{why}");
            // Whoever asks a second time may know of a reason why it should hold now.
            refuted.take_if(|_| is_awaited);
            return Err(why);
        }
        let name = format!("{run}/{}", if is_awaited { "apply" } else { "check" });
        let progress = Progress::begin(&self.state(), &name, "Verifying with your changes", false);
        let proved = prove_again(&task, &fix, Arc::new(Unattended)).await;
        *refuted = proved.as_ref().err().filter(|_| !is_awaited).map(|error| (now, format!("{error:#}")));
        let merged = proved?;
        progress.end(&merged.proof).await;
        self.state().update_pending(run, |pending| pending.fix = merged);
        Ok(None)
    }

    async fn pending_task(&self, run: &str) -> Result<(Task, Fix)> {
        let (job, fix) = {
            let state = self.state();
            let Pending { root, fix, .. } = state.pending(Some(run))?;
            (state.job(run, &Job { root: root.clone(), ..Job::default() }), fix.clone())
        };
        Ok((blocking(|| Task::load(job)).await??, fix))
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
