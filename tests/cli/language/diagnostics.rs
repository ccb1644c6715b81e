//! The messages for mistakes in sources and command lines.

use insta::assert_snapshot;

use crate::support::sandbox::{Sandbox, codes};

#[test]
fn sources_with_mistakes() {
    insta::glob!("../..", "diagnostics/*.wl", |path| {
        let (folder, name) = (path.parent().unwrap().display(), path.file_name().unwrap().display());
        let ran = Sandbox::new().shell(&format!("cd '{folder}' && \"$WLRUN\" lint {name}"));
        assert_snapshot!(format!("{}{}exit {}", ran.stderr, ran.stdout, ran.status.unwrap()));
    });
}

#[test]
fn command_lines_with_mistakes() {
    let sandbox = Sandbox::with(
        "let fixed = 1\nparam spare = 1\ndataset data { format = raw; file_size = 1 MB }\nphase scan { read = data }",
    );
    let shown = [
        "plan nowhere.wl",
        "plan std/quikstart",
        "plan w.wl --workload v",
        "plan w.wl --set ranks",
        "plan w.wl --set rank=2 --set scan.worker=2 --set data.file_size=4k",
        "plan w.wl --set ranks=2 --set ranks=3",
        "plan w.wl --set fixed=2",
        "plan w.wl --set data.bytes=2B",
        "plan w.wl --set spare=2",
        "plan w.wl --units --rank 1",
        "plan w.wl --ops --phase scna",
        "exec w.wl --division closed",
        "exec w.wl --data ftp://host",
        "exec w.wl --set data.files=20_000",
    ]
    .map(|arguments| format!("$ wlrun {arguments}\n{}", sandbox.run(arguments).exits(2).stderr));
    assert_snapshot!(shown.concat());
    assert_eq!(Vec::from_iter(sandbox.tree("").into_keys()), ["w.wl"], "bad input leaves nothing behind");
}

#[test]
fn json_stays_valid_on_failure() {
    let sandbox = Sandbox::with("ranks = 0\ndataset data { format = raw; file_size = 1 MB }\nphase p { read = data }");
    for (command, list) in [("plan", "errors"), ("gen", "errors"), ("exec", "errors"), ("lint", "findings")] {
        let json = sandbox.run(&format!("{command} w.wl --format json")).exits(2).json();
        assert_eq!(codes(&json[list]), ["out_of_range"]);
        let error = &json[list][0];
        assert_eq!((&error["file"], &error["line"], &error["column"]), (&"w.wl".into(), &2.into(), &9.into()));
        let usage = sandbox.run(&format!("{command} w.wl --format json --no-such-flag")).exits(2).json();
        assert_eq!(codes(&usage[list]), ["usage"]);
    }
}
