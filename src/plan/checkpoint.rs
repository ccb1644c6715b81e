//! The plan of a model, and of the phases that save or load it.

use serde::{Deserialize, Serialize};

use super::list::Piece;
use super::schedule::Schedule;
use super::summary::PhasePlan;
use crate::format::{Estimate, PYTHON_BUFFER, Part, TensorFile};
use crate::lang::spec::{Checkpoint, CheckpointLayout, Component, Model, Parallelism, Verb, Word};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModelPlan {
    pub name: String,
    pub path: String,
    pub parameters: Option<u64>,
    pub tensor_parallel: u64,
    pub pipeline_parallel: u64,
    pub data_parallel: u64,
    pub zero: u64,
    /// These figures are of one checkpoint, as far as the workload's ranks write it.
    pub files: u64,
    pub bytes: u64,
    pub fewest_bytes_per_rank: u64,
    pub most_bytes_per_rank: u64,
}

impl ModelPlan {
    pub fn new(model: &Model) -> Self {
        let checkpoint = &model.checkpoint;
        let of_ranks = (0..checkpoint.writing_ranks()).map(|rank| checkpoint.lengths_of(rank).sum::<u64>());
        let (fewest, most, bytes) =
            of_ranks.fold((u64::MAX, 0, 0), |(fewest, most, sum), len| (len.min(fewest), len.max(most), sum + len));
        Self {
            name: model.name.clone(),
            path: model.path.clone(),
            parameters: checkpoint.state.parameters(),
            tensor_parallel: checkpoint.tensor_parallel,
            pipeline_parallel: checkpoint.pipeline_parallel,
            data_parallel: checkpoint.data_parallel,
            zero: checkpoint.zero,
            files: checkpoint.files(),
            bytes,
            fewest_bytes_per_rank: fewest,
            most_bytes_per_rank: most,
        }
    }
}

/// What a rank reads of one component when it loads a checkpoint.
fn pieces_with(
    spec: &Checkpoint,
    loaders: Parallelism,
    rank: u64,
    component: Component,
) -> impl Iterator<Item = Piece> {
    let files = spec.writers_for(loaders, rank, component).flat_map(move |writer| spec.files_with(writer, component));
    files.filter_map(move |file| {
        let part = if spec.is_distributed() { TensorFile::of(spec, file)?.part_with(component)? } else { Part::Whole };
        Some(Piece { file, part, index: 0 })
    })
}

fn whole(file: u64) -> Piece {
    Piece { file, part: Part::Whole, index: 0 }
}

/// All that a rank reads when every replica loads a checkpoint. A distributed checkpoint's `.metadata` comes first.
pub(super) fn pieces_to_load(spec: &Checkpoint, loaders: Parallelism, rank: u64) -> Vec<Piece> {
    let mut pieces: Vec<Piece> =
        spec.components().iter().flat_map(|component| pieces_with(spec, loaders, rank, *component)).collect();
    pieces.sort_by_key(|piece| piece.file);
    spec.metadata_file().map(whole).into_iter().chain(pieces).collect()
}

/// Visits the pieces of an epoch, each with the number of ranks that take it.
fn each_piece(schedule: &Schedule, mut visit: impl FnMut(Piece, u64)) {
    let (spec, _) = schedule.files.as_checkpoint().expect("the phase saves or loads");
    let Some(loaders) = schedule.loaders else {
        return (0..spec.metadata_file().unwrap_or(spec.files())).for_each(|file| visit(whole(file), 1));
    };
    spec.metadata_file().into_iter().for_each(|file| visit(whole(file), loaders.ranks));
    for &component in spec.components() {
        // Unless the component is sharded, all replicas read what the first replica reads.
        let period = if spec.is_sharded(component) { loaders.ranks } else { loaders.tensor * spec.pipeline_parallel };
        for rank in 0..period.min(loaders.ranks) {
            let readers = (loaders.ranks - rank).div_ceil(period);
            pieces_with(spec, loaders, rank, component).for_each(|piece| visit(piece, readers));
        }
    }
}

pub(super) fn piece_count(schedule: &Schedule) -> u128 {
    let mut count = 0;
    each_piece(schedule, |_, ranks| count += u128::from(ranks));
    count
}

impl PhasePlan {
    /// Plans a `save` or a `load`. An epoch is one checkpoint, and a sample is what a rank takes of one file.
    pub(super) fn of_checkpoint(schedule: &Schedule) -> Self {
        let phase = &schedule.phase;
        let (spec, _) = schedule.files.as_checkpoint().expect("the phase saves or loads");
        let request = phase.request.get();
        let mut plan = Self { smallest_request_bytes: u64::MAX, ..Self::blank(phase) };
        each_piece(schedule, |Piece { file, part, .. }, ranks| {
            let cost = match TensorFile::of(spec, file) {
                Some(tensors) => tensors.estimate(part, phase.verb == Verb::Write, request),
                None => Estimate::of_range(spec.len_of(file), request),
            };
            let ranks = u128::from(ranks);
            plan.samples_per_epoch += ranks;
            plan.bytes_per_epoch += ranks * cost.payload as u128;
            plan.framing_bytes_per_epoch += ranks * cost.framing as u128;
            plan.requests_per_epoch += ranks * cost.requests as u128;
            plan.smallest_request_bytes = plan.smallest_request_bytes.min(cost.smallest_request);
            plan.largest_request_bytes = plan.largest_request_bytes.max(cost.largest_request);
            plan.reachable_depth = plan.reachable_depth.max(phase.depth.min(cost.requests as u64));
        });
        let busy_ranks = schedule.loaders.map_or(spec.writing_ranks(), |loaders| loaders.ranks);
        let busy_workers = plan.samples_per_epoch.min((busy_ranks * phase.workers).into()) as u64;
        let in_flight = busy_workers * plan.reachable_depth;
        Self {
            model: Some(schedule.dataset_name.clone()),
            readers: phase.readers.map(|readers| readers.word().into()),
            bytes_are_exact: true,
            // A small read near the end of a file is cut short, and so may not be split as the others are.
            requests_are_exact: spec.layout == CheckpointLayout::Flat || request >= PYTHON_BUFFER,
            opens_per_epoch: plan.samples_per_epoch,
            // A worker may read a file's weights and its optimizer state with one open.
            opens_are_exact: !spec.is_distributed() || schedule.loaders.is_none() || spec.components().len() == 1,
            requests_in_flight: in_flight,
            memory_bytes: u128::from(in_flight) * u128::from(plan.largest_request_bytes.next_multiple_of(4096)),
            ..plan
        }
    }
}
