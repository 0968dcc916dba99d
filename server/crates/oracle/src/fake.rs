//! A testbed that is only a table, with a clock that the test controls.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use base::config::Settings;
use base::{Content, End, Failure, OldBuild, Patch, RelPath, RunReport, TestId, Verdict};
use system::{Exit, Finished};
use testbed::{OwnCommand, OwnRun, Reach, Request, Runner, Selection, Suite, Testbed};

pub const SOURCE: &str = "x = 1\n";

/// What a test does when it is run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Does {
    Pass,
    Fail,
    Skip,
    /// It is not collected.
    Vanish,
    /// It takes the process down.
    Crash,
    /// It fails if the test at this place in the table has run before it in the process, and passes otherwise.
    FailAfter(usize),
    /// The other way round.
    PassAfter(usize),
    /// At random, in this many runs of a hundred.
    FailSometimes(u8),
}

#[derive(Clone, Debug)]
pub struct Row {
    /// Without the patch, and with it.
    pub does: [Does; 2],
    /// It is the one case of a function, with an id that is new in every run.
    pub has_changing_id: bool,
}

pub struct Fake {
    pub rows: Vec<Row>,
    pub settings: Settings,
    pub time_per_test: Duration,
    /// Whether a step of the own command fails, without the patch and with it.
    pub step_fails: [bool; 2],
    pub chance: Mutex<fastrand::Rng>,
    /// For each run of the own command, whether it had the patch.
    pub own_runs: Mutex<Vec<bool>>,
}

impl Fake {
    pub fn new(rows: impl IntoIterator<Item = [Does; 2]>) -> Self {
        Self {
            rows: rows.into_iter().map(|does| Row { does, has_changing_id: false }).collect(),
            settings: Settings::default(),
            time_per_test: Duration::from_millis(5),
            step_fails: [false; 2],
            chance: Mutex::new(fastrand::Rng::with_seed(1)),
            own_runs: Mutex::default(),
        }
    }

    pub fn id(row: usize) -> TestId {
        TestId::new(RelPath::new("test_it.py").unwrap(), format!("test_{row}"))
    }

    pub fn suite() -> Suite {
        Suite::named("pytest").unwrap()
    }

    /// One process, which runs these rows in this order.
    async fn run(&self, rows: Vec<usize>, patch: &Patch, budget: Option<Duration>) -> RunReport {
        let (side, mut report, mut ran) = (usize::from(!patch.is_empty()), RunReport::default(), Vec::new());
        let case = |row: usize| match self.rows[row].has_changing_id {
            true => TestId { name: format!("test_{row}[{}]", self.chance.lock().unwrap().u64(..)), ..Self::id(row) },
            false => Self::id(row),
        };
        let rows: Vec<_> = rows.into_iter().filter(|row| self.rows[*row].does[side] != Does::Vanish).collect();
        report.listed = rows.iter().map(|row| case(*row)).collect();
        for (row, id) in rows.into_iter().zip(report.listed.clone()) {
            if budget.is_some_and(|budget| report.elapsed >= budget) {
                report.end = End::OutOfBudget;
                break;
            }
            report.elapsed += self.time_per_test;
            let does = self.rows[row].does[side];
            let passes = match does {
                Does::FailAfter(other) => !ran.contains(&other),
                Does::PassAfter(other) => ran.contains(&other),
                Does::FailSometimes(percent) => self.chance.lock().unwrap().u8(..100) >= percent,
                does => does == Does::Pass,
            };
            let is_alone = matches!(self.rows[row].does[1], Does::PassAfter(other) if !ran.contains(&other));
            let failed = Verdict::Failed(Failure::new(if is_alone { "unprepared" } else { "wrong" }, ""));
            let verdict = if does == Does::Skip { Verdict::Skipped(String::new()) } else { failed };
            report.results.insert(id, if passes { Verdict::Passed } else { verdict });
            ran.push(row);
            if does == Does::Crash {
                report.end = End::Crashed("the test process died".to_owned());
                break;
            }
        }
        tokio::time::sleep(report.elapsed).await;
        report
    }
}

/// The oracle may ask a runner what it can do, and must run nothing past the testbed.
struct Described;

#[async_trait]
impl Runner for Described {
    async fn trial(&self, _: &Request) -> Result<RunReport> {
        unreachable!()
    }

    fn own_command(&self) -> OwnCommand {
        OwnCommand::new(&RelPath::default(), "test", &[])
    }

    async fn run_own(&self, _: &OwnCommand, _: Option<Duration>) -> Result<OwnRun> {
        unreachable!()
    }

    fn orders_tests(&self) -> bool {
        true
    }
}

#[async_trait]
impl Testbed for Fake {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn files(&self) -> &[RelPath] {
        &[]
    }

    fn read(&self, file: &RelPath) -> Option<Content> {
        (file.name() == "code.py").then(|| Content::new(SOURCE))
    }

    fn to_saved(&self) -> Patch {
        Patch::default()
    }

    fn suites(&self) -> Vec<Suite> {
        vec![Self::suite()]
    }

    fn suite_of(&self, _: &RelPath) -> Option<Suite> {
        Some(Self::suite())
    }

    async fn runner(&self, _: &Suite) -> Result<Arc<dyn Runner>> {
        Ok(Arc::new(Described))
    }

    async fn trial(&self, _: &Suite, patch: &Patch, request: &Request, _: Reach) -> Result<RunReport> {
        let all = 0..self.rows.len();
        let rows = match &request.selection {
            Selection::Only(ids) => all.filter(|row| ids.iter().any(|id| id.covers(&Self::id(*row)))).collect(),
            Selection::Suite { skip, .. } => {
                all.filter(|row| !skip.iter().any(|id| Self::id(*row).covers(id))).collect()
            }
        };
        Ok(self.run(rows, patch, request.budget).await)
    }

    async fn run_own(
        &self,
        _: &Suite,
        command: &OwnCommand,
        patch: &Patch,
        budget: Option<Duration>,
    ) -> Result<OwnRun> {
        self.own_runs.lock().unwrap().push(!patch.is_empty());
        let mut run = OwnRun::new(command.clone(), self.run((0..self.rows.len()).collect(), patch, budget).await, true);
        run.failed_steps.extend(self.step_fails[usize::from(!patch.is_empty())].then(|| "lint".to_owned()));
        Ok(run)
    }

    async fn control(&self, suite: &Suite, request: &Request) -> Result<RunReport> {
        self.trial(suite, &Patch::default(), request, Reach::Anywhere).await
    }

    async fn shell(&self, _: &Suite, _: &Patch, _: &str, _: &str) -> Result<Finished> {
        Ok(Finished { exit: Exit::Code(1), stdout: String::new(), stderr: String::new() })
    }

    fn forbids(&self, _: &Path) -> bool {
        false
    }

    fn hides_secrets(&self) -> bool {
        false
    }

    fn reach_of_wrong_code(&self) -> Option<Reach> {
        Some(Reach::Offline)
    }

    fn never_loaded(&self, _: &Patch) -> Vec<RelPath> {
        Vec::new()
    }

    fn uses_build(&self, _: &RelPath, _: &OldBuild) -> bool {
        false
    }

    fn tests_ended(&self) -> usize {
        0
    }
}
