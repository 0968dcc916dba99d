//! The two jobs that need the shadow and no model: running tests, and verifying a fix again after the user typed on.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::journal::Journal;
use super::{Fix, Frontend, Phase, Task, first_run, open_lab};
use crate::oracle::{Control, Judgement, Oracle, Rules};
use crate::runner::{Target, TestId, Verdict, resolve};
use crate::workspace::{Patch, read_current};

/// Runs the task's targets on the user's code. Dropping the future cancels it.
pub async fn run_tests(task: &Task, frontend: Arc<dyn Frontend>) -> Result<Vec<(TestId, Verdict)>> {
    let journal = Journal::new(frontend);
    journal.secrets.learn_environment();
    let lab = journal.phase(Phase::Snapshot, open_lab(task, &journal)).await?;
    let runs =
        journal.phase(Phase::Reproduce, first_run::run_targets(task, &Control::new(lab), &journal, false)).await?;
    Ok(journal.masked(runs.into_iter().flat_map(|run| run.verdicts).collect()))
}

/// The fix, merged onto what the files and `task.buffers` hold now. If they have changed, it has been verified
/// again. An overlap is a `Conflict`; every error's message is for the user. The task's targets are not used.
pub async fn bring_up_to_date(task: &Task, fix: &Fix, frontend: Arc<dyn Frontend>) -> Result<Fix> {
    let merged = fix.patch.rebase(|path| read_current(&task.root, &task.buffers, path))?;
    if merged == fix.patch {
        return Ok(fix.clone());
    }
    ensure!(!merged.is_empty(), "the files already hold this fix, so there is nothing to apply");

    let journal = Journal::new(frontend);
    journal.secrets.learn_environment();
    journal.notice("The files have changed since the fix was found; verifying the merged result.");
    let lab = open_lab(task, &journal).await?;
    let patch = fix.patch.rebase(|path| lab.shadow().read(path))?;
    let targets: Vec<Target> = fix.tests.iter().cloned().map(Target::Test).collect();
    let (mut proof, control) = (fix.proof.clone(), Arc::new(Control::new(lab.clone())));
    for (suite, tests) in resolve(lab.shadow(), &task.folder, &targets, &task.config.settings)? {
        let rules =
            Rules { goal: fix.goal, base: Patch::default(), targets: tests, held: Vec::new(), rejected: Vec::new() };
        let mut oracle = Oracle::new(control.clone(), suite, rules, None).await?;
        match oracle.judge_whole(&patch, &fix.allowed, &[]).await? {
            Judgement::Fixed(verified) => proof = verified.proof().sentence(fix.tests.len()),
            Judgement::NotFixed(objection) => bail!(
                "merged with your changes since, the fix no longer holds: {}. Nothing was written; run the fix again",
                journal.secrets.mask(&lab.shadow().hide(&objection.summary))
            ),
        }
    }
    Ok(Fix { patch, proof, ..fix.clone() })
}
