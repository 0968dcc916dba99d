//! The work behind each call. It goes on when the call has to return, and a later call can wait for it again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use engine::display::one_line;
use engine::permission::{Answer, Request};
use engine::{Event, Frontend, Report, trace};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const MOST_AT_ONCE: usize = 4;
const REMEMBERED: usize = 20;
/// How long the end of the process waits for runs to store their ending.
const EXIT_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Reply {
    pub text: String,
    pub data: Option<Value>,
    /// The work could not be done. Tests that fail are no error.
    pub is_error: bool,
}

#[derive(Default)]
pub struct State {
    pub activity: String,
    pub reply: Option<Reply>,
}

#[derive(Clone)]
pub struct Run {
    pub id: String,
    pub state: watch::Receiver<State>,
    pub cancel: CancellationToken,
}

/// The client as a run sees it. Nobody can be asked for a permission.
pub struct Watcher {
    state: watch::Sender<State>,
    pub notices: Mutex<Vec<String>>,
    /// Unlike the outcome's, its diff is masked.
    pub report: Mutex<Option<Report>>,
}

pub struct Runs {
    all: Mutex<Vec<Run>>,
    closing: CancellationToken,
}

impl Reply {
    pub fn error(error: &anyhow::Error) -> Self {
        Self { text: format!("{error:#}"), data: None, is_error: true }
    }

    pub fn cancelled() -> Self {
        Self { text: "Cancelled.".to_owned(), data: None, is_error: false }
    }
}

impl Runs {
    pub fn new(closing: CancellationToken) -> Self {
        Self { all: Mutex::default(), closing }
    }

    pub fn start<F>(&self, id: String, work: impl FnOnce(Arc<Watcher>, CancellationToken) -> F) -> Result<Run>
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let mut all = self.all.lock();
        let is_running = |run: &Run| run.state.borrow().reply.is_none();
        let running = Vec::from_iter(all.iter().filter(|run| is_running(run)).map(|run| run.id.as_str()));
        ensure!(
            running.len() < MOST_AT_ONCE,
            "the runs {} are still under way; wait for one, or cancel it",
            running.join(", ")
        );
        if let Some(oldest) = all.iter().position(|run| !is_running(run)).filter(|_| all.len() >= REMEMBERED) {
            all.remove(oldest);
        }
        let (sender, state) = watch::channel(State { activity: "Starting".to_owned(), reply: None });
        let run = Run { id, state, cancel: self.closing.child_token() };
        let watcher = Arc::new(Watcher { state: sender.clone(), notices: Mutex::default(), report: Mutex::default() });
        let work = tokio::spawn(work(watcher, run.cancel.clone()));
        tokio::spawn(async move {
            let ended = work.await.unwrap_or_else(|fault| {
                Err(anyhow!("the run stopped on a fault in testmend ({fault}); please report it"))
            });
            sender.send_modify(|state| state.reply = Some(ended.unwrap_or_else(|error| Reply::error(&error))));
        });
        all.push(run.clone());
        Ok(run)
    }

    pub fn find(&self, id: &str) -> Result<Run> {
        let found = self.all.lock().iter().find(|run| run.id == id).cloned();
        found.with_context(|| format!("there is no run `{}` here; leave `run` out to start one", one_line(id, 80)))
    }

    pub fn cancel_all(&self) {
        self.closing.cancel();
    }

    pub async fn close(&self) {
        self.cancel_all();
        let all = self.all.lock().clone();
        let ended = all.into_iter().map(async |mut run| _ = run.state.wait_for(|state| state.reply.is_some()).await);
        _ = tokio::time::timeout(EXIT_WAIT, futures_util::future::join_all(ended)).await;
    }
}

#[async_trait]
impl Frontend for Watcher {
    fn event(&self, event: &Event) {
        match event {
            Event::Notice { text } | Event::AutoRejected { text } => self.notices.lock().push(one_line(text, 400)),
            Event::AgentEnd { report } => *self.report.lock() = Some(report.clone()),
            _ => trace::activity(event).into_iter().for_each(|it| self.state.send_modify(|state| state.activity = it)),
        }
    }

    async fn permit(&self, _: &Request) -> Answer {
        Answer::NobodyToAsk
    }
}
