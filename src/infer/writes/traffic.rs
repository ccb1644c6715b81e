//! Sums up reads or writes of generated files, and finds a stream that makes the same requests.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::families::{Access, bytes};
use crate::base::units::Nanos;
use crate::infer::numbers::weighted_quantile;
use crate::infer::outline::{Block, Evidence, count, round_size, size};
use crate::recording::{Action, FileId, Recording, ThreadId};

const MAX_REQUEST: u64 = 1 << 30;
/// A count of passes that is this close to a whole number is rounded.
const MAX_ROUNDING: f64 = 0.03;
/// A file that is cut into fewer runs than this is taken as a whole.
const MIN_RUNS: u64 = 8;
/// With this share of backward jumps between runs, the order is random.
const MIN_BACKWARD_SHARE: f64 = 0.25;

/// The reads or the writes of some files.
#[derive(Debug)]
pub struct Traffic {
    pub bytes: u64,
    /// The bytes from the first to the last that were touched in each file.
    pub extents: BTreeMap<FileId, Range<u64>>,
    /// How many ranks took part.
    pub ranks: u64,
    /// The most threads of one rank that were busy at the same time.
    pub workers: u64,
    pub is_mapped: bool,
    /// The size of the requests that move most bytes, and whether they all have exactly that size.
    request: (u64, bool),
    /// The usual length of a run of consecutive bytes.
    run: u64,
    runs: u64,
    is_random: bool,
    /// Whether several ranks used one file.
    is_shared: bool,
    /// Whether several threads used one file.
    is_split: bool,
}

/// The generated files that a stream goes through.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub name: &'a str,
    pub files: u64,
    pub file_bytes: u64,
    /// The ranks of the workload.
    pub ranks: u64,
}

pub struct Stream {
    pub text: String,
    pub epochs: u64,
    /// The units of one rank in one epoch.
    pub units: u64,
    /// Whether an epoch touches every byte of the files.
    pub is_complete: bool,
}

/// The value below which half of the weight lies.
fn weighted_median(weights: &BTreeMap<u64, f64>) -> u64 {
    weighted_quantile(weights.iter().map(|(value, weight)| (*value as f64, *weight)), 0.5).unwrap_or(1.0) as u64
}

impl Traffic {
    pub fn of(recording: &Recording, accesses: &[Access]) -> Self {
        let mut extents: BTreeMap<FileId, Range<u64>> = BTreeMap::new();
        let mut first_users: HashMap<FileId, ThreadId> = HashMap::new();
        let mut busy: HashMap<ThreadId, Range<Nanos>> = HashMap::new();
        let mut open_runs: HashMap<(ThreadId, FileId), Range<u64>> = HashMap::new();
        let mut request_weights: BTreeMap<u64, f64> = BTreeMap::new();
        let mut run_lengths = Vec::new();
        let mut backward_jumps = 0;
        let mut is_shared = false;
        let mut is_split = false;
        for Access { event, transfer } in accesses {
            let range = transfer.offset..transfer.offset.saturating_add(transfer.bytes);
            let extent = extents.entry(transfer.file).or_insert(range.clone());
            *extent = extent.start.min(range.start)..extent.end.max(range.end);
            let first_user = *first_users.entry(transfer.file).or_insert(event.thread);
            is_split |= first_user != event.thread;
            is_shared |= recording.rank_of(first_user) != recording.rank_of(event.thread);
            busy.entry(event.thread).or_insert(event.start..event.start).end = event.end();
            *request_weights.entry(transfer.request_size.into()).or_default() += transfer.bytes as f64;
            let run = open_runs.entry((event.thread, transfer.file)).or_insert(range.start..range.start);
            if run.end != range.start {
                backward_jumps += u64::from(range.start < run.end);
                run_lengths.push(run.end - run.start);
                run.start = range.start;
            }
            run.end = range.end;
        }
        run_lengths.extend(open_runs.values().map(|run| run.end - run.start));
        let mut run_weights: BTreeMap<u64, f64> = BTreeMap::new();
        run_lengths.iter().for_each(|length| *run_weights.entry(*length).or_default() += *length as f64);
        let run = weighted_median(&run_weights);
        let runs = run_lengths.len() as u64;
        let bytes = bytes(accesses);
        let request = weighted_median(&request_weights);
        let is_usual = |weights: &BTreeMap<u64, f64>, value| weights.get(&value).unwrap_or(&0.0) * 2.0 > bytes as f64;
        // An archive's writer also goes back, to fill in a header, but its runs differ in length.
        let is_random = runs >= MIN_RUNS * extents.len() as u64
            && backward_jumps as f64 >= MIN_BACKWARD_SHARE * runs as f64
            && 2 * run_lengths.iter().filter(|length| **length == run).count() as u64 > runs;
        Self {
            bytes,
            extents,
            ranks: busy.keys().map(|thread| recording.rank_of(*thread)).collect::<BTreeSet<_>>().len() as u64,
            workers: max_concurrency(recording, &busy),
            is_mapped: accesses.iter().all(|access| matches!(access.event.action, Action::Map { .. })),
            request: (request, is_usual(&request_weights, request)),
            run,
            runs,
            is_random,
            is_shared,
            is_split,
        }
    }

