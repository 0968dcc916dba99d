//! Takes in what the user's own test runs show: in a terminal, in a test explorer, or in the files that they leave.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use engine::display::strip_colours;
use engine::{Failure, Finding, TestId, Verdict, read_printed};

use super::extensions::{Observed, ObservedResult, Purpose, Standing};
use super::state::{Order, Origin, Place, Server};
use super::uri::to_path;

/// Runners list their failures last.
const OUTPUT_BYTES: usize = 1 << 20;

impl Server {
    /// Reads test files, so it blocks.
    pub fn observe(&self, Observed { folder, output, results }: Observed) {
        let named = folder.as_ref().and_then(to_path).and_then(|path| self.locate(&path));
        // What is printed in another project's folder is not this editor's business.
        let named = named.filter(|place| self.state().projects.contains_key(&place.root));
        let places = if folder.is_some() { Vec::from_iter(named) } else { self.default_places() };
        let output = &output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES))..];
        for Place { root, file } in places.iter().filter(|_| !output.is_empty()) {
            let failing = self.state().project(root).verdicts.failed.keys().cloned().collect();
            self.take_findings(root, &[read_printed(root, file, output, &failing)]);
        }
        let mut findings: BTreeMap<_, Finding> = BTreeMap::new();
        for ObservedResult { uri, line, status, message } in results {
            let Some(place) = self.load_uri(&uri) else { continue };
            let finding = findings.entry(place.root.clone()).or_insert_with(|| Finding::at(SystemTime::now()));
            let mut state = self.state();
            let marked = state.marks(&place).into_iter().filter(|mark| mark.lines.contains(&line));
            match status {
                Standing::Failed => {
                    finding.results.extend(state.tests(&place).on_line(line).iter().map(|test| {
                        (place.test(&test.name), Verdict::Failed(Failure::new(strip_colours(&message), "")))
                    }))
                }
                Standing::Passed => finding.cleared.extend(marked.flat_map(|mark| mark.cases)),
                Standing::Skipped | Standing::Unknown => {}
            }
        }
        findings.into_iter().for_each(|(root, finding)| self.take_findings(&root, &[finding]));
    }

    pub fn take_findings(&self, root: &Path, findings: &[Finding]) {
        let is_news = |finding: &&Finding| !finding.results.is_empty() || !finding.cleared.is_empty();
        for finding in findings.iter().filter(is_news) {
            self.load_failures(root, &finding.results);
            self.state().record_finding(root, finding);
        }
        // We saw these pass, and the runner does not say whether it ran them again. Only running them can tell.
        let doubted: BTreeSet<TestId> = {
            let mut state = self.state();
            let passed = &state.project(root).verdicts.passed;
            let was_passing = |finding: &Finding| {
                let listed = finding.still_listed.iter().filter(|id| passed.get(id).is_some_and(|at| *at < finding.at));
                listed.cloned().collect::<Vec<_>>()
            };
            findings.iter().flat_map(was_passing).collect()
        };
        // A folder whose code the user has not had us run is only read.
        if !doubted.is_empty() && self.state().runs.iter().any(|run| run.order.root == root) {
            self.start(Order { origin: Origin::Marks, ..Order::on_tests(Purpose::Run, root, doubted) });
        }
    }
}
