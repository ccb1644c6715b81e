//! An empty folder to run `wlrun` in.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const WLRUN: &str = env!("CARGO_BIN_EXE_wlrun");

/// The seconds that each request takes in `Sandbox::simulate`.
pub const LATENCY: f64 = 0.001;

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// Makes a sandbox in the build folder, since `/tmp` may be in memory and have no direct I/O.
    pub fn new() -> Self {
        Self::inside(env!("CARGO_TARGET_TMPDIR"))
    }

    pub fn inside(folder: impl AsRef<Path>) -> Self {
        Self(tempfile::tempdir_in(folder).unwrap())
    }

    /// Makes a sandbox with the file `w.wl`, which holds a workload `w` that has this body.
    pub fn with(body: &str) -> Self {
        Self::new().holding(body)
    }

    /// The same, where neither a busy disk nor the page cache can interfere.
    pub fn in_memory(body: &str) -> Self {
        Self::inside("/dev/shm").holding(body)
    }

    fn holding(self, body: &str) -> Self {
        self.write("w.wl", format!("workload w {{\n{body}\n}}\n"));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The content of every file under a folder, by its path from there. The record of inodes differs from folder to
    /// folder, and is left out.
    pub fn tree(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let (mut files, mut left) = (BTreeMap::new(), vec![self.path(folder)]);
        while let Some(path) = left.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => left.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) if path.ends_with(".wlrun-folders.json") => {}
                Err(_) => {
                    let name = path.strip_prefix(self.path(folder)).unwrap().display().to_string();
                    files.insert(name, fs::read(path).unwrap());
                }
            }
        }
        files
    }

    /// Whether the dataset in `folder` has the bytes that `gen` makes from its marker. The dataset must be `w/data`.
    pub fn is_as_generated(&self, folder: &str, flags: &str) -> bool {
        const MARKER: &str = ".wlrun-dataset.json";
        let mut marker: Value = serde_json::from_slice(&self.read(&format!("{folder}/{MARKER}"))).unwrap();
        marker["files"] = 0.into();
        marker["complete_files"] = 0.into();
        self.write(&format!("regenerated/w/data/{MARKER}"), marker.to_string());
        self.run(&format!("gen w.wl --data regenerated {flags}")).exits(0);
        let is_same = self.tree(folder) == self.tree("regenerated/w/data");
        fs::remove_dir_all(self.path("regenerated")).unwrap();
        is_same
    }

    /// Whether the kernel counts the bytes that a process fetches from this folder's device. If it does, a result must
    /// have `device_bytes`. It does not on a container's overlay, for example.
    pub fn counts_device_bytes(&self) -> bool {
        let file_system = self.shell("stat --file-system --format %T .").exits(0).stdout;
        let file_system = file_system.trim();
        // `stat` calls ext4 "ext2/ext3".
        let is_counted =
            ["ext2/ext3", "xfs", "btrfs", "f2fs"].contains(&file_system) && Path::new("/proc/self/io").exists();
        if !is_counted {
            report_omission(&format!("`device_bytes`: the kernel does not count them on {file_system}"));
        }
        is_counted
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_remove("CLICOLOR_FORCE").env("WLRUN", WLRUN);
        command.env("XDG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
        // No test may find the user's way to a cloud.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `arguments` are split at white space.
    pub fn start(&self, arguments: &str) -> Child {
        self.command(WLRUN).args(arguments.split_whitespace()).spawn().unwrap()
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.start(arguments).into()
    }

    /// `$WLRUN` is the binary.
    pub fn shell(&self, script: &str) -> Ran {
        self.command("sh").args(["-c", script]).spawn().unwrap().into()
    }

    pub fn shell_with_own_mounts(&self, script: &str) -> Ran {
        let as_root = (!rustix::process::geteuid().is_root()).then_some("--map-root-user");
        self.command("unshare").args(as_root).args(["--mount", "sh", "-ec", script]).spawn().unwrap().into()
    }

    /// The JSON of a command that succeeds.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --format json")).exits(0).json()
    }

    /// The JSON of `simulate` on storage where each request takes `LATENCY`, and nothing else takes any time.
    #[track_caller]
    pub fn simulate(&self, arguments: &str) -> Value {
        self.write("latency.wl", format!("storage s {{ latency = {LATENCY} s }}"));
        self.json(&format!("simulate {arguments} --storage latency.wl"))
    }
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: status.code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stderr, self.stdout);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// The `code` of each entry of a list of errors, warnings or findings.
pub fn codes(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["code"].as_str().unwrap()).collect()
}

/// To six digits.
#[track_caller]
pub fn assert_close(figure: &Value, expected: f64) {
    assert!(
        figure.as_f64().is_some_and(|actual| (actual - expected).abs() <= 1e-6 * expected),
        "{figure} is not {expected}"
    );
}

#[track_caller]
pub fn wait_until(has_happened: impl Fn() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Waits until a run has begun its first phase.
pub fn wait_for_io(child: &Child) {
    wait_until(|| {
        let mut threads = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
        threads.any(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "wlrun-io\n"))
    });
}

/// `threads`, and `uring` where the kernel allows it.
pub fn engines() -> &'static [&'static str] {
    let Err(error) = io_uring::IoUring::new(1) else { return &["threads", "uring"] };
    report_omission(&format!("io_uring: {error}"));
    &["threads"]
}

/// Says what the running test cannot check on this machine.
fn report_omission(what: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // The test harness hides what `eprintln!` prints, but not this.
    _ = std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("{test} leaves out {what}\n"));
}

/// The flags of each way for a phase `p` to reach a file.
pub fn ways() -> Vec<String> {
    let calls = ["--set p.io=buffered", "--set p.io=direct", "--set p.io=direct --set p.depth=4"];
    let calls = engines().iter().flat_map(|engine| calls.map(|io| format!("--engine {engine} {io}")));
    calls.chain(["--set p.io=mmap".into()]).collect()
}
