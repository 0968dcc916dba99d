//! Tells the model what its attempt changed, without repeating what it has already seen.

use std::fmt::Write;

use base::display::{count, list, one_line};
use base::{Failure, TestId, describe};

const MOST_DESCRIBED: usize = 3;
const BYTES_EACH: usize = 1500;

/// `before` holds the failures that the model knows of, and `after` those of its latest attempt.
pub fn progress(before: &[(TestId, Failure)], after: &[(TestId, Failure)]) -> String {
    let earlier = |id: &TestId| before.iter().find(|(known, _)| known == id).map(|(_, failure)| failure);
    // A file that no longer imports has one failure for all of its tests, and none of those has passed.
    let still_fails = |id: &TestId| after.iter().any(|(other, _)| other.covers(id) || id.covers(other));
    let mended: Vec<_> = before.iter().map(|(id, _)| id).filter(|id| !still_fails(id)).collect();
    let (same, news): (Vec<_>, Vec<_>) =
        after.iter().partition(|(id, failure)| earlier(id).is_some_and(|earlier| is_same(earlier, failure)));

    let mut text = String::new();
    if !mended.is_empty() {
        _ = writeln!(text, "No longer failing: {}.", list(mended, 5));
    }
    if let Some((_, failure)) = same.first() {
        let ids = list(same.iter().map(|(id, _)| id), 5);
        _ = writeln!(text, "Still failing in the same way: {ids} ({})", one_line(&failure.message, 200));
    }
    let mut described: Vec<&Failure> = Vec::new();
    let mut rest = Vec::new();
    for (id, failure) in news {
        if described.len() == MOST_DESCRIBED || described.iter().any(|other| is_same(other, failure)) {
            rest.push(id);
            continue;
        }
        described.push(failure);
        let heading = if earlier(id).is_some() { "Now fails differently" } else { "Newly broken" };
        _ = write!(text, "{heading}: {id}\n{}", describe(failure, BYTES_EACH));
    }
    if !rest.is_empty() {
        _ = writeln!(text, "{} more: {}.", count(rest.len(), "failure"), list(rest, 8));
    }
    text.trim_end().to_owned()
}

/// An edit moves lines and a new process moves objects, and neither makes it another failure.
fn is_same(left: &Failure, right: &Failure) -> bool {
    let gist = |failure: &Failure| {
        let words = failure.message.split_whitespace().filter(|word| !word.starts_with("0x")).map(str::to_owned);
        (words.collect::<Vec<_>>(), failure.frames.last().map(|frame| frame.function.clone()))
    };
    gist(left) == gist(right)
}

#[cfg(test)]
mod tests {
    use base::RelPath;

    use super::*;

    fn failing(name: &str, message: &str) -> (TestId, Failure) {
        (TestId::new(RelPath::new("t.py").unwrap(), name), Failure::new(message, format!("long account of {name}")))
    }

    #[test]
    fn only_what_is_new_is_spelled_out() {
        let before = [failing("a", "1 != 2"), failing("b", "<P at 0x1> != 2"), failing("c", "1 != 3")];
        let after = [failing("b", "<P at 0x2> != 2"), failing("c", "2 != 3"), failing("d", "KeyError")];
        let text = progress(&before, &after);
        assert!(text.starts_with("No longer failing: t.py::a.\nStill failing in the same way: t.py::b"), "{text}");
        assert!(text.contains("Now fails differently: t.py::c\n2 != 3") && text.contains("Newly broken: t.py::d"));
        assert!(!text.contains("account of b") && text.contains("account of d"));
    }
}
