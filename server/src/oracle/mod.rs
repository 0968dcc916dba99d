//! Decides whether a patch is a fix. Only this module can make a `Verified`.
//!
//! A trial can reject a patch. Only the project's own command can prove one, in a fresh process, on the snapshot plus
//! the patch and nothing else.

mod baseline;
mod blame;
mod changes;
mod control;
#[cfg(test)]
mod fake;
mod format;
mod idle;
mod judgement;
mod luck;
mod protection;
mod prove;
mod reached;
mod runs;
mod sensitivity;
mod sweep;
mod tally;
mod testbed;
#[cfg(test)]
mod tests;
mod tidy;
mod unseen;
mod untested;
mod usage;
mod warnings;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::Instant;

use self::baseline::Baseline;
pub use self::control::{Comparison, Control, Difference};
pub use self::judgement::{Judgement, Objection, Proof, Verified};
pub use self::luck::{Finding, Luck};
pub use self::protection::{Access, Goal, Protection};
pub use self::runs::Runs;
pub use self::sweep::{describe, request_for, run_all, verdicts};
pub use self::testbed::Testbed;
pub use self::warnings::{undoes, warnings};
use crate::process::Finished;
use crate::runner::{Failure, RunReport, Suite, TestId};
use crate::workspace::{Patch, RelPath};

#[derive(Default)]
pub struct Rules {
    pub goal: Goal,
    /// Fixes that were verified earlier, which every patch includes.
    pub base: Patch,
    /// The tests that fail on `base` and must pass.
    pub targets: Vec<TestId>,
    /// The tests that `base` fixed, which are checked whatever the budget.
    pub held: Vec<(Suite, Vec<TestId>)>,
    pub rejected: Vec<Patch>,
    /// None for a fix that is proved again. It has been shown once that its targets do not pass by luck or in vain.
    pub before: Option<Before>,
}

/// What is known of the targets without the patch.
#[derive(Default)]
pub struct Before {
    pub failures: Vec<(TestId, Failure)>,
    /// How often they have failed, and how long a run of them takes.
    pub runs: u32,
    pub cost: Duration,
    /// The lines of source that they are thought to run, likeliest file first.
    pub code: Vec<(RelPath, Vec<u32>)>,
    /// Takes the user's latest changes back.
    pub earlier: Patch,
}

/// A proof that is under way, for a patch that is not yet verified.
#[derive(Clone)]
pub struct Checking {
    pub patch: Patch,
    pub started: Instant,
    /// `Testbed::tests_ended` when it began.
    pub ended_before: usize,
    pub tests: Option<usize>,
}

pub struct Oracle {
    runs: Arc<Runs>,
    rules: Rules,
    protection: Protection,
    suite: Suite,
    /// One for each command. That of the targets' suite comes first.
    baselines: Vec<Baseline>,
    luck: Luck,
    /// Targets that have turned out to pass without any patch, and are targets no more.
    flaky: Vec<TestId>,
    /// None until it has mattered.
    company: Option<prove::Company>,
    checks_before: HashMap<String, Finished>,
    checking: watch::Sender<Option<Checking>>,
    /// The targets have been seen to pass with the next patch, so a run of their own would seldom spare the suite's.
    pub is_hopeful: bool,
}

impl Oracle {
    /// `survey` is a run of the suite on `rules.base`, whole or in part.
    pub async fn new(runs: Arc<Runs>, suite: Suite, rules: Rules, survey: Option<&RunReport>) -> Result<Self> {
        let testbed = runs.testbed.clone();
        let seen = survey.iter().flat_map(|survey| survey.listed.iter().chain(survey.results.keys()));
        let test_files = seen.chain(&rules.targets).filter(|id| !id.is_scope()).map(|id| id.file.clone());
        let test_files = test_files.chain(suite.framework.own_files(testbed.settings())).collect();
        let protection = Protection::new(testbed.clone(), rules.goal, suite.home.clone(), test_files)?;
        let abilities = testbed.abilities(&suite).await?;
        let survey = survey.filter(|_| abilities.orders_tests).cloned();
        let baselines = vec![Baseline::new(runs.clone(), suite.clone(), abilities.command, rules.base.clone(), survey)];
        let (failed, cost) = rules.before.as_ref().map(|before| (before.runs, before.cost)).unwrap_or_default();
        let luck = Luck::new(testbed, suite.clone(), rules.base.clone(), &rules.targets, failed, cost);
        let (flaky, company, checks_before, checking, is_hopeful) = Default::default();
        Ok(Self {
            runs,
            rules,
            protection,
            suite,
            baselines,
            luck,
            flaky,
            company,
            checks_before,
            checking,
            is_hopeful,
        })
    }

