//! A workspace's test binaries, and the file that each module of them lies in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use base::{RelPath, TestId};
use regex::regex;
use serde::Deserialize;

use super::discover::features;
use super::doctest_name;
use crate::runners::reading::{asks_for, read};

/// The part of `cargo metadata` that we use.
#[derive(Debug, Deserialize)]
pub struct Metadata {
    packages: Vec<Package>,
    /// Older versions do not say, and then none counts as left out.
    workspace_default_members: Option<Vec<String>>,
    pub workspace_root: PathBuf,
    pub target_directory: PathBuf,
    pub build_directory: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
    dependencies: Vec<Dependency>,
    #[serde(default)]
    features: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Deserialize)]
struct Dependency {
    path: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
pub struct Target {
    pub name: String,
    kind: Vec<String>,
    src_path: PathBuf,
    test: bool,
    doctest: bool,
    #[serde(default, rename = "required-features")]
    features: Vec<String>,
}

impl Target {
    /// What selects it in `cargo test`.
    pub fn flag(&self) -> String {
        match self.kind.first().map(String::as_str) {
            Some(kind @ ("bin" | "test" | "example" | "bench" | "custom-build")) => format!("--{kind}={}", self.name),
            _ => "--lib".to_owned(),
        }
    }
}

/// One test binary. In a trial each gets its own `cargo test`, so that one that does not compile hides no other.
#[derive(Debug)]
pub struct Unit {
    pub package: String,
    pub manifest: PathBuf,
    pub folder: RelPath,
    /// Whether a plain `cargo test` at the root runs its package.
    pub is_default: bool,
    /// Whether it runs without being named.
    pub is_tested: bool,
    pub flag: String,
    pub features: Vec<String>,
    /// The features of its package that the `default` one does not list.
    optional: Vec<String>,
    pub modules: Modules,
}

impl Unit {
    pub fn is_doc(&self) -> bool {
        self.flag == "--doc"
    }

    pub fn holds(&self, file: &RelPath) -> bool {
        self.modules.prefixes(file).next().is_some()
    }

    pub fn is_integration(&self) -> bool {
        self.flag.starts_with("--test")
    }

    /// The flags for the features without which these tests of it are not built. Its whole package needs none.
    pub fn feature_flags(&self, tree: &Path, wanted: &[TestId]) -> BTreeSet<String> {
        let own = wanted.iter().filter(|id| self.holds(&id.file));
        let named = own.flat_map(|id| features(&read(&id.file.under(tree)), &id.name));
        let named = named.filter(|name| self.optional.contains(name));
        let required = self.features.iter().filter(|_| !asks_for(wanted, &self.folder)).cloned();
        let flag = |name: String| match name.contains('/') {
            true => format!("--features={name}"),
            false => format!("--features={}/{name}", self.package),
        };
        required.chain(named).map(flag).collect()
    }
}

impl Metadata {
    pub fn path_dependencies(&self) -> impl Iterator<Item = &Path> {
        self.packages
            .iter()
            .flat_map(|package| &package.dependencies)
            .filter_map(|dependency| dependency.path.as_deref())
    }

    pub fn has_one_package(&self) -> bool {
        self.packages.len() == 1
    }

    fn is_default(&self, package: &Package) -> bool {
        self.workspace_default_members.as_ref().is_none_or(|members| members.contains(&package.id))
    }

    /// The name of the member that holds a file, if a plain `cargo test` leaves it out.
    pub fn left_out_member(&self, file: &Path) -> Option<&str> {
        let holds = |folder: &Path| self.packages.iter().find(|it| it.manifest_path.parent() == Some(folder));
        file.ancestors()
            .find_map(holds)
            .filter(|package| !self.is_default(package))
            .map(|package| package.name.as_str())
    }

