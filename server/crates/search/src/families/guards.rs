//! A missing check for zero, for an empty collection or for a missing value, where the failure shows one.

use languages::shapes::{
    binary, binding, call, function_of, index, is_callee, is_condition, is_loop, is_place, is_read, is_string,
    last_name, member, statement_of, statements, unary, unwrapped,
};
use languages::syntax::{ancestors, children, descendants, is_literal, lines};
use languages::{Kind, Language, is};
use tree_sitter::Node;

use super::EditSite;
use super::exits::fallbacks;
use crate::edit::Family::Guard;
use crate::edit::{Edit, line_start};

pub const MAY_HIDE_THE_FAULT: &str = "guard may hide the fault";
const AT_THE_CRASH: &str = "guard at the crash";

#[derive(Clone, Copy, PartialEq)]
enum Hazard {
    Zero,
    Empty,
    Missing,
}

impl Hazard {
    fn is_named_in(self, message: &str) -> bool {
        let signs: &[&str] = match self {
            Self::Zero => &["ZeroDivision", "by zero", "divisor of zero", "NaN", "Inf"],
            Self::Empty => &["IndexError", "out of range", "out of bounds", "empty", "StopIteration", "of undefined"],
            Self::Missing => &["None", "nil pointer", "of undefined", "of null", "not iterable"],
        };
        signs.iter().any(|sign| message.contains(sign))
    }
}

pub fn propose<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    if site.function.is_none() {
        return;
    }
    let message = &site.clue.message;
    let crashed_here = statement_of(node).is_some_and(|it| site.clue.lines.range(lines(it)).next().is_some());
    if let Some(division) = binary(node).filter(|it| matches!(it.operator.kind(), "/" | "//" | "%")) {
        if !is_literal(division.right) && !is_string(division.left) && Hazard::Zero.is_named_in(message) {
            let (subject, hazard) = counted(site, division.right);
            guard(site, subject, hazard, true);
        }
    } else if crashed_here && is_place(node) && (node.kind() != "identifier" || is_read(node)) {
        let is_variable = descendants(node)
            .find(|it| it.child_count() == 0)
            .is_some_and(|first| site.variable(site.text(first)).is_some() || is(first, Kind::Receiver));
        let is_used = !is_callee(node) && !matches!(site.text(node), "self" | "this" | "cls");
        let owns =
            node.parent().and_then(|it| member(it).or_else(|| index(it))).is_some_and(|(owner, _)| owner == node);
        // The tests cannot tell whether a function or its caller was meant to deal with a missing argument.
        let is_passed_on =
            !site.clue.is_called_by_test && site.variable(site.text(node)).is_some_and(|it| it.is_parameter);
        for hazard in [Hazard::Empty, Hazard::Missing] {
            if is_variable && is_used && hazard.is_named_in(message) {
                guard(
                    site,
                    node,
                    hazard,
                    owns && member(node).is_none() && !(hazard == Hazard::Missing && is_passed_on),
                );
            }
        }
    }
}

/// A divisor that is a length asks for a check of the collection.
fn counted<'a>(site: &EditSite<'a>, divisor: Node<'a>) -> (Node<'a>, Hazard) {
    let divisor = unwrapped(divisor);
    if let Some((callee, arguments)) = call(divisor) {
        match (site.text(last_name(callee)), &children(arguments)[..], member(callee)) {
            ("len", [only], _) => return (*only, Hazard::Empty),
            ("len", [], Some((owner, _))) => return (owner, Hazard::Empty),
            ("float" | "float64" | "float32" | "int" | "int64" | "Number", [only], _) => return counted(site, *only),
            _ => {}
        }
    }
    match (member(divisor), divisor.child_by_field_name("value")) {
        (Some((owner, name)), _) if site.text(name) == "length" => (owner, Hazard::Empty),
        (_, Some(cast)) if divisor.kind() == "type_cast_expression" => counted(site, cast),
        _ => (divisor, Hazard::Zero),
    }
}

/// The test that the hazard is there, and the test that it is not.
fn checks<'a>(site: &EditSite<'a>, subject: Node<'a>, hazard: Hazard) -> Option<(String, String)> {
    let words = &site.language.words;
    let tests = match hazard {
        Hazard::Zero if site.language == Language::Rust && site.clue.message.contains("NaN") => {
            ["{} == 0.0", "{} != 0.0"]
        }
        Hazard::Zero => words.is_zero,
        Hazard::Empty => words.is_empty,
        Hazard::Missing => words.is_missing,
    };
    (!tests[0].is_empty()).then(|| tests.map(|test| test.replace("{}", &site.tight(subject))).into())
}

