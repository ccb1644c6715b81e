//! SIGKILL at 100 moments of each command that stores something.

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::sandbox::{Sandbox, codes};

const MOMENTS: usize = 100;

/// Calls `check` after each kill. Each run starts without data, and most moments are late, when it is made.
fn kill_again_and_again(sandbox: &Sandbox, command: &str, check: impl Fn()) {
    kill_after(sandbox, || _ = fs::remove_dir_all(sandbox.path("wl-data")), command, check);
}

fn kill_after(sandbox: &Sandbox, prepare: impl Fn(), command: &str, check: impl Fn()) {
    let start = || {
        prepare();
        (Instant::now(), sandbox.start(command))
    };
    let time = |(began, mut child): (Instant, std::process::Child)| child.wait().map(|_| began.elapsed()).unwrap();
    let (mut whole, mut random) = (time(start()).min(time(start())), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let mut killed = 0;
    for _ in 0..MOMENTS {
        let mut child = start().1;
        std::thread::sleep(whole.mul_f64((f64::from(random.next_u32()) / f64::from(u32::MAX)).sqrt()));
        child.kill().unwrap();
        let was_killed = child.wait().unwrap().code().is_none();
        killed += usize::from(was_killed);
        // The estimate of a whole run's time adapts to the machine's load.
        whole = whole.mul_f64(if was_killed { 1.02 } else { 0.8 });
        check();
    }
    assert!(killed > 0, "every run ended before its kill");
}

fn payload(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    sandbox.tree("wl-data").into_iter().filter(|(name, _)| !name.contains("/.wlrun")).collect()
}

/// Each write has bytes of its own.
fn lengths(sandbox: &Sandbox) -> Vec<(String, usize)> {
    payload(sandbox).into_iter().map(|(name, bytes)| (name, bytes.len())).collect()
}

#[test]
fn after_a_killed_gen_the_next_makes_the_same_data() {
    let dataset = |(name, more): (&str, &str)| {
        format!(
            "dataset {name}_data {{ format = {name}; files = 3; samples_per_file = 4; sample_size = 150 kB; {more} }}\n"
        )
    };
    let formats =
        [("npz", ""), ("parquet", ""), ("tfrecord", "compression = gzip"), ("zarr", ""), ("indexed_binary", "")];
    let sandbox = Sandbox::with(&formats.map(dataset).concat());
    sandbox.run("gen w.wl").exits(0);
    let whole = payload(&sandbox);
    kill_again_and_again(&sandbox, "gen w.wl", || {
        sandbox.run("gen w.wl").exits(0);
        assert!(payload(&sandbox) == whole);
    });
}

#[test]
fn after_a_killed_write_a_reader_gets_all_the_data_or_none() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data { format = raw; files = 8; file_size = 1 MB }
         phase fill { write = data | blocks(250 kB) | shuffle | shard; cache = keep }
         phase scan { read = data | shard; decode = verify; cache = keep }",
    );
    sandbox.run("exec w.wl").exits(0);
    let whole = lengths(&sandbox);
    kill_again_and_again(&sandbox, "exec w.wl --out r", || {
        let scan = sandbox.run("exec w.wl --phase scan --format json --out r").json();
        assert!(scan["phases"][1]["bytes"] == 8_000_000 || codes(&scan["errors"]) == ["missing_data"], "{scan}");
        sandbox.run("exec w.wl --out r").exits(0);
        assert!(lengths(&sandbox) == whole);
        fs::remove_dir_all(sandbox.path("r")).unwrap();
    });
}

#[test]
fn after_a_killed_save_the_newest_whole_checkpoint_loads() {
    let sandbox = Sandbox::with(
        "ranks = 2
         model m { size = 4 MB; zero = 3; keep = 2 }
         phase save { save = m; epochs = 3 }
         phase load { load = m; decode = verify }",
    );
    sandbox.run("exec w.wl").exits(0);
    let whole = lengths(&sandbox);
    kill_again_and_again(&sandbox, "exec w.wl --phase save", || {
        let load = sandbox.run("exec w.wl --phase load --format json").json();
        assert!(load["phases"][1]["bytes"] == 4_000_000 || codes(&load["errors"]) == ["missing_data"], "{load}");
        sandbox.run("exec w.wl").exits(0);
        assert!(lengths(&sandbox) == whole);
    });
}

#[test]
fn after_a_killed_rewrite_a_reader_gets_valid_data_or_none() {
    let sandbox = Sandbox::with(
        "dataset plain { format = raw; files = 4; file_size = 500 kB }
         dataset summed { format = npz; files = 4; sample_size = 500 kB }
         phase fill_plain { write = plain; request = 50 kB; cache = keep }
         phase fill_summed { write = summed; request = 50 kB; cache = keep }
         phase verify { read = plain; decode = verify; cache = keep }
         phase decode { read = summed; decode = full; cache = keep }",
    );
    let write = "exec w.wl --phase fill_plain --phase fill_summed --format json";
    kill_after(
        &sandbox,
        || _ = sandbox.run(write).exits(0),
        write,
        || {
            sandbox.run("exec w.wl --phase verify --format json").exits(0);
            let decoded = sandbox.run("exec w.wl --phase decode --format json").json();
            assert!(
                decoded["phases"][3]["bytes"] == 2_000_000 || codes(&decoded["errors"]) == ["missing_data"],
                "{decoded}"
            );
        },
    );
}
