//! Decides whether the patch or chance made a test do worse, by running it again on both sides.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use base::{Patch, RunReport};
use testbed::{OwnCommand, Suite, Testbed, run_all, run_own};
use tokio::time::Instant;

use crate::changes::Suspect;
use crate::tally::Tally;

/// A test that goes both ways is put down to the patch only if chance is this unlikely an explanation.
const ALLOWED_CHANCE: f64 = 0.000_01;

/// How often to run one side: at least, at most, and for how long in between.
#[derive(Clone, Copy)]
struct Repeats(u32, u32, Duration);

const ALONE: Repeats = Repeats(2, 16, Duration::from_secs(1));
const IN_THE_SUITE: Repeats = Repeats(1, 16, Duration::from_secs(1));
/// For a test that has gone both ways on one side.
const UNSTEADY: Repeats = Repeats(0, 24, Duration::from_secs(10));

pub struct Blame<'a> {
    pub testbed: &'a dyn Testbed,
    pub suite: &'a Suite,
    pub command: &'a OwnCommand,
    /// Without the patch, and with it.
    pub sides: [&'a Patch; 2],
}

#[derive(Default)]
pub struct Blamed {
    pub broken: Vec<Suspect>,
    /// Each with whether it was seen to do badly without the patch too.
    pub flaky: Vec<(Suspect, bool)>,
}

type Tallies = BTreeMap<Suspect, [Tally; 2]>;

impl Blame<'_> {
    /// Each suspect did well in a run of the command without the patch, and badly in one with it.
    pub async fn settle(&self, suspects: &[Suspect]) -> Result<Blamed> {
        let mut blamed = Blamed::default();
        let alone = suspects.iter().map(|suspect| (suspect.clone(), Default::default())).collect();
        let left = self.decide(alone, false, &mut blamed).await?;
        if blamed.broken.is_empty() {
            // What does the same on both sides when alone depends on other tests, or fails only seldom.
            let in_suite = left.into_iter().map(|suspect| (suspect, [Tally::of(true), Tally::of(false)])).collect();
            let left = self.decide(in_suite, true, &mut blamed).await?;
            blamed.broken.extend(left);
        }
        Ok(blamed)
    }

    /// Returns the suspects of which these runs say nothing.
    async fn decide(&self, mut tallies: Tallies, is_whole: bool, blamed: &mut Blamed) -> Result<Vec<Suspect>> {
        self.repeat(&mut tallies, is_whole, if is_whole { IN_THE_SUITE } else { ALONE }).await?;
        let is_split = |[without, with]: &[Tally; 2]| without.bad == 0 && with.good == 0;
        blamed.broken.extend(tallies.extract_if(.., |_, it| is_split(it)).map(|(suspect, _)| suspect));
        let mut unsteady: Tallies = tallies.extract_if(.., |_, it| it.iter().any(|side| side.is_mixed())).collect();
        if blamed.broken.is_empty() {
            self.repeat(&mut unsteady, is_whole, UNSTEADY).await?;
            for (suspect, [without, with]) in unsteady {
                let is_sure = with.chance_of_being_this_much_worse(without) < ALLOWED_CHANCE;
                // With few runs, never to have passed again is all the evidence that there can be.
                match is_sure || (with.good == 0 && without.good > without.bad * 3) {
                    true => blamed.broken.push(suspect),
                    false => blamed.flaky.push((suspect, without.bad > 0)),
                }
            }
        }
        Ok(tallies.into_keys().collect())
    }

    async fn repeat(&self, tallies: &mut Tallies, is_whole: bool, Repeats(least, most, time): Repeats) -> Result<()> {
        // One side after the other, since changing sides may take a build.
        for side in [1, 0] {
            let deadline = Instant::now() + time;
            for _ in (0..most).take_while(|done| *done < least || Instant::now() < deadline) {
                if tallies.is_empty() {
                    return Ok(());
                }
                let report = self.run(tallies, is_whole, self.sides[side]).await?;
                for (suspect, tally) in tallies.iter_mut().filter(|(it, _)| !is_whole || it.is_reached_in(&report)) {
                    tally[side] += Tally::of(suspect.is_fine_in(&report));
                }
            }
        }
        Ok(())
    }

    async fn run(&self, tallies: &Tallies, is_whole: bool, patch: &Patch) -> Result<RunReport> {
        if is_whole {
            return Ok(run_own(self.testbed, self.suite, self.command, patch, true).await?.report);
        }
        let tests: Vec<_> = tallies.keys().map(|suspect| suspect.id.clone()).collect();
        run_all(self.testbed, self.suite, patch, &tests, None).await
    }
}
