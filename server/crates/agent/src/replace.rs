//! Text from a model, fitted to a file's own line ends and indentation.

use std::ops::Range;

use base::changed_ranges;
use regex::{NoExpand, Regex, regex};

#[derive(Debug, PartialEq, Eq)]
pub enum Miss {
    /// With the line, counted from 1, that is most like the start of what was asked for.
    Nowhere(Option<usize>),
    /// The line of each place.
    Several(Vec<usize>),
    /// It would occur, but for a character that is easily taken for another, or is not seen at all.
    LookAlike { line: usize, there: char, quoted: char },
}

/// Replaces the one place where `old` occurs: exactly, or else apart from line ends and indentation.
pub fn replace(body: &str, old: &str, new: &str) -> Result<String, Miss> {
    let (flat, old, new) = (flatten(body), flatten(old), flatten(new));
    let mut places = exact_places(&flat, &old, &new);
    if places.is_empty() {
        places = loose_places(&flat, &old, &new);
    }
    match places.as_slice() {
        [] => Err(miss(&flat, &old)),
        [(span, new)] => Ok(restore_line_ends(body, &[&flat[..span.start], new, &flat[span.end..]].concat())),
        _ => Err(Miss::Several(places.iter().map(|(span, _)| flat[..span.start].matches('\n').count() + 1).collect())),
    }
}

/// Replaces each place where `old` occurs exactly. A name is not replaced inside a longer one.
pub fn replace_all(body: &str, old: &str, new: &str) -> Result<String, Miss> {
    let (flat, old, new) = (flatten(body), flatten(old), flatten(new));
    let edge = |end: Option<char>| if end.is_some_and(|end| end.is_alphanumeric() || end == '_') { r"\b" } else { "" };
    let whole = format!("{}{}{}", edge(old.chars().next()), regex::escape(&old), edge(old.chars().next_back()));
    match Regex::new(&whole).ok().filter(|whole| whole.is_match(&flat)) {
        Some(whole) => Ok(restore_line_ends(body, &whole.replace_all(&flat, NoExpand(&follow_tabs(&flat, &new))))),
        None if flat.contains(&old) => Ok(restore_line_ends(body, &flat.replace(&old, &new))),
        None => replace(body, &old, &new),
    }
}

fn miss(flat: &str, old: &str) -> Miss {
    look_alike(flat, old).unwrap_or_else(|| Miss::Nowhere(most_alike(flat, old)))
}

/// Looks for a line of `old` that differs from one of the file only where one of them is not ASCII.
fn look_alike(flat: &str, old: &str) -> Option<Miss> {
    let unusual: Vec<(usize, &str)> =
        (1..).zip(flat.lines()).filter(|(_, line)| !line.is_ascii() || !old.is_ascii()).collect();
    let difference = |line: &str, quoted: &str| {
        let (mut rest, mut first) = (line.chars().peekable(), None);
        for wanted in quoted.chars() {
            // Marks and joiners take no room of their own.
            while let Some(unseen) =
                rest.next_if(|it| *it != wanted && regex!(r"[\p{Cf}\p{M}]").is_match(&it.to_string()))
            {
                first.get_or_insert((unseen, wanted));
            }
            match rest.next()? {
                there if there == wanted => {}
                there if there.is_ascii() && wanted.is_ascii() => return None,
                there => _ = first.get_or_insert((there, wanted)),
            }
        }
        first.filter(|_| line.chars().zip(quoted.chars()).any(|(there, wanted)| there == wanted))
    };
    let mut missing = old.lines().map(str::trim).filter(|quoted| quoted.len() > 3 && !flat.contains(quoted));
    let quoted = missing.next()?;
    unusual.into_iter().filter(|(_, line)| line.len() < 2000).find_map(|(number, line)| {
        let (there, quoted) = line.char_indices().find_map(|(at, _)| difference(&line[at..], quoted))?;
        Some(Miss::LookAlike { line: number, there, quoted })
    })
}

/// A whole new text for a file, with the file's line ends, tabs, and last newline or lack of one.
pub fn rewrite(body: &str, new: &str) -> String {
    let mut new = follow_tabs(body, &flatten(new.trim_start_matches('\u{feff}')));
    if !body.is_empty() && !new.is_empty() && body.ends_with('\n') != new.ends_with('\n') {
        if body.ends_with('\n') { new.push('\n') } else { _ = new.pop() }
    }
    restore_line_ends(body, &new)
}

