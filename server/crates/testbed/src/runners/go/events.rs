//! Follows the event stream of `go test -json`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::runners::clock::Clock;
use crate::runners::reading::append;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    import_path: String,
    failed_build: String,
    test: Option<String>,
    output: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Running,
    /// A parallel test that waits for its turn.
    Paused,
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub state: Status,
    pub printed: String,
    /// A name may hold slashes of its own, so this cannot be read from it.
    parent: Option<String>,
    /// It has printed its own last line, such as `--- PASS`.
    has_ended: bool,
}

#[derive(Debug, Default)]
pub struct PackageLog {
    pub own: Outcome,
    pub tests: BTreeMap<String, Outcome>,
    /// The package that did not compile, which can be one that this one imports.
    pub failed_build: String,
    /// The panic that ended the process, with its stack. Go prints it under whichever test it last named.
    pub panic: Option<String>,
}

#[derive(Debug, Default)]
pub struct Log {
    pub packages: BTreeMap<String, PackageLog>,
    pub builds: BTreeMap<String, String>,
    /// All that was printed, as `go test -v` would show it.
    pub text: String,
}

impl Log {
    pub fn read(&mut self, line: &str, clock: &Clock) {
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            return append(&mut self.text, &format!("{line}\n"));
        };
        append(&mut self.text, &event.output);
        if event.package.is_empty() {
            return append(self.builds.entry(event.import_path).or_default(), &event.output);
        }
        let package = self.packages.entry(event.package).or_default();
        if package.panic.is_some() || ["panic: ", "fatal error: "].iter().any(|mark| event.output.starts_with(mark)) {
            append(package.panic.get_or_insert_default(), &event.output);
        }
        if !event.failed_build.is_empty() {
            package.failed_build = event.failed_build;
        }
        // When the process exits in the middle of a test, Go puts the exit status down to that test: even a pass.
        let is_end = matches!(event.action.as_str(), "pass" | "fail" | "skip");
        if is_end && event.test.as_ref().is_some_and(|test| !package.tests.get(test).is_some_and(|test| test.has_ended))
        {
            package.own.state = Status::Failed;
            return;
        }
        if is_end && event.test.is_some() {
            clock.tests_ended.add_one();
        }
        let parent =
            event.test.as_ref().filter(|_| event.action == "run").and_then(|test| package.running_around(test));
        let outcome = match event.test {
            Some(test) => package.tests.entry(test).or_insert_with(|| Outcome { parent, ..Outcome::default() }),
            None => &mut package.own,
        };
        outcome.state = match event.action.as_str() {
            "output" => {
                let is_last = ["--- PASS: ", "--- FAIL: ", "--- SKIP: "].iter().any(|mark| event.output.contains(mark));
                let is_framing = is_last || event.output.starts_with("=== ");
                outcome.has_ended |= is_last;
                return append(&mut outcome.printed, if is_framing { "" } else { &event.output });
            }
            // With `-count`, or a forged line in its output, a test ends more than once.
            _ if outcome.state == Status::Failed => Status::Failed,
            "start" | "run" | "cont" => Status::Running,
            "pause" => Status::Paused,
            "pass" => Status::Passed,
            "fail" => Status::Failed,
            "skip" => Status::Skipped,
            _ => return,
        };
        if outcome.state == Status::Passed {
            outcome.printed = String::new();
            // It was only text that looked like a panic.
            package.panic = None;
        }
        if self.packages.values().any(|package| package.own.state == Status::Running) {
            clock.testing();
        } else {
            clock.building();
        }
    }
}

impl PackageLog {
    pub fn subtests<'a>(&'a self, test: &'a str) -> impl Iterator<Item = &'a Outcome> {
        let prefix = format!("{test}/");
        let below = self.tests.range(prefix.clone()..).take_while(move |(name, _)| name.starts_with(&prefix));
        below.map(|(_, outcome)| outcome).filter(move |outcome| outcome.parent.as_deref() == Some(test))
    }

    /// Only a test that is running can start another.
    fn running_around(&self, test: &str) -> Option<String> {
        let mut outer = test.rmatch_indices('/').map(|(at, _)| &test[..at]);
        outer.find(|name| self.tests.get(*name).is_some_and(|it| it.state == Status::Running)).map(str::to_owned)
    }

    /// Whether `test` ended before it could start the subtest `inner`, or started it. A test beside it does neither.
    pub fn may_hold(&self, test: &str, inner: &str) -> bool {
        let parent = |name: &&str| self.tests.get(*name)?.parent.as_deref();
        !self.tests.contains_key(inner) || std::iter::successors(Some(inner), parent).any(|outer| outer == test)
    }
}
