//! Watches the best survivors at work: what else they change, and which of them really differ.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use base::TestId;
use languages::syntax::lines;
use testbed::Steps;

use crate::candidate::{Candidate, Change};
use crate::check::{Checker, within};
use crate::edit::Family;
use crate::families::OTHER_LEVEL;
use crate::outcome::{Job, Outcome};
use crate::survey::{Survey, has_line};
use crate::survivor::{OBVIOUS, Survivor, is_loose_look_alike};
use crate::trial::Trials;

const MOST_COMPARED: usize = 6;
/// Seconds of passing tests to watch one survivor in, and several.
const WATCHING_ONE: f64 = 0.1;
const WATCHING_RIVALS: f64 = 0.5;

/// Drops the survivors that prove to be accidents, and those that behave as a better one does.
pub async fn rank(
    survivors: &mut Vec<Survivor>,
    survey: &Survey,
    trials: &mut Trials<'_>,
    checker: &mut Checker<'_>,
) -> Result<()> {
    loop {
        survivors.sort_by(|left, right| right.score().total_cmp(&left.score()));
        let Some(best) = survivors.first() else { return Ok(()) };
        let is_close = |it: &usize| {
            let Survivor { candidate, .. } = &survivors[*it];
            best.is_rivalled_by(candidate, survivors[*it].score()) && trials.is_quick(candidate)
        };
        let close: Vec<_> = (0..survivors.len()).filter(is_close).take(MOST_COMPARED).collect();
        if close.iter().all(|it| survivors[*it].is_watched) {
            return Ok(());
        }
        close.iter().for_each(|it| survivors[*it].is_watched = true);
        let dropped = watch(survivors, &close, survey, trials, checker).await?;
        let mut places = 0..;
        survivors.retain(|_| places.next().is_some_and(|place| !dropped.contains(&place)));
    }
}

/// Weighs the survivors at the places `close`, and returns the places of those to drop.
async fn watch(
    survivors: &mut [Survivor],
    close: &[usize],
    survey: &Survey,
    trials: &mut Trials<'_>,
    checker: &mut Checker<'_>,
) -> Result<Vec<usize>> {
    let (nothing, has_rivals) = (Candidate::default(), close.len() > 1);
    let candidates: Vec<_> = close.iter().map(|it| survivors[*it].candidate.clone()).collect();
    let mut watch: Vec<&Change> = candidates.iter().flat_map(|candidate| &candidate.changes).collect();
    let is_known = |id: &TestId| trials.knows(&nothing, id);
    let seconds = if has_rivals { WATCHING_RIVALS } else { WATCHING_ONE };
    let checks = checker.checks((trials, survey), &watch, seconds, is_known);
    let failing = checker.problem.failing.iter().chain(checker.reaching(survey, &watch, false));
    let failing: Vec<_> = failing.filter(|id| is_known(id)).collect();
    let failing_count = failing.len();
    let all = failing_count + checker.reaching(survey, &watch, true).len();
    let failing = within(trials, failing, seconds / 2.0);
    let is_exhaustive = all <= failing.len() + checks.len();
    let has_all_failing = failing.len() == failing_count;
    watch.sort_by_key(|change| change.place());
    watch.dedup_by_key(|change| change.place());

    let passing = checks.iter().map(|id| (id, false));
    let job = |candidate| {
        let tests = passing.clone().chain(failing.iter().map(|id| (id, false))).collect();
        Job { candidate, tests, watch: watch.clone(), probe: has_rivals }
    };
    let unedited = Job { tests: passing.clone().collect(), probe: false, ..job(&nothing) };
    let jobs: Vec<_> = candidates.iter().map(job).chain([unedited]).collect();
    let mut outcomes = trials.run(&jobs).await?;
    let unedited = outcomes.pop().unwrap_or_default();
    // A second run shows which values vary by themselves.
    let mut steady = outcomes[0].values.clone();
    if has_rivals || differ(&unedited.values, &steady, &steady) {
        let again = trials.run(&jobs[..1]).await?.pop().unwrap_or_default();
        steady.retain(|key, value| again.values.get(key) == Some(value));
    }

    let mut dropped = Vec::new();
    let mut kept: Vec<(&Candidate, &Outcome)> = Vec::new();
    for ((&place, candidate), outcome) in close.iter().zip(&candidates).zip(&outcomes) {
        let breaks = match checks.iter().find(|id| outcome.failure(id).is_some() && unedited.passed(id)) {
            Some(broken) => checker.is_sound(trials, broken).await?,
            None => false,
        };
        // Edits in different functions can differ in effects that no value shows.
        let is_same = |(other, seen): &(&Candidate, &Outcome)| {
            let is_aligned = candidate.changes.iter().chain(&other.changes).all(|change| change.growth() == 0);
            candidate.places() == other.places()
                && !(negates(candidate) && negates(other))
                && (names(candidate) == names(other) || gives_way(candidate, other))
                && (!is_aligned || seen.steps == outcome.steps)
                && steady.keys().any(|key| outcome.values.contains_key(key))
                && !differ(&seen.values, &outcome.values, &steady)
        };
        if breaks || kept.iter().any(is_same) {
            dropped.push(place);
        } else {
            kept.push((candidate, outcome));
        }
        survivors[place].changes_values = differ(&unedited.values, &outcome.values, &steady);
        survivors[place].leaves_dead_code =
            is_exhaustive && leaves_dead_code(candidate, &watch, &unedited.steps, &outcome.steps);
        survivors[place].lines_lost = lost_lines(candidate, &watch, &unedited.steps, &outcome.steps);
        survivors[place].avoided_line =
            avoided_line(candidate, &watch, survey, &outcome.steps).filter(|_| has_all_failing);
    }
    Ok(dropped)
}

