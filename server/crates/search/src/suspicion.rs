//! How suspect each line is for one failing test. It decides what is tried first, and is worked out anew as more tests
//! are traced.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base::{Failure, Lines, RelPath, TestId};
use evidence::Suspect;
use regex::regex;

use crate::candidate::{Change, File};
use crate::survey::Survey;

/// What a line gets that nothing speaks for.
const LEAST: f64 = 0.02;
/// The share of a line's suspicion that goes to the condition before it, and to what sets a name that it reads.
const CONDITION: f64 = 0.7;
const ASSIGNMENT: f64 = 0.4;
/// Lines further apart are taken to be in different functions.
const NEAR: u32 = 30;
const BRANCHES: [&str; 5] = ["if ", "elif ", "else if ", "while ", "for "];

/// For each line, from 0 to 1.
#[derive(Default)]
pub struct Suspicion(BTreeMap<RelPath, BTreeMap<u32, f64>>);

impl Suspicion {
    /// The lines that `test` runs. Those weigh most that the other failing tests run too, and few passing ones.
    /// `once` are lines that coverage shows only for the first test to need them.
    pub fn of(test: &TestId, survey: &Survey, once: Option<&Lines>, suspects: &[Suspect]) -> Self {
        let mut weights: BTreeMap<RelPath, BTreeMap<u32, f64>> = BTreeMap::new();
        let (own, covered) = (survey.lines_of(test), survey.covered().collect::<Vec<_>>());
        let failing = covered.iter().filter(|(.., passed)| !passed).count() as f64;
        let weigh = |failed: f64, passed: f64| (failed * failed / (failed + passed).max(1.0)).powf(0.7);
        for (path, ran) in own.into_iter().flatten() {
            let mut counts = vec![[0.0; 2]; ran.last().map_or(0, |last| *last as usize + 1)];
            for (_, lines, passed) in &covered {
                for &line in lines.get(path).into_iter().flatten() {
                    counts.get_mut(line as usize).into_iter().for_each(|it| it[usize::from(*passed)] += 1.0);
                }
            }
            let weighed = |&line: &u32| {
                let [failed, passed] = counts.get(line as usize).copied().unwrap_or_default();
                (line, weigh(failed, passed))
            };
            weights.insert(path.clone(), ran.iter().map(weighed).collect());
        }
        for (path, lines) in once.into_iter().flatten() {
            let shared = weigh(failing, covered.len() as f64 - failing);
            for &line in lines {
                let weight = weights.entry(path.clone()).or_default().entry(line).or_default();
                *weight = weight.max(shared);
            }
        }
        let mut suspicion = Self(weights);
        suspicion.add_evidence(suspects, own.is_some());
        suspicion
    }

    /// The evidence also goes by names and recent changes, and knows of data that no coverage shows.
    fn add_evidence(&mut self, suspects: &[Suspect], has_coverage: bool) {
        let top = self.top().max(1e-3);
        let best = suspects.first().map_or(1.0, |suspect| f64::from(suspect.score)).max(1e-6);
        for suspect in suspects {
            let rank = (f64::from(suspect.score) / best).clamp(0.0, 1.0);
            let weights = self.0.entry(suspect.file.clone()).or_default();
            if has_coverage && !suspect.ran.is_empty() {
                weights.range_mut(suspect.lines.clone()).for_each(|(_, weight)| *weight *= 1.0 + rank);
            } else if suspect.ran.is_empty() {
                for line in suspect.lines.clone().take(100) {
                    weights.entry(line).or_insert(top * rank * rank);
                }
            } else {
                let ran = suspect.ran.iter();
                weights.extend(ran.map(|(line, score)| (*line, top * rank * rank * (0.2 + f64::from(*score)))));
            }
        }
    }

