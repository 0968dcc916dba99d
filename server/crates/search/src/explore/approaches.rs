//! Where to look when the lines of the target give nothing.

use anyhow::Result;
use base::Lines;
use testbed::Selection;

use super::{EFFORT_PER_APPROACH, Search, size};
use crate::candidate::{Candidate, Change};
use crate::survey::has_line;

pub enum Approach {
    /// The target may run the faulty code on import or in a subprocess, where another failing test runs it directly.
    OtherTest,
    /// An edit's effect may lie in what was built on import, which a fork cannot show.
    Imports,
}

impl Search<'_> {
    /// Takes the next approach that there is something to try from. False if none is left.
    pub(super) async fn next_approach(&mut self) -> Result<bool> {
        self.spent.patience = self.spent.effort + EFFORT_PER_APPROACH / 2.0;
        while !self.is_impatient()
            && let Some(approach) = self.approaches.pop()
        {
            let has_begun = match approach {
                Approach::OtherTest => self.follow_other_test().await?,
                Approach::Imports => self.queue_imports().await,
            };
            if has_begun {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn follow_other_test(&mut self) -> Result<bool> {
        loop {
            let mut others: Vec<_> =
                self.survey.covered().filter(|(id, _, passed)| !passed && !self.problem.failing.contains(id)).collect();
            others.retain(|(_, ran, _)| ran.keys().any(|path| self.planner.file(path).is_some()));
            let best = others.into_iter().min_by_key(|(id, ran, _)| (id.file != self.lead.test.file, size(ran)));
            if let Some(test) = best.map(|(id, ..)| id.clone()) {
                let Some(look) = self.trials.look(&test).await else { return Ok(false) };
                self.follow(&test, look.failure(&test).cloned().unwrap_or_default(), Some(look));
                return Ok(true);
            }
            if !self.trace_more().await? {
                return Ok(false);
            }
        }
    }

    async fn queue_imports(&mut self) -> bool {
        let Some(target) = self.problem.failing.first() else { return false };
        if self.survey.on_import().is_none_or(Lines::is_empty) {
            let coverage = self.trials.trace_fresh(Selection::Only(vec![target.clone()])).await.coverage;
            self.survey.report.coverage.get_or_insert_default().outside = coverage.unwrap_or_default().outside;
        }
        let on_import = |it: &&Change| has_line(self.survey.on_import(), &it.file.path, it.edit.line);
        let changes: Vec<_> = self.lead.changes.iter().filter(on_import).collect();
        for &change in &changes {
            let candidate = self.candidate(&Candidate::default(), change.clone(), target, &self.lead.suspicion);
            self.queue.push(Candidate { needs_import: true, ..candidate });
        }
        !changes.is_empty()
    }
}
