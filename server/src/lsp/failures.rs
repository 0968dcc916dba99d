//! Takes in the results of tests, and publishes the diagnostics that follow from them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use engine::display::{clip, plain};
use engine::{Failure, Finding, RelPath, TestId, Verdict, verification};
use serde_json::json;
use tower_lsp::lsp_types::notification::PublishDiagnostics;
use tower_lsp::lsp_types::request::CodeLensRefresh;
use tower_lsp::lsp_types::{Diagnostic, DiagnosticSeverity, PublishDiagnosticsParams};

use super::state::{Failed, Mark, Place, Server, Site, State, short_name};

const MESSAGE_BYTES: usize = 1000;
const MOST_OFFENCES: usize = 500;

impl Server {
    /// Loads the files that it takes to place these failures.
    pub fn load_failures(&self, root: &Path, results: &BTreeMap<TestId, Verdict>) {
        let failures = results.iter().filter_map(|(id, verdict)| Some((&id.file, verdict.failure()?.frames.last())));
        let files: BTreeSet<&RelPath> =
            failures.flat_map(|(file, site)| site.map(|it| &it.file).into_iter().chain([file])).collect();
        files.into_iter().for_each(|file| _ = self.load(&Place::new(root, file)));
    }
}

impl State {
    /// Takes in the results of one of our own runs.
    pub fn record(&mut self, root: &Path, results: &BTreeMap<TestId, Verdict>) {
        self.record_at(root, results, SystemTime::now(), true);
        self.announce_verdicts();
    }

    pub fn record_finding(&mut self, root: &Path, finding: &Finding) {
        let is_cleared = |id: &TestId| finding.cleared.contains(id) && !finding.results.contains_key(id);
        self.project(root).verdicts.failed.retain(|id, known| known.at > finding.at || !is_cleared(id));
        self.record_at(root, &finding.results, finding.at, finding.is_fresh);
        self.announce_verdicts();
    }

    /// A report that is not `fresh` may name tests that have since been deleted.
    fn record_at(&mut self, root: &Path, results: &BTreeMap<TestId, Verdict>, at: SystemTime, fresh: bool) {
        let results: Vec<_> = results.iter().collect();
        for in_file in results.chunk_by(|a, b| a.0.file == b.0.file) {
            let place = Place::new(root, &in_file[0].0.file);
            let any_failed = in_file.iter().any(|(_, verdict)| verdict.failure().is_some());
            let tests = if any_failed { self.tests(&place) } else { Default::default() };
            let owner = tests.owners();
            // Any result from a file shows that the file could be loaded.
            if fresh && in_file.iter().any(|(id, _)| !id.is_scope()) {
                self.project(root).verdicts.failed.remove(&place.test(""));
            }
            for &(id, verdict) in in_file {
                let unlisted = owner(id).is_none() && (fresh || id.is_scope() || tests.all.is_empty());
                let failed = verdict.failure().map(|failure| self.describe(&place, failure, at, unlisted));
                let verdicts = &mut self.project(root).verdicts;
                let says_less = failed.as_ref().is_some_and(|failed| failed.message.is_empty());
                if verdicts.is_known_after(id, at) || (says_less && verdicts.failed.contains_key(id)) {
                    continue;
                }
                verdicts.passed.remove(id);
                verdicts.failed.remove(id);
                verdicts.failed.extend(failed.map(|failed| (id.clone(), failed)));
                verdicts.passed.extend(verdict.passed().then(|| (id.clone(), at)));
            }
        }
    }

    fn describe(&mut self, place: &Place, failure: &Failure, at: SystemTime, unlisted: bool) -> Failed {
        let site = failure.frames.last().and_then(|frame| {
            let line = frame.line.saturating_sub(1);
            let text = self.documents.get(&frame.file.under(&place.root))?.line(line)?;
            Some(Site { file: frame.file.clone(), line, text })
        });
        let in_file = failure.frames.iter().find(|frame| frame.file == place.file);
        let fallback_line = unlisted.then(|| in_file.map_or(0, |frame| frame.line.saturating_sub(1)));
        Failed { at, message: plain(&clip(failure.message.trim(), MESSAGE_BYTES)), site, fallback_line }
    }

    pub fn announce_verdicts(&mut self) {
        self.changed();
        self.publish_failures();
        if self.abilities.lens_refresh {
            drop(self.peer.request::<CodeLensRefresh>(()));
        }
    }

    /// The failing tests of a file that are still in it, in source order.
    pub fn marks(&mut self, place: &Place) -> Vec<Mark> {
        let tests = self.tests(place);
        let owner = tests.owners();
        let failed = self.project(&place.root).verdicts.failed.range(place.test("")..);
        let mut marks: BTreeMap<(u32, &str), Mark> = BTreeMap::new();
        for (id, failed) in failed.take_while(|(id, _)| id.file == place.file) {
            let (name, line, lines) = match (owner(id), failed.fallback_line) {
                (Some(test), _) => (&test.name, test.name_line - 1, test.lines.start() - 1..=test.lines.end() - 1),
                (None, Some(line)) => (&id.name, line, line..=line),
                (None, None) => continue,
            };
            let mark = || Mark { test: place.test(name), line, lines, cases: Vec::new(), message: String::new() };
            let mark = marks.entry((line, name)).or_insert_with(mark);
            if mark.message.is_empty() {
                mark.message.clone_from(&failed.message);
            }
            mark.cases.push(id.clone());
        }
        marks.into_values().collect()
    }

