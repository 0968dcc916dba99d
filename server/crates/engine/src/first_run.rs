//! The first run of the targets, on the user's own code. The control tells which failures are only the shadow's.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use base::display::{clip, nearest};
use base::{End, Event, EventLog, Failure, Patch, RunReport, Task, TestId, Verdict, verdicts};
use evidence::note_passes;
use oracle::{Comparison, Runs, Solver};
use testbed::{Case, LocalTestbed, Suite, Testbed, resolve, run_all};

pub struct SuiteRun {
    pub suite: Suite,
    pub asked: Vec<TestId>,
    pub report: RunReport,
    /// As they are for the user.
    pub verdicts: Vec<(TestId, Verdict)>,
    pub comparison: Comparison,
    /// The own commands that ran, if the whole suite was asked for, and their steps that failed.
    pub commands: Vec<String>,
    pub failed_steps: Vec<String>,
}

/// A target that matches no test is an error.
pub async fn run_targets(
    task: &Task,
    testbed: &LocalTestbed,
    shared: &Runs,
    events: &EventLog,
    solver: Option<&dyn Solver>,
) -> Result<Vec<SuiteRun>> {
    let mut suites = resolve(testbed.shadow(), &task.folder, &task.targets, &task.config.settings)?;
    suites.sort_by_key(|(suite, _)| suite.home.clone());
    let is_one_of_many = suites.len() > 1 && suites.iter().flat_map(|(_, asked)| asked).all(TestId::is_scope);
    let (mut runs, mut problem, mut empty) = (Vec::<SuiteRun>::new(), None, None);
    for (suite, asked) in suites {
        let whole = [TestId::all_in(suite.home.clone())];
        let is_named = task.targets.len() > 1 || asked != whole;
        if let Some(outer) =
            runs.iter().find(|run| !is_named && !run.commands.is_empty() && suite.is_inside(&run.suite))
        {
            if !outer.report.answers_for(&whole[0]) {
                events.notice(format!(
                    "Left out {suite:?}, as `{}` does; name that folder to run it.",
                    outer.commands[0]
                ));
            }
            continue;
        }
        let hidden = |error: anyhow::Error| anyhow::Error::msg(testbed.shadow().hide(&format!("{error:#}")));
        match run_suite(testbed, shared, suite.clone(), asked, solver).await.map_err(hidden) {
            Ok(run) if run.report.results.is_empty() && !run.commands.is_empty() => _ = empty.get_or_insert(run),
            Ok(run) => {
                note_passes(testbed, &run.report, &task.data()).await;
                runs.push(run);
            }
            Err(error) if is_one_of_many => {
                events.notice(format!("Left out the tests of {suite:?}: {error}"));
                problem.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    let all = || runs.iter().flat_map(|run| &run.verdicts);
    let hidden = |failure: &Failure| Failure {
        message: testbed.shadow().hide(&failure.message),
        frames: failure.frames.clone(),
        ..Failure::default()
    };
    let failed: Vec<_> = all().filter_map(|(id, verdict)| Some((id.clone(), hidden(verdict.failure()?)))).collect();
    // Saying that all is well would be wrong while some tests could not be run.
    if let Some(problem) = problem.filter(|_| failed.is_empty()) {
        return Err(problem);
    }
    if let Some(run) = empty.filter(|run| runs.is_empty() || (failed.is_empty() && !run.failed_steps.is_empty())) {
        let said = if run.failed_steps.is_empty() { "" } else { run.report.output.trim() };
        bail!(
            "`{}` reported no test; install what it needs, name a test file, or set `test_command`\n{}",
            run.commands.join(" && "),
            clip(said, 1500)
        );
    }
    events.emit(Event::Tested {
        failed,
        passed: all().filter(|(_, verdict)| verdict.passed()).map(|(id, _)| id.clone()).collect(),
    });
    Ok(runs)
}

async fn run_suite(
    testbed: &LocalTestbed,
    shared: &Runs,
    suite: Suite,
    asked: Vec<TestId>,
    solver: Option<&dyn Solver>,
) -> Result<SuiteRun> {
    let (report, comparison, commands, failed_steps) = Default::default();
    let mut run = SuiteRun { suite, asked, report, verdicts: Vec::new(), comparison, commands, failed_steps };
    if run.asked.contains(&TestId::all_in(run.suite.home.clone())) {
        run.own_commands(shared).await?;
    } else {
        run.trial(testbed, solver).await?;
    }
    if !run.report.results.is_empty() || run.commands.is_empty() {
        run.verdicts = verdicts(&run.report, &run.asked);
    }
    run.widen_changing_ids(shared).await?;
    let is_of_interest = |(id, verdict): &&(TestId, Verdict)| verdict.failure().is_some() || run.asked.contains(id);
    run.comparison =
        shared.control.compare(&run.suite, run.verdicts.iter().filter(is_of_interest).cloned().collect()).await?;
    for (id, verdict) in &mut run.verdicts {
        if run.comparison.differences.iter().any(|difference| difference.test == *id && difference.passes_for_user) {
            *verdict = Verdict::Passed;
        }
    }
    Ok(run)
}

impl SuiteRun {
    /// The runner says what the tests are.
    async fn own_commands(&mut self, shared: &Runs) -> Result<()> {
        let (runner, unpatched) = (shared.testbed.runner(&self.suite).await?, Patch::default());
        let first = shared.own(&self.suite, &runner.own_command(), &unpatched, false).await?;
        let mut runs = vec![first.clone()];
        for command in runner.further_commands(&first.report, &[], &[]).await {
            runs.push(shared.own(&self.suite, &command, &unpatched, false).await?);
        }
        self.report = first.report.clone();
        for run in runs {
            self.report.results.extend(run.report.results.clone());
            self.commands.push(run.command.to_string());
            self.failed_steps.extend(run.failed_steps.clone());
        }
        Ok(())
    }

    /// A case whose id is new in every run cannot be run again, so its function takes its place.
    async fn widen_changing_ids(&mut self, shared: &Runs) -> Result<()> {
        let failed = self.verdicts.iter().filter(|(id, verdict)| !id.is_scope() && verdict.failure().is_some());
        let failed: Vec<TestId> = failed.map(|(id, _)| id.clone()).collect();
        let for_user = shared.control.verdicts(&self.suite, &failed).await;
        let unknown = failed.iter().filter(|id| !for_user.contains_key(id)).map(TestId::parent).collect();
        for function in with_changing_ids(&*shared.testbed, &self.suite, unknown).await? {
            self.verdicts.retain(|(id, _)| !function.covers(id));
            self.verdicts.push((function.clone(), self.report.outcome(&function)));
        }
        self.verdicts.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(())
    }

    async fn trial(&mut self, testbed: &LocalTestbed, solver: Option<&dyn Solver>) -> Result<()> {
        let (suite, unpatched) = (&self.suite, Patch::default());
        let case = Case { testbed, suite, base: &unpatched, failing: &self.asked, report: &self.report };
        let mut report = match solver {
            Some(solver) => solver.reproduce(case).await?,
            None => run_all(testbed, suite, &unpatched, &self.asked, None).await?,
        };
        // The user may have copied the id of a case from a run that drew it at random.
        let lost = self.asked.iter().filter(|id| !report.answers_for(id) && report.end == End::Complete);
        let changing =
            with_changing_ids(testbed, suite, lost.map(TestId::parent).filter(|it| !it.is_scope()).collect()).await?;
        if !changing.is_empty() {
            self.asked.retain(|id| !changing.contains(&id.parent()));
            self.asked.extend(changing);
            report = run_all(testbed, suite, &unpatched, &self.asked, None).await?;
        }
        if report.end == End::Complete && self.replace_by_generated(testbed, &report).await? {
            report = run_all(testbed, &self.suite, &unpatched, &self.asked, None).await?;
        }
        let (suite, asked) = (&self.suite, &self.asked);
        if let Some(unmatched) = asked.iter().find(|id| !report.answers_for(id)).filter(|_| report.end == End::Complete)
        {
            let known = suite.discover(&unmatched.file, &testbed.shadow().text(&unmatched.file).unwrap_or_default());
            let advice = match nearest(&unmatched.name, known.iter().map(|test| test.name.as_str())) {
                Some(near) if near != unmatched.name => format!("did you mean {}::{near}?", unmatched.file),
                _ => "check its name, and that the runner's settings and `test_args` do not leave it out".to_owned(),
            };
            bail!("{unmatched} did not run, as {} found no such test; {advice}", suite.framework.name())
        }
        self.report = report;
        Ok(())
    }

    /// Where the runner has no test by the name that the source gives it, asks for those that it made of that one.
    async fn replace_by_generated(&mut self, testbed: &LocalTestbed, report: &RunReport) -> Result<bool> {
        let (suite, before) = (&self.suite, self.asked.clone());
        for lost in before.iter().filter(|id| !report.answers_for(id)) {
            let written = suite.discover(&lost.file, &testbed.shadow().text(&lost.file).unwrap_or_default());
            // What runs a Go suite may be in any file of the package.
            let places = lost.file.ancestors().take(if written.iter().any(|it| it.name == lost.name) { 2 } else { 0 });
            for place in places {
                let all = run_all(testbed, suite, &Patch::default(), &[TestId::all_in(place)], None).await?.results;
                let made: Vec<_> =
                    all.into_keys().filter(|id| suite.framework.generates(&lost.name, &id.name)).collect();
                if !made.is_empty() {
                    self.asked.retain(|id| id != lost);
                    self.asked.extend(made);
                    break;
                }
            }
        }
        Ok(self.asked != before)
    }
}

/// Those of the functions whose cases have other ids in a second run.
async fn with_changing_ids(testbed: &dyn Testbed, suite: &Suite, functions: BTreeSet<TestId>) -> Result<Vec<TestId>> {
    let (mut functions, unpatched) = (Vec::from_iter(functions), Patch::default());
    if !functions.is_empty() {
        let first = run_all(testbed, suite, &unpatched, &functions, None).await?;
        let second = run_all(testbed, suite, &unpatched, &functions, None).await?;
        let is_new = |id: &&TestId| !id.is_scope() && !first.results.contains_key(id);
        functions
            .retain(|it| first.end == End::Complete && second.results.keys().filter(is_new).any(|id| it.covers(id)));
    }
    Ok(functions)
}
