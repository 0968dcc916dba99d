//! Finds the definitions that may hold the fault, and orders them.
//!
//! No one sign is enough: most faults are not in the traceback, the spectrum is blind to code that every test runs,
//! and names mislead. So each sign gives a score from 0 to 1, and a suspect's score is their weighted sum.

use std::collections::{BTreeMap, BTreeSet};

use base::RelPath;
use languages::idioms::{imports_a_framework, is_named_as_a_helper};

use crate::changes::{Changes, Since};
use crate::excerpt::Piece;
use crate::outline::{Item, Kind};
use crate::sources::{Sources, stem};
use crate::spectrum::{Ran, Spectrum};
use crate::subject::Subject;
use crate::words::words;

const RAREST_LINE: f32 = 1.0;
const RARELY_ENTERED: f32 = 0.3;
const SHARED_WORDS: f32 = 1.2;
const TELLING_NAME: f32 = 0.6;
const NAMED_BY_TEST: f32 = 0.3;
const CALLED_BY_TEST: f32 = 0.6;
const IN_TRACEBACK: f32 = 0.9;
const JUST_EDITED: f32 = 2.0;
const LAST_COMMITTED: f32 = 0.6;
/// The share of a suspect's score that goes to what it calls or is called by, and to the data that it reads.
const NEIGHBOUR: f32 = 0.2;
const DATA_READ: f32 = 0.4;
/// What is left of the score of a type, and of a test harness.
const TYPE: f32 = 0.25;
const HARNESS: f32 = 0.4;

/// Bounds, so that ranking takes no longer in a large project.
const MOST_FILES: usize = 40;
const LEADERS: usize = 10;
const TABLE_ROWS: u32 = 30;
const MOST_SUSPECTS: usize = 200;

pub(super) struct Signs<'a> {
    pub subject: &'a Subject,
    pub spectrum: &'a Spectrum<'a>,
    pub ran: &'a Ran,
    pub changes: &'a Changes,
}

/// Best first, and never test code.
pub(super) fn suspects(signs: &Signs, sources: &mut Sources) -> Vec<Piece> {
    let mut found = Found { signs, pieces: BTreeMap::new() };
    found.add_executed(sources);
    found.add_framed(sources);
    found.add_changed(sources);
    if signs.ran.keys().all(|file| sources.is_test_code(file)) {
        found.add_called(sources);
    }
    found.weigh_words();
    found.discount_harnesses(sources);
    found.weigh_neighbours();
    // Where the code loads, a type is seldom at fault, and its name fits the test as well as any.
    if !signs.subject.does_not_load {
        found.pieces.values_mut().filter(|piece| piece.item.kind == Kind::Type).for_each(|piece| piece.score *= TYPE);
    }
    found.add_data(sources);
    let mut pieces = found.best(MOST_SUSPECTS);
    let best = pieces.first().map_or(1.0, |best| best.score.max(f32::EPSILON));
    pieces.iter_mut().for_each(|piece| piece.score /= best);
    pieces
}

struct Found<'a> {
    signs: &'a Signs<'a>,
    /// By file and first line.
    pieces: BTreeMap<(RelPath, u32), Piece>,
}

