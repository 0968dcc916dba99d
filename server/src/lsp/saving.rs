//! What a save starts: `run_on_save` runs the related tests, and `fix_on_save` goes on to fix those that turned red.

use std::collections::BTreeSet;
use std::path::Path;

use engine::{RelPath, TestId, Verdict};

use super::extensions::Purpose;
use super::state::{Order, Origin, Place, Server, State};
use super::targets::is_source;

impl Server {
    pub fn saved(&self, saved: &Place) {
        let settings = self.settings(&saved.root);
        if !settings.run_on_save && !settings.fix_on_save {
            return;
        }
        let mut files = self.state().related_files(saved);
        files.retain(|file| file.under(&saved.root).exists());
        let mut tests: Vec<TestId> = files.into_iter().map(TestId::all_in).collect();
        let mut origin = Origin::Marks;
        if settings.fix_on_save && self.state().project(&saved.root).edited.is_some() {
            // The tests at hand answer first, but a change can break any other.
            let whole = self.suite(saved).filter(|_| tests != [saved.test("")] || is_source(&saved.file));
            let mut then = whole.map(|suite| TestId::all_in(suite.home));
            tests.extend(then.take_if(|_| tests.is_empty()));
            let failing_before = self.state().project(&saved.root).verdicts.failed.keys().cloned().collect();
            origin = Origin::Save { failing_before, then };
        }
        if !tests.is_empty() {
            let order = Order { origin, ..Order::on_tests(Purpose::Run, &saved.root, tests) };
            // What an earlier save started is testing text that is gone.
            let is_outdated = |earlier: &Order| !earlier.is_asked() && order.includes(earlier);
            self.state().runs.iter().filter(|run| is_outdated(&run.order)).for_each(|run| run.cancel.cancel());
            self.start(order);
        }
    }

    /// Follows a run of tests that a save has started.
    pub fn fix_what_turned_red(&self, order: &Order, results: &[(TestId, Verdict)]) {
        let Origin::Save { failing_before, then } = &order.origin else { return };
        let failed = results.iter().filter(|(_, verdict)| verdict.failure().is_some()).map(|(id, _)| id);
        let red: Vec<TestId> = {
            let mut state = self.state();
            let shown = state.pending.iter().filter(|it| it.root == order.root).flat_map(|it| it.preview.tests.clone());
            let has_fix: BTreeSet<String> = shown.collect();
            let turned_red = &mut state.project(&order.root).turned_red;
            turned_red.extend(failed.clone().filter(|id| !failing_before.contains(id)).cloned());
            failed.filter(|id| turned_red.contains(id) && !has_fix.contains(&id.to_string())).cloned().collect()
        };
        let origin = Origin::Save { failing_before: failing_before.clone(), then: None };
        if !red.is_empty() {
            let mut fix = Order { origin, ..Order::on_tests(Purpose::Fix, &order.root, red) };
            // A test that had not run before may have been red all along.
            fix.job.only_newly_broken = true;
            self.start(fix);
        } else if let Some(rest) = then {
            self.start(Order { origin, ..Order::on_tests(Purpose::Run, &order.root, [rest.clone()]) });
        }
    }
}

impl State {
    /// A test file itself. For any other file, the open and the failing test files.
    fn related_files(&mut self, saved: &Place) -> BTreeSet<RelPath> {
        if !self.tests(saved).all.is_empty() {
            return BTreeSet::from([saved.file.clone()]);
        }
        let mut files: BTreeSet<_> =
            self.documents.opened().filter_map(|(path, _)| RelPath::of(&saved.root, path)).collect();
        files.retain(|file| !self.tests(&Place::new(&saved.root, file)).all.is_empty());
        files.extend(self.project(&saved.root).verdicts.failing_files());
        files
    }

    pub fn yield_to_typing(&self, root: &Path) {
        let yields = |order: &Order| order.root == root && matches!(order.origin, Origin::Save { .. });
        self.runs.iter().filter(|run| yields(&run.order)).for_each(|run| run.cancel.cancel());
    }
}
