//! All that a language has to say about itself.

use std::ops::Range;

use std::path::Path;

use base::RelPath;
use base::display::quote;

use crate::kind::Names;

pub struct Description {
    pub extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    pub kinds: Names,
    /// Whether a compiler checks types before the tests run.
    pub is_typed: bool,
    pub words: Words,
    /// Patterns for what is called to assert, for what is called only to report a failure, and for a line that imports
    /// a test framework. An empty one matches nothing.
    pub assertions: &'static str,
    pub failure_reports: &'static str,
    pub framework_imports: &'static str,
    /// A pattern for the ways in which code can tell that a test is running it.
    pub signs_of_testing: &'static str,
    /// What to replace, and with what, so that a test fails when it gets to a statement with these bytes.
    pub failure_before: fn(&str, Range<usize>) -> Option<Replacement>,
    /// The shell command of the formatter that the project uses, which reads the file on standard input and prints it.
    pub formatter: fn(&Surroundings<'_>) -> Option<String>,
    /// Folders that tools fill as they run, and that hold no file of the project.
    pub cache_folders: &'static [&'static str],
    /// Files that mark their folder as an environment or a build, which is made anew in the shadow and not copied.
    pub build_markers: &'static [&'static str],
}

pub type Replacement = (Range<usize>, String);

/// How conditions are written.
pub struct Words {
    pub not: &'static str,
    pub and: &'static str,
    pub or: &'static str,
    /// False, then true.
    pub truths: [&'static str; 2],
    /// The test that `{}` is zero, empty or missing, and then the test that it is not. Empty if it cannot be.
    pub is_zero: [&'static str; 2],
    pub is_empty: [&'static str; 2],
    pub is_missing: [&'static str; 2],
}

pub const WORDS_LIKE_C: Words = Words {
    not: "!",
    and: "&&",
    or: "||",
    truths: ["false", "true"],
    is_zero: ["{} == 0", "{} != 0"],
    is_empty: ["", ""],
    is_missing: ["", ""],
};

/// A file, and the project around it.
pub struct Surroundings<'a> {
    pub file: &'a RelPath,
    pub files: &'a [RelPath],
    pub read: &'a dyn Fn(&RelPath) -> Option<String>,
}

impl Surroundings<'_> {
    /// The text of each file of this name in the folders above, nearest first.
    pub fn texts(&self, name: &str) -> Vec<String> {
        self.file.ancestors().skip(1).filter_map(|folder| (self.read)(&folder.join(name)?)).collect()
    }

    pub fn says(&self, name: &str, words: &str) -> bool {
        self.texts(name).iter().any(|text| text.contains(words))
    }

    /// `command`, started in the file's folder, with `{}` standing for the file.
    pub fn in_its_folder(&self, command: &str) -> Option<String> {
        let from_here = |path: &Path| quote(&Path::new(".").join(path).to_string_lossy());
        let (folder, name) = (from_here(&self.file.parent()?.to_path()), from_here(self.file.name().as_ref()));
        Some(format!("cd {folder} && {}", command.replace("{}", &name)))
    }
}
