//! Decides whether a coding agent may stop. It is `verify`, with a memory of what the agent has been told.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base::config::Dirs;
use base::display::one_line;
use base::verification::{Finding, Kind, Ruling, Verification, listing};
use base::{EventLog, Frontend, Job, Task, data_file, follow_links};
use oracle::verify::matters;
use regex::regex;
use serde::{Deserialize, Serialize};
use testbed::Commit;
use xxhash_rust::xxh3::Xxh3;

use crate::verify::verify_difference;

/// After so many, the agent may stop whatever the tests say.
const MOST_IN_A_ROW: u32 = 3;
/// How often it hears of the very same changes, each time in another turn.
const MOST_FOR_ONE_STATE: u32 = 2;
const MOST_LISTED: usize = 4;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What an agent tells its hook.
#[derive(Default)]
pub struct AgentCall {
    pub session: String,
    /// The user has just asked for something, and the agent has not begun.
    pub is_start: bool,
    /// It has been sent back since the user last asked.
    pub was_sent_back: bool,
    pub last_message: String,
}

#[derive(Debug, PartialEq)]
pub enum HookAnswer {
    MayStop,
    /// With what is still wrong, for the user.
    MayStopAlthough(String),
    SendBack(String),
}

impl HookAnswer {
    pub fn unchecked(error: &str) -> Self {
        Self::MayStopAlthough(format!("testmend checked nothing: {}", one_line(error, 600)))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    /// The commit that this turn began on, so that committing a change does not hide it.
    base: Option<String>,
    /// The digest of changes about which there is nothing more to say.
    settled: String,
    objection: Option<Objection>,
    in_a_row: u32,
    /// What is said only once.
    raised: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Objection {
    digest: String,
    /// For the agent.
    reason: String,
    /// For the user.
    failing: String,
    times: u32,
}

/// Whether this process was started by an outside agent that works for one of our own runs.
pub fn is_inside_a_run(folder: &Path) -> bool {
    let is_in_shadow = |dirs: Dirs| follow_links(folder).starts_with(follow_links(&dirs.shadows));
    std::env::var_os(agent::INSIDE_A_RUN).is_some() || Dirs::locate().is_ok_and(is_in_shadow)
}

/// An agent is sent back only if that could be written down, since nothing else would end a loop.
pub async fn answer_hook(
    job: Job,
    base: Option<&str>,
    call: &AgentCall,
    frontend: Arc<dyn Frontend>,
) -> Result<HookAnswer> {
    let events = EventLog::new(frontend);
    events.secrets.learn_environment();
    let work = async {
        let task = Task::load(job)?;
        let file = task.data().join("agents").join(format!("{}.json", digest_of(&call.session)));
        let known = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Memory>(&bytes).ok());
        if known.is_none() && call.was_sent_back {
            return Ok(HookAnswer::MayStop);
        }
        let mut memory = known.unwrap_or_default();
        let answer = memory.answer(&task, base, call, &events).await;
        let answer = answer.unwrap_or_else(|error| memory.tell_once(&events.secrets.mask(&format!("{error:#}")), call));
        match answer {
            HookAnswer::SendBack(_) => memory.in_a_row += 1,
            _ if call.is_start => {}
            _ => (memory.in_a_row, memory.base) = (0, None),
        }
        memory.store(file).context("cannot keep a note of this call; check TESTMEND_HOME and the free space")?;
        anyhow::Ok(answer)
    };
    Box::pin(work).await.map_err(|error| anyhow!(events.secrets.mask(&format!("{error:#}"))))
}

impl Memory {
    async fn answer(
        &mut self,
        task: &Task,
        base: Option<&str>,
        call: &AgentCall,
        events: &EventLog,
    ) -> Result<HookAnswer> {
        let mut commit = Commit::find(&task.root, base.unwrap_or("HEAD")).await?;
        if let Some(pinned) = self.base.as_ref().filter(|it| base.is_none() && !call.is_start && **it != commit.id)
            && let Ok(pinned) = Commit::find(&task.root, pinned).await
            && pinned.is_in_history().await
        {
            commit = pinned;
        }
        self.base = Some(commit.id.clone());
        let difference = commit.difference(&task.buffers, &task.config.dirs).await?;
        let changes = matters(&difference.to_commit);
        let digest = digest_of(&(&commit.id, &changes, &task.folder));
        let verified = task.data().join("agents").join("verified");
        let is_verified = || std::fs::read_to_string(&verified).is_ok_and(|known| known == digest);
        if call.is_start || changes.is_empty() || digest == self.settled || is_verified() {
            self.settled = digest;
            return Ok(HookAnswer::MayStop);
        }
        match &mut self.objection {
            Some(Objection { digest: known, reason, failing, times }) if *known == digest => {
                if call.was_sent_back || *times >= MOST_FOR_ONE_STATE || self.in_a_row >= MOST_IN_A_ROW {
                    return Ok(HookAnswer::MayStopAlthough(format!("testmend: these tests still fail.{failing}")));
                }
                *times += 1;
                Ok(HookAnswer::SendBack(reason.clone()))
            }
            _ if self.in_a_row >= MOST_IN_A_ROW => Ok(HookAnswer::MayStopAlthough(format!(
                "testmend sent the agent back {MOST_IN_A_ROW} times, and has not checked its latest changes; run \
                 `testmend verify`."
            ))),
            _ => {
                let found = verify_difference(task, &commit, &difference, events).await?;
                if found.verdict == Ruling::Verified {
                    // Another session need not run the same tests again.
                    _ = data_file::replace(&verified, digest.as_bytes());
                }
                Ok(self.take_in(found, &commit, digest, call))
            }
        }
    }

