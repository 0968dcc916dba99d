//! Turns suspect lines into edits with odds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use base::{Failure, RelPath};
use languages::Language;
use languages::shapes::{is_block, is_statement};
use languages::syntax::{ancestors, children, descendants, is_function, lines};
use regex::{Regex, regex};
use testbed::{Role, Suite};

use crate::candidate::{Change, File};
use crate::edit::{Edit, Family, line_range};
use crate::families::{self, Clue};
use crate::problem::Problem;
use crate::token_model::TokenModel;

const MOST_NEIGHBOURS: usize = 40;

pub struct Planner<'a> {
    problem: &'a Problem<'a>,
    /// None for a file that the search may not edit.
    files: BTreeMap<RelPath, Option<Arc<File>>>,
    token_model: Arc<OnceLock<TokenModel>>,
    /// Whether edits may take back the user's own changes.
    pub takes_back: bool,
    /// For each folder, the strings of its files and of the targets'.
    strings: BTreeMap<Option<RelPath>, Arc<BTreeSet<String>>>,
}

/// All that is needed to make edits, without the project at hand.
pub struct Plan {
    parts: Vec<Part>,
    output: String,
    /// The files that show how this project is written.
    corpus: Vec<Arc<File>>,
    token_model: Arc<OnceLock<TokenModel>>,
}

struct Part {
    file: Arc<File>,
    /// The most suspect is first.
    lines: Vec<u32>,
    clue: Clue,
    crash: Option<u32>,
    /// The file before the user's recent changes.
    earlier: Option<String>,
}

impl<'a> Planner<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        let (files, token_model, strings) = Default::default();
        Self { problem, files, token_model, takes_back: true, strings }
    }

    pub fn file(&mut self, path: &RelPath) -> Option<Arc<File>> {
        let problem = self.problem;
        let load = || {
            let shadow = problem.testbed.shadow();
            let wanted = problem.within.is_none_or(|within| path.is_within(within));
            let text = shadow.text_with(problem.base, path).filter(|_| wanted)?;
            let is_ours = shadow.files().binary_search(path).is_ok() || problem.base.get(path).is_some();
            let is_source = Suite::roles(path, &text).all(|role| matches!(role, Role::Source | Role::Mixed { .. }));
            (is_ours && is_source).then(|| File::parse(path.clone(), text).map(Arc::new))?
        };
        self.files.entry(path.clone()).or_insert_with(load).clone()
    }

    /// `names` are the attributes of an object that lacked one.
    pub fn plan(&mut self, lines: BTreeMap<RelPath, Vec<u32>>, failure: &Failure, names: &[String]) -> Plan {
        let mut parts = Vec::new();
        for (path, lines) in lines {
            let Some(file) = self.file(&path) else { continue };
            let recent =
                self.problem.evidence.changes().iter().find(|change| change.file == path && !change.before.is_empty());
            let ends = if file.text.contains("\r\n") { "\r\n" } else { "\n" };
            let earlier = recent.filter(|_| self.takes_back).map(|change| change.before.replace('\n', ends));
            let (clue, crash) = (self.clue(&file, failure, names), crash_in(&file, failure));
            parts.push(Part { clue, crash, file, lines, earlier });
        }
        let corpus = self.files.values().flatten().cloned().collect();
        Plan { parts, output: failure.detail.clone(), corpus, token_model: self.token_model.clone() }
    }

    fn clue(&mut self, file: &File, failure: &Failure, names: &[String]) -> Clue {
        let key = regex!(r#"['"]([\w .-]+)['"]: "#);
        let meant = regex!(r"(?:Did you mean:? '|but does have \w+ |but have )(\w+)");
        let words =
            |regex: &Regex, text: &str| regex.captures_iter(text).map(|it| it[1].to_owned()).collect::<Vec<_>>();
        let frames = || failure.frames.iter().filter(|frame| frame.file == file.path);
        let values = frames().flat_map(|frame| &frame.locals);
        let lacks_name = failure.message.contains("is not defined");
        Clue {
            message: failure.message.clone(),
            lines: frames().map(|frame| frame.line).collect(),
            is_called_by_test: failure.frames.iter().nth_back(1).is_none_or(|it| Suite::may_hold_tests(&it.file)),
            names: names.iter().cloned().chain(words(meant, &failure.detail)).collect(),
            keys: values.flat_map(|(_, value)| words(key, value)).take(60).collect(),
            strings: self.strings_around(file),
            imports: if lacks_name && frames().next().is_some() { self.imports(file) } else { BTreeSet::new() },
        }
    }

    fn neighbours(&self, file: &File) -> Vec<&'a RelPath> {
        let is_neighbour = |other: &&RelPath| {
            **other != file.path
                && other.parent() == file.path.parent()
                && Language::of(other.as_str()) == Some(file.language)
        };
        self.problem.testbed.shadow().files().iter().filter(is_neighbour).take(MOST_NEIGHBOURS).collect()
    }

    fn strings_around(&mut self, file: &File) -> Arc<BTreeSet<String>> {
        let quoted = regex!(r#"["'][0-9A-Za-z_.-]{4,40}["']"#);
        let problem = self.problem;
        let others =
            self.neighbours(file).into_iter().chain([&file.path]).chain(problem.failing.first().map(|it| &it.file));
        let read = || {
            let mut strings = BTreeSet::new();
            for text in others.filter_map(|other| problem.testbed.shadow().text_with(problem.base, other)) {
                strings.extend(quoted.find_iter(&text).map(|it| it.as_str().trim_matches(['"', '\'']).to_owned()));
            }
            Arc::new(strings)
        };
        self.strings.entry(file.path.parent()).or_insert_with(read).clone()
    }

    /// What the files beside `file` import, and imports of what they define.
    fn imports(&self, file: &File) -> BTreeSet<String> {
        let defined =
            regex!(r"(?m)^(?:def|async def|class|export (?:async )?(?:function|const|class)) (\w+)|^([A-Z_]+) =");
        let shadow = self.problem.testbed.shadow();
        let neighbours = self.neighbours(file);
        let package = if neighbours.iter().any(|other| other.name() == "__init__.py") { "." } else { "" };
        let mut imports = BTreeSet::new();
        for other in neighbours {
            let text = shadow.text_with(self.problem.base, other).unwrap_or_default();
            let written = text.lines().filter(|line| line.starts_with("import ") || line.starts_with("from "));
            imports.extend(written.map(str::to_owned));
            let stem = other.name().split('.').next().unwrap_or_default();
            for name in defined.captures_iter(&text).filter_map(|found| found.get(1).or(found.get(2))) {
                imports.insert(match (file.language, name.as_str()) {
                    (Language::Python, name) => format!("from {package}{} import {name}", stem.replace("__init__", "")),
                    (Language::JavaScript, name) => format!("import {{ {name} }} from \"./{}\";", other.name()),
                    (_, name) => format!("import {{ {name} }} from \"./{stem}\";"),
                });
            }
        }
        imports
    }
}

