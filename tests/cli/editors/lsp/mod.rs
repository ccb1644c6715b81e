//! `wlrun lsp`, over its pipes.

mod client;

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, WLRUN};
use client::{Client, edited, marked, offset};

const TRAINING: &str = r#"import "std/accelerators"
# Of one <sample>.
param size = 2 MB
workload base {
  accelerator = h100
  ranks = 2
  dataset data { format = npy; files = 10; samples_per_file = 100; sample_size = size }
  phase train { read = data | samples | shard; batch = 10; compute = 100 ms }
}
workload more extends base { ranks = 4; data.files = 20 }
"#;

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(code, text)| (code.to_string(), text.to_string())).collect()
}

fn list(answer: &Value) -> &[Value] {
    answer.as_array().unwrap()
}

/// The text after each of the fixes on offer.
fn fixed(client: &mut Client) -> Vec<String> {
    let actions = client.answer("codeAction", "");
    list(&actions)
        .iter()
        .map(|action| edited(&client.texts["w.wl"], &action["edit"]["changes"][client.uri("w.wl")]))
        .collect()
}

#[test]
fn positions_count_utf16_units_after_any_text() {
    for start in ["", "\u{feff}", "# é\r\n"] {
        let mut client = Client::with(&format!("{start}let größe = \"😀é\"; let b = größ; let c = 4 KiB + größe\n"));
        assert_eq!(client.diagnostics("w.wl")[0], ("unknown_name".into(), "größ".into()));
        let hover = client.answer("hover", "+ grö§ße");
        assert_eq!(marked(&client.texts["w.wl"], &hover["range"]), "größe");
        assert!(fixed(&mut client)[0].contains("let b = größe;"));
    }
}

#[test]
fn quick_fixes_give_the_name_the_unit_and_the_import() {
    let mut client = Client::new();
    for (wrong, right) in [
        ("phase p { workrs = 1 }", &["phase p { workers = 1 }"][..]),
        ("phase p { io = dirct }", &["phase p { io = direct }"]),
        ("dataset d {}; let a = d | shufle", &["dataset d {}; let a = d | shuffle"]),
        ("let a = 4k", &["let a = 4 KiB", "let a = 4 kB"]),
        ("phase p { compute = 5 }", &["phase p { compute = 5 ms }", "phase p { compute = 5 s }"]),
        ("phase p { compute = 5 * 2 }", &[]),
        ("phase p { min_au = 90 }", &["phase p { min_au = 90% }"]),
        ("import \"std/acelerators\"", &["import \"std/accelerators\""]),
        ("let a = h100", &["import \"std/accelerators\"\n\nlet a = h100"]),
    ] {
        client.open("w.wl", wrong);
        assert_eq!(fixed(&mut client), right);
    }
}

#[test]
fn the_suggested_file_count_mends_the_verdict() {
    let mut client = Client::new();
    // 500 steps of 8 ranks with 7 samples each.
    for (body, mended) in [
        ("{ ranks = 8; data.files = 100 }", "{ ranks = 8; data.files = 28_000 }"),
        ("{ ranks = 8 }", "{ ranks = 8; data.files = 28_000 }"),
        ("{\n  ranks = 8  # all\n}", "{\n  ranks = 8  # all\n  data.files = 28_000\n}"),
    ] {
        let source = |body| format!("import \"std/mlperf/v2.0/unet3d\"\nworkload mine extends unet3d {body}\n");
        client.open("w.wl", &source(body));
        assert!(client.verdict().starts_with("mine is invalid"));
        assert_eq!(fixed(&mut client), [source(mended)]);
        client.open("w.wl", &source(mended));
        assert!(client.verdict().starts_with("mine is closed"));
    }
}

