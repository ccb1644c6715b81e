//! A client of `wlrun lsp`, with its own framing and its own count of columns.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, WLRUN};

pub struct Client {
    pub sandbox: Sandbox,
    server: Child,
    replies: BufReader<ChildStdout>,
    pub texts: HashMap<String, String>,
    published: HashMap<String, Value>,
    /// The requests that the server has sent.
    pub requests: Vec<Value>,
}

impl Client {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        Self::start(sandbox.command(WLRUN), sandbox)
    }

    pub fn start(command: Command, sandbox: Sandbox) -> Self {
        Self::start_with_capabilities(command, sandbox, json!({}))
    }

    pub fn start_with_capabilities(mut command: Command, sandbox: Sandbox, capabilities: Value) -> Self {
        command.args(["lsp", "--stdio"]).env("XDG_CACHE_HOME", sandbox.path("cache")).stdin(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut client =
            Self { sandbox, server, replies, texts: HashMap::new(), published: HashMap::new(), requests: Vec::new() };
        client.request("initialize", json!({ "capabilities": capabilities }));
        client
    }

    /// Starts a client that has `w.wl` open.
    pub fn with(text: &str) -> Self {
        let mut client = Self::new();
        client.open("w.wl", text);
        client
    }

    pub fn uri(&self, name: &str) -> String {
        format!("file://{}", self.sandbox.path(name).display())
    }

    fn send(&mut self, message: Value) {
        let body = message.to_string();
        write!(self.server.stdin.as_mut().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// The whole response.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }));
        loop {
            let mut header = String::new();
            (0..2).for_each(|_| _ = self.replies.read_line(&mut header).unwrap());
            let mut body = vec![0; header.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
            self.replies.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            if message["method"].is_string() && !message["id"].is_null() {
                self.requests.push(message);
                continue;
            }
            let Some(uri) = message["params"]["uri"].as_str() else {
                assert_eq!(message["id"], 7, "{message}");
                return message;
            };
            self.published.insert(uri.into(), message["params"]["diagnostics"].clone());
        }
    }

    /// Opens a file that is not on disk, or replaces its text.
    pub fn open(&mut self, name: &str, text: &str) {
        let document = json!({ "uri": self.uri(name), "languageId": "wlrun", "version": 1, "text": text });
        let method = if self.texts.insert(name.into(), text.into()).is_some() { "didChange" } else { "didOpen" };
        self.notify(
            &format!("textDocument/{method}"),
            json!({ "textDocument": document, "contentChanges": [{ "text": text }] }),
        );
    }

    /// Asks about all of `w.wl`, with the cursor at the `§` of `context`, which is a piece of its text.
    pub fn ask(&mut self, feature: &str, context: &str, mut params: Value) -> Value {
        let text = &self.texts["w.wl"];
        let offset = text.find(&context.replace('§', "")).expect(context) + context.find('§').unwrap_or(0);
        let line = text[..offset].rsplit('\n').next().unwrap();
        params["position"] =
            json!({ "line": text[..offset].matches('\n').count(), "character": line.encode_utf16().count() });
        params["range"] = json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 9999, "character": 0 } });
        params["textDocument"] = json!({ "uri": self.uri("w.wl") });
        self.request(&format!("textDocument/{feature}"), params)
    }

    #[track_caller]
    pub fn answer(&mut self, feature: &str, context: &str) -> Value {
        let response = self.ask(feature, context, json!({}));
        assert!(response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    /// Returns a file's diagnostics, each as its code and the text that it marks.
    pub fn diagnostics(&mut self, name: &str) -> Vec<(String, String)> {
        self.request("$/ping", Value::Null);
        let found = self.published[&self.uri(name)].as_array().unwrap().iter();
        found
            .map(|diagnostic| {
                (diagnostic["code"].as_str().unwrap().into(), marked(&self.texts[name], &diagnostic["range"]))
            })
            .collect()
    }

    pub fn verdict(&mut self) -> String {
        self.request("$/ping", Value::Null);
        let mut found = self.published[&self.uri("w.wl")].as_array().unwrap().iter();
        found.rfind(|diagnostic| diagnostic["code"] == "verdict").unwrap()["message"].as_str().unwrap().into()
    }

    /// Gives the server's exit status.
    pub fn leave(&mut self) -> Option<i32> {
        self.notify("exit", Value::Null);
        self.server.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.server.wait();
    }
}

pub fn offset(text: &str, position: &Value) -> usize {
    let [line, units] = ["line", "character"].map(|key| position[key].as_u64().unwrap() as usize);
    let start: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
    start + String::from_utf16(&text[start..].encode_utf16().take(units).collect::<Vec<_>>()).unwrap().len()
}

pub fn marked(text: &str, range: &Value) -> String {
    text[offset(text, &range["start"])..offset(text, &range["end"])].into()
}

pub fn edited(text: &str, edits: &Value) -> String {
    let mut edited = text.to_string();
    for edit in edits.as_array().unwrap().iter().rev() {
        let range = offset(text, &edit["range"]["start"])..offset(text, &edit["range"]["end"]);
        edited.replace_range(range, edit["newText"].as_str().unwrap());
    }
    edited
}
