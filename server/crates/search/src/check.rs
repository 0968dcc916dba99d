//! Takes a candidate that passes its first test through the other tests that reach it.

use std::collections::BTreeSet;

use anyhow::Result;
use base::{Failure, Lines, TestId};
use languages::syntax::lines;

use crate::candidate::{Candidate, Change};
use crate::constant;
use crate::outcome::{Job, Outcome};
use crate::problem::Problem;
use crate::survey::{Survey, has_line};
use crate::survivor::{FEWEST_OTHERS, Survivor};
use crate::trial::Trials;

/// The seconds of traced time that a candidate's passing and failing tests may have taken, each time that it is checked.
const CHECKING: f64 = 0.3;
const CHECKING_THOROUGHLY: f64 = 3.0;
/// Each round is on further tests, and few tests take a condition its rare way.
const ROUNDS_FOR_CONSTANTS: usize = 12;
const FEWEST_CHECKS: usize = 8;
const OTHER_FAILURES: usize = 12;

pub enum Checked {
    Survives(Survivor),
    /// It breaks nothing, but this target still fails.
    Partly(Candidate, TestId, Outcome),
    Rejected,
}

pub struct Checker<'a> {
    pub problem: &'a Problem<'a>,
    /// Tests that have rejected a candidate. They go first.
    strict: BTreeSet<TestId>,
    /// Tests that pass in the suite, but not in a trial without any edit.
    unsound: BTreeSet<TestId>,
}

/// The tests that a candidate is to meet.
struct TestPlan {
    checks: Vec<TestId>,
    targets: Vec<TestId>,
    /// Failing tests that are no targets.
    others: Vec<TestId>,
}

impl TestPlan {
    fn tests(&self) -> impl Iterator<Item = (&TestId, bool)> {
        let failing = self.targets.iter().chain(&self.others);
        self.checks.iter().map(|id| (id, true)).chain(failing.map(|id| (id, false)))
    }
}

