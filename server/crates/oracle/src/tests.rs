//! The rules, against a table in place of a test runner.

use std::sync::Arc;
use std::time::Duration;

use base::config::Seconds;
use base::{Content, Patch, RelPath};
use proptest::prelude::*;
use testbed::{Purpose, Reach, Request, Selection, Testbed, run_all};
use tokio::time::Instant;

use super::fake::Does::*;
use super::fake::{Does, Fake, Row, SOURCE};
use super::oracle::Before;
use super::*;

const MENDED: [Does; 2] = [Fail, Pass];
const FINE: [Does; 2] = [Pass, Pass];

fn patch(text: &str) -> Patch {
    let mut patch = Patch::default();
    patch.set(RelPath::new("code.py").unwrap(), Some(Content::new(SOURCE)), Some(Content::new(text)));
    patch
}

/// As the loop would make it, after the target has failed twice.
async fn oracle(fake: &Arc<Fake>, target: usize, is_surveyed: bool) -> Oracle {
    let selection = Selection::Suite { first: Vec::new(), skip: Default::default() };
    let request = Request { selection, budget: None, purpose: Purpose::Verdicts };
    let survey = fake.trial(&Fake::suite(), &Patch::default(), &request, Reach::Usual).await.unwrap();
    let alone = run_all(&**fake, &Fake::suite(), &Patch::default(), &[Fake::id(target)], None).await.unwrap();
    let failures = Vec::from_iter(base::shortfall(&alone, &Fake::id(target)));
    let before = Some(Before { failures, runs: 2, cost: fake.time_per_test, ..Before::default() });
    let rules = Rules { targets: vec![Fake::id(target)], before, ..Rules::default() };
    Oracle::new(Arc::new(Runs::new(fake.clone())), Fake::suite(), rules, is_surveyed.then_some(&survey)).await.unwrap()
}

async fn judge(fake: impl Into<Arc<Fake>>, target: usize) -> Result<Proof, String> {
    match oracle(&fake.into(), target, true).await.judge(&patch("x = 2\n"), &[], &[]).await.unwrap() {
        Ok(verified) => Ok(verified.proof().clone()),
        Err(objection) => Err(objection.summary),
    }
}

