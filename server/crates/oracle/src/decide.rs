//! The way of a patch through the rules: what refuses it unseen, what is taken out of it, and its proof.

use anyhow::Result;
use base::{Patch, RelPath, TestId};

use crate::judgement::{Judgement, Objection};
use crate::oracle::Oracle;
use crate::protection::Access;
use crate::{format, idle, tidy};

impl Oracle {
    /// Judges a solver's patch, less its debugging aids and in the project's own format. `allowed` are the protected
    /// files that the user let it change; `related` are the tests to check whatever the budget.
    pub async fn judge(&mut self, patch: &Patch, allowed: &[RelPath], related: &[TestId]) -> Result<Judgement> {
        if let Some(objection) = self.refusal(patch, allowed) {
            return Ok(Err(objection));
        }
        self.settle().await?;
        let (tidied, removed) = tidy::without_debugging(patch, &self.rules.base, self.testbed());
        let mut versions = vec![(format::apply(self, &tidied).await, removed)];
        if tidied != *patch {
            versions.push((format::apply(self, patch).await, Vec::new()));
        }
        let mut judgement = Err(Objection::default());
        for (version, removed) in versions {
            judgement = self.judge_as_it_is(&version, allowed, related).await?;
            if let Ok(verified) = &mut judgement {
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
        Ok(proved?.and_then(|verified| verified.narrowed_to(&self.rules.targets).ok_or(Objection::saying(FLAKY))))
    }

    async fn settle(&mut self) -> Result<()> {
        self.luck.give_way().await;
        self.baselines[0].settle().await?;
        self.runs.keep_only(&self.rules.base);
        self.drop_flaky_targets();
        Ok(())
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
        } else if self.rules.rejected.iter().any(|rejected| rejected.gist() == patch.since(&self.rules.base).gist()) {
            "the user has turned down this very change; find a different one"
        } else if own.is_empty() {
            UNCHANGED
        } else if is_source && idle::kind(&own) == Some(idle::Kind::Comments) {
            "it changes only comments, which cannot mend a test"
        } else {
            return None;
        };
        Some(Objection::saying(summary))
    }
}

pub const FLAKY: &str = "the target also passes without any change";

pub const UNCHANGED: &str = "nothing is changed, and the target still fails";
