//! A recording on disk: `recording.json` describes the job, and `events.zst` has its events in postcard's encoding.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Action, Event, MAX_EVENTS, Recording};
use crate::base::diagnostic::{Code, Diagnostic};

const SCHEMA: &str = "wlrun.recording/1";
const DESCRIPTION: &str = "recording.json";
const EVENTS: &str = "events.zst";
/// No event takes more bytes than this in postcard's encoding.
const MAX_EVENT_BYTES: u64 = 64;

#[derive(Serialize)]
struct Description<'a> {
    schema: &'static str,
    #[serde(flatten)]
    recording: &'a Recording,
}

#[derive(Deserialize)]
struct Version {
    schema: String,
}

impl Recording {
    /// The names of the files that [`Recording::save`] writes.
    pub const FILES: [&str; 2] = [DESCRIPTION, EVENTS];

    pub fn is_stored_in(directory: &Path) -> bool {
        directory.join(DESCRIPTION).is_file()
    }

    /// The description appears last and whole, so a directory that has one holds a complete recording.
    pub fn save(&self, directory: &Path) -> Result<(), Diagnostic> {
        let write = || -> io::Result<()> {
            let mut encoder = zstd::Encoder::new(fs::File::create(directory.join(EVENTS))?, 3)?;
            encoder.include_checksum(true)?;
            let buffered = postcard::to_io(&self.events, io::BufWriter::new(encoder)).map_err(io::Error::other)?;
            buffered.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.sync_all()?;
            let unfinished = directory.join(DESCRIPTION).with_extension("json.part");
            fs::write(&unfinished, serde_json::to_vec(&Description { schema: SCHEMA, recording: self })?)?;
            fs::File::open(&unfinished)?.sync_all()?;
            fs::rename(unfinished, directory.join(DESCRIPTION))
        };
        write().map_err(|error| Diagnostic::io("save the recording in", directory, &error))
    }

    pub fn load(directory: &Path) -> Result<Self, Diagnostic> {
        let damaged = |path: &Path, why: &dyn std::fmt::Display| {
            Diagnostic::new(Code::UnreadableSource, format!("the recording is damaged: {why}")).on(path)
        };
        let path = directory.join(DESCRIPTION);
        let text = fs::read(&path).map_err(|error| Diagnostic::unreadable(&path, &error))?;
        let version: Version = serde_json::from_slice(&text).map_err(|error| damaged(&path, &error))?;
        if version.schema != SCHEMA {
            let message = format!("the recording's schema is not `{SCHEMA}`");
            return Err(Diagnostic::new(Code::UnreadableSource, message).on(&path).help("use a newer wlrun"));
        }
        let mut recording: Self = serde_json::from_slice(&text).map_err(|error| damaged(&path, &error))?;

        let path = directory.join(EVENTS);
        let file = fs::File::open(&path).map_err(|error| Diagnostic::unreadable(&path, &error))?;
        let mut bytes = Vec::new();
        zstd::Decoder::new(file)
            .and_then(|decoder| decoder.take(MAX_EVENTS as u64 * MAX_EVENT_BYTES).read_to_end(&mut bytes))
            .map_err(|error| damaged(&path, &error))?;
        recording.events = postcard::from_bytes(&bytes).map_err(|error| damaged(&path, &error))?;
        if !recording.is_consistent() {
            return Err(damaged(directory, &format!("`{DESCRIPTION}` and `{EVENTS}` do not belong together")));
        }
        Ok(recording)
    }

    /// Whether each index points at something, each parent comes before its child, and the events are in order.
    fn is_consistent(&self) -> bool {
        let is_file = |file: u32| (file as usize) < self.files.len();
        let is_sound = |event: &Event| {
            (event.thread as usize) < self.threads.len()
                && event.action.file().is_none_or(is_file)
                && !matches!(event.action, Action::Rename { from, .. } if !is_file(from))
        };
        self.events.iter().all(is_sound)
            && self.events.is_sorted_by_key(|event| event.start)
            && self.threads.iter().all(|thread| (thread.process as usize) < self.processes.len())
            && (0..).zip(&self.processes).all(|(index, process)| process.parent.is_none_or(|parent| parent < index))
    }
}
