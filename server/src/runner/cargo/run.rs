//! Runs a package's test binaries one by one, and goes on after a test that crashes or hangs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use regex::Regex;
use tokio::sync::OnceCell;

use super::libtest::{Log, Status, account};
use super::package::{Metadata, Unit};
use super::{Cargo, DOCTEST, target_folder};
use crate::display::{one_line, pattern};
use crate::process::{Command, Exit};
use crate::runner::clock::Clock;
use crate::runner::reading::{self, append, asks_for, conclude, failure, read, record};
use crate::runner::{End, Failure, Request, RunReport, Runner, Selection, Stage, TestId, Verdict};
use crate::workspace::{RelPath, blocking};

const RESTART_LIMIT: usize = 12;

pub struct CargoTest {
    stage: Arc<Stage>,
    home: RelPath,
    program: PathBuf,
    metadata: OnceCell<Arc<Metadata>>,
}

#[async_trait]
impl Runner for CargoTest {
    async fn run(&self, request: &Request) -> Result<RunReport> {
        let shadow = &self.stage.shadow;
        let wanted = reading::wanted(request, &self.home);
        let metadata = match self.metadata().await? {
            Ok(metadata) => metadata,
            Err(said) => {
                let broken = Verdict::Failed(failure(shadow, &self.home.under(shadow.tree()), &said, &said));
                let results = wanted.iter().map(|id| (TestId::all_in(id.file.clone()), broken.clone())).collect();
                return Ok(RunReport { results, ..RunReport::default() });
            }
        };
        let no_skips = BTreeSet::new();
        let skip = if let Selection::Suite { skip, .. } = &request.selection { skip } else { &no_skips };
        let clock = Clock::new(&self.stage.settings, request.budget);
        let mut run = Run { cargo: self, metadata: &metadata, wanted: &wanted, clock, report: RunReport::default() };
        let mut units = metadata.units(shadow.tree(), &self.home);
        units.retain(|unit| !run.files_with_tests(unit).is_empty());
        if units.iter().filter(|unit| !unit.is_doc()).count() > 2 {
            // One build makes them all side by side. Whatever fails in it fails again in its own unit.
            let flags = units.iter().filter(|unit| !unit.is_doc() && unit.features.is_empty()).map(|unit| &unit.flag);
            self.test().arg("--no-run").args(flags).run_until(run.clock.expired(), |_| {}).await?;
        }
        for unit in &units {
            run.unit(unit, skip).await?;
        }
        Ok(conclude(run.report, &wanted, &Cargo, shadow))
    }

    fn describe(&self) -> Option<String> {
        Some(self.program.display().to_string())
    }

    fn equip(&self, command: Command) -> Command {
        let private = target_folder::path(&self.stage.shadow);
        let command = command.env("CARGO_TARGET_DIR", &private).env("CARGO_BUILD_BUILD_DIR", &private);
        // The sandbox keeps cargo's home read-only, so a download could only fail, and slowly.
        if self.stage.settings.sandbox { command.env("CARGO_NET_OFFLINE", "true") } else { command }
    }
}

impl CargoTest {
    pub fn new(stage: Arc<Stage>, home: RelPath, program: PathBuf) -> Self {
        Self { stage, home, program, metadata: OnceCell::new() }
    }

    /// The inner error is what cargo says of a broken manifest, which an edit can mend.
    async fn metadata(&self) -> Result<Result<Arc<Metadata>, String>> {
        if let Some(known) = self.metadata.get() {
            return Ok(Ok(known.clone()));
        }
        let ask = self.stage.command(&self.program, &self.home).args(["metadata", "--no-deps", "--format-version=1"]);
        let answer = ask.output_limit(256 << 20).timeout(Duration::from_secs(120)).run().await?;
        if !answer.success() {
            if !answer.stderr.contains("Cargo.toml") {
                let said = one_line(&self.stage.shadow.hide(&answer.stderr), 300);
                bail!("cargo does not start ({said}); install the project's toolchain with rustup");
            }
            return Ok(Err(answer.stderr));
        }
        let metadata: Arc<Metadata> =
            Arc::new(serde_json::from_str(&answer.stdout).context("cannot read `cargo metadata`")?);
        let shadow = &self.stage.shadow;
        let in_original = |path: &Path| shadow.locate(path).filter(|_| !path.starts_with(shadow.tree()));
        if let Some(folder) = metadata.path_dependencies().find_map(in_original) {
            bail!(
                "a Cargo.toml names {folder} by its absolute path, so a copy of the project would still build the original; make that path relative"
            );
        }
        let (stage, found) = (self.stage.clone(), metadata.clone());
        blocking(move || target_folder::seed(&stage, &found)).await??;
        Ok(Ok(self.metadata.get_or_init(async || metadata).await.clone()))
    }

