//! How much an edit makes a line look like the rest of the project. A slip is seldom what its author usually writes.

use std::collections::HashMap;

use regex::regex;
use xxhash_rust::xxh3::xxh3_64;

use crate::edit::{Edit, Family, apply, line_end, line_start};

const LENGTHS: [usize; 3] = [2, 3, 5];
/// With fewer distinct runs than this, about 400 lines, one that recurs is as much chance as habit.
const HABITUAL: f64 = 4000.0;

/// How often each short run of tokens appears within a line.
pub struct TokenModel(HashMap<u64, u32>);

impl TokenModel {
    pub fn of<'a>(sources: impl IntoIterator<Item = &'a str>) -> Self {
        let mut counts = HashMap::new();
        for phrase in sources.into_iter().flat_map(phrases) {
            *counts.entry(phrase).or_default() += 1;
        }
        Self(counts)
    }

    /// Adds how much more often what an edit writes is found elsewhere than what it removes.
    pub fn weigh(&self, source: &str, edit: &mut Edit) {
        let span = line_start(source, edit.range.start)..line_end(source, edit.range.end);
        let (old, new) = (phrases(&source[span.clone()]), phrases(&apply(source, span, [&*edit])));
        let familiarity = |ours: &[u64], theirs: &[u64], own: u32| {
            let elsewhere = |phrase| self.0.get(phrase).map_or(0, |count| count.saturating_sub(own));
            let changed: Vec<_> = ours.iter().filter(|phrase| !theirs.contains(phrase)).map(elsewhere).collect();
            let known: f64 = changed.iter().map(|count| f64::from(*count) / (f64::from(*count) + 0.5)).sum();
            // An edit that only adds or only removes has little to compare, and stays near the middle.
            (known + 0.4) / (changed.len() as f64 + 1.0)
        };
        let trust = (self.0.len() as f64 / HABITUAL).clamp(0.25, 1.0);
        let gain = familiarity(&new, &old, 0) - familiarity(&old, &new, 1);
        // Guards all look alike, and a key that is used elsewhere is often the one that was copied by mistake.
        if !matches!(edit.family, Family::Guard | Family::Key) {
            edit.with("looks like the rest of the project", trust * gain);
        }
    }
}

fn phrases(text: &str) -> Vec<u64> {
    let token_pattern = regex!(r"[0-9A-Za-z_]+|[<>=!+*/&|-]+|[^ \t\r]");
    let mut found = Vec::new();
    for line in text.lines() {
        let tokens: Vec<_> =
            token_pattern.find_iter(line).map(|token| xxh3_64(token.as_str().as_bytes())).chain([1]).collect();
        let runs = LENGTHS.into_iter().flat_map(|length| tokens.windows(length));
        found.extend(runs.map(|run| run.iter().fold(0, |hash: u64, token| hash.rotate_left(7) ^ token)));
    }
    found
}
