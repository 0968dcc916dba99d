//! What is said about a stored run at the top of every view of it.

use base::display::{count, list, number};
use base::{Event, Usage};
use jiff::tz::TimeZone;

use super::store::{Entry, Run};

impl Run {
    pub fn local_start(&self) -> String {
        self.started().to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    pub fn subject(&self) -> String {
        let targets = match list(&self.record.targets, 3) {
            none if none.is_empty() => "every failing test".to_owned(),
            some => some,
        };
        if self.record.update_test { format!("{targets} (test update)") } else { targets }
    }

    /// Names and values, leaving out what does not apply.
    pub fn facts(&self, entries: &[Entry]) -> Vec<(&'static str, String)> {
        let hint = entries.iter().find_map(|entry| match &entry.event {
            Event::AgentStart { hint, .. } => hint.clone(),
            _ => None,
        });
        let facts = [
            ("Run", Some(format!("{}, {}, started {}", self.record.run, self.status(), self.local_start()))),
            ("Targets", Some(self.subject())),
            ("Model", Some(self.record.model.clone())),
            ("Hint", hint),
            ("Continues", self.record.continues.clone()),
            ("Usage", Some(usage(entries))),
            ("Fix", self.record.fix.map(|state| state.to_string())),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// Added up from the turns, as a killed run has no report.
fn usage(entries: &[Entry]) -> String {
    let (mut requests, mut total, mut dollars) = (0, Usage::default(), Some(0.0));
    for entry in entries {
        if let Event::ThinkEnd { usage, cost, .. } = &entry.event {
            requests += 1;
            total += *usage;
            dollars = dollars.zip(*cost).map(|(sum, cost)| sum + cost);
        }
    }
    format!(
        "{}; {} tokens in ({} cached), {} out; {}",
        count(requests, "request"),
        number(total.input_tokens),
        number(total.cache_read_tokens),
        number(total.output_tokens),
        dollars.map_or("cost unknown".to_owned(), |dollars| format!("${dollars:.4}")),
    )
}
