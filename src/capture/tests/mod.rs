//! Records small programs, and compares the result with what strace sees.

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

use super::collect;
use super::session::Session;
use crate::recording::{Action, BlindSpot, Recording};

/// A folder with the compiled `job.c`, its input and a session.
struct Bench {
    folder: TempDir,
    session: Session,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("job.c"), include_str!("job.c")).unwrap();
        fs::create_dir(folder.path().join("logs")).unwrap();
        let bench = Self { session: Session::start(&folder.path().join("logs"), 0).unwrap(), folder };
        bench.run("cc -w -pthread job.c -o job && seq 20000 >in.dat", false);
        bench
    }

    fn run(&self, script: &str, is_recorded: bool) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&self.folder);
        shell.envs(self.session.environment().into_iter().filter(|_| is_recorded));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output
    }

    fn collect(&self) -> Recording {
        collect(&self.folder.path().join("logs")).unwrap().builder.finish()
    }

    fn record(&self, script: &str) -> Recording {
        self.run(script, true);
        self.collect()
    }

    /// Checks that the recording has the same reads and writes as strace, with their sizes and results.
    fn record_as_strace_does(&self, command: &str) -> Recording {
        let script = format!("strace -ff -o trace -y -s0 -a0 -e read,write {command} && cat trace.*");
        let trace = String::from_utf8(self.run(&script, false).stdout).unwrap();
        let call = |line: &str| Some(format!("{} {}", line.split_once('(')?.0, line.split_once(".dat>, \"\"")?.1));
        let mut expected = Vec::from_iter(trace.lines().filter_map(call).map(|call| call.replace("...", "")));
        let recording = self.record(command);
        let mut recorded = Vec::from_iter(recording.events.iter().filter_map(|event| {
            let (call, transfer) = match event.action {
                Action::Read(transfer) => ("read", transfer),
                Action::Write(transfer) => ("write", transfer),
                _ => return None,
            };
            let is_data = recording.file(transfer.file).path.ends_with(".dat");
            is_data.then(|| format!("{call} , {}) = {}", transfer.request_size, transfer.bytes))
        }));
        expected.sort();
        recorded.sort();
        assert!(expected.len() > 20, "{trace}");
        assert_eq!(recorded, expected);
        recording
    }
}

#[test]
fn streams_are_recorded_as_the_kernel_gets_them() {
    let bench = Bench::new();
    let mut written = 0;
    for event in bench.record_as_strace_does("./job streams").events {
        if let Action::Write(transfer) = event.action {
            assert_eq!(transfer.offset, written);
            written += transfer.bytes;
        }
    }
    assert_eq!(written, fs::metadata(bench.folder.path().join("out.dat")).unwrap().len());
}

#[test]
fn threads_and_children_are_recorded_however_they_start_and_end() {
    assert_eq!(Bench::new().record_as_strace_does("./job family").coverage.blind_spots, []);
}

#[test]
fn a_thread_can_be_cancelled_in_a_read_and_errno_stays() {
    assert!(Bench::new().record("./job cancel").events.len() > 10_000);
}

#[test]
fn what_cannot_be_seen_is_named() {
    let bench = Bench::new();
    bench.run("cc -w -pthread -static job.c -o static && cp job bare", false);
    let recording = bench.record("./static read && env -i ./bare read && /sbin/ldconfig -p && ./job ring");
    let not_loaded = |program: &str| BlindSpot::NotLoaded { program: program.into() };
    let ring = BlindSpot::AsyncIo { program: "job".into() };
    assert_eq!(recording.coverage.blind_spots, [ring, not_loaded("bare"), not_loaded("static")]);
}

#[test]
fn an_io_uring_that_only_serves_an_event_loop_hides_nothing() {
    assert_eq!(Bench::new().record("./job event_loop").coverage.blind_spots, []);
}

#[test]
fn offsets_are_the_kernels_however_the_position_moves() {
    let bench = Bench::new();
    let printed = String::from_utf8(bench.run("./job positions", true).stdout).unwrap();
    let recording = bench.collect();
    let offsets = recording.events.iter().filter_map(|event| match event.action {
        Action::Read(read) if recording.file(read.file).path.ends_with(".dat") => Some(read.offset.to_string()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(offsets), Vec::from_iter(printed.lines()));
}

#[test]
#[ignore = "needs musl-gcc"]
fn a_program_on_musl_runs_and_is_recorded() {
    let bench = Bench::new();
    bench.run("musl-gcc -w -pthread job.c -o job", false);
    bench.record_as_strace_does("./job family");
}

#[test]
fn a_job_goes_on_in_silence_once_the_logs_are_removed() {
    assert_eq!(Bench::new().run("rm -r logs && ./job family", true).stderr, b"");
}

#[test]
fn a_limit_on_the_size_of_files_does_not_kill_the_job() {
    Bench::new().run("ulimit -f 40 && ./job cancel", true);
}

#[test]
fn the_library_needs_no_version_of_glibc() {
    let bench = Bench::new();
    assert!(bench.run("grep -c GLIBC_2.34 logs/*.so || true", false).stdout.starts_with(b"0"));
}

#[test]
fn a_damaged_log_is_read_without_a_panic() {
    let bench = Bench::new();
    bench.run("./job family", true);
    let mut paths = fs::read_dir(bench.folder.path().join("logs")).unwrap().map(|entry| entry.unwrap().path());
    let path = paths.find(|path| path.extension().unwrap() == "log").unwrap();
    let log = fs::read(&path).unwrap();
    for stride in (3..400).step_by(3) {
        let mut damaged = log[..log.len() - stride * 100].to_vec();
        damaged.chunks_mut(8).step_by(stride).for_each(|word| word.fill(if stride % 2 == 0 { 0xff } else { 0 }));
        fs::write(&path, damaged).unwrap();
        let recording = bench.collect();
        assert!(recording.events.iter().all(|event| (event.thread as usize) < recording.threads.len()));
    }
}
