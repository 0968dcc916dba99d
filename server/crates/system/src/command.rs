//! Describes a process, and runs it to its end.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use base::System;
use smart_default::SmartDefault;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::capture::{Capture, Lines};
use crate::child::Child;
use crate::exit::{Exit, Finished};
use crate::os;
use crate::policy::{Layer, Sandbox};

/// A process outside the tree, such as a build daemon, can have been handed our pipes and never close them.
const LEAKED_PIPE_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, SmartDefault)]
#[must_use]
pub struct Command {
    program: OsString,
    /// For the shell, in place of a program.
    script: Option<String>,
    args: Vec<OsString>,
    dir: Option<PathBuf>,
    env: BTreeMap<OsString, Option<OsString>>,
    input: Option<Vec<u8>>,
    timeout: Option<Duration>,
    memory_limit: Option<u64>,
    #[default(256 << 10)]
    output_limit: usize,
    merged_output: bool,
    sandbox: Option<Sandbox>,
}

impl Command {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { program: program.as_ref().into(), ..Self::default() }
    }

    /// A command line for `base::Shell::OWN`. `Shell::all_arguments` says how it gets further arguments.
    pub fn shell(script: impl Into<String>) -> Self {
        Self { script: Some(script.into()), ..Self::new("the shell") }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().into());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.dir = Some(dir.as_ref().into());
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(variable_name(name), Some(value.as_ref().into()));
        self
    }

    pub fn without_env(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.insert(variable_name(name), None);
        self
    }

    /// The value that the process would see.
    pub fn var(&self, name: &str) -> Option<OsString> {
        self.env.get(&variable_name(name)).cloned().unwrap_or_else(|| std::env::var_os(name))
    }

    /// Puts a folder first on `PATH`. One whose name holds the separator cannot be there, and is left out.
    pub fn prepend_path(self, folder: impl AsRef<Path>) -> Self {
        let old = self.var("PATH").unwrap_or_default();
        match std::env::join_paths([folder.as_ref().into()].into_iter().chain(std::env::split_paths(&old))) {
            Ok(path) => self.env("PATH", path),
            Err(_) => self,
        }
    }

    /// What the process reads on standard input, which is otherwise empty.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Bytes of resident memory for each process.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Bytes kept of each stream.
    pub fn output_limit(mut self, bytes: usize) -> Self {
        self.output_limit = bytes;
        self
    }

    /// Sends standard error to standard output, which keeps the order between the two.
    pub fn merge_output(mut self) -> Self {
        self.merged_output = true;
        self
    }

    /// Has no effect where the system has no sandbox.
    pub fn confine(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = Some(sandbox);
        self
    }

    /// Widens the confinement, if there is one.
    pub fn also_writable(mut self, path: impl AsRef<Path>) -> Self {
        self.sandbox.iter_mut().for_each(|sandbox| sandbox.writable.push(path.as_ref().into()));
        self
    }

    /// Lets a confined process write in these folders without changing them.
    pub fn with_layers(mut self, layers: &[Layer]) -> Self {
        self.sandbox.iter_mut().for_each(|sandbox| sandbox.layers.extend_from_slice(layers));
        self
    }

    /// Narrows the confinement, if there is one.
    pub fn never_writable(mut self, path: impl AsRef<Path>) -> Self {
        self.sandbox.iter_mut().for_each(|sandbox| sandbox.read_only.push(path.as_ref().into()));
        self
    }

    /// Starts a long-lived process with all three streams piped. The time and output limits are the caller's job.
    pub fn spawn(&self) -> Result<Child> {
        self.start(Stdio::piped())
    }

    /// An error means that the process could not be started; how it ended is in the result.
    pub async fn run(&self) -> Result<Finished> {
        self.run_with(|_| {}, pending()).await
    }

    /// Like `run`, and hands over each line of standard output as it comes, also those that the cap leaves out.
    /// The process also times out when `stop` completes.
    pub async fn run_until(&self, stop: impl Future<Output = ()>, mut on_line: impl FnMut(&str)) -> Result<Finished> {
        let mut lines = Lines::new();
        let finished = self.run_with(|bytes| lines.push(bytes, &mut on_line), stop).await;
        lines.flush(&mut on_line);
        finished
    }

    /// Hands over standard output as it comes, in pieces of any size.
    pub async fn run_with(&self, mut on_stdout: impl FnMut(&[u8]), stop: impl Future<Output = ()>) -> Result<Finished> {
        let mut child = self.start(if self.input.is_some() { Stdio::piped() } else { Stdio::null() })?;
        let (mut stdout, mut stderr) = (Capture::new(self.output_limit), Capture::new(self.output_limit));
        let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let exit = {
            let mut pipes = std::pin::pin!(async {
                let feed = async {
                    if let (Some(mut pipe), Some(bytes)) = (input, &self.input) {
                        // A process may exit without reading its input.
                        pipe.write_all(bytes).await.ok();
                    }
                };
                let read_output = drain(output, |bytes| {
                    stdout.push(bytes);
                    on_stdout(bytes);
                });
                tokio::join!(feed, read_output, drain(errors, |bytes| stderr.push(bytes)));
            });
            let mut exit = std::pin::pin!(self.wait(&mut child, stop));
            tokio::select! {
                () = &mut pipes => exit.await,
                exit = &mut exit => {
                    tokio::time::timeout(LEAKED_PIPE_WAIT, pipes).await.ok();
                    exit
                }
            }
        }?;
        let lacks_program = |script| os::lacks_program(script, |name| self.find(name.as_ref()).is_some());
        let is_not_found = matches!(exit, Exit::Code(1..)) && self.script.as_deref().is_some_and(lacks_program);
        let exit = if is_not_found { Exit::NOT_FOUND } else { exit };
        Ok(Finished { exit, stdout: stdout.take(), stderr: stderr.take() })
    }

    async fn wait(&self, child: &mut Child, stop: impl Future<Output = ()>) -> std::io::Result<Exit> {
        tokio::select! {
            exit = child.wait() => return exit,
            () = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX)) => {}
            () = stop => {}
        }
        child.end();
        Ok(Exit::TimedOut)
    }

    fn start(&self, stdin: Stdio) -> Result<Child> {
        let started = self.describe().map_err(Into::into);
        let started = started.and_then(|it| os::spawn(it, stdin, self.merged_output, self.sandbox.as_ref()));
        let (process, tree) = started.with_context(|| format!("could not start {}", self.program.display()))?;
        Ok(Child::new(process, tree, self.memory_limit))
    }

    /// Where a shell in the process's folder would find a program.
    fn find(&self, name: &OsStr) -> Option<PathBuf> {
        let here = self.dir.clone().unwrap_or_default();
        find_on(name, &self.var("PATH")?).or_else(|| which::which(here.join(name)).ok())
    }

    fn describe(&self) -> std::io::Result<std::process::Command> {
        let mut command = match &self.script {
            Some(script) => os::shell(script, &self.args, |name| find_program(name))?,
            None => os::program(&self.program, |name| find_on(name, &self.var("PATH")?)),
        };
        command.args(self.args.iter().filter(|_| self.script.is_none()));
        if let Some(dir) = &self.dir {
            command.current_dir(dir).env("PWD", dir);
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, mut sink: impl FnMut(&[u8])) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        sink(&buffer[..count]);
    }
}

/// The first program of this name on `PATH`. Relative entries are passed over: they would lead into the project.
pub fn find_program(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_on(name.as_ref(), &std::env::var_os("PATH")?)
}

fn find_on(name: &OsStr, path: &OsStr) -> Option<PathBuf> {
    let folders = std::env::join_paths(std::env::split_paths(path).filter(|folder| folder.is_absolute())).ok()?;
    which::which_in_global(name, Some(folders)).ok()?.next()
}

/// One spelling for each variable. On Windows, `Path` is `PATH`.
pub fn variable_name(name: impl AsRef<OsStr>) -> OsString {
    if System::OWN == System::Windows { name.as_ref().to_ascii_uppercase() } else { name.as_ref().into() }
}
