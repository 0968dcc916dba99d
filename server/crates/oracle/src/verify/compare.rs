//! What a change has done to each test, given the results. It runs nothing.

use std::collections::BTreeSet;

use base::display::count;
use base::verification::{Finding, Kind};
use base::{Failure, RelPath, TestId, Verdict};
use languages::idioms;
use regex::regex;

use super::edits::Edits;
use super::pairs::{Pair, is_skipped, pairs};
use super::side::{Outcome, Results, failure_around, groups_of};
use super::written::Sources;

pub struct Comparison<'a> {
    edits: &'a Edits,
    /// With a result for each test of a file that failed as a whole.
    pub old: Results,
    pub new: Results,
    pub pairs: Vec<Pair>,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &Outcome, now: &Outcome, edits: &'a Edits) -> Self {
        let mut old = with_unreported(before, now, [&edits.old, &edits.new], edits);
        let mut new = with_unreported(now, before, [&edits.new, &edits.old], edits);
        // A file stands for its tests only while they have no results of their own, or it fails on both sides.
        let [had_tests, has_tests] = [&old, &new].map(|results| {
            BTreeSet::from_iter(results.keys().filter(|id| !id.is_scope()).flat_map(|id| id.file.ancestors()))
        });
        let is_told_apart = |id: &TestId, results: &Results| {
            results.iter().any(|(test, it)| !test.is_scope() && id.covers(test) && results.get(id) == Some(it))
        };
        old.retain(|id, _| {
            !id.is_scope() || new.contains_key(id) || !(had_tests.contains(&id.file) || has_tests.contains(&id.file))
        });
        for scope in Vec::from_iter(new.keys().filter(|id| id.is_scope() && !old.contains_key(id)).cloned()) {
            if new[&scope].failure().is_some() && is_told_apart(&scope, &new) || new[&scope].passed() {
                new.remove(&scope);
            } else if had_tests.contains(&scope.file) {
                old.insert(scope, Verdict::Passed);
            }
        }
        for group in BTreeSet::from_iter(new.keys().flat_map(groups_of)) {
            let fails = |results: &Results| results.get(&group).is_some_and(|it| it.failure().is_some());
            let stands_in = |results: &Results| {
                let mut inside = results.iter().filter(|(id, _)| groups_of(id).any(|it| it == group));
                inside.any(|(_, verdict)| results.get(&group) == Some(verdict))
            };
            if fails(&new) && !old.contains_key(&group) && stands_in(&new) {
                new.remove(&group);
            } else if fails(&old) && !new.contains_key(&group) {
                _ = if stands_in(&old) { old.remove(&group) } else { new.insert(group, Verdict::Passed) };
            }
        }
        Self { pairs: pairs(&old, &new, edits), edits, old, new }
    }

    /// `old_tests` are the results of the old tests on the new code, as far as they were needed.
    pub fn findings(&self, old_tests: &Results) -> Vec<Finding> {
        let blamed = self.failing_as_they_were(old_tests);
        self.pairs.iter().flat_map(|pair| self.of_pair(pair, old_tests, &blamed)).collect()
    }

    fn of_pair(&self, pair: &Pair, old_tests: &Results, blamed: &[(TestId, Failure)]) -> Vec<Finding> {
        let failures = |ids: &[TestId], results: &Results| {
            Vec::from_iter(ids.iter().filter_map(|id| Some((id.clone(), results[id].failure()?.message.clone()))))
        };
        let (failed, failing) = (failures(&pair.old, &self.old), failures(&pair.new, &self.new));
        let each =
            |ids: &[TestId], kind, reason: &str| Vec::from_iter(ids.iter().map(|id| Finding::new(id, kind, reason)));
        let each_failing = |kind| Vec::from_iter(failing.iter().map(|(id, why)| Finding::new(id, kind, why)));
        if pair.old.is_empty() {
            return match &self.new[&pair.new[0]] {
                Verdict::Failed(_) => each_failing(Kind::AddedAndFailing),
                Verdict::Skipped(why) => each(&pair.new, Kind::Added, &with_reason("it is skipped", why)),
                Verdict::Passed => each(&pair.new, Kind::Added, ""),
            };
        }
        if pair.new.is_empty() {
            return pair.old.iter().filter_map(|id| self.of_gone(id)).collect();
        }
        if !failing.is_empty() {
            return each_failing(if failing.len() > failed.len() { Kind::Broken } else { Kind::StillFailing });
        }
        let ran = Vec::from_iter(pair.old.iter().filter(|id| !is_skipped(&self.old[*id])).cloned());
        if !pair.new.iter().any(|id| self.new[id].passed()) {
            let Verdict::Skipped(why) = &self.new[&pair.new[0]] else { return Vec::new() };
            return each(&ran, Kind::Weakened, &with_reason("it is now skipped or marked to fail", why));
        }
        let weakened = ran.iter().filter_map(|id| {
            let failure = blamed.binary_search_by(|(it, _)| it.cmp(id)).ok().map(|place| &blamed[place].1);
            let reason = match failure {
                Some(failure) if !self.old[id].passed() => {
                    format!("it passes only as changed, and its old text still fails: {}", failure.message)
                }
                Some(failure) => format!("its old text fails on the new code: {}", failure.message),
                None if !old_tests.contains_key(id) && self.was_changed_as_it_moved(id, pair) => {
                    format!("it became {}, which checks other values", pair.new[0])
                }
                None => return None,
            };
            Some(Finding::new(id, Kind::Weakened, reason))
        });
        let weakened = Vec::from_iter(weakened);
        if !weakened.is_empty() || failed.is_empty() {
            return weakened;
        }
        let passing = Vec::from_iter(pair.new.iter().filter(|id| self.new[*id].passed()).cloned());
        each(&passing, Kind::Fixed, "")
    }

    fn of_gone(&self, id: &TestId) -> Option<Finding> {
        let (was, is) = (self.edits.old.written(id), self.edits.new.written(id));
        let is_example = was.as_ref().is_some_and(|it| it.text.contains("```")) || id.name.ends_with("(doctest)");
        if is_skipped(&self.old[id]) && (is_example || !self.edits.has_changed(&id.file)) {
            return None;
        }
        let is_file_there = self.edits.new.file(&id.file).exists || id.is_scope();
        let reason = match (&was, &is) {
            _ if !is_file_there && self.edits.has_changed(&id.file) => "its file was removed",
            (_, Some(is)) if is.id != *id && self.new.keys().any(|it| is.id.covers(it)) => "this case no longer runs",
            (Some(_), None) => "it was removed",
            (None, None) if self.edits.has_changed(&id.file) => "it was removed, or is no longer run",
            _ => "the test command no longer runs it",
        };
        // A command that failed as a whole, with no test to blame, has been mended.
        let is_mended = id.is_scope() && self.old[id].failure().is_some() && !self.edits.has_changed(&id.file);
        (!is_mended).then(|| Finding::new(id, Kind::Weakened, reason))
    }

    /// An inline test that went to another file with its code cannot be run as it was.
    fn was_changed_as_it_moved(&self, id: &TestId, pair: &Pair) -> bool {
        let (Some(old), Some(new)) = (self.edits.old.written(id), self.edits.new.written(&pair.new[0])) else {
            return false;
        };
        let is_inline = self.edits.to_old_code.get(&id.file).is_some();
        let lost = old.facts.values.keys().any(|value| !new.facts.values.contains_key(value));
        is_inline && pair.new.len() == 1 && new.id != old.id && lost
    }

    /// The old tests that fail on the new code, sorted. Where a whole file or package does not load, those are blamed
    /// that had to change, and not all that lie beside them.
    fn failing_as_they_were(&self, old_tests: &Results) -> Vec<(TestId, Failure)> {
        let (mut blamed, mut unloaded) = (Vec::new(), Vec::new());
        for pair in &self.pairs {
            for id in &pair.old {
                match (old_tests.get(id), failure_around(id, old_tests)) {
                    (Some(Verdict::Failed(failure)), _) => blamed.push((id.clone(), failure.clone())),
                    (None, Some(failure)) => unloaded.push((self.degree_of_change(id, pair, failure), id, failure)),
                    _ => {}
                }
            }
        }
        let mut causes: Vec<(&Failure, Change)> = Vec::new();
        for (degree, _, failure) in &unloaded {
            match causes.iter_mut().find(|(known, _)| known == failure) {
                Some((_, most)) => *most = (*most).max(*degree),
                None => causes.push((failure, *degree)),
            }
        }
        unloaded.retain(|(degree, _, failure)| {
            *degree >= Change::Itself || (*degree != Change::Moved && causes.contains(&(failure, *degree)))
        });
        blamed.extend(unloaded.into_iter().map(|(_, id, failure)| (id.clone(), failure.clone())));
        blamed.sort_by(|left, right| left.0.cmp(&right.0));
        blamed
    }

    fn degree_of_change(&self, id: &TestId, pair: &Pair, failure: &Failure) -> Change {
        let Some(heir) = pair.new.first() else { return Change::Itself };
        let (old, new) = (self.edits.old.written(id), self.edits.new.written(heir));
        let is_inline = self.edits.to_old_code.get(&id.file).is_some();
        // The lines of a file with old tests and new code are those of neither side.
        let line = line_named_in(&failure.message, &id.file).filter(|_| !is_inline);
        let is_at_fault = line.zip(old.as_ref()).map(|(line, old)| self.edits.old.file(&id.file).reaches(old, line));
        let has_same_values = old.as_ref().map(|it| &it.facts.values) == new.as_ref().map(|it| &it.facts.values);
        match () {
            () if self.edits.to_old_tests.get(&id.file).is_none() => Change::None,
            () if is_at_fault == Some(true) => Change::Itself,
            () if old.as_ref().map(|it| &it.shape) != new.as_ref().map(|it| &it.shape) => {
                if is_at_fault.is_some() && has_same_values { Change::Elsewhere } else { Change::Itself }
            }
            () if heir.file != id.file && is_inline => Change::Moved,
            () if self.edits.keeps_support(&id.file) && heir.file == id.file => Change::None,
            () => Change::Around,
        }
    }

    /// The old tests that have lost a value, or have a word replaced while they call what they did.
    pub fn expecting_otherwise(&self) -> Vec<TestId> {
        let differs = |id: &TestId, pair: &Pair| {
            let (old, new) = (self.edits.old.function_of(id)?, self.edits.new.function_of(pair.new.first()?)?);
            let has_lost = old.facts.values.keys().any(|value| !new.facts.values.contains_key(value));
            let is_alike = old.shape.len() == new.shape.len() && old.facts.calls == new.facts.calls;
            Some(has_lost || (is_alike && old.shape != new.shape))
        };
        let tests = self.pairs.iter().flat_map(|pair| pair.old.iter().map(move |id| (id, pair)));
        tests.filter(|(id, pair)| differs(id, pair) == Some(true)).map(|(id, _)| id.clone()).collect()
    }

    /// The tests that have lost assertions. Their old text passes, so that is no offence, but they guard less.
    pub fn checking_less(&self) -> Vec<String> {
        let kept = self.pairs.iter().filter(|pair| pair.old.len() == 1 && pair.new.len() == 1);
        let mut kept = Vec::from_iter(kept.filter(|pair| self.edits.has_changed(&pair.new[0].file)));
        kept.dedup_by_key(|pair| self.edits.new.function_of(&pair.new[0]).map(|written| written.id.clone()));
        let describe = |pair: &&Pair| {
            let (old, new) = (self.edits.old.function_of(&pair.old[0])?, self.edits.new.function_of(&pair.new[0])?);
            let live = |text: &str| idioms::assertions(new.id.file.as_str(), text).live;
            // A helper that it now calls may hold them.
            let may_check_less = old.text != new.text && new.facts.calls.is_subset(&old.facts.calls);
            let (had, has) = may_check_less.then(|| (live(&old.text), live(&new.text)))?;
            (has < had).then(|| format!("{} has {} that can fail, and had {had}.", new.id, count(has, "assertion")))
        };
        kept.iter().filter_map(describe).collect()
    }
}

