//! Words why tests cannot have seen a patch.

use base::display::list;
use base::{OldBuild, Patch, RunReport};
use testbed::Testbed;

const REMEDY: &str = "If it needs a build that the test command lacks, set `build_command`.";

/// For a patch with which the targets still fail.
pub fn explain(testbed: &dyn Testbed, report: &RunReport, patch: &Patch) -> Option<String> {
    if let Some(build) = report.old_builds.first() {
        return Some(of_old_build(build));
    }
    let unloaded = testbed.never_loaded(patch);
    // Code that does not get as far as a test may well load nothing.
    let has_run = report.results.keys().any(|id| !id.is_scope());
    (has_run && !unloaded.is_empty() && unloaded.len() == patch.paths().count())
        .then(|| format!("The tests never load {}, so no change there can reach them. {REMEDY}", list(unloaded, 3)))
}

pub fn of_old_build(OldBuild { source, built, .. }: &OldBuild) -> String {
    format!("Tests load {built}, which was built before the change to {source} and was not built again. {REMEDY}")
}
