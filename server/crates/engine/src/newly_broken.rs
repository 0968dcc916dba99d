//! Tells the tests that uncommitted changes have broken from those that failed at the last commit too.

use std::collections::BTreeSet;

use anyhow::Result;
use base::display::list;
use base::{Content, Ending, NextStep, Patch, RelPath, Stop, TestId, Verdict};
use testbed::{git, run_all};

use crate::reproduce::{Group, Reproduced};
use crate::run::Run;

/// With more changed files than this, every failure is put down to them.
const MOST_FILES: usize = 200;

/// Keeps a test unless it is seen to fail without the changes. With no changes, or no git, that is every test.
pub async fn narrow(run: &Run<'_>, mut groups: Vec<Group>) -> Result<Reproduced> {
    let Some(to_commit) = to_last_commit(run).await.filter(|patch| !patch.is_empty()) else {
        return Ok(Reproduced::Failing(groups));
    };
    let mut old: Vec<TestId> = Vec::new();
    for in_suite in groups.chunk_by_mut(|a, b| a.suite == b.suite) {
        let failing: Vec<TestId> = in_suite.iter().flat_map(|group| group.failing.clone()).collect();
        let report = run_all(&*run.testbed, &in_suite[0].suite, &to_commit, &failing, None).await?;
        for group in in_suite {
            // A test that the changes have rewritten is not the one that failed then.
            let is_old = |id: &mut TestId| {
                to_commit.get(&id.file).is_none() && report.results.get(id).and_then(Verdict::failure).is_some()
            };
            let before = old.len();
            old.extend(group.failing.extract_if(.., is_old));
            group.ran_after_others |= old.len() > before;
        }
    }
    groups.retain(|group| !group.failing.is_empty());
    if !groups.is_empty() {
        return Ok(Reproduced::Failing(groups));
    }
    let why = format!("Your changes broke no test: {} failed at the last commit too.", list(&old, 3));
    Ok(Reproduced::Nothing(Stop::new(Ending::GaveUp, why).then([NextStep::FixAll])))
}

/// Takes back the changes to the text files that git tracks, saved or not.
async fn to_last_commit(run: &Run<'_>) -> Option<Patch> {
    let (root, shadow) = (&run.task.root, run.testbed.shadow());
    let saved =
        git(root, &["diff", "--name-only", "--no-renames", "--no-ext-diff", "--diff-filter=MD", "-z", "HEAD"]).await?;
    let unsaved = shadow.to_saved().paths().cloned();
    let files: BTreeSet<RelPath> = saved.split_terminator('\0').filter_map(RelPath::new).chain(unsaved).collect();
    let mut patch = Patch::default();
    for file in Some(files).filter(|files| files.len() <= MOST_FILES)? {
        let Some(text) = git(root, &["cat-file", "blob", &format!("HEAD:{file}")]).await else { continue };
        let now = shadow.read(&file);
        if now.as_ref().is_none_or(|now| now.text().is_some()) {
            let executable = now.as_ref().is_some_and(|now| now.executable);
            patch.set(file, now, Some(Content { executable, ..Content::new(text) }));
        }
    }
    Some(patch)
}
