//! What the tools work on, and the checks that every path and every change goes through.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use base::display::list;
use base::permission::{Kind, Request, is_secret_file};
use base::{Change, Content, Patch, RelPath, expand_home, follow_links};
use evidence::Evidence;
use oracle::{Access, Protection, Situation};
use parking_lot::{Mutex, MutexGuard};
use schemars::JsonSchema;
use search::Searcher;
use serde::Deserialize;
use testbed::Shadow;

/// A command that changes more has run a formatter or a generator, and its result is no small fix.
const MOST_FILES: usize = 200;

pub struct Context<'a> {
    pub situation: Situation<'a>,
    pub evidence: &'a Evidence,
    pub protection: Protection,
    work: Mutex<Work>,
}

impl<'a> std::ops::Deref for Context<'a> {
    type Target = Situation<'a>;

    fn deref(&self) -> &Situation<'a> {
        &self.situation
    }
}

#[derive(Default)]
pub struct Work {
    /// All that differs from the snapshot, `base` included.
    pub patch: Patch,
    pub searcher: Searcher,
    /// The edits that searches have found.
    pub found: Vec<search::Fix>,
    /// The patches that the judge has refused.
    pub refused: Vec<Patch>,
    /// What `remember` kept in this run.
    pub notes: Vec<String>,
    pub finish: Option<Finish>,
}

/// The model's last word.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Finish {
    pub outcome: Claim,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    Fixed,
    CannotFix,
    TestIsWrong,
}

pub enum Place {
    Inside(RelPath),
    Outside(PathBuf),
}

impl<'a> Context<'a> {
    pub fn new(situation: Situation<'a>, evidence: &'a Evidence, protection: Protection) -> Self {
        let work = Mutex::new(Work { patch: situation.case.base.clone(), ..Work::default() });
        Self { situation, evidence, protection, work }
    }

    pub fn shadow(&self) -> &Shadow {
        self.case.testbed.shadow()
    }

