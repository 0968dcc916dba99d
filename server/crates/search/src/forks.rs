//! Tests that run in forks of a warm process, on all cores: traced, or with some functions swapped.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base::{Failure, Frame, Lines, RunReport, TestId, Verdict};
use languages::syntax::{field_text, lines};
use testbed::{End, Fault, Launcher, Order, Part, Watched, Worker, worker};
use tokio::time::timeout;

use crate::candidate::{Candidate, Change, decorated};
use crate::outcome::{Job, Outcome};

pub const STOPPED: &str = "it crashed, or ran out of time";
const START: Duration = Duration::from_secs(18);
/// Processor seconds for a test whose time is not known, and which may never end.
const FIRST_LOOK: f64 = 3.0;
const TRACED_TEST: f64 = 1.0;
/// About how many seconds one fork spends on a series of candidates.
const SERIES: f64 = 0.15;
const LONGEST_SERIES: f64 = 64.0;
/// About how many seconds it takes to start and end a fork.
const FORK: f64 = 0.01;
/// So many neighbours are traced together. They share fixtures, but also tend to run the same code.
const NEIGHBOURS: usize = 4;

pub struct Forks {
    launcher: Arc<Launcher>,
    worker: Worker,
    at_once: usize,
    pub tests: Vec<TestId>,
    indexes: BTreeMap<TestId, usize>,
    /// The next is first.
    untraced: VecDeque<usize>,
    seconds: BTreeMap<usize, f64>,
    leads: BTreeMap<TestId, Lead>,
}

/// A failing test that candidates are screened with.
struct Lead {
    /// Seconds for a first run in a fork, and for each further one.
    first: f64,
    further: f64,
    /// None if a second run in the same fork does not fail as the first does.
    repeat: Option<Repeat>,
    outcome: Outcome,
}

struct Repeat {
    fault: Fault,
    /// Whether the message is the same each time.
    is_steady: bool,
    /// Lines that run less often the second time, because something remembers their result.
    once: Lines,
}

impl Repeat {
    fn matches(&self, other: &Fault) -> bool {
        self.fault.frames == other.frames && (!self.is_steady || self.fault.message == other.message)
    }

    fn can_show(&self, change: &Change) -> bool {
        let Some(once) = self.once.get(&change.file.path) else { return true };
        change.function().map(lines).is_some_and(|span| !once.iter().any(|line| span.contains(line)))
    }
}

impl Forks {
    /// None unless `lead` fails in a fork, as it does in a fresh process. `traced` need not be traced again.
    pub async fn start(
        launcher: Arc<Launcher>,
        mut worker: Worker,
        lead: &TestId,
        traced: Option<&RunReport>,
    ) -> Option<Self> {
        let collected = timeout(START, worker.collected()).await.ok()?.ok()?;
        let function = |id: &TestId| id.name.split('[').next().map(str::to_owned);
        let is_new = |index: &usize| traced.is_none_or(|traced| !traced.results.contains_key(&collected[*index].id));
        let mut untraced: Vec<usize> = (0..collected.len()).filter(is_new).collect();
        let own = collected.iter().position(|test| test.id == *lead)?;
        untraced.sort_by_cached_key(|&index| {
            let test = &collected[index];
            let is_near = test.id.file == lead.file && index.abs_diff(own) <= 3 * NEIGHBOURS;
            let is_kin = is_near || (test.id.file == lead.file && function(&test.id) == function(lead));
            // A fair sample of the suite says more than the whole of one file. Marked tests take no time, and the
            // oracle would have to ask about them.
            let scattered = xxhash_rust::xxh3::xxh3_64(&(index / NEIGHBOURS).to_le_bytes());
            let share = match (is_near, is_kin) {
                (true, _) => 0,
                (_, true) => 8,
                _ if test.id.file == lead.file => 3,
                _ => 1,
            };
            (!test.is_marked, scattered.checked_div(share).unwrap_or(0), index)
        });
        let tests: Vec<_> = collected.into_iter().map(|test| test.id).collect();
        let mut forks = Self {
            launcher,
            worker,
            at_once: std::thread::available_parallelism().map_or(1, usize::from),
            indexes: tests.iter().cloned().zip(0..).collect(),
            tests,
            untraced: untraced.into(),
            seconds: BTreeMap::new(),
            leads: BTreeMap::new(),
        };
        forks.look(lead).await.ok()??;
        Some(forks)
    }

    pub fn knows(&self, test: &TestId) -> bool {
        self.indexes.contains_key(test)
    }

    pub fn put_first(&mut self, tests: &[TestId]) {
        self.untraced.make_contiguous().sort_by_key(|index| !tests.contains(&self.tests[*index]));
    }

    pub fn has_untraced(&self) -> bool {
        !self.untraced.is_empty()
    }

    /// What a test took under tracing, which is more than it takes in a trial.
    pub fn seconds(&self, test: &TestId) -> Option<f64> {
        self.seconds.get(self.indexes.get(test)?).copied()
    }

