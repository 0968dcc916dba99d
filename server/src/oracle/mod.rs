//! Decides whether a patch is a fix. Only this module can make a `Verified`.
//!
//! A trial can reject a patch. Only the project's own command can prove one, in a fresh process, on the snapshot plus
//! the patch and nothing else.

mod baseline;
mod control;
mod judgement;
mod protection;
mod prove;
mod sweep;
mod trim;
mod unseen;
mod warnings;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use self::baseline::Baseline;
pub use self::control::{Comparison, Control, Difference};
pub use self::judgement::{Judgement, Objection, Proof, Verified};
pub use self::protection::{Access, Goal, Protection};
pub use self::sweep::{describe, run_all, run_own, verdicts};
pub use self::warnings::{undoes, warnings};
use crate::runner::{Lab, RunReport, Suite, TestId};
use crate::workspace::{Patch, RelPath};

pub struct Rules {
    pub goal: Goal,
    /// Fixes that were verified earlier, which every patch includes.
    pub base: Patch,
    /// The tests that fail on `base` and must pass.
    pub targets: Vec<TestId>,
    /// The tests that `base` fixed, which are checked whatever the budget.
    pub held: Vec<TestId>,
    pub rejected: Vec<Patch>,
}

pub struct Oracle {
    lab: Arc<Lab>,
    rules: Rules,
    protection: Protection,
    suite: Suite,
    control: Arc<Control>,
    /// One for each command. That of the targets' suite comes first.
    baselines: Vec<Baseline>,
    checks_before: HashMap<String, bool>,
    /// The targets have been seen to pass with the next patch, so a run of their own would seldom spare the suite's.
    pub is_hopeful: bool,
}

impl Oracle {
    /// `survey` is a run of the suite on `rules.base`, whole or in part.
    pub async fn new(control: Arc<Control>, suite: Suite, rules: Rules, survey: Option<&RunReport>) -> Result<Self> {
        let lab = control.lab.clone();
        let seen = survey.iter().flat_map(|survey| survey.listed.iter().chain(survey.results.keys()));
        let test_files = seen.chain(&rules.targets).filter(|id| !id.is_scope()).map(|id| id.file.clone());
        let test_files = test_files.chain(suite.framework.own_files(&lab.stage.settings)).collect();
        let protection = Protection { goal: rules.goal, home: suite.home.clone(), test_files };
        let runner = lab.runner(&suite).await?;
        let survey = survey.filter(|_| runner.orders_tests()).cloned();
        let baselines =
            vec![Baseline::new(control.clone(), suite.clone(), runner.own_command(), rules.base.clone(), survey)];
        Ok(Self { lab, rules, protection, suite, control, baselines, checks_before: HashMap::new(), is_hopeful: false })
    }

    pub fn protection(&self) -> &Protection {
        &self.protection
    }

    /// Runs the baseline in the background.
    pub fn resume_baseline(&mut self) {
        self.baselines[0].resume();
    }

    pub async fn give_way(&mut self) {
        self.baselines[0].give_way().await;
    }

    /// `allowed` are the protected files that the user let it change; `related` are the tests to check whatever the budget.
    pub async fn judge(&mut self, patch: &Patch, allowed: &[RelPath], related: &[TestId]) -> Result<Judgement> {
        let verified = match self.judge_whole(patch, allowed, related).await? {
            Judgement::Fixed(whole) => self.trim(whole, allowed, related).await?,
            not_fixed => return Ok(not_fixed),
        };
        Ok(self.refusal(&verified.patch, allowed).map_or(Judgement::Fixed(verified), Judgement::NotFixed))
    }

    /// Drops no hunk, as for a patch that the user has already accepted.
    pub async fn judge_whole(&mut self, patch: &Patch, allowed: &[RelPath], related: &[TestId]) -> Result<Judgement> {
        if let Some(objection) = self.refusal(patch, allowed) {
            return Ok(Judgement::NotFixed(objection));
        }
        self.baselines[0].settle().await?;
        self.lab.forget_own_runs(Some(&self.rules.base));
        Ok(match self.prove(patch, related).await? {
            Ok(proof) => Judgement::Fixed(Verified { patch: patch.clone(), proof, dropped: Vec::new() }),
            Err(objection) => Judgement::NotFixed(objection),
        })
    }

    /// What can be held against a patch without running it.
    fn refusal(&self, patch: &Patch, allowed: &[RelPath]) -> Option<Objection> {
        let summary = self.breach(patch, allowed).or_else(|| self.is_rejected(patch))?;
        Some(Objection { summary, ..Objection::default() })
    }

    /// Rule 3.
    fn breach(&self, patch: &Patch, allowed: &[RelPath]) -> Option<String> {
        patch.since(&self.rules.base).iter().find_map(|(path, change)| match self.protection.access(path, change) {
            Access::Locked(why) => Some(why),
            Access::Protected if !allowed.contains(path) => {
                Some(format!("it changes tests or their settings, in {path}"))
            }
            _ => None,
        })
    }

    fn is_rejected(&self, patch: &Patch) -> Option<String> {
        let own = patch.gist();
        self.rules
            .rejected
            .iter()
            .any(|rejected| rejected.gist() == own)
            .then(|| "the user has turned down this very change; find a different one".to_owned())
    }
}
