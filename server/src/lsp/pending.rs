//! What becomes of verified fixes: they wait, one in front of another for the same test, until applied or discarded.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use engine::display::one_line;
use engine::history::FixStatus;
use engine::{Fix, Patch, TestId};

use super::state::{Applied, Choice, FixStage, Pending, State};

/// How many acceptances can be undone.
const UNDO_DEPTH: usize = 20;

impl State {
    /// An earlier fix for the same tests goes behind the new one, unless it is the same change.
    pub fn hold(&mut self, new: Pending) {
        let is_repeated = |old: &Fix| new.fixes.each.iter().any(|fix| fix.tests == old.tests && fix.patch == old.patch);
        for choice in self.others(&new.choice(Vec::new()), is_repeated) {
            self.discard(&choice);
        }
        self.pending.push(new);
        self.changed();
    }

    pub fn pending(&self, run: &str) -> Result<&Pending> {
        let found = self.pending.iter().find(|pending| pending.run == run);
        found.with_context(|| format!("No fix is pending for run `{}`; run the fix again", one_line(run, 80)))
    }

    pub fn pending_mut(&mut self, run: &str) -> Option<&mut Pending> {
        self.pending.iter_mut().find(|pending| pending.run == run)
    }

    pub fn is_waiting(&self, choice: &Choice) -> bool {
        let waits =
            |pending: &Pending| choice.numbers.iter().all(|it| pending.waiting().any(|(number, _)| number == *it));
        self.pending(&choice.run).is_ok_and(waits)
    }

    /// The waiting fixes of a run that no later one stands in front of, and whose tests are not known to pass.
    pub fn in_front(&self, pending: &Pending) -> Vec<usize> {
        let later = self.pending.iter().skip_while(|other| other.run != pending.run).skip(1);
        let later: Vec<&Fix> =
            later.filter(|other| other.root == pending.root).flat_map(Pending::waiting).map(|(_, fix)| fix).collect();
        let passed = self.projects.get(&pending.root).map(|project| &project.verdicts.passed);
        let is_needless = |fix: &Fix| passed.is_some_and(|passed| fix.tests.iter().all(|id| passed.contains_key(id)));
        let is_behind = |fix: &Fix| later.iter().any(|other| shares_a_test(fix, other));
        pending.waiting().filter(|(_, fix)| !is_behind(fix) && !is_needless(fix)).map(|(number, _)| number).collect()
    }

    /// What a command means. No run is the latest with a fix, and no numbers are the fixes of it that are shown.
    pub fn choose(&self, run: Option<&str>, numbers: &[usize]) -> Result<Choice> {
        let latest = || self.pending.iter().rfind(|pending| !self.in_front(pending).is_empty());
        let pending = match run.map(|run| self.pending(run)).or_else(|| latest().map(Ok)) {
            Some(Ok(pending)) => pending,
            _ if self
                .runs
                .iter()
                .any(|it| it.is_running() && it.order.makes_fixes() && run.is_none_or(|id| id == it.id)) =>
            {
                bail!("No fix is verified yet; it can be accepted when its run has ended")
            }
            other => other.context("No fix is pending; choose \"Fix failing test\" on a test")??,
        };
        let shown = pending.preview.fixes.iter().map(|fix| fix.number).collect();
        let all = pending.waiting().map(|(number, _)| number).collect();
        let numbers = [numbers.to_vec(), shown, all].into_iter().find(|numbers| !numbers.is_empty());
        let choice = pending.choice(BTreeSet::from_iter(numbers.unwrap_or_default()).into_iter().collect());
        ensure!(!choice.numbers.is_empty() && self.is_waiting(&choice), "That fix is no longer pending");
        Ok(choice)
    }

    /// The fixes of other runs in the project that are offered, and that `fits`.
    pub fn others(&self, choice: &Choice, fits: impl Fn(&Fix) -> bool) -> Vec<Choice> {
        let others = self.pending.iter().filter(|other| other.run != choice.run && other.root == choice.root);
        let fitting = |other: &Pending| {
            let offered =
                other.waiting().filter(|(number, fix)| other.are_at(&[*number], FixStage::Offered) && fits(fix));
            other.choice(offered.map(|(number, _)| number).collect())
        };
        others.map(fitting).filter(|choice| !choice.numbers.is_empty()).collect()
    }

