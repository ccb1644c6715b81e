//! What `open = keep` and `open = at_start` do to an epoch's opens, and how many files they hold open.

use std::collections::{BTreeMap, HashMap};

use super::list::Piece;
use super::schedule::Schedule;
use super::summary::PhasePlan;
use crate::format::{Layout, OpeningStep, Part, Rows};
use crate::lang::expr::{Split, Stage};
use crate::lang::spec::{Io, MAX_REQUEST, Open, Verb};

/// The opening of this many files stands for the opening of all.
const SAMPLED_FILES: u64 = 16;

impl Schedule {
    /// Whether files are opened as the format's library opens a file that it keeps. Blocks know no format, and a worker
    /// that reads a whole file passes over its headers anyway.
    pub fn opens_as_library(&self) -> bool {
        let takes_parts = self.phase.open == Open::Keep && !self.takes_whole_files();
        (takes_parts || self.phase.open == Open::AtStart) && self.phase.verb == Verb::Read && !self.takes_blocks()
    }

    fn takes_blocks(&self) -> bool {
        self.phase.has_stage(|stage| matches!(stage, Stage::Split(Split::Blocks(_))))
    }

    /// The steps with which a file is opened to be kept. `layout` is the file's layout, if that is known.
    pub fn opening(&self, file: u64, layout: Option<&Layout>) -> Vec<OpeningStep> {
        if self.opens_as_library() { self.files.opening(file, layout, self.phase.io == Io::Mmap) } else { Vec::new() }
    }

    /// The piece whose headers a rank reads at its start, or `None` if no earlier phase has written the file.
    pub fn piece_to_open(&self, file: u64) -> Option<Piece> {
        if self.written.as_ref().is_some_and(|written| written.binary_search_by_key(&file, |piece| piece.file).is_err())
        {
            return None;
        }
        let part = match self.files.samples_in(file) {
            _ if self.takes_blocks() => Part::Bytes { offset: 0, len: 0 },
            0 => Part::Whole,
            count => Part::Rows(Rows { first: 0, count }),
        };
        Some(Piece { file, part, ..Piece::default() })
    }

    /// The most objects that all ranks together hold open, besides each worker's current object.
    pub fn max_kept_objects(&self, plan: &PhasePlan) -> f64 {
        let phase = &self.phase;
        match phase.open {
            Open::AtStart => self.files.count as f64 * self.ranks as f64,
            Open::Keep => {
                // Each object that is opened gets a request.
                let in_epoch = if plan.opens_are_exact { plan.opens_per_epoch } else { plan.requests_per_epoch };
                let epochs = if phase.persistent_workers { plan.epochs.unwrap_or(u64::MAX) } else { 1 };
                let allowed = phase.max_kept_files.unwrap_or(u64::MAX) as f64 * self.all_workers() as f64;
                (in_epoch as f64 * epochs as f64).min(allowed).min(self.worker_object_pairs(epochs > 1))
            }
            Open::PerFile | Open::PerUnit | Open::PerSample => 0.0,
        }
    }

    /// The most objects that all workers together can open if none opens an object twice.
    pub(super) fn worker_object_pairs(&self, spans_epochs: bool) -> f64 {
        let dealt = &self.phase.stages[..self.shard().map_or(0, |(position, _)| position)];
        let spreads_files = |stage: &Stage| match stage {
            Stage::Split(_) => true,
            Stage::Shuffle(_) => spans_epochs && self.phase.reshuffles,
            _ => stage.repeats(),
        };
        let shares_files = self.shard().is_none() || dealt.iter().any(|(stage, _)| spreads_files(stage));
        let ranks_per_file = if shares_files { self.ranks } else { 1 };
        let objects = self.files.count as f64 * self.files.objects(0).len() as f64;
        objects * ranks_per_file as f64 * self.phase.workers_per_list() as f64
    }

    /// The opens that `open = keep` leaves, of the `opens` that workers would make if they kept only their last file.
    pub(super) fn opens_despite_keeping(&self, opens: f64) -> f64 {
        let pairs = self.worker_object_pairs(false);
        let objects_per_worker = pairs / self.all_workers() as f64;
        // If a worker's next file is a random one, the chance that the worker still has it is the share that it keeps.
        let kept_share =
            self.phase.max_kept_files.map_or(1.0, |max| (max - 1) as f64 / (objects_per_worker - 1.0).max(1.0));
        let first_opens = opens.min(pairs);
        first_opens + (opens - first_opens) * (1.0 - kept_share).max(0.0)
    }
}

/// What the first open of a kept file costs, on average.
#[derive(Default)]
pub struct Opening {
    /// The objects that the format's library opens and closes again.
    pub visits: f64,
    /// The bytes that the library reads.
    pub bytes: f64,
    /// The bytes of the header or the footer that any open of the file reads, without the nodes of an index.
    pub usual_bytes: f64,
}

impl Opening {
    pub fn of(schedule: &Schedule) -> Self {
        let files = &schedule.files;
        let mut opening = Self::default();
        if !schedule.opens_as_library() {
            return opening;
        }
        let sampled = files.count.min(SAMPLED_FILES);
        let weight = 1.0 / sampled as f64;
        for file in (0..sampled).map(|number| number * (files.count / sampled)) {
            let steps = schedule.opening(file, files.layout(file).as_ref());
            for step in &steps {
                match step {
                    OpeningStep::Visit { .. } => opening.visits += weight,
                    OpeningStep::Read { len, .. } => opening.bytes += *len as f64 * weight,
                    OpeningStep::Keep { .. } | OpeningStep::WillNeed { .. } | OpeningStep::Close => {}
                }
            }
            if steps.is_empty() && files.samples_in(file) > 0 {
                let first_row = files.estimate(file, Part::Rows(Rows { first: 0, count: 1 }), MAX_REQUEST);
                opening.usual_bytes += (first_row.index_bytes - first_row.node_bytes()) * weight;
            }
        }
        opening
    }
}

/// Follows which files one worker keeps.
#[derive(Default)]
pub struct KeptPieces {
    /// For each file: the number of its last use, and the piece that was taken then.
    by_file: HashMap<u64, (u64, Piece)>,
    by_last_use: BTreeMap<u64, u64>,
    uses: u64,
}

impl KeptPieces {
    /// Takes a piece, and returns the worker's previous piece of that file if the worker still keeps the file.
    pub fn take(&mut self, piece: Piece, max_files: Option<u64>) -> Option<Piece> {
        self.uses += 1;
        self.by_last_use.insert(self.uses, piece.file);
        let previous = self.by_file.insert(piece.file, (self.uses, piece));
        if let Some((last_use, _)) = previous {
            self.by_last_use.remove(&last_use);
        } else if max_files.is_some_and(|max| self.by_file.len() as u64 > max)
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.by_file.remove(&oldest);
        }
        previous.map(|(_, piece)| piece)
    }
}
