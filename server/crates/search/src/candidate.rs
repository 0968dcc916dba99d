//! Source files, and the edits of them that are tried together.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use base::{Patch, RelPath, TestId};
use languages::Language;
use languages::syntax::{ancestors, field_text, is_function, lines};
use testbed::Shadow;
use testbed::worker::Swap;
use tree_sitter::{InputEdit, Node, Point, Tree};

use crate::edit::{Edit, Family, apply, indentation, line_end, line_start};
use crate::words::Words;

/// A file as it is before the search.
pub struct File {
    pub path: RelPath,
    pub language: Language,
    pub text: String,
    pub tree: Tree,
    words: OnceLock<Words>,
}

impl File {
    pub fn parse(path: RelPath, text: String) -> Option<Self> {
        let language = Language::of(path.as_str())?;
        Some(Self { tree: language.parse(&text)?, path, language, text, words: OnceLock::new() })
    }

    pub fn words(&self) -> &Words {
        self.words.get_or_init(|| Words::of(self.tree.root_node(), &self.text))
    }

    /// The file after `edits`. Only what they touch is parsed anew.
    pub fn with(&self, edits: &[&Edit]) -> Option<Self> {
        let text = apply(&self.text, 0..self.text.len(), edits.iter().copied());
        let start_byte = edits.iter().map(|edit| edit.range.start).min()?;
        let old_end_byte = edits.iter().map(|edit| edit.range.end).max()?;
        let new_end_byte = old_end_byte + text.len() - self.text.len();
        let point = |text: &str, at| Point::new(text[..at].matches('\n').count(), at - line_start(text, at));
        let mut old = self.tree.clone();
        old.edit(&InputEdit {
            start_byte,
            old_end_byte,
            new_end_byte,
            start_position: point(&text, start_byte),
            old_end_position: point(&self.text, old_end_byte),
            new_end_position: point(&text, new_end_byte),
        });
        let tree = self.language.parser()?.parse(&text, Some(&old))?;
        Some(Self { path: self.path.clone(), language: self.language, text, tree, words: OnceLock::new() })
    }

    pub fn edited<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> String {
        apply(&self.text, 0..self.text.len(), edits)
    }

    /// The outermost function whose body holds `range`.
    pub fn function_around(&self, range: &Range<usize>) -> Option<Node<'_>> {
        // An edit of whole lines starts in their indentation, and ends after their line break.
        let start = self.text.len() - self.text[range.start..].trim_start().len();
        let start =
            if range.is_empty() && range.start != line_start(&self.text, range.start) { range.start } else { start };
        let find = |at: usize| {
            let inner = self.tree.root_node().descendant_for_byte_range(at, at + 1)?;
            let path = std::iter::successors(Some(self.tree.root_node()), |it| it.child_with_descendant(inner));
            let function = path.take_while(|node| *node != inner).find(|node| is_function(*node))?;
            let holds = function.child_by_field_name("body")?.start_byte() <= start.max(at)
                && self.text[..range.end].trim_end().len() <= line_end(&self.text, function.end_byte());
            holds.then_some(function)
        };
        find(start).or_else(|| find(self.text[..range.start].trim_end().len().checked_sub(1)?))
    }
}

/// One edit of one file.
#[derive(Clone)]
pub struct Change {
    pub file: Arc<File>,
    pub edit: Edit,
    /// The line with coverage that stands for its own, and the share of that line's suspicion that it gets.
    pub anchor: Option<(u32, f64)>,
}

impl Change {
    pub fn function(&self) -> Option<Node<'_>> {
        self.file.function_around(&self.edit.range)
    }

    /// The file and first line of its function, or its own line outside any.
    pub fn place(&self) -> (&RelPath, u32) {
        (&self.file.path, self.function().map_or(self.edit.line, |function| *lines(function).start()))
    }

    /// How many lines it adds.
    pub fn growth(&self) -> i64 {
        let breaks = |text: &str| text.matches('\n').count() as i64;
        breaks(&self.edit.text) - breaks(&self.file.text[self.edit.range.clone()])
    }
}

/// Nearly always one change. Each further one mends a failure that the one before it uncovered.
#[derive(Clone, Default)]
pub struct Candidate {
    pub changes: Vec<Change>,
    /// How likely the slip is, by the text alone.
    pub odds: f64,
    /// From 0 to 1: how suspect the line of its first change is, beside the most suspect.
    pub suspicion: f64,
    /// The test that it has to pass first.
    pub test: TestId,
    /// Its code runs on import, so only a fresh process can try it.
    pub needs_import: bool,
    /// It gets a fork of its own, and more time.
    pub needs_own_fork: bool,
}

