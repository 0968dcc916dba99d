//! Which results are worse in one run of a command than in another. It runs nothing.

use std::collections::{BTreeMap, BTreeSet};

use base::display::strip_colours;
use base::{End, Failure, RelPath, RunReport, TestId, Verdict};
use regex::regex;

pub const GONE: &str = "it passed before, and now has no result";

/// What has done worse with the patch, and how to tell whether it does so in another run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect {
    pub id: TestId,
    duty: Duty,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    Pass,
    /// For a test that was skipped or expected to fail, and for a file.
    NotFail,
    /// For the cases of a function, or the tests of a file, that only one of two runs has. Their ids may be new in
    /// every run, so they are counted: all but `common` must do as well as those in `gone` did.
    Count {
        before: Cases,
        common: BTreeSet<TestId>,
        gone: Vec<TestId>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cases {
    passed: usize,
    failed: usize,
}

impl Cases {
    fn of<'a>(verdicts: impl Iterator<Item = &'a Verdict>) -> Self {
        verdicts.fold(Self::default(), |Self { passed, failed }, verdict| Self {
            passed: passed + usize::from(verdict.passed()),
            failed: failed + usize::from(verdict.failure().is_some()),
        })
    }

    fn under(id: &TestId, report: &RunReport) -> Self {
        Self::of(report.results.iter().filter(|(case, _)| id.covers(case)).map(|(_, verdict)| verdict))
    }

    fn is_worse_than(self, before: Self) -> bool {
        self.passed < before.passed || self.failed > before.failed
    }
}

impl Suspect {
    pub fn of_passing(id: TestId) -> Self {
        Self { id, duty: Duty::Pass }
    }

    pub fn is_fine_in(&self, report: &RunReport) -> bool {
        let has_failed = report.failures().any(|(id, _)| *id == self.id || (id.is_scope() && id.covers(&self.id)));
        match &self.duty {
            Duty::Pass => report.results.get(&self.id).is_some_and(Verdict::passed),
            Duty::NotFail => !has_failed,
            Duty::Count { before, .. } => !Cases::of(self.counted(report).map(|(_, it)| it)).is_worse_than(*before),
        }
    }

    /// Whether a run that was cut short still says something about it.
    pub fn is_reached_in(&self, report: &RunReport) -> bool {
        report.end == End::Complete || (!matches!(self.duty, Duty::Count { .. }) && report.answers_for(&self.id))
    }

    pub fn failures_in(&self, report: &RunReport) -> Vec<(TestId, Failure)> {
        let failed = self.counted(report).filter_map(|(id, verdict)| Some((id.clone(), verdict.failure()?.clone())));
        let failed: Vec<_> = failed.collect();
        let failure = |id: &TestId| match report.outcome(id) {
            Verdict::Failed(failure) if report.answers_for(id) => failure,
            Verdict::Skipped(why) => Failure::new(format!("it passed before, and is now skipped ({why})"), ""),
            _ => Failure::new(GONE, ""),
        };
        match &self.duty {
            Duty::Count { .. } if !failed.is_empty() => failed,
            Duty::Count { gone, .. } => gone.iter().map(|id| (id.clone(), failure(id))).collect(),
            _ => vec![(self.id.clone(), failure(&self.id))],
        }
    }

    fn counted<'a>(&'a self, report: &'a RunReport) -> impl Iterator<Item = (&'a TestId, &'a Verdict)> {
        let common = if let Duty::Count { common, .. } = &self.duty { Some(common) } else { None };
        let is_inner = move |id: &TestId| !id.is_scope() && id.file == self.id.file && id.parent() == self.id;
        report.results.iter().filter(move |(id, _)| common.is_some_and(|common| is_inner(id) && !common.contains(id)))
    }
}

#[derive(Default)]
pub struct Changes {
    pub worse: Vec<Suspect>,
    /// Functions whose cases have other ids now, and are no worse as a whole.
    pub renamed: Vec<TestId>,
    /// These fail or are skipped with the patch, and the run without it did not reach them.
    pub unknown: Vec<TestId>,
}

