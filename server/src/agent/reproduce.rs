//! Runs the targets before any model is asked, and sorts the failing ones into groups, one for each test file.

use anyhow::{Context, Result, bail};

use super::journal::Journal;
use super::ledger::{Ledger, Stop};
use super::{Ending, Event, Phase, Run, Task};
use crate::display::{count, list, nearest, one_line};
use crate::evidence::{self, Case};
use crate::oracle::{run_all, verdicts};
use crate::repair::HeadStart;
use crate::runner::{End, Failure, Lab, RunReport, Suite, TestId, Verdict, resolve};
use crate::workspace::Patch;

pub enum Reproduced {
    Failing(Vec<Group>),
    Nothing(Stop),
}

pub struct Group {
    pub suite: Suite,
    pub failing: Vec<TestId>,
    pub report: RunReport,
    /// Whether other tests ran before these in `report`.
    had_company: bool,
    pub head_start: Option<HeadStart>,
}

impl Group {
    pub fn tests(&self) -> Vec<TestId> {
        self.failing.clone()
    }

    pub fn failures(&self) -> Vec<(TestId, Failure)> {
        self.failing.iter().filter_map(|id| Some((id.clone(), self.report.outcome(id).failure()?.clone()))).collect()
    }
}

pub struct SuiteRun {
    suite: Suite,
    asked: Vec<TestId>,
    report: RunReport,
    pub verdicts: Vec<(TestId, Verdict)>,
    head_start: Option<HeadStart>,
}