/// A guard is not `is_direct` if other code may be to blame for the value, and skipping the work would only hide that.
fn guard<'a>(site: &mut EditSite<'a>, subject: Node<'a>, hazard: Hazard, is_direct: bool) {
    let (Some((bad, good)), Some(statement)) = (checks(site, subject, hazard), statement_of(subject)) else { return };
    let ([last, earlier], first) = ([false, true].map(|it| origin(site, subject, statement, it)), site.edits.len());
    for (value, fits) in fallbacks(site) {
        for origin in [last, earlier] {
            if let Some(edit) = leave(site, origin, &bad, format!("return {value}").trim_end()) {
                edit.with("guard returns an unlikely value", !fits).with("guard covers more uses", origin != last);
            }
        }
    }
    let first_local = site.edits.len();
    if ancestors(statement).take_while(|it| Some(*it) != site.function).any(is_loop) {
        leave(site, statement, &bad, "continue");
    }
    let mut inside = ancestors(subject).take_while(|it| *it != statement);
    let is_whole = |it: &Node<'a>| {
        is_condition(*it) && it.parent().and_then(unary).is_none() && it.kind() != "parenthesized_expression"
    };
    if let Some(condition) = inside.find(is_whole) {
        let and = site.language.words.and;
        site.replace(condition, format!("{good} {and} {}", site.text(condition)), Guard, AT_THE_CRASH);
    }
    let leaves_other_uses = hazard != Hazard::Zero && is_looked_into_elsewhere(site, subject);
    for (place, edit) in site.edits.iter_mut().enumerate().skip(first) {
        edit.with(MAY_HIDE_THE_FAULT, !is_direct || (leaves_other_uses && place >= first_local));
    }
}

/// Whether another line of the function takes a member or an item of `subject`, and so could crash in the same way.
fn is_looked_into_elsewhere<'a>(site: &EditSite<'a>, subject: Node<'a>) -> bool {
    let parts = site.function.into_iter().flat_map(descendants);
    parts
        .filter_map(|it| member(it).or_else(|| index(it)))
        .any(|(owner, _)| site.text(owner) == site.text(subject) && lines(owner) != lines(subject))
}

/// The first statement that has the value which `subject` has in `statement`: people check a value where they get it.
/// With `through_updates`, `x = wrap(x)` counts as a use of the value, and not as a new one.
fn origin<'a>(site: &EditSite<'a>, subject: Node<'a>, statement: Node<'a>, through_updates: bool) -> Node<'a> {
    let name = site.text(subject);
    let is_update = |part| descendants(part).any(|it| is_read(it) && site.text(it) == name);
    let sets_it = |part| {
        bound_by(part).into_iter().any(|target| site.text(target) == name) && !(through_updates && is_update(part))
    };
    let mut earliest = statement;
    while site.variable(name).is_some()
        && let Some(block) = earliest.parent()
    {
        let all = statements(block);
        let earlier = all.iter().rev().skip_while(move |it| **it != earliest).skip(1);
        for &before in earlier.take_while(|it| !is_string(unwrapped(**it))) {
            if descendants(before).any(sets_it) {
                return earliest;
            }
            earliest = before;
        }
        let outer = statement_of(block).filter(|outer| function_of(*outer) == site.function);
        // In a loop, the value may come from its head or from the round before.
        match outer.filter(|outer| !descendants(*outer).any(sets_it)) {
            Some(outer) => earliest = outer,
            None => break,
        }
    }
    earliest
}

fn bound_by(node: Node<'_>) -> Vec<Node<'_>> {
    let target = binding(node).map(|(target, _)| target).filter(|it| member(*it).or_else(|| index(*it)).is_none());
    target.into_iter().flat_map(descendants).filter(|name| name.kind() == "identifier").collect()
}

/// `if condition` with one statement, laid out for the place of `beside`.
fn branch<'a>(site: &EditSite<'a>, beside: Node<'a>, condition: &str, body: &str) -> String {
    let (outer, level, end) = (site.indentation(beside), site.level(), site.semicolon());
    match site.language {
        Language::Python => format!("if {condition}:\n{outer}{level}{body}"),
        Language::Go | Language::Rust => format!("if {condition} {{\n{outer}{level}{body}{end}\n{outer}}}"),
        _ => format!("if ({condition}) {{\n{outer}{level}{body}{end}\n{outer}}}"),
    }
}

fn leave<'a, 's>(site: &'s mut EditSite<'a>, before: Node<'a>, condition: &str, exit: &str) -> Option<&'s mut Edit> {
    let (at, indentation) = (line_start(site.source, before.start_byte()), site.indentation(before));
    let text = format!("{indentation}{}\n", branch(site, before, condition, exit));
    (at + indentation.len() == before.start_byte()).then(|| site.offer(at..at, text, Guard, AT_THE_CRASH))
}
