//! The words of names, by which a test is matched with the code that it is about.

use std::collections::BTreeSet;

use languages::names::pieces;

/// The parts of each identifier, in lower case and without a plural ending: `parseURLs` gives `parse` and `url`.
pub(super) fn words<'a>(identifiers: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let parts = identifiers.into_iter().flat_map(|name| name.split(char::is_numeric)).flat_map(pieces);
    parts.filter(|word| word.len() >= 3 && word != "test" && word != "tests").map(stem).collect()
}

fn stem(mut word: String) -> String {
    let kept = ["ing", "ed", "es", "s", "e"].iter().find_map(|ending| word.strip_suffix(ending)).map(str::len);
    word.truncate(kept.filter(|length| *length >= 3).unwrap_or(word.len()));
    word
}

#[cfg(test)]
mod tests {
    use languages::names::identifiers;

    use super::*;

    #[test]
    fn spellings_of_one_name_give_the_same_words() {
        assert_eq!(words(["test_parsing_urls"]), words(["parseURL"]));
        assert_eq!(identifiers("été.x2(3, 4f) + _y").collect::<Vec<_>>(), ["été", "x2", "_y"]);
    }
}
