//! Adds the recorded page faults to the calls that the preloaded library saw.

use std::path::Path;
use std::{fs, io};

use super::{EXTENSION, Entry};
use crate::base::units::Nanos;
use crate::capture::Collected;
use crate::capture::history::History;
use crate::recording::{Action, BlindSpot, Builder, Event};

pub fn add_faults(logs: &Path, collected: Collected) -> io::Result<Builder> {
    let Collected { mut builder, hosts, mut watched_rings } = collected;
    // A process id stands for several processes in turn, if the process called `exec` or the id was used again.
    let mut processes = History::default();
    for (id, process) in (0..).zip(&builder.recording.processes) {
        processes.set((process.host, process.pid), process.start.get(), id);
    }

    let mut is_watched = vec![false; hosts.len()];
    let mut lost = 0_u64;
    for file in fs::read_dir(logs)? {
        let file = file?.path();
        if file.extension().is_none_or(|extension| extension != EXTENSION) {
            continue;
        }
        let bytes = fs::read(file)?;
        let Ok((Entry::Host(name), mut rest)) = postcard::take_from_bytes(&bytes) else { continue };
        let Some(host) = hosts.iter().position(|host| *host == name) else { continue };
        is_watched[host] = true;
        // A process that did not load the library has a blind spot already.
        let process_at = |pid, time| processes.at((host as u32, pid), time);
        let mut paths = Vec::new();
        // The last entry is cut off if the recorder was killed.
        while let Ok((entry, next)) = postcard::take_from_bytes(rest) {
            rest = next;
            match entry {
                Entry::Host(_) => break,
                Entry::Refused(reason) => builder.recording.coverage.blind_spots.push(BlindSpot::PageFaults { reason }),
                Entry::Path(path) => paths.push(path),
                Entry::Lost(events) => lost = lost.saturating_add(events),
                Entry::Ring { time, pid } => {
                    let Some(process) = process_at(pid, time) else { continue };
                    if let Some(watched @ 1..) = watched_rings.get_mut(&process) {
                        *watched -= 1;
                        continue;
                    }
                    let program = builder.recording.processes[process as usize].program.clone();
                    builder.recording.coverage.blind_spots.push(BlindSpot::AsyncIo { program });
                }
                Entry::Fault { time, pid, tid, path, offset } => {
                    let Some(process) = process_at(pid, time) else { continue };
                    let Some(path) = paths.get(path as usize) else { continue };
                    let action = Action::Fault { file: builder.file(path), offset };
                    let thread = builder.thread(process, tid);
                    builder.push(Event { start: Nanos(time), duration: Nanos::ZERO, thread, action });
                }
            }
        }
    }

    let blind_spots = &mut builder.recording.coverage.blind_spots;
    if lost > 0 {
        blind_spots.push(BlindSpot::PageFaults { reason: format!("the kernel dropped {lost} of them") });
    }
    if is_watched.contains(&false) {
        let reason =
            "some ranks ran on hosts without a recorder; let the launcher start `wlrun record` for each rank".into();
        blind_spots.push(BlindSpot::PageFaults { reason });
    }
    Ok(builder)
}
