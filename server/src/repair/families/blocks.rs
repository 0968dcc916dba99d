//! A statement in the wrong block, or on the wrong side of its neighbour.

use std::ops::Range;

use tree_sitter::Node;

use super::Site;
use crate::repair::edit::Family::Block;
use crate::repair::edit::{line_end, line_start};
use crate::repair::shapes::{
    binding, is_block, is_exit, is_loop, is_place, is_read, is_statement, is_string, statement_of, statements,
    unwrapped,
};
use crate::syntax::{children, descendants, is_function, lines};

/// The most lines that an edit moves.
const LONGEST: usize = 8;

pub fn propose<'a>(site: &mut Site<'a>, node: Node<'a>) {
    if site.function.is_none() || !is_statement(node) || is_string(unwrapped(node)) || !has_own_lines(site, node) {
        return;
    }
    let Some(block) = node.parent() else { return };
    let all = statements(block);
    let Some(place) = all.iter().position(|statement| *statement == node) else { return };
    let owner = statement_of(block).filter(|owner| !is_function(*owner) && has_own_lines(site, *owner));
    let owner = owner.filter(|owner| site.function.is_some_and(|function| function.start_byte() < owner.start_byte()));
    if let Some(owner) = owner.filter(|_| all.len() > 1) {
        out_of(site, node, owner, place == 0, place + 1 == all.len());
    }
    if let Some(&previous) =
        place.checked_sub(1).and_then(|place| all.get(place)).filter(|it| has_own_lines(site, **it))
    {
        let mut inner = previous;
        let mut odds = 0.5;
        while let Some(last) = last_inside(inner).filter(|last| has_own_lines(site, *last)) {
            let at = rows(site, last).end;
            shift(site, node, at, site.indentation(last), odds);
            (inner, odds) = (last, odds / 2.0);
        }
        if lines(previous).count() <= LONGEST && !is_string(unwrapped(previous)) {
            // A value that is read just before it is set.
            let set = binding(unwrapped(node)).map(|(target, _)| site.text(target));
            let is_early = descendants(previous).any(|it| is_place(it) && Some(site.text(it)) == set);
            shift(site, node, rows(site, previous).start, site.indentation(node), if is_early { 0.15 } else { 0.02 });
        }
    }
    // A statement that is one level too deep may not run at all; the line that opens its block does.
    if let Some(last) = last_inside(node).filter(|last| has_own_lines(site, *last))
        && last.parent().is_some_and(|block| statements(block).len() > 1)
    {
        out_of(site, last, node, false, true);
    }
    // What should start afresh in each round.
    let next_loop = all.get(place + 1).filter(|next| is_loop(unwrapped(**next)));
    let body = next_loop.and_then(|next| unwrapped(*next).child_by_field_name("body"));
    if let Some(&first) = body.map(statements).unwrap_or_default().first().filter(|it| has_own_lines(site, **it)) {
        shift(site, node, rows(site, first).start, site.indentation(first), 0.3);
    }
}

fn out_of<'a>(site: &mut Site<'a>, node: Node<'a>, owner: Node<'a>, is_first: bool, is_last: bool) {
    if is_last {
        let ends_function =
            owner.next_named_sibling().is_none() && owner.parent().and_then(|it| it.parent()) == site.function;
        let is_early_return = node.kind() == "return_statement" && (is_loop(unwrapped(owner)) || ends_function);
        let is_unreachable = node.prev_named_sibling().is_some_and(is_exit);
        let odds = if is_early_return || is_unreachable || may_leave_unset(site, node, owner) { 6.0 } else { 0.5 };
        shift(site, node, rows(site, owner).end, site.indentation(owner), odds);
    }
    if is_first {
        let odds = if is_loop(unwrapped(owner)) { 0.3 } else { 0.08 };
        shift(site, node, rows(site, owner).start, site.indentation(owner), odds);
    }
}

/// Whether `node` alone sets a variable that is read after `owner`.
fn may_leave_unset<'a>(site: &Site<'a>, node: Node<'a>, owner: Node<'a>) -> bool {
    let (Some((target, _)), Some(function)) = (binding(unwrapped(node)), site.function) else { return false };
    let is_same = |other: &Node<'a>| other.kind() == "identifier" && site.text(*other) == site.text(target);
    let others: Vec<_> = descendants(function).filter(|it| is_same(it) && *it != target).collect();
    !others.is_empty() && others.into_iter().all(|it| it.start_byte() >= owner.end_byte() && is_read(it))
}

/// The last statement of the last block of a compound statement.
fn last_inside(statement: Node<'_>) -> Option<Node<'_>> {
    let mut part = statement;
    while !is_block(part) {
        if is_function(part) {
            return None;
        }
        part = *children(part).last()?;
    }
    statements(part).last().copied()
}

fn has_own_lines<'a>(site: &Site<'a>, node: Node<'a>) -> bool {
    let span = rows(site, node);
    let after = site.source[node.end_byte()..span.end].trim();
    site.source[span.start..node.start_byte()].trim().is_empty()
        && site.source[..span.end].ends_with('\n')
        && (after.is_empty() || after.starts_with('#') || after.starts_with("//"))
}

/// The whole lines of `node`, with the last line break.
fn rows<'a>(site: &Site<'a>, node: Node<'a>) -> Range<usize> {
    let end = line_end(site.source, node.end_byte());
    line_start(site.source, node.start_byte())..site.source[end..].find('\n').map_or(end, |offset| end + offset + 1)
}

/// Moves a statement to the start of the line at `to`.
fn shift<'a>(site: &mut Site<'a>, node: Node<'a>, to: usize, indentation: &str, odds: f64) {
    let (from, source, old) = (rows(site, node), site.source, site.indentation(node));
    if lines(node).count() > LONGEST && !(to == from.start || to == from.end) {
        return;
    }
    // It is easy to misplace a line, and hard to misplace a block.
    let odds = if descendants(node).any(is_block) { odds * 0.35 } else { odds };
    let reindent = |line: &str| line.strip_prefix(old).map_or(line.to_owned(), |rest| format!("{indentation}{rest}"));
    let moved: String = source[from.clone()].split_inclusive('\n').map(reindent).collect();
    if to <= from.start && source[to..from.start].trim().is_empty() {
        site.offer(from, moved, Block, odds);
    } else if to <= from.start {
        site.offer(to..from.end, moved + &source[to..from.start], Block, odds);
    } else if to >= from.end {
        site.offer(from.start..to, source[from.end..to].to_owned() + &moved, Block, odds);
    }
}
