//! Runs the targets before any model is asked, and sorts the failing ones into groups, one for each test file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::first_run::{SuiteRun, run_targets};
use super::ledger::{Ledger, Stop};
use super::{Ending, Phase, Run};
use crate::display::{count, list, one_line};
use crate::evidence::Case;
use crate::oracle::{Difference, Finding, Luck, run_all};
use crate::permission::{Kind, Request};
use crate::repair::HeadStart;
use crate::runner::leftovers::Leftovers;
use crate::runner::{End, Failure, Lab, RunReport, Suite, TestId, Verdict};
use crate::workspace::{Patch, follow_links};

/// A test may be denied one path after another.
const MOST_QUESTIONS: usize = 5;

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
    /// How often they have been seen to fail with no patch of their own.
    pub times_failed: u32,
    pub head_start: Option<HeadStart>,
}

impl Group {
    pub fn tests(&self) -> Vec<TestId> {
        self.failing.clone()
    }

    /// Its tests by how they fail, or else by their function. Empty if that gives one part, or too many.
    pub fn parts(&self) -> Vec<Self> {
        const MOST_PARTS: usize = 4;
        let split = |key: &dyn Fn(&TestId, &Failure) -> String| {
            let mut parts: BTreeMap<String, Vec<TestId>> = BTreeMap::new();
            self.failures().into_iter().for_each(|(id, failure)| parts.entry(key(&id, &failure)).or_default().push(id));
            Some(parts).filter(|parts| (2..=MOST_PARTS).contains(&parts.len()))
        };
        let function = |id: &TestId, _: &Failure| id.name.split(['[', '/']).next().unwrap_or_default().to_owned();
        let parts = split(&|_, failure| failure.kind().to_owned()).or_else(|| split(&function));
        let part = |failing| Self {
            suite: self.suite.clone(),
            failing,
            report: self.report.clone(),
            had_company: true,
            times_failed: self.times_failed,
            head_start: None,
        };
        parts.into_iter().flat_map(BTreeMap::into_values).map(part).collect()
    }

    pub fn failures(&self) -> Vec<(TestId, Failure)> {
        self.failing.iter().filter_map(|id| Some((id.clone(), self.report.outcome(id).failure()?.clone()))).collect()
    }
}

