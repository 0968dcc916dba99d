//! Reads the arguments of each command. A command starts its work and returns a run's id at once.

use anyhow::{Context, Result, bail, ensure};
use engine::Ending;
use engine::display::one_line;
use serde::Deserialize;
use serde_json::Value;
use tower_lsp::jsonrpc;

use super::extensions::*;
use super::state::{Order, Server};

pub fn refusal(error: anyhow::Error) -> jsonrpc::Error {
    jsonrpc::Error::invalid_params(format!("{error:#}"))
}

/// An input box that was left empty sends an empty string.
fn unless_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

impl Server {
    pub async fn execute(&self, command: &str, argument: &Value) -> Result<String> {
        let shape = match command {
            FIX | RUN | UPDATE_TEST => "{uri?, test?, line?, hint?}",
            VERIFY => "{uri?, base?}",
            _ => "{run?, fixes?, hint?}",
        };
        let read =
            Option::<Argument>::deserialize(argument).with_context(|| format!("{command} takes one object, {shape}"));
        let mut asked = read?.unwrap_or_default();
        (asked.test, asked.hint) = (unless_blank(asked.test), unless_blank(asked.hint));
        let run = asked.run.as_deref();
        let choice = || self.state().choose(run, &asked.fixes);
        match command {
            UPDATE_TEST if run.is_some() && asked.uri.is_none() => self.retry(asked, Some(Purpose::UpdateTest)).await,
            FIX => self.start_on(&asked, Purpose::Fix),
            RUN => self.start_on(&asked, Purpose::Run),
            UPDATE_TEST => self.start_on(&asked, Purpose::UpdateTest),
            VERIFY => self.start_on(&asked, Purpose::Verify),
            CANCEL => self.state().cancel(run),
            APPLY => {
                let choice = choice()?;
                self.apply(choice.clone()).await.map(|()| choice.run)
            }
            DISCARD => choice().inspect(|choice| self.state().discard(choice)).map(|choice| choice.run),
            SWITCH => choice().and_then(|choice| self.state().switch(&choice)),
            RETRY => self.retry(asked, None).await,
            UNDO => self.undo(run).await,
            SHOW_RUN => self.show_run(run).await,
            _ => bail!("`{}` is not a command of testmend; it has {}", one_line(command, 80), COMMANDS.join(", ")),
        }
    }

    fn start_on(&self, asked: &Argument, purpose: Purpose) -> Result<String> {
        let places = match &asked.uri {
            Some(uri) => {
                let place = self.learn(uri).and_then(|_| self.load_uri(uri));
                vec![place.context("This document is not a file on disk. Save it in the project first")?]
            }
            None if purpose == Purpose::Verify => self.open_folders(),
            None => self.default_places(),
        };
        let start = |place| {
            let mut order = self.order_for(place, asked, purpose);
            (order.job.hint, order.allow) = (asked.hint.clone(), asked.allow.clone());
            self.start(order)
        };
        let runs: Vec<String> = places.iter().map(start).collect();
        runs.into_iter()
            .next()
            .context("No folder is open. Open the project's folder, or give the `uri` of a test file")
    }

    /// Goes on from an earlier run, for the same or another purpose. The fixes that it is to better keep waiting.
    pub async fn retry(&self, asked: Argument, purpose: Option<Purpose>) -> Result<String> {
        let shown = self.state().choose(asked.run.as_deref(), &asked.fixes).ok();
        let earlier = self.stored_run(asked.run.as_deref().or(shown.as_ref().map(|it| it.run.as_str()))).await?.record;
        let same = if earlier.update_test { Purpose::UpdateTest } else { Purpose::Fix };
        let mut order = Order::new(purpose.unwrap_or(same), &earlier.root, earlier.targets);
        {
            let state = self.state();
            if let Some(ours) = state.runs.iter().find(|run| run.id == earlier.run) {
                ensure!(!ours.is_running(), "Run {} has not ended yet; cancel it first", ours.id);
                order.job.only_newly_broken = ours.order.only_newly_broken;
            }
            // To go on from a run that fixed only some of its tests is no verdict on the fixes that it found.
            let is_about_fixes = !asked.fixes.is_empty() || earlier.ending.as_deref() == Some(Ending::Fixed.name());
            if let Some(shown) = shown.filter(|_| is_about_fixes) {
                order = Order::on_tests(order.purpose, &shown.root, state.pending(&shown.run)?.tests(&shown.numbers));
                for choice in state.alternatives(&shown).iter().chain([&shown]) {
                    let each = &state.pending(&choice.run)?.fixes.each;
                    order.job.rejected.extend(choice.numbers.iter().map(|number| each[number - 1].patch.clone()));
                }
            } else if let Some(unfixed) = state.runs.iter().find(|run| run.id == earlier.run && !run.unfixed.is_empty())
            {
                order = Order::on_tests(order.purpose, &earlier.root, unfixed.unfixed.clone());
            }
        }
        (order.job.continues, order.job.hint, order.allow) = (Some(earlier.run), asked.hint, asked.allow);
        order.job.folder = earlier.folder;
        Ok(self.start(order))
    }
}
