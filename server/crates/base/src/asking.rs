//! Decides a permission by the rules, or else by asking, one question at a time.

use anyhow::{Result, bail};
use tokio::sync::Mutex;

use crate::display::one_line;
use crate::event::Event;
use crate::event_log::EventLog;
use crate::path::RelPath;
use crate::permission::{Answer, Decision, Policy, Request};
use crate::task::Task;

pub struct Permissions<'a> {
    policy: Policy,
    events: &'a EventLog,
    /// What the user has refused in this run, and is not asked again. It is held while a question is open.
    refused: Mutex<Vec<Request>>,
    allowed_tests: Mutex<Vec<RelPath>>,
}

impl<'a> Permissions<'a> {
    pub fn open(task: &Task, events: &'a EventLog) -> Result<Self> {
        let settings = &task.config.settings;
        let policy = Policy::open(&settings.allow, &settings.deny, &task.data())?;
        Ok(Self { policy, events, refused: Mutex::default(), allowed_tests: Mutex::default() })
    }

    /// Whether a rule allows it, with no question.
    pub fn allows(&self, request: &Request) -> bool {
        self.policy.decide(request) == Decision::Allow
    }

    /// The error is for the model.
    pub async fn permit(&self, request: &Request) -> Result<()> {
        let mut refused = self.refused.lock().await;
        let answer = match self.policy.decide(request) {
            Decision::Allow => return Ok(()),
            Decision::Deny(rule) => bail!("permission denied by the rule `{rule}`; find another way"),
            Decision::Ask if refused.contains(request) => Answer::Deny,
            Decision::Ask => self.events.ask(request).await,
        };
        match answer {
            Answer::Once => return Ok(()),
            Answer::Always => {
                self.policy.always(request).unwrap_or_else(|error| self.events.notice(format!("{error:#}")));
                return Ok(());
            }
            Answer::Deny => refused.push(request.clone()),
            Answer::NobodyToAsk => self.events.emit(Event::AutoRejected { text: request.auto_rejected() }),
        }
        bail!("permission denied for {} ({}); find another way", request.kind, one_line(&request.subject, 300))
    }

    pub async fn permit_test_edit(&self, file: &RelPath) -> Result<()> {
        if let Err(refusal) = self.permit(&Request::edit_tests(file.as_str())).await {
            bail!(
                "{refusal}. Tests and their settings decide as they stand: fix the code, or `finish` with `test_is_wrong`"
            );
        }
        self.allowed_tests.lock().await.push(file.clone());
        Ok(())
    }

    pub async fn allowed_tests(&self) -> Vec<RelPath> {
        self.allowed_tests.lock().await.clone()
    }
}
