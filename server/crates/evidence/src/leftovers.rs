//! What the user's changes have renamed, moved or given another signature, with the uses that they have left behind.
//! A failing test reaches one of those uses, and a whole fix needs them all.

use std::collections::{BTreeMap, BTreeSet};

use base::RelPath;
use base::display::list;
use languages::Language;
use languages::names::identifiers;

use crate::changes::{Change, Changes, Since};
use crate::outline::{Kind, Outline};
use crate::sources::{Sources, stem};
use crate::spectrum::Ran;
use crate::subject::Subject;

const MOST_NAMES: usize = 4;
const MOST_FILES_READ: usize = 5000;
/// A name with more uses than this is too common to tell of, unless the failure names it.
const MOST_USES_UNNAMED: usize = 30;
const MOST_USES: usize = 500;

pub(super) struct Leftover {
    /// What became of the name, as a sentence.
    pub news: String,
    /// A file, a line's number and its text.
    pub uses: Vec<(RelPath, u32, String)>,
}

/// Those that the failure names come first.
pub(super) fn find(changes: &Changes, subject: &Subject, ran: &Ran, sources: &Sources) -> Vec<Leftover> {
    let said: BTreeSet<&str> = subject.failures.iter().flat_map(|(_, failure)| identifiers(&failure.message)).collect();
    let in_source =
        changes.files.iter().filter(|it| Language::of(it.file.as_str()).is_some() && !sources.is_test_code(&it.file));
    let mut changed: Vec<Changed> = in_source.flat_map(changed_names).collect();
    // A commit can hold any amount of finished work, and a new optional parameter breaks no caller.
    changed.retain(|it| {
        let has_part =
            changes.since != Since::CommitBefore && (it.head.is_none() || ran.is_empty() || ran.contains_key(&it.file));
        has_part || said.contains(it.name.as_str())
    });
    changed.sort_by_key(|it| !said.contains(it.name.as_str()));
    changed.truncate(4 * MOST_NAMES);

    let mut uses = vec![Vec::new(); changed.len()];
    for file in sources.code().take(if changed.is_empty() { 0 } else { MOST_FILES_READ }) {
        let text = sources.text(file).unwrap_or_default();
        for (it, uses) in changed.iter().zip(&mut uses).filter(|(it, _)| text.contains(&it.name)) {
            let is_use = |(number, line): &(u32, &str)| {
                identifiers(line).any(|name| name == it.name) && (*file != it.file || it.head != Some(*number))
            };
            let found = (1..).zip(text.lines()).filter(is_use).take(MOST_USES.saturating_sub(uses.len()));
            uses.extend(found.map(|(number, line)| (file.clone(), number, line.to_owned())).collect::<Vec<_>>());
        }
    }
    let is_telling = |(it, uses): &(Changed, Vec<_>)| {
        !uses.is_empty() && (uses.len() <= MOST_USES_UNNAMED || said.contains(it.name.as_str()))
    };
    let telling = changed.into_iter().zip(uses).filter(is_telling);
    telling.take(MOST_NAMES).map(|(it, uses)| Leftover { news: it.news, uses }).collect()
}

struct Changed {
    name: String,
    file: RelPath,
    /// The line that still defines it.
    head: Option<u32>,
    news: String,
}

fn changed_names(Change { file, before, after }: &Change) -> Vec<Changed> {
    let changed = |name: &str, head, news| Changed { name: name.to_owned(), file: file.clone(), head, news };
    if after.is_empty() {
        let is_folder = ["__init__", "index", "mod"].contains(&stem(file.name()));
        let module = file.parent().filter(|_| is_folder).unwrap_or(file.clone());
        return vec![changed(stem(module.name()), None, format!("{file} was moved or deleted."))];
    }
    let [old, now] = [before, after].map(|text| Outline::new(file.as_str(), text));
    let [had, has] = [&old, &now].map(definitions);
    let added = list(has.keys().filter(|name| !had.contains_key(*name)).map(|name| format!("`{name}`")), 4);
    let news = if added.is_empty() { String::new() } else { format!(" New there: {added}.") };
    let compare = |(name, (_, was)): (&&str, &(u32, BTreeSet<String>))| match has.get(name) {
        None => Some(changed(name, None, format!("`{name}` is no longer defined in {file}.{news}"))),
        Some((line, is)) if !was.is_subset(is) => {
            Some(changed(name, Some(*line), format!("`{name}` has another signature, at {file}:{line}.")))
        }
        Some(_) => None,
    };
    had.iter().filter_map(compare).collect()
}

/// Each name with its first line, and the signatures under it. A constructor goes by the name of its type.
fn definitions(outline: &Outline) -> BTreeMap<&str, (u32, BTreeSet<String>)> {
    let mut found: BTreeMap<&str, (u32, BTreeSet<String>)> = BTreeMap::new();
    for item in outline.items.iter().filter(|item| !item.name.is_empty()) {
        let (line, owner) = (*item.head.start(), item.owner.as_deref());
        owner.inspect(|owner| _ = found.entry(owner).or_insert((line, BTreeSet::new())));
        let name = owner.filter(|_| ["__init__", "constructor"].contains(&item.name.as_str())).unwrap_or(&item.name);
        let signatures = &mut found.entry(name).or_insert((line, BTreeSet::new())).1;
        if item.kind == Kind::Function {
            let head: String = item.head.clone().map(|line| outline.line(line)).collect();
            // A short function has its body on the same line.
            let head = head.split_once(") =>").or(head.split_once(") {")).map_or(&*head, |(start, _)| start);
            signatures.insert(identifiers(head).collect::<Vec<_>>().join(" "));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn news(file: &str, before: &str, after: &str) -> Vec<String> {
        let change = Change { file: RelPath::new(file).unwrap(), before: before.to_owned(), after: after.to_owned() };
        changed_names(&change).into_iter().map(|it| format!("{}: {}", it.name, it.news)).collect()
    }

    #[test]
    fn renames_moves_and_new_signatures_are_seen_and_a_new_body_is_not() {
        let renamed = "old: `old` is no longer defined in a.go. New there: `fresh`.";
        assert_eq!(news("a.go", "package a\nfunc old() {}\n", "package a\nfunc fresh() {}\n"), [renamed]);
        assert_eq!(news("shop/cart/__init__.py", "A = 1\n", ""), ["cart: shop/cart/__init__.py was moved or deleted."]);
        let class = |parameters| format!("class Cart:\n    def __init__({parameters}):\n        pass\n");
        assert_eq!(
            news("a.py", &class("self"), &class("self, size")),
            ["Cart: `Cart` has another signature, at a.py:2."]
        );
        assert!(news("a.ts", "const f = (a) => a;\nconst B = 1;\n", "const f = (a) => b;\nconst B = 2;\n").is_empty());
    }
}
