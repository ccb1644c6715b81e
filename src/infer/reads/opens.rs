//! Finds when the job opens its files, by comparing its count of opens with the count that each way would give.

use std::collections::{HashMap, HashSet};

use super::accesses::Accesses;
use super::job::Job;
use super::units::Units;
use crate::infer::numbers::median;
use crate::recording::{FileId, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    PerFile,
    PerUnit,
    PerSample,
    /// Each worker keeps its files until the epoch ends, or for all epochs.
    Keep {
        is_persistent: bool,
    },
    KeepLast(u64),
    AtStart,
}

/// What the opens are compared with.
pub struct Circumstances {
    /// The opens before the loop began.
    pub setup_opens: usize,
    /// The steps of all ranks, if each step's samples are one unit.
    pub grouped_steps: Option<f64>,
    /// The epochs that each of the job's readers lived through.
    pub epochs_per_reader: f64,
}

pub fn find(job: &Job, accesses: &Accesses, units: &Units, circumstances: &Circumstances) -> Opening {
    let opens = accesses.opens.len() as f64;
    let mut latest: HashMap<ThreadId, FileId> = HashMap::new();
    let mut pairs = HashSet::new();
    let mut changes = 0.0;
    for piece in &units.pieces {
        let reader = job.reader(piece.thread);
        changes += f64::from(latest.insert(reader, piece.file) != Some(piece.file));
        pairs.insert((reader, piece.file));
    }
    let pairs = pairs.len() as f64;
    if circumstances.setup_opens > 0 && opens <= 0.1 * pairs {
        return Opening::AtStart;
    }
    // Some tools do not record opens.
    if opens == 0.0 {
        return Opening::PerFile;
    }
    let mut ways = vec![(Opening::PerFile, changes)];
    if !units.unit.is_whole_file() {
        let per_unit = circumstances
            .grouped_steps
            .map_or(units.samples_read() / units.samples_per_unit(), |steps| steps.max(changes));
        if units.unit.is_one_sample() {
            ways.push((Opening::PerSample, units.samples_read()));
        }
        ways.push((Opening::PerUnit, per_unit));
    }
    if !units.unit.is_whole_file() || circumstances.epochs_per_reader > 1.0 {
        ways.push((Opening::Keep { is_persistent: false }, pairs * circumstances.epochs_per_reader));
        ways.push((Opening::Keep { is_persistent: true }, pairs));
        let files = accesses.runs.iter().map(|run| run.file).collect::<HashSet<_>>().len();
        let last_open = accesses.opens.last().map(|open| open.time);
        if units.pieces.get(units.pieces.len() / 100).is_some_and(|piece| last_open <= Some(piece.time)) && files > 1 {
            ways.push((Opening::AtStart, files as f64 * f64::from(job.ranks)));
        }
    }
    // Of two ways that fit equally well, the simpler way comes first.
    let misfit = |expected: f64| (opens / expected.max(1.0)).ln().abs();
    let (best, expected) =
        ways.into_iter().min_by(|a, b| misfit(a.1).total_cmp(&misfit(b.1))).unwrap_or((Opening::PerFile, opens));
    if units.unit.is_whole_file() || misfit(expected) <= 0.06 || opens < pairs || opens > changes {
        return best;
    }
    let kept = files_kept_open(job, accesses);
    let files_per_reader = pairs / latest.len().max(1) as f64;
    if kept >= 2.0 && kept < 0.9 * files_per_reader { Opening::KeepLast(kept as u64) } else { best }
}

/// How many files a reader usually still has open when it closes one.
fn files_kept_open(job: &Job, accesses: &Accesses) -> f64 {
    let mut open: HashMap<ThreadId, HashSet<FileId>> = HashMap::new();
    let mut opens = accesses.opens.iter().peekable();
    let mut counts = Vec::new();
    for close in &accesses.closes {
        while let Some(call) = opens.next_if(|call| call.time <= close.time) {
            open.entry(job.reader(call.thread)).or_default().insert(call.file);
        }
        let files = open.entry(job.reader(close.thread)).or_default();
        counts.push(files.len() as f64);
        files.remove(&close.file);
    }
    median(counts).unwrap_or(0.0)
}
