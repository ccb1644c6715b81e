//! Runs the steps of the inference in turn, and joins their blocks into one workload.

use super::files;
use super::outline::{self, Block, Evidence};
use super::pace::{self, Pace, Step};
use super::reads::formats::Formats;
use super::reads::{self, Dataset, Reads};
use super::writes::{self, Outputs, Writes, WrittenBurst};
use crate::recording::{FileId, Recording, Times, Tool};

/// A scan of existing data passes over folders whose names start with `_`.
const OUTPUT_FOLDER: &str = "_output";

/// A job's workload, as blocks.
#[derive(Clone, Debug)]
pub struct Model {
    pub workload: Block,
    /// The recorded files that each `dataset` or `model` block stands for.
    pub targets: Vec<Target>,
    /// Sentences on what the model leaves out or only approximates. They hold no real names.
    pub doubts: Vec<String>,
    /// Whether each file is sizeable output. Any other file that the job wrote is left out on purpose.
    pub is_output: Vec<bool>,
    pub pace: Pace,
    pub ranks: u32,
    /// The epochs of the main phase, and its steps on all ranks. A job without data has neither.
    pub epochs: u64,
    pub main_steps: Vec<Step>,
    pub bursts: Vec<WrittenBurst>,
}

#[derive(Clone, Debug)]
pub struct Target {
    /// The block's name.
    pub name: String,
    /// The files whose reads the block explains, and the files whose writes it explains.
    pub files: [Vec<FileId>; 2],
}

/// Returns `None` if the job read and wrote nothing but code, settings and logs.
pub fn model(recording: &Recording, formats: &dyn Formats) -> Option<Model> {
    let mut outputs = Outputs::find(recording);
    let is_output = outputs.files(recording);
    let mut is_taken = is_output.clone();
    let caches = outputs.caches(recording, &files::classify(recording, &is_taken).is_data);
    caches.iter().flat_map(|cache| &outputs.families[*cache].files).for_each(|file| is_taken[*file as usize] = false);
    let mut classified = files::classify(recording, &is_taken);
    let mut pace = pace::find(recording, &classified.is_data);
    if pace.compute.is_some() {
        caches.iter().for_each(|cache| outputs.families[*cache].reads.clear());
    } else if !caches.is_empty() {
        // A job without steps that reads what it wrote is a benchmark, and its model should read what it writes.
        is_taken.clone_from(&is_output);
        classified = files::classify(recording, &is_taken);
        pace = pace::find(recording, &classified.is_data);
    }
    let has_data = !classified.datasets.is_empty();
    let reads = if has_data { reads::model(recording, &classified, &pace, formats) } else { Reads::default() };
    let writes = writes::model(recording, outputs, &pace, &reads, &classified.is_data);
    if reads.phases.is_empty() && writes.stores.is_empty() {
        return None;
    }

    let of_data =
        |Dataset { block, files }: &Dataset| Target { name: block.name.clone(), files: [files.clone(), Vec::new()] };
    let of_output = |Dataset { block, files }: &Dataset| {
        let read = files.iter().copied().filter(|file| is_taken[*file as usize]).collect();
        Target { name: block.name.clone(), files: [read, files.clone()] }
    };
    let targets = reads.datasets.iter().map(of_data).chain(writes.stores.iter().map(of_output)).collect();
    let mut doubts = reads.doubts.clone();
    doubts.extend(limit_of_times(recording, &pace).map(String::from));
    Some(Model {
        ranks: writes.ranks,
        epochs: reads.epochs,
        main_steps: reads.main_steps.clone(),
        bursts: writes.bursts.clone(),
        workload: workload(reads, writes, &pace),
        targets,
        doubts,
        is_output,
        pace,
    })
}

/// What another tool's times cannot tell about the job's pace.
fn limit_of_times(recording: &Recording, pace: &Pace) -> Option<&'static str> {
    match (recording.tool, recording.times) {
        _ if pace.loops.is_empty() => None,
        (_, Times::OrderOnly) => {
            Some("the trace has no times, so the model has no `compute` and reads as fast as it can")
        }
        (Tool::DarshanCounters, _) => {
            Some("Darshan's counters show no steps, so the model has no `compute` and reads as fast as it can")
        }
        _ if pace.compute.is_none() => None,
        (_, Times::StartsOnly) => Some("the trace has no durations, so `compute` may include time in the job's calls"),
        (Tool::Strace, _) => Some("strace slows each call, so `compute` and `preprocess` are longer than without it"),
        _ => None,
    }
}

fn workload(mut reads: Reads, writes: Writes, pace: &Pace) -> Block {
    let mut workload = Block::new("workload", "job");
    workload.set("ranks", writes.ranks, Evidence::Measured, "");
    if let Some(root) = &reads.root {
        let root = if root.len() > 1 { root.trim_end_matches('/') } else { root };
        workload.set("default_data", outline::text(root), Evidence::Measured, "`--data` can name a copy");
    }
    workload.blocks.extend(reads.datasets.into_iter().map(|dataset| dataset.block));
    let enters_folders =
        workload.blocks.iter().any(|block| block.get("existing").is_some_and(|glob| glob.contains("*/")));
    for Dataset { mut block, .. } in writes.stores {
        if enters_folders {
            let path = outline::text(&format!("{OUTPUT_FOLDER}/{}", block.name));
            block.set("path", path, Evidence::Assumed, "under `--data`, where no glob looks");
        }
        workload.blocks.push(block);
    }
    if let Some(main) = reads.main_phase {
        let phase = &mut reads.phases[main];
        if phase.get("compute").is_some() && phase.get("min_au").is_none() {
            set_floor(phase, pace);
        }
        phase.blocks.extend(writes.nested);
    }
    workload.blocks.extend(writes.before.into_iter().map(|(_, phase)| phase));
    workload.blocks.extend(reads.phases);
    workload.blocks.extend(writes.after.into_iter().map(|(_, phase)| phase));
    workload
}

/// The floor leaves the storage a tenth of the AU that the job's loop could reach at best.
fn set_floor(phase: &mut Block, pace: &Pace) {
    let handover = pace.handover.filter(|_| phase.get("handover").is_some());
    let best_au =
        handover.zip(pace.compute).map_or(1.0, |(handover, compute)| compute.value.ratio(compute.value + handover));
    let reason = if handover.is_some() {
        "90% of the AU that `handover` allows"
    } else {
        "the floor that `exec` checks and `max` holds"
    };
    phase.set("min_au", format!("{}%", (90.0 * best_au).round().max(1.0)), Evidence::Assumed, reason);
}
