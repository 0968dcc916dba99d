//! Finds the tests in a Go file, and the build tags that the file asks for.

use languages::syntax::{self, field_text, text};
use regex::regex;
use tree_sitter::{Node, Tree};

use crate::framework::Discovered;

/// Go sets these itself, and a build cannot be made for another system by naming it.
const BUILT_IN_TAGS: &str = "aix android darwin dragonfly freebsd illumos ios js linux netbsd openbsd plan9 solaris \
    wasip1 windows unix 386 amd64 arm arm64 loong64 mips mipsle mips64 mips64le ppc64 ppc64le riscv64 s390x wasm \
    cgo gc gccgo race msan asan ignore";

pub fn is_test_name(name: &str) -> bool {
    let rest = ["Test", "Example", "Fuzz"].iter().find_map(|prefix| name.strip_prefix(prefix));
    name != "TestMain" && rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
}

/// A method of a suite is a subtest of the function that runs the suite. If that is in another file, the method goes
/// by `Suite.Method`.
pub fn tests(source: &str, tree: &Tree) -> Vec<Discovered> {
    let declarations = syntax::children(tree.root_node());
    let name_of = |node: Node<'_>| field_text(node, "name", source).filter(|name| is_test_name(name));
    let runners: Vec<(&str, &str)> = declarations
        .iter()
        .filter(|node| node.kind() == "function_declaration")
        .filter_map(|function| Some((name_of(*function)?, field_text(*function, "body", source)?)))
        .filter(|(_, body)| body.contains(".Run("))
        .collect();
    let test = |node: &Node<'_>| {
        let own = name_of(*node)?;
        let name = match node.kind() {
            // An example without an expected output is compiled, but never run.
            "function_declaration" if !own.starts_with("Example") || text(*node, source).contains("utput:") => {
                own.to_owned()
            }
            "method_declaration"
                if own.starts_with("Test") && field_text(*node, "parameters", source) == Some("()") =>
            {
                let suite = regex!(r"(\w+)(?:\[.*\])?\s*\)$")
                    .captures(field_text(*node, "receiver", source)?)?
                    .get(1)?
                    .as_str();
                let names_it =
                    |body: &str| body.split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == suite);
                match runners.iter().filter(|(_, body)| names_it(body)).collect::<Vec<_>>()[..] {
                    [(function, _)] => format!("{function}/{own}"),
                    _ => format!("{suite}.{own}"),
                }
            }
            _ => return None,
        };
        let lines = syntax::lines(*node);
        Some(Discovered { name, name_line: *lines.start(), lines })
    };
    declarations.iter().filter_map(test).collect()
}

/// The tags to set for a file to be built.
pub fn tags(source: &str) -> Vec<String> {
    let Some(found) = regex!(r"(?m)^//go:build (.+)").captures(source) else { return Vec::new() };
    let wanted = regex!(r"!\s*(?:\([^)]*\)|[\w.]+)").replace_all(&found[1], "");
    let is_ours = |tag: &&str| !tag.contains('.') && !BUILT_IN_TAGS.split(' ').any(|known| known == *tag);
    regex!(r"[\w.]+").find_iter(&wanted).map(|tag| tag.as_str()).filter(is_ours).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use languages::Language;

    #[test]
    fn a_method_is_named_after_the_function_that_runs_its_suite() {
        let source = "package a\nfunc TestFees(t *testing.T) { suite.Run(t, new(Fees)) }\nfunc (s *Fees) TestFree() {}\n\
            func (s *Fees) SetupTest() {}\nfunc (s Tax) TestRate() {}\nfunc ExampleFee() {}\n";
        let found = super::tests(source, &Language::Go.parse(source).unwrap());
        let names: Vec<_> = found.iter().map(|test| test.name.as_str()).collect();
        assert_eq!(names, ["TestFees", "TestFees/TestFree", "Tax.TestRate"]);
    }

    #[test]
    fn only_tags_that_a_user_could_set_are_asked_for() {
        assert_eq!(super::tags("//go:build slow && !short && (linux || db) && go1.21 && !(a || b)\n"), ["slow", "db"]);
    }
}
