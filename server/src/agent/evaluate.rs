//! Puts the patch to the oracle, and words the answer for the model and for the user.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::Event;
use super::ledger::{Entry, Ledger};
use super::tools::{Context, Found};
use crate::display::{count, number, one_line};
use crate::evidence::progress;
use crate::oracle::{Checking, Goal, Judgement, Objection, Oracle, Testbed, Verified, undoes, warnings};
use crate::runner::{Failure, TestId};
use crate::workspace::Patch;

/// A proof that takes longer shows its progress, and its patch.
const LONG_PROOF: Duration = Duration::from_secs(2);

pub enum Evaluation {
    Fixed,
    /// With what the model is told.
    NotFixed(String),
}

pub struct Evaluator<'a> {
    context: &'a Context<'a>,
    pub oracle: Oracle,
    /// The failures that the model has last been shown.
    known: Vec<(TestId, Failure)>,
    /// No patch is run twice, so none can pass by luck on a second try.
    refuted: HashMap<Patch, Objection>,
    cause: String,
}

impl<'a> Evaluator<'a> {
    pub fn new(context: &'a Context<'a>, oracle: Oracle, failures: Vec<(TestId, Failure)>) -> Self {
        let summary = "nothing is changed, and the target still fails".to_owned();
        let unchanged = Objection { summary, failures: failures.clone(), ..Objection::default() };
        Self {
            context,
            oracle,
            known: failures,
            refuted: HashMap::from([(context.base.clone(), unchanged)]),
            cause: String::new(),
        }
    }

    /// A fix goes into the ledger.
    pub async fn evaluate(&mut self, turn: u32, cause: &str, ledger: &mut Ledger) -> Result<Evaluation> {
        let (context, patch) = (self.context, self.context.patch());
        if !cause.trim().is_empty() {
            self.cause = one_line(&context.clean(cause), 300);
        }
        context.journal.emit(Event::OracleStart { turn });
        let judgement = match self.refuted.get(&patch) {
            Some(objection) => Judgement::NotFixed(objection.clone()),
            None => {
                let own = patch.since(context.base);
                self.oracle.is_hopeful = context.work().found.iter().any(|found| found.edit == own);
                let (allowed, related) = (context.gate.allowed_tests().await, context.evidence.related(&patch));
                let progress = show_progress(context, self.oracle.checking());
                let judgement = tokio::select! {
                    judgement = context.journal.uninterrupted(self.oracle.judge(&patch, &allowed, &related)) => judgement,
                    never = progress => match never {},
                };
                context.task.checking.send_replace(Patch::default());
                judgement?
            }
        };
        match judgement {
            Judgement::Fixed(verified) => {
                let targets = verified.tests().len();
                let summary =
                    format!("{} {}", count(targets, "target test"), if targets == 1 { "passes" } else { "pass" });
                let detail = format!("Fixed: {}", verified.proof().sentence(targets));
                context.journal.emit(Event::OracleEnd { turn, fixed: true, summary, detail });
                self.enter(verified, &patch, ledger).await;
                Ok(Evaluation::Fixed)
            }
            Judgement::NotFixed(objection) => {
                let news = if objection.failures.is_empty() {
                    objection.output.clone()
                } else {
                    progress(&self.known, &objection.failures)
                };
                let unseen = objection.unseen.as_ref().map(|why| format!("{why}\n")).unwrap_or_default();
                let detail = context.clean(format!("Not fixed: {}\n{unseen}{news}", objection.summary).trim_end());
                ledger.unseen.clone_from(&objection.unseen);
                context.journal.emit(Event::OracleEnd {
                    turn,
                    fixed: false,
                    summary: context.clean(&objection.summary),
                    detail: detail.clone(),
                });
                if patch != *context.base {
                    ledger.note_attempt(&patch, objection.targets_passing);
                }
                if !objection.failures.is_empty() {
                    self.known.clone_from(&objection.failures);
                }
                context.work().refused.push(patch.clone());
                self.refuted.insert(patch, objection.clone());
                Ok(Evaluation::NotFixed(detail))
            }
        }
    }

    async fn enter(&self, verified: Verified, proposed: &Patch, ledger: &mut Ledger) {
        let context = self.context;
        let own = verified.patch().since(context.base);
        let mut warnings = warnings(&self.oracle, verified.patch());

        let mut edits = context.evidence.changes().iter().filter(|_| context.task.goal == Goal::FixCode);
        let is_proposed = |found: &&Found| found.edit == proposed.since(context.base);
        let in_part = context.work().found.iter().filter(is_proposed).find_map(|found| found.takes_back.clone());
        if let Some(place) = edits.find_map(|edit| undoes(&own, &edit.file, &edit.before, &edit.after)).or(in_part) {
            warnings.push(format!("{place}: the patch undoes your own uncommitted change. If you meant that change, update the test instead."));
            ledger.offer_update = true;
        }

        let changes = |patch: &Patch| {
            patch.hunks().into_iter().map(|hunk| (patch.hunk_texts(&hunk), hunk.path)).collect::<Vec<_>>()
        };
        let made = [changes(&own), changes(&proposed.since(context.base))].concat();
        let mut found = std::mem::take(&mut context.work().found);
        found.retain(|found| changes(&found.edit).iter().all(|change| made.contains(change)));
        for warning in found.iter().flat_map(|found| &found.warnings) {
            if !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }

        let (suite, cause, allowed) = (context.suite.clone(), self.cause.clone(), context.gate.allowed_tests().await);
        ledger.add(Entry { verified, suite, cause, warnings, allowed, by_search: !found.is_empty() });
    }
}

async fn show_progress(context: &Context<'_>, checking: watch::Receiver<Option<Checking>>) -> Infallible {
    loop {
        tokio::time::sleep(LONG_PROOF / 4).await;
        let Some(now) = checking.borrow().clone().filter(|it| it.started.elapsed() > LONG_PROOF) else { continue };
        let ended = context.lab.tests_ended() - now.ended_before;
        context.progress(match now.tests {
            Some(all) if ended <= all => format!("still checking: {} of {}", number(ended as u64), count(all, "test")),
            None if ended > 0 => format!("still checking: {} so far", count(ended, "test")),
            _ => format!("still checking, for {} s", now.started.elapsed().as_secs()),
        });
        context.task.checking.send_replace(now.patch);
    }
}
