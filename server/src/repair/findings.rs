//! What a search found and how far it can be trusted, as the text that every model gets and `builtin` reads back.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Problem;
use super::candidate::{Candidate, Change};
use super::edit::{Edit, Family, apply, line_end, line_start};
use super::vet::{GLARING, Survivor};
use crate::display::{count, list, one_line};
use crate::evidence::Suspect;
use crate::workspace::Patch;

const MOST_SHOWN: usize = 4;
const CLEAR: f64 = 0.3;
/// Among this many close rivals, the best is only shown.
const CROWD: usize = 4;
/// Or when they add up to these shares of its score. On the right line, even the wrong edit shows the way.
const CONTEST_OF_PLACE: f64 = 0.6;
const CONTEST_OF_WORDING: f64 = 1.5;
/// Of many edits, some satisfy one test by chance. The bar for showing one reaches its full height once this many were tried.
const MANY: f64 = 100.0;

/// Below `sure`, an edit that passes is about as often an accident as a fix. Below `credible` it is only shown.
pub(super) struct Bars {
    sure: f64,
    pub credible: f64,
}

impl Bars {
    /// The more failing tests an edit mends, the less likely it is to do so by chance.
    pub fn of(mended: usize, tried: usize) -> Self {
        let exposure = (tried as f64 / MANY).clamp(0.2, 1.0);
        match mended {
            0 | 1 => Self { sure: 0.25, credible: 0.12 * exposure },
            2 => Self { sure: 0.05, credible: 0.01 },
            _ => Self { sure: 0.005, credible: 0.003 },
        }
    }
}

const CALL: &str = "   edit ";
const WARNING: &str = "   warning: ";
const EARLY: &str = "Only a part of the suite has run so far.";
const UNTRUSTED: &str = "None is likely enough to be right";

pub struct Findings {
    /// Best first.
    pub fixes: Vec<Fix>,
    pub is_credible: bool,
    suspects: Vec<String>,
    tried: usize,
    elapsed: Duration,
    ran_out: bool,
    /// The search ended before it had seen all of the suite.
    pub is_early: bool,
}

pub struct Fix {
    /// On top of the problem's base.
    pub patch: Patch,
    pub warnings: Vec<String>,
    title: String,
    /// The score, and what the tests add to it.
    grounds: String,
    calls: Vec<Replacement>,
}

/// The arguments of an `edit` call. `old` occurs once before it and `new` once after it, so it can be taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub path: String,
    pub old: String,
    pub new: String,
}

impl Findings {
    /// `survivors` are ranked, and differ from the first.
    pub(super) fn new(
        problem: &Problem<'_>,
        survivors: &[Survivor],
        tried: usize,
        elapsed: Duration,
        ran_out: bool,
    ) -> Self {
        // Tests that an edit mends say little for it if others like them still fail.
        let witnesses = |it: &Survivor| problem.failing.len() + if it.leaves.is_empty() { it.mends.len() } else { 0 };
        let bars = |survivor: &Survivor| Bars::of(witnesses(survivor), tried);
        let fix = |survivor: &Survivor| {
            let Survivor { candidate, mends, .. } = survivor;
            let titles: Vec<_> = candidate.changes.iter().map(title).collect();
            Some(Fix {
                patch: candidate.patch(problem.lab.shadow(), problem.base)?.since(problem.base),
                warnings: doubts(survivor, survivors, bars(survivor).sure),
                title: titles.join(", and "),
                grounds: format!(
                    "score {:.3}; it also mends {}",
                    survivor.score(),
                    count(mends.len(), "other failing test")
                ),
                calls: replacements(candidate),
            })
        };
        Self {
            fixes: survivors.iter().filter_map(fix).take(MOST_SHOWN).collect(),
            is_credible: survivors
                .first()
                .is_some_and(|best| best.score() >= bars(best).credible && !is_contested(best, survivors)),
            suspects: Vec::new(),
            tried,
            elapsed,
            ran_out,
            is_early: false,
        }
    }

    pub fn name_suspects(&mut self, suspects: &[Suspect]) {
        let named = suspects.iter().take(3).map(|it| format!("{} ({}:{})", it.name, it.file, it.lines.start()));
        self.suspects = named.collect();
    }
}

/// Whether the best survivor is so far ahead that a longer look would hardly change the answer.
pub(super) fn is_clear(survivors: &[Survivor]) -> bool {
    let bar = |best: &Survivor| if best.mends.len() < 2 { CLEAR } else { CLEAR / 3.0 };
    survivors.first().is_some_and(|best| best.leaves.is_empty() && doubts(best, survivors, bar(best)).is_empty())
}

/// Whether the best survivor has rivals, and all of them in its own function.
pub(super) fn has_only_near_rivals(survivors: &[Survivor]) -> bool {
    let Some(best) = survivors.first() else { return false };
    let near: Vec<_> = rivals(best, survivors).map(|it| it.candidate.places() == best.candidate.places()).collect();
    !near.is_empty() && !near.contains(&false)
}

/// Whether choosing the best would be little more than a guess.
fn is_contested(best: &Survivor, all: &[Survivor]) -> bool {
    let (here, elsewhere): (Vec<_>, Vec<_>) = rivals(best, all).partition(|it| best.shares_lines_with(&it.candidate));
    let share = |some: &[&Survivor]| some.iter().map(|it| it.score()).sum::<f64>() / best.score();
    here.len() + elsewhere.len() >= CROWD || share(&elsewhere) >= CONTEST_OF_PLACE || share(&here) > CONTEST_OF_WORDING
}

