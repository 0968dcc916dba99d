//! Makes the runs that a verdict on a change needs, and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use base::display::{list, one_line};
use base::permission::is_masked;
use base::verification::{Finding, Kind};
use base::{Failure, Patch, RelPath, TestId, Verdict, blocking};
use testbed::{Testbed, digest_of_environment};

use super::case::Case;
use super::compare::Comparison;
use super::edits::{Edits, Needed};
use super::kept::Kept;
use super::rows::without_numbering;
use super::side::{Outcome, Results, Side};
use super::steps::{self, Steps};
use crate::blame::Blame;
use crate::changes::Suspect;
use crate::control::{Control, Difference};
use crate::prove::WEAKER;

/// If one of this many is truly broken, the verdict stands, and the rest are not run again.
const MOST_REPEATED: usize = 20;
/// For a test that fails at the base, but passes there alone.
const MOST_BASE_REPEATS: usize = 2;

pub struct Judged {
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    pub commands: Vec<String>,
    /// How many tests ran with the change.
    pub tests: usize,
    pub passing: Vec<TestId>,
}

struct Referee<'a> {
    base: Side<'a>,
    new: Side<'a>,
    changed: Vec<RelPath>,
    kept: Kept,
    warnings: Vec<String>,
}

pub async fn judge(case: &Case<'_>) -> Result<Judged> {
    let (testbed, changed) = (case.testbed.clone(), Vec::from_iter(case.to_base.paths().cloned()));
    let (patch, suites) = Default::default();
    let mut new = Side { testbed, patch, suites, activity: "Running the tests", events: case.events };
    new.find_suites(&case.folder).await?;
    let now = new.run(&changed).await?;

    let mut base = Side { patch: case.to_base.clone(), activity: "Running the tests at the base", ..new.clone() };
    base.testbed = case.with_old_settings.clone().unwrap_or(base.testbed);
    let may_have_other_suites = |(path, back): (&RelPath, &base::Change)| {
        back.before.is_none() || ["package.json", "Cargo.toml", "go.mod"].contains(&path.name())
    };
    if case.with_old_settings.is_some() || case.to_base.iter().any(may_have_other_suites) {
        base.find_suites(&case.folder).await?;
    }
    ensure!(
        !new.suites.is_empty() || !base.suites.is_empty(),
        "no test runner was found in {}; set `test_command` in testmend.toml to what runs your tests",
        case.testbed.shadow().root().display()
    );
    let kept = open_kept(case, &now).await?;
    let referee = Referee { base, new, changed, kept, warnings: now.warnings.clone() };
    Box::pin(referee.judge(now)).await
}

async fn open_kept(case: &Case<'_>, now: &Outcome) -> Result<Kept> {
    let mut installed = Vec::new();
    for (suite, _) in &now.runs {
        installed.extend(case.testbed.runner(suite).await?.installed());
    }
    let shadow = case.testbed.launcher.shadow.clone();
    let environment = blocking(move || digest_of_environment(&shadow, &installed)).await?;
    Ok(Kept::new(case.store.clone(), (case.commit, environment, &now.commands)))
}

