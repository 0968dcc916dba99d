//! Takes a command line for `cmd.exe` apart. Only words, double quotes and the operators between commands are understood.

use regex::regex;

use super::script::{Part, Reading, Script};

/// These run their arguments as commands, or change what later commands mean.
const WRAPPERS: [&str; 14] = [
    "bash",
    "call",
    "cmd",
    "doskey",
    "for",
    "forfiles",
    "if",
    "path",
    "powershell",
    "pwsh",
    "set",
    "sh",
    "start",
    "wsl",
];

pub(super) fn parse(source: &str) -> Script {
    // Variables, escapes and line ends count even in quotes. A program reads `\"` in another way than the shell does.
    let is_odd = |it: char| "%^!".contains(it) || ((it.is_control() || it.is_whitespace()) && !" \t".contains(it));
    let mut is_known = !source.trim().contains(is_odd) && !source.contains("\\\"");
    let (mut parts, mut words) = (Vec::new(), Vec::new());
    let token = regex!(
        r#"(?<apart>(?:2>&1|[12]?> *(?i:nul))(?: |$))|(?<end>&&?|\|\|?|\n)|(?<word>(?:[^\s&|<>()"]|"[^"]*")+)|\S"#
    );
    for found in token.captures_iter(source) {
        if let Some(word) = found.name("word") {
            words.push(word.as_str());
        } else if found.name("apart").is_none() {
            is_known &= found.name("end").is_some();
            parts.extend(part_of(std::mem::take(&mut words)));
        }
    }
    parts.extend(part_of(words));
    // The shell also ends a program's name at some other characters, as in `del,a`.
    let is_plain = |part: &Part| {
        let program = &part.words[0];
        !program.contains([',', ';', '=', '@', '/']) && !WRAPPERS.contains(&bare(program).as_str())
    };
    Script { reading: if is_known && parts.iter().all(is_plain) { Reading::Plain } else { Reading::Unknown }, parts }
}

fn part_of(written: Vec<&str>) -> Option<Part> {
    let words: Vec<_> = written.iter().map(|word| word.replace('"', "")).collect();
    (!words.is_empty()).then(|| Part { redirection: false, text: written.join(" "), words })
}

/// The ways to spell what a part runs, for deny rules, in lower case: `C:\bin\GIT.exe push` is also `git push`.
pub(super) fn spellings(part: &Part) -> Vec<String> {
    let starts = if WRAPPERS.contains(&bare(&part.words[0]).as_str()) { part.words.len().min(32) } else { 1 };
    let from = |start: usize| [&[bare(&part.words[start])], &part.words[start + 1..]].concat().join(" ");
    (0..starts).map(from).chain([part.text.clone()]).map(|spelling| spelling.to_lowercase()).collect()
}

fn bare(program: &str) -> String {
    let name = program.rsplit('\\').next().unwrap_or_default().to_lowercase();
    regex!(r"\.(exe|cmd|bat|com)$").replace(&name, "").into_owned()
}
