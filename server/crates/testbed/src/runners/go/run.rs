//! Runs `go test`, and starts it again for the tests that a panic or a hang kept from running.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use base::display::one_line;
use base::{End, Failure, Lines, RelPath, RunReport, TestId, Verdict};
use regex::regex;
use system::{Command, Exit};
use xxhash_rust::xxh3::xxh3_64;

use super::Go;
use super::events::{Log, PackageLog, Status};
use super::package::{Package, exactly, function_of, module_path};
use super::toolchain::{Toolchain, overlay};
use crate::framework::{Purpose, Request, Runner, Selection};
use crate::launcher::Launcher;
use crate::own_command::{OwnCommand, OwnRun};
use crate::runners::clock::Clock;
use crate::runners::reading::{self, append, conclude, coverage_of_failures, failure, read, record, wants_coverage};

const RESTART_LIMIT: usize = 12;
/// A pattern is one argument, and Linux allows 128 KiB for one.
const PATTERN_LIMIT: usize = 100_000;

pub struct GoTest {
    pub launcher: Arc<Launcher>,
    pub home: RelPath,
    pub toolchain: Toolchain,
}

/// One start of `go test`.
#[derive(Clone)]
struct Job<'a> {
    packages: Vec<&'a Package>,
    only: Option<Vec<String>>,
    skip: BTreeSet<String>,
}

#[async_trait]
impl Runner for GoTest {
    async fn trial(&self, request: &Request) -> Result<RunReport> {
        let shadow = &self.launcher.shadow;
        let mut report = RunReport::default();
        let asked = reading::wanted(request, &self.home);
        let wanted: Vec<_> = asked.iter().map(|id| TestId::new(id.file.clone(), id.name.replace(' ', "_"))).collect();
        let files = shadow.files();
        let packages = Package::find(self.launcher.tree(), &self.home, files, &wanted);
        let scratch = tempfile::tempdir_in(shadow.tmp())?;
        let overlay = overlay(&self.launcher, scratch.path())?;
        let covers = wants_coverage(request) && overlay.is_none();
        let profile = covers.then(|| scratch.path().join("coverage"));

        let clock = Clock::new(&self.launcher, request.budget);
        let (mut jobs, mut restarts, mut lines) = (plan(&packages, &wanted, request), 0, Lines::new());
        while let Some(job) = jobs.pop_front() {
            let mut log = Log::default();
            let command = self.command(&job, overlay.as_ref(), profile.as_ref());
            let update = job.packages.first().filter(|_| request.purpose == Purpose::Snapshots);
            let command = command.args(update.and_then(|package| package.update_flag(self.launcher.tree(), files)));
            clock.building();
            let finished = command.run_until(clock.expired(), |line| log.read(line, &clock)).await?;
            let stopped = clock.cut_short(finished.exit);
            append(&mut report.output, &log.text);
            if let Some(profile) = &profile {
                self.read_profile(profile, &mut lines);
            }
            let reader = Reader { runner: self, log: &log, wanted: &wanted, clock: &clock, exit: finished.exit };
            let again = reader.record(&job, &mut report);
            if stopped == End::OutOfBudget {
                report.end = stopped;
                break;
            }
            restarts += again.len();
            if restarts <= RESTART_LIMIT && self.toolchain.is_recent {
                jobs.extend(again);
            } else if !again.is_empty() {
                report.end = End::Crashed("earlier tests crashed the test process".to_owned());
            }
        }
        // Go spells a subtest's spaces as underscores; the user may not.
        for (asked, spelled) in asked.iter().zip(&wanted).filter(|(asked, spelled)| asked != spelled) {
            if let Some(verdict) = report.results.remove(spelled) {
                report.results.insert(asked.clone(), verdict);
            }
        }
        let mut report = conclude(report, &asked, &Go, shadow);
        report.coverage = coverage_of_failures(&report, lines);
        Ok(report)
    }

    fn own_command(&self) -> OwnCommand {
        OwnCommand::new(&self.home, "go test ./...", &self.launcher.settings.test_args)
    }

    /// A file with a build tag is tested in its own package alone, since the tag may switch on much more elsewhere.
    async fn further_commands(&self, _seen: &RunReport, targets: &[TestId], _changed: &[RelPath]) -> Vec<OwnCommand> {
        let (shadow, given) = (&self.launcher.shadow, &self.launcher.settings.test_args);
        let command = |package: Package| {
            let arguments = Some(self.toolchain.with_tags(given, &package.tags)).filter(|tagged| tagged != given)?;
            Some(OwnCommand::new(&self.home, format!("go test {}", package.argument), &arguments))
        };
        Package::find(shadow.tree(), &self.home, shadow.files(), targets).into_iter().filter_map(command).collect()
    }

