//! What holds for every format, generated or existing.

use arrow_array::cast::AsArray;
use arrow_ipc::reader::StreamReader;
use insta::assert_snapshot;
use serde_json::Value;

use crate::support::datasets::{DRAWN, datasets, generated};
use crate::support::sandbox::{Sandbox, codes, ways};

/// Adds `e.wl`, which takes the generated files for the user's own.
fn as_existing(sandbox: &Sandbox, dataset: &str, phase: &str) {
    let format = dataset.split(';').next().unwrap();
    sandbox.write(
        "e.wl",
        format!("workload e {{ dataset data {{ existing = \"w/data/*\"; {format} }}\nphase p {{ {phase} }} }}"),
    );
}

/// The largest object of the second file.
fn victim(sandbox: &Sandbox) -> (String, Vec<u8>) {
    let objects = sandbox.tree("").into_iter().filter(|(name, _)| name.contains("/00000001."));
    objects.rev().max_by_key(|(_, bytes)| bytes.len()).unwrap()
}

fn phase(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.json(arguments)["phases"][0].take()
}

/// The total size of the generated files whose names end in `extension`.
fn stored_bytes(sandbox: &Sandbox, extension: &str) -> usize {
    let files = sandbox.tree("wl-data/w/data");
    files.iter().filter(|(name, _)| name.ends_with(extension)).map(|(_, bytes)| bytes.len()).sum()
}

/// The `bytes` that one pass over a dataset from `datasets` must report.
fn payload_bytes(sandbox: &Sandbox, dataset: &str) -> usize {
    if dataset.contains(DRAWN) && dataset.contains("arrow") {
        let files = sandbox.tree("wl-data/w/data").into_iter().filter(|(name, _)| name.ends_with(".arrow"));
        let batches = files.flat_map(|(_, bytes)| StreamReader::try_new(std::io::Cursor::new(bytes), None).unwrap());
        batches.map(|batch| batch.unwrap().column(0).as_binary::<i32>().value_data().len()).sum()
    } else if dataset.contains(DRAWN) {
        // Every format of records draws the same sizes, and this format's `.bin` files hold nothing but the samples.
        let unframed = generated(&format!("format = indexed_binary; files = 2; {DRAWN}"), "read = data");
        stored_bytes(&unframed, ".bin")
    } else if dataset.contains("csv") && dataset.contains("gzip") {
        // Only text shrinks when it is compressed.
        stored_bytes(sandbox, ".csv.gz")
    } else if dataset.contains("jsonl") && dataset.contains("zstd") {
        stored_bytes(sandbox, ".jsonl.zst")
    } else {
        2 * 30_000
    }
}

#[test]
fn every_split_decodes_through_every_back_end() {
    for dataset in datasets() {
        let sandbox = generated(&dataset, "read = data; workers = 2; request = 7 kB; decode = full; cache = keep");
        let whole = phase(&sandbox, "exec w.wl");
        assert_eq!(whole["bytes"], payload_bytes(&sandbox, &dataset), "{dataset}");
        for (split, way) in
            ["samples", "chunks", "group(2)"].iter().flat_map(|split| ways().into_iter().map(move |way| (split, way)))
        {
            let split = phase(&sandbox, &format!("exec w.wl --set p.read=data|{split}|shuffle {way}"));
            assert_eq!(
                [&split["samples"], &split["decoded_bytes"]],
                [&whole["samples"], &whole["decoded_bytes"]],
                "{dataset} {way}"
            );
        }
    }
}

#[test]
fn plans_predict_runs_and_sizes_on_storage() {
    for (dataset, stream) in datasets()
        .iter()
        .flat_map(|dataset| ["data", "data | samples", "data | chunks"].map(|stream| (dataset, stream)))
    {
        let sandbox = generated(dataset, &format!("read = {stream}; cache = keep; request = 8 KiB"));
        as_existing(&sandbox, dataset, &format!("read = {stream}; cache = keep; request = 8 KiB"));
        for source in ["w.wl", "e.wl"] {
            let (planned, ran) =
                (phase(&sandbox, &format!("plan {source}")), phase(&sandbox, &format!("exec {source}")));
            assert_eq!(planned["samples_per_epoch"], ran["samples"]);
            for figure in ["bytes", "requests", "opens"]
                .into_iter()
                .filter(|figure| planned[format!("{figure}_are_exact")] == true)
            {
                assert_eq!(
                    planned[format!("{figure}_per_epoch")],
                    ran[figure],
                    "{figure} of {stream} in {source}: {dataset}"
                );
            }
        }
        let plan = &sandbox.json("plan w.wl")["datasets"][0];
        let stored = sandbox.tree("wl-data/w/data").into_iter().filter(|(name, _)| !name.starts_with('.'));
        let ratio = (plan["bytes"].as_f64().unwrap() + plan["framing_bytes"].as_f64().unwrap())
            / stored.map(|(_, bytes)| bytes.len() as f64).sum::<f64>();
        assert!((ratio - 1.0).abs() < if plan["bytes_are_exact"] == true { 0.03 } else { 0.25 }, "{ratio}: {dataset}");
    }
}

