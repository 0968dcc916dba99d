//! Where a runner's processes run, and in what world: the user's own environment less their keys, and a sandbox.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use base::config::{Agent, Dirs, Settings, key_variables};
use base::permission::{Secrets, is_local_file, is_secret_file};
use base::{Buffers, RelPath, System, expand_home, follow_links};
use etcetera::BaseStrategy;
use parking_lot::Mutex;
use system::{Command, Layer, Sandbox, can_filter, sandbox_available, temporary_folders, variable_name};
use tempfile::TempDir;

use crate::workspace::Shadow;

/// Git sets these for its hooks. They would lead it from the shadow to the user's repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// Each is a rule of the sandbox.
const MOST_HIDDEN_FILES: usize = 200;

pub struct Launcher {
    pub shadow: Arc<Shadow>,
    pub settings: Settings,
    pub tests_ended: Counter,
    pub secrets: Secrets,
    place: Place,
    /// The outside agent that is the model. No test gets its sign-in, whatever its reach.
    agent: Option<Agent>,
    /// What no setting and no answer makes writable: the project, and testmend's own files.
    protected: Vec<PathBuf>,
    /// What tests may write to besides the shadow.
    shared: Mutex<Vec<PathBuf>>,
    /// The credential stores that tests cannot read.
    hidden: Mutex<Vec<PathBuf>>,
    reach: Mutex<Reach>,
    reach_of_wrong_code: Mutex<Option<Reach>>,
    private_tmp: OnceLock<Option<TempDir>>,
}

enum Place {
    Shadow,
    /// The user's own folder, for the control. Without a layer it is read-only.
    Project(Option<Layer>),
}

/// How far outside the shadow a process may reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// For code that is wrong on purpose: a temporary folder of its own, and no connection.
    Offline,
    /// The same, with connections.
    Private,
    /// The temporary folders, the user's cache and `writable`.
    Usual,
    /// The same, with the credential stores readable. Only for the user's own saved code.
    WithSecrets,
    /// All but the project. Only for the user's own saved code.
    Anywhere,
}

impl Launcher {
    /// Takes the snapshot. `root` must have its links resolved.
    pub fn open(root: &Path, buffers: &Buffers, dirs: &Dirs, settings: Settings) -> Result<Self> {
        let shadow = Shadow::open(root, buffers, dirs, &settings)?;
        let own = [Some(&*dirs.data), Some(&*dirs.shadows), dirs.config_file.parent()].into_iter().flatten();
        let protected = own.chain([shadow.root()]).map(follow_links).collect();
        let asked = settings.writable.iter().map(|path| shadow.root().join(expand_home(path))).collect::<Vec<_>>();
        let launcher = Self::at(Place::Shadow, Arc::new(shadow), settings, protected);
        temporary_folders().iter().for_each(|folder| launcher.allow(folder));
        let platform = etcetera::choose_base_strategy().ok();
        let cache = platform.iter().filter(|it| it.home_dir().exists()).map(BaseStrategy::cache_dir);
        for path in cache.chain(asked).chain(platform.iter().filter_map(BaseStrategy::runtime_dir)) {
            // Only what exists can be allowed. A name with an extension is taken for a file, which is not ours to make.
            if path.extension().is_none() && !launcher.protects(&path) {
                _ = std::fs::create_dir_all(&path);
            }
            launcher.allow(&path);
        }
        Ok(launcher)
    }

    /// The user's own folder, which is left as it was.
    pub fn for_control(&self) -> Result<Self> {
        let root = self.shadow.root();
        let layer = Layer::new(root, &self.shadow.clear_layer()?);
        let protected = Vec::from_iter(layer.is_none().then(|| root.to_owned()));
        Ok(Self::at(Place::Project(layer), self.shadow.clone(), self.settings.clone(), protected))
    }

    fn at(place: Place, shadow: Arc<Shadow>, settings: Settings, protected: Vec<PathBuf>) -> Self {
        let reach = Mutex::new(if matches!(place, Place::Shadow) { Reach::Usual } else { Reach::Anywhere });
        let can_confine = settings.sandbox && sandbox_available() && can_filter();
        let reach_of_wrong_code = Mutex::new(can_confine.then_some(Reach::Offline));
        let (tests_ended, secrets, shared, hidden, private_tmp) = Default::default();
        Self {
            agent: Agent::chosen(&settings).and_then(Result::ok),
            shadow,
            settings,
            tests_ended,
            secrets,
            place,
            protected,
            shared,
            hidden,
            reach,
            reach_of_wrong_code,
            private_tmp,
        }
    }

    pub fn is_control(&self) -> bool {
        matches!(self.place, Place::Project(_))
    }

    /// Whether a tool must be told to keep its cache elsewhere than in `tree`.
    pub fn is_read_only(&self) -> bool {
        matches!(self.place, Place::Project(None))
    }

