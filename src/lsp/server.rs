//! The protocol's state, and which function answers which request.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use gen_lsp_types::{
    CodeActionRequest, CompletionRequest, Definition, DefinitionRequest, DidChangeTextDocumentNotification,
    DidChangeWatchedFilesNotification, DidCloseTextDocumentNotification, DidOpenTextDocumentNotification,
    DidSaveTextDocumentNotification, DocumentFormattingRequest, DocumentSymbolRequest, HoverRequest, InitializeRequest,
    InitializeResult, InlayHintParams, InlayHintRefreshRequest, InlayHintRequest, LspNotificationMethod,
    LspRequestMethod, Notification, PrepareRenameRequest, PublishDiagnosticsNotification, PublishDiagnosticsParams,
    ReferencesRequest, RegistrationRequest, RenameParams, RenameRequest, Request, SemanticTokensRequest, ServerInfo,
    ShutdownRequest, TextDocumentContentChangePartial, TextDocumentContentChangeWholeDocument,
    TextDocumentPositionParams, TextEdit, UnregistrationRequest, Uri,
};
use lsp_server::{ErrorCode, Message, Response};
use serde_json::Value;

use super::analysis::Analysis;
use super::capabilities::{self, Client};
use super::documents::{Document, Documents, name_of};
use super::messages::{Refusal, notification, param, parse, result, show_error};
use super::positions::Lines;
use super::{completion, diagnostics, fixes, hints, hover, navigation, outline, rename, semantic, watching};
use crate::base::diagnostic::Source;
use crate::base::supervise::{catch_panic, internal};
use crate::lang::syntax;

#[derive(Default)]
pub struct Server {
    documents: Documents,
    /// The compiled documents. Any change clears them all, since any file may import any other.
    analyses: HashMap<String, Analysis>,
    /// Outdated analyses. Freeing them takes a while, so that waits until the new diagnostics have been sent.
    pub stale: Vec<Analysis>,
    /// The client's capabilities, once it has sent them.
    client: Option<Client>,
    roots: Vec<PathBuf>,
    /// Set while diagnostics are out of date. It names the document whose diagnostics are published first.
    changed: Option<String>,
    /// The diagnostics that were last sent for each document, with the document's version.
    published: BTreeMap<String, PublishDiagnosticsParams>,
    /// The files that the client has been asked to watch.
    watched: BTreeSet<PathBuf>,
    requests_sent: i32,
    pub is_shut_down: bool,
}

/// A bug in one answer must not end the editor's session.
fn guarded<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_panic(work).unwrap_or_else(|panic| Err(Refusal(ErrorCode::InternalError, internal(&panic).message)))
}

impl Server {
    /// Handles a message, and returns the messages to send in reply.
    pub fn handle(&mut self, message: Message) -> Vec<Message> {
        match message {
            Message::Request(lsp_server::Request { id, method, params }) => {
                let mut messages = self.publish();
                messages.push(Message::from(match guarded(|| self.answer(method.as_str().into(), &params)) {
                    Ok(result) => Response::new_ok(id, result),
                    Err(Refusal(code, message)) => Response::new_err(id, code as i32, message),
                }));
                messages
            }
            Message::Notification(lsp_server::Notification { method, params }) if self.client.is_some() => {
                let outcome = guarded(|| self.handle_notification(method.as_str().into(), &params));
                outcome.unwrap_or_else(|refusal| vec![show_error(&refusal.1)])
            }
            _ => Vec::new(),
        }
    }

    fn request<R: Request>(&mut self, params: R::Params) -> Message {
        self.requests_sent += 1;
        lsp_server::Request::new(self.requests_sent.into(), R::METHOD.into(), params).into()
    }