    pub fn files(&self) -> u64 {
        self.extents.len() as u64
    }

    pub fn extent_bytes(&self) -> u64 {
        self.extents.values().fold(0, |sum, extent| sum.saturating_add(extent.end - extent.start))
    }

    /// Whether each file went once from its start to its end, through one rank.
    pub fn is_of_whole_files(&self) -> bool {
        !self.is_shared && !self.is_random && self.bytes.abs_diff(self.extent_bytes()) <= self.bytes / 10
    }

    pub fn request(&self) -> u64 {
        let (usual, is_exact) = self.request;
        if is_exact { usual } else { usual.next_power_of_two() }.clamp(1, MAX_REQUEST)
    }

    /// Sets `request`, `workers` and `io`.
    pub fn set_issuing(&self, phase: &mut Block, is_direct: bool) {
        if self.workers > 1 {
            phase.set("workers", self.workers, Evidence::Measured, "");
        }
        if self.is_mapped {
            return phase.set("io", "mmap", Evidence::Inferred, "all that the job mapped is taken as used");
        }
        if is_direct {
            phase.set("io", "direct", Evidence::Measured, "");
        }
        let (usual, is_exact) = self.request;
        let mean_file = self.extent_bytes() / self.files().max(1);
        if usual >= mean_file - mean_file / 10 && !self.is_split {
            phase.set("request", "whole", Evidence::Measured, "");
        } else if is_exact && !is_direct && !self.is_random && !self.run.is_multiple_of(usual) {
            phase.set("request", round_size(self.request()), Evidence::Measured, "");
        } else if is_exact {
            phase.set("request", size(self.request()), Evidence::Measured, "");
        } else {
            phase.set("request", size(self.request()), Evidence::Inferred, "the job's sizes vary");
        }
    }

    /// With `is_mixed`, the stream has one epoch, and its units are single requests.
    pub fn stream(&self, target: Target, is_mixed: bool) -> Stream {
        let mut stages = vec![target.name.to_string()];
        let files = self.files().min(target.files);
        if files < target.files {
            stages.push(format!("take({})", count(files)));
        }
        let all_bytes = files.saturating_mul(target.file_bytes).max(1);
        let has_whole_runs = self.run >= target.file_bytes - target.file_bytes / 10;
        let has_short_runs = !has_whole_runs && self.runs >= MIN_RUNS * files;
        let is_strided = has_short_runs && !self.is_random && self.bytes <= all_bytes - all_bytes / 3;
        let is_cut = is_mixed || (!has_whole_runs && (self.is_split || self.is_random || is_strided));
        let block = if is_cut && !is_mixed { self.run.max(1) } else { self.request() };
        // Every rank goes through all of a shared file, or else each has its part.
        let is_repeated = self.is_shared && has_whole_runs;
        let ranks = self.ranks.max(1);
        let mut passes = self.bytes as f64 / all_bytes as f64 / if is_repeated { ranks as f64 } else { 1.0 };

        let blocks = format!("blocks({})", size(block));
        if self.is_shared && is_cut {
            stages.extend([blocks.clone(), "shard".into()]);
        } else if !is_repeated && ranks < target.ranks {
            stages.push(format!("shard(block: {})", count(files.div_ceil(ranks))));
        } else if !is_repeated {
            stages.push("shard".into());
        }
        if is_cut && !self.is_shared {
            stages.push(blocks.clone());
        }
        if is_strided && !is_mixed {
            let stride = (1.0 / passes).round().max(2.0);
            stages.push(format!("stride({stride})"));
            passes *= stride;
        }
        let units = (self.bytes / ranks).div_ceil(block).max(1);
        let is_whole = (passes / passes.round() - 1.0).abs() <= MAX_ROUNDING && !is_mixed;
        match (is_whole, self.is_random) {
            (true, true) => stages.push("shuffle".into()),
            (true, false) => {}
            (false, true) => stages.push(format!("draw({})", count(units))),
            (false, false) => {
                if !is_cut {
                    stages.push(blocks);
                }
                if passes > 1.0 {
                    stages.push(format!("repeat({})", passes.ceil()));
                }
                stages.push(format!("take({})", count(units)));
            }
        }
        Stream {
            text: stages.join(" | "),
            epochs: if is_whole { passes.round() as u64 } else { 1 },
            units,
            is_complete: is_whole && !is_strided && files == target.files,
        }
    }
}

fn max_concurrency(recording: &Recording, busy: &HashMap<ThreadId, Range<Nanos>>) -> u64 {
    let changes = |(thread, time): (&ThreadId, &Range<Nanos>)| {
        let rank = recording.rank_of(*thread);
        [(rank, time.start, false), (rank, time.end.max(time.start), true)]
    };
    let mut changes: Vec<_> = busy.iter().flat_map(changes).collect();
    changes.sort_unstable();
    let count_busy = |busy: &mut u64, (.., is_end): (u32, Nanos, bool)| {
        *busy = if is_end { *busy - 1 } else { *busy + 1 };
        Some(*busy)
    };
    changes.into_iter().scan(0, count_busy).max().unwrap_or(1)
}
