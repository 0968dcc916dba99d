//! What a run has achieved so far. It outlives a cancelled or failed run, so no verified fix is lost.

use base::display::{count, list, number, one_line};
use base::{Ending, EventLog, FixReport, Goal, NextStep, Patch, Report, Stop, Task, TestId, Tests};
use oracle::{Accepted, Attempts, Proof, Verified};
use testbed::{ProjectState, Suite};

use crate::fixes::{Fix, Fixes};
use crate::outcome::Outcome;
use crate::solvers::reads_hints;

#[derive(Default)]
pub struct Results {
    /// The tests that are to be fixed.
    pub expected: Vec<TestId>,
    entries: Vec<Accepted>,
    /// Failing tests that another group's fix has mended too.
    pub also_fixed: Vec<(Suite, Vec<TestId>)>,
    /// The first is the run's ending.
    pub stops: Vec<Stop>,
    /// What the user chose when the search had no fix.
    pub chosen_model: Option<String>,
    pub is_spent: bool,
    /// Those of the current group.
    pub attempts: Attempts,
    /// The best attempts of the groups that were not fixed, as diffs.
    unverified: String,
    pub offer_update: bool,
    /// The runner may be able to update a test by itself.
    pub snapshot_differs: bool,
    /// The own command that found nothing to fix.
    pub command: String,
    /// What the snapshot was taken of.
    pub state: ProjectState,
}

/// There is no way to end as `fixed` without a `Verified`.
enum Conclusion<'a> {
    Fixed(&'a Verified),
    Stopped(Stop),
}

impl Results {
    /// All that is verified so far.
    pub fn patch(&self) -> Patch {
        self.entries.last().map(|entry| entry.verified.patch().clone()).unwrap_or_default()
    }

    pub fn fixed(&self) -> Vec<TestId> {
        self.fixed_by_suite().into_iter().flat_map(|(_, tests)| tests).collect()
    }

    pub fn fixed_by_suite(&self) -> Vec<(Suite, Vec<TestId>)> {
        let targets = self.entries.iter().map(|entry| (entry.suite.clone(), entry.verified.tests().to_vec()));
        targets.chain(self.also_fixed.iter().cloned()).collect()
    }

    /// Whether a test failed in the last proof that held it, whatever it does alone.
    pub fn fails_in_the_proof(&self, test: &TestId) -> bool {
        self.proof().still_failing.iter().any(|id| id == test || (test.is_scope() && test.covers(id)))
    }

    pub fn proof(&self) -> Proof {
        let mut proof = Proof::default();
        self.entries.iter().for_each(|entry| proof.add(entry.verified.proof()));
        proof
    }