    /// How a test fails with no edit, or None if it does not. From then on it can screen candidates.
    pub async fn look(&mut self, test: &TestId) -> Result<Option<&Outcome>> {
        if let Some(&index) = self.indexes.get(test).filter(|_| !self.leads.contains_key(test)) {
            let tests = vec![(index, true)];
            let plain = Order::Run { swaps: vec![], tests, seconds: FIRST_LOOK, watch: vec![], probe: false };
            let answers = self.worker.run(&[plain, Order::Look { test: index, seconds: FIRST_LOOK }], 2).await?;
            let mut answers = answers.into_iter();
            let plain = answers.next().into_iter().flatten().next().unwrap_or_default();
            let mut twice = answers.next().unwrap_or_default();
            let kinds = [Some(&plain), twice.first()].map(|part| part.and_then(kind_of_failure));
            if kinds.contains(&None) {
                return Ok(None);
            }
            if kinds[0] != kinds[1] && !kinds.contains(&Some(STOPPED)) {
                // The two runs got in each other's way, as tests do that share a file or a port.
                self.at_once = 1;
            }
            let first = if plain.end == End::Ran { plain.seconds } else { 0.1 };
            let second = twice.pop().filter(|second| second.end == End::Ran && !twice.is_empty());
            let further = second.as_ref().map_or(first, |second| second.seconds.min(first));
            let repeat = second.and_then(|second| {
                let (earlier, fault) = (twice.pop()?.fault?, second.fault?);
                let is_steady = earlier.message == fault.message;
                (earlier.frames == fault.frames).then_some(Repeat { fault, is_steady, once: second.lines })
            });
            let outcome = self.outcome(&[test], vec![plain]);
            self.leads.insert(test.clone(), Lead { first, further, repeat, outcome });
        }
        Ok(self.leads.get(test).map(|lead| &lead.outcome))
    }

    /// What `look` has seen.
    pub fn failure_of(&self, test: &TestId) -> Option<&Failure> {
        self.leads.get(test)?.outcome.failure(test)
    }

    /// The lines that a fork runs only for the first test that needs them.
    pub fn run_once(&self, test: &TestId) -> Option<&Lines> {
        Some(&self.leads.get(test)?.repeat.as_ref()?.once)
    }

    /// Traces more tests for about `budget` seconds, and adds them to `survey`.
    pub async fn trace(&mut self, survey: &mut RunReport, budget: f64) -> Result<()> {
        let mut shares = vec![Vec::new(); self.at_once];
        for (place, &index) in self.untraced.iter().take(2000).enumerate() {
            shares[place / NEIGHBOURS % self.at_once].push(index);
        }
        shares.retain(|share| !share.is_empty());
        let limit = self.leads.values().map(|lead| 10.0 * lead.first).fold(TRACED_TEST, f64::max);
        let order = |share: &Vec<usize>| Order::Trace { tests: share.clone(), seconds: limit, budget };
        let answers = self.worker.run(&shares.iter().map(order).collect::<Vec<_>>(), self.at_once).await?;
        for (index, mut part) in shares.into_iter().zip(answers).flat_map(|(share, parts)| share.into_iter().zip(parts))
        {
            let id = self.tests[index].clone();
            self.seconds.insert(index, if part.end == End::Stopped { limit } else { part.seconds });
            // One that is merely slow has not failed.
            if part.end != End::Stopped || self.leads.contains_key(&id) {
                survey.coverage.get_or_insert_default().by_test.insert(id.clone(), std::mem::take(&mut part.lines));
                survey.results.insert(id, self.verdict(&part));
            }
        }
        self.untraced.retain(|index| !self.seconds.contains_key(index));
        Ok(())
    }

    /// The share of one round of `screen` that a candidate takes.
    pub fn load(&self, candidate: &Candidate) -> f64 {
        let seconds = self.leads.get(&candidate.test).map_or(SERIES, |lead| match self.can_share(candidate) {
            true => lead.further,
            false => lead.first + FORK,
        });
        (seconds / SERIES).clamp(1.0 / LONGEST_SERIES, 0.5) / self.at_once as f64
    }

    /// Whether a candidate can share a fork with others, which saves most of the time of a short test.
    fn can_share(&self, candidate: &Candidate) -> bool {
        let repeat = self.leads.get(&candidate.test).and_then(|lead| lead.repeat.as_ref());
        !candidate.needs_own_fork && repeat.is_some_and(|it| candidate.changes.iter().all(|change| it.can_show(change)))
    }