    /// `test_args` holds cargo's arguments, then after `--` those of the test binaries.
    fn arguments(&self) -> (&[String], &[String]) {
        let mut parts = self.stage.settings.test_args.splitn(2, |argument| argument == "--");
        (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
    }

    fn test(&self) -> Command {
        let mut command = self.equip(self.stage.command(&self.program, &self.home)).merge_output();
        if command.var("RUST_BACKTRACE").is_none() {
            // Frames for panics, and none in the errors that tests compare.
            command = command.env("RUST_BACKTRACE", "1").env("RUST_LIB_BACKTRACE", "0");
        }
        let command = command.env("CARGO_TERM_QUIET", "false").env("CARGO_TERM_VERBOSE", "false");
        let command = command.env("INSTA_UPDATE", "no").without_env("UPDATE_EXPECT").without_env("RUST_TEST_NOCAPTURE");
        // Each unit names its own target, and cargo refuses `--doc` beside another.
        let is_selection = |flag: &&String| {
            ["--workspace", "--all", "--all-targets", "--tests", "--lib", "-q", "--quiet"].contains(&flag.as_str())
        };
        let own = self.arguments().0.iter().filter(|flag| !is_selection(flag));
        command.args(["test", "--color=never"]).args(own)
    }
}

struct Run<'a> {
    cargo: &'a CargoTest,
    metadata: &'a Metadata,
    wanted: &'a [TestId],
    clock: Clock,
    report: RunReport,
}

