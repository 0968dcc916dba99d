//! Finds tests in Python source, by the default rules of pytest and unittest.

use std::collections::HashSet;

use languages::syntax::{children, field_text, lines, text};
use tree_sitter::Node;

use crate::framework::Discovered;

/// Deeper than any real nesting of classes and conditions.
const MAX_DEPTH: usize = 16;

pub fn tests(module: Node<'_>, source: &str) -> Vec<Discovered> {
    let mut search = Search { source, test_classes: HashSet::new(), found: Vec::new() };
    search.visit(module, "", 0);
    search.found
}

struct Search<'a> {
    source: &'a str,
    test_classes: HashSet<&'a str>,
    found: Vec<Discovered>,
}

impl Search<'_> {
    fn visit(&mut self, parent: Node<'_>, prefix: &str, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        for node in children(parent) {
            let definition = node.child_by_field_name("definition").unwrap_or(node);
            let name = field_text(definition, "name", self.source).unwrap_or_default();
            match definition.kind() {
                "function_definition" if name.starts_with("test") && !self.is_fixture(node) => {
                    let name_line = *lines(definition).start();
                    self.found.push(Discovered { name: format!("{prefix}{name}"), lines: lines(node), name_line });
                }
                "class_definition" if name.starts_with("Test") || self.extends_test_class(definition) => {
                    self.test_classes.insert(name);
                    if let Some(body) = definition.child_by_field_name("body") {
                        self.visit(body, &format!("{prefix}{name}::"), depth + 1);
                    }
                }
                // `ERROR` holds what follows a line that is still being typed.
                "if_statement" | "elif_clause" | "else_clause" | "try_statement" | "with_statement" | "block"
                | "ERROR" => self.visit(node, prefix, depth + 1),
                _ => {}
            }
        }
    }

    fn is_fixture(&self, decorated: Node<'_>) -> bool {
        children(decorated).into_iter().filter(|child| child.kind() == "decorator").any(|decorator| {
            text(decorator, self.source).split('(').next().is_some_and(|callee| callee.trim_end().ends_with("fixture"))
        })
    }

    /// A base that comes from another file can only be judged by its name.
    fn extends_test_class(&self, class: Node<'_>) -> bool {
        let bases = class.child_by_field_name("superclasses").map(children).unwrap_or_default();
        bases.into_iter().map(|base| text(base, self.source)).any(|base| {
            self.test_classes.contains(base) || base.contains("Test") || base.ends_with("Case") && base != "UseCase"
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
}
