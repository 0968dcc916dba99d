//! A verified fix that waits for the user.

use std::path::PathBuf;
use std::sync::Arc;

use engine::display::one_line;
use engine::{Fix, ProjectState, RelPath, TestId};
use tokio_util::sync::CancellationToken;

use crate::lsp::extensions::Preview;

pub struct Pending {
    pub run: String,
    pub root: PathBuf,
    /// Its tests, as a title names them.
    pub name: String,
    pub fix: Fix,
    pub stage: FixStage,
    /// Cancelled when the fix stops being pending, which ends whatever waits on it.
    pub settled: CancellationToken,
    /// It is to be applied without a question, so it is not drawn.
    pub is_automatic: bool,
    pub proving: Proving,
    /// What the client was last sent, or would have been if it drew previews.
    pub preview: Preview,
    pub told_of_overlap: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FixStage {
    Offered,
    Verifying,
    /// The edit is with the client, so the buffers may hold any part of it.
    Sent,
}

impl Pending {
    pub fn changes(&self, file: &RelPath) -> bool {
        self.fix.patch.get(file).is_some()
    }

    pub fn mends(&self, test: &TestId) -> bool {
        self.fix.tests.iter().any(|fixed| test.covers(fixed) || fixed.covers(test))
    }

    /// VS Code cuts a message at about 1,000 characters, so the warnings come before the model's own words.
    pub fn question(&self, advice: &str) -> String {
        let Preview { summary, proof, warnings, .. } = &self.preview;
        let warnings: String = warnings.iter().map(|warning| format!(" Warning: {}", sentence(warning))).collect();
        let cause = if summary.is_empty() { String::new() } else { format!(" Cause: {}", one_line(summary, 300)) };
        one_line(&format!("{}: {proof}{warnings}{advice}{cause}", self.name), 2000)
    }
}

pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}

/// Held while a fix is proved again. It knows the last state in which the fix did not hold, and why.
pub type Proving = Arc<tokio::sync::Mutex<Option<(ProjectState, String)>>>;