    async fn run_own(&self, own: &OwnCommand, budget: Option<Duration>) -> Result<OwnRun> {
        let (shadow, wanted) = (&self.launcher.shadow, [TestId::all_in(self.home.clone())]);
        let scratch = tempfile::tempdir_in(shadow.tmp())?;
        let overlay = overlay(&self.launcher, scratch.path())?.map(|file| format!("-overlay={}", file.display()));
        // The last of two flags counts, and what follows `-args` is not for `go`.
        let (flags, rest) = own.arguments.split_at(own.arguments.iter().take_while(|it| *it != "-args").count());
        let command = self.with_environment(self.launcher.command(&self.toolchain.program, &self.home)).merge_output();
        let command =
            command.args(["test", own.program.trim_start_matches("go test "), "-json", "-count=1"]).args(overlay);
        let command = command.args(flags).arg("-failfast=false").args(rest);
        let (clock, mut log) = (Clock::new(&self.launcher, budget), Log::default());
        let finished = command.run_until(clock.expired(), |line| log.read(line, &clock)).await?;

        let packages = Package::find(shadow.tree(), &self.home, shadow.files(), &wanted);
        // `./...` passes over a package that build constraints leave empty.
        let is_run = |it: &&Package| {
            let is_named = own.program.ends_with("./...") || own.program.ends_with(&format!(" {}", it.argument));
            (is_named && !finished.success() && log.packages.is_empty()) || log.packages.contains_key(&it.import_path)
        };
        let job = Job { packages: packages.iter().filter(is_run).collect(), only: None, skip: BTreeSet::new() };
        let mut report = RunReport { output: log.text.clone(), ..RunReport::default() };
        let reader = Reader { runner: self, log: &log, wanted: &wanted, clock: &clock, exit: finished.exit };
        if !reader.record(&job, &mut report).is_empty() || matches!(finished.exit, Exit::TimedOut | Exit::OutOfMemory) {
            report.end = clock.cut_short(finished.exit);
        }
        let mut run = OwnRun::new(own.clone(), conclude(report, &wanted, &Go, shadow), finished.success());
        let has_tests = |path: &String| packages.iter().any(|package| package.import_path == *path);
        let unbuilt = log.packages.iter().filter(|(path, log)| log.own.state == Status::Failed && !has_tests(path));
        run.failed_steps.extend(unbuilt.map(|(path, _)| format!("go test {path}")));
        Ok(run)
    }

    fn describe(&self) -> Option<String> {
        Some(self.toolchain.program.display().to_string())
    }

    fn with_environment(&self, command: Command) -> Command {
        self.toolchain.with_environment(command)
    }
}

fn plan<'a>(packages: &'a [Package], wanted: &[TestId], request: &Request) -> VecDeque<Job<'a>> {
    let mut whole = Job { packages: Vec::new(), only: None, skip: BTreeSet::new() };
    let mut jobs = VecDeque::new();
    for package in packages {
        match package.selection(wanted) {
            None if package.tags.is_empty() => whole.packages.push(package),
            Some(tests) if tests.is_empty() => {}
            only => jobs.push_back(Job { packages: vec![package], only, skip: BTreeSet::new() }),
        }
    }
    if let Selection::Suite { skip, .. } = &request.selection {
        // `-skip` holds for every package, so a name that two of them use is run after all.
        let uses = |name: &str| packages.iter().filter(|package| package.tests.contains_key(function_of(name))).count();
        whole.skip = skip.iter().filter(|id| uses(&id.name) == 1).map(|id| id.name.clone()).collect();
    }
    jobs.extend(Some(whole).filter(|job| !job.packages.is_empty()));
    jobs
}