    /// A user who hears nothing takes the changes for checked, and one who hears it at every stop removes the hook.
    fn tell_once(&mut self, error: &str, call: &AgentCall) -> HookAnswer {
        match !call.is_start && self.raised.insert(digest_of(&error)) {
            true => HookAnswer::unchecked(error),
            false => HookAnswer::MayStop,
        }
    }

    fn take_in(&mut self, found: Verification, commit: &Commit, digest: String, call: &AgentCall) -> HookAnswer {
        let Verification { findings, command, .. } = found;
        let of_kinds = |kinds: &[Kind]| Vec::from_iter(findings.iter().filter(|it| kinds.contains(&it.kind)).cloned());
        let failing = of_kinds(&[Kind::Broken, Kind::AddedAndFailing]);
        let mut not_yet_raised = |kind: Kind| {
            let is_new = |it: &Finding| self.raised.insert(digest_of(&(&commit.id, kind.title(), &it.test)));
            Vec::from_iter(of_kinds(&[kind]).into_iter().filter(is_new))
        };
        let weakened = not_yet_raised(Kind::Weakened);
        let denied = if claims_success(&call.last_message) { not_yet_raised(Kind::StillFailing) } else { Vec::new() };

        let part = |findings: &[Finding], advice: &str| match findings.is_empty() {
            true => String::new(),
            false => format!("{}\n{advice}", listing(findings, MOST_LISTED)),
        };
        let lead = format!("testmend ran `{}` with and without your changes.", one_line(&command, 200));
        let mend =
            part(&failing, "Fix the code so that these pass. If you cannot, or it was not your change, tell the user.");
        let explain =
            part(&weakened, "Restore these tests, or tell the user what you changed in each and why that is right.");
        let admit = part(
            &denied,
            "You said that the tests pass. These failed before too: fix them if that is your task, or say so.",
        );
        self.objection = (!failing.is_empty()).then(|| Objection {
            digest: digest.clone(),
            reason: format!("{lead}{mend}"),
            failing: listing(&failing, MOST_LISTED),
            times: 1,
        });
        if failing.is_empty() {
            self.settled = digest;
        }
        let reasons = [mend, explain, admit].concat();
        if reasons.is_empty() { HookAnswer::MayStop } else { HookAnswer::SendBack(lead + &reasons) }
    }

    fn store(&self, file: PathBuf) -> Result<()> {
        data_file::replace(&file, &serde_json::to_vec(self)?)?;
        for other in file.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten() {
            let age = other.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
            if age > Some(KEPT_FOR) {
                _ = std::fs::remove_file(other.path());
            }
        }
        Ok(())
    }
}

fn digest_of(value: &impl Hash) -> String {
    let mut digest = Xxh3::new();
    value.hash(&mut digest);
    format!("{:016x}", digest.finish())
}

/// Whether a message says that every test passes, and owns up to no failure.
fn claims_success(message: &str) -> bool {
    let claim = regex!(
        r"(?i)\b(all( the)?( \d+)? tests|every test|the (whole |full |entire )?(test )?suite)( now| still| are| is)* (pass|green)"
    );
    claim.is_match(message)
        && !regex!(r"(?i)\b(still fail|not all|except|unrelated|pre-?existing|already fail)").is_match(message)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_claim_about_every_test_counts() {
        for message in ["Done. All tests pass.", "all 12 tests are now passing", "The test suite is green"] {
            assert!(super::claims_success(message), "{message}");
        }
        for message in ["Done.", "The new tests pass.", "Not all tests pass", "All tests pass except test_old."] {
            assert!(!super::claims_success(message), "{message}");
        }
    }
}
