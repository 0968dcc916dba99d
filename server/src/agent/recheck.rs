//! The two jobs that need the shadow and no model: running tests, and proving a fix again after the project has changed.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::journal::Journal;
use super::{Fix, Frontend, Phase, Task, first_run, open_lab};
use crate::oracle::{Judgement, Oracle, Rules, Runs};
use crate::runner::{Target, TestId, Verdict, resolve};
use crate::workspace::{Currency, ProjectState, blocking, read_current};

/// Runs the task's targets on the user's code. Dropping the future cancels it.
pub async fn run_tests(task: &Task, frontend: Arc<dyn Frontend>) -> Result<Vec<(TestId, Verdict)>> {
    let journal = Journal::new(frontend);
    journal.secrets.learn_environment();
    let lab = journal.phase(Phase::Snapshot, open_lab(task, &journal)).await?;
    let runs = Runs::new(lab.clone());
    let runs = journal.phase(Phase::Reproduce, first_run::run_targets(task, &lab, &runs, &journal, false)).await?;
    Ok(journal.masked(runs.into_iter().flat_map(|run| run.verdicts).collect()))
}

pub async fn project_state(task: &Task) -> Result<ProjectState> {
    let (root, buffers, dirs) = (task.root.clone(), task.buffers.clone(), task.config.dirs.clone());
    blocking(move || ProjectState::take(&root, &buffers, &dirs)).await
}

/// Whether the project is still as the fix was proved for, and how it is now.
pub async fn currency(task: &Task, fix: &Fix) -> Result<(Currency, ProjectState)> {
    let (root, buffers, dirs) = (task.root.clone(), task.buffers.clone(), task.config.dirs.clone());
    let then = fix.state.clone();
    blocking(move || {
        let now = then.taken_again(&root, &buffers, &dirs);
        (then.compared_with(&now), now)
    })
    .await
}

/// The fix, merged onto what the files and `task.buffers` hold now, and proved for that. An overlap is a `Conflict`;
/// every error's message is for the user. The task's targets are not used.
pub async fn prove_again(task: &Task, fix: &Fix, frontend: Arc<dyn Frontend>) -> Result<Fix> {
    let merged = fix.patch.rebase(|path| read_current(&task.root, &task.buffers, path))?;
    ensure!(!merged.is_empty(), "the files already hold this fix, so there is nothing to apply");

    let journal = Journal::new(frontend);
    journal.secrets.learn_environment();
    journal.notice("The project has changed since the fix was proved; verifying it again.");
    let state = project_state(task).await?;
    let lab = open_lab(task, &journal).await?;
    let patch = fix.patch.rebase(|path| lab.shadow().read(path))?;
    let targets: Vec<Target> = fix.tests.iter().cloned().map(Target::Test).collect();
    let (mut proof, runs) = (fix.proof.clone(), Arc::new(Runs::new(lab.clone())));
    for (suite, targets) in resolve(lab.shadow(), &task.folder, &targets, &task.config.settings)? {
        let mut oracle =
            Oracle::new(runs.clone(), suite, Rules { goal: fix.goal, targets, ..Rules::default() }, None).await?;
        let judgement = oracle.judge_as_it_is(&patch, &fix.allowed, &[]).await;
        match judgement.context("the fix cannot be verified on the project as it is now, so nothing was written")? {
            Judgement::Fixed(verified) => proof = verified.proof().sentence(fix.tests.len()),
            Judgement::NotFixed(objection) => bail!(
                "merged with your changes since, the fix no longer holds: {}. Nothing was written; run the fix again",
                journal.secrets.mask(&lab.shadow().hide(&objection.summary))
            ),
        }
    }
    Ok(Fix { patch, proof, state, ..fix.clone() })
}
