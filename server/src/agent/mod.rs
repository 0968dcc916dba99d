//! The loop: reproduce the failure, then think, act, observe and evaluate until the oracle or a guard ends it.
//!
//! It knows no model, no language and no front end. Cancelling drops its future, which ends every process it started.

mod act;
mod evaluate;
mod event;
mod first_run;
mod gate;
mod guards;
mod journal;
mod ledger;
mod prompt;
mod recheck;
mod report;
mod reproduce;
mod secrets;
mod task;
mod tools;
mod transcript;
mod turns;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub use self::event::{Event, Phase};
use self::gate::Gate;
use self::journal::Journal;
use self::ledger::{Ledger, Stop};
pub use self::recheck::{currency, prove_again, run_tests};
pub use self::report::{CallRecord, Ending, Report, Tests, Totals, Turn};
use self::reproduce::{Group, Reproduced};
pub use self::task::{Fix, Frontend, Outcome, Task};
pub use self::transcript::first_step;
use crate::evidence;
use crate::model::{Model, Usage};
pub use crate::oracle::Goal;
use crate::oracle::Runs;
use crate::permission::{Decision, Kind, Policy, Request, credential_stores};
use crate::process::sandbox_available;
use crate::runner::{Lab, Reach, Stage, Target};
use crate::workspace::blocking;

/// What every group of one run shares.
struct Run<'a> {
    task: &'a Task,
    model: &'a dyn Model,
    journal: &'a Journal,
    lab: Arc<Lab>,
    /// Every test is run through this.
    runs: Arc<Runs>,
    gate: Gate<'a>,
}

impl Run<'_> {
    fn is_search(&self) -> bool {
        self.model.only_searches() && self.task.goal == Goal::FixCode
    }
}

/// Always ends with an `AgentEnd` event, and never changes the user's files.
pub async fn run(task: &Task, model: &dyn Model, frontend: Arc<dyn Frontend>, cancel: &CancellationToken) -> Outcome {
    let journal = Journal::new(frontend);
    journal.secrets.learn_value(model.key().unwrap_or_default());
    let mut ledger = Ledger::default();
    let work = async {
        journal.secrets.learn_environment();
        journal.emit(Event::AgentStart {
            model: task.config.settings.model.clone(),
            targets: task.targets.iter().map(Target::to_string).collect(),
            hint: task.hint.clone(),
            goal: task.goal,
        });
        // These futures are too large to be moved about on a thread's stack.
        Box::pin(fix_all(task, model, &journal, &mut ledger)).await
    };
    match cancel.run_until_cancelled(guards::within_time(&task.config.settings, &journal, work)).await {
        Some(Ok(Ok(()))) => {}
        Some(Ok(Err(error))) => ledger.stop(Stop::error(&error)),
        Some(Err(spent)) => ledger.stop(spent),
        None => ledger.cancel(),
    }
    let outcome = ledger.close(task, &journal);
    journal.emit(Event::AgentEnd { report: outcome.report.clone() });
    outcome
}

async fn fix_all(task: &Task, model: &dyn Model, journal: &Journal, ledger: &mut Ledger) -> Result<()> {
    if task.config.settings.cost_budget.is_some() && model.cost(&Usage::default()).is_none() {
        journal.notice(
            "This model's price is unknown, so `cost_budget` cannot stop the run; set its price, or `token_budget`.",
        );
    }
    let gate = Gate::open(task, journal)?;
    let snapshot = async {
        ledger.state = recheck::project_state(task).await?;
        open_lab(task, journal).await
    };
    let lab = journal.phase(Phase::Snapshot, snapshot).await?;
    let run = Run { task, model, journal, runs: Arc::new(Runs::new(lab.clone())), lab, gate };
    let result = fix_groups(&run, ledger).await;
    if result.is_err() || ledger.has_stopped() {
        run.lab.shadow().check().inspect_err(|_| ledger.forget_stop())?;
    }
    result
}

async fn fix_groups(run: &Run<'_>, ledger: &mut Ledger) -> Result<()> {
    let groups = match run.journal.phase(Phase::Reproduce, reproduce::targets(run, ledger)).await? {
        Reproduced::Failing(groups) => groups,
        Reproduced::Nothing(stop) => {
            ledger.stop(stop);
            return Ok(());
        }
    };
    ledger.expect(groups.iter().flat_map(Group::tests));
    let mut waiting = VecDeque::from(groups);
    while let Some(group) = waiting.pop_front() {
        if let Some(group) = reproduce::again(run, group, ledger).await? {
            waiting.extend(Box::pin(turns::fix(run, group, ledger)).await?);
        }
        if ledger.is_spent() {
            break;
        }
    }
    Ok(())
}

async fn open_lab(task: &Task, journal: &Journal) -> Result<Arc<Lab>> {
    let (root, buffers, config) = (task.root.clone(), task.buffers.clone(), task.config.clone());
    let told = config.dirs.data.join("told-no-sandbox");
    if config.settings.sandbox && !sandbox_available() && !told.exists() {
        journal.notice("This system offers no sandbox, so tests and commands can write wherever you can.");
        _ = std::fs::create_dir_all(&config.dirs.data).and_then(|()| std::fs::write(told, ""));
    }
    let (secrets, stores) =
        (journal.secrets.clone(), Vec::from_iter(std::env::home_dir().as_deref().map(credential_stores)).concat());
    let to_hide = stores.clone();
    let stage = blocking(move || {
        let policy = Policy::open(&config.settings.allow, &config.settings.deny, &config.dirs.project_data(&root))?;
        let mut stage = Stage::open(&root, &buffers, &config.dirs, config.settings)?;
        stage.secrets = secrets;
        grant(&stage, &policy, &to_hide);
        evidence::delete_unmasked_caches(&config.dirs.data);
        anyhow::Ok(stage)
    });
    let stage = stage.await??;
    stage.shadow.ask_what_is_tracked().await;
    let learn = move || {
        secrets::learn(&stage, &stores);
        stage
    };
    Ok(Arc::new(Lab::new(blocking(learn).await?)))
}

/// Gives tests and wrong code what the rules allow without a question.
fn grant(stage: &Stage, policy: &Policy, stores: &[PathBuf]) {
    let allows = |request: Request| policy.decide(&request) == Decision::Allow;
    policy.writable_paths().iter().for_each(|path| stage.allow(path));
    stores.iter().filter(|it| !allows(Request::secrets(&it.to_string_lossy()))).for_each(|store| stage.hide(store));
    let (kind, reach) = match stage.reach_of_wrong_code() {
        Some(_) => (Kind::Network, Reach::Private),
        None => (Kind::Unconfined, Reach::Usual),
    };
    if allows(Request::for_search(kind, "")) {
        stage.let_wrong_code_reach(reach);
    }
}
