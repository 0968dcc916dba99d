//! Runs the project's scripts. A trial runs the script that owns its tests, narrowed to them, and starts it again for
//! the files that a crash or a hang kept from running.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use base::display::{clip, strip_colours};
use base::{End, RelPath, RunReport, TestId, Verdict};
use parking_lot::Mutex;
use system::{Command, Exit};

use super::commands::{Commands, INSTALL};
use super::events::Events;
use super::hooks::{EVENTS, Order, Tracing, Trial};
use super::selection::Named;
use super::steps::Steps;
use super::traces::Traces;
use super::{Node, project};
use crate::framework::{Framework, Purpose, Request, Runner, Selection};
use crate::launcher::Launcher;
use crate::own_command::{OwnCommand, OwnRun};
use crate::runners::clock::{Clock, TICK};
use crate::runners::hits::{self, Probe};
use crate::runners::reading::{self, append, asks_for, conclude, record};

const RESTART_LIMIT: usize = 6;
const PATTERN_LIMIT: usize = 100_000;
const MOST_MEMBERS: usize = 50;

pub struct NodeTest {
    launcher: Arc<Launcher>,
    home: RelPath,
    runner: Node,
    commands: Commands,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// For each test file, the first command that ran it.
    owners: BTreeMap<RelPath, OwnCommand>,
    /// Files that have outlasted `test_timeout`.
    hung: BTreeSet<RelPath>,
    /// For each file that has failed, how many runners its script had started by the end of that run.
    failing_runners: BTreeMap<RelPath, usize>,
}

/// One start of a command.
#[derive(Default)]
struct Ran {
    report: RunReport,
    traces: Traces,
    files: BTreeSet<RelPath>,
    failed_steps: Vec<String>,
    has_succeeded: bool,
}

#[async_trait]
impl Runner for NodeTest {
    async fn trial(&self, request: &Request) -> Result<RunReport> {
        let first = match &request.selection {
            Selection::Only(first) | Selection::Suite { first, .. } => first,
        };
        let is_traced = request.purpose == Purpose::Coverage && !first.iter().all(TestId::is_scope);
        let (mut report, traces) = self.run_wanted(request, is_traced.then(|| self.tracing(first))).await?;
        report.coverage = traces.coverage(&report);
        Ok(report)
    }

    fn traces_each_test(&self) -> bool {
        true
    }

    fn can_inspect(&self) -> bool {
        true
    }

    async fn inspect(&self, tests: &[TestId], file: &RelPath, line: u32, expressions: &[String]) -> Result<String> {
        let probe = Some(Probe { file: file.under(self.launcher.tree()), line, expressions: expressions.to_vec() });
        let tracing = Tracing { probe, ..self.tracing(tests) };
        let (report, traces) = self.run_wanted(&Request::only(tests.to_vec()), Some(tracing)).await?;
        Ok(self.launcher.shadow.hide(&hits::describe(&traces.into_hits(), file, line, &report)))
    }

    fn own_command(&self) -> OwnCommand {
        self.commands.for_path(&self.home).swap_remove(0)
    }

    async fn further_commands(&self, seen: &RunReport, targets: &[TestId], changed: &[RelPath]) -> Vec<OwnCommand> {
        let is_seen = |path: &RelPath| seen.results.keys().any(|id| id.file.is_within(path));
        let unseen: Vec<_> = targets.iter().filter(|id| !is_seen(&id.file)).collect();
        let unowned: Vec<_> =
            unseen.iter().filter(|id| !self.seen.lock().owners.contains_key(&id.file)).copied().cloned().collect();
        if !unowned.is_empty() {
            _ = self.trial(&Request::only(unowned)).await;
        }
        let owners = unseen.iter().filter_map(|id| self.seen.lock().owners.get(&id.file).cloned());
        // A root whose script runs no test leaves that to its members.
        let packages: Vec<_> = match seen.results.is_empty() && targets.is_empty() {
            true => self.commands.packages().take(MOST_MEMBERS).collect(),
            false => changed
                .iter()
                .filter_map(|file| reading::folder_with(self.launcher.tree(), file, "package.json"))
                .collect(),
        };
        let packages = packages.iter().filter(|package| package.is_within(&self.home) && !is_seen(package));
        let mut commands = vec![self.own_command()];
        for command in owners.chain(packages.filter_map(|package| self.commands.test_script(package))) {
            if !commands.contains(&command) {
                commands.push(command);
            }
        }
        commands.split_off(1)
    }