    /// The diagnostics that have changed.
    pub fn publish(&mut self) -> Vec<Message> {
        let Some(client) = self.client else { return Vec::new() };
        let Some(first) = self.changed.take() else { return Vec::new() };
        let mut messages = Vec::new();
        let mut open: Vec<_> = self.documents.0.iter().collect();
        open.sort_by_key(|(name, _)| **name != first);
        let has_others = open.iter().any(|(name, _)| **name != first);
        for (name, Document { uri, version, .. }) in open {
            let found = guarded(|| {
                let analysis =
                    self.analyses.entry(name.clone()).or_insert_with(|| Analysis::new(&self.documents, name));
                Ok(diagnostics::all(analysis, &self.documents))
            });
            let diagnostics = found.map_err(|refusal| messages.push(show_error(&refusal.1))).unwrap_or_default();
            let params = PublishDiagnosticsParams { uri: uri.clone(), version: *version, diagnostics };
            if self.published.insert(name.clone(), params.clone()).as_ref() != Some(&params) || *name == first {
                messages.push(notification::<PublishDiagnosticsNotification>(params));
            }
        }
        if has_others && client.can_refresh_hints {
            messages.push(self.request::<InlayHintRefreshRequest>(()));
        }
        if client.can_watch_files {
            self.watch_imports(client, &mut messages);
        }
        messages
    }

    /// Replaces the client's list of watched files, if the imports have changed.
    fn watch_imports(&mut self, client: Client, messages: &mut Vec<Message>) {
        let paths: BTreeSet<PathBuf> =
            self.analyses.values().flat_map(|analysis| &analysis.disk_paths).cloned().collect();
        if paths == self.watched {
            return;
        }
        if !self.watched.is_empty() {
            messages.push(self.request::<UnregistrationRequest>(watching::unregistration()));
        }
        if !paths.is_empty() {
            let params = watching::registration(&paths, client.has_relative_patterns);
            messages.push(self.request::<RegistrationRequest>(params));
        }
        self.watched = paths;
    }

    fn handle_notification(&mut self, method: LspNotificationMethod, params: &Value) -> Result<Vec<Message>, Refusal> {
        let uri = || param::<Uri>(params, "/textDocument/uri");
        // The version is only sent back with the diagnostics, so the server can do without it.
        let version = param(params, "/textDocument/version").ok();
        let mut messages = Vec::new();
        match method {
            DidOpenTextDocumentNotification::METHOD => {
                let text = param(params, "/textDocument/text")?;
                self.documents.0.insert(name_of(&uri()?), Document { uri: uri()?, version, text });
            }
            DidChangeTextDocumentNotification::METHOD => {
                let uri = uri()?;
                let open = self.documents.0.get_mut(&name_of(&uri)).ok_or_else(|| format!("{uri} is not open"))?;
                for change in param::<Vec<Value>>(params, "/contentChanges")? {
                    open.text = apply_change(&open.text, &change)?;
                }
                open.version = version;
            }
            DidCloseTextDocumentNotification::METHOD => {
                let uri = uri()?;
                let name = name_of(&uri);
                self.documents.0.remove(&name);
                self.published.remove(&name);
                let cleared = PublishDiagnosticsParams { uri, version: None, diagnostics: Vec::new() };
                messages.push(notification::<PublishDiagnosticsNotification>(cleared));
            }
            DidSaveTextDocumentNotification::METHOD | DidChangeWatchedFilesNotification::METHOD => {}
            _ => return Ok(messages),
        }
        self.stale.extend(self.analyses.drain().map(|(_, analysis)| analysis));
        self.changed = Some(uri().map_or(String::new(), |uri| name_of(&uri)));
        Ok(messages)
    }

    fn initialize(&mut self, params: &Value) -> Result<InitializeResult, Refusal> {
        let folders: Vec<Value> = param::<Option<_>>(params, "/workspaceFolders")?.unwrap_or_default();
        let uris = folders.iter().map(|folder| param(folder, "/uri")).chain([param(params, "/rootUri")]);
        self.roots = uris.flatten().map(|uri: Uri| name_of(&uri).into()).collect();
        self.client = Some(Client::new(params));
        let info = ServerInfo { name: "wlrun".into(), version: Some(env!("CARGO_PKG_VERSION").into()) };
        Ok(InitializeResult { capabilities: capabilities::of_server(), server_info: Some(info) })
    }

