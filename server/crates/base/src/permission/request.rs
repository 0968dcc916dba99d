//! One thing that needs permission, and how it is put to the user.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use globset::Glob;

use super::rule::{Kind, Rule};
use super::script::{Part, Reading, Script};
use super::secrets::is_secret_file;
use super::{cmd, posix};
use crate::display::one_line;
use crate::path::{RelPath, follow_links};
use crate::system::Shell;

/// Commands that only look, whatever their arguments. "Always allow" covers any other command only as it was written.
const LOOKING: [&str; 19] = [
    "cat",
    "dir",
    "echo",
    "git blame",
    "git diff",
    "git log",
    "git show",
    "git status",
    "grep",
    "head",
    "ls",
    "pip list",
    "pip show",
    "pwd",
    "tail",
    "type",
    "wc",
    "where",
    "which",
];

/// The most characters of a command or path that a question shows.
const SHOWN: usize = 1000;
const MOST_MATCHES: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Deny,
    Once,
    Always,
    NobodyToAsk,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub kind: Kind,
    /// The whole command, the path, or the reason.
    pub subject: String,
    /// What "Always allow" stores.
    pub rules: Vec<Rule>,
}

impl Request {
    /// The command itself, then each secret file and each path outside `root` that it names.
    pub fn bash(command: &str, root: &Path) -> Vec<Self> {
        let script = parse(Shell::OWN, command);
        let mut requests =
            vec![Self { kind: Kind::Bash, subject: command.to_owned(), rules: rules_for(command, &script) }];
        let root = follow_links(root);
        for word in script.parts.iter().flat_map(named_paths) {
            for request in Self::for_word(word, &root) {
                if !requests.contains(&request) {
                    requests.push(request);
                }
            }
        }
        requests
    }

    /// What an outside agent asks to do with a tool that we do not know. It may do as much as a command.
    pub fn action_of_agent(action: &str) -> Self {
        Self { kind: Kind::Bash, subject: action.to_owned(), rules: vec![Rule::exactly(Kind::Bash, action)] }
    }

    /// `path` must have its links resolved.
    pub fn external_directory(path: &Path) -> Self {
        let subject = path.to_string_lossy().into_owned();
        let folder = if path.is_dir() { Some(path) } else { path.parent() };
        let rule = match folder.filter(|folder| folder.parent().is_some()) {
            Some(folder) => Rule::starting(Kind::ExternalDirectory, &folder.to_string_lossy(), MAIN_SEPARATOR),
            None => Rule::exactly(Kind::ExternalDirectory, &subject),
        };
        Self { kind: Kind::ExternalDirectory, subject, rules: vec![rule] }
    }

    pub fn edit_tests(path: &str) -> Self {
        Self { kind: Kind::EditTests, subject: path.to_owned(), rules: vec![Rule::exactly(Kind::EditTests, path)] }
    }

    pub fn secrets(path: &str) -> Self {
        Self { kind: Kind::Secrets, subject: path.to_owned(), rules: vec![Rule::exactly(Kind::Secrets, path)] }
    }

    /// `path` must have its links resolved.
    pub fn writable(path: &Path) -> Self {
        let subject = path.to_string_lossy().into_owned();
        Self { kind: Kind::Writable, rules: vec![Rule::exactly(Kind::Writable, &subject)], subject }
    }

    /// `why` says what the search's candidates need, and what they could do with it.
    pub fn for_search(kind: Kind, why: &str) -> Self {
        Self { kind, subject: why.to_owned(), rules: vec![kind.into()] }
    }

    /// The paths in the project that a command names.
    pub fn files_named_in(command: &str, root: &Path) -> Vec<RelPath> {
        let script = parse(Shell::OWN, command);
        let paths = script.parts.iter().flat_map(named_paths).flat_map(|word| expand(&root.join(word)));
        paths.filter(|path| path.is_file()).filter_map(|path| RelPath::of(root, follow_links(&path))).collect()
    }

    /// One plain line that shows the whole request, or says that it is cut.
    pub fn question(&self) -> String {
        let action = match self.kind {
            Kind::Bash => "the model to run a command",
            Kind::ExternalDirectory => "the model to use a path outside the project",
            Kind::EditTests => "the model to change a test or its settings",
            Kind::Secrets => "the model or the tests to read a file that may hold secrets",
            Kind::Writable => "the tests to write outside the project",
            Kind::Network => "the search's trial edits to open connections",
            Kind::Unconfined => "the search's trial edits to run with the rights of your tests",
        };
        let stored = match self.rules.as_slice() {
            [rule] if self.kind == Kind::Bash && *rule == Rule::exactly(Kind::Bash, &self.subject) => {
                "exactly this command".to_owned()
            }
            rules => shown(&rules.iter().map(Rule::to_string).collect::<Vec<_>>().join(", ")),
        };
        format!("Allow {action}? {}: {} (Always allow: {stored})", self.kind, shown(&self.subject))
    }

