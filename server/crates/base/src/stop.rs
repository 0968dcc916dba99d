//! Why a run ended without a fix, and what the user can do next. Each front end has its own words for those steps.

use derive_more::{Display, Error};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Settings;
use crate::report::Ending;

/// Any ending but `fixed`. As an error, it carries its steps up to the engine.
#[derive(Clone, Debug, Display, Error)]
#[display("{why}")]
pub struct Stop {
    pub ending: Ending,
    pub why: String,
    /// For a place that has room for one sentence, if `why` is more than that.
    pub brief: Option<String>,
    /// The likeliest to help comes first.
    pub next: Vec<NextStep>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum NextStep {
    /// A language model, or another one, might do better.
    ChooseModel,
    /// The model that was chosen does not work, and the reason says how to mend that.
    CheckModel,
    Hint,
    UpdateTest,
    FixAll,
    Raise {
        setting: String,
    },
    Allow {
        rule: String,
    },
}

impl Stop {
    pub fn new(ending: Ending, why: impl Into<String>) -> Self {
        Self { ending, why: why.into(), brief: None, next: Vec::new() }
    }

    pub fn error(error: &anyhow::Error) -> Self {
        let next = error.downcast_ref::<Self>().map(|inner| inner.next.clone()).unwrap_or_default();
        Self { next, ..Self::new(Ending::Error, format!("{error:#}")) }
    }

    #[must_use]
    pub fn then(mut self, steps: impl IntoIterator<Item = NextStep>) -> Self {
        self.next.extend(steps);
        self
    }

    /// The reason, and a sentence of the steps for which `words` has any.
    pub fn worded(&self, reason: &str, words: impl Fn(&NextStep) -> Option<String>) -> String {
        let steps = self.next.iter().filter_map(words).collect::<Vec<_>>().join(", or ");
        let Some((first, rest)) = steps.split_at_checked(1) else { return reason.to_owned() };
        let end = if reason.ends_with(['.', '?', '!']) { "" } else { "." };
        format!("{reason}{end} {}{rest}.", first.to_uppercase())
    }

    /// As the result's `summary` has it, which is read in terminals and CI logs.
    pub fn for_terminal(&self) -> String {
        self.worded(&self.why, |step| match step {
            NextStep::ChooseModel => Some(
                "choose a model with `--model`, TESTMEND_MODEL or the `model` setting (`testmend doctor` shows how)"
                    .to_owned(),
            ),
            NextStep::Hint => Some("give a hint".to_owned()),
            NextStep::Raise { setting } => Some(format!("raise `{setting}`")),
            NextStep::Allow { rule } => Some(format!("if that does no harm, allow it with `--allow {rule}`")),
            NextStep::CheckModel | NextStep::UpdateTest | NextStep::FixAll => None,
        })
    }
}

pub fn out_of_time(settings: &Settings) -> Stop {
    spent("time_budget", &format!("{} s", settings.time_budget.0))
}

pub fn spent(key: &str, budget: &str) -> Stop {
    Stop::new(Ending::BudgetSpent, format!("The budget of {budget} is spent."))
        .then([NextStep::Hint, NextStep::Raise { setting: key.to_owned() }])
}
