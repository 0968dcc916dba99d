//! Tests as they are written, in a form by which one is known again under another name or in another layout.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use base::{Patch, RelPath, TestId};
use parking_lot::Mutex;
use regex::regex;
use testbed::{Suite, Testbed};

/// A test function, with all its cases.
#[derive(Debug)]
pub struct Written {
    pub id: TestId,
    pub text: String,
    /// Its words and values, without its name, comments and punctuation.
    pub shape: Vec<String>,
    pub facts: Facts,
}

/// What a test gives to the code and expects of it.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Numbers and strings, each with how often it occurs.
    pub values: BTreeMap<String, usize>,
    /// The functions that it calls, other than those of a test framework.
    pub calls: BTreeSet<String>,
}

pub struct File {
    pub exists: bool,
    pub text: String,
    pub tests: Vec<Arc<Written>>,
    /// What lies outside the tests: imports, helpers and tables.
    pub support: String,
    suite: Option<Suite>,
}

/// The files of one state of the project.
pub struct Sources {
    testbed: Arc<dyn Testbed>,
    patch: Patch,
    read: Mutex<BTreeMap<RelPath, Arc<File>>>,
}

impl Sources {
    pub fn new(testbed: Arc<dyn Testbed>, patch: Patch) -> Self {
        Self { testbed, patch, read: Mutex::default() }
    }

    pub fn file(&self, path: &RelPath) -> Arc<File> {
        let read = || {
            let text = self.testbed.text_with(&self.patch, path);
            // The runner for any command reads the tests of every language.
            let suite = self.testbed.suite_of(path).or_else(|| Suite::named("command"));
            Arc::new(File::new(path, text, suite))
        };
        self.read.lock().entry(path.clone()).or_insert_with(read).clone()
    }

    /// The function that a result comes from.
    pub fn function_of(&self, id: &TestId) -> Option<Arc<Written>> {
        let file = self.file(&id.file);
        let makes = |test: &&Arc<Written>| {
            test.id.covers(id) || file.suite.as_ref().is_some_and(|it| it.framework.generates(&test.id.name, &id.name))
        };
        file.tests.iter().filter(makes).max_by_key(|test| (test.id == *id, test.id.name.len())).cloned()
    }

    /// The same, or for a test that no parser finds, the lines from where its name stands to the next blank or
    /// similar one.
    pub fn written(&self, id: &TestId) -> Option<Arc<Written>> {
        self.function_of(id).or_else(|| {
            let (file, name) = (self.file(&id.file), own_name(id));
            let is_named = |line: &&str| tokens(&id.file, line).iter().any(|it| it.trim_start_matches('"') == name);
            let lines = Vec::from_iter(file.text.lines());
            let start = lines.iter().position(|line| line.contains(name) && is_named(line))?;
            let indent = |line: &str| line.len() - line.trim_start().len();
            let inner = lines[start + 1..].iter().take_while(|it| it.is_empty() || indent(it) > indent(lines[start]));
            let text = lines[start..=start + inner.count()].join("\n");
            let function = TestId::new(id.file.clone(), without_case(&id.name));
            Some(Arc::new(Written::new(function, text)))
        })
    }
}

impl File {
    fn new(path: &RelPath, text: Option<String>, suite: Option<Suite>) -> Self {
        let (exists, text) = (text.is_some(), text.unwrap_or_default());
        let found = suite.as_ref().map(|suite| suite.discover(path, &text)).unwrap_or_default();
        let lines = Vec::from_iter(text.lines());
        let places = |range: &RangeInclusive<u32>| *range.start() as usize - 1..*range.end() as usize;
        let mut is_support = vec![true; lines.len()];
        let mut tests = Vec::new();
        for test in found {
            is_support.get_mut(places(&test.lines)).unwrap_or_default().fill(false);
            let text = lines.get(places(&test.lines)).unwrap_or_default().join("\n");
            tests.push(Arc::new(Written::new(TestId::new(path.clone(), test.name), text)));
        }
        let support = lines.iter().zip(is_support).filter(|(line, is_support)| *is_support && !line.trim().is_empty());
        let support = support.flat_map(|(line, _)| [line, "\n"]).collect();
        Self { exists, text, tests, support, suite }
    }

    /// Whether a line (from 1) is in the test's own function, or in one that it calls.
    pub fn reaches(&self, test: &Written, line: usize) -> bool {
        let above = Vec::from_iter(self.text.lines().take(line).filter(|it| !it.trim().is_empty()));
        let (definition, mut depth) = (regex!(r"\b(?:func|def|fn|function) +(?:\([^)]*\) *)?(\w+)"), usize::MAX);
        let is_around = |line: &&&str| {
            let inner = depth;
            depth = depth.min(line.len() - line.trim_start().len());
            depth < inner
        };
        let mut functions = above.iter().rev().filter(is_around).filter_map(|line| definition.captures(line));
        functions.any(|found| test.facts.calls.contains(&found[1]) || own_name(&test.id) == &found[1])
    }
}

