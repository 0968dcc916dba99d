//! What a front end asks for, and the same with its settings and history read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use derive_more::Deref;
use tokio::sync::watch;

use crate::choice::Chooser;
use crate::config::{self, Loaded, Overrides};
use crate::editor_models::EditorModels;
use crate::event::Goal;
use crate::patch::Patch;
use crate::path::{RelPath, find_root, follow_links};
use crate::test_id::Target;

/// What to fix, and where. Only its methods are part of the library's stable interface.
#[derive(Clone, derive_more::Debug, Default)]
pub struct Job {
    pub run: String,
    /// With its links resolved.
    pub root: PathBuf,
    /// Where the targets were typed.
    pub folder: RelPath,
    pub targets: Vec<Target>,
    pub buffers: Buffers,
    pub overrides: Overrides,
    pub hint: Option<String>,
    pub goal: Goal,
    /// The run to go on from. It supplies the targets if there are none.
    pub continues: Option<String>,
    /// Fixes that the user has turned down, which are not offered again.
    pub rejected: Vec<Patch>,
    /// Leaves out the targets that fail at the last commit too.
    pub only_newly_broken: bool,
    /// Its fixes wait in an editor until the user decides, also after a restart.
    pub is_from_editor: bool,
    /// Where a relative `replay/FILE` starts from, if not from the root.
    pub working_folder: Option<PathBuf>,
    pub record: Option<PathBuf>,
    /// Is given a patch while its proof takes long, and an empty one afterwards.
    pub checking: watch::Sender<Patch>,
    /// Is asked for a model if the search has no fix.
    #[debug(skip)]
    pub chooser: Option<Arc<dyn Chooser>>,
    #[debug(skip)]
    pub editor: Option<Arc<dyn EditorModels>>,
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

/// A job, with all that is read before it starts.
#[derive(Clone, Debug, Default, Deref)]
pub struct Task {
    #[deref]
    pub job: Job,
    pub config: Loaded,
    /// Notes, the project's instructions, and what an earlier run learned.
    pub briefing: String,
}

impl Task {
    /// Reads the settings.
    pub fn load(job: Job) -> anyhow::Result<Self> {
        Ok(Self { config: config::load(&job.root, &job.overrides)?, job, ..Self::default() })
    }

    /// The folder for what is kept about the project.
    pub fn data(&self) -> PathBuf {
        self.config.dirs.project_data(&self.root)
    }
}

pub fn new_run_id() -> String {
    format!("{:08x}", fastrand::u32(..))
}

/// The text of each document that is open in the editor.
pub type Buffers = BTreeMap<RelPath, String>;
