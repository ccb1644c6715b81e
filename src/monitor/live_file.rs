//! Appends the records of a run to a file, as JSON Lines or as CSV.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::Observer;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise;
use crate::base::sync::locked;
use crate::result::LiveRecord;

/// The keys of a `LiveRecord`, in its order.
const CSV_HEADER: &str = "time,workload,phase,seconds,bytes,requests,bytes_per_second,requests_per_second,\
    latency_p50,latency_p90,latency_p99,latency_max,au,errors,retries";
/// The file may be on the storage under test. While that hangs, this many seconds of records wait in memory.
const MAX_WAITING_SECONDS: usize = 3600;
const MAX_FLUSH_TIME: Duration = Duration::from_millis(300);

/// The file is written by a thread of its own, so that a slow file never holds up the run.
#[derive(Debug)]
pub struct LiveFile {
    path: PathBuf,
    is_csv: bool,
    tasks: SyncSender<Task>,
    /// Why records were lost since the last flush.
    failure: Arc<Mutex<Option<String>>>,
}

enum Task {
    Append(String),
    Answer(Sender<()>),
}

impl LiveFile {
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        // A file of JSON Lines can take any line. The other kinds must be empty, or hold earlier records.
        let required_start = match &*extension {
            "jsonl" | "ndjson" => "",
            "json" => "{\"time\":",
            "csv" => CSV_HEADER,
            _ => {
                let message = format!("`--live` cannot tell the format of {} from its extension", path.display());
                return Err(Diagnostic::new(Code::Usage, message).help("end the name in `.jsonl` or `.csv`"));
            }
        };
        let failed = |error: io::Error| {
            Diagnostic::new(Code::BadPath, format!("cannot append to {}: {error}", path.display())).on(path)
        };
        // Without this flag, a named pipe that nobody reads would hold up the command.
        let opened = File::options().create(true).append(true).custom_flags(libc::O_NONBLOCK).open(path);
        let mut file = opened.map_err(failed)?;
        let len = file.metadata().map_err(failed)?.len();
        let is_csv = extension == "csv";
        if len == 0 && is_csv {
            writeln!(file, "{CSV_HEADER}").map_err(failed)?;
        } else if len > 0 {
            let earlier = File::open(path).map_err(failed)?;
            let has_at = |offset: u64, text: &str| {
                let mut found = vec![0; text.len()];
                earlier.read_exact_at(&mut found, offset).is_ok() && found == text.as_bytes()
            };
            if !has_at(0, required_start) {
                let message = format!("{} exists, and does not start as wlrun's records do", path.display());
                return Err(Diagnostic::new(Code::BadPath, message).on(path).help("give `--live` another file"));
            }
            if !has_at(len - 1, "\n") {
                writeln!(file).map_err(failed)?;
            }
        }
        let (tasks, queue) = mpsc::sync_channel(MAX_WAITING_SECONDS);
        let failure = Arc::default();
        let thread_failure = Arc::clone(&failure);
        supervise::spawn("wlrun-live", move || append_all(file, &queue, &thread_failure))?;
        Ok(Self { path: path.into(), is_csv, tasks, failure })
    }

    fn line(&self, record: &LiveRecord) -> String {
        let object = serde_json::json!(record);
        let Some(values) = object.as_object().filter(|_| self.is_csv) else { return format!("{object}\n") };
        // The texts are a time and names from the language, so none needs quotes or could be taken for a formula.
        let field = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        };
        values.values().map(field).collect::<Vec<_>>().join(",") + "\n"
    }
}

fn append_all(mut file: File, queue: &Receiver<Task>, failure: &Mutex<Option<String>>) {
    for task in queue {
        match task {
            Task::Append(lines) => {
                if let Err(error) = file.write_all(lines.as_bytes()) {
                    *locked(failure) = Some(error.to_string());
                }
            }
            Task::Answer(asker) => _ = asker.send(()),
        }
    }
}

impl Observer for LiveFile {
    fn observe(&self, records: &[LiveRecord]) {
        let lines: String = records.iter().map(|record| self.line(record)).collect();
        if !lines.is_empty() && self.tasks.try_send(Task::Append(lines)).is_err() {
            *locked(&self.failure) = Some("it did not answer for an hour".into());
        }
    }

    fn flush(&self) -> Option<String> {
        let (asker, answer) = mpsc::channel();
        let has_answered =
            self.tasks.try_send(Task::Answer(asker)).is_ok() && answer.recv_timeout(MAX_FLUSH_TIME).is_ok();
        let reason = locked(&self.failure).take().or((!has_answered).then(|| "it is slow to answer".into()))?;
        Some(format!("{} may lack records: {reason}", self.path.display()))
    }
}
