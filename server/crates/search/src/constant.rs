//! Asks whether the tests care about a condition that an edit changes, by holding it true and holding it false.

use languages::Words;
use languages::shapes::{binary, is_condition, is_logical};
use languages::syntax::{descendants, text};
use tree_sitter::Node;

use crate::candidate::{Candidate, Change};
use crate::edit::{Edit, Family};
use crate::survivor::OBVIOUS;

/// The candidate with its smallest changed condition always true, and always false. The condition is still evaluated,
/// so that its effects stay and its variables are used. Empty if the edit is in no condition.
pub fn versions(candidate: &Candidate) -> Vec<Candidate> {
    let [change] = &candidate.changes[..] else { return Vec::new() };
    // The failure determines a spelling, and a guard that is always taken would only skip the code after it.
    let may_be_loose = !matches!(change.edit.family, Family::Spelling | Family::Guard | Family::Recent);
    let Some(edited) = change.file.with(&[&change.edit]).filter(|_| may_be_loose) else { return Vec::new() };
    let (start, end) = (change.edit.range.start, change.edit.range.start + change.edit.text.len());
    let around = descendants(edited.tree.root_node()).filter(|it| it.start_byte() <= start && end <= it.end_byte());
    let Some(condition) = around.filter(|it| it.is_named() && is_condition(*it)).last() else { return Vec::new() };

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
        versions(&candidate).iter().flat_map(|it| it.by_file().map(|(file, edits)| file.edited(edits))).collect()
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
}
