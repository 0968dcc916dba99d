//! Turns ids into the name patterns that the runners take.

use base::TestId;
use regex::{Regex, regex};

use super::{Node, SEPARATOR};

/// One named id, and the tests of its file that it stands for.
pub struct Named {
    pub id: TestId,
    /// Each as its titles from the outermost, as patterns.
    tests: Vec<Vec<String>>,
}

impl Named {
    /// Besides a test's own name, an id may name a suite, a table of cases, or a test by its last titles alone.
    pub fn new(id: &TestId, discovered: &[TestId]) -> Self {
        let spelled = |test: &&TestId| {
            test.name.ends_with(&format!("{SEPARATOR}{}", id.name)) || test.name.replace(SEPARATOR, " ") == id.name
        };
        let mut tests: Vec<_> = discovered.iter().filter(|test| id.covers(test) || test.covers(id)).collect();
        if tests.is_empty() {
            tests = discovered.iter().filter(spelled).collect();
        }
        let titles = |name: &str, title: fn(&str) -> String| name.split(SEPARATOR).map(title).collect();
        let mut tests: Vec<_> = tests.into_iter().map(|test| titles(&test.name, with_placeholders)).collect();
        if tests.is_empty() {
            tests.push(titles(&id.name, escape));
        }
        Self { id: id.clone(), tests }
    }

    pub fn patterns(&self, runner: Node) -> impl Iterator<Item = String> {
        self.tests.iter().map(move |titles| match runner {
            // Node 20 matches a test's own title only.
            Node::Builtin => titles.last().cloned().unwrap_or_default(),
            // Vitest 5 joins titles as we do; Jest and earlier versions use a space.
            _ => titles.join("(?: | > )"),
        })
    }

    /// Whether the id stands for a result that it does not cover by name.
    pub fn matcher(&self) -> Option<Regex> {
        let names: Vec<_> = self.tests.iter().map(|titles| titles.join(SEPARATOR)).collect();
        Regex::new(&format!("(?s)^(?:{})(?:$|{SEPARATOR})", names.join("|"))).ok()
    }
}

/// Only what both JavaScript's and Rust's patterns allow to be escaped.
pub fn escape(title: &str) -> String {
    regex!(r"[\\^$.*+?()\[\]{}|]").replace_all(title, r"\$0").into_owned()
}

fn placeholder() -> &'static Regex {
    regex!(r"%[sdifjop#$%]|\$\{[^}]*\}|\$[A-Za-z_#][\w.]*")
}

fn with_placeholders(title: &str) -> String {
    placeholder().split(title).map(escape).collect::<Vec<_>>().join(".*")
}

/// Whether `run` is `written` with something in the place of each placeholder. It compiles no pattern, as an editor
/// asks this at every keystroke.
pub fn fills_in(written: &str, run: &str) -> bool {
    let pieces: Vec<&str> = placeholder().split(written).collect();
    let [first, middle @ .., last] = pieces.as_slice() else { return false };
    let between = run.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.and_then(|text| middle.iter().try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
