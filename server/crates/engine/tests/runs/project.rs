//! A project in a temporary folder, whose tests are shell conditions.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use testmend_engine::permission::{Answer, Request};
use testmend_engine::{Event, Frontend, Job, Report, start};
use tokio_util::sync::CancellationToken;

pub const CALC: &str = "def add(a, b):\n    return a - b\n\n\ndef double(n):\n    return n * 2\n";
pub const ADD: &str = "test_calc.py::test_add";
const TEST_CALC: &str = "from calc import add, double\n\n\ndef test_add():\n    assert add(2, 3) == 5\n\n\n\
    def test_double():\n    assert double(4) == 8\n";

pub struct Project {
    /// Holds `root`, and is free for other files.
    pub base: TempDir,
    pub root: PathBuf,
    /// Each test's id, and the condition under which it passes.
    tests: Vec<(String, String)>,
    pub job: Job,
    pub cancel: CancellationToken,
}

pub struct Ended {
    pub report: Report,
    pub offer_update: bool,
    /// The permissions that were asked for, and refused.
    pub asked: Vec<Request>,
    /// What each tool call returned, in order.
    pub results: Vec<String>,
}

impl Project {
    pub fn empty() -> Self {
        use_scratch_home();
        let base = tempfile::tempdir().unwrap();
        let root = base.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        let command = format!("sh {}/tests.sh {{junit}}", base.path().display());
        let job = Job::new(&root, []).setting("test_command", command).setting("python", "/no/python");
        Self { base, root, tests: Vec::new(), job, cancel: CancellationToken::new() }
    }

    /// `test_add` fails and `test_double` passes.
    pub fn calc() -> Self {
        let project = Self::empty().file("calc.py", CALC).file("test_calc.py", TEST_CALC);
        project
            .test(ADD, "grep -qE 'a \\+ b|b \\+ a' calc.py")
            .test("test_calc.py::test_double", "grep -q 'n . 2' calc.py")
    }

    pub fn file(self, path: &str, text: &str) -> Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// Adds a test, or replaces its condition. A file that it lacks is made.
    pub fn test(mut self, id: &str, passes_if: &str) -> Self {
        self.tests.retain(|(known, _)| known != id);
        self.tests.push((id.to_owned(), passes_if.to_owned()));
        let (file, name) = id.split_once("::").unwrap();
        if self.root.join(file).exists() { self } else { self.file(file, &format!("def {name}():\n    pass\n")) }
    }

    pub fn setting(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.job = self.job.setting(key, value);
        self
    }

    pub fn allow(self, rules: &[&str]) -> Self {
        self.setting("allow", rules)
    }

    pub fn target(mut self, id: &str) -> Self {
        self.job.targets = Job::new(&self.root, [id.to_owned()]).targets;
        self
    }

    pub fn commit(self) -> Self {
        let script = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm Start";
        assert!(
            std::process::Command::new("sh").args(["-c", script]).current_dir(&self.root).status().unwrap().success()
        );
        self
    }

    /// Each reply is a list of thoughts and calls. The project's source must stay as it is.
    pub async fn fix(&self, replies: &[&[Value]]) -> Ended {
        let case = |(id, passes_if): &(String, String)| {
            let (file, name) = id.split_once("::").unwrap();
            let failure = format!("echo \"<failure message='{name} is wrong'/>\"; status=1");
            format!(
                "echo \"<testcase file='{file}' name='{name}'>\"; ({passes_if}) >&2 || {{ {failure}; }}; echo '</testcase>'\n"
            )
        };
        let cases: String = self.tests.iter().map(case).collect();
        let script = format!("{{ echo '<testsuite>'\n{cases}echo '</testsuite>'; }} >\"$1\"\nexit ${{status:-0}}\n");
        fs::write(self.base.path().join("tests.sh"), script).unwrap();
        let reply = |parts: &&[Value]| json!({"content": parts, "usage": {"input_tokens": 100, "output_tokens": 20}});
        let cassette = self.base.path().join("cassette.json");
        fs::write(&cassette, Value::from_iter(replies.iter().map(reply)).to_string()).unwrap();

        let (user, before) = (Arc::new(User::default()), fs::read(self.root.join("calc.py")).ok());
        let job = self.job.clone().setting("model", format!("replay/{}", cassette.display()));
        let job = Job { run: testmend_engine::new_run_id(), ..job };
        let (outcome, readers) = start(job, user.clone(), &self.cancel).await;
        readers.await.unwrap();
        assert_eq!(fs::read(self.root.join("calc.py")).ok(), before);
        let results =
            outcome.report.turns.iter().flat_map(|turn| &turn.calls).map(|call| call.result.clone()).collect();
        Ended { report: outcome.report, offer_update: outcome.offer_update, asked: user.asked.lock().clone(), results }
    }
}

impl Ended {
    pub fn ending(&self) -> (&str, usize) {
        (self.report.ending.name(), self.report.turns.len())
    }
}

#[derive(Default)]
pub struct User {
    asked: Mutex<Vec<Request>>,
}

#[async_trait]
impl Frontend for User {
    fn event(&self, _: &Event) {}

    async fn permit(&self, request: &Request) -> Answer {
        self.asked.lock().push(request.clone());
        Answer::NobodyToAsk
    }
}

pub fn home() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("home")
}

/// Keeps the developer's own settings, keys and collector out of these runs.
fn use_scratch_home() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        _ = fs::remove_dir_all(home());
        fs::create_dir_all(home()).unwrap();
        // SAFETY: every test starts here, and so waits until this is done.
        unsafe {
            std::env::vars_os().filter(|(name, _)| name != "PATH").for_each(|(name, _)| std::env::remove_var(name));
            ["HOME", "TESTMEND_HOME"].iter().for_each(|name| std::env::set_var(name, home()));
        }
    });
}

pub fn call(tool: &str, arguments: Value) -> Value {
    json!({"type": "tool_use", "id": format!("call_{}", fastrand::u32(..)), "name": tool, "input": arguments})
}

pub fn say(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn read(path: &str) -> Value {
    call("read", json!({"path": path}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Value {
    call("edit", json!({"path": path, "old": old, "new": new}))
}

pub fn write(path: &str, content: &str) -> Value {
    call("write", json!({"path": path, "content": content}))
}

pub fn bash(command: &str) -> Value {
    call("bash", json!({"command": command}))
}

pub fn mend() -> Value {
    edit("calc.py", "a - b", "a + b")
}

pub fn give_up() -> Value {
    call("finish", json!({"outcome": "cannot_fix", "summary": "I cannot fix this."}))
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}
