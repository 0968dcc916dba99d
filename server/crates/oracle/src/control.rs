//! The control: runs tests that do not pass in the unpatched shadow in the user's own folder, to see whether the shadow
//! is to blame. It never sees a patch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use base::display::{list, one_line, pattern};
use base::{Failure, RunReport, TestId, Verdict};
use regex::{Regex, regex};
use testbed::{Reach, Suite, Testbed, request_for, run_all, run_through};
use tokio::sync::Mutex;

/// How often a test must have gone each way in each place, so that chance is not taken for a difference.
const REPEATS: usize = 2;

static DENIED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)permission ?denied|read-?only ?file ?system|EACCES|EROFS|AccessDenied"));

pub struct Control {
    testbed: Arc<dyn Testbed>,
    for_user: Mutex<BTreeMap<TestId, Option<Verdict>>>,
    /// The tests that have been compared, each with its difference if it has one.
    compared: Mutex<BTreeMap<TestId, Option<Difference>>>,
}

/// A test that the shadow keeps from passing, or from failing as it does for the user.
#[derive(Clone, Debug)]
pub struct Difference {
    pub test: TestId,
    pub passes_for_user: bool,
    cause: Cause,
    /// What it says in the shadow.
    symptom: String,
}

#[derive(Clone, Debug, PartialEq)]
enum Cause {
    Denied(PathBuf),
    /// Its failure does not say what it writes to.
    Sandbox,
    /// It reads a credential store. This is all that its failure says.
    Secrets(String),
    Unknown,
}

#[derive(Default)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// These went both ways in one place.
    pub unsteady: Vec<TestId>,
    /// These fail on the same code in the user's folder too.
    pub failing_for_user: Vec<TestId>,
}

impl Control {
    pub(super) fn new(testbed: Arc<dyn Testbed>) -> Self {
        Self { testbed, for_user: Mutex::default(), compared: Mutex::default() }
    }

    pub(super) async fn forget(&self) {
        self.compared.lock().await.clear();
    }

    /// How tests do for the user. One that the control could not run has no verdict.
    pub async fn verdicts(&self, suite: &Suite, tests: &[TestId]) -> BTreeMap<TestId, Verdict> {
        let mut known = self.for_user.lock().await;
        let new: Vec<_> = tests.iter().filter(|id| !known.contains_key(id)).cloned().collect();
        let report = self.run(suite, &new).await;
        known.extend(new.into_iter().map(|id| (id.clone(), verdict_on(&id, &report))));
        tests.iter().filter_map(|id| Some((id.clone(), known.get(id)?.clone()?))).collect()
    }

    /// Takes tests with their verdicts in the unpatched shadow.
    pub async fn compare(&self, suite: &Suite, mut seen: Vec<(TestId, Verdict)>) -> Result<Comparison> {
        seen.retain(|(_, it)| it.failure().is_some() || (!it.passed() && suite.framework.skips_at_run_time()));
        let mut compared = self.compared.lock().await;
        let new: BTreeMap<_, _> = seen.iter().filter(|(id, _)| !compared.contains_key(id)).cloned().collect();
        compared.extend(new.keys().map(|id| (id.clone(), None)));
        let found = self.find_differences(suite, new).await?;
        compared.extend(found.differences.into_iter().map(|found| (found.test.clone(), Some(found))));
        Ok(Comparison { differences: seen.iter().filter_map(|(id, _)| compared.get(id)?.clone()).collect(), ..found })
    }

