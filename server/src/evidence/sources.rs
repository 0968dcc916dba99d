//! The project's code as evidence may see it. Every file is read through here, so a secrets file is never shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::outline::Outline;
use super::words::identifiers;
use crate::permission::is_secret_file;
use crate::runner::{Role, Suite};
use crate::syntax::Language;
use crate::workspace::RelPath;

/// A larger file is generated or data, and its tree would take more memory than all the rest.
const LARGEST_FILE: usize = 600_000;
/// Bounds on one search for definitions, so that its cost does not grow with the project.
const MOST_READ: usize = 200;
const MOST_PARSED: usize = 12;

type Reader = dyn Fn(&RelPath) -> Option<String> + Send + Sync;

pub(super) struct Sources {
    pub suite: Suite,
    /// The files in a language that we parse.
    pub files: Vec<RelPath>,
    read: Box<Reader>,
    outlines: BTreeMap<RelPath, Option<Arc<Outline>>>,
}

impl Sources {
    pub fn new(suite: Suite, mut files: Vec<RelPath>, read: Box<Reader>) -> Self {
        files.retain(|file| Language::of(file.as_str()).is_some());
        files.shrink_to_fit();
        Self { suite, files, read, outlines: BTreeMap::new() }
    }

    pub fn text(&self, file: &RelPath) -> Option<String> {
        if is_secret_file(file.as_str()) {
            return None;
        }
        (self.read)(file).filter(|text| text.len() <= LARGEST_FILE)
    }

    pub fn outline(&mut self, file: &RelPath) -> Option<Arc<Outline>> {
        if !self.outlines.contains_key(file) {
            let outline = self.text(file).map(|text| Arc::new(Outline::new(file.as_str(), &text)));
            self.outlines.insert(file.clone(), outline);
        }
        self.outlines.get(file)?.clone()
    }

    pub fn is_test_code(&self, file: &RelPath) -> bool {
        matches!(self.suite.framework.role(file, ""), Role::Test | Role::Settings)
    }

    /// The files, other than tests, that `from` may take one of `names` from: those that its imports or its own name
    /// point to, and then the nearest.
    pub fn mentioning(&self, from: &RelPath, outline: &Outline, names: &BTreeSet<&str>) -> Vec<RelPath> {
        let imported: BTreeSet<&str> = outline.identifiers(outline.imports.iter().copied()).collect();
        let closeness = |file: &RelPath| {
            let mut parts = file.as_str().rsplit('/');
            let (name, folder) = (stem(parts.next().unwrap_or_default()), parts.next().unwrap_or_default());
            let named = imported.contains(name) || names.contains(name);
            4 * usize::from(stem(from.name()).contains(name))
                + 4 * usize::from(named)
                + 2 * usize::from(imported.contains(folder))
                + shared_folders(from, file).min(3)
        };
        let mut ranked: Vec<_> = self.files.iter().filter(|file| *file != from).map(|f| (closeness(f), f)).collect();
        ranked.sort_by_key(|(closeness, _)| std::cmp::Reverse(*closeness));
        let mentions =
            |file: &&RelPath| self.text(file).is_some_and(|text| text.lines().any(|line| may_define(line, names)));
        let sources = ranked.into_iter().map(|(_, file)| file).take(4 * MOST_READ).filter(|f| !self.is_test_code(f));
        sources.take(MOST_READ).filter(mentions).take(MOST_PARSED).cloned().collect()
    }
}

/// A definition has its name among the first words of a line that is indented little.
fn may_define(line: &str, names: &BTreeSet<&str>) -> bool {
    !line.starts_with("     ")
        && !line.contains("import ")
        && identifiers(line).take(5).any(|name| names.contains(name))
}

pub(super) fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

pub(super) fn shared_folders(left: &RelPath, right: &RelPath) -> usize {
    let shared = left.as_str().split('/').zip(right.as_str().split('/')).take_while(|(left, right)| left == right);
    let beside =
        left.as_str().rsplit_once('/').map(|pair| pair.0) == right.as_str().rsplit_once('/').map(|pair| pair.0);
    shared.count() + usize::from(beside)
}
