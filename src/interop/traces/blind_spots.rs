//! Finds the signs that a trace lacks a part of its job.

use std::collections::HashSet;

use super::replay::Gaps;
use crate::recording::{Action, BlindSpot, Builder, FileId, Recording, Tool};

/// A job reads its settings and labels too. Fewer bytes than this are no dataset.
pub const MIN_DATA_BYTES: u64 = 1 << 20;
/// Fewer files than this, looked up but never opened, are no sign of a dataset.
const MIN_UNREAD_FILES: usize = 8;

/// Completes the recording with all that it is known to lack.
pub fn finish(builder: Builder, gaps: &Gaps) -> Recording {
    let mut recording = builder.finish();
    let is_data: Vec<bool> = recording.files.iter().map(|file| may_be_data(&file.path)).collect();
    let mut found = Vec::new();
    found.extend(missing_workers(&recording, &is_data, gaps).map(|evidence| BlindSpot::MissingWorkers { evidence }));
    let maps_data = |action| matches!(action, Action::Map { file, .. } if is_data[file as usize]);
    if recording.events.iter().any(|event| maps_data(event.action)) {
        found.push(BlindSpot::PageFaults {
            reason: "the trace has only calls, and a mapped file is read without any".into(),
        });
    }
    if gaps.network_bytes >= MIN_DATA_BYTES {
        found.push(BlindSpot::Network { bytes: gaps.network_bytes });
    }
    if gaps.unnamed_bytes >= MIN_DATA_BYTES {
        let reason =
            format!("{} bytes moved on descriptors that the trace neither opens nor names", gaps.unnamed_bytes);
        found.push(BlindSpot::Truncated { reason });
    }
    recording.coverage.blind_spots.extend(found);
    recording.coverage.blind_spots.sort();
    recording
}

/// Whether the path is neither the system's nor a program's.
fn may_be_data(path: &str) -> bool {
    const SYSTEM: [&str; 9] = ["/usr/", "/lib/", "/lib64/", "/bin/", "/etc/", "/proc/", "/sys/", "/dev/", "/run/"];
    const CODE: [&str; 5] = ["/site-packages", "/lib/python", "/__pycache__", "/lib/locale/", ".so."];
    const ENDINGS: [&str; 4] = [".py", ".pyc", ".so", "/pyvenv.cfg"];
    !SYSTEM.iter().any(|start| path.starts_with(start))
        && !CODE.iter().any(|part| path.contains(part))
        && !ENDINGS.iter().any(|end| path.ends_with(end))
}

fn missing_workers(recording: &Recording, is_data: &[bool], gaps: &Gaps) -> Option<String> {
    // A tool that follows children may still have nothing to say about a few of them.
    if gaps.silent_children * 2 > gaps.children {
        let silent = gaps.silent_children;
        return Some(format!(
            "the trace has no call of {silent} of the {} processes and threads that the job started",
            gaps.children
        ));
    }
    let follows_children = recording.tool == Tool::Strace && recording.threads.len() > 1;
    if follows_children || recording.tool == Tool::Fio {
        return None;
    }
    let mut bytes = 0u64;
    let mut has_steps = false;
    let mut used: HashSet<FileId> = HashSet::new();
    let mut looked_up = HashSet::new();
    let mut has_listed = false;
    for event in &recording.events {
        match event.action {
            action if action.file().is_some_and(|file| !is_data[file as usize]) => {}
            Action::Read(transfer) => {
                bytes = bytes.saturating_add(transfer.bytes);
                used.insert(transfer.file);
            }
            Action::Map { file, length, .. } => {
                bytes = bytes.saturating_add(length);
                used.insert(file);
            }
            Action::Write(transfer) => _ = used.insert(transfer.file),
            Action::Lookup { file, exists: true } if !recording.file(file).is_directory => _ = looked_up.insert(file),
            Action::List { .. } => has_listed = true,
            Action::Step => has_steps = true,
            _ => {}
        }
    }
    let unread = looked_up.difference(&used).count();
    let has_data = bytes >= MIN_DATA_BYTES || used.len() >= MIN_UNREAD_FILES;
    let is_python = recording.processes.iter().any(|process| process.program.starts_with("python"));
    if has_steps && !has_data {
        Some(format!("the job has steps, but the trace has only {bytes} bytes of reads"))
    } else if !is_python && recording.tool != Tool::Dftracer {
        None
    } else if unread >= MIN_UNREAD_FILES && unread > 2 * used.len() {
        Some(format!("the job looked up {unread} files that no process of the trace reads"))
    } else if has_data {
        None
    } else if matches!(recording.tool, Tool::DarshanCounters | Tool::DarshanDxt) {
        Some(format!(
            "the job ran Python, whose workers write logs of their own or none, and only {bytes} bytes were read"
        ))
    } else if recording.tool == Tool::Dftracer && has_listed {
        Some(format!("the job listed a folder, but the trace has only {bytes} bytes of reads"))
    } else {
        None
    }
}
