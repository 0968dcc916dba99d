//! How often a test has passed and failed, and what chance alone could explain.

use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub good: u32,
    pub bad: u32,
}

impl Tally {
    pub fn of(is_good: bool) -> Self {
        Self { good: is_good.into(), bad: (!is_good).into() }
    }

    pub fn runs(self) -> u32 {
        self.good + self.bad
    }

    pub fn is_mixed(self) -> bool {
        self.good > 0 && self.bad > 0
    }

    /// If a patch made no difference, how likely at least this many of all bad runs would fall to this side, and not
    /// to `other`. This is Fisher's exact test.
    pub fn chance_of_being_this_much_worse(self, other: Self) -> f64 {
        let (bad, good) = (self.bad + other.bad, self.good + other.good);
        let as_bad = (self.bad..=bad.min(self.runs())).map(|here| ways(bad, here) * ways(good, self.runs() - here));
        as_bad.sum::<f64>() / ways(bad + good, self.runs())
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        *self = Self { good: self.good + more.good, bad: self.bad + more.bad };
    }
}

/// The most that a test which passes at random, at whatever rate, is likely to fail so often and then pass so often.
pub fn chance_of_luck(failures: u32, passes: u32) -> f64 {
    let rate = f64::from(failures) / f64::from((failures + passes).max(1));
    rate.powf(failures.into()) * (1.0 - rate).powf(passes.into())
}

fn ways(all: u32, chosen: u32) -> f64 {
    (0..chosen).map(|taken| f64::from(all.saturating_sub(taken)) / f64::from(taken + 1)).product()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chances_match_counting_by_hand() {
        let chance = |with: [u32; 2], without: [u32; 2]| {
            let [with, without] = [with, without].map(|[good, bad]| Tally { good, bad });
            with.chance_of_being_this_much_worse(without)
        };
        assert!((chance([0, 3], [3, 0]) - 1.0 / 20.0).abs() < 1e-12);
        assert!((chance([1, 2], [2, 1]) - 0.5).abs() < 1e-12);
        assert!((chance([3, 0], [0, 3]) - 1.0).abs() < 1e-12);
        assert!((chance_of_luck(4, 4) - 1.0 / 256.0).abs() < 1e-12);
    }
}
