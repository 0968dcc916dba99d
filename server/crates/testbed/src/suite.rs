//! Finds the tests that a user named, and the framework that runs each.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use base::config::Settings;
use base::display::{list, nearest};
use base::permission::is_masked;
use base::{RelPath, Target, TestId, follow_links};
use languages::{Language, syntax};

use crate::framework::{Discovered, Framework, Printed, Role};
use crate::runners::FRAMEWORKS;
use crate::workspace::Shadow;

/// A project in one of these has its own dependencies, and is tested only when it is asked for.
const SAMPLE_FOLDERS: [&str; 7] = ["examples", "example", "samples", "fixtures", "testdata", "vendor", "third_party"];

/// A framework and the folder where it starts.
#[derive(Clone)]
pub struct Suite {
    pub framework: &'static dyn Framework,
    pub home: RelPath,
}

impl Suite {
    /// The suite that tests a file, be it a test or a source file. Runs nothing.
    pub fn of(root: &Path, file: &RelPath, settings: &Settings) -> Option<Self> {
        let claim =
            |framework: &'static dyn Framework| Some(Self { framework, home: framework.home(root, file, settings)? });
        let chosen = FRAMEWORKS.iter().find(|framework| Some(framework.name()) == settings.runner.as_deref());
        chosen.into_iter().chain(FRAMEWORKS).find_map(|framework| claim(*framework))
    }

    /// The suite of a framework at the project's root.
    pub fn named(name: &str) -> Option<Self> {
        let framework = *FRAMEWORKS.iter().find(|framework| framework.name() == name)?;
        Some(Self { framework, home: RelPath::default() })
    }

    /// Whether this is an example or a vendored project somewhere below `folder`.
    pub fn is_sample_in(&self, folder: &RelPath) -> bool {
        self.home.below(folder).unwrap_or_default().split('/').any(|name| SAMPLE_FOLDERS.contains(&name))
    }

    pub fn is_inside(&self, outer: &Self) -> bool {
        self.framework.family() == outer.framework.family()
            && self.home != outer.home
            && self.home.is_within(&outer.home)
    }

    /// Whether any framework could find tests in a file of this name.
    pub fn may_hold_tests(file: &RelPath) -> bool {
        FRAMEWORKS.iter().any(|framework| framework.may_hold_tests(file))
    }

    /// What a file is to each framework. A fix may touch a part of the project that another framework tests.
    pub fn roles(file: &RelPath, text: &str) -> impl Iterator<Item = Role> {
        FRAMEWORKS.iter().map(move |framework| framework.role(file, text))
    }

    pub fn discover(&self, file: &RelPath, source: &str) -> Vec<Discovered> {
        syntax::parse(file.as_str(), source)
            .map(|tree| self.framework.discover(file, source, &tree))
            .unwrap_or_default()
    }

    /// Every suite with a test in `folder`, each with one of its test files.
    pub fn all_in(root: &Path, folder: &RelPath, files: &[RelPath], settings: &Settings) -> Vec<Self> {
        let mut asked = HashSet::new();
        let mut suites: Vec<Self> =
            Self::of(root, folder, settings).filter(|_| settings.test_command.is_some()).into_iter().collect();
        for file in files.iter().filter(|file| file.is_within(folder) && Self::may_hold_tests(file)) {
            if asked.insert((file.parent(), Language::of(file.as_str())))
                && let Some(suite) = Self::of(root, file, settings).filter(|suite| !suites.contains(suite))
            {
                suites.push(suite);
            }
        }
        let is_sample = |suite: &Self| suite.is_sample_in(folder);
        if !suites.iter().all(is_sample) {
            suites.retain(|suite| !is_sample(suite));
        }
        if suites.is_empty() {
            suites.extend(folder.ancestors().find_map(|home| {
                let framework = *FRAMEWORKS.iter().find(|framework| framework.is_configured_in(&home.under(root)))?;
                Some(Self { framework, home })
            }));
        }
        suites
    }
}

impl PartialEq for Suite {
    fn eq(&self, other: &Self) -> bool {
        self.framework.family() == other.framework.family() && self.home == other.home
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in {}", self.framework.name(), self.home)
    }
}

