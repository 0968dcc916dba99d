//! Carries a rename that the user's changes show half done through every use that is left.

use std::collections::BTreeSet;

use base::{RelPath, changed_ranges};
use languages::shapes::{binding, call, function_of, is_read, is_string, last_name, member, parameters, unwrapped};
use languages::syntax::{ancestors, descendants, field_text, is_function, text};
use languages::{Kind, Language, is};
use tree_sitter::Node;

use crate::candidate::File;
use crate::words::variables;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    File,
    /// A field or method of this type.
    Type(String),
    /// A variable or parameter of this function.
    Function(String),
}

pub struct Rename {
    file: RelPath,
    scope: Scope,
    pub old: String,
    pub new: String,
}

/// The definitions that have another name now than `before`.
pub fn between(before: &File, now: &File) -> Vec<Rename> {
    let [old_words, new_words] = [before, now].map(|file| {
        let leaves = descendants(file.tree.root_node()).filter(|node| node.child_count() == 0);
        leaves.map(|node| text(node, &file.text)).collect::<Vec<_>>()
    });
    let mut pairs = changed_ranges(&old_words, &new_words);
    pairs.retain(|(old, new)| old.len() == 1 && new.len() == 1);
    let pairs: BTreeSet<_> = pairs.into_iter().map(|(old, new)| (old_words[old.start], new_words[new.start])).collect();
    let [had, has] =
        [before, now].map(|file| BTreeSet::from_iter(definitions(file).map(|(scope, name, _)| (scope, name))));
    let mut renames = Vec::new();
    for (scope, old) in had.difference(&has) {
        let is_new = |new: &&str| has.contains(&(scope.clone(), *new)) && !had.contains(&(scope.clone(), *new));
        let new = pairs.iter().filter(|pair| pair.0 == *old).map(|pair| pair.1).find(is_new);
        let (file, scope, old) = (now.path.clone(), scope.clone(), (*old).to_owned());
        renames.extend(new.map(|new| Rename { file, scope, old, new: new.to_owned() }));
    }
    renames
}

/// Each name that a file defines, with the node that does it.
pub fn definitions(file: &File) -> impl Iterator<Item = (Scope, &str, Node<'_>)> {
    let source = &*file.text;
    let name_of = move |node| field_text(node, "name", source).or_else(|| field_text(node, "type", source));
    let is_type = |node: &Node<'_>| {
        ["class", "impl_", "struct_item", "type_spec", "interface"].iter().any(|it| node.kind().starts_with(it))
    };
    let type_around =
        move |node| ancestors(node).filter(is_type).find_map(name_of).map(|it| Scope::Type(it.to_owned()));
    let scope_of = move |node: Node<'_>| match function_of(node) {
        Some(function) => Scope::Function(function_name(function, source).to_owned()),
        None if node.kind() == "method_declaration" => Scope::Type(String::new()),
        None => ancestors(node)
            .filter(is_type)
            .find_map(|it| field_text(it, "name", source).or_else(|| field_text(it, "type", source)))
            .map_or(Scope::File, |it| Scope::Type(it.to_owned())),
    };
    descendants(file.tree.root_node()).flat_map(move |node| {
        let declares = ["_definition", "_declaration", "_item", "type_spec"].iter().any(|it| node.kind().ends_with(it));
        let mut found = Vec::new();
        if is_function(node) {
            let own = Scope::Function(function_name(node, source).to_owned());
            found.extend(parameters(node).into_iter().map(|name| (own.clone(), text(name, source), node)));
        }
        match binding(node).map(|(target, _)| unwrapped(target)) {
            Some(target) if target.kind() == "identifier" => found.push((scope_of(node), text(target, source), node)),
            Some(target) => {
                let is_first =
                    function_of(node).is_some_and(|it| matches!(name_of(it), Some("__init__" | "constructor")));
                let own =
                    member(target).filter(|(owner, _)| is_first && matches!(text(*owner, source), "self" | "this"));
                found.extend(own.and_then(|(_, name)| Some((type_around(node)?, text(name, source), node))));
            }
            None if declares => found.extend(field_text(node, "name", source).map(|name| (scope_of(node), name, node))),
            None => {}
        }
        found
    })
}

/// The name by which it is called.
fn function_name<'a>(function: Node<'_>, source: &'a str) -> &'a str {
    let own = field_text(function, "name", source).filter(|name| *name != "__init__");
    own.or_else(|| ancestors(function).take(3).find_map(|outer| field_text(outer, "name", source))).unwrap_or_default()
}

