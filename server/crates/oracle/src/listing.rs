//! Learns which tests a command holds without the patch, at less cost than running them. If all of those pass with the
//! patch, none has been lost.

use std::collections::{BTreeMap, BTreeSet};

use base::{End, Patch, RelPath, RunReport, TestId};
use languages::syntax;
use testbed::{Purpose, Reach, Request, Suite, Testbed};

const MOST_FILES: usize = 3000;

/// Whether every test that the suite has on `base` is in `with`, a whole run of its own command with some patch.
pub async fn has_lost_none(testbed: &dyn Testbed, suite: &Suite, base: &Patch, with: &RunReport) -> bool {
    let mut reported: BTreeMap<&RelPath, BTreeSet<&str>> = BTreeMap::new();
    let is_test = |file: &&RelPath| file.is_within(&suite.home) && suite.framework.may_hold_tests(file);
    reported.extend(testbed.files().iter().filter(is_test).map(|file| (file, BTreeSet::new())));
    with.results.keys().for_each(|id| _ = reported.entry(&id.file).or_default().insert(&id.name));
    if reported.len() > MOST_FILES {
        return false;
    }
    let mut unsure = Vec::new();
    for (file, names) in reported {
        let source = testbed.text_with(base, file).unwrap_or_default();
        let stated =
            syntax::parse(file.as_str(), &source).and_then(|tree| suite.framework.stated_tests(&source, &tree));
        if stated.is_none_or(|stated| stated.iter().map(String::as_str).collect::<BTreeSet<_>>() != names) {
            unsure.push(TestId::all_in(file.clone()));
        }
        tokio::task::yield_now().await;
    }
    if unsure.is_empty() {
        return true;
    }
    let request = Request { purpose: Purpose::Listing, ..Request::only(unsure) };
    let listed = testbed.trial(suite, base, &request, Reach::Usual).await;
    listed
        .is_ok_and(|listed| listed.end == End::Complete && listed.listed.iter().all(|id| with.results.contains_key(id)))
}
