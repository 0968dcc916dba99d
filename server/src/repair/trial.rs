//! Runs tests on candidates: in forks of a warm process where that is sound, and otherwise in fresh processes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::Problem;
use super::candidate::{Candidate, Change, decorated};
use super::worker::{self, Answer, End, Order, Steps, Watched, Worker};
use crate::runner::{Bench, Failure, Frame, Request, TestId, Verdict};
use crate::syntax::{field_text, lines};
use crate::workspace::RelPath;

/// Processor seconds for a first look at a test that may never end.
const FIRST_LOOK: f64 = 3.0;
/// Processor seconds for a trial of many tests.
const LONG_TRIAL: f64 = 6.0;

pub struct Job<'a> {
    pub candidate: &'a Candidate,
    /// Each test, and whether the rest is pointless once it has failed.
    pub tests: Vec<(&'a TestId, bool)>,
    /// Record what the functions of these changes do.
    pub watch: Vec<&'a Change>,
    /// Call them with further arguments too.
    pub probe: bool,
}

impl<'a> Job<'a> {
    pub fn screen(candidate: &'a Candidate) -> Self {
        Self { candidate, tests: vec![(&candidate.test, true)], watch: Vec::new(), probe: false }
    }
}

#[derive(Default)]
pub struct Outcome {
    /// A test that did not run is missing.
    pub verdicts: BTreeMap<TestId, Verdict>,
    /// The attributes of an object that lacked the one asked for.
    pub names: Vec<String>,
    pub steps: Steps,
    /// Checksums of what the watched functions gave. Empty if they could not be watched.
    pub values: BTreeMap<String, u32>,
    /// It was not tried, and has to be in a fresh process.
    pub needs_import: bool,
}

impl Outcome {
    pub fn passed(&self, test: &TestId) -> bool {
        self.verdicts.get(test).is_some_and(Verdict::passed)
    }

    pub fn failure(&self, test: &TestId) -> Option<&Failure> {
        self.verdicts.get(test)?.failure()
    }
}

pub struct Trials<'a> {
    problem: &'a Problem<'a>,
    bench: Bench<'a>,
    worker: Option<Worker>,
    lanes: usize,
    /// Processor seconds for one test.
    limit: f64,
}