#[test]
fn a_phase_writes_what_gen_writes_and_delete_and_clean_leave_nothing() {
    for dataset in datasets() {
        let sandbox = generated(&dataset, "read = data");
        let phases = "phase fill { write = data; request = 9 kB; depth = 2 }; phase look { stat = data }
                      phase scan { read = data | samples; decode = verify }; phase drop { delete = data }";
        sandbox.write("v.wl", format!("workload v {{ dataset data {{ {dataset} }}\n{phases} }}"));
        let fill = phase(&sandbox, "exec v.wl --phase fill --phase look --phase scan");
        let files = sandbox.tree("wl-data/v/data");
        assert!(sandbox.is_as_generated("wl-data/v/data", ""), "{dataset}");
        // Markers and a manifest are written outside the timed part.
        let timed = files.iter().filter(|(name, _)| !name.starts_with('.') && *name != "index.json");
        let stored: usize = timed.map(|(_, bytes)| bytes.len()).sum();
        assert_eq!(fill["bytes"].as_u64().unwrap() + fill["overhead_bytes"].as_u64().unwrap(), stored as u64);

        sandbox.run("exec v.wl --phase drop").exits(0);
        assert_eq!(
            sandbox.path("wl-data/v/data").read_dir().unwrap().count(),
            3,
            "only the marker, the lock and the record of folders"
        );
        ["v.wl", "w.wl"].iter().for_each(|source| _ = sandbox.run(&format!("clean {source}")).exits(0));
        assert_eq!(sandbox.path("wl-data").read_dir().unwrap().count(), 0, "{dataset}");
    }
}

#[test]
fn verify_finds_a_flipped_bit() {
    for dataset in datasets() {
        let sandbox = generated(&dataset, "read = data; decode = verify");
        let (name, mut bytes) = victim(&sandbox);
        // Where the payload is, not where a chunk or an index is padded.
        let start = (bytes.len() / 2..).find(|at| !bytes[*at - 16..*at + 16].contains(&0)).unwrap();
        bytes[start] ^= 4;
        sandbox.write(&name, bytes);
        let result = sandbox.run("exec w.wl --format json").exits(3).json();
        assert_eq!(codes(&result["errors"]), ["corrupt_file"], "{dataset}");
        assert!(result["errors"][0]["path"].as_str().unwrap().contains("00000001."));
    }
}

#[test]
fn a_truncated_file_is_named_and_gen_repairs_it() {
    let shown = datasets().into_iter().map(|dataset| {
        let sandbox = generated(&dataset, "read = data; decode = verify");
        as_existing(&sandbox, &dataset, "read = data; decode = verify");
        let (whole, (name, bytes)) = (sandbox.tree("wl-data"), victim(&sandbox));
        sandbox.write(&name, &bytes[..bytes.len() / 2 + 1]);
        sandbox.run("exec w.wl").exits(3);
        // A raw file has no structure that could show the cut.
        let shown = sandbox.run("exec e.wl").exits(if dataset.contains("raw") { 0 } else { 3 }).stderr;
        sandbox.run("gen w.wl").exits(0);
        assert!(sandbox.tree("wl-data") == whole, "{dataset}");
        shown
    });
    // Compressed lengths may change with the libraries.
    insta::with_settings!({filters => [(r"\b\d{3,5}\b", "N")]}, { assert_snapshot!(shown.collect::<String>()) });
}

