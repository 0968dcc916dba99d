//! What the client can do, read once, and what the server offers in return.

use tower_lsp::lsp_types::*;

use super::extensions::COMMANDS;
use super::position::Columns;

#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    pub columns: Columns,
    pub progress: bool,
    pub configuration: bool,
    pub lens_refresh: bool,
    pub action_literals: bool,
    pub apply_edit: bool,
    pub document_changes: bool,
    pub creates_files: bool,
    pub deletes_files: bool,
    pub show_document: bool,
    pub preview: bool,
    pub accepted: bool,
    pub checking: bool,
    pub status: bool,
    pub permission: bool,
    pub reason: bool,
    pub choice: bool,
    pub models: bool,
}

impl Abilities {
    pub fn of(client: &ClientCapabilities) -> Self {
        let encodings = client.general.as_ref().and_then(|general| general.position_encodings.as_ref());
        let utf8 = encodings.is_some_and(|offered| offered.contains(&PositionEncodingKind::UTF8));
        let workspace = client.workspace.clone().unwrap_or_default();
        let extension = |name: &str| client.experimental.as_ref().is_some_and(|announced| announced[name] == true);
        let (edit, window) = (workspace.workspace_edit.unwrap_or_default(), client.window.clone().unwrap_or_default());
        let document_changes = edit.document_changes == Some(true);
        let operations = edit.resource_operations.filter(|_| document_changes).unwrap_or_default();
        let actions = client.text_document.as_ref().and_then(|document| document.code_action.as_ref());
        Self {
            columns: if utf8 { Columns::Utf8 } else { Columns::Utf16 },
            progress: window.work_done_progress == Some(true),
            configuration: workspace.configuration == Some(true),
            lens_refresh: workspace.code_lens.and_then(|lens| lens.refresh_support) == Some(true),
            action_literals: actions.is_some_and(|actions| actions.code_action_literal_support.is_some()),
            apply_edit: workspace.apply_edit == Some(true),
            document_changes,
            creates_files: operations.contains(&ResourceOperationKind::Create),
            deletes_files: operations.contains(&ResourceOperationKind::Delete),
            show_document: window.show_document.is_some_and(|show| show.support),
            preview: extension("testmendPreview"),
            accepted: extension("testmendAccepted"),
            checking: extension("testmendChecking"),
            status: extension("testmendStatus"),
            permission: extension("testmendPermission"),
            choice: extension("testmendChoice"),
            models: extension("testmendModels"),
            reason: extension("testmendReason") && extension("testmendStatus"),
        }
    }

    pub fn offer(self) -> InitializeResult {
        let sync = TextDocumentSyncOptions {
            open_close: Some(true),
            change: Some(TextDocumentSyncKind::INCREMENTAL),
            save: Some(true.into()),
            ..Default::default()
        };
        let actions =
            CodeActionOptions { code_action_kinds: Some(vec![CodeActionKind::QUICKFIX]), ..Default::default() };
        let folders =
            WorkspaceFoldersServerCapabilities { supported: Some(true), change_notifications: Some(OneOf::Left(true)) };
        let capabilities = ServerCapabilities {
            position_encoding: Some(match self.columns {
                Columns::Utf8 => PositionEncodingKind::UTF8,
                Columns::Utf16 => PositionEncodingKind::UTF16,
            }),
            text_document_sync: Some(sync.into()),
            code_action_provider: Some(if self.action_literals { actions.into() } else { true.into() }),
            code_lens_provider: Some(CodeLensOptions { resolve_provider: Some(false) }),
            execute_command_provider: Some(ExecuteCommandOptions {
                commands: COMMANDS.map(str::to_owned).into(),
                ..Default::default()
            }),
            workspace: Some(WorkspaceServerCapabilities { workspace_folders: Some(folders), file_operations: None }),
            ..Default::default()
        };
        let info = ServerInfo { name: "testmend".to_owned(), version: Some(env!("CARGO_PKG_VERSION").to_owned()) };
        InitializeResult { capabilities, server_info: Some(info) }
    }
}
