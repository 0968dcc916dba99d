//! Writes a verified fix to the user's files, and takes it out again.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use base::{Conflict, Frontend, Patch, RelPath, Task};
use testbed::{Freshness, read_disk, write_patch};

use crate::fixes::{Fix, Fixes};
use crate::history::{History, Run};
use crate::recheck::{freshness, prove_again};

const MOST_PROOFS: usize = 4;

/// Merges some fixes of the task's run onto the files as they are now, and writes them. Returns what was written, and
/// whether the history has that, so that it can be undone.
pub async fn apply(
    task: &Task,
    fixes: &Fixes,
    numbers: &[usize],
    frontend: Arc<dyn Frontend>,
) -> Result<(Patch, Result<()>)> {
    let merged = proved_for_now(task, fixes.chosen(numbers)?, frontend).await?;
    write_patch(&task.root, &merged.patch)?;
    let run = History::of(&task.config.dirs, &task.root).find(&task.run);
    let kept = run.and_then(|mut run| run.keep_applied(numbers, &merged));
    Ok((merged.patch, kept))
}

/// After one more proof, something like a log that is written all the time no longer holds the fix up.
async fn proved_for_now(task: &Task, mut fix: Fix, frontend: Arc<dyn Frontend>) -> Result<Fix> {
    for tries in 0..MOST_PROOFS {
        match freshness(task, &fix).await?.0 {
            Freshness::Current => return Ok(fix),
            Freshness::SurroundingsChanged if tries > 0 => return Ok(fix),
            _ => fix = prove_again(task, &fix, frontend.clone()).await?,
        }
    }
    bail!("the project changed each time that the fix was verified; apply it when nothing is writing there")
}

/// Returns what was written. The files decide, not the record: the fix may have been applied by `git apply`.
pub fn undo(run: &Run, fix: &Fix) -> Result<Patch> {
    let root = run.record.root.clone();
    let undone = fix.patch.reversed().rebase(|path: &RelPath| read_disk(&path.under(&root)));
    let patch = undone.map_err(|Conflict { path, line }| {
        anyhow!("{path}:{line} has been changed since the fix. Nothing was written; take it out by hand")
    })?;
    ensure!(!patch.is_empty(), "the files do not hold this fix");
    write_patch(&root, &patch).map(|()| patch)
}