    async fn run_own(&self, command: &OwnCommand, budget: Option<Duration>) -> Result<OwnRun> {
        let (clock, wanted) = (Clock::new(&self.launcher, budget), [TestId::all_in(self.home.clone())]);
        let ran = self.execute(command, None, &wanted, Steps::All, &clock).await?;
        let report = conclude(ran.report, &wanted, &self.runner, &self.launcher.shadow);
        let mut run = OwnRun::new(command.clone(), report, ran.has_succeeded || !ran.failed_steps.is_empty());
        run.failed_steps.extend(ran.failed_steps);
        Ok(run)
    }

    fn describe(&self) -> Option<String> {
        Some(self.commands.node.display().to_string())
    }

    fn with_environment(&self, command: Command) -> Command {
        self.commands.with_environment(command, &self.home)
    }
}

impl NodeTest {
    pub fn new(launcher: Arc<Launcher>, home: RelPath, runner: Node) -> Result<Self> {
        let commands = Commands::new(launcher.clone(), home.clone(), runner)?;
        Ok(Self { launcher, home, runner, commands, seen: Mutex::default() })
    }

    async fn run_wanted(&self, request: &Request, tracing: Option<Tracing>) -> Result<(RunReport, Traces)> {
        let wanted = reading::wanted(request, &self.home);
        let clock = Clock::new(&self.launcher, request.budget);
        let (mut report, mut traces, mut problem) = (RunReport::default(), Traces::default(), None);
        let mut waiting: Vec<_> = wanted.iter().map(|id| (id.clone(), self.candidates(id, request))).collect();
        while let Some(command) = waiting.iter().find_map(|(_, commands)| commands.first().cloned()) {
            let is_next = |commands: &[OwnCommand]| commands.first() == Some(&command);
            let ids: Vec<_> = waiting.iter().filter(|(_, it)| is_next(it)).map(|(id, _)| id.clone()).collect();
            let trial = Trial { tracing: tracing.clone(), ..self.trial_of(&ids, request) };
            let mut ran = self.run_through(&command, &ids, trial, &clock).await?;
            if ran.files.is_empty() && !ran.has_succeeded && !ran.report.is_out_of_budget() {
                problem.get_or_insert((command.clone(), ran.report.output.clone()));
            }
            waiting.retain(|(id, _)| !ran.files.iter().any(|file| file.is_within(&id.file)));
            waiting.iter_mut().filter(|(_, it)| is_next(it)).for_each(|(_, commands)| _ = commands.remove(0));
            report.results.append(&mut ran.report.results);
            append(&mut report.output, &ran.report.output);
            traces.append(ran.traces);
            if ran.report.end != End::Complete && (!ran.files.is_empty() || ran.report.is_out_of_budget()) {
                report.end = ran.report.end;
                break;
            }
        }
        if let Some((command, output)) = problem.filter(|_| report.results.is_empty() && report.end == End::Complete) {
            let said = self.launcher.shadow.hide(&clip(strip_colours(output.trim()).as_ref(), 1500));
            if self.launcher.is_unpatched() {
                return Err(anyhow!(
                    "`{command}` failed before any test ran; check that it starts, or {INSTALL}:\n{said}"
                ));
            }
            report.end = End::Crashed(format!("`{command}` failed before any test ran:\n{said}"));
        }
        self.named(&wanted).iter().for_each(|named| gather_under_id(named, &mut report));
        Ok((conclude(report, &wanted, &self.runner, &self.launcher.shadow), traces))
    }

    /// A survey asks for files that it only guesses to be tests, so it gets no more than the user's usual run holds.
    fn candidates(&self, id: &TestId, request: &Request) -> Vec<OwnCommand> {
        let owner = self.seen.lock().owners.get(&id.file).cloned();
        match owner {
            Some(owner) => vec![owner],
            None if matches!(request.purpose, Purpose::Coverage | Purpose::Listing) => vec![self.own_command()],
            None if id.file == self.home => vec![self.own_command()],
            None => self.commands.for_path(&id.file),
        }
    }

    fn named(&self, wanted: &[TestId]) -> Vec<Named> {
        let mut discovered = BTreeMap::new();
        let named = wanted.iter().filter(|id| !id.is_scope()).map(|id| {
            let discover = || reading::discovered(&self.runner, &self.launcher.shadow, &id.file);
            Named::new(id, discovered.entry(&id.file).or_insert_with(discover))
        });
        named.collect()
    }

