//! Asks whether the tests care about a condition that an edit changes or stands under, by holding it constant.

use languages::shapes::{binary, is_condition, is_logical};
use languages::syntax::{ancestors, descendants, is_function, text};
use languages::{Kind, Words, is};
use tree_sitter::Node;

use crate::candidate::{Candidate, Change};
use crate::edit::{Edit, Family};
use crate::survivor::OBVIOUS;

/// The candidate with its smallest changed condition always true, and always false. The condition is still evaluated,
/// so that its effects stay and its variables are used. Empty if the edit is in no condition, or if it is known that
/// `only_failing_tests` reach it: they may all take it one way.
pub fn versions(candidate: &Candidate, only_failing_tests: bool) -> Vec<Candidate> {
    let [change] = &candidate.changes[..] else { return Vec::new() };
    // The failure determines a spelling, and a guard that is always taken would only skip the code after it.
    let may_be_loose = !matches!(change.edit.family, Family::Spelling | Family::Guard | Family::Recent);
    let Some(edited) = change.file.with(&[&change.edit]).filter(|_| may_be_loose) else { return Vec::new() };
    let (start, end) = (change.edit.range.start, change.edit.range.start + change.edit.text.len());
    let around = descendants(edited.tree.root_node()).filter(|it| it.start_byte() <= start && end <= it.end_byte());
    let Some(condition) = around.filter(|it| it.is_named() && is_condition(*it)).last().filter(|_| !only_failing_tests)
    else {
        return Vec::from_iter(past_the_return(change).map(|it| Candidate { changes: vec![it], ..candidate.clone() }));
    };

    let Words { and, or, truths: [no, yes], .. } = edited.language.words;
    let (always, never) = (format!("{or} {yes}"), format!("{and} {no}"));
    let mut held = vec![(condition, &always), (condition, &never)];
    // Where two conditions are joined in another way, one of them may be left with nothing to say.
    if let Some(joined) =
        binary(condition).filter(|it| candidate.plausibility() < OBVIOUS && is_logical(it.operator.kind()))
    {
        held.extend(
            [joined.left, joined.right]
                .map(|side| (side, if joined.operator.kind() == and { &always } else { &never })),
        );
    }
    let range = condition.start_byte()..condition.end_byte() - end + change.edit.range.end;
    let version = |(part, ending): (Node<'_>, &String)| {
        let (before, after) = (condition.start_byte()..part.start_byte(), part.end_byte()..condition.end_byte());
        let text = format!("{}(({}) {ending}){}", &edited.text[before], text(part, &edited.text), &edited.text[after]);
        let edit = Edit { range: range.clone(), text, ..change.edit.clone() };
        Candidate { changes: vec![Change { edit, ..change.clone() }], ..candidate.clone() }
    };
    held.into_iter().map(version).collect()
}

/// In place of an edit of what a branch returns, one that never takes that branch. If the tests accept it, the edit may
/// only make the branch agree with the code after it.
fn past_the_return(change: &Change) -> Option<Change> {
    let Change { file, edit, .. } = change;
    let edited = file.tree.root_node().descendant_for_byte_range(edit.range.start, edit.range.end)?;
    let exit = ancestors(edited).take_while(|it| !is_function(*it)).find(|it| is(*it, Kind::Return))?;
    let mut around = ancestors(exit).take_while(|it| !is_function(*it));
    let (condition, then) =
        around.find_map(|it| it.child_by_field_name("condition").zip(it.child_by_field_name("consequence")))?;
    let Words { and, truths: [no, _], .. } = file.language.words;
    let text = format!("(({}) {and} {no})", text(condition, &file.text));
    let edit = Edit { range: condition.byte_range(), text, ..edit.clone() };
    then.byte_range().contains(&exit.start_byte()).then(|| Change { edit, ..change.clone() })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use base::RelPath;

    use super::*;
    use crate::candidate::File;

    fn held(path: &str, source: &str, old: &str, new: &str) -> Vec<String> {
        let file = Arc::new(File::parse(RelPath::default().join(path).unwrap(), source.to_owned()).unwrap());
        let start = source.find(old).unwrap();
        let edit = Edit::new(start..start + old.len(), new.to_owned(), 1, Family::Boundary, "boundary").trimmed(source);
        let candidate = Candidate { changes: vec![Change { file, edit, anchor: None }], ..Candidate::default() };
        versions(&candidate, false).iter().flat_map(|it| it.by_file().map(|(file, edits)| file.edited(edits))).collect()
    }

    #[test]
    fn only_the_smallest_condition_around_the_edit_is_held() {
        assert_eq!(
            held("a.py", "if a and n > 0: f()", ">", ">="),
            ["if a and ((n >= 0) or True): f()", "if a and ((n >= 0) and False): f()"]
        );
        assert_eq!(held("a.py", "if x is not None: f()", "x is not None", "x")[0], "if ((x) or True): f()");
        assert_eq!(held("a.js", "if (!x) f()", "!x", "x")[1], "if (((x) && false)) f()");
        assert_eq!(held("a.py", "if a and b: f()", "and", "or")[2], "if ((a) and False) or b: f()");
        assert!(held("a.py", "if a: f(n - 1)", "-", "+").is_empty());
    }

    #[test]
    fn a_branch_whose_result_is_edited_is_never_taken() {
        assert_eq!(held("a.py", "if a: return n - 1", "-", "+"), ["if ((a) and False): return n - 1"]);
        assert_eq!(held("a.js", "if (a) return true", "true", "false"), ["if (((a)) && false) return true"]);
        assert!(held("a.py", "if a: f()\nelse: return n - 1", "-", "+").is_empty());
        assert!(held("a.py", "if a:\n def f(): return n - 1", "-", "+").is_empty());
    }
}
