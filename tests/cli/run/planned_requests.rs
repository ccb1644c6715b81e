//! What the kernel sees, held against `plan --ops`.

use crate::support::datasets::{datasets, generated};
use crate::support::sandbox::{Sandbox, engines};

/// `read` or `write`, a path inside the storage, an offset and a length.
type Op = (String, String, u64, u64);

/// Each thread's requests for data files, in order.
fn traced(sandbox: &Sandbox) -> Vec<Vec<Op>> {
    traced_under(sandbox, "")
}

/// Each process that `launcher` starts is traced.
pub fn traced_under(sandbox: &Sandbox, launcher: &str) -> Vec<Vec<Op>> {
    let strace = "strace -ff -y -s0 -o trace/thread -e trace=read,write,readv,writev,pread64,pwrite64";
    sandbox
        .shell(&format!(
            "rm -rf trace; mkdir trace && {launcher} {strace} \"$WLRUN\" exec w.wl --engine threads --out out"
        ))
        .exits(0);
    // As in: pread64(5</data/0.bin>, ""..., 4096, 8192) = 4096
    let parse = |line: &str| {
        let (path, rest) = line.split_once("/wl-data/")?.1.split_once('>').filter(|(path, _)| !path.contains("/."))?;
        let mut numbers = rest.split(')').next()?.rsplit(", ").map(|number| number.parse().unwrap());
        let op = if line.starts_with("pread64") { "read" } else { "write" };
        Some((op.into(), path.into(), numbers.next()?, numbers.next()?))
    };
    let threads = sandbox.tree("trace").into_values().map(|text| String::from_utf8(text).unwrap());
    threads.map(|text| text.lines().filter_map(parse).collect::<Vec<Op>>()).filter(|ops| !ops.is_empty()).collect()
}

pub fn planned(sandbox: &Sandbox, flags: &str) -> Vec<Op> {
    let op = |line: &serde_json::Value| {
        let (text, number) = (|key| line[key].as_str().unwrap().to_owned(), |key| line[key].as_u64().unwrap());
        (text("op"), text("path"), number("offset"), number("length"))
    };
    sandbox.run(&format!("plan w.wl --ops {flags}")).exits(0).lines().iter().map(op).collect()
}

/// Before wlrun rewrites or removes the files below `folder`, it reads the first block of each, untimed.
fn ownership_checks(planned: &[Op], folder: &str) -> Vec<Op> {
    let starts =
        planned.iter().filter(|(op, path, offset, _)| op == "write" && *offset == 0 && path.starts_with(folder));
    starts.map(|(_, path, _, len)| ("read".into(), path.clone(), 0, (*len).min(4096))).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

#[test]
#[ignore = "needs strace"]
fn each_rank_issues_its_planned_requests_in_order() {
    let sandbox = Sandbox::with(
        "ranks = 3
         dataset data { format = npz; files = 11; samples_per_file = 3; sample_size = normal(9 kB, stdev: 2 kB) }
         phase train { read = data | shuffle | shard; batch = 4; compute = 1 ms; request = 8 KiB; epochs = 2 }",
    );
    sandbox.run("gen w.wl").exits(0);
    let by_rank = (0..3).map(|rank| planned(&sandbox, &format!("--rank {rank}")));
    assert_eq!(sorted(traced(&sandbox)), sorted(by_rank.collect()));
}

#[test]
#[ignore = "needs strace"]
fn workers_issue_every_planned_request_once() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data { format = raw; files = 3; samples_per_file = 7; sample_size = 5 kB }
         phase fill { write = data | blocks(4700 B) | shard; workers = 3 }
         phase grouped { read = data | samples | shuffle | shard | group(4); workers = 3; depth = 2; request = 2 kB }
         phase drawn { read = data | blocks(1 KiB) | stride(3) | shard | draw(50, by: zipf(1.1)); batch = 7 }",
    );
    assert_eq!(sorted(traced(&sandbox).concat()), sorted(planned(&sandbox, "")));
}