    /// For the names of those of `wanted` that have one.
    fn pattern(&self, wanted: &[TestId]) -> String {
        let runner_of = |named: &Named| project::runner_of(self.launcher.tree(), &named.id.file).unwrap_or(self.runner);
        let patterns: BTreeSet<_> =
            self.named(wanted).iter().flat_map(|named| named.patterns(runner_of(named))).collect();
        // Early versions of Vitest start a name with that of the nameless suite around it.
        format!("^ ?(?:{})$", Vec::from_iter(patterns).join("|"))
    }

    fn tracing(&self, targets: &[TestId]) -> Tracing {
        Tracing { tree: self.launcher.tree().to_owned(), targets: self.pattern(targets), probe: None }
    }

    fn trial_of(&self, wanted: &[TestId], request: &Request) -> Trial {
        let tree = self.launcher.tree();
        let names = (!wanted.iter().any(TestId::is_scope)).then(|| self.pattern(wanted));
        let mut trial = Trial {
            paths: wanted.iter().map(|id| id.file.under(tree)).collect(),
            names: names.filter(|names| names.len() < PATTERN_LIMIT),
            lists: request.purpose == Purpose::Listing,
            updates_snapshots: request.purpose == Purpose::Snapshots,
            ..Trial::default()
        };
        if let Selection::Suite { skip, .. } = &request.selection {
            // Single tests cannot be left out, but waiting again for one that hangs or crashes would gain nothing.
            let is_lost = |id: &&TestId| id.is_scope() || self.seen.lock().hung.contains(&id.file);
            trial.skip = skip.iter().filter(is_lost).map(|id| id.file.under(tree)).collect();
        }
        trial
    }

    /// Runs those of `wanted` that a command holds.
    async fn run_through(
        &self,
        command: &OwnCommand,
        wanted: &[TestId],
        mut trial: Trial,
        clock: &Clock,
    ) -> Result<Ran> {
        let (tree, mut all) = (self.launcher.tree(), Ran::default());
        for _ in 0..=RESTART_LIMIT {
            if !asks_for(wanted, &self.home) || !trial.skip.is_empty() {
                trial.files = Some(self.test_files(wanted).iter().map(|file| file.under(tree)).collect());
            }
            let is_known = wanted.iter().any(|id| self.seen.lock().owners.contains_key(&id.file));
            if !is_known && self.commands.is_other_script(command) && *command != self.own_command() {
                let nothing = Trial { names: Some("^$".to_owned()), tracing: None, ..trial.clone() };
                if self.execute(command, Some(nothing), wanted, Steps::Runners, clock).await?.files.is_empty() {
                    return Ok(Ran { has_succeeded: true, ..all });
                }
            }
            let mut ran = self.execute(command, Some(trial.clone()), wanted, Steps::AllButLinters, clock).await?;
            all.report.results.append(&mut ran.report.results);
            append(&mut all.report.output, &ran.report.output);
            all.traces.append(ran.traces);
            (all.report.end, all.has_succeeded) = (ran.report.end, ran.has_succeeded);
            if !matches!(all.report.end, End::Crashed(_)) || ran.files.is_empty() {
                all.files.extend(ran.files);
                break;
            }
            trial.skip.extend(ran.files.iter().map(|file| file.under(tree)));
            all.files.extend(ran.files);
            if wanted.iter().all(|id| all.files.contains(&id.file)) {
                all.report.end = End::Complete;
                break;
            }
        }
        Ok(all)
    }

    /// Starts a command once. The files that were running when it died have failed.
    async fn execute(
        &self,
        command: &OwnCommand,
        trial: Option<Trial>,
        wanted: &[TestId],
        kept: Steps,
        clock: &Clock,
    ) -> Result<Ran> {
        let shadow = &self.launcher.shadow;
        let scratch = tempfile::tempdir_in(shadow.tmp())?;
        let mut events = Events::create(&scratch.path().join(EVENTS), shadow, &command.folder)?;
        let is_trial = trial.is_some();
        let mut order = Order::default();
        order.trial = trial;
        let (process, steps) = self.commands.prepare(command, order, kept, scratch.path())?;
        // A trial has nothing to learn from the script's steps after the one in which its files fail, or once did.
        let failing_runners = |id: &TestId| self.seen.lock().failing_runners.get(&id.file).copied();
        let needed =
            wanted.iter().map(failing_runners).collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
        let is_settled = |events: &Events<'_>| {
            let has_ended = |id: &TestId| events.ended.contains(&id.file);
            let [started, completed] = events.runners;
            is_trial
                && started == completed
                && wanted.iter().all(has_ended)
                && (events.report.failures().next().is_some() || needed.is_some_and(|needed| completed >= needed))
        };
        let follow = async {
            while !clock.is_expired() && !is_settled(&events) {
                tokio::time::sleep(TICK).await;
                events.catch_up(clock);
            }
        };
        clock.building();
        let finished = process.run_until(follow, |_| {}).await?;
        events.catch_up(clock);