impl GoTest {
    fn command(&self, job: &Job<'_>, overlay: Option<&PathBuf>, profile: Option<&PathBuf>) -> Command {
        let settings = &self.launcher.settings;
        // Go's own limit is on the whole package. With one test it can come first, as it shows where the test hangs.
        let is_one_test = job.only.as_ref().is_some_and(|tests| tests.len() == 1);
        let limit = if is_one_test { settings.test_timeout.duration().as_millis() * 9 / 10 } else { 0 };
        let mut flags =
            vec!["-json".into(), "-count=1".into(), "-failfast=false".into(), format!("-timeout={limit}ms")];
        flags.extend(
            job.only.as_ref().map(exactly).filter(|run| run.len() < PATTERN_LIMIT).map(|run| format!("-run={run}")),
        );
        if self.toolchain.is_recent {
            let skip = Some(exactly(&job.skip)).filter(|skip| (1..PATTERN_LIMIT).contains(&skip.len()));
            flags.extend(skip.map(|skip| format!("-skip={skip}")));
            flags.push("-fullpath".into());
        }
        if let [package] = job.packages[..] {
            // Linking takes most of a run, and Go skips it when the binary at `-o` is up to date.
            let name =
                xxh3_64(format!("{}{}{}", package.folder, profile.is_some(), self.launcher.is_control()).as_bytes());
            flags.push(format!("-o={}", self.launcher.shadow.build().join(format!("go-{name:x}.test")).display()));
            // `go test` leaves out debug information by itself, but not for a binary that is kept.
            flags.extend((!self.toolchain.has_linker_flags).then(|| "-ldflags=-s -w".into()));
        }
        flags.extend(overlay.map(|file| format!("-overlay={}", file.display())));
        flags.extend(
            profile.iter().flat_map(|file| ["-coverpkg=./...".into(), format!("-coverprofile={}", file.display())]),
        );
        let tags = job.packages.iter().flat_map(|package| package.tags.clone()).collect();
        let command = self.with_environment(self.launcher.command(&self.toolchain.program, &self.home)).merge_output();
        command
            .arg("test")
            .args(job.packages.iter().map(|package| &package.argument))
            .args(flags)
            .args(self.toolchain.with_tags(&settings.test_args, &tags))
    }

    /// Each row is `import/path/file.go:12.3,14.2 statements count`.
    fn read_profile(&self, profile: &Path, lines: &mut Lines) {
        let block_pattern = regex!(r"(?m)^(.+):(\d+)\.\d+,(\d+)\.\d+ \d+ [1-9]");
        let module = module_path(self.launcher.shadow.tree(), &self.home) + "/";
        for block in block_pattern.captures_iter(&read(profile)) {
            let file = block[1].strip_prefix(&module).and_then(|path| self.home.join(path));
            if let (Some(file), Ok(first), Ok(last)) = (file, block[2].parse::<u32>(), block[3].parse()) {
                lines.entry(file).or_default().extend(first..=last);
            }
        }
    }
}

/// Turns the log of one job into verdicts.
struct Reader<'a> {
    runner: &'a GoTest,
    log: &'a Log,
    wanted: &'a [TestId],
    clock: &'a Clock,
    exit: Exit,
}

