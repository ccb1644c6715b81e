//! The protocol's state, and which function answers which request.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::analysis::Analysis;
use super::documents::{Document, Documents, name_of};
use super::positions::{Edit, Lines, Range};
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
    client: Option<Value>,
    roots: Vec<PathBuf>,
    /// Set while diagnostics are out of date. It names the document whose diagnostics are published first.
    changed: Option<String>,
    /// The diagnostics that were last sent for each document, with the document's version.
    published: BTreeMap<String, Value>,
    /// The files that the client has been asked to watch.
    watched: BTreeSet<PathBuf>,
    requests_sent: i32,
    pub is_shut_down: bool,
}

struct Refusal(ErrorCode, String);

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self(ErrorCode::RequestFailed, message)
    }
}

fn param<T: DeserializeOwned>(params: &Value, pointer: &str) -> Result<T, Refusal> {
    T::deserialize(params.pointer(pointer).unwrap_or(&Value::Null))
        .map_err(|error| Refusal(ErrorCode::InvalidParams, format!("bad parameter {pointer}: {error}")))
}

/// A bug in one answer must not end the editor's session.
fn guarded<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_panic(work).unwrap_or_else(|panic| Err(Refusal(ErrorCode::InternalError, internal(&panic).message)))
}

fn notification(method: &str, params: Value) -> Message {
    Notification::new(method.into(), params).into()
}

fn complaint(message: &str) -> Message {
    notification("window/showMessage", json!({ "type": 1, "message": format!("wlrun: {message}") }))
}

fn capabilities() -> Value {
    json!({
        "positionEncoding": "utf-16",
        "textDocumentSync": { "openClose": true, "change": 1, "save": true },
        "completionProvider": { "triggerCharacters": [".", "|", "\"", "/"] },
        "hoverProvider": true,
        "definitionProvider": true,
        "referencesProvider": true,
        "renameProvider": { "prepareProvider": true },
        "documentSymbolProvider": true,
        "documentFormattingProvider": true,
        "codeActionProvider": { "codeActionKinds": ["quickfix"] },
        "inlayHintProvider": true,
        "semanticTokensProvider": { "legend": semantic::legend(), "full": true },
    })
}

impl Server {
    /// Handles a message, and returns the messages to send in reply.
    pub fn handle(&mut self, message: Message) -> Vec<Message> {
        match message {
            Message::Request(Request { id, method, params }) => {
                let mut messages = self.publish();
                messages.push(Message::from(match guarded(|| self.answer(&method, &params)) {
                    Ok(result) => Response::new_ok(id, result),
                    Err(Refusal(code, message)) => Response::new_err(id, code as i32, message),
                }));
                messages
            }
            Message::Notification(Notification { method, params }) if self.client.is_some() => {
                guarded(|| self.note(&method, &params)).unwrap_or_else(|refusal| vec![complaint(&refusal.1)])
            }
            _ => Vec::new(),
        }
    }

    fn can(&self, pointer: &str) -> bool {
        self.client.as_ref().and_then(|client| client.pointer(pointer)) == Some(&Value::Bool(true))
    }

    fn request(&mut self, method: &str, params: Value) -> Message {
        self.requests_sent += 1;
        Request::new(self.requests_sent.into(), method.into(), params).into()
    }

    /// The diagnostics that have changed.
    pub fn publish(&mut self) -> Vec<Message> {
        let Some(first) = self.changed.take() else { return Vec::new() };
        let (mut open, mut messages): (Vec<_>, _) = (self.documents.0.iter().collect(), Vec::new());
        open.sort_by_key(|(name, _)| **name != first);
        let has_others = open.iter().any(|(name, _)| **name != first);
        for (name, Document { uri, version, .. }) in open {
            let found = guarded(|| {
                let analysis =
                    self.analyses.entry(name.clone()).or_insert_with(|| Analysis::new(&self.documents, name));
                Ok(diagnostics::all(analysis, &self.documents))
            });
            let found = found.map_err(|refusal| messages.push(complaint(&refusal.1))).unwrap_or_default();
            let params = json!({ "uri": uri, "version": version, "diagnostics": found });
            if self.published.insert(name.clone(), params.clone()).as_ref() != Some(&params) || *name == first {
                messages.push(notification("textDocument/publishDiagnostics", params));
            }
        }
        if has_others && self.can("/workspace/inlayHint/refreshSupport") {
            messages.push(self.request("workspace/inlayHint/refresh", Value::Null));
        }
        if self.can("/workspace/didChangeWatchedFiles/dynamicRegistration") {
            self.watch_imports(&mut messages);
        }
        messages
    }

