//! Brings back the fixes that were waiting when an editor last closed, and the latest one that it applied.
//!
//! Opening a folder runs none of its code, so such a fix is only shown. It is proved again when it is accepted.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use engine::history::FixStatus;

use super::state::{Applied, FixStage, Pending, Server};
use super::store::history;

const MOST_RUNS: usize = 20;

impl Server {
    /// Reads the history, so it blocks.
    pub fn restore_fixes(&self, root: &Path) -> Result<()> {
        let texts = self.state().texts(root);
        let mut runs = history(root)?.runs();
        runs.retain(|run| run.record.from_editor);
        let last_applied = runs.iter().position(|run| run.statuses().contains(&FixStatus::Applied));
        let is_wanted = |(at, run): &(usize, &engine::history::Run)| {
            run.record.fix == Some(FixStatus::Pending) || Some(*at) == last_applied
        };
        for (_, run) in runs.iter().enumerate().filter(is_wanted).take(MOST_RUNS) {
            // The files may have changed beyond what a fix can be merged with.
            let Ok(fixes) = run.fixes(|file| texts.content(file)) else { continue };
            let mut pending = Pending::new(&run.record.run, root.to_owned(), fixes);
            let stage = |status| match status {
                FixStatus::Pending => FixStage::Offered,
                FixStatus::Applied => FixStage::Applied,
                FixStatus::Discarded => FixStage::Discarded,
            };
            pending.stages = run.statuses().into_iter().map(stage).collect();
            pending.told_of_overlap.extend(pending.fixes.numbers());
            let choice = pending.choice(run.numbers_of(FixStatus::Applied));
            let applied = pending.fixes.chosen(&choice.numbers).ok();

            let mut state = self.state();
            if state.runs.iter().all(|ours| ours.id != pending.run) && state.pending(&pending.run).is_err() {
                state.pending.insert(0, pending);
                if let Some(patch) = applied.map(|fix| Arc::new(fix.patch)) {
                    state.applied.insert(0, Applied { choice, patch, failures: Vec::new(), was_seen: false });
                }
                state.changed();
            }
        }
        Ok(())
    }
}
