//! The first run of the targets, on the user's own code. The control tells which failures are only the shadow's.

use anyhow::{Result, bail};

use super::journal::Journal;
use super::reproduce::run_tests;
use super::{Event, Task};
use crate::display::{clip, nearest};
use crate::evidence;
use crate::oracle::{Comparison, Control, run_own, verdicts};
use crate::repair::HeadStart;
use crate::runner::{End, Failure, Lab, RunReport, Suite, TestId, Verdict, resolve};
use crate::workspace::Patch;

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
    pub head_start: Option<HeadStart>,
}

/// A target that matches no test is an error. `is_search` says that only the built-in search will follow.
pub async fn run_targets(task: &Task, control: &Control, journal: &Journal, is_search: bool) -> Result<Vec<SuiteRun>> {
    let lab = &*control.lab;
    let mut suites = resolve(lab.shadow(), &task.folder, &task.targets, &task.config.settings)?;
    suites.sort_by_key(|(suite, _)| suite.home.clone());
    let is_one_of_many = suites.len() > 1 && suites.iter().flat_map(|(_, asked)| asked).all(TestId::is_scope);
    let wants_head_start = is_search && suites.len() == 1;
    let (mut runs, mut problem, mut empty) = (Vec::<SuiteRun>::new(), None, None);
    for (suite, asked) in suites {
        let whole = [TestId::all_in(suite.home.clone())];
        let is_named = task.targets.len() > 1 || asked != whole;
        if let Some(outer) =
            runs.iter().find(|run| !is_named && !run.commands.is_empty() && suite.is_inside(&run.suite))
        {
            if !outer.report.answers_for(&whole[0]) {
                journal.notice(format!(
                    "Left out {suite:?}, as `{}` does; name that folder to run it.",
                    outer.commands[0]
                ));
            }
            continue;
        }
        let hidden = |error: anyhow::Error| anyhow::Error::msg(lab.shadow().hide(&format!("{error:#}")));
        match run_suite(control, suite.clone(), asked, wants_head_start).await.map_err(hidden) {
            Ok(run) if run.report.results.is_empty() && !run.commands.is_empty() => _ = empty.get_or_insert(run),
            Ok(run) => {
                evidence::note_passes(lab, &run.report, &task.config.dirs.project_data(&task.root)).await;
                runs.push(run);
            }
            Err(error) if is_one_of_many => {
                journal.notice(format!("Left out the tests of {suite:?}: {error}"));
                problem.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    let all = || runs.iter().flat_map(|run| &run.verdicts);
    let hidden = |failure: &Failure| Failure {
        message: lab.shadow().hide(&failure.message),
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
    journal.emit(Event::Tested {
        failed,
        passed: all().filter(|(_, verdict)| verdict.passed()).map(|(id, _)| id.clone()).collect(),
    });
    Ok(runs)
}

async fn run_suite(control: &Control, suite: Suite, asked: Vec<TestId>, wants_head_start: bool) -> Result<SuiteRun> {
    let (report, comparison, commands, failed_steps) = Default::default();
    let mut run =
        SuiteRun { suite, asked, report, verdicts: Vec::new(), comparison, commands, failed_steps, head_start: None };
    if run.asked.contains(&TestId::all_in(run.suite.home.clone())) {
        run.own_commands(&control.lab).await?;
    } else {
        run.trial(&control.lab, wants_head_start).await?;
    }
    if !run.report.results.is_empty() || run.commands.is_empty() {
        run.verdicts = verdicts(&run.report, &run.asked);
    }
    let is_of_interest = |(id, verdict): &&(TestId, Verdict)| verdict.failure().is_some() || run.asked.contains(id);
    run.comparison = control.compare(&run.suite, run.verdicts.iter().filter(is_of_interest).cloned().collect()).await?;
    for (id, verdict) in &mut run.verdicts {
        if run.comparison.differences.iter().any(|difference| difference.test == *id && difference.passes_for_user) {
            *verdict = Verdict::Passed;
        }
    }
    Ok(run)
}

impl SuiteRun {
    /// The runner says what the tests are.
    async fn own_commands(&mut self, lab: &Lab) -> Result<()> {
        let (runner, unpatched) = (lab.runner(&self.suite).await?, Patch::default());
        let first = run_own(lab, &self.suite, &runner.own_command(), &unpatched, None).await?;
        let mut runs = vec![first.clone()];
        for command in runner.further_commands(&first.report, &[], &[]).await {
            runs.push(run_own(lab, &self.suite, &command, &unpatched, None).await?);
        }
        self.report = first.report.clone();
        for run in runs {
            self.report.results.extend(run.report.results.clone());
            self.commands.push(run.command.to_string());
            self.failed_steps.extend(run.failed_steps.clone());
        }
        Ok(())
    }

    async fn trial(&mut self, lab: &Lab, wants_head_start: bool) -> Result<()> {
        let Self { suite, asked, .. } = &*self;
        let (report, head_start) = run_tests(lab, suite, &Patch::default(), asked, wants_head_start).await?;
        if let Some(unmatched) = asked.iter().find(|id| !report.answers_for(id)).filter(|_| report.end == End::Complete)
        {
            let known = suite.discover(&unmatched.file, &lab.shadow().text(&unmatched.file).unwrap_or_default());
            let advice = match nearest(&unmatched.name, known.iter().map(|test| test.name.as_str())) {
                Some(near) if near != unmatched.name => format!("did you mean {}::{near}?", unmatched.file),
                _ => "check its name, and that the runner's settings and `test_args` do not leave it out".to_owned(),
            };
            bail!("{unmatched} did not run, as {} found no such test; {advice}", suite.framework.name())
        }
        (self.report, self.head_start) = (report, head_start);
        Ok(())
    }
}
