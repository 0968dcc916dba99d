//! Where a function contradicts its own checks. A slip often leaves such a mark, and an accident often makes one.

use tree_sitter::Node;

use super::shapes::{
    binary, binding, call, index, is_block, is_exit, is_loop, is_place, member, statements, unary, unwrapped,
};
use crate::syntax::{children, descendants, is_function, lines, text};

/// Deeper code is passed over, so that no input can overflow the stack.
const DEEPEST: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Smell {
    /// A value is used where a check has just shown it to be missing.
    UsesMissing,
    /// An earlier check has settled this one.
    DecidedCheck,
    /// `if x is not None: x = default`
    OverwritesPresent,
    /// Nothing that depends on a check mentions what it checks.
    IdleCheck,
    /// `if x is not None: raise`
    RefusesPresent,
}

impl Smell {
    const ALL: [Self; 5] =
        [Self::UsesMissing, Self::DecidedCheck, Self::OverwritesPresent, Self::IdleCheck, Self::RefusesPresent];

    /// The logarithm of what removing one does to the odds of an edit.
    fn weight(self) -> f64 {
        match self {
            Self::UsesMissing => 3.5,
            Self::DecidedCheck | Self::OverwritesPresent | Self::IdleCheck | Self::RefusesPresent => 2.3,
        }
    }
}

/// Each smell with the line of the check, and the line that contradicts it.
#[derive(Default)]
pub struct Smells(Vec<(Smell, [u32; 2])>);

impl Smells {
    pub fn of(function: Node<'_>, source: &str) -> Self {
        let mut reader = Reader { source, end: function.end_byte(), found: Vec::new() };
        reader.read(function, &mut Vec::new(), 0);
        Self(reader.found)
    }

    /// A factor for the odds of an edit that turns these into `after`.
    pub fn favour(&self, after: &Self, is_guard: bool) -> f64 {
        let count = |smells: &Self, kind| smells.0.iter().filter(|(smell, _)| *smell == kind).count() as i32;
        // One mistake can leave many marks of a kind, so only the direction counts.
        let gain = |kind: Smell| kind.weight() * f64::from((count(self, kind) - count(after, kind)).signum());
        // A new guard may be all that a status value is there for.
        let kinds = Smell::ALL.into_iter().filter(|kind| !(is_guard && *kind == Smell::IdleCheck));
        kinds.map(gain).sum::<f64>().exp()
    }

    /// About the most that `favour` could be for an edit of this line.
    pub fn hope(&self, line: u32) -> f64 {
        let here = self.0.iter().filter(|(_, lines)| lines.contains(&line));
        here.map(|(smell, _)| smell.weight()).fold(0.0, f64::max).exp()
    }
}

/// What a condition says about one value.
#[derive(Clone)]
struct Fact {
    subject: String,
    test: Test,
    is_present: bool,
    line: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Test {
    Null,
    Truth,
    /// The subject is an item of a mapping.
    Membership,
    Type,
}

struct Reader<'a> {
    source: &'a str,
    /// Of the function.
    end: usize,
    found: Vec<(Smell, [u32; 2])>,
}