impl<'a> Checker<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        Self { problem, strict: BTreeSet::new(), unsound: BTreeSet::new() }
    }

    /// The tests that reach one of `changes` and passed (or failed) before, spread over the suite: those that run the
    /// very line come first.
    pub fn reaching<'s>(&self, survey: &'s Survey, changes: &[&Change], passed: bool) -> Vec<&'s TestId> {
        let spans: Vec<_> = changes.iter().map(|change| (&change.file.path, change.function().map(lines))).collect();
        let reaches = |ran: &Lines| {
            spans.iter().any(|(path, span)| {
                span.as_ref()
                    .is_none_or(|span| ran.get(*path).is_some_and(|ran| ran.iter().any(|it| span.contains(it))))
            })
        };
        let mut found: Vec<(bool, &TestId)> = Vec::new();
        for (id, ran, _) in survey.covered().filter(|(_, ran, did)| *did == passed && reaches(ran)) {
            let on_line = |it: &&Change| has_line(Some(ran), &it.file.path, it.anchor.map_or(0, |(line, _)| line));
            found.push((changes.iter().any(on_line), id));
        }
        found.retain(|(_, id)| !self.unsound.contains(id) && !self.problem.failing.contains(id));
        found.sort_by_cached_key(|(on_line, id)| (!self.strict.contains(id), !on_line, scattered(id)));
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// Up to `seconds` of the passing tests that reach `changes`, in the order in which to run them.
    pub fn checks(
        &self,
        (trials, survey): (&Trials<'_>, &Survey),
        changes: &[&Change],
        seconds: f64,
        is_wanted: impl Fn(&TestId) -> bool,
    ) -> Vec<TestId> {
        let mut found = self.reaching(survey, changes, true);
        if found.len() < FEWEST_CHECKS {
            // Code that runs once and is then remembered shows only in the coverage of the first test to need it, and
            // some runners give no coverage at all.
            let is_spare = |id: &&TestId| !self.unsound.contains(id) && !found.contains(id);
            let mut spare: Vec<_> = survey.report.passed().filter(is_spare).collect();
            let is_neighbour = |id: &TestId| self.problem.failing.iter().any(|target| target.file == id.file);
            spare.sort_by_cached_key(|id| (!self.strict.contains(id), !is_neighbour(id), scattered(id)));
            let most = if trials.is_warm() { FEWEST_CHECKS } else { 2 * FEWEST_CHECKS };
            found.extend(spare.into_iter().take(most - found.len()));
        }
        found.retain(|id| is_wanted(id));
        let mut found = within(trials, found, seconds);
        found.sort_by_cached_key(|id| (!self.strict.contains(id), id.file.clone()));
        found
    }

    fn plan(&self, trials: &Trials<'_>, survey: &Survey, pending: &Survivor) -> TestPlan {
        let candidate = &pending.candidate;
        let changes: Vec<_> = candidate.changes.iter().collect();
        let is_new = |id: &TestId| !pending.met.contains(id) && trials.knows(candidate, id);
        let mut others = self.reaching(survey, &changes, false);
        others.retain(|id| is_new(id));
        others.truncate(OTHER_FAILURES.saturating_sub(pending.mends.len() + pending.leaves.len()).max(FEWEST_OTHERS));
        let seconds = if self.problem.is_thorough { CHECKING_THOROUGHLY } else { CHECKING };
        TestPlan {
            checks: self.checks((trials, survey), &changes, seconds, is_new),
            targets: self.problem.failing.iter().filter(|id| is_new(id)).cloned().collect(),
            others: within(trials, others, CHECKING),
        }
    }

    /// Runs each pending candidate on the tests that it has not met.
    pub async fn check(
        &mut self,
        trials: &mut Trials<'_>,
        survey: &Survey,
        mut waiting: Vec<Survivor>,
    ) -> Result<Vec<Checked>> {
        let mut checked = Vec::new();
        while !waiting.is_empty() {
            let plans: Vec<_> = waiting.iter().map(|pending| self.plan(trials, survey, pending)).collect();
            let jobs: Vec<_> =
                waiting.iter().zip(&plans).map(|(it, plan)| Job::new(&it.candidate, plan.tests().collect())).collect();
            let outcomes = trials.run(&jobs).await?;
            for ((pending, plan), outcome) in std::mem::take(&mut waiting).into_iter().zip(plans).zip(outcomes) {
                match plan.checks.iter().find(|id| !outcome.passed(id)) {
                    None => checked.push(self.mark((trials, survey), pending, plan, outcome).await?),
                    Some(broken) if outcome.failure(broken).is_some_and(Failure::lacks_a_connection) => {
                        self.unsound.insert(broken.clone());
                        waiting.push(Survivor { lacks_connection: true, ..pending });
                    }
                    Some(broken) if outcome.verdicts.is_empty() || self.is_sound(trials, broken).await? => {
                        checked.push(Checked::Rejected);
                    }
                    Some(_) => waiting.push(pending),
                }
            }
        }
        Ok(checked)
    }

    /// Finds out whether the tests would as well accept the survivor's condition always true, or always false.
    pub async fn try_constants(&mut self, trials: &mut Trials<'_>, survey: &Survey, best: &mut Survivor) -> Result<()> {
        let only_failing_tests = best.passing_on_line == 0 && !survey.is_partial;
        let versions = constant::versions(&best.candidate, only_failing_tests);
        let earlier = best.constants.take().filter(|_| !only_failing_tests);
        let mut left = earlier.unwrap_or_else(|| versions.into_iter().map(|it| Survivor::new(it, 0)).collect());
        for _ in 0..ROUNDS_FOR_CONSTANTS {
            let mends_as_much = |it: &Survivor| best.mends.intersection(&it.met).all(|id| it.mends.contains(id));
            let as_good = |checked| match checked {
                Checked::Survives(it) if it.leaves.is_subset(&best.leaves) && mends_as_much(&it) => Some(it),
                _ => None,
            };
            left = self.check(trials, survey, left).await?.into_iter().filter_map(as_good).collect();
        }
        best.constants = Some(left);
        Ok(())
    }

    async fn mark(
        &self,
        (trials, survey): (&mut Trials<'_>, &Survey),
        mut pending: Survivor,
        plan: TestPlan,
        mut outcome: Outcome,
    ) -> Result<Checked> {
        // One that was screened with another test may mend the targets where no fork shows it.
        let is_indirect = !self.problem.failing.contains(&pending.candidate.test);
        let failing: Vec<_> = plan.targets.iter().chain(&plan.others).collect();
        if is_indirect && trials.is_quick(&pending.candidate) && !failing.iter().all(|id| outcome.passed(id)) {
            outcome = trials.run_fresh(&pending.candidate, &failing).await?;
        }
        if let Some(target) = plan.targets.iter().find(|id| !outcome.passed(id)) {
            return Ok(if is_indirect {
                Checked::Rejected
            } else {
                Checked::Partly(pending.candidate, target.clone(), outcome)
            });
        }
        for other in &plan.others {
            let failure = outcome.failure(other);
            pending.lacks_connection |= failure.is_some_and(Failure::lacks_a_connection);
            if outcome.passed(other) {
                pending.mends.insert(other.clone());
            } else if !self.has_another_cause(failure, survey.report.outcome(other).failure()) {
                pending.leaves.insert(other.clone());
            }
        }
        let runs_its_line = |ran: &Lines| {
            let is_run = |it: &Change| it.anchor.is_some_and(|(line, _)| has_line(Some(ran), &it.file.path, line));
            pending.candidate.changes.iter().any(is_run)
        };
        pending.passing_on_line = survey.covered().filter(|(_, ran, passed)| *passed && runs_its_line(ran)).count();
        pending.is_alone = self.problem.failing.len() + pending.mends.len() == 1;
        pending.is_watched &= plan.tests().next().is_none();
        pending.met.extend(plan.tests().map(|(id, _)| id.clone()));
        Ok(Checked::Survives(pending))
    }

    /// Whether a test fails just as it did without the edit, and with another kind of error than any target.
    fn has_another_cause(&self, now: Option<&Failure>, before: Option<&Failure>) -> bool {
        let Some((now, before)) = now.zip(before) else { return false };
        let is_alike =
            |id: &TestId| self.problem.report.outcome(id).failure().is_some_and(|it| it.kind() == now.kind());
        now.ends_where(before) && now.kind() == before.kind() && !self.problem.failing.iter().any(is_alike)
    }

    /// Whether the failure of a test in a trial can be laid to the candidate.
    pub async fn is_sound(&mut self, trials: &mut Trials<'_>, test: &TestId) -> Result<bool> {
        if self.strict.contains(test) || !trials.is_warm() {
            return Ok(true);
        }
        let is_sound = !self.unsound.contains(test) && {
            let nothing = Candidate::default();
            trials.run(&[Job::new(&nothing, vec![(test, true); 2])]).await?.iter().all(|outcome| outcome.passed(test))
        };
        if is_sound { &mut self.strict } else { &mut self.unsound }.insert(test.clone());
        Ok(is_sound)
    }
}

/// Neighbours in the suite tend to check the same thing.
fn scattered(id: &TestId) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.name.as_bytes())
}

/// The first two tests, and as many others as fit into `seconds`.
pub fn within(trials: &Trials<'_>, tests: Vec<&TestId>, mut seconds: f64) -> Vec<TestId> {
    let fits = |(place, id): &(usize, &TestId)| {
        let fits = *place < 2 || trials.seconds(id) <= seconds;
        seconds -= if fits { trials.seconds(id).min(if *place < 2 { seconds / 4.0 } else { seconds }) } else { 0.0 };
        fits
    };
    tests.into_iter().enumerate().filter(fits).map(|(_, id)| id.clone()).collect()
}
