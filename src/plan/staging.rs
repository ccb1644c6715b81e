//! Proves that each rank reads only files that its host has staged.

use std::collections::HashSet;

use super::schedule::Schedule;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::format::Files;
use crate::lang::expr::Stage;
use crate::lang::spec::{BoundPhase, BoundWorkload, Target, Verb};

/// A proof that does not follow from the streams' shapes visits at most this many pieces.
const MAX_PROOF: u128 = 5_000_000;

fn is_random((stage, _): &(Stage, crate::base::diagnostic::Span)) -> bool {
    matches!(stage, Stage::Shuffle(_) | Stage::Draw { .. })
}

/// The stages up to and including `shard`. Later stages only choose among the units that the rank has by then.
fn stages_through_shard(schedule: &Schedule) -> Vec<&Stage> {
    let end = schedule.shard().map_or(schedule.phase.stages.len(), |(position, _)| position + 1);
    schedule.phase.stages[..end].iter().map(|(stage, _)| stage).collect()
}

/// Checks that everything `reader` reads was staged, if a `copy` creates its dataset. Returns that `copy` if the
/// staging is certain to be complete.
pub fn prove<'a>(
    workload: &'a BoundWorkload,
    reader: &BoundPhase,
    files: &[Option<Files>],
) -> Result<Option<&'a BoundPhase>, Diagnostic> {
    let Some(dataset) = reader.dataset().filter(|_| !matches!(reader.verb, Verb::Write | Verb::List)) else {
        return Ok(None);
    };
    let Some(first) = workload.first_writer(dataset).filter(|writer| writer.source.is_some()) else { return Ok(None) };
    let earlier = workload.users(Target::Dataset(dataset)).take_while(|phase| phase.name != reader.name);
    // Only the run can show how far these phases get, or which files they leave.
    let is_open = |phase: &BoundPhase| {
        phase.dataset() == Some(dataset)
            && (phase.verb == Verb::Delete
                || (phase.verb == Verb::Write && (phase.duration.is_some() || phase.nesting.is_some())))
    };
    let is_certain = reader.verb == Verb::Read && !earlier.clone().any(is_open);
    let writers = earlier.filter(|phase| phase.dataset() == Some(dataset) && phase.verb == Verb::Write);
    let writers: Vec<Schedule> = writers.filter_map(|phase| Schedule::first(workload, phase, files)).collect();
    let hosts = if workload.placements[dataset].is_per_host { workload.host_count } else { 1 };
    let proof = Proof { hosts: hosts.min(workload.ranks), ranks: workload.ranks };
    let Some(reader) = Schedule::first(workload, reader, files) else { return Ok(None) };
    if !writers.iter().any(|writer| proof.follows(writer, &reader)) {
        proof.enumerate(&writers, &reader, &first.name)?;
    }
    Ok(is_certain.then_some(first))
}

struct Proof {
    hosts: u64,
    ranks: u64,
}

impl Proof {
    /// Ranks are spread over the hosts in contiguous ranges, as evenly as possible.
    fn host_of(&self, rank: u64) -> u64 {
        ((rank + 1) * self.hosts - 1) / self.ranks
    }

    /// Whether the two streams' stages alone prove that `writer` stages all that `reader` reads, at any size.
    fn follows(&self, writer: &Schedule, reader: &Schedule) -> bool {
        let prefix = stages_through_shard(writer);
        let keeps_all = writer.phase.stages[prefix.len()..].iter().all(|(stage, _)| !stage.chooses());
        let has_same_order = reader.phase.epochs == Some(1) && reader.phase.stream_seed == writer.phase.stream_seed;
        let is_fixed = !writer.phase.stages[..prefix.len()].iter().any(is_random) || has_same_order;
        let starts_alike =
            reader.phase.stages.iter().map(|(stage, _)| stage).take(prefix.len()).eq(prefix.iter().copied());
        let has_all = writer.covers_dataset() && (self.hosts == 1 || writer.shard().is_none());
        has_all
            || (starts_alike
                && reader.phase.replicas.is_none()
                && keeps_all
                && is_fixed
                && (reader.phase.shift == 0 || self.hosts == 1)
                && reader.phase.nesting.is_none())
    }

    fn enumerate(&self, writers: &[Schedule], reader: &Schedule, stager: &str) -> Result<(), Diagnostic> {
        let (name, mut visited, mut staged) = (&reader.phase.name, 0, HashSet::new());
        let help = format!(
            "start its stream like the stream of `{stager}`, through `shard`, and shuffle in both only after that"
        );
        let mut spend = |pieces: u128| {
            visited += pieces.max(self.ranks.into());
            let error =
                Diagnostic::new(Code::Limit, format!("wlrun cannot prove that `{name}` reads only what was staged"));
            if visited > MAX_PROOF {
                Err(error.at(&reader.phase.stream_span, "too long to go through").help(&help))
            } else {
                Ok(())
            }
        };
        for writer in writers {
            let epoch = writer.epoch(0)?;
            spend(epoch.pieces)?;
            for rank in 0..self.ranks {
                staged.extend(epoch.share(rank).pieces().map(|(_, piece)| (self.host_of(rank), piece.file)));
            }
        }
        let reader = reader.up_to_stage(stages_through_shard(reader).len());
        let repeats = reader.phase.epochs.filter(|_| reader.phase.nesting.is_none()).unwrap_or(u64::MAX);
        for index in 0..if reader.phase.stages.iter().any(is_random) { repeats } else { 1 } {
            let epoch = reader.epoch(index)?;
            let mut pieces = 0;
            for rank in 0..self.ranks {
                let (share, host) = (epoch.share(rank), self.host_of(rank));
                let mut rank_pieces = share.pieces().take_while(|_| {
                    pieces += 1;
                    pieces <= MAX_PROOF
                });
                let Some((_, piece)) = rank_pieces.find(|(_, piece)| !staged.contains(&(host, piece.file))) else {
                    continue;
                };
                let whom =
                    if self.hosts > 1 { format!("its host {host} does not stage") } else { "is not staged".into() };
                let message = format!(
                    "in epoch {index} of `{name}`, rank {rank} may read {}, which {whom}",
                    reader.files.stem(piece.file)
                );
                return Err(Diagnostic::new(Code::UnwrittenRange, message)
                    .at(&reader.phase.stream_span, "this needs it")
                    .help(&help));
            }
            spend(epoch.pieces)?;
        }
        Ok(())
    }
}
