//! What earlier runs learned about which tests run which code. It is a cache: losing it costs only ranking.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base::permission::Secrets;
use base::{Lines, RelPath, RunReport, TestId, data_file};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::sources::Sources;

const FILE: &str = "coverage-2.bin";
/// The most line numbers kept, which bounds the file and the memory to a few megabytes.
const MOST_LINES: usize = 1_000_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct CoverageCache {
    /// The text that the line numbers refer to.
    hashes: BTreeMap<RelPath, u64>,
    tests: BTreeMap<TestId, Lines>,
}

impl CoverageCache {
    /// Where a file has changed since, only the fact that a test ran it is left.
    pub fn load(data: &Path, sources: &Sources) -> Self {
        let mut kept: Self = load(&data.join(FILE));
        kept.hashes.retain(|file, hash| sources.text(file).is_some_and(|text| xxh3_64(text.as_bytes()) == *hash));
        for (file, lines) in kept.tests.values_mut().flatten() {
            if !kept.hashes.contains_key(file) {
                lines.clear();
            }
        }
        kept
    }

    pub fn tests(&self) -> impl Iterator<Item = (&TestId, &Lines)> {
        self.tests.iter()
    }

    /// The test files whose coverage still holds for the code as it is now.
    pub fn current_files(&self) -> BTreeSet<&RelPath> {
        let files = |stale: bool| {
            let tests = self.tests().filter(move |(_, lines)| lines.values().any(Vec::is_empty) == stale);
            tests.map(|(id, _)| &id.file).collect::<BTreeSet<_>>()
        };
        &files(false) - &files(true)
    }

    /// Adds the tests that passed in `report`, a run on the text that `sources` gives.
    pub fn learn(&mut self, report: &RunReport, sources: &Sources, data: &Path, secrets: &Secrets) {
        let Some(coverage) = &report.coverage else { return };
        let listed: BTreeSet<&TestId> = report.listed.iter().collect();
        let files: BTreeSet<&RelPath> = listed.iter().map(|id| &id.file).collect();
        self.tests.retain(|id, _| listed.contains(id) || !files.contains(&id.file));
        coverage.by_test.keys().for_each(|id| _ = self.tests.remove(id));

        let size = |lines: &Lines| lines.values().map(|lines| lines.len() + 16).sum::<usize>();
        let mut held: usize = self.tests.values().map(size).sum();
        for (id, lines) in &coverage.by_test {
            if held > MOST_LINES
                || secrets.mask(&id.name) != id.name
                || !report.results.get(id).is_some_and(|verdict| verdict.passed())
            {
                continue;
            }
            held += size(lines);
            for file in lines.keys() {
                if !self.hashes.contains_key(file) {
                    self.hashes.insert(file.clone(), xxh3_64(sources.text(file).unwrap_or_default().as_bytes()));
                }
            }
            self.tests.insert(id.clone(), lines.clone());
        }
        store(&data.join(FILE), self);
    }
}

/// The first release kept these without the mask, for every project that it ran in.
pub fn delete_unmasked_caches(all_data: &Path) {
    for project in all_data.join("projects").read_dir().into_iter().flatten().flatten() {
        ["passes-1.bin", "coverage-1.bin"].iter().for_each(|name| _ = std::fs::remove_file(project.path().join(name)));
    }
}

/// A missing or damaged cache is an empty one.
pub(super) fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    std::fs::read(path).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
}

/// A cache that cannot be written is done without.
pub(super) fn store(path: &Path, value: &impl Serialize) {
    if let Ok(bytes) = postcard::to_stdvec(value) {
        _ = data_file::replace(path, &bytes);
    }
}

#[cfg(test)]
mod tests {
    use base::{Coverage, Verdict};
    use testbed::Suite;

    use super::*;

    #[test]
    fn line_numbers_are_kept_until_their_file_changes() {
        let data = tempfile::tempdir().unwrap();
        let (code, test) = (RelPath::new("a.py").unwrap(), TestId::new(RelPath::new("test_a.py").unwrap(), "test_a"));
        let suite = Suite::of(data.path(), &test.file, &Default::default()).unwrap();
        let holding = |text: &'static str| Sources::new(suite.clone(), &[], Box::new(move |_| Some(text.to_owned())));
        let by_test = BTreeMap::from([(test.clone(), Lines::from([(code.clone(), vec![2, 3])]))]);
        let report = RunReport {
            results: BTreeMap::from([(test.clone(), Verdict::Passed)]),
            coverage: Some(Coverage { by_test, ..Coverage::default() }),
            ..RunReport::default()
        };
        CoverageCache::default().learn(&report, &holding("before"), data.path(), &Secrets::default());

        let same = CoverageCache::load(data.path(), &holding("before"));
        assert_eq!(same.tests[&test][&code], [2, 3]);
        assert!(same.current_files().contains(&test.file));
        let edited = CoverageCache::load(data.path(), &holding("after"));
        assert!(edited.tests[&test][&code].is_empty() && edited.current_files().is_empty());

        std::fs::write(data.path().join(FILE), [0xff; 40]).unwrap();
        assert!(CoverageCache::load(data.path(), &holding("before")).tests.is_empty());
    }
}
