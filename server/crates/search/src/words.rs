//! The names that a file and its functions use: the material for edits that put one name for another.

use std::collections::{BTreeMap, BTreeSet};

use languages::shapes::{binding, call, index, is_read, is_string, last_name, member, parameters, unwrapped};
use languages::syntax::{ancestors, children, descendants, field_text, is_function, text};
use tree_sitter::Node;

type Names = BTreeSet<String>;

#[derive(Default)]
pub struct Words {
    /// For the text of each owner, the names that follow it after a dot, each with the bytes where it ends.
    pub members: BTreeMap<String, BTreeMap<String, Vec<usize>>>,
    /// How often each field is read.
    pub field_reads: BTreeMap<String, i32>,
    /// For the text of each owner, the quoted keys that it is asked for.
    pub keys: BTreeMap<String, Names>,
    /// The short strings that could be keys, with their quotes.
    pub strings: Names,
    /// Names that are called, or defined as functions.
    pub called: Names,
    /// The parameters of the functions defined here.
    pub signatures: BTreeMap<String, Vec<String>>,
    pub globals: Names,
    /// The fields of the structs declared here.
    pub fields: Names,
    /// How often each name appears.
    pub uses: BTreeMap<String, usize>,
}

impl Words {
    pub fn of(root: Node<'_>, source: &str) -> Self {
        let mut words = Self::default();
        let said = |node| text(node, source).to_owned();
        for node in descendants(root).filter(Node::is_named) {
            if node.kind().ends_with("identifier") {
                *words.uses.entry(said(node)).or_default() += 1;
            } else if is_string(node) {
                let it = text(node, source);
                if it.len() < 40 && it.starts_with(['"', '\'']) && !it.contains([' ', '\\', '\n']) {
                    words.strings.insert(it.to_owned());
                }
            } else if let Some((owner, name)) = member(node) {
                words.members.entry(said(owner)).or_default().entry(said(name)).or_default().push(name.end_byte());
                *words.field_reads.entry(said(name)).or_default() += 1;
            } else if let Some((callee, _)) = call(node) {
                words.called.insert(said(last_name(callee)));
            } else if node.kind() == "field_declaration" {
                words.fields.extend(node.child_by_field_name("name").map(said));
            } else if let Some(name) = field_text(node, "name", source).filter(|_| is_function(node)) {
                words.define(node, name, source);
            } else if let Some((target, _)) = binding(node) {
                words.bind(node, unwrapped(target), source);
            }
            if let Some((owner, key)) = keyed(node, source) {
                words.keys.entry(said(owner)).or_default().insert(said(key));
            }
        }
        words
    }

    pub fn has_member(&self, owner: &str, name: &str) -> bool {
        self.members.get(owner).is_some_and(|names| names.contains_key(name))
    }

    fn define(&mut self, function: Node<'_>, name: &str, source: &str) {
        self.called.insert(name.to_owned());
        let takes = parameters(function).into_iter().map(|name| text(name, source).to_owned());
        self.signatures.insert(name.to_owned(), takes.collect());
        if ancestors(function).any(|around| matches!(around.kind(), "class_definition" | "class_body" | "impl_item")) {
            for owner in ["self", "this"] {
                self.members.entry(owner.to_owned()).or_default().entry(name.to_owned()).or_default();
            }
        }
    }

    fn bind(&mut self, binding: Node<'_>, target: Node<'_>, source: &str) {
        let name = text(last_name(target), source);
        if member(target).is_some() && !binding.kind().contains("augmented") {
            *self.field_reads.entry(name.to_owned()).or_default() -= 1;
        } else if target.kind() == "identifier" && !ancestors(binding).any(is_function) {
            if ancestors(binding).any(|around| around.kind() == "class_definition") {
                let own = self.members.entry("self".to_owned()).or_default();
                own.entry(name.to_owned()).or_default().push(target.end_byte());
                self.field_reads.entry(name.to_owned()).or_default();
            }
            if name.starts_with(|first: char| !first.is_lowercase()) || binding.kind() == "const_spec" {
                self.globals.insert(name.to_owned());
            }
        }
    }
}

/// The owner and the quoted key of `owner["key"]` or `owner.get("key")`.
pub fn keyed<'a>(node: Node<'a>, source: &str) -> Option<(Node<'a>, Node<'a>)> {
    let asked = || {
        let (callee, arguments) = call(node)?;
        let (owner, method) = member(callee)?;
        matches!(text(method, source), "get" | "Get" | "pop" | "setdefault" | "has")
            .then_some((owner, *children(arguments).first()?))
    };
    index(node).or_else(asked).filter(|(_, key)| is_string(*key))
}

pub struct Variable<'a> {
    pub name: &'a str,
    /// The byte from which it has a value.
    pub since: usize,
    pub is_parameter: bool,
    pub reads: usize,
    /// Its declared type.
    pub kind: Option<&'a str>,
    /// The owner whose field or item it was first given.
    pub part_of: Option<&'a str>,
}

/// The variables of a function and of the functions around it.
pub fn variables<'a>(function: Node<'a>, source: &'a str) -> Vec<Variable<'a>> {
    let mut found: Vec<Variable<'a>> = Vec::new();
    let mut add = |name: Node<'a>, since, is_parameter| {
        let kind = name.parent().and_then(|declaration| field_text(declaration, "type", source));
        let value = ancestors(name).take(2).find_map(binding).and_then(|(_, value)| value).map(unwrapped);
        let part_of =
            value.and_then(|value| member(value).or_else(|| index(value))).map(|(owner, _)| text(owner, source));
        let name = text(name, source);
        if name != "_" && found.iter().all(|known| known.name != name) {
            found.push(Variable { name, since, is_parameter, reads: 0, kind, part_of });
        }
    };
    let nest: Vec<_> = std::iter::once(function).chain(ancestors(function).filter(|it| is_function(*it))).collect();
    for name in nest.iter().flat_map(|function| parameters(*function)) {
        add(name, 0, true);
    }
    let outermost = nest.last().copied().unwrap_or(function);
    for node in descendants(outermost) {
        let Some((target, value)) = binding(node) else { continue };
        // A comprehension's variable is used before the clause that binds it.
        let since = match node.parent().filter(|_| node.kind() == "for_in_clause") {
            Some(comprehension) => comprehension.start_byte(),
            None => value.unwrap_or(target).end_byte(),
        };
        if descendants(target).all(|part| member(part).or_else(|| index(part)).is_none()) {
            descendants(target).filter(|name| name.kind() == "identifier").for_each(|name| add(name, since, false));
        }
    }
    for node in descendants(outermost).filter(|node| node.kind().ends_with("identifier")) {
        if let Some(variable) = found.iter_mut().find(|variable| variable.name == text(node, source)) {
            variable.reads += usize::from(node.kind() == "shorthand_property_identifier" || is_read(node));
        }
    }
    found
}
