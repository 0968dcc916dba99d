//! Applying fixes and taking them back: merged onto the text as it is now, and sent as one edit. A fix is verified
//! again first if the project has changed.
//!
//! An editor's `applied: true` proves nothing, since Neovim says so of an edit that it skipped. An edit counts when the
//! open documents are seen to hold it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use engine::display::list;
use engine::{Buffers, Conflict, Patch, blocking};
use tokio::time::{Instant, sleep, timeout};
use tower_lsp::lsp_types::request::ApplyWorkspaceEdit;
use tower_lsp::lsp_types::{ApplyWorkspaceEditParams, MessageType};

use super::extensions::UNDO_LABEL;
use super::peer::SILENCE;
use super::state::{Choice, FixStage, Server, short_names};
use super::texts::Texts;

/// Editors hold their `didChange` back for a moment.
const ECHO: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// How often a fix is verified while the user goes on typing.
const VERIFICATIONS: usize = 5;

#[derive(PartialEq)]
enum Delivery {
    Landed,
    /// The text has changed since the edit was made, so it was not sent.
    Overtaken,
    Refused,
    /// With no word from the editor, the edit may yet have landed, and a second one would apply it twice.
    Unknown,
}

impl Server {
    /// Fails at once on an overlap. The rest is a task of its own.
    pub async fn apply(&self, choice: Choice) -> Result<()> {
        self.diff(&choice).await?;
        let mut state = self.state();
        if state.pending(&choice.run)?.are_at(&choice.numbers, FixStage::Offered) {
            state.set_stage(&choice, FixStage::Verifying);
            self.peer.spawn(self.clone().apply_or_say_why(choice));
        }
        Ok(())
    }

    async fn apply_or_say_why(self, choice: Choice) {
        let applied = tokio::select! {
            applied = self.send_until_applied(&choice) => applied,
            () = self.until(|state| !state.is_waiting(&choice)) => Ok(()),
        };
        let mut state = self.state();
        // One that was discarded meanwhile must not leave the others half-way.
        for number in &choice.numbers {
            let one = Choice { numbers: vec![*number], ..choice.clone() };
            if state.is_waiting(&one) {
                state.set_stage(&one, FixStage::Offered);
            }
        }
        if let Err(error) = applied {
            state.pending_mut(&choice.run).into_iter().for_each(|pending| pending.is_automatic = false);
            self.peer.show(MessageType::WARNING, &format!("Not applied: {error:#}"));
        }
    }

    async fn send_until_applied(&self, choice: &Choice) -> Result<()> {
        let _one_at_a_time = self.editing.lock().await;
        let by_hand = format!("run `{}`", command_line("apply", choice));
        let (mut verifications, mut refusals) = (0, 0);
        while refusals < 2 {
            ensure!(
                verifications <= VERIFICATIONS,
                "the project changed each time that it was verified. The fix is still pending: apply it when you pause"
            );
            verifications += 1;
            let Some((fix, buffers)) = self.bring_up_to_date(choice, verifications > 1, true).await? else { continue };
            let label = format!("Fix {}", short_names(&fix.tests));
            self.state().set_stage(choice, FixStage::Sent);
            match self.deliver(&choice.root, &fix.patch, Some(buffers), label, &by_hand).await? {
                Delivery::Landed => {
                    self.remind_to_save("Applied the fix", &fix.patch);
                    self.state().count_as_applied(choice, fix.patch.clone(), Some(fix));
                    return Ok(());
                }
                Delivery::Overtaken => {}
                Delivery::Refused => refusals += 1,
                Delivery::Unknown => break,
            }
            self.state().set_stage(choice, FixStage::Verifying);
        }
        bail!("the editor did not take the edit. The fix is still pending: apply it again, or {by_hand}")
    }

