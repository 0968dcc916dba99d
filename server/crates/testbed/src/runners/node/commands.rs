//! The commands that may run a test file: the project's scripts, and last the runner itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use base::display::quote;
use base::{RelPath, Shell};
use system::files::write_new;
use system::{Command, Layer, find_program};

use super::Node;
use super::hooks::{EVENTS, Order};
use super::packages::package_layers;
use super::project::{self, has_test_script, manifest, starts_a_runner, test_scripts};
use super::steps::{Plan, SHELL_VARIABLES, Steps};
use crate::framework::Framework;
use crate::launcher::Launcher;
use crate::own_command::OwnCommand;
use crate::runners::reading::read;

pub const INSTALL: &str = "run `npm install` (or `pnpm install`, `yarn`)";
const LOCK_FILES: [(&str, &str); 3] = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("package-lock.json", "npm")];

pub struct Commands {
    launcher: Arc<Launcher>,
    home: RelPath,
    runner: Node,
    pub node: PathBuf,
    manager: &'static str,
    layers: Vec<Layer>,
}

impl Commands {
    pub fn new(launcher: Arc<Launcher>, home: RelPath, runner: Node) -> Result<Self> {
        let node =
            find_program("node").context("`node` was not found on PATH; install Node.js from https://nodejs.org")?;
        let manager = home.ancestors().find_map(|folder| {
            let folder = folder.under(launcher.shadow.tree());
            let named = manifest(&folder)["packageManager"].take();
            let is_named = |manager: &str| named.as_str().is_some_and(|named| named.starts_with(manager));
            let by_name = LOCK_FILES.iter().find(|(_, manager)| is_named(manager));
            by_name.or(LOCK_FILES.iter().find(|(file, _)| folder.join(file).exists())).map(|(_, manager)| *manager)
        });
        let manager = manager.filter(|manager| find_program(manager).is_some()).unwrap_or("npm");
        Ok(Self { layers: package_layers(&launcher), launcher, home, runner, node, manager })
    }

    /// In the order in which a user would try them. There is at least one.
    pub fn for_path(&self, path: &RelPath) -> Vec<OwnCommand> {
        let tree = self.launcher.shadow.tree();
        let folders: Vec<_> = path.ancestors().filter(|folder| folder.is_within(&self.home)).collect();
        let mut commands: Vec<_> = folders.iter().rev().filter_map(|folder| self.test_script(folder)).collect();
        for folder in &folders {
            let manifest = manifest(&folder.under(tree));
            let is_other = |name: &str| name != "test" && !name.starts_with("pre") && !name.starts_with("post");
            let others =
                test_scripts(&manifest).into_iter().filter(|(name, text)| is_other(name) && starts_a_runner(text));
            commands.extend(others.map(|(name, _)| self.script(folder, &format!("run {}", quote(name)))));
        }
        let is_chosen = self.launcher.settings.runner.as_deref() == Some(self.runner.name());
        let runner = project::runner_of(tree, path).filter(|_| !is_chosen).unwrap_or(self.runner);
        let folder = Some(project::package_of(tree, path, runner)).filter(|folder| folder.is_within(&self.home));
        commands.push(OwnCommand::new(
            folder.as_ref().unwrap_or(&self.home),
            direct(runner),
            &self.launcher.settings.test_args,
        ));
        commands
    }

    pub fn test_script(&self, folder: &RelPath) -> Option<OwnCommand> {
        has_test_script(&folder.under(self.launcher.shadow.tree())).then(|| self.script(folder, "test"))
    }

    /// A script other than `test` may do anything before its tests, such as reset a database.
    pub fn is_other_script(&self, command: &OwnCommand) -> bool {
        command.program.starts_with(&format!("{} run ", self.manager))
    }

    /// The folders of the suite that hold a `package.json`.
    pub fn packages(&self) -> impl Iterator<Item = RelPath> {
        let manifests = self.launcher.shadow.files().iter().filter(|file| file.name() == "package.json");
        manifests.filter_map(RelPath::parent).filter(|folder| folder.is_within(&self.home))
    }

    fn script(&self, folder: &RelPath, words: &str) -> OwnCommand {
        let arguments = &self.launcher.settings.test_args;
        let divider = if self.manager == "npm" && !arguments.is_empty() { " --" } else { "" };
        OwnCommand::new(folder, format!("{} {words}{divider}", self.manager), arguments)
    }

