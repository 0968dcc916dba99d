//! The turns that one group of failing tests takes: think, act, observe, evaluate.

use std::sync::Mutex;

use anyhow::Result;

use super::act::Actor;
use super::evaluate::{Evaluation, Evaluator};
use super::guards::{Repeats, limit_reached};
use super::ledger::{Ledger, Stop};
use super::prompt::{self, Opening};
use super::reproduce::{self, Group};
use super::tools::finish::Answer;
use super::tools::{Context, Toolbox, Work};
use super::transcript::{Transcript, opening_budget};
use super::{Ending, Event, Goal, Phase, Run};
use crate::display::{clip, one_line};
use crate::evidence::{self, Case, Evidence};
use crate::model::{Message, Reply};
use crate::oracle::{Before, Oracle, Rules};
use crate::repair;
use crate::runner::Suite;
use crate::workspace::{Patch, RelPath, Shadow};

/// A model that claims success this often, with the tests still red, has nothing more to try.
const MOST_CLAIMS: u32 = 3;

/// Ends with an entry or a stop in the ledger, or else returns parts of the group to try one by one. An error ends the
/// whole run.
pub async fn fix(run: &Run<'_>, mut group: Group, ledger: &mut Ledger) -> Result<Vec<Group>> {
    let head_start = group.head_start.take();
    let (task, lab, journal, base) = (run.task, &*run.lab, run.journal, ledger.patch());
    let case = Case { lab, suite: &group.suite, base: &base, failing: &group.failing, report: &group.report };
    let gathering = async {
        let (forks, survey) = if run.is_search() { repair::scout(&case, head_start).await } else { None }.unzip();
        (evidence::gather(&case, &task.config.dirs.project_data(&task.root), survey).await, forks)
    };
    let (evidence, forks) = journal.phase(Phase::Evidence, gathering).await;
    let flaky = reproduce::passing_unchanged(run, &mut group, &base, evidence.survey.as_ref()).await?;
    if !flaky.is_empty() {
        ledger.stop(reproduce::flaky(&flaky));
        group.failing.retain(|id| !flaky.contains(id));
        if group.failing.is_empty() {
            return Ok(Vec::new());
        }
    }

    let rules = Rules {
        goal: task.goal,
        base: base.clone(),
        targets: group.tests(),
        held: ledger.fixed_by_suite(),
        before: Some(before(&group, &evidence, lab.shadow(), &base)),
        rejected: task.rejected.clone(),
    };
    let oracle = Oracle::new(run.runs.clone(), group.suite.clone(), rules, evidence.survey.as_ref()).await?;
    let context = Context {
        task,
        lab,
        suite: &group.suite,
        targets: &group.failing,
        base: &base,
        report: &group.report,
        evidence: &evidence,
        journal,
        gate: &run.gate,
        protection: oracle.protection().clone(),
        work: Mutex::new(Work { patch: base.clone(), forks, ..Work::default() }),
    };
    let toolbox = Toolbox::new(lab.runner(&group.suite).await?.can_inspect());
    let transcript = open_transcript(run, &context, &toolbox).await;
    let actor = Actor { context: &context, toolbox, repeats: Repeats::starting_at(&base), stuck_on: None };
    let evaluator = Evaluator::new(&context, oracle, group.failures());
    let Some(stop) = Box::pin(take_turns(run, transcript, actor, evaluator, ledger)).await? else {
        return Ok(Vec::new());
    };
    // A test that the search cannot mend must not hold up one that it can.
    let found_nothing =
        stop.ending == Ending::GaveUp && context.work().last_search.is_some() && context.work().found.is_empty();
    let parts = if run.is_search() && found_nothing { group.parts() } else { Vec::new() };
    if parts.is_empty() {
        ledger.stop(stop);
    }
    Ok(parts)
}

fn before(group: &Group, evidence: &Evidence, shadow: &Shadow, base: &Patch) -> Before {
    let mut code: Vec<(RelPath, Vec<u32>)> = Vec::new();
    for suspect in evidence.suspects() {
        let ran = suspect.ran.iter().map(|(line, _)| *line);
        let lines: Vec<u32> = if suspect.ran.is_empty() { suspect.lines.clone().collect() } else { ran.collect() };
        match code.iter_mut().find(|(file, _)| *file == suspect.file) {
            Some((_, known)) => known.extend(lines),
            None => code.push((suspect.file.clone(), lines)),
        }
    }
    let mut earlier = Patch::default();
    for change in evidence.changes().iter().filter(|change| !Suite::may_hold_tests(&change.file)) {
        let now = shadow.read_with(base, &change.file);
        let then = now.as_ref().and_then(|now| now.with_text(&change.before).ok());
        earlier.set(change.file.clone(), now, then);
    }
    Before { failures: group.failures(), runs: group.times_failed, cost: group.report.elapsed, code, earlier }
}

