//! A verified fix between the end of its run and the user's decision: the question, the preview and the diff.
//!
//! The fix is held as it was verified. What is shown is merged anew onto what the files hold at that moment.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use engine::config::ApplyMode;
use engine::display::{list, one_line, plain};
use engine::{Change, Conflict, Content, Fix, Patch, RelPath, Report, TestId, Verdict, history, read_current};
use tokio_util::sync::CancellationToken;
use tower_lsp::lsp_types::MessageType;

use super::edits;
use super::extensions::{ChangeKind, Diff, DiffFile, Preview, PreviewFile};
use super::state::{FixStage, Pending, Proving, Server, State, short_name};

const SHOW_DIFF: &str = "Show diff";
const APPLY: &str = "Apply";
const TRY_ANOTHER: &str = "Try another";
const DISCARD: &str = "Discard";

impl State {
    pub fn hold(&mut self, root: &Path, fix: Fix, report: &Report) {
        let same_tests = |old: &&Pending| old.root == root && fix.tests.iter().any(|test| old.mends(test));
        for replaced in self.pending.iter().filter(same_tests).map(|old| old.run.clone()).collect::<Vec<_>>() {
            self.release(&replaced);
        }
        let preview = Preview {
            run: report.run.clone(),
            summary: plain(&fix.cause),
            proof: plain(&report.summary),
            warnings: report.warnings.iter().map(|warning| plain(warning)).collect(),
            tests: fix.tests.iter().map(TestId::to_string).collect(),
            files: Vec::new(),
        };
        let is_automatic = self.settings(root).apply == ApplyMode::Auto && report.warnings.is_empty();
        self.pending.push(Pending {
            run: report.run.clone(),
            root: root.to_owned(),
            name: list(fix.tests.iter().map(short_name), 2),
            fix,
            stage: FixStage::Offered,
            settled: CancellationToken::new(),
            proving: Proving::default(),
            preview,
            told_of_overlap: false,
            is_automatic,
        });
    }

    pub fn is_pending(&self, run: &str) -> bool {
        self.pending(Some(run)).is_ok()
    }

    /// No run means the latest.
    pub fn pending(&self, run: Option<&str>) -> Result<&Pending> {
        self.pending.iter().rfind(|fix| run.is_none_or(|run| fix.run == run)).with_context(|| match run {
            Some(run) => format!("No fix is pending for run `{}`; run the fix again", one_line(run, 80)),
            None => "No fix is pending; choose \"Fix failing test\" on a test".to_owned(),
        })
    }

    pub fn update_pending(&mut self, run: &str, update: impl FnOnce(&mut Pending)) {
        self.pending.iter_mut().find(|fix| fix.run == run).map(update);
    }

    pub fn discard(&mut self, run: Option<&str>) -> Result<String> {
        let run = self.pending(run)?.run.clone();
        if let Some(discarded) = self.release(&run) {
            self.mark_in_history(&discarded, history::FixStatus::Discarded);
        }
        Ok(run)
    }

    /// A fix that reached the files in another way was not proved for them, so its tests are only no longer known to fail.
    pub fn count_as_applied(&mut self, run: &str, is_proved: bool) {
        let Some(applied) = self.release(run) else { return };
        self.mark_in_history(&applied, history::FixStatus::Applied);
        self.project(&applied.root).outdated.retain(|test| !applied.mends(test));
        for test in applied.fix.tests.iter().filter(|_| !is_proved) {
            self.project(&applied.root).verdicts.forget(test, SystemTime::now());
        }
        let passed = applied.fix.tests.into_iter().filter(|_| is_proved);
        self.record(&applied.root, &passed.map(|test| (test, Verdict::Passed)).collect());
    }

    fn release(&mut self, run: &str) -> Option<Pending> {
        let released = self.pending.extract_if(.., |fix| fix.run == run).next()?;
        released.settled.cancel();
        if self.abilities.preview && !released.preview.files.is_empty() {
            self.peer.notify::<Preview>(Preview { files: Vec::new(), ..released.preview.clone() });
        }
        Some(released)
    }

    /// What is left to change, on the files as they are now.
    pub fn merged(&self, root: &Path, patch: &Patch) -> Result<Patch, Conflict> {
        let buffer = |file: &RelPath| Some((file.clone(), self.documents.opened(&file.under(root))?.text.to_string()));
        let buffers = patch.paths().filter_map(buffer).collect();
        patch.rebase(|file| read_current(root, &buffers, file))
    }

    /// The text before and after a change. A client that leaves the byte order mark in its text counts it as a column.
    pub fn texts(&self, path: &Path, change: &Change) -> [String; 2] {
        let is_marked = self.documents.opened(path).is_some_and(|open| open.text.get_char(0) == Some('\u{feff}'));
        change.texts().map(|text| if is_marked { format!("\u{feff}{text}") } else { text })
    }

