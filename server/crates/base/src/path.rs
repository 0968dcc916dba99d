//! Paths from the project root, and the one place that decides whether a path stays inside it.

use std::path::{Component, MAIN_SEPARATOR_STR, Path, PathBuf};

use derive_more::{Display, Into};
use serde::{Deserialize, Serialize};

use crate::system::System;
use crate::windows_path;

/// A path from the project root, with `/` between its parts and no `.` or `..`. The empty path is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, Into)]
#[serde(try_from = "String", into = "String")]
#[display("{}", if self.is_root() { "." } else { _0 })]
pub struct RelPath(String);

impl RelPath {
    /// None for a path that is absolute or climbs out of the root. Links are not looked at.
    pub fn new(path: impl AsRef<Path>) -> Option<Self> {
        let is_name =
            |it: &&str| if System::OWN == System::Windows { windows_path::is_name(it) } else { !it.contains('\0') };
        let mut parts = Vec::new();
        for component in path.as_ref().components() {
            match component {
                Component::Normal(part) => parts.push(part.to_str().filter(is_name)?),
                Component::ParentDir => _ = parts.pop()?,
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => return None,
            }
        }
        Some(Self(parts.join("/")))
    }

    /// The part of an absolute `path` below `root`.
    pub fn of(root: &Path, path: impl AsRef<Path>) -> Option<Self> {
        Self::new(path.as_ref().strip_prefix(root).ok()?)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// With this system's separator.
    pub fn to_path(&self) -> PathBuf {
        self.0.replace('/', MAIN_SEPARATOR_STR).into()
    }

    pub fn under(&self, root: &Path) -> PathBuf {
        if self.is_root() { root.to_owned() } else { root.join(self.to_path()) }
    }

    pub fn extension(&self) -> &str {
        self.name().rsplit_once('.').map_or("", |(_, end)| end)
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.0.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned()))
    }

    /// This path, its folder, and so on up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    pub fn join(&self, path: impl AsRef<Path>) -> Option<Self> {
        Self::new(Path::new(&self.0).join(path))
    }

    /// The rest of this path after `folder`; empty if they are the same.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(&folder.0)?;
        if folder.is_root() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    pub fn is_within(&self, folder: &Self) -> bool {
        self.below(folder).is_some()
    }
}

impl TryFrom<String> for RelPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        Self::new(&path).ok_or_else(|| format!("{path:?} is not a path inside the project"))
    }
}

/// Follows links, dangling ones too, as far as an absolute path exists, and `..` beyond that. What exists
/// is spelled as the disk spells it, so that one file has one path.
pub fn follow_links(path: &Path) -> PathBuf {
    fn follow(mut resolved: PathBuf, path: &Path, hops: &mut u32) -> PathBuf {
        for component in path.components() {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                Component::CurDir => {}
                other => resolved.push(other),
            }
            if let Some(target) = resolved.read_link().ok().filter(|_| *hops > 0) {
                *hops -= 1;
                resolved.pop();
                resolved = follow(resolved, &target, hops);
            }
        }
        resolved
    }
    let resolved = follow(PathBuf::new(), path, &mut 40);
    if !System::OWN.ignores_case() || !resolved.has_root() {
        return resolved;
    }
    let on_disk = |start: &Path| Some(start.canonicalize().ok()?.join(resolved.strip_prefix(start).ok()?));
    let spelled: PathBuf = resolved.ancestors().find_map(on_disk).as_ref().unwrap_or(&resolved).components().collect();
    match spelled.to_str() {
        Some(text) if System::OWN == System::Windows => windows_path::usual(text).into(),
        _ => spelled,
    }
}

/// The whole of an absolute path, beneath `folder`. To join the two would give `path` itself.
pub fn nested_in(folder: &Path, path: &Path) -> PathBuf {
    match System::OWN {
        System::Windows => folder.join(windows_path::without_drive(&path.to_string_lossy())),
        _ => folder.iter().chain(path.iter().skip(1)).collect(),
    }
}

/// No shell has seen a path that comes from a file, an editor or a model, so `~` is still in it.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// The top of the git work tree that holds `target`, or else `fallback`. Links are resolved.
pub fn find_root(target: &Path, fallback: &Path) -> PathBuf {
    let is_top = |folder: &&Path| folder.join(".git").is_file() || folder.join(".git/HEAD").exists();
    follow_links(target).ancestors().find(is_top).map_or_else(|| follow_links(fallback), Path::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_the_root() {
        assert_eq!(RelPath::new("./a/../b//c.py").unwrap().as_str(), "b/c.py");
        for outside in ["../a", "/a", "a/../../b"] {
            assert_eq!(RelPath::new(outside), None);
        }
        assert!(!RelPath::new("tests2/a").unwrap().is_within(&RelPath::new("tests").unwrap()));
    }
}
