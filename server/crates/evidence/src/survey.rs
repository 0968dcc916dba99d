//! The run that records which lines the failing tests and their neighbours execute, within a time limit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use base::{End, RelPath, RunReport, TestId};
use languages::names::identifiers;
use testbed::{Case, Purpose, Request, Selection, Testbed, files_of};

use crate::coverage_cache::CoverageCache;
use crate::sources::{Sources, shared_folders, stem};
use crate::spectrum::without_case;
use crate::words::words;

/// The other tests get as long as the target's own run took, within these bounds.
const TIME_FOR_OTHERS: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_millis(2400);
/// A target that takes longer is not run again for its coverage.
const SLOWEST_TARGET: Duration = Duration::from_secs(20);
/// Collecting more tests than this would itself use up the time, so then only the most related are run.
const WHOLE_SUITE_BYTES: usize = 500_000;
const PART_BYTES: usize = 150_000;
/// What it costs to collect a file, apart from its text.
const BYTES_PER_FILE: usize = 4000;
const MOST_FILES_READ: usize = 300;
const MOST_TARGETS: usize = 50;

/// The suite's test files, those most likely to run the same code as `failing` first.
pub(super) fn related_files(
    sources: &Sources,
    failing: &[TestId],
    names: &BTreeSet<String>,
    cache: &CoverageCache,
) -> Vec<RelPath> {
    let suite = &sources.suite;
    let own: BTreeSet<&RelPath> = failing.iter().map(|id| &id.file).collect();
    let mut topic = words(names.iter().map(String::as_str));
    topic.extend(words(failing.iter().flat_map(|id| [stem(id.file.name()), &id.name])));

    // Code that the failing tests' own files are known to run, and the other test files that run it too.
    let code: BTreeSet<&RelPath> =
        cache.tests().filter(|(id, _)| own.contains(&id.file)).flat_map(|(_, lines)| lines.keys()).collect();
    let mut sharing: BTreeMap<&RelPath, BTreeSet<&RelPath>> = BTreeMap::new();
    for (id, lines) in cache.tests() {
        sharing.entry(&id.file).or_default().extend(lines.keys().filter(|file| code.contains(file)));
    }

    let by_path = |file: &RelPath| {
        let near = own.iter().take(3).map(|own| shared_folders(own, file)).max().unwrap_or(0);
        let shared = sharing.get(file).map_or(0.0, |shared| shared.len() as f32 / code.len().max(1) as f32);
        let alike = words([stem(file.name())]).intersection(&topic).count();
        100.0 * f32::from(own.contains(file)) + 2.0 * shared + alike as f32 + 0.2 * near as f32
    };
    let tests = sources.code().filter(|file| file.is_within(&suite.home) && suite.framework.may_hold_tests(file));
    let mut ranked: Vec<(f32, &RelPath)> = tests.map(|file| (by_path(file), file)).collect();
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    for (score, file) in ranked.iter_mut().take(MOST_FILES_READ) {
        let text = sources.text(file).unwrap_or_default();
        let shared: BTreeSet<&str> = identifiers(&text).filter(|name| names.contains(*name)).collect();
        *score += 4.0 * shared.len() as f32 / names.len().max(1) as f32;
    }
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    ranked.into_iter().map(|(_, file)| file.clone()).collect()
}

/// The test files to run after the failing tests, in order.
pub(super) struct Plan {
    files: Vec<RelPath>,
    is_whole_suite: bool,
}

impl Plan {
    /// Files whose coverage is known go last, so that each survey adds to what the earlier ones learned.
    pub fn new(related: &[RelPath], failing: &[TestId], sources: &Sources, cache: &CoverageCache) -> Self {
        let known = cache.current_files();
        let mut files = related.to_vec();
        files.sort_by_key(|file| known.contains(file) && failing.iter().all(|id| id.file != *file));
        Self::within(files, sources, WHOLE_SUITE_BYTES, PART_BYTES)
    }

    pub fn for_search(related: &[RelPath], sources: &Sources) -> Self {
        Self::within(related.to_vec(), sources, 3 * WHOLE_SUITE_BYTES, WHOLE_SUITE_BYTES)
    }