pub fn between(without: &RunReport, with: &RunReport) -> Changes {
    let mut changes = Changes::default();
    let unloaded =
        |report: &RunReport| Vec::from_iter(report.failures().map(|it| it.0.clone()).filter(TestId::is_scope));
    let (unloaded_before, unloaded_now) = (unloaded(without), unloaded(with));
    let is_in = |files: &[TestId], id: &TestId| files.iter().any(|file| file.covers(id));

    // For each function or file, the results that only the first run has, and those that only the second has.
    let mut differing: BTreeMap<TestId, [Vec<(&TestId, &Verdict)>; 2]> = BTreeMap::new();
    for (id, verdict) in without.results.iter().filter(|(id, _)| !id.is_scope() && !with.results.contains_key(id)) {
        // Only a run that got to its end shows that a test has gone.
        if !with.is_out_of_budget() || is_in(&unloaded_now, id) {
            differing.entry(id.parent()).or_default()[0].push((id, verdict));
        }
    }
    for (id, verdict) in &with.results {
        let mut suspect = |duty| changes.worse.push(Suspect { id: id.clone(), duty });
        let has_failed = verdict.failure().is_some();
        match without.results.get(id) {
            Some(Verdict::Passed) if !verdict.passed() => suspect(Duty::Pass),
            Some(Verdict::Skipped(_)) if has_failed => suspect(Duty::NotFail),
            Some(_) => {}
            None if is_in(&unloaded_before, id) => {}
            // The tests that a file has lost say more than the file does.
            None if id.is_scope() && without.passed().any(|it| id.covers(it) && !with.results.contains_key(it)) => {}
            None if without.end != End::Complete && (id.is_scope() || !differing.contains_key(&id.parent())) => {
                changes.unknown.extend((!verdict.passed()).then(|| id.clone()));
            }
            None if id.is_scope() => _ = has_failed.then(|| suspect(Duty::NotFail)),
            None => differing.entry(id.parent()).or_default()[1].push((id, verdict)),
        }
    }
    for (id, [old, new]) in differing {
        let [before, now] = [&old, &new].map(|results| Cases::of(results.iter().map(|(_, verdict)| *verdict)));
        if now.is_worse_than(before) {
            let common = with.results.keys().filter(|it| id.covers(it) && without.results.contains_key(it));
            let gone = old.iter().filter(|(_, verdict)| verdict.passed()).map(|(id, _)| (*id).clone()).collect();
            let duty = Duty::Count { before, common: common.cloned().collect(), gone };
            changes.worse.push(Suspect { id, duty });
        } else if !old.is_empty() && !new.is_empty() {
            changes.renamed.push(id);
        }
    }
    changes
}

/// Whether a target that stands for several cases has fewer now. A case that failed must pass, and not just go.
pub fn has_lost_cases(target: &TestId, without: &RunReport, with: &RunReport) -> bool {
    let (before, now) = (Cases::under(target, without), Cases::under(target, with));
    let is_function = !target.is_scope() && !without.results.contains_key(target);
    is_function && with.end == End::Complete && now.passed < before.passed + before.failed
}

/// The lines in which a tool complains of a place or of a changed file, and which it did not print before. Numbers
/// do not count, since an edit moves lines.
pub fn new_complaints(before: &str, after: &str, changed: &[RelPath]) -> Vec<String> {
    let total = regex!(r"(?i)# (error|problem|warning)s?\b");
    let bare = |line: &str| regex!(r"\d+").replace_all(line, "#").split_whitespace().collect::<Vec<_>>().join(" ");
    let mut known: BTreeMap<String, usize> = BTreeMap::new();
    strip_colours(before).lines().for_each(|line| *known.entry(bare(line)).or_default() += 1);
    let names: BTreeSet<String> = changed.iter().map(|file| bare(file.name())).collect();
    let mut is_new = |line: &&str| {
        let line = bare(line);
        let is_complaint =
            regex!(r"\.\w+(:#|\(#,#\))|^#:# ").is_match(&line) || names.iter().any(|name| line.contains(name));
        let left = known.entry(line.clone()).or_default();
        let was_printed = *left > 0;
        *left = left.saturating_sub(1);
        is_complaint && !total.is_match(&line) && !was_printed
    };
    strip_colours(after).lines().filter(&mut is_new).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_that_has_only_moved_is_not_new() {
        let before = "old.ts(3,1): error TS1: no\nfee.ts(9,2): error TS2: bad\nFound 2 errors in 2 files.\n";
        let moved = "fee.ts(12,2): error TS2: bad\nFound 1 error in fee.ts:12\n";
        let changed = [RelPath::new("src/fee.ts").unwrap()];
        assert_eq!(new_complaints(before, moved, &changed), [""; 0]);
        let twice = format!("{moved}fee.ts(14,2): error TS2: bad\n[warn] src/fee.ts\n");
        assert_eq!(new_complaints(before, &twice, &changed), ["fee.ts(14,2): error TS2: bad", "[warn] src/fee.ts"]);
    }
}