async fn take_turns(
    run: &Run<'_>,
    mut transcript: Transcript,
    mut actor: Actor<'_>,
    mut evaluator: Evaluator<'_>,
    ledger: &mut Ledger,
) -> Result<Option<Stop>> {
    let context = actor.context;
    let (mut steps, mut claims) = (0, 0);
    loop {
        if let Some(stop) = limit_reached(&run.task.config.settings, run.journal, steps) {
            return Ok(Some(stop));
        }
        steps += 1;
        let turn = run.journal.tally().turns.len() as u32 + 1;

        if !run.model.only_searches() {
            evaluator.oracle.work_in_background();
        }
        let reply = think(run, context, &mut transcript, turn).await?;
        context.shadow().check()?;

        let before = context.patch();
        let mut results = actor.act(turn, &reply.calls, &mut evaluator.oracle).await;
        let finish = context.work().finish.take();
        let is_claim = reply.calls.is_empty() || finish.as_ref().is_some_and(|finish| finish.outcome == Answer::Fixed);

        let (mut verdict, mut is_fixed) = (String::new(), false);
        if is_claim || context.patch() != before {
            let cause = if reply.thought.trim().is_empty() {
                finish.as_ref().map_or("", |finish| &finish.summary)
            } else {
                &reply.thought
            };
            match evaluator.evaluate(turn, cause, ledger).await? {
                Evaluation::Fixed => is_fixed = true,
                Evaluation::NotFixed(told) => verdict = told,
            }
        }
        let (flaky, has_targets) = evaluator.oracle.take_flaky();
        if !flaky.is_empty() {
            ledger.stop(reproduce::flaky(&flaky));
        }
        if is_fixed || !has_targets {
            return Ok(None);
        }

        if let Some(finish) = finish.filter(|finish| finish.outcome != Answer::Fixed) {
            let is_test_wrong = finish.outcome == Answer::TestIsWrong;
            ledger.offer_update |= is_test_wrong;
            let lead = if is_test_wrong { "Not fixed; the model holds that the test is wrong" } else { "Not fixed" };
            return Ok(Some(Stop::new(Ending::GaveUp, format!("{lead}: {}", one_line(&finish.summary, 1500)))));
        }
        if let Some(tool) = &actor.stuck_on {
            let why = format!(
                "Stuck: the model made the same `{}` call three times. Give a hint, or try another model.",
                one_line(tool, 40)
            );
            return Ok(Some(Stop::new(Ending::Stuck, why)));
        }
        claims += u32::from(is_claim);
        if claims == MOST_CLAIMS {
            let why = "Not fixed: the model stopped three times with the tests still failing. Give a hint, or try another model.";
            return Ok(Some(Stop::new(Ending::GaveUp, why)));
        }
        match results.last_mut() {
            Some(last) => {
                last.content = format!("{}\n\n{verdict}", last.content).trim_end().to_owned();
                transcript.push(Message::Results(results));
            }
            None => transcript
                .push(Message::User(format!("{verdict}\nChange the code by calling a tool, or call `finish`."))),
        }
    }
}

async fn open_transcript(run: &Run<'_>, context: &Context<'_>, toolbox: &Toolbox) -> Transcript {
    let (update_test, tools) = (run.task.goal == Goal::UpdateTest, toolbox.specs());
    let system = prompt::system(update_test);
    let opening = Opening { update_test, hint: run.task.hint.as_deref(), briefing: &run.task.briefing };
    let opening = prompt::opening(context.evidence, &opening, opening_budget(run.model, system, &tools).await);
    Transcript::new(system.to_owned(), tools, context.clean(&opening))
}

async fn think(run: &Run<'_>, context: &Context<'_>, transcript: &mut Transcript, turn: u32) -> Result<Reply> {
    run.journal.emit(Event::ThinkStart { turn });
    let reply = transcript.step(run.model, &recap(context), &|text| run.journal.notice(text)).await?;
    let (stop, usage) = (reply.stop.name().to_owned(), reply.usage);
    run.journal.emit(Event::ThinkEnd {
        turn,
        thought: reply.thought.clone(),
        stop,
        usage,
        cost: run.model.cost(&usage),
    });
    Ok(reply)
}

/// What a fresh transcript must be told, should the old one get too long.
fn recap(context: &Context<'_>) -> String {
    let notes = context.work().notes.join("\n");
    let diff = context.patch().since(context.base).diff();
    let parts = [("Your notes", notes), ("Your changes so far", clip(&diff, 12_000).into_owned())];
    let parts = parts.iter().filter(|(_, text)| !text.is_empty()).map(|(title, text)| format!("{title}:\n{text}"));
    context.clean(&parts.collect::<Vec<_>>().join("\n\n"))
}