    /// Runs each candidate's own test. An outcome is None if there was no time for it.
    pub async fn screen(&mut self, candidates: &[Candidate]) -> Result<Vec<Option<Outcome>>> {
        let mut sharing: BTreeMap<(&TestId, usize), Vec<usize>> = BTreeMap::new();
        let mut alone = Vec::new();
        for (place, candidate) in candidates.iter().enumerate() {
            match self.can_share(candidate) {
                true => sharing.entry((&candidate.test, (place - alone.len()) % self.at_once)).or_default().push(place),
                false => alone.push(vec![place]),
            }
        }
        let series: Vec<_> = sharing.into_values().chain(alone).collect();
        let order = |places: &Vec<usize>| {
            let first = &candidates[places[0]];
            let usual = self.leads.get(&first.test).map_or(FIRST_LOOK / 4.0, |lead| lead.first);
            Order::Screen {
                test: self.indexes.get(&first.test).copied().unwrap_or_default(),
                candidates: places.iter().map(|place| self.swaps(&candidates[*place])).collect(),
                // A test that fails early may run far longer once it passes.
                seconds: if first.needs_own_fork { 0.4 + 8.0 * usual } else { 0.03 + 3.0 * usual },
                budget: 2.0 * SERIES,
            }
        };
        let answers = self.worker.run(&series.iter().map(order).collect::<Vec<_>>(), self.at_once).await?;

        let mut outcomes: Vec<Option<Outcome>> = candidates.iter().map(|_| None).collect();
        for (places, mut parts) in series.into_iter().zip(answers) {
            let test = &candidates[places[0]].test;
            let check = parts.pop_if(|last| last.end == End::Checked);
            let repeat = self.leads.get(test).and_then(|lead| lead.repeat.as_ref());
            let is_spoilt =
                check.zip(repeat).is_some_and(|(check, it)| !check.fault.is_some_and(|now| it.matches(&now)));
            for (rank, (place, part)) in places.into_iter().zip(parts).enumerate() {
                let is_doubtful = (is_spoilt && rank > 0) || part.end == End::Stopped;
                outcomes[place] = Some(Outcome { is_doubtful, ..self.outcome(&[test], vec![part]) });
            }
        }
        Ok(outcomes)
    }

    /// Each job gets a fork of its own.
    pub async fn run(&mut self, jobs: &[&Job<'_>]) -> Result<Vec<Outcome>> {
        let order = |job: &&Job<'_>| {
            let slowest = job.tests.iter().map(|(test, _)| self.seconds(test).unwrap_or(0.5)).fold(0.0, f64::max);
            Order::Run {
                swaps: self.swaps(job.candidate),
                tests: job.tests.iter().filter_map(|(test, stops)| Some((*self.indexes.get(test)?, *stops))).collect(),
                seconds: 0.6 + 8.0 * slowest,
                watch: job.watch.iter().filter_map(|change| self.watched(change)).collect(),
                probe: job.probe,
            }
        };
        let answers = self.worker.run(&jobs.iter().map(order).collect::<Vec<_>>(), self.at_once).await?;
        let outcome = |(job, parts): (&&Job<'_>, _)| {
            let tests: Vec<_> = job.tests.iter().map(|(test, _)| *test).filter(|test| self.knows(test)).collect();
            self.outcome(&tests, parts)
        };
        Ok(jobs.iter().zip(answers).map(outcome).collect())
    }

    fn swaps(&self, candidate: &Candidate) -> Vec<worker::Swap> {
        candidate.swaps(self.launcher.shadow.tree()).unwrap_or_default()
    }

    fn watched(&self, change: &Change) -> Option<Watched> {
        let function = change.function()?;
        Some(Watched {
            path: change.file.path.under(self.launcher.shadow.tree()),
            name: field_text(function, "name", &change.file.text)?.to_owned(),
            first: *lines(decorated(function)).start(),
            last: *lines(function).end(),
        })
    }

    fn outcome(&self, tests: &[&TestId], parts: Vec<Part>) -> Outcome {
        let (mut outcome, mut tests) = (Outcome::default(), tests.iter());
        for mut part in parts {
            outcome.steps.append(&mut part.steps);
            outcome.values.append(&mut part.values);
            outcome.needs_import |= part.end == End::NeedsImport;
            if matches!(part.end, End::Ran | End::Skipped | End::Stopped)
                && let Some(&test) = tests.next()
            {
                outcome.verdicts.insert(test.clone(), self.verdict(&part));
                outcome.names.extend(part.fault.into_iter().flat_map(|fault| fault.names));
            }
        }
        outcome
    }

    fn verdict(&self, part: &Part) -> Verdict {
        match (part.end, &part.fault) {
            (End::Skipped, _) => Verdict::Skipped(String::new()),
            (End::Ran, None) => Verdict::Passed,
            (End::Ran, Some(fault)) => {
                let frames = fault.frames.iter().filter_map(|(path, line)| {
                    Some(Frame { file: self.launcher.shadow.locate(path)?, line: *line, ..Frame::default() })
                });
                Verdict::Failed(Failure { frames: frames.collect(), ..Failure::new(&fault.message, "") })
            }
            _ => Verdict::Failed(Failure::new(STOPPED, "")),
        }
    }
}

/// The type of the exception, or None if the test did not fail.
fn kind_of_failure(part: &Part) -> Option<&str> {
    match part.end {
        End::Ran => part.fault.as_ref()?.message.split(':').next(),
        End::Stopped => Some(STOPPED),
        _ => None,
    }
}
