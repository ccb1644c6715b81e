//! `wlrun fmt`. Its property tests are beside the formatter.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::support::sandbox::Sandbox;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const MESSY: &str = r#"

#Top.   
import"std/accelerators"
param   size=4KiB;let other = -  size*2


workload w
{ # why

  ranks=2 # two
  accelerator =
    h100   # the usual
  dataset data{format=raw;files=1_000;file_size=size;}
  phase p { read=data|shuffle
   # Deal out.
   |shard ( block : 2, );batch=1
      compute=match accelerator{h100=>1 ms
      _=>2ms}
  let far = [one_long_name_0, one_long_name_1, one_long_name_2, one_long_name_3, one_long_name_4, one_long_name_5, one_long_name_6, 7]
  let both = one_long_name_0 + one_long_name_1 >= one_long_name_2 and not one_long_name_3 or one_long_name_4 not  in [one_long_name_5]
  let call = max(
  1, # one
  2)
  # The end.

  }
  phase empty {

  }
}"#;

#[test]
fn the_layout() {
    let sandbox = Sandbox::new();
    sandbox.write("a.wl", MESSY);
    let ran = sandbox.shell("$WLRUN fmt < a.wl").exits(0);
    assert_eq!(sandbox.shell("$WLRUN fmt - < a.wl").exits(0).stdout, ran.stdout);
    insta::assert_snapshot!(ran.stdout);
}

#[test]
fn all_bundled_workloads_and_the_starter_are_formatted() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    sandbox.run(&format!("fmt --check workload.wl {ROOT}/workloads")).exits(0);
}

#[test]
fn check_names_the_files_and_changes_none() {
    let sandbox = Sandbox::new();
    for (name, text) in
        [("a.wl", "let a=1"), ("b/c.wl", "let c=1"), ("d.wl", "let d = 1\n"), (".e/f.wl", "let f=1"), ("g.txt", "?")]
    {
        sandbox.write(name, text);
    }
    let before = sandbox.tree("");
    assert_eq!(sandbox.run("fmt --check .").exits(1).stdout, "./a.wl is not formatted\n./b/c.wl is not formatted\n");
    sandbox.shell("$WLRUN fmt --check < a.wl").exits(1);
    assert_eq!(sandbox.tree(""), before);
    sandbox.run("fmt .").exits(0);
    sandbox.run("fmt --check .").exits(0);
    assert_eq!(sandbox.tree("").len(), before.len());
}

#[test]
fn a_file_with_a_syntax_error_is_left_alone_and_the_others_are_formatted() {
    let sandbox = Sandbox::new();
    sandbox.write("a.wl", "let a=(1");
    sandbox.write("b.wl", "let b=1");
    let ran = sandbox.run("fmt a.wl missing.wl b.wl").exits(2);
    assert!(ran.stderr.contains("wlrun::syntax") && ran.stderr.contains("cannot read missing.wl"), "{}", ran.stderr);
    assert_eq!([sandbox.read("a.wl"), sandbox.read("b.wl")], [&b"let a=(1"[..], b"let b = 1\n"]);
    assert_eq!(sandbox.shell("$WLRUN fmt < a.wl").exits(2).stdout, "");
}

#[test]
fn links_modes_and_line_ends_stay() {
    let sandbox = Sandbox::new();
    sandbox.write("a.wl", "\u{feff}let a=1 # é\r\nlet b=2");
    symlink("a.wl", sandbox.path("link.wl")).unwrap();
    fs::set_permissions(sandbox.path("a.wl"), fs::Permissions::from_mode(0o440)).unwrap();
    assert!(sandbox.run("fmt link.wl").exits(3).stderr.contains("read-only"));
    fs::set_permissions(sandbox.path("a.wl"), fs::Permissions::from_mode(0o640)).unwrap();
    sandbox.run("fmt link.wl").exits(0);
    assert_eq!(sandbox.read("a.wl"), "let a = 1  # é\r\nlet b = 2\r\n".as_bytes());
    assert!(sandbox.path("link.wl").is_symlink());
    assert_eq!(sandbox.path("a.wl").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_failed_write_leaves_the_old_text() {
    let sandbox = Sandbox::new();
    sandbox.write("a.wl", "let a=1");
    let before = sandbox.tree("");
    sandbox.shell("trap '' XFSZ; ulimit -f 0; $WLRUN fmt a.wl").exits(3);
    assert_eq!(sandbox.tree(""), before);
}

/// Without the origins, which name lines and quote their text.
fn plan_of(sandbox: &Sandbox) -> Value {
    let mut plan = sandbox.json("plan w.wl");
    for change in plan["overrides"].as_array_mut().unwrap() {
        change.as_object_mut().unwrap().retain(|key, _| key == "path" || key == "value");
    }
    plan
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn formatting_keeps_the_plan(
        name in prop::sample::select(&["quickstart", "examples/dlrm", "examples/filtered_columns", "examples/pretrain", "inference/kv_cache", "models/flux"][..]),
        gaps in prop::collection::vec("[ \t]{1,3}|\n{1,3}| # a, b;\n", 1..20),
    ) {
        let text = fs::read_to_string(format!("{ROOT}/workloads/{name}.wl")).unwrap();
        let (sandbox, mut gaps) = (Sandbox::new(), gaps.iter().cycle());
        sandbox.write("w.wl", &text);
        let plan = plan_of(&sandbox);
        let scramble = |line: &str| match line.contains(['#', '"']) {
            true => format!("{line}\n"),
            false => line.split_inclusive(['(', ',', '|', '{', ';']).map(|part| part.to_string() + gaps.next().unwrap()).collect::<String>() + "\n",
        };
        sandbox.write("w.wl", text.lines().map(scramble).collect::<String>());
        sandbox.run("fmt w.wl").exits(0);
        sandbox.run("fmt --check w.wl").exits(0);
        prop_assert_eq!(plan_of(&sandbox), plan);
    }
}
