//! One short function for each message from the client.
//!
//! Handlers start in the order of their messages but may end in any order, so none waits before it has changed the
//! state.

use std::time::SystemTime;

use serde_json::Value;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::request::WorkspaceConfiguration;
use tower_lsp::lsp_types::*;
use tower_lsp::{LanguageServer, async_trait};

use super::capabilities::Abilities;
use super::commands::{OnRun, refusal};
use super::extensions::{Diff, ListedTest};
use super::progress;
use super::state::Server;
use super::uri::to_path;

#[async_trait]
impl LanguageServer for Server {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let mut state = self.state();
        state.abilities = Abilities::of(&params.capabilities);
        let options = params.initialization_options.unwrap_or_default();
        state.set_overrides(options.get("testmend").cloned().unwrap_or(options));
        let folders: Vec<Url> = params.workspace_folders.into_iter().flatten().map(|folder| folder.uri).collect();
        for uri in if folders.is_empty() { params.root_uri.as_slice() } else { &folders } {
            state.add_folder(uri);
        }
        Ok(state.abilities.offer())
    }

    async fn initialized(&self, _: InitializedParams) {
        self.state().check_settings();
        self.start_watching();
    }

    async fn shutdown(&self) -> Result<()> {
        self.state().runs.iter().for_each(|run| run.cancel.cancel());
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let (mut state, document) = (self.state(), params.text_document);
        let Some(path) = state.spellings.learn(&document.uri) else { return };
        state.watch(&path);
        // The client may have dropped them, or have got them under another spelling of the URI.
        state.published.entry(path.clone()).and_modify(Vec::clear);
        state.documents.open(path, &document.text, document.version);
        state.changed();
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        let mut state = self.state();
        let Some(place) = state.locate_uri(&params.text_document.uri) else { return };
        let columns = state.abilities.columns;
        let Some(document) = state.documents.opened_mut(&place.path()) else { return };
        params.content_changes.iter().for_each(|change| document.change(change, columns));
        document.version = Some(params.text_document.version);
        state.project(&place.root).edited = Some(SystemTime::now());
        state.changed();
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        let Some(path) = to_path(&params.text_document.uri) else { return };
        let mut state = self.state();
        state.documents.close(&path);
        state.changed();
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        let mut state = self.state();
        let Some(place) = state.locate_uri(&params.text_document.uri) else { return };
        state.reload_settings();
        if state.settings(&place.root).run_on_save {
            self.run_on_save(&mut state, &place);
        }
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        let mut section = params.settings.get("testmend").cloned().unwrap_or_default();
        if section.is_null() && self.state().abilities.configuration {
            let items = vec![ConfigurationItem { scope_uri: None, section: Some("testmend".to_owned()) }];
            let answer = self.peer.request::<WorkspaceConfiguration>(ConfigurationParams { items }).await;
            section = answer.unwrap_or_default().pop().unwrap_or_default();
        }
        if section.is_object() {
            let mut state = self.state();
            state.set_overrides(section);
            state.check_settings();
        }
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let mut state = self.state();
        params.event.added.iter().for_each(|folder| state.add_folder(&folder.uri));
        params.event.removed.iter().for_each(|folder| state.remove_folder(&folder.uri));
        state.changed();
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let (mut state, Range { start, end }) = (self.state(), params.range);
        let is_ours = |kind: &CodeActionKind| [CodeActionKind::QUICKFIX, CodeActionKind::EMPTY].contains(kind);
        let wanted = params.context.only.is_none_or(|kinds| kinds.is_empty() || kinds.iter().any(is_ours));
        let Some(place) = state.locate_uri(&params.text_document.uri).filter(|_| wanted) else {
            return Ok(Some(Vec::new()));
        };
        // A selection of whole lines ends at the start of the next one.
        let last = if end.character == 0 { end.line.saturating_sub(1) } else { end.line };
        let actions = state.actions(&place, &(start.line..=last.max(start.line)), &params.context.diagnostics);
        Ok(Some(actions.into_iter().map(Into::into).collect()))
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        let mut state = self.state();
        Ok(state.locate_uri(&params.text_document.uri).map(|place| state.lenses(&place)))
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let argument = params.arguments.into_iter().next().unwrap_or_default();
        let run = self.execute(&params.command, &argument).map_err(refusal)?;
        Ok(Some(serde_json::json!({"run": run})))
    }
}

impl Server {
    pub async fn cancel_progress(&self, params: WorkDoneProgressCancelParams) {
        if let Some(run) = progress::run_of(&params.token) {
            // The run may have ended while the message was on its way.
            self.state().cancel(Some(run)).ok();
        }
    }

    pub async fn list_tests(&self, file: TextDocumentIdentifier) -> Result<Vec<ListedTest>> {
        let mut state = self.state();
        Ok(state.locate_uri(&file.uri).map(|place| state.listed_tests(&place)).unwrap_or_default())
    }

    pub async fn diff(&self, params: OnRun) -> Result<Diff> {
        self.state().diff(params.run.as_deref()).map_err(refusal)
    }

    pub async fn refuse_frame(&self, error: Error) -> Result<()> {
        self.peer.show(MessageType::ERROR, &error.message);
        Err(error)
    }
}
