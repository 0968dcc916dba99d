//! The fixes of a run, one for each cause, so that each can be accepted alone.

use anyhow::{Context, Result};
use base::display::{count, one_line};
use base::{FixReport, Goal, Patch, RelPath, TestId};
use serde::{Deserialize, Serialize};
use testbed::ProjectState;

/// A verified patch, with all that it takes to verify it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub patch: Patch,
    /// What was wrong, in the model's words, on one line.
    pub cause: String,
    /// What the tests showed, as a sentence.
    pub proof: String,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub tests: Vec<TestId>,
    pub goal: Goal,
    /// Protected files that the user allowed it to change.
    pub allowed: Vec<RelPath>,
    /// What it was proved for, with no other fix beside it. The default fits no state.
    #[serde(default)]
    pub state: ProjectState,
}

impl Fix {
    pub fn mends(&self, test: &TestId) -> bool {
        self.tests.iter().any(|fixed| test.covers(fixed) || fixed.covers(test))
    }

    pub fn report(&self) -> FixReport {
        let (tests, diff) = (self.tests.iter().map(TestId::to_string).collect(), self.patch.diff());
        FixReport { tests, cause: self.cause.clone(), diff, warnings: self.warnings.clone() }
    }

    /// Both as one, with `patch` as their sum. No proof has been made for it.
    fn joined(mut self, later: Self, patch: Patch) -> Self {
        self.cause = one_line(&format!("{} {}", self.cause, later.cause), 600);
        self.tests.extend(later.tests);
        self.allowed.extend(later.allowed);
        let is_new = |warning: &String| !self.warnings.contains(warning);
        self.warnings.extend(later.warnings.into_iter().filter(is_new).collect::<Vec<_>>());
        Self { patch, proof: later.proof, state: ProjectState::default(), ..self }
    }
}

/// Fixes are known by their number, from 1.
#[derive(Clone, Debug)]
pub struct Fixes {
    /// All of them, as the run proved them last.
    pub whole: Fix,
    /// Never empty. Each patch is against the project without any fix.
    pub each: Vec<Fix>,
}

impl Fixes {
    /// The patch of each of `steps` includes those before it. A step that changes the lines of an earlier one cannot
    /// be had without it, so the two become one fix.
    pub(crate) fn from_steps(whole: Fix, steps: Vec<Fix>) -> Self {
        let (mut each, mut base) = (Vec::<Fix>::new(), Patch::default());
        for mut step in steps {
            let (sum, own) = (step.patch.clone(), step.patch.since(&base));
            let original = |path: &RelPath| base.get(path).or(own.get(path))?.before.clone();
            let stands_alone = |alone: &Patch| !alone.is_empty() && base.with(alone).is_ok_and(|both| both == sum);
            if let Some(alone) = own.rebase(original).ok().filter(stands_alone) {
                step.patch = alone;
            } else {
                let mut files: Vec<RelPath> = own.paths().cloned().collect();
                while let Some(at) = each.iter().rposition(|fix| fix.patch.paths().any(|path| files.contains(path))) {
                    files.extend(each[at].patch.paths().cloned());
                    step = each.remove(at).joined(step, Patch::default());
                }
                step.patch = sum.only(|path| files.contains(path));
            }
            each.push(step);
            base = sum;
        }
        if let [only] = each.as_mut_slice() {
            only.clone_from(&whole);
        }
        Self { whole, each }
    }

    pub fn numbers(&self) -> Vec<usize> {
        (1..=self.each.len()).collect()
    }

    pub fn get(&self, number: usize) -> Result<&Fix> {
        self.each.get(number.wrapping_sub(1)).with_context(|| {
            let all = if self.each.len() == 1 { count(1, "fix") } else { format!("fixes 1 to {}", self.each.len()) };
            format!("there is no fix {number}; that run has {all}")
        })
    }

    /// These fixes as one. `numbers` must be sorted, with none twice.
    pub fn chosen(&self, numbers: &[usize]) -> Result<Fix> {
        if numbers == self.numbers() {
            return Ok(self.whole.clone());
        }
        let (first, rest) = numbers.split_first().context("no fix was chosen")?;
        rest.iter().try_fold(self.get(*first)?.clone(), |sum, number| {
            let next = self.get(*number)?;
            let patch = sum.patch.with(&next.patch)?;
            Ok(sum.joined(next.clone(), patch))
        })
    }
}

#[cfg(test)]
mod tests {
    use base::Content;

    use super::*;

    const ORIGINAL: &str = "a\nb\nc\nd\n";

    /// Each step is the text of the files `f` and `g` after it.
    fn fixes(steps: &[[&str; 2]]) -> Fixes {
        let step = |(at, texts): (usize, &[&str; 2])| {
            let mut patch = Patch::default();
            for (name, text) in ["f", "g"].iter().zip(texts) {
                patch.set(RelPath::new(name).unwrap(), Some(Content::new(ORIGINAL)), Some(Content::new(*text)));
            }
            Fix { patch, cause: at.to_string(), ..Fix::default() }
        };
        let steps: Vec<Fix> = steps.iter().enumerate().map(step).collect();
        Fixes::from_steps(steps.last().unwrap().clone(), steps)
    }

    fn texts(fix: &Fix) -> Vec<String> {
        fix.patch.iter().map(|(_, change)| change.texts()[1].clone()).collect()
    }

    #[test]
    fn fixes_in_one_file_stand_alone_and_any_of_them_can_be_chosen() {
        let fixes = fixes(&[["A\nb\nc\nd\n", ORIGINAL], ["A\nB\nc\nd\n", ORIGINAL], ["A\nB\nc\nD\n", ORIGINAL]]);
        assert_eq!(texts(&fixes.each[1]), ["a\nB\nc\nd\n"]);
        assert_eq!(texts(&fixes.chosen(&[1, 3]).unwrap()), ["A\nb\nc\nD\n"]);
        assert!(fixes.chosen(&[0]).is_err() && fixes.chosen(&[4]).is_err());
    }

    #[test]
    fn a_step_that_rewrites_an_earlier_fix_is_joined_with_it_and_not_with_another_file() {
        let other = "a\nb\nC\nd\n";
        let fixes = fixes(&[["A\nb\nc\nd\n", ORIGINAL], ["A\nb\nc\nd\n", other], ["AA\nb\nc\nd\n", other]]);
        let found: Vec<_> = fixes.each.iter().map(|fix| (fix.cause.as_str(), texts(fix).concat())).collect();
        assert_eq!(found, [("1", other.to_owned()), ("0 2", "AA\nb\nc\nd\n".to_owned())]);
    }
}
