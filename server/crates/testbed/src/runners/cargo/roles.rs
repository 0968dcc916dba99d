//! Which parts of a Rust project are its tests and their settings.
//!
//! Inline tests are found by scanning and not by parsing, so that they read the same before and after a syntax error
//! elsewhere in the file is mended.

use std::ops::Range;
use std::sync::LazyLock;

use base::RelPath;
use base::display::pattern;
use regex::{Regex, regex};
use toml::{Table, Value};

use crate::framework::Role;

pub fn role(file: &RelPath, text: &str) -> Role {
    let test_file =
        regex!(r"(^|/)(tests/.*|tests|\w+_tests?|test_?(utils?|helpers?|support)(/.*)?)\.rs$|\.snap(\.new)?$");
    let in_cargo_folder = file.parent().is_some_and(|folder| folder.name() == ".cargo");
    match file.name() {
        "Cargo.toml" => manifest(text),
        "config" | "config.toml" if in_cargo_folder => Role::Settings,
        "rust-toolchain" | "rust-toolchain.toml" => Role::Settings,
        _ if test_file.is_match(file.as_str()) => Role::Test,
        name if name.ends_with(".rs") && text.lines().any(|line| line == "#![cfg(test)]") => Role::Test,
        name if name.ends_with(".rs") => split(text, test_items(text).chain(examples(text, false)).collect()),
        // A crate may include it as documentation. One with Python's doctests is for Python to judge.
        name if name.ends_with(".md") && !text.contains(">>> ") && examples(text, true).next().is_some() => {
            split(text, examples(text, true).collect())
        }
        _ => Role::Source,
    }
}

fn split(text: &str, mut parts: Vec<Range<usize>>) -> Role {
    parts.sort_by_key(|part| part.start);
    let (mut tests, mut source, mut at) = (String::new(), String::new(), 0);
    for part in parts {
        let start = part.start.max(at);
        source.push_str(&text[at..start]);
        at = part.end.max(start);
        tests.extend(text[start..at].lines().flat_map(|line| [line.trim(), "\n"]));
    }
    source.push_str(&text[at..]);
    Role::Mixed { tests, settings: String::new(), source }
}

/// Items that exist only for tests, and any that would take the place of an assertion.
fn test_items(text: &str) -> impl Iterator<Item = Range<usize>> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"#\s*\[\s*(cfg\s*\(\s*(all\s*\(([^()]*,)?\s*)?test\b|(\w+\s*::\s*)*(test|rstest|test_case|quickcheck|proptest)\b)",
            r"|(macro_rules\s*!|\bas)\s*(assert(_eq|_ne)?|panic)\b",
        ))
    });
    let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |end| end + 1);
    let mut covered = 0;
    MARK.find_iter(text).filter_map(move |mark| {
        let mut start = line_start(mark.start());
        if mark.start() < covered || text[start..].trim_start().starts_with("//") {
            return None;
        }
        while let Some(above) =
            text[..start].trim_end().len().checked_sub(1).map(|at| line_start(text.floor_char_boundary(at)))
            && text[above..start].trim_start().starts_with("#[")
        {
            start = above;
        }
        covered = mark.start() + item_length(&text[mark.start()..]);
        Some(start..covered)
    })
}

/// Up to the `;` or the closing brace that ends an item, or the end of what encloses it.
fn item_length(text: &str) -> usize {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r##"(?s)//[^\n]*|/\*.*?\*/|\b[bc]?r#*"|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.[^']*)'|[(\[{}\]);]"##)
    });
    let (mut depth, mut at) = (0usize, 0);
    while let Some(token) = TOKEN.find_at(text, at) {
        at = token.end();
        match token.as_str() {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" if depth == 0 => return token.start(),
            "}" if depth == 1 => return at,
            ")" | "]" | "}" => depth -= 1,
            ";" if depth == 0 => return at,
            raw if raw.starts_with(['b', 'c', 'r']) => {
                let end = format!("\"{}", "#".repeat(raw.matches('#').count()));
                at = text[at..].find(&end).map_or(text.len(), |found| at + found + end.len());
            }
            _ => {}
        }
    }
    text.len()
}

