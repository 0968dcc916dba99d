//! The solver that hands the work to an outside agent, over the Agent Client Protocol.
//!
//! Most agents edit without asking, so nothing here rests on their questions or their claims. The agent works in the
//! shadow, and is paused while what it changed goes through the checks of an edit and then to the judge.

mod connection;
mod program;
mod questions;
mod session;
mod steps;

use anyhow::Result;
use async_trait::async_trait;
use base::config::Agent;
use base::permission::Request;
use base::{EventLog, Patch, Phase, RelPath, Task};
use evidence::gather;
use oracle::{Assignment, Judge, Proposal, Ruling, Situation, Solver, Unsolved};
use testbed::{Case, Reservation};

pub use self::program::{INSIDE_A_RUN, Program, offer};
use self::session::Session;
use crate::guards::reason_to_stop;
use crate::prompt;
use crate::tools::{Claim, Context, Finish};

pub struct OutsideAgent(Program);

impl OutsideAgent {
    pub fn new(agent: Agent) -> Result<Self> {
        Program::find(agent).map(Self)
    }

    async fn take_tries(&self, context: &Context<'_>, judge: &mut Judge<'_>) -> Result<Option<Unsolved>> {
        let withheld = withheld_files(context);
        judge.give_way().await;
        let mut reserved = hand_over(context, &withheld).await?;
        let command = self.0.command(&context.case.testbed.launcher, &withheld);
        let command = reserved.runner(context.case.suite).await?.with_environment(command);
        let mut session = Session::start(&self.0.agent, &command, context).await?;
        let mut request = context.clean(&prompt::for_agent(context.evidence, context.task));
        for tries in 1.. {
            let limit = session.work_on(&request).await?;
            session.pause();
            let (before, (after, unheld)) = (context.patch(), context.shadow().capture().await);
            drop(reserved);
            let is_its_work = |file: &RelPath| !withheld.contains(file) && !self.is_own_file(context, file);
            let unheld = unheld.into_iter().filter(is_its_work).collect();
            let notes = context.take_in(&after.since(&before).only(is_its_work), unheld).await;

            let (turn, words) = session.last_words();
            let finish = finish_in(&words);
            if context.patch() == before && finish.is_none() {
                session.check_sign_in()?;
            }
            let mut verdict = String::new();
            if context.patch() != before || (limit.is_none() && finish.is_none()) {
                let patch = context.patch();
                let proposal =
                    Proposal { related: context.evidence.related(&patch), patch, cause: words, ..Proposal::default() };
                match judge.judge(turn, proposal).await? {
                    Ruling::Fixed => break,
                    Ruling::NotFixed(reason) => verdict = reason,
                }
            }
            if judge.targets().is_empty() {
                break;
            } else if let Some(unsolved) = limit.map(Unsolved::from).or_else(|| reason_to_stop(finish, None, tries)) {
                return Ok(Some(unsolved));
            }
            request = context.clean(&prompt::another_try(&notes, &verdict));
            judge.give_way().await;
            reserved = hand_over(context, &withheld).await?;
            session.resume();
        }
        Ok(None)
    }

    /// Agents keep notes and settings in the folder where they work.
    fn is_own_file(&self, context: &Context<'_>, file: &RelPath) -> bool {
        file.as_str().starts_with(&format!(".{}", self.0.agent.name)) && context.shadow().read(file).is_none()
    }
}

#[async_trait]
impl Solver for OutsideAgent {
    fn prepare(&self, task: &Task, events: &EventLog) {
        if task.record.is_some() {
            events.notice("An outside agent's replies cannot be recorded, so no cassette is written.");
        }
    }

    async fn solve(&self, assignment: Assignment<'_>) -> Result<Option<Unsolved>> {
        let situation @ Situation { task, events, case, .. } = assignment.situation;
        let evidence = events.phase(Phase::Evidence, gather(&case, &task.data(), None)).await;
        let Some(mut judge) = assignment.into_judge(evidence.clues(&case)).await? else { return Ok(None) };
        let targets = judge.targets();
        let situation = Situation { case: Case { failing: &targets, ..case }, ..situation };
        self.take_tries(&Context::new(situation, &evidence, judge.protection().clone()), &mut judge).await
    }
}

/// The files that a model must ask for. An agent would not ask, so only a rule lets it see one.
fn withheld_files(context: &Context<'_>) -> Vec<RelPath> {
    let mut files = context.case.testbed.launcher.withheld_files();
    files.retain(|file| !context.permissions.allows(&Request::secrets(file.as_str())));
    files
}

/// Reserves the shadow for the agent, with its changes so far and without the files that it may not see.
async fn hand_over<'a>(context: &'a Context<'_>, withheld: &[RelPath]) -> Result<Reservation<'a>> {
    let patch: Patch = context.patch();
    let mut reserved = context.case.testbed.reserve(&patch).await?;
    // A runner builds its environment when it starts, and that must not count as the agent's doing.
    reserved.runner(context.case.suite).await?;
    context.shadow().expect_command()?;
    context.shadow().take_out(withheld)?;
    Ok(reserved)
}

/// An agent has no `finish` tool, so it is asked to start its answer with the outcome.
fn finish_in(words: &str) -> Option<Finish> {
    let found = regex::regex!(r"(?i)^[\s*`#]*(test_is_wrong|cannot_fix)[\s*`:.]*").captures(words)?;
    let outcome = if found[1].eq_ignore_ascii_case("cannot_fix") { Claim::CannotFix } else { Claim::TestIsWrong };
    Some(Finish { outcome, summary: words[found[0].len()..].to_owned() })
}
