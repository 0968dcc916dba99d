//! Reads what a test run in the user's own terminal leaves behind: pytest's cache and JUnit reports. Runs nothing.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base::config::Settings;
use base::{Failure, RelPath, TestId, Verdict};
use system::files::Stamp;

use crate::runners::junit;
use crate::suite::Suite;
use crate::workspace::read_disk;

const PYTEST_CACHE: &str = ".pytest_cache/v/cache";

/// Where runners and people put JUnit reports, from a folder of the project.
const REPORT_FOLDERS: [&str; 10] = [
    ".",
    "reports",
    "junit",
    "test-reports",
    "test-results",
    "build",
    "build/test-results/test",
    "target/surefire-reports",
    "target/nextest/default",
    "target/nextest/ci",
];

/// What one run showed.
pub struct Finding {
    pub at: SystemTime,
    pub results: BTreeMap<TestId, Verdict>,
    /// Tests that the runner does not count as failing, without saying that they passed.
    pub cleared: BTreeSet<TestId>,
    /// Tests that the runner still lists as failing, without saying whether they ran this time.
    pub still_listed: BTreeSet<TestId>,
    /// The run has just ended, so each test that it names exists. A file that was left may be of any age.
    pub is_fresh: bool,
}

impl Finding {
    pub fn at(at: SystemTime) -> Self {
        Self { at, results: BTreeMap::new(), cleared: BTreeSet::new(), still_listed: BTreeSet::new(), is_fresh: false }
    }
}

pub struct UserReports {
    root: PathBuf,
    read: HashMap<PathBuf, Stamp>,
    /// What each pytest cache listed when it was last read.
    listed: HashMap<RelPath, BTreeSet<TestId>>,
}

impl UserReports {
    pub fn new(root: PathBuf) -> Self {
        Self { root, read: HashMap::new(), listed: HashMap::new() }
    }

    /// What has been left in these folders since the last call, oldest first. What cannot be read is passed over.
    pub fn news(&mut self, folders: &BTreeSet<RelPath>) -> Vec<Finding> {
        let mut findings: Vec<Finding> = folders.iter().filter_map(|folder| self.pytest_cache(folder)).collect();
        let root = self.root.clone();
        let files = LazyCell::new(|| project_files(&root));
        let tests = LazyCell::new(|| tests_by_title(&root, &files));
        for path in folders.iter().flat_map(|folder| xml_files(&folder.under(&root))) {
            let Some(at) = self.changed(&path) else { continue };
            let Some(Ok(cases)) = read_text(&path).map(|xml| junit::parse(&xml)) else { continue };
            let placed = |(id, verdict)| Some((place(id, || &tests)?, verdict));
            let results = junit::results(cases, &root, &files).into_iter().filter_map(placed).collect();
            findings.push(Finding { results, ..Finding::at(at) });
        }
        findings.sort_by_key(|finding| finding.at);
        findings
    }

    /// When the file was written, if that is news.
    fn changed(&mut self, path: &Path) -> Option<SystemTime> {
        let stamp = Stamp::of_file(path)?;
        path.metadata().ok()?.modified().ok().filter(|_| self.read.insert(path.to_owned(), stamp) != Some(stamp))
    }

    /// pytest keeps an entry in `lastfailed` until that test passes, so only a new entry says that a test has just
    /// failed. It writes that file only when the list changes, and `nodeids` after every run.
    fn pytest_cache(&mut self, home: &RelPath) -> Option<Finding> {
        let [failed, known] =
            ["lastfailed", "nodeids"].map(|name| home.under(&self.root).join(PYTEST_CACHE).join(name));
        let at = self.changed(&failed).max(self.changed(&known))?;
        let id = |spelling: &String| {
            let (file, name) = spelling.split_once("::").unwrap_or((spelling, ""));
            Some(TestId::new(home.join(file)?, name))
        };
        let failing: BTreeSet<TestId> = match read_text(&failed) {
            Some(json) => serde_json::from_str::<BTreeMap<String, bool>>(&json).ok()?.keys().filter_map(id).collect(),
            None => BTreeSet::new(),
        };
        let known: Vec<String> =
            read_text(&known).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let before = self.listed.insert(home.clone(), failing.clone()).unwrap_or_default();
        let results = failing.difference(&before).map(|id| (id.clone(), Verdict::Failed(Failure::default()))).collect();
        let still_listed = &failing & &before;
        let with_files = known.iter().filter_map(id).flat_map(|id| [TestId::all_in(id.file.clone()), id]);
        let cleared = with_files.chain(before).filter(|id| !failing.contains(id)).collect();
        Some(Finding { at, results, cleared, still_listed, is_fresh: false })
    }
}

fn read_text(path: &Path) -> Option<String> {
    read_disk(path)?.text()
}

fn xml_files(folder: &Path) -> Vec<PathBuf> {
    let entries = REPORT_FOLDERS.iter().filter_map(|reports| folder.join(reports).read_dir().ok()).flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|kind| kind == "xml")).collect()
}

pub fn project_files(root: &Path) -> Vec<RelPath> {
    let is_ours = |entry: &ignore::DirEntry| entry.file_name() != "node_modules";
    let entries = ignore::WalkBuilder::new(root).require_git(false).filter_entry(is_ours).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.filter_map(|entry| RelPath::of(root, entry.path())).collect()
}

/// Tests by the name that a report without file names gives them.
type Titles = HashMap<String, Vec<TestId>>;

fn tests_by_title(root: &Path, files: &[RelPath]) -> Titles {
    let (mut titles, settings) = (Titles::new(), Settings::default());
    for file in files.iter().filter(|file| Suite::may_hold_tests(file)) {
        let Some((suite, text)) = Suite::of(root, file, &settings).zip(read_text(&file.under(root))) else { continue };
        for test in suite.discover(file, &text) {
            titles.entry(test.name.replace(" > ", " ")).or_default().push(TestId::new(file.clone(), test.name));
        }
    }
    titles
}

/// The reporters for Jest and Go name no file, so their tests are looked up by name. A name that two tests share is
/// left out, because a mark on the wrong test is worse than none.
fn place<'a>(id: TestId, titles: impl FnOnce() -> &'a Titles) -> Option<TestId> {
    if !id.file.is_root() {
        return Some(id);
    }
    let (titles, title) = (titles(), id.name.split_once("::").map_or(id.name.as_str(), |(_, title)| title).trim());
    let test = if titles.contains_key(title) { title } else { title.split('/').next()? };
    let [found] = titles.get(test)?.as_slice() else { return None };
    Some(TestId::new(found.file.clone(), format!("{}{}", found.name, &title[test.len()..])))
}
