//! How well a name suits a place, by what stands around it. A name that slipped in does not suit it.

use languages::shapes::{binary, binding, call, index, is_comparison, last_name, member, unwrapped};
use languages::syntax::{ancestors, children, lines};
use languages::{Kind, is};
use tree_sitter::Node;

use super::EditSite;
use crate::edit::Sign;
use crate::likeness::likeness;
use crate::words::keyed;

/// The place of a variable, a field or a key.
pub struct Slot<'a> {
    /// The name that it is assigned to or from, passed as, or compared with.
    partner: Option<&'a str>,
    /// What stands before and after the name in its expression.
    frame: (&'a str, &'a str),
    /// The other items of its list.
    peers: Vec<&'a str>,
    pub is_target: bool,
}

impl<'a> Slot<'a> {
    pub fn of(site: &EditSite<'a>, name: Node<'a>) -> Self {
        let (whole, source) = (expression(site, name), site.source);
        let parent = whole.parent().and_then(|it| if unwrapped(it) == whole { it.parent() } else { Some(it) });
        let peers = parent.filter(|it| is_list(*it)).map(children).unwrap_or_default();
        Self {
            partner: parent.and_then(|parent| partner(site, parent, whole)).map(bare),
            frame: (&source[whole.start_byte()..name.start_byte()], &source[name.end_byte()..whole.end_byte()]),
            peers: peers.into_iter().filter(|peer| *peer != whole).map(|peer| site.text(peer)).collect(),
            is_target: parent.and_then(binding).is_some_and(|(target, _)| unwrapped(target) == whole),
        }
    }

    /// How much more each sign holds for `new` than for `old`.
    pub fn signs(&self, old: &str, new: &str) -> [Sign; 2] {
        let gain = |measure: &dyn Fn(&str) -> f64| measure(new) - measure(old);
        let is_twice = |name: &str| self.peers.contains(&&*format!("{}{name}{}", self.frame.0, self.frame.1));
        [
            ("name suits its partner", gain(&|name| self.partner.map_or(0.0, |partner| agreement(partner, name)))),
            ("name is twice in its list", gain(&|name| is_twice(name).into())),
        ]
    }
}

/// How much better two of a call's `arguments` suit their parameters the other way round.
pub fn gain_by_exchange<'a>(site: &EditSite<'a>, arguments: Node<'a>, pair: [Node<'a>; 2]) -> f64 {
    let (takes, given) = (parameters_for(site, arguments).unwrap_or_default(), children(arguments));
    let parameter = |argument| Some(takes.get(given.iter().position(|it| *it == argument)?)?.as_str());
    let [Some(first), Some(second)] = pair.map(parameter) else { return 0.0 };
    let [one, other] = pair.map(|argument| name_of(site, argument));
    agreement(one, second) + agreement(other, first) - agreement(one, first) - agreement(other, second)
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
    [Kind::Arguments, Kind::Tuple, Kind::List].into_iter().any(|kind| is(node, kind))
}

/// All of `a.name`, `a["name"]` or `a.get("name")`.
fn expression<'a>(site: &EditSite<'a>, name: Node<'a>) -> Node<'a> {
    let ends_with_it =
        |node: &Node<'a>| member(*node).or_else(|| keyed(*node, site.source)).is_some_and(|(_, last)| last == name);
    ancestors(name).take(2).find(ends_with_it).unwrap_or(name)
}

fn partner<'a>(site: &EditSite<'a>, parent: Node<'a>, whole: Node<'a>) -> Option<&'a str> {
    let (left, right) = if let Some((target, value)) = binding(parent) {
        (unwrapped(target), unwrapped(value?))
    } else if let Some(operation) = binary(parent).filter(|it| is_comparison(it.operator.kind())) {
        (operation.left, operation.right)
    } else if is(parent, Kind::Keyed) {
        let sides = children(parent);
        (*sides.first()?, *sides.last()?)
    } else {
        let place = children(parent).iter().position(|argument| *argument == whole)?;
        return parameters_for(site, parent)?.get(place).map(String::as_str);
    };
    Some(name_of(site, if left == whole { right } else { left }))
}

/// The parameters that the items of a call's `arguments` go to, if the callee is defined in this file.
fn parameters_for<'a>(site: &EditSite<'a>, arguments: Node<'a>) -> Option<&'a [String]> {
    let (callee, _) = arguments.parent().and_then(call).filter(|(_, given)| *given == arguments)?;
    let parameters = site.words.signatures.get(site.text(last_name(callee)))?;
    Some(&parameters[usize::from(parameters.first().is_some_and(|it| it == "self" || it == "cls"))..])
}

/// The word that says what a value is.
fn name_of<'a>(site: &EditSite<'a>, value: Node<'a>) -> &'a str {
    let named = match (keyed(value, site.source), call(value).or_else(|| index(value))) {
        (Some((_, key)), _) => key,
        (None, Some((owner, _))) => last_name(owner),
        (None, None) => last_name(value),
    };
    Some(site.text(named)).filter(|name| name.len() < 60 && lines(named).count() == 1).unwrap_or_default()
}
