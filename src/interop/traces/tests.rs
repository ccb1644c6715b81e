//! Reads the traces in `tests/traces`, which the real tools made of jobs whose I/O is known.

mod darshan;
mod dftracer;
mod fio;
mod strace;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{input, is_trace, read};
use crate::recording::{Action, BlindSpot, Recording, Transfer};

const KIB: u64 = 1024;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traces").join(name)
}

/// The files in a sample's folder, with the smallest first.
fn files_of(name: &str) -> Vec<PathBuf> {
    let mut files = super::files(&sample(name)).unwrap();
    files.sort_by_key(|file| fs::metadata(file).unwrap().len());
    files
}

fn unpacked(path: &Path) -> String {
    let mut text = String::new();
    input::open(path).unwrap().read_to_string(&mut text).unwrap();
    text
}

/// Reads a folder of these files. An error is its message, without the folder's path.
fn read_files(files: &[(&str, &[u8])]) -> Result<Recording, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    read(folder.path()).map_err(|error| error.message.replace(&format!("{}/", folder.path().display()), ""))
}

fn read_bytes(bytes: impl AsRef<[u8]>) -> Result<Recording, String> {
    read_files(&[("trace", bytes.as_ref())])
}

/// The actions on files whose paths start with `start`.
fn actions(recording: &Recording, start: &str) -> Vec<Action> {
    let is_wanted = |action: &Action| action.file().is_some_and(|file| recording.file(file).path.starts_with(start));
    recording.events.iter().map(|event| event.action).filter(is_wanted).collect()
}

fn transfers(recording: &Recording, start: &str) -> Vec<Transfer> {
    let transfer =
        |action| if let Action::Read(transfer) | Action::Write(transfer) = action { Some(transfer) } else { None };
    actions(recording, start).into_iter().filter_map(transfer).collect()
}

/// The path, offset and bytes of each transfer.
fn ranges(recording: &Recording) -> Vec<(&str, u64, u64)> {
    let range = |transfer: Transfer| (&*recording.file(transfer.file).path, transfer.offset, transfer.bytes);
    transfers(recording, "").into_iter().map(range).collect()
}

/// The offset of each request that moved bytes.
fn offsets(transfers: &[Transfer]) -> Vec<u64> {
    let offsets = |transfer: &Transfer| {
        (transfer.offset..transfer.offset + transfer.bytes).step_by(transfer.request_size.max(1) as usize)
    };
    transfers.iter().flat_map(offsets).collect()
}

fn truncations(recording: &Recording) -> Vec<&str> {
    let spots = recording.coverage.blind_spots.iter();
    spots.filter_map(|spot| if let BlindSpot::Truncated { reason } = spot { Some(&**reason) } else { None }).collect()
}

fn missing_workers(recording: &Recording) -> &str {
    let mut spots = recording.coverage.blind_spots.iter();
    spots
        .find_map(|spot| if let BlindSpot::MissingWorkers { evidence } = spot { Some(&**evidence) } else { None })
        .unwrap_or("")
}

#[test]
fn each_tool_gives_the_requests_that_the_job_made() {
    let traces = [
        "full.strace.gz",
        "stderr.strace.gz",
        "strace_ff",
        "darshan_counters",
        "darshan_dxt",
        "darshan_workers",
        "dftracer",
        "dlio_profiler",
    ];
    for name in traces {
        assert!(is_trace(&sample(name)), "{name}");
        let recording = read(&sample(name)).unwrap();
        assert_eq!(recording.coverage.blind_spots, [], "{name}");
        for index in 0..24 {
            let path = format!("/tmp/job/data/{index:02}.bin");
            let reads = transfers(&recording, &path);
            assert_eq!(offsets(&reads), [0, 32 * KIB, 64 * KIB].repeat(2), "{name}");
            assert_eq!(reads.iter().map(|read| read.requests).sum::<u32>(), 8, "{name}");
            let opens = actions(&recording, &path).into_iter().filter(|action| matches!(action, Action::Open { .. }));
            assert_eq!(opens.count(), 2, "{name}");
        }
        let checkpoint = actions(&recording, "/tmp/job/out/0.");
        assert_eq!(offsets(&transfers(&recording, "/tmp/job/out/0.")), [0, 64 * KIB, 128 * KIB, 192 * KIB], "{name}");
        assert!(matches!(checkpoint[0], Action::Open { mode, .. } if mode.creates && !mode.reads), "{name}");
        assert!(
            matches!(checkpoint[..], [.., Action::Sync { .. }, Action::Close { .. }, Action::Rename { .. }]),
            "{name}"
        );

        let text = format!("{recording:?}");
        assert!(!text.contains("secret") && !text.contains("-B"), "{name} keeps a buffer or an argument");
        let folder = tempfile::tempdir().unwrap();
        recording.save(folder.path()).unwrap();
        assert_eq!(Recording::load(folder.path()).unwrap(), recording, "{name}");
    }
}

#[test]
fn workers_are_children_of_the_job() {
    for name in ["full.strace.gz", "stderr.strace.gz", "strace_ff", "darshan_workers", "dftracer"] {
        let recording = read(&sample(name)).unwrap();
        let parents: Vec<_> = recording.processes.iter().map(|process| process.parent).collect();
        assert_eq!(parents, [None, Some(0), Some(0), Some(0), Some(0)], "{name}");
        assert!(recording.processes.iter().all(|process| process.program == "python3"), "{name}");
        assert!((0..5).all(|thread| recording.is_main_thread(thread) && recording.rank_of(thread) == 0), "{name}");
    }
}

#[test]
fn configs_are_no_traces() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.1");
    for text in [
        "",
        "[global]\nrw=read\nwrite_iolog=log\n",
        "[pid 1]\nrw=read\n",
        "; fio version 3 iolog\n[a]\n",
        "--- \nmodel: unet3d\n",
        "---\nworkflow: {train: true}\n",
        "{\"model\": \"unet3d\", \"name\": \"read\"}\n",
        "[\n{\"name\":\"a\",\"cat\":\"cpu_op\",\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\":1,\"dur\":1}\n]\n",
        "IOR START\napi=POSIX\nRUN\nIOR STOP\n",
        "run() {\n  ior -t 1m\n}\n",
        "mpirun -np 4 ior -o $(pwd)/f\n",
    ] {
        fs::write(&path, text).unwrap();
        assert!(!is_trace(&path) && !is_trace(folder.path()), "{text}");
    }
}

#[test]
fn a_folder_holds_one_kind_of_trace() {
    let log = b"fio version 2 iolog\na open\n";
    let strace = b"open(\"a\", O_RDONLY) = 3\n";
    assert!(read_files(&[("a", log), ("b", strace)]).unwrap_err().ends_with("holds traces of both fio and strace"));
    assert_eq!(read_files(&[("log1", log), ("README", b"Notes\n"), ("log2", b"")]).unwrap().events.len(), 1);
    assert_eq!(
        read_files(&[("log1", log), ("log2", b"a open\n")]).unwrap_err(),
        "log2 is damaged at its start: it is no trace of fio"
    );
}

#[test]
fn a_gzipped_trace_that_is_cut_off_keeps_its_start() {
    let bytes = fs::read(sample("full.strace.gz")).unwrap();
    let recording = read_bytes(&bytes[..bytes.len() * 3 / 4]).unwrap();
    assert!(truncations(&recording)[0].starts_with("a file is cut off at line "));
    assert!((1..192).contains(&transfers(&recording, "/tmp/job/data").len()));
}
