//! Storage that deduplicates gains nothing from wlrun's bytes, and they still verify.

use std::collections::HashSet;

use crate::support::datasets::{datasets, generated};
use crate::support::sandbox::{Sandbox, codes, ways};

/// The 64-byte blocks of all stored files.
fn blocks(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let files = sandbox.tree("wl-data").into_iter().filter(|(name, _)| !name.contains(".wlrun"));
    files.flat_map(|(_, bytes)| bytes.chunks(64).map(Vec::from).collect::<Vec<_>>()).collect()
}

fn distinct(blocks: &[Vec<u8>]) -> usize {
    blocks.iter().collect::<HashSet<_>>().len()
}

/// `w.wl` reads a dataset, and `fill.wl` writes it with these fields.
fn rewritable(dataset: &str, fill: &str) -> Sandbox {
    let sandbox = generated(dataset, "read = data; decode = verify");
    sandbox.write("fill.wl", format!("workload w {{ dataset data {{ {dataset} }}; phase p {{ {fill} }} }}"));
    sandbox
}

#[test]
fn datasets_models_and_runs_share_no_block() {
    let sandbox = Sandbox::with(
        "dataset a { format = raw; files = 2; file_size = 4 KiB }; dataset b { format = raw; files = 2; file_size = 4 KiB }
         model m { size = 4 KiB }; model n { size = 4 KiB }
         phase p { write = a }; phase q { write = b }; phase s { save = m; epochs = 2 }; phase t { save = n }",
    );
    sandbox.run("gen w.wl --set p.write=none --set p.read=a --set q.write=none --set q.read=b").exits(0);
    let mut all = blocks(&sandbox);
    for _ in 0..2 {
        sandbox.run("exec w.wl").exits(0);
        all.extend(blocks(&sandbox));
    }
    assert_eq!((all.len(), distinct(&all)), (18 * 64, 18 * 64));
}

#[test]
fn each_format_is_rewritten_with_new_bytes_that_verify() {
    for dataset in datasets() {
        let sandbox = rewritable(&dataset, "write = data; epochs = 2");
        let before = blocks(&sandbox);
        sandbox.run("exec fill.wl").exits(0);
        let both = [before, blocks(&sandbox)].concat();
        // Two files have 60,000 bytes of payload, in each of two versions.
        let is_text = dataset.contains("csv") || dataset.contains("jsonl");
        let payload_blocks = if is_text { 30_000 / 64 } else { 54_000 / 64 };
        assert!(distinct(&both) > 2 * payload_blocks, "{dataset}");
        assert!(sandbox.is_as_generated("wl-data/w/data", ""), "{dataset}");
        sandbox.run("exec w.wl").exits(0);
    }
}

#[test]
fn a_rewrite_that_ends_early_leaves_valid_files() {
    for dataset in datasets() {
        for fill in ["write = data; request = 2 kB; rate = 100 kB/s; duration = 0.15 s", "write = data | take(1)"] {
            let sandbox = rewritable(&dataset, fill);
            sandbox.run("exec fill.wl").exits(0);
            for decode in ["verify", "full"] {
                let ran = sandbox.run(&format!("exec w.wl --set p.decode={decode}"));
                assert_eq!(ran.status, Some(0), "{dataset}; {fill}\n{}", ran.stderr);
            }
        }
    }
}

#[test]
fn a_file_of_many_versions_verifies_and_shows_damage() {
    let sandbox = rewritable("format = raw; file_size = 1 MiB", "write = data | blocks(4 KiB) | draw(8); epochs = 3");
    for way in ways() {
        sandbox.run(&format!("exec fill.wl {way}")).exits(0);
        sandbox.run("exec w.wl").exits(0);
    }
    let name = "wl-data/w/data/00000000.bin";
    let mut bytes = sandbox.read(name);
    bytes[5000..5016].fill(0);
    sandbox.write(name, bytes);
    assert_eq!(codes(&sandbox.run("exec w.wl --format json").exits(3).json()["errors"]), ["corrupt_file"]);
}

#[test]
fn a_copy_verifies_with_the_bytes_of_its_source() {
    let fields = "format = tfrecord; files = 2; samples_per_file = 4; sample_size = 1 kB";
    let sandbox = Sandbox::with(&format!(
        "dataset a {{ {fields} }}; dataset b {{ {fields} }}
         phase fill {{ write = a }}; phase stage {{ copy = a; to = b }}; phase p {{ read = b; decode = verify }}"
    ));
    for command in ["exec w.wl", "exec w.wl", "exec w.wl --phase fill", "exec w.wl --phase p"] {
        sandbox.run(command).exits(0);
    }
}

#[test]
fn the_payload_of_a_salted_checkpoint_is_pinned() {
    let sandbox = Sandbox::with("model m { size = 16 B }; phase s { save = m }; phase p { load = m; decode = verify }");
    sandbox.run("exec w.wl").exits(0);
    let mut ledger: serde_json::Value =
        serde_json::from_slice(&sandbox.read("wl-data/w/m/.wlrun-checkpoints.json")).unwrap();
    ledger["salts"]["0"] = 7.into();
    sandbox.write("wl-data/w/m/.wlrun-checkpoints.json", ledger.to_string());
    let name = sandbox.tree("wl-data/w/m/000000").into_keys().next().unwrap();
    // A separate implementation of the generator gave these two words.
    let words = [0xc86c_d299_5b5d_04a0_u64, 0xb5dd_b528_cb40_2481];
    sandbox.write(&format!("wl-data/w/m/000000/{name}"), words.map(u64::to_le_bytes).concat());
    sandbox.run("exec w.wl --phase p").exits(0);
}

#[test]
fn a_mix_repeats_the_stored_bytes_after_a_partial_rewrite() {
    for format in ["hdf5; compression = gzip; samples_per_chunk = 2", "parquet", "tfrecord"] {
        let sandbox = Sandbox::with(&format!(
            "dataset data {{ format = {format}; files = 12; samples_per_file = 8; sample_size = 4 KiB }}
             phase first {{ read = data }}; phase part {{ write = data | take(3) }}
             phase p {{ mix = [r, w]; workers = 4; epochs = 5
               phase r {{ share = 50%; read = data | shuffle; decode = verify }}
               phase w {{ share = 50%; write = data | shuffle }} }}"
        ));
        sandbox.run("exec w.wl").exits(0);
    }
}
