//! One run as every front end starts it: the settings, the model and the loop, with the history, hooks and traces
//! reading along. Whatever goes wrong on the way is an outcome like any other.

mod briefing;
mod readers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::readers::Readers;
use crate::agent::{self, Ending, Event, Frontend, Goal, Outcome, Report, Task};
use crate::config::{self, Overrides};
use crate::history::{History, Run, State, new_run_id};
use crate::model::{self, Model};
use crate::permission::{Secrets, is_secret_file};
use crate::runner::Target;
use crate::workspace::{Buffers, Patch, RelPath, find_root, follow_links, read_current, read_disk};

/// What to fix, and where.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub(crate) run: String,
    /// With its links resolved.
    pub(crate) root: PathBuf,
    /// Where the targets were typed.
    pub(crate) folder: RelPath,
    pub(crate) targets: Vec<Target>,
    pub(crate) buffers: Buffers,
    pub(crate) overrides: Overrides,
    pub(crate) hint: Option<String>,
    pub(crate) goal: Goal,
    /// The run to go on from. It supplies the targets if there are none.
    pub(crate) continues: Option<String>,
    /// Where a relative `replay/FILE` starts from, if not from the root.
    pub(crate) working_folder: Option<PathBuf>,
    pub(crate) record: Option<PathBuf>,
    pub(crate) checking: watch::Sender<Patch>,
}

impl Job {
    /// Each target is a test id in the runner's own spelling, a file or a folder, as it would be typed in `folder`.
    /// No targets means every failing test there.
    pub fn new(folder: impl AsRef<Path>, targets: impl IntoIterator<Item = String>) -> Self {
        let folder = follow_links(&std::path::absolute(&folder).unwrap_or_else(|_| folder.as_ref().to_owned()));
        let mut targets: Vec<String> = targets.into_iter().collect();
        let file_of = |target: &str| folder.join(target.split("::").next().unwrap_or_default());
        let first = targets.first().map(|target| file_of(target)).filter(|file| file.exists());
        let root = find_root(first.as_ref().unwrap_or(&folder), &find_root(&folder, &folder));
        let inside = RelPath::of(&root, &folder);
        if inside.is_none() {
            // Seen from the root, these paths would lead elsewhere.
            for target in targets.iter_mut().filter(|target| file_of(target).exists()) {
                *target = folder.join(&target).to_string_lossy().into_owned();
            }
        }
        Self {
            run: new_run_id(),
            folder: inside.unwrap_or_default(),
            root,
            targets: targets.into_iter().map(Target::Spelled).collect(),
            working_folder: Some(folder),
            ..Self::default()
        }
    }

    /// Tells the model something that the user knows or wants.
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Sets a key of the settings, above the files and the environment.
    #[must_use]
    pub fn setting(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        "the job's settings".clone_into(&mut self.overrides.origin);
        self.overrides.values.insert(key.to_owned(), value.into());
        self
    }
}

/// Runs a job to its end, hooks included. The project's files are not changed: a fix is the report's `diff`.
pub async fn fix(job: Job, frontend: Arc<dyn Frontend>, cancel: &CancellationToken) -> Report {
    let (outcome, readers) = start(job, frontend, cancel).await;
    let _ = readers.await;
    outcome.report
}

/// Returns when the run has ended and is stored. The handle is for hooks and traces, which may still be at work.
pub async fn start(job: Job, frontend: Arc<dyn Frontend>, cancel: &CancellationToken) -> (Outcome, JoinHandle<()>) {
    let mut task = Task {
        run: job.run.clone(),
        root: job.root.clone(),
        folder: job.folder.clone(),
        targets: job.targets.clone(),
        buffers: job.buffers.clone(),
        hint: job.hint.as_deref().map(|hint| without_secrets(hint, &job.root)),
        goal: job.goal,
        checking: job.checking.clone(),
        ..Task::default()
    };
    let earlier = configure(&job, &mut task);
    let continues = earlier.as_ref().ok().and_then(|run| Some(run.as_ref()?.record.run.clone()));
    let readers = Readers::open(&task, continues, frontend);
    if task.hint.is_some() && is_builtin(&task) {
        readers.event(&Event::Notice { text: "`builtin` cannot read a hint; a language model can.".to_owned() });
    }

    let ready = async { get_ready(earlier?, &job, &mut task).await };
    let outcome = match cancel.run_until_cancelled(ready).await {
        Some(Ok(model)) => agent::run(&task, &*model, readers.clone(), cancel).await,
        Some(Err(error)) => never_started(&task, &*readers, Ending::Error, format!("{error:#}")),
        None => never_started(&task, &*readers, Ending::Cancelled, "Cancelled.".to_owned()),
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
fn configure(job: &Job, task: &mut Task) -> Result<Option<Run>> {
    // A run that fails on its settings is stored too, but must not delete older ones by a limit that nobody chose.
    task.config.settings.history_limit_mb = u64::MAX;
    task.config.dirs = config::Dirs::locate()?;
    task.config = config::load(&job.root, &job.overrides)?;
    let Some(name) = &job.continues else { return Ok(None) };
    let earlier = History::of(&task.config.dirs, &job.root).find(name)?;
    let record = &earlier.record;
    ensure!(record.root == job.root, "run {name} belongs to {}; continue it from there", record.root.display());
    if task.targets.is_empty() {
        (task.folder, task.targets) = (record.folder.clone(), record.targets.clone());
    }
    if !task.config.origins.contains_key("model") {
        task.config.settings.model.clone_from(&record.model);
    }
    if record.update_test {
        task.goal = Goal::UpdateTest;
    }
    Ok(Some(earlier))
}

/// Opens the model, and gives the task all that is known from before.
async fn get_ready(mut earlier: Option<Run>, job: &Job, task: &mut Task) -> Result<Arc<dyn Model>> {
    ensure!(
        task.goal != Goal::UpdateTest || !is_builtin(task),
        "`builtin` only searches the source, and cannot update a test; choose a language model with --model or the \
         `model` setting"
    );
    let folder = job.working_folder.as_ref().unwrap_or(&job.root);
    let model = model::open(&task.config.settings, folder, job.record.as_deref()).await?;
    let history = History::of(&task.config.dirs, &job.root);
    if let Some(earlier) = &mut earlier {
        // To go on from a run that fixed only some groups is no verdict on those.
        if earlier.record.fix == Some(State::Pending) && earlier.status() == Ending::Fixed.name() {
            earlier.mark(State::Discarded).context("cannot discard the earlier fix")?;
        }
        let now = |path: &RelPath| read_current(&job.root, &job.buffers, path);
        let discarded = history.runs().into_iter().filter(|run| run.record.fix == Some(State::Discarded));
        task.rejected = discarded.filter_map(|run| run.fix(now).ok()?.patch.rebase(now).ok()).collect();
    }
    task.briefing = briefing::write(task, &history, earlier);
    Ok(model)
}

fn is_builtin(task: &Task) -> bool {
    task.config.settings.model.trim() == "builtin"
}

fn never_started(task: &Task, readers: &dyn Frontend, ending: Ending, summary: String) -> Outcome {
    readers.event(&Event::AgentStart {
        model: task.config.settings.model.clone(),
        targets: task.targets.iter().map(ToString::to_string).collect(),
        hint: task.hint.clone(),
        goal: task.goal,
    });
    let report = Report { ending, ..Report::error(&task.run, summary) };
    Outcome { report, fix: None, attempt: None, offer_update: false }
}
