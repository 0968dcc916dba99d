//! The names and words in a text, by which a test is matched with the code that it is about.

use std::collections::BTreeSet;

pub(super) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| name.starts_with(|c: char| !c.is_numeric()))
}

/// The parts of each identifier, in lower case and without a plural ending: `parseURLs` gives `parse` and `url`.
pub(super) fn words<'a>(identifiers: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for part in identifiers.into_iter().flat_map(|name| name.split(|c: char| !c.is_alphabetic())) {
        let mut start = 0;
        let humps = part.char_indices().zip(part.chars().skip(1));
        let ends = humps.filter(|((_, c), next)| c.is_lowercase() && next.is_uppercase());
        for end in ends.map(|((at, c), _)| at + c.len_utf8()).chain([part.len()]) {
            let word = part[start..end].to_lowercase();
            start = end;
            if word.len() >= 3 && word != "test" && word != "tests" {
                found.insert(stem(word));
            }
        }
    }
    found
}

fn stem(mut word: String) -> String {
    let kept = ["ing", "ed", "es", "s", "e"].iter().find_map(|ending| word.strip_suffix(ending)).map(str::len);
    word.truncate(kept.filter(|length| *length >= 3).unwrap_or(word.len()));
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_name_give_the_same_words() {
        assert_eq!(words(["test_parsing_urls"]), words(["parseURL"]));
        assert_eq!(identifiers("été.x2(3, 4f) + _y").collect::<Vec<_>>(), ["été", "x2", "_y"]);
    }
}
