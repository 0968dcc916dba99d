//! Decides how far the search's candidates may reach. They are wrong code on purpose, so anything beyond the shadow
//! takes the user's permission.

use anyhow::Result;
use base::display::list;
use base::permission::{Kind, Request};
use base::{Ending, Failure, NextStep, Stop, TestId};
use oracle::Situation;
use regex::regex;
use testbed::{Reach, Testbed, request_for};

use crate::forks::Forks;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Other,
    SamePlace,
    SameMessage,
}

/// An error means that the search may not run. `forks` are dropped unless the targets fail in them as they should.
pub async fn settle(situation: Situation<'_>, forks: &mut Option<Forks>) -> Result<()> {
    let case = situation.case;
    let Some(allowed) = case.testbed.launcher.reach_of_wrong_code() else {
        return widen(situation, Reach::Usual, "there is no sandbox here, so a wrong edit could change any file").await;
    };
    let usual = |id: &TestId| case.report.outcome(id).failure().cloned();
    let in_forks = |id: &TestId| Some(forks.as_ref()?.failure_of(id)?.ends_where(&usual(id)?));
    if allowed == Reach::Usual || case.failing.iter().all(|id| in_forks(id) == Some(true)) {
        return Ok(());
    }
    // These runs have no edit. The first reach in which the targets fail most as usual is what they need.
    *forks = None;
    let mut best = (Likeness::Other, allowed);
    for reach in [Reach::Offline, Reach::Private, Reach::Usual].into_iter().skip_while(|reach| *reach != allowed) {
        let report =
            case.testbed.trial(case.suite, case.base, &request_for(case.suite, case.failing, None), reach).await;
        let report = report.unwrap_or_default();
        let each = case.failing.iter().map(|id| likeness(report.outcome(id).failure(), usual(id).as_ref()));
        let least = each.min().unwrap_or(Likeness::SameMessage);
        best = if least > best.0 { (least, reach) } else { best };
        if least == Likeness::SameMessage {
            break;
        }
    }
    let tests = list(case.failing, 2);
    match best.1 {
        reach if reach == allowed => Ok(()),
        Reach::Private => allow_connections(situation, &tests).await,
        reach => {
            widen(
                situation,
                reach,
                &format!("{tests} needs to change files outside the project, as a wrong edit might"),
            )
            .await
        }
    }
}

pub async fn allow_connections(situation: Situation<'_>, tests: &str) -> Result<()> {
    let why = format!("{tests} needs a connection, and a wrong edit could change or delete what is at its other end");
    widen(situation, Reach::Private, &why).await
}

async fn widen(situation: Situation<'_>, reach: Reach, why: &str) -> Result<()> {
    let kind = if reach == Reach::Private { Kind::Network } else { Kind::Unconfined };
    let refusal = |_| {
        Stop::new(Ending::GaveUp, format!("The search did not run: {why}."))
            .then([NextStep::Allow { rule: kind.to_string() }])
    };
    situation.permissions.permit(&Request::for_search(kind, why)).await.map_err(refusal)?;
    situation.case.testbed.launcher.let_wrong_code_reach(reach);
    Ok(())
}

fn likeness(confined: Option<&Failure>, usual: Option<&Failure>) -> Likeness {
    let new_in_each_run = regex!(r"0x[0-9a-f]+|/tmp/\S+|\([\d.]+ ?m?s\)");
    let steady = |failure: &Failure| new_in_each_run.replace_all(&failure.message, "").into_owned();
    match confined.zip(usual) {
        Some((confined, usual)) if steady(confined) == steady(usual) => Likeness::SameMessage,
        Some((confined, usual)) if confined.is_like(usual) => Likeness::SamePlace,
        _ => Likeness::Other,
    }
}
