//! Requests that move no bytes: a metadata call on a name, and the open and close of an empty file.

use super::file::Action;
use super::{Context, Stage, Step, Worker};
use crate::base::units::Nanos;
use crate::dataset;
use crate::lang::spec::{RENAMED_SUFFIX, Verb};
use crate::storage::Request;

impl Worker {
    /// Makes the call that the phase's verb names. No file is open.
    pub(super) fn call_on_name(&mut self, object: Option<u64>, completes: u64, cx: &mut Context) -> Step {
        self.await_rate(0, cx)?;
        let file = self.cursor.piece().file;
        self.file.index = Some(file);
        self.file.object = object.unwrap_or(0);
        self.advance_cursor(cx)?;
        let mut buffer = std::mem::take(&mut cx.resources.name);
        buffer.clear();
        let files = &cx.state.schedule.files;
        dataset::push_target(files, file, object, &mut buffer);
        let name_len = buffer.len();
        if cx.phase.verb == Verb::Rename {
            buffer.push_str(RENAMED_SUFFIX);
        }
        let name = &buffer[..name_len];
        let request = match cx.phase.verb {
            Verb::Delete => Request::Delete { name, is_folder: object.is_none() || files.are_directories() },
            Verb::Mkdir => Request::Mkdir { name },
            Verb::Rename => Request::Rename { name, new_name: &buffer },
            _ => Request::Stat { name },
        };
        let outcome = self.control(Action::Metadata { completes }, request, cx);
        cx.resources.name = buffer;
        outcome
    }

    /// Opens the cursor's empty file, which creates it in a `write`.
    pub(super) fn open_empty_file(&mut self, cx: &mut Context) -> Step<Stage> {
        self.await_rate(0, cx)?;
        self.open(self.cursor.piece().file, 0, cx)?;
        self.file.syncs_on_close = cx.phase.fsync;
        Ok(Stage::CloseEmptyFile)
    }

    /// Syncs and closes the empty file. The time from the start of its open counts as one request.
    pub(super) fn close_empty_file(&mut self, cx: &mut Context) -> Step<Stage> {
        self.release_file(cx)?;
        self.count_without_bytes(1, self.file.open_started_at, cx);
        self.close(cx)?;
        self.advance_cursor(cx).map(|()| Stage::Work)
    }

    /// Counts a request that has just ended, and that completes `samples`.
    pub(super) fn count_without_bytes(&mut self, samples: u64, started: Nanos, cx: &mut Context) {
        let now = self.counters.finished_at;
        self.deliver(samples, self.position, now, cx);
        self.counters.requests += 1;
        let due = self.scheduled.take().unwrap_or(started).min(started);
        cx.distributions().request_latency.saturating_record((now - due).get());
        cx.resources.meter.add_request(now - due);
    }
}