pub async fn run_tests(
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

/// The first run, once more for each path that the user then lets the tests write to or read.
async fn run_until_allowed(run: &Run<'_>) -> Result<Vec<SuiteRun>> {
    let (stage, mut asked) = (&run.lab.stage, Vec::<PathBuf>::new());
    loop {
        let runs = run_targets(run.task, &run.lab, &run.runs, run.journal, run.is_search()).await?;
        let mut denied = runs.iter().flat_map(|run| &run.comparison.differences).filter_map(Difference::denied_path);
        // A file that is allowed and denied again is one that the test replaces, which takes its folder.
        let is_next = |path: &&Path| path.exists() && path.parent().is_some() && !asked.contains(&follow_links(path));
        let path =
            denied.find_map(|path| path.ancestors().find(is_next).filter(|_| !stage.protects(path)).map(follow_links));
        let mut differences = runs.iter().flat_map(|run| &run.comparison.differences);
        let store = differences.find_map(|difference| difference.likeliest_store(stage.hidden()));
        let request = match (&path, &store) {
            (Some(path), _) => Request::writable(path),
            (None, Some(store)) => Request::secrets(&store.to_string_lossy()),
            (None, None) => return Ok(runs),
        };
        if asked.len() == MOST_QUESTIONS || run.gate.permit(&request).await.is_err() {
            return Ok(runs);
        }
        let path = PathBuf::from(request.subject);
        if request.kind == Kind::Secrets {
            stage.reveal(&path)
        } else {
            stage.allow(&path)
        }
        asked.push(path);
        run.runs.forget().await;
    }
}

pub async fn targets(run: &Run<'_>, ledger: &mut Ledger) -> Result<Reproduced> {
    let mut runs = run_until_allowed(run).await?;
    let (mut groups, mut differences, mut stop) = (Vec::new(), Vec::new(), None);
    for SuiteRun { suite, asked, report, verdicts, comparison, .. } in &runs {
        let is_sound = |id: &TestId| {
            !comparison.unsteady.contains(id) && comparison.differences.iter().all(|difference| difference.test != *id)
        };
        let failing = verdicts.iter().filter(|(id, verdict)| verdict.failure().is_some() && is_sound(id));
        let failing: Vec<TestId> = failing.map(|(id, _)| id.clone()).collect();
        // Another test in a file or suite that was asked for only costs the result a warning.
        let is_meant =
            |it: &&Difference| !it.passes_for_user || asked.iter().any(|id| !id.is_scope() && id.covers(&it.test));
        stop =
            stop.or(comparison.differences.iter().find(is_meant).map(|it| Stop::new(Ending::Error, it.explanation())));
        stop = stop.or((!comparison.unsteady.is_empty()).then(|| flaky(&comparison.unsteady)));
        differences.extend(comparison.differences.iter().cloned());
        for failing in failing.chunk_by(|a, b| a.file == b.file) {
            let own = report.results.iter().filter(|(id, _)| {
                failing.iter().any(|target| {
                    target == *id || (id.is_scope() && id.covers(target)) || report.stands_for(target, id)
                })
            });
            let results: BTreeMap<_, _> = own.map(|(id, verdict)| (id.clone(), verdict.clone())).collect();
            let had_company = results.len() < report.results.len();
            let report = RunReport {
                results,
                end: report.end.clone(),
                output: report.output.clone(),
                elapsed: report.elapsed,
                ..RunReport::default()
            };
            groups.push(Group {
                suite: suite.clone(),
                failing: failing.to_vec(),
                report,
                had_company,
                times_failed: 1 + u32::from(failing.iter().all(|id| comparison.failing_for_user.contains(id))),
                head_start: None,
            });
        }
    }
    if let ([group], [only]) = (groups.as_mut_slice(), runs.as_mut_slice()) {
        (group.report, group.head_start) = (only.report.clone(), only.head_start.take());
    }
    if groups.is_empty() {
        let blamed = differences.first().map(|it| Stop::new(Ending::Error, it.explanation()));
        return Ok(Reproduced::Nothing(match stop.or(blamed) {
            Some(stop) => stop,
            None => nothing_fails(run, &runs, ledger).await?,
        }));
    }
    ledger.expect(differences.iter().filter(|it| !it.passes_for_user).map(|it| it.test.clone()));
    stop.into_iter().for_each(|stop| ledger.stop(stop));
    Ok(Reproduced::Failing(groups))
}

async fn nothing_fails(run: &Run<'_>, runs: &[SuiteRun], ledger: &mut Ledger) -> Result<Stop> {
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
    // What failed in the user's last run and passes alone may need the tests before it.
    for SuiteRun { suite, verdicts, .. } in runs.iter().filter(|run| run.commands.is_empty()) {
        let last = Leftovers::new(run.task.root.clone()).news(&BTreeSet::from_iter(suite.home.ancestors()));
        let failed_last =
            |id: &&TestId| last.iter().any(|it| it.results.get(id).is_some_and(|it| it.failure().is_some()));
        let doubted: Vec<&TestId> = verdicts.iter().map(|(id, _)| id).filter(failed_last).collect();
        if !doubted.is_empty() {
            let command = run.lab.runner(suite).await?.own_command();
            let whole = run.runs.own(suite, &command, &Patch::default(), false).await?;
            let unsteady: Vec<_> =
                whole.report.failures().map(|(id, _)| id.clone()).filter(|id| doubted.contains(&id)).collect();
            if !unsteady.is_empty() {
                return Ok(flaky(&unsteady));
            }
        }
    }
    let passed = runs.iter().flat_map(|run| &run.verdicts).filter(|(_, verdict)| verdict.passed()).count();
    ledger.command = runs.iter().flat_map(|run| run.commands.clone()).collect::<Vec<_>>().join(" && ");
    let mut why = format!("Nothing to fix: {} ran and passed.", count(passed, "test"));
    for step in runs.iter().flat_map(|run| &run.failed_steps) {
        why += &format!(" `{step}` fails, although no test does.");
    }
    Ok(Stop::new(Ending::AlreadyPassing, why))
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
            let mended = passing.extract_if(.., |id| !ledger.fails_in_the_proof(id)).collect();
            passing.extend(add_bystanders(run, &group, mended, ledger).await?);
        }
        group.times_failed = if base.is_empty() { group.times_failed + 1 } else { 1 };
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

/// Counts tests as fixed by an earlier group's fix, and returns those that only pass by chance.
async fn add_bystanders(
    run: &Run<'_>,
    group: &Group,
    mut tests: Vec<TestId>,
    ledger: &mut Ledger,
) -> Result<Vec<TestId>> {
    let (testbed, suite) = (run.runs.testbed.clone(), group.suite.clone());
    let mut luck = Luck::new(testbed, suite, Patch::default(), &tests, group.times_failed, group.report.elapsed);
    let mut flaky = match run.journal.uninterrupted(luck.rule_out(&ledger.patch(), 1, false)).await? {
        Finding::Unsteady(_, failures) => failures.into_iter().map(|(id, _)| id).collect(),
        Finding::RuledOut | Finding::Unsure(_) => Vec::new(),
    };
    flaky.extend(luck.take_flaky());
    let flaky = tests.extract_if(.., |id| flaky.contains(id)).collect();
    ledger.add_bystanders(&group.suite, tests);
    Ok(flaky)
}

/// The targets that pass when they are run a second time with no change. The survey often is that second time.
pub async fn passing_unchanged(
    run: &Run<'_>,
    group: &mut Group,
    base: &Patch,
    survey: Option<&RunReport>,
) -> Result<Vec<TestId>> {
    let holds_all = |report: &RunReport| group.failing.iter().all(|id| report.results.contains_key(id));
    let is_quick =
        group.report.end == End::Complete && group.report.elapsed < run.task.config.settings.trial_budget() / 4;
    let again;
    let second = match survey.filter(|survey| holds_all(survey)) {
        Some(survey) => survey,
        None if is_quick && !group.had_company && holds_all(&group.report) => {
            again = run_all(&*run.lab, &group.suite, base, &group.failing, None)
                .await
                .context("cannot run the target again")?;
            &again
        }
        None => return Ok(Vec::new()),
    };
    group.times_failed += 1;
    Ok(group.failing.iter().filter(|id| second.results.get(id).is_some_and(Verdict::passed)).cloned().collect())
}
