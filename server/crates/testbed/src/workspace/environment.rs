//! A digest of what tests can see and no commit holds: installed packages, ignored files and variables. A kept result
//! is good for as long as it stays the same.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use base::RelPath;
use languages::{BYTECODE, is_cache_folder};
use regex::regex;
use system::files::Stamp;
use xxhash_rust::xxh3::Xxh3;

use super::shadow::Shadow;

/// A package's own files, and those of one in a scope such as `@types`.
const DEPTH: usize = 2;

/// `installed` is what the runners name.
pub fn digest_of_environment(shadow: &Shadow, installed: &[PathBuf]) -> u64 {
    // Each terminal and each call of an agent has other values for these.
    let passing = regex!(
        r"^(_|(OLD)?PWD|SHLVL|COLUMNS|LINES|PYTEST_CURRENT_TEST|(TERM_|SSH_|TMUX|WINDOW|VSCODE_|CLAUDE|CODEX_|TESTMEND_).*|.*(SESSION.*|_PID))$"
    );
    // The user's own test run writes these.
    let is_output = |file: &RelPath| {
        regex!(r"(^|/)(\.?coverage([./].*)?|(htmlcov|\.nyc_output|\.hypothesis|\.idea)/.*|\.DS_Store)$|\.(log|sw[op])$")
            .is_match(file.as_str())
    };
    let mut digest = Xxh3::new();
    let variables = std::env::vars_os().filter(|(name, _)| !passing.is_match(&name.to_string_lossy()));
    BTreeMap::from_iter(variables).hash(&mut digest);
    for file in shadow.ignored_files().iter().chain(&shadow.links()).filter(|file| !is_output(file)) {
        add(&file.under(shadow.root()), 0, &mut digest);
    }
    let holds_packages = |folder: &&RelPath| is_cache_folder(folder.name()) && !folder.name().starts_with(['.', '_']);
    let packages = Vec::from_iter(shadow.left_out().iter().filter(holds_packages).map(|it| it.under(shadow.root())));
    let is_project = |path: &&PathBuf| {
        RelPath::of(shadow.root(), path).is_some_and(|it| !shadow.left_out().iter().any(|out| it.is_within(out)))
    };
    for path in packages.iter().chain(installed.iter().filter(|path| !is_project(path))) {
        add(path, DEPTH, &mut digest);
    }
    digest.finish()
}

fn add(path: &Path, depth: usize, digest: &mut Xxh3) {
    (path, Stamp::of_file(path)).hash(digest);
    let entries = (depth > 0).then(|| path.read_dir().ok()).flatten().into_iter().flatten().flatten();
    for (name, inner) in BTreeMap::from_iter(entries.map(|entry| (entry.file_name(), entry.path()))) {
        let name = name.to_string_lossy();
        let is_cache = name == BYTECODE || (name.starts_with('.') && inner.is_dir());
        if !is_cache {
            add(&inner, depth - usize::from(!name.starts_with('@') || inner.is_symlink()), digest);
        }
    }
}
