//! Runs a JavaScript runner, and starts it again for the files that a crash or a hang kept from running.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use async_trait::async_trait;
use globset::GlobBuilder;

use super::events::Events;
use super::launch::Launch;
use super::selection::Named;
use super::{Node, project};
use crate::display::{clip, strip_colours};
use crate::process::{Command, Exit};
use crate::runner::clock::{Clock, TICK};
use crate::runner::reading::{self, append, asks_for, conclude, coverage_of_failures, record, wants_coverage};
use crate::runner::{End, Framework, Lines, Request, RunReport, Runner, Selection, Stage, TestId, Verdict};
use crate::workspace::RelPath;

const RESTART_LIMIT: usize = 6;
/// A handle that a test left open can keep a runner alive after its last word.
const EXIT_WAIT: Duration = Duration::from_secs(2);
const PATTERN_LIMIT: usize = 100_000;

pub struct NodeTest {
    pub stage: Arc<Stage>,
    pub launch: Launch,
    /// Files that have outlasted `test_timeout`.
    pub hung: Mutex<BTreeSet<RelPath>>,
}

#[async_trait]
impl Runner for NodeTest {
    async fn run(&self, request: &Request) -> Result<RunReport> {
        let (shadow, runner) = (&self.stage.shadow, self.launch.runner);
        let wanted = reading::wanted(request, &self.launch.home);
        let mut discovered = BTreeMap::new();
        let named: Vec<_> = (wanted.iter().filter(|id| !id.is_scope()))
            .map(|id| {
                Named::new(
                    id,
                    discovered.entry(&id.file).or_insert_with(|| reading::discovered(&runner, shadow, &id.file)),
                )
            })
            .collect();
        let patterns: BTreeSet<_> = named.iter().flat_map(|named| named.patterns(runner)).collect();
        let names = Some(format!("^(?:{})$", Vec::from_iter(patterns).join("|")))
            .filter(|names| named.len() == wanted.len() && names.len() < PATTERN_LIMIT);

        let is_suite = asks_for(&wanted, &self.launch.home);
        let mut files = if is_suite { self.suite_files() } else { Some(self.test_files(&wanted)) };
        if let Selection::Suite { skip, .. } = &request.selection {
            // Single tests cannot be left out, but waiting again for one that hangs would cost minutes.
            let hung: Vec<_> = skip.iter().map(|id| &id.file).filter(|file| self.hung().contains(file)).collect();
            if !hung.is_empty() {
                files.get_or_insert_with(|| self.test_files(&wanted)).retain(|file| !hung.contains(&file));
            }
        }
        let clock = Clock::new(&self.stage.settings, request.budget);
        let covers = wants_coverage(request) && self.launch.can_cover;
        let (mut report, mut lines, mut done) = (RunReport::default(), Lines::new(), BTreeSet::new());
        for restarts in 0.. {
            if files.as_ref().is_some_and(Vec::is_empty) {
                break;
            } else if restarts > RESTART_LIMIT {
                report.end = End::Crashed("earlier tests crashed the test process".to_owned());
                break;
            }
            let scratch = tempfile::tempdir_in(shadow.tmp())?;
            let log = scratch.path().join("events");
            let mut events = Events::create(&log, shadow, &self.launch.home)?;
            let command = self.launch.command(&self.stage, files.as_deref(), names.as_deref(), covers, scratch.path());
            clock.building();
            let finished = command.env("TESTMEND_EVENTS", &log).run_until(follow(&mut events, &clock), |_| {}).await?;
            events.catch_up(&clock);
            append(&mut report.output, &finished.stdout);

            let running: Vec<_> = events.started.difference(&events.ended).cloned().collect();
            match clock.cut_short(finished.exit) {
                _ if events.is_complete => {}
                End::Crashed(_) if events.started.is_empty() && finished.exit != Exit::TimedOut => {
                    let said = shadow.hide(&clip(strip_colours(finished.stdout.trim()).as_ref(), 1500));
                    bail!(
                        "{} {} before running any test; check that `npm test` starts:\n{said}",
                        runner.name(),
                        finished.exit
                    );
                }
                End::Crashed(how) => {
                    let verdict = events.failed(&format!("{how}\n{}", clip(&finished.stdout, 4000)));
                    self.hung().extend(running.iter().filter(|_| finished.exit == Exit::TimedOut).cloned());
                    for file in &running {
                        record(&mut events.report, TestId::all_in(file.clone()), verdict.clone());
                    }
                }
                end => report.end = end,
            }
            self.fail_silent_files(&mut events, &wanted);
            report.results.append(&mut events.report.results);
            lines.append(&mut events.lines);
            if events.is_complete || report.end != End::Complete || running.is_empty() {
                break;
            }
            done.extend(events.started);
            let rest = files.unwrap_or_else(|| self.test_files(&wanted));
            files = Some(rest.into_iter().filter(|file| !done.contains(file)).collect());
        }
        for named in &named {
            gather_under_id(named, &mut report);
        }
        let mut report = conclude(report, &wanted, &runner, shadow);
        report.coverage = coverage_of_failures(&report, lines);
        Ok(report)
    }

