//! The editor as a run sees it: events become progress, trace and diagnostics, and permissions become questions.

use std::collections::BTreeMap;
use std::time::SystemTime;

use async_trait::async_trait;
use engine::display::{one_line, plain};
use engine::permission::{Answer, Request};
use engine::trace::{self, Trace};
use engine::{Chooser, Ending, Event, Frontend, Offer, Patch, Stop, TestId, Verdict, blocking};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;
use tower_lsp::lsp_types::notification::LogMessage;
use tower_lsp::lsp_types::{LogMessageParams, MessageType};

use super::capabilities::Abilities;
use super::extensions::{Checking, ChooseModel, Permission, Reason, Standing, Status, TestResult, TraceText};
use super::peer::SILENCE;
use super::progress::Progress;
use super::reason::{reason, with_steps};
use super::state::{Order, Place, Server, State};

/// Deny is first because some editors choose the first button on a stray key.
const ANSWERS: [(&str, Answer); 3] =
    [("Deny", Answer::Deny), ("Allow once", Answer::Once), ("Always allow", Answer::Always)];

/// A run's ending, its results, and what the user is to be told.
type End<'a> = (&'a str, &'a [(TestId, Verdict)], Option<Reason>);

pub struct Reporter {
    pub run: String,
    pub order: Order,
    server: Server,
    abilities: Abilities,
    started: SystemTime,
    progress: Progress,
    seen: Mutex<Seen>,
}

struct Seen {
    trace: Trace,
    turn: u32,
    failing: Vec<TestId>,
}

impl Reporter {
    pub fn begin(server: &Server, state: &mut State, run: &str, order: &Order) -> Self {
        let reporter = Self {
            run: run.to_owned(),
            order: order.clone(),
            server: server.clone(),
            abilities: state.abilities,
            started: SystemTime::now(),
            progress: Progress::begin(state, run, &order.title(), true),
            seen: Mutex::new(Seen { trace: Trace::new(false), turn: 0, failing: Vec::new() }),
        };
        reporter.send_status(state, "Starting", None);
        reporter
    }

    pub async fn end(&self, ending: &str, text: &str, results: &[(TestId, Verdict)], reason: Option<Reason>) {
        self.progress.end(text).await;
        for in_file in results.chunk_by(|a, b| a.0.file == b.0.file).filter(|_| self.abilities.status) {
            self.server.load(&Place::new(&self.order.root, &in_file[0].0.file));
        }
        self.send_status(&mut self.server.state(), &plain(text), Some((ending, results, reason)));
    }

    /// Ends a run that has not fixed everything, and tells the user why. `unfixed` is for one that fixed something.
    pub async fn stop(&self, stop: &Stop, unfixed: &[TestId]) {
        let is_news = stop.ending == Ending::Error || (stop.ending != Ending::Cancelled && self.order.is_asked());
        let reason = is_news.then(|| reason(stop, unfixed));
        self.end(stop.ending.name(), &with_steps(stop, &stop.why), &[], reason.clone()).await;
        if let Some(reason) = reason.filter(|_| !self.abilities.reason) {
            let level = match stop.ending {
                Ending::AlreadyPassing => MessageType::INFO,
                Ending::Error => MessageType::ERROR,
                _ => MessageType::WARNING,
            };
            self.server.peer.show(level, &with_steps(stop, &reason.text));
        }
    }

    /// Shows the patch that is being proved, on the text as it is now, until the run ends.
    pub async fn show_checking(&self, mut patches: watch::Receiver<Patch>) {
        let (mut changes, mut shown) = (self.server.changes(), Vec::new());
        let mut is_open = self.abilities.checking;
        while is_open {
            let is_checking = !patches.borrow().is_empty();
            tokio::select! {
                changed = patches.changed() => is_open = changed.is_ok(),
                _ = changes.changed(), if is_checking => {}
            }
            let patch = if is_open { patches.borrow().clone() } else { Patch::default() };
            let texts = self.server.state().texts(&self.order.root);
            let files =
                blocking(move || texts.drawn(&texts.merged(&patch).unwrap_or_default())).await.unwrap_or_default();
            if files != shown {
                shown.clone_from(&files);
                self.server.peer.notify::<Checking>(Checking { run: self.run.clone(), files });
            }
        }
    }

    /// The targets that failed on the user's own code.
    pub fn failing(&self) -> Vec<TestId> {
        self.seen.lock().failing.clone()
    }

    pub fn record(&self, results: BTreeMap<TestId, Verdict>) {
        self.server.load_failures(&self.order.root, &results);
        let mut state = self.server.state();
        // A case that was known to fail and has no result now no longer exists.
        for target in self.order.tests() {
            state.project(&self.order.root).verdicts.forget(target, self.started);
        }
        state.record(&self.order.root, &results);
    }

    fn report(&self, activity: &str) {
        let turn = self.seen.lock().turn;
        let message = one_line(&if turn == 0 { activity.to_owned() } else { format!("Turn {turn}: {activity}") }, 160);
        self.progress.report(&message);
        self.send_status(&mut self.server.state(), &message, None);
    }