impl Referee<'_> {
    async fn judge(mut self, now: Outcome) -> Result<Judged> {
        let before = self.run_base(&now).await?;
        refuse_if_nothing_runs(&before, &now)?;
        let reported = Vec::from_iter(before.results.keys().chain(now.results.keys()));
        let suites = [self.base.suites.clone(), self.new.suites.clone()].concat();
        let edits = Edits::new(self.new.testbed.clone(), &self.base.patch, &suites, &reported)?;
        let comparison = Comparison::new(&before, &now, &edits);

        let (mut old_tests, mut patch) = self.run_old_tests(&edits, &comparison, &before).await?;
        let mut findings = comparison.findings(&old_tests.results);
        if !edits.guessed_helpers.is_empty() && findings.iter().all(|it| it.kind != Kind::Weakened) {
            patch = patch.only(|path| !edits.guessed_helpers.contains(path));
            old_tests.results.extend(self.fail_with_new_helpers(&patch, &comparison).await);
            findings = comparison.findings(&old_tests.results);
        }
        self.rule_out_chance(&mut findings, &comparison, &now, (&old_tests, &patch)).await?;
        self.rule_out_the_shadow(&mut findings, &now).await?;
        self.mark_passing_before(&mut findings, &edits, &comparison).await;

        let mut steps = Steps { sides: [&self.base, &self.new], changed: &self.changed, warnings: &mut self.warnings };
        if !self.changed.is_empty() {
            findings.extend(steps.broken(&before, &now).await?);
        }
        if !edits.to_old_settings.is_empty() {
            findings.extend(steps::dropped(&before, &old_tests, &now));
        }
        findings.extend(steps::replaced(&before, &now));
        let mut seen = BTreeSet::new();
        findings.retain(|finding| seen.insert((finding.kind, finding.test.clone())));

        self.warnings.extend(now.is_unnamed.then(|| WEAKER.to_owned()));
        self.warnings.extend(before.warnings.iter().filter(|it| !now.warnings.contains(it)).cloned());
        let is_told = |warning: &String| {
            findings.iter().any(|it| it.kind.is_offence() && warning.starts_with(&format!("{} ", it.test)))
        };
        self.warnings.extend(comparison.checking_less().into_iter().filter(|warning| !is_told(warning)).take(5));
        let tests = now.results.keys().filter(|id| !id.is_scope()).count();
        let passing = now.results.into_iter().filter(|(_, verdict)| verdict.passed()).map(|(id, _)| id).collect();
        Ok(Judged { findings, warnings: self.warnings, commands: now.commands, tests, passing })
    }

    /// What a side's results depend on, beyond what all do.
    fn key(&self, side: &Side<'_>, tests: &[TestId]) -> impl Hash + use<> {
        let settings = side.testbed.settings();
        let how = (&settings.runner, &settings.test_command, &settings.test_args, &settings.build_command);
        let world = (&settings.python, settings.test_timeout, settings.sandbox, &settings.writable, &settings.pass_env);
        let described = format!("{how:?} {world:?} {:?} {}", side.suites, settings.memory_limit_mb);
        (described, side.patch.since(&self.base.patch), tests.to_vec())
    }

    async fn run_base(&mut self, now: &Outcome) -> Result<Outcome> {
        let before = self.run_base_as_it_is(now).await;
        let has_old_settings = !Arc::ptr_eq(&self.base.testbed, &self.new.testbed);
        if has_old_settings && !before.as_ref().is_ok_and(|before| before.has_passes() || before.is_unnamed) {
            // The project's settings were written because the tests did not run without them.
            (self.base.testbed, self.base.suites) = (self.new.testbed.clone(), self.new.suites.clone());
            self.warnings
                .push("No test passes at the base with its own testmend.toml, so the new one was used.".into());
            return self.run_base_as_it_is(now).await;
        }
        before
    }

    async fn run_base_as_it_is(&self, now: &Outcome) -> Result<Outcome> {
        let key = self.key(&self.base, &[]);
        let mut before = match self.kept.get(&key) {
            _ if self.changed.is_empty() => now.clone(),
            Some(kept) => return Ok(kept),
            None => self.base.run(&self.changed).await?,
        };
        // A test that failed by chance would count as fixed, or would excuse a change that breaks it.
        let mut unsure = Vec::from_iter(before.failing().into_iter().filter(|id| !id.is_scope() || before.is_unnamed));
        let alone = self.base.try_only(&unsure).await.unwrap_or_default();
        unsure.retain(|id| alone.get(id).is_some_and(Verdict::passed));
        for _ in 0..MOST_BASE_REPEATS {
            if unsure.is_empty() {
                break;
            }
            let again = self.base.run(&self.changed).await?.results;
            let flaky = unsure.extract_if(.., |id| again.get(id).is_some_and(Verdict::passed));
            before.results.extend(flaky.map(|id| (id, Verdict::Passed)));
        }
        if before.crashed.is_empty()
            && before.results.values().all(|it| it.failure().is_none_or(|it| it.setup.is_none()))
        {
            self.kept.put(&key, &before);
        }
        Ok(if self.changed.is_empty() { now.clone() } else { before })
    }

    /// The old tests and settings on the new code, as far as they can differ from the new ones.
    async fn run_old_tests(
        &self,
        edits: &Edits,
        comparison: &Comparison<'_>,
        before: &Outcome,
    ) -> Result<(Outcome, Patch)> {
        let patch = edits.to_old_tests.then(&edits.to_old_settings);
        let mut side = Side { patch, activity: "Running the old tests on the new code", ..self.base.clone() };
        if side.patch.is_empty() {
            return Ok((Outcome::default(), side.patch));
        } else if !edits.changes_code() {
            // Tests that need nothing but new settings to pass are fixed by those.
            let has_only_settings = edits.to_old_tests.is_empty() && Arc::ptr_eq(&self.base.testbed, &self.new.testbed);
            let mut results = before.results.clone();
            results.retain(|id, _| !(has_only_settings && id.is_scope()));
            return Ok((Outcome { results, ..Outcome::default() }, side.patch));
        }
        let is_fixed = |finding: &Finding| finding.kind == Kind::Fixed;
        if let (Needed::Files(files), false) =
            (edits.needed(), comparison.findings(&Results::new()).iter().any(is_fixed))
        {
            let results = self.try_only(&side, &files).await.unwrap_or_default();
            let is_fine = |(id, verdict): (&TestId, &Verdict)| {
                verdict.failure().is_none() || comparison.new.get(id).is_some_and(|it| it.failure().is_some())
            };
            let is_answered = |file: &TestId| {
                results.keys().any(|id| file.covers(id)) || !before.results.keys().any(|id| file.covers(id))
            };
            if files.iter().all(is_answered) && results.iter().all(is_fine) {
                return Ok((Outcome { results, ..Outcome::default() }, side.patch));
            }
        }
        let outcome = self.run_whole(&side).await?;
        let does_not_load = outcome.failing().iter().any(TestId::is_scope);
        if does_not_load && !outcome.is_unnamed && !edits.to_old_settings.is_empty() {
            // The new code may need the new settings, as after a move to another folder.
            side = Side { patch: edits.to_old_tests.clone(), activity: side.activity, ..self.new.clone() };
            return Ok((self.run_whole(&side).await?, side.patch));
        }
        Ok((outcome, side.patch))
    }

    /// If a guessed helper is the product, the old tests have not yet met its change. A true helper may change along with
    /// the tests that call it, so only those count that now expect something else.
    async fn fail_with_new_helpers(&self, patch: &Patch, comparison: &Comparison<'_>) -> Results {
        let side =
            Side { patch: patch.clone(), activity: "Running the old tests on the new code", ..self.base.clone() };
        let tests = comparison.expecting_otherwise();
        let mut results = self.try_only(&side, &tests).await.unwrap_or_default();
        results.retain(|id, verdict| tests.contains(id) && verdict.failure().is_some());
        results
    }

    async fn run_whole(&self, side: &Side<'_>) -> Result<Outcome> {
        let key = self.key(side, &[]);
        if let Some(kept) = self.kept.get(&key) {
            return Ok(kept);
        }
        let mut outcome = side.run(&self.changed).await?;
        if outcome.results.is_empty() {
            // Old tests that did not get to run have not passed.
            let failure = Failure::new(format!("no test ran: {}", outcome.output), "");
            outcome.results.insert(TestId::default(), Verdict::Failed(failure));
        }
        if outcome.crashed.is_empty() && outcome.failing().is_empty() {
            self.kept.put(&key, &outcome);
        }
        Ok(outcome)
    }

    async fn try_only(&self, side: &Side<'_>, tests: &[TestId]) -> Result<Results> {
        let key = self.key(side, tests);
        if tests.is_empty() {
            return Ok(Results::new());
        } else if let Some(Outcome { results, .. }) = self.kept.get(&key) {
            return Ok(results);
        }
        let outcome = Outcome { results: side.try_only(tests).await?, ..Outcome::default() };
        self.kept.put(&key, &outcome);
        Ok(outcome.results)
    }

    /// Takes out the offences of tests that go both ways with no change.
    async fn rule_out_chance(
        &mut self,
        findings: &mut Vec<Finding>,
        comparison: &Comparison<'_>,
        now: &Outcome,
        (old_tests, their_patch): (&Outcome, &Patch),
    ) -> Result<()> {
        let fails_in =
            |outcome: &Outcome, id: &TestId| outcome.results.get(id).is_some_and(|it| it.failure().is_some());
        let passes_in = |results: &Results, id: &TestId| results.get(id).is_some_and(Verdict::passed);
        let of_kind = |kind| findings.iter().filter(move |it| it.kind == kind).map(|it| it.test.clone());
        let broken = of_kind(Kind::Broken).filter(|id| passes_in(&comparison.old, id) && fails_in(now, id));
        let weakened = of_kind(Kind::Weakened).filter(|id| passes_in(&now.results, id) && fails_in(old_tests, id));
        let unpatched = Patch::default();
        let mut flaky = self.flaky_among(broken.collect(), now, [&self.base.patch, &unpatched]).await?;
        flaky.extend(self.flaky_among(weakened.collect(), now, [&unpatched, their_patch]).await?);
        if !flaky.is_empty() {
            findings.retain(|it| !flaky.contains(&it.test));
            self.warnings.push(format!("Ignored, as they both pass and fail with no change: {}.", list(&flaky, 5)));
            // It may also be that the kept results no longer hold.
            self.kept.forget(&self.key(&self.base, &[]));
        }
        Ok(())
    }

    /// Each of `tests` has passed with the first patch, and failed with the second.
    async fn flaky_among(&self, tests: Vec<TestId>, now: &Outcome, sides: [&Patch; 2]) -> Result<BTreeSet<TestId>> {
        let mut flaky = BTreeSet::new();
        // With other settings, one testbed cannot run both sides as they ran.
        let can_repeat = |id: &&TestId| !is_masked(&id.name) && Arc::ptr_eq(&self.base.testbed, &self.new.testbed);
        for (suite, run) in &now.runs {
            let is_its = |id: &&TestId| now.run_of(id).is_some_and(|(_, its)| Arc::ptr_eq(its, run));
            let suspects =
                Vec::from_iter(tests.iter().filter(can_repeat).filter(is_its).cloned().map(Suspect::of_passing));
            let blame = Blame { testbed: &*self.new.testbed, suite, command: &run.command, sides };
            for some in suspects.chunks(MOST_REPEATED) {
                let mut blamed = self.new.showing_progress("Repeating what failed", blame.settle(some)).await?;
                let is_settled = !blamed.broken.is_empty();
                let unsure =
                    Vec::from_iter(some.iter().filter(|it| is_settled && !blamed.broken.contains(it)).cloned());
                if !unsure.is_empty() {
                    blamed.flaky.extend(blame.settle(&unsure).await?.flaky);
                }
                flaky.extend(blamed.flaky.into_iter().map(|(suspect, _)| suspect.id));
                if is_settled {
                    break;
                }
            }
        }
        Ok(flaky)
    }

    /// Takes out the failures of tests that pass in the user's own folder.
    async fn rule_out_the_shadow(&mut self, findings: &mut Vec<Finding>, now: &Outcome) -> Result<()> {
        let control = Control::new(self.new.testbed.clone());
        for kinds in [&[Kind::Broken, Kind::AddedAndFailing][..], &[Kind::StillFailing]] {
            let tests = Vec::from_iter(findings.iter().filter(|it| kinds.contains(&it.kind)).map(|it| it.test.clone()));
            // What failed before decides no verdict, and is not worth a run in every call.
            let key = (kinds == [Kind::StillFailing]).then(|| ("control", self.key(&self.base, &tests)));
            let mut found: Option<(Vec<TestId>, Vec<String>)> = key.as_ref().and_then(|key| self.kept.get(key));
            if found.is_none() && !tests.is_empty() {
                let differences = self
                    .new
                    .showing_progress("Running what failed in your folder", compare(&control, &tests, now))
                    .await?;
                let warning = Difference::not_checked(&differences).map(|it| self.new.testbed.clean(&it));
                let passing = differences.into_iter().filter(|it| it.passes_for_user).map(|it| it.test);
                let found = found.insert((passing.collect(), Vec::from_iter(warning)));
                key.iter().for_each(|key| self.kept.put(key, found));
            }
            let (passing, warnings) = found.unwrap_or_default();
            self.warnings.extend(warnings);
            for finding in
                findings.iter_mut().filter(|it| it.kind == Kind::AddedAndFailing && passing.contains(&it.test))
            {
                *finding = Finding::new(&finding.test, Kind::Added, "it passes only in your own folder");
            }
            findings.retain(|it| !kinds.contains(&it.kind) || !passing.contains(&it.test));
        }
        Ok(())
    }

    async fn mark_passing_before(&self, findings: &mut [Finding], edits: &Edits, comparison: &Comparison<'_>) {
        let (now, known) = (&comparison.new, BTreeSet::from_iter(comparison.old.keys().map(without_numbering)));
        let is_passing = |it: &&mut Finding| it.kind == Kind::Added && now.get(&it.test).is_some_and(Verdict::passed);
        // Of rows that only a number tells apart, it is not known which is the new one.
        let is_surely_new = |it: &&mut Finding| !known.contains(&without_numbering(&it.test));
        let mut added = Vec::from_iter(findings.iter_mut().filter(is_passing).filter(is_surely_new));
        let side = Side {
            patch: edits.to_old_code.clone(),
            activity: "Running the added tests on the old code",
            ..self.new.clone()
        };
        let is_there = |id: &TestId| side.testbed.text_with(&side.patch, &id.file).is_some() || id.file.is_root();
        let tests = Vec::from_iter(added.iter().map(|it| it.test.clone()).filter(is_there));
        let results = match edits.changes_code() {
            true => self.try_only(&side, &tests).await.unwrap_or_default(),
            false => now.clone(),
        };
        added.retain(|it| results.get(&it.test).is_some_and(Verdict::passed));
        added.into_iter().for_each(|finding| finding.kind = Kind::AddedAndPassingBefore);
    }
}

async fn compare(control: &Control, tests: &[TestId], now: &Outcome) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    for (suite, run) in &now.runs {
        let own = tests.iter().filter_map(|id| Some((id.clone(), run.report.results.get(id)?.clone())));
        let own: BTreeMap<_, _> = own.take(10 * MOST_REPEATED).collect();
        differences.extend(control.compare(suite, own.into_iter().collect()).await?.differences);
    }
    Ok(differences)
}

/// Saying that no test broke would be wrong where none can run.
fn refuse_if_nothing_runs(before: &Outcome, now: &Outcome) -> Result<()> {
    let has_tests = |outcome: &Outcome| outcome.is_unnamed || outcome.results.keys().any(|id| !id.is_scope());
    if has_tests(before) || has_tests(now) {
        return Ok(());
    }
    let command = now.commands.join(" && ");
    match now.results.values().find_map(Verdict::failure) {
        Some(failure) => bail!(failure.setup.clone().unwrap_or_else(|| {
            let why = one_line(&failure.message, 300);
            format!("`{command}` loads no test, with or without the changes ({why}); make it run, and try again")
        })),
        None => bail!("`{command}` reports no test; install what it needs, or set `test_command`\n{}", now.output),
    }
}