#[test]
fn unsaved_imports_are_honoured() {
    let mut client = Client::new();
    client.sandbox.write("lib.wl", "let saved = 1");
    client.open("w.wl", "import \"lib\"\nlet a = fresh");
    assert_eq!(client.diagnostics("w.wl"), pairs(&[("unknown_name", "fresh")]));
    client.open("lib.wl", "import \"w\"\nlet fresh = 1");
    assert_eq!(client.diagnostics("w.wl"), []);
    client.open("lib.wl", "let fresh = (");
    assert_eq!(client.diagnostics("w.wl"), pairs(&[("syntax", "\"lib\"")]));
    client.notify("textDocument/didClose", json!({ "textDocument": { "uri": client.uri("lib.wl") } }));
    assert_eq!(client.diagnostics("w.wl"), pairs(&[("unknown_name", "fresh")]));
    client.open("w.wl", "import \"/dev/stdin\"");
    assert_eq!(client.diagnostics("w.wl"), pairs(&[("unreadable_source", "\"/dev/stdin\"")]));
}

#[test]
fn imports_are_watched_on_disk_if_the_client_allows() {
    for (can_register, has_relative_patterns) in [(true, true), (true, false), (false, false)] {
        let sandbox = Sandbox::new();
        let watching = json!({ "dynamicRegistration": can_register, "relativePatternSupport": has_relative_patterns });
        let capabilities = json!({ "workspace": { "didChangeWatchedFiles": watching } });
        let mut client = Client::start_with_capabilities(sandbox.command(WLRUN), sandbox, capabilities);
        client.open("w.wl", "import \"lib.wl\"\nlet a = fresh");
        assert_eq!(client.diagnostics("w.wl"), pairs(&[("unreadable_source", "\"lib.wl\"")]));

        // The protocol's type 1 is a new file, and type 2 is a changed file.
        for (change, text, expected) in
            [(1, "let old = 1", &[("unknown_name", "fresh")][..]), (2, "let fresh = 1", &[])]
        {
            client.sandbox.write("lib.wl", text);
            let changes = json!({ "changes": [{ "uri": client.uri("lib.wl"), "type": change }] });
            client.notify("workspace/didChangeWatchedFiles", changes);
            assert_eq!(client.diagnostics("w.wl"), pairs(expected));
        }
        client.open("w.wl", "let a = 1");
        assert_eq!(client.diagnostics("w.wl"), []);

        if !can_register {
            assert!(client.requests.is_empty());
            continue;
        }
        let methods: Vec<&Value> = client.requests.iter().map(|request| &request["method"]).collect();
        assert_eq!(methods, ["client/registerCapability", "client/unregisterCapability"]);
        let registration = &client.requests[0]["params"]["registrations"][0];
        assert_eq!(registration["method"], "workspace/didChangeWatchedFiles");
        assert_eq!(client.requests[1]["params"]["unregisterations"][0]["id"], registration["id"]);
        let folder = client.sandbox.path("").canonicalize().unwrap();
        let pattern = if has_relative_patterns {
            json!({ "baseUri": format!("file://{}", folder.display()), "pattern": "lib.wl" })
        } else {
            json!("**/lib.wl")
        };
        assert_eq!(registration["registerOptions"]["watchers"], json!([{ "globPattern": pattern }]));
    }
}

#[test]
fn every_workload_is_checked_but_a_template_may_be_incomplete() {
    let template = "workload a { dataset d {}; phase p { read = d } }";
    let mut client = Client::with(&format!(
        "{template}\nworkload b extends a {{}}\nworkload c extends a {{ d.format = raw; d.file_size = 1 PB }}"
    ));
    assert_eq!(client.diagnostics("w.wl"), pairs(&[("missing_field", "d"); 2]));
}

