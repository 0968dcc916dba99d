//! The shadow's private target folder. A shared one would make the user's own `cargo test` run the shadow's code.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base::RelPath;

use super::package::Metadata;
use crate::launcher::Launcher;

/// Of a profile's folder, what spares the rebuilding of dependencies.
const WORTH_COPYING: [&str; 3] = [".fingerprint", "build", "deps"];

/// For a project whose own target folder lies outside it.
pub fn private(launcher: &Launcher) -> PathBuf {
    launcher.shadow.build().join(if launcher.is_control() { "cargo-control" } else { "cargo" })
}

/// Returns the folder that cargo has to be told of. None if the one that it chooses is safe to use.
pub fn prepare(launcher: &Launcher, metadata: &Metadata) -> Result<Option<PathBuf>> {
    let shadow = &launcher.shadow;
    let builds = metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory);
    let users = shadow.locate(builds).map_or_else(|| builds.clone(), |inside| inside.under(shadow.root()));
    let inside = |folder| RelPath::of(launcher.tree(), folder).filter(|folder| !folder.is_root());
    match [&metadata.target_directory, builds].map(inside) {
        [Some(target), Some(inner)] if !launcher.is_control() => {
            shadow.keep(&target)?;
            shadow.keep(&inner)?;
            seed(launcher, &users, builds).map(|()| None)
        }
        // What the control writes there is thrown away, so it is worth using only if it is built already.
        [Some(_), Some(_)] if !launcher.is_read_only() && users.join("debug/deps").exists() => Ok(None),
        _ => seed(launcher, &users, &private(launcher)).map(|()| Some(private(launcher))),
    }
}

/// Fills a new target folder with a copy of the user's. Without one, or with one too large, the first build is cold.
fn seed(launcher: &Launcher, users: &Path, private: &Path) -> Result<()> {
    let seeded = private.join(".seeded");
    if seeded.exists() {
        return Ok(());
    }
    let mut walk = ignore::WalkBuilder::new(users.join("debug").join(WORTH_COPYING[0]));
    for folder in &WORTH_COPYING[1..] {
        walk.add(users.join("debug").join(folder));
    }
    let files: Vec<_> = (walk.standard_filters(false).build().flatten())
        .filter_map(|entry| Some((entry.metadata().ok().filter(fs::Metadata::is_file)?, entry.into_path())))
        .filter(|(_, file)| !is_rebuilt_anyway(file))
        .collect();
    if files.iter().map(|(facts, _)| facts.len()).sum::<u64>() >> 20 < launcher.settings.shadow_limit_mb / 2 {
        let copied = files.iter().try_for_each(|(facts, file)| {
            copy_with_time(file, facts, &private.join(file.strip_prefix(users).map_err(io::Error::other)?))
        });
        if copied.is_err() {
            fs::remove_dir_all(private.join("debug")).ok();
        }
    }
    if !launcher.is_control() {
        // Cargo goes by times, and would otherwise take the user's build of the project for the shadow's.
        launcher.shadow.touch_sources()?;
    }
    fs::create_dir_all(private)?;
    Ok(fs::write(seeded, "")?)
}

/// Linked test binaries and their objects, which are most of a target folder's size.
fn is_rebuilt_anyway(file: &Path) -> bool {
    let in_deps = file.parent().is_some_and(|folder| folder.ends_with("debug/deps"));
    in_deps && file.extension().is_none_or(|extension| ["o", "dwo", "exe", "pdb"].iter().any(|it| extension == *it))
}

fn copy_with_time(from: &Path, facts: &fs::Metadata, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to)?;
    system::files::set_modified(to, facts.modified()?)
}
