//! The two jobs that need the shadow and no model: running tests, and proving a fix again after the project has changed.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base::{EventLog, Frontend, Phase, Target, Task, TestId, Verdict, blocking};
use oracle::{Oracle, Rules, Runs};
use testbed::{Freshness, ProjectState, read_current, resolve};

use crate::first_run;
use crate::fixes::Fix;
use crate::snapshot::open_testbed;

/// Runs the task's targets on the user's code. Dropping the future cancels it.
pub async fn run_tests(task: &Task, frontend: Arc<dyn Frontend>) -> Result<Vec<(TestId, Verdict)>> {
    let events = EventLog::new(frontend);
    events.secrets.learn_environment();
    let testbed = events.phase(Phase::Snapshot, open_testbed(task, &events)).await?;
    let runs = Runs::new(testbed.clone());
    let runs = events.phase(Phase::Reproduce, first_run::run_targets(task, &testbed, &runs, &events, None)).await?;
    Ok(events.masked(runs.into_iter().flat_map(|run| run.verdicts).collect()))
}

pub async fn project_state(task: &Task) -> Result<ProjectState> {
    let (root, buffers, dirs) = (task.root.clone(), task.buffers.clone(), task.config.dirs.clone());
    blocking(move || ProjectState::take(&root, &buffers, &dirs)).await
}

/// Whether the project is still as the fix was proved for, and how it is now.
pub async fn freshness(task: &Task, fix: &Fix) -> Result<(Freshness, ProjectState)> {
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

    let events = EventLog::new(frontend);
    events.secrets.learn_environment();
    events.notice(match fix.state == ProjectState::default() {
        true => "Verifying what you chose, on its own.",
        false => "The project has changed since the fix was proved; verifying it again.",
    });
    let state = project_state(task).await?;
    let testbed = open_testbed(task, &events).await?;
    let patch = fix.patch.rebase(|path| testbed.shadow().read(path))?;
    let targets: Vec<Target> = fix.tests.iter().cloned().map(Target::Test).collect();
    let (mut proof, runs) = (fix.proof.clone(), Arc::new(Runs::new(testbed.clone())));
    let (lead, advice) = match fix.state == ProjectState::default() {
        true => ("on its own, the fix does not hold", "accept it with the other fixes of its run, or run it again"),
        false => ("merged with your changes since, the fix no longer holds", "run the fix again"),
    };
    for (suite, targets) in resolve(testbed.shadow(), &task.folder, &targets, &task.config.settings)? {
        let mut oracle =
            Oracle::new(runs.clone(), suite, Rules { goal: fix.goal, targets, ..Rules::default() }, None).await?;
        let judgement = oracle.judge_as_it_is(&patch, &fix.allowed, &[]).await;
        match judgement.context("the fix cannot be verified on the project as it is now, so nothing was written")? {
            Ok(verified) => proof = verified.proof().sentence(fix.tests.len()),
            Err(objection) => bail!("{lead}: {}. Nothing was written; {advice}", testbed.clean(&objection.summary)),
        }
    }
    Ok(Fix { patch, proof, state, ..fix.clone() })
}