    fn within(mut files: Vec<RelPath>, sources: &Sources, whole: usize, part: usize) -> Self {
        let totals = files.iter().scan(0, |total, file| {
            *total += BYTES_PER_FILE + sources.text(file).map_or(0, |text| text.len());
            Some(*total)
        });
        let totals: Vec<usize> = totals.take_while(|total| *total <= whole).collect();
        let is_whole_suite = totals.len() == files.len();
        if !is_whole_suite {
            files.truncate(totals.partition_point(|total| *total <= part).max(1));
        }
        Self { files, is_whole_suite }
    }

    pub fn selection(self, first: impl IntoIterator<Item = TestId>) -> Selection {
        let first = first.into_iter().chain(self.files.into_iter().map(TestId::all_in)).collect();
        if self.is_whole_suite { Selection::Suite { first, skip: BTreeSet::new() } } else { Selection::Only(first) }
    }
}

#[derive(Default)]
pub(super) struct Survey {
    /// The failing tests alone, from a runner that cannot run them first.
    pub targets: Option<RunReport>,
    pub suite: Option<RunReport>,
}

impl Survey {
    /// The widest run, which is also the failing tests' second.
    pub fn into_report(self) -> Option<RunReport> {
        match (self.suite, self.targets) {
            (Some(mut suite), Some(targets)) => {
                suite.results.extend(targets.results);
                Some(RunReport { coverage: targets.coverage, ..suite })
            }
            (suite, targets) => suite.or(targets.map(as_part_of_the_suite)),
        }
    }
}

/// Evidence is a help and not a need, so a run that goes wrong only leaves it without coverage.
pub(super) async fn run(case: &Case<'_>, plan: Plan) -> Survey {
    let mut survey = Survey::default();
    let loads = case.failing.iter().any(|id| !id.is_scope());
    let slowest = SLOWEST_TARGET.min(case.testbed.launcher.settings.test_timeout.duration());
    if !loads || case.report.end != End::Complete || case.report.elapsed >= slowest {
        return survey;
    }
    let Ok(runner) = case.testbed.runner(case.suite).await else { return survey };
    if !runner.names_tests() {
        return survey;
    }
    let mut first: Vec<TestId> = case.failing.iter().take(MOST_TARGETS).cloned().collect();
    let for_others = case.report.elapsed.clamp(*TIME_FOR_OTHERS.start(), *TIME_FOR_OTHERS.end());
    let budget = for_others + case.report.elapsed;
    let covered = async |selection, budget| {
        let request = Request { selection, budget: Some(budget), purpose: Purpose::Coverage };
        case.testbed.reserve(case.base).await.ok()?.trial(case.suite, &request).await.ok()
    };

    if !runner.orders_tests() {
        // No budget would let other files say anything, since the failing tests cannot be put before them.
        let (files, has_own_run) = (files_of(&first), |run: &Option<RunReport>| {
            run.as_ref().is_some_and(|run| first.iter().all(|id| run.answers_for(id)))
        });
        let with_files = || Selection::Only([&first[..], &files].concat());
        if runner.traces_each_test() {
            survey.suite = covered(with_files(), budget).await;
        }
        if !has_own_run(&survey.suite) {
            survey.targets = covered(Selection::Only(first.clone()), budget).await;
        }
        if !runner.traces_each_test() && case.report.results.len() <= case.failing.len() {
            survey.suite = covered(Selection::Only(files.clone()), for_others).await;
        }
        survey.suite = survey.suite.map(as_part_of_the_suite);
        return survey;
    }
    let siblings = first.iter().map(|id| TestId::new(id.file.clone(), without_case(&id.name)));
    let siblings: BTreeSet<TestId> = siblings.filter(|id| !first.contains(id)).collect();
    first.extend(siblings);

    let is_whole_suite = plan.is_whole_suite;
    let report = covered(plan.selection(first), budget).await;
    survey.suite = if is_whole_suite { report } else { report.map(as_part_of_the_suite) };
    survey
}

/// Whoever goes on from this report must not take it for the whole suite.
fn as_part_of_the_suite(report: RunReport) -> RunReport {
    let end = if report.end == End::Complete { End::OutOfBudget } else { report.end };
    RunReport { listed: Vec::new(), end, ..report }
}
