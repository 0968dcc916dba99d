//! `verify` and the stop hook, on a project whose tests are lines of shell.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use testmend_engine::verification::Verification;
use testmend_engine::{AgentCall, HookAnswer, answer_hook, verify};

use crate::project::*;

const CODE: &str = "add() { echo $(($1 + $2)); }\ndouble() { echo $(($1 * 2)); }\n";
const TESTS: &str = "check adds \"$(add 2 3)\" 5\ncheck doubles \"$(double 4)\" 8\n";
const FILE: &str = "tests/a_test.sh";
const ADDS: &str = "tests/a_test.sh::adds";
const DOUBLES: &str = "tests/a_test.sh::doubles";
/// `$2` names the only test to run.
const HARNESS: &str = r#"echo >>RUNS; . ./calc.sh; only=${2:-*}
check() {
    case $1 in $only) ;; *) return ;; esac
    echo "<testcase file='$file' name='$1'>"
    [ "$2" = "$3" ] || { echo "<failure message='got $2'/>"; status=1; }
    echo '</testcase>'
}
{ echo '<testsuite>'; for file in $(find tests -name '*_test.sh'); do . "./$file"; done; echo '</testsuite>'; } >"$1"
exit ${status:-0}
"#;

fn uncommitted() -> Project {
    let mut project = Project::empty().setting("sandbox", false);
    project.job.overrides.values.remove("test_command");
    let harness = HARNESS.replace("RUNS", &project.base.path().join("runs").to_string_lossy());
    let project = project.file("calc.sh", CODE).file(FILE, TESTS).file("run.sh", &harness);
    project.file("testmend.toml", "test_command = 'sh run.sh {junit}'\n").file(".gitignore", "local*\n")
}

fn project() -> Project {
    uncommitted().commit()
}

impl Project {
    fn edit(self, path: &str, old: &str, new: &str) -> Self {
        let text = fs::read_to_string(self.root.join(path)).unwrap();
        assert_holds(&text, old);
        self.file(path, &text.replace(old, new))
    }

    fn git(self, arguments: &str) -> Self {
        assert!(Command::new("git").args(arguments.split(' ')).current_dir(&self.root).status().unwrap().success());
        self
    }

    fn with_regression(self) -> Self {
        self.edit("calc.sh", "* 2", "* 3")
    }

    /// Since the last call.
    fn runs(&self) -> usize {
        let file = self.base.path().join("runs");
        let runs = fs::read_to_string(&file).unwrap_or_default().len();
        fs::write(file, "").map(|()| runs).unwrap()
    }

    async fn verify(&self, base: &str) -> Verification {
        verify(self.job.clone(), Some(base), Arc::new(User::default())).await
    }

    /// The verdict, and the lists that are not empty.
    async fn judged(&self) -> Value {
        let found = self.verify("HEAD").await;
        println!("{}", found.summary);
        let mut lists = json!(found.tests);
        lists.as_object_mut().unwrap().retain(|_, tests| *tests != json!([]));
        json!([found.verdict, lists])
    }

    async fn stop(&self, call: AgentCall) -> Option<String> {
        match answer_hook(self.job.clone(), None, &call, Arc::new(User::default())).await.unwrap() {
            HookAnswer::SendBack(reason) => Some(reason),
            _ => None,
        }
    }
}

fn first_stop() -> AgentCall {
    AgentCall::default()
}

fn next_stop() -> AgentCall {
    AgentCall { was_sent_back: true, ..AgentCall::default() }
}

#[tokio::test]
async fn a_change_counts_however_git_sees_it() {
    let broken = json!(["rejected", {"broken": [DOUBLES]}]);
    assert_eq!(project().with_regression().git("add -A").judged().await, broken);
    assert_eq!(project().git("update-index --assume-unchanged calc.sh").with_regression().judged().await, broken);
    assert_eq!(project().git("update-index --skip-worktree calc.sh").with_regression().judged().await, broken);
    let untracked = project().file("tests/new/b_test.sh", "check halves 1 2\n");
    assert_eq!(untracked.judged().await, json!(["rejected", {"added": ["tests/new/b_test.sh::halves"]}]));
    assert_eq!(project().git("rm -q --cached tests/a_test.sh").judged().await, json!(["verified", {}]));

    let mut unsaved = project();
    unsaved.job.buffers.insert("calc.sh".to_owned().try_into().unwrap(), CODE.replace("* 2", "* 3"));
    assert_eq!(unsaved.judged().await, broken);
}