    pub fn work(&self) -> MutexGuard<'_, Work> {
        self.work.lock()
    }

    pub fn patch(&self) -> Patch {
        self.work().patch.clone()
    }

    pub fn clean(&self, text: &str) -> String {
        self.case.testbed.clean(text)
    }

    /// Where a path really leads, once the user has allowed it to be read.
    pub async fn locate(&self, path: &str) -> Result<Place> {
        ensure!(!path.contains('\0'), "a path cannot hold a NUL character");
        let root = self.shadow().root();
        // Models copy a place as the evidence spells it, with its line.
        let is_line = |after: &str| after.chars().all(|c| c.is_ascii_digit() || c == '-');
        let without_line = path.rsplit_once(':').filter(|(file, after)| is_line(after) && root.join(file).is_file());
        let path = without_line.filter(|_| !root.join(path).exists()).map_or(path, |(file, _)| file);
        let real = follow_links(&root.join(expand_home(Path::new(path))));
        let place = RelPath::of(root, &real).map_or(Place::Outside(real), Place::Inside);
        let shown = match &place {
            Place::Inside(file) => {
                ensure!(
                    !file.ancestors().any(|part| part.name() == ".git"),
                    "{file} is part of the repository's own records, which no tool can use"
                );
                file.to_string()
            }
            Place::Outside(real) => {
                self.permissions.permit(&Request::external_directory(real)).await?;
                real.display().to_string()
            }
        };
        let is_withheld = match &place {
            Place::Inside(file) => self.case.testbed.launcher.withholds(file) && file.under(root).is_file(),
            Place::Outside(real) => self.case.testbed.launcher.hidden().iter().any(|store| real.starts_with(store)),
        };
        if is_withheld || is_secret_file(&shown) || is_secret_file(path) {
            self.permissions.permit(&Request::secrets(&shown)).await?;
        }
        Ok(place)
    }

    /// A file that a patch can hold.
    pub async fn writable(&self, path: &str) -> Result<RelPath> {
        let file = match self.locate(path).await? {
            Place::Inside(file) => file,
            Place::Outside(real) => {
                bail!("{} is outside the project, and a fix can change only the project's files", real.display())
            }
        };
        let (root, patch) = (self.shadow().root(), self.patch());
        let holds = |other: &RelPath| self.shadow().read_with(&patch, other).is_some();
        let is_folder =
            file.under(root).is_dir() || patch.paths().any(|other| *other != file && other.is_within(&file));
        ensure!(!is_folder, "{file} is a folder; name a file");
        ensure!(
            !file.ancestors().skip(1).any(|folder| holds(&folder)),
            "{file} would lie inside another file; choose another path"
        );
        ensure!(
            file.as_str().len() < 1024 && file.ancestors().all(|part| part.name().len() < 256),
            "that path is too long"
        );
        ensure!(
            !self.shadow().ignores(&file).await,
            "{file} is ignored by git or is not the project's own, so it can be no part of a fix"
        );
        ensure!(
            holds(&file) || patch.get(&file).is_some() || !file.under(root).exists(),
            "{file} is too large to edit, or is not a regular file"
        );
        Ok(file)
    }

    /// Asks for a command, and for each secret and each outside path that it names.
    pub async fn permit_command(&self, command: &str) -> Result<()> {
        let (launcher, root) = (&self.case.testbed.launcher, self.shadow().root());
        let mut requests = Request::bash(command, root);
        let withheld = Request::files_named_in(command, root).into_iter().filter(|it| launcher.withholds(it));
        for request in withheld.map(|file| Request::secrets(file.as_str())) {
            requests.extend((!requests.contains(&request)).then_some(request));
        }
        for request in requests {
            self.permissions.permit(&request).await?;
            if request.kind == Kind::Secrets {
                launcher.reveal(request.subject.as_ref());
            }
        }
        Ok(())
    }

    /// Takes what a process has changed in the shadow as edits, and says what became of each. `unheld` are the changes
    /// that a patch cannot hold.
    pub async fn take_in(&self, changes: &Patch, unheld: Vec<RelPath>) -> Vec<String> {
        let (mut lines, changed) = (Vec::new(), changes.paths().count());
        if changed > MOST_FILES {
            lines.push(format!("It changed {changed} files, too many for a fix; all were put back."));
        }
        for (file, change) in changes.iter().filter(|_| changed <= MOST_FILES) {
            lines.push(match self.change(file, change.after.clone()).await {
                Ok(size) => format!("{file}: {size}"),
                Err(refusal) => format!("{file} was put back: {refusal:#}"),
            });
        }
        if !unheld.is_empty() {
            lines.push(format!("Put back, as a fix holds only text files: {}", list(unheld, 10)));
        }
        lines
    }

    /// Adds a file's new content to the patch, if the user allows what needs allowing. Says how much it changed.
    pub async fn change(&self, file: &RelPath, after: Option<Content>) -> Result<String> {
        let step = Change { before: self.shadow().read_with(&self.patch(), file), after };
        ensure!(step.before != step.after, "nothing changed: {file} already holds that text");
        let [had_mask, has_mask] = step.texts().map(|text| self.events.secrets.holds_mask(&text));
        ensure!(
            had_mask || !has_mask,
            "that would write the mask of a secret into {file}; leave the masked value out of the change"
        );
        let whole = Change { before: self.shadow().read_with(self.case.base, file), after: step.after.clone() };
        match self.protection.access(file, &whole) {
            Access::Free => {}
            Access::Locked(why) => bail!(why),
            Access::Protected => self.permissions.permit_test_edit(file).await?,
        }
        let mut alone = Patch::default();
        alone.set(file.clone(), step.before, step.after);
        let mut work = self.work();
        work.patch = work.patch.then(&alone);
        let (added, removed) = alone.size();
        Ok(format!("+{added} / -{removed} lines"))
    }
}