#[test]
fn a_file_of_another_format_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("wl-data/x", [b"<html>Not found\0".as_slice(); 400].concat());
    let formats =
        "npy npz parquet arrow tfrecord webdataset hdf5 lmdb jpeg png csv jsonl mds indexed_binary safetensors"
            .split(' ');
    let shown = formats.map(|format| {
        sandbox.write(
            "w.wl",
            format!("workload w {{ dataset d {{ existing = \"x\"; format = {format} }}; phase p {{ read = d }} }}"),
        );
        sandbox.run("plan w.wl").exits(3).stderr
    });
    assert_snapshot!(shown.collect::<String>());
}

/// Writes huge numbers over the places that describe a file.
#[test]
fn a_header_may_claim_anything() {
    for dataset in datasets().into_iter().filter(|dataset| !dataset.contains("raw")) {
        let sandbox = generated(&dataset, "read = data");
        as_existing(&sandbox, &dataset, "read = data | samples | take(20); decode = full; cache = keep");
        let (name, whole) = victim(&sandbox);
        for at in [4, 8, 20, 124, 163, 284, 404, 4096 + 128, 8192 + 12, whole.len() - 8, whole.len() - 44]
            .into_iter()
            .filter(|at| *at + 4 < whole.len())
        {
            let mut bytes = whole.clone();
            bytes[at..at + 4].copy_from_slice(&[0xff, 0xff, 0xff, 0x7f]);
            sandbox.write(&name, bytes);
            let ran = sandbox.run("exec e.wl --format json");
            assert!(
                matches!(ran.status, Some(0 | 2 | 3)) && !ran.stderr.contains("internal error"),
                "{at} in {dataset}: {}",
                ran.stderr
            );
            assert!(ran.json()["peak_memory_bytes"].as_u64().unwrap_or(0) < 200 << 20, "{at} in {dataset}");
        }
    }
}

/// Stored datasets are verified against these bytes, so they may never change.
#[test]
fn uncompressed_files_are_pinned() {
    let pinned =
        datasets().into_iter().filter(|dataset| !dataset.contains("compression") && !dataset.contains("parquet"));
    let listing = pinned.map(|dataset| {
        let files = generated(&dataset, "read = data").tree("wl-data/w/data").into_iter();
        let describe = |(name, bytes): (String, Vec<u8>)| {
            format!("  {name}: {} bytes, CRC {:08x}\n", bytes.len(), crc32fast::hash(&bytes))
        };
        format!(
            "{dataset}\n{}",
            files.filter(|(name, _)| name.starts_with("00000001")).map(describe).collect::<String>()
        )
    });
    assert_snapshot!(listing.collect::<String>());
}

#[test]
fn a_slice_takes_the_runs_of_its_slab() {
    let sandbox =
        generated("format = hdf5; samples_per_file = 2; shape = [3, 10]; type = int16", "read = data; decode = full");
    let runs = |stages: &str| {
        let lines = sandbox.run(&format!("plan w.wl --ops --set p.read=data|{stages}")).exits(0).lines();
        let phase = phase(&sandbox, &format!("exec w.wl --set p.read=data|{stages}"));
        let runs =
            Vec::from_iter(lines.iter().map(|op| (op["offset"].as_u64().unwrap(), op["length"].as_u64().unwrap())));
        assert_eq!(phase["decoded_bytes"], runs.iter().map(|run| run.1).sum::<u64>());
        // The data follows 1 KiB of metadata.
        Vec::from_iter(runs.into_iter().map(|(offset, len)| (offset - 1024, len)))
    };
    assert_eq!(runs("samples|slice(axis:0,start:1,count:2)"), [(20, 40), (80, 40)]);
    assert_eq!(runs("slice(axis:1,start:4,count:3)"), [8, 28, 48, 68, 88, 108].map(|offset| (offset, 6)));
}

#[test]
fn a_full_decode_checks_the_checksums_that_a_real_loader_checks() {
    for dataset in
        datasets().into_iter().filter(|dataset| ["npz", "tfrecord"].iter().any(|name| dataset.contains(name)))
    {
        let sandbox = generated(&dataset, "read = data; decode = full; request = 1001 B");
        sandbox.run("exec w.wl").exits(0);
        let (name, mut bytes) = victim(&sandbox);
        bytes[500] ^= 4;
        sandbox.write(&name, bytes);
        assert_eq!(
            codes(&sandbox.run("exec w.wl --format json").exits(3).json()["errors"]),
            ["corrupt_file"],
            "{dataset}"
        );
    }
}
