//! Keeps what is shown of each fix in step with the text. While typing overlaps a fix it is hidden, and an undo brings
//! it back. A fix is also seen to be typed in by hand, or to be undone with the editor's own command.

use std::sync::Arc;

use anyhow::Result;
use engine::display::plain;
use engine::{Conflict, Fix, Fixes, Goal, Patch, TestId, blocking};
use tower_lsp::lsp_types::MessageType;

use super::extensions::{Diff, Preview, PreviewFile, PreviewFix, TestPlace};
use super::state::{Choice, FixStage, Place, Server, State, short_names};
use super::texts::Texts;

/// The waiting fixes of one run, merged onto the text.
struct Merged {
    /// Those that are in front. One with no files is in the text already.
    each: Vec<(usize, Result<Vec<PreviewFile>, Conflict>)>,
    /// Those that can be drawn, as one.
    sum: Option<(Fix, Vec<PreviewFile>)>,
}

impl Server {
    pub async fn follow_fixes(&self) {
        let _one_at_a_time = self.following.lock().await;
        self.notice_undone().await;
        let runs: Vec<String> = self.state().pending.iter().map(|pending| pending.run.clone()).collect();
        for run in runs {
            // The run's fixes may have been settled meanwhile.
            self.follow_run(&run).await.ok();
        }
        self.state().forget_settled();
    }

    async fn follow_run(&self, run: &str) -> Result<()> {
        let (texts, fixes, shown, stages) = {
            let state = self.state();
            let pending = state.pending(run)?;
            let shown = if pending.is_automatic { Vec::new() } else { state.in_front(pending) };
            if pending.stages.contains(&FixStage::Sent) || (shown.is_empty() && pending.preview.fixes.is_empty()) {
                return Ok(());
            }
            (state.texts(&pending.root), pending.fixes.clone(), pending.choice(shown), pending.stages.clone())
        };
        let (server, generation, choice) = (self.clone(), texts.generation, shown.clone());
        let merged = blocking(move || {
            for test in choice.numbers.iter().filter_map(|number| fixes.each[number - 1].tests.first()) {
                server.load(&Place::new(&choice.root, &test.file));
            }
            merge(&texts, &fixes, &choice.numbers)
        });
        let (merged, mut state) = (merged.await?, self.state());
        // Whatever has changed these has also asked for another look.
        if state.pending(run)?.stages == stages {
            let is_current = state.documents.generation == generation;
            state.show(&shown, merged, is_current)?;
        }
        Ok(())
    }

    async fn notice_undone(&self) {
        let applied: Vec<(Choice, Arc<Patch>, Texts)> = {
            let state = self.state();
            state.applied.iter().map(|it| (it.choice.clone(), it.patch.clone(), state.texts(&it.choice.root))).collect()
        };
        for (choice, patch, texts) in applied {
            let look = blocking(move || (texts.hold(&patch), texts.hold(&patch.reversed()), texts.generation));
            let Ok((is_held, is_gone, generation)) = look.await else { continue };
            let mut state = self.state();
            let is_current = state.documents.generation == generation;
            let Some(applied) = state.applied.iter_mut().find(|applied| applied.choice == choice) else { continue };
            applied.was_seen |= is_held;
            if is_gone && !is_held && applied.was_seen && is_current {
                state.count_as_undone(&choice);
            }
        }
    }

    pub async fn diff(&self, choice: &Choice) -> Result<Diff> {
        let (texts, fixes) = {
            let state = self.state();
            (state.texts(&choice.root), state.pending(&choice.run)?.fixes.clone())
        };
        let Choice { run, numbers, .. } = choice.clone();
        let diff = move || {
            let patch = texts.merged(&fixes.chosen(&numbers)?.patch)?;
            Ok(Diff { run, diff: patch.diff(), files: texts.side_by_side(&patch) })
        };
        blocking(diff).await?
    }
}

fn merge(texts: &Texts, fixes: &Fixes, numbers: &[usize]) -> Merged {
    let drawn = |fix: &Fix| texts.merged(&fix.patch).map(|merged| texts.drawn(&merged));
    let each: Vec<_> = numbers.iter().map(|number| (*number, drawn(&fixes.each[number - 1]))).collect();
    let can_be_drawn = each.iter().filter(|(_, files)| files.as_ref().is_ok_and(|files| !files.is_empty()));
    let sum = fixes.chosen(&can_be_drawn.map(|(number, _)| *number).collect::<Vec<_>>()).ok();
    Merged { each, sum: sum.and_then(|sum| drawn(&sum).ok().map(|files| (sum, files))) }
}

impl State {
    fn show(&mut self, shown: &Choice, merged: Merged, is_current: bool) -> Result<()> {
        let (run, fixes) = (&shown.run, self.pending(&shown.run)?.fixes.clone());
        let mut preview = Preview { run: run.clone(), ..Preview::default() };
        for (number, files) in merged.each {
            let (fix, choice) = (&fixes.each[number - 1], Choice { numbers: vec![number], ..shown.clone() });
            match files {
                Ok(files) if !files.is_empty() => preview.fixes.push(PreviewFix {
                    number,
                    total: fixes.each.len(),
                    name: short_names(&fix.tests),
                    cause: plain(&fix.cause),
                    proof: proof_of(fix),
                    warnings: fix.warnings.iter().map(|warning| plain(warning)).collect(),
                    files,
                    test: fix
                        .tests
                        .first()
                        .and_then(|test| self.test_place(&Place::new(&shown.root, &test.file), test)),
                    has_other: !self.alternatives(&choice).is_empty(),
                    is_accepted: self.abilities.accepted && self.pending(run)?.are_at(&[number], FixStage::Verifying),
                }),
                Ok(_) if is_current => self.count_as_applied(&choice, fix.patch.clone(), None),
                Ok(_) => {}
                Err(Conflict { path, line }) => {
                    if self.pending_mut(run).is_some_and(|pending| pending.told_of_overlap.insert(number)) {
                        let text =
                            format!("Your change at {path}:{line} overlaps the fix; undo it to get the fix back.");
                        self.peer.show(MessageType::WARNING, &text);
                    }
                }
            }
        }
        if let Some((sum, files)) = merged.sum {
            (preview.summary, preview.proof, preview.files) = (plain(&sum.cause), proof_of(&sum), files);
            preview.warnings = sum.warnings.iter().map(|warning| plain(warning)).collect();
            preview.tests = sum.tests.iter().map(TestId::to_string).collect();
        }
        if self.pending(run)?.preview != preview && self.abilities.preview {
            self.peer.notify::<Preview>(preview.clone());
        }
        self.pending_mut(run).into_iter().for_each(|pending| pending.preview = preview.clone());
        Ok(())
    }

    fn test_place(&mut self, place: &Place, test: &TestId) -> Option<TestPlace> {
        let line = self.tests(place).owners()(test).map_or(0, |test| test.name_line - 1);
        Some(TestPlace { uri: self.spellings.spell(&place.path())?, line })
    }
}

fn proof_of(fix: &Fix) -> String {
    let lead = if fix.goal == Goal::UpdateTest { "Test updated to match the code, which is unchanged. " } else { "" };
    plain(&format!("{lead}{}", fix.proof))
}