    fn send_status(&self, state: &mut State, message: &str, end: Option<End<'_>>) {
        if !self.abilities.status {
            return;
        }
        let (ending, results, reason) =
            end.map_or((None, &[][..], None), |(name, results, why)| (Some(name), results, why));
        let target = self.order.tests().next().filter(|_| self.order.targets.len() == 1);
        let place = |test: &TestId| Place::new(&self.order.root, &test.file);
        let line = |test| Some(state.tests(&place(test)).owners()(test)?.name_line - 1);
        let line = target.and_then(line);
        let mut listed = Vec::new();
        for in_file in results.chunk_by(|a, b| a.0.file == b.0.file) {
            let place = place(&in_file[0].0);
            let (tests, Some(uri)) = (state.tests(&place), state.spellings.spell(&place.path())) else { continue };
            let owner = tests.owners();
            listed.extend(in_file.iter().map(|(id, verdict)| {
                let (status, message) = match verdict {
                    Verdict::Passed => (Standing::Passed, String::new()),
                    Verdict::Failed(failure) => (Standing::Failed, plain(&failure.message)),
                    Verdict::Skipped(reason) => (Standing::Skipped, plain(reason)),
                };
                let line = owner(id).map(|test| test.name_line - 1);
                TestResult { id: id.to_string(), uri: uri.clone(), line, status, message }
            }));
        }
        state.peer.notify::<Status>(Status {
            run: self.run.clone(),
            command: self.order.purpose,
            title: self.order.title(),
            uri: target.and_then(|test| state.spellings.spell(&place(test).path())),
            test: target.filter(|test| !test.is_scope()).map(TestId::to_string),
            line,
            turn: self.seen.lock().turn,
            message: message.to_owned(),
            ending: ending.map(str::to_owned),
            results: listed,
            reason,
        });
    }

    fn send_trace(&self, event: &Event) {
        let lines: Vec<String> = self.seen.lock().trace.lines(event).iter().map(ToString::to_string).collect();
        self.log(lines.join("\n"));
    }

    pub fn log(&self, text: String) {
        let peer = &self.server.peer;
        match (text.is_empty(), self.abilities.status) {
            (true, _) => {}
            (_, true) => peer.notify::<TraceText>(TraceText { run: self.run.clone(), text }),
            (_, false) => peer.notify::<LogMessage>(LogMessageParams { typ: MessageType::INFO, message: text }),
        }
    }
}

#[async_trait]
impl Frontend for Reporter {
    fn event(&self, event: &Event) {
        self.send_trace(event);
        match event {
            Event::PhaseStart { name } => self.report(name.activity()),
            Event::Tested { failed, passed } => {
                self.seen.lock().failing.extend(failed.iter().map(|(id, _)| id.clone()));
                let failed = failed.iter().map(|(id, failure)| (id.clone(), Verdict::Failed(failure.clone())));
                self.record(passed.iter().map(|id| (id.clone(), Verdict::Passed)).chain(failed).collect());
            }
            Event::ThinkStart { turn } => {
                self.seen.lock().turn = *turn;
                self.report("thinking");
            }
            Event::ToolStart { tool, arguments, .. } => self.report(&trace::call_title(tool, arguments)),
            Event::OracleStart { .. } => self.report("verifying"),
            Event::Progress { text } => self.report(text),
            Event::Notice { text } => self.server.state().notice(text),
            _ => {}
        }
    }

    async fn permit(&self, request: &Request) -> Answer {
        let (peer, question) = (&self.server.peer, request.question());
        self.report("waiting for your permission");
        let chosen = if self.abilities.permission {
            let (run, kind, subject) = (self.run.clone(), request.kind, request.subject.clone());
            let rules = request.rules.iter().map(ToString::to_string).collect();
            peer.request::<Permission>(Permission { run, kind, subject, rules, question }).await
        } else {
            let buttons = ANSWERS.map(|(title, _)| title);
            timeout(SILENCE, peer.ask(MessageType::WARNING, &question, &buttons)).await.unwrap_or(Ok(None))
        };
        let chosen = chosen.unwrap_or_else(|_| {
            let rules = json!(request.rules);
            let text = format!("Denied, since this editor cannot ask. To allow it, add {rules} to the `allow` setting");
            peer.show(MessageType::WARNING, &format!("{text}. {}", request.question()));
            None
        });
        self.report("working");
        ANSWERS.iter().find(|(title, _)| chosen.as_deref() == Some(title)).map_or(Answer::Deny, |(_, answer)| *answer)
    }
}

#[async_trait]
impl Chooser for Reporter {
    async fn choose(&self, why: &str, offers: &[Offer]) -> Option<String> {
        self.report("waiting for you to choose a model");
        let question = ChooseModel { run: self.run.clone(), why: why.to_owned(), offers: offers.to_vec() };
        timeout(SILENCE, self.server.peer.request::<ChooseModel>(question)).await.ok()?.ok()?
    }
}