/// Two names that agree in every test still mean different things. So `rival` is dropped only if it is much less likely
/// than `best`, and either is another path to the same field or stands beside an obvious fix.
fn gives_way(rival: &Candidate, best: &Candidate) -> bool {
    const NEAR_TIE: f64 = 0.5;
    let is_other_path = rival.changes.iter().all(|it| it.edit.signs.iter().any(|(sign, _)| *sign == OTHER_LEVEL));
    let is_obvious = best.plausibility() >= OBVIOUS && !best.changes.iter().any(|it| is_loose_look_alike(&it.edit));
    rival.plausibility() < NEAR_TIE * best.plausibility() && (is_other_path || is_obvious)
}

/// `not a and b` and `not (a and b)` agree for as long as no test makes `b` false.
fn negates(candidate: &Candidate) -> bool {
    candidate.changes.iter().all(|it| it.edit.family == Family::Negation)
}

/// The names that a candidate brings in.
fn names(candidate: &Candidate) -> Vec<(u32, &str)> {
    let renames =
        |it: &&Change| matches!(it.edit.family, Family::Variable | Family::Member | Family::Key | Family::Spelling);
    candidate.changes.iter().filter(renames).map(|it| (it.edit.line, &*it.edit.text)).collect()
}

/// Whether two runs differ in one of the `steady` values that both have.
fn differ(ours: &BTreeMap<String, u32>, theirs: &BTreeMap<String, u32>, steady: &BTreeMap<String, u32>) -> bool {
    steady.keys().any(|key| ours.get(key).zip(theirs.get(key)).is_some_and(|(ours, theirs)| ours != theirs))
}

/// The only change of a candidate with the steps in its function, if no line has moved so that they can be matched up.
fn aligned<'a>(candidate: &'a Candidate, watched: &[&Change], steps: &Steps) -> Option<(&'a Change, Vec<(u32, u32)>)> {
    let [change] = &candidate.changes[..] else { return None };
    let own = watched.iter().position(|other| other.place() == change.place())?;
    let steps: Vec<_> = steps.iter().filter(|step| step.0 == own).map(|step| (step.1, step.2)).collect();
    (!steps.is_empty() && !change.edit.text.contains('\n') && change.growth() == 0).then_some((change, steps))
}

fn reached(steps: &[(u32, u32)]) -> BTreeSet<u32> {
    steps.iter().map(|(_, to)| *to).collect()
}

fn lost_lines(candidate: &Candidate, watched: &[&Change], before: &Steps, after: &Steps) -> usize {
    let [Some((_, before)), Some((_, after))] = [before, after].map(|steps| aligned(candidate, watched, steps)) else {
        return 0;
    };
    reached(&before).difference(&reached(&after)).count()
}

/// Whether a line that passing tests ran now never runs, or a condition that went both ways now goes one.
fn leaves_dead_code(candidate: &Candidate, watched: &[&Change], before: &Steps, after: &Steps) -> bool {
    let [Some((change, before)), Some((_, after))] = [before, after].map(|steps| aligned(candidate, watched, steps))
    else {
        return false;
    };
    let ways = |steps: &[(u32, u32)]| steps.iter().filter(|(from, _)| *from == change.edit.line).count();
    let is_branch = |line: &str| ["if ", "elif ", "while "].iter().any(|word| line.trim_start().starts_with(word));
    let on_branch = change.file.text.lines().nth(change.edit.line as usize - 1).is_some_and(is_branch);
    !reached(&before).is_subset(&reached(&after)) || (on_branch && ways(&before) > 1 && ways(&after) == 1)
}

/// The easiest way to make one test pass is to lead it past the code that fails.
fn avoided_line(candidate: &Candidate, watched: &[&Change], survey: &Survey, after: &Steps) -> Option<u32> {
    let (change, after) = aligned(candidate, watched, after)?;
    let (path, span) = (&change.file.path, lines(change.function()?));
    let ran = survey.lines_of(&candidate.test)?.get(path)?.iter().copied().filter(|line| span.contains(line));
    let is_tested = |line| survey.covered().any(|(_, ran, passed)| passed && has_line(Some(ran), path, line));
    ran.filter(|line| after.iter().all(|(_, to)| to != line)).find(|line| !is_tested(*line))
}
