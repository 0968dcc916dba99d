//! "Verify my changes": the run, and the diagnostics for the tests that it holds against them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use engine::verification::{Finding, Kind, Ruling, Verification};
use engine::{Ending, Failure, Job, RelPath, Stop, TestId, Verdict};
use tokio_util::sync::CancellationToken;
use tower_lsp::lsp_types::MessageType;

use super::reporter::Reporter;
use super::state::{Place, RunStage, Server};

impl Server {
    pub async fn verify(self, job: Job, reporter: Arc<Reporter>, cancel: CancellationToken) {
        let work = engine::verify(job, reporter.order.base.as_deref(), reporter.clone());
        let found = cancel.run_until_cancelled(work).await;
        self.state().set_run_stage(&reporter.run, RunStage::Closing);
        let (ending, level, found) = match found {
            None => return reporter.stop(&Stop::new(Ending::Cancelled, "Cancelled."), &[]).await,
            Some(found) => match found.verdict {
                Ruling::Error => return reporter.stop(&Stop::new(Ending::Error, found.summary), &[]).await,
                Ruling::Verified => ("verified", MessageType::INFO, found),
                Ruling::Rejected => ("rejected", MessageType::WARNING, found),
            },
        };
        self.mark(&reporter, &found);
        reporter.log(found.summary.clone());
        reporter.end(ending, found.headline(), &[], None).await;
        let more = if found.warnings.is_empty() { "" } else { " The log has warnings." };
        self.peer.show(level, &format!("{}{more}", found.headline()));
    }

    /// A test that fails is marked as after any run, so that it can be fixed from there.
    fn mark(&self, reporter: &Reporter, found: &Verification) {
        let root = &reporter.order.root;
        let has_file = |finding: &Finding| finding.test.file.under(root).is_file();
        let fails =
            |it: &Finding| matches!(it.kind, Kind::Broken | Kind::AddedAndFailing | Kind::StillFailing) && has_file(it);
        let failure = |it: &Finding| {
            let lead = if it.kind == Kind::Broken { "broken by your changes: " } else { "" };
            (it.test.clone(), Verdict::Failed(Failure::new(format!("{lead}{}", it.reason), "")))
        };
        let passing = found.passing.iter().map(|id| (id.clone(), Verdict::Passed));
        let results: BTreeMap<TestId, Verdict> =
            passing.chain(found.findings.iter().filter(|it| fails(it)).map(failure)).collect();

        let offences = Vec::from_iter(found.findings.iter().filter(|it| it.kind.is_offence() && !fails(it)).cloned());
        let places = Vec::from_iter(offences.iter().map(|it| file_for(&Place::new(root, &it.test.file))));
        BTreeSet::from_iter(&places).into_iter().for_each(|file| _ = self.load(&Place::new(root, file)));

        self.state().project(root).offences = places.into_iter().zip(offences).collect();
        reporter.record(results);
    }
}

/// A step of a command has no file of its own, so it is shown in one that holds the runner's settings.
fn file_for(place: &Place) -> RelPath {
    const MANIFESTS: [&str; 5] = ["testmend.toml", "package.json", "pyproject.toml", "Cargo.toml", "go.mod"];
    let mut manifests = MANIFESTS.iter().filter_map(|name| place.file.join(name));
    manifests.find(|file| file.under(&place.root).is_file()).unwrap_or_else(|| place.file.clone())
}
