//! The sizes of an imported config's samples and requests, against the formulas in DLIO's generators.

use std::collections::BTreeSet;

use crate::support::sandbox::Sandbox;

fn with_dataset(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", format!("framework: pytorch\ndataset: {{{keys}}}\n"));
    sandbox
}

fn lengths(sandbox: &Sandbox, flags: &str) -> Vec<u64> {
    let requests = sandbox.run(&format!("plan c.yaml --ops {flags}")).exits(0).lines();
    requests.iter().map(|request| request["length"].as_u64().unwrap()).collect()
}

#[test]
fn a_fixed_size_is_rounded_down_to_a_square() {
    for (length, side) in [("114660.07", 338), ("2048", 45), ("4096", 64), ("3", 1)] {
        let sandbox = with_dataset(&format!("format: npz, num_files_train: 2, record_length_bytes: {length}"));
        assert_eq!(sandbox.json("exec c.yaml")["phases"][0]["bytes"], 2 * side * side, "{length}");
    }
}

#[test]
fn varying_sizes_are_the_products_of_two_normal_sides() {
    // These are the values of MLPerf's unet3d. A side has the mean 12,107 and the deviation 2,822.2.
    let sandbox = with_dataset(
        "format: indexed_binary, num_files_train: 20000, record_length_bytes: 146600628, record_length_bytes_stdev: 68341808",
    );
    // The index files have 8 bytes each.
    let sizes: Vec<f64> =
        lengths(&sandbox, "").into_iter().filter(|length| *length > 8).map(|length| length as f64).collect();
    assert_eq!(sizes.len(), 20_000);
    let mean = sizes.iter().sum::<f64>() / 20_000.0;
    let moment = |power| sizes.iter().map(|size| (size - mean).powi(power)).sum::<f64>() / 20_000.0;
    let skewness = moment(3) / moment(2).powf(1.5);
    // NumPy gives these three figures for ten million draws by DLIO's formula.
    assert!((mean / 146.54e6 - 1.0).abs() < 0.01, "{mean}");
    assert!((moment(2).sqrt() / 48.95e6 - 1.0).abs() < 0.02, "{}", moment(2).sqrt());
    assert!((skewness - 0.474).abs() < 0.08, "{skewness}");
}

#[test]
fn all_records_of_a_file_have_one_size() {
    let sandbox = with_dataset(
        "format: tfrecord, num_samples_per_file: 5, record_length_bytes: 10000, record_length_bytes_stdev: 3000",
    );
    sandbox.run("exec c.yaml --set train.decode=verify").exits(0);
    let mut of_all_files = BTreeSet::new();
    for file in 0..8 {
        let bytes = sandbox.read(&format!("wl-data/data/train/img_{file}_of_8.tfrecord"));
        // A frame has a length of 8 bytes, two checksums of 4 bytes, and the record.
        let frame = 16 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        assert_eq!(bytes.len(), 5 * frame);
        assert!(bytes.chunks(frame).all(|record| record[..8] == bytes[..8]));
        of_all_files.insert(frame);
    }
    assert!(of_all_files.len() > 4);
}

#[test]
fn requests_have_the_sizes_of_dlios_libraries() {
    const SAMPLE: u64 = 2048 * 2048;
    for (format, flags, largest) in [
        ("npz", "", 256 << 10),
        ("tfrecord", "", 256 << 10),
        ("tfrecord", "++workload.reader.transfer_size=65536", 64 << 10),
        ("npz", "++workload.reader.transfer_size=65536", 256 << 10),
        ("indexed_binary", "", SAMPLE),
        ("indexed_binary", "++workload.framework=tensorflow ++workload.dataset.num_samples_per_file=4", SAMPLE),
        ("npz", "--set data.layout=dlio", 1 << 20),
    ] {
        let sandbox = with_dataset(&format!("format: {format}, num_files_train: 1, record_length_bytes: {SAMPLE}"));
        assert_eq!(lengths(&sandbox, flags).into_iter().max(), Some(largest), "{format} {flags}");
    }
}

#[test]
fn a_dataset_with_the_declared_sizes_is_read_as_it_is() {
    for spread in ["", ", record_length_bytes_stdev: 500"] {
        let sandbox = with_dataset(&format!("format: tfrecord, num_samples_per_file: 3, record_length: 2000{spread}"));
        // Earlier releases imported every config with this layout.
        let earlier = sandbox.json("exec c.yaml --set data.layout=dlio");
        let stored = sandbox.tree("wl-data");
        let later = sandbox.run("exec c.yaml --set train.decode=verify --format json").exits(0);
        assert_eq!(later.json()["phases"][0]["bytes"], earlier["phases"][0]["bytes"]);
        assert!(later.stdout.contains("other sizes than DLIO"), "{}", later.stdout);
        for command in ["plan", "exec"] {
            assert!(sandbox.run(&format!("{command} c.yaml")).exits(0).stderr.contains("other sizes than DLIO"));
        }
        assert!(sandbox.tree("wl-data") == stored);
        sandbox.run("exec c.yaml ++workload.dataset.record_length=3000").exits(2);
        sandbox.run("clean c.yaml").exits(0);
        let anew = sandbox.run("exec c.yaml --format json").exits(0);
        assert!(!anew.stdout.contains("other sizes than DLIO"));
        assert_ne!(anew.json()["phases"][0]["bytes"], earlier["phases"][0]["bytes"]);
    }
}
