//! Which names are easily written for each other.

use std::collections::HashMap;
use std::sync::LazyLock;

use languages::names::pieces;

/// Names that are easily taken for each other, in any of the languages.
const SIBLINGS: &str = "min max, any all, some every, floor ceil round trunc int, int float, sum len, abs int, \
    sorted reversed list, list tuple set, str repr, ord chr, keys values items entries, append extend insert add, \
    push unshift, pop shift popleft, append appendleft, add update, remove discard, get pop setdefault, \
    strip lstrip rstrip, trim trimstart trimend, trim trim_start trim_end, trimspace trimleft trimright, \
    trimprefix trimsuffix, strip_prefix strip_suffix, removeprefix removesuffix, split rsplit, partition rpartition, \
    find rfind, index rindex lastindex, indexof lastindexof, find findindex filter, map foreach filter flatmap, \
    startswith endswith, starts_with ends_with, hasprefix hassuffix contains, lower upper title capitalize, \
    tolower toupper, tolowercase touppercase, to_lowercase to_uppercase, ljust rjust center, padstart padend, \
    match search fullmatch, encode decode, isinstance issubclass, getattr hasattr, isdigit isalpha isalnum, \
    union intersection difference, copy deepcopy, slice splice, replace replaceall, parseint parsefloat, \
    is_some is_none, is_ok is_err, take skip, first last, left right, start end stop, begin end, prev next, \
    previous next, before after, open close, read write, load dump, loads dumps, width height, row col column, x y, \
    key value, src dst, source target, old new, lo hi, low high, head tail, in out, input output, get set, \
    push pop, enter exit leave, indent outdent dedent, prefix suffix, positive negative, enable disable, i j k";

fn siblings_of(word: &str) -> impl Iterator<Item = &'static str> {
    static GROUPS: LazyLock<HashMap<&str, Vec<&str>>> = LazyLock::new(|| {
        let mut groups: HashMap<_, Vec<_>> = HashMap::new();
        for group in SIBLINGS.split(", ") {
            group.split(' ').for_each(|word| groups.entry(word).or_default().extend(group.split(' ')));
        }
        groups
    });
    GROUPS.get(&*word.to_ascii_lowercase()).into_iter().flatten().copied()
}

/// The well-known functions that `name` is taken for, spelt in its style.
pub fn siblings(name: &str) -> Vec<String> {
    const INNER: [&str; 14] = [
        "Start", "End", "With", "Of", "Index", "Case", "Lower", "Upper", "Prefix", "Suffix", "Each", "All", "Left",
        "Right",
    ];
    let has_capitals = name.contains(char::is_uppercase);
    let spelt = |other: &str| {
        let mut other = other.to_owned();
        for word in INNER.iter().chain(&["Int", "Float", "Space", "Map"]).filter(|_| has_capitals) {
            if let Some(at) = other.rfind(&word.to_lowercase()).filter(|at| *at > 0) {
                other[at..=at].make_ascii_uppercase();
            }
        }
        if name.starts_with(char::is_uppercase) {
            other[..1].make_ascii_uppercase();
        }
        other
    };
    siblings_of(name).filter(|other| !other.eq_ignore_ascii_case(name)).map(spelt).collect()
}

/// From 0 to 1: how easily one name is written for the other.
pub fn likeness(left: &str, right: &str) -> f64 {
    let (ours, theirs) = (pieces(left), pieces(right));
    let common = ours.iter().filter(|piece| theirs.contains(piece)).count();
    let mut differing = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours != theirs);
    if let (Some((ours_only, theirs_only)), None) = (differing.next(), differing.next())
        && ours.len() == theirs.len()
        && siblings_of(ours_only).any(|other| other == theirs_only)
    {
        return 1.0;
    }
    let by_words = 1.6 * common as f64 / (ours.len() + theirs.len()).max(1) as f64;
    let by_letters = strsim::normalized_damerau_levenshtein(left, right);
    by_words.max(if by_letters > 0.5 { by_letters } else { 0.0 })
}
