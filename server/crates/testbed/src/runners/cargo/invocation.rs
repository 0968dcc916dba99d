//! The command lines of `cargo test`.

use system::Command;

use super::package::Unit;

/// They change only what is printed, which has to be read.
const PRINTING: [&str; 8] = ["-q", "--quiet", "-v", "-vv", "--verbose", "--nocapture", "--no-capture", "--show-output"];
/// A trial names its own target, and cargo refuses `--doc` beside another.
const TARGETS: [&str; 6] = ["--all-targets", "--tests", "--lib", "--bins", "--examples", "--doc"];

/// Cargo's arguments, then after `--` those of the test binaries.
pub struct Arguments {
    cargo: Vec<String>,
    binaries: Vec<String>,
}

impl Arguments {
    pub fn new(arguments: &[String]) -> Self {
        let mut parts = arguments.splitn(2, |argument| argument == "--").map(|part| {
            part.iter().filter(|it| !PRINTING.contains(&it.as_str()) && *it != "--no-fail-fast").cloned().collect()
        });
        Self { cargo: parts.next().unwrap_or_default(), binaries: parts.next().unwrap_or_default() }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.cargo.iter().any(|argument| argument == flag)
    }

    pub fn selects_packages(&self) -> bool {
        self.cargo
            .iter()
            .any(|it| it == "--workspace" || it == "--all" || it.starts_with("-p") || it.starts_with("--package"))
    }

    pub fn of_binaries(&self) -> &[String] {
        &self.binaries
    }

    pub fn whole(&self, command: Command) -> Command {
        command.args(&self.cargo).arg("--").args(&self.binaries)
    }

    /// Every member that the user's run holds, so that each gets the features which the others turn on in it.
    pub fn with_all_members(&self, command: Command) -> Command {
        command.args(self.cargo.iter().filter(|argument| !TARGETS.contains(&argument.as_str())))
    }

    pub fn with_only(&self, unit: &Unit, command: Command) -> Command {
        let (mut arguments, mut kept) = (self.cargo.iter(), Vec::new());
        while let Some(argument) = arguments.next() {
            match argument.split('=').next().unwrap_or_default() {
                "--exclude" | "--package" | "-p" if !argument.contains('=') => _ = arguments.next(),
                "--exclude" | "--package" | "--workspace" | "--all" => {}
                flag if TARGETS.contains(&flag) => {}
                _ => kept.push(argument),
            }
        }
        command.args(kept).args(["--package", &unit.package])
    }

    pub fn filtered(&self, filters: &[String], command: Command) -> Command {
        let sets_threads = |flag: &String| flag.starts_with("--test-threads");
        let filters = filters.iter().filter(|flag| !(sets_threads(flag) && self.binaries.iter().any(sets_threads)));
        command.arg("--").args(&self.binaries).args(filters)
    }
}