    fn testbed(&self) -> &dyn Testbed {
        &*self.runs.testbed
    }

    pub fn protection(&self) -> &Protection {
        &self.protection
    }

    pub fn checking(&self) -> watch::Receiver<Option<Checking>> {
        self.checking.subscribe()
    }

    /// Uses the time in which a model thinks for the runs without a patch.
    pub fn work_in_background(&mut self) {
        self.baselines[0].resume();
        self.luck.resume();
    }

    pub async fn give_way(&mut self) {
        self.luck.give_way().await;
        self.baselines[0].give_way().await;
    }

    /// The targets that were found to be flaky since the last call, and whether any other is left.
    pub fn take_flaky(&mut self) -> (Vec<TestId>, bool) {
        self.drop_flaky_targets();
        (std::mem::take(&mut self.flaky), !self.rules.targets.is_empty())
    }

    /// Judges a solver's patch, less its debugging aids and in the project's own format. `allowed` are the protected
    /// files that the user let it change; `related` are the tests to check whatever the budget.
    pub async fn judge(&mut self, patch: &Patch, allowed: &[RelPath], related: &[TestId]) -> Result<Judgement> {
        if let Some(objection) = self.refusal(patch, allowed) {
            return Ok(Judgement::NotFixed(objection));
        }
        self.settle().await?;
        let (tidied, removed) = tidy::without_debugging(patch, &self.rules.base, self.testbed());
        let mut versions = vec![(format::apply(self, &tidied).await, removed)];
        if tidied != *patch {
            versions.push((format::apply(self, patch).await, Vec::new()));
        }
        let mut judgement = Judgement::NotFixed(Objection::default());
        for (version, removed) in versions {
            judgement = self.judge_as_it_is(&version, allowed, related).await?;
            if let Judgement::Fixed(verified) = &mut judgement {
                verified.removed = removed;
                break;
            }
        }
        Ok(judgement)
    }

    /// Changes nothing in the patch, as for one that the user has already seen.
    pub async fn judge_as_it_is(
        &mut self,
        patch: &Patch,
        allowed: &[RelPath],
        related: &[TestId],
    ) -> Result<Judgement> {
        self.settle().await?;
        let proved = match self.refusal(patch, allowed) {
            Some(objection) => Ok(Err(objection)),
            None => self.prove(patch, related).await,
        };
        self.checking.send_replace(None);
        self.drop_flaky_targets();
        Ok(match proved? {
            Ok(verified) => match verified.narrowed_to(&self.rules.targets) {
                Some(verified) => Judgement::Fixed(verified),
                None => Judgement::NotFixed(Objection::saying(FLAKY)),
            },
            Err(objection) => Judgement::NotFixed(objection),
        })
    }

    async fn settle(&mut self) -> Result<()> {
        self.luck.give_way().await;
        self.baselines[0].settle().await?;
        self.runs.keep_only(&self.rules.base);
        self.drop_flaky_targets();
        Ok(())
    }

    fn drop_flaky_targets(&mut self) {
        self.flaky.extend(self.luck.take_flaky());
        self.rules.targets.retain(|target| !self.flaky.contains(target));
    }

    /// What can be held against a patch without running it.
    fn refusal(&self, patch: &Patch, allowed: &[RelPath]) -> Option<Objection> {
        let own = patch.since(&self.rules.base);
        let breach = own.iter().find_map(|(path, change)| match self.protection.access(path, change) {
            Access::Locked(why) => Some(why),
            Access::Protected if !allowed.contains(path) => {
                Some(format!("it changes tests or their settings, in {path}"))
            }
            _ => None,
        });
        // In a test, a comment can be what is expected.
        let is_source = own.iter().all(|(path, change)| !self.protection.touched(path, change).tests);
        let summary = if self.rules.targets.is_empty() {
            FLAKY
        } else if let Some(breach) = &breach {
            breach
        } else if self.rules.rejected.iter().any(|rejected| rejected.gist() == patch.gist()) {
            "the user has turned down this very change; find a different one"
        } else if own.is_empty() {
            "nothing is changed, and the target still fails"
        } else if is_source && idle::kind(&own) == Some(idle::Kind::Comments) {
            "it changes only comments, which cannot mend a test"
        } else {
            return None;
        };
        Some(Objection::saying(summary))
    }
}

const FLAKY: &str = "the target also passes without any change";
