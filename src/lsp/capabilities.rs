//! The capabilities that the server and the client exchange in `initialize`.

use gen_lsp_types::{
    CodeActionKind, CodeActionOptions, CompletionOptions, DidChangeWatchedFilesClientCapabilities,
    InlayHintWorkspaceClientCapabilities, PositionEncodingKind, RenameOptions, SemanticTokensOptions,
    ServerCapabilities, TextDocumentSyncKind, TextDocumentSyncOptions,
};
use serde_json::Value;

use super::messages::param;
use super::semantic;

/// The client's capabilities that the server uses.
#[derive(Clone, Copy)]
pub struct Client {
    pub can_refresh_hints: bool,
    pub can_watch_files: bool,
    pub has_relative_patterns: bool,
}

impl Client {
    /// Reads the parameters of `initialize`. A malformed capability counts as absent, and the others still apply.
    pub fn new(params: &Value) -> Self {
        let hints: InlayHintWorkspaceClientCapabilities =
            param(params, "/capabilities/workspace/inlayHint").unwrap_or_default();
        let watching: DidChangeWatchedFilesClientCapabilities =
            param(params, "/capabilities/workspace/didChangeWatchedFiles").unwrap_or_default();
        Self {
            can_refresh_hints: hints.refresh_support == Some(true),
            can_watch_files: watching.dynamic_registration == Some(true),
            has_relative_patterns: watching.relative_pattern_support == Some(true),
        }
    }
}

pub fn of_server() -> ServerCapabilities {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::Full),
        save: Some(true.into()),
        ..Default::default()
    };
    let triggers = [".", "|", "\"", "/"].map(String::from);
    let completion = CompletionOptions { trigger_characters: Some(triggers.into()), ..Default::default() };
    let rename = RenameOptions { prepare_provider: Some(true), ..Default::default() };
    let actions = CodeActionOptions { code_action_kinds: Some(vec![CodeActionKind::QuickFix]), ..Default::default() };
    let tokens = SemanticTokensOptions { legend: semantic::legend(), full: Some(true.into()), ..Default::default() };
    ServerCapabilities {
        position_encoding: Some(PositionEncodingKind::UTF16),
        text_document_sync: Some(sync.into()),
        completion_provider: Some(completion),
        hover_provider: Some(true.into()),
        definition_provider: Some(true.into()),
        references_provider: Some(true.into()),
        rename_provider: Some(rename.into()),
        document_symbol_provider: Some(true.into()),
        document_formatting_provider: Some(true.into()),
        code_action_provider: Some(actions.into()),
        inlay_hint_provider: Some(true.into()),
        semantic_tokens_provider: Some(tokens.into()),
        ..Default::default()
    }
}
