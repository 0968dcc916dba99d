//! Stored runs. Each is a folder that is written as the run goes, so a killed run can still be read:
//!
//! - `run.json`: the [`Record`], replaced whole whenever it changes;
//! - `events.jsonl`: one [`Entry`] a line, only ever appended to;
//! - `lock`: empty, and locked while the run lasts. On Windows, nobody else can read a locked file;
//! - `fix.json`: all that was verified, if anything was;
//! - `fix-N.json`: each fix by itself, if there are several;
//! - `attempt.diff`: the best patch that was not verified, if there is one.
//!
//! Every later release must open these. New fields need defaults, and anything else needs a new [`FORMAT`].

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base::config::Dirs;
use base::display::{list, one_line};
use base::{Content, Event, RelPath, Report, Target, data_file};
use derive_more::Display;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed::read_disk;

use super::conceal::{conceal, reveal};
use crate::fixes::{Fix, Fixes};
use crate::outcome::Outcome;

const FORMAT: u32 = 1;
const RECORD: &str = "run.json";
const EVENTS: &str = "events.jsonl";
const LOCK: &str = "lock";
const FIX: &str = "fix.json";
const ATTEMPT: &str = "attempt.diff";

/// What `testmend runs` lists, and what a second try starts from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub run: String,
    /// In RFC 3339.
    pub started: String,
    pub root: PathBuf,
    /// The folder that `targets` start from.
    pub folder: RelPath,
    pub targets: Vec<Target>,
    pub model: String,
    pub update_test: bool,
    pub continues: Option<String>,
    /// Null while the run lasts, and for ever if it was killed.
    pub ending: Option<String>,
    pub summary: String,
    /// What became of the verified fix; null if there is none. Of several, one that waits or is applied speaks for all.
    pub fix: Option<FixStatus>,
    /// What became of each, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<FixStatus>,
    pub from_editor: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
pub enum FixStatus {
    Pending,
    Applied,
    Discarded,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Microseconds since the run started.
    pub at: u64,
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    pub fn time(&self) -> Duration {
        Duration::from_micros(self.at)
    }

