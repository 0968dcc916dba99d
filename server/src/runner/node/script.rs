//! Reads a `package.json` script for what it passes to the runner. It is never run: it may well watch.

use std::sync::LazyLock;

use regex::Regex;

use super::Node;
use crate::display::pattern;

/// What the project's script passes to the runner.
#[derive(Debug, Default, PartialEq)]
pub struct Script {
    pub variables: Vec<(String, String)>,
    pub node_flags: Vec<String>,
    pub flags: Vec<String>,
    /// The files, folders or patterns that make up the suite.
    pub paths: Vec<String>,
}

impl Script {
    pub fn read(script: &str, runner: Node) -> Option<Self> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:[^\s"'&|;]|"[^"]*"|'[^']*')+|[&|;]+"#));
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([A-Za-z_]\w*)=([^$]*)$"));
        /// Flags that take the next word.
        static TAKES_VALUE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r"^(-[crCtw]|--(config|root(Dir)?|dir|projects?|selectProjects|env(ironment|-file)?|testEnvironment|mode|pool",
                r"|import|require|(experimental-)?loader|conditions|(test-)?reporters?(-destination)?|outputFile|maxWorkers",
                r"|testTimeout|testNamePattern|testMatch|testPathPatterns?|exclude|shard|test-(concurrency|timeout)))$",
            ))
        });
        /// Flags that watch, stop early, rewrite snapshots, run a part, or report elsewhere.
        static UNWANTED: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?i)^(-[ubo]|--(test|run|ci|ui|json|open)|--.*(watch|coverage|report|output|bail|update|changed|shard|inspect).*)$",
            )
        });

        let words: Vec<_> = WORD.find_iter(script).map(|word| word.as_str().replace(['"', '\''], "")).collect();
        let mut commands = words.split(|word| word.starts_with(['&', '|', ';']));
        let words = commands.find(|words| words.iter().any(|word| runner.is_started_by(word)))?;
        let started_at = words.iter().position(|word| runner.is_started_by(word))?;
        let node_at = words[..started_at].iter().position(|word| word == "node" || word == "tsx");

        let mut read = Self::default();
        let variables = words[..started_at].iter().filter_map(|word| VARIABLE.captures(word));
        read.variables = variables.map(|found| (found[1].to_owned(), found[2].to_owned())).collect();
        if node_at.is_some_and(|at| words[at] == "tsx") {
            read.node_flags.push("--import=tsx".to_owned());
        }
        let mut rest = words.iter().enumerate().skip(node_at.unwrap_or(started_at) + 1);
        while let Some((at, word)) = rest.next() {
            if word.starts_with('-') {
                let is_watch = word == "-w" && runner == Node::Vitest;
                let value = (TAKES_VALUE.is_match(word) && !is_watch).then(|| rest.next()).flatten();
                if !is_watch && !UNWANTED.is_match(word.split('=').next().unwrap_or_default()) {
                    let is_for_node = at < started_at || runner == Node::Builtin;
                    let flags = if is_for_node { &mut read.node_flags } else { &mut read.flags };
                    flags.extend([word].into_iter().chain(value.map(|(_, value)| value)).cloned());
                }
            } else if at > started_at && !(runner == Node::Vitest && ["run", "watch", "dev"].contains(&word.as_str())) {
                read.paths.push(word.clone());
            }
        }
        Some(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_gives_its_settings_and_not_its_watching() {
        let script = "tsc && cross-env TZ='UTC' node --experimental-vm-modules node_modules/jest/bin/jest.js --watchAll -c a.js -u src";
        let read = Script::read(script, Node::Jest).unwrap();
        assert_eq!(read.variables, [("TZ".to_owned(), "UTC".to_owned())]);
        assert_eq!(
            [read.node_flags, read.flags, read.paths].map(|words| words.join(" ")),
            ["--experimental-vm-modules", "-c a.js", "src"]
        );

        let read = Script::read("tsx --test --test-reporter spec \"test/*.ts\"", Node::Builtin).unwrap();
        assert_eq!([read.node_flags, read.paths], [["--import=tsx"], ["test/*.ts"]]);
    }
}