impl Candidate {
    /// Its odds once it has passed. A line that few tests blame is seldom where an edit passes, but one that passes there
    /// all the same has lost little.
    pub fn plausibility(&self) -> f64 {
        self.odds * self.suspicion.powf(0.4)
    }

    pub fn places(&self) -> Vec<(&RelPath, u32)> {
        self.changes.iter().map(Change::place).collect()
    }

    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.test, self.needs_import, self.needs_own_fork).hash(&mut hasher);
        self.changes.iter().for_each(|it| (&it.file.path, &it.edit.range, &it.edit.text).hash(&mut hasher));
        hasher.finish()
    }

    pub fn by_file(&self) -> impl Iterator<Item = (&File, Vec<&Edit>)> {
        let mut files: BTreeMap<&RelPath, (&File, Vec<&Edit>)> = BTreeMap::new();
        for change in &self.changes {
            files.entry(&change.file.path).or_insert((&change.file, Vec::new())).1.push(&change.edit);
        }
        files.into_values()
    }

    /// `base` with these changes. None if a file's encoding cannot hold them.
    pub fn patch(&self, shadow: &Shadow, base: &Patch) -> Option<Patch> {
        let mut patch = base.clone();
        for (file, edits) in self.by_file() {
            let after = shadow.read_with(base, &file.path)?.with_text(&file.edited(edits)).ok()?;
            patch.set(file.path.clone(), shadow.read(&file.path), Some(after));
        }
        Some(patch)
    }

    /// Where a line of an edited file was before. A swap, unlike a patch, moves only the lines of its own function.
    pub fn line_before(&self, file: &RelPath, line: u32, is_swapped: bool) -> u32 {
        let moves = |change: &&Change| {
            let end = change.function().filter(|_| is_swapped).map(|function| *lines(function).end());
            let is_inside = end.is_none_or(|end| i64::from(line) <= i64::from(end) + change.growth());
            change.file.path == *file && is_inside && (change.edit.line <= line || change.edit.family == Family::Import)
        };
        line.saturating_add_signed(-self.changes.iter().filter(moves).map(Change::growth).sum::<i64>() as i32)
    }

    /// None if a change lies outside every function.
    pub fn swaps(&self, tree: &Path) -> Option<Vec<Swap>> {
        let mut functions: BTreeMap<_, (&File, Node<'_>, Vec<&Edit>)> = BTreeMap::new();
        for change in &self.changes {
            let function = change.function()?;
            let key = (&change.file.path, function.start_byte());
            functions.entry(key).or_insert((&change.file, function, Vec::new())).2.push(&change.edit);
        }
        Some(functions.into_values().map(|(file, function, edits)| swap(tree, file, function, &edits)).collect())
    }
}

/// A function with its decorators, which is where Python says that it starts.
pub fn decorated(function: Node<'_>) -> Node<'_> {
    function.parent().filter(|parent| parent.kind() == "decorated_definition").unwrap_or(function)
}

fn swap(tree: &Path, file: &File, function: Node<'_>, edits: &[&Edit]) -> Swap {
    let (source, whole) = (&file.text, decorated(function));
    // The classes around it give meaning to `super()` and to private names.
    let classes: Vec<_> = ancestors(whole).filter(|node| node.kind() == "class_definition").collect();
    let mut head = String::new();
    if !indentation(source, classes.last().unwrap_or(&whole).start_byte()).is_empty() {
        head.push_str("if 1:\n");
    }
    for class in classes.iter().rev() {
        let name = field_text(*class, "name", source).unwrap_or_default();
        head.push_str(&format!("{}class {name}:\n", indentation(source, class.start_byte())));
    }
    head.push_str(&"\n".repeat(whole.start_position().row.saturating_sub(head.lines().count())));
    let end = edits.iter().map(|edit| edit.range.end).fold(line_end(source, whole.end_byte()), usize::max);
    let span = line_start(source, whole.start_byte())..end;
    let before = format!("{head}{}\n", &source[span.clone()]);
    Swap {
        path: file.path.under(tree),
        before,
        after: format!("{head}{}\n", apply(source, span, edits.iter().copied())),
    }
}
