//! Gives one version of a source file the tests and runner settings of another.

use base::{RelPath, changed_ranges};
use languages::{idioms, syntax};
use regex::regex;
use testbed::{Role, Suite};

/// Inline tests that follow each other.
struct Block {
    lines: std::ops::Range<usize>,
    /// The same in both versions: what an example documents, or what an item is called.
    key: String,
    is_example: bool,
}

/// The tests, the settings and the source of a file, each in a form that changes only when that part does.
pub fn parts(path: &RelPath, text: &str) -> [String; 3] {
    let mixed = Suite::roles(path, text).find_map(|role| match role {
        Role::Mixed { tests, settings, source } => Some([tests, settings, source]),
        _ => None,
    });
    mixed.unwrap_or_else(|| [String::new(), String::new(), text.to_owned()])
}

/// `code`, with the inline tests and the checking functions of `tests`.
pub fn with_tests_of(path: &RelPath, code: &str, tests: &str) -> String {
    let (own, other) = (lines_of(code), lines_of(tests));
    let mut others = blocks(path, tests, &other);
    let (mut mixed, mut done) = (String::new(), 0);
    for block in blocks(path, code, &own) {
        mixed += &own[done..block.lines.start].concat();
        done = block.lines.end;
        match others.iter().position(|other| other.key == block.key) {
            Some(place) => mixed += &other[others.remove(place).lines].concat(),
            // An example may share its last line with the end of its comment.
            None if block.is_example => mixed += &own[block.lines].concat(),
            None => {}
        }
    }
    mixed += &own[done..].concat();
    // An example or a method has no place without what it belongs to.
    for block in others.into_iter().filter(|it| !it.is_example && !other[it.lines.start].starts_with([' ', '\t'])) {
        mixed += &other[block.lines].concat();
    }
    let first_line = |function: &str| function.lines().next().map(str::to_owned);
    let checks = idioms::checking_functions(path.as_str(), tests);
    for own in idioms::checking_functions(path.as_str(), code).into_iter().filter(|_| parts(path, code)[0].is_empty()) {
        if let Some(other) = checks.iter().find(|other| first_line(other) == first_line(own)) {
            mixed = mixed.replacen(own, other, 1);
        }
    }
    let is_damaged = |text: &str| syntax::parse(path.as_str(), text).is_some_and(|tree| tree.root_node().has_error());
    if is_damaged(&mixed) && !is_damaged(code) && !is_damaged(tests) { code.to_owned() } else { mixed }
}

/// A manifest with the runner's settings of `other`, and as little else of it as will do.
pub fn with_settings_of(path: &RelPath, own: &str, other: &str) -> String {
    let settings = |text: &str| std::mem::take(&mut parts(path, text)[1]);
    let (own_lines, other_lines, wanted) = (lines_of(own), lines_of(other), settings(other));
    let mut lines = other_lines.clone();
    for (theirs, ours) in changed_ranges(&other_lines, &own_lines).into_iter().rev() {
        let mut tried = lines.clone();
        tried.splice(theirs, own_lines[ours].iter().cloned());
        if settings(&tried.concat()) == wanted {
            lines = tried;
        }
    }
    lines.concat()
}

fn lines_of(text: &str) -> Vec<String> {
    text.split_inclusive('\n').map(|line| line.to_owned() + if line.ends_with('\n') { "" } else { "\n" }).collect()
}

