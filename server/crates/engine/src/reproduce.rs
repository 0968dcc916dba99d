//! Runs the targets before any solver is asked, and sorts the failing ones into groups: one for each test file, or
//! for all the files that fail with one error.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use base::display::{count, one_line};
use base::permission::{Kind, Request};
use base::{Ending, Failure, Patch, Phase, RunReport, Stop, TestId, Verdict, follow_links};
use oracle::{Difference, Finding, Luck};
use testbed::{Case, Suite, Testbed, UserReports};

use crate::first_run::{SuiteRun, run_targets};
use crate::results::{Results, flaky};
use crate::run::Run;

/// A test may be denied one path after another.
const MOST_QUESTIONS: usize = 5;

pub enum Reproduced {
    Failing(Vec<Group>),
    Nothing(Stop),
}

#[derive(Clone)]
pub struct Group {
    pub suite: Suite,
    pub failing: Vec<TestId>,
    pub report: RunReport,
    /// Whether other tests ran before these in `report`.
    pub ran_after_others: bool,
    /// How often they have been seen to fail with no patch of their own.
    pub times_failed: u32,
}

impl Group {
    /// Its tests by how they fail, or else by their function. Empty if that gives one part, or too many.
    pub fn parts(&self, failures: &[(TestId, Failure)]) -> Vec<Self> {
        const MOST_PARTS: usize = 4;
        let split = |key: &dyn Fn(&TestId, &Failure) -> String| {
            let mut parts: BTreeMap<String, Vec<TestId>> = BTreeMap::new();
            failures.iter().for_each(|(id, failure)| parts.entry(key(id, failure)).or_default().push(id.clone()));
            Some(parts).filter(|parts| (2..=MOST_PARTS).contains(&parts.len()))
        };
        let function = |id: &TestId, _: &Failure| id.name.split(['[', '/']).next().unwrap_or_default().to_owned();
        let parts = split(&|_, failure| failure.kind().to_owned()).or_else(|| split(&function));
        let part = |failing| Self { failing, ran_after_others: true, ..self.clone() };
        parts.into_iter().flat_map(BTreeMap::into_values).map(part).collect()
    }

    pub fn case<'a>(&'a self, run: &'a Run<'_>, base: &'a Patch) -> Case<'a> {
        Case { testbed: &run.testbed, suite: &self.suite, base, failing: &self.failing, report: &self.report }
    }
}

/// The first run, once more for each path that the user then lets the tests write to or read.
async fn run_until_allowed(run: &Run<'_>) -> Result<Vec<SuiteRun>> {
    let (launcher, mut asked) = (&run.testbed.launcher, Vec::<PathBuf>::new());
    loop {
        let runs = run_targets(run.task, &run.testbed, &run.runs, run.events, Some(run.solver)).await?;
        let mut denied = runs.iter().flat_map(|run| &run.comparison.differences).filter_map(Difference::denied_path);
        // A file that is allowed and denied again is one that the test replaces, which takes its folder.
        let is_next = |path: &&Path| path.exists() && path.parent().is_some() && !asked.contains(&follow_links(path));
        let path = denied
            .find_map(|path| path.ancestors().find(is_next).filter(|_| !launcher.protects(path)).map(follow_links));
        let mut differences = runs.iter().flat_map(|run| &run.comparison.differences);
        let store = differences.find_map(|difference| difference.likeliest_store(launcher.hidden()));
        let request = match (&path, &store) {
            (Some(path), _) => Request::writable(path),
            (None, Some(store)) => Request::secrets(&store.to_string_lossy()),
            (None, None) => return Ok(runs),
        };
        if asked.len() == MOST_QUESTIONS || run.permissions.permit(&request).await.is_err() {
            return Ok(runs);
        }
        let path = PathBuf::from(request.subject);
        if request.kind == Kind::Secrets {
            launcher.reveal(&path)
        } else {
            launcher.allow(&path)
        }
        asked.push(path);
        run.runs.forget().await;
    }
}

pub async fn targets(run: &Run<'_>, results: &mut Results) -> Result<Reproduced> {
    let runs = run_until_allowed(run).await?;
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
        for failing in by_cause(&failing, verdicts) {
            let own = report.results.iter().filter(|(id, _)| {
                failing.iter().any(|target| {
                    target == *id || (id.is_scope() && id.covers(target)) || report.stands_for(target, id)
                })
            });
            let results: BTreeMap<_, _> = own.map(|(id, verdict)| (id.clone(), verdict.clone())).collect();
            let failing_for_user = failing.iter().all(|id| comparison.failing_for_user.contains(id));
            let ran_after_others = results.len() < report.results.len();
            let report = RunReport {
                results,
                end: report.end.clone(),
                output: report.output.clone(),
                elapsed: report.elapsed,
                ..RunReport::default()
            };
            groups.push(Group {
                suite: suite.clone(),
                failing,
                report,
                ran_after_others,
                times_failed: 1 + u32::from(failing_for_user),
            });
        }
    }
    if let ([group], [only]) = (groups.as_mut_slice(), runs.as_slice()) {
        group.report = only.report.clone();
    }
    if groups.is_empty() {
        let blamed = differences.first().map(|it| Stop::new(Ending::Error, it.explanation()));
        return Ok(Reproduced::Nothing(match stop.or(blamed) {
            Some(stop) => stop,
            None => nothing_fails(run, &runs, results).await?,
        }));
    }
    results.expected.extend(differences.iter().filter(|it| !it.passes_for_user).map(|it| it.test.clone()));
    stop.into_iter().for_each(|stop| results.stop(stop));
    Ok(Reproduced::Failing(groups))
}