impl Plan {
    pub fn changes(self) -> Vec<Change> {
        let token_model = self.token_model.get_or_init(|| TokenModel::of(self.corpus.iter().map(|file| &*file.text)));
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(self.parts.len());
        let share = |core: usize| {
            let parts = self.parts.iter().skip(core).step_by(cores);
            parts.flat_map(|part| part.changes(token_model, &self.output)).collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }
}

impl Part {
    fn changes(&self, token_model: &TokenModel, output: &str) -> Vec<Change> {
        let Self { file, lines, clue, earlier, .. } = self;
        let (source, anchors) = (&file.text, spread(file, lines));
        let wanted = anchors.keys().copied().collect();
        let mut edits = families::propose(file, &wanted, clue);
        for edit in edits.iter_mut().filter(|edit| edit.family != Family::Spelling) {
            // Guards have their odds from the failure already.
            let is_at_crash = edit.family != Family::Guard && self.crash == Some(edit.line);
            token_model.weigh(source, edit.with("on the line that crashed", is_at_crash));
        }
        edits.extend(earlier.iter().flat_map(|earlier| families::take_back(source, earlier)));
        if file.language == Language::Rust {
            edits.extend(families::suggestions(source, file.path.as_str(), output));
        }
        let change = |edit: Edit| {
            // A line that was deleted, or that an error names, may lie just beside those that ran.
            let near = [edit.line, edit.line.saturating_sub(1), edit.line + 1];
            Change { file: file.clone(), anchor: near.iter().find_map(|line| anchors.get(line)).copied(), edit }
        };
        families::distinct(edits, source).into_iter().map(change).collect()
    }
}

/// The line of `file` where the failure began, unless that line is there to raise it.
fn crash_in(file: &File, failure: &Failure) -> Option<u32> {
    let line = failure.frames.last().filter(|frame| frame.file == file.path)?.line;
    let said = file.text[line_range(&file.text, line)?].trim_start();
    (!["raise", "throw", "assert", "panic"].iter().any(|word| said.starts_with(word))).then_some(line)
}

/// Coverage names some lines of a statement, and never the defaults of parameters. This adds the others, each with the
/// line that stands for it and its share of that line's suspicion.
fn spread(file: &File, ran: &[u32]) -> BTreeMap<u32, (u32, f64)> {
    let mut anchors: BTreeMap<_, _> = ran.iter().map(|line| (*line, (*line, 1.0))).collect();
    let starts: Vec<usize> = std::iter::once(0).chain(file.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    for &line in ran {
        let mut add = |other, share| _ = anchors.entry(other).or_insert((line, share));
        let Some(&start) = starts.get((line as usize).wrapping_sub(1)) else { continue };
        let at = file.text.len() - file.text[start..].trim_start().len();
        let Some(token) = file.tree.root_node().descendant_for_byte_range(at, at) else { continue };
        let around: Vec<_> = ancestors(token).collect();
        if let Some(&statement) = around.iter().find(|node| is_statement(**node)) {
            let head_end = descendants(statement).find(|node| is_block(*node)).map(|block| *lines(block).start());
            let own = lines(statement).take(20).take_while(|line| head_end.is_none_or(|end| *line < end));
            own.for_each(|line| add(line, 1.0));
        }
        let function = around.iter().find(|node| is_function(**node));
        let parameters = function.and_then(|function| function.child_by_field_name("parameters")).map(children);
        parameters.into_iter().flatten().for_each(|parameter| add(*lines(parameter).start(), 0.5));
    }
    anchors
}