    fn answer(&mut self, method: LspRequestMethod, params: &Value) -> Result<Value, Refusal> {
        if self.is_shut_down {
            return Err(Refusal(ErrorCode::InvalidRequest, "the server is shut down".into()));
        }
        if method == InitializeRequest::METHOD {
            return Ok(result::<InitializeRequest>(self.initialize(params)?));
        }
        if self.client.is_none() {
            return Err(Refusal(ErrorCode::ServerNotInitialized, "send `initialize` first".into()));
        }
        if method == ShutdownRequest::METHOD {
            self.is_shut_down = true;
            return Ok(result::<ShutdownRequest>(()));
        }
        if !method.as_str().starts_with("textDocument/") {
            return Err(unknown(method));
        }
        self.answer_about_document(method, params)
    }

    fn answer_about_document(&mut self, method: LspRequestMethod, params: &Value) -> Result<Value, Refusal> {
        let uri: Uri = param(params, "/textDocument/uri")?;
        let name = name_of(&uri);
        let documents = &self.documents;
        let roots = &self.roots;
        let analysis = &*self.analyses.entry(name.clone()).or_insert_with(|| Analysis::new(documents, &name));
        let offset = || parse(params).map(|at: TextDocumentPositionParams| analysis.lines().offset(at.position));
        Ok(match method {
            CompletionRequest::METHOD => result::<CompletionRequest>(Some(completion::at(analysis, offset()?).into())),
            HoverRequest::METHOD => result::<HoverRequest>(hover::at(analysis, offset()?)),
            DefinitionRequest::METHOD => {
                let location = navigation::definition(analysis, documents, offset()?)?;
                result::<DefinitionRequest>(location.map(|location| Definition::Location(location).into()))
            }
            ReferencesRequest::METHOD => {
                let with_declarations = param::<Option<bool>>(params, "/context/includeDeclaration")?.unwrap_or(true);
                let locations = navigation::references(analysis, documents, roots, offset()?, with_declarations)?;
                result::<ReferencesRequest>(Some(locations))
            }
            PrepareRenameRequest::METHOD => {
                result::<PrepareRenameRequest>(Some(rename::prepare(analysis, offset()?)?.into()))
            }
            RenameRequest::METHOD => {
                let RenameParams { new_name, .. } = parse(params)?;
                result::<RenameRequest>(Some(rename::rename(analysis, documents, roots, offset()?, &new_name)?))
            }
            DocumentSymbolRequest::METHOD => {
                result::<DocumentSymbolRequest>(Some(outline::symbols(analysis.items(), &analysis.lines()).into()))
            }
            CodeActionRequest::METHOD => {
                let actions = fixes::actions(analysis, documents, &uri, param(params, "/range")?);
                result::<CodeActionRequest>(Some(actions.into_iter().map(Into::into).collect()))
            }
            InlayHintRequest::METHOD => {
                let InlayHintParams { range, .. } = parse(params)?;
                result::<InlayHintRequest>(Some(hints::within(analysis, range)))
            }
            SemanticTokensRequest::METHOD => result::<SemanticTokensRequest>(Some(semantic::all(analysis))),
            DocumentFormattingRequest::METHOD => result::<DocumentFormattingRequest>(formatting_edits(analysis, &name)),
            _ => return Err(unknown(method)),
        })
    }
}

fn unknown(method: LspRequestMethod) -> Refusal {
    Refusal(ErrorCode::MethodNotFound, format!("wlrun does not answer `{method}`"))
}

/// Returns the text after one change.
///
/// `TextDocumentContentChangeEvent` is not used, because it reads a change with a malformed range as the whole text.
fn apply_change(text: &str, change: &Value) -> Result<String, Refusal> {
    if change["range"].is_null() {
        return Ok(parse::<TextDocumentContentChangeWholeDocument>(change)?.text);
    }
    let change: TextDocumentContentChangePartial = parse(change)?;
    Ok(Lines::new(text).apply(&[TextEdit { range: change.range, new_text: change.text }]))
}

/// Returns `None` for a file with syntax errors. The errors are shown already, and should not make a save fail.
fn formatting_edits(analysis: &Analysis, name: &str) -> Option<Vec<TextEdit>> {
    let text = analysis.text();
    let formatted = syntax::format(&Source::new(name, text)).ok()?;
    if formatted == text {
        return Some(Vec::new());
    }
    Some(vec![analysis.lines().edit(0, text.len(), formatted)])
}
