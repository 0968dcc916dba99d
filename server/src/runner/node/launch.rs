//! The command line of each runner.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Node;
use super::project::{manifest, test_scripts};
use super::script::Script;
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
    /// From Node 21, `node --test` takes each path for a glob.
    takes_globs: bool,
    pub can_cover: bool,
    pub script: Script,
}

impl Launch {
    pub async fn prepare(runner: Node, stage: &Stage, home: &RelPath) -> Result<Self> {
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
        let takes_globs = runner == Node::Builtin && major_version(stage, &node, home).await? >= 21;
        Ok(Self {
            takes_globs,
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
            (Node::Builtin, Some(below)) if self.takes_globs => {
                Path::new(".").join(globset::escape(below).replace('(', "[(]"))
            }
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

async fn major_version(stage: &Stage, node: &Path, home: &RelPath) -> Result<u32> {
    let version = stage.command(node, home).arg("--version").timeout(Duration::from_secs(60)).run().await?.stdout;
    let major = version.trim_start_matches('v').split('.').next().and_then(|major| major.parse().ok());
    major
        .filter(|major| *major >= 20)
        .context("`node --test` needs Node.js 20 or later; install it from https://nodejs.org")
}