/// Runs the task's targets on the user's code. A target that matches no test is an error. `is_search` says that
/// only the built-in search will follow.
pub async fn run_targets(task: &Task, lab: &Lab, journal: &Journal, is_search: bool) -> Result<Vec<SuiteRun>> {
    let suites = resolve(lab.shadow(), &task.folder, &task.targets, &task.config.settings)?;
    let is_one_of_many = suites.len() > 1 && suites.iter().flat_map(|(_, asked)| asked).all(TestId::is_scope);
    let wants_head_start = is_search && suites.len() == 1;
    let (mut runs, mut problem) = (Vec::new(), None);
    for (suite, asked) in suites {
        let ran = run_suite(lab, &suite, &asked, wants_head_start)
            .await
            .map_err(|error| anyhow::Error::msg(lab.shadow().hide(&format!("{error:#}"))));
        match ran {
            Ok((report, head_start)) => {
                evidence::note_passes(lab, &report, &task.config.dirs.project_data(&task.root)).await;
                runs.push(SuiteRun { verdicts: verdicts(&report, &asked), suite, asked, report, head_start });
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
    journal.emit(Event::Tested {
        failed,
        passed: all().filter(|(_, verdict)| verdict.passed()).map(|(id, _)| id.clone()).collect(),
    });
    Ok(runs)
}

async fn run_tests(
    lab: &Lab,
    suite: &Suite,
    base: &Patch,
    tests: &[TestId],
    wants_head_start: bool,
) -> Result<(RunReport, Option<HeadStart>)> {
    let run = || run_all(lab, suite, base, tests, None);
    match wants_head_start {
        true => HeadStart::beside(Case { lab, suite, base, failing: tests, report: &RunReport::default() }, run).await,
        false => Ok((run().await?, None)),
    }
}

async fn run_suite(
    lab: &Lab,
    suite: &Suite,
    asked: &[TestId],
    wants_head_start: bool,
) -> Result<(RunReport, Option<HeadStart>)> {
    let (report, head_start) = run_tests(lab, suite, &Patch::default(), asked, wants_head_start).await?;
    let has_result =
        |id: &&TestId| report.results.keys().any(|other| id.covers(other) || (other.is_scope() && other.covers(id)));
    let Some(unmatched) = asked.iter().find(|id| !has_result(id)).filter(|_| report.end == End::Complete) else {
        return Ok((report, head_start));
    };
    let known = suite.discover(&unmatched.file, &lab.shadow().text(&unmatched.file).unwrap_or_default());
    let advice = match nearest(&unmatched.name, known.iter().map(|test| test.name.as_str())) {
        Some(near) if near != unmatched.name => format!("did you mean {}::{near}?", unmatched.file),
        _ => "check its name, and that the runner's settings and `test_args` do not leave it out".to_owned(),
    };
    bail!("{unmatched} did not run, as {} found no such test; {advice}", suite.framework.name())
}

pub async fn targets(run: &Run<'_>) -> Result<Reproduced> {
    let mut runs = run_targets(run.task, &run.lab, run.journal, run.is_search()).await?;
    let mut groups = Vec::new();
    for SuiteRun { suite, report, verdicts, .. } in &runs {
        let failing: Vec<TestId> =
            verdicts.iter().filter(|(_, verdict)| verdict.failure().is_some()).map(|(id, _)| id.clone()).collect();
        for failing in failing.chunk_by(|a, b| a.file == b.file) {
            let own = report
                .results
                .iter()
                .filter(|(id, _)| failing.iter().any(|target| target == *id || (id.is_scope() && id.covers(target))));
            let results: std::collections::BTreeMap<_, _> =
                own.map(|(id, verdict)| (id.clone(), verdict.clone())).collect();
            let had_company = results.len() < report.results.len();
            let report =
                RunReport { results, end: report.end.clone(), output: report.output.clone(), ..RunReport::default() };
            groups.push(Group {
                suite: suite.clone(),
                failing: failing.to_vec(),
                report,
                had_company,
                head_start: None,
            });
        }
    }
    if let ([group], [only]) = (groups.as_mut_slice(), runs.as_mut_slice()) {
        (group.report, group.head_start) = (only.report.clone(), only.head_start.take());
    }
    if groups.is_empty() {
        nothing_fails(run, &runs).await.map(Reproduced::Nothing)
    } else {
        Ok(Reproduced::Failing(groups))
    }
}

async fn nothing_fails(run: &Run<'_>, runs: &[SuiteRun]) -> Result<Stop> {
    for SuiteRun { asked, report, .. } in runs {
        for id in asked {
            if let Verdict::Skipped(reason) = report.outcome(id) {
                bail!(
                    "{id} did not run: it is skipped or marked to fail ({}); remove that mark, and try again",
                    one_line(&reason, 200)
                );
            }
        }
    }
    // Whoever asks for a fix has seen the test fail, perhaps in a run of the whole suite.
    for SuiteRun { suite, asked, verdicts, .. } in runs {
        let whole = [TestId::all_in(suite.home.clone())];
        if *asked != whole {
            let budget = run.task.config.settings.regression_budget.duration();
            let report = run_all(&run.lab, suite, &Patch::default(), &whole, Some(budget)).await?;
            let fails = |id: &&TestId| report.results.get(id).is_some_and(|verdict| verdict.failure().is_some());
            let unsteady: Vec<TestId> = verdicts.iter().map(|(id, _)| id).filter(fails).cloned().collect();
            if !unsteady.is_empty() {
                return Ok(flaky(&unsteady));
            }
        }
    }
    let passed = runs.iter().flat_map(|run| &run.verdicts).filter(|(_, verdict)| verdict.passed()).count();
    Ok(Stop::new(Ending::AlreadyPassing, format!("Nothing to fix: {} ran and passed.", count(passed, "test"))))
}

pub fn flaky(tests: &[TestId]) -> Stop {
    let advice = "Look for state that tests share, and for chance or time in the code.";
    Stop::new(
        Ending::Flaky,
        format!(
            "{} is flaky: with no change it both fails and passes, or it fails only after other tests. {advice}",
            list(tests, 3)
        ),
    )
}

/// The group as it stands on top of the fixes so far. None if nothing in it is left for a model to fix.
pub async fn again(run: &Run<'_>, mut group: Group, ledger: &mut Ledger) -> Result<Option<Group>> {
    let base = ledger.patch();
    if !base.is_empty() || group.had_company {
        group.head_start = None;
        let rerun = run_tests(&run.lab, &group.suite, &base, &group.failing, run.is_search());
        (group.report, group.head_start) = run.journal.phase(Phase::Reproduce, rerun).await?;
        let mut passing: Vec<TestId> = group.failing.extract_if(.., |id| group.report.outcome(id).passed()).collect();
        if !base.is_empty() && !passing.is_empty() {
            group.head_start = None;
            let unpatched = run_all(&run.lab, &group.suite, &Patch::default(), &passing, None).await?;
            ledger.add_bystanders(passing.extract_if(.., |id| !unpatched.outcome(id).passed()).collect());
        }
        if !passing.is_empty() {
            ledger.stop(flaky(&passing));
        }
    }
    if let Some(setup) = group.failures().into_iter().find_map(|(_, failure)| failure.setup) {
        ledger.stop(Stop::new(Ending::Error, run.lab.shadow().hide(&setup)));
        return Ok(None);
    }
    Ok(Some(group).filter(|group| !group.failing.is_empty()))
}

/// The targets that pass when they are run a second time with no change. The survey often is that second time.
pub async fn passing_unchanged(
    run: &Run<'_>,
    group: &Group,
    base: &Patch,
    survey: Option<&RunReport>,
) -> Result<Vec<TestId>> {
    let passing = |report: &RunReport| {
        group.failing.iter().filter(|id| report.results.get(id).is_some_and(Verdict::passed)).cloned().collect()
    };
    let is_worth_it = group.report.end == End::Complete
        && group.report.elapsed < run.task.config.settings.regression_budget.duration() / 4;
    match survey.filter(|survey| group.failing.iter().all(|id| survey.results.contains_key(id))) {
        Some(survey) => Ok(passing(survey)),
        None if is_worth_it
            && !group.had_company
            && group.failing.iter().all(|id| group.report.results.contains_key(id)) =>
        {
            Ok(passing(
                &run_all(&run.lab, &group.suite, base, &group.failing, None)
                    .await
                    .context("cannot run the target again")?,
            ))
        }
        None => Ok(Vec::new()),
    }
}
