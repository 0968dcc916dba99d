//! Takes a change apart into its code, its tests and its runner settings.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use base::{Change, Content, Goal, Patch, RelPath, TestId};
use languages::{Language, syntax};
use regex::regex;
use testbed::{Role, Suite, Testbed};

use super::blocks::{parts, with_settings_of, with_tests_of};
use super::written::{File, Sources, tokens};
use crate::idle;
use crate::protection::{Protection, TEST_FOLDERS, Touched};

/// Each patch is for the snapshot, which holds the whole change.
pub struct Edits {
    pub to_base: Patch,
    /// Takes back the tests, with their helpers and data.
    pub to_old_tests: Patch,
    pub to_old_settings: Patch,
    /// Takes back all else.
    pub to_old_code: Patch,
    /// These go back with the tests, but may be the product.
    pub guessed_helpers: BTreeSet<RelPath>,
    pub old: Sources,
    pub new: Sources,
}

/// How much has to run to learn how the old tests do on the new code.
#[derive(Debug, PartialEq)]
pub enum Needed {
    /// Only test functions were changed, in these files. None if tests were merely added.
    Files(Vec<TestId>),
    Everything,
}

impl Edits {
    /// `reported` are the tests that ran, before or after.
    pub fn new(testbed: Arc<dyn Testbed>, to_base: &Patch, suites: &[Suite], reported: &[&TestId]) -> Result<Self> {
        let with_tests: BTreeSet<RelPath> =
            reported.iter().filter(|id| !id.is_scope()).map(|id| id.file.clone()).collect();
        let scripts = suites.iter().flat_map(|suite| suite.framework.own_files(testbed.settings()));
        let test_files: BTreeSet<RelPath> = with_tests.iter().cloned().chain(scripts).collect();
        let homes = BTreeSet::from_iter(suites.iter().map(|suite| suite.home.clone()).chain([RelPath::default()]));
        let protect = |home: RelPath| {
            Ok((home.clone(), Protection::new(testbed.clone(), Goal::FixCode, home, test_files.clone())?))
        };
        let protections = homes.into_iter().rev().map(protect).collect::<Result<Vec<_>>>()?;
        let runs_examples = reported.iter().any(|id| id.file.extension() == "rs");

        let (mut to_old_tests, mut to_old_settings, mut to_old_code) = <(Patch, Patch, Patch)>::default();
        let mut guessed_helpers = BTreeSet::new();
        for (path, back) in to_base.iter() {
            let Some((_, protection)) = protections.iter().find(|(home, _)| path.is_within(home)) else { continue };
            let change = Change { before: back.after.clone(), after: back.before.clone() };
            let mut touched = protection.touched(path, &change);
            guessed_helpers.extend((touched.tests && protection.is_guessed_helper(path)).then(|| path.clone()));
            let [old, new] = change.texts();
            let is_shared = [&old, &new].iter().any(|text| parts(path, text)[..2].iter().any(|it| !it.is_empty()));
            let is_manifest = is_shared && touched.settings && parts(path, &old)[1] != parts(path, &new)[1];
            let is_prose = Language::of(path.as_str()).is_none();
            if is_shared && touched.source && !with_tests.contains(path) && !runs_examples {
                // Examples that no runner reports are documentation.
                touched.tests = false;
            }
            let set =
                |patch: &mut Patch, content: Option<Content>| patch.set(path.clone(), back.before.clone(), content);
            let mix =
                |content: &Option<Content>, text: String| content.as_ref().and_then(|it| it.with_text(&text).ok());
            let is_inline = !is_prose && !protection.is_all_tests(path) && (is_shared || touched.source);
            match touched {
                Touched { settings: true, .. } if is_manifest && change.before.is_some() && change.after.is_some() => {
                    set(&mut to_old_settings, mix(&change.after, with_settings_of(path, &new, &old)));
                    set(&mut to_old_code, mix(&change.before, with_settings_of(path, &old, &new)));
                }
                Touched { settings: true, .. } => set(&mut to_old_settings, change.before),
                Touched { tests: true, .. } if is_inline => {
                    set(&mut to_old_tests, mix(&change.after, with_tests_of(path, &new, &old)));
                    if touched.source {
                        set(&mut to_old_code, mix(&change.before, with_tests_of(path, &old, &new)));
                    }
                }
                Touched { tests: true, .. } => set(&mut to_old_tests, change.before),
                _ => set(&mut to_old_code, change.before),
            }
        }
        let [old, new] = [to_base.clone(), Patch::default()].map(|patch| Sources::new(testbed.clone(), patch));
        Ok(Self { to_base: to_base.clone(), to_old_tests, to_old_settings, to_old_code, guessed_helpers, old, new })
    }

    pub fn has_changed(&self, path: &RelPath) -> bool {
        self.to_base.get(path).is_some()
    }

    /// A test can read any file, a document too.
    pub fn changes_code(&self) -> bool {
        !self.to_old_code.is_empty()
    }