    fn describe(&self) -> Option<String> {
        Some(self.launch.node.display().to_string())
    }

    fn equip(&self, command: Command) -> Command {
        self.launch.equip(command, &self.stage)
    }
}

impl NodeTest {
    fn hung(&self) -> MutexGuard<'_, BTreeSet<RelPath>> {
        self.hung.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `node --test` passes a file that exits with status 0 before its tests have been reported. So it does one
    /// that defines its tests only under some condition, which is why only a file that was asked for fails.
    fn fail_silent_files(&self, events: &mut Events<'_>, wanted: &[TestId]) {
        for file in events.ended.iter().filter(|_| self.launch.runner == Node::Builtin) {
            if events.report.results.keys().any(|id| id.file == *file) {
                continue;
            }
            let is_asked = |test: &TestId| wanted.iter().any(|id| id.file == *file && id.covers(test));
            if reading::discovered(&Node::Builtin, &self.stage.shadow, file).iter().any(is_asked) {
                let verdict = events.failed("did not run: the process exited before it reported any test");
                events.report.results.insert(TestId::all_in(file.clone()), verdict);
            }
        }
    }

    /// The files that ids name, and this runner's test files in the folders that they name.
    fn test_files(&self, wanted: &[TestId]) -> Vec<RelPath> {
        let (shadow, runner) = (&self.stage.shadow, self.launch.runner);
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

    /// `None` leaves the choice to the runner. The script of `node --test` counts on a shell to expand its patterns.
    fn suite_files(&self) -> Option<Vec<RelPath>> {
        let (home, paths) = (&self.launch.home, &self.launch.script.paths);
        if self.launch.runner != Node::Builtin || !paths.iter().any(|path| path.contains(['*', '{'])) {
            return None;
        }
        let glob = |path: &String| GlobBuilder::new(path.trim_start_matches("./")).literal_separator(true).build().ok();
        let globs: Vec<_> = paths.iter().filter_map(glob).map(|glob| glob.compile_matcher()).collect();
        let is_named = |path: &str| globs.iter().any(|glob| glob.is_match(path));
        Some(
            self.stage
                .shadow
                .files_where(|path| RelPath::new(path).is_some_and(|file| file.below(home).is_some_and(is_named))),
        )
    }
}

/// Reads events as they come, and completes when the runner should be stopped.
async fn follow(events: &mut Events<'_>, clock: &Clock) {
    let mut completed: Option<Instant> = None;
    while !clock.is_expired() && completed.is_none_or(|at| at.elapsed() < EXIT_WAIT) {
        tokio::time::sleep(TICK).await;
        events.catch_up(clock);
        completed = completed.or(events.is_complete.then(Instant::now));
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