    /// Keeps the files that may be edited, which `open` gives, and favours the lines that the failure names.
    pub fn focus(mut self, failure: &Failure, mut open: impl FnMut(&RelPath) -> Option<Arc<File>>) -> Self {
        let files: Vec<_> = self.0.keys().filter_map(&mut open).collect();
        self.0.retain(|path, _| files.iter().any(|file| file.path == *path));
        let top = self.top().max(f64::MIN_POSITIVE);
        self.0.values_mut().flat_map(BTreeMap::values_mut).for_each(|weight| *weight /= top);
        for (depth, frame) in failure.frames.iter().rev().filter(|frame| open(&frame.file).is_some()).enumerate() {
            let weight = self.0.entry(frame.file.clone()).or_default().entry(frame.line).or_default();
            *weight = if depth == 0 { (*weight * 2.0).clamp(0.7, 1.0) } else { (*weight * 1.5).clamp(0.1, 1.0) };
        }
        self.blame_causes(&files);
        self
    }

    /// A line that every test runs can still be what sends the failing ones down a path of their own: as the condition
    /// before a suspect line, or by setting what that line reads.
    fn blame_causes(&mut self, files: &[Arc<File>]) {
        let set_pattern = regex!(
            r"^\s*(?:(?:let|mut|const|var) )*(?:[A-Za-z_.]*(\.[0-9A-Za-z_]+)|([0-9A-Za-z_]+))(?:: [^=]+)? [-+*/|&:]?= "
        );
        let texts: Vec<Vec<&str>> = files.iter().map(|file| file.text.lines().collect()).collect();
        // For each field, and each variable with its file, the suspect lines that read it.
        let mut read: BTreeMap<_, Vec<(u32, f64)>> = BTreeMap::new();
        let key = |name, file| (name, Some(file).filter(|_| !str::starts_with(name, '.')));
        for (number, (file, text)) in files.iter().zip(&texts).enumerate() {
            let Some(weights) = self.0.get_mut(&file.path) else { continue };
            let mut next = (0, 0.0);
            for (&line, weight) in weights.iter_mut().rev() {
                let (said, own) = (text.get((line as usize).wrapping_sub(1)).copied().unwrap_or_default(), *weight);
                if next.0 <= line + NEAR
                    && BRANCHES.iter().any(|word| said.trim_start_matches([' ', '\t', '}']).starts_with(word))
                {
                    *weight = own.max(CONDITION * next.1);
                }
                next = (line, own);
                for name in regex!(r"\.?[A-Za-z_][0-9A-Za-z_]*").find_iter(said).filter(|_| *weight > 0.2) {
                    read.entry(key(name.as_str(), number)).or_default().push((line, *weight));
                }
            }
        }
        for (number, (file, text)) in files.iter().zip(&texts).enumerate() {
            for (&line, weight) in self.0.get_mut(&file.path).into_iter().flatten() {
                let set = text.get((line as usize).wrapping_sub(1)).and_then(|said| set_pattern.captures(said));
                let Some(name) = set.and_then(|set| set.get(1).or(set.get(2))).map(|name| name.as_str()) else {
                    continue;
                };
                let is_reached = |(at, _): &&(u32, f64)| name.starts_with('.') || (line..line + NEAR).contains(at);
                let readers = read.get(&key(name, number)).into_iter().flatten().filter(is_reached);
                *weight = readers.map(|(_, reader)| ASSIGNMENT * reader).fold(*weight, f64::max);
            }
        }
    }

    fn top(&self) -> f64 {
        self.0.values().flat_map(BTreeMap::values).copied().fold(0.0, f64::max)
    }

    pub fn lines(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    pub fn in_change(&self, change: &Change) -> f64 {
        let Some((line, share)) = change.anchor else { return LEAST };
        self.0.get(&change.file.path).and_then(|weights| weights.get(&line)).map_or(LEAST, |weight| weight * share)
    }

    /// The lines that are not `done`, the most suspect first.
    pub fn ranked(&self, done: &BTreeSet<(RelPath, u32)>) -> Vec<(f64, (RelPath, u32))> {
        let all =
            self.0.iter().flat_map(|(path, weights)| weights.iter().map(|(line, it)| (*it, (path.clone(), *line))));
        let mut ranked: Vec<_> = all.filter(|(_, line)| !done.contains(line)).collect();
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        ranked
    }
}