    /// The fixes of other runs for any test of this choice.
    pub fn alternatives(&self, choice: &Choice) -> Vec<Choice> {
        let tests = self.pending(&choice.run).map(|pending| pending.tests(&choice.numbers)).unwrap_or_default();
        self.others(choice, |fix| tests.iter().any(|test| fix.mends(test)))
    }

    /// Puts a fix behind the others for its tests, and returns the run of the one that comes forward.
    pub fn switch(&mut self, choice: &Choice) -> Result<String> {
        let next = self.alternatives(choice).pop().context("There is no other fix for that test")?;
        self.pending.sort_by_key(|pending| pending.run != choice.run);
        self.changed();
        Ok(next.run)
    }

    pub fn set_stage(&mut self, choice: &Choice, stage: FixStage) {
        if let Some(pending) = self.pending_mut(&choice.run) {
            choice.numbers.iter().for_each(|number| pending.stages[number - 1] = stage);
        }
        self.changed();
    }

    pub fn discard(&mut self, choice: &Choice) {
        self.settle(choice, FixStage::Discarded, FixStatus::Discarded);
    }

    /// `proved` is what was sent. A fix that reached the files in another way was not proved for them, so its tests
    /// are only no longer known to fail.
    pub fn count_as_applied(&mut self, choice: &Choice, patch: Patch, proved: Option<Fix>) {
        let Ok(tests) = self.pending(&choice.run).map(|pending| pending.tests(&choice.numbers)) else { return };
        let is_fixed = |id: &TestId| tests.iter().any(|test| test.covers(id));
        for replaced in self.others(choice, |other| other.tests.iter().all(is_fixed)) {
            self.discard(&replaced);
        }
        let project = self.project(&choice.root);
        project.outdated.retain(|id| !is_fixed(id));
        // A file that could not be loaded has failed under its own id.
        let is_mended = |id: &TestId| is_fixed(id) || (id.is_scope() && tests.iter().any(|test| id.covers(test)));
        let failures = project.verdicts.failed.extract_if(.., |id, _| is_mended(id)).collect();
        project
            .verdicts
            .passed
            .extend(tests.iter().filter(|_| proved.is_some()).map(|id| (id.clone(), SystemTime::now())));

        self.settle(choice, FixStage::Applied, FixStatus::Applied);
        if let Some((written, numbers)) = proved.map(|fix| (fix, choice.numbers.clone())) {
            self.store.update(&choice.root, &choice.run, move |run| run.keep_applied(&numbers, &written));
        }
        let was_seen = patch.paths().all(|file| self.texts(&choice.root).is_open(file));
        self.applied.push(Applied { choice: choice.clone(), patch: Arc::new(patch), failures, was_seen });
        self.applied.drain(..self.applied.len().saturating_sub(UNDO_DEPTH));
        self.announce_verdicts();
    }

    /// The files no longer hold these fixes, so they wait again and their tests have their marks back.
    pub fn count_as_undone(&mut self, choice: &Choice) {
        let Some(undone) = self.applied.extract_if(.., |applied| applied.choice == *choice).next() else { return };
        let tests = self.pending(&choice.run).map(|pending| pending.tests(&choice.numbers)).unwrap_or_default();
        let verdicts = &mut self.project(&choice.root).verdicts;
        verdicts.passed.retain(|id, _| !tests.iter().any(|test| test.covers(id)));
        for (id, failed) in undone.failures {
            verdicts.failed.entry(id).or_insert(failed);
        }
        if let Some(pending) = self.pending_mut(&choice.run) {
            pending.is_automatic = false;
            pending.told_of_overlap.extend(&choice.numbers);
        }
        self.settle(choice, FixStage::Offered, FixStatus::Pending);
        self.announce_verdicts();
    }

    /// Drops the runs that have nothing left to show or to undo.
    pub fn forget_settled(&mut self) {
        let can_be_undone = |run: &str| self.applied.iter().any(|applied| applied.choice.run == run);
        self.pending
            .retain(|it| it.waiting().next().is_some() || !it.preview.fixes.is_empty() || can_be_undone(&it.run));
    }

    fn settle(&mut self, choice: &Choice, stage: FixStage, status: FixStatus) {
        self.set_stage(choice, stage);
        let numbers = choice.numbers.clone();
        self.store.update(&choice.root, &choice.run, move |run| run.mark(&numbers, status));
    }
}

fn shares_a_test(fix: &Fix, other: &Fix) -> bool {
    fix.tests.iter().any(|test| other.mends(test))
}