fn rivals<'a>(one: &'a Survivor, all: &'a [Survivor]) -> impl Iterator<Item = &'a Survivor> {
    all.iter().filter(move |other| !std::ptr::eq(*other, one) && one.is_rivalled_by(&other.candidate, other.score()))
}

fn doubts(survivor: &Survivor, all: &[Survivor], sure: f64) -> Vec<String> {
    let mut doubts = Vec::new();
    let others: Vec<_> = rivals(survivor, all).map(|rival| brief(&rival.candidate)).collect();
    if !others.is_empty() {
        doubts.push(format!(
            "It is one of several edits that pass and may behave differently; the tests cannot tell it from {}.",
            list(others, 3)
        ));
    }
    // To tell empty from missing is by its nature to leave a branch to fewer values.
    let is_narrowing = survivor.candidate.changes.iter().all(|change| change.edit.family == Family::Falsy);
    if let Some(line) = survivor.skirts.filter(|_| survivor.is_alone && survivor.score() < GLARING && !is_narrowing) {
        doubts.push(format!("With it no test reaches line {line} any more, so it may only step around the fault."));
    }
    if doubts.is_empty() && survivor.score() < sure {
        doubts.push("It is an unusual slip in this place, and may make the tests pass by accident.".to_owned());
    }
    if !survivor.leaves.is_empty() && !survivor.mends.is_empty() {
        doubts
            .push(format!("It leaves {} failing that run the same code.", count(survivor.leaves.len(), "other test")));
    }
    doubts
}

fn title(change: &Change) -> String {
    format!("{} at {}:{}", change.edit.family.slip(), change.file.path, change.edit.line)
}

/// The new line of each change, with its place.
fn brief(candidate: &Candidate) -> String {
    let one = |Change { file, edit, .. }: &Change| {
        let span = line_start(&file.text, edit.range.start)..line_end(&file.text, edit.range.end);
        format!("`{}` ({}:{})", one_line(&apply(&file.text, span, [edit]), 80), file.path, edit.line)
    };
    candidate.changes.iter().map(one).collect::<Vec<_>>().join(" with ")
}

fn replacements(candidate: &Candidate) -> Vec<Replacement> {
    let mut calls = Vec::new();
    for (file, mut edits) in candidate.by_file() {
        // From the bottom up, so that each leaves the places of the others as they are.
        edits.sort_by_key(|edit| std::cmp::Reverse(edit.range.start));
        let mut text = file.text.clone();
        for edit in edits {
            let (old, new) = in_context(&text, edit);
            calls.push(Replacement { path: file.path.to_string(), old, new });
            text = apply(&text, 0..text.len(), [edit]);
        }
    }
    calls
}

/// The edited lines before and after, with as many neighbours as it takes to make both unique.
fn in_context(source: &str, edit: &Edit) -> (String, String) {
    let edited = apply(source, 0..source.len(), [edit]);
    let is_unique = |text: &str, part: &str| !part.trim().is_empty() && text.find(part) == text.rfind(part);
    let mut span = line_start(source, edit.range.start)..line_end(source, edit.range.end);
    loop {
        let (old, new) = (source[span.clone()].to_owned(), apply(source, span.clone(), [edit]));
        if (is_unique(source, &old) && is_unique(&edited, &new)) || span == (0..source.len()) {
            return (old, new);
        }
        let next = source[span.end..].find('\n').map_or(source.len(), |end| line_end(source, span.end + end + 1));
        span = line_start(source, span.start.saturating_sub(1))..next;
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = if self.ran_out { ", until time ran out" } else { "" };
        write!(out, "Tried {} in {:.1} s{limit}. ", count(self.tried, "small edit"), self.elapsed.as_secs_f64())?;
        match self.fixes.len() {
            0 => write!(out, "None makes the tests pass.")?,
            1 => write!(out, "One makes the tests pass; it is not applied yet.")?,
            several => write!(out, "{several} make the tests pass, best first; none is applied yet.")?,
        }
        if !self.is_credible && !self.fixes.is_empty() {
            write!(out, " {UNTRUSTED} without a closer look.")?;
        }
        if self.is_credible && self.is_early {
            write!(out, " {EARLY}")?;
        }
        if !self.suspects.is_empty() {
            write!(out, " Most suspect: {}.", self.suspects.join(", "))?;
        }
        for (fix, number) in self.fixes.iter().zip(1..) {
            write!(out, "\n{number}. {}\n   {}", one_line(&fix.title, 400), fix.grounds)?;
            for call in &fix.calls {
                write!(out, "\n{CALL}{}", serde_json::to_string(call).map_err(|_| fmt::Error)?)?;
            }
            fix.warnings.iter().try_for_each(|warning| write!(out, "\n{WARNING}{warning}"))?;
        }
        Ok(())
    }
}

/// The text of `Findings`, read back.
#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    pub headline: String,
    pub is_credible: bool,
    pub is_early: bool,
    /// Each fix's title, and its calls in order.
    pub fixes: Vec<(String, Vec<Replacement>)>,
}

impl Listing {
    pub fn read(text: &str) -> Self {
        let mut lines = text.lines();
        let headline = lines.next().unwrap_or_default().to_owned();
        let mut fixes: Vec<(String, Vec<Replacement>)> = Vec::new();
        for line in lines {
            if let Some((call, fix)) = line.strip_prefix(CALL).zip(fixes.last_mut()) {
                fix.1.extend(serde_json::from_str(call).ok());
            } else if let Some(title) = line.strip_prefix(&format!("{}. ", fixes.len() + 1)) {
                fixes.push((title.to_owned(), Vec::new()));
            }
        }
        fixes.retain(|(_, calls)| !calls.is_empty());
        Self { is_credible: !headline.contains(UNTRUSTED), is_early: headline.contains(EARLY), headline, fixes }
    }
}
