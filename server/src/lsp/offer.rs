//! Puts the fixes of a new run to the user of an editor that does not draw them: one question for each.

use anyhow::Result;
use engine::display::{list, one_line};
use tower_lsp::lsp_types::MessageType;

use super::extensions::{Argument, PreviewFix};
use super::state::{Choice, Server};

const SHOW_DIFF: &str = "Show diff";
const APPLY: &str = "Apply";
const APPLY_ALL: &str = "Apply all";
const TRY_ANOTHER: &str = "Try another";
const DISCARD: &str = "Discard";

impl Server {
    /// `advice` ends each question.
    pub async fn offer(self, all: Choice, advice: String) {
        let is_automatic = self.state().pending(&all.run).is_ok_and(|pending| pending.is_automatic);
        if is_automatic {
            // What cannot be applied at once is shown, like any other fix.
            if self.apply(all.clone()).await.is_ok() {
                return;
            }
            self.state().pending_mut(&all.run).into_iter().for_each(|pending| pending.is_automatic = false);
            self.follow_fixes().await;
        }
        for number in all.numbers.clone().into_iter().filter(|_| !self.state().abilities.preview) {
            let choice = Choice { numbers: vec![number], ..all.clone() };
            let decided = tokio::select! {
                decided = self.ask_about(&choice, &advice) => decided,
                () = self.until(|state| !state.is_waiting(&choice)) => Ok(true),
            };
            match decided {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => self.peer.show(MessageType::WARNING, &format!("{error:#}")),
            }
        }
    }

    /// Returns whether to go on to the next fix.
    async fn ask_about(&self, choice: &Choice, advice: &str) -> Result<bool> {
        let shown = self.state().pending(&choice.run)?.preview.fixes.clone();
        let rest: Vec<&PreviewFix> = shown.iter().filter(|fix| fix.number >= choice.numbers[0]).collect();
        let Some(fix) = rest.first().filter(|fix| fix.number == choice.numbers[0]) else { return Ok(true) };
        let buttons = [SHOW_DIFF, APPLY, APPLY_ALL, TRY_ANOTHER, DISCARD];
        let buttons: Vec<&str> = buttons.into_iter().filter(|button| *button != APPLY_ALL || rest.len() > 1).collect();
        let question = question(fix, advice);
        let mut asked = question.clone();
        loop {
            let Ok(chosen) = self.peer.ask(MessageType::INFO, &asked, &buttons).await else {
                // The instruction comes first, because such an editor may show only one line.
                self.peer.show(MessageType::INFO, &format!("Choose \"Apply fix\" from the code actions. {question}"));
                return Ok(true);
            };
            match chosen.as_deref() {
                Some(SHOW_DIFF) => {
                    let path = self.store_diff(choice).await?;
                    if !self.open(&path, false).await {
                        asked = format!("{question} The diff is in {}", path.display());
                    }
                    continue;
                }
                Some(APPLY) => self.apply(choice.clone()).await?,
                Some(APPLY_ALL) => {
                    self.apply(Choice { numbers: rest.iter().map(|fix| fix.number).collect(), ..choice.clone() })
                        .await?;
                    return Ok(false);
                }
                Some(TRY_ANOTHER) => {
                    let (run, fixes) = (Some(choice.run.clone()), choice.numbers.clone());
                    self.retry(Argument { run, fixes, ..Argument::default() }, None).await?;
                }
                Some(DISCARD) => self.state().discard(choice),
                _ => return Ok(false),
            }
            return Ok(true);
        }
    }
}

/// VS Code cuts a message at about 1,000 characters, so the warnings come before the model's own words.
fn question(
    PreviewFix { number, total, name, cause, proof, warnings, files, .. }: &PreviewFix,
    advice: &str,
) -> String {
    let place = if *total > 1 { format!("Fix {number} of {total}, for ") } else { String::new() };
    let names = files.iter().filter_map(|file| file.uri.to_file_path().ok());
    let names = list(names.filter_map(|path| Some(path.file_name()?.display().to_string())), 4);
    let warnings: String =
        warnings.iter().map(|warning| format!(" Warning: {}.", warning.trim_end_matches('.'))).collect();
    let cause = if cause.is_empty() { String::new() } else { format!(" Cause: {}", one_line(cause, 300)) };
    one_line(&format!("{place}{name}: {proof} It changes {names}.{warnings}{advice}{cause}"), 2000)
}