    /// The tests, in any file, that failed on one of these lines.
    pub fn failed_on(&mut self, place: &Place, lines: &RangeInclusive<u32>) -> Vec<TestId> {
        let (Some(project), Some(document)) = (self.projects.get(&place.root), self.documents.get(&place.path()))
        else {
            return Vec::new();
        };
        let texts: BTreeSet<String> = lines.clone().map_while(|line| document.line(line)).collect();
        let is_here = |site: &Site| {
            let may_be = site.file == place.file && (lines.contains(&site.line) || texts.contains(&site.text));
            may_be && lines.contains(&site.line_in(document))
        };
        let here = project.verdicts.failed.iter().filter(|(_, failed)| failed.site.as_ref().is_some_and(is_here));
        let cases: BTreeSet<TestId> = here.map(|(id, _)| id.clone()).collect();
        let files: BTreeSet<&RelPath> = cases.iter().map(|case| &case.file).collect();
        let marks = files.into_iter().flat_map(|file| self.marks(&Place::new(&place.root, file)));
        marks.filter(|mark| mark.cases.iter().any(|case| cases.contains(case))).map(|mark| mark.test).collect()
    }

    pub fn failing_places(&self) -> Vec<Place> {
        let files = self.projects.iter().map(|(root, project)| (root, project.verdicts.failing_files()));
        files.flat_map(|(root, files)| files.into_iter().map(|file| Place::new(root, &file))).collect()
    }

    /// Sends the diagnostics that differ from what the client shows.
    pub fn publish_failures(&mut self) {
        let failing = self.failing_places();
        let mut now: HashMap<_, _> = failing.iter().map(|place| (place.path(), self.diagnostics(place))).collect();
        for (path, diagnostic) in self.offences() {
            now.entry(path).or_default().push(diagnostic);
        }
        now.retain(|_, diagnostics| !diagnostics.is_empty());
        let paths: BTreeSet<&PathBuf> = now.keys().chain(self.published.keys()).collect();
        for path in paths.into_iter().filter(|path| now.get(*path) != self.published.get(*path)) {
            let Some(uri) = self.spellings.spell(path) else { continue };
            let diagnostics = now.get(path).cloned().unwrap_or_default();
            self.peer.notify::<PublishDiagnostics>(PublishDiagnosticsParams::new(uri, diagnostics, None));
        }
        self.published = now;
    }

    /// A test that is no longer in its file is marked on the first line, also where the file itself has gone.
    fn offences(&mut self) -> Vec<(PathBuf, Diagnostic)> {
        let all = self
            .projects
            .iter()
            .flat_map(|(root, it)| it.offences.iter().take(MOST_OFFENCES).map(move |it| (root, it)));
        let all: Vec<_> = all.map(|(root, (file, finding))| (Place::new(root, file), finding.clone())).collect();
        let diagnostic = |(place, finding): (Place, verification::Finding)| {
            let line = self.tests(&place).owners()(&finding.test).map_or(0, |test| test.name_line - 1);
            let (columns, document) = (self.abilities.columns, self.documents.get(&place.path()));
            let (name, what) = (short_name(&finding.test), finding.kind.title().to_lowercase());
            let diagnostic = Diagnostic {
                range: document.map(|it| columns.line_range(&it.text, line)).unwrap_or_default(),
                severity: Some(DiagnosticSeverity::WARNING),
                source: Some("testmend".to_owned()),
                message: format!("{name} was {what}: {}", plain(&clip(&finding.reason, MESSAGE_BYTES))),
                data: Some(json!({"tests": [finding.test.to_string()]})),
                ..Diagnostic::default()
            };
            (place.path(), diagnostic)
        };
        all.into_iter().map(diagnostic).collect()
    }

    fn diagnostics(&mut self, place: &Place) -> Vec<Diagnostic> {
        let (marks, columns) = (self.marks(place), self.abilities.columns);
        let Some(document) = self.documents.get(&place.path()).filter(|it| it.text.len_bytes() > 0) else {
            return Vec::new();
        };
        let diagnostic = |mark: Mark| Diagnostic {
            range: columns.line_range(&document.text, mark.line),
            severity: Some(DiagnosticSeverity::ERROR),
            source: Some("testmend".to_owned()),
            message: mark.headline(),
            data: Some(json!({"tests": mark.cases.iter().map(TestId::to_string).collect::<Vec<_>>()})),
            ..Diagnostic::default()
        };
        marks.into_iter().map(diagnostic).collect()
    }
}