impl Reader<'_> {
    fn read(&mut self, node: Node<'_>, facts: &mut Vec<Fact>, depth: usize) {
        if depth > DEEPEST {
            return;
        }
        if is_loop(node) {
            self.forget_what_is_set(node, facts);
        }
        self.note_uses(node, facts);
        let logical = binary(node).filter(|it| matches!(it.operator.kind(), "and" | "&&" | "or" | "||"));
        if let Some(arms) = arms(node) {
            self.read_arms(node, &arms, facts, depth);
        } else if let Some(operation) = logical {
            self.read(operation.left, facts, depth + 1);
            let given = self.implied(operation.left, matches!(operation.operator.kind(), "and" | "&&"));
            self.read(operation.right, &mut [facts.clone(), given].concat(), depth + 1);
        } else if let Some((target, Some(value))) = binding(node).filter(|_| !is_loop(node)) {
            self.read(value, facts, depth + 1);
            self.forget_what_is_set(node, facts);
            self.read(target, facts, depth + 1);
        } else if is_function(node) {
            children(node).into_iter().for_each(|part| self.read(part, &mut Vec::new(), depth + 1));
        } else if is_block(node) {
            statements(node).into_iter().for_each(|statement| self.read(statement, facts, depth + 1));
        } else {
            // What a `try` or a loop has learned need not hold after it.
            children(node).into_iter().for_each(|part| self.read(part, &mut facts.clone(), depth + 1));
            if !facts.is_empty() {
                self.forget_what_is_set(node, facts);
            }
        }
    }

    fn read_arms(&mut self, whole: Node<'_>, arms: &[Arm<'_>], facts: &mut Vec<Fact>, depth: usize) {
        let mut otherwise = facts.clone();
        for &(condition, body) in arms {
            let mut inside = otherwise.clone();
            if let Some(condition) = condition {
                self.read(condition, &mut otherwise.clone(), depth + 1);
                self.judge(whole, condition, body, &otherwise);
                inside.extend(self.implied(condition, true));
                otherwise.extend(self.implied(condition, false));
            }
            self.read(body, &mut inside, depth + 1);
        }
        if !is_loop(whole) && arms.iter().all(|(condition, body)| condition.is_some() && exit_of(*body).is_some()) {
            *facts = otherwise;
        } else {
            self.forget_what_is_set(whole, facts);
        }
    }

    fn judge(&mut self, whole: Node<'_>, condition: Node<'_>, body: Node<'_>, known: &[Fact]) {
        let checks = self.checks(condition, true, false, 0);
        for check in &checks {
            let settles = |fact: &&Fact| match (fact.test, check.test) {
                (Test::Null, Test::Truth) => !fact.is_present,
                (Test::Truth, Test::Null) => fact.is_present,
                (earlier, now) => earlier == now && now != Test::Type,
            };
            if let Some(fact) = known.iter().filter(|fact| fact.subject == check.subject).find(settles) {
                self.found.push((Smell::DecidedCheck, [fact.line, check.line]));
            }
            let end = if exit_of(body).is_some() { self.end } else { whole.end_byte() };
            if check.test == Test::Null && self.source[whole.start_byte()..end].matches(&check.subject).count() == 1 {
                self.found.push((Smell::IdleCheck, [check.line; 2]));
            }
        }
        let all = if is_block(body) { statements(body) } else { Vec::new() };
        let Some(&first) = all.first() else { return };
        for fact in checks.iter().filter(|fact| fact.is_present) {
            let overwrites = binding(unwrapped(first)).is_some_and(|(target, _)| self.text(target) == fact.subject)
                && self.text(first).matches(&fact.subject).count() == 1;
            let gives_nothing = children(first).first().is_none_or(|it| matches!(it.kind(), "none" | "null"));
            let refuses = match first.kind() {
                "raise_statement" | "throw_statement" => true,
                "return_statement" => gives_nothing,
                _ => false,
            };
            if overwrites && fact.test != Test::Type {
                self.found.push((Smell::OverwritesPresent, [fact.line, *lines(first).start()]));
            } else if refuses && checks.len() == 1 {
                self.found.push((Smell::RefusesPresent, [fact.line; 2]));
            }
        }
    }

    /// What is so where `condition` is true, or false.
    fn implied(&self, condition: Node<'_>, holds: bool) -> Vec<Fact> {
        self.checks(condition, holds, true, 0)
    }

    /// The parts of a condition as they would bring it to `holds`: all of them, or only those that are `certain`.
    fn checks(&self, condition: Node<'_>, holds: bool, certain: bool, depth: usize) -> Vec<Fact> {
        let condition = unwrapped(condition);
        let fact = |subject: &str, test, says_present: bool| {
            let is_present = says_present == holds;
            vec![Fact { subject: subject.to_owned(), test, is_present, line: *lines(condition).start() }]
        };
        if depth > DEEPEST {
            Vec::new()
        } else if let Some(("not" | "!", operand)) = unary(condition) {
            self.checks(operand, !holds, certain, depth + 1)
        } else if let Some(operation) = binary(condition) {
            let (left, right) = (self.text(operation.left), self.text(operation.right));
            let is_null = is_place(operation.left) && matches!(right, "None" | "null" | "undefined");
            match (operation.operator.kind(), holds, certain) {
                ("and" | "&&", true, _) | ("or" | "||", false, _) | ("and" | "&&" | "or" | "||", _, false) => {
                    [operation.left, operation.right]
                        .into_iter()
                        .flat_map(|it| self.checks(it, holds, certain, depth + 1))
                        .collect()
                }
                ("is" | "==" | "===", ..) if is_null => fact(left, Test::Null, false),
                ("is not" | "!=" | "!==", ..) if is_null => fact(left, Test::Null, true),
                (operator @ ("in" | "not in"), ..) if is_place(operation.right) => {
                    fact(&format!("{right}[{left}]"), Test::Membership, operator == "in")
                }
                _ => Vec::new(),
            }
        } else if is_place(condition) {
            fact(self.text(condition), Test::Truth, true)
        } else if call(condition).is_some_and(|(callee, _)| matches!(self.text(callee), "isinstance" | "hasattr")) {
            fact(self.text(condition), Test::Type, true)
        } else {
            Vec::new()
        }
    }

    fn note_uses(&mut self, node: Node<'_>, facts: &[Fact]) {
        for fact in facts.iter().filter(|fact| !fact.is_present) {
            let is_subject = |part: Node<'_>| self.text(part) == fact.subject;
            let is_used = match fact.test {
                Test::Null => needed_by(node).into_iter().any(is_subject),
                Test::Truth => index(node).is_some_and(|(owner, _)| is_subject(owner)),
                Test::Membership => is_subject(node),
                Test::Type => false,
            };
            if is_used {
                self.found.push((Smell::UsesMissing, [fact.line, *lines(node).start()]));
            }
        }
    }

    fn forget_what_is_set(&self, node: Node<'_>, facts: &mut Vec<Fact>) {
        for (target, _) in descendants(node).filter_map(binding) {
            let names = if is_place(target) { vec![target] } else { children(target) };
            facts.retain(|fact| !names.iter().any(|name| mentions(&fact.subject, self.text(*name))));
        }
    }

    fn text(&self, node: Node<'_>) -> &str {
        text(node, self.source)
    }
}

