//! How well a name suits a place, by what stands around it. A name that slipped in is a stranger there.

use std::collections::HashMap;
use std::ops::Range;

use tree_sitter::Node;

use super::Site;
use crate::repair::edit::{line_end, line_start};
use crate::repair::likeness::likeness;
use crate::repair::shapes::{
    binary, binding, call, index, is_comparison, last_name, member, statement_of, statements, unwrapped,
};
use crate::repair::words::keyed;
use crate::syntax::{ancestors, children, lines};

/// The logarithms of what each sign does to the odds of a name.
const NEARBY: f64 = 1.2;
const LIKE_PARTNER: f64 = 2.2;
const TWIN: f64 = -2.4;
/// The lines on each side that count as nearby.
const REACH: usize = 8;

/// The place of a variable, a field or a key.
pub struct Slot<'a> {
    /// For each word, from 0 to 1: how close it is.
    nearby: HashMap<&'a str, f64>,
    /// The name that it is assigned to or from, passed as, or compared with.
    partner: Option<&'a str>,
    /// What stands before and after the name in its expression.
    frame: (&'a str, &'a str),
    /// The other items of its list, or what the statements beside it assign to.
    peers: Vec<&'a str>,
    pub is_target: bool,
}

impl<'a> Slot<'a> {
    pub fn of(site: &Site<'a>, name: Node<'a>) -> Self {
        let whole = expression(site, name);
        let parent = whole.parent().and_then(|it| if unwrapped(it) == whole { it.parent() } else { Some(it) });
        let assignment = parent.filter(|it| binding(*it).is_some_and(|(target, _)| unwrapped(target) == whole));
        let peers = match (assignment, parent) {
            (Some(assignment), _) => targets_beside(assignment),
            (None, Some(list)) if is_list(list) => children(list).into_iter().filter(|it| *it != whole).collect(),
            _ => Vec::new(),
        };
        let source = site.source;
        Self {
            nearby: words_near(source, name.byte_range()),
            partner: parent.and_then(|parent| partner(site, parent, whole)).map(bare),
            frame: (&source[whole.start_byte()..name.start_byte()], &source[name.end_byte()..whole.end_byte()]),
            peers: peers.into_iter().map(|peer| site.text(peer)).collect(),
            is_target: assignment.is_some(),
        }
    }

    /// A factor for the odds that `new` was meant where `old` stands.
    pub fn favour(&self, old: &str, new: &str) -> f64 {
        let weighed = |name| self.signs(name).iter().zip([NEARBY, LIKE_PARTNER, TWIN]).map(|(a, b)| a * b).sum::<f64>();
        (weighed(new) - weighed(old)).exp()
    }

    fn signs(&self, name: &str) -> [f64; 3] {
        let is_twin =
            |peer: &&str| peer.strip_prefix(self.frame.0).and_then(|it| it.strip_suffix(self.frame.1)) == Some(name);
        [
            self.nearby.get(bare(name)).copied().unwrap_or(0.0),
            self.partner.map_or(0.0, |partner| agreement(partner, name)),
            f64::from(self.peers.iter().any(is_twin)),
        ]
    }
}

/// A factor for the odds that two of a call's `arguments` were meant the other way round.
pub fn exchange_favour<'a>(site: &Site<'a>, arguments: Node<'a>, pair: [Node<'a>; 2]) -> f64 {
    let (takes, given) = (parameters_for(site, arguments).unwrap_or_default(), children(arguments));
    let parameter = |argument| Some(takes.get(given.iter().position(|it| *it == argument)?)?.as_str());
    let [Some(first), Some(second)] = pair.map(parameter) else { return 1.0 };
    let [one, other] = pair.map(|argument| name_of(site, argument));
    let gain = agreement(one, second) + agreement(other, first) - agreement(one, first) - agreement(other, second);
    (LIKE_PARTNER * gain * 0.8).exp()
}