        let exit = events.status.filter(|_| finished.success()).map_or(finished.exit, Exit::Code);
        let running = events.running();
        let was_stopped = !matches!(finished.exit, Exit::Code(_)) && !is_settled(&events);
        if was_stopped || !running.is_empty() {
            events.report.end = clock.cut_short(exit);
        }
        if let End::Crashed(how) = &events.report.end {
            let verdict = events.failed(&format!("{how}\n{}", clip(&finished.stdout, 4000)));
            self.seen.lock().hung.extend(running.iter().filter(|_| exit == Exit::TimedOut).cloned());
            running.iter().for_each(|file| record(&mut events.report, TestId::all_in(file.clone()), verdict.clone()));
        }
        self.fail_silent_files(&mut events, wanted);

        let files: BTreeSet<_> = &events.started | &events.ended;
        for file in &files {
            self.seen.lock().owners.entry(file.clone()).or_insert_with(|| command.clone());
        }
        for (id, _) in events.report.failures() {
            let mut seen = self.seen.lock();
            let known = seen.failing_runners.entry(id.file.clone()).or_default();
            *known = events.runners[0].max(*known);
        }
        let spelled =
            |(number, folder): &(usize, RelPath)| Some(OwnCommand::new(folder, steps.get(*number)?, &[]).to_string());
        let failed_steps = events.failed_steps.iter().filter_map(spelled).collect();
        let report = RunReport { output: finished.stdout, ..events.report };
        Ok(Ran { report, traces: events.traces, files, failed_steps, has_succeeded: exit.success() })
    }

    /// `node --test` passes a file that exits with status 0 before its tests have been reported. So it does one
    /// that defines its tests only under some condition, which is why only a file that was asked for fails.
    fn fail_silent_files(&self, events: &mut Events<'_>, wanted: &[TestId]) {
        for file in events.ended.iter().filter(|file| wanted.iter().any(|id| id.file == **file)) {
            let is_builtin = project::runner_of(self.launcher.tree(), file).unwrap_or(self.runner) == Node::Builtin;
            if !is_builtin || events.report.results.keys().any(|id| id.file == *file) {
                continue;
            }
            let is_asked = |test: &TestId| wanted.iter().any(|id| id.file == *file && id.covers(test));
            if reading::discovered(&Node::Builtin, &self.launcher.shadow, file).iter().any(is_asked) {
                let verdict = events.failed("did not run: the process exited before it reported any test");
                events.report.results.insert(TestId::all_in(file.clone()), verdict);
            }
        }
    }

    /// The files that ids name, and the test files of `node --test` in the folders that they name.
    fn test_files(&self, wanted: &[TestId]) -> Vec<RelPath> {
        let (shadow, runner) = (&self.launcher.shadow, Node::Builtin);
        let (files, folders): (Vec<_>, Vec<_>) =
            wanted.iter().cloned().partition(|id| id.file.under(shadow.tree()).is_file());
        let is_test = |file: &&RelPath| {
            asks_for(&folders, file)
                && runner.may_hold_tests(file)
                && project::runner_of(shadow.tree(), file).is_none_or(|found| found == runner)
                && !reading::discovered(&runner, shadow, file).is_empty()
        };
        let inside = shadow.files().iter().filter(is_test).cloned();
        files.into_iter().map(|id| id.file).chain(inside).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// Gives an id that is not the runner's own spelling, such as a table's title, the verdict of all that it stands for.
fn gather_under_id(named: &Named, report: &mut RunReport) {
    let id = &named.id;
    if report.results.keys().any(|known| id.covers(known)) {
        return;
    }
    let matcher = named.matcher();
    let stands_for = |known: &TestId, verdict: &Verdict| match known.covers(id) {
        // A suite's own failure, as in a hook, holds for the tests in it.
        true => !known.is_scope() && !verdict.passed(),
        false => known.file == id.file && matcher.as_ref().is_some_and(|matcher| matcher.is_match(&known.name)),
    };
    let verdicts: Vec<_> = report
        .results
        .iter()
        .filter(|(known, verdict)| stands_for(known, verdict))
        .map(|(_, verdict)| verdict.clone())
        .collect();
    for verdict in verdicts {
        record(report, id.clone(), verdict);
    }
}
