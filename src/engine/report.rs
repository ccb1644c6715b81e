//! What the threads report at the end of an epoch.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::object_cache::CacheFigures;
use super::service::ServiceReport;
use super::stats::Counters;
use super::stepper::RankSteps;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise;
use crate::base::units::{Bytes, Nanos};
use crate::plan::{self, Counts, Epoch, Measure, Piece};
use crate::result::Errors;

/// The point at which the deadline stopped a unit: its first `pieces` are done, and the next piece up to `offset`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StopPoint {
    pub unit: u64,
    pub pieces: u64,
    pub offset: u64,
}

/// The counts that event loops have handed in, for each member and each of its ranks.
pub type Tally = Vec<Vec<RankReport>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct EpochReport {
    /// The time from the common start to the last activity of any rank.
    pub elapsed: Nanos,
    /// The part of `elapsed` in which workers read ahead while nested phases ran in the foreground.
    pub stall_reading: Nanos,
    /// The rest of the time of those nested phases, which `elapsed` leaves out.
    pub stall_idle: Nanos,
    /// What was left of the phase's `warmup` when the epoch started.
    pub warmup_left: Nanos,
    /// Whether `duration` ended the epoch early.
    pub is_capped: bool,
    #[serde(skip)]
    pub failure: Option<Diagnostic>,
    /// A rank that a service feeds counts only the samples that it has received.
    pub ranks: Vec<RankReport>,
    pub service: Option<ServiceReport>,
    /// The figures of an object cache, in the report of its first member.
    pub object_cache: Option<CacheFigures>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RankReport {
    /// `finished_at` counts from the epoch's start.
    pub counters: Counters,
    pub steps: Option<RankSteps>,
    pub claimed_units: u64,
    pub(super) stop_points: Vec<StopPoint>,
    /// This is set if an operation failed under `on_error = count`.
    pub losses: Option<Box<Losses>>,
}

/// What workers have given up after errors.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Losses {
    pub errors: Errors,
    /// The units that were to change the data. Lost reads are only counted.
    pub(super) units: BTreeSet<u64>,
    /// Whether a sync or a close failed that covered more than one unit, so that any of the rank's writes may be lost.
    pub(super) has_failed_sync: bool,
}

impl Losses {
    pub(super) fn add(&mut self, other: &Self) {
        self.errors.add(&other.errors);
        self.units.extend(&other.units);
        self.has_failed_sync |= other.has_failed_sync;
    }
}

impl RankReport {
    /// Counts none of the rank's writes if nobody can tell which of them were stored.
    pub(super) fn void_unsynced_writes(&mut self) {
        if let Some(losses) = self.losses.as_mut().filter(|losses| losses.has_failed_sync) {
            let counters = &mut self.counters;
            losses.errors.lost_samples += std::mem::take(&mut counters.samples);
            counters.payload = Bytes::ZERO;
            counters.overhead = Bytes::ZERO;
            counters.requests = 0;
        }
    }

    fn has_lost(&self, unit: u64) -> bool {
        self.losses.as_ref().is_some_and(|losses| losses.has_failed_sync || losses.units.contains(&unit))
    }
}

impl EpochReport {
    /// The reports of those who made the requests: the ranks, or the workers of a service.
    pub fn readers(&self) -> &[RankReport] {
        self.service.as_ref().map_or(&self.ranks, |service| &service.readers)
    }

    /// Whether an operation failed under `on_error = count`.
    pub fn has_errors(&self) -> bool {
        self.ranks.iter().any(|rank| rank.losses.is_some())
    }

    /// The epoch's time with all its stalls.
    pub fn wall(&self) -> Nanos {
        self.elapsed + self.stall_idle
    }

    /// Adds the report of the next host. The slowest host decides each time.
    pub fn append(&mut self, mut next: Self) {
        let wall = self.wall().max(next.wall());
        let outside_stalls = |report: &Self| report.elapsed.saturating_sub(report.stall_reading);
        let without_stalls = outside_stalls(self).max(outside_stalls(&next));
        self.elapsed = self.elapsed.max(next.elapsed);
        self.stall_reading = self.elapsed - without_stalls;
        self.stall_idle = wall - self.elapsed;
        self.is_capped |= next.is_capped;
        self.object_cache = self.object_cache.into_iter().chain(next.object_cache).reduce(CacheFigures::plus);
        if let Some((service, next)) = self.service.as_mut().zip(next.service) {
            service.append(next);
        }
        self.ranks.append(&mut next.ranks);
    }

    /// Fails if the epoch ran to its end, and its counts are not the planned ones. The report must have all ranks.
    pub fn check_against_plan(&self, epoch: &Epoch) -> Result<(), Diagnostic> {
        if self.is_capped || self.has_errors() || self.ranks.iter().any(|rank| !rank.stop_points.is_empty()) {
            return Ok(());
        }
        let mut counted = Counts::default();
        for RankReport { counters, .. } in self.readers() {
            counted.samples += u128::from(counters.samples);
            counted.bytes += u128::from(counters.payload);
            counted.requests += u128::from(counters.requests);
        }
        plan::check_counts(epoch, counted)?;
        let Some(service) = &self.service else { return Ok(()) };
        let sent: u128 = service.workers.iter().map(|worker| u128::from(worker.sent_samples)).sum();
        let received: u128 = self.ranks.iter().map(|rank| u128::from(rank.counters.samples)).sum();
        if [sent, received] != [epoch.samples(); 2] {
            let planned = epoch.samples();
            return Err(supervise::internal(&format!(
                "a service sent {sent} of {planned} samples, and {received} arrived"
            )));
        }
        Ok(())
    }

    /// Each piece that was moved, with the offset at which it stopped if the deadline cut it short. A piece of a
    /// lost unit counts as begun, and as stopped at offset 0.
    pub fn pieces_done(&self, epoch: &Epoch) -> impl Iterator<Item = (Piece, Option<u64>)> {
        (0..).zip(&self.ranks).flat_map(|(number, rank)| {
            let list = epoch.share(number).list;
            (0..rank.claimed_units).flat_map(move |unit| {
                let stop_point = rank.stop_points.iter().find(|stop_point| stop_point.unit == unit);
                let list = list.clone();
                (0..list.amount_in(Measure::Pieces, unit))
                    .map(move |position| (position, list.piece(unit, position)))
                    .map_while(move |(position, piece)| match stop_point {
                        _ if rank.has_lost(unit) => Some((piece, Some(0))),
                        Some(stop_point) if position >= stop_point.pieces => {
                            (position == stop_point.pieces).then_some((piece, Some(stop_point.offset)))
                        }
                        _ => Some((piece, None)),
                    })
            })
        })
    }
}
