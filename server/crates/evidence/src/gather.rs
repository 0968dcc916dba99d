//! Puts the evidence for one case together.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

use base::{Failure, Hunk, Patch, RelPath, RunReport, TestId};
use testbed::{Case, Clues, Selection};

use crate::changes::{Change, Changes, Checkpoint, Since, covered_files};
use crate::copies::{self, Copied};
use crate::coverage_cache::CoverageCache;
use crate::excerpt::Piece;
use crate::leftovers::{self, Leftover};
use crate::sources::Sources;
use crate::spectrum::{Ran, Spectrum, touches};
use crate::subject::Subject;
use crate::{rank, survey};

/// The most single tests that are put first in a regression check. Their files follow.
const MOST_RELATED: usize = 200;
const MOST_NEARBY: usize = 40;

/// A function, or data that one reads.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub file: RelPath,
    pub name: String,
    pub lines: RangeInclusive<u32>,
    /// 1 for the likeliest.
    pub score: f32,
    /// The lines that a failing test ran, each with a score from 0 to 1. Empty without coverage.
    pub ran: Vec<(u32, f32)>,
}

pub struct Evidence {
    /// The run that gave the coverage, as a start for the baseline. It is `Complete` only if it was the whole suite.
    pub survey: Option<RunReport>,
    pub(crate) subject: Subject,
    pub(crate) support: Vec<Piece>,
    pub(crate) pieces: Vec<Piece>,
    /// Likeliest first, and never test code.
    pub suspects: Vec<Suspect>,
    pub(crate) ran: Ran,
    pub(crate) changes: Changes,
    pub(crate) leftovers: Vec<Leftover>,
    pub(crate) copies: Vec<Copied>,
    /// Other tests that fail in the targets' files, under their names or with their error.
    pub(crate) siblings: Vec<(TestId, Failure)>,
    /// The files that had a part in the failure.
    pub(crate) relevant: BTreeSet<RelPath>,
    related_files: Vec<RelPath>,
    /// Some files of the project, for when there is no suspect to show.
    pub(crate) nearby: Vec<RelPath>,
    home: RelPath,
    cache: CoverageCache,
}

fn read<'a>(case: &Case<'a>) -> (Sources<'a>, Subject) {
    let (shadow, base, launcher) = (case.testbed.shadow(), case.base, &*case.testbed.launcher);
    let read = Box::new(move |file: &RelPath| shadow.text_with(base, file).filter(|_| !launcher.withholds(file)));
    let mut sources = Sources::new(case.suite.clone(), shadow.files(), read);
    let mut subject = Subject::new(case.failures(), &mut sources);
    let mut unloaded = case.report.failures().filter(|(id, _)| id.is_scope());
    subject.does_not_load = unloaded.any(|(id, _)| case.failing.iter().any(|test| id.covers(test)));
    (sources, subject)
}

/// The whole suite, or of a large one the most related files that can be collected in a few seconds.
pub fn worth_collecting(case: &Case<'_>) -> Selection {
    let (sources, subject) = read(case);
    let related = survey::related_files(&sources, case.failing, &subject.names, &CoverageCache::default());
    survey::Plan::for_search(&related, &sources)
        .selection(case.failing.iter().map(|id| TestId::all_in(id.file.clone())))
}

