//! The lines that each test runs. Only the workspace's own crates are built again for that, beside their usual builds,
//! and the profiles are read here, since LLVM's tools are seldom installed.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base::{Coverage, Lines, RunReport, Shell, TestId, blocking};
use llvm_profparser::{CoverageMapping, merge_profiles};
use system::Command;
use system::files::write_new;

use super::invocation::Arguments;
use super::output::Output;
use super::package::{Metadata, Unit};
use super::workspace::CargoTest;
use crate::launcher::Launcher;
use crate::runners::clock::Clock;

/// The crates that a longer build has finished are kept, so a later run gets further.
const LONGEST_BUILD: Duration = Duration::from_secs(10);
const LONGEST_TEST: Duration = Duration::from_secs(10);
const TIME_FOR_PASSING: Duration = Duration::from_millis(600);
const MOST_FAILING: usize = 5;
const PROFILE: &str = "LLVM_PROFILE_FILE";

/// Of the first test binary with a failure in `report`: those failures, and then other tests for comparison.
pub async fn trace(cargo: &CargoTest, metadata: &Metadata, report: &RunReport) -> Result<Coverage> {
    let launcher = &cargo.launcher;
    let failing: Vec<TestId> = report.failures().map(|(id, _)| id.clone()).filter(|id| !id.is_scope()).collect();
    let holds = |unit: &Unit| failing.iter().any(|id| !id.name.ends_with(super::DOCTEST) && unit.holds(&id.file));
    let unit = metadata.units(launcher.tree()).into_iter().find(|unit| !unit.is_doc() && holds(unit));
    let unit = unit.context("no test binary has a failure")?;
    let (arguments, scratch) =
        (Arguments::new(&launcher.settings.test_args), tempfile::tempdir_in(launcher.shadow.tmp())?);

    let built = build(cargo, &arguments, &unit, &failing, scratch.path()).await?;
    let program = built.executable(&unit).context("the build for coverage did not end in time, or failed")?;
    let start = |filters: &[&str], profiles: &Path| -> Command {
        let command = launcher.command(program, &unit.folder).args(arguments.of_binaries()).args(filters);
        let command = command.env("CARGO_MANIFEST_DIR", unit.folder.under(launcher.tree()));
        command.env(PROFILE, profiles.join("%m.profraw"))
    };
    let listing = start(&["--list"], scratch.path()).timeout(LONGEST_TEST).run().await?.stdout;
    let mut tests: Vec<_> = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .map(|path| (unit.modules.id(path), path))
        .collect();
    tests.sort_by_key(|(id, _)| (!failing.contains(id), failing.iter().all(|it| it.file != id.file)));

    let (mut coverage, mut deadline) = (Coverage::default(), None);
    for (number, (id, path)) in tests.into_iter().enumerate() {
        let is_failing = failing.contains(&id);
        let time = match is_failing {
            true if number >= MOST_FAILING => continue,
            true => LONGEST_TEST,
            false => {
                deadline.get_or_insert(Instant::now() + TIME_FOR_PASSING).saturating_duration_since(Instant::now())
            }
        };
        if time.is_zero() {
            break;
        }
        let profiles = scratch.path().join(number.to_string());
        if start(&[path, "--exact"], &profiles).timeout(time).run().await?.success() != is_failing {
            let (launcher, programs, root) = (launcher.clone(), built.executables(), metadata.workspace_root.clone());
            let lines = blocking(move || read(&launcher, &profiles, &programs, &root)).await?;
            coverage.by_test.extend(lines.ok().map(|lines| (id, lines)));
        }
    }
    Ok(coverage)
}

async fn build(
    cargo: &CargoTest,
    arguments: &Arguments,
    unit: &Unit,
    tests: &[TestId],
    scratch: &Path,
) -> Result<Output> {
    let launcher = &cargo.launcher;
    // Cargo keeps builds apart by this path.
    let (name, script) = match Shell::OWN {
        Shell::Posix => ("rustc-with-coverage", "#!/bin/sh\nexec \"$@\" -Cinstrument-coverage\n"),
        Shell::Cmd => ("rustc-with-coverage.cmd", "@%* -Cinstrument-coverage\r\n"),
    };
    let wrapper = launcher.shadow.build().join(name);
    write_new(&wrapper, script.as_bytes(), true)?;
    let is_built_with_all = unit.is_default || arguments.selects_packages();
    let command = if is_built_with_all {
        arguments.with_all_members(cargo.test())
    } else {
        arguments.with_only(unit, cargo.test())
    };
    let command = command.args(["--no-run", &unit.flag]).args(unit.feature_flags(launcher.tree(), tests));
    // Build scripts and macros write profiles too.
    let command = command.env("RUSTC_WORKSPACE_WRAPPER", wrapper).env(PROFILE, scratch.join("%m.profraw"));
    let (mut output, clock) = (Output::new(launcher.tree()), Clock::new(launcher, None));
    command.run_until(tokio::time::sleep(LONGEST_BUILD), |line| output.read(line, &clock)).await?;
    Ok(output)
}

/// `programs` are all that a test may have started.
fn read(launcher: &Launcher, profiles: &Path, programs: &[PathBuf], workspace: &Path) -> Result<Lines> {
    let files: Vec<PathBuf> = std::fs::read_dir(profiles)?.flatten().map(|entry| entry.path()).collect();
    let profile = merge_profiles(&files)?;
    let mut lines = Lines::new();
    for (path, regions) in CoverageMapping::new(programs, &profile, false)?.generate_report()?.files {
        let ran = regions.hits.iter().filter(|(_, count)| **count > 0);
        let mut ran: Vec<u32> = ran.flat_map(|(region, _)| region.line_start as u32..=region.line_end as u32).collect();
        ran.sort_unstable();
        ran.dedup();
        lines.extend(launcher.shadow.locate(&workspace.join(path)).filter(|_| !ran.is_empty()).map(|file| (file, ran)));
    }
    Ok(lines)
}
