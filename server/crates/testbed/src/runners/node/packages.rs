//! The shadow's `node_modules`: real folders of links to the user's packages.
//!
//! Linking a whole folder would make a workspace's packages resolve to the original, and let caches write there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result};
use base::{RelPath, blocking, follow_links};
use system::Layer;
use system::files::{link_or_copy, remove};

use super::project::manifest;
use crate::launcher::Launcher;
use crate::runners::reading::read;
use crate::workspace::Shadow;

const FOLDER: &str = "node_modules";
/// Tools write these, so the shadow gets its own.
const CACHES: [&str; 4] = [".vite", ".vite-temp", ".vitest", ".cache"];
/// Each is mounted for every process. The outermost folders hold nearly all packages.
const MOST_LAYERS: usize = 8;

pub async fn link_packages(launcher: &Arc<Launcher>) -> Result<()> {
    if launcher.is_control() {
        return Ok(());
    }
    let launcher = launcher.clone();
    let linked = blocking(move || {
        let shadow = &launcher.shadow;
        let linker = Linker::new(shadow);
        let mut folders = shadow.left_out().into_iter().filter(|folder| folder.name() == FOLDER);
        folders.try_for_each(|folder| linker.mirror(&folder.under(shadow.root()), &folder.under(shadow.tree())))
    });
    linked.await?.context("cannot link node_modules into the shadow")
}

/// Some tools write inside their own package, which the links lead to. That lasts until the shadow is put back.
pub fn package_layers(launcher: &Launcher) -> Vec<Layer> {
    let shadow = &launcher.shadow;
    let mut folders: Vec<_> = shadow.left_out().into_iter().filter(|folder| folder.name() == FOLDER).collect();
    folders.sort_by_key(|folder| folder.ancestors().count());
    let layer = |(number, folder): (usize, &RelPath)| {
        Layer::new(&follow_links(&folder.under(shadow.root())), &shadow.tmp().join(format!("packages-{number}")))
    };
    let most = if launcher.is_control() || !launcher.settings.sandbox { 0 } else { MOST_LAYERS };
    folders.iter().take(most).enumerate().map_while(layer).collect()
}

struct Linker<'a> {
    shadow: &'a Shadow,
    /// The project's own packages, by name, in the shadow.
    members: BTreeMap<String, PathBuf>,
}

impl<'a> Linker<'a> {
    fn new(shadow: &'a Shadow) -> Self {
        let manifests = shadow.files().iter().filter(|file| file.name() == "package.json");
        let folders = manifests.filter_map(|file| Some(file.parent()?.under(shadow.tree())));
        let members =
            folders.filter_map(|folder| Some((manifest(&folder)["name"].as_str()?.to_owned(), folder))).collect();
        Self { shadow, members }
    }

    /// Makes `to` hold what `from` does, changing only what differs.
    fn mirror(&self, from: &Path, to: &Path) -> io::Result<()> {
        if to.is_symlink() || !to.is_dir() {
            remove(to)?;
            fs::create_dir_all(to)?;
        }
        let wanted = names(from);
        for gone in names(to).difference(&wanted) {
            remove(&to.join(gone))?;
        }
        for name in wanted {
            let (source, copy, name) = (from.join(&name), to.join(&name), name.to_string_lossy());
            if source.is_dir() && !source.is_symlink() && (name.starts_with('@') || name == ".bin") {
                self.mirror(&source, &copy)?;
            } else if source.is_file() && !source.is_symlink() && from.ends_with(".bin") {
                self.copy_shim(&source, &copy)?;
            } else if let Some(member) = self.member_behind(&source) {
                relink(&member, &copy)?;
            } else if let Some(text) = source.read_link().ok().filter(|_| from.ends_with(".bin")) {
                relink(&text, &copy)?;
            } else if !source.is_symlink() && self.imports_a_member(&source) {
                remove(&copy)?;
                copy_folder(&source, &copy)?;
            } else {
                relink(&source, &copy)?;
            }
        }
        Ok(())
    }

    /// The shadow's folder for a link to a workspace package, or to pnpm's stored copy of a `file:` dependency.
    fn member_behind(&self, package: &Path) -> Option<PathBuf> {
        let real = (package.is_symlink() && package.exists()).then(|| follow_links(package))?;
        let inside = self.shadow.locate(&real)?;
        if !inside.as_str().split('/').any(|part| part == FOLDER) {
            return Some(inside.under(self.shadow.tree()));
        }
        let is_stored_copy = inside.as_str().contains(".pnpm/") && inside.as_str().contains("file+");
        is_stored_copy.then(|| self.members.get(manifest(&real)["name"].as_str()?).cloned())?
    }

    /// Node resolves from a file's real path, so through a link such a package would import the original.
    fn imports_a_member(&self, package: &Path) -> bool {
        let (Some(folder), true) =
            (package.ancestors().find(|folder| folder.ends_with(FOLDER)), self.members.len() > 1)
        else {
            return false;
        };
        let text = read(&package.join("package.json"));
        let is_needed = |name: &String| {
            text.contains(&format!("\"{name}\"")) && self.member_behind(&folder.join(name)).is_some() && {
                let manifest = manifest(package);
                ["peerDependencies", "dependencies"].iter().any(|kind| !manifest[kind][name].is_null())
            }
        };
        self.members.keys().any(is_needed)
    }

    /// pnpm's scripts hold the project's path.
    fn copy_shim(&self, source: &Path, copy: &Path) -> io::Result<()> {
        let Ok(text) = fs::read_to_string(source) else { return relink(source, copy) };
        let text = text.replace(&*self.shadow.root().to_string_lossy(), &self.shadow.tree().to_string_lossy());
        if copy.is_symlink() || read(copy) != text {
            remove(copy)?;
            fs::write(copy, text)?;
            fs::set_permissions(copy, source.metadata()?.permissions())?;
        }
        Ok(())
    }
}

fn names(folder: &Path) -> BTreeSet<OsString> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| !CACHES.iter().any(|cache| name == cache)).collect()
}

fn relink(target: &Path, path: &Path) -> io::Result<()> {
    if path.read_link().is_ok_and(|present| present == target) {
        return Ok(());
    }
    remove(path).and_then(|()| link_or_copy(target, path))
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    names(from).into_iter().try_for_each(|name| match (from.join(&name), to.join(&name)) {
        (source, copy) if source.is_symlink() || name == FOLDER => link_or_copy(&source, &copy),
        (source, copy) if source.is_dir() => copy_folder(&source, &copy),
        (source, copy) => fs::copy(source, copy).map(drop),
    })
}
