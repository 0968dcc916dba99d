//! Decides a permission by the rules, or else by asking, one question at a time.

use anyhow::{Result, bail};
use tokio::sync::Mutex;

use super::journal::Journal;
use super::{Event, Task};
use crate::display::one_line;
use crate::permission::{Answer, Decision, Policy, Request};
use crate::workspace::RelPath;

pub struct Gate<'a> {
    policy: Policy,
    journal: &'a Journal,
    /// What the user has refused in this run, and is not asked again. It is held while a question is open.
    refused: Mutex<Vec<Request>>,
    allowed_tests: Mutex<Vec<RelPath>>,
}

impl<'a> Gate<'a> {
    pub fn open(task: &Task, journal: &'a Journal) -> Result<Self> {
        let settings = &task.config.settings;
        let policy = Policy::open(&settings.allow, &settings.deny, &task.config.dirs.project_data(&task.root))?;
        Ok(Self { policy, journal, refused: Mutex::default(), allowed_tests: Mutex::default() })
    }

    /// The error is for the model.
    pub async fn permit(&self, request: &Request) -> Result<()> {
        let mut refused = self.refused.lock().await;
        let answer = match self.policy.decide(request) {
            Decision::Allow => return Ok(()),
            Decision::Deny(rule) => bail!("permission denied by the rule `{rule}`; find another way"),
            Decision::Ask if refused.contains(request) => Answer::Deny,
            Decision::Ask => self.journal.ask(request).await,
        };
        match answer {
            Answer::Once => return Ok(()),
            Answer::Always => {
                self.policy.always(request).unwrap_or_else(|error| self.journal.notice(format!("{error:#}")));
                return Ok(());
            }
            Answer::Deny => refused.push(request.clone()),
            Answer::NobodyToAsk => self.journal.emit(Event::AutoRejected { text: request.auto_rejected() }),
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
