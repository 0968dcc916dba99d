//! A wrong variable, field, function or key, and an argument that was left out.

use std::collections::BTreeMap;

use languages::shapes::{binding, call, index, is_callee, is_read, last_name, member, unwrapped};
use languages::syntax::{ancestors, children, field_text};
use languages::{Kind, Language, is};
use tree_sitter::Node;

use super::EditSite;
use super::fit::Slot;
use crate::edit::Family::{self, Argument, Key, Member, Variable};
use crate::edit::Sign;
use crate::likeness::{likeness, siblings};
use crate::words::keyed;

pub const OTHER_LEVEL: &str = "other level";

/// How many other names are tried in one place.
const CHOICES: usize = 16;

/// Names, each with the signs that hold for it.
#[derive(Default)]
struct Choices(BTreeMap<String, Vec<Sign>>);

impl Choices {
    fn add<const N: usize>(&mut self, name: impl Into<String>, signs: [(&'static str, bool); N]) {
        let known = self.0.entry(name.into()).or_default();
        for (sign, _) in signs.into_iter().filter(|(_, holds)| *holds) {
            known.extend(Some((sign, 1.0)).filter(|new| !known.contains(new)));
        }
    }

    fn offer<'a>(mut self, site: &mut EditSite<'a>, node: Node<'a>, family: Family, kind: &'static str) {
        let (said, first) = (site.text(node), site.edits.len());
        self.0.remove(said);
        if self.0.is_empty() {
            return;
        }
        let (slot, crowd) = (Slot::of(site, node), (self.0.len().min(CHOICES) as f64).ln());
        for (name, signs) in self.0 {
            let edit = site.replace(node, &name, family, kind);
            edit.with("many names to choose from", crowd).with("name is set here", slot.is_target);
            signs.into_iter().chain(slot.signs(said, &name)).for_each(|(sign, amount)| _ = edit.with(sign, amount));
        }
        site.edits[first..].sort_by(|left, right| right.odds.total_cmp(&left.odds));
        site.edits.truncate(first + CHOICES);
    }
}

pub fn propose<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    if is_read(node) && is_callee(node) && site.variable(site.text(node)).is_none() {
        function(site, node);
    } else if is_read(node) || (node.kind() == "identifier" && is_reassigned(site, node)) {
        variable(site, node);
    }
    if let Some((owner, name)) = member(node) {
        field(site, node, owner, name);
    }
    if let Some((owner, key)) = keyed(node, site.source) {
        keys(site, owner, key);
    }
    if let Some((callee, arguments)) = call(node) {
        left_out(site, callee, arguments);
    }
}

fn is_reassigned<'a>(site: &EditSite<'a>, node: Node<'a>) -> bool {
    let assignment = node.parent().and_then(|it| if it.kind() == "expression_list" { it.parent() } else { Some(it) });
    assignment.and_then(binding).is_some_and(|(target, _)| unwrapped(target) == node)
        && site.variable(site.text(node)).is_some_and(|variable| variable.since <= node.start_byte())
}

fn variable<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    let (name, mut choices) = (site.text(node), Choices::default());
    if site.words.globals.contains(name) {
        for other in &site.words.globals {
            choices.add(other, [("name is never read", site.words.uses.get(other) == Some(&1))]);
        }
        return choices.offer(site, node, Variable, "other constant");
    }
    let Some(current) = site.variable(name).filter(|_| !matches!(name, "self" | "cls")) else { return };
    let orphans = current.reads == 1 && is_read(node);
    let used_as = node.parent().and_then(member).map(|(_, field)| site.text(field));
    let is_owner = node.parent().and_then(|it| member(it).or_else(|| index(it))).is_some_and(|(it, _)| it == node);
    for other in site.in_scope(node) {
        let is_unused_in_go = orphans && site.language == Language::Go && !current.is_parameter;
        let has_other_type = site.language.is_typed && current.kind.zip(other.kind).is_some_and(|(a, b)| a != b);
        if !is_unused_in_go && !has_other_type {
            let is_level = is_owner && (other.part_of == Some(name) || current.part_of == Some(other.name));
            let has_field = is_level || used_as.is_some_and(|field| site.words.has_member(other.name, field));
            let reading = [("name is never read", other.reads == 0), ("leaves a name unread", orphans)];
            choices.add(other.name, [reading[0], reading[1], ("name has that field", has_field)]);
        }
    }
    choices.offer(site, node, Variable, "other variable");
}

fn function<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    let (name, mut choices) = (site.text(node), Choices::default());
    siblings(name).into_iter().for_each(|other| choices.add(other, [("well-known sibling", true)]));
    site.words.called.iter().filter(|other| likeness(name, other) > 0.45).for_each(|other| choices.add(other, []));
    choices.offer(site, node, Member, "other function");
}