/// From 0 to 1: how far two names speak of the same thing.
fn agreement(left: &str, right: &str) -> f64 {
    let (left, right) = (bare(left), bare(right));
    if left.eq_ignore_ascii_case(right) { 1.0 } else { likeness(left, right).min(0.7).powi(2) }
}

fn bare(name: &str) -> &str {
    name.trim_matches(['"', '\'', '_'])
}

fn is_list(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "argument_list" | "arguments" | "tuple" | "list" | "array" | "expression_list" | "tuple_expression"
    )
}

/// All of `a.name`, `a["name"]` or `a.get("name")`.
fn expression<'a>(site: &Site<'a>, name: Node<'a>) -> Node<'a> {
    let ends_with_it =
        |node: &Node<'a>| member(*node).or_else(|| keyed(*node, site.source)).is_some_and(|(_, last)| last == name);
    ancestors(name).take(2).find(ends_with_it).unwrap_or(name)
}

fn targets_beside(assignment: Node<'_>) -> Vec<Node<'_>> {
    let block = statement_of(assignment).and_then(|statement| statement.parent());
    let others = block.map(statements).unwrap_or_default().into_iter().map(unwrapped).filter(|it| *it != assignment);
    others.filter_map(binding).map(|(target, _)| unwrapped(target)).filter(|it| it.kind() != "identifier").collect()
}

fn partner<'a>(site: &Site<'a>, parent: Node<'a>, whole: Node<'a>) -> Option<&'a str> {
    let (left, right) = if let Some((target, value)) = binding(parent) {
        (unwrapped(target), unwrapped(value?))
    } else if let Some(operation) = binary(parent).filter(|it| is_comparison(it.operator.kind())) {
        (operation.left, operation.right)
    } else if matches!(parent.kind(), "keyword_argument" | "pair" | "keyed_element" | "field_initializer") {
        let sides = children(parent);
        (*sides.first()?, *sides.last()?)
    } else {
        let place = children(parent).iter().position(|argument| *argument == whole)?;
        return parameters_for(site, parent)?.get(place).map(String::as_str);
    };
    Some(name_of(site, if left == whole { right } else { left }))
}

/// The parameters that the items of a call's `arguments` go to, if the callee is defined in this file.
fn parameters_for<'a>(site: &Site<'a>, arguments: Node<'a>) -> Option<&'a [String]> {
    let (callee, _) = arguments.parent().and_then(call).filter(|(_, given)| *given == arguments)?;
    let parameters = site.words.signatures.get(site.text(last_name(callee)))?;
    Some(&parameters[usize::from(parameters.first().is_some_and(|it| it == "self" || it == "cls"))..])
}

/// The word that says what a value is.
fn name_of<'a>(site: &Site<'a>, value: Node<'a>) -> &'a str {
    let named = match (keyed(value, site.source), call(value).or_else(|| index(value))) {
        (Some((_, key)), _) => key,
        (None, Some((owner, _))) => last_name(owner),
        (None, None) => last_name(value),
    };
    Some(site.text(named)).filter(|name| name.len() < 60 && lines(named).count() == 1).unwrap_or_default()
}

fn words_near(source: &str, name: Range<usize>) -> HashMap<&str, f64> {
    let (start, end) = (line_start(source, name.start), line_end(source, name.end));
    let before = source[..start].lines().rev().take(REACH).zip(1..);
    let after = source[end..].lines().skip(1).take(REACH).zip(1..);
    let own = [(&source[start..name.start], 1), (&source[name.end..end], 1)];
    let mut nearby = HashMap::new();
    for (line, distance) in own.into_iter().chain(before).chain(after) {
        for word in line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').take(200) {
            let closeness: &mut f64 = nearby.entry(bare(word)).or_default();
            *closeness = closeness.max(1.0 / f64::sqrt(f64::from(distance)));
        }
    }
    nearby.remove("");
    nearby
}
