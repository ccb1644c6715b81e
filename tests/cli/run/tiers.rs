//! A cache in front of storage, and staging to storage of a host's own.

use crate::support::sandbox::{Sandbox, assert_close, codes};

fn cached(capacity: &str, phase: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let source = format!(
        "storage hdd {{ url = \"slow\" }}
         storage ssd {{ url = \"fast\"; capacity = {capacity}; backing = hdd }}
         workload w {{
           dataset data {{ format = npy; files = 50; sample_size = 40 KiB - 200 B; storage = ssd }}
           phase p {{ {phase}; decode = verify }}
         }}"
    );
    sandbox.write("w.wl", source);
    sandbox
}

#[test]
fn what_fits_is_fetched_once() {
    for flags in ["", "--set p.io=direct", "--set p.depth=4 --set p.request=8KiB", "--set p.request=5000B"] {
        let sandbox = cached("4 MiB", "read = data | shuffle; epochs = 4; workers = 3");
        let phase = &sandbox.json(&format!("exec w.wl {flags}"))["phases"][0];
        let stored: usize =
            sandbox.tree("slow").iter().filter(|(name, _)| name.ends_with(".npy")).map(|(_, bytes)| bytes.len()).sum();
        assert_eq!(phase["tier"]["backing_bytes"], stored, "{flags}");
        assert_eq!(phase["tier"]["written_bytes"], sandbox.read("fast/wlrun-cache/.wlrun-cache.bin").len());
        assert_eq!(phase["epochs"][3]["hit_ratio"], 1.0);
        if !flags.contains("5000") {
            assert_close(&phase["tier"]["hit_ratio"], 0.75);
        }
    }
}

#[test]
fn the_hit_ratio_of_even_draws_is_the_share_that_fits_and_the_bound_holds() {
    let sandbox = cached("400 KiB", "read = data | draw(4000); cache = keep");
    let ratio = sandbox.json("exec w.wl")["phases"][0]["tier"]["hit_ratio"].as_f64().unwrap();
    assert!((0.17..0.23).contains(&ratio), "{ratio}");
    // The lock file holds 42 bytes, which say which file is the cache's.
    assert_eq!(sandbox.tree("fast").values().map(Vec::len).sum::<usize>(), (400 << 10) + 42);

    let skewed = sandbox.json("exec w.wl --set p.workers=4 --set p.read=data|draw(4000,by:hot(10%,gets:90%))");
    assert!(skewed["phases"][0]["tier"]["hit_ratio"].as_f64().unwrap() > 0.6);
    sandbox.run("clean w.wl").exits(0);
    assert!(!sandbox.path("fast/wlrun-cache").exists());
}

#[test]
fn a_cache_keeps_out_of_a_folder_that_is_not_its_own() {
    let sandbox = cached("1 MiB", "read = data");
    sandbox.write("fast/wlrun-cache/notes.txt", "mine");
    assert_eq!(codes(&sandbox.run("exec w.wl --format json").exits(2).json()["errors"]), ["foreign_folder"]);
    sandbox.run("clean w.wl").exits(0);
    assert_eq!(Vec::from_iter(sandbox.tree("fast").into_keys()), ["wlrun-cache/notes.txt"]);
}

fn staged(dataset: &str, stream: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let source = format!(
        "storage nvme {{ url = \"local\"; scope = host }}
         workload w {{
           ranks = 4; cluster.hosts = 2
           dataset remote {{ files = 12; samples_per_file = 5; sample_size = normal(9 kB, stdev: 1 kB); {dataset} }}
           dataset local extends remote {{ storage = nvme }}
           phase stage {{ copy = remote | shard; to = local; request = 16 KiB; depth = 2 }}
           phase train {{ read = {stream}; decode = verify; epochs = 2 }}
         }}"
    );
    sandbox.write("w.wl", source);
    sandbox
}

#[test]
fn a_copy_is_the_same_files() {
    for format in ["raw", "npz", "parquet; compression = zstd", "tfrecord; compression = gzip", "indexed_binary"] {
        let sandbox = staged(&format!("format = {format}"), "local | shard | samples | shuffle");
        let result = sandbox.json("exec w.wl --set cluster.hosts=1");
        let data =
            |folder| sandbox.tree(folder).into_iter().filter(|(name, _)| !name.starts_with('.')).collect::<Vec<_>>();
        assert!(data("local/w/local").len() >= 12 && data("local/w/local") == data("wl-data/w/remote"), "{format}");
        assert_eq!([&result["phases"][0]["samples"], &result["phases"][1]["samples"]], [60, 120]);
        assert_eq!(result["plan"]["phases"][1]["staged_by"], "stage");
    }
}

#[test]
fn the_plan_proves_that_each_host_reads_what_it_staged() {
    let plan = |stream, flags: &str| staged("format = raw", stream).run(&format!("plan w.wl --format json {flags}"));
    plan("local | shard | shuffle", "").exits(0);
    plan("local | shard | shuffle", "--set remote.files=1e10").exits(0);
    // Each rank reads its neighbour's files, and ranks 0 and 1 share a host, as do 2 and 3.
    plan("local | reverse | shard", "--set remote.files=14").exits(0);
    plan("local | shuffle | shard", "--set cluster.hosts=1").exits(0);
    for (stream, flags) in
        [("local | shuffle | shard", ""), ("local | shard(contiguous)", ""), ("local | shard", "--set train.shift=1")]
    {
        assert_eq!(codes(&plan(stream, flags).exits(2).json()["errors"]), ["unwritten_range"], "{stream}");
    }
    let contiguous = plan("local | shard(contiguous)", "").json();
    assert!(contiguous["errors"][0]["message"].as_str().unwrap().contains("rank 0 may read"));
}

#[test]
fn the_plan_claims_no_proof_of_what_only_the_run_can_show() {
    let sandbox = staged("format = raw", "local | shard");
    assert!(sandbox.json("plan w.wl --set stage.duration=1ms")["phases"][1]["staged_by"].is_null());
    sandbox.write("v.wl", "import \"w\"\nworkload v extends w { phase drop { delete = local | shard }; phase late { read = local | shard } }");
    let plan = sandbox.json("plan v.wl");
    assert_eq!([1, 2, 3].map(|nth| plan["phases"][nth]["staged_by"].is_null()), [false, true, true]);
}
