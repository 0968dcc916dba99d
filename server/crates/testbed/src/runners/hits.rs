//! Words the values that a runner saw each time the tests reached one line.

use base::display::count;
use base::{RelPath, RunReport};
use serde::{Deserialize, Serialize};

/// A line to watch. `F` is its file, as the runner's own code spells one.
#[derive(Clone, Serialize)]
pub struct Probe<F> {
    pub file: F,
    pub line: u32,
    pub expressions: Vec<String>,
}

/// One time that the line was reached.
#[derive(Deserialize)]
pub struct Hit {
    /// Counted from 1.
    pub number: usize,
    pub values: Vec<(String, String)>,
}

const FIRST_HITS: usize = 5;
const LAST_HITS: usize = 3;

pub fn describe(hits: &[Hit], file: &RelPath, line: u32, report: &RunReport) -> String {
    let Some(last) = hits.last() else {
        let failed = report.failures().next().map(|(id, failure)| format!(" {id}: {}", failure.message));
        return format!(
            "The target never reached {file}:{line}. Choose a line with a statement that runs.{}",
            failed.unwrap_or_default()
        );
    };
    let mut text = format!("{file}:{line} was reached {}. Values just before it ran:", count(last.number, "time"));
    for hit in hits.iter().filter(|hit| hit.number <= FIRST_HITS || hit.number + LAST_HITS > last.number) {
        let values: Vec<_> = hit.values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        text += &format!("\n#{}: {}", hit.number, values.join("; "));
    }
    text
}