    /// None for a run that has not ended.
    pub fn report(entries: &[Self]) -> Option<&Report> {
        entries.iter().rev().find_map(|entry| match &entry.event {
            Event::AgentEnd { report } => Some(report),
            _ => None,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// The runs of one project.
pub struct History {
    folder: PathBuf,
    root: PathBuf,
    dirs: Dirs,
}

impl History {
    pub fn of(dirs: &Dirs, root: &Path) -> Self {
        Self { folder: dirs.project_data(root).join("runs"), root: root.to_owned(), dirs: dirs.clone() }
    }

    pub fn begin(&self, record: Record) -> Result<Recorder> {
        let folder = self.folder.join(&record.run);
        let create = || -> Result<_> {
            ensure!(folder.is_absolute(), "there is no data folder");
            // A run holds the user's code.
            system::files::create_private(&folder)?;
            let events = File::create_new(folder.join(EVENTS))?;
            // Without locks, as on some network disks, a run that lasts only looks interrupted.
            let lock = File::create(folder.join(LOCK))?;
            let _ = lock.lock();
            let run = Run { folder: folder.clone(), record };
            run.save()?;
            Ok(Recorder { run, events, _lock: lock })
        };
        create().with_context(|| format!("cannot store the run in {}", self.folder.display()))
    }

    /// Newest first. A run that cannot be read is left out, and `find` says why.
    pub fn runs(&self) -> Vec<Run> {
        let mut runs: Vec<Run> = children(&self.folder).filter_map(|folder| self.open_own(folder).ok()).collect();
        runs.sort_by_cached_key(|run| std::cmp::Reverse(run.started()));
        runs
    }

    /// By its id, the start of its id, or `last`. A whole id also finds a run of another project.
    pub fn find(&self, name: &str) -> Result<Run> {
        if name == "last" {
            let newest = self.runs().into_iter().next();
            return newest.context("this project has no runs yet; start one with `testmend fix`");
        }
        let id = |folder: &Path| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let found: Vec<_> =
            children(&self.folder).filter(|run| !name.is_empty() && id(run).starts_with(name)).collect();
        match found.as_slice() {
            [one] => self.open_own(one.clone()),
            [] => match all_runs(&self.dirs).find(|folder| id(folder) == name) {
                Some(elsewhere) => Run::open(elsewhere),
                None => bail!("there is no run `{}`; `testmend runs` lists them", one_line(name, 80)),
            },
            several => bail!("`{name}` could be {}; give more of the id", list(several.iter().map(|run| id(run)), 5)),
        }
    }

    fn open_own(&self, folder: PathBuf) -> Result<Run> {
        let mut run = Run::open(folder)?;
        // The folder may have been copied here from another machine, such as a CI runner.
        run.record.root.clone_from(&self.root);
        Ok(run)
    }

    /// Deletes the oldest runs of all projects until the rest fit. The run `keep` stays, as do those that still last.
    pub fn prune(&self, limit_bytes: u64, keep: &str) {
        let size = |run: &Path| children(run).filter_map(|file| Some(file.metadata().ok()?.len())).sum::<u64>();
        let written = |run: &Path| run.join(EVENTS).metadata().and_then(|events| events.modified()).ok();
        let mut runs: Vec<_> = all_runs(&self.dirs).map(|run| (written(&run), size(&run), run)).collect();
        let mut total: u64 = runs.iter().map(|(_, size, _)| size).sum();
        runs.sort();
        for (_, size, run) in runs {
            if total > limit_bytes && !run.ends_with(keep) && !is_locked(&run) && fs::remove_dir_all(&run).is_ok() {
                total -= size;
            }
        }
    }
}

pub struct Run {
    folder: PathBuf,
    pub record: Record,
}

impl Run {
    fn open(folder: PathBuf) -> Result<Self> {
        Ok(Self { record: read(&folder.join(RECORD))?, folder })
    }

    pub fn started(&self) -> Timestamp {
        self.record.started.parse().unwrap_or_default()
    }

    /// The ending, or else `running` or `interrupted`.
    pub fn status(&self) -> &str {
        match &self.record.ending {
            Some(ending) => ending,
            None if is_locked(&self.folder) => "running",
            None => "interrupted",
        }
    }

    /// Leaves out a line that a kill cut short, and events that only a later release knows.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let path = self.folder.join(EVENTS);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// The verified fixes, ready to be rebased onto the files that `now` gives.
    pub fn fixes(&self, now: impl Fn(&RelPath) -> Option<Content>) -> Result<Fixes> {
        let Record { run, fix, fixes, .. } = &self.record;
        ensure!(fix.is_some(), "run {run} has no verified fix; it is `{}`. See `testmend show {run}`", self.status());
        let open = |name: &str| {
            let stored: Fix = read(&self.folder.join(name))?;
            Ok(Fix { patch: reveal(&stored.patch, &now)?, ..stored })
        };
        let whole = open(FIX)?;
        let each = (1..=fixes.len()).map(|number| open(&part_name(number))).collect::<Result<Vec<_>>>()?;
        Ok(Fixes { each: if each.is_empty() { vec![whole.clone()] } else { each }, whole })
    }

    /// The same, for the files as they are saved.
    pub fn fixes_on_disk(&self) -> Result<Fixes> {
        self.fixes(|path| read_disk(&path.under(&self.record.root)))
    }

    /// What became of each fix.
    pub fn statuses(&self) -> Vec<FixStatus> {
        if self.record.fixes.is_empty() { Vec::from_iter(self.record.fix) } else { self.record.fixes.clone() }
    }

    pub fn numbers_of(&self, status: FixStatus) -> Vec<usize> {
        (1..).zip(self.statuses()).filter(|(_, its)| *its == status).map(|(number, _)| number).collect()
    }

    /// The diff of the best patch that was not verified.
    pub fn attempt(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(ATTEMPT)).ok()
    }

    /// Keeps a file for an editor to open, such as the run's page. It goes when the run does.
    pub fn attach(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// `written` is these fixes as they were merged, which undoes them more exactly than what the run made.
    pub fn keep_applied(&mut self, numbers: &[usize], written: &Fix) -> Result<()> {
        match numbers {
            all if all.len() == self.statuses().len() => self.write_fix(FIX, written)?,
            [one] => self.write_fix(&part_name(*one), written)?,
            _ => {}
        }
        self.mark(numbers, FixStatus::Applied)
    }

    pub fn mark(&mut self, numbers: &[usize], status: FixStatus) -> Result<()> {
        let marked =
            (1..).zip(self.statuses()).map(|(number, old)| if numbers.contains(&number) { status } else { old });
        let statuses: Vec<FixStatus> = marked.collect();
        self.record.fix = statuses.iter().min().copied();
        self.record.fixes = if statuses.len() > 1 { statuses } else { Vec::new() };
        self.save()
    }

    fn write_fix(&self, name: &str, fix: &Fix) -> Result<()> {
        write(&self.folder.join(name), &Fix { patch: conceal(&fix.patch), ..fix.clone() })
    }

    fn save(&self) -> Result<()> {
        write(&self.folder.join(RECORD), &self.record)
    }
}

pub struct Recorder {
    run: Run,
    events: File,
    _lock: File,
}

impl Recorder {
    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        self.events.write_all(line.as_bytes()).context("the rest of this run cannot be stored")
    }

    pub fn finish(mut self, Outcome { report, fixes, attempt, chosen_model, .. }: &Outcome) -> Result<()> {
        chosen_model.iter().for_each(|model| self.run.record.model.clone_from(model));
        self.run.record.ending = Some(report.ending.name().to_owned());
        self.run.record.summary.clone_from(&report.summary);
        if let Some(attempt) = attempt {
            self.run.attach(ATTEMPT, attempt)?;
        }
        if let Some(Fixes { whole, each }) = fixes {
            self.run.write_fix(FIX, whole)?;
            self.run.record.fix = Some(FixStatus::Pending);
            for (fix, number) in each.iter().zip(1..).filter(|_| each.len() > 1) {
                self.run.write_fix(&part_name(number), fix)?;
                self.run.record.fixes.push(FixStatus::Pending);
            }
        }
        self.run.save()
    }
}

fn part_name(number: usize) -> String {
    format!("fix-{number}.json")
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn all_runs(dirs: &Dirs) -> impl Iterator<Item = PathBuf> {
    children(&dirs.data.join("projects")).flat_map(|project| children(&project.join("runs")))
}

fn is_locked(run: &Path) -> bool {
    File::open(run.join(LOCK)).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let damaged = || format!("cannot read {}; delete that run's folder", path.display());
    let bytes = fs::read(path).with_context(damaged)?;
    let Versioned::<serde_json::Value> { format, content } = serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(format <= FORMAT, "{} is from a newer testmend; upgrade to read it", path.display());
    serde_json::from_value(content).with_context(damaged)
}

fn write<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, content }).with_context(failed)? + "\n";
    data_file::replace(path, text.as_bytes()).with_context(failed)
}
