//! Edits that the failure itself asks for: an unknown name or key, a missing import, a compiler's suggestion.

use std::sync::LazyLock;

use base::display::pattern;
use languages::Language;
use languages::shapes::{is_read, is_string, member, statement_of, unwrapped};
use languages::syntax::{children, lines};
use regex::{Regex, regex};
use tree_sitter::Node;

use super::EditSite;
use crate::edit::Family::{Import, Key, Spelling, Suggestion, Variable};
use crate::edit::{Edit, line_range, line_start};
use crate::likeness::likeness;
use crate::words::keyed;

/// How each language says that it does not know a name.
static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
          (?:name|variable|has\ no\ attribute|keyword\ argument|KeyError:|cannot\ import\ name)\ ['"]([^'"]+)['"]
        | (\w+)\ is\ not\ (?:defined|a\ function)
        | undefined:\ (?:\w+\.)?(\w+) | has\ no\ field\ or\ method\ (\w+)
        | (?:cannot\ find\ \w+|no\ field|no\ method\ named|undeclared\ type)\ `(\w+)`"#,
    )
});

const OTHER_NAME: &str = "other name for the unknown one";
pub const ALIKE: &str = "spelt like the unknown name";

const PYTHON_BUILTINS: &str = "abs all any bool dict divmod enumerate filter float getattr hasattr int isinstance iter \
    len list map max min next print range repr reversed round set sorted str sum tuple zip None True False";

/// Standard names, as `module` or `module:name name`.
const PYTHON_IMPORTS: &str = "collections:Counter OrderedDict defaultdict deque namedtuple, \
    dataclasses:dataclass field asdict replace, datetime:datetime date timedelta timezone, decimal:Decimal, enum:Enum, \
    fractions:Fraction, functools:partial reduce wraps lru_cache cache cached_property, copy:deepcopy, pathlib:Path, \
    itertools:chain groupby islice product combinations zip_longest, math:ceil floor sqrt, operator:itemgetter attrgetter, \
    typing:Any Callable Dict Iterable Iterator List Optional Tuple Union";
const GO_IMPORTS: &str = "bytes context encoding/json errors fmt io maps math os path/filepath regexp slices sort \
    strconv strings sync time unicode unicode/utf8";

pub fn unknown_name(message: &str) -> Option<&str> {
    Some(UNKNOWN.captures(message)?.iter().skip(1).flatten().next()?.as_str())
}

pub fn propose<'a>(site: &mut EditSite<'a>, node: Node<'a>) {
    let is_name = node.kind().ends_with("identifier");
    let lookup = keyed(node, site.source);
    let span = statement_of(node).map_or(lines(node), lines);
    if !(is_name || lookup.is_some()) || site.clue.lines.range(span).next().is_none() {
        return;
    }
    let Some(unknown) = unknown_name(&site.clue.message) else { return };
    if is_name && site.text(node) == unknown {
        respell(site, node, unknown);
        import(site, node, unknown);
        other_owner(site, node, unknown);
    } else if let Some((owner, key)) = lookup.filter(|(_, key)| site.text(*key).trim_matches(['"', '\'']) == unknown) {
        let quote = &site.text(key)[..1];
        // The mapping may be no local, and so not among the values that the failure shows.
        for other in site.words.strings.iter().map(|it| it.trim_matches(['"', '\''])).collect::<Vec<_>>() {
            let closeness = strsim::normalized_damerau_levenshtein(unknown, other);
            if closeness > 0.6 {
                site.replace(key, format!("{quote}{other}{quote}"), Key, OTHER_NAME).with(ALIKE, closeness.powi(2));
            }
        }
        for other in site.clue.keys.iter().chain(&site.clue.names).filter(|other| *other != unknown) {
            let quoted = format!("{quote}{other}{quote}");
            site.replace(key, &quoted, Key, OTHER_NAME).with(ALIKE, likeness(unknown, other).powi(2));
            site.replace(owner, format!("{}[{quoted}]", site.text(owner)), Key, OTHER_NAME);
        }
    }
}

fn respell<'a>(site: &mut EditSite<'a>, node: Node<'a>, unknown: &str) {
    let builtins = PYTHON_BUILTINS.split(' ').filter(|_| site.is_python());
    let known = site.words.uses.keys().chain(&site.clue.names).map(String::as_str).chain(builtins);
    let closeness = |other: &str| {
        let by_letters = strsim::normalized_damerau_levenshtein(&unknown.to_lowercase(), &other.to_lowercase());
        by_letters.max(0.8 * likeness(unknown, other))
    };
    let mut ranked: Vec<_> = known.filter(|it| *it != unknown).map(|it| (closeness(it), it.to_owned())).collect();
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0).then_with(|| left.1.cmp(&right.1)));
    ranked.dedup();
    // A variable that is only set later is not misspelt.
    let is_misspelt = !is_read(node) || site.variable(unknown).is_none();
    for (closeness, name) in ranked.into_iter().take(6).filter(|(closeness, _)| *closeness > 0.4 && is_misspelt) {
        let family = if closeness > 0.6 && strsim::osa_distance(unknown, &name) <= 2 { Spelling } else { Variable };
        site.replace(node, name, family, OTHER_NAME).with(ALIKE, closeness.powi(3));
    }
    // A variable that was renamed everywhere else.
    if is_read(node) {
        for (name, reads) in site.in_scope(node).map(|it| (it.name, it.reads)).collect::<Vec<_>>() {
            site.replace(node, name, Variable, OTHER_NAME).with("name is never read", reads == 0);
        }
    }
}

