//! The time limits of a run, for runners that build first and then report their tests one by one.

use std::time::{Duration, Instant};

use base::End;
use parking_lot::Mutex;
use system::Exit;

use crate::launcher::{Counter, Launcher};

/// A first build can take far longer than any test, so it gets at least this long.
pub const BUILD_ALLOWANCE: Duration = Duration::from_secs(600);
pub const TICK: Duration = Duration::from_millis(50);

pub struct Clock {
    pub tests_ended: Counter,
    test_timeout: Duration,
    budget: Option<Duration>,
    state: Mutex<Timing>,
}

struct Timing {
    since: Instant,
    testing: bool,
    /// Time in tests before `since`.
    spent: Duration,
}

impl Clock {
    pub fn new(launcher: &Launcher, budget: Option<Duration>) -> Self {
        let state = Mutex::new(Timing { since: Instant::now(), testing: false, spent: Duration::ZERO });
        Self {
            tests_ended: launcher.tests_ended.clone(),
            test_timeout: launcher.settings.test_timeout.duration(),
            budget,
            state,
        }
    }

    /// No test is running: the budget waits.
    pub fn building(&self) {
        self.enter(false);
    }

    /// A test has started or ended, so the next has `test_timeout` from now.
    pub fn testing(&self) {
        self.enter(true);
    }

    pub fn out_of_budget(&self) -> bool {
        let state = self.state.lock();
        let running = if state.testing { state.since.elapsed() } else { Duration::ZERO };
        self.budget.is_some_and(|budget| state.spent + running > budget)
    }

    pub fn is_expired(&self) -> bool {
        let (waited, testing) = {
            let state = self.state.lock();
            (state.since.elapsed(), state.testing)
        };
        waited > if testing { self.test_timeout } else { self.test_timeout.max(BUILD_ALLOWANCE) }
            || self.out_of_budget()
    }

    pub async fn expired(&self) {
        while !self.is_expired() {
            tokio::time::sleep(TICK).await;
        }
    }

    /// Why a process stopped before it had reported every test.
    pub fn cut_short(&self, exit: Exit) -> End {
        match exit {
            Exit::TimedOut if self.out_of_budget() => End::OutOfBudget,
            Exit::TimedOut => End::Crashed(self.timed_out()),
            _ => End::Crashed(format!("the test process {exit} before the test ended")),
        }
    }

    pub fn timed_out(&self) -> String {
        format!("timed out after {} s (`test_timeout`)", self.test_timeout.as_secs_f64())
    }

    fn enter(&self, testing: bool) {
        let mut state = self.state.lock();
        let spent = state.spent + if state.testing { state.since.elapsed() } else { Duration::ZERO };
        *state = Timing { since: Instant::now(), testing, spent };
    }
}
