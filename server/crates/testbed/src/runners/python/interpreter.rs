//! Finds the interpreter that the user runs the tests with, without running anything.

use std::env::consts::EXE_EXTENSION;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use base::config::Settings;
use base::{RelPath, System, expand_home};
use ring::digest::{SHA256, digest};
use system::find_program;

const USUAL_VENVS: [&str; 5] = [".venv", "venv", "env", ".env", ".pixi/envs/default"];

/// The one that the project or the user chose, or else those on `PATH`, best first. Never empty.
pub fn candidates(root: &Path, home: &RelPath, settings: &Settings) -> Result<Vec<PathBuf>> {
    if let Some(setting) = &settings.python {
        return Ok(vec![from_setting(root, setting)?]);
    }
    let folders = || home.ancestors().map(|folder| folder.under(root));
    let uv_environment = variable("UV_PROJECT_ENVIRONMENT");
    let conda = || variable("CONDA_PREFIX").filter(|prefix| !prefix.join("condabin").exists());
    let chosen = folders()
        .find_map(|folder| venv_in(&folder))
        .or_else(|| variable("VIRTUAL_ENV").filter(|venv| is_environment(venv)))
        .or_else(|| {
            folders().find_map(|folder| Some(folder.join(uv_environment.as_ref()?)).filter(|v| is_environment(v)))
        })
        .or_else(|| folders().find_map(|folder| poetry(&folder).or_else(|| pipenv(&folder))))
        .or_else(|| conda().filter(|prefix| python_in(prefix).exists()));
    if let Some(environment) = chosen {
        let python = python_in(&environment);
        ensure!(
            python.exists(),
            "the environment {} has no working interpreter; create it again, or set `python` to another",
            environment.display()
        );
        return Ok(vec![python]);
    }
    // Until Python is installed from it, Windows has stand-ins of these names that only open its store.
    let names = if System::OWN == System::Windows { ["python", "py"] } else { ["python3", "python"] };
    let mut on_path = Vec::from_iter(names.into_iter().filter_map(find_program));
    on_path.sort_by_key(|program| program.parent().is_some_and(|folder| folder.ends_with("WindowsApps")));
    let mut found: Vec<_> =
        on_path.into_iter().take(1).chain(find_program("pytest").and_then(|it| shebang(&it))).collect();
    found.dedup_by(|left, right| left.parent() == right.parent());
    ensure!(!found.is_empty(), "Python was not found on PATH; install Python 3.8 or later, or set `python` to it");
    Ok(found)
}

/// The interpreter of an environment. Conda's lies at its top on Windows.
pub fn python_in(environment: &Path) -> PathBuf {
    let at_top = environment.join("python.exe");
    if System::OWN == System::Windows && at_top.is_file() { at_top } else { script_in(environment, "python") }
}

fn script_in(environment: &Path, name: &str) -> PathBuf {
    let folder = if System::OWN == System::Windows { "Scripts" } else { "bin" };
    environment.join(folder).join(name).with_added_extension(EXE_EXTENSION)
}

fn from_setting(root: &Path, setting: &Path) -> Result<PathBuf> {
    let path = root.join(expand_home(setting));
    let by_name = || find_program(setting).filter(|_| setting.components().count() == 1);
    let found = [python_in(&path), path.clone(), path.with_added_extension(EXE_EXTENSION)]
        .into_iter()
        .find(|path| path.is_file())
        .or_else(by_name);
    found.ok_or_else(|| {
        anyhow::anyhow!("the `python` setting names {}, which is not an interpreter; correct it", setting.display())
    })
}

pub fn has_usual_venv(folder: &Path) -> bool {
    USUAL_VENVS.iter().any(|name| is_environment(&folder.join(name)))
}

fn venv_in(folder: &Path) -> Option<PathBuf> {
    let usual = USUAL_VENVS.iter().map(|name| folder.join(name)).find(|path| is_environment(path));
    // One with another name may be there for the docs or a tool, so it has to show that it runs tests.
    usual.or_else(|| entries(folder).filter(|path| is_environment(path) && script_in(path, "pytest").exists()).min())
}

fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file() || folder.join("conda-meta").is_dir()
}

/// Poetry names an environment `NAME-HASH-pyX.Y`, after the project's path. Asking Poetry itself takes a second.
fn poetry(project: &Path) -> Option<PathBuf> {
    if !project.join("pyproject.toml").is_file() {
        return None;
    }
    let home = env::home_dir()?;
    let folder = |name, usual| variable(name).unwrap_or_else(|| home.join(usual));
    let (config, cache) = match System::OWN {
        System::Linux => (folder("XDG_CONFIG_HOME", ".config"), folder("XDG_CACHE_HOME", ".cache").join("pypoetry")),
        System::MacOs => (home.join("Library/Application Support"), home.join("Library/Caches/pypoetry")),
        System::Windows => {
            (folder("APPDATA", "AppData/Roaming"), folder("LOCALAPPDATA", "AppData/Local").join("pypoetry/Cache"))
        }
    };
    let config = variable("POETRY_CONFIG_DIR").unwrap_or_else(|| config.join("pypoetry"));
    let files = [project.join("poetry.toml"), config.join("config.toml")].map(|path| read_toml(&path));
    let setting = |keys: &[&str]| {
        let value = files.iter().flatten().find_map(|file| keys.iter().try_fold(file, |value, key| value.get(key)))?;
        let path = Path::new(value.as_str()?);
        Some(path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest)))
    };
    let cache = variable("POETRY_CACHE_DIR").or_else(|| setting(&["cache-dir"])).unwrap_or(cache);
    let store = variable("POETRY_VIRTUALENVS_PATH").or_else(|| setting(&["virtualenvs", "path"]));
    let store = store.unwrap_or_else(|| "{cache-dir}/virtualenvs".into());
    let store = store.strip_prefix("{cache-dir}").map_or_else(|_| project.join(&store), |rest| cache.join(rest));

    let lower_case = (System::OWN == System::Windows).then(|| PathBuf::from(project.to_string_lossy().to_lowercase()));
    let mark = format!("-{}-py", short_hash(lower_case.as_deref().unwrap_or(project)));
    let in_use = read_toml(&store.join("envs.toml"));
    let ranked = entries(&store).filter_map(|path| {
        let name = path.file_name()?.to_str()?;
        let (base, version) = name.rsplit_once("-py").filter(|_| name.contains(&mark))?;
        let is_chosen = in_use.as_ref().and_then(|envs| envs.get(base)?.get("minor")?.as_str()) == Some(version);
        Some((is_chosen, path.metadata().and_then(|found| found.modified()).ok(), path.clone()))
    });
    ranked.max().map(|(_, _, path)| path)
}

fn pipenv(project: &Path) -> Option<PathBuf> {
    let manifest = Some(project.join("Pipfile")).filter(|path| path.is_file())?;
    let usual = match System::OWN {
        System::Windows => env::home_dir()?.join(".virtualenvs"),
        _ => variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("virtualenvs"),
    };
    let mark = format!("-{}", short_hash(&manifest));
    entries(&variable("WORKON_HOME").unwrap_or(usual))
        .find(|path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(&mark)))
}

/// The first eight characters of the path's SHA-256 in URL-safe Base64.
fn short_hash(path: &Path) -> String {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let hash = digest(&SHA256, path.as_os_str().as_encoded_bytes());
    let bits = hash.as_ref().iter().take(6).fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte));
    (0..8).rev().map(|digit| char::from(DIGITS[(bits >> (6 * digit) & 63) as usize])).collect()
}

/// The interpreter of a script, such as a `pytest` that pipx installed.
fn shebang(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    fs::File::open(script).ok()?.take(512).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let program = Path::new(start.strip_prefix("#!")?.split_whitespace().next()?);
    (program.file_name()?.to_str()?.starts_with("python") && program.is_file()).then(|| program.to_owned())
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn read_toml(path: &Path) -> Option<toml::Value> {
    toml::from_str(&fs::read_to_string(path).ok()?).ok()
}
