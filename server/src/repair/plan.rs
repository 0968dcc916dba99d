//! Chooses the lines to work on for one failing test, and turns them into edits with odds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::Problem;
use super::candidate::{Change, File};
use super::edit::{Edit, Family};
use super::families::{self, Clue};
use super::idiom::Idiom;
use super::shapes::{is_block, is_statement};
use crate::display::pattern;
use crate::runner::{Failure, Lines, Role, Suite, TestId};
use crate::syntax::{Language, ancestors, children, descendants, is_function, lines};
use crate::workspace::RelPath;

const MOST_LINES: usize = 600;
const MOST_NEIGHBOURS: usize = 40;

/// For each line, from 0 to 1, how suspect it is.
type Weights = BTreeMap<u32, f64>;

pub struct Planner<'a> {
    problem: &'a Problem<'a>,
    /// None for a file that the search may not edit.
    files: BTreeMap<RelPath, Option<Arc<File>>>,
}

/// All that is needed to make edits, without the project at hand.
pub struct Plan {
    parts: Vec<Part>,
    output: String,
}

struct Part {
    file: Arc<File>,
    weights: Weights,
    clue: Clue,
    /// The file before the user's recent changes.
    earlier: Option<String>,
}

impl<'a> Planner<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        Self { problem, files: BTreeMap::new() }
    }

    pub fn file(&mut self, path: &RelPath) -> Option<Arc<File>> {
        let problem = self.problem;
        let load = || {
            let shadow = problem.lab.shadow();
            let wanted = problem.within.is_none_or(|within| path.is_within(within));
            let text = shadow.text_with(problem.base, path).filter(|_| wanted)?;
            let is_ours = shadow.files().binary_search(path).is_ok() || problem.base.get(path).is_some();
            let is_source = Suite::roles(path, &text).all(|role| matches!(role, Role::Source | Role::Mixed { .. }));
            (is_ours && is_source).then(|| File::parse(path.clone(), text).map(Arc::new))?
        };
        self.files.entry(path.clone()).or_insert_with(load).clone()
    }

    /// With `narrow`, only the lines that the failure names.
    pub fn plan(&mut self, test: &TestId, failure: &Failure, names: &[String], narrow: bool) -> Plan {
        let mut weights = if narrow { BTreeMap::new() } else { self.suspects(test) };
        weights.retain(|path, _| self.file(path).is_some());
        let top = weights.values().flat_map(Weights::values).copied().fold(f64::MIN_POSITIVE, f64::max);
        weights.values_mut().flat_map(Weights::values_mut).for_each(|weight| *weight /= top);
        let frames: Vec<_> = failure.frames.iter().filter(|frame| self.file(&frame.file).is_some()).collect();
        for (depth, frame) in frames.iter().rev().enumerate() {
            let weight = weights.entry(frame.file.clone()).or_default().entry(frame.line).or_default();
            *weight = if depth == 0 { (*weight * 2.0).clamp(0.7, 1.0) } else { (*weight * 1.5).clamp(0.1, 1.0) };
        }

        let mut all: Vec<f64> = weights.values().flat_map(Weights::values).copied().collect();
        all.sort_by(|left, right| right.total_cmp(left));
        let floor = all.get(MOST_LINES).copied().unwrap_or(0.0);
        let mut parts = Vec::new();
        for (path, mut weights) in weights {
            weights.retain(|_, weight| *weight >= floor);
            let Some(file) = self.file(&path).filter(|_| !weights.is_empty()) else { continue };
            let recent =
                self.problem.evidence.changes().iter().find(|change| change.file == path && !change.before.is_empty());
            let ends = if file.text.contains("\r\n") { "\r\n" } else { "\n" };
            let earlier = recent.filter(|_| !narrow).map(|change| change.before.replace('\n', ends));
            parts.push(Part { clue: self.clue(&file, failure, names), file, weights, earlier });
        }
        Plan { parts, output: failure.detail.clone() }
    }

    /// The lines that `test` runs. Those weigh most that the other failing tests run too, and few passing ones.
    fn suspects(&mut self, test: &TestId) -> BTreeMap<RelPath, Weights> {
        let mut weights: BTreeMap<RelPath, Weights> = BTreeMap::new();
        let covered: Vec<_> = self.problem.covered().collect();
        let mut own = covered.iter().find(|(id, ..)| *id == test).map(|(_, lines, _)| *lines);
        if own.is_some_and(|own| own.keys().all(|path| self.file(path).is_none())) {
            // It runs the code in another process. Another test that fails is the best guide there is.
            let failing = covered.iter().filter(|(.., passed)| !passed).map(|(_, lines, _)| *lines);
            let telling = failing.filter(|lines| lines.keys().any(|path| self.file(path).is_some()));
            own = telling.min_by_key(|lines| lines.values().map(Vec::len).sum::<usize>());
        }
        for (path, ran) in own.into_iter().flatten() {
            let mut counts: BTreeMap<u32, [f64; 2]> = ran.iter().map(|line| (*line, [0.0; 2])).collect();
            for (_, lines, passed) in &covered {
                for line in lines.get(path).into_iter().flatten() {
                    counts.entry(*line).and_modify(|counts| counts[usize::from(*passed)] += 1.0);
                }
            }
            let weigh =
                |(line, [failed, passed]): (u32, [f64; 2])| (line, (failed * failed / (failed + passed)).powf(0.7));
            weights.insert(path.clone(), counts.into_iter().map(weigh).collect());
        }
        let top = weights.values().flat_map(Weights::values).copied().fold(1e-3, f64::max);
        let best = self.problem.evidence.suspects().first().map_or(1.0, |suspect| f64::from(suspect.score)).max(1e-6);
        for suspect in self.problem.evidence.suspects() {
            let rank = (f64::from(suspect.score) / best).clamp(0.0, 1.0);
            let weights = weights.entry(suspect.file.clone()).or_default();
            if own.is_some() && !suspect.ran.is_empty() {
                weights.range_mut(suspect.lines.clone()).for_each(|(_, weight)| *weight *= 1.0 + rank);
            } else if suspect.ran.is_empty() {
                weights.extend(suspect.lines.clone().take(100).map(|line| (line, top * rank * rank)));
            } else {
                weights.extend(
                    suspect.ran.iter().map(|(line, score)| (*line, top * rank * rank * (0.2 + f64::from(*score)))),
                );
            }
        }
        weights
    }

    fn clue(&self, file: &File, failure: &Failure, names: &[String]) -> Clue {
        static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"['"]([\w .-]+)['"]: "#));
        static MEANT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?:Did you mean:? '|but does have \w+ |but have )(\w+)"));
        let words =
            |regex: &Regex, text: &str| regex.captures_iter(text).map(|it| it[1].to_owned()).collect::<Vec<_>>();
        let frames = || failure.frames.iter().filter(|frame| frame.file == file.path);
        let values = frames().flat_map(|frame| &frame.locals);
        let lacks_name = failure.message.contains("is not defined");
        Clue {
            message: failure.message.clone(),
            lines: frames().map(|frame| frame.line).collect(),
            names: names.iter().cloned().chain(words(&MEANT, &failure.detail)).collect(),
            keys: values.flat_map(|(_, value)| words(&KEY, value)).take(60).collect(),
            imports: if lacks_name && frames().next().is_some() { self.imports(file) } else { BTreeSet::new() },
        }
    }

    /// What the files beside `file` import, and imports of what they define.
    fn imports(&self, file: &File) -> BTreeSet<String> {
        static DEFINED: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?m)^(?:def|async def|class|export (?:async )?(?:function|const|class)) (\w+)|^([A-Z_]+) =")
        });
        let shadow = self.problem.lab.shadow();
        let is_neighbour = |other: &&RelPath| {
            **other != file.path
                && other.parent() == file.path.parent()
                && Language::of(other.as_str()) == Some(file.language)
        };
        let neighbours: Vec<_> = shadow.files().iter().filter(is_neighbour).take(MOST_NEIGHBOURS).collect();
        let package = if neighbours.iter().any(|other| other.name() == "__init__.py") { "." } else { "" };
        let mut imports = BTreeSet::new();
        for other in neighbours {
            let text = shadow.text_with(self.problem.base, other).unwrap_or_default();
            let written = text.lines().filter(|line| line.starts_with("import ") || line.starts_with("from "));
            imports.extend(written.map(str::to_owned));
            let stem = other.name().split('.').next().unwrap_or_default();
            for name in DEFINED.captures_iter(&text).filter_map(|found| found.get(1).or(found.get(2))) {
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
    /// Whether a test runs any of the planned lines that weigh at least `weight`.
    pub fn is_reached_by(&self, ran: &Lines, weight: f64) -> bool {
        self.parts.iter().any(|part| {
            let is_planned = |line| part.weights.get(line).is_some_and(|own| *own >= weight);
            ran.get(&part.file.path).is_some_and(|ran| ran.iter().any(is_planned))
        })
    }

    pub fn changes(self) -> Vec<Change> {
        let idiom = Idiom::of(self.parts.iter().map(|part| &*part.file.text));
        let mut changes = Vec::new();
        for Part { file, weights, clue, earlier } in self.parts {
            let (source, weights) = (&file.text, spread(&file, weights));
            let wanted = weights.keys().copied().collect();
            let mut edits = families::propose(file.language, source, file.tree.root_node(), &wanted, &clue);
            for edit in edits.iter_mut().filter(|edit| edit.family != Family::Spelling) {
                edit.odds *= idiom.favour(source, edit);
            }
            edits.extend(earlier.iter().flat_map(|earlier| families::take_back(source, earlier)));
            if file.language == Language::Rust {
                edits.extend(families::suggestions(source, file.path.as_str(), &self.output));
            }
            // A line that was deleted, or that an error names, may lie just beside those that ran.
            let near = |edit: &Edit| {
                weights.range(edit.line.saturating_sub(1)..=edit.line + 1).map(|(_, it)| *it).fold(0.02, f64::max)
            };
            for edit in families::distinct(edits, source) {
                let suspicion = weights.get(&edit.line).copied().unwrap_or_else(|| near(&edit));
                changes.push(Change { file: file.clone(), edit, suspicion });
            }
        }
        changes
    }
}

/// Coverage names some lines of a statement, and never the defaults of parameters. This adds the others.
fn spread(file: &File, weights: Weights) -> Weights {
    let mut spread = weights.clone();
    let mut raise = |line, weight: f64| {
        let known = spread.entry(line).or_default();
        *known = known.max(weight);
    };
    let starts: Vec<usize> = std::iter::once(0).chain(file.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    for (&line, &weight) in &weights {
        let Some(&start) = starts.get((line as usize).wrapping_sub(1)) else { continue };
        let at = file.text.len() - file.text[start..].trim_start().len();
        let Some(token) = file.tree.root_node().descendant_for_byte_range(at, at) else { continue };
        if let Some(statement) = ancestors(token).find(|node| is_statement(*node)) {
            let head_end = descendants(statement).find(|node| is_block(*node)).map(|block| *lines(block).start());
            let own = lines(statement).take(20).take_while(|line| head_end.is_none_or(|end| *line < end));
            own.filter(|line| !weights.contains_key(line)).for_each(|line| raise(line, weight));
        }
        let function = ancestors(token).find(|node| is_function(*node));
        let parameters = function.and_then(|function| function.child_by_field_name("parameters")).map(children);
        parameters.into_iter().flatten().for_each(|parameter| raise(*lines(parameter).start(), weight / 2.0));
    }
    spread
}