    /// The line for standard error when there is nobody to ask.
    pub fn auto_rejected(&self) -> String {
        let folder = self.rules.first().filter(|_| self.kind == Kind::ExternalDirectory);
        let subject = folder.and_then(|rule| rule.pattern.as_ref()).unwrap_or(&self.subject);
        format!("! permission requested: {} ({}); auto-rejecting", self.kind, shown(subject))
    }

    fn for_word(word: &str, root: &Path) -> Vec<Self> {
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| Path::new(word).strip_prefix(home).ok());
        let written = match in_home.zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => root.join(word),
        };
        // One question for a folder is enough, however many of its files a wildcard matches.
        let mut folders = HashSet::new();
        let is_new = |request: &Self| {
            request.kind == Kind::Secrets || folders.insert(Path::new(&request.subject).parent().map(Path::to_owned))
        };
        expand(&written).iter().flat_map(|path| Self::for_path(word, path, root)).filter(is_new).collect()
    }

    fn for_path(word: &str, written: &Path, root: &Path) -> Vec<Self> {
        let path = follow_links(written);
        let inside = path.strip_prefix(root).ok();
        // A word such as the `/old/d` of sed looks like a path, but not even its folder exists.
        let is_path = path.exists() || path.parent().is_some_and(|folder| folder.parent().is_some() && folder.exists());
        let is_stream = ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"].contains(&word);

        let mut requests = Vec::new();
        if inside.is_none() && is_path && !is_stream {
            requests.push(Self::external_directory(&path));
        }
        let name = inside.unwrap_or(&path).to_string_lossy();
        if (is_secret_file(word) || is_secret_file(&name)) && path.is_file() {
            requests.push(Self::secrets(&name));
        }
        requests
    }
}

pub(super) fn parse(shell: Shell, command: &str) -> Script {
    if shell == Shell::Cmd { cmd::parse(command) } else { posix::parse(command) }
}

/// A line end separates commands, so it must stay visible; and a cut must never pass for the end.
fn shown(text: &str) -> String {
    let text = text.trim().replace('\n', " \\n ");
    match text.char_indices().nth(SHOWN).and_then(|(at, _)| text.split_at_checked(at)) {
        Some((start, rest)) => {
            format!("{} [cut: {} more characters]", one_line(start, usize::MAX), rest.chars().count())
        }
        None => one_line(&text, usize::MAX),
    }
}

fn rules_for(command: &str, script: &Script) -> Vec<Rule> {
    let looking = |part: &Part| {
        let starts =
            |start: &&str| part.text.strip_prefix(*start).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
        LOOKING.into_iter().find(starts).map(|start| Rule::starting(Kind::Bash, start, ' '))
    };
    match script.parts.iter().map(looking).collect::<Option<Vec<Rule>>>() {
        Some(mut rules) if script.reading == Reading::Plain && !rules.is_empty() => {
            rules.dedup();
            rules
        }
        _ => vec![Rule::exactly(Kind::Bash, command)],
    }
}

/// Arguments, the values of `--option=value`, and redirected files. The program is covered by the `bash` request.
fn named_paths(part: &Part) -> impl Iterator<Item = &str> {
    let words = part.words.iter().skip(usize::from(!part.redirection));
    words.map(|word| word.split_once('=').filter(|_| word.starts_with('-')).map_or(word.as_str(), |(_, value)| value))
}

/// The path as it is written, and what a shell would make of the wildcards in it.
fn expand(written: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    let mut parts = written.iter().peekable();
    while let Some(part) = parts.next() {
        let text = part.to_string_lossy();
        let glob = text.contains(['*', '?', '[']).then(|| Glob::new(&text).ok()).flatten();
        let glob = glob.map(|glob| glob.compile_matcher());
        let parent = parts.peek().map(|_| OsString::from(".."));
        let within = |folder: &PathBuf| {
            let entries = glob.iter().flat_map(|_| folder.read_dir().into_iter().flatten().flatten());
            let names = entries.map(|entry| entry.file_name()).chain(parent.clone());
            let is_visible = |name: &OsString| text.starts_with('.') || !name.as_encoded_bytes().starts_with(b".");
            let matching =
                names.filter(is_visible).filter(|name| glob.as_ref().is_some_and(|glob| glob.is_match(name)));
            [part.to_owned()].into_iter().chain(matching).map(|name| folder.join(name)).collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(within).take(MOST_MATCHES).collect();
    }
    paths
}
