//! What lies around the project, put around its copy, so that path dependencies and the settings of parent folders
//! are found there too.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use system::files;

use super::mirror::HISTORIES;

const MOST_NAMES: usize = 1000;
/// Where a file cannot be linked, one of this size may hold settings, and is copied.
const MOST_BYTES_COPIED: u64 = 256 << 10;

/// Links what lies beside each folder above the project into the same place above the copy.
pub fn link_surroundings(root: &Path, tree: &Path) {
    for (inner, inner_copy) in root.ancestors().zip(tree.ancestors()) {
        let (Some(folder), Some(copy)) = (inner.parent(), inner_copy.parent()) else { break };
        let names = |folder: &Path, most| -> HashSet<OsString> {
            let names = fs::read_dir(folder).into_iter().flatten().flatten().take(most).map(|entry| entry.file_name());
            names.filter(|name| Some(name.as_os_str()) != inner.file_name()).collect()
        };
        let (mut wanted, present) = (names(folder, MOST_NAMES), names(copy, usize::MAX));
        wanted.retain(|name| !HISTORIES.iter().any(|history| name == history));
        for name in &present {
            if !wanted.contains(name) || !copy.join(name).is_symlink() {
                _ = files::remove(&copy.join(name));
            }
        }
        for name in wanted.iter().filter(|name| !copy.join(name).is_symlink()) {
            let (from, to) = (folder.join(name), copy.join(name));
            if files::link(&from, &to).is_err() && may_hold_settings(&from) {
                _ = fs::copy(from, to);
            }
        }
    }
}

/// To read any other, such as a document in a cloud drive, could download it.
fn may_hold_settings(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    regex::regex!(r"^\.|\.(toml|ini|cfg|json|ya?ml|lock|work|mod|sum|py|[cm]?[jt]s)$").is_match(&name)
        && file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MOST_BYTES_COPIED)
}