/// The field is spelt well, and asked of the wrong variable.
fn other_owner<'a>(site: &mut EditSite<'a>, field: Node<'a>, name: &str) {
    let Some((owner, _)) = field.parent().and_then(member).filter(|(owner, _)| is_read(*owner) && *owner != field)
    else {
        return;
    };
    let others: Vec<_> = site.in_scope(owner).map(|it| (it.name, site.words.has_member(it.name, name))).collect();
    for (other, has_it) in others {
        site.replace(owner, other, Variable, OTHER_NAME).with("name has that field", has_it);
    }
}

fn import<'a>(site: &mut EditSite<'a>, node: Node<'a>, name: &str) {
    let is_qualifier = site.source[node.end_byte()..].starts_with('.');
    let mut statements: Vec<String> = Vec::new();
    match site.language {
        Language::Python if site.clue.message.contains("NameError") => {
            let exports = |line: &&str| line.split([':', ' ']).skip(1).any(|export| export == name);
            let module = PYTHON_IMPORTS.split(", ").find(exports).and_then(|line| line.split(':').next());
            statements.extend(module.map(|module| format!("from {module} import {name}")));
            for statement in &site.clue.imports {
                let (head, names) = statement.split_once("import ").unwrap_or_default();
                let binds = |item: &&str| item.rsplit(' ').next() == Some(name);
                let item = names.split(',').map(|item| item.trim_matches(['(', ')', ' '])).find(binds);
                statements.extend(item.map(|item| format!("{head}import {item}")));
            }
            statements.extend(is_qualifier.then(|| format!("import {name}")));
        }
        Language::Go if is_qualifier => {
            let path = GO_IMPORTS.split(' ').find(|path| path.rsplit('/').next() == Some(name));
            statements.extend(path.map(|path| format!("import \"{path}\"")));
        }
        _ if site.is_script() => {
            let binds = |it: &&String| {
                it.split(" from ").next().unwrap_or_default().split([' ', ',', '{', '}']).any(|it| it == name)
            };
            statements.extend(site.clue.imports.iter().filter(binds).cloned());
        }
        _ => {}
    }
    // `import name` is only a guess at a module, and comes last.
    let known = statements.len().saturating_sub(usize::from(is_qualifier && site.is_python())).max(1);
    statements.iter().take(known.min(4)).for_each(|statement| add_import(site, statement));
}

fn add_import(site: &mut EditSite<'_>, statement: &str) {
    let top = children(site.root);
    let is_preamble = |it: &&Node<'_>| {
        matches!(it.kind(), "package_clause" | "future_import_statement") || is_string(unwrapped(**it))
    };
    let Some(&first) = top.iter().find(|it| !is_preamble(it)) else { return };
    let group = children(first).into_iter().find(|it| it.kind() == "import_spec_list").map(children);
    if let Some(group) = group.filter(|group| !group.is_empty()) {
        let path = statement.trim_start_matches("import ");
        let next = group.iter().find(|it| site.text(**it) > path);
        let at = next.map_or_else(|| first.end_byte() - 1, Node::start_byte);
        let at = line_start(site.source, at);
        site.offer(at..at, format!("\t{path}\n"), Import, "import of the unknown name");
        return;
    }
    let has_imports = first.kind().starts_with("import");
    // A comment that touches the first definition belongs to it.
    let mut start = first;
    while let Some(comment) =
        start.prev_sibling().filter(|it| it.is_extra() && lines(*it).end() + 1 == *lines(start).start())
    {
        if site.text(comment).starts_with("#!") || site.text(comment).contains("coding") {
            break;
        }
        start = comment;
    }
    let at = line_start(site.source, if has_imports { first } else { start }.start_byte());
    let gap = match () {
        () if has_imports => "",
        () if site.is_python() && first.kind().ends_with("definition") => "\n\n",
        () => "\n",
    };
    site.offer(at..at, format!("{statement}\n{gap}"), Import, "import of the unknown name");
}

/// The edits that rustc prints under `help:`, for the file whose path ends as `name` does.
pub fn suggestions(source: &str, name: &str, output: &str) -> Vec<Edit> {
    let row_pattern = regex!(r"^\s*(\d+) ([|+~-])(?: (.*))?$");
    let (mut edits, mut in_file, mut in_help, mut removed) = (Vec::new(), false, false, None);
    let mut at_fault = 1;
    for line in output.lines() {
        if let Some(place) = line.trim_start().strip_prefix("--> ") {
            let mut place = place.split(':');
            in_file = place.next().is_some_and(|path| name.ends_with(path) || path.ends_with(name));
            at_fault = place.next().and_then(|line| line.parse().ok()).unwrap_or(1);
        } else if line.starts_with(char::is_alphabetic) {
            (in_help, removed) = (line.starts_with("help:"), None);
        } else if let Some(row) = row_pattern.captures(line).filter(|_| in_file && in_help) {
            let number = row[1].parse().unwrap_or(0);
            let (Some(range), text) = (line_range(source, number), row.get(3).map_or("", |it| it.as_str())) else {
                continue;
            };
            let (range, text) = match &row[2] {
                "-" => {
                    removed = Some(number);
                    continue;
                }
                "+" if removed != Some(number) => (range.start..range.start, format!("{text}\n")),
                _ => (range, text.to_owned()),
            };
            if !text.trim().is_empty() {
                edits.push(Edit::new(range, text, at_fault, Suggestion, "the compiler suggests it"));
            }
        }
    }
    edits
}