    /// Moves each preview with the text. While typing overlaps a fix, the fix is hidden; an undo brings it back.
    pub fn follow_pending(&mut self) {
        let followed = self.pending.iter().filter(|fix| fix.stage != FixStage::Sent && !fix.is_automatic);
        let merged: Vec<_> = followed.map(|fix| (fix.run.clone(), self.merged(&fix.root, &fix.fix.patch))).collect();
        for (run, merged) in merged {
            let Ok(Pending { root, told_of_overlap, .. }) = self.pending(Some(&run)) else { continue };
            let files = match merged {
                Ok(patch) if patch.is_empty() => {
                    self.count_as_applied(&run, false);
                    continue;
                }
                Ok(patch) => patch.iter().filter_map(|(file, change)| self.drawn(&file.under(root), change)).collect(),
                Err(overlap) => {
                    if !told_of_overlap {
                        self.peer.show(MessageType::WARNING, &format!("{overlap}, or undo that change."));
                        self.update_pending(&run, |fix| fix.told_of_overlap = true);
                    }
                    Vec::new()
                }
            };
            let peer = self.abilities.preview.then(|| self.peer.clone());
            self.update_pending(&run, |fix| {
                if fix.preview.files != files {
                    fix.preview.files = files;
                    peer.inspect(|peer| peer.notify::<Preview>(fix.preview.clone()));
                }
            });
        }
    }

    pub fn drawn(&self, path: &Path, change: &Change) -> Option<PreviewFile> {
        let [before, after] = self.texts(path, change);
        Some(PreviewFile {
            uri: self.spellings.spell(path)?,
            version: self.documents.opened(path).and_then(|document| document.version),
            kind: ChangeKind::of(change),
            edits: edits::whole_lines(&before, &after, self.abilities.columns),
        })
    }

    pub fn diff(&self, run: Option<&str>) -> Result<Diff> {
        let Pending { run, root, fix, .. } = self.pending(run)?;
        let patch = self.merged(root, &fix.patch)?;
        let file = |(file, change): (&RelPath, &Change)| {
            let [before, after] = [&change.before, &change.after].map(|side| side.as_ref().and_then(Content::text));
            Some(DiffFile { uri: self.spellings.spell(&file.under(root))?, before, after })
        };
        Ok(Diff { run: run.clone(), diff: patch.diff(), files: patch.iter().filter_map(file).collect() })
    }
}

impl ChangeKind {
    fn of(change: &Change) -> Self {
        match (&change.before, &change.after) {
            (None, _) => Self::Create,
            (_, None) => Self::Delete,
            _ => Self::Change,
        }
    }
}

impl Server {
    /// Puts a new fix to the user, in the way that the client and the settings ask for.
    pub async fn offer(self, run: String, advice: String) {
        let (question, settled, is_automatic) = {
            let state = self.state();
            let Ok(fix) = state.pending(Some(&run)) else { return };
            if !fix.is_automatic && (state.abilities.preview || fix.told_of_overlap) {
                return;
            }
            (fix.question(&advice), fix.settled.clone(), fix.is_automatic)
        };
        let decided = match is_automatic {
            true => self.apply(Some(&run)).map(drop),
            false => settled.run_until_cancelled(self.ask_about(&run, &question)).await.unwrap_or(Ok(())),
        };
        if let Err(error) = decided {
            // What cannot be applied at once is shown, like any other fix.
            self.state().update_pending(&run, |fix| (fix.is_automatic, fix.told_of_overlap) = (false, true));
            self.peer.show(MessageType::WARNING, &format!("{error:#}"));
        }
    }

    async fn ask_about(&self, run: &str, question: &str) -> Result<()> {
        let mut asked = question.to_owned();
        loop {
            let Ok(chosen) = self.peer.ask(MessageType::INFO, &asked, &[SHOW_DIFF, APPLY, TRY_ANOTHER, DISCARD]).await
            else {
                // The instruction comes first, because such an editor may show only one line.
                self.peer.show(MessageType::INFO, &format!("Choose \"Apply fix\" from the code actions. {question}"));
                return Ok(());
            };
            return match chosen.as_deref() {
                Some(SHOW_DIFF) => {
                    let path = self.state().store_diff(run)?;
                    if !self.open(&path, false).await {
                        asked = format!("{question} The diff is in {}", path.display());
                    }
                    continue;
                }
                Some(APPLY) => self.apply(Some(run)).map(drop),
                Some(TRY_ANOTHER) => self.retry(Some(run), None).map(drop),
                Some(DISCARD) => self.state().discard(Some(run)).map(drop),
                _ => Ok(()),
            };
        }
    }
}
