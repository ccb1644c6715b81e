//! An import means the same as its original, or is refused.

use crate::support::sandbox::Sandbox;

#[test]
fn each_difference_is_an_error_at_its_place_or_a_comment_at_the_top() {
    let sandbox = Sandbox::new();
    sandbox.write("a.fio", "[a]\nsize=1m\nzonemode=strided\ngroup_reporting\nfirst_unknown=1\n");
    let refused = sandbox.run("import a.fio").exits(2);
    assert_eq!(refused.stdout, "");
    for named in ["`zonemode", "a.fio:3", "`first_unknown", "a.fio:5", "--approximate"] {
        assert!(refused.stderr.contains(named), "{named}: {}", refused.stderr);
    }

    let text = sandbox.run("import --approximate a.fio").exits(0).stdout;
    let listed: Vec<_> = text.lines().take_while(|line| line.starts_with('#')).skip(1).collect();
    assert!(
        matches!(listed[..], [zones, unknown]
        if zones.starts_with("# - a.fio:3: ") && unknown.starts_with("# - a.fio:5: ")),
        "{text}"
    );
    sandbox.write("w.wl", text);
    sandbox.run("fmt --check w.wl").exits(0);
    assert_eq!(sandbox.run("plan w.wl --ops").exits(0).lines().len(), 256);
}

#[test]
fn an_exact_import_is_the_same_with_approximate() {
    let sandbox = Sandbox::new();
    sandbox.write("a.fio", "[a]\nsize=1m\n");
    assert_eq!(sandbox.run("import --approximate a.fio").exits(0).stdout, sandbox.run("import a.fio").exits(0).stdout);
}

#[test]
fn a_line_break_in_a_name_stays_within_its_comment() {
    let sandbox = Sandbox::new();
    sandbox.write("a\nparam b = 1\r.fio", "[a]\nsize=1m\nzonemode=strided\n");
    let text = sandbox.shell("$WLRUN import --approximate *.fio").exits(0).stdout;
    assert!(text.lines().nth(1).unwrap().starts_with("# - a\\nparam b = 1\\r.fio:3: "), "{text}");
}