    async fn find_differences(&self, suite: &Suite, seen: BTreeMap<TestId, Verdict>) -> Result<Comparison> {
        let (testbed, saved) = (&*self.testbed, &self.testbed.to_saved());
        let ids = |tests: &BTreeMap<TestId, Verdict>| Vec::from_iter(tests.keys().cloned());
        let for_user = self.verdicts(suite, &ids(&seen)).await;
        let (mut passing, failing): (BTreeMap<_, _>, BTreeMap<_, _>) =
            seen.into_iter().partition(|(id, _)| for_user.get(id).is_some_and(Verdict::passed));
        let fails_there = for_user.iter().filter(|(_, verdict)| verdict.failure().is_some() && saved.is_empty());
        let failing_for_user = fails_there.map(|(id, _)| id.clone()).collect();
        let mut comparison = Comparison { failing_for_user, ..Comparison::default() };
        // The runs of one place follow each other, or a test that fails every other time would seem to be steady.
        for repeat in 0..2 * REPEATS {
            if passing.is_empty() {
                break;
            }
            let is_here = repeat < REPEATS;
            let report = match is_here {
                true => run_all(testbed, suite, saved, &ids(&passing), None).await?,
                false => self.run(suite, &ids(&passing)).await,
            };
            let gone = passing.extract_if(.., |id, _| (verdict_on(id, &report) == Some(Verdict::Passed)) == is_here);
            // The control has only the saved code, so an unsaved change may be all that differs.
            comparison.unsteady.extend(gone.map(|(id, _)| id).filter(|_| saved.is_empty() || repeat > 0));
        }

        // What fails for the user too may not get as far as that failure here.
        let denied = |verdict: &Verdict| self.denied_path(verdict.failure()?);
        let fails_otherwise = |id: &TestId, here: &Verdict| match (here.failure(), for_user.get(id)) {
            (Some(here), Some(Verdict::Failed(there))) => !here.is_like(there),
            (Some(here), _) => DENIED.is_match(&here.message),
            (None, _) => false,
        };
        let is_denied =
            |it: &Verdict| it.failure().is_some_and(|it| DENIED.is_match(&it.message)) && denied(it).is_some();
        let mut suspects = passing;
        suspects.extend(failing.into_iter().filter(|(id, here)| fails_otherwise(id, here) || is_denied(here)));

        let unexplained = Vec::from_iter(suspects.iter().filter(|it| denied(it.1).is_none()).map(|it| it.0.clone()));
        let (mut confined, mut unconfined, mut with_secrets) = Default::default();
        if !unexplained.is_empty() && testbed.settings().sandbox {
            confined = run_all(testbed, suite, saved, &unexplained, None).await?;
            let request = request_for(suite, &unexplained, None);
            unconfined = testbed.trial(suite, saved, &request, Reach::Anywhere).await.unwrap_or_default();
            if testbed.hides_secrets() {
                with_secrets = testbed.trial(suite, saved, &request, Reach::WithSecrets).await.unwrap_or_default();
            }
        }
        for (test, verdict) in suspects {
            let is_as_for_user = |report: &RunReport| match (verdict_on(&test, report), for_user.get(&test)) {
                (Some(Verdict::Failed(here)), Some(Verdict::Failed(there))) => here.is_like(there),
                (here, there) => here.is_some() && here.as_ref() == there,
            };
            let passes_for_user = for_user.get(&test).is_some_and(Verdict::passed);
            let cause = match denied(&verdict) {
                Some(path) => Cause::Denied(path),
                None if is_as_for_user(&with_secrets) && !is_as_for_user(&confined) => Cause::Secrets(
                    verdict.failure().map(|it| format!("{}\n{}", it.message, it.detail)).unwrap_or_default(),
                ),
                None if is_as_for_user(&unconfined) && !is_as_for_user(&confined) => Cause::Sandbox,
                None if passes_for_user => Cause::Unknown,
                None => continue,
            };
            comparison.differences.push(Difference::new(test, passes_for_user, cause, &verdict));
        }
        Ok(comparison)
    }

    /// A control that cannot start shows nothing.
    async fn run(&self, suite: &Suite, tests: &[TestId]) -> RunReport {
        match tests.is_empty() {
            true => RunReport::default(),
            false => {
                run_through(&*self.testbed, suite, None, request_for(suite, tests, None)).await.unwrap_or_default()
            }
        }
    }

    /// Says so if a command's output shows that the sandbox was in its way.
    pub(super) fn denial_in(&self, output: &str) -> Option<String> {
        let path = self.denied_path(&Failure::new("", output))?;
        Some(format!("The sandbox denied writing to {}; `writable` in your config.toml allows that.", path.display()))
    }

