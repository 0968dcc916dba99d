//! Learns which tests fail from what a runner printed in the user's terminal. Runs nothing.
//!
//! A mark on the wrong test is worse than none, so a name that fits several tests equally well is left out.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::SystemTime;

use base::{Failure, Frame, RelPath, TestId, Verdict, follow_links};
use languages::syntax;
use regex::regex;

use crate::framework::{Discovered, Framework, Printed};
use crate::runners::{FRAMEWORKS, read};
use crate::user_reports::{Finding, project_files};

/// Each may take a look through the project's test files.
const MOST_FAILURES: usize = 500;

/// `output` was printed by a command in `folder`. Of the tests that are `failing`, it may clear some.
pub fn read_printed(root: &Path, folder: &RelPath, output: &str, failing: &BTreeSet<TestId>) -> Finding {
    let (output, files) = (as_shown(output), LazyCell::new(|| project_files(root)));
    let mut finding = Finding { is_fresh: true, ..Finding::at(SystemTime::now()) };
    for framework in FRAMEWORKS {
        let mut reader = Reader { root, folder, framework: *framework, sources: HashMap::new() };
        let (failed, cleared): (Vec<_>, Vec<_>) =
            framework.printed(&output).into_iter().partition(|printed| printed.failure.is_some());
        finding.cleared.extend(failing.iter().filter(|id| cleared.iter().any(|it| reader.is_about(it, id))).cloned());
        for printed in failed.into_iter().take(MOST_FAILURES) {
            for id in reader.tests(&printed, &files) {
                let failure = with_frame(printed.failure.clone().unwrap_or_default(), &id.file);
                finding.results.insert(id, Verdict::Failed(failure));
            }
        }
    }
    finding
}

/// Without escape codes, text that was typed over, and the package's name that a task runner puts before each line.
fn as_shown(output: &str) -> String {
    let bare =
        regex!(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\x1b[()]?[0-~]").replace_all(output, "");
    let shown = |line: &str| {
        let last = line.trim_end().rsplit('\r').next().unwrap_or_default();
        regex!(r"^\S+[ :]test(:[\w-]+)?:( |$)").replace(last, "").into_owned() + "\n"
    };
    bare.lines().map(shown).collect()
}

fn with_frame(failure: Failure, file: &RelPath) -> Failure {
    let line =
        failure.detail.split(file.name()).skip(1).find_map(|after| {
            regex!(r#"^(?::|", line )(\d+)"#).captures(after).and_then(|found| found[1].parse().ok())
        });
    let frames = Vec::from_iter(line.map(|line| Frame { file: file.clone(), line, ..Frame::default() }));
    Failure { frames, ..failure }
}

struct Reader<'a> {
    root: &'a Path,
    folder: &'a RelPath,
    framework: &'static dyn Framework,
    /// The text of each file that was looked at, and its tests once they were needed.
    sources: HashMap<RelPath, (String, Option<Vec<Discovered>>)>,
}

impl Reader<'_> {
    fn is_in_place(&self, place: &str, file: &RelPath) -> bool {
        match self.exact(place) {
            _ if !self.framework.may_hold_tests(file) => false,
            _ if place.is_empty() => file.is_within(self.folder),
            Some(exact) => exact == *file,
            None => self.framework.is_printed_as(self.root, file, place),
        }
    }

    /// The file that a place names as a path from the command's folder.
    fn exact(&self, place: &str) -> Option<RelPath> {
        let path = self.folder.under(self.root).join(place);
        RelPath::of(self.root, follow_links(Some(&path).filter(|path| path.is_file())?))
    }

    fn is_about(&self, Printed { place, name, .. }: &Printed, id: &TestId) -> bool {
        let ends_in = |whole: &str, end: &str| {
            whole.strip_suffix(end).is_some_and(|rest| rest.ends_with("::") || rest.ends_with(" > "))
        };
        let is_named =
            TestId::new(id.file.clone(), name).covers(id) || ends_in(&id.name, name) || ends_in(name, &id.name);
        is_named && self.is_in_place(place, &id.file)
    }

    fn tests(&mut self, printed: &Printed, files: &[RelPath]) -> Vec<TestId> {
        let Printed { place, name, line, failure } = printed;
        if let Some(id) = place.is_empty().then(|| self.framework.spelled(self.root, self.folder, name)).flatten() {
            return vec![id];
        }
        let files: Vec<RelPath> = match self.exact(place) {
            Some(file) => vec![file],
            None => files.iter().filter(|file| self.is_in_place(place, file)).cloned().collect(),
        };
        match (line, files.as_slice()) {
            (Some(line), [file]) => {
                let test = self.discovered(file, "").iter().rfind(|test| test.lines.contains(line));
                return Vec::from_iter(test.map(|test| TestId::new(file.clone(), &test.name)));
            }
            (Some(_), _) => return Vec::new(),
            _ if name.is_empty() => return files.into_iter().map(TestId::all_in).collect(),
            (_, [file]) if !place.is_empty() => return vec![TestId::new(file.clone(), name)],
            _ => {}
        }
        let detail = failure.as_ref().map_or("", |failure| &failure.detail);
        let mut by_score: BTreeMap<_, Vec<TestId>> = BTreeMap::new();
        for file in &files {
            let mentions = [file.as_str(), file.name()].iter().filter(|path| detail.contains(**path)).count();
            match self.named_in(file, name, mentions > 0) {
                Some(id) => by_score.entry((mentions, id.name.len())).or_default().push(id),
                None => continue,
            }
        }
        by_score.pop_last().map(|(_, best)| best).filter(|best| best.len() == 1).unwrap_or_default()
    }

    /// The name may start with the modules around the file. A title with placeholders counts only `is_mentioned`.
    fn named_in(&mut self, file: &RelPath, name: &str, is_mentioned: bool) -> Option<TestId> {
        let (framework, ends) = (self.framework, name.match_indices("::").map(|(at, _)| &name[at + 2..]));
        [name].into_iter().chain(ends).find_map(|name| {
            let id = TestId::new(file.clone(), name);
            let word =
                name.split(|it: char| !it.is_alphanumeric()).next().filter(|_| !is_mentioned).unwrap_or_default();
            let is_source = |test: &Discovered| {
                TestId::new(file.clone(), &test.name).covers(&id)
                    || (is_mentioned && framework.generates(&test.name, name))
            };
            self.discovered(file, word).iter().any(is_source).then_some(id)
        })
    }

    /// Parses only a file that holds `word`.
    fn discovered(&mut self, file: &RelPath, word: &str) -> &[Discovered] {
        let (text, tests) = self.sources.entry(file.clone()).or_insert_with(|| (read(&file.under(self.root)), None));
        let discover = || syntax::parse(file.as_str(), text).map(|tree| self.framework.discover(file, text, &tree));
        if text.contains(word) { tests.get_or_insert_with(|| discover().unwrap_or_default()) } else { &[] }
    }
}
