//! Takes out what a solver added only to look around. All else stays, since untested is not needless.

use std::collections::BTreeSet;

use base::{Change, Patch, RelPath, changed_ranges};
use languages::Language;
use languages::syntax::{self, children, descendants};
use regex::regex;
use testbed::Testbed;

/// The patch without debugging output and scratch files, and their places. If nothing else is left, it stays whole.
pub fn without_debugging(patch: &Patch, base: &Patch, testbed: &dyn Testbed) -> (Patch, Vec<String>) {
    let (own, mut tidied, mut removed) = (patch.since(base), Patch::default(), Vec::new());
    for (path, change) in own.iter() {
        if change.before.is_none() && is_scratch(path, patch, testbed) {
            removed.push(path.to_string());
            continue;
        }
        let (lines, [_, text]) = (debugging_lines(path, change), change.texts());
        let kept = text.split_inclusive('\n').enumerate().filter(|(at, _)| !lines.contains(at));
        let kept =
            change.after.as_ref().and_then(|it| it.with_text(&kept.map(|(_, line)| line).collect::<String>()).ok());
        removed.extend(lines.iter().map(|at| format!("{path}:{}", at + 1)));
        tidied.set(path.clone(), change.before.clone(), if lines.is_empty() { change.after.clone() } else { kept });
    }
    if tidied.is_empty() { (patch.clone(), Vec::new()) } else { (base.then(&tidied), removed) }
}

/// A new file that is named as such things are, and that no other file mentions.
fn is_scratch(path: &RelPath, patch: &Patch, testbed: &dyn Testbed) -> bool {
    let name_pattern = regex!(
        r"(?i)^[_.]?(debug|dbg|tmp|temp|scratch|repro|reproduce|notes?|out|output)([-_.\d]|$)|\.(bak|orig|rej|log|tmp)$|~$"
    );
    let stem = path.name().split('.').find(|part| !part.is_empty()).unwrap_or_default();
    let is_code = Language::of(path.as_str()).is_some();
    let mentions = |file: &RelPath| {
        let text = testbed.text_with(patch, file).unwrap_or_default();
        text.contains(path.name()) || (is_code && text.lines().any(|line| syntax::imported_names(line).contains(&stem)))
    };
    name_pattern.is_match(path.name())
        && !testbed.files().iter().chain(patch.paths()).filter(|it| *it != path).any(mentions)
}

/// Added lines, counted from 0, that do nothing but print. A message for people is kept.
fn debugging_lines(path: &RelPath, change: &Change) -> BTreeSet<usize> {
    let prints = regex!(
        r"^(p?print|pprint\.pprint|console\.(log|debug|dir|error)|fmt\.F?[Pp]rint(ln|f)?|log\.Print(ln|f)?|e?print(ln)?!?)\("
    );
    let only_for_debugging = regex!(r"^(dbg!\(|breakpoint\(\)|debugger\b|(import pdb; *)?pdb\.set_trace)");
    // A marker, `{name=}`, `{:?}` and `%#v`, or a label that only repeats the name after it.
    let marked = regex!(r#"(?i)\bdebug\b|\bdbg\b|["'`](here|xxx+|>>+)\b|=(![rs])?\}|:#?\?\}|%[#+]v"#);
    let only_values = regex!(r#"^[\w.!]+\((["'][\w .]{1,20}[:=]? ?["'], *)?[\w.\[\]]+(, *[\w.\[\]]+)*\);?$"#);
    let [before, after] = change.texts();
    let (Some(tree), Some(_)) = (syntax::parse(path.as_str(), &after), &change.before) else { return BTreeSet::new() };
    let [old, new] = [&before, &after].map(|text| text.lines().map(str::trim).collect::<Vec<_>>());
    let has_printed = old.iter().any(|line| prints.is_match(line));
    let mut added = changed_ranges(&old, &new);
    added.retain(|(replaced, _)| !old[replaced.clone()].iter().any(|line| prints.is_match(line)));
    let is_debugging = |line: &str| {
        only_for_debugging.is_match(line)
            || (prints.is_match(line) && (marked.is_match(line) || (!has_printed && only_values.is_match(line))))
    };
    // The only statement of a block is what that block is for.
    let statements = descendants(tree.root_node())
        .filter(|node| syntax::is_statement(*node) && node.parent().is_some_and(|block| children(block).len() > 1));
    let whole_lines = statements.filter_map(|node| {
        let row = node.start_position().row;
        (new.get(row) == Some(&syntax::text(node, &after))).then_some(row)
    });
    whole_lines.filter(|row| added.iter().any(|(_, rows)| rows.contains(row)) && is_debugging(new[*row])).collect()
}

#[cfg(test)]
mod tests {
    use base::Content;

    use super::*;

    #[test]
    fn values_are_taken_out_and_messages_stay() {
        for (path, template, line, is_removed) in [
            ("a.py", "def f(a):\n@    return a\n", "    print(a)\n", true),
            ("a.py", "def f(a):\n    print('Hello')\n@    return a\n", "    print(f'{a=}')\n", true),
            ("a.js", "function f(a) {\n@  return a;\n}\n", "  console.log('a:', a);\n", true),
            ("a.rs", "fn f(a: u8) -> u8 {\n@    a\n}\n", "    dbg!(a);\n", true),
            ("a.py", "def f(a):\n@    return a\n", "    print(f'Skipping {a}, which is empty')\n", false),
            ("a.py", "def f(a):\n    print('Total')\n@    return a\n", "    print(a)\n", false),
            ("a.py", "def f(a):\n@    return a\n", "    if a:\n        print(a)\n", false),
        ] {
            let [before, after] = ["", line].map(|line| Some(Content::new(template.replace('@', line))));
            let found = debugging_lines(&RelPath::new(path).unwrap(), &Change { before, after });
            assert_eq!(!found.is_empty(), is_removed, "{line}");
        }
    }
}
