//! A wrong variable, field, function or key, and an argument that was left out.

use std::collections::BTreeMap;

use tree_sitter::Node;

use super::Site;
use super::fit::Slot;
use crate::repair::edit::Family::{self, Argument, Key, Member, Variable};
use crate::repair::likeness::{likeness, siblings};
use crate::repair::shapes::{binding, call, index, is_callee, is_read, last_name, member, unwrapped};
use crate::repair::words::keyed;
use crate::syntax::{Language, ancestors, children, field_text};

/// How many other names are tried in one place.
const CHOICES: usize = 16;
/// A variable or field is mistaken less often where it is set than where it is read.
const TARGET: f64 = 0.2;
/// For a name that is set and never read: the mark that such a slip leaves.
const IDLE: f64 = 5.0;

/// Names with weights.
#[derive(Default)]
struct Choices(BTreeMap<String, f64>);

impl Choices {
    fn add(&mut self, name: impl Into<String>, weight: f64) {
        let known = self.0.entry(name.into()).or_default();
        *known = known.max(weight);
    }

    /// Shares `odds` among the best names, so that a crowded scope does not drown the other families.
    fn offer<'a>(mut self, site: &mut Site<'a>, node: Node<'a>, family: Family, odds: f64) {
        let said = site.text(node);
        self.0.remove(said);
        if self.0.is_empty() {
            return;
        }
        let mut weights: Vec<_> = self.0.values().copied().collect();
        weights.sort_by(|left, right| right.total_cmp(left));
        let total = 2.0 + weights.iter().take(CHOICES).sum::<f64>();
        let slot = Slot::of(site, node);
        let odds = if slot.is_target && family != Key { odds * TARGET } else { odds };
        // An edit that leaves a field without a reader is suspect.
        let is_field = |name: &str| family == Member && !slot.is_target && !site.words.called.contains(name);
        let reads = |name: &str| site.words.field_reads.get(name).copied().filter(|_| is_field(name));
        let odds = if reads(said) == Some(1) { odds / IDLE } else { odds };
        let weigh = |(name, weight): (String, f64)| {
            let is_unused =
                family == Variable && site.variable(&name).is_some_and(|it| it.reads == 0 && !it.is_parameter);
            let idleness = if is_unused || reads(&name) == Some(0) { IDLE } else { 1.0 };
            (odds * weight / total * idleness * slot.favour(said, &name), name)
        };
        let mut ranked: Vec<_> = self.0.into_iter().map(weigh).collect();
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        for (odds, name) in ranked.into_iter().take(CHOICES) {
            site.replace(node, name, family, odds);
        }
    }
}

fn weight(name: &str, other: &str) -> f64 {
    1.0 + 5.0 * likeness(name, other).powi(2)
}

pub fn propose<'a>(site: &mut Site<'a>, node: Node<'a>) {
    if is_read(node) {
        if is_callee(node) && site.variable(site.text(node)).is_none() {
            function(site, node)
        } else {
            variable(site, node)
        }
    } else if node.kind() == "identifier" && is_reassigned(site, node) {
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

fn is_reassigned<'a>(site: &Site<'a>, node: Node<'a>) -> bool {
    let assignment = node.parent().and_then(|it| if it.kind() == "expression_list" { it.parent() } else { Some(it) });
    assignment.and_then(binding).is_some_and(|(target, _)| unwrapped(target) == node)
        && site.variable(site.text(node)).is_some_and(|variable| variable.since <= node.start_byte())
}