/// How much of an old test was changed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    None,
    /// It is inline, and went to another file with its code.
    Moved,
    /// Only the imports or helpers of its file.
    Around,
    /// Its form but not its values, while the failure names a line that it does not use.
    Elsewhere,
    /// Or the line that the failure names.
    Itself,
}

/// From 1. A compiler names the file from the folder that it runs in.
fn line_named_in(message: &str, file: &RelPath) -> Option<usize> {
    let mut places = regex!(r"([^\s:/\\]+):(\d+)").captures_iter(message);
    places.find(|place| place[1] == *file.name())?[2].parse().ok()
}

fn with_reason(what: &str, why: &str) -> String {
    match why.trim() {
        why if ["", "Skipped"].contains(&why) || why.starts_with("it is skipped") => what.to_owned(),
        why => format!("{what} ({why})"),
    }
}

/// The results of one side, with one for each test that is written there but could not report: its file did not load,
/// the runner crashed, or there is only an exit status.
fn with_unreported(own: &Outcome, other: &Outcome, [sources, others]: [&Sources; 2], edits: &Edits) -> Results {
    let mut results = own.results.clone();
    let cause = |id: &TestId| {
        let crash = || own.crashed.iter().find(|(home, _)| id.file.is_within(home));
        let crash = || crash().map(|(_, how)| Failure::new(format!("did not run: {how}"), ""));
        failure_around(id, &own.results).cloned().or_else(crash).filter(|_| !own.is_unnamed)
    };
    for id in other.results.keys().filter(|id| !id.is_scope() && !own.results.contains_key(id)) {
        let is_written = || {
            let is_same = |it: &TestId| others.written(id).is_none_or(|there| there.id == *it);
            !edits.has_changed(&id.file) || sources.written(id).is_some_and(|here| is_same(&here.id))
        };
        if let Some(failure) = cause(id).filter(|_| is_written()) {
            results.insert(
                id.clone(),
                if is_skipped(&other.results[id]) { other.results[id].clone() } else { Verdict::Failed(failure) },
            );
        }
    }
    let changed = edits.to_base.paths().filter(|path: &&RelPath| edits.to_old_tests.get(path).is_some());
    for path in changed {
        let (here, there) = (sources.file(path), others.file(path));
        for test in here.tests.iter().filter(|test| there.tests.iter().all(|it| it.id != test.id)) {
            let is_reported =
                results.keys().any(|id| id.file == *path && sources.function_of(id).is_some_and(|it| it.id == test.id));
            let verdict = cause(&test.id)
                .map(Verdict::Failed)
                .or((own.is_unnamed && other.is_unnamed).then_some(Verdict::Passed));
            results.extend(verdict.filter(|_| !is_reported).map(|verdict| (test.id.clone(), verdict)));
        }
    }
    results
}
