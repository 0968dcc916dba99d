use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Command, Exit, Layer, Sandbox, sandbox_available};

/// Prints the id of a process that has left the program's group and session.
const START_DAEMON: &str =
    "python3 -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)' &";

async fn assert_gone(pid: &str) {
    let pid = rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    let gone = async {
        while rustix::process::test_kill_process(pid).is_ok() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), gone).await.expect("the daemon is still running");
}

#[tokio::test]
async fn reports_streams_status_and_signal() {
    let finished = Command::shell("cat; echo \"$1\" >&2; exit 3").arg("a b").input("in").run().await.unwrap();
    assert_eq!((finished.exit, finished.output().as_str()), (Exit::Code(3), "in\na b"));
    assert_eq!(Command::shell("cat; kill -SEGV $$").run().await.unwrap().exit, Exit::Signal(11));
    let missing = Command::new("no-such-program").run().await.unwrap_err();
    assert_eq!(missing.to_string(), "could not start no-such-program");
}

#[tokio::test]
async fn keeps_both_ends_of_long_output_and_every_line() {
    let mut lines = 0;
    let finished =
        Command::shell("seq 100000").output_limit(100).run_until(std::future::pending(), |_| lines += 1).await.unwrap();
    assert_eq!(lines, 100_000);
    assert!(finished.stdout.starts_with("1\n2\n") && finished.stdout.ends_with("\n100000\n"));
    assert!(finished.stdout.len() < 150);
}

#[tokio::test]
async fn a_time_out_is_reported() {
    let finished = Command::shell("sleep 600").timeout(Duration::from_millis(50)).run().await.unwrap();
    assert_eq!(finished.exit, Exit::TimedOut);
}

#[tokio::test]
async fn a_daemon_ends_with_its_program_and_on_drop() {
    for dropped in [false, true] {
        let mut child = Command::shell(format!("{START_DAEMON} read")).spawn().unwrap();
        let pid = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        if dropped {
            let _held_open = child.stdin.take();
            drop(child);
            assert_gone(&pid).await;
        } else {
            child.stdin.take();
            assert_eq!(child.wait().await.unwrap(), Exit::Code(1));
            assert_gone(&pid).await;
        }
    }
}

#[tokio::test]
async fn a_growing_process_is_stopped() {
    let hog = Command::shell("(head -c 200000000 /dev/zero; sleep 60) | tail -n 1").memory_limit(50 << 20);
    assert_eq!(hog.run().await.unwrap().exit, Exit::OutOfMemory);
}

#[tokio::test]
async fn the_sandbox_allows_only_the_named_folders_and_the_nearest_rule_decides() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    for path in ["cache/tool", "cache/project/shadow"] {
        std::fs::create_dir_all(at(path)).unwrap();
    }
    let sandbox = Sandbox {
        writable: vec![at("cache"), at("cache/project/shadow")],
        read_only: vec![at("cache/project")],
        ..Sandbox::default()
    };
    let script = "echo >/dev/null && for folder in . .. ../tool shadow ../..; do echo >$folder/new; done";
    Command::shell(script).dir(at("cache/project")).confine(sandbox.clone()).run().await.unwrap();
    for folder in ["", "cache", "cache/tool", "cache/project", "cache/project/shadow"] {
        assert_eq!(at(folder).join("new").exists(), sandbox.allows(&at(folder)), "{folder}");
    }
    assert!(at("cache/tool/new").exists() && at("cache/project/shadow/new").exists());
    assert_eq!([at("new").exists(), at("cache/project/new").exists()], [!sandbox_available(); 2]);
}

#[tokio::test]
async fn what_is_written_under_a_layer_does_not_reach_the_folder() {
    let (folder, store) = (tempfile::Builder::new().prefix("a,b:c").tempdir().unwrap(), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("file"), "old").unwrap();
    let layer = Layer::new(folder.path(), store.path());
    let (has_layer, read_only) = (layer.is_some(), layer.is_none().then(|| folder.path().to_owned()));
    let sandbox = Sandbox { read_only: Vec::from_iter(read_only), layers: Vec::from_iter(layer), ..Sandbox::default() };
    let seen = Command::shell("printf new >file; cat file").dir(&folder).confine(sandbox).run().await.unwrap().stdout;
    assert_eq!(seen == "new", has_layer || !sandbox_available());
    assert_eq!(std::fs::read_to_string(folder.path().join("file")).unwrap() == "old", has_layer || sandbox_available());
}
