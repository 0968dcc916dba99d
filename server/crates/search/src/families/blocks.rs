//! A statement in the wrong block.

use std::ops::Range;

use languages::shapes::{
    binding, is_block, is_exit, is_loop, is_read, is_statement, is_string, statement_of, statements, unwrapped,
};
use languages::syntax::{children, descendants, is_function};
use languages::{Kind, is};
use tree_sitter::Node;

use super::EditSite;
use crate::edit::Family::Block;
use crate::edit::{line_end, line_start};

const PAST_A_HEAD: &str = "to the other side of a loop's head";

pub fn propose<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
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
    let previous = all[..place].last().filter(|it| has_own_lines(site, **it));
    if let Some(last) = previous.and_then(|it| last_inside(*it)).filter(|last| has_own_lines(site, *last)) {
        shift(site, node, rows(site, last).end, site.indentation(last), "into the block above", false);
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
        shift(site, node, rows(site, first).start, site.indentation(first), PAST_A_HEAD, false);
    }
}

fn out_of<'a>(site: &mut EditSite<'a>, node: Node<'a>, owner: Node<'a>, is_first: bool, is_last: bool) {
    if is_last {
        let ends_function =
            owner.next_named_sibling().is_none() && owner.parent().and_then(|it| it.parent()) == site.function;
        let is_early_return = is(node, Kind::Return) && (is_loop(unwrapped(owner)) || ends_function);
        let is_unreachable = node.prev_named_sibling().is_some_and(is_exit);
        let is_obvious = is_early_return || is_unreachable || may_leave_unset(site, node, owner);
        shift(site, node, rows(site, owner).end, site.indentation(owner), "out of its block", is_obvious);
    }
    if is_first && is_loop(unwrapped(owner)) {
        shift(site, node, rows(site, owner).start, site.indentation(owner), PAST_A_HEAD, false);
    }
}

/// Whether `node` alone sets a variable that is read after `owner`.
fn may_leave_unset<'a>(site: &EditSite<'a>, node: Node<'a>, owner: Node<'a>) -> bool {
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

fn has_own_lines<'a>(site: &EditSite<'a>, node: Node<'a>) -> bool {
    let span = rows(site, node);
    let after = site.source[node.end_byte()..span.end].trim();
    site.source[span.start..node.start_byte()].trim().is_empty()
        && site.source[..span.end].ends_with('\n')
        && (after.is_empty() || after.starts_with('#') || after.starts_with("//"))
}

/// The whole lines of `node`, with the last line break.
fn rows<'a>(site: &EditSite<'a>, node: Node<'a>) -> Range<usize> {
    let end = line_end(site.source, node.end_byte());
    line_start(site.source, node.start_byte())..site.source[end..].find('\n').map_or(end, |offset| end + offset + 1)
}

/// Moves a statement to the start of the line at `to`.
fn shift<'a>(
    site: &mut EditSite<'a>,
    node: Node<'a>,
    to: usize,
    indentation: &str,
    kind: &'static str,
    is_obvious: bool,
) {
    let (from, source, old) = (rows(site, node), site.source, site.indentation(node));
    // It is easy to misplace a line, and hard to misplace a block.
    if descendants(node).any(is_block) {
        return;
    }
    let reindent = |line: &str| line.strip_prefix(old).map_or(line.to_owned(), |rest| format!("{indentation}{rest}"));
    let moved: String = source[from.clone()].split_inclusive('\n').map(reindent).collect();
    let (range, text) = if to <= from.start && source[to..from.start].trim().is_empty() {
        (from, moved)
    } else if to <= from.start {
        (to..from.end, moved + &source[to..from.start])
    } else if to >= from.end {
        (from.start..to, source[from.end..to].to_owned() + &moved)
    } else {
        return;
    };
    site.offer(range, text, Block, kind).with("statement cannot be right there", is_obvious);
}
