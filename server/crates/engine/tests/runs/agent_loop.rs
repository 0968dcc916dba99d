//! The tools and the guards.

use std::time::Duration;

use serde_json::json;

use crate::project::*;

#[tokio::test]
async fn every_call_gets_one_result_and_an_error_does_not_end_the_run() {
    let (calls, told): (Vec<_>, Vec<_>) = [
        (call("read", json!({"path": "calc.py", "start_line": 2, "end_line": 2})), "2\t    return a - b"),
        (read("calc.py:2"), "1\tdef add(a, b):"),
        (call("Read", json!({"path": "."})), "calc.py, test_calc.py"),
        (read("calk.py"), "did you mean calc.py?"),
        (call("read", json!({"path": "calc.py", "start_line": 99})), "has 6 lines"),
        (read(".git/config"), "no tool can use"),
        (read("a\0b"), "NUL"),
        (call("read", json!({"file": "calc.py"})), "missing field `path`"),
        (call("read", json!({"path": "calc.py", "start_line": -1})), "invalid arguments"),
        (call("search", json!({"pattern": r"def \w+e\("})), "calc.py:5: def double(n):"),
        (call("search", json!({"glob": "test_*.py"})), "test_calc.py"),
        (call("search", json!({"pattern": "("})), "not a valid regex"),
        (call("search", json!({})), "give a `pattern`"),
        (call("fly", json!({})), "there is no tool `fly`"),
        (edit("calc.py", "return a -- b", "x"), "The closest lines are"),
        (edit("calc.py", "", "x"), "`old` is empty"),
        (edit("calc.py", "a - b", "a - b"), "nothing changed"),
        (write(".", ""), "is a folder"),
        (write("calc.py/x.py", ""), "inside another file"),
        (write(&"x".repeat(300), ""), "too long"),
        (call("test", json!({"target": "test_double"})), "1 passed, 0 failed"),
        (call("test", json!({"target": "nothing.py::test"})), "there is no test"),
        (call("finish", json!({"outcome": "maybe", "summary": ""})), "invalid arguments"),
    ]
    .into_iter()
    .unzip();
    let ended = Project::calc().commit().fix(&[&calls, &[mend()]]).await;
    assert_eq!((ended.ending(), ended.results.len()), (("fixed", 2), told.len() + 1));
    ended.results.iter().zip(told).for_each(|(result, told)| assert_holds(result, told));
}

#[tokio::test]
async fn editing_and_reverting_is_stuck_within_three_rounds() {
    let (there, back) = ([edit("calc.py", "a - b", "a * b")], [edit("calc.py", "a * b", "a - b")]);
    assert_eq!(Project::calc().fix(&[&there[..], &back].repeat(9)).await.ending(), ("stuck", 5));
}

#[tokio::test]
async fn looking_again_after_a_change_is_no_repeat() {
    let (look, change) = ([read("calc.py")], [read("calc.py"), edit("calc.py", "a - b", "a * b")]);
    assert_eq!(Project::calc().fix(&[&look, &change, &look, &look, &look]).await.ending(), ("stuck", 5));
}

#[tokio::test]
async fn a_fix_on_the_last_step_counts() {
    let project = Project::calc().setting("max_iterations", 2).setting("token_budget", 200);
    let ended = project.fix(&[&[read("calc.py")], &[mend()]]).await;
    let usage = &ended.report.usage;
    assert_eq!(ended.ending(), ("fixed", 2));
    assert_eq!((usage.requests, usage.input_tokens, usage.output_tokens, usage.total_tokens), (2, 200, 40, 240));
}

#[tokio::test]
async fn with_one_tool_per_turn_only_the_first_call_runs() {
    let ended =
        Project::calc().setting("one_tool_per_turn", true).fix(&[&[read("calc.py"), mend()], &[give_up()]]).await;
    assert_eq!(ended.ending(), ("gave_up", 2));
    assert_holds(&ended.results[1], "not run");
}

#[tokio::test]
async fn a_claim_gets_the_failure_back_and_the_third_ends_the_run() {
    let claim = call("finish", json!({"outcome": "fixed", "summary": "Done."}));
    let ended = Project::calc().fix(&[&[say("All green.")], &[claim], &[say("Really.")]]).await;
    assert_eq!((ended.ending(), &*ended.report.diff), (("gave_up", 3), ""));
    assert_holds(&ended.results[0], "test_add is wrong");
}

#[tokio::test]
async fn a_cassette_that_runs_out_says_so() {
    let ended = Project::calc().fix(&[&[read("calc.py")]]).await;
    assert_eq!(ended.ending(), ("error", 1));
    assert_holds(&ended.report.summary, "ran out after 1 response");
}

#[tokio::test]
async fn the_time_budget_ends_a_run_in_the_middle_of_a_turn() {
    let ended = Project::calc().allow(&["bash"]).setting("time_budget", 3).fix(&[&[bash("sleep 100"), mend()]]).await;
    assert_eq!((ended.ending().0, &*ended.report.diff), ("budget_spent", ""));
}

#[tokio::test]
async fn cancelling_the_second_of_three_calls_leaves_each_with_one_result() {
    let project = Project::calc().allow(&["bash", "external_directory"]);
    let started = project.base.path().join("started");
    let calls = [read("calc.py"), bash(&format!("touch {}; sleep 600", started.display())), mend()];
    let cancel = async {
        while !started.exists() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        project.cancel.cancel();
    };
    let replies = [&calls[..]];
    let (ended, ()) = tokio::join!(project.fix(&replies), cancel);
    assert_eq!((ended.ending(), ended.results.len()), (("cancelled", 1), 3));
    ended.results.iter().zip(["def add", "interrupted", "not run"]).for_each(|(got, told)| assert_holds(got, told));
}