impl Run<'_> {
    /// The files of a unit that are wanted, and may hold its kind of test.
    fn files_with_tests(&self, unit: &Unit) -> Vec<RelPath> {
        let is_kind = |id: &&TestId| id.is_scope() || id.name.ends_with(DOCTEST) == unit.is_doc();
        let wanted: Vec<_> = self.wanted.iter().filter(is_kind).cloned().collect();
        let signs: &[&str] = if unit.is_doc() { &["```", "~~~", "include_str!", "///     "] } else { &["test"] };
        let may_hold = |file: &RelPath| {
            let source = read(&file.under(self.cargo.stage.shadow.tree()));
            (unit.is_integration() && *file == unit.modules.root) || signs.iter().any(|sign| source.contains(sign))
        };
        unit.modules.files.values().filter(|file| asks_for(&wanted, file) && may_hold(file)).cloned().collect()
    }

    async fn unit(&mut self, unit: &Unit, skip: &BTreeSet<TestId>) -> Result<()> {
        let paths = |id: &TestId| {
            unit.modules.prefixes(&id.file).map(|prefix| format!("{prefix}{}", id.name)).collect::<Vec<_>>()
        };
        let files = self.files_with_tests(unit);
        let (scopes, named): (Vec<_>, Vec<_>) = self.wanted.iter().cloned().partition(TestId::is_scope);
        if unit.is_doc() {
            // Rustdoc splits its filters at spaces, and names an example by its line, so the filter is the item.
            let item = |id: &TestId| id.name.strip_suffix(DOCTEST)?.trim().rsplit("::").next().map(str::to_owned);
            let by_item = named.iter().filter_map(|id| Some((id, item(id)?)));
            let filters = by_item.map(|(id, item)| if item.is_empty() { id.file.name().to_owned() } else { item });
            let filters = if scopes.is_empty() { filters.collect() } else { Vec::new() };
            return self.run_through(unit, filters).await;
        }
        if asks_for(&scopes, &unit.modules.root) {
            let skipped = skip.iter().take(2000).flat_map(paths).map(|path| format!("--skip={path}"));
            return self.run_through(unit, skipped.chain(["--exact".to_owned()]).collect()).await;
        }
        let exact: Vec<_> = named.iter().filter(|id| files.contains(&id.file)).flat_map(paths).collect();
        if !exact.is_empty() {
            self.run_through(unit, [exact, vec!["--exact".to_owned()]].concat()).await?;
        }
        // A name that is no test may be a module, or a function with cases.
        let is_reported = |id: &TestId| self.report.results.keys().any(|known| known.covers(id));
        let groups = named.iter().filter(|id| !is_reported(id)).flat_map(paths).map(|path| path + "::");
        let whole = files.iter().filter(|file| asks_for(&scopes, file)).flat_map(|file| unit.modules.prefixes(file));
        let loose: Vec<_> = groups.chain(whole.map(str::to_owned)).collect();
        if loose.is_empty() { Ok(()) } else { self.run_through(unit, loose).await }
    }

    async fn run_through(&mut self, unit: &Unit, mut filters: Vec<String>) -> Result<()> {
        for _ in 0..RESTART_LIMIT {
            if self.report.end == End::OutOfBudget {
                return Ok(());
            }
            let (log, exit) = self.start(unit, &filters).await?;
            append(&mut self.report.output, &log.text);
            for test in log.statuses.keys().chain(log.printed.keys()) {
                let verdict = match log.status(test) {
                    Some(Status::Passed) => Verdict::Passed,
                    Some(Status::Ignored(why)) => Verdict::Skipped(why),
                    _ => {
                        let (message, detail) =
                            account(log.printed.get(test).map_or("the test failed", String::as_str));
                        self.failed(&message, &detail)
                    }
                };
                self.record(unit, test, verdict);
            }
            let End::Crashed(how) = self.clock.cut_short(exit) else {
                self.report.end = End::OutOfBudget;
                return Ok(());
            };
            if !log.unfinished {
                if log.statuses.is_empty() {
                    self.judge_whole(unit, &log, exit, &how);
                }
                return Ok(());
            }

            let listing = [&filters[..], &["--list".to_owned()]].concat();
            let listed = self.start(unit, &listing).await?.0.listed;
            let mut left: Vec<_> = listed.iter().filter(|test| log.status(test).is_none()).cloned().collect();
            // With several threads and several tests left, only a run with one thread can tell which it was.
            let culprits = match &log.running {
                Some(test) => vec![test.clone()],
                None if left.is_empty() => listed,
                None if left.len() == 1 || unit.is_doc() => left.clone(),
                None => Vec::new(),
            };
            let last_words = log.text.rsplit("\nrunning ").next().unwrap_or_default();
            let cause = last_words
                .lines()
                .find(|line| line.contains("overflowed its stack") || line.starts_with("memory allocation"));
            for test in &culprits {
                self.record(unit, test, self.failed(cause.unwrap_or(&how), last_words));
            }
            left.retain(|test| !culprits.contains(test));
            if left.is_empty() {
                return Ok(());
            }
            filters = [left, vec!["--exact".to_owned(), "--test-threads=1".to_owned()]].concat();
        }
        self.report.end = End::Crashed("earlier tests crashed the test process".to_owned());
        Ok(())
    }

    async fn start(&self, unit: &Unit, filters: &[String]) -> Result<(Log, Exit)> {
        let features =
            unit.features.iter().filter(|_| !self.is_whole_package()).map(|name| format!("--features={name}"));
        let sets_threads = |flag: &String| flag.starts_with("--test-threads");
        let own = self.cargo.arguments().1;
        let filters = filters.iter().filter(|flag| !(sets_threads(flag) && own.iter().any(sets_threads)));
        let own = own.iter().filter(|flag| !["--nocapture", "--no-capture", "--show-output"].contains(&flag.as_str()));
        let command = self.cargo.test().arg(&unit.flag).args(features).arg("--").args(own).args(filters);
        let mut log = Log::default();
        self.clock.building();
        let finished = command.run_until(self.clock.expired(), |line| log.read(line, &self.clock)).await?;
        Ok((log, finished.exit))
    }

    fn is_whole_package(&self) -> bool {
        asks_for(self.wanted, &self.cargo.home)
    }

    /// A unit that named no test: it did not build, it has its own harness, or nothing matched.
    fn judge_whole(&mut self, unit: &Unit, log: &Log, exit: Exit, how: &str) {
        let manifest = read(&self.cargo.home.under(self.cargo.stage.shadow.tree()).join("Cargo.toml"));
        let has_own_harness =
            manifest.replace(' ', "").contains("harness=false") && !log.text.contains("test result: ");
        let verdict = match (log.built, exit.success()) {
            (true, true) if has_own_harness && !unit.is_doc() => Verdict::Passed,
            (_, true) => return,
            (false, _) if log.errors.contains("requires the features") => return,
            (false, _) if !log.errors.is_empty() => {
                let first = log.errors.split("\n\n").next().unwrap_or_default();
                match self.failed(first, &log.errors) {
                    Verdict::Failed(found) => {
                        Verdict::Failed(Failure { setup: setup_problem(&log.errors, &found.message), ..found })
                    }
                    other => other,
                }
            }
            _ => self.failed(how, &log.text),
        };
        let shadow = &self.cargo.stage.shadow;
        // A file that only mentions tests could never pass. A syntax error can hide them from the parser.
        let has_tests = |file: &RelPath| {
            let is_kind = |id: &TestId| id.name.ends_with(DOCTEST) == unit.is_doc();
            self.wanted.iter().any(|id| id.file == *file)
                || (unit.is_integration() && unit.modules.files.len() == 1)
                || (!unit.is_doc() && read(&file.under(shadow.tree())).contains("#[test]"))
                || reading::discovered(&Cargo, shadow, file).iter().any(is_kind)
        };
        let mut files = self.files_with_tests(unit);
        files.retain(has_tests);
        for file in files {
            record(&mut self.report, TestId::all_in(file), verdict.clone());
        }
    }

    fn failed(&self, message: &str, detail: &str) -> Verdict {
        let shadow = &self.cargo.stage.shadow;
        // Panics and compiler errors are placed from the workspace, and backtraces from the package.
        let detail = detail.replace(" at ./", &format!(" at {}/", self.cargo.home.under(shadow.tree()).display()));
        Verdict::Failed(failure(shadow, &self.metadata.workspace_root, message, &detail))
    }

    fn record(&mut self, unit: &Unit, test: &str, verdict: Verdict) {
        static EXAMPLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.+?) - (.*?) ?\(line \d+\)$"));
        let id = match EXAMPLE.captures(test) {
            Some(found) => {
                let file = self.cargo.stage.shadow.locate(&self.metadata.workspace_root.join(&found[1]));
                let file =
                    file.filter(|file| file.name().ends_with(".rs")).unwrap_or_else(|| unit.modules.root.clone());
                let id = unit.modules.doctest_id(file, &found[2]);
                // An item's `ignore` example is prose, and says nothing about its other examples.
                if matches!(verdict, Verdict::Skipped(_)) {
                    self.report.results.entry(id).or_insert(verdict);
                    return;
                } else if matches!(self.report.results.get(&id), Some(Verdict::Skipped(_))) {
                    self.report.results.remove(&id);
                }
                id
            }
            None => unit.modules.id(test),
        };
        record(&mut self.report, id, verdict);
    }
}

fn setup_problem(errors: &str, message: &str) -> Option<String> {
    let remedy = if !errors.contains("could not compile")
        && (errors.contains("offline") || errors.contains("failed to download"))
    {
        "run `cargo fetch`"
    } else if errors.contains("linker `") && errors.contains("not found") {
        "install a C toolchain, such as build-essential"
    } else if errors.contains("requires rustc") {
        "run `rustup update`"
    } else {
        return None;
    };
    Some(format!("cargo cannot build the tests here ({}); {remedy}", one_line(message, 300)))
}
