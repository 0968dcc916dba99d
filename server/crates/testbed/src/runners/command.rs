//! Any other framework, through the `test_command` setting: by its JUnit reports, or by its exit status alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use base::config::Settings;
use base::display::{clip, one_line, pattern};
use base::{End, RelPath, RunReport, Shell, TestId, Verdict};
use languages::Language;
use regex::{Regex, regex};
use system::{Command, Exit, Finished, Layer};
use tree_sitter::Tree;

use super::clock::{Clock, TICK};
use super::reading::{self, conclude, failure, wanted};
use super::{FRAMEWORKS, junit, node};
use crate::framework::{Discovered, Framework, Request, Role, Runner};
use crate::launcher::{Counter, Launcher};
use crate::own_command::{OwnCommand, OwnRun};

const REPORT_PLACEHOLDER: &str = "{junit}";
/// The longest run, in multiples of `test_timeout`, until one has shown how long the command takes.
const MOST_TIMEOUTS: u32 = 30;
const REPORT_SIZE_LIMIT: u64 = 64 << 20;

pub struct TestCommand;

#[async_trait]
impl Framework for TestCommand {
    fn name(&self) -> &'static str {
        "command"
    }

    fn may_hold_tests(&self, _file: &RelPath) -> bool {
        false
    }

    fn home(&self, _root: &Path, _file: &RelPath, settings: &Settings) -> Option<RelPath> {
        settings.test_command.as_ref().map(|_| RelPath::default())
    }

    /// The command may well start a framework that we can read.
    fn discover(&self, file: &RelPath, source: &str, tree: &Tree) -> Vec<Discovered> {
        let reader = others().find(|framework| framework.may_hold_tests(file));
        reader.map(|framework| framework.discover(file, source, tree)).unwrap_or_default()
    }

    fn generates(&self, written: &str, run: &str) -> bool {
        others().any(|framework| framework.generates(written, run))
    }

    /// Goes by the conventions of other languages. Those that we parse are judged by their own frameworks.
    fn role(&self, file: &RelPath, _text: &str) -> Role {
        static TEST: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r"(^|/)(tests?|Tests|spec|[^/]+\.Tests)/",
                r"|(^|/)(test_[^/]*|(run[-_])?tests?\.[^/.]+)$",
                r"|([-_.](tests?|spec)|[a-z](Tests?|Spec))\.(sh|bash|bat|cmd|ps1|c|cc|cpp|cs|java|kt|scala|swift|rb|php|exs|lua|dart|hs|zig)$",
                r"|\.(bats|t)$",
            ))
        });
        if matches!(file.name(), ".rspec" | "phpunit.xml" | "phpunit.xml.dist" | ".busted") {
            Role::Settings
        } else if Language::of(file.as_str()).is_none() && TEST.is_match(file.as_str()) {
            Role::Test
        } else {
            Role::Source
        }
    }

    /// The scripts that the command runs. Its other arguments may be the very sources that need the fix.
    fn own_files(&self, settings: &Settings) -> Vec<RelPath> {
        let commands = settings.test_command.iter().flat_map(|script| script.split(['&', '|', ';', '\n']));
        let scripts = commands.flat_map(|command| {
            let mut words = command.split_whitespace().filter(|word| !word.contains('=') && !word.starts_with('-'));
            match words.next().unwrap_or_default() {
                "make" => vec!["Makefile", "makefile", "GNUmakefile"],
                "just" => vec!["justfile", "Justfile"],
                "rake" => vec!["Rakefile"],
                "sh" | "bash" | "zsh" | "python" | "python3" | "py" | "node" | "ruby" | "perl" | "lua" | "php"
                | "powershell" | "pwsh" | "call" => words.take(1).collect(),
                program => vec![program],
            }
        });
        let endings: &[&str] = if Shell::OWN == Shell::Cmd { &["", ".bat", ".cmd"] } else { &[""] };
        let named = scripts.map(|script| script.trim_matches(['"', '\'']));
        named.flat_map(|script| endings.iter().filter_map(move |end| RelPath::new(format!("{script}{end}")))).collect()
    }

    async fn start(&self, launcher: Arc<Launcher>, home: &RelPath) -> Result<Box<dyn Runner>> {
        let script = launcher.settings.test_command.clone().context("set `test_command` in testmend.toml")?;
        node::link_packages(&launcher).await?;
        // The command needs each language's environment to lead into the shadow, as that language's runner does.
        let (files, mut environments) = (launcher.shadow.files(), Vec::new());
        for framework in others().filter(|framework| !node::is_node(*framework)) {
            let mut known = files.iter().filter(|file| Language::of(file.as_str()).is_some());
            if let Some(home) = known.find_map(|file| framework.home(launcher.shadow.root(), file, &launcher.settings))
            {
                environments.extend(framework.start(launcher.clone(), &home).await);
            }
        }
        let (layers, home, (has_reported, usual_time)) =
            (node::package_layers(&launcher), home.clone(), Default::default());
        Ok(Box::new(Script { launcher, home, script, environments, layers, has_reported, usual_time }))
    }
}

