//! The command line of each runner. The `test` script is read for its flags, and never run: it may well watch.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::Node;
use super::project::{manifest, test_scripts};
use crate::display::pattern;
use crate::process::{Command, find_program};
use crate::runner::{Framework, Stage};
use crate::workspace::RelPath;

const REPORTERS: [(&str, &str); 4] = [
    ("events.mjs", include_str!("reporters/events.mjs")),
    ("vitest.mjs", include_str!("reporters/vitest.mjs")),
    ("jest.mjs", include_str!("reporters/jest.mjs")),
    ("node.mjs", include_str!("reporters/node.mjs")),
];

pub struct Launch {
    pub runner: Node,
    pub home: RelPath,
    pub node: PathBuf,
    /// The runner's own program, which `node --test` has no need of.
    entry: Option<PathBuf>,
    reporter: PathBuf,
    pub can_cover: bool,
    pub script: Script,
}

/// What the project's script passes to the runner.
#[derive(Debug, Default, PartialEq)]
pub struct Script {
    variables: Vec<(String, String)>,
    node_flags: Vec<String>,
    flags: Vec<String>,
    /// The files, folders or patterns that make up the suite.
    pub paths: Vec<String>,
}

impl Launch {
    pub fn prepare(runner: Node, stage: &Stage, home: &RelPath) -> Result<Self> {
        let node =
            find_program("node").context("`node` was not found on PATH; install Node.js from https://nodejs.org")?;
        let (folder, name) = (home.under(stage.shadow.tree()), runner.name());
        let installed = |package: &str| {
            folder.ancestors().map(|above| above.join("node_modules").join(package)).find(|found| found.is_dir())
        };
        let entry = if runner == Node::Builtin {
            None
        } else {
            let package = installed(name).with_context(|| {
                format!("{name} is not installed in {home}; run `npm install` (or `pnpm install`, `yarn`) there")
            })?;
            let programs = manifest(&package)["bin"].take();
            let program = programs.as_str().or(programs[name].as_str());
            Some(package.join(program.with_context(|| format!("{name} is damaged; install it again"))?))
        };

        let reporters = stage.shadow.env().join("node-reporters");
        fs::create_dir_all(&reporters)?;
        REPORTERS.iter().try_for_each(|(file, text)| fs::write(reporters.join(file), text))?;
        let mut manifests = home.ancestors().map(|folder| (manifest(&folder.under(stage.shadow.tree())), folder));
        let script = manifests.find_map(|(manifest, folder)| {
            let script = test_scripts(&manifest).into_iter().find_map(|script| Script::read(script, runner))?;
            // Paths in a script above are not from here.
            Some(if folder == *home { script } else { Script { flags: Vec::new(), paths: Vec::new(), ..script } })
        });
        Ok(Self {
            runner,
            home: home.clone(),
            node,
            entry,
            reporter: reporters.join(format!("{name}.mjs")),
            can_cover: runner != Node::Vitest || installed("@vitest/coverage-v8").is_some(),
            script: script.unwrap_or_default(),
        })
    }

    /// Runs `files`, or with `None` the project's suite. Coverage tools write to `scratch`.
    pub fn command(
        &self,
        stage: &Stage,
        files: Option<&[RelPath]>,
        names: Option<&str>,
        covers: bool,
        scratch: &Path,
    ) -> Command {
        let reporter = self.reporter.display();
        let mut flags = self.script.flags.clone();
        match self.runner {
            Node::Vitest => {
                flags.insert(0, "run".into());
                flags.extend([format!("--reporter={reporter}"), "--bail=0".into(), "--passWithNoTests".into()]);
                flags.extend(["--allowOnly".into(), format!("--coverage.enabled={covers}")]);
                if covers {
                    flags.extend([
                        "--coverage.provider=v8".into(),
                        "--coverage.reportOnFailure".into(),
                        "--coverage.reporter=none".into(),
                    ]);
                    flags.push(format!("--coverage.reportsDirectory={}", scratch.join("coverage").display()));
                }
                flags.extend(names.map(|names| format!("--testNamePattern={names}")));
            }
            Node::Jest => {
                flags.extend([format!("--reporters={reporter}"), format!("--coverage={covers}")]);
                flags.extend(
                    ["--ci", "--bail=0", "--passWithNoTests", "--forceExit", "--watchman=false"].map(String::from),
                );
                flags.push(format!("--cacheDirectory={}", stage.shadow.build().join("jest").display()));
                if covers {
                    flags.extend([
                        "--coverageReporters=none".into(),
                        format!("--coverageDirectory={}", scratch.display()),
                    ]);
                }
                flags.extend(names.map(|names| format!("--testNamePattern={names}")));
                flags.extend(files.map(|_| "--runTestsByPath".into()));
            }
            Node::Builtin => {
                let url =
                    reqwest::Url::from_file_path(&self.reporter).map_or_else(|()| reporter.to_string(), String::from);
                flags.extend(["--test".into(), format!("--test-reporter={url}")]);
                flags.extend(covers.then(|| "--experimental-test-coverage".into()));
                flags.extend(names.map(|names| format!("--test-name-pattern={names}")));
            }
        }
        let mut command = stage.command(&self.node, &self.home).args(&self.script.node_flags).args(&self.entry);
        command = command.args(flags).args(&stage.settings.test_args);
        command = match files {
            Some(files) => command.args(files.iter().map(|file| self.argument(file, stage.shadow.tree()))),
            None => command.args(&self.script.paths),
        };
        // With CI set, a missing snapshot fails and is not written.
        command = self.equip(command, stage).env("CI", "1").without_env("FORCE_COLOR").without_env("NODE_TEST_CONTEXT");
        self.script.variables.iter().fold(command.merge_output(), |command, (name, value)| command.env(name, value))
    }

    fn argument(&self, file: &RelPath, tree: &Path) -> PathBuf {
        match (self.runner, file.below(&self.home)) {
            // Node 21 and later take a glob. A pattern that is also a file's name is taken for the file.
            (Node::Builtin, Some(below)) => Path::new(".").join(below),
            _ => file.under(tree),
        }
    }

    pub fn equip(&self, command: Command, stage: &Stage) -> Command {
        let folders: Vec<_> = self.home.ancestors().map(|folder| folder.under(stage.shadow.tree())).collect();
        let command = command.env("NODE_COMPILE_CACHE", stage.shadow.build().join("node"));
        folders.iter().rev().fold(command, |command, folder| command.prepend_path(folder.join("node_modules/.bin")))
    }
}

impl Script {
    fn read(script: &str, runner: Node) -> Option<Self> {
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