/// `data` is the project's own folder for what is kept between runs. A `known` survey saves the run for one.
pub async fn gather(case: &Case<'_>, data: &Path, known: Option<RunReport>) -> Evidence {
    let shadow = case.testbed.shadow();
    let (mut sources, subject) = read(case);
    let mut cache = CoverageCache::load(data, &sources);
    let related_files = survey::related_files(&sources, case.failing, &subject.names, &cache);

    let plan = survey::Plan::new(&related_files, case.failing, &sources, &cache);
    let surveying = async {
        match known {
            Some(suite) => survey::Survey { targets: None, suite: Some(suite) },
            None => survey::run(case, plan).await,
        }
    };
    let (survey, mut checkpoint) = tokio::join!(surveying, Checkpoint::saved(shadow));
    let reports: Vec<&RunReport> =
        [Some(case.report), survey.targets.as_ref(), survey.suite.as_ref()].into_iter().flatten().collect();
    let spectrum = Spectrum::new(case.failing, &reports, &cache);
    let ran = spectrum.lines();
    let framed = subject.frames().flatten().map(|frame| &frame.file);
    let relevant: BTreeSet<RelPath> =
        ran.keys().chain(framed).chain(case.failing.iter().map(|id| &id.file)).cloned().collect();

    let used = reports.iter().flat_map(|report| covered_files(report)).chain(relevant.iter().cloned()).collect();
    checkpoint.add_unsaved(shadow, &used);
    let changes = match case.failing.first() {
        Some(test) => checkpoint.changes(shadow, test, &relevant, data).await,
        None => Changes::default(),
    };
    changes.files.iter().for_each(|change| case.testbed.launcher.secrets.learn_removed(&change.before, &change.after));
    let signs = rank::Signs { subject: &subject, spectrum: &spectrum, ran: &ran, changes: &changes };
    let pieces = rank::suspects(&signs, &mut sources);
    let (leftovers, siblings) = (leftovers::find(&changes, &subject, &ran, &sources), subject.siblings(&reports));
    let copies = pieces.first().map(|likeliest| copies::find(likeliest, &sources)).unwrap_or_default();
    let support = subject.support(&ran, &mut sources);
    if let Some(report) = survey.suite.as_ref().filter(|_| case.base.is_empty()) {
        let secrets = &case.testbed.launcher.secrets;
        cache.learn(report, &sources, data, secrets);
        checkpoint.store(report, data, secrets);
    }

    let suspect = |piece: &Piece| Suspect {
        file: piece.file.clone(),
        name: piece.item.full_name(),
        lines: piece.item.lines.clone(),
        score: piece.score,
        ran: piece.ran(&ran).collect(),
    };
    Evidence {
        survey: survey.into_report(),
        nearby: if pieces.is_empty() { outermost(shadow.files(), &case.suite.home) } else { Vec::new() },
        suspects: pieces.iter().map(suspect).collect(),
        subject,
        support,
        pieces,
        ran,
        changes,
        leftovers,
        copies,
        siblings,
        relevant,
        related_files,
        home: case.suite.home.clone(),
        cache,
    }
}

fn outermost(files: &[RelPath], home: &RelPath) -> Vec<RelPath> {
    let mut files: Vec<&RelPath> =
        files.iter().filter(|file| file.is_within(home) && !file.as_str().starts_with('.')).collect();
    files.sort_by_key(|file| file.as_str().matches('/').count());
    files.into_iter().take(MOST_NEARBY).cloned().collect()
}

impl Evidence {
    /// The user's own edits since the test last passed, or else since the last commit.
    pub fn changes(&self) -> &[Change] {
        if self.changes.since == Since::CommitBefore { &[] } else { &self.changes.files }
    }

    pub fn clues(&self, case: &Case<'_>) -> Clues<'_> {
        let mut clues = Clues { survey: self.survey.as_ref(), ..Clues::default() };
        for suspect in &self.suspects {
            let ran = suspect.ran.iter().map(|(line, _)| *line);
            let lines: Vec<u32> = if suspect.ran.is_empty() { suspect.lines.clone().collect() } else { ran.collect() };
            match clues.code.iter_mut().find(|(file, _)| *file == suspect.file) {
                Some((_, known)) => known.extend(lines),
                None => clues.code.push((suspect.file.clone(), lines)),
            }
        }
        for change in self.changes() {
            let now = case.testbed.shadow().read_with(case.base, &change.file);
            let then = now.as_ref().and_then(|now| now.with_text(&change.before).ok());
            clues.earlier.set(change.file.clone(), now, then);
        }
        clues
    }

    /// The tests most likely to break: those known to enter a function that `patch` changes, then the files with a
    /// test that runs a changed file, then the files most like the failing test's.
    pub fn related(&self, patch: &Patch) -> Vec<TestId> {
        let changed = |hunk: Hunk| {
            let (first, last) = (hunk.old.start as u32 + 1, (hunk.old.end as u32).max(hunk.old.start as u32 + 1));
            let holder = self.suspects.iter().find(|found| found.file == hunk.path && found.lines.contains(&first));
            let lines = holder.map_or(first..=last, |found| *found.lines.start()..=last.max(*found.lines.end()));
            (hunk.path, lines)
        };
        let changed: Vec<_> = patch.hunks().into_iter().map(changed).collect();
        let known = || self.cache.tests().filter(|(id, _)| id.file.is_within(&self.home));
        let entering = known().filter(|(_, ran)| changed.iter().any(|(file, lines)| touches(ran, file, lines)));
        let using = known().filter(|(_, ran)| patch.paths().any(|file| ran.contains_key(file))).map(|(id, _)| &id.file);
        let mut seen = BTreeSet::new();
        let files = using.chain(&self.related_files).filter(|file| seen.insert(*file)).take(MOST_RELATED);
        entering.take(MOST_RELATED).map(|(id, _)| id.clone()).chain(files.cloned().map(TestId::all_in)).collect()
    }
}
