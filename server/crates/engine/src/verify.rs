//! Judges the working tree against a commit. It is a run with no solver, and writes nothing to the project.

use std::sync::Arc;

use anyhow::Result;
use base::config::{self, PROJECT_FILE, Settings};
use base::display::{count, list};
use base::permission::{Decision, Policy, Request};
use base::verification::{Kind, Verification};
use base::{EventLog, Frontend, Job, Patch, Phase, RelPath, Task};
use oracle::verify::{Case, Judged, judge};
use testbed::{Commit, Difference, LocalTestbed, Role, Suite};

use crate::snapshot::open_testbed_expecting;

/// `base` is a revision, by default `HEAD`. The job's targets are not used. Dropping the future cancels it.
pub async fn verify(job: Job, base: Option<&str>, frontend: Arc<dyn Frontend>) -> Verification {
    let events = EventLog::new(frontend);
    events.secrets.learn_environment();
    let work = async {
        let task = Task::load(job)?;
        task.config.warnings.iter().for_each(|warning| events.notice(warning));
        let commit = Commit::find(&task.root, base.unwrap_or("HEAD")).await?;
        let difference = commit.difference(&task.buffers, &task.config.dirs).await?;
        verify_difference(&task, &commit, &difference, &events).await
    };
    Box::pin(work).await.unwrap_or_else(|error| Verification::error(&events.secrets.mask(&format!("{error:#}"))))
}

pub async fn verify_difference(
    task: &Task,
    commit: &Commit,
    difference: &Difference,
    events: &EventLog,
) -> Result<Verification> {
    let settings = &task.config.settings;
    let policy = Policy::open(&settings.allow, &settings.deny, &task.data())?;
    let restored = difference.to_commit.iter().filter(|(_, change)| change.after.is_some());
    let restored = Vec::from_iter(restored.map(|(path, _)| path.clone()));
    let open =
        async |task: &Task| events.phase(Phase::Snapshot, open_testbed_expecting(task, events, restored.clone())).await;
    let testbed = open(task).await?;
    let with_old_settings = match with_old_settings(task, &difference.to_commit) {
        Some(task) => Some(open(&task).await?),
        None => None,
    };
    let to_base = for_snapshot(difference, &testbed);
    let (folder, store) = (task.folder.clone(), task.data().join("verify"));
    let case = Case { testbed: testbed.clone(), with_old_settings, to_base, commit: &commit.id, folder, store, events };
    let judged = judge(&case).await.map_err(|error| anyhow::Error::msg(testbed.clean(&format!("{error:#}"))));
    let Judged { mut findings, mut warnings, commands, tests, passing } = judged?;

    for finding in findings.iter_mut().filter(|finding| finding.kind == Kind::Weakened) {
        if policy.decide(&Request::edit_tests(finding.test.file.as_str())) == Decision::Allow {
            finding.kind = Kind::WeakenedAsAllowed;
        }
    }
    if !difference.unheld.is_empty() {
        let files = list(&difference.unheld, 3);
        warnings.push(format!("Links and very large files cannot be put back, so the base ran with the new {files}."));
    }
    if !commit.is_in_history().await {
        warnings.push(format!(
            "HEAD does not build on {commit}, so what only that has counts as removed; put `...` after it to compare \
             with where they parted."
        ));
    }
    let outside = case.to_base.paths().filter(|path| !path.is_within(&task.folder)).count();
    if outside > 0 {
        let (files, folder) = (count(outside, "changed file"), &task.folder);
        warnings
            .push(format!("Only the suites of {folder} ran, with {files} elsewhere; the top folder runs them all."));
    }
    let command = commands.join(" && ");
    let ran = if tests == 0 { String::new() } else { format!(" {}", count(tests, "test")) };
    let changes = match case.to_base.paths().count() {
        0 => "nothing changed".to_owned(),
        files => format!("{} changed", count(files, "file")),
    };
    let setting = match command.is_empty() {
        true => format!("No test is left to run, with {changes} since {commit}."),
        false => format!("`{command}` ran{ran}, with {changes} since {commit}."),
    };
    let warnings = warnings.iter().map(|warning| testbed.clean(warning)).collect();
    Ok(Verification { passing, ..Verification::new(findings, warnings, command, &setting) })
}

/// The task as the base's own settings have it, if those run the tests in another way.
fn with_old_settings(task: &Task, to_commit: &Patch) -> Option<Task> {
    let then = to_commit.get(&RelPath::new(PROJECT_FILE)?)?.after.clone().unwrap_or_default();
    let config = config::load_with(&then.bytes, &task.overrides).ok()?;
    let how = |it: &Settings| {
        (it.runner.clone(), it.test_command.clone(), it.test_args.clone(), it.build_command.clone(), it.check.clone())
    };
    (how(&config.settings) != how(&task.config.settings)).then(|| Task { config, ..task.clone() })
}

/// The user may have saved a file between the comparison and the snapshot. A secret of the base is learned here too.
fn for_snapshot(difference: &Difference, testbed: &LocalTestbed) -> Patch {
    let mut patch = Patch::default();
    // A new test or runner setting is part of the change even if the change also hides it from git.
    for path in difference.newly_ignored(testbed.shadow()) {
        if Suite::roles(&path, "").any(|role| matches!(role, Role::Settings | Role::Test)) {
            patch.set(path.clone(), testbed.shadow().read(&path), None);
        }
    }
    for (path, change) in difference.to_commit.iter() {
        let [now, then] = change.texts();
        testbed.launcher.secrets.learn_removed(&then, &now);
        testbed.launcher.secrets.learn_from(path.as_str(), &then);
        patch.set(path.clone(), testbed.shadow().read(path), change.after.clone());
    }
    patch
}
