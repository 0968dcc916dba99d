//! The text of a file as the editor has it, or else as the disk has it, and the tests in that text.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::{Discovered, Language, RelPath, Stamp, Suite};
use ropey::Rope;
use tower_lsp::lsp_types::TextDocumentContentChangeEvent;
use tree_sitter::{InputEdit, Point, Tree};

use super::position::Columns;

/// A closed file is read without the lock, and must still be there when whoever read it gets the lock.
const KEPT_AT_LEAST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Document {
    pub text: Rope,
    /// None for a file that is not open.
    pub version: Option<i32>,
    suite: Option<Suite>,
    /// What the user's changes are told from: the last commit, or else the text when it was opened.
    pub original: Original,
    /// Kept in step with the text, so that a keystroke costs a small parse.
    tree: Option<Tree>,
    tests: Option<Arc<[Discovered]>>,
}

#[derive(Default)]
pub struct Original {
    lines: HashSet<String>,
    length: usize,
    /// When git was last asked.
    pub checked: Option<Instant>,
}

impl Original {
    pub fn of(text: &str) -> Self {
        let lines = || text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
        Self { lines: lines().map(str::to_owned).collect(), length: lines().count(), checked: None }
    }
}

impl Document {
    pub fn new(text: &str, version: Option<i32>, suite: Option<Suite>) -> Self {
        let original = if version.is_some() { Original::of(text) } else { Original::default() };
        Self { text: Rope::from_str(text), version, suite, original, ..Self::default() }
    }

    pub fn suite(&self) -> Option<&Suite> {
        self.suite.as_ref()
    }

    pub fn set_suite(&mut self, suite: Option<Suite>) {
        (self.suite, self.tests) = (suite, None);
    }

    pub fn is_new_line(&self, line: u32) -> bool {
        self.line(line).is_some_and(|text| !text.is_empty() && !self.original.lines.contains(&text))
    }

    /// Whether any line is new or gone.
    pub fn is_changed(&self) -> bool {
        let now = Original::of(&self.text.to_string());
        now.length != self.original.length || now.lines != self.original.lines
    }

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

    pub fn tests(&mut self, file: &RelPath) -> Arc<[Discovered]> {
        let mut discover = || {
            let mut parser = Language::of(file.as_str()).filter(|_| Suite::may_hold_tests(file))?.parser()?;
            let (framework, source) = (self.suite.as_ref()?.framework, self.text.to_string());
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
    closed: HashMap<PathBuf, Closed>,
    /// Goes up whenever an open document may have changed.
    pub generation: u64,
}

struct Closed {
    document: Document,
    stamp: Option<Stamp>,
    used: Instant,
}

impl Documents {
    pub fn open(&mut self, path: PathBuf, document: Document) {
        self.generation += 1;
        self.open.insert(path, document);
    }

    pub fn close(&mut self, path: &Path) {
        self.generation += 1;
        self.open.remove(path);
    }

    pub fn change(&mut self, path: &Path, changes: &[TextDocumentContentChangeEvent], version: i32, columns: Columns) {
        self.generation += 1;
        if let Some(document) = self.open.get_mut(path) {
            changes.iter().for_each(|change| document.change(change, columns));
            document.version = Some(version);
        }
    }

    pub fn opened(&self) -> impl Iterator<Item = (&PathBuf, &Document)> {
        self.open.iter()
    }

    /// A closed file is here only once it has been loaded.
    pub fn get(&mut self, path: &Path) -> Option<&mut Document> {
        self.open.get_mut(path).or_else(|| Some(&mut self.closed.get_mut(path)?.document))
    }

    /// Whether the file need not be read, given its stamp on disk.
    pub fn is_loaded(&mut self, path: &Path, stamp: Option<Stamp>) -> bool {
        let closed = self.closed.get_mut(path).map(|closed| closed.used = Instant::now());
        self.open.contains_key(path) || closed.and_then(|()| self.closed[path].stamp) == stamp
    }

    pub fn set_closed(&mut self, path: PathBuf, stamp: Option<Stamp>, document: Document) {
        self.closed.insert(path, Closed { document, stamp, used: Instant::now() });
    }

    pub fn forget_unused(&mut self) {
        self.closed.retain(|_, closed| closed.used.elapsed() < KEPT_AT_LEAST);
    }

    /// Has each closed file read again when it is next loaded.
    pub fn doubt_closed(&mut self) {
        self.closed.values_mut().for_each(|closed| closed.stamp = None);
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
