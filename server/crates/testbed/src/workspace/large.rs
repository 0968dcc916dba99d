//! Tells which of a project's files are data that tests only read, and so are linked into the shadow and not copied.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use base::RelPath;
use system::files;

use super::ignored::Ignored;

const LARGEST_COPY: u64 = 256 << 20;
/// For an ignored file, and for all the data in an ignored folder.
const MOST_IGNORED_BYTES: u64 = 16 << 20;
const MOST_IGNORED_FILES: usize = 10_000;
/// Builds replace such files, and code that is loaded through a link would find its neighbours in the project.
const BUILT: [&str; 22] = [
    "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "map", "css", "wasm", "node", "py", "c", "cpp", "o", "a",
    "so", "dylib", "class", "jar", "go",
];

pub struct Large<'a> {
    ignored: Option<&'a Ignored>,
    /// Ignored folders whose data is linked file by file, which lets tests add their own.
    data_folders: Vec<PathBuf>,
}

impl<'a> Large<'a> {
    /// Without `ignored`, only the very largest files are linked.
    pub fn new(ignored: Option<&'a Ignored>) -> Self {
        Self { ignored, data_folders: Vec::new() }
    }

    /// Must be asked about a folder before what it holds.
    pub fn holds(&mut self, root: &Path, path: &Path, metadata: &Metadata) -> bool {
        let is_ignored = |path: &Path, is_folder| {
            let path = RelPath::new(path).filter(|path| !path.is_root());
            self.ignored.zip(path).is_some_and(|(ignored, path)| ignored.matches_entry(&path, is_folder))
        };
        if !metadata.is_dir() {
            let is_large =
                metadata.len() > MOST_IGNORED_BYTES || self.data_folders.iter().any(|it| path.starts_with(it));
            let is_data = is_large && !is_built(path) && is_ignored(path, false);
            return metadata.is_file() && (is_data || metadata.len() > LARGEST_COPY);
        }
        let is_outermost = is_ignored(path, true) && !path.parent().is_some_and(|outer| is_ignored(outer, true));
        if !is_outermost {
            return false;
        }
        let (mut bytes, mut amount, mut has_builds) = (0, 0, false);
        let has_too_many = files::walk(&root.join(path), |inner, metadata| {
            has_builds |= is_built(inner);
            bytes += if is_built(inner) || metadata.is_dir() { 0 } else { metadata.len() };
            amount += 1;
            if amount > MOST_IGNORED_FILES { Err(()) } else { Ok(true) }
        })
        .is_err();
        if bytes > MOST_IGNORED_BYTES {
            self.data_folders.push(path.to_owned());
        }
        has_too_many && !has_builds
    }
}

fn is_built(path: &Path) -> bool {
    path.extension().is_some_and(|extension| BUILT.iter().any(|built| extension == *built))
}
