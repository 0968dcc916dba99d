//! The open documents at one moment. Fixes are merged onto this copy, which reads files and so is done without the lock.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use engine::{Buffers, Change, Conflict, Content, Patch, RelPath, read_current};
use ropey::Rope;
use tower_lsp::lsp_types::*;

use super::capabilities::Abilities;
use super::documents::Documents;
use super::edits;
use super::extensions::{ChangeKind, DiffFile, PreviewFile};
use super::uri::Spellings;

#[derive(Clone)]
pub struct Texts {
    root: PathBuf,
    open: HashMap<RelPath, (Rope, Option<i32>)>,
    spellings: Arc<Spellings>,
    abilities: Abilities,
    pub generation: u64,
}

impl Texts {
    pub fn of(root: &Path, documents: &Documents, spellings: Arc<Spellings>, abilities: Abilities) -> Self {
        let in_root = documents
            .opened()
            .filter_map(|(path, document)| Some((RelPath::of(root, path)?, (document.text.clone(), document.version))));
        Self { root: root.to_owned(), open: in_root.collect(), spellings, abilities, generation: documents.generation }
    }

    pub fn buffers(&self) -> Buffers {
        self.open.iter().map(|(file, (text, _))| (file.clone(), text.to_string())).collect()
    }

    pub fn is_open(&self, file: &RelPath) -> bool {
        self.open.contains_key(file)
    }

    pub fn version(&self, file: &RelPath) -> Option<i32> {
        self.open.get(file)?.1
    }

    pub fn content(&self, file: &RelPath) -> Option<Content> {
        let buffer = self.open.get(file).map(|(text, _)| (file.clone(), text.to_string()));
        read_current(&self.root, &Buffers::from_iter(buffer), file)
    }

    /// What is left to change.
    pub fn merged(&self, patch: &Patch) -> Result<Patch, Conflict> {
        patch.rebase(|file| self.content(file))
    }

    pub fn hold(&self, patch: &Patch) -> bool {
        self.merged(patch).is_ok_and(|left| left.is_empty())
    }

    pub fn drawn(&self, merged: &Patch) -> Vec<PreviewFile> {
        let file = |(file, change): (&RelPath, &Change)| {
            let [before, after] = self.sides(file, change);
            let kind = match (&change.before, &change.after) {
                (None, _) => ChangeKind::Create,
                (_, None) => ChangeKind::Delete,
                _ => ChangeKind::Change,
            };
            let edits = edits::whole_lines(&before, &after, self.abilities.columns);
            Some(PreviewFile { uri: self.uri(file)?, version: self.version(file), kind, edits })
        };
        merged.iter().filter_map(file).collect()
    }

    pub fn side_by_side(&self, merged: &Patch) -> Vec<DiffFile> {
        let file = |(file, change): (&RelPath, &Change)| {
            let [before, after] = [&change.before, &change.after].map(|side| side.as_ref().and_then(Content::text));
            Some(DiffFile { uri: self.uri(file)?, before, after })
        };
        merged.iter().filter_map(file).collect()
    }

    /// In a form that the client has announced. Open documents come first, because Neovim checks the version of the
    /// first alone. Deletions cannot be undone there, and come last.
    pub fn workspace_edit(&self, merged: &Patch) -> Result<WorkspaceEdit> {
        let Abilities { apply_edit, document_changes, creates_files, deletes_files, columns, .. } = self.abilities;
        ensure!(apply_edit, "this editor takes no edits from a server");
        let mut changes: Vec<(&RelPath, &Change)> = merged.iter().collect();
        changes.sort_by_key(|(file, change)| (change.after.is_none(), change.before.is_none(), !self.is_open(file)));
        let (mut operations, mut by_uri) = (Vec::new(), HashMap::new());
        for (file, change) in changes {
            let uri = self.uri(file).with_context(|| format!("{file} has no URI"))?;
            let Some(content) = &change.after else {
                ensure!(deletes_files, "this editor cannot delete {file}");
                operations.push(DocumentChangeOperation::Op(ResourceOp::Delete(DeleteFile { uri, options: None })));
                continue;
            };
            ensure!(content.text().is_some(), "an editor cannot change the binary file {file}");
            let was_executable = change.before.as_ref().is_some_and(|before| before.executable);
            ensure!(content.executable == was_executable, "an editor cannot change the mode of {file}");
            if change.before.is_none() {
                ensure!(creates_files, "this editor cannot create {file}");
                let create = CreateFile { uri: uri.clone(), options: None, annotation_id: None };
                operations.push(DocumentChangeOperation::Op(ResourceOp::Create(create)));
            }
            let [before, after] = self.sides(file, change);
            // An editor that reads the file in another encoding agrees with us on lines, but not on columns.
            let agrees = self.open.get(file).is_none_or(|(text, _)| *text == before);
            let edits = if agrees { edits::minimal } else { edits::whole_lines }(&before, &after, columns);
            by_uri.insert(uri.clone(), edits.clone());
            operations.push(DocumentChangeOperation::Edit(TextDocumentEdit {
                text_document: OptionalVersionedTextDocumentIdentifier { uri, version: self.version(file) },
                edits: edits.into_iter().map(OneOf::Left).collect(),
            }));
        }
        Ok(match document_changes {
            true => {
                WorkspaceEdit { document_changes: Some(DocumentChanges::Operations(operations)), ..Default::default() }
            }
            false => WorkspaceEdit::new(by_uri),
        })
    }

    fn uri(&self, file: &RelPath) -> Option<Url> {
        self.spellings.spell(&file.under(&self.root))
    }

    /// The text before and after a change. A client that leaves the byte order mark in its text counts it as a column.
    fn sides(&self, file: &RelPath, change: &Change) -> [String; 2] {
        let is_marked = self.open.get(file).is_some_and(|(text, _)| text.get_char(0) == Some('\u{feff}'));
        change.texts().map(|text| if is_marked { format!("\u{feff}{text}") } else { text })
    }
}