/// The tests of each file. Files whose every failure is one and the same error, as after a rename, go together.
pub fn by_cause(failing: &[TestId], verdicts: &[(TestId, Verdict)]) -> Vec<Vec<TestId>> {
    let failures: BTreeMap<&TestId, &Failure> =
        verdicts.iter().filter_map(|(id, it)| Some((id, it.failure()?))).collect();
    let mut groups: Vec<(Option<&Failure>, Vec<TestId>)> = Vec::new();
    for in_file in failing.chunk_by(|a, b| a.file == b.file) {
        let is_shared = |first: &&Failure| in_file.iter().all(|id| failures[id].has_error_of(first));
        let error = Some(failures[&in_file[0]]).filter(is_shared);
        // Different code can raise the same words, as in a division by zero, so they must hold a name or have one place.
        let is_same = |other: &Failure| {
            error.is_some_and(|it| it.has_error_of(other) && (it.ends_where(other) || it.names_what_is_missing()))
        };
        match groups.iter_mut().find(|(other, _)| other.is_some_and(is_same)) {
            Some((_, tests)) => tests.extend_from_slice(in_file),
            None => groups.push((error, in_file.to_vec())),
        }
    }
    groups.into_iter().map(|(_, tests)| tests).collect()
}

async fn nothing_fails(run: &Run<'_>, runs: &[SuiteRun], results: &mut Results) -> Result<Stop> {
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
        let last = UserReports::new(run.task.root.clone()).news(&BTreeSet::from_iter(suite.home.ancestors()));
        let failed_last =
            |id: &&TestId| last.iter().any(|it| it.results.get(id).is_some_and(|it| it.failure().is_some()));
        let doubted: Vec<&TestId> = verdicts.iter().map(|(id, _)| id).filter(failed_last).collect();
        if !doubted.is_empty() {
            let command = run.testbed.runner(suite).await?.own_command();
            let whole = run.runs.own(suite, &command, &Patch::default(), false).await?;
            let unsteady: Vec<_> =
                whole.report.failures().map(|(id, _)| id.clone()).filter(|id| doubted.contains(&id)).collect();
            if !unsteady.is_empty() {
                return Ok(flaky(&unsteady));
            }
        }
    }
    let passed = runs.iter().flat_map(|run| &run.verdicts).filter(|(_, verdict)| verdict.passed()).count();
    results.command = runs.iter().flat_map(|run| run.commands.clone()).collect::<Vec<_>>().join(" && ");
    let mut why = format!("Nothing to fix: {} ran and passed.", count(passed, "test"));
    for step in runs.iter().flat_map(|run| &run.failed_steps) {
        why += &format!(" `{step}` fails, although no test does.");
    }
    Ok(Stop::new(Ending::AlreadyPassing, why))
}

/// Makes one group of those that the proofs so far saw pass, so that luck is ruled out once for them all.
pub fn join_mended(waiting: &mut VecDeque<Group>, results: &Results) {
    let proof = results.proof();
    let has_passed = |id: &TestId| proof.checked.contains(id) && !proof.still_failing.contains(id);
    let (mended, rest): (Vec<_>, Vec<_>) = waiting.drain(..).partition(|group| group.failing.iter().all(has_passed));
    for group in mended {
        match waiting.iter_mut().find(|joined| joined.suite == group.suite) {
            Some(joined) => {
                joined.failing.extend(group.failing);
                joined.times_failed = joined.times_failed.min(group.times_failed);
            }
            None => waiting.push_back(group),
        }
    }
    waiting.extend(rest);
}

/// The group as it stands on top of the fixes so far. None if nothing in it is left for a solver to fix.
pub async fn again(run: &Run<'_>, mut group: Group, results: &mut Results) -> Result<Option<Group>> {
    let base = results.patch();
    if !base.is_empty() || group.ran_after_others {
        let rerun = run.solver.reproduce(group.case(run, &base));
        group.report = run.events.phase(Phase::Reproduce, rerun).await?;
        let mut passing: Vec<TestId> = group.failing.extract_if(.., |id| group.report.outcome(id).passed()).collect();
        if !base.is_empty() && !passing.is_empty() {
            let mended = passing.extract_if(.., |id| !results.fails_in_the_proof(id)).collect();
            passing.extend(add_also_fixed(run, &group, mended, results).await?);
        }
        group.times_failed = if base.is_empty() { group.times_failed + 1 } else { 1 };
        if !passing.is_empty() {
            results.stop(flaky(&passing));
        }
    }
    if let Some(setup) = group.case(run, &base).failures().into_iter().find_map(|(_, failure)| failure.setup) {
        results.stop(Stop::new(Ending::Error, run.testbed.shadow().hide(&setup)));
        return Ok(None);
    }
    Ok(Some(group).filter(|group| !group.failing.is_empty()))
}

/// Counts tests as fixed by an earlier group's fix, and returns those that only pass by chance.
async fn add_also_fixed(
    run: &Run<'_>,
    group: &Group,
    mut tests: Vec<TestId>,
    results: &mut Results,
) -> Result<Vec<TestId>> {
    let (testbed, suite) = (run.runs.testbed.clone(), group.suite.clone());
    let mut luck = Luck::new(testbed, suite, Patch::default(), &tests, (group.times_failed, group.report.elapsed));
    let mut flaky = match run.events.uninterrupted(luck.rule_out(&results.patch(), 1, false)).await? {
        Finding::Unsteady(_, failures) => failures.into_iter().map(|(id, _)| id).collect(),
        Finding::RuledOut | Finding::Unsure(_) => Vec::new(),
    };
    flaky.extend(luck.take_flaky());
    let flaky = tests.extract_if(.., |id| flaky.contains(id)).collect();
    results.also_fixed.push((group.suite.clone(), tests));
    Ok(flaky)
}