/// The targets, typed in `folder`, by the suite that runs them. No target means every test there. An id that is the
/// suite's home folder stands for the whole suite.
pub fn resolve(
    shadow: &Shadow,
    folder: &RelPath,
    targets: &[Target],
    settings: &Settings,
) -> Result<Vec<(Suite, Vec<TestId>)>> {
    let names = || FRAMEWORKS.iter().map(|framework| framework.name());
    if let Some(runner) = &settings.runner {
        ensure!(
            names().any(|name| name == runner),
            "there is no runner `{runner}`; set `runner` to one of {}",
            list(names(), 20)
        );
    }
    let root = shadow.root();
    let everything = [Target::Test(TestId::all_in(folder.clone()))];
    let mut found: Vec<(Suite, Vec<TestId>)> = Vec::new();
    for target in if targets.is_empty() { &everything } else { targets } {
        let ids = match target {
            Target::Test(id) => vec![id.clone()],
            Target::Spelled(spelling) => read_spelling(shadow, folder, &without_runner_marks(spelling), settings)?,
        };
        for id in ids {
            // A case whose id held a secret is known only with the mask, so its whole function is run.
            let id = if is_masked(&id.name) { id.parent() } else { id };
            let path = id.file.under(shadow.tree());
            ensure!(path.exists(), "there is no test {id}: {} does not exist; check the path", id.file);
            let mut suites = match path.is_dir() {
                true => Suite::all_in(root, &id.file, shadow.files(), settings),
                false => Suite::of(root, &id.file, settings).into_iter().collect(),
            };
            // A project below a suite's home, such as an example, is not what "every test" means.
            if path.is_dir() && suites.iter().any(|suite| id.file.is_within(&suite.home) && !suite.home.is_root()) {
                suites.retain(|suite| id.file.is_within(&suite.home));
            }
            ensure!(
                !suites.is_empty(),
                "no test runner was found for {}; name a test file, or set `test_command` in testmend.toml (built in: {})",
                id.file,
                list(names(), 20)
            );
            for suite in suites {
                let id = if id.is_scope() && suite.home.is_within(&id.file) {
                    TestId::all_in(suite.home.clone())
                } else {
                    id.clone()
                };
                match found.iter_mut().find(|(known, _)| *known == suite) {
                    Some((_, ids)) => ids.push(id),
                    None => found.push((suite, vec![id])),
                }
            }
        }
    }
    Ok(found)
}

/// A target that was copied from a runner's output, as `FILE::NAME` or a bare name.
pub fn without_runner_marks(spelling: &str) -> String {
    let mut lines = FRAMEWORKS.iter().flat_map(|framework| framework.printed(spelling));
    if let Some(Printed { place, name, .. }) = lines.find(|it| it.failure.is_some() && !it.name.is_empty()) {
        return if place.is_empty() { name } else { format!("{place}::{name}") };
    }
    let spelling = if spelling.contains("::") { spelling.to_owned() } else { spelling.replace(" › ", " > ") };
    let is_test_file =
        |path: &str| !path.contains("::") && RelPath::new(path).is_some_and(|it| Suite::may_hold_tests(&it));
    match spelling.split_once(" > ") {
        Some((file, name)) if is_test_file(file) => format!("{file}::{name}"),
        _ => spelling,
    }
}

fn read_spelling(shadow: &Shadow, folder: &RelPath, spelling: &str, settings: &Settings) -> Result<Vec<TestId>> {
    let root = shadow.root();
    let locate = |path: &str| {
        let in_project = |start: &Path| RelPath::of(root, follow_links(&start.join(path)));
        [folder.under(root), root.to_owned()]
            .iter()
            .filter_map(|start| in_project(start))
            .find(|file| file.under(shadow.tree()).exists())
    };
    let (path, name) = spelling.split_once("::").unwrap_or((spelling, ""));
    if let Some(file) = locate(path).filter(|file| name.is_empty() || file.under(shadow.tree()).is_file()) {
        let name = Suite::of(root, &file, settings).map_or(name.to_owned(), |suite| suite.framework.respell(name));
        return Ok(vec![TestId::new(file, name)]);
    }
    if let Some(id) = FRAMEWORKS.iter().find_map(|framework| framework.spelled(root, folder, spelling)) {
        return Ok(vec![id]);
    }
    if settings.test_command.is_some() && !spelling.contains("::") {
        return Ok(vec![TestId::new(RelPath::default(), spelling)]);
    }

    let files: Vec<RelPath> = shadow.files().iter().filter(|file| Suite::may_hold_tests(file)).cloned().collect();
    let mut known = BTreeMap::new();
    let mut matches = Vec::new();
    for file in files.iter().filter(|file| file.is_within(folder)) {
        let (Some(suite), Some(text)) = (Suite::of(root, file, settings), shadow.text(file)) else { continue };
        for test in suite.discover(file, &text) {
            let (whole, asked) = (TestId::new(file.clone(), &test.name), TestId::new(file.clone(), spelling));
            if whole.covers(&asked) {
                matches.push(asked);
            } else if ["::", " > "].iter().any(|mark| test.name.ends_with(&format!("{mark}{spelling}"))) {
                matches.push(whole.clone());
            }
            known.insert(test.name, whole);
        }
    }
    if matches.is_empty() {
        let near_file = nearest(path, files.iter().map(RelPath::as_str)).map(str::to_owned);
        let near_test = nearest(spelling, known.keys().map(String::as_str)).map(|name| known[name].to_string());
        let near = if path.contains(['/', '.']) { near_file } else { near_test };
        let advice = near.map_or("give a test's id, a file or a folder of this project".to_owned(), |near| {
            format!("did you mean {near}?")
        });
        bail!("there is no test, file or folder `{spelling}`; {advice}");
    }
    Ok(matches)
}