fn variable<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let name = site.text(node);
    let current = site.variable(name);
    let is_constant = site.words.globals.contains(name);
    let mut choices = Choices::default();
    if matches!(name, "self" | "cls") {
        for other in site.in_scope(node).filter(|other| other.name == "other") {
            choices.add(other.name, 2.0);
        }
        return choices.offer(site, node, Variable, 0.8);
    }
    let used_as = node.parent().and_then(member).map(|(_, field)| site.text(field));
    // A variable that nothing reads is the mark that such a slip leaves; an edit that leaves one is suspect.
    let orphans = current.is_some_and(|current| current.reads == 1) && is_read(node);
    if orphans && site.language == Language::Go && current.is_some_and(|current| !current.is_parameter) {
        // Go would not compile it.
        return;
    }
    for other in site.in_scope(node).filter(|_| current.is_some() || is_constant) {
        let mut weight = weight(name, other.name) * if other.reads == 0 { 8.0 } else { 1.0 };
        if let Some((ours, theirs)) = current.and_then(|current| current.kind).zip(other.kind) {
            weight *= if ours == theirs {
                2.0
            } else if site.is_typed() {
                0.02
            } else {
                0.4
            };
        }
        let is_owner = node.parent().and_then(|it| member(it).or_else(|| index(it))).is_some_and(|(it, _)| it == node);
        if is_owner && (other.part_of == Some(name) || current.is_some_and(|it| it.part_of == Some(other.name))) {
            // The right name, read from the wrong level.
            weight *= 6.0;
        } else if let Some(field) = used_as {
            weight *= if site.words.has_member(other.name, field) { 2.0 } else { 0.5 };
        }
        choices.add(other.name, if is_constant { weight / 3.0 } else { weight });
    }
    for other in &site.words.globals {
        let is_unused = site.words.uses.get(other) == Some(&1);
        if is_constant || (current.is_some() && is_unused) {
            choices.add(other, weight(name, other) * if is_unused && is_constant { 4.0 } else { 0.6 });
        }
    }
    if name == "other" {
        choices.add("self", 2.0);
    }
    choices.offer(site, node, Variable, if orphans { 0.07 } else { 0.55 });
}

fn function<'a>(site: &mut Site<'a>, node: Node<'a>) {
    let name = site.text(node);
    let mut choices = Choices::default();
    siblings(name).into_iter().for_each(|other| choices.add(other, 6.0));
    for other in site.words.called.iter().filter(|other| likeness(name, other) > 0.45) {
        choices.add(other, weight(name, other) / 2.0);
    }
    choices.offer(site, node, Member, 1.0);
}

fn field<'a>(site: &mut Site<'a>, node: Node<'a>, owner: Node<'a>, name: Node<'a>) {
    let (said, called) = (site.text(name), is_callee(node));
    let words = site.words;
    let mut choices = Choices::default();
    let of_owner = words.members.get(site.text(owner));
    let class = ancestors(node).find(|around| matches!(around.kind(), "class_definition" | "class_declaration"));
    let surroundings = class.unwrap_or(site.root).byte_range();
    let next =
        site.source.get(node.end_byte()..=node.end_byte()).filter(|next| "[.(".contains(next)).unwrap_or_default();
    let declared = words.fields.iter().map(|field| (field, &[][..]));
    for (other, ends) in of_owner.into_iter().flatten().map(|(other, ends)| (other, &ends[..])).chain(declared) {
        let mut ends = ends.iter().filter(|end| surroundings.contains(end)).peekable();
        let is_called_here = ends.peek().map(|end| site.source[**end..].starts_with('('));
        if words.called.contains(other) == called || is_called_here == Some(called) {
            // The same word stands for other objects in other classes.
            let nearness = if ends.peek().is_none() {
                0.2
            } else if ends.any(|end| site.source[*end..].starts_with(next)) {
                3.0
            } else {
                1.0
            };
            choices.add(other, weight(said, other) * nearness);
        }
    }
    for other in words.field_reads.keys().filter(|other| other.starts_with(&said[..said.floor_char_boundary(1)])) {
        if likeness(said, other) > 0.6 {
            choices.add(other, weight(said, other) / 3.0);
        }
    }
    for other in siblings(said).into_iter().filter(|other| called || words.uses.contains_key(&**other)) {
        choices.add(other, 14.0);
    }
    let inner: Vec<_> = of_owner
        .into_iter()
        .flat_map(BTreeMap::keys)
        .filter(|it| **it != said && !words.called.contains(*it))
        .collect();
    let inner: Vec<_> = inner.iter().map(|level| format!("{}.{level}", site.text(owner))).collect();
    choices.offer(site, name, Member, if called { 0.9 } else { 0.65 });

    // The right name at the wrong level.
    let mut levels = Choices::default();
    for longer in inner {
        let has_it = words.has_member(&longer, said);
        if has_it || site.words.members.contains_key(&*longer) || !matches!(site.text(owner), "self" | "this") {
            levels.add(longer, if has_it { 3.0 } else { 0.5 });
        }
    }
    if let Some((outer, _)) = member(owner) {
        levels.add(site.text(outer), 1.0);
    }
    if !called {
        levels.offer(site, owner, Member, 0.4);
    }
    if !called && site.in_scope(node).any(|variable| variable.name == said) && site.is_python() {
        site.replace(node, said, Variable, 0.15);
    }
}

