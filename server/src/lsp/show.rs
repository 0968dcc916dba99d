//! The server's use of the history: marking what became of a fix, and opening a run's page or diff.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use engine::config::Dirs;
use engine::history::{self, History, Run};
use tower_lsp::lsp_types::request::ShowDocument;
use tower_lsp::lsp_types::{MessageType, ShowDocumentParams, Url};

use super::state::{Pending, Server, State};

fn stored(root: &Path, run: &str) -> Result<Run> {
    History::of(&Dirs::locate()?, root).find(run)
}

impl State {
    pub fn store_diff(&self, run: &str) -> Result<PathBuf> {
        let diff = self.diff(Some(run))?.diff;
        stored(&self.pending(Some(run))?.root, run)?.attach("fix.diff", &diff).context("cannot show the diff")
    }

    pub fn mark_in_history(&self, fix: &Pending, state: history::FixStatus) {
        if let Err(error) = stored(&fix.root, &fix.run).and_then(|mut run| run.mark(state)) {
            self.peer.show(
                MessageType::WARNING,
                &format!("The history does not say what became of run {}: {error:#}", fix.run),
            );
        }
    }
}

impl Server {
    /// Opens any stored run, also one from the terminal or from an earlier day.
    pub fn show_run(&self, run: Option<&str>) -> Result<String> {
        let (root, run) = {
            let state = self.state();
            match state.stored_run(run) {
                Ok(ours) => (ours.order.root.clone(), ours.id.clone()),
                Err(error) => (state.projects.keys().next().ok_or(error)?.clone(), run.unwrap_or("last").to_owned()),
            }
        };
        let run = stored(&root, &run)?;
        let (server, page) = (self.clone(), run.attach("run.html", &run.html()?)?);
        self.peer.spawn(async move {
            if !server.open(&page, true).await {
                server.peer.show(MessageType::INFO, &format!("Open {} in a browser.", page.display()));
            }
        });
        Ok(run.record.run)
    }

    /// Returns whether the client did. Some open documents without announcing it, so every client is asked.
    pub async fn open(&self, path: &Path, in_browser: bool) -> bool {
        let Ok(uri) = Url::from_file_path(path) else { return false };
        let params = ShowDocumentParams { uri, external: Some(in_browser), take_focus: Some(true), selection: None };
        self.peer.request::<ShowDocument>(params).await.is_ok_and(|shown| shown.success)
    }
}
