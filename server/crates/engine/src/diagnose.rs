//! Runs tests for somebody else's agent, and gives it the evidence that our own solvers start from.

use std::sync::Arc;

use anyhow::Result;
use base::display::{clip, one_line, plain, strip_colours};
use base::{EventLog, Frontend, Patch, Phase, Task, TestId, Verdict};
use evidence::gather;
use oracle::Runs;
use serde::Serialize;
use testbed::Case;

use crate::first_run::run_targets;
use crate::reproduce::by_cause;
use crate::snapshot::open_testbed;

/// Each takes a traced run.
const MOST_CAUSES: usize = 3;
const EVIDENCE_BYTES: usize = 18_000;
const MOST_FAILURES: usize = 50;
const MOST_SUSPECTS: usize = 5;

/// It holds no secret.
#[derive(Default, Serialize)]
pub struct Diagnosis {
    /// Empty unless a whole suite ran.
    pub command: String,
    pub passed: usize,
    pub skipped: usize,
    pub failed: usize,
    /// The first of them.
    pub failures: Vec<FailedTest>,
    /// The parts of the command that fail although no test does.
    pub failed_steps: Vec<String>,
    pub causes: Vec<Cause>,
}

#[derive(Serialize)]
pub struct FailedTest {
    pub test: String,
    pub message: String,
}

/// For tests that seem to fail for one reason.
#[derive(Serialize)]
pub struct Cause {
    /// As `file:line name`, likeliest first.
    pub suspects: Vec<String>,
    /// The failure with its values, the test, the suspect code and the recent changes.
    pub evidence: String,
}

/// Dropping the future cancels it.
pub async fn diagnose(task: &Task, frontend: Arc<dyn Frontend>) -> Result<Diagnosis> {
    let events = EventLog::new(frontend);
    events.secrets.learn_environment();
    let found = Box::pin(run_and_gather(task, &events)).await;
    found.map_err(|error| anyhow::Error::msg(events.secrets.mask(&format!("{error:#}"))))
}

async fn run_and_gather(task: &Task, events: &EventLog) -> Result<Diagnosis> {
    let testbed = events.phase(Phase::Snapshot, open_testbed(task, events)).await?;
    let shared = Runs::new(testbed.clone());
    let runs = events.phase(Phase::Reproduce, run_targets(task, &testbed, &shared, events, None)).await?;
    let clean = |text: &str| plain(&testbed.clean(&strip_colours(text)));
    let (mut found, mut groups) = (Diagnosis::default(), Vec::new());
    for run in &runs {
        let failing = run.verdicts.iter().filter(|(_, verdict)| verdict.failure().is_some());
        let failing: Vec<TestId> = failing.map(|(id, _)| id.clone()).collect();
        groups.extend(by_cause(&failing, &run.verdicts).into_iter().map(|failing| (run, failing)));
    }
    groups.truncate(MOST_CAUSES);
    for (run, failing) in &groups {
        let case = Case { testbed: &testbed, suite: &run.suite, base: &Patch::default(), failing, report: &run.report };
        let evidence = events.phase(Phase::Evidence, gather(&case, &task.data(), None)).await;
        let suspects = evidence.suspects.iter().take(MOST_SUSPECTS);
        let suspects =
            suspects.map(|it| clean(&format!("{}:{} {}", it.file, it.lines.start(), one_line(&it.name, 100))));
        found.causes.push(Cause {
            suspects: suspects.collect(),
            evidence: clean(&evidence.render(EVIDENCE_BYTES / groups.len())),
        });
    }
    for (id, verdict) in runs.iter().flat_map(|run| &run.verdicts) {
        match verdict {
            Verdict::Passed => found.passed += 1,
            Verdict::Skipped(_) => found.skipped += 1,
            Verdict::Failed(failure) => {
                found.failed += 1;
                let message = clip(&clean(failure.setup.as_ref().unwrap_or(&failure.message)), 300).into_owned();
                found.failures.extend(
                    (found.failed <= MOST_FAILURES).then(|| FailedTest { test: clean(&id.to_string()), message }),
                );
            }
        }
    }
    found.command = clean(&Vec::from_iter(runs.iter().flat_map(|run| run.commands.clone())).join(" && "));
    found.failed_steps = runs.iter().flat_map(|run| &run.failed_steps).map(|step| clean(step)).collect();
    Ok(found)
}
