//! The names that a file and its functions use: the material for edits that put one name for another.

use std::collections::{BTreeMap, BTreeSet};

use tree_sitter::Node;

use super::shapes::{binding, call, index, is_read, is_string, last_name, member, parameters, unwrapped};
use crate::syntax::{ancestors, children, descendants, field_text, is_function, text};

#[derive(Default)]
pub struct Words<'a> {
    /// For the text of each owner, the names that follow it after a dot.
    pub members: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// For the text of each owner, the quoted keys that it is asked for.
    pub keys: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// The short strings that could be keys, with their quotes.
    pub strings: BTreeSet<&'a str>,
    /// Names that are called, or defined as functions.
    pub called: BTreeSet<&'a str>,
    /// The parameters of the functions defined here.
    pub signatures: BTreeMap<&'a str, Vec<&'a str>>,
    pub globals: BTreeSet<&'a str>,
    /// The fields of the structs declared here.
    pub fields: BTreeSet<&'a str>,
    /// How often each name appears.
    pub uses: BTreeMap<&'a str, usize>,
}

impl<'a> Words<'a> {
    pub fn of(root: Node<'a>, source: &'a str) -> Self {
        let mut words = Self::default();
        for node in descendants(root).filter(Node::is_named) {
            let said = |node| text(node, source);
            if node.kind().ends_with("identifier") {
                *words.uses.entry(said(node)).or_default() += 1;
            } else if is_string(node) {
                let is_key =
                    |it: &&str| it.len() < 40 && it.starts_with(['"', '\'']) && !it.contains([' ', '\\', '\n']);
                words.strings.extend(Some(said(node)).filter(is_key));
            } else if let Some((owner, name)) = member(node) {
                words.members.entry(said(owner)).or_default().insert(said(name));
            } else if let Some((callee, _)) = call(node) {
                words.called.insert(said(last_name(callee)));
            } else if node.kind() == "field_declaration" {
                words.fields.extend(field_text(node, "name", source));
            } else if let Some(name) = field_text(node, "name", source).filter(|_| is_function(node)) {
                words.define(node, name, source);
            } else if let Some((target, _)) = binding(node)
                && target.kind() == "identifier"
                && said(target).starts_with(|first: char| !first.is_lowercase() || node.kind() == "const_spec")
                && !ancestors(node).any(is_function)
            {
                words.globals.insert(said(target));
            }
            if let Some((owner, key)) = keyed(node, source) {
                words.keys.entry(said(owner)).or_default().insert(said(key));
            }
        }
        words
    }

    fn define(&mut self, function: Node<'a>, name: &'a str, source: &'a str) {
        self.called.insert(name);
        self.signatures.insert(name, parameters(function).into_iter().map(|name| text(name, source)).collect());
        if ancestors(function).any(|around| matches!(around.kind(), "class_definition" | "class_body" | "impl_item")) {
            for owner in ["self", "this"] {
                self.members.entry(owner).or_default().insert(name);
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

/// Names that are easily taken for each other, in any of the languages.
const SIBLINGS: &str = "min max, any all, some every, floor ceil round trunc int, int float, sum len, abs int, \
    sorted reversed list, list tuple set, str repr, ord chr, keys values items entries, append extend insert add, \
    push unshift, pop shift popleft, append appendleft, add update, remove discard, get pop setdefault, \
    strip lstrip rstrip, trim trimstart trimend, trim trim_start trim_end, trimspace trimleft trimright, \
    trimprefix trimsuffix, strip_prefix strip_suffix, removeprefix removesuffix, split rsplit, partition rpartition, \
    find rfind, index rindex lastindex, indexof lastindexof, find findindex filter, map foreach filter flatmap, \
    startswith endswith, starts_with ends_with, hasprefix hassuffix contains, lower upper title capitalize, \
    tolower toupper, tolowercase touppercase, to_lowercase to_uppercase, ljust rjust center, padstart padend, \
    match search fullmatch, encode decode, isinstance issubclass, getattr hasattr, isdigit isalpha isalnum, \
    union intersection difference, copy deepcopy, slice splice, replace replaceall, parseint parsefloat, \
    is_some is_none, is_ok is_err, take skip, first last, left right, start end stop, begin end, prev next, \
    previous next, before after, open close, read write, load dump, loads dumps, width height, row col column, x y, \
    key value, src dst, source target, old new, lo hi, low high, head tail, in out, input output, get set, \
    push pop, enter exit leave, indent outdent dedent, prefix suffix, positive negative, enable disable, i j k";

fn sibling_groups(word: &str) -> impl Iterator<Item = impl Iterator<Item = &'static str>> {
    let groups = SIBLINGS.split(", ").filter(move |group| group.split(' ').any(|it| it.eq_ignore_ascii_case(word)));
    groups.map(|group| group.split(' '))
}

/// The well-known functions that `name` is taken for, spelt in its style.
pub fn siblings(name: &str) -> Vec<String> {
    const INNER: [&str; 14] = [
        "Start", "End", "With", "Of", "Index", "Case", "Lower", "Upper", "Prefix", "Suffix", "Each", "All", "Left",
        "Right",
    ];
    let has_capitals = name.contains(char::is_uppercase);
    let spelt = |other: &str| {
        let mut other = other.to_owned();
        for word in INNER.iter().chain(&["Int", "Float", "Space", "Map"]).filter(|_| has_capitals) {
            if let Some(at) = other.rfind(&word.to_lowercase()).filter(|at| *at > 0) {
                other[at..=at].make_ascii_uppercase();
            }
        }
        if name.starts_with(char::is_uppercase) {
            other[..1].make_ascii_uppercase();
        }
        other
    };
    sibling_groups(name).flatten().filter(|other| !other.eq_ignore_ascii_case(name)).map(spelt).collect()
}

/// The words of `snake_case` or `camelCase`, in lower case.
fn pieces(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if letter.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// From 0 to 1: how easily one name is written for the other.
pub fn likeness(left: &str, right: &str) -> f64 {
    let (ours, theirs) = (pieces(left), pieces(right));
    let common = ours.iter().filter(|piece| theirs.contains(piece)).count();
    let mut differing = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours != theirs);
    if let (Some((ours_only, theirs_only)), None) = (differing.next(), differing.next())
        && ours.len() == theirs.len()
        && sibling_groups(ours_only).flatten().any(|other| other == theirs_only)
    {
        return 1.0;
    }
    let by_words = 1.6 * common as f64 / (ours.len() + theirs.len()).max(1) as f64;
    let by_letters = strsim::normalized_damerau_levenshtein(left, right);
    by_words.max(if by_letters > 0.5 { by_letters } else { 0.0 })
}
