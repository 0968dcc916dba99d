//! Decides whether an edit that passes is a fix or only a lead. It is a fix if the failure determines it, or if the tests
//! pin it down; any doubt makes it a lead.

use base::TestId;
use base::display::{count, list, one_line};
use languages::syntax::{self, text};
use regex::regex;

use crate::candidate::{Candidate, Change};
use crate::edit::{Family, apply, line_end, line_start};
use crate::families::{ALIKE, MAY_HIDE_THE_FAULT};
use crate::problem::Problem;
use crate::survivor::{Survivor, bar};

/// From this score the code is wrong on its face, and the tests need not take it both ways.
const SELF_EVIDENT: f64 = 6.0;
const MANY_TESTS: usize = 20;

/// Each completes a sentence that starts with the edit. `all` are the survivors that differ in what they do.
pub fn about(survivor: &Survivor, all: &[Survivor], problem: &Problem<'_>) -> Vec<String> {
    let (candidate, mut doubts) = (&survivor.candidate, Vec::new());
    let others = list(rivals(survivor, all).map(|rival| brief(&rival.candidate)), 3);
    doubts.extend(
        (!others.is_empty()).then(|| format!("is one of several that pass: the tests cannot tell it from {others}")),
    );
    doubts
        .extend(survivor.lacks_connection.then(|| "could not be tried with a test that needs a connection".to_owned()));
    if let Some(word) = candidate.changes.iter().find_map(|change| copied_misspelling(change, candidate)) {
        doubts.push(format!("uses `{word}`, which is written only once and may itself be the misspelling"));
    }
    let is_all = |families: &[Family]| candidate.changes.iter().all(|change| families.contains(&change.edit.family));
    if is_all(&[Family::Spelling, Family::Import, Family::Suggestion, Family::Rename, Family::Recent]) {
        return doubts;
    }
    let is_self_evident = survivor.score() >= SELF_EVIDENT;
    if survivor.has_untried_rivals {
        doubts.push("may have rivals on its line that there was no time to try".to_owned());
    }
    if !survivor.leaves.is_empty() {
        doubts.push(format!("leaves {} failing that run the same code", count(survivor.leaves.len(), "other test")));
    }
    if survivor.leaves_dead_code {
        doubts.push("leaves code that the tests ran without effect".to_owned());
    }
    // To tell empty from missing is by its nature to leave a branch to fewer values.
    if let Some(line) =
        survivor.avoided_line.filter(|_| survivor.is_alone && !is_self_evident && !is_all(&[Family::Falsy]))
    {
        doubts.push(format!("lets no test reach line {line} any more, so it may only step around the fault"));
    }
    if !is_self_evident && survivor.constants.as_ref().is_some_and(|passing| !passing.is_empty()) {
        doubts.push("rests on a condition that the tests accept just as well when it is constant".to_owned());
    }
    // A slip that every run of its line meets would have failed more than one of many tests.
    if survivor.is_alone
        && survivor.passing_on_line >= MANY_TESTS
        && !is_all(&[Family::Boundary, Family::Falsy, Family::Guard])
    {
        doubts.push(format!("changes a line that {} pass with either way", count(survivor.passing_on_line, "test")));
    }
    if candidate.changes.iter().any(|change| change.edit.signs.contains(&(MAY_HIDE_THE_FAULT, 1.0))) {
        doubts.push("guards against a value that other code may be to blame for".to_owned());
    }
    if touches_concurrency(candidate, problem) {
        doubts.push("is in concurrent code, where the tests show only one order of events".to_owned());
    }
    if doubts.is_empty() && survivor.score() < bar(survivor.lines_run) {
        doubts.push("is an unusual slip in this place, and may pass by accident".to_owned());
    }
    doubts
}

/// One that mends more is a rival however unlikely it is.
pub fn rivals<'a>(one: &'a Survivor, all: &'a [Survivor]) -> impl Iterator<Item = &'a Survivor> {
    let is_rival = move |other: &Survivor| one.is_rivalled_by(&other.candidate, other.score()) || other.outdoes(one);
    all.iter().filter(move |other| !std::ptr::eq(*other, one) && is_rival(other))
}