fn others() -> impl Iterator<Item = &'static dyn Framework> {
    FRAMEWORKS.iter().copied().filter(|framework| framework.name() != TestCommand.name())
}

struct Script {
    launcher: Arc<Launcher>,
    home: RelPath,
    script: String,
    environments: Vec<Box<dyn Runner>>,
    layers: Vec<Layer>,
    /// Once the command has written a report, its exit status alone never passes again.
    has_reported: AtomicBool,
    /// How long the first run took that succeeded.
    usual_time: OnceLock<Duration>,
}

#[async_trait]
impl Runner for Script {
    async fn trial(&self, request: &Request) -> Result<RunReport> {
        let (shadow, settings) = (&self.launcher.shadow, &self.launcher.settings);
        let scratch = tempfile::tempdir_in(shadow.tmp())?;
        let mut script = self.script.trim().replace(REPORT_PLACEHOLDER, &Shell::OWN.variable("TESTMEND_JUNIT"));
        if !settings.test_args.is_empty() {
            script.push_str(Shell::OWN.all_arguments());
        }
        let command =
            self.with_environment(self.launcher.shell(&script, &self.home)).args(&settings.test_args).merge_output();
        let command =
            node::without_watching(command, scratch.path())?.env("TESTMEND_JUNIT", scratch.path().join("junit.xml"));

        let places = [self.launcher.written(), scratch.path().to_owned()];
        let before = xml_files(&places);
        // The command cannot be split, so a budget would only throw away all that it had done.
        let finished = self.run_while_it_progresses(command, &scratch.path().join("junit.xml")).await?;
        let written = xml_files(&places).into_iter().filter(|(path, time)| before.get(path) != Some(time));
        let cases: Vec<_> = written.flat_map(|(path, _)| junit::parse(&reading::read(&path))).flatten().collect();

        if cases.is_empty() && finished.exit.is_not_started() && is_about_the_command(&finished.stdout) {
            let said = one_line(&shadow.hide(&finished.stdout), 300);
            bail!("`test_command` could not be started ({said}); install what it needs, or correct it");
        }
        let report = if cases.is_empty() { self.by_status(&finished) } else { self.by_cases(cases, &finished) };
        let wanted = if self.names_tests() { wanted(request, &self.home) } else { vec![self.whole()] };
        Ok(conclude(RunReport { output: finished.stdout, ..report }, &wanted, &TestCommand, shadow))
    }

    fn own_command(&self) -> OwnCommand {
        OwnCommand::new(&self.home, self.script.trim(), &self.launcher.settings.test_args)
    }

    /// Every trial is that command already, and fails as a whole where no test explains its status.
    async fn run_own(&self, command: &OwnCommand, _budget: Option<Duration>) -> Result<OwnRun> {
        Ok(OwnRun::new(command.clone(), self.trial(&Request::only([self.whole()])).await?, true))
    }

    fn with_environment(&self, command: Command) -> Command {
        let command = command.prepend_path(self.launcher.tree().join("node_modules/.bin")).with_layers(&self.layers);
        self.environments.iter().fold(command, |command, runner| runner.with_environment(command))
    }

