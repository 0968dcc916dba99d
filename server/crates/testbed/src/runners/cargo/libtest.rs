//! Reads what `cargo test` prints: the compiler's errors, then libtest's lines. Stable Rust offers no JSON.

use std::collections::BTreeMap;

use regex::regex;

use crate::runners::clock::Clock;
use crate::runners::reading::append;

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Passed,
    Failed,
    Ignored(String),
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub text: String,
    /// The compiler's errors, without its warnings.
    pub errors: String,
    /// A test binary was started, so the build succeeded.
    pub built: bool,
    /// The binary has announced its tests and has not yet summed them up.
    pub unfinished: bool,
    /// Cargo has said that the binary failed.
    pub has_failed: bool,
    /// With one thread, libtest names a test before running it.
    pub running: Option<String>,
    pub statuses: BTreeMap<String, Status>,
    pub printed: BTreeMap<String, String>,
    /// What `--list` gave.
    pub listed: Vec<String>,
    section: Option<String>,
    in_error: bool,
}

impl Log {
    pub fn read(&mut self, line: &str, clock: &Clock) {
        let started = regex!(r"^ +(Running .*\)|Doc-tests \S+)$");
        let result_pattern =
            regex!(r"test (\S+|\S.* \(line \d+\))(?: - should panic| - compile(?: fail)?)? \.\.\. ?(.*)$");

        append(&mut self.text, &format!("{line}\n"));
        self.has_failed |= line.starts_with("error: test failed") || line.starts_with("error: doctest failed");
        if line.starts_with("test result: ") {
            (self.unfinished, self.section) = (false, None);
        } else if let Some(found) = regex!(r"^---- (.+) stdout ----$").captures(line) {
            self.section = Some(found[1].to_owned());
        } else if line == "failures:" {
            self.section = None;
        } else if let Some(test) = &self.section {
            append(self.printed.entry(test.clone()).or_default(), &format!("{line}\n"));
        } else if started.is_match(line) || regex!(r"^running \d+ tests?$").is_match(line) {
            (self.built, self.unfinished) = (true, line.starts_with("running"));
            clock.testing();
        } else if !self.built || self.in_error {
            self.read_build(line);
        } else if let Some(test) = line.strip_suffix(": test") {
            self.listed.push(test.to_owned());
        } else if let Some(found) = result_pattern.captures(line).filter(|_| self.unfinished) {
            self.running = Some(found[1].to_owned());
            self.read_status(&found[2], clock);
        } else {
            self.read_status(line, clock);
        }
    }

    fn read_build(&mut self, line: &str) {
        let progress = regex!(r"^(warning| +(Compiling|Finished|Blocking) )");
        self.in_error = line.starts_with("error") || (self.in_error && !progress.is_match(line));
        if self.in_error {
            append(&mut self.errors, &format!("{line}\n"));
        }
    }

    fn read_status(&mut self, text: &str, clock: &Clock) {
        let status = match text {
            _ if text.starts_with("FAILED") || text.ends_with("FAILED") => Status::Failed,
            _ if text.starts_with("ignored") => Status::Ignored(text.to_owned()),
            // Output that escapes libtest's capture can land on either side of the word.
            _ if text.starts_with("ok") || text.ends_with("ok") => Status::Passed,
            _ => return,
        };
        if let Some(test) = self.running.take().filter(|test| self.statuses.get(test) != Some(&Status::Failed)) {
            clock.tests_ended.add_one();
            self.statuses.insert(test, status);
            clock.testing();
        }
    }

    /// A test that has a section among the failures has failed, whatever stray output made of its line.
    pub fn status(&self, test: &str) -> Option<Status> {
        if self.printed.contains_key(test) { Some(Status::Failed) } else { self.statuses.get(test).cloned() }
    }
}

/// What a failed test printed, without the standard library's frames, and the part of it that states the failure.
pub fn account(printed: &str) -> (String, String) {
    let foreign_frame =
        regex!(r"(?m)^ +\d+: .*\n +at (/rustc/|.*/rustlib/|.*/registry/src/).*\n|^note: (Some details|run with).*\n");
    let panic_pattern = regex!(r"(?m)^thread '.*panicked at .*\n");
    let detail = foreign_frame.replace_all(printed, "").into_owned();
    let stated = panic_pattern.find_iter(&detail).last().map_or(detail.as_str(), |panic| &detail[panic.end()..]);
    (stated.split("stack backtrace:").next().unwrap_or_default().to_owned(), detail)
}