impl<'a> Trials<'a> {
    pub async fn new(problem: &'a Problem<'a>) -> Result<Self> {
        let bench = problem.lab.bench(problem.base).await?;
        let lanes = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self { problem, bench, worker: None, lanes, limit: FIRST_LOOK })
    }

    /// Starts a worker on these test files, and keeps it only if `test` fails in it as it does in a fresh process.
    /// Returns what that run showed.
    pub async fn warm_up(&mut self, files: &[RelPath], test: &TestId) -> Result<Outcome> {
        let runner = self.bench.runner(self.problem.suite).await?;
        let Some(warm) = runner.warm(files).filter(|_| !test.is_scope()) else { return Ok(Outcome::default()) };
        let Ok(Ok(mut worker)) = timeout(super::TIME_LIMIT / 3, Worker::start(warm)).await else {
            return Ok(Outcome::default());
        };
        let Some(&index) = worker.tests.get(test) else { return Ok(Outcome::default()) };
        let order =
            || Order { swaps: vec![], tests: vec![(index, true)], seconds: FIRST_LOOK, watch: vec![], probe: false };
        let answers = worker.run(&[order(), order()], 2).await.unwrap_or_default();
        let kinds: BTreeSet<_> = answers.iter().map(|answer| kind_of_failure(answer).map(str::to_owned)).collect();
        let Some(first) = answers.into_iter().next().filter(|_| !kinds.contains(&None)) else {
            return Ok(Outcome::default());
        };
        if kinds.len() > 1 {
            // The two runs got in each other's way, as tests do that share a file or a port.
            self.lanes = 1;
        }
        self.limit = if first.end == End::Ran { 0.15 + 4.0 * first.seconds } else { 0.5 };
        self.worker = Some(worker);
        Ok(self.outcome(&[test], first))
    }

    pub fn is_warm(&self) -> bool {
        self.worker.is_some()
    }

    pub fn is_quick(&self, candidate: &Candidate) -> bool {
        self.is_warm() && !candidate.needs_import
    }

    /// Whether a quick trial can run this test.
    pub fn knows(&self, test: &TestId) -> bool {
        self.worker.as_ref().is_none_or(|worker| worker.tests.contains_key(test))
    }

    pub async fn run(&mut self, jobs: &[Job<'_>]) -> Result<Vec<Outcome>> {
        let orders: Vec<_> = jobs.iter().map(|job| self.order(job)).collect();
        let is_quick: Vec<_> = orders.iter().map(Option::is_some).collect();
        let orders: Vec<_> = orders.into_iter().flatten().collect();
        let mut answers = Vec::new().into_iter();
        if let Some(worker) = &mut self.worker {
            match worker.run(&orders, self.lanes).await {
                Ok(all) => answers = all.into_iter(),
                // A candidate brought it down. Fresh processes are slower, but still right.
                Err(_) => self.worker = None,
            }
        }
        let mut outcomes = Vec::new();
        for (job, is_quick) in jobs.iter().zip(is_quick) {
            let tests: Vec<_> = job.tests.iter().map(|(test, _)| *test).collect();
            outcomes.push(match is_quick {
                true => match answers.next() {
                    Some(answer) => self.outcome(&tests, answer),
                    None => Outcome { needs_import: true, ..Outcome::default() },
                },
                false => self.run_fresh(job.candidate, &tests).await?,
            });
        }
        Ok(outcomes)
    }

    fn order(&self, job: &Job<'_>) -> Option<Order> {
        let worker = self.worker.as_ref().filter(|_| !job.candidate.needs_import)?;
        let absolute = |path: &RelPath| path.under(self.problem.lab.shadow().tree());
        let swaps = job.candidate.swaps()?.into_iter();
        let watched = |change: &&Change| {
            let function = change.function()?;
            Some(Watched {
                path: absolute(&change.file.path),
                name: field_text(function, "name", &change.file.text)?.to_owned(),
                first: *lines(decorated(function)).start(),
                last: *lines(function).end(),
            })
        };
        Some(Order {
            swaps: swaps
                .map(|it| worker::Swap { path: absolute(it.path), before: it.before, after: it.after })
                .collect(),
            tests: job
                .tests
                .iter()
                .map(|(test, stops)| Some((*worker.tests.get(test)?, *stops)))
                .collect::<Option<_>>()?,
            seconds: if job.tests.len() == 1 && job.watch.is_empty() {
                self.limit
            } else {
                LONG_TRIAL + 3.0 * self.limit
            },
            watch: job.watch.iter().filter_map(watched).collect(),
            probe: job.probe,
        })
    }

    fn outcome(&self, tests: &[&TestId], answer: Answer) -> Outcome {
        let needs_import = answer.end == End::NeedsImport;
        let mut outcome = Outcome { steps: answer.steps, values: answer.values, needs_import, ..Outcome::default() };
        for (test, fault) in tests.iter().zip(answer.results) {
            let verdict = fault.map_or(Verdict::Passed, |fault| {
                outcome.names.extend(fault.names);
                let frames = fault.frames.into_iter().filter_map(|(path, line)| {
                    Some(Frame { file: self.problem.lab.shadow().locate(&path)?, line, ..Frame::default() })
                });
                Verdict::Failed(Failure { message: fault.message, frames: frames.collect(), ..Failure::default() })
            });
            outcome.verdicts.insert((*test).clone(), verdict);
        }
        outcome
    }

    async fn run_fresh(&mut self, candidate: &Candidate, tests: &[&TestId]) -> Result<Outcome> {
        let problem = self.problem;
        let Some(patch) = candidate.patch(problem.lab.shadow(), problem.base) else { return Ok(Outcome::default()) };
        // A budget leaves out the time to build, so it stops an endless loop early without cutting a slow compiler short.
        let budget = problem.report.elapsed.min(Duration::from_secs(5)) * 2 + Duration::from_secs(2);
        let budget = if tests.len() == 1 { budget } else { budget + Duration::from_secs(10) };
        let request = Request { budget: Some(budget), ..Request::only(tests.iter().map(|test| (*test).clone())) };
        self.bench.lay(&patch)?;
        let patience = (budget * 3).max(problem.report.elapsed.min(Duration::from_secs(10)) * 3);
        let report = timeout(patience, self.bench.run(problem.suite, &request)).await;
        if self.is_warm() {
            // Its forks may still import from the shadow.
            self.bench.lay(problem.base)?;
        }
        // A set-up error here is the candidate's doing: the same tests ran without it.
        let Ok(Ok(report)) = report else { return Ok(Outcome::default()) };
        let verdicts = tests.iter().map(|test| ((*test).clone(), report.outcome(test))).collect();
        Ok(Outcome { verdicts, ..Outcome::default() })
    }
}

/// The type of the exception, or None if the test passed.
fn kind_of_failure(answer: &Answer) -> Option<&str> {
    match answer.results.first() {
        Some(result) => result.as_ref()?.message.split(':').next(),
        None => Some("stopped"),
    }
}
