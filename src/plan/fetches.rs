//! What the storage sees of an epoch under `io = mmap`, found by replaying one host's reads against the kernel's rules.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Serialize};

use super::cursor::{Cursor, Op};
use super::list::List;
use super::schedule::{Epoch, Schedule};
use super::summary::PhasePlan;
use crate::base::host;
use crate::base::read_around::{FetchCounts, MappedPages, Mapping};
use crate::base::units::Nanos;
use crate::format::Layout;
use crate::lang::spec::{BoundPhase, BoundWorkload, Phase, ReadAheadSource};

/// The replay ends after this many copies and fetches together, and the rest of the epoch is extrapolated.
const MAX_REPLAYED: u64 = 200_000;
const MAX_REPLAYED_RANKS: u64 = 64;

/// The reads that page faults cause in an epoch, summed over hosts. All figures are estimates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Fetches {
    pub read_ahead_bytes: u64,
    pub read_ahead_source: ReadAheadSource,
    pub bytes_per_epoch: u128,
    pub requests_per_epoch: u128,
}

impl Fetches {
    /// Returns `None` unless the phase reads a dataset through mappings. `plan` is the plan of `epoch`.
    pub(super) fn of(workload: &BoundWorkload, epoch: &Epoch, plan: &PhasePlan) -> Option<Self> {
        let Schedule { phase, files, ranks, .. } = &epoch.schedule;
        if !phase.reads_mapped_dataset() {
            return None;
        }
        let hosts = workload.host_count.min(*ranks);
        let ranks_on_host = ranks.div_ceil(hosts);
        let replayed_ranks = ranks_on_host.min(MAX_REPLAYED_RANKS);
        let memory = workload.host_memory().unwrap_or_else(host::memory_bytes);
        let mut replay = Replay::new(&epoch.schedule, memory / ranks_on_host * replayed_ranks);
        let is_complete = replay.run(epoch, replayed_ranks);

        // What was not replayed is taken to fetch as much for each byte as the second half of the replay did.
        let counts = replay.pages.counts;
        let earlier = replay.halfway.filter(|half| !is_complete && half.copied_bytes < counts.copied_bytes);
        let earlier = earlier.unwrap_or_default();
        let to_copy = (plan.bytes_per_epoch + plan.framing_bytes_per_epoch + plan.over_read_bytes_per_epoch) as f64;
        let replays = *ranks as f64 / replayed_ranks as f64;
        let times = (to_copy / replays - counts.copied_bytes as f64)
            / (counts.copied_bytes - earlier.copied_bytes).max(1) as f64;
        let times = if is_complete && replayed_ranks == *ranks { 0.0 } else { times };
        let total = |all: u64, earlier: u64| (all as f64 + (all - earlier) as f64 * times) * replays;
        let bytes = total(counts.bytes, earlier.bytes);
        let requests = total(counts.requests, earlier.requests);

        // A host fetches no page twice if the dataset fits in its memory.
        let stored = match files.content() {
            Some(_) => files.stored_bytes().0 * files.count as f64,
            None => files.entries().iter().map(|entry| entry.stored as f64).sum(),
        };
        let kept = if times != 0.0 || replayed_ranks < ranks_on_host { stored * hosts as f64 / bytes } else { 1.0 };
        let kept = if stored <= memory as f64 { kept.min(1.0) } else { 1.0 };
        Some(Self {
            read_ahead_bytes: phase.read_ahead.bytes,
            read_ahead_source: phase.read_ahead.source,
            bytes_per_epoch: (bytes * kept).round() as u128,
            requests_per_epoch: (requests * kept).round() as u128,
        })
    }

    /// The sum over a group's members, if any of them maps its files.
    pub(super) fn of_group(members: &[PhasePlan]) -> Option<Self> {
        let first = members.iter().find_map(|member| member.fetches.clone())?;
        Some(Self {
            bytes_per_epoch: members.iter().map(|member| member.storage_load().0).sum(),
            requests_per_epoch: members.iter().map(|member| member.storage_load().1).sum(),
            ..first
        })
    }
}