#[test]
#[ignore = "needs strace"]
fn footers_are_the_only_other_reads_and_count_as_overhead() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data {
           format = parquet; files = 3; samples_per_file = 3000; samples_per_chunk = 700; compression = snappy
           column label { type = float32 }
           column ids { type = int64; count = 3; length = uniform(0, 9); coverage = 60% }
         }
         phase scan { read = data | chunks | shuffle | shard; request = 16 KiB }",
    );
    sandbox.run("gen w.wl").exits(0);
    let seen = traced(&sandbox).concat();
    let ends_its_file =
        |(_, path, offset, len): &Op| offset + len == sandbox.read(&format!("wl-data/{path}")).len() as u64;
    let (footers, data): (Vec<Op>, Vec<Op>) = seen.iter().cloned().partition(ends_its_file);
    assert_eq!(sorted(data), sorted(planned(&sandbox, "")));

    let result: serde_json::Value = serde_json::from_slice(&sandbox.read("out/result.json")).unwrap();
    let count = |key: &str| result["phases"][0][key].as_u64().unwrap();
    assert_eq!(count("overhead_requests"), footers.len() as u64);
    assert_eq!(count("bytes") + count("overhead_bytes"), seen.iter().map(|op| op.3).sum::<u64>());
}

/// The data requests that `--trace` records for the dataset `data`.
fn recorded(sandbox: &Sandbox, engine: &str) -> Vec<Op> {
    let result = sandbox.json(&format!("exec w.wl --engine {engine} --trace --out {engine}"));
    assert_eq!(result["engine"], engine);
    let trace: serde_json::Value = serde_json::from_slice(&sandbox.read(&format!("{engine}/trace.json"))).unwrap();
    let mut ops = Vec::new();
    for event in trace["traceEvents"].as_array().unwrap() {
        if let Some(op @ ("read" | "write")) = event["name"].as_str() {
            let args = &event["args"];
            let path = format!("w/data/{}", args["file"].as_str().unwrap());
            ops.push((op.into(), path, args["offset"].as_u64().unwrap(), args["length"].as_u64().unwrap()));
        }
    }
    ops
}