fn field<'a>(site: &mut EditSite<'a>, node: Node<'a>, owner: Node<'a>, name: Node<'a>) {
    let (said, called, words, mut choices) = (site.text(name), is_callee(node), site.words, Choices::default());
    let of_owner = words.members.get(site.text(owner));
    let class = ancestors(node).find(|around| is(*around, Kind::Class) && around.child_by_field_name("name").is_some());
    let surroundings = class.unwrap_or(site.root).byte_range();
    let reads = |name: &str| words.field_reads.get(name).copied().filter(|_| !words.called.contains(name));
    let declared = words.fields.iter().map(|field| (field, &[][..]));
    let is_not_callable = called && site.clue.lines.contains(&site.line) && site.clue.message.contains("not callable");
    for (other, ends) in of_owner.into_iter().flatten().map(|(other, ends)| (other, &ends[..])).chain(declared) {
        let end = ends.iter().find(|end| surroundings.contains(end));
        // A field that nothing reads may hold a function.
        let is_unread = end.is_some() && reads(other) == Some(0);
        if is_unread
            || words.called.contains(other) == called
            || end.is_some_and(|end| site.source[*end..].starts_with('(') == called)
        {
            let reading =
                [("name is never read", reads(other) == Some(0)), ("leaves a name unread", reads(said) == Some(1))];
            choices.add(other, [reading[0], reading[1], ("field of the same class", end.is_some())]);
            choices.add(other, [("the failure asks for it", is_not_callable)]);
        }
    }
    for other in siblings(said).into_iter().filter(|other| called || words.uses.contains_key(&**other)) {
        choices.add(other, [("well-known sibling", true)]);
    }
    choices.offer(site, name, Member, if called { "other function" } else { "other field" });

    let mut levels = Choices::default();
    for level in of_owner.into_iter().flat_map(BTreeMap::keys).filter(|it| *it != said && !words.called.contains(*it)) {
        let longer = format!("{}.{level}", site.text(owner));
        let has_it = words.has_member(&longer, said);
        if has_it || !matches!(site.text(owner), "self" | "this") {
            levels.add(longer, [("name has that field", has_it)]);
        }
    }
    member(owner).into_iter().for_each(|(outer, _)| levels.add(site.text(outer), []));
    if !called {
        levels.offer(site, owner, Member, OTHER_LEVEL);
    }
}

fn keys<'a>(site: &mut EditSite<'a>, owner: Node<'a>, key: Node<'a>) {
    let (said, mut choices) = (site.text(key), Choices::default());
    let of_owner = site.words.keys.get(site.text(owner)).cloned().unwrap_or_default();
    for other in site.words.keys.values().flatten() {
        choices.add(other, []);
    }
    if site.source.matches(said).count() == 1 {
        let (quote, bare) = (&said[..said.ceil_char_boundary(1)], said.trim_matches(['"', '\'']));
        let own = site.words.strings.iter().map(|it| it.trim_matches(['"', '\'']));
        let known = own.chain(site.clue.strings.iter().map(String::as_str));
        for other in known.filter(|other| other.len() > 3 && other.len().abs_diff(bare.len()) <= 1) {
            if strsim::osa_distance(bare, other) == 1 {
                choices.add(format!("{quote}{other}{quote}"), [("key is one letter from a known string", true)]);
            }
        }
    }
    choices.offer(site, key, Key, "other key");

    let mut levels = Choices::default();
    for level in of_owner.iter().filter(|level| **level != said && site.language != Language::Go) {
        levels.add(format!("{}[{level}]", site.text(owner)), []);
    }
    index(owner).into_iter().for_each(|(outer, _)| levels.add(site.text(outer), []));
    levels.offer(site, owner, Key, OTHER_LEVEL);
}

/// A parameter that the function has, and does not hand to a callee that takes it too.
fn left_out<'a>(site: &mut EditSite<'a>, callee: Node<'a>, arguments: Node<'a>) {
    let given = children(arguments);
    if site.language.is_typed || !is(arguments, Kind::Arguments) {
        return;
    }
    let takes = site.words.signatures.get(site.text(last_name(callee)));
    let is_given = |name: &str| {
        given.iter().any(|it| site.text(*it) == name || field_text(*it, "name", site.source) == Some(name))
    };
    let unused = site.in_scope(arguments).filter(|it| !is_given(it.name));
    let mut missing: Vec<_> = unused.map(|it| (it.name, it.is_parameter && it.reads == 0)).collect();
    missing.retain(|(name, is_idle)| takes.map_or(*is_idle, |takes| takes.iter().any(|it| it == name)));
    let (at, comma) = given.last().map_or((arguments.start_byte() + 1, ""), |last| (last.end_byte(), ", "));
    for (name, is_idle) in missing {
        let passed = if site.is_python() { format!("{comma}{name}={name}") } else { format!("{comma}{name}") };
        site.offer(at..at, passed, Argument, "argument passed on").with("name is never read", is_idle);
    }
}
