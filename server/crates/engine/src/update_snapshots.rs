//! Updates a test that compares with a stored snapshot by the runner's own means, which takes no model.

use anyhow::Result;
use base::{Event, Failure, Patch, Phase, TestId};
use evidence::gather;
use oracle::{Assignment, Proposal, Ruling, Situation};
use serde_json::json;
use testbed::{Case, Purpose, Request, Role, Suite, request_for};

const CAUSE: &str = "The stored snapshot was out of date, and the test runner has written it again.";

/// Only for offering the update. Trying one needs no such guess.
pub fn speak_of_a_snapshot(failures: &[(TestId, Failure)]) -> bool {
    failures.iter().flat_map(|(_, it)| [&it.message, &it.detail]).any(|text| text.to_lowercase().contains("snapshot"))
}

/// Whether the judge has no target left.
pub async fn update_snapshots(assignment: Assignment<'_>) -> Result<bool> {
    let Situation { task, events, case, .. } = assignment.situation;
    let written = rewritten(case).await?;
    if written.is_empty() {
        return Ok(false);
    }
    let evidence = events.phase(Phase::Evidence, gather(&case, &task.data(), None)).await;
    let Some(mut judge) = assignment.into_judge(evidence.clues(&case)).await? else { return Ok(true) };
    let turn = events.begin_turn();
    let (thought, stop, usage) = (CAUSE.to_owned(), models::Stop::ToolUse.as_ref().to_owned(), Default::default());
    events.emit(Event::ThinkEnd { turn, thought, stop, usage, cost: Some(0.0) });
    for (number, file) in written.paths().enumerate() {
        events.begin_call(turn, &format!("snapshot_{turn}_{number}"), "write", json!({ "path": file }))(
            "updated", false,
        );
    }
    let proposal = Proposal { patch: case.base.then(&written), cause: CAUSE.to_owned(), ..Proposal::default() };
    Ok(matches!(judge.judge(turn, proposal).await?, Ruling::Fixed) || judge.targets().is_empty())
}

/// What the runner changes in the files of tests, when it is told to take their results as right.
async fn rewritten(case: Case<'_>) -> Result<Patch> {
    let request = Request { purpose: Purpose::Snapshots, ..request_for(case.suite, case.failing, None) };
    let mut reserved = case.testbed.reserve(case.base).await?;
    reserved.trial(case.suite, &request).await?;
    let written = case.testbed.shadow().capture().await.0.since(case.base);
    Ok(written.only(|file| {
        let Some(text) = written.get(file).and_then(|change| change.before.as_ref()?.text()) else { return false };
        Suite::roles(file, &text).any(|role| match role {
            Role::Mixed { tests, .. } => !tests.is_empty(),
            role => role == Role::Test,
        })
    }))
}