    /// Takes the latest fix that was applied out again, or the latest of one run. It then waits as it did before.
    pub async fn undo(&self, run: Option<&str>) -> Result<String> {
        let (choice, patch, texts) = {
            let state = self.state();
            let latest = state.applied.iter().rfind(|applied| run.is_none_or(|run| applied.choice.run == run));
            let latest = latest.context("There is no accepted fix to undo")?;
            (latest.choice.clone(), latest.patch.clone(), state.texts(&latest.choice.root))
        };
        let undoing = blocking(move || texts.merged(&patch.reversed())).await?.map_err(|Conflict { path, line }| {
            anyhow::anyhow!("{path}:{line} has been changed since the fix; take it out by hand")
        })?;
        let (server, run) = (self.clone(), choice.run.clone());
        self.peer.spawn(async move {
            let _one_at_a_time = server.editing.lock().await;
            let by_hand = format!("run `{}`", command_line("undo", &choice));
            let delivery = server.deliver(&choice.root, &undoing, None, UNDO_LABEL.to_owned(), &by_hand).await;
            match delivery {
                Ok(Delivery::Landed) => {
                    server.remind_to_save("Took the fix out", &undoing);
                    server.state().count_as_undone(&choice);
                }
                Ok(_) => {
                    server.peer.show(MessageType::WARNING, "Not undone: the editor did not take the edit; try again")
                }
                Err(error) => server.peer.show(MessageType::WARNING, &format!("Not undone: {error:#}")),
            }
        });
        Ok(run)
    }

    /// Sends `patch` if the files are as it expects, and all buffers as `proved` for.
    async fn deliver(
        &self,
        root: &Path,
        patch: &Patch,
        proved: Option<Buffers>,
        label: String,
        by_hand: &str,
    ) -> Result<Delivery> {
        if patch.is_empty() {
            return Ok(Delivery::Landed);
        }
        let texts = self.state().texts(root);
        let (sent, whole) = (texts.clone(), patch.clone());
        let edit = blocking(move || {
            let fits =
                proved.is_none_or(|proved| proved == texts.buffers()) && texts.merged(&whole).as_ref() == Ok(&whole);
            fits.then(|| texts.workspace_edit(&whole)).transpose()
        });
        let Some(edit) = edit.await?.map_err(|error| anyhow::anyhow!("{error:#}; {by_hand}"))? else {
            return Ok(Delivery::Overtaken);
        };
        // The comparison and the sending are in one hold of the lock, so no keystroke lies between them.
        let answer = {
            let state = self.state();
            let params = ApplyWorkspaceEditParams { label: Some(label), edit };
            (state.documents.generation == sent.generation).then(|| state.peer.request::<ApplyWorkspaceEdit>(params))
        };
        let Some(answer) = answer else { return Ok(Delivery::Overtaken) };
        if !timeout(SILENCE, answer).await.ok().context("the editor did not answer")?.is_ok_and(|it| it.applied) {
            return Ok(Delivery::Refused);
        }
        self.await_echo(root, patch, &sent).await
    }

    /// Waits for closed files too, so that the next proof sees them, but an editor may keep those to itself.
    async fn await_echo(&self, root: &Path, patch: &Patch, sent: &Texts) -> Result<Delivery> {
        let written = patch.only(|file| patch.get(file).is_some_and(|change| change.after.is_some()));
        let (in_open, end) = (written.only(|file| sent.is_open(file)), Instant::now() + ECHO);
        loop {
            let (texts, is_last) = (self.state().texts(root), Instant::now() >= end);
            let is_silent = in_open.paths().all(|file| texts.version(file) == sent.version(file));
            let expected = if is_last { in_open.clone() } else { written.clone() };
            match (blocking(move || texts.hold(&expected)).await?, is_last) {
                (true, _) => return Ok(Delivery::Landed),
                (false, true) => return Ok(if is_silent { Delivery::Unknown } else { Delivery::Refused }),
                (false, false) => sleep(LOOK_AGAIN).await,
            }
        }
    }

    /// A client that draws fixes also saves them.
    fn remind_to_save(&self, done: &str, patch: &Patch) {
        let unsaved = list(patch.iter().filter(|(_, change)| change.after.is_some()).map(|(file, _)| file), 5);
        if !self.state().abilities.preview && !unsaved.is_empty() {
            self.peer.show(MessageType::INFO, &format!("{done}. Save {unsaved} to keep it."));
        }
    }
}

fn command_line(verb: &str, Choice { run, numbers, .. }: &Choice) -> String {
    format!("testmend {verb} {run} --fix {}", Vec::from_iter(numbers.iter().map(usize::to_string)).join(","))
}
