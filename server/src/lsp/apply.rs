//! Applying a pending fix: merged onto the text as it is now, verified again if the project has changed, sent as one edit.
//!
//! An editor's `applied: true` proves nothing, since Neovim says so of an edit that it skipped. A fix counts as applied
//! when the open documents are seen to hold it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use engine::display::list;
use engine::{Buffers, Change, Patch, RelPath};
use tokio::time::timeout;
use tower_lsp::lsp_types::request::ApplyWorkspaceEdit;
use tower_lsp::lsp_types::*;

use super::edits;
use super::peer::SILENCE;
use super::state::{FixStage, Pending, Server, State};

/// Editors hold their `didChange` back for a moment.
const ECHO: Duration = Duration::from_secs(3);

/// How often a fix is verified while the user goes on typing.
const VERIFICATIONS: usize = 5;

/// An edit that is with the client.
struct Sent {
    /// The part of it that changes open documents, and their versions then.
    in_open: Patch,
    versions: Vec<Option<i32>>,
}

impl Server {
    pub fn apply(&self, run: Option<&str>) -> Result<String> {
        let mut state = self.state();
        let Pending { run, root, fix, stage, settled, .. } = state.pending(run)?;
        let (run, settled) = (run.clone(), settled.clone());
        if *stage == FixStage::Offered {
            state.merged(root, &fix.patch)?;
            state.update_pending(&run, |fix| fix.stage = FixStage::Verifying);
            let (server, run) = (self.clone(), run.clone());
            self.peer.spawn(async move {
                if let Some(Err(error)) = settled.run_until_cancelled(server.send_until_applied(&run)).await {
                    let mut state = server.state();
                    state.update_pending(&run, |fix| (fix.stage, fix.is_automatic) = (FixStage::Offered, false));
                    state.peer.show(MessageType::WARNING, &format!("Not applied: {error:#}"));
                    state.changed();
                }
            });
        }
        Ok(run)
    }

    async fn send_until_applied(&self, run: &str) -> Result<()> {
        let root = self.state().pending(Some(run))?.root.clone();
        for _ in 0..2 {
            let (claimed, sent) = self.verify_and_send(run).await?;
            let arrived = |state: &mut State| state.merged(&root, &sent.in_open).is_ok_and(|left| left.is_empty());
            if claimed && timeout(ECHO, self.until(arrived)).await.is_ok() {
                return self.state().conclude(run);
            }
            // With no word from the editor, the edit may yet have landed, and a second one would apply it twice.
            if claimed && self.state().versions(&root, &sent.in_open) == sent.versions {
                break;
            }
            self.state().update_pending(run, |fix| fix.stage = FixStage::Verifying);
        }
        bail!(
            "the editor did not take the edit. The fix is still pending: apply it again, or run `testmend apply {run}`"
        )
    }

    /// Returns whether the client says that it applied the edit.
    async fn verify_and_send(&self, run: &str) -> Result<(bool, Sent)> {
        for tries in 0..=VERIFICATIONS {
            let Some(buffers) = self.bring_up_to_date(run, tries > 0, true).await? else { continue };
            let ready = self.state().send_if_verified(run, &buffers)?;
            if let Some((answer, sent)) = ready {
                return Ok((timeout(SILENCE, answer).await.ok().context("the editor did not answer")?, sent));
            }
        }
        bail!("the project changed each time that it was verified. The fix is still pending: apply it when you pause")
    }
}

impl State {
    /// The comparison and the versions in the edit come from one hold of the lock, so no keystroke lies between them.
    fn send_if_verified(
        &mut self,
        run: &str,
        proved: &Buffers,
    ) -> Result<Option<(impl Future<Output = bool> + use<>, Sent)>> {
        let Pending { root, fix, name, .. } = self.pending(Some(run))?;
        if self.documents.buffers(root) != *proved || self.merged(root, &fix.patch)? != fix.patch {
            return Ok(None);
        }
        let edit = self.workspace_edit(root, &fix.patch).with_context(|| format!("run `testmend apply {run}`"))?;
        let mut in_open = Patch::default();
        for (file, Change { before, after }) in fix.patch.iter() {
            if after.is_some() && self.documents.opened(&file.under(root)).is_some() {
                in_open.set(file.clone(), before.clone(), after.clone());
            }
        }
        let sent = Sent { versions: self.versions(root, &in_open), in_open };
        let params = ApplyWorkspaceEditParams { label: Some(format!("Fix {name}")), edit };
        let answer = self.peer.request::<ApplyWorkspaceEdit>(params);
        self.update_pending(run, |fix| fix.stage = FixStage::Sent);
        Ok(Some((async { answer.await.is_ok_and(|answer| answer.applied) }, sent)))
    }

    fn versions(&self, root: &Path, patch: &Patch) -> Vec<Option<i32>> {
        patch.paths().map(|file| self.documents.opened(&file.under(root))?.version).collect()
    }

    /// Open documents come first, because Neovim checks the version of the first alone. Deletions cannot be undone
    /// there, and come last.
    fn workspace_edit(&self, root: &Path, patch: &Patch) -> Result<WorkspaceEdit> {
        let mut changes: Vec<(&RelPath, &Change)> = patch.iter().collect();
        let is_closed = |file: &RelPath| self.documents.opened(&file.under(root)).is_none();
        changes.sort_by_key(|(file, change)| (change.after.is_none(), change.before.is_none(), is_closed(file)));
        let mut operations = Vec::new();
        for (file, change) in changes {
            let path = file.under(root);
            let uri = self.spellings.spell(&path).with_context(|| format!("{file} has no URI"))?;
            let Some(content) = &change.after else {
                operations.push(DocumentChangeOperation::Op(ResourceOp::Delete(DeleteFile { uri, options: None })));
                continue;
            };
            ensure!(content.text().is_some(), "an editor cannot change the binary file {file}");
            let was_executable = change.before.as_ref().is_some_and(|before| before.executable);
            ensure!(content.executable == was_executable, "an editor cannot change the mode of {file}");
            if change.before.is_none() {
                let create = CreateFile { uri: uri.clone(), options: None, annotation_id: None };
                operations.push(DocumentChangeOperation::Op(ResourceOp::Create(create)));
            }
            let (open, [before, after]) = (self.documents.opened(&path), self.texts(&path, change));
            // An editor that reads the file in another encoding agrees with us on lines, but not on columns.
            let to_edits =
                if open.is_none_or(|open| open.text == before) { edits::minimal } else { edits::whole_lines };
            let version = open.and_then(|open| open.version);
            operations.push(DocumentChangeOperation::Edit(TextDocumentEdit {
                text_document: OptionalVersionedTextDocumentIdentifier { uri, version },
                edits: to_edits(&before, &after, self.abilities.columns).into_iter().map(OneOf::Left).collect(),
            }));
        }
        Ok(WorkspaceEdit { document_changes: Some(DocumentChanges::Operations(operations)), ..Default::default() })
    }

    fn conclude(&mut self, run: &str) -> Result<()> {
        let patch = &self.pending(Some(run))?.fix.patch;
        let unsaved = list(patch.iter().filter(|(_, change)| change.after.is_some()).map(|(file, _)| file), 5);
        self.count_as_applied(run, true);
        if !self.abilities.preview && !unsaved.is_empty() {
            self.peer.show(MessageType::INFO, &format!("Applied the fix. Save {unsaved} to keep it."));
        }
        Ok(())
    }
}
