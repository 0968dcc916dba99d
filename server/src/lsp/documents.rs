//! The text of a file as the editor has it, or else as the disk has it, and the tests in that text.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine::{Buffers, Discovered, Language, RelPath, Stamp, Suite, read_disk};
use ropey::Rope;
use tower_lsp::lsp_types::TextDocumentContentChangeEvent;
use tree_sitter::{InputEdit, Point, Tree};

use super::position::Columns;

#[derive(Default)]
pub struct Document {
    pub text: Rope,
    /// None for a file that is not open.
    pub version: Option<i32>,
    /// Kept in step with the text, so that a keystroke costs a small parse.
    tree: Option<Tree>,
    tests: Option<Arc<[Discovered]>>,
}

impl Document {
    pub fn change(&mut self, change: &TextDocumentContentChangeEvent, columns: Columns) {
        self.tests = None;
        let Some(range) = change.range else {
            (self.text, self.tree) = (Rope::from_str(&change.text), None);
            return;
        };
        let start_byte = columns.offset(&self.text, range.start);
        let old_end_byte = columns.offset(&self.text, range.end).max(start_byte);
        let (start_position, old_end_position) = (self.point(start_byte), self.point(old_end_byte));
        let start = self.text.byte_to_char(start_byte);
        self.text.remove(start..self.text.byte_to_char(old_end_byte));
        self.text.insert(start, &change.text);
        let new_end_byte = start_byte + change.text.len();
        let new_end_position = self.point(new_end_byte);
        if let Some(tree) = &mut self.tree {
            tree.edit(&InputEdit {
                start_byte,
                old_end_byte,
                new_end_byte,
                start_position,
                old_end_position,
                new_end_position,
            });
        }
    }

    fn point(&self, byte: usize) -> Point {
        let row = self.text.byte_to_line(byte);
        Point::new(row, byte - self.text.line_to_byte(row))
    }

    /// `suite` is asked only when the text has changed.
    pub fn tests(&mut self, file: &RelPath, suite: impl FnOnce() -> Option<Suite>) -> Arc<[Discovered]> {
        let discover = || {
            let mut parser = Language::of(file.as_str()).filter(|_| Suite::may_hold_tests(file))?.parser()?;
            let (framework, source) = (suite()?.framework, self.text.to_string());
            let tree = parser.parse(&source, self.tree.as_ref())?;
            let tests = framework.discover(file, &source, &tree);
            // Freeing a large tree takes a good part of the time that parsing it did, and the answer need not wait.
            let old = std::mem::replace(&mut self.tree, self.version.map(|_| tree));
            tokio::task::spawn_blocking(|| drop(old));
            Some(tests)
        };
        self.tests.get_or_insert_with(|| discover().unwrap_or_default().into()).clone()
    }

    /// A line, counted from 0, without the space around it.
    pub fn line(&self, line: u32) -> Option<String> {
        Some(self.text.get_line(line as usize)?.to_string().trim().to_owned())
    }
}

#[derive(Default)]
pub struct Documents {
    open: HashMap<PathBuf, Document>,
    closed: HashMap<PathBuf, (Stamp, Document)>,
}

impl Documents {
    pub fn open(&mut self, path: PathBuf, text: &str, version: i32) {
        self.open.insert(path, Document { text: Rope::from_str(text), version: Some(version), ..Document::default() });
    }

    pub fn close(&mut self, path: &Path) {
        self.open.remove(path);
    }

    pub fn opened(&self, path: &Path) -> Option<&Document> {
        self.open.get(path)
    }

    pub fn opened_mut(&mut self, path: &Path) -> Option<&mut Document> {
        self.open.get_mut(path)
    }

    pub fn open_paths(&self) -> impl Iterator<Item = &Path> {
        self.open.keys().map(PathBuf::as_path)
    }

    /// None for what is missing, too large, or not a plain file.
    pub fn get(&mut self, path: &Path) -> Option<&mut Document> {
        if let Some(document) = self.open.get_mut(path) {
            return Some(document);
        }
        let stamp = Stamp::of_file(path)?;
        if self.closed.get(path).is_none_or(|(read_at, _)| *read_at != stamp) {
            let text = Rope::from_str(&read_disk(path)?.text()?);
            self.closed.insert(path.to_owned(), (stamp, Document { text, ..Document::default() }));
        }
        self.closed.get_mut(path).map(|(_, document)| document)
    }

    pub fn keep_closed(&mut self, wanted: impl Fn(&Path) -> bool) {
        self.closed.retain(|path, _| wanted(path));
    }

    /// Forgets the closed files that have changed on disk, and says whether there were any.
    pub fn drop_stale(&mut self) -> bool {
        self.closed.extract_if(|path, (stamp, _)| Stamp::of_file(path) != Some(*stamp)).count() > 0
    }

    /// Settings decide which framework claims a file.
    pub fn forget_tests(&mut self) {
        self.closed.clear();
        self.open.values_mut().for_each(|document| document.tests = None);
    }

    pub fn buffers(&self, root: &Path) -> Buffers {
        let in_root =
            |(path, document): (&PathBuf, &Document)| Some((RelPath::of(root, path)?, document.text.to_string()));
        self.open.iter().filter_map(in_root).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tower_lsp::lsp_types::{Position, Range};

    use super::super::position::tests::{AWKWARD_TEXT, any_columns};
    use super::*;

    proptest! {
        #[test]
        fn any_change_replaces_its_range_and_nothing_else(
            text in AWKWARD_TEXT, typed in AWKWARD_TEXT, columns in any_columns(), at in [0..12u32, 0..12, 0..12, 0..12],
        ) {
            let range = Range::new(Position::new(at[0], at[1]), Position::new(at[2], at[3]));
            let tree = Language::Python.parse(&text);
            let mut document = Document { text: Rope::from_str(&text), tree, ..Document::default() };
            let (start, end) = (columns.offset(&document.text, range.start), columns.offset(&document.text, range.end));
            let change = TextDocumentContentChangeEvent { range: Some(range), range_length: None, text: typed.clone() };
            document.change(&change, columns);
            prop_assert_eq!(document.text.to_string(), [&text[..start], &typed, &text[end.max(start)..]].concat());
        }
    }
}
