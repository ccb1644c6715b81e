//! The plan of a model, and of the phases that save or load it.

use serde::{Deserialize, Serialize};

use super::summary::PhasePlan;
use crate::lang::spec::{BoundPhase, Checkpoint, Model, State};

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
            parameters: match &checkpoint.state {
                State::Transformer(model) => Some(model.parameters() as u64),
                State::Bytes(_) => None,
            },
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

impl PhasePlan {
    /// Plans a `save` or a `load`. An epoch is one checkpoint, and a sample is one of the checkpoint's files.
    pub(super) fn of_checkpoint(phase: &BoundPhase, model: &Model) -> Self {
        let (checkpoint, files) = (&model.checkpoint, model.checkpoint.files().into());
        let request = phase.request.get();
        let (mut bytes, mut requests, mut smallest, mut largest) = (0, 0, u64::MAX, 0);
        for len in checkpoint.lengths() {
            (bytes, requests) = (bytes + u128::from(len), requests + u128::from(len.div_ceil(request)));
            (smallest, largest) = (smallest.min((len - 1) % request + 1), largest.max(len.min(request)));
        }
        let in_flight = in_flight(phase, checkpoint);
        Self {
            model: Some(model.name.clone()),
            samples_per_epoch: files,
            bytes_per_epoch: bytes,
            bytes_are_exact: true,
            requests_per_epoch: requests,
            requests_are_exact: true,
            opens_per_epoch: files,
            opens_are_exact: true,
            smallest_request_bytes: smallest,
            largest_request_bytes: largest,
            requests_in_flight: in_flight,
            reachable_depth: phase.depth.min(checkpoint.lengths().max().unwrap_or(0).div_ceil(request)),
            memory_bytes: u128::from(in_flight) * u128::from(largest.next_multiple_of(4096)),
            ..Self::blank(phase)
        }
    }
}

fn in_flight(phase: &BoundPhase, checkpoint: &Checkpoint) -> u64 {
    let request = phase.request.get();
    let of_rank = |rank| {
        let longest = checkpoint.lengths_of(rank).max().unwrap_or(0);
        phase.workers.min(checkpoint.files_of(rank).count() as u64) * phase.depth.min(longest.div_ceil(request))
    };
    (0..checkpoint.writing_ranks()).map(of_rank).sum()
}