impl Found<'_> {
    fn entry(&mut self, file: &RelPath, item: Item, sources: &mut Sources) -> Option<&mut Piece> {
        let outline = sources.outline(file).filter(|_| !sources.is_of_a_test(file, &item))?;
        Some(
            self.pieces
                .entry((file.clone(), *item.lines.start()))
                .or_insert_with(|| Piece::whole(file, &outline, item)),
        )
    }

    fn best(&self, most: usize) -> Vec<Piece> {
        let mut pieces: Vec<&Piece> = self.pieces.values().collect();
        pieces.sort_by(|left, right| right.score.total_cmp(&left.score));
        pieces.into_iter().take(most).cloned().collect()
    }

    fn add_executed(&mut self, sources: &mut Sources) {
        let Signs { ran, spectrum, subject, .. } = self.signs;
        let rarest = |lines: &BTreeMap<u32, f32>| lines.values().copied().fold(0.0, f32::max);
        let mut files: Vec<_> = ran.iter().filter(|(file, _)| !sources.is_test_code(file)).collect();
        files.sort_by(|left, right| rarest(right.1).total_cmp(&rarest(left.1)));
        let mut executed = Vec::new();
        for (file, _) in files.into_iter().take(MOST_FILES) {
            let Some(outline) = sources.outline(file) else { continue };
            for item in outline.items.iter().filter(|item| item.kind == Kind::Function) {
                let mut piece = Piece::whole(file, &outline, item.clone());
                piece.weights = piece.ran(ran).collect();
                if !piece.weights.is_empty() && !sources.is_of_a_test(file, item) {
                    executed.push((rarest(&piece.weights), spectrum.range(file, &item.lines), piece));
                }
            }
        }
        // A runner calls these to describe the failure, so it says little that no passing test runs them.
        let is_about_describing = subject.topic().contains_key("repr");
        for (line, _, piece) in &mut executed {
            if !is_about_describing && piece.item.name.split('_').any(|word| word == "repr") {
                *line *= 0.1;
            }
        }
        let best_line = executed.iter().map(|found| found.0).fold(f32::EPSILON, f32::max);
        for (line, entered, mut piece) in executed {
            piece.score = (RAREST_LINE * line + RARELY_ENTERED * entered.min(line)) / best_line;
            piece.weights.values_mut().for_each(|weight| *weight /= best_line);
            self.pieces.insert((piece.file.clone(), *piece.item.lines.start()), piece);
        }
    }

    /// The innermost frame counts most. Without coverage, the frames are all that is known to have run.
    fn add_framed(&mut self, sources: &mut Sources) {
        let weight = if self.signs.ran.is_empty() { IN_TRACEBACK + RAREST_LINE } else { IN_TRACEBACK };
        let mut counted = BTreeSet::new();
        for frames in self.signs.subject.frames() {
            for (depth, frame) in frames.iter().rev().take(30).enumerate() {
                let Some(item) = sources.outline(&frame.file).map(|outline| outline.around(frame.line)) else {
                    continue;
                };
                let is_new = counted.insert((&frame.file, *item.lines.start()));
                if let Some(piece) = self.entry(&frame.file, item, sources) {
                    piece.score += if is_new { weight / (1.0 + depth as f32 / 2.0) } else { 0.0 };
                    stress(piece, frame.line, 2.0);
                }
            }
        }
    }

    /// Where it is known what ran, an edit to a function that did not run is no suspect.
    fn add_changed(&mut self, sources: &mut Sources) {
        let Signs { changes, ran, .. } = self.signs;
        let weight = if changes.since == Since::CommitBefore { LAST_COMMITTED } else { JUST_EDITED };
        let mut edited: BTreeMap<(RelPath, u32), (Item, Vec<u32>)> = BTreeMap::new();
        for change in changes.files.iter().filter(|change| !change.before.is_empty()) {
            let Some(outline) = sources.outline(&change.file) else { continue };
            let lines = change.lines();
            for item in &outline.items {
                let key = (change.file.clone(), *item.lines.start());
                let lines: Vec<u32> = lines.range(item.lines.clone()).copied().collect();
                if !lines.is_empty()
                    && (ran.is_empty() || item.kind != Kind::Function || self.pieces.contains_key(&key))
                {
                    edited.insert(key, (item.clone(), lines));
                }
            }
        }
        // The more that was edited, the less each edit says.
        let weight = weight / (edited.len() as f32).max(1.0).powf(0.25);
        for ((file, _), (item, lines)) in edited {
            if let Some(piece) = self.entry(&file, item, sources) {
                piece.score += weight;
                lines.into_iter().take(20).for_each(|line| stress(piece, line, 1.0));
            }
        }
    }

    /// Stands in for coverage: what the tests name, and what that names in turn.
    fn add_called(&mut self, sources: &mut Sources) {
        let mut callers = self.signs.subject.tests.clone();
        callers.extend(self.best(LEADERS));
        for score in [CALLED_BY_TEST, CALLED_BY_TEST / 2.0, CALLED_BY_TEST / 4.0] {
            let mut called = Vec::new();
            for caller in callers.iter().take(LEADERS) {
                for (file, item) in named_by(caller, sources) {
                    let is_new = !self.pieces.contains_key(&(file.clone(), *item.lines.start()));
                    if let Some(piece) = self.entry(&file, item, sources) {
                        piece.score = piece.score.max(score);
                        called.extend(is_new.then(|| piece.clone()));
                    }
                }
            }
            callers = called;
        }
        // Calls through objects and tables cannot be followed by name, so all nearby code competes by its words.
        let starts: Vec<Piece> = self.signs.subject.tests.iter().take(1).cloned().chain(self.best(2)).collect();
        let topic = self.signs.subject.topic();
        for file in sources.about(starts.iter().map(|start| (&start.file, &*start.outline)), &topic) {
            let Some(outline) = sources.outline(&file) else { continue };
            for item in outline.items.iter().filter(|item| item.kind == Kind::Function) {
                self.entry(&file, item.clone(), sources);
            }
        }
    }

    /// A word says more the fewer of the candidates hold it.
    fn weigh_words(&mut self) {
        let subject = self.signs.subject;
        let topic = subject.topic();
        let words_of = |piece: &Piece| {
            let lines = piece.weights.keys().copied().chain(piece.item.head.clone());
            words(piece.outline.identifiers(lines))
        };
        let held: Vec<BTreeSet<String>> = self.pieces.values().map(words_of).collect();
        let rarity = |word: &String| {
            let holding = held.iter().filter(|words| words.contains(word)).count();
            ((held.len() as f32 + 1.0) / (holding as f32 + 0.5)).ln()
        };
        let topic: BTreeMap<&String, f32> = topic.iter().map(|(word, weight)| (word, weight * rarity(word))).collect();
        let shared = |words: &BTreeSet<String>| words.iter().filter_map(|word| topic.get(word)).sum::<f32>();
        let likeness = |words: &BTreeSet<String>| shared(words) / (words.len() as f32 + 10.0).powf(0.3);
        let name = |piece: &Piece| {
            let own = words([piece.item.name.as_str()]);
            shared(&own) / (own.len().max(1) as f32).sqrt() + 0.5 * shared(&words(piece.item.owner.as_deref()))
        };
        let best_likeness = held.iter().map(likeness).fold(f32::EPSILON, f32::max);
        let best_name = self.pieces.values().map(name).fold(f32::EPSILON, f32::max);
        let best_word = topic.values().copied().fold(f32::EPSILON, f32::max);
        for (piece, held) in self.pieces.values_mut().zip(&held) {
            piece.score += SHARED_WORDS * likeness(held) / best_likeness + TELLING_NAME * name(piece) / best_name;
            piece.score += NAMED_BY_TEST * f32::from(subject.names.contains(&piece.item.name));
            for (line, weight) in &mut piece.weights {
                *weight += 0.3 * (shared(&words(piece.outline.identifiers([*line]))) / best_word).min(1.0);
            }
        }
    }

    /// A harness speaks the test's words and ends its traceback. It stays a suspect, as a project may be one.
    fn discount_harnesses(&mut self, sources: &Sources) {
        let files: BTreeSet<RelPath> = self.pieces.keys().map(|(file, _)| file.clone()).collect();
        let is_harness = |file: &&RelPath| {
            is_named_as_a_helper(file) || sources.text(file).is_some_and(|text| imports_a_framework(&text))
        };
        for file in files.iter().filter(is_harness) {
            self.pieces.values_mut().filter(|piece| piece.file == *file).for_each(|piece| piece.score *= HARNESS);
        }
    }

    /// A fault often lies one call away from the code that shows it, or in the constructor that set its values.
    fn weigh_neighbours(&mut self) {
        let leaders = self.best(LEADERS);
        let used: Vec<BTreeSet<&str>> = leaders.iter().map(used_names).collect();
        for piece in self.pieces.values_mut() {
            let own = used_names(piece);
            let is_neighbour = |(leader, used): &(&Piece, &BTreeSet<&str>)| {
                let (theirs, ours) = (&leader.item, &piece.item);
                let builds = is_constructor(ours)
                    && ours
                        .owner
                        .as_ref()
                        .is_some_and(|owner| theirs.owner == ours.owner || used.contains(owner.as_str()));
                let calls = used.contains(ours.name.as_str()) || own.contains(theirs.name.as_str());
                theirs.lines != ours.lines && (builds || (calls && !is_constructor(ours) && !is_constructor(theirs)))
            };
            let nearest = leaders.iter().zip(&used).find(is_neighbour).map_or(0.0, |(leader, _)| leader.score);
            piece.score += NEIGHBOUR * nearest;
        }
    }

    /// Constants and tables never run, so they are suspect through the code that reads them.
    fn add_data(&mut self, sources: &mut Sources) {
        let topic = self.signs.subject.topic();
        let leaders = self.best(LEADERS);
        let typical = leaders.get(leaders.len() / 2).map_or(1.0, |piece| piece.score);
        let tests = self.signs.subject.tests.iter().map(|test| Piece { score: typical, ..test.clone() });
        for reader in leaders.into_iter().chain(tests) {
            let imported: BTreeSet<&str> = reader.outline.identifiers(reader.outline.imports.iter().copied()).collect();
            // Otherwise it only shares its name with a local variable.
            let is_in_reach = |file: &RelPath, item: &Item| {
                let mut names = file.as_str().split('/').map(stem).chain([item.name.as_str()]);
                file.parent() == reader.file.parent() || names.any(|name| imported.contains(name))
            };
            let is_read = |(file, item): &(RelPath, Item)| item.kind == Kind::Data && is_in_reach(file, item);
            for (file, item) in named_by(&reader, sources).into_iter().filter(is_read) {
                let Some(piece) = self.entry(&file, item, sources) else { continue };
                piece.score = piece.score.max(DATA_READ * reader.score);
                // Of a long table, only the first rows and those that the test talks about are worth much.
                let last_plain = piece.item.lines.start() + TABLE_ROWS;
                piece.weights.retain(|line, weight| *line < last_plain || *weight >= 1.0);
                for line in piece.item.lines.clone().take(5000) {
                    let shared: f32 =
                        words(piece.outline.identifiers([line])).iter().filter_map(|word| topic.get(word)).sum();
                    if shared > 0.0 {
                        let weight = piece.weights.entry(line).or_default();
                        *weight = weight.max(shared / 10.0);
                    }
                }
            }
        }
    }
}