fn flatten(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Lines that did not change keep their own end; a new line gets that of the line it replaces or follows.
fn restore_line_ends(body: &str, flat: &str) -> String {
    if !body.contains("\r\n") {
        return flat.to_owned();
    }
    let flat_body = flatten(body);
    let [own, old, new] = [body, &flat_body, flat].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (mut restored, mut done) = (String::new(), 0);
    for (removed, added) in changed_ranges(&old, &new) {
        restored.extend(own[done..removed.start].iter().copied());
        for (offset, line) in new[added].iter().enumerate() {
            let near = (removed.start + offset).min(removed.end.saturating_sub(1));
            let model = own.iter().take(near + 1).rfind(|line| line.ends_with('\n'));
            let is_crlf = model.is_none_or(|line| line.ends_with("\r\n"));
            restored.push_str(&line.replace('\n', if is_crlf { "\r\n" } else { "\n" }));
        }
        done = removed.end;
    }
    restored.extend(own[done..].iter().copied());
    restored
}

type Place = (Range<usize>, String);

fn exact_places(flat: &str, old: &str, new: &str) -> Vec<Place> {
    let (mut places, mut from) = (Vec::new(), 0);
    // Places may overlap, as `aa` does twice in `aaa`.
    while let Some(at) =
        flat.get(from..).and_then(|rest| rest.find(old)).filter(|_| !old.is_empty() && places.len() < 50)
    {
        let start = from + at;
        let lead = &flat[flat[..start].rfind('\n').map_or(0, |end| end + 1)..start];
        let new = follow_tabs(flat, new);
        places.push((
            start..start + old.len(),
            if lacks_indentation(&new, lead) && !old.trim_end().contains('\n') { indent_rest(&new, lead) } else { new },
        ));
        from = flat.ceil_char_boundary(start + 1);
    }
    places
}

/// Whether `new`, put after the indentation `lead`, would open a block whose body is no deeper than its head. It was
/// then written as if the line had no indentation.
fn lacks_indentation(new: &str, lead: &str) -> bool {
    let Some((head, body)) = new.split_once('\n') else { return false };
    let is_flat = ["#", "//", "switch", "select"].iter().any(|start| head.trim_start().starts_with(start));
    let opens = head.trim_end().ends_with([':', '{']) && !is_flat && !lead.is_empty() && lead.trim().is_empty();
    opens && (1..=width(lead) + width(indent(head))).contains(&width(indent(body)))
}

fn indent_rest(new: &str, lead: &str) -> String {
    let lines = new.split_inclusive('\n').enumerate();
    lines
        .map(|(at, line)| if at == 0 || line.trim().is_empty() { line.to_owned() } else { format!("{lead}{line}") })
        .collect()
}

fn loose_places(flat: &str, old: &str, new: &str) -> Vec<Place> {
    let wanted: Vec<&str> = old.trim_matches('\n').lines().collect();
    if old.trim().is_empty() {
        return Vec::new();
    }
    let mut end = 0;
    let lines: Vec<(usize, &str)> =
        flat.split('\n').map(|line| (end, line, end += line.len() + 1)).map(|(at, line, ())| (at, line)).collect();
    let alike =
        |run: &&[(usize, &str)]| run.iter().zip(&wanted).all(|((_, line), quoted)| line.trim() == quoted.trim());
    let place = |run: &[(usize, &str)]| {
        let pairs: Vec<_> = wanted
            .iter()
            .zip(run)
            .filter(|(quoted, _)| !quoted.trim().is_empty())
            .map(|(quoted, (_, line))| (indent(quoted), indent(line)))
            .collect();
        let (last_at, last) = run[run.len() - 1];
        let (lead, trail) =
            (old.len() - old.trim_start_matches('\n').len(), old.len() - old.trim_end_matches('\n').len());
        let new = new.strip_prefix(&old[..lead]).unwrap_or(new);
        let new = new.strip_suffix(&old[old.len() - trail..]).unwrap_or(new);
        let end = (last_at + last.len() + usize::from(new.is_empty())).min(flat.len());
        (run[0].0..end, reindent(new, &pairs, indents_with_tabs(flat)))
    };
    lines.windows(wanted.len()).filter(alike).take(50).map(place).collect()
}

/// `pairs` tell how the model's indentation maps onto the file's. Other depths are reckoned from the nearest pair.
fn reindent(new: &str, pairs: &[(&str, &str)], tabs: bool) -> String {
    let quoted_step = step(new.lines().map(indent).chain(pairs.iter().map(|pair| pair.0)));
    let mut distinct = pairs.iter().filter(|pair| width(pair.0) != width(pairs[0].0));
    let own_step = distinct.next().map_or(quoted_step, |pair| {
        (width(pair.1).abs_diff(width(pairs[0].1)) * quoted_step / width(pair.0).abs_diff(width(pairs[0].0))).max(1)
    });
    let fit = |line: &str| {
        let depth = width(indent(line));
        let Some((quoted, own)) = pairs.iter().min_by_key(|pair| width(pair.0).abs_diff(depth)) else {
            return line.to_owned();
        };
        let levels = (depth as isize - width(quoted) as isize) / quoted_step as isize;
        let fitted = match (line.trim().is_empty(), levels, tabs) {
            (true, ..) => String::new(),
            (_, 0, _) => (*own).to_owned(),
            (_, _, true) => "\t".repeat((width(own) / 4).saturating_add_signed(levels)),
            (_, _, false) => " ".repeat(width(own).saturating_add_signed(levels * own_step as isize)),
        };
        fitted + line.trim_start()
    };
    new.split('\n').map(fit).collect::<Vec<_>>().join("\n")
}

/// In a file that is indented with tabs, new lines are too. Lines that the file already has stay as they are.
fn follow_tabs(body: &str, new: &str) -> String {
    if !indents_with_tabs(body) || new.lines().any(|line| line.starts_with('\t')) {
        return new.to_owned();
    }
    let step = step(new.lines().map(indent));
    let fit = |line: &str| match indent(line).len() {
        depth if depth % step == 0 && !body.lines().any(|own| own == line.trim_end()) => {
            "\t".repeat(depth / step) + &line[depth..]
        }
        _ => line.to_owned(),
    };
    new.split_inclusive('\n').map(fit).collect()
}

fn indents_with_tabs(body: &str) -> bool {
    let starting = |start| body.lines().filter(|line| line.starts_with(start)).count();
    starting("\t") > starting("  ")
}

/// The width of one level: 4, unless some depth is no multiple of it.
fn step<'a>(mut indents: impl Iterator<Item = &'a str>) -> usize {
    if indents.all(|indent| width(indent).is_multiple_of(4)) { 4 } else { 2 }
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn width(indent: &str) -> usize {
    indent.len() + 3 * indent.matches('\t').count()
}

fn most_alike(flat: &str, old: &str) -> Option<usize> {
    let first = old.lines().map(str::trim).find(|line| !line.is_empty())?;
    let likeness = flat.lines().map(|line| strsim::sorensen_dice(line.trim(), first)).zip(1..);
    likeness.filter(|(likeness, _)| *likeness > 0.5).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, line)| line)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn edits_follow_the_file() {
        for (body, old, new, expected) in [
            ("a\r\nb\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\nz\nc\r\n"),
            ("if a:\n\tb\n", "    b\n", "    if c:\n        d\n", "if a:\n\tif c:\n\t\td\n"),
            ("if a:\n\tb\n", "b", "c\n    d", "if a:\n\tc\n\td\n"),
            ("def f():\n    a\n    b\n", "a\nb", "if c:\n    a\nb", "def f():\n    if c:\n        a\n    b\n"),
            ("def f():\n    a\n", "a", "a\n\ndef g():\n    b", "def f():\n    a\n\ndef g():\n    b\n"),
            ("def f():\n    go\n", "go", "if c:\n    stop\ngo", "def f():\n    if c:\n        stop\n    go\n"),
            ("f {\n  a\n}", "f {\n    a\n}", "f {\n    g {\n        a\n    }\n}", "f {\n  g {\n    a\n  }\n}"),
            ("f:\n    # Two:\n    a\n", "# Two:\n    a", "# Two:\n    b", "f:\n    # Two:\n    b\n"),
            ("f:\n    a\n", "a", "# Two:\n    b", "f:\n    # Two:\n    b\n"),
            ("a\n  b \nc", "\tb\n", "", "a\nc"),
        ] {
            assert_eq!(replace(body, old, new).as_deref(), Ok(expected), "{old:?} in {body:?}");
        }
    }

    #[test]
    fn a_miss_names_its_lines() {
        assert_eq!(replace("x = 1\ny\nx = 1\n", "x = 1", ""), Err(Miss::Several(vec![1, 3])));
        assert_eq!(replace("a\nreturn total\n", "return totals", ""), Err(Miss::Nowhere(Some(2))));
    }

    #[test]
    fn a_character_that_looks_like_another_is_named() {
        for (body, there, quoted) in
            [("\nx = 'a\u{a0}b'", '\u{a0}', ' '), ("\nx = ‘a b’", '‘', '\''), ("\nx = 'a\u{200b} b'", '\u{200b}', ' ')]
        {
            assert_eq!(replace(body, "= 'a b'", ""), Err(Miss::LookAlike { line: 2, there, quoted }));
        }
        assert!(matches!(replace("é = 'a c'", "= 'a b'", ""), Err(Miss::Nowhere(_))));
    }

    #[test]
    fn all_places_are_replaced_but_no_part_of_a_longer_name() {
        assert_eq!(replace_all("f(f(1))\r\nf_old(elf)\r\n", "f", "$g").as_deref(), Ok("$g($g(1))\r\nf_old(elf)\r\n"));
        assert_eq!(replace_all("get_a() + get_b()", "get_", "read_").as_deref(), Ok("read_a() + read_b()"));
    }

    #[test]
    fn a_rewrite_keeps_line_ends_tabs_and_the_last_line() {
        assert_eq!(rewrite("a:\r\n\tb", "a:\n    c\n"), "a:\r\n\tc");
    }

    proptest! {
        #[test]
        fn bytes_around_an_edit_survive(head in "([a-cé \t]{0,4}\r?\n){0,5}", tail in "([a-cé \t]{0,4}\r?\n){0,5}[a-c]?") {
            prop_assert_eq!(replace(&format!("{head}OLD\n{tail}"), "OLD", "NEW"), Ok(format!("{head}NEW\n{tail}")));
        }

        #[test]
        fn a_refused_edit_names_real_lines(body in "[abé:\r\n \t]{0,30}", old in "[abé\r\n \t]{0,6}", new in "[ab:\n \t]{0,9}") {
            if let Err(Miss::Several(lines)) = replace(&body, &old, &new) {
                prop_assert!(lines.iter().all(|line| (1..=body.split('\n').count()).contains(line)));
            }
        }
    }
}