#[test]
fn completion_knows_its_place_in_a_half_written_file() {
    let start =
        "import \"std/accelerators\"\nlet n = 1\nworkload w {\n  dataset data { column ids {} }\n  phase p {\n    ";
    let mut client = Client::new();
    client.sandbox.write("lib.wl", "");
    for (typed, first, present, absent) in [
        ("wor", "read", "workers", "format"),
        ("io = ", "buffered", "n", "npz"),
        ("read = ", "data", "match", "h100"),
        ("read = data\n      | sh", "samples", "shard", "hash"),
        ("read = data | shuffle(", "window", "n", "gap"),
        ("read = data | select(", "ids", "some", "window"),
        ("read = data; transform = [ids | ", "bucketize", "hash", "shard"),
        ("request = 4 ", "B", "KiB", "n"),
        ("compute = max(1 s, 4m", "s", "ms", "n"),
        ("batch = [1,\n    io = d", "buffered", "direct", "floor"),
        ("batch = data.", "ids", "samples", "workers"),
        ("}\n  accelerator = ", "a100", "h100", "data"),
        ("}\n  cluster.", "hosts", "memory", "ranks"),
        ("}\n  data.format = ", "raw", "npz", "direct"),
        ("}\n}\nworkload x extends ", "w", "w", "h100"),
        ("}\n}\nimport \"", "lib", "std/mlperf/v2.0/unet3d", "w"),
    ] {
        client.open("w.wl", &format!("{start}{typed}"));
        let items = client.answer("completion", &format!("{start}{typed}§"));
        let labels: Vec<&str> = list(&items).iter().map(|item| item["label"].as_str().unwrap()).collect();
        assert!(
            labels.first() == Some(&first) && labels.contains(&present) && !labels.contains(&absent),
            "{typed}: {labels:?}"
        );
    }
    for (text, label, completed) in [
        ("phase p { wor§ }", "workers", "phase p { workers =  }"),
        ("import \"std/acc§\"", "std/accelerators", "import \"std/accelerators\""),
    ] {
        client.open("w.wl", &text.replace('§', ""));
        let items = client.answer("completion", text);
        let item = list(&items).iter().find(|item| item["label"] == label).unwrap();
        assert_eq!(edited(&client.texts["w.wl"], &json!([item["textEdit"]])), completed);
    }
    client.open("w.wl", "# a comment");
    assert_eq!(client.answer("completion", "comment§"), json!([]));
}

#[test]
fn hover_gives_the_doc_the_value_and_its_origin() {
    let mut client = Client::with(TRAINING);
    let places = ["= §size }", "§ranks = 4", "data.§files", "§h100", "= §data", "§shard", "§npy", "100 §ms"];
    let hover =
        |place| format!("---- {place}\n{}\n", client.answer("hover", place)["contents"]["value"].as_str().unwrap());
    let shown = places.map(hover).concat();
    insta::with_settings!({ snapshot_path => "../snapshots" }, { insta::assert_snapshot!(shown) });
}

#[test]
fn hints_show_sizes_counts_steps_and_demand() {
    let hints = Client::with(TRAINING).answer("inlayHint", "");
    let hint = |hint: &Value| {
        let word = TRAINING[..offset(TRAINING, &hint["position"])].rsplit(' ').next().unwrap();
        (word.into(), hint["label"].as_str().unwrap().into())
    };
    // A step takes 10 samples of 2 MB for each rank, 10 times a second.
    let expected = [
        ("data", "2 GB in 1,000 samples"),
        ("train", "50 steps, demands 400 MB/s"),
        ("samples", "1,000 samples"),
        ("shard", "500 samples per rank"),
        ("more", "data: 4 GB in 2,000 samples; train: 50 steps, demands 800 MB/s"),
    ];
    assert_eq!(list(&hints).iter().map(hint).collect::<Vec<_>>(), pairs(&expected));
}

#[test]
fn definitions_lead_into_std() {
    let mut client = Client::with(TRAINING);
    let found = client.answer("definition", "§h100");
    let path = found["uri"].as_str().unwrap().strip_prefix("file://").unwrap();
    assert!(path.ends_with("/std/accelerators.wl") && std::fs::metadata(path).unwrap().permissions().readonly());
    assert_eq!(marked(&std::fs::read_to_string(path).unwrap(), &found["range"]), "h100");
    assert_eq!(client.answer("definition", "std/§acc")["uri"], found["uri"]);
    for (from, line) in [("= §size }", 2), ("extends §base", 3), ("§data.files", 6), ("§ranks = 4", 5)] {
        assert_eq!(client.answer("definition", from)["range"]["start"]["line"], line, "{from}");
    }
}