fn stress(piece: &mut Piece, line: u32, amount: f32) {
    *piece.weights.entry(line).or_default() += amount;
    for (other, weight) in piece.weights.range_mut(line.saturating_sub(12)..line) {
        *weight += amount * 0.2 / (line - other) as f32;
    }
}

fn is_constructor(item: &Item) -> bool {
    let name = item.name.trim_matches('_').to_lowercase();
    item.kind == Kind::Function && ["init", "post_init", "new", "constructor", "default"].contains(&name.as_str())
}

fn used_names(piece: &Piece) -> BTreeSet<&str> {
    let lines = piece.weights.keys().copied().chain(piece.item.head.clone());
    piece.outline.identifiers(lines).filter(|name| *name != piece.item.name).collect()
}

/// The definitions whose names `user` holds, in its own file or in one that it seems to take them from.
fn named_by(user: &Piece, sources: &mut Sources) -> Vec<(RelPath, Item)> {
    let names = used_names(user);
    let mut found = Vec::new();
    for file in [user.file.clone()].into_iter().chain(sources.used_by(&user.file, &user.outline, &names)) {
        let Some(outline) = sources.outline(&file) else { continue };
        let is_named = |item: &&Item| {
            let owner_named = item.owner.as_ref().is_some_and(|owner| names.contains(owner.as_str()));
            let in_reach =
                item.kind == Kind::Function || item.owner.is_none() || owner_named || item.owner == user.item.owner;
            (in_reach && names.contains(item.name.as_str())) || (owner_named && is_constructor(item))
        };
        found.extend(outline.items.iter().filter(is_named).take(30).map(|item| (file.clone(), item.clone())));
    }
    found
}
