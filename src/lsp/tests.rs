//! The server's robustness, and the editors' word lists. `tests/cli/editors/lsp/` tests its answers.

use std::collections::BTreeSet;

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

use super::positions::Lines;
use super::server::Server;
use crate::lang::check::{bundled_names, bundled_text};
use crate::lang::expr::{self, FUNCTIONS, KERNELS, STAGES, Signature};
use crate::lang::spec::{self, Kind, Subject, Word, fields};

const FEATURES: [&str; 9] = [
    "completion",
    "hover",
    "prepareRename",
    "documentSymbol",
    "codeAction",
    "inlayHint",
    "semanticTokens/full",
    "formatting",
    "references",
];

/// A file is typed in this many parts, so that the longest file does not keep one core busy after all the others.
const PARTS: usize = 8;

/// Types one part of a file, and asks for something at the cursor after each key.
fn type_out(name: &str, part: usize) {
    let text = bundled_text(name).unwrap();
    let mut server = Server::default();
    // Relative imports must lead to real files.
    let uri = format!("file://{}/workloads/{}.wl", env!("CARGO_MANIFEST_DIR"), &name["std/".len()..]);
    server.handle(Request::new(0.into(), "initialize".into(), json!({})).into());
    let keys = text.char_indices().map(|(at, _)| at).chain([text.len()]).enumerate();
    for (index, end) in keys.filter(|(_, end)| end * PARTS / (text.len() + 1) == part) {
        let document = json!({ "uri": uri, "version": index, "text": text[..end] });
        let mut messages =
            server.handle(Notification::new("textDocument/didOpen".into(), json!({ "textDocument": document })).into());
        let position = Lines::new(&text[..end]).position(end);
        let range = json!({ "start": { "line": 0, "character": 0 }, "end": position });
        let params = json!({ "textDocument": { "uri": uri }, "position": position, "range": range });
        // References look into other files, which takes longer.
        for feature in ["completion", FEATURES[1 + index % if index % 64 == 7 { 8 } else { 7 }]] {
            messages.extend(server.handle(Request::new(1.into(), format!("textDocument/{feature}"), &params).into()));
        }
        server.stale.clear();
        let methods: Vec<&str> = (messages.iter())
            .map(|message| match message {
                Message::Response(response) if let Err(error) = &response.response_result => match error.code {
                    -32803 => "answer",
                    _ => &error.message,
                },
                Message::Response(_) => "answer",
                Message::Notification(notification) => {
                    notification.params["message"].as_str().unwrap_or(&notification.method)
                }
                Message::Request(request) => &request.method,
            })
            .collect();
        assert_eq!(
            methods,
            ["textDocument/publishDiagnostics", "answer", "answer"],
            "{name}, after {:?}",
            &text[..end]
        );
    }
}

#[test]
fn the_server_survives_every_prefix_of_every_bundled_file() {
    use rayon::prelude::*;
    // Other tests need the global pool meanwhile.
    rayon::ThreadPoolBuilder::new().build().unwrap().install(|| {
        bundled_names().par_iter().for_each(|name| (0..PARTS).into_par_iter().for_each(|part| type_out(name, part)))
    });
}

#[test]
fn malformed_parameters_fail_only_the_message_that_needs_them() {
    let mut server = Server::default();
    let mut send = |message: Message| json!(server.handle(message));
    let request = |method: &str, params: Value| Request::new(1.into(), method.into(), params).into();
    let notification = |method: &str, params: Value| Notification::new(method.into(), params).into();

    let capabilities = json!({ "textDocument": [], "workspace": { "inlayHint": true } });
    let replies = send(request("initialize", json!({ "capabilities": capabilities, "workspaceFolders": null })));
    assert_eq!(replies[0]["result"]["capabilities"]["positionEncoding"], "utf-16");

    let document = json!({ "uri": "untitled:a", "version": null, "text": "let a=1" });
    assert_eq!(send(notification("textDocument/didOpen", json!({ "textDocument": document }))), json!([]));
    let mut change = |range: Value| {
        let changes = json!([{ "range": range, "text": "2" }]);
        send(notification("textDocument/didChange", json!({ "textDocument": document, "contentChanges": changes })))
    };
    let start = json!({ "line": 0, "character": 6 });
    assert_eq!(change(json!({ "start": start, "end": start })), json!([]));
    assert_eq!(change(json!({ "start": start }))[0]["method"], "window/showMessage");

    let replies = send(request("textDocument/formatting", json!({ "textDocument": document })));
    assert_eq!(replies[1]["result"][0]["newText"], "let a = 21\n");
    let replies = send(request("textDocument/hover", json!({ "textDocument": document, "position": { "line": -1 } })));
    assert_eq!(replies[0]["error"]["code"], -32602);
}

#[test]
fn the_editors_word_lists_follow_the_language() {
    let sorted = |words: &mut dyn Iterator<Item = &'static str>| json!(words.collect::<BTreeSet<_>>());
    let names = |known: &'static [Signature]| sorted(&mut known.iter().map(|signature| signature.name));
    let lists: Value = json!({
        "kinds": sorted(&mut Kind::WORDS.iter().copied()),
        "subjects": sorted(&mut Subject::WORDS.iter().copied()),
        "fields": sorted(&mut fields::all().map(|field| field.name)),
        "words": sorted(&mut spec::built_in_words()),
        "functions": names(FUNCTIONS),
        "stages": names(STAGES),
        "kernels": names(KERNELS),
        "units": sorted(&mut expr::units().map(|(name, _)| name)),
    });
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/editors/words.json");
    let text = format!("{lists:#}\n");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(path, &text).unwrap();
    }
    let help = "run this test with INSTA_UPDATE=always, then `npm run words` in editors/";
    assert_eq!(std::fs::read_to_string(path).unwrap(), text, "{help}");
}