#[tokio::test(start_paused = true)]
async fn a_green_suite_is_run_once_and_whole_however_long_it_takes() {
    let rows = [MENDED].into_iter().chain([FINE; 99]);
    let fake = Arc::new(Fake { time_per_test: Duration::from_secs(20), ..Fake::new(rows) });
    let proof = judge(fake.clone(), 0).await.unwrap();
    assert_eq!((proof.checked.len(), proof.warnings().count()), (99, 0));
    assert_eq!(*fake.own_runs.lock().unwrap(), [true]);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_passes_only_when_it_runs_first_is_not_fixed() {
    assert!(judge(Fake::new([FINE, [Fail, FailAfter(0)]]), 1).await.unwrap_err().contains("still fails"));
}

#[tokio::test(start_paused = true)]
async fn whatever_did_not_fail_before_may_not_fail_now() {
    for before in [Pass, Skip, Vanish] {
        assert!(judge(Fake::new([MENDED, [before, Fail]]), 0).await.unwrap_err().contains("broke: test_it.py::test_1"));
    }
}

#[tokio::test(start_paused = true)]
async fn old_failures_and_flaky_tests_are_named() {
    let mut sentences = Vec::new();
    for seed in 0..20 {
        let fake = Fake::new([MENDED, [Fail, Fail], [FailSometimes(50); 2]]);
        fake.chance.lock().unwrap().seed(seed);
        sentences.push(judge(fake, 0).await.unwrap().sentence(1));
    }
    assert!(sentences.iter().all(|sentence| sentence.contains("Failing as before: test_it.py::test_1")));
    assert!(sentences.iter().any(|sentence| sentence.contains("1 flaky test ignored: test_it.py::test_2")));
}

#[tokio::test(start_paused = true)]
async fn a_test_beyond_the_budget_is_unchecked_and_not_broken_and_there_is_a_warning() {
    let mut fake = Fake { time_per_test: Duration::from_secs(1), ..Fake::new([MENDED].into_iter().chain([FINE; 9])) };
    fake.settings.regression_budget = Some(Seconds(3.0));
    let proof = judge(fake, 0).await.unwrap();
    assert_eq!((proof.checked.len(), proof.unchecked.len()), (2, 7));
    assert!(proof.warnings().any(|warning| warning.contains("regression_budget")));
}

#[tokio::test(start_paused = true)]
async fn a_comment_is_no_fix_even_if_the_target_would_pass() {
    let fake = Arc::new(Fake::new([MENDED]));
    let judgement = oracle(&fake, 0, true).await.judge(&patch("x = 1  # one\n"), &[], &[]).await.unwrap();
    assert!(matches!(judgement, Err(objection) if objection.summary.contains("only comments")));
}

#[tokio::test(start_paused = true)]
async fn a_patch_with_which_the_target_passes_only_sometimes_is_refused() {
    assert!(judge(Fake::new([[Fail, FailSometimes(60)]]), 0).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_target_that_is_too_slow_to_repeat_brings_a_warning() {
    let proof = judge(Fake { time_per_test: Duration::from_secs(200), ..Fake::new([MENDED]) }, 0).await.unwrap();
    assert!(proof.warnings().any(|warning| warning.contains("before luck was ruled out")));
}

#[tokio::test(start_paused = true)]
async fn the_time_in_which_a_model_thinks_shows_a_flaky_target_and_spares_runs_later() {
    let mut flaky = oracle(&Arc::new(Fake::new([[FailSometimes(60); 2]])), 0, true).await;
    flaky.work_in_background();
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(flaky.take_flaky(), [Fake::id(0)]);

    let mut waits = Vec::new();
    for thinking in [0, 60] {
        let mut steady =
            oracle(&Arc::new(Fake { time_per_test: Duration::from_secs(1), ..Fake::new([MENDED]) }), 0, true).await;
        steady.work_in_background();
        tokio::time::sleep(Duration::from_secs(thinking)).await;
        let started = Instant::now();
        assert!(steady.judge(&patch("x = 2\n"), &[], &[]).await.unwrap().is_ok());
        waits.push(started.elapsed());
    }
    assert!(waits[1] * 2 <= waits[0], "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn trying_again_and_again_does_not_fix_a_flaky_target() {
    let mut fixed = 0;
    for seed in 0..1000 {
        let fake = Fake::new([[FailSometimes(50 + (seed % 31) as u8); 2]]);
        fake.chance.lock().unwrap().seed(seed);
        let mut oracle = oracle(&Arc::new(fake), 0, true).await;
        for attempt in 2..27 {
            let judgement = oracle.judge(&patch(&format!("x = {attempt}\n")), &[], &[]).await.unwrap();
            if judgement.is_ok() {
                fixed += 1;
                break;
            }
        }
    }
    // These targets are taken to have failed twice, which a real run sees in fewer than half of all cases.
    assert!(fixed <= 20, "{fixed} of 1000");
}

/// A suite, a patch, and what the loop knows when it asks.
#[derive(Clone, Debug)]
struct Drawn {
    rows: Vec<Row>,
    target: usize,
    step_fails: [bool; 2],
    is_surveyed: bool,
    seed: u64,
}

fn steady() -> impl Strategy<Value = Does> + Clone {
    let order = (0..8usize, any::<bool>()).prop_map(|(row, fails)| if fails { FailAfter(row) } else { PassAfter(row) });
    prop_oneof![8 => Just(Pass), 2 => Just(Fail), 1 => Just(Skip), 1 => Just(Vanish), 1 => Just(Crash), 3 => order]
}

fn drawn() -> impl Strategy<Value = Drawn> {
    let does = prop_oneof![
        12 => steady().prop_map(|does| [does; 2]),
        2 => [steady(), steady()],
        1 => (5..95u8).prop_map(|percent| [FailSometimes(percent); 2]),
    ];
    let row = (does, prop::bool::weighted(0.2)).prop_map(|(does, has_changing_id)| Row { does, has_changing_id });
    let target = (any::<prop::sample::Index>(), prop_oneof![3 => Just(Pass), 1 => steady()], prop::bool::weighted(0.1));
    let step = || prop::bool::weighted(0.1);
    (prop::collection::vec(row, 1..8), target, [step(), step()], any::<bool>(), any::<u64>()).prop_map(
        |(mut rows, (index, does, crashes), step_fails, is_surveyed, seed)| {
            let target = index.index(rows.len());
            rows[target].does = [if crashes { Crash } else { Fail }, does];
            // Behind a crash the user's own run never gets to the tests that a target might build on.
            if matches!(does, PassAfter(_)) && rows.iter().any(|row| row.does.contains(&Crash)) {
                rows[target].does[1] = Pass;
            }
            Drawn { rows, target, step_fails, is_surveyed, seed }
        },
    )
}

impl Drawn {
    /// What the user's own run shows for each row: `Pass`, `Fail`, `Skip` or `Vanish`. After a crash they run the rest.
    fn seen(&self, side: usize) -> Vec<Does> {
        let mut ran = Vec::new();
        let see = |(index, row): (usize, &Row)| {
            let seen = match row.does[side] {
                FailAfter(other) if ran.contains(&other) => Fail,
                PassAfter(other) if !ran.contains(&other) => Fail,
                FailAfter(_) | PassAfter(_) | FailSometimes(_) => Pass,
                Crash => Fail,
                plain => plain,
            };
            match row.does[side] {
                Crash => ran.clear(),
                Vanish => {}
                _ => ran.push(index),
            }
            seen
        };
        self.rows.iter().enumerate().map(see).collect()
    }

    fn is_right(&self) -> bool {
        let (before, after) = (self.seen(0), self.seen(1));
        let is_worse = |(before, after): (&Does, &Does)| before != after && (*before == Pass || *after == Fail);
        after[self.target] == Pass && !before.iter().zip(&after).any(is_worse) && self.step_fails != [false, true]
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(5000))]

    #[test]
    fn the_verdict_is_that_of_the_users_own_run(drawn in drawn()) {
        let fake = Fake { rows: drawn.rows.clone(), step_fails: drawn.step_fails, ..Fake::new([]) };
        fake.chance.lock().unwrap().seed(drawn.seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let judgement = runtime.block_on(async {
            oracle(&Arc::new(fake), drawn.target, drawn.is_surveyed).await.judge(&patch("x = 2\n"), &[], &[]).await
        });
        match judgement.unwrap() {
            Ok(_) => prop_assert!(drawn.is_right(), "a false `fixed`"),
            Err(it) => prop_assert!(!drawn.is_right(), "{}", it.summary),
        }
    }
}