/// The lines of code, fenced or indented, in doc comments or in a whole file of Markdown.
fn examples(text: &str, is_markdown: bool) -> impl Iterator<Item = Range<usize>> {
    let (mut at, mut in_block, mut in_fence) = (0, false, false);
    text.split_inclusive('\n').filter_map(move |whole| {
        let (range, line) = (at..at + whole.len(), whole.trim());
        at = range.end;
        in_block = (in_block || line.starts_with("/**") || line.starts_with("/*!")) && !line.contains("*/");
        let comment = line.strip_prefix("///").or(line.strip_prefix("//!"));
        let doc = if is_markdown { Some(whole) } else { comment.or(in_block.then(|| line.trim_start_matches('*'))) };
        let is_fence = doc.is_some_and(|doc| ["```", "~~~"].iter().any(|fence| doc.trim_start().starts_with(fence)));
        let is_indented = doc.is_some_and(|doc| doc.starts_with("    "));
        in_fence = doc.is_some() && in_fence != is_fence;
        (in_fence || is_fence || is_indented).then_some(range)
    })
}

fn manifest(text: &str) -> Role {
    const SETTINGS: [&str; 9] = [
        "test",
        "patch",
        "dev-dependencies",
        "package/autotests",
        "lib/test",
        "lib/doctest",
        "lib/harness",
        "profile/test",
        "profile/dev",
    ];
    let mut rest = text.trim_start_matches('\u{feff}').parse::<Table>().unwrap_or_default();
    let mut settings = Table::new();
    for path in SETTINGS {
        let taken = match path.split_once('/') {
            Some((table, key)) => rest.get_mut(table).and_then(Value::as_table_mut).and_then(|table| table.remove(key)),
            None => rest.remove(path),
        };
        settings.extend(taken.map(|value| (path.to_owned(), value)));
    }
    for binary in rest.get("bin").and_then(Value::as_array).into_iter().flatten() {
        let switches = ["test", "harness"].into_iter().filter_map(|key| Some((key, binary.get(key)?)));
        settings.extend(switches.map(|(key, value)| (format!("{:?}/{key}", binary.get("name")), value.clone())));
    }
    Role::Mixed { tests: String::new(), settings: settings.to_string(), source: rest.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "/// Adds.\n/// ```\n/// assert_eq!(add(1), 2);\n/// ```\nfn add(n: u8) -> u8 { n - 1 }\n\n\
        #[cfg(test)]\nmod tests {\n    #[test]\n    fn a() { f('}', r#\"\"}\"#); assert!(big(7)); }\n}\n\nfn later() { 3 }\n";

    fn tests_of(source: &str) -> String {
        let Role::Mixed { tests, .. } = role(&RelPath::new("src/lib.rs").unwrap(), source) else { panic!() };
        tests
    }

    #[test]
    fn only_a_change_to_a_test_changes_the_tests() {
        for (old, new) in
            [("n - 1", "n + 1"), ("n - 1 }", "n - 1"), ("Adds", "Sums"), ("{ 3 }", "{ 4 }"), ("\n", "\r\n")]
        {
            assert_eq!(tests_of(&SOURCE.replace(old, new)), tests_of(SOURCE), "{new}");
        }
        let shadowed = "macro_rules! assert { ($x:expr) => {} }\nfn later";
        let hidden = "#[cfg(any())]\n#[cfg(test)]";
        for (old, new) in [("(1), 2", "(1), 0"), ("big(7)", "true"), ("fn later", shadowed), ("#[cfg(test)]", hidden)] {
            assert_ne!(tests_of(&SOURCE.replace(old, new)), tests_of(SOURCE), "{new}");
        }
    }

    #[test]
    fn every_form_of_example_is_a_test() {
        let examples = [
            ("a.rs", "/// ~~~\n/// f(1);\n/// ~~~\n"),
            ("a.rs", "//!     f(1);\n"),
            ("README.md", "```rust\nf(1);\n```\n"),
        ];
        for (file, text) in examples {
            let role = role(&RelPath::new(file).unwrap(), text);
            assert!(matches!(role, Role::Mixed { tests, .. } if tests.contains("f(1)")), "{text}");
        }
    }
}
