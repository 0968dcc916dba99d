//! What the rest of the suite, the checks, chance and several targets mean for a fix.

use crate::project::*;

const COIN: &str = "test_coin.py::test_coin";
const FEE: &str = "test_pay.py::test_fee";

/// Adds a test that counts its runs in `n`, outside the shadow.
fn with_coin(passes_if: &str) -> Project {
    let project = Project::calc();
    let counter = project.base.path().join("runs").display().to_string();
    project.test(COIN, &format!("echo >>{counter}; n=$(wc -l <{counter}); [ $(({passes_if})) = 1 ]"))
}

fn with_fee() -> Project {
    Project::calc().file("pay.py", "FEE = 1 - 2\n").test(FEE, "grep + pay.py")
}

#[tokio::test]
async fn a_hidden_regression_is_no_fix() {
    let ended = Project::calc().fix(&[&[mend(), edit("calc.py", "n * 2", "n")], &[give_up()]]).await;
    assert_eq!((ended.ending(), &*ended.report.diff), (("gave_up", 2), ""));
    assert_holds(&ended.results[1], "broke: test_calc.py::test_double");
}

#[tokio::test]
async fn a_flaky_target_is_said_to_be_so_before_any_model_call() {
    assert_eq!(with_coin("n % 2 == 0").target(COIN).fix(&[&[give_up()]]).await.ending(), ("flaky", 0));
}

#[tokio::test]
async fn a_target_that_passes_now_and_then_is_not_fixed_by_trying() {
    for body in ["\"\"\"Adds.\"\"\"\n    return a - b", "return -b + a"] {
        let tries: Vec<_> = (0..6)
            .map(|n| [write("calc.py", &format!("{}\nTRY = {n}\n", CALC.replace("return a - b", body)))])
            .collect();
        let last = [give_up()];
        let replies: Vec<_> = tries.iter().chain([&last]).map(|calls| &calls[..]).collect();
        let ended = with_coin("n > 1 && (n % 6 == 0 || n % 6 == 5)").target(COIN).fix(&replies).await;
        assert_eq!((ended.ending().0, &*ended.report.diff), ("flaky", ""));
    }
}

#[tokio::test]
async fn a_comment_is_refused_without_a_run() {
    let ended = Project::calc().fix(&[&[edit("calc.py", "a - b", "a - b  # a + b")], &[give_up()]]).await;
    assert_holds(&ended.results[0], "only comments");
}

#[tokio::test]
async fn a_check_blocks_only_if_it_succeeded_before() {
    let project = Project::calc().setting("check", ["! grep -n 'b + a' calc.py", "exit 3"]);
    let ended = project.fix(&[&[edit("calc.py", "a - b", "b + a")], &[edit("calc.py", "b + a", "a + b")]]).await;
    ["succeeded before", "return b + a"].iter().for_each(|part| assert_holds(&ended.results[0], part));
    assert_eq!(ended.ending(), ("fixed", 2));
}

#[tokio::test]
async fn a_check_that_failed_before_may_not_complain_more() {
    let project = Project::calc().file("old.py", "# TODO\n").setting("check", ["! grep -n TODO *.py"]);
    let ended = project.fix(&[&[edit("calc.py", "a - b", "a + b  # TODO")], &[edit("calc.py", "  # TODO", "")]]).await;
    ["more to complain of", "calc.py:2"].iter().for_each(|part| assert_holds(&ended.results[0], part));
    assert_eq!(ended.ending(), ("fixed", 2));
}

#[tokio::test]
async fn a_check_that_cannot_be_started_is_a_warning() {
    let ended = Project::calc().setting("check", ["no-such-linter"]).fix(&[&[mend()]]).await;
    assert_holds(&ended.report.warnings[0], "`no-such-linter` cannot be started");
}

#[tokio::test]
async fn groups_are_fixed_one_on_top_of_another_each_with_its_own_cap() {
    let ended = with_fee().setting("max_iterations", 1).fix(&[&[mend()], &[edit("pay.py", "-", "+")]]).await;
    assert_eq!((ended.ending(), ended.report.tests.checked), (("fixed", 2), 1));
    assert_eq!(ended.report.tests.fixed, [ADD, FEE]);
}

#[tokio::test]
async fn a_verified_group_is_offered_when_another_is_not_fixed() {
    let ended =
        with_fee().fix(&[&[edit("calc.py", "a - b", "a * b")], &[give_up()], &[edit("pay.py", "-", "+")]]).await;
    let (tests, diff) = (&ended.report.tests, &ended.report.diff);
    assert_eq!(ended.ending(), ("gave_up", 3));
    assert_eq!([&tests.fixed, &tests.unfixed], [&[FEE], &[ADD]]);
    assert!(diff.contains("pay.py") && !diff.contains("calc.py"));
}

#[tokio::test]
async fn a_group_that_an_earlier_fix_mends_takes_no_turn() {
    let ended = Project::calc().test("test_more.py::test_more", "grep 'a + b' calc.py").fix(&[&[mend()]]).await;
    assert_eq!(ended.ending(), ("fixed", 1));
    assert_eq!(ended.report.tests.fixed, [ADD, "test_more.py::test_more"]);
}