    fn conclusion(&self) -> Conclusion<'_> {
        match (self.stops.first().cloned(), self.entries.last()) {
            (None, Some(last)) => Conclusion::Fixed(&last.verified),
            (stop, _) => Conclusion::Stopped(stop.unwrap_or_else(|| Stop::new(Ending::GaveUp, "Nothing was fixed."))),
        }
    }

    /// Takes over the current group's fix, and the news of its flaky targets.
    pub fn take_in_attempts(&mut self) {
        let Attempts { accepted, flaky: tests, .. } = &mut self.attempts;
        if !tests.is_empty() {
            self.stops.push(flaky(&std::mem::take(tests)));
        }
        self.offer_update |= accepted.as_ref().is_some_and(|fix| fix.doubts_the_test);
        self.entries.extend(accepted.take());
    }

    pub fn stop(&mut self, mut stop: Stop) {
        self.take_in_attempts();
        stop.why.extend(self.attempts.unseen.take().map(|why| format!(" {why}")));
        self.is_spent |= stop.ending == Ending::BudgetSpent;
        self.unverified.extend(self.attempts.best.take().map(|(attempt, _)| attempt.diff()));
        self.stops.push(stop);
    }

    pub fn cancel(&mut self) {
        self.take_in_attempts();
        self.stops.clear();
        self.stop(Stop::new(Ending::Cancelled, "Cancelled. Your files are unchanged."));
    }

    pub fn close(self, task: &Task, events: &EventLog) -> Outcome {
        let has_model = self.chosen_model.is_some() || reads_hints(&task.config.settings);
        let is_doubted = self.offer_update || (self.snapshot_differs && !self.stops.is_empty());
        let offer_update = is_doubted && task.goal == Goal::FixCode;
        let can_update = has_model || self.snapshot_differs;
        let (ending, patch, mut stop) = match self.conclusion() {
            Conclusion::Fixed(verified) => (Ending::Fixed, verified.patch().clone(), None),
            Conclusion::Stopped(stop) => (stop.ending, self.patch(), Some(stop)),
        };
        if let Some(Stop { why, next, .. }) = &mut stop {
            *why = events.secrets.mask(why);
            next.splice(..0, (offer_update && can_update).then_some(NextStep::UpdateTest));
            next.retain(|step| *step != NextStep::Hint || has_model);
        }
        let fixed = self.fixed();
        let proof = of_other_tests(self.proof(), &fixed);
        let unfixed = self.expected.iter().filter(|id| !fixed.contains(id));
        let tests = Tests {
            fixed: fixed.iter().map(TestId::to_string).collect(),
            unfixed: unfixed.map(TestId::to_string).collect(),
            still_failing: proof.still_failing.iter().map(TestId::to_string).collect(),
            checked: proof.checked.len(),
            total: proof.checked.len() + proof.unchecked.len(),
        };
        let summary = self.summary(task, events, stop.as_ref().map(Stop::for_terminal), &proof);
        let (turns, usage) = {
            let tally = events.tally();
            (tally.turns.clone(), tally.totals())
        };
        let command = if self.entries.is_empty() { self.command.clone() } else { proof.command() };
        let whole = self.fix(&self.entries, fixed, self.proof(), task, events);
        let (run, warnings) = (task.run.clone(), whole.warnings.clone());
        let report = Report { run, ending, summary, command, warnings, tests, turns, usage, ..Report::default() };
        let fixes = (!self.entries.is_empty()).then(|| Fixes::from_steps(whole, self.steps(task, events)));

        // A mask in a diff would be written to a file by whoever applies it.
        let each = fixes.iter().flat_map(|fixes| &fixes.each);
        let each = each.map(|fix| FixReport { diff: fix.patch.diff(), ..events.masked(fix.report()) }).collect();
        let report = Report { diff: patch.diff(), fixes: each, ..events.masked(report) };
        let attempt = Some(events.secrets.mask(&self.unverified)).filter(|diff| !diff.is_empty());
        Outcome { report, fixes, stop, attempt, offer_update, chosen_model: self.chosen_model }
    }

    /// Each group's fix on top of those before it, with the tests that came to pass by it.
    fn steps(&self, task: &Task, events: &EventLog) -> Vec<Fix> {
        let mended_by = |test: &TestId| {
            let passes = |entry: &Accepted| {
                let Proof { checked, still_failing, .. } = entry.verified.proof();
                checked.iter().any(|id| test.covers(id)) && !still_failing.iter().any(|id| test.covers(id))
            };
            self.entries.iter().position(passes).unwrap_or(self.entries.len() - 1)
        };
        let step = |(at, entry): (usize, &Accepted)| {
            let also = self.also_fixed.iter().flat_map(|(_, tests)| tests).filter(|test| mended_by(test) == at);
            let tests = entry.verified.tests().iter().chain(also).cloned().collect();
            // Tests that have a fix of their own are no news here.
            let mut proof = entry.verified.proof().clone();
            proof.still_failing.retain(|id| !self.fixed().iter().any(|fixed| fixed.covers(id)));
            let fix = self.fix(std::slice::from_ref(entry), tests, proof, task, events);
            if at == 0 { fix } else { Fix { state: ProjectState::default(), ..fix } }
        };
        self.entries.iter().enumerate().map(step).collect()
    }

    fn fix(&self, entries: &[Accepted], tests: Vec<TestId>, proof: Proof, task: &Task, events: &EventLog) -> Fix {
        let proof = of_other_tests(proof, &tests);
        let causes: Vec<&str> = entries.iter().map(|entry| entry.cause.as_str()).collect();
        let warnings = entries.iter().flat_map(|entry| entry.warnings.clone()).chain(proof.warnings());
        Fix {
            patch: entries.last().map(|entry| entry.verified.patch().clone()).unwrap_or_default(),
            cause: events.secrets.mask(&one_line(&causes.join(" "), 300)),
            proof: events.secrets.mask(&proof.short_sentence(tests.len())),
            warnings: events.masked(warnings.collect()),
            tests,
            goal: task.goal,
            allowed: entries.iter().flat_map(|entry| entry.allowed.clone()).collect(),
            state: self.state.clone(),
        }
    }

    fn summary(&self, task: &Task, events: &EventLog, stop: Option<String>, proof: &Proof) -> String {
        let seconds = events.elapsed().as_secs_f64();
        let totals = events.tally().totals();
        let mut sentences: Vec<String> = Vec::from_iter(stop);
        if !self.entries.is_empty() {
            let places = list(self.patch().hunks(), 3);
            let turns = count(totals.requests as usize, "turn");
            sentences.push(match (self.stops.first(), task.goal) {
                (Some(_), _) => format!("The other failures have a verified fix ({places})."),
                (None, Goal::FixCode) => format!("Fixed in {turns} ({places})."),
                (None, Goal::UpdateTest) => {
                    format!("Test updated to match the code in {turns} ({places}); the code is unchanged.")
                }
            });
            sentences.push(proof.sentence(self.fixed().len()));
        }
        sentences.extend(self.entries.iter().find_map(|entry| entry.origin).map(str::to_owned));
        let removed = list(self.entries.iter().flat_map(|entry| entry.verified.removed()), 10);
        sentences
            .extend((!removed.is_empty()).then(|| format!("Took out debugging output and scratch files: {removed}.")));
        if totals.requests > 0 {
            let cost = totals.cost.filter(|cost| *cost > 0.0).map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
            sentences.push(format!("{} tokens{cost}, {seconds:.1} s.", number(totals.total_tokens)));
        }
        let ended = |sentence: &String| {
            if sentence.ends_with(['.', '?', '!']) || sentences.len() == 1 {
                sentence.clone()
            } else {
                format!("{sentence}.")
            }
        };
        sentences.iter().map(ended).collect::<Vec<_>>().join(" ")
    }
}

fn of_other_tests(mut proof: Proof, fixed: &[TestId]) -> Proof {
    for others in [&mut proof.checked, &mut proof.unchecked] {
        others.retain(|id| !fixed.iter().any(|target| target == id || (target.is_scope() && target.covers(id))));
    }
    proof.still_failing.retain(|id| !fixed.contains(id));
    proof
}

pub fn flaky(tests: &[TestId]) -> Stop {
    let advice = "Look for state that tests share, and for chance or time in the code.";
    Stop::new(
        Ending::Flaky,
        format!(
            "{} is flaky: with no change it both fails and passes, or it fails only after other tests. {advice}",
            list(tests, 3)
        ),
    )
}
