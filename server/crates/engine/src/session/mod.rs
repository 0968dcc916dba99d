//! One run as every front end starts it: the settings, the solver and its work, with the history, hooks and traces
//! reading along. Whatever goes wrong on the way is an outcome like any other.

mod briefing;
mod readers;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base::permission::{Secrets, is_secret_file};
use base::{Ending, Frontend, Goal, Job, RelPath, Report, Stop, Task, config};
use oracle::Solver;
use testbed::{read_current, read_disk};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::readers::Readers;
use crate::fix::{fix_with, start_of};
use crate::history::{FixStatus, History, Run};
use crate::outcome::Outcome;
use crate::solvers::open_solver;

/// Runs a job to its end, hooks included. The project's files are not changed: a fix is the report's `diff`.
pub async fn fix(job: Job, frontend: Arc<dyn Frontend>, cancel: &CancellationToken) -> Report {
    let (outcome, readers) = start(job, frontend, cancel).await;
    readers.await.unwrap_or_else(|panic| tracing::error!(%panic, "the hooks or the export of spans failed"));
    outcome.report
}

/// Returns when the run has ended and is stored. The handle is for hooks and traces, which may still be at work.
pub async fn start(job: Job, frontend: Arc<dyn Frontend>, cancel: &CancellationToken) -> (Outcome, JoinHandle<()>) {
    let hint = job.hint.as_deref().map(|hint| without_secrets(hint, &job.root));
    let mut task = Task { job: Job { hint, ..job }, ..Task::default() };
    let earlier = configure(&mut task);
    let continues = earlier.as_ref().ok().and_then(|run| Some(run.as_ref()?.record.run.clone()));
    let readers = Readers::open(&task, continues, frontend);

    let ready = async { get_ready(earlier?, &mut task).await };
    let outcome = match cancel.run_until_cancelled(ready).await {
        Some(Ok(solver)) => fix_with(&task, &*solver, readers.clone(), cancel).await,
        Some(Err(error)) => never_started(&task, &*readers, Stop::error(&error)),
        None => never_started(&task, &*readers, Stop::new(Ending::Cancelled, "Cancelled.")),
    };
    let finishing = readers.close(&outcome);
    (outcome, finishing)
}

/// The hint is stored before the snapshot tells of every secret, so those that are quick to find are masked now.
fn without_secrets(hint: &str, root: &Path) -> String {
    let entries = root.read_dir().into_iter().flatten().flatten();
    let names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let secrets = Secrets::default();
    secrets.learn_environment();
    secrets.know_paths(names.iter().map(String::as_str));
    for name in names.iter().filter(|name| is_secret_file(name)) {
        secrets.learn_file(name, &read_disk(&root.join(name)).and_then(|file| file.text()).unwrap_or_default());
    }
    secrets.mask(hint)
}

/// Reads the settings, and finds the run to go on from, which may supply the targets, the model and the goal.
fn configure(Task { job, config, .. }: &mut Task) -> Result<Option<Run>> {
    // A run that fails on its settings is stored too, but must not delete older ones by a limit that nobody chose.
    config.settings.history_limit_mb = u64::MAX;
    config.dirs = config::Dirs::locate()?;
    *config = config::load(&job.root, &job.overrides)?;
    let Some(name) = &job.continues else { return Ok(None) };
    let earlier = History::of(&config.dirs, &job.root).find(name)?;
    let record = &earlier.record;
    ensure!(record.root == job.root, "run {name} belongs to {}; continue it from there", record.root.display());
    if job.targets.is_empty() {
        (job.folder, job.targets) = (record.folder.clone(), record.targets.clone());
    }
    // A model that was chosen since takes over from the search.
    let has_chosen_since = config.is_model_remembered && record.model == "builtin";
    if !config.origins.contains_key("model") && !has_chosen_since {
        config.settings.model.clone_from(&record.model);
    }
    if record.update_test {
        job.goal = Goal::UpdateTest;
    }
    Ok(Some(earlier))
}

/// Opens the solver, and gives the task all that is known from before.
async fn get_ready(mut earlier: Option<Run>, task: &mut Task) -> Result<Box<dyn Solver>> {
    let (solver, history) = (open_solver(task).await?, History::of(&task.config.dirs, &task.root));
    let is_turned_down = !task.rejected.is_empty();
    if let Some(earlier) = &mut earlier {
        // To go on from a run that fixed only some groups is no verdict on those. An editor keeps the fix to go back to.
        if earlier.status() == Ending::Fixed.name() && !task.is_from_editor {
            let waiting = earlier.numbers_of(FixStatus::Pending);
            earlier.mark(&waiting, FixStatus::Discarded).context("cannot discard the earlier fix")?;
        }
        let now = |path: &RelPath| read_current(&task.job.root, &task.job.buffers, path);
        for run in history.runs() {
            let discarded = run.numbers_of(FixStatus::Discarded);
            let Some(fixes) = (!discarded.is_empty()).then(|| run.fixes(now).ok()).flatten() else { continue };
            let patches = discarded.iter().filter_map(|number| fixes.get(*number).ok()?.patch.rebase(now).ok());
            task.job.rejected.extend(patches);
        }
    }
    task.briefing = briefing::write(task, &history, earlier, is_turned_down);
    Ok(solver)
}

fn never_started(task: &Task, readers: &dyn Frontend, stop: Stop) -> Outcome {
    readers.event(&start_of(task));
    let report = Report { ending: stop.ending, ..Report::error(&task.run, stop.for_terminal()) };
    Outcome { report, fixes: None, stop: Some(stop), attempt: None, offer_update: false, chosen_model: None }
}
