//! Says what a recording lacks.

use std::collections::BTreeSet;

use crate::base::diagnostic::escape_controls;
use crate::base::human;
use crate::infer::files::is_ignored;
use crate::recording::{Action, BlindSpot, Ending, FileId, Recording};

/// The loader of programs and the C library read some bytes that no recorder sees.
const MAX_UNSEEN_SHARE: f64 = 0.05;
const MAX_UNSEEN_BYTES: u64 = 1 << 20;
/// The loader of programs reads about this much for each process, before the recorder is there.
const LOADER_BYTES: u64 = 8 << 10;
/// A smaller mapping of a file that is no known data does not matter.
const MIN_MAPPED_BYTES: u64 = 1 << 20;
const MAX_NAMED_PROGRAMS: usize = 3;

/// Returns a clause for each gap. `data` has the files that the model stands for. With `is_anonymous`, no program is named.
pub fn find(recording: &Recording, data: &BTreeSet<FileId>, is_anonymous: bool) -> Vec<String> {
    let coverage = &recording.coverage;
    let mut gaps = Vec::new();
    let mut asynchronous = Vec::new();
    let mut unseen = Vec::new();
    for spot in &coverage.blind_spots {
        match spot {
            BlindSpot::AsyncIo { program } => asynchronous.push(program),
            BlindSpot::NotLoaded { program } => unseen.push(program),
            BlindSpot::Network { bytes } => {
                let bytes = human::bytes(*bytes as f64);
                gaps.push(format!("the job received {bytes} over the network, as it would from an object store"));
            }
            BlindSpot::PageFaults { reason } if maps_data(recording, data) => {
                gaps.push(format!("the reads of mapped files were not all seen ({reason})"));
            }
            BlindSpot::PageFaults { .. } => {}
            BlindSpot::Dropped { events } => {
                gaps.push(format!("the recorder dropped {}", human::counted(*events, "event")))
            }
            BlindSpot::MissingWorkers { .. } if is_anonymous => {
                gaps.push("the loader's workers were not traced".into())
            }
            BlindSpot::MissingWorkers { evidence } => {
                gaps.push(format!("the loader's workers were not traced ({evidence})"))
            }
            BlindSpot::Truncated { reason } => gaps.push(reason.clone()),
        }
    }
    let name = |programs: &[&String]| {
        if is_anonymous || programs.len() > MAX_NAMED_PROGRAMS {
            human::counted(programs.len() as u64, "program")
        } else {
            human::quoted(programs, "and")
        }
    };
    if !asynchronous.is_empty() {
        gaps.push(format!("{} used io_uring or Linux AIO, whose requests cannot be seen", name(&asynchronous)));
    }
    if !unseen.is_empty() {
        gaps.push(format!("{} ran without the recorder, as static programs do", name(&unseen)));
    }
    let counted = coverage.bytes_counted.unwrap_or(0);
    let unseen_bytes = counted.saturating_sub(coverage.bytes_seen);
    let expected = MAX_UNSEEN_BYTES + LOADER_BYTES * recording.processes.len() as u64;
    if unseen_bytes > expected && unseen_bytes as f64 > MAX_UNSEEN_SHARE * counted as f64 {
        let [unseen, counted] = [unseen_bytes, counted].map(|bytes| human::bytes(bytes as f64));
        gaps.push(format!("{unseen} of the {counted} that the kernel counted were not seen"));
    }
    let length = human::seconds(recording.events.last().map_or(0.0, |event| event.start.seconds()));
    let cause = match coverage.ending {
        Ending::JobEnded | Ending::JobFailed => None,
        Ending::Killed => Some("the job or the recorder was killed"),
        Ending::Duration => Some("`--duration` had passed"),
        Ending::Full => Some("it was full"),
    };
    if let Some(cause) = cause {
        gaps.push(format!("it ends after {length}, when {cause}, and lacks anything later, such as a checkpoint"));
    }
    gaps.iter().map(|gap| escape_controls(gap).into()).collect()
}

fn maps_data(recording: &Recording, data: &BTreeSet<FileId>) -> bool {
    recording.events.iter().any(|event| match event.action {
        Action::Map { file, length, .. } => {
            data.contains(&file) || (length >= MIN_MAPPED_BYTES && !is_ignored(&recording.file(file).path))
        }
        _ => false,
    })
}
