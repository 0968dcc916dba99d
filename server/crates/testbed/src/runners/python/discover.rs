//! Finds tests in Python source, by the default rules of pytest and unittest.

use std::collections::{HashMap, HashSet};

use languages::syntax::{children, field_text, lines, text};
use tree_sitter::Node;

use crate::framework::Discovered;

/// Deeper than any real nesting of classes and conditions.
const MAX_DEPTH: usize = 16;

pub fn tests(module: Node<'_>, source: &str) -> Vec<Discovered> {
    let mut found = Search { source, classes: HashMap::new() }.visit(module, 0);
    found.sort_by_key(|test| test.name_line);
    found
}

struct Search<'a> {
    source: &'a str,
    classes: HashMap<&'a str, Class>,
}

struct Class {
    is_run: bool,
    /// Named from within the class. An inherited test has the lines where it is written.
    tests: Vec<Discovered>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, parent: Node<'_>, depth: usize) -> Vec<Discovered> {
        let mut found = Vec::new();
        for node in children(parent).into_iter().filter(|_| depth <= MAX_DEPTH) {
            let definition = node.child_by_field_name("definition").unwrap_or(node);
            let name = field_text(definition, "name", self.source).unwrap_or_default();
            match definition.kind() {
                "function_definition" if name.starts_with("test") && !self.is_fixture(node) => {
                    let name_line = *lines(definition).start();
                    found.push(Discovered { name: name.to_owned(), lines: lines(node), name_line });
                }
                "class_definition" => found.extend(self.class(definition, name, depth)),
                // `ERROR` holds what follows a line that is still being typed.
                "if_statement" | "elif_clause" | "else_clause" | "try_statement" | "with_statement" | "block"
                | "ERROR" => found.extend(self.visit(node, depth + 1)),
                _ => {}
            }
        }
        found
    }

    fn class(&mut self, class: Node<'_>, name: &'a str, depth: usize) -> Vec<Discovered> {
        let bases = class.child_by_field_name("superclasses").map(children).unwrap_or_default();
        let bases: Vec<&str> = bases.into_iter().map(|base| text(base, self.source)).collect();
        let mut tests = class.child_by_field_name("body").map(|body| self.visit(body, depth + 1)).unwrap_or_default();
        for base in bases.iter().filter_map(|base| self.classes.get(base)) {
            let own: HashSet<String> = tests.iter().map(|test| test.name.clone()).collect();
            tests.extend(base.tests.iter().filter(|test| !own.contains(&test.name)).cloned());
        }
        // A base that comes from another file can only be judged by its name.
        let is_test_class = |base: &&str| match self.classes.get(base) {
            Some(known) => known.is_run,
            None => base.contains("Test") || base.ends_with("Case") && *base != "UseCase",
        };
        let is_run = name.starts_with("Test") || bases.iter().any(is_test_class);
        let named = |test: &Discovered| Discovered { name: format!("{name}::{}", test.name), ..test.clone() };
        let mut found: Vec<Discovered> = tests.iter().filter(|_| is_run).map(named).collect();
        // The class's own line stands for the tests that it may inherit from another file.
        let may_bring_tests =
            |base: &&str| !self.classes.contains_key(base) && !base.ends_with("Case") && *base != "object";
        if is_run && bases.iter().any(may_bring_tests) {
            let line = *lines(class).start();
            found.insert(0, Discovered { name: name.to_owned(), lines: line..=line, name_line: line });
        }
        self.classes.insert(name, Class { is_run, tests });
        found
    }

    fn is_fixture(&self, decorated: Node<'_>) -> bool {
        children(decorated).into_iter().filter(|child| child.kind() == "decorator").any(|decorator| {
            text(decorator, self.source).split('(').next().is_some_and(|callee| callee.trim_end().ends_with("fixture"))
        })
    }
}

#[cfg(test)]
mod tests {
    use languages::Language;

    #[test]
    fn finds_what_the_runners_would() {
        let source = "\
@pytest.mark.parametrize('n', [1])
async def test_a(n):
    def test_inner(): ...
@pytest.fixture(scope='module')
def test_data(): ...
class TestB:
    class TestC:
        def test_d(self): ...
class Helper:
    def test_not(self): ...
class Base(unittest.TestCase): ...
if sys.platform:
    class Sums(Base):
        def testE(self): ...
";
        let tree = Language::Python.parse(source).unwrap();
        let found = super::tests(tree.root_node(), source);
        let names: Vec<_> = found.iter().map(|test| test.name.as_str()).collect();
        assert_eq!(names, ["test_a", "TestB::TestC::test_d", "Sums::testE"]);
        assert_eq!((found[0].lines.clone(), found[0].name_line), (1..=3, 2));
    }

    #[test]
    fn an_inherited_test_is_found_where_it_is_written() {
        let source = "\
class Shared:
    def test_a(self): ...
    def test_b(self): ...
class TestOne(Shared):
    def test_b(self): ...
class Other(mixins.Sums, TestCase): ...
";
        let found = super::tests(Language::Python.parse(source).unwrap().root_node(), source);
        let found: Vec<_> = found.iter().map(|test| (test.name.as_str(), test.name_line)).collect();
        assert_eq!(found, [("TestOne::test_a", 2), ("TestOne::test_b", 5), ("Other", 6)]);
    }
}
