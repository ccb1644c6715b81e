//! What the manual says of expressions, names and deriving, observed through plans.

use crate::support::sandbox::Sandbox;

const SCAN: &str = "dataset data { format = raw; file_size = 1 MB }\nphase scan { read = data }";

/// The value of a count, after `declarations`.
#[track_caller]
fn count(declarations: &str, expression: &str) -> u64 {
    let sandbox = Sandbox::new();
    sandbox.write("w.wl", format!("{declarations}\nworkload w {{\nranks = {expression}\n{SCAN}\n}}"));
    sandbox.json("plan w.wl")["ranks"].as_u64().unwrap()
}

#[test]
fn arithmetic_is_exact_and_has_units() {
    let cases = [
        ("1 + 2 * 3 - -1", 8),
        ("(0.1 + 0.2) * 10", 3),
        ("1 / 3 * 3", 1),
        ("1 MiB / 1 KiB", 1024),
        ("1 GB / 1 MB", 1000),
        ("1 h / 1 min + 1 ms / 250 µs + 1 us / 500 ns", 66),
        ("16.5 GB/s * 2 s / 1 GB", 33),
        ("200/s * 1 min", 12_000),
        ("1e3 * 90%", 900),
        ("floor(7 / 2) + ceil(7 / 2) + mod(7, 4) + min(5, 2) + max(5, 2)", 17),
        ("sum([1, 2, 3,]) + count([4, 4]) + mean([2, 4]) + sum(skip([9, 1], 1))", 12),
        ("mean(normal(5 kB, stdev: 1 kB)) / 1 kB", 5),
        ("1 +\n  2", 3),
    ];
    for (expression, value) in cases {
        assert_eq!(count("", expression), value, "{expression}");
    }
}

#[test]
fn conditions_hold() {
    let conditions = [
        "1 kB < 1 KiB and 1 s >= 1000 ms and 2 != 3",
        "not false or false",
        "2 in [1, 2] and 3 not in [1, 2]",
        "all([true, true]) and any([false, true]) and not all([true, false])",
        "\"{1 + 1} {{x}}\" == \"2 {{x}}\"",
        "h100.name == \"h100\" and [v100, h200].memory == [32 GiB, 141 GiB]",
    ];
    for condition in conditions {
        let expression = format!("match {condition} {{ true => 2, _ => 1 }}");
        assert_eq!(count("import \"std/accelerators\"", &expression), 2, "{condition}");
    }
}

#[test]
fn declared_names_come_before_defaults_and_built_in_words() {
    assert_eq!(count("param ranks = 3", "ranks"), 3);
    assert_eq!(count("let npz = 4", "npz"), 4);
    assert_eq!(count("let a = b + 1\nlet b = 1", "a"), 2);
    assert_eq!(count("let n = 1", "n\nlet n = 5"), 5);
    assert_eq!(count("", "scan.workers + data.samples"), 2);
}

#[test]
fn imports_are_relative_and_may_be_circular() {
    let sandbox = Sandbox::new();
    sandbox.write("lib/a.wl", "import \"b.wl\" as other\nlet one = 1\nlet three = other.two + 1");
    sandbox.write("lib/b.wl", "import \"a\"\nlet two = one + 1");
    sandbox.write("w.wl", format!("import \"lib/a\"\nworkload w {{ ranks = three\n{SCAN} }}"));
    assert_eq!(sandbox.json("plan w")["ranks"], 3);
}

#[test]
fn derived_workloads_bind_late_and_share_data() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.wl",
        "param each = 10
         workload base {
           ranks = 2
           dataset data { format = raw; files = ranks * each; file_size = 1 kB }
           phase warm { read = data }
           phase train { read = data | shard; batch = 5; steps = 1 }
         }
         workload derived extends base {
           ranks = 4
           warm = none
           train.steps = none
           phase check { read = data | take(1) }
           phase train { epochs = 3 }
         }",
    );
    let plan = sandbox.json("plan w.wl --set each=20");
    assert_eq!((&plan["datasets"][0]["files"], &plan["datasets"][0]["path"]), (&80.into(), &"base/data".into()));
    let phases = plan["phases"].as_array().unwrap();
    assert_eq!(Vec::from_iter(phases.iter().map(|phase| &phase["name"])), ["train", "check"]);
    assert_eq!([&phases[0]["epochs"], &phases[0]["steps_per_epoch"]], [3, 4]);
    let base = sandbox.json("plan w.wl --workload base --set data.path=a/{b}");
    assert_eq!((&base["ranks"], &base["datasets"][0]["path"]), (&2.into(), &"a/{b}".into()));
}

#[test]
fn files_may_be_saved_as_windows_saves_them() {
    let (sandbox, text) = (Sandbox::new(), include_str!("../../../workloads/quickstart.wl"));
    let marked = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n").replace("  ", "\t"));
    sandbox.write("utf8.wl", &marked);
    sandbox.write("utf16.wl", marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    for file in ["utf8.wl", "utf16.wl"] {
        assert_eq!(sandbox.run(&format!("plan {file}")).stdout, sandbox.run("plan std/quickstart").stdout);
    }
}

#[test]
fn no_prefix_of_a_source_makes_the_compiler_panic() {
    let text = include_str!("../../../workloads/examples/dlrm.wl");
    let compiled = (0..=text.len()).map(|end| wlrun::Compiler::new().compile_text("w.wl", &text[..end]));
    for error in compiled.filter_map(Result::err) {
        assert!(error.to_string().contains("wlrun::"));
    }
}
