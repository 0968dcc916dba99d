//! Notices when tests load an old build of a file, and not the file that a patch has changed.

use std::collections::{BTreeSet, HashSet};
use std::sync::OnceLock;

use base::{Content, OldBuild, Patch, RelPath};
use parking_lot::Mutex;
use system::Opened;

use crate::runners::{node, read};
use crate::workspace::Shadow;

const MANIFESTS: [&str; 3] = ["package.json", "pyproject.toml", "setup.py"];
const LOADABLE: [&str; 8] = ["js", "mjs", "cjs", "node", "wasm", "py", "so", "pyd"];
/// Of one source file. Each takes a watch, of which a user has some thousands.
const MOST_BUILDS: usize = 100;

/// Whether the tests of a file get the build. Other packages have nothing else to import.
pub fn is_used_by(build: &OldBuild, tests: &RelPath, shadow: &Shadow) -> bool {
    !tests.is_within(&build.package)
        || node::imports_build(&read(&tests.under(shadow.tree())), &build.package.under(shadow.tree()))
}

/// What the runs of one testbed have loaded.
#[derive(Default)]
pub struct Loads {
    loadable: OnceLock<Vec<RelPath>>,
    seen: Mutex<Seen>,
}

/// A compiler reads each version of a file only once, so this adds up over runs.
#[derive(Default)]
struct Seen {
    watched: HashSet<(RelPath, Content)>,
    opened: HashSet<(RelPath, Content)>,
}

pub struct Watch {
    opened: Opened,
    patch: Patch,
    possible: Vec<OldBuild>,
}

impl Loads {
    pub fn watch(&self, shadow: &Shadow) -> Option<Watch> {
        let patch = Some(shadow.laid()).filter(|patch| !patch.is_empty())?;
        let possible: Vec<_> = patch.paths().flat_map(|source| self.builds_of(source, shadow)).collect();
        let files: BTreeSet<_> = patch.paths().chain(possible.iter().map(|build| &build.built)).collect();
        Some(Watch { opened: Opened::watch(shadow.tree(), files)?, patch, possible })
    }

    /// The old builds that were loaded since `watch` began, one for each source.
    pub fn finish(&self, Watch { opened, patch, possible }: Watch, shadow: &Shadow) -> Vec<OldBuild> {
        let (opened, mut seen) = (opened.finish(), self.seen.lock());
        seen.watched.extend(versions(&patch));
        seen.opened.extend(versions(&patch).filter(|(file, _)| opened.contains(file)));
        let of_each_source = possible.chunk_by(|left, right| left.source == right.source);
        let not_rebuilt = of_each_source.filter(|builds| builds.iter().all(|it| shadow.is_as_copied(&it.built)));
        not_rebuilt.filter_map(|builds| builds.iter().find(|it| opened.contains(&it.built)).cloned()).collect()
    }

    /// The files of a patch that are known not to have been opened by any run with it.
    pub fn never_loaded(&self, patch: &Patch) -> Vec<RelPath> {
        let seen = self.seen.lock();
        let unopened = versions(patch).filter(|it| seen.watched.contains(it) && !seen.opened.contains(it));
        unopened.map(|(file, _)| file).collect()
    }

    /// Ignored files in the source's package that have its name, or lie where the package's entry points do.
    fn builds_of(&self, source: &RelPath, shadow: &Shadow) -> Vec<OldBuild> {
        let is_loadable = |file: &RelPath| LOADABLE.contains(&file.extension());
        let loadable = self.loadable.get_or_init(|| shadow.ignored_files().into_iter().filter(is_loadable).collect());
        let has_manifest = |folder: &RelPath| MANIFESTS.iter().any(|it| folder.under(shadow.tree()).join(it).exists());
        let package = source.ancestors().skip(1).find(has_manifest).unwrap_or_default();
        let outputs = node::entry_folders(source, &package.under(shadow.tree()));
        let stem = |file: &RelPath| file.name().split('.').next().unwrap_or_default().to_owned();
        let is_output =
            |file: &RelPath| outputs.iter().any(|it| package.join(it).is_some_and(|it| file.is_within(&it)));
        let inside = || loadable.iter().filter(|file| file.is_within(&package) && *file != source);
        let builds = inside().filter(|file| stem(file) == stem(source)).chain(inside().filter(|file| is_output(file)));
        let old = |built: &RelPath| OldBuild { source: source.clone(), built: built.clone(), package: package.clone() };
        builds.take(MOST_BUILDS).map(old).collect()
    }
}

fn versions(patch: &Patch) -> impl Iterator<Item = (RelPath, Content)> {
    patch.iter().filter_map(|(file, change)| Some((file.clone(), change.after.clone()?)))
}