    /// A path that a failure complains of, which the user can write to and the sandbox forbids.
    fn denied_path(&self, failure: &Failure) -> Option<PathBuf> {
        let path_pattern = regex!(r#"'(/[^']+)'|"(/[^"]+)"|(?:^|[\s(=])(/[^\s:,'"()]+)"#);
        let lines = failure.message.lines().chain(failure.detail.lines()).filter(|line| DENIED.is_match(line));
        let paths = lines
            .flat_map(|line| path_pattern.captures_iter(line))
            .filter_map(|found| found.iter().skip(1).flatten().next());
        // A program that complains starts the line with its own path.
        paths.map(|path| Path::new(path.as_str())).filter(|path| self.testbed.forbids(path)).last().map(Path::to_owned)
    }
}

/// A file that could not be loaded in one place counts as passing in the other if it loads there.
fn verdict_on(id: &TestId, report: &RunReport) -> Option<Verdict> {
    let is_loaded = |other: &TestId| !other.is_scope() && id.covers(other);
    let is_unloaded = report.failures().any(|(other, _)| other.is_scope() && (id.covers(other) || other.covers(id)));
    if id.is_scope() && !is_unloaded && !report.results.contains_key(id) && report.results.keys().any(is_loaded) {
        return Some(Verdict::Passed);
    }
    report.answers_for(id).then(|| report.outcome(id))
}

impl Difference {
    fn new(test: TestId, passes_for_user: bool, cause: Cause, verdict: &Verdict) -> Self {
        let symptom = match verdict {
            Verdict::Skipped(reason) => format!("skipped: {reason}"),
            other => other.failure().map(|failure| failure.message.clone()).unwrap_or_default(),
        };
        Self { test, passes_for_user, cause, symptom: one_line(&symptom, 200) }
    }

    pub fn denied_path(&self) -> Option<&Path> {
        if let Cause::Denied(path) = &self.cause { Some(path) } else { None }
    }

    /// If the test needs one of these hidden stores, the one that its failure names, or else the first.
    pub fn likeliest_store(&self, hidden: Vec<PathBuf>) -> Option<PathBuf> {
        let Cause::Secrets(said) = &self.cause else { return None };
        let mentions = |store: &PathBuf| {
            let names = store.iter().rev().take(2).filter_map(|name| name.to_str());
            names.filter(|name| said.to_lowercase().contains(name.trim_start_matches('.'))).count()
        };
        hidden.into_iter().rev().max_by_key(mentions)
    }

    /// What differs, and the remedy.
    pub fn explanation(&self) -> String {
        let Self { test, symptom, .. } = self;
        let lead = match self.passes_for_user {
            true => format!("{test} passes in your own folder, but not in testmend's copy"),
            false => format!("{test} cannot be judged in testmend's copy"),
        };
        match &self.cause {
            Cause::Denied(path) => format!(
                "{lead}: the sandbox denies writing to {}. Add that path or its folder to `writable` in your config.toml; \
                 if it is in the project, have the test reach it by a relative path.",
                path.display()
            ),
            Cause::Sandbox => format!(
                "{lead}: the sandbox stops something that it does ({symptom}). Add what it writes to `writable` in your \
                 config.toml, or set `sandbox = false`."
            ),
            Cause::Secrets(_) => format!(
                "{lead}: it reads credentials in your home folder, which are hidden there ({symptom}). Allow that with \
                 the rule `secrets:PATH`; the model's code can then read them too."
            ),
            Cause::Unknown => format!(
                "{lead} ({symptom}). The copy lies at another path, and links to your packages and large data; look for \
                 where the test depends on that."
            ),
        }
    }

    /// The warning on a result that says nothing about these tests.
    pub fn not_checked(differences: &[Self]) -> Option<String> {
        let first = differences.first()?;
        Some(format!("Not checked: {}. {}", list(differences.iter().map(|it| &it.test), 10), first.explanation()))
    }
}