/// The word that `change` puts for an unknown one, if the file has it once and goes on using the unknown one.
fn copied_misspelling(Change { file, edit, .. }: &Change, whole: &Candidate) -> Option<String> {
    edit.signs.iter().find(|(sign, amount)| *sign == ALIKE && *amount > 0.3)?;
    let (source, is_letter) = (&*file.text, |it: char| it.is_alphanumeric() || it == '_');
    let start = source[..edit.range.start].trim_end_matches(is_letter).len();
    let end = source.len() - source[edit.range.end..].trim_start_matches(is_letter).len();
    let (old, new) = (&source[start..end], apply(source, start..end, [edit]));
    let uses = |word: &str| source.split(|it| !is_letter(it)).filter(|it| *it == word).count();
    (uses(&new) == 1 && uses(old) > whole.changes.len()).then_some(new)
}

/// Whether the edited function, or a target, starts or orders concurrent work. Awaiting one thing after another is not that.
fn touches_concurrency(candidate: &Candidate, problem: &Problem<'_>) -> bool {
    let concurrent = regex!(
        r"(?x) \b(gather|create_task|ensure_future|TaskGroup|Thread|Process|\w*Executor|Pool|Worker|spawn\w*|Semaphore
            |WaitGroup|\w*Mutex|R?w?Lock|RLock|Unlock|acquire|Atomic\w*|Barrier|Condition)(\(|::|<) | \b(sync|atomic|thread)(\.[A-Z]|::)
            | \.(lock|Wait|Done)\( | with\ [\w.]*(lock|mutex)\b | Promise\.(all|race|any) | (?m:^\s*go\ \w) | <-\ ?\w | \b(join|select)! | sleep\(0"
    );
    let in_source =
        |change: &Change| change.function().is_some_and(|it| concurrent.is_match(text(it, &change.file.text)));
    let in_test = |test: &TestId| {
        let source = problem.testbed.shadow().text_with(problem.base, &test.file).unwrap_or_default();
        let Some(tree) = syntax::parse(test.file.as_str(), &source) else { return false };
        let found = problem.suite.framework.discover(&test.file, &source, &tree);
        let own = found.iter().rfind(|it| TestId::new(test.file.clone(), &it.name).covers(test));
        own.is_some_and(|own| {
            source.lines().zip(1..).any(|(line, at)| own.lines.contains(&at) && concurrent.is_match(line))
        })
    };
    candidate.changes.iter().any(in_source) || problem.failing.iter().take(10).any(in_test)
}

/// The new line of each change, with its place.
pub fn brief(candidate: &Candidate) -> String {
    let one = |Change { file, edit, .. }: &Change| {
        let span = line_start(&file.text, edit.range.start)..line_end(&file.text, edit.range.end);
        format!("`{}` ({}:{})", one_line(&apply(&file.text, span, [edit]), 80), file.path, edit.line)
    };
    candidate.changes.iter().take(4).map(one).collect::<Vec<_>>().join(" with ")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use base::RelPath;

    use super::*;
    use crate::candidate::File;
    use crate::edit::Edit;

    #[test]
    fn an_unlikely_edit_is_a_rival_only_if_it_mends_more() {
        let path = RelPath::default().join("a.py").unwrap();
        let file = Arc::new(File::parse(path.clone(), "a = 1\nb = 1\n".to_owned()).unwrap());
        let survivor = |line, odds| {
            let edit = Edit::new(4..5, "2".to_owned(), line, Family::Boundary, "boundary");
            let changes = vec![Change { file: file.clone(), edit, anchor: None }];
            Survivor::new(Candidate { changes, odds, suspicion: 1.0, ..Candidate::default() }, 0)
        };
        let mut all = [survivor(1, 1.0), survivor(2, 0.001)];
        assert_eq!(rivals(&all[0], &all).count(), 0);
        all[1].mends.insert(TestId::new(path, "test_other"));
        assert_eq!(rivals(&all[0], &all).count(), 1);
    }
}