impl Written {
    fn new(id: TestId, text: String) -> Self {
        // An example's code lies in a comment.
        let is_example = text.lines().all(|line| line.trim_start().starts_with("//"));
        let code = if is_example { regex!(r"(?m)^\s*//[/!]").replace_all(&text, "") } else { text.as_str().into() };
        let mut tokens = tokens(&id.file, &code.replace("```", ""));
        if let Some(place) = tokens.iter().position(|token| token.trim_start_matches('"') == own_name(&id)) {
            tokens.remove(place);
        }
        let facts = Facts::of_tokens(&tokens);
        tokens.retain(|token| !matches!(token.as_str(), "(" | ")" | "," | ";"));
        Self { id, shape: tokens, facts, text }
    }
}

impl Facts {
    pub fn of(path: &RelPath, text: &str) -> Self {
        Self::of_tokens(&tokens(path, text))
    }

    fn of_tokens(tokens: &[String]) -> Self {
        let is_of_framework = regex!(
            r"(?x)^( (?i:assert|expect|require|should).* | to[A-Z].* | (deep|strict|not|Not|Deep)\w*Equal | [eE]quals? | eql | ok
            | (No)?Error | (Not)?Nil | True | False | throws | rejects | raises | approx | parametrize | each | subTest | it | test | describe
            | Errorf | Fatalf? | Logf? | Run | Parallel | Helper | unwrap | if | for | in | and | or | not | return | func | function | fn | def | async )$"
        );
        let takes_a_message = regex!(r"^(Errorf?|Fatalf?|Logf?|Run|it|test|describe)$");
        let (mut facts, at) = (Self::default(), |place: usize| tokens.get(place).map_or("", String::as_str));
        for (place, token) in tokens.iter().enumerate() {
            let is_message = place >= 2 && at(place - 1) == "(" && takes_a_message.is_match(at(place - 2));
            if token.starts_with(|first: char| first == '"' || first.is_ascii_digit()) {
                *facts.values.entry(token.clone()).or_default() += usize::from(!is_message);
            } else if at(place + 1) == "(" && token.starts_with(is_of_word) && !is_of_framework.is_match(token) {
                facts.calls.insert(token.clone());
            }
        }
        facts.values.retain(|_, amount| *amount > 0);
        facts
    }

    pub fn add(&mut self, more: &Self) {
        more.values.iter().for_each(|(value, amount)| *self.values.entry(value.clone()).or_default() += amount);
        self.calls.extend(more.calls.iter().cloned());
    }

    /// Without the values that `earlier` has as often.
    pub fn since(mut self, earlier: &Self) -> Self {
        for (value, amount) in &mut self.values {
            *amount = amount.saturating_sub(earlier.values.get(value).copied().unwrap_or(0));
        }
        self.values.retain(|_, amount| *amount > 0);
        self
    }

    /// How much of this `other` has too, from 0 to 1. It is 0 if there is nothing to go by.
    pub fn share_in(&self, other: &Self) -> f32 {
        let values = self.values.keys().filter(|value| other.values.contains_key(*value)).count();
        let shared = values + self.calls.intersection(&other.calls).count();
        shared as f32 / (self.values.len() + self.calls.len()).max(1) as f32
    }
}

/// The name of a test's function, without its class, module or suite.
pub fn own_name(id: &TestId) -> &str {
    let name = if id.name.contains(" > ") { &id.name } else { without_case(&id.name) };
    name.rsplit_once(" > ").or(name.rsplit_once("::")).map_or(name, |(_, last)| last)
}

pub fn without_case(name: &str) -> &str {
    name.split_once('[').filter(|_| name.ends_with(']')).map_or(name, |(function, _)| function)
}

fn is_of_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Words, numbers, strings and marks, in any language. A string starts with `"`, however it was quoted.
pub fn tokens(path: &RelPath, text: &str) -> Vec<String> {
    let pattern = match path.extension() {
        "rs" => regex!(r#"(?s)(?<comment>//[^\n]*|/\*.*?\*/)|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)'|\d+\.\d+|\w+|\S"#),
        "py" | "sh" | "rb" => regex!(
            r#"(?s)(?<comment>#[^\n]*|:\s*\n\s*""".*?""")|""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\d+\.\d+|\w+|\S"#
        ),
        _ => regex!(
            r#"(?s)(?<comment>//[^\n]*|/\*.*?\*/)|`[^`]*`|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\d+\.\d+|\w+|\S"#
        ),
    };
    let token = |found: regex::Captures<'_>| match &found[0] {
        _ if found.name("comment").is_some() => found[0].starts_with(':').then(|| ":".to_owned()),
        text if text.len() > 1 && text.starts_with(['"', '\'', '`']) => {
            let inner = text.trim_matches(text.chars().next().unwrap_or('"'));
            Some(format!("\"{}", inner.replace("\\\"", "\"").replace("\\'", "'")))
        }
        text => Some(text.to_owned()),
    };
    pattern.captures_iter(text).filter_map(token).collect()
}
