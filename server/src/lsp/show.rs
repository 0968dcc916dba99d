//! Opens a run's page, or the diff of a fix.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use engine::blocking;
use engine::history::Run;
use tower_lsp::lsp_types::request::ShowDocument;
use tower_lsp::lsp_types::{MessageType, ShowDocumentParams, Url};

use super::state::{Choice, Server};
use super::store::history;

impl Server {
    /// Any stored run, also one from the terminal or from an earlier day. No id means the latest.
    pub async fn stored_run(&self, id: Option<&str>) -> Result<Run> {
        let (root, name, written) = {
            let state = self.state();
            let ours = state.runs.iter().rfind(|run| run.order.makes_fixes() && id.is_none_or(|id| run.id == id));
            let root = ours.map(|run| &run.order.root).or(state.projects.keys().next());
            let root = root.context("There is no run yet; start one with \"Fix failing test\"")?.clone();
            (root, ours.map_or(id.unwrap_or("last"), |run| &run.id).to_owned(), state.store.flush())
        };
        written.await;
        blocking(move || history(&root)?.find(&name)).await?
    }

    pub async fn store_diff(&self, choice: &Choice) -> Result<PathBuf> {
        let (diff, run) = (self.diff(choice).await?.diff, self.stored_run(Some(&choice.run)).await?);
        blocking(move || run.attach("fix.diff", &diff).context("cannot show the diff")).await?
    }

    pub async fn show_run(&self, id: Option<&str>) -> Result<String> {
        let run = self.stored_run(id).await?;
        let id = run.record.run.clone();
        let (server, page) = (self.clone(), blocking(move || run.attach("run.html", &run.html()?)).await??);
        self.peer.spawn(async move {
            if !server.open(&page, true).await {
                server.peer.show(MessageType::INFO, &format!("Open {} in a browser.", page.display()));
            }
        });
        Ok(id)
    }

    /// Returns whether the client did.
    pub async fn open(&self, path: &Path, in_browser: bool) -> bool {
        let Some(uri) = Url::from_file_path(path).ok().filter(|_| self.state().abilities.show_document) else {
            return false;
        };
        let params = ShowDocumentParams { uri, external: Some(in_browser), take_focus: Some(true), selection: None };
        self.peer.request::<ShowDocument>(params).await.is_ok_and(|shown| shown.success)
    }
}