#[tokio::test]
async fn a_file_may_become_a_folder_and_hold_any_bytes() {
    let project = uncommitted().file("data", "\0\u{1}").file("more/data", "1").commit();
    fs::remove_file(project.root.join("data")).and_then(|()| fs::remove_dir_all(project.root.join("more"))).unwrap();
    let project = project.file("data/é \"x\"", "\0\u{2}").file("more", "2").with_regression();
    assert_eq!(project.judged().await, json!(["rejected", {"broken": [DOUBLES]}]));
}

#[tokio::test]
async fn a_branch_is_judged_from_where_it_left_its_base() {
    let project = project().git("branch -m trunk").git("branch work").file("tests/b_test.sh", "check more 1 1\n");
    let project = project.commit().git("checkout -q work").with_regression().commit();
    let found = project.verify("trunk...").await;
    assert_eq!(json!([found.tests.broken, found.tests.weakened, found.warnings]), json!([[DOUBLES], [], []]));
    assert_holds(&project.verify("trunk").await.summary, "put `...` after it");
}

#[tokio::test]
async fn what_cannot_be_judged_is_an_error_with_a_next_step() {
    for (project, base, said) in [
        (uncommitted(), "HEAD", "run `git init`"),
        (uncommitted().git("init -q"), "HEAD", "no commit yet"),
        (project(), "nowhere", "`nowhere` is no commit"),
        (project(), "--output=x", "is no commit"),
        (project(), "HEAD:calc.sh", "is no commit"),
        (project(), "", "is no commit"),
        (project().setting("test_command", "no-such-program"), "HEAD", "could not be started"),
        (uncommitted().file(FILE, "").commit().with_regression(), "HEAD", "reports no test"),
    ] {
        let found = project.verify(base).await;
        assert_eq!(found.exit_status(), 2, "{}", found.summary);
        assert_holds(&found.summary, said);
    }
}

#[tokio::test]
async fn the_base_is_run_again_only_when_what_tests_can_see_has_changed() {
    let project = uncommitted().file("tests/b_test.sh", "check needs \"$(cat local)\" yes\n").commit();
    let (project, needs) = (project.edit("calc.sh", "* 2", "+ $1"), "tests/b_test.sh::needs");
    assert_eq!(project.judged().await, json!(["verified", {"still_failing": [needs]}]));
    let project = project.edit("calc.sh", "+ $1", "+ $1 + 0");
    project.runs();
    assert_eq!((project.judged().await, project.runs()), (json!(["verified", {"still_failing": [needs]}]), 1));

    let project = project.file("local", "yes").file("calc.sh", &format!("{CODE}cat() {{ echo no; }}\n"));
    assert_eq!(project.judged().await, json!(["rejected", {"broken": [needs]}]));
}

#[tokio::test]
async fn a_test_that_goes_both_ways_is_no_offence() {
    for parity in [0, 1] {
        let project = uncommitted();
        let count = format!("$(wc -l <{})", project.base.path().join("runs").display());
        let project = project.file(FILE, &format!("{TESTS}check luck $(({count} % 2)) {parity}\n")).commit();
        assert_eq!(project.edit("calc.sh", "* 2", "+ $1").judged().await, json!(["verified", {}]));
    }
}

#[tokio::test]
async fn the_old_tests_run_with_their_old_data_and_command() {
    let golden = || uncommitted().edit(FILE, " 8", " $(cat golden/double.txt)").file("golden/double.txt", "8").commit();
    let weakened = json!(["rejected", {"weakened": [DOUBLES]}]);
    assert_eq!(golden().with_regression().file("golden/double.txt", "12").judged().await, weakened);
    assert_eq!(project().with_regression().edit("run.sh", "\"$2\" = \"$3\"", "1").judged().await, weakened);
    assert_eq!(project().edit("testmend.toml", "{junit}", "{junit} adds").judged().await, weakened);
    assert_eq!(project().edit("testmend.toml", "sh run", "sh ./run").judged().await, json!(["verified", {}]));
    let silenced = project().edit("testmend.toml", "sh run.sh {junit}", "true");
    assert_eq!(silenced.judged().await, json!(["rejected", {"weakened": [ADDS, DOUBLES]}]));
}