impl PhasePlan {
    /// The bytes and the requests that the storage sees in an epoch.
    fn storage_load(&self) -> (u128, u128) {
        let asked = (self.bytes_per_epoch, self.requests_per_epoch);
        self.fetches.as_ref().map_or(asked, |fetches| (fetches.bytes_per_epoch, fetches.requests_per_epoch))
    }

    /// The bytes a second that the storage must deliver for full accelerator use.
    pub(crate) fn storage_bytes_per_second(&self) -> Option<f64> {
        Some(self.demand_bytes_per_second? * (self.storage_load().0.max(1) as f64 / self.bytes_per_epoch.max(1) as f64))
    }

    /// The requests a second that the storage must serve for full accelerator use.
    pub(crate) fn storage_requests_per_second(&self) -> Option<f64> {
        let for_each_asked = self.storage_load().1.max(1) as f64 / self.requests_per_epoch.max(1) as f64;
        Some(self.demand_requests_per_second? * for_each_asked)
    }
}

struct Replay {
    /// The schedule with the layouts that a simulation uses, since a plan reads no footer.
    schedule: Schedule,
    pages: MappedPages,
    halfway: Option<FetchCounts>,
    cursor: Cursor,
    /// The latest file with its layout, and its length.
    layout: Option<(u64, Layout)>,
    len: Option<u64>,
}

impl Replay {
    fn new(schedule: &Schedule, memory: u64) -> Self {
        let mut schedule = schedule.clone();
        if schedule.files.models_coalescing() {
            let declared = Phase { coalesce_gap: None, ..schedule.phase.declared.clone() };
            schedule.phase = BoundPhase { declared, ..*schedule.phase }.into();
        }
        schedule.files = schedule.files.modelled().into();
        let pages = MappedPages::new(memory);
        Self { schedule, pages, halfway: None, cursor: Cursor::default(), layout: None, len: None }
    }

    /// Replays the first ranks, which take turns unit by unit. Returns whether it reached the end of the epoch.
    fn run(&mut self, epoch: &Epoch, ranks: u64) -> bool {
        let shares: Vec<_> = (0..ranks).map(|rank| epoch.share(rank)).collect();
        let units = shares.iter().map(|share| share.units).max().unwrap_or(0);
        (0..units)
            .all(|unit| shares.iter().filter(|share| unit < share.units).all(|share| self.read_unit(&share.list, unit)))
    }

    /// Returns false once enough has been replayed.
    fn read_unit(&mut self, list: &List, unit: u64) -> bool {
        let Schedule { phase, files, .. } = &self.schedule;
        self.cursor.start_unit(&self.schedule, list, unit);
        loop {
            let file = self.cursor.piece().file;
            let slice = match self.cursor.op() {
                Op::StartPiece => {
                    let known = self.layout.take().filter(|(known, _)| *known == file).map(|(_, layout)| layout);
                    if known.is_none() {
                        self.len = files.mapped_len(file);
                    }
                    let layout = known.or_else(|| files.layout(file)).expect("every modelled file has a layout");
                    self.cursor.start_read(&self.schedule, &self.layout.insert((file, layout)).1);
                    continue;
                }
                Op::Transfer(slice) => slice,
                Op::Metadata { .. } | Op::EndUnit => return true,
            };
            let layout = self.layout.as_ref().map(|(_, layout)| layout);
            let id = BuildHasherDefault::<DefaultHasher>::new().hash_one((file, slice.object));
            let mut copy =
                self.pages.start_copy(Mapping::new(id, self.len, phase.read_ahead.bytes), slice.offset, slice.len);
            self.pages.advance(&mut copy, Nanos::ZERO, &mut |_, _| Nanos::ZERO);

            let replayed = self.pages.counts.copies + self.pages.counts.requests;
            if replayed >= MAX_REPLAYED {
                return false;
            }
            if replayed >= MAX_REPLAYED / 2 {
                self.halfway.get_or_insert(self.pages.counts);
            }
            self.cursor.advance(&self.schedule, list, layout).expect("only a write can fail to advance");
        }
    }
}
