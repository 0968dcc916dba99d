//! Words the end of a run for an editor, where flags and variables are of no use.

use engine::display::{one_line, plain};
use engine::{NextStep, Stop, TestId};

use super::extensions::{Reason, UPDATE_TITLE};
use super::state::short_names;

/// `unfixed` are the tests that it is about, if others were fixed.
pub fn reason(stop: &Stop, unfixed: &[TestId]) -> Reason {
    let sentence = one_line(stop.brief.as_deref().or(stop.why.lines().next()).unwrap_or_default(), 400);
    let text = if unfixed.is_empty() { sentence } else { format!("{}: {sentence}", short_names(unfixed)) };
    Reason { text, detail: plain(&stop.why), next: stop.next.clone() }
}

/// `text`, and the next steps for a client that has no buttons for them.
pub fn with_steps(stop: &Stop, text: &str) -> String {
    stop.worded(text, |step| match step {
        NextStep::ChooseModel => Some("name a language model in testmend's `model` setting".to_owned()),
        NextStep::UpdateTest => Some(format!("if the code is right, choose \"{UPDATE_TITLE}\" on the test")),
        NextStep::FixAll => Some("choose \"Fix all failing tests\" on one of them".to_owned()),
        NextStep::Raise { setting } => Some(format!("raise the `{setting}` setting")),
        NextStep::Allow { rule } => Some(format!("if that does no harm, add \"{rule}\" to the `allow` setting")),
        NextStep::CheckModel | NextStep::Hint => None,
    })
}