    /// The project's root as the processes see it. Only they may write there, never the runner itself.
    pub fn tree(&self) -> &Path {
        if self.is_control() { self.shadow.root() } else { self.shadow.tree() }
    }

    /// Where to find what the processes wrote in `tree`.
    pub fn written(&self) -> PathBuf {
        if let Place::Project(Some(layer)) = &self.place { layer.changes() } else { self.tree().to_owned() }
    }

    /// Whether the code that runs is the user's own.
    pub fn is_unpatched(&self) -> bool {
        self.is_control() || self.shadow.laid().is_empty()
    }

    pub fn protects(&self, path: &Path) -> bool {
        let path = follow_links(path);
        self.protected.iter().any(|protected| path.starts_with(protected))
    }

    /// Lets tests write to a path from now on, unless it is protected.
    pub fn allow(&self, path: &Path) {
        if !self.protects(path) {
            self.shared.lock().push(follow_links(path));
        }
    }

    /// Whether it is the sandbox that keeps tests from writing to an existing file or folder.
    pub fn forbids(&self, path: &Path) -> bool {
        let is_hidden = self.hidden().iter().any(|store| follow_links(path).starts_with(store));
        self.settings.sandbox && !is_hidden && !self.sandbox(Reach::Usual).allows(path)
    }

    /// A store that holds the project or the shadow, as a folder of dotfiles may, stays readable.
    pub fn hide(&self, store: &Path) {
        if self.can_hide(store) {
            self.hidden.lock().push(store.to_owned());
        }
    }

    fn can_hide(&self, store: &Path) -> bool {
        ![self.shadow.root(), self.shadow.tree()].iter().any(|folder| folder.starts_with(store))
    }

    pub fn hidden(&self) -> Vec<PathBuf> {
        self.hidden.lock().clone()
    }

    /// Lets tests read the store that holds `path` from now on.
    pub fn reveal(&self, path: &Path) {
        self.hidden.lock().retain(|store| !path.starts_with(store));
    }

    /// Whether a model needs permission to see a file of the project.
    pub fn withholds(&self, file: &RelPath) -> bool {
        let is_local = || is_local_file(file.as_str(), || self.shadow.text(file).unwrap_or_default());
        is_secret_file(file.as_str()) || (self.shadow.is_untracked(file) && is_local())
    }

    /// All for which `withholds` holds, those that are named as secrets first.
    pub fn withheld_files(&self) -> Vec<RelPath> {
        let others = self.shadow.ignored_files().into_iter().filter(|file| !is_secret_file(file.as_str()));
        let all = self.shadow.files_where(is_secret_file).into_iter().chain(self.shadow.links()).chain(others);
        all.filter(|file| self.withholds(file) && file.under(self.shadow.root()).is_file()).collect()
    }

    /// None where it cannot be confined, until the user allows it to run all the same.
    pub fn reach_of_wrong_code(&self) -> Option<Reach> {
        *self.reach_of_wrong_code.lock()
    }

    pub fn let_wrong_code_reach(&self, reach: Reach) {
        *self.reach_of_wrong_code.lock() = Some(reach);
    }

    pub fn reach(&self) -> Reach {
        *self.reach.lock()
    }

    pub(super) fn set_reach(&self, reach: Reach) {
        *self.reach.lock() = reach;
    }

    /// A program that starts in a folder of `tree`. It has no time limit until it is given one.
    pub fn command(&self, program: impl AsRef<OsStr>, folder: &RelPath) -> Command {
        self.prepare(Command::new(program), folder)
    }

    pub fn shell(&self, script: &str, folder: &RelPath) -> Command {
        self.prepare(Command::shell(script), folder)
    }

    /// An outside agent has the reach of the tests, and its own keys and folders. It never may write to the project.
    pub fn agent(&self, program: &Path, agent: &Agent, withheld: &[RelPath]) -> Command {
        let keys = agent.key_envs.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let command = keys.fold(self.command(program, &RelPath::default()), |it, (name, value)| it.env(name, value));
        let mut sandbox = self.sandbox(if self.settings.sandbox { Reach::Usual } else { Reach::Anywhere });
        let state: Vec<PathBuf> = agent.state.iter().map(|path| follow_links(path)).collect();
        sandbox.hidden.retain(|store| !state.iter().any(|own| store.starts_with(own)));
        sandbox.hidden.extend(withheld.iter().take(MOST_HIDDEN_FILES).map(|file| file.under(self.shadow.root())));
        sandbox.writable.extend(state.into_iter().filter(|path| !self.protects(path)));
        self.confine_to(command, sandbox, false)
    }

    pub fn confine(&self, command: Command, reach: Reach) -> Command {
        if !self.settings.sandbox && !self.is_control() {
            return command;
        }
        self.confine_to(command, self.sandbox(reach), matches!(reach, Reach::Private | Reach::Offline))
    }