fn blocks(path: &RelPath, text: &str, lines: &[String]) -> Vec<Block> {
    let is_in_comment = |line: &str| regex!(r#"^\s*(//[/!]|\*|```|~~~|[r"']*>>> )"#).is_match(line);
    let (is_test, mut blocks, mut at) = (test_lines(path, text), Vec::new(), 0);
    while let Some(start) = (at..lines.len()).find(|line| is_test[*line] == Some(true)) {
        let is_example = is_in_comment(&lines[start]);
        let ends = |line: &usize| is_test[*line] == Some(false) || (is_example && lines[*line].starts_with("#["));
        let next = (start + 1..lines.len()).find(ends).unwrap_or(lines.len());
        at = (start..next).rfind(|line| is_test[*line].is_some()).unwrap_or(start) + 1;
        let name = |line: &String| {
            let definition = regex!(r"\b(?:def|class|fn|mod|struct|enum|trait|type|const|static|macro_rules!) +(\w+)");
            Some(definition.captures(line).filter(|_| !is_in_comment(line))?[1].to_owned())
        };
        let key = match is_example {
            true if lines[start].trim_start().starts_with("//!") => None,
            true if path.extension() == "py" => lines[..start].iter().rev().find_map(name),
            true => lines[at..].iter().find_map(name),
            false => lines[start..at]
                .iter()
                .find(|line| !line.trim_start().starts_with(['#', '@']))
                .map(|line| name(line).unwrap_or_else(|| line.trim().to_owned())),
        };
        blocks.push(Block { lines: start..at, key: format!("{is_example} {key:?}"), is_example });
    }
    blocks
}

/// For each line that is not blank, whether it belongs to the tests.
fn test_lines(path: &RelPath, text: &str) -> Vec<Option<bool>> {
    let [tests, _, source] = parts(path, text);
    let [mut tests, mut source] =
        [&tests, &source].map(|part| part.lines().map(str::trim).filter(|line| !line.is_empty()).peekable());
    let (has_tests, mut was_test) = (tests.peek().is_some(), false);
    let of_line = |line: &str| {
        let line = Some(line.trim()).filter(|line| !line.is_empty())?;
        let may_be_test = tests.peek().is_some_and(|next| line.starts_with(next));
        // A closing brace fits both parts, and goes with the line above it.
        was_test = has_tests && (source.peek() != Some(&line) || (was_test && tests.peek() == Some(&line)));
        _ = if was_test { tests.next_if(|_| may_be_test) } else { source.next() };
        Some(was_test)
    };
    text.lines().map(of_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(name: &str) -> RelPath {
        RelPath::new(name).unwrap()
    }

    #[test]
    fn inline_tests_and_examples_go_back_and_the_code_stays() {
        let rust = "/// Adds.\n/// ```\n/// assert_eq!(add(1), TESTS);\n/// ```\nfn add() {\n    CODE\n}\n\n\
            #[cfg(test)]\nmod tests {\n    #[test]\n    fn a() {\n        f(TESTS);\n    }\n}\n\nfn later() {\n    CODE\n}\n";
        let python = "def f():\n    \"\"\"Doc.\n\n    >>> f()\n    TESTS\n    \"\"\"\n    return CODE\n";
        let script = "export const a = CODE;\nif (import.meta.vitest) {\n  it('a', () => f(TESTS));\n}\n";
        let checks = "def f():\n    return CODE\n\ndef check_sum(a):\n    assert a == TESTS\n";
        for (name, text) in [("src/a.rs", rust), ("a.py", python), ("a.ts", script), ("b.py", checks)] {
            let version = |code: &str, tests: &str| text.replace("CODE", code).replace("TESTS", tests);
            assert_eq!(with_tests_of(&path(name), &version("2", "2"), &version("1", "1")), version("2", "1"));
        }
    }

    #[test]
    fn a_module_of_tests_comes_back_from_its_own_file_or_from_nowhere() {
        let old = "fn f() {}\n#[cfg(test)]\nmod tests {\n    fn a() {}\n}\n";
        for new in ["fn g() {}\n#[cfg(test)]\nmod tests;\n", "fn g() {}\n", "#[cfg(test)]\nmod more;\nfn g() {}"] {
            assert_eq!(with_tests_of(&path("a.rs"), new, old), old.replace("fn f", "fn g"));
        }
    }

    #[test]
    fn only_the_runners_part_of_a_manifest_goes_back() {
        let manifest = |version: &str, script: &str| {
            format!("{{\n\"version\": \"{version}\",\n\"scripts\": {{\n\"test\": \"{script}\"\n}}\n}}\n")
        };
        let mixed = with_settings_of(&path("package.json"), &manifest("2", "jest a"), &manifest("1", "jest"));
        assert_eq!(mixed, manifest("2", "jest"));
    }
}