/// What an import calls a file.
fn module_name(path: &RelPath) -> &str {
    let stem = path.name().split('.').next().unwrap_or_default();
    let is_folder = ["__init__", "index", "mod"].contains(&stem) || path.name().ends_with(".go");
    path.as_str().rsplit('/').nth(1).filter(|_| is_folder).unwrap_or(stem)
}

impl Rename {
    /// The bytes of `file` at which the old name still means what was renamed.
    pub fn uses_in(&self, file: &File) -> Vec<std::ops::Range<usize>> {
        let source = &*file.text;
        let is_taken = |(scope, name, _): (Scope, &str, Node<'_>)| {
            name == self.old
                && matches!((&scope, &self.scope), (Scope::File, Scope::File) | (Scope::Type(_), Scope::Type(_)))
        };
        let is_import = |node: &Node<'_>| {
            is(*node, Kind::Import)
                || (node.kind() == "variable_declarator" && text(*node, source).contains("require("))
        };
        let imports: Vec<&str> =
            descendants(file.tree.root_node()).filter(is_import).map(|it| text(it, source)).collect();
        let imports: Vec<Vec<&str>> = imports.iter().map(|it| words(it)).filter(|it| self.is_imported_by(it)).collect();
        let is_home =
            file.path == self.file || (file.language == Language::Go && file.path.parent() == self.file.parent());
        if definitions(file).any(|it| binding(it.2).is_none_or(|_| !is_import(&it.2)) && is_taken(it)) {
            return Vec::new();
        }
        let is_use = |node: &Node<'_>| {
            let owner = node.parent().and_then(member).filter(|(_, name)| name == node).map(|(owner, _)| owner);
            let label = node.parent().filter(|it| it.kind() == "keyword_argument" && it.named_child(0) == Some(*node));
            match (&self.scope, owner) {
                (Scope::Function(name), None) => {
                    let callee =
                        label.and_then(|it| call(it.parent()?.parent()?)).map(|(it, _)| text(last_name(it), source));
                    let is_inside = ancestors(*node).any(|it| is_function(it) && function_name(it, source) == name);
                    callee == Some(name) || (file.path == self.file && is_inside && is_read(*node))
                }
                (Scope::Function(_), Some(_)) => false,
                // Other types may have a field of a common name too.
                (Scope::Type(name), _) => {
                    let is_distinct = self.old.trim_start_matches('_').contains(|c: char| c == '_' || c.is_uppercase());
                    let is_key = node.parent().is_some_and(|it| {
                        matches!(it.kind(), "field_initializer" | "literal_element" | "scoped_identifier")
                    });
                    (owner.is_some() || is_key)
                        && (is_home
                            || is_distinct
                            || !imports.is_empty()
                            || (!name.is_empty() && source.contains(name)))
                }
                (Scope::File, Some(owner)) => {
                    let owner = text(last_name(owner), source);
                    imports.iter().any(|words| words.contains(&owner)) || (is_home && owner == "exports")
                }
                (Scope::File, None) => {
                    let is_known =
                        is_home || imports.iter().any(|words| words.contains(&&*self.old) || words.contains(&"*"));
                    let is_qualified = node
                        .parent()
                        .and_then(|it| field_text(it, "path", source).or(field_text(it, "package", source)))
                        .is_some_and(|it| self.is_imported_by(&words(it)));
                    let is_hidden =
                        function_of(*node).is_some_and(|it| variables(it, source).iter().any(|it| it.name == self.old));
                    let is_field = matches!(node.kind(), "field_identifier" | "property_identifier");
                    (is_known || is_qualified) && !is_hidden && !is_field && label.is_none()
                }
            }
        };
        let is_listed = |node: Node<'_>| {
            let in_list =
                node.parent().filter(|it| is_string(*it)).and_then(|it| ancestors(it).take(2).find_map(binding));
            self.scope == Scope::File && in_list.is_some_and(|(target, _)| text(target, source) == "__all__")
        };
        let named =
            descendants(file.tree.root_node()).filter(|it| it.child_count() == 0 && text(*it, source) == self.old);
        named
            .filter(|it| (it.kind().contains("identifier") || is_listed(*it)) && is_use(it))
            .map(|it| it.byte_range())
            .collect()
    }

    /// Whether the words of an import lead to the renamed thing's file, or to a package around it.
    fn is_imported_by(&self, words: &[&str]) -> bool {
        let mut names = self.file.as_str().split('/').chain([module_name(&self.file), "crate", "super"]);
        names.any(|name| words.contains(&name))
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_-*".contains(c)).filter(|word| !word.is_empty()).collect()
}
