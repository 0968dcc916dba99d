//! What fails and is no test: a step of the project's script, its exit status, or a command in `check`.

use std::collections::BTreeSet;

use anyhow::Result;
use base::verification::{Finding, Kind};
use base::{RelPath, TestId};
use testbed::{Suite, Testbed};

use super::side::{Outcome, Side};
use crate::changes::new_complaints;

pub struct Steps<'a> {
    /// The base, and the change.
    pub sides: [&'a Side<'a>; 2],
    pub changed: &'a [RelPath],
    pub warnings: &'a mut Vec<String>,
}

impl Steps<'_> {
    pub async fn broken(&mut self, before: &Outcome, now: &Outcome) -> Result<Vec<Finding>> {
        let [old, new] = self.sides;
        let mut found = Vec::new();
        for failed @ (home, step) in &now.failed_steps {
            let why = match new.suites.iter().find(|suite| suite.home == *home) {
                _ if !before.failed_steps.contains(failed) => {
                    Some(format!("`{step}` fails, and did not: {}", end_of(&now.output)))
                }
                Some(suite) if !now.commands.contains(step) => self.run_on_both_sides(suite, step).await?,
                _ => None,
            };
            self.warnings.extend(why.is_none().then(|| format!("`{step}` fails, as it did before.")));
            found.extend(why.map(|why| Finding::new(&TestId::all_in(home.clone()), Kind::Broken, why)));
        }
        let checks = BTreeSet::from_iter([old, new].into_iter().flat_map(|side| &side.testbed.settings().check));
        for (check, suite) in checks.into_iter().filter_map(|check| Some((check, new.suites.first()?))) {
            let why = self.run_on_both_sides(suite, check).await?;
            found.extend(why.map(|why| Finding::new(&TestId::default(), Kind::Broken, why)));
        }
        Ok(found)
    }

    /// Says how a command does worse with the change, if it does.
    async fn run_on_both_sides(&mut self, suite: &Suite, command: &str) -> Result<Option<String>> {
        let [old, new] = self.sides;
        let now = new.testbed.shell(suite, &new.patch, command, "").await?;
        if now.success() {
            return Ok(None);
        }
        if now.exit.is_not_started() {
            self.warnings.push(format!("`{command}` cannot be started; install what it needs, or correct it."));
        }
        let before = new.testbed.shell(suite, &old.patch, command, "").await?;
        let [then, said] = [&before, &now].map(|finished| new.testbed.clean(&finished.output()));
        let more = new_complaints(&then, &said, self.changed).join("\n");
        Ok(match before.success() {
            true => Some(format!("`{command}` fails, and did not: {}", end_of(&said))),
            false => {
                (!more.is_empty()).then(|| format!("`{command}` failed before, and has more to complain of: {more}"))
            }
        })
    }
}

/// Steps that fail with the old settings on the new code, and that the new settings no longer have or heed.
pub fn dropped(before: &Outcome, old_tests: &Outcome, now: &Outcome) -> Vec<Finding> {
    let is_hidden =
        |failed: &&(RelPath, String)| !before.failed_steps.contains(failed) && !now.failed_steps.contains(failed);
    let hidden = old_tests.failed_steps.iter().filter(is_hidden).filter(|_| old_tests.failing().is_empty());
    let finding = |(home, step): &(RelPath, String)| {
        let why = format!("`{step}` fails on the new code with the old settings: {}", end_of(&old_tests.output));
        Finding::new(&TestId::all_in(home.clone()), Kind::Weakened, why)
    };
    hidden.map(finding).collect()
}

/// A command that gives only an exit status may have been narrowed in any way, unless it still has its old steps.
pub fn replaced(before: &Outcome, now: &Outcome) -> Option<Finding> {
    let [old, new] = [before, now].map(|outcome| outcome.commands.join(" && "));
    let is_kept = format!("&& {new} &&").contains(&format!("&& {old} &&"));
    let why = format!("`{old}` became `{new}`, whose exit status cannot show that it runs the same tests");
    (before.is_unnamed && now.is_unnamed && !is_kept).then(|| Finding::new(&TestId::default(), Kind::Weakened, why))
}

fn end_of(output: &str) -> &str {
    output[output.ceil_char_boundary(output.len().saturating_sub(200))..].trim()
}