    /// Replaces the client's list of watched files, if the imports have changed.
    fn watch_imports(&mut self, messages: &mut Vec<Message>) {
        let paths: BTreeSet<PathBuf> =
            self.analyses.values().flat_map(|analysis| &analysis.disk_paths).cloned().collect();
        if paths == self.watched {
            return;
        }
        if !self.watched.is_empty() {
            messages.push(self.request("client/unregisterCapability", watching::unregistration()));
        }
        if !paths.is_empty() {
            let has_relative_patterns = self.can("/workspace/didChangeWatchedFiles/relativePatternSupport");
            messages
                .push(self.request("client/registerCapability", watching::registration(&paths, has_relative_patterns)));
        }
        self.watched = paths;
    }

    fn note(&mut self, method: &str, params: &Value) -> Result<Vec<Message>, Refusal> {
        let uri = || param::<String>(params, "/textDocument/uri");
        let mut messages = Vec::new();
        let version = param(params, "/textDocument/version")?;
        match method {
            "textDocument/didOpen" => {
                let text = param(params, "/textDocument/text")?;
                self.documents.0.insert(name_of(&uri()?), Document { uri: uri()?, version, text });
            }
            "textDocument/didChange" => {
                let uri = uri()?;
                let open = self.documents.0.get_mut(&name_of(&uri)).ok_or_else(|| format!("{uri} is not open"))?;
                for change in param::<Vec<Value>>(params, "/contentChanges")? {
                    open.text = match (param(&change, "/range")?, param(&change, "/text")?) {
                        (Some(range), new_text) => Lines::new(&open.text).apply(&[Edit { range, new_text }]),
                        (None, text) => text,
                    };
                }
                open.version = version;
            }
            "textDocument/didClose" => {
                let name = name_of(&uri()?);
                self.documents.0.remove(&name);
                self.published.remove(&name);
                messages
                    .push(notification("textDocument/publishDiagnostics", json!({ "uri": uri()?, "diagnostics": [] })));
            }
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => {}
            _ => return Ok(messages),
        }
        self.stale.extend(self.analyses.drain().map(|(_, analysis)| analysis));
        self.changed = Some(uri().map_or(String::new(), |uri| name_of(&uri)));
        Ok(messages)
    }

    fn initialize(&mut self, params: &Value) -> Result<Value, Refusal> {
        let folders: Vec<Value> = param::<Option<_>>(params, "/workspaceFolders")?.unwrap_or_default();
        let uris = folders.iter().map(|folder| &folder["uri"]).chain([&params["rootUri"]]).filter_map(Value::as_str);
        self.roots = uris.map(|uri| name_of(uri).into()).collect();
        self.client = Some(params["capabilities"].clone());
        Ok(
            json!({ "capabilities": capabilities(), "serverInfo": { "name": "wlrun", "version": env!("CARGO_PKG_VERSION") } }),
        )
    }

    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, Refusal> {
        let unknown = || Refusal(ErrorCode::MethodNotFound, format!("wlrun does not answer `{method}`"));
        let feature = match method {
            _ if self.is_shut_down => return Err(Refusal(ErrorCode::InvalidRequest, "the server is shut down".into())),
            "initialize" => return self.initialize(params),
            _ if self.client.is_none() => {
                return Err(Refusal(ErrorCode::ServerNotInitialized, "send `initialize` first".into()));
            }
            "shutdown" => {
                self.is_shut_down = true;
                return Ok(Value::Null);
            }
            _ => method.strip_prefix("textDocument/").ok_or_else(unknown)?,
        };
        let uri: String = param(params, "/textDocument/uri")?;
        let name = name_of(&uri);
        let documents = &self.documents;
        let roots = &self.roots;
        let analysis = &*self.analyses.entry(name.clone()).or_insert_with(|| Analysis::new(documents, &name));
        let offset = || param(params, "/position").map(|position| analysis.lines().offset(position));
        Ok(match feature {
            "completion" => completion::at(analysis, offset()?),
            "hover" => json!(hover::at(analysis, offset()?)),
            "definition" => navigation::definition(analysis, documents, offset()?)?,
            "references" => {
                let with_declarations = param::<Option<bool>>(params, "/context/includeDeclaration")?.unwrap_or(true);
                navigation::references(analysis, documents, roots, offset()?, with_declarations)?
            }
            "prepareRename" => rename::prepare(analysis, offset()?)?,
            "rename" => rename::rename(analysis, documents, roots, offset()?, &param::<String>(params, "/newName")?)?,
            "documentSymbol" => json!(outline::symbols(analysis.items(), &analysis.lines())),
            "codeAction" => json!(fixes::actions(analysis, documents, &uri, param::<Range>(params, "/range")?)),
            "inlayHint" => json!(hints::within(analysis, param(params, "/range")?)),
            "semanticTokens/full" => semantic::all(analysis),
            // The file's syntax errors are shown already, and a save should not fail because of them.
            "formatting" => json!(syntax::format(&Source::new(&name, analysis.text())).ok().map(|text| {
                Vec::from_iter((text != analysis.text()).then(|| analysis.lines().edit(0, analysis.text().len(), text)))
            })),
            _ => return Err(unknown()),
        })
    }
}
