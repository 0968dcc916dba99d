//! What is known of the suite without any edit: which tests pass, and the lines of each. It grows during the search.

use base::{Lines, RelPath, RunReport, TestId};

#[derive(Default)]
pub struct Survey {
    pub report: RunReport,
    /// Whether more tests can be traced.
    pub is_partial: bool,
}

impl Survey {
    /// The tests whose own lines are known, each with whether it passed.
    pub fn covered(&self) -> impl Iterator<Item = (&TestId, &Lines, bool)> {
        self.report.coverage.iter().flat_map(|coverage| &coverage.by_test).filter_map(|(id, lines)| {
            let verdict = self.report.results.get(id)?;
            (verdict.passed() || verdict.failure().is_some()).then_some((id, lines, verdict.passed()))
        })
    }

    pub fn lines_of(&self, test: &TestId) -> Option<&Lines> {
        self.report.coverage.as_ref()?.by_test.get(test)
    }

    pub fn on_import(&self) -> Option<&Lines> {
        self.report.coverage.as_ref().map(|coverage| &coverage.outside)
    }

    pub fn add(&mut self, more: RunReport) {
        self.report.results.extend(more.results);
        if let Some(more) = more.coverage {
            let known = self.report.coverage.get_or_insert_default();
            known.by_test.extend(more.by_test);
            known.outside.extend(more.outside);
        }
    }
}

pub fn has_line(ran: Option<&Lines>, file: &RelPath, line: u32) -> bool {
    ran.and_then(|ran| ran.get(file)).is_some_and(|ran| ran.binary_search(&line).is_ok())
}
