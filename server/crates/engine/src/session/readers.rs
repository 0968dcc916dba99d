//! Hands each event to the history, the hooks, the trace exporter and the front end. None of them can fail a run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use base::permission::{Answer, Request};
use base::{Ending, Event, Frontend, Goal, Task};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::history::{Entry, Exporter, History, Hooks, Record, Recorder, spans};
use crate::outcome::Outcome;

/// Whoever cancels is waiting, and a collector that is down must not keep them.
const EXPORT_AFTER_CANCEL: Duration = Duration::from_millis(500);

pub struct Readers {
    frontend: Arc<dyn Frontend>,
    started: (Timestamp, Instant),
    history: History,
    history_limit_mb: u64,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    recorder: Option<Recorder>,
    hooks: Option<Hooks>,
    export: Option<(Exporter, Vec<Entry>)>,
    /// Held back until `close`. Unlike the outcome's, its diff is masked.
    end: Option<Event>,
}

impl Readers {
    pub fn open(task: &Task, continues: Option<String>, frontend: Arc<dyn Frontend>) -> Arc<Self> {
        let (settings, started) = (&task.config.settings, (Timestamp::now(), Instant::now()));
        let history = History::of(&task.config.dirs, &task.root);
        let recorder = history.begin(Record {
            run: task.run.clone(),
            started: started.0.to_string(),
            root: task.root.clone(),
            folder: task.folder.clone(),
            targets: task.targets.clone(),
            model: settings.model.clone(),
            update_test: task.goal == Goal::UpdateTest,
            continues,
            from_editor: task.is_from_editor,
            ..Record::default()
        });
        let exporter = Exporter::from_environment().map_err(|error| error.context("no spans will be sent"));
        let open = Open {
            recorder: or_warn(&*frontend, recorder),
            hooks: Some(Hooks::start(task, frontend.clone())),
            export: or_warn(&*frontend, exporter).flatten().map(|exporter| (exporter, Vec::new())),
            end: None,
        };
        let readers =
            Self { frontend, started, history, history_limit_mb: settings.history_limit_mb, open: Mutex::new(open) };
        for text in task.config.warnings.iter().cloned() {
            readers.event(&Event::Notice { text });
        }
        Arc::new(readers)
    }

    /// Stores the outcome, and only then tells of the end, so that whoever hears of it can look the run up.
    pub fn close(self: Arc<Self>, outcome: &Outcome) -> JoinHandle<()> {
        let end = self.open.lock().end.take().unwrap_or_else(|| Event::AgentEnd { report: outcome.report.clone() });
        self.keep(&end);
        let Open { recorder, hooks, export, .. } = std::mem::take(&mut *self.open.lock());
        or_warn(&*self.frontend, recorder.map(|recorder| recorder.finish(outcome)).transpose());
        self.frontend.event(&end);

        let run = outcome.report.run.clone();
        let patience = if outcome.report.ending == Ending::Cancelled { EXPORT_AFTER_CANCEL } else { Duration::MAX };
        tokio::spawn(async move {
            let hooks = hooks.map(|hooks| hooks.finish(&end));
            if let Some((exporter, entries)) = export {
                let sent = exporter.export(self.started.0, &spans(&entries), patience).await;
                or_warn(&*self.frontend, sent.map_err(|error| error.context("the spans were not sent")));
            }
            let limit = self.history_limit_mb.saturating_mul(1 << 20);
            let pruning = tokio::task::spawn_blocking(move || self.history.prune(limit, &run));
            futures_util::future::join_all(hooks.into_iter().chain([pruning])).await;
        })
    }

    fn keep(&self, event: &Event) {
        let mut open = self.open.lock();
        let entry = Entry { at: self.started.1.elapsed().as_micros() as u64, event: event.clone() };
        if or_warn(&*self.frontend, open.recorder.as_mut().map(|recorder| recorder.append(&entry)).transpose())
            .is_none()
        {
            open.recorder = None;
        }
        if let Some((_, entries)) = &mut open.export {
            entries.push(entry);
        }
    }
}

#[async_trait]
impl Frontend for Readers {
    fn event(&self, event: &Event) {
        match event {
            Event::AgentEnd { .. } => {
                self.open.lock().end = Some(event.clone());
                return;
            }
            Event::Progress { .. } => {}
            _ => self.keep(event),
        }
        self.open.lock().hooks.iter().for_each(|hooks| hooks.send(event));
        self.frontend.event(event);
    }

    async fn permit(&self, request: &Request) -> Answer {
        self.frontend.permit(request).await
    }
}

fn or_warn<T>(frontend: &dyn Frontend, result: Result<T>) -> Option<T> {
    result.inspect_err(|error| frontend.event(&Event::Notice { text: format!("{error:#}") })).ok()
}
