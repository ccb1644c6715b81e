//! `copy` of existing data.

use std::collections::BTreeMap;
use std::fs;

use crate::support::datasets::datasets;
use crate::support::sandbox::{Sandbox, codes, wait_until};
use crate::support::simulation::assert_near;

const COPY: &str = "fast/w/local";
const TRAIN: &str = "phase train { read = local | shard }";

fn staged(dataset: &str, stage: &str, train: &str) -> String {
    format!(
        r#"ranks = 2; storage disk {{ url = "fast" }}
        dataset data {{ {dataset} }}; dataset local extends data {{ storage = disk }}
        phase stage {{ copy = data | shard; to = local; {stage} }}; {train}"#
    )
}

fn with_files(stage: &str) -> Sandbox {
    let sandbox = Sandbox::with(&staged(r#"existing = "**/*.bin"; format = raw"#, stage, TRAIN));
    for (name, len) in [("a/1.bin", 20_000), ("a/empty.bin", 0), ("b/deep/2.bin", 30_000), ("3.bin", 5)] {
        sandbox.write(&format!("wl-data/{name}"), name.bytes().cycle().take(len).collect::<Vec<u8>>());
    }
    sandbox
}

fn without_bookkeeping(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    sandbox.tree(folder).into_iter().filter(|(name, _)| !name.contains(".wlrun-")).collect()
}

#[track_caller]
fn fails_with(sandbox: &Sandbox, arguments: &str, code: &str) {
    let ran = sandbox.run(&format!("{arguments} --format json"));
    assert_eq!(codes(&ran.json()["errors"]), [code], "{}", ran.stdout);
}

#[test]
fn every_format_is_copied_byte_for_byte_and_decodes_as_its_source_does() {
    let reads = "phase there { read = data | samples | shard; decode = verify }
        phase here { read = local | samples | shard; decode = verify }";
    for dataset in datasets() {
        let sandbox = Sandbox::in_memory(&format!("dataset data {{ {dataset} }}"));
        sandbox.run("gen w.wl").exits(0);
        let format = dataset.split(';').next().unwrap();
        let existing = format!(r#"existing = "w/data/0*"; {format}"#);
        let existing = if format.ends_with("indexed_binary") { existing.replace("0*", "*.bin") } else { existing };
        sandbox.write("w.wl", format!("workload w {{ {} }}", staged(&existing, "request = 8 KiB", reads)));
        let source = without_bookkeeping(&sandbox, "wl-data");
        let phases = &sandbox.json("exec w.wl")["phases"];
        assert!(without_bookkeeping(&sandbox, COPY) == source, "{dataset}");
        assert_eq!(phases[0]["bytes"], source.values().map(Vec::len).sum::<usize>(), "{dataset}");
        assert!(phases[1]["checksum"].is_string() && phases[1]["checksum"] == phases[2]["checksum"], "{dataset}");
        sandbox.run("clean w.wl").exits(0);
        assert!(!sandbox.path("fast").exists() || sandbox.tree("fast").is_empty(), "{dataset}");
        assert!(without_bookkeeping(&sandbox, "wl-data") == source, "{dataset}");
    }
}

#[test]
fn a_later_run_reads_a_copy_only_while_it_is_complete_and_current() {
    let sandbox = with_files("");
    fails_with(&sandbox, "exec w.wl --phase train", "missing_data");
    sandbox.run("exec w.wl --phase stage").exits(0);
    assert_eq!(sandbox.json("exec w.wl --phase train")["phases"][1]["bytes"], 50_005);
    fs::remove_file(sandbox.path("wl-data/a/1.bin")).unwrap();
    sandbox.write("wl-data/3.bin", "other");
    fails_with(&sandbox, "exec w.wl --phase train", "missing_data");
    fs::remove_file(sandbox.path(&format!("{COPY}/a/1.bin"))).unwrap();
    sandbox.run("exec w.wl").exits(0);
    assert!(without_bookkeeping(&sandbox, COPY) == sandbox.tree("wl-data"));
}

#[test]
fn a_copy_that_was_edited_anywhere_is_neither_replaced_nor_removed() {
    // The second edit puts the modification time back.
    for afterwards in ["true", "touch -r ../time 2.bin"] {
        let sandbox = with_files("");
        sandbox.run("exec w.wl").exits(0);
        let edit = "touch -r 2.bin ../time; printf '!' | dd of=2.bin bs=1 seek=29999 conv=notrunc";
        sandbox.shell(&format!("cd {COPY}/b/deep; {edit}; {afterwards}; rm ../time; touch ../../a/1.bin")).exits(0);
        let edited = sandbox.read(&format!("{COPY}/b/deep/2.bin"));
        assert!(sandbox.run("exec w.wl").exits(2).stderr.contains("2.bin"));
        let said = sandbox.run("clean w.wl").exits(0).stdout;
        assert!(said.contains("b/deep/2.bin, which is not as wlrun wrote it"), "{said}");
        // A file that was only touched still equals its source, and is removed.
        assert!(sandbox.tree(COPY) == BTreeMap::from([("b/deep/2.bin".to_string(), edited)]));
    }
}

#[test]
fn a_copy_whose_source_is_gone_is_neither_replaced_nor_removed() {
    let link_to_copy = format!("mv wl-data/a/1.bin away; ln -s $PWD/{COPY}/a/1.bin wl-data/a/1.bin");
    for (lose, restore, refusal, kept) in [
        ("mv wl-data/a/1.bin away", "mv away wl-data/a/1.bin", "foreign_folder", &["a/1.bin"][..]),
        (
            "mv wl-data/a/1.bin away; printf x >wl-data/a/1.bin",
            "mv away wl-data/a/1.bin",
            "foreign_folder",
            &["a/1.bin"],
        ),
        (&link_to_copy, "mv away wl-data/a/1.bin", "foreign_folder", &["a/1.bin"]),
        ("mv wl-data away", "mv away wl-data", "missing_data", &["3.bin", "a/1.bin", "b/deep/2.bin"]),
    ] {
        let sandbox = with_files("");
        let mut expected = sandbox.tree("wl-data");
        expected.retain(|name, _| kept.contains(&name.as_str()));
        sandbox.run("exec w.wl").exits(0);
        sandbox.shell(lose).exits(0);
        fails_with(&sandbox, "exec w.wl", refusal);
        let said = sandbox.run("clean w.wl").exits(0).stdout;
        assert!(said.contains("a/1.bin, because its source is gone"), "{said}");
        let cleaned = sandbox.json("clean w.wl");
        assert_eq!(cleaned["datasets"][1]["orphaned_files"].as_array().unwrap().len(), kept.len());
        assert!(without_bookkeeping(&sandbox, COPY) == expected, "{lose}");
        sandbox.shell(restore).exits(0);
        sandbox.run("clean w.wl").exits(0);
        assert!(!sandbox.path(COPY).exists(), "{lose}");
    }
}

#[test]
fn the_plan_of_a_copy_streams_its_source() {
    let plan = with_files("").json("plan w.wl");
    assert_eq!(plan["phases"][0]["stages"][0]["stage"], "data");
    assert_eq!(plan["phases"][1]["stages"][0]["stage"], "local");
}

#[test]
fn a_killed_copy_is_incomplete_and_can_be_cleaned() {
    let sandbox = with_files("request = 4 KiB; rate = 10/s");
    let mut child = sandbox.start("exec w.wl");
    let is_begun = |name: &str| fs::metadata(sandbox.path(&format!("{COPY}/{name}"))).is_ok_and(|file| file.len() > 0);
    wait_until(|| is_begun("a/1.bin"));
    child.kill().unwrap();
    child.wait().unwrap();
    fails_with(&sandbox, "exec w.wl --phase train", "missing_data");
    sandbox.run("clean w.wl").exits(0);
    assert!(!sandbox.path(COPY).exists());
}

#[test]
fn after_a_duration_later_phases_see_only_whole_files() {
    let sandbox = with_files("request = 4 KiB; rate = 20/s; duration = 150 ms");
    let phases = &sandbox.json("exec w.wl --set ranks=1")["phases"];
    assert_eq!((&phases[0]["status"], &phases[1]["bytes"]), (&"capped".into(), &5.into()));
    fails_with(&sandbox, "exec w.wl --phase train", "missing_data");
}

#[test]
fn files_that_wlrun_did_not_write_are_never_replaced_or_removed() {
    let sandbox = with_files("");
    sandbox.write(&format!("{COPY}/mine"), "precious");
    fails_with(&sandbox, "exec w.wl", "foreign_folder");
    fs::remove_file(sandbox.path(&format!("{COPY}/mine"))).unwrap();
    sandbox.run("exec w.wl").exits(0);

    // A new file of the source has a name that the user has taken in the copy.
    sandbox.write("wl-data/new.bin", "new");
    sandbox.write(&format!("{COPY}/new.bin"), "mine");
    fails_with(&sandbox, "exec w.wl", "foreign_folder");
    fs::remove_file(sandbox.path("wl-data/new.bin")).unwrap();
    sandbox.write(&format!("{COPY}/3.bin"), "mine!");
    fails_with(&sandbox, "exec w.wl", "foreign_folder");
    // A link must not lead `clean` into the source.
    fs::remove_dir_all(sandbox.path(&format!("{COPY}/a"))).unwrap();
    std::os::unix::fs::symlink(sandbox.path("wl-data/a"), sandbox.path(&format!("{COPY}/a"))).unwrap();
    let source = sandbox.tree("wl-data");
    sandbox.run("clean w.wl").exits(0);
    fs::remove_file(sandbox.path(&format!("{COPY}/a"))).unwrap();
    assert_eq!(Vec::from_iter(sandbox.tree(COPY).into_keys()), ["3.bin", "new.bin"]);
    assert!(sandbox.tree("wl-data") == source);
}

#[test]
fn a_copy_must_lie_apart_from_its_source_and_describe_the_same_files() {
    let sandbox = with_files("");
    let source = sandbox.tree("wl-data");
    fails_with(&sandbox, r#"exec w.wl --set disk.url="wl-data/a""#, "bad_path");
    assert!(sandbox.tree("wl-data") == source);
    assert!(sandbox.run("plan w.wl --set local.files=2").exits(2).stderr.contains("describes other files"));
}

#[test]
fn a_simulation_copies_the_same_bytes() {
    let sandbox = with_files("");
    sandbox.write("s.wl", "storage s { latency = 1 ms }");
    let phases = &sandbox.json("simulate w.wl --storage s.wl --set ranks=1")["phases"];
    assert_eq!(phases[0]["bytes"], 50_005);
    // Each of the four files takes one read and one write.
    assert_near(&phases[0]["seconds"], 0.008, 1e-3);
    assert!(!sandbox.path("fast").exists());
}
