//! Writes what strace would print for a made-up job, so that a test knows the job's every call and time.

use std::fmt::Write;

use serde_json::Value;

use crate::support::sandbox::Sandbox;

pub const KIB: u64 = 1024;
pub const MIB: u64 = 1024 * KIB;
pub const SAMPLE_BYTES: u64 = 16 * KIB;
pub const BATCH: u64 = 4;
const CALL_MICROSECONDS: u64 = 20;

/// One rank of a job.
pub struct Job {
    rank: u64,
    microseconds: u64,
    trace: String,
}

/// A path as strace prints it.
fn escaped(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | b'<' | b'>' | ..b' ' | 127.. => format!("\\{byte:03o}"),
        _ => char::from(byte).to_string(),
    };
    path.bytes().map(escape).collect()
}

impl Job {
    pub fn new(rank: u64) -> Self {
        let mut job = Self { rank, microseconds: 0, trace: String::new() };
        job.call(&format!(r#"execve("/opt/secret_program", ["secret_program"], ["RANK={rank}"]) = 0"#));
        job
    }

    pub fn call(&mut self, call: &str) {
        self.slow_call(call, CALL_MICROSECONDS);
    }

    /// The call must take less than a second.
    pub fn slow_call(&mut self, call: &str, microseconds: u64) {
        let seconds = 1_700_000_000 + self.microseconds / 1_000_000;
        let fraction = self.microseconds % 1_000_000;
        writeln!(self.trace, "{} {seconds}.{fraction:06} {call} <0.{microseconds:06}>", 100 + self.rank).unwrap();
        self.microseconds += microseconds + 5;
    }

    pub fn compute(&mut self, milliseconds: u64) {
        self.microseconds += 1000 * milliseconds;
    }

    pub fn open(&mut self, path: &str, flags: &str) {
        self.call(&format!(r#"openat(AT_FDCWD</>, "{0}", {flags}) = 3<{0}>"#, escaped(path)));
    }

    /// `call` is `pread64` or `pwrite64`.
    pub fn transfer(&mut self, call: &str, path: &str, offset: u64, bytes: u64) {
        self.call(&format!(r#"{call}(3<{}>, ""..., {bytes}, {offset}) = {bytes}"#, escaped(path)));
    }

    /// `call` is `fsync` or `close`.
    pub fn on_file(&mut self, call: &str, path: &str) {
        self.call(&format!("{call}(3<{}>) = 0", escaped(path)));
    }

    pub fn read_file(&mut self, path: &str, bytes: u64, request: u64) {
        self.open(path, "O_RDONLY");
        (0..bytes / request).for_each(|index| self.transfer("pread64", path, index * request, request));
        self.on_file("close", path);
    }

    pub fn write_file(&mut self, path: &str, bytes: u64, request: u64, syncs: bool) {
        self.open(path, "O_WRONLY|O_CREAT|O_TRUNC, 0666");
        (0..bytes / request).for_each(|index| self.transfer("pwrite64", path, index * request, request));
        if syncs {
            self.on_file("fsync", path);
        }
        self.on_file("close", path);
    }

    /// Reads batches of `files` for itself, computes for 20 ms on each, and then calls `after_step` with the count of steps.
    pub fn train(&mut self, files: &[String], epochs: u64, mut after_step: impl FnMut(&mut Self, u64)) {
        let batches = (0..epochs).flat_map(|_| files.chunks(BATCH as usize));
        for (step, batch) in (1..).zip(batches) {
            batch.iter().for_each(|file| self.read_file(file, SAMPLE_BYTES, SAMPLE_BYTES));
            self.compute(20);
            after_step(self, step);
        }
    }

    /// Writes the rank's trace into the folder `traces`.
    pub fn finish(mut self, sandbox: &Sandbox) {
        self.call("exit_group(0) = ?");
        sandbox.write(&format!("traces/rank{}.strace", self.rank), self.trace);
    }
}

/// Makes `count` samples in `folder`, and returns their paths.
pub fn samples(sandbox: &Sandbox, folder: &str, count: u64) -> Vec<String> {
    let make = |index| {
        let name = format!("{folder}/secret_{index:03}.smp");
        sandbox.write(&name, [7; SAMPLE_BYTES as usize]);
        sandbox.path(&name).display().to_string()
    };
    (0..count).map(make).collect()
}

/// Imports `traces` as `job.wl`, and returns that text and its plan.
#[track_caller]
pub fn imported(sandbox: &Sandbox, flags: &str) -> (String, Value) {
    let text = sandbox.run(&format!("import traces {flags}")).exits(0).stdout;
    println!("{text}");
    assert!(text.lines().count() <= 50);
    sandbox.write("job.wl", &text);
    sandbox.run("fmt --check job.wl").exits(0);
    (text, sandbox.json("plan job.wl"))
}

/// Runs `job.wl` to its end. So short a run may miss its floor.
#[track_caller]
pub fn executed(sandbox: &Sandbox, flags: &str) -> Value {
    let ran = sandbox.run(&format!("exec job.wl {flags} --format json"));
    assert!(matches!(ran.status, Some(0 | 1)), "{}", ran.stderr);
    ran.json()
}

/// The value of the first field with this name.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = text.lines().find_map(|line| line.trim_start().strip_prefix(name)?.strip_prefix(" = "))?;
    Some(value.split("  #").next().unwrap().trim_end())
}
