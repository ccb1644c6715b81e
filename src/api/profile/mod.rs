//! Sums up a recording for `wlrun report`, and sets it beside a run for `wlrun compare`.

mod comparison;
mod kinship;
mod traffic;
mod training;

use std::collections::BTreeSet;

pub use comparison::compare;
pub use kinship::is_related;

use super::infer::gaps;
use crate::infer::files::{classify, common_folder};
use crate::infer::usage::{self, Usage};
use crate::infer::{Model, Target, WrittenBurst};
use crate::recording::{Ending, FileId, Recording, Times, Tool};
use crate::result::profile::{FileGroup, Profile, WriteBurst};

/// `model` is `None` for a job that has no data and no outputs.
pub fn profile(recording: &Recording, model: Option<&Model>) -> Profile {
    let targets = model.map_or(&[][..], |model| &model.targets);
    let usages = usage::by_file(recording);
    let mut is_counted: Vec<[bool; 2]> =
        (0..usages.len()).map(|file| [false, model.is_some_and(|model| model.is_output[file])]).collect();
    let mut totals = [Usage::default(); 2];
    for target in targets {
        for (direction, files) in target.files.iter().enumerate() {
            files.iter().for_each(|file| is_counted[*file as usize][direction] = true);
            let used = sum(&usages, files, direction);
            // A file that the job both maps and reads whole counts by its calls.
            totals[direction].mapped_bytes += if used.is_mapped() { used.mapped_bytes } else { 0.0 };
        }
    }
    let mut other_bytes = 0.0;
    for (usages, is_counted) in usages.iter().zip(&is_counted) {
        for direction in 0..2 {
            if is_counted[direction] {
                totals[direction] += Usage { mapped_bytes: 0.0, ..usages[direction] };
            } else {
                other_bytes += usages[direction].bytes;
            }
        }
    }
    let traffic = [0, 1].map(|direction| traffic::traffic(recording, &is_counted, direction, totals[direction]));
    let training = model.ok_or("the recording shows no data");
    let training = training.and_then(|model| training::training(recording, model, traffic[0].is_mapped));
    let least_interval = training.as_ref().map_or(0.0, |training| 2.0 * training.compute);
    let data = targets.iter().flat_map(|target| &target.files).flatten().copied().collect();
    let sizes = classify(recording, &[]).sizes;
    let coverage = &recording.coverage;
    let end = recording.events.iter().map(|event| event.end()).max();
    Profile {
        tool: tool_name(recording.tool),
        events: recording.events.len() as u64,
        processes: recording.processes.len() as u64,
        ranks: model.map_or(1, |model| model.ranks.into()),
        epochs: model.map_or(0, |model| model.epochs),
        seconds: end.filter(|_| recording.times != Times::OrderOnly).map(|end| end.seconds()),
        coverage: coverage.bytes_counted.filter(|bytes| *bytes > 0).map(|counted| [coverage.bytes_seen, counted]),
        gaps: gaps::find(recording, &data, false),
        has_failed: coverage.ending == Ending::JobFailed,
        is_slowed: recording.tool == Tool::Strace && recording.times != Times::OrderOnly,
        groups: targets.iter().map(|target| group(recording, &usages, &sizes, target)).collect(),
        other_bytes,
        timeline: traffic::timeline(recording, &is_counted, least_interval),
        traffic,
        training,
        bursts: model.iter().flat_map(|model| &model.bursts).map(|found| burst(recording, found)).collect(),
    }
}

fn tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Wlrun => "wlrun",
        Tool::DarshanCounters | Tool::DarshanDxt => "Darshan",
        Tool::Dftracer => "DFTracer",
        Tool::Strace => "strace",
        Tool::Fio => "fio",
    }
}

fn sum(usages: &[[Usage; 2]], files: &[FileId], direction: usize) -> Usage {
    let mut total = Usage::default();
    files.iter().for_each(|file| total += usages[*file as usize][direction]);
    total
}

fn group(recording: &Recording, usages: &[[Usage; 2]], sizes: &[u64], target: &Target) -> FileGroup {
    let used = [0, 1].map(|direction| sum(usages, &target.files[direction], direction));
    // A name that a file got by a rename has no traffic of its own.
    let has_traffic = |file: &FileId| usages[*file as usize].iter().any(|usage| *usage != Usage::default());
    let files: BTreeSet<FileId> = target.files.iter().flatten().copied().filter(has_traffic).collect();
    FileGroup {
        name: target.name.clone(),
        folder: common_folder(files.iter().map(|file| recording.file(*file).path.as_str())).into(),
        files: files.len() as u64,
        stored_bytes: files.iter().map(|file| sizes[*file as usize] as f64).sum(),
        bytes: used.map(|usage| (!usage.is_mapped()).then_some(usage.bytes)),
        opens: used[0].opens + used[1].opens,
    }
}

fn burst(recording: &Recording, burst: &WrittenBurst) -> WriteBurst {
    WriteBurst {
        name: burst.target.clone(),
        after_step: burst.step,
        bytes: burst.bytes as f64,
        seconds: traffic::has_durations(recording).then(|| (burst.time.end - burst.time.start).seconds()),
    }
}