/// strace cannot see the requests in an io_uring queue, so this test takes them from `--trace`. That is wlrun's own
/// account. `decode = verify` shows that the kernel transferred the bytes at those offsets.
#[test]
fn every_engine_records_the_planned_requests() {
    let mut workloads = vec![
        "ranks = 2
         dataset data { format = raw; files = 3; samples_per_file = 7; sample_size = 5 kB }
         phase fill { write = data | blocks(4700 B) | shard; workers = 3 }
         phase grouped {
           read = data | samples | shuffle | shard | group(4); workers = 3; depth = 2; request = 2 kB; decode = verify
         }
         phase drawn {
           read = data | blocks(1 KiB) | stride(3) | shard | draw(50, by: zipf(1.1)); batch = 7; decode = verify
         }"
        .to_owned(),
    ];
    let phase = "phase p { read = data | samples | shuffle; request = 8 KiB; depth = 4; decode = verify }";
    workloads.extend(datasets().iter().map(|dataset| format!("dataset data {{ {dataset} }}\n{phase}")));
    for workload in workloads {
        for engine in engines() {
            let sandbox = Sandbox::with(&workload);
            let seen = recorded(&sandbox, engine);
            assert!(!seen.is_empty());
            assert_eq!(sorted(seen), sorted(planned(&sandbox, "")), "{engine}: {workload}");
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn in_every_format_the_planned_requests_are_issued_in_order() {
    for (dataset, stream) in
        datasets().iter().flat_map(|dataset| ["data", "data | samples | shuffle"].map(|stream| (dataset, stream)))
    {
        let sandbox = generated(dataset, &format!("read = {stream}; request = 8 KiB"));
        let threads = traced(&sandbox);
        let planned = planned(&sandbox, "");
        let result: serde_json::Value = serde_json::from_slice(&sandbox.read("out/result.json")).unwrap();
        let count = |key: &str| result["phases"][0][key].as_u64().unwrap();
        // Indexes that are read before the run may take more calls than the run does.
        if dataset.contains("compression") && (dataset.contains("hdf5") || dataset.contains("zarr")) {
            assert_eq!(count("requests"), planned.len() as u64);
            continue;
        }
        // Other threads may have read an index before the run, but only the worker reads the planned ranges.
        let is_worker = |seen: &&Vec<Op>| {
            let mut rest = seen.iter();
            planned.iter().all(|op| rest.any(|seen| seen == op))
        };
        let [seen] = threads.iter().filter(is_worker).collect::<Vec<_>>()[..] else { panic!("{dataset}") };
        assert_eq!(
            [count("requests"), count("overhead_requests")],
            [planned.len(), seen.len() - planned.len()].map(|count| count as u64),
            "{dataset}"
        );
        assert_eq!(count("bytes") + count("overhead_bytes"), seen.iter().map(|op| op.3).sum::<u64>(), "{dataset}");
    }
}

#[test]
#[ignore = "needs strace"]
fn nested_checkpoints_and_evaluation_are_as_planned() {
    let sandbox = Sandbox::with(
        "ranks = 4
         dataset data { format = raw; files = 20; file_size = 3 kB }
         model m {
           layers = 3; hidden = 16; ffn = 32; heads = 4; kv_heads = 2; vocab = 100
           pipeline_parallel = 2; zero = 1; keep = 3
         }
         phase train {
           read = data | shard; batch = 1; epochs = 3
           phase save { save = m; every = 4 steps; after = 2 steps; request = 10 kB; workers = 2 }
           phase eval { read = data | take(4) | shard; every = 2 epochs }
         }
         phase restart { load = m; epochs = 2; shift = 1 }",
    );
    sandbox.run("gen w.wl").exits(0);
    let planned = planned(&sandbox, "");
    let checks = ownership_checks(&planned, "w/m/000000/");
    assert_eq!(sorted(traced(&sandbox).concat()), sorted([planned, checks].concat()));
}

#[test]
#[ignore = "needs strace"]
fn selections_copies_and_turns_issue_their_planned_requests() {
    let table = "ranks = 2
        dataset data {
          format = parquet; files = 3; samples_per_file = 900; samples_per_chunk = 400
          column dense { type = float32; count = 30 }
          column ids { type = int64; count = 8; length = uniform(0, 9); coverage = 60% }
        }";
    let raw = "ranks = 2; dataset data { format = raw; files = 4; file_size = 100 kB }";
    for (dataset, phase) in [
        (table, "read = data | chunks | shuffle | shard | select(some(dense, 20%), some(ids, 2))"),
        (table, "read = data | shard | select(some(dense, 20%), some(ids, 2)) | coalesce(gap: 5 kB); request = 8 KiB"),
        (raw, "read = data | blocks(1 kB) | shuffle | shard | group(30) | coalesce(gap: 4 kB)"),
        (raw, "copy = data | shard; to = other; request = 30 kB }\n dataset other extends data {"),
        (
            raw,
            "each = [a, b, b]; workers = 2; phase a { read = data | draw(5) }; phase b { read = data | blocks(9 kB) | shard }",
        ),
        (
            raw,
            "mix = [a, b]; phase a { share = 25%; write = data | shard }; phase b { share = 75%; read = data | blocks(9 kB) }",
        ),
    ] {
        let sandbox = Sandbox::with(&format!("{dataset}\nphase p {{ {phase} }}"));
        sandbox.run("gen w.wl").exits(0);
        let is_footer = |(_, path, offset, len): &Op| {
            path.ends_with(".parquet") && offset + len == sandbox.read(&format!("wl-data/{path}")).len() as u64
        };
        let seen = traced(&sandbox).concat().into_iter().filter(|op| !is_footer(op));
        let planned = planned(&sandbox, "");
        let checks = ownership_checks(&planned, "w/data/");
        assert_eq!(sorted(seen.collect()), sorted([planned, checks].concat()), "{phase}");
    }
}