    /// The process for a command with its hooks in `scratch`, and the steps that it may report.
    pub fn prepare(
        &self,
        own: &OwnCommand,
        mut order: Order,
        kept: Steps,
        scratch: &Path,
    ) -> Result<(Command, Vec<String>)> {
        let is_cmd = Shell::OWN == Shell::Cmd;
        let script = match Node::ALL.into_iter().find(|runner| direct(*runner) == own.program) {
            // There is no `node` of ours to hold back the runner until the hooks are in place.
            Some(Node::Builtin) if is_cmd => "node --no_test".to_owned(),
            Some(Node::Builtin) | None => own.program.clone(),
            Some(runner) => format!("node {}", quote(&self.program_of(runner, &own.folder)?.to_string_lossy())),
        };
        let script = if is_cmd { script } else { format!("exec {script}") };
        let mut command = self.launcher.shell(&script, &own.folder).merge_output();
        command = self.with_environment(command, &own.folder).without_env("NODE_TEST_CONTEXT");

        let manifests = self.packages().map(|folder| manifest(&folder.under(self.launcher.tree()))["scripts"].take());
        let scripts = manifests.flat_map(|scripts| scripts.as_object().cloned().unwrap_or_default());
        let scripts: Vec<_> = scripts.filter_map(|(name, script)| Some((name, script.as_str()?.to_owned()))).collect();
        let plan = Plan::new(&scripts, kept);
        let steps = plan.steps();
        if is_cmd {
            order.scripts = plan;
        } else {
            let shell = plan.as_shell(&self.users_shell(&command), &scratch.join(EVENTS));
            write_new(&scratch.join("shell"), shell.as_bytes(), true)?;
            for name in SHELL_VARIABLES {
                command = order.set(command, name, scratch.join("shell"));
            }
        }
        // Nothing is downloaded, and a task runner may not answer from its cache.
        for (name, value) in [
            ("npm_config_update_notifier", "false"),
            ("pnpm_config_verify_deps_before_run", "false"),
            ("TURBO_FORCE", "true"),
            ("NX_SKIP_NX_CACHE", "true"),
        ] {
            command = order.set(command, name, value);
        }
        order.arguments.clone_from(&own.arguments);
        Ok((order.install(command, &self.node, scratch)?, steps))
    }

    pub fn with_environment(&self, command: Command, folder: &RelPath) -> Command {
        let folders: Vec<_> = folder.ancestors().map(|folder| folder.under(self.launcher.tree())).collect();
        let cache =
            command.var("npm_config_cache").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".npm")));
        let command =
            cache.into_iter().filter(|cache| !self.launcher.protects(cache)).fold(command, Command::also_writable);
        let command = command.with_layers(&self.layers);
        folders
            .iter()
            .rev()
            .fold(command, |command, folder| command.prepend_path(folder.join("node_modules").join(".bin")))
    }

    fn users_shell(&self, command: &Command) -> String {
        let folders =
            self.home.ancestors().map(|folder| folder.under(self.launcher.tree())).chain(std::env::home_dir());
        let setting = |line: &str| {
            Some(line.strip_prefix("script-shell")?.split_once('=')?.1.trim().trim_matches('"').to_owned())
        };
        let in_files = || folders.into_iter().find_map(|folder| read(&folder.join(".npmrc")).lines().find_map(setting));
        let variable = command.var(SHELL_VARIABLES[0]).and_then(|shell| shell.into_string().ok());
        variable.or_else(in_files).unwrap_or_else(|| "/bin/sh".to_owned())
    }

    fn program_of(&self, runner: Node, folder: &RelPath) -> Result<PathBuf> {
        let (path, name) = (folder.under(self.launcher.tree()), runner.name());
        let package = path.ancestors().map(|above| above.join("node_modules").join(name)).find(|found| found.is_dir());
        let package = package.with_context(|| format!("{name} is not installed in {folder}; {INSTALL} there"))?;
        let programs = manifest(&package)["bin"].take();
        let program = programs.as_str().or(programs[name].as_str());
        Ok(package.join(program.with_context(|| format!("{name} is damaged; install it again"))?))
    }
}

fn direct(runner: Node) -> &'static str {
    match runner {
        Node::Vitest => "npx vitest run",
        Node::Jest => "npx jest",
        Node::Mocha => "npx mocha",
        Node::Builtin => "node --test",
    }
}