    fn installed(&self) -> Vec<PathBuf> {
        self.environments.iter().flat_map(|runner| runner.installed()).collect()
    }

    fn names_tests(&self) -> bool {
        self.has_reported.load(Ordering::Relaxed) || self.script.contains(REPORT_PLACEHOLDER)
    }

    /// Every run holds every test.
    fn orders_tests(&self) -> bool {
        true
    }
}

impl Script {
    /// `test_timeout` starts anew whenever the command prints something or adds to its report.
    async fn run_while_it_progresses(&self, command: Command, report: &Path) -> Result<Finished> {
        let (limit, printed) = (self.launcher.settings.test_timeout.duration(), Counter::default());
        // An endless loop can print too.
        let longest = self.usual_time.get().map_or(limit * MOST_TIMEOUTS, |known| limit + *known * 5);
        let started = Instant::now();
        let silence = async {
            let (mut seen, mut since) = (None, started);
            while since.elapsed() < limit && started.elapsed() < longest {
                tokio::time::sleep(TICK).await;
                let now = Some((printed.get(), report.metadata().map_or(0, |file| file.len())));
                if now != seen {
                    (seen, since) = (now, Instant::now());
                }
            }
        };
        let finished = command.run_with(|_| printed.add_one(), silence).await?;
        if finished.success() {
            self.usual_time.get_or_init(|| started.elapsed());
        }
        Ok(finished)
    }

    fn whole(&self) -> TestId {
        TestId::all_in(self.home.clone())
    }

    fn by_cases(&self, cases: Vec<junit::Case>, finished: &Finished) -> RunReport {
        let shadow = &self.launcher.shadow;
        self.has_reported.store(true, Ordering::Relaxed);
        let mut results = junit::results(cases, self.launcher.tree(), shadow.files());
        for verdict in results.values_mut() {
            if let Verdict::Failed(found) = verdict {
                let detail =
                    if found.detail.is_empty() { clip(&finished.stdout, 4000) } else { found.detail.as_str().into() };
                *found = failure(shadow, shadow.tree(), &found.message, &detail);
            }
        }
        let mut report = RunReport { results, ..RunReport::default() };
        if !finished.success() && report.failures().next().is_none() {
            report.results.insert(self.whole(), self.failed(finished));
        }
        report
    }

    fn by_status(&self, finished: &Finished) -> RunReport {
        let mut report = RunReport::default();
        if !finished.success() {
            report.results.insert(self.whole(), self.failed(finished));
        } else if self.names_tests() {
            report.end = End::Crashed("`test_command` wrote no JUnit report with a test in it".to_owned());
        } else {
            report.results.insert(self.whole(), Verdict::Passed);
        }
        report
    }

    fn failed(&self, finished: &Finished) -> Verdict {
        let how = match finished.exit {
            Exit::TimedOut => Clock::new(&self.launcher, None).timed_out(),
            exit => exit.to_string(),
        };
        let message = format!("the test command {how}\n{}", clip(finished.stdout.trim(), 600));
        Verdict::Failed(failure(&self.launcher.shadow, self.launcher.shadow.tree(), &message, &finished.stdout))
    }
}

/// A script under test can fail with the same statuses, and that is a fixable failure. Our own shell is named `sh`.
fn is_about_the_command(output: &str) -> bool {
    Shell::OWN == Shell::Cmd || regex!(r"(?m)^sh: ").is_match(output)
}

fn xml_files(folders: &[PathBuf; 2]) -> BTreeMap<PathBuf, SystemTime> {
    let mut walk = ignore::WalkBuilder::new(&folders[0]);
    walk.add(&folders[1]).standard_filters(false);
    walk.filter_entry(|entry| !matches!(entry.file_name().to_str(), Some(".git" | "node_modules" | "site-packages")));
    (walk.build().flatten())
        .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "xml"))
        .filter_map(|entry| {
            let file = entry.metadata().ok().filter(|file| file.len() <= REPORT_SIZE_LIMIT)?;
            Some((entry.into_path(), file.modified().ok()?))
        })
        .collect()
}