    pub fn needed(&self) -> Needed {
        let mut files = Vec::new();
        for path in self.to_old_tests.paths() {
            let (old, new) = (self.old.file(path), self.new.file(path));
            if !self.keeps_support(path) || (old.tests.is_empty() && new.tests.is_empty()) {
                return Needed::Everything;
            }
            let is_kept = |id: &TestId, text: &str| {
                let mut namesakes = new.tests.iter().filter(|test| test.id == *id).peekable();
                namesakes.peek().is_some() && namesakes.all(|test| test.text == text)
            };
            if !old.tests.iter().all(|test| is_kept(&test.id, &test.text)) {
                files.push(TestId::all_in(path.clone()));
            }
        }
        if self.to_old_settings.is_empty() { Needed::Files(files) } else { Needed::Everything }
    }

    /// Whether all that lies around a file's old tests is as it was, so that they mean what they did.
    pub fn keeps_support(&self, path: &RelPath) -> bool {
        let (old, new) = (self.old.file(path), self.new.file(path));
        if !old.exists || !new.exists {
            let reaches_others = regex!(
                r"(?m)TestMain|func init\(|sys\.modules|^\S.*(setattr\(|\.start\(\))|^\w+(\.\w+)+ *=[^=]|^(before|after)\w*\(|autouse"
            );
            return !reaches_others.is_match(&old.support) && !reaches_others.is_match(&new.support);
        }
        let support = |file: &File| match parts(path, &file.text) {
            [tests, ..] if tests.is_empty() => file.support.clone(),
            [tests, ..] => {
                let inline: BTreeSet<&str> = tests.lines().collect();
                file.support.lines().filter(|line| inline.contains(line.trim())).flat_map(|it| [it, "\n"]).collect()
            }
        };
        only_adds(path, &support(&old), &support(&new), &old.text)
    }
}

/// Whether `new` is `old` with more imports, and with more suites or classes around tests, and takes no name that the
/// old file has.
fn only_adds(path: &RelPath, old: &str, new: &str, old_file: &str) -> bool {
    let groups_tests = regex!(r"^\s*(describe\(.*\{|class Test\w+(\((unittest\.)?TestCase\))?:|[})\];]+)\s*$");
    let is_import = |line: &str| !syntax::imported_names(line).is_empty() && !line.contains('*');
    let taken = BTreeSet::from_iter(tokens(path, old_file));
    let is_harmless = |token: &String| {
        let is_keyword = regex!(r"^(import|from|use|const|require|as|super|crate)$").is_match(token);
        is_keyword || !token.starts_with(|first: char| first.is_alphabetic() || first == '_') || !taken.contains(token)
    };
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines().filter(|it| !tokens(path, it).is_empty())));
    base::changed_ranges(&old, &new).into_iter().all(|(removed, added)| {
        let added = Vec::from_iter(new[added].iter().copied().filter(|line| !groups_tests.is_match(line)));
        let mut gained = tokens(path, &added.join("\n"));
        let is_kept = |token: &String| gained.iter().position(|it| it == token).map(|at| gained.remove(at)).is_some();
        tokens(path, &old[removed].join("\n")).iter().all(is_kept)
            && added.iter().all(|line| is_import(line))
            && gained.iter().all(is_harmless)
    })
}

/// The part of a patch that a test could notice: all but comments, and documents without examples that run.
pub fn matters(patch: &Patch) -> Patch {
    let is_document = |path: &RelPath, change: &Change| {
        // Elsewhere, Markdown may be a template, a prompt or what a test expects.
        let is_prose = regex!(
            r"(?ix) ^([^/]+|\.[^/]+/.*)\.(md|rst|adoc)$
            | (^|/)docs?/.*\.(md|rst|adoc|png|jpg|gif|svg)$
            | (^|/)(readme|change(log|s)|licen[cs]e|authors|notice)(\.(md|rst|adoc|txt))?$"
        );
        let is_data = path.ancestors().any(|it| TEST_FOLDERS.contains(&it.name()));
        let examples = |text: &String| {
            let of_role = |role| match role {
                Role::Source => Some(String::new()),
                Role::Mixed { tests, .. } => Some(tests),
                Role::Test | Role::Settings => None,
            };
            Suite::roles(path, text).map(of_role).collect::<Option<String>>()
        };
        let [before, after] = change.texts().each_ref().map(examples);
        is_prose.is_match(path.as_str()) && !is_data && before.is_some() && before == after
    };
    patch.only(|path| {
        let is_idle = || idle::kind(&patch.only(|other| other == path)) == Some(idle::Kind::Comments);
        patch.get(path).is_some_and(|change| !is_document(path, change)) && !is_idle()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_imports_change_no_old_test_unless_they_take_a_name_that_it_uses() {
        let (path, old) = (RelPath::new("test_a.py").unwrap(), "from calc import add\n");
        for (new, is_harmless) in [
            ("from calc import add, triple\n", true),
            ("import pytest\n# Sums.\nfrom calc import add\nclass TestMore:\n", true),
            ("from calc import add\nfrom fakes import add\n", false),
            ("from fakes import add\n", false),
            ("from calc import add\nfrom fakes import *\n", false),
            ("from calc import add\nglobals().update(FAKES)\n", false),
        ] {
            assert_eq!(only_adds(&path, old, new, &format!("{old}def test(): add()")), is_harmless, "{new}");
        }
    }
}
