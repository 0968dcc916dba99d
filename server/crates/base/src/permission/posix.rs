//! Takes a script for a POSIX shell apart.
//!
//! Only constructs on which the grammar and every shell agree count as understood. Anything else makes the script
//! less than [`Reading::Plain`], and then no wildcard allows it.

use std::path::Path;

use tree_sitter::{Node, Parser};

use super::script::{Part, Reading, Script};

/// Programs that run their arguments as a command, or as a script.
const WRAPPERS: [&str; 21] = [
    "bash", "builtin", "command", "dash", "doas", "env", "eval", "exec", "find", "ionice", "nice", "nohup", "setsid",
    "sh", "stdbuf", "sudo", "time", "timeout", "watch", "xargs", "zsh",
];

/// Longer scripts are not parsed, which bounds the time that a reply can make us spend.
const SIZE_LIMIT: usize = 100_000;

pub(super) fn parse(source: &str) -> Script {
    let mut parser = Parser::new();
    let ready = source.len() <= SIZE_LIMIT && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    let Some(tree) = ready.then(|| parser.parse(source, None)).flatten() else {
        return Script { parts: Vec::new(), reading: Reading::Unknown };
    };
    let mut script = Script::default();
    // The grammar takes these for white space, where a shell takes them for letters.
    let odd_space = source.contains(|c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c));
    if tree.root_node().has_error() || odd_space {
        script.reading = Reading::Unknown;
    }
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        script.reading = script.reading.max(reading_of(node, &children, source));
        script.parts.extend(part_of(node, &children, source));
        pending.extend(children.into_iter().rev());
    }
    script
}

/// The ways to spell what this part runs, for deny rules: `A=1 env /bin/"rm" x` is also `rm x`.
pub(super) fn spellings(part: &Part) -> Vec<String> {
    let mut spellings = vec![part.text.clone()];
    add_spellings(part, &mut spellings, 3);
    spellings
}

fn add_spellings(part: &Part, spellings: &mut Vec<String>, depth: u8) {
    let wraps = part.words.first().is_some_and(|program| WRAPPERS.contains(&file_name(program)));
    let starts = if wraps { part.words.len().min(32) } else { 1 };
    for start in 0..starts {
        let Some([program, arguments @ ..]) = part.words.get(start..).filter(|_| !part.redirection) else { return };
        for program in [program.as_str(), file_name(program)] {
            spellings.push(format!("{program} {}", arguments.join(" ")).trim_end().to_owned());
        }
        if start > 0 && depth > 0 && program.contains([' ', ';', '\n']) {
            parse(program).parts.iter().for_each(|inner| add_spellings(inner, spellings, depth - 1));
        }
    }
}

fn file_name(program: &str) -> &str {
    Path::new(program).file_name().and_then(|name| name.to_str()).unwrap_or(program)
}

fn text_of<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

fn reading_of(node: Node, children: &[Node], source: &str) -> Reading {
    let text = text_of(node, source);
    match node.kind() {
        _ if !node.is_named() => Reading::Plain,
        "command_name" if text.contains(['$', '`', '*', '?', '{', '\n']) => Reading::Unknown,
        "command" | "file_redirect" if !on_one_line(children, source) => Reading::Unknown,
        "word" | "simple_expansion" if has_unescaped(text, "\n;&|<>()`'\"") => Reading::Unknown,
        "string_content" | "heredoc_body" if has_unescaped(text, "`") => Reading::Unknown,
        "string" if text.contains("$\\\n") => Reading::Unknown,
        // Backquotes have escaping rules of their own, and end even inside a comment or quotes.
        "command_substitution" if text.starts_with('`') && text.contains(['\\', '#', '\'', '"']) => Reading::Unknown,
        "comment" if !starts_a_word(node, source) => Reading::Unknown,
        "expansion" if text.contains(['`', '(']) => Reading::Unknown,
        // Only the shell knows which path these will become.
        "simple_expansion" | "expansion" if text != "$?" => Reading::Intricate,
        "word" if text.starts_with('~') && text != "~" && !text.starts_with("~/") && starts_a_word(node, source) => {
            Reading::Intricate
        }
        "word" | "concatenation" if text.contains('{') && text.contains(',') => Reading::Intricate,
        "program"
        | "list"
        | "pipeline"
        | "subshell"
        | "negated_command"
        | "redirected_statement"
        | "command"
        | "command_name"
        | "command_substitution"
        | "process_substitution"
        | "file_redirect"
        | "file_descriptor"
        | "variable_assignment"
        | "variable_name"
        | "special_variable_name"
        | "simple_expansion"
        | "concatenation"
        | "word"
        | "number"
        | "string"
        | "string_content"
        | "raw_string"
        | "comment" => Reading::Plain,
        _ => Reading::Intricate,
    }
}

/// The grammar sometimes carries a command over a line end at which a shell starts a new one.
fn on_one_line(children: &[Node], source: &str) -> bool {
    children.iter().zip(children.iter().skip(1)).all(|(left, right)| {
        let gap = source.get(left.end_byte()..right.start_byte()).unwrap_or_default();
        gap.replace(" \\\n", " ").chars().all(|c| c == ' ' || c == '\t')
    })
}

fn starts_a_word(node: Node, source: &str) -> bool {
    let before = source.get(..node.start_byte()).unwrap_or_default();
    before.is_empty() || before.strip_suffix([' ', '\t', '\n', ';']).is_some_and(|rest| !rest.ends_with('\\'))
}

fn has_unescaped(text: &str, special: &str) -> bool {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c == '\\' {
            chars.next();
        } else if special.contains(c) {
            return true;
        }
    }
    false
}

fn part_of(node: Node, children: &[Node], source: &str) -> Option<Part> {
    let written = |nodes: &[Node]| nodes.iter().map(|node| text_of(*node, source)).collect::<Vec<_>>().join(" ");
    match node.kind() {
        "command" | "declaration_command" | "unset_command" => {
            let own: Vec<Node> = children.iter().copied().filter(|child| child.kind() != "file_redirect").collect();
            let words = own.iter().skip_while(|child| child.kind() == "variable_assignment");
            let words = words.map(|word| unquote(text_of(*word, source))).collect();
            Some(Part { redirection: false, text: written(&own), words })
        }
        // On its own, an assignment changes what later commands do: `PATH=.; ls`.
        "variable_assignment" if node.parent().is_some_and(|parent| parent.kind() != "command") => {
            Some(Part { redirection: false, text: text_of(node, source).to_owned(), words: Vec::new() })
        }
        "file_redirect" => {
            let words: Vec<String> = node
                .children_by_field_name("destination", &mut node.walk())
                .map(|file| unquote(text_of(file, source)))
                .collect();
            let joins_streams = children.iter().any(|child| child.kind() == ">&");
            let harmless = match words.as_slice() {
                [file] => file == "/dev/null" || (joins_streams && (file == "1" || file == "2")),
                _ => false,
            };
            (!harmless).then(|| Part { redirection: true, text: written(children), words })
        }
        _ => None,
    }
}

/// Removes quotes and escapes from one word. Expansions stay as they are written.
fn unquote(word: &str) -> String {
    let (mut plain, mut quote) = (String::new(), None);
    let mut chars = word.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ('\\', None) => plain.extend(chars.next().filter(|next| *next != '\n')),
            ('\\', Some('"')) => plain.push(chars.next_if(|next| "\"\\$`".contains(*next)).unwrap_or(c)),
            _ => plain.push(c),
        }
    }
    plain
}