fn mentions(subject: &str, name: &str) -> bool {
    let is_apart = |next: Option<char>| next.is_none_or(|next| !next.is_alphanumeric() && next != '_');
    subject.match_indices(name).any(|(at, _)| {
        is_apart(subject[..at].chars().next_back()) && is_apart(subject[at + name.len()..].chars().next())
    })
}

/// A condition, or none for `else`, and the code that it leads to.
type Arm<'a> = (Option<Node<'a>>, Node<'a>);

fn arms(node: Node<'_>) -> Option<Vec<Arm<'_>>> {
    if let ("conditional_expression", &[then, condition, otherwise]) = (node.kind(), &children(node)[..]) {
        return Some(vec![(Some(condition), then), (None, otherwise)]);
    }
    fn arm(node: Node<'_>) -> Option<Arm<'_>> {
        let body = node.child_by_field_name("consequence").or_else(|| node.child_by_field_name("body"))?;
        Some((Some(node.child_by_field_name("condition")?), body))
    }
    let first = arm(node).filter(|_| node.kind() != "do_statement")?;
    let others: Vec<_> = node.children_by_field_name("alternative", &mut node.walk()).collect();
    let later = |other| arm(other).filter(|_| other.kind() == "elif_clause").unwrap_or((None, other));
    Some(std::iter::once(first).chain(others.into_iter().map(later)).collect())
}

fn exit_of(body: Node<'_>) -> Option<Node<'_>> {
    Some(if is_block(body) { *statements(body).last()? } else { body }).filter(|last| is_exit(unwrapped(*last)))
}

/// The parts of `node` that must not be missing.
fn needed_by(node: Node<'_>) -> Vec<Node<'_>> {
    if let Some(operation) = binary(node) {
        return match operation.operator.kind() {
            "<" | "<=" | ">" | ">=" | "+" | "-" | "*" | "/" | "//" | "&" | "|" | "^" => {
                vec![operation.left, operation.right]
            }
            "in" | "not in" => vec![operation.right],
            _ => Vec::new(),
        };
    }
    let looped_over = || binding(node).filter(|_| node.kind().starts_with("for_"))?.1;
    let owner = member(node).or_else(|| index(node)).or_else(|| call(node)).map(|(owner, _)| owner);
    Vec::from_iter(owner.or_else(looped_over))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::parse;

    fn smells(name: &str, source: &str) -> Vec<Smell> {
        let tree = parse(name, source).unwrap();
        let function = descendants(tree.root_node()).find(|node| is_function(*node)).unwrap();
        Smells::of(function, source).0.into_iter().map(|(smell, _)| smell).collect()
    }

    #[test]
    fn contradictions_are_found() {
        for (body, smell) in [
            ("if a is None:\n  return a.x", Smell::UsesMissing),
            ("return a is None and a < b", Smell::UsesMissing),
            ("if a in b:\n  return 0\n return b[a]", Smell::UsesMissing),
            ("if not a:\n  return\n if a is None:\n  g(a)", Smell::DecidedCheck),
            ("if b or a is not None:\n  a = 1", Smell::OverwritesPresent),
            ("if a is not None:\n  g(b)", Smell::IdleCheck),
            ("if isinstance(a, str):\n  raise TypeError", Smell::RefusesPresent),
        ] {
            assert_eq!(smells("a.py", &format!("def f(a, b):\n {body}\n")), [smell], "{body}");
        }
        assert_eq!(smells("a.js", "function f(a) { if (a === null) { return a.x; } }"), [Smell::UsesMissing]);
    }

    #[test]
    fn sound_checks_are_not() {
        for body in [
            "if a is None:\n  a = g()\n  a.x = 1\n return a.x",
            "return a is None or a < b",
            "if a not in b:\n  b[a] = 0\n return b[a]",
            "if not a:\n  a.append(b)",
            "if a:\n  return a\n for c in b:\n  if a:\n   g(a[0])\n  a = c",
            "if a is not None:\n  a = g(a)",
        ] {
            assert_eq!(smells("a.py", &format!("def f(a, b):\n {body}\n")), [], "{body}");
        }
    }

    #[test]
    fn deep_nesting_is_passed_over() {
        assert_eq!(smells("a.py", &format!("def f(a):\n if {}a.x:\n  pass\n", "not ".repeat(20_000))), []);
    }
}
