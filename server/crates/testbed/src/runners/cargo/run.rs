//! One run of a workspace's tests. A trial runs the binaries one by one, and goes on after a test that crashes or hangs.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Result;
use base::display::one_line;
use base::{End, Failure, RelPath, RunReport, TestId, Verdict};
use regex::regex;
use system::{Command, Exit};

use super::invocation::Arguments;
use super::libtest::{Log, Status, account};
use super::output::Output;
use super::package::{Metadata, Unit};
use super::workspace::CargoTest;
use super::{Cargo, DOCTEST};
use crate::framework::{Purpose, Request, Selection};
use crate::launcher::Reach;
use crate::own_command::{OwnCommand, OwnRun};
use crate::runners::clock::Clock;
use crate::runners::reading::{self, append, asks_for, conclude, failure, read, record};

const RESTART_LIMIT: usize = 12;
const MOST_BACKTRACES: usize = 5;
/// What makes insta, expect-test and snapbox rewrite their snapshots.
const UPDATING: [(&str, &str); 3] = [("INSTA_UPDATE", "always"), ("UPDATE_EXPECT", "1"), ("SNAPSHOTS", "overwrite")];

pub struct Run<'a> {
    cargo: &'a CargoTest,
    metadata: &'a Metadata,
    wanted: &'a [TestId],
    arguments: Arguments,
    clock: Clock,
    report: RunReport,
    /// A start for one member's library runs those of the others too. By its flag and filters.
    shared: HashMap<Vec<String>, (Output, Exit)>,
    /// Tests are left out by name, which would mean other tests in another member.
    has_skips: bool,
    updates_snapshots: bool,
}

impl<'a> Run<'a> {
    pub fn new(cargo: &'a CargoTest, metadata: &'a Metadata, wanted: &'a [TestId], budget: Option<Duration>) -> Self {
        let settings = &cargo.launcher.settings;
        let (arguments, clock) = (Arguments::new(&settings.test_args), Clock::new(&cargo.launcher, budget));
        let (report, shared) = Default::default();
        Self { cargo, metadata, wanted, arguments, clock, report, shared, has_skips: false, updates_snapshots: false }
    }

    pub async fn own(mut self, command: &OwnCommand) -> Result<OwnRun> {
        let (output, exit) = self.execute(Arguments::new(&command.arguments).whole(self.cargo.test())).await?;
        append(&mut self.report.output, &output.text());
        let mut is_cut_short = !matches!(exit, Exit::Code(_)) || (!exit.success() && !output.build.errors.is_empty());
        for unit in self.metadata.units(self.cargo.launcher.tree()) {
            let Some((log, exit)) = output.of(&unit, exit) else { continue };
            self.record_all(&unit, log);
            is_cut_short |= log.unfinished;
            if let (true, End::Crashed(how)) = (log.statuses.is_empty() && !log.unfinished, self.clock.cut_short(exit))
            {
                self.judge_whole(&unit, log, exit, &how);
            }
        }
        if is_cut_short {
            self.report.end = self.clock.cut_short(exit);
        }
        let report = conclude(self.report, self.wanted, &Cargo, &self.cargo.launcher.shadow);
        Ok(OwnRun::new(command.clone(), report, exit.success() && !is_cut_short))
    }

    pub async fn trial(mut self, request: &Request) -> Result<RunReport> {
        self.updates_snapshots = request.purpose == Purpose::Snapshots;
        let no_skips = BTreeSet::new();
        let skip = if let Selection::Suite { skip, .. } = &request.selection { skip } else { &no_skips };
        self.has_skips = !skip.is_empty();
        let is_suite = asks_for(self.wanted, &self.cargo.home);
        let mut units = self.metadata.units(self.cargo.launcher.tree());
        units.retain(|unit| {
            unit.is_tested && (self.is_selected(unit) || !is_suite) && !self.files_with_tests(unit).is_empty()
        });
        let is_plain = |unit: &&Unit| !unit.is_doc() && unit.features.is_empty() && self.is_selected(unit);
        let flags: BTreeSet<_> = units.iter().filter(is_plain).map(|unit| &unit.flag).collect();
        if flags.len() > 2 {
            // One build makes them all side by side. Whatever fails in it fails again in its own unit.
            self.execute(self.arguments.with_all_members(self.cargo.test()).arg("--no-run").args(flags)).await?;
        }
        for unit in &units {
            self.unit(unit, skip).await?;
        }
        Ok(conclude(self.report, self.wanted, &Cargo, &self.cargo.launcher.shadow))
    }

    fn is_selected(&self, unit: &Unit) -> bool {
        unit.is_default || self.arguments.selects_packages()
    }

