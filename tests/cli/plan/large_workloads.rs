//! What keeps large workloads cheap must not change their figures.

use crate::support::sandbox::{Sandbox, codes};

#[test]
fn plan_and_lint_find_a_read_of_blocks_that_are_never_written() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; file_size = 1 MiB }
         phase put { write = data | blocks(128 KiB) | take(4) }; phase get { read = data }",
    );
    assert!(codes(&sandbox.json("lint w.wl")["findings"]).contains(&"unwritten_range"));
    assert!(sandbox.run("plan w.wl").exits(0).stderr.contains("never written"));
    let only_written = "--set get.read=data|blocks(128KiB)|take(4)";
    assert_eq!(sandbox.run(&format!("plan w.wl {only_written}")).exits(0).stderr, "");
    sandbox.run(&format!("exec w.wl {only_written}")).exits(0);
}

#[test]
fn lines_that_are_only_counted_give_the_same_totals() {
    let sandbox = Sandbox::with("dataset data { existing = \"*.csv\" }; phase p { read = data; request = 1 kB }");
    let lines: String = (0..5000).map(|number| format!("{number},1\n")).collect();
    sandbox.write("wl-data/a.csv", format!("a,b\n{lines}"));
    for flags in ["", "--set p.batch=1000", "--set p.decode=verify"] {
        let phase = sandbox.json(&format!("exec w.wl {flags}"))["phases"][0].take();
        assert!(phase["samples"] == 5000 && phase["bytes"] == lines.len() && phase["overhead_bytes"] == 4, "{flags}");
    }
}

#[test]
fn a_wide_table_has_the_values_that_were_declared() {
    let sandbox = Sandbox::with(
        "dataset data {
           format = parquet; samples_per_file = 9; samples_per_chunk = 5
           column dense { type = float32; count = 700 }; column ids { type = int64; count = 400; length = 3 }
         }
         phase p { read = data; decode = verify }",
    );
    assert_eq!(sandbox.json("exec w.wl")["phases"][0]["bytes"], 9 * (700 * 4 + 400 * 3 * 8));
}

#[test]
fn only_a_source_with_hundreds_of_unknown_names_loses_suggestions() {
    for (mistakes, are_all_helped) in [(100, true), (1000, false)] {
        let lets: String = (0..mistakes).map(|index| format!("let size{index} = sise{index}\n")).collect();
        let sandbox = Sandbox::with(&format!("{lets}dataset data {{ format = raw; file_size = 1 MiB }}"));
        let ran = sandbox.run("lint w.wl --format json").exits(2);
        assert_eq!(ran.stdout.matches("cannot find").count(), mistakes);
        assert!(ran.stdout.contains("did you mean `size0`"));
        assert_eq!(ran.stdout.matches("did you mean").count() == mistakes, are_all_helped);
    }
}

#[test]
fn a_simulation_of_a_million_files_of_varied_samples_moves_their_mean() {
    let sandbox = Sandbox::with(
        "ranks = 1000
         dataset data {
           format = tfrecord; files = 1e6; samples_per_file = 1000; sample_size = normal(100 kB, stdev: 10 kB)
           storage.bandwidth = 10 GB/s
         }
         phase p { read = data | samples | shuffle | shard; batch = 4; compute = 1 ms }",
    );
    let ran = sandbox.shell("ulimit -t 60; \"$WLRUN\" simulate w.wl --format json").exits(0);
    assert!((ran.json()["phases"][0]["bytes"].as_f64().unwrap() / 1e14 - 1.0).abs() < 0.01);
}