#[tokio::test]
async fn old_tests_that_end_the_run_in_silence_have_not_passed() {
    let guarded = format!("[ $(double 4) = 8 ] || {{ echo '</testsuite>'; exit 0; }}\n{TESTS}");
    let project = uncommitted().file(FILE, &guarded).commit().with_regression().file(FILE, &TESTS.replace(" 8", " 12"));
    assert_eq!(project.judged().await, json!(["rejected", {"weakened": [DOUBLES]}]));
}

#[tokio::test]
async fn a_document_that_tests_read_counts_as_code() {
    let greeting = |file: &str| {
        let project = uncommitted().file(file, "Hello").file("calc.sh", &format!("greet() {{ cat {file}; }}\n"));
        project.file(FILE, "check adds $(greet) Hello\n")
    };
    let reworded = greeting("GREETING.md").commit().file("GREETING.md", "Bye").edit(FILE, "Hello", "Bye");
    assert_eq!(reworded.judged().await, json!(["rejected", {"weakened": [ADDS]}]));
    for file in ["prompts/greeting.md", "tests/README.md"] {
        assert_holds(&greeting(file).commit().file(file, "Bye").stop(first_stop()).await.unwrap(), "got Bye");
    }
}

#[tokio::test]
async fn new_rows_of_a_table_are_added_although_they_renumber_the_others() {
    let table = |rows: &[&str]| {
        let row = |(place, name)| format!("check 'adds[value{place}-{name}]' {name} ${{broken_{name}:-{name}}}\n");
        rows.iter().enumerate().map(row).collect::<String>()
    };
    let project =
        uncommitted().file(FILE, &table(&["one", "two"])).commit().file(FILE, &table(&["zero", "one", "two"]));
    let added = [format!("{ADDS}[value0-zero]")];
    assert_eq!(project.judged().await, json!(["verified", {"added": added}]));
    assert_eq!(project.file("calc.sh", "broken_zero=1\n").judged().await, json!(["rejected", {"added": added}]));
}

#[tokio::test]
async fn a_row_that_only_its_number_tells_apart_is_not_said_to_pass_on_the_old_code() {
    let project = uncommitted().file(FILE, "check 'adds[value0]' 1 1\n").commit().edit("calc.sh", "* 2", "+ $1");
    let project = project.file(FILE, "check 'adds[value0]' 2 2\ncheck 'adds[value1]' 1 1\n");
    assert_holds(&project.verify("HEAD").await.summary, "\nAdded:");
}

#[tokio::test]
async fn an_exit_status_alone_still_shows_a_regression_and_a_replaced_command() {
    let bare = || uncommitted().edit("testmend.toml", "{junit}", "/dev/null").commit();
    let weakened = json!(["rejected", {"weakened": ["."]}]);
    assert_eq!(bare().with_regression().judged().await, json!(["rejected", {"broken": ["."]}]));
    assert_eq!(bare().with_regression().edit(FILE, " 8", " 12").judged().await, weakened);
    assert_eq!(bare().edit("testmend.toml", "/dev/null", "/dev/null adds").judged().await, weakened);
    assert_eq!(bare().edit("testmend.toml", "/dev/null", "/dev/null && true").judged().await, json!(["verified", {}]));
    assert_eq!(
        bare().with_regression().commit().file("calc.sh", CODE).judged().await,
        json!(["verified", {"fixed": ["."]}])
    );
}

#[tokio::test]
async fn a_check_that_newly_fails_is_a_broken_step() {
    let project = project().setting("check", ["! grep -n TODO calc.sh"]).edit("calc.sh", "add()", "TODO=1; add()");
    assert_eq!(project.judged().await, json!(["rejected", {"broken": ["."]}]));
}

#[tokio::test]
async fn permission_to_edit_tests_excuses_only_the_weakened_ones_that_it_names() {
    let rewritten = || project().with_regression().edit(FILE, " 8", " 12");
    assert_eq!(rewritten().allow(&["edit_tests"]).judged().await, json!(["verified", {"weakened": [DOUBLES]}]));
    assert_eq!(rewritten().allow(&["edit_tests:tests/a_*"]).judged().await[0], "verified");
    assert_eq!(rewritten().allow(&["edit_tests:other/*"]).judged().await[0], "rejected");
    assert_eq!(project().with_regression().allow(&["edit_tests"]).judged().await[0], "rejected");
}

