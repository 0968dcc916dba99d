//! What a model must ask for, and what it never gets to see.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use testmend_engine::permission::Kind;

use crate::project::*;

#[tokio::test]
async fn an_allowed_command_joined_to_another_is_asked_with_the_whole_text() {
    let joined = ["echo a && @", "echo a | @", "echo $(@)", "echo a\n@", "echo a > made.txt"];
    let joined = joined.map(|command| command.replace('@', "expr 4000 + 242"));
    let mut calls = vec![bash("echo allowed | echo too"), read("made.txt")];
    calls.splice(1..1, joined.iter().map(|command| bash(command)));
    let ended = Project::calc().allow(&["bash:echo *"]).fix(&[&calls, &[give_up()]]).await;
    assert_holds(&ended.results[0], "too");
    assert_holds(&ended.results[6], "there is no file made.txt");
    assert!(!ended.results.concat().contains("4242"));
    assert_eq!(Vec::from_iter(ended.asked.iter().map(|request| request.subject.clone())), joined);
    assert_eq!(
        ended.asked[3].auto_rejected(),
        "! permission requested: bash (echo a \\n expr 4000 + 242); auto-rejecting"
    );
}

#[tokio::test]
async fn a_link_that_leads_outside_is_checked_and_shown_as_where_it_leads() {
    let project = Project::calc().file("../outside/notes.txt", "private words\n").allow(&["bash:cat *"]);
    let outside = project.root.with_file_name("outside");
    symlink(&outside, project.root.join("docs")).unwrap();
    let calls = [
        read("docs/notes.txt"),
        read("../outside/notes.txt"),
        bash("cat docs/notes.txt"),
        bash("cat do*/no*"),
        bash(&format!("cat {}/*.txt", outside.with_file_name("outs?de").display())),
        call("search", json!({"pattern": "private"})),
    ];
    let (refused, rule) =
        (project.fix(&[&calls, &[give_up()]]).await, format!("external_directory:{}/*", outside.display()));
    assert!(!refused.results.concat().contains("private words"));
    assert_eq!(Vec::from_iter(refused.asked.iter().map(|it| it.rules[0].to_string())), [&*rule; 5]);

    let project = project.allow(&[&rule]);
    let allowed = project.fix(&[&[read("docs/notes.txt"), edit("docs/notes.txt", "private", "x")], &[give_up()]]).await;
    assert_holds(&allowed.results[0], "private words");
    assert_holds(&allowed.results[1], "outside the project");
    assert_eq!(fs::read_to_string(outside.join("notes.txt")).unwrap(), "private words\n");
}

#[tokio::test]
async fn nothing_outside_the_project_is_written_even_with_permission() {
    let project = Project::calc().allow(&[Kind::ExternalDirectory.name()]);
    assert_holds(
        &project.fix(&[&[write("../outside.txt", "x")], &[give_up()]]).await.results[0],
        "outside the project",
    );
    assert!(!project.base.path().join("outside.txt").exists());
}

#[tokio::test]
async fn secrets_behind_a_link_are_masked_but_a_name_in_a_path_is_not() {
    let project = Project::empty().file("inventory/stock.py", "URL = \"hunter2hunter2\"\n");
    let project = project.file("../shared.env", "DB=inventory\nA=hunter2hunter2\nB=swordfish99\n");
    symlink("../shared.env", project.root.join(".env")).unwrap();
    let smuggle = edit("inventory/stock.py", "\"[masked secret 1]\"", "\"[masked secret 2]\"");
    let project = project.test("test_it.py::test_it", "cat .env; false");
    let ended = project.fix(&[&[call("test", json!({})), smuggle], &[give_up()]]).await;
    assert_holds(&ended.results[0], "DB=inventory");
    assert_holds(&ended.results[1], "mask of a secret");
    assert!(!json!(ended.report).to_string().contains("swordfish99"));
}

#[tokio::test]
async fn a_secret_pasted_into_the_hint_is_not_stored() {
    let mut project = Project::calc().file(".env", "TOKEN=swordfish99\n");
    project.job = project.job.hint("Log in with swordfish99.");
    let run = project.fix(&[&[mend()]]).await.report.run;
    let projects = fs::read_dir(home().join("projects")).unwrap().map(|it| it.unwrap().path().join("runs").join(&run));
    let files = projects.filter_map(|folder| fs::read_dir(folder).ok()).flatten();
    let stored: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(stored.contains("Log in with") && !stored.contains("swordfish99"));
}