    pub fn units(&self, tree: &Path) -> Vec<Unit> {
        let mut units = Vec::new();
        for (package, target) in self.packages.iter().flat_map(|it| it.targets.iter().map(move |target| (it, target))) {
            let folder = RelPath::of(tree, &package.manifest_path).and_then(|manifest| manifest.parent());
            let (Some(root), Some(folder)) = (RelPath::of(tree, &target.src_path), folder) else { continue };
            let is_on = |name: &String| package.features.get("default").is_some_and(|default| default.contains(name));
            for flag in [Some(target.flag()), target.doctest.then(|| "--doc".to_owned())].into_iter().flatten() {
                units.push(Unit {
                    package: package.name.clone(),
                    manifest: package.manifest_path.clone(),
                    folder: folder.clone(),
                    is_default: self.is_default(package),
                    is_tested: target.test || flag == "--doc",
                    flag,
                    features: target.features.clone(),
                    optional: package.features.keys().filter(|name| !is_on(name)).cloned().collect(),
                    modules: Modules::read(tree, &root),
                });
            }
        }
        units.sort_by_key(Unit::is_doc);
        units
    }
}

/// The files of one crate, by the prefix of the names in them: nothing for the root, `a::b::` for a module.
#[derive(Debug)]
pub struct Modules {
    pub root: RelPath,
    pub files: BTreeMap<String, RelPath>,
}

impl Modules {
    const LIMIT: usize = 20_000;

    /// Scans where a parser would miss the declarations inside macros such as `cfg_if!`.
    pub fn read(tree: &Path, root: &RelPath) -> Self {
        let declaration = regex!(
            r#"(?m)^([ \t]*)((?:#\[[^\n]*\]\s*)*)(?:pub(?:\([^)]*\))?\s+)?mod\s+((?:r#)?\w+)\s*(;|\{\s*$)|^([ \t]*)\}"#
        );
        let mut files = BTreeMap::new();
        let mut waiting = vec![(String::new(), root.clone(), root.parent().unwrap_or_default())];
        while let Some((prefix, file, folder)) = waiting.pop().filter(|_| files.len() < Self::LIMIT) {
            let source = read(&file.under(tree));
            let mut inline: Vec<(usize, String)> = Vec::new();
            for found in declaration.captures_iter(&source) {
                let indent = found.get(1).or(found.get(5)).map_or(0, |indent| indent.len());
                inline.retain(|(opened_at, _)| *opened_at < indent);
                let Some(name) = found.get(3).map(|name| name.as_str()) else { continue };
                if &found[4] != ";" {
                    inline.push((indent, name.to_owned()));
                    continue;
                }
                let path: Vec<_> = inline.iter().map(|(_, name)| name.as_str()).chain([name]).collect();
                let own = path.join("/").replace("r#", "");
                let beside = |path: &str| file.parent()?.join(path);
                let (candidates, inner) =
                    match regex!(r#"\[path\s*=\s*"([^"]+)""#).captures(&found[2]).and_then(|path| beside(&path[1])) {
                        Some(named) => (vec![Some(named.clone())], named.parent()),
                        None => (
                            vec![folder.join(format!("{own}.rs")), folder.join(format!("{own}/mod.rs"))],
                            folder.join(own),
                        ),
                    };
                let child =
                    candidates.into_iter().flatten().find(|child| *child != file && child.under(tree).is_file());
                waiting.extend(
                    child.zip(inner).map(|(child, inner)| (format!("{prefix}{}::", path.join("::")), child, inner)),
                );
            }
            files.insert(prefix, file);
        }
        Self { root: root.clone(), files }
    }

    /// The id of a test that libtest names by its path from the crate's root.
    pub fn id(&self, path: &str) -> TestId {
        let mut ends = path.rmatch_indices("::").map(|(at, _)| at + 2);
        let (file, at) = ends.find_map(|at| Some((self.files.get(&path[..at])?, at))).unwrap_or((&self.root, 0));
        TestId::new(file.clone(), &path[at..])
    }

    /// The id of a doctest of `item`, whose text lies in `file`.
    pub fn doctest_id(&self, file: RelPath, item: &str) -> TestId {
        let item = format!("{}::", regex!("<.*>").replace(item, ""));
        let local = self.prefixes(&file).find_map(|prefix| item.strip_prefix(prefix)).unwrap_or(&item);
        TestId::new(file.clone(), doctest_name(local.trim_end_matches("::")))
    }

    pub fn prefixes(&self, file: &RelPath) -> impl Iterator<Item = &str> {
        self.files.iter().filter(move |(_, known)| *known == file).map(|(prefix, _)| prefix.as_str())
    }
}
