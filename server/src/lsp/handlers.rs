//! One short function for each message from the client.
//!
//! Handlers start in the order of their messages but may end in any order, so none waits before it has changed the
//! state.

use std::time::SystemTime;

use engine::{Job, Offer, blocking, reads_hints};
use serde_json::Value;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::request::WorkspaceConfiguration;
use tower_lsp::lsp_types::*;
use tower_lsp::{LanguageServer, async_trait};

use super::capabilities::Abilities;
use super::commands::refusal;
use super::documents::Document;
use super::extensions::{Argument, Diff, ListedTest, Model, Observed};
use super::progress;
use super::state::Server;
use super::uri::to_path;

#[async_trait]
impl LanguageServer for Server {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let abilities = Abilities::of(&params.capabilities);
        self.state().abilities = abilities;
        let options = params.initialization_options.unwrap_or_default();
        self.set_overrides(options.get("testmend").cloned().unwrap_or(options));
        let folders: Vec<Url> = params.workspace_folders.into_iter().flatten().map(|folder| folder.uri).collect();
        for uri in if folders.is_empty() { params.root_uri.as_slice() } else { &folders } {
            self.add_folder(uri);
        }
        Ok(abilities.offer())
    }

    async fn initialized(&self, _: InitializedParams) {
        self.check_settings();
        self.start_watching();
    }

    async fn shutdown(&self) -> Result<()> {
        self.state().runs.iter().for_each(|run| run.cancel.cancel());
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem { uri, text, version, .. } = params.text_document;
        let Some(place) = self.learn(&uri).and_then(|path| self.locate(&path)) else { return };
        let (path, document) = (place.path(), Document::new(&text, Some(version), self.suite(&place)));
        self.watch(&path);
        let mut state = self.state();
        // The client may have dropped them, or have got them under another spelling of the URI.
        state.published.entry(path.clone()).and_modify(Vec::clear);
        state.documents.open(path, document);
        state.changed();
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        let Some(place) = to_path(&params.text_document.uri).and_then(|path| self.locate(&path)) else { return };
        let mut state = self.state();
        let columns = state.abilities.columns;
        state.documents.change(&place.path(), &params.content_changes, params.text_document.version, columns);
        state.project(&place.root).edited = Some(SystemTime::now());
        state.yield_to_typing(&place.root);
        state.changed();
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        let Some(path) = to_path(&params.text_document.uri) else { return };
        self.state().documents.close(&path);
        self.load_uri(&params.text_document.uri);
        self.state().changed();
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        self.reload_settings();
        self.load_uri(&params.text_document.uri).inspect(|place| self.saved(place));
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        let mut section = params.settings.get("testmend").cloned().unwrap_or_default();
        if section.is_null() && self.state().abilities.configuration {
            let items = vec![ConfigurationItem { scope_uri: None, section: Some("testmend".to_owned()) }];
            let answer = self.peer.request::<WorkspaceConfiguration>(ConfigurationParams { items }).await;
            section = answer.unwrap_or_default().pop().unwrap_or_default();
        }
        if section.is_object() {
            self.set_overrides(section);
            self.check_settings();
        }
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        params.event.added.iter().for_each(|folder| self.add_folder(&folder.uri));
        params.event.removed.iter().for_each(|folder| self.remove_folder(&folder.uri));
        self.state().changed();
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let (Range { start, end }, context) = (params.range, params.context);
        let is_ours = |kind: &CodeActionKind| [CodeActionKind::QUICKFIX, CodeActionKind::EMPTY].contains(kind);
        let wanted = context.only.is_none_or(|kinds| kinds.is_empty() || kinds.iter().any(is_ours));
        let Some(place) = self.load_uri(&params.text_document.uri).filter(|_| wanted) else {
            return Ok(Some(Vec::new()));
        };
        self.read_last_commit(&place).await;
        // A selection of whole lines ends at the start of the next one.
        let last = if end.character == 0 { end.line.saturating_sub(1) } else { end.line };
        let has_asked = context.trigger_kind != Some(CodeActionTriggerKind::AUTOMATIC);
        let mut state = self.state();
        let actions = state.actions(&place, &(start.line..=last.max(start.line)), &context.diagnostics, has_asked);
        let as_announced = |action: CodeAction| match state.abilities.action_literals {
            true => Some(action.into()),
            false => action.command.map(Into::into),
        };
        Ok(Some(actions.into_iter().filter_map(as_announced).collect()))
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        Ok(self.load_uri(&params.text_document.uri).map(|place| self.state().lenses(&place)))
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let argument = params.arguments.into_iter().next().unwrap_or_default();
        let run = self.execute(&params.command, &argument).await.map_err(refusal)?;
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
        Ok(self.load_uri(&file.uri).map(|place| self.state().listed_tests(&place)).unwrap_or_default())
    }

    pub async fn diff_of(&self, asked: Argument) -> Result<Diff> {
        let choice = self.state().choose(asked.run.as_deref(), &asked.fixes).map_err(refusal)?;
        self.diff(&choice).await.map_err(refusal)
    }

    pub async fn model(&self, _: Argument) -> Result<Model> {
        // A project cannot choose the model, so any root will do.
        let root = self.state().projects.keys().next().cloned().unwrap_or_default();
        let settings = self.read_settings(&root);
        Ok(Model { name: settings.model.clone(), reads_hints: reads_hints(&settings) })
    }

    pub async fn offers(&self, _: Argument) -> Result<Vec<Offer>> {
        let job = Job { editor: self.editor_models(&self.state()), ..Job::default() };
        let root = self.state().projects.keys().next().cloned().unwrap_or_default();
        Ok(engine::offers(&job, &self.read_settings(&root)).await)
    }

    pub async fn observed(&self, observed: Observed) {
        let server = self.clone();
        let _in_order = self.observing.lock().await;
        blocking(move || server.observe(observed)).await.ok();
    }

    pub async fn refuse_frame(&self, error: Error) -> Result<()> {
        self.peer.show(MessageType::ERROR, &error.message);
        Err(error)
    }
}