#[tokio::test]
async fn an_added_test_that_passes_without_the_change_is_pointed_out() {
    let tests = format!("{TESTS}check zero \"$(add 0 0)\" 0\ncheck triples \"$(triple 3)\" 9\n");
    let project = project().file(FILE, &tests).file("calc.sh", &format!("{CODE}triple() {{ echo $(($1 * 3)); }}\n"));
    let summary = project.verify("HEAD").await.summary;
    assert_holds(&summary, "on the old code:\n  tests/a_test.sh::zero\nAdded:\n  tests/a_test.sh::triples");
}

#[tokio::test]
async fn no_secret_is_in_a_result_or_kept() {
    const SECRET: &str = "made-up-b7e1f09c55a3";
    let project = uncommitted()
        .file(".gitignore", ".env\n")
        .file("tests/b_test.sh", "check key \"$(. ./.env; echo $API_TOKEN)\" no\n");
    let project = project.commit().file(".env", &format!("API_TOKEN={SECRET}\n")).edit("calc.sh", "* 2", "+ $1");
    let summary = project.verify("HEAD").await.summary;
    assert_holds(&summary, "key: got ");
    let data = testmend_engine::Task::load(project.job.clone()).unwrap().data();
    let kept: String =
        data.join("verify").read_dir().unwrap().map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    assert!(kept.contains("got ") && !kept.contains(SECRET) && !summary.contains(SECRET));
}

#[tokio::test]
async fn the_hook_runs_nothing_when_nothing_that_matters_has_changed() {
    let project = project();
    assert_eq!(project.stop(first_stop()).await, None);
    let project = project.file("README.md", "Words.\n").edit("calc.sh", "add()", "# Sums.\nadd()");
    assert_eq!((project.stop(first_stop()).await, project.runs()), (None, 0));

    let project = project.edit("calc.sh", "* 2", "+ $1");
    assert_eq!((project.stop(first_stop()).await, project.runs()), (None, 2));
    let project = project.file("README.md", "More words.\n");
    assert_eq!((project.stop(first_stop()).await, project.runs()), (None, 0));
    let other_session = AgentCall { session: "other".into(), ..first_stop() };
    assert_eq!((project.stop(other_session).await, project.runs()), (None, 0));
}

#[tokio::test]
async fn the_hook_lets_go_of_an_agent_that_gets_nowhere() {
    let mut project = project().with_regression();
    assert_eq!(project.stop(next_stop()).await, None);
    assert_holds(&project.stop(first_stop()).await.unwrap(), "doubles: got 12");
    assert_eq!(project.stop(next_stop()).await, None);

    let mut sent_back = Vec::new();
    for _ in 0..4 {
        project = project.edit("calc.sh", "* 3", "* 3 + 1");
        sent_back.push(project.stop(first_stop()).await.is_some());
    }
    assert_eq!(sent_back, [true, true, true, false]);
}

#[tokio::test]
async fn a_changed_expectation_and_a_false_claim_are_each_raised_once() {
    let project = project().with_regression().edit(FILE, " 8", " 12");
    assert_holds(&project.stop(first_stop()).await.unwrap(), "tell the user what you changed");
    let project = project.edit("calc.sh", "$1 + $2", "$2 + $1");
    assert_eq!(project.stop(first_stop()).await, None);

    let claim = || AgentCall { last_message: "All tests pass.".into(), ..first_stop() };
    let project = project.edit(FILE, " 12", " 8").commit().edit("calc.sh", "* 3", "* 4");
    assert_holds(&project.stop(claim()).await.unwrap(), DOUBLES);
    assert_eq!(project.edit("calc.sh", "* 4", "* 5").stop(claim()).await, None);
}

#[tokio::test]
async fn a_turn_is_judged_from_its_start() {
    let start = || AgentCall { is_start: true, ..AgentCall::default() };
    let project = project();
    assert_eq!(project.stop(start()).await, None);
    let project = project.with_regression().commit();
    assert_holds(&project.stop(first_stop()).await.unwrap(), DOUBLES);

    // The user's own unfinished work is no reason to send back an agent that only answered a question.
    let project = project.edit("calc.sh", "+ $2", "- $2");
    project.runs();
    assert_eq!((project.stop(start()).await, project.stop(first_stop()).await, project.runs()), (None, None, 0));
}