impl Reader<'_> {
    /// Returns the jobs for what is left to run.
    fn record<'a>(&self, job: &Job<'a>, report: &mut RunReport) -> Vec<Job<'a>> {
        let mut again = Vec::new();
        let mut unstarted = Job { packages: Vec::new(), ..job.clone() };
        for &package in &job.packages {
            let packages = &self.log.packages;
            let Some(log) = packages.get(&package.import_path).or_else(|| packages.get(&package.argument)) else {
                if packages.values().any(|log| log.own.state == Status::Running) {
                    unstarted.packages.push(package);
                } else {
                    self.fail_package(package, &self.log.text, report);
                }
                continue;
            };
            let verdicts: Vec<_> =
                log.tests.keys().filter_map(|test| Some((test, self.verdict(package, log, test)?))).collect();
            let has_failure = verdicts.iter().any(|(_, verdict)| verdict.failure().is_some());
            if !has_failure && matches!(log.own.state, Status::Failed | Status::Running) {
                let built = self.log.builds.get(&log.failed_build);
                let said = built.unwrap_or(if log.own.printed.contains(" failed]") {
                    &self.log.text
                } else {
                    &log.own.printed
                });
                self.fail_package(package, said, report);
            }
            let died = log.panic.is_some() || log.tests.values().any(|test| test.state == Status::Running);
            let done: BTreeSet<String> =
                job.skip.iter().chain(verdicts.iter().map(|(test, _)| *test)).cloned().collect();
            let selected = job.only.clone().unwrap_or_else(|| package.tests.keys().cloned().collect());
            if died && has_failure && selected.iter().any(|test| !done.contains(test)) {
                again.push(Job { packages: vec![package], only: job.only.clone(), skip: done });
            }
            // A parent whose subtests were all left out passes without having tested anything.
            let is_hollow = |test: &str| job.skip.iter().any(|skipped| skipped.starts_with(&format!("{test}/")));
            let verdicts = verdicts.into_iter().filter(|(test, verdict)| !(verdict.passed() && is_hollow(test)));
            for (id, verdict) in verdicts.filter_map(|(test, verdict)| Some((package.id(test)?, verdict))) {
                // A parent's own failure or skip holds for the subtest that was asked for.
                for asked in self
                    .wanted
                    .iter()
                    .filter(|it| !verdict.passed() && id.covers(it) && log.may_hold(&id.name, &it.name))
                {
                    record(report, asked.clone(), verdict.clone());
                }
                record(report, id, verdict);
            }
        }
        again.extend(Some(unstarted).filter(|job| !job.packages.is_empty()));
        again
    }

    /// A parent has no verdict of its own where its subtests explain it.
    fn verdict(&self, package: &Package, log: &PackageLog, test: &str) -> Option<Verdict> {
        let outcome = &log.tests[test];
        let explained = log.subtests(test).any(|subtest| matches!(subtest.state, Status::Failed | Status::Running));
        let printed = outcome.printed.as_str();
        let panic = log.panic.as_deref().filter(|_| {
            let function = log.tests.get(function_of(test));
            outcome.state == Status::Running || function.is_some_and(|function| function.printed.contains("panic: "))
        });
        let detail = match panic {
            Some(panic) if !printed.contains("panic: ") => format!("{printed}{panic}"),
            _ => printed.to_owned(),
        };
        let message = match (outcome.state, panic.and_then(|panic| panic.lines().next())) {
            (Status::Passed, _) => return log.subtests(test).next().is_none().then_some(Verdict::Passed),
            (Status::Skipped, _) => {
                return Some(Verdict::Skipped(one_line(&self.runner.launcher.shadow.hide(printed), 200)));
            }
            (Status::Paused, _) => return None,
            _ if explained => return None,
            (_, Some(panic)) if panic.contains("test timed out") => self.clock.timed_out(),
            (_, Some(panic)) => panic.split(" [recovered").next().unwrap_or_default().to_owned(),
            (Status::Failed, None) => printed.lines().map(str::trim).collect::<Vec<_>>().join("\n"),
            (Status::Running, None) => match self.clock.cut_short(self.exit) {
                End::Crashed(how) => how,
                _ => return None,
            },
        };
        let shadow = &self.runner.launcher.shadow;
        let message = if message.is_empty() { "the test failed without a message" } else { &message };
        Some(Verdict::Failed(failure(shadow, &package.folder.under(shadow.tree()), message, &detail)))
    }

    /// A package that does not build, or dies outside its tests, fails in each of its test files.
    fn fail_package(&self, package: &Package, said: &str, report: &mut RunReport) {
        let shadow = &self.runner.launcher.shadow;
        let errors: Vec<_> = said.lines().filter(|line| !line.starts_with("# ") && !line.starts_with("FAIL")).collect();
        let message = match (self.exit, self.clock.cut_short(self.exit)) {
            (_, End::OutOfBudget) => return,
            (Exit::TimedOut | Exit::OutOfMemory, End::Crashed(how)) => how,
            _ if errors.is_empty() => format!("go test {}", self.exit),
            _ => errors[..errors.len().min(5)].join("\n"),
        };
        let verdict = if said.contains("build constraints exclude all Go files") {
            Verdict::Skipped("its build constraints leave it out; pass `-tags` in `test_args`".to_owned())
        } else {
            let found = failure(shadow, &self.runner.home.under(shadow.tree()), &message, said);
            Verdict::Failed(Failure { setup: setup_problem(said, &found.message), ..found })
        };
        for file in package.tests.values() {
            record(report, TestId::all_in(file.clone()), verdict.clone());
        }
    }
}

fn setup_problem(said: &str, message: &str) -> Option<String> {
    let remedy = if ["missing go.sum entry", "go: downloading", "updates to go.mod needed"]
        .iter()
        .any(|sign| said.contains(sign))
    {
        "run `go mod tidy` or `go mod download`"
    } else if said.contains("requires go >=") {
        "install a newer Go"
    } else if said.contains("C compiler") && said.contains("not found") {
        "install a C compiler"
    } else {
        return None;
    };
    Some(format!("Go cannot build the tests here ({}); {remedy}", one_line(message, 300)))
}