    /// The files of a unit that are wanted, and may hold its kind of test.
    fn files_with_tests(&self, unit: &Unit) -> Vec<RelPath> {
        let is_kind = |id: &&TestId| id.is_scope() || id.name.ends_with(DOCTEST) == unit.is_doc();
        let wanted: Vec<_> = self.wanted.iter().filter(is_kind).cloned().collect();
        let signs: &[&str] = if unit.is_doc() { &["```", "~~~", "include_str!", "///     "] } else { &["test"] };
        let may_hold = |file: &RelPath| {
            let source = read(&file.under(self.cargo.launcher.shadow.tree()));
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
            let (mut log, exit) = self.start(unit, &filters, false).await?;
            append(&mut self.report.output, &log.text);
            self.add_backtraces(unit, &mut log).await?;
            self.record_all(unit, &log);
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
            let listed = self.start(unit, &listing, false).await?.0.listed;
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
                self.record(unit, test, self.failed(unit, cause.unwrap_or(&how), last_words));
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

    /// A test can see that backtraces are on, so only those that have failed without them are run with them.
    async fn add_backtraces(&mut self, unit: &Unit, log: &mut Log) -> Result<()> {
        let launcher = &self.cargo.launcher;
        let is_shown = launcher.reach() == Reach::Usual && std::env::var_os("RUST_BACKTRACE").is_none();
        if is_shown && !unit.is_doc() && !log.printed.is_empty() {
            let failed = log.printed.keys().take(MOST_BACKTRACES).cloned();
            let filters: Vec<_> = failed.chain(["--exact".to_owned()]).collect();
            log.printed.extend(self.start(unit, &filters, true).await?.0.printed);
        }
        Ok(())
    }

    async fn start(&mut self, unit: &Unit, filters: &[String], has_backtraces: bool) -> Result<(Log, Exit)> {
        let features = unit.feature_flags(self.cargo.launcher.tree(), self.wanted);
        let selection: Vec<_> = [unit.flag.clone()].into_iter().chain(features).collect();
        let finish = |command: Command| {
            let command = self.arguments.filtered(filters, command.args(&selection));
            // Frames for panics, and none in the errors that tests compare.
            if has_backtraces { command.env("RUST_BACKTRACE", "1").env("RUST_LIB_BACKTRACE", "0") } else { command }
        };
        let own_part = |output: &Output, exit| output.of(unit, exit).map(|(log, exit)| (log.clone(), exit));

        if self.is_selected(unit) && (self.metadata.has_one_package() || !self.has_skips) {
            let key = [&selection, filters, &[has_backtraces.to_string()]].concat();
            if !self.shared.contains_key(&key) {
                let ran = self.execute(finish(self.arguments.with_all_members(self.cargo.test()))).await?;
                self.shared.insert(key.clone(), ran);
            }
            let (output, exit) = &self.shared[&key];
            let is_to_blame = output.build.errors.contains(&format!("could not compile `{}`", unit.package));
            let unbuilt = (is_to_blame || self.metadata.has_one_package()).then(|| (output.build.clone(), *exit));
            if let Some(part) = own_part(output, *exit).or(unbuilt) {
                return Ok(part);
            }
        }
        // Alone, where another member does not build or the user's run leaves this one out.
        let (output, exit) = self.execute(finish(self.arguments.with_only(unit, self.cargo.test()))).await?;
        Ok(own_part(&output, exit).unwrap_or((output.build, exit)))
    }

    async fn execute(&self, command: Command) -> Result<(Output, Exit)> {
        let mut output = Output::new(self.cargo.launcher.tree());
        let updating = UPDATING.iter().filter(|_| self.updates_snapshots);
        let command = updating.fold(command, |command, (name, value)| command.env(name, value));
        self.clock.building();
        let finished = command.run_until(self.clock.expired(), |line| output.read(line, &self.clock)).await?;
        Ok((output, finished.exit))
    }

    fn record_all(&mut self, unit: &Unit, log: &Log) {
        for test in log.statuses.keys().chain(log.printed.keys()) {
            let verdict = match log.status(test) {
                Some(Status::Passed) => Verdict::Passed,
                Some(Status::Ignored(why)) => Verdict::Skipped(why),
                _ => {
                    let (message, detail) = account(log.printed.get(test).map_or("the test failed", String::as_str));
                    self.failed(unit, &message, &detail)
                }
            };
            self.record(unit, test, verdict);
        }
    }

    /// A unit that named no test: it did not build, it has its own harness, or nothing matched.
    fn judge_whole(&mut self, unit: &Unit, log: &Log, exit: Exit, how: &str) {
        let manifest = read(&unit.manifest);
        let has_own_harness =
            manifest.replace(' ', "").contains("harness=false") && !log.text.contains("test result: ");
        let verdict = match (log.built, exit.success()) {
            (true, true) if has_own_harness && !unit.is_doc() => Verdict::Passed,
            (_, true) => return,
            (false, _) if log.errors.contains("requires the features") => return,
            (false, _) if !log.errors.is_empty() => {
                let first = log.errors.split("\n\n").next().unwrap_or_default();
                match self.failed(unit, first, &log.errors) {
                    Verdict::Failed(found) => {
                        Verdict::Failed(Failure { setup: setup_problem(&log.errors, &found.message), ..found })
                    }
                    other => other,
                }
            }
            _ => self.failed(unit, how, &log.text),
        };
        let shadow = &self.cargo.launcher.shadow;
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

    fn failed(&self, unit: &Unit, message: &str, detail: &str) -> Verdict {
        let shadow = &self.cargo.launcher.shadow;
        // Panics and compiler errors are placed from the workspace, and backtraces from the package.
        let detail =
            detail.replace(" at ./", &format!(" at {}/", unit.folder.under(self.cargo.launcher.tree()).display()));
        Verdict::Failed(failure(shadow, &self.metadata.workspace_root, message, &detail))
    }

    fn record(&mut self, unit: &Unit, test: &str, verdict: Verdict) {
        let example = regex!(r"^(.+?) - (.*?) ?\(line \d+\)$");
        let id = match example.captures(test) {
            Some(found) => {
                let file = self.cargo.launcher.shadow.locate(&self.metadata.workspace_root.join(&found[1]));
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
