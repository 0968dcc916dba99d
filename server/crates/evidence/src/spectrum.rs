//! How suspect a line is, by which tests run it (Ochiai): most of all if only the failing ones do.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use base::{Lines, RelPath, RunReport, TestId};

use crate::coverage_cache::CoverageCache;

/// The lines that a failing test ran, each with a score from 0 to 1.
pub(super) type Ran = BTreeMap<RelPath, BTreeMap<u32, f32>>;

#[derive(Default)]
pub(super) struct Spectrum<'a> {
    failing: Vec<&'a Lines>,
    passing: Vec<&'a Lines>,
}

impl<'a> Spectrum<'a> {
    pub fn new(targets: &[TestId], reports: &[&'a RunReport], cache: &'a CoverageCache) -> Self {
        let mut spectrum = Self::default();
        let mut seen = BTreeSet::new();
        for report in reports {
            let had_own_run = !spectrum.failing.is_empty();
            for (id, lines) in report.coverage.iter().flat_map(|coverage| &coverage.by_test) {
                let is_target = |test: &TestId| targets.iter().any(|t| t.covers(test) || is_sibling(t, test));
                // An entry may stand for a whole file or folder. Tests that fail for reasons of their own say nothing.
                let (fails_as_target, fails) = match report.results.get(id) {
                    Some(verdict) => (verdict.failure().is_some() && is_target(id), !verdict.passed()),
                    None => (report.failures().any(|(test, _)| id.covers(test) && is_target(test)), false),
                };
                // An entry that mixes the targets with passing tests would only blur what their own run showed.
                if fails_as_target && !(had_own_run && id.is_scope()) {
                    spectrum.failing.push(lines);
                } else if !fails && !fails_as_target {
                    spectrum.passing.push(lines);
                }
                seen.insert(id);
            }
        }
        // Tests that passed in earlier runs, and that this run had no time for.
        spectrum.passing.extend(cache.tests().filter(|(id, _)| !seen.contains(id)).map(|(_, lines)| lines));
        spectrum
    }

    pub fn lines(&self) -> Ran {
        let mut counts: BTreeMap<&RelPath, BTreeMap<u32, (usize, usize)>> = BTreeMap::new();
        for (file, lines) in self.failing.iter().copied().flatten() {
            let counts = counts.entry(file).or_default();
            lines.iter().for_each(|line| counts.entry(*line).or_default().0 += 1);
        }
        for (file, lines) in self.passing.iter().copied().flatten() {
            let Some(counts) = counts.get_mut(file) else { continue };
            for line in lines {
                counts.entry(*line).and_modify(|(_, passed)| *passed += 1);
            }
        }
        let score = |(line, (failed, passed))| (line, self.ochiai(failed, passed));
        counts.into_iter().map(|(file, counts)| (file.clone(), counts.into_iter().map(score).collect())).collect()
    }

    /// The score of a whole function, by the tests that enter it.
    pub fn range(&self, file: &RelPath, range: &RangeInclusive<u32>) -> f32 {
        let entering = |tests: &[&Lines]| tests.iter().filter(|lines| touches(lines, file, range)).count();
        self.ochiai(entering(&self.failing), entering(&self.passing))
    }

    fn ochiai(&self, failed: usize, passed: usize) -> f32 {
        failed as f32 / ((self.failing.len() * (failed + passed)).max(1) as f32).sqrt()
    }
}

pub(super) fn touches(lines: &Lines, file: &RelPath, range: &RangeInclusive<u32>) -> bool {
    let first_from = |lines: &Vec<u32>| lines.get(lines.partition_point(|line| line < range.start())).copied();
    lines.get(file).and_then(first_from).is_some_and(|line| line <= *range.end())
}

/// Another case of the same parametrised test.
fn is_sibling(left: &TestId, right: &TestId) -> bool {
    left.file == right.file && without_case(&left.name) == without_case(&right.name)
}

pub(super) fn without_case(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}
