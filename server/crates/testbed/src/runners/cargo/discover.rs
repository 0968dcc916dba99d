//! Finds test functions and doctests in a Rust file.

use languages::Language;
use languages::syntax::{self, field_text, text};
use regex::regex;
use tree_sitter::{Node, Tree};

use super::doctest_name;
use crate::framework::Discovered;

pub fn tests(source: &str, tree: &Tree) -> Vec<Discovered> {
    let test_pattern = regex!(r"^#\[\s*(\w+::)*(test|rstest|test_case|quickcheck|proptest)\b");
    let mut found = Vec::new();
    let mut scopes = vec![(tree.root_node(), Vec::<&str>::new())];
    while let Some((scope, path)) = scopes.pop() {
        let nodes: Vec<_> = scope.named_children(&mut scope.walk()).collect();
        let inner: Vec<_> = nodes.iter().copied().filter(|node| text(*node, source).starts_with("//!")).collect();
        found.extend(doctest(&inner, &path, source));

        let is_item = |node: &Node<'_>| !matches!(node.kind(), "attribute_item" | "line_comment" | "block_comment");
        for (item, above) in nodes.split_inclusive(is_item).filter_map(<[_]>::split_last) {
            let Some(name) = name_of(*item, source) else { continue };
            let path = [&path[..], &[name]].concat();
            let docs: Vec<_> = above.iter().copied().filter(|node| text(*node, source).starts_with("///")).collect();
            found.extend(doctest(&docs, &path, source));
            if item.kind() == "function_item" && above.iter().any(|node| test_pattern.is_match(text(*node, source))) {
                let first = above.iter().find(|node| node.kind() == "attribute_item").unwrap_or(item);
                let lines = *syntax::lines(*first).start()..=*syntax::lines(*item).end();
                found.push(Discovered { name: path.join("::"), lines, name_line: *syntax::lines(*item).start() });
            } else if matches!(item.kind(), "mod_item" | "impl_item" | "trait_item") {
                scopes.extend(item.child_by_field_name("body").map(|body| (body, path)));
            }
        }
    }
    found.sort_by_key(|test| test.name_line);
    found
}

/// The features that the `cfg` attributes on a test and around it ask for. With no name, those on the whole file.
pub fn features(source: &str, name: &str) -> Vec<String> {
    let Some(tree) = source.contains("feature").then(|| Language::Rust.parse(source)).flatten() else {
        return Vec::new();
    };
    let (mut scope, mut attributes, mut path) = (Some(tree.root_node()), Vec::new(), name.split("::"));
    while let Some(nodes) = scope.take().map(syntax::children) {
        attributes.extend(nodes.iter().filter(|node| node.kind() == "inner_attribute_item"));
        let wanted = path.next();
        let items =
            nodes.split_inclusive(|node| !node.kind().ends_with("attribute_item") && !node.kind().ends_with("comment"));
        if let Some((item, above)) =
            items.filter_map(<[_]>::split_last).find(|(item, _)| wanted.is_some() && name_of(**item, source) == wanted)
        {
            attributes.extend(above);
            scope = item.child_by_field_name("body").filter(|_| item.kind() == "mod_item");
        }
    }
    let conditions =
        attributes.into_iter().map(|node| text(node, source)).filter(|it| regex!(r"^#!?\[\s*cfg\(").is_match(it));
    let wanted: String =
        conditions.map(|condition| regex!(r"not\((?:[^()]|\([^()]*\))*\)").replace_all(condition, "")).collect();
    regex!(r#"feature\s*=\s*"([^"]+)""#).captures_iter(&wanted).map(|found| found[1].to_owned()).collect()
}

fn name_of<'a>(item: Node<'_>, source: &'a str) -> Option<&'a str> {
    match item.kind() {
        "impl_item" => field_text(item, "type", source)?.split('<').next(),
        _ => field_text(item, "name", source),
    }
}

fn doctest(comments: &[Node<'_>], item: &[&str], source: &str) -> Option<Discovered> {
    let info = |comment: &Node<'_>| text(*comment, source).get(3..)?.trim().strip_prefix("```");
    let fences: Vec<_> =
        comments.iter().filter_map(|node| Some((*syntax::lines(*node).start(), info(node)?))).collect();
    let mut examples = fences.chunks_exact(2).filter(|pair| is_run(pair[0].1));
    let first = examples.next()?;
    let lines = first[0].0..=examples.next_back().unwrap_or(first)[1].0;
    Some(Discovered { name: doctest_name(&item.join("::")), name_line: first[0].0, lines })
}

/// Whether rustdoc takes a code block with this info string for a test.
fn is_run(info: &str) -> bool {
    let is_rust = |word: &str| ["", "rust", "should_panic", "no_run", "compile_fail"].contains(&word);
    info.split([',', ' ']).all(|word| is_rust(word) || word.starts_with("edition"))
}

#[cfg(test)]
mod tests {
    use languages::Language;

    #[test]
    fn functions_and_examples_are_named_from_their_file() {
        let source = "//! ```\n//! f();\n//! ```\nimpl<T> Cart<T> {\n/// ```\n/// g();\n/// ```\nfn total() {}\n\
            /// ```text\n/// no\n/// ```\nfn other() {}\n}\nmod tests {\n#[tokio::test]\n#[ignore]\nasync fn a() {}\nfn helper() {}\n}";
        let found = super::tests(source, &Language::Rust.parse(source).unwrap());
        let found: Vec<_> = found.iter().map(|test| (test.name.as_str(), test.lines.clone())).collect();
        assert_eq!(found, [("(doctest)", 1..=3), ("Cart::total (doctest)", 5..=7), ("tests::a", 15..=17)]);
    }

    #[test]
    fn a_test_needs_the_features_of_all_that_encloses_it() {
        let source = r#"#![cfg(feature = "a")]
            #[cfg(all(test, feature = "b", not(feature = "c")))]
            mod tests { #[cfg(feature = "d")] #[test] fn x() {} #[cfg(feature = "e")] #[test] fn y() {} }"#;
        let features = |name| std::collections::BTreeSet::from_iter(super::features(source, name));
        assert_eq!(Vec::from_iter(features("tests::y")), ["a", "b", "e"]);
        assert_eq!(Vec::from_iter(features("")), ["a"]);
    }
}