fn keys<'a>(site: &mut Site<'a>, owner: Node<'a>, key: Node<'a>) {
    let said = site.text(key);
    let of_owner = site.words.keys.get(site.text(owner)).cloned().unwrap_or_default();
    let mut choices = Choices::default();
    for other in site.words.keys.values().flatten() {
        choices.add(other, weight(said, other) * if of_owner.contains(other) { 2.0 } else { 0.5 });
    }
    // What the failure says it lacks.
    let quote = &said[..said.ceil_char_boundary(1)];
    let named = site.clue.message.split(['\'', '"']).skip(1).step_by(2).take(2);
    for other in named.filter(|it| matches!(quote, "'" | "\"") && it.len() < 40 && !it.contains([' ', '\\', '\n'])) {
        choices.add(format!("{quote}{other}{quote}"), weight(said, other) * 2.0);
    }
    // A key that is spelt nearly as another string, and nowhere else as it is, is a typing error.
    if site.source.matches(said).count() == 1 {
        let bare = said.trim_matches(['"', '\'']);
        let known = site
            .words
            .strings
            .iter()
            .map(|it| it.trim_matches(['"', '\'']))
            .chain(site.clue.strings.iter().map(String::as_str));
        for other in known.filter(|other| other.len() > 3 && other.len().abs_diff(bare.len()) <= 1) {
            if strsim::osa_distance(bare, other) == 1 {
                choices.add(format!("{quote}{other}{quote}"), 60.0);
            }
        }
    }
    choices.offer(site, key, Key, 1.3);

    let mut levels = Choices::default();
    for level in of_owner.iter().filter(|level| **level != said && site.language != Language::Go) {
        levels.add(format!("{}[{level}]", site.text(owner)), 1.0);
    }
    if let Some((outer, _)) = index(owner) {
        levels.add(site.text(outer), 2.0);
    }
    levels.offer(site, owner, Key, 0.2);
}

/// A parameter that the function has, and does not hand to a callee that takes it too.
fn left_out<'a>(site: &mut Site<'a>, callee: Node<'a>, arguments: Node<'a>) {
    let given = children(arguments);
    if site.is_typed() || !matches!(arguments.kind(), "argument_list" | "arguments") {
        return;
    }
    let takes = site.words.signatures.get(site.text(last_name(callee)));
    let is_given = |name: &str| {
        given.iter().any(|it| site.text(*it) == name || field_text(*it, "name", site.source) == Some(name))
    };
    let missing: Vec<_> = site
        .in_scope(arguments)
        .filter(|variable| !is_given(variable.name))
        .filter_map(|variable| {
            let is_idle = variable.is_parameter && variable.reads == 0;
            match takes.map(|takes| takes.iter().any(|it| it == variable.name)) {
                Some(true) => Some((variable.name, if is_idle { 1.5 } else { 0.3 })),
                None if is_idle => Some((variable.name, 0.3)),
                _ => None,
            }
        })
        .collect();
    let (at, comma) = given.last().map_or((arguments.start_byte() + 1, ""), |last| (last.end_byte(), ", "));
    for (name, odds) in missing {
        if site.is_python() {
            site.offer(at..at, format!("{comma}{name}={name}"), Argument, odds);
        }
        site.offer(at..at, format!("{comma}{name}"), Argument, odds / 2.0);
    }
}