#[test]
fn rename_follows_a_name_through_derived_blocks_and_other_files() {
    let mut client = Client::with(TRAINING);
    let other =
        "import \"w\"\nlet data = 1\nworkload x extends base { dataset data { files = 30 } }\nlet n = more.data.files";
    client.sandbox.write("other.wl", other);
    assert_eq!(list(&client.answer("references", "= §data")).len(), 5);
    let changes = client.ask("rename", "= §data", json!({ "newName": "images" }))["result"]["changes"].take();
    assert_eq!(
        edited(TRAINING, &changes[client.uri("w.wl")]),
        TRAINING.replace(" data ", " images ").replace(" data.", " images.")
    );
    assert_eq!(
        edited(other, &changes[client.uri("other.wl")]),
        other.replace("data {", "images {").replace(".data", ".images")
    );
    for (place, name, reason) in [
        ("§h100", "x", "built in"),
        ("§ranks", "x", "part of the language"),
        ("param §size", "match", "cannot be a name"),
        ("param §size", "files", "would change"),
        ("param §size", "h100", "would change"),
        ("= §data", "train", "would change"),
    ] {
        let refusal = client.ask("rename", place, json!({ "newName": name }));
        assert!(refusal["error"]["message"].as_str().is_some_and(|text| text.contains(reason)), "{name}: {refusal}");
    }
}

#[test]
fn symbols_tokens_and_formatting() {
    let text = "phase p{ io=direct;let n=max(1 s)} #é";
    let mut client = Client::with(text);
    let symbols = client.answer("documentSymbol", "");
    assert_eq!([&symbols[0]["name"], &symbols[0]["children"][1]["name"]], ["p", "n"]);
    assert_eq!(edited(text, &client.answer("formatting", "")), "phase p { io = direct; let n = max(1 s) }  #é\n");

    let legend =
        client.request("initialize", json!({}))["result"]["capabilities"]["semanticTokensProvider"]["legend"].take();
    let data: Vec<usize> = serde_json::from_value(client.answer("semanticTokens/full", "")["data"].take()).unwrap();
    let mut column = 0;
    let token = |token: &[usize]| {
        column += token[1];
        format!(
            "{} {}",
            text.chars().skip(column).take(token[2]).collect::<String>(),
            legend["tokenTypes"][token[3]].as_str().unwrap()
        )
    };
    assert_eq!(
        data.chunks(5).map(token).collect::<Vec<_>>().join(", "),
        "phase keyword, p struct, io property, direct enumMember, let keyword, n variable, max function, 1 number, s number, #é comment"
    );
}

#[test]
fn the_protocols_own_rules_hold() {
    let mut client = Client::with("let a = 1");
    assert_eq!(client.request("textDocument/hover", json!({}))["error"]["code"], -32602);
    assert_eq!(client.request("workspace/other", json!({}))["error"]["code"], -32601);
    client.request("shutdown", Value::Null);
    assert_eq!(client.ask("hover", "a", json!({}))["error"]["code"], -32600);
    assert_eq!(client.leave(), Some(0));
    assert_eq!(Client::new().leave(), Some(1));
    assert!(Sandbox::new().shell("echo hello | $WLRUN lsp").exits(2).stderr.contains("wlrun lint"));
}

#[test]
#[ignore = "needs strace"]
fn it_never_touches_the_storage_under_test() {
    let sandbox = Sandbox::new();
    sandbox.write("wl-data/mine/0.npy", "");
    let mut strace = sandbox.command("strace");
    strace.args(["-f", "-e", "trace=%file,%network", "-o", "calls", WLRUN]);
    let mut client = Client::start(strace, sandbox);
    let text = r#"workload w {
      dataset a { existing = "mine/*.npy" }
      dataset b { format = npy; sample_size = 1 kB; layout = dlio; storage.url = "/mnt/under_test" }
      phase p { read = a }; phase q { read = b }
    }"#;
    client.open("w.wl", text);
    assert!(client.diagnostics("w.wl").iter().all(|(code, _)| code == "fits_in_memory"));
    ["hover", "completion", "inlayHint", "references", "codeAction"]
        .iter()
        .for_each(|feature| _ = client.answer(feature, "= §a"));
    client.leave();
    let calls = String::from_utf8(client.sandbox.read("calls")).unwrap();
    assert!(
        calls.contains("w.wl") && !["wl-data", "under_test", "socket("].iter().any(|word| calls.contains(word)),
        "{calls}"
    );
}