    fn confine_to(&self, command: Command, mut sandbox: Sandbox, is_private: bool) -> Command {
        let needs_own_tmp = is_private || !sandbox.allows(&std::env::temp_dir());
        // Its path is short, since that of a socket in it is limited to about a hundred bytes.
        let make = || tempfile::Builder::new().prefix("").tempdir().ok();
        match needs_own_tmp.then(|| self.private_tmp.get_or_init(make).as_ref()).flatten() {
            Some(folder) => {
                sandbox.writable.push(folder.path().to_owned());
                command.env("TMPDIR", folder.path()).confine(sandbox)
            }
            None => command.confine(sandbox),
        }
    }

    fn sandbox(&self, reach: Reach) -> Sandbox {
        let (mut writable, mut read_only) = (self.shadow.writable(), self.protected.clone());
        match reach {
            Reach::Private | Reach::Offline => {}
            Reach::Usual | Reach::WithSecrets => {
                writable.extend(self.shared.lock().iter().cloned());
                // A home folder may itself lie in a temporary one.
                read_only.extend(std::env::home_dir());
            }
            Reach::Anywhere => {
                writable.push("/".into());
                read_only.retain(|path| path == self.shadow.root());
            }
        }
        // A test could otherwise make them, with settings of its choice.
        for folder in self.protected.iter().filter(|it| writable.iter().any(|outer| it.starts_with(outer))) {
            _ = std::fs::create_dir_all(folder);
        }
        let layers = if let Place::Project(layer) = &self.place { Vec::from_iter(layer.clone()) } else { Vec::new() };
        let mut hidden = if matches!(reach, Reach::WithSecrets | Reach::Anywhere) { Vec::new() } else { self.hidden() };
        let sign_in = self.agent.iter().flat_map(|agent| &agent.state).map(|path| follow_links(path));
        hidden.extend(sign_in.filter(|path| self.can_hide(path)));
        let is_strict = matches!(reach, Reach::Offline | Reach::Private) && sandbox_available() && can_filter();
        Sandbox { writable, read_only, layers, hidden, is_strict, is_offline: is_strict && reach == Reach::Offline }
    }

    fn prepare(&self, command: Command, folder: &RelPath) -> Command {
        let tree = self.tree();
        let memory = self.settings.memory_limit_mb.saturating_mul(1 << 20);
        let mut command = command.dir(folder.under(tree)).memory_limit(memory);
        let mut keys = key_variables(&self.settings.models);
        keys.extend(self.agent.iter().flat_map(|agent| agent.key_envs.clone()));
        for (name, value) in std::env::vars_os().filter(|(name, _)| name != "PWD") {
            let name = variable_name(name);
            let text = name.to_string_lossy();
            let is_ours = keys.iter().any(|key| variable_name(key) == name) || text.starts_with("TESTMEND_");
            let is_passed = self.settings.pass_env.iter().any(|passed| variable_name(passed) == name);
            if (is_ours && !is_passed) || REPOSITORY_VARIABLES.contains(&&*text) {
                command = command.without_env(&name);
            } else if let Some(moved) = self.repoint(&value) {
                command = command.env(&name, moved);
            }
        }
        if tree.ancestors().skip(1).any(|outer| outer.join(".git").exists()) && !tree.join(".git").exists() {
            // A repository around the shadow, as of a home folder, is not the project's.
            command = command.env("GIT_CEILING_DIRECTORIES", tree.parent().unwrap_or(tree));
        }
        if folder.ancestors().any(|outer| outer.under(tree).join("uv.lock").exists()) {
            // `uv run` would install the shadow into the user's environment.
            command = command.env("UV_NO_SYNC", "1");
        }
        self.confine(command, self.reach())
    }

    /// A variable's value with its paths into the project led into the shadow, if it has any. A folder that was left
    /// out of the shadow, such as a toolchain's, is still only in the project.
    fn repoint(&self, value: &OsStr) -> Option<OsString> {
        let root = self.shadow.root();
        // Where case does not count, the project has many spellings.
        let spelled = |path: PathBuf| match System::OWN.ignores_case() && path.is_absolute() {
            true => respelled(&path, root).unwrap_or(path),
            false => path,
        };
        let paths = || std::env::split_paths(value).map(spelled);
        if self.is_control() || !paths().any(|path| path.starts_with(root)) {
            return None;
        }
        let moved =
            |path: PathBuf| Some(self.shadow.repoint(&path)).filter(|it| it.exists() || !path.exists()).unwrap_or(path);
        std::env::join_paths(paths().map(moved)).ok()
    }
}

/// A path that starts with `root` in another case, as `root` spells it.
fn respelled(path: &Path, root: &Path) -> Option<PathBuf> {
    let mut parts = path.iter();
    let is_inside = root.iter().all(|wanted| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(wanted)));
    is_inside.then(|| root.iter().chain(parts).collect())
}

/// Its clones count together.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn add_one(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}
