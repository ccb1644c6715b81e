//! A checked phase. Its distributions are in nanoseconds.

use std::sync::Arc;

use super::group::Group;
use super::io_modes::IoMode;
use super::object_cache::CacheRole;
use super::placement::Tier;
use super::selection::{Selection, Transforms};
use super::service::Service;
use super::words::{Arrivals, Cache, Decode, Deliver, Io, OnError, Open, Operation, Order, Readers, Verb};
use crate::base::diagnostic::Span;
use crate::base::random::Distribution;
use crate::base::units::{Bytes, Nanos};
use crate::lang::expr::{Hints, Shard, Stage};

/// Linux moves less than 2 GiB in one call.
pub const MAX_REQUEST: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Phase {
    pub name: String,
    /// The name of the workload or job that the phase is in.
    pub workload_name: String,
    /// `save` and `copy` are writes, and `load` is a read.
    pub verb: Verb,
    pub target: Target,
    /// The dataset that `copy` reads.
    pub source: Option<usize>,
    /// The cache that the phase reads through.
    pub tier: Option<Tier>,
    pub nesting: Option<Nesting>,
    /// The `mix` or `each` that the phase is a member of, and its index among the members.
    pub group: Option<(Arc<Group>, usize)>,
    /// Whether each of the phase's units has been written by another member in the same epoch.
    pub follows_write: bool,
    /// Whether an earlier member of the same turn has renamed each of the phase's units.
    pub follows_rename: bool,
    /// In a `mix`: the index of the member that creates this member's units. Each unit waits until it is created.
    pub trails: Option<usize>,
    /// Whether another member of the `mix` trails this one.
    pub is_trailed: bool,
    /// Whether each request is a metadata call, or opens and closes an empty file.
    pub moves_no_bytes: bool,
    pub selection: Option<Arc<Selection>>,
    pub transforms: Option<Arc<Transforms>>,
    /// The `gap` of `coalesce`: ranges at most this many bytes apart are read as one.
    pub coalesce_gap: Option<Bytes>,
    pub stages: Vec<(Stage, Span)>,
    pub stream_span: Span,
    /// Phases with different stream seeds shuffle and draw independently.
    pub stream_seed: u64,
    /// Whether each epoch has its own random order.
    pub reshuffles: bool,
    /// `None` is unlimited.
    pub epochs: Option<u64>,
    pub duration: Option<Nanos>,
    /// The service that reads for the ranks.
    pub service: Option<Arc<Service>>,
    /// The readers or writers of each rank, or the threads of each service worker. There is one if the phase reads inline.
    pub workers: u64,
    /// Whether `workers` was set to 0, so that a rank reads only while its accelerator waits.
    pub reads_inline: bool,
    pub depth: u64,
    pub wanted: IoSettings,
    pub syncs: WriteSyncs,
    pub io_span: Span,
    pub hints: Hints,
    pub deliver: Deliver,
    pub open: Open,
    /// The number in `open = keep(N)`.
    pub max_kept_files: Option<u64>,
    /// Whether what a worker keeps outlives the epoch.
    pub persistent_workers: bool,
    pub decode: Decode,
    pub cache: Cache,
    /// `None` if the phase has no steps, and so does not wait for an accelerator.
    pub steps: Option<Steps>,
    pub preprocess: Option<Distribution>,
    pub preprocess_sleeps: bool,
    pub think: Option<Distribution>,
    pub pause: Option<Distribution>,
    pub rate: Option<Rate>,
    pub arrivals: Arrivals,
    pub max_p99: Option<Nanos>,
    pub on_error: OnError,
    /// Rank `r` takes the list of rank `r + shift`.
    pub shift: u64,
    /// The count in `shift = 1 host`. A run then chooses `shift` by the machines that its hosts are on.
    pub shift_in_hosts: Option<u64>,
    /// The number of groups of ranks that each take the whole stream, if the phase sets it.
    pub replicas: Option<u64>,
    /// Which ranks read a checkpoint. It is `None` unless the phase is a `load`.
    pub readers: Option<Readers>,
}

/// The settings that the storage may change. A `BoundPhase` has the values that apply.
#[derive(Clone, Copy, Debug)]
pub struct IoSettings {
    /// The largest request, or `None` for `auto`.
    pub request: Option<Bytes>,
    /// The most bytes that the first request after an open takes.
    pub first_request: Option<Bytes>,
    /// The bytes at the end of a file that are read after each open, besides the data.
    pub footer_request: Option<Bytes>,
    pub io: Io,
    pub fsync: bool,
}

/// How a phase syncs while it writes. `fsync` is apart from this: it syncs a file when the phase is done with the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteSyncs {
    /// Each worker syncs its file after this many writes.
    pub every: Option<u64>,
    /// Whether files are opened so that each write syncs itself.
    pub on_each_write: bool,
    /// Whether these syncs leave out the metadata that reading the data does not need.
    pub is_data_only: bool,
}

impl WriteSyncs {
    /// The field that makes the phase sync while it writes, if one does.
    pub fn field(self) -> Option<&'static str> {
        if self.every.is_some() { Some("sync_every") } else { self.on_each_write.then_some("open_sync") }
    }
}

/// An index into the workload's datasets or models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Dataset(usize),
    Model(usize),
}

#[derive(Clone, Debug)]
pub struct Nesting {
    pub cadence: Cadence,
    /// Whether `cadence` counts the parent's steps. Otherwise it counts the parent's epochs.
    pub counts_steps: bool,
    pub is_background: bool,
    /// How long the parent stalls before each background save, while the ranks copy their state to their hosts.
    pub staging: Nanos,
}

/// The counts `first`, `first + every`, and so on.
#[derive(Clone, Copy, Debug)]
pub struct Cadence {
    pub first: u64,
    pub every: u64,
}

impl Cadence {
    /// How many of the counts are at most `count`.
    pub fn times_by(self, count: u64) -> u64 {
        count.checked_sub(self.first).map_or(0, |since| since / self.every + 1)
    }

    pub fn next_after(self, count: u64) -> u64 {
        self.first.saturating_add(self.times_by(count).saturating_mul(self.every))
    }
}

#[derive(Clone, Debug)]
pub struct Steps {
    pub batch: u64,
    pub batch_span: Span,
    pub cap: Option<u64>,
    pub compute: Distribution,
    /// The time before each step in which the loop receives a batch that is ready.
    pub handover: Nanos,
    /// The time of the all-reduce that follows each step's compute.
    pub all_reduce: Nanos,
    /// The host-to-device bandwidth in bytes a second, if batches are copied to the device.
    pub link: Option<f64>,
    pub min_au: Option<f64>,
    /// The time at the start of the phase that goodput leaves out.
    pub warmup: Nanos,
    pub prefetch: u64,
    pub order: Order,
    pub barrier: bool,
}

impl Steps {
    /// The mean nanoseconds for which an accelerator is busy with a step, or `None` if steps take no time.
    pub fn mean_time(&self) -> Option<f64> {
        (self.compute.fixed() != Some(0) || !self.all_reduce.is_zero())
            .then(|| self.compute.expectation(0) + self.all_reduce.as_f64())
    }

    /// The AU that `handover` allows if every batch is ready in time. It is `None` without a `handover`.
    pub fn best_au(&self) -> Option<f64> {
        let busy = self.mean_time().filter(|_| !self.handover.is_zero())?;
        Some(busy / (busy + self.handover.as_f64()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Requests(f64),
    Bytes(f64),
}

/// What the `slice` stages keep of each sample: for some axes, a start and a count.
#[derive(Clone, Debug, Default)]
pub struct Slab(Vec<(usize, u64, u64)>);

impl Slab {
    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    /// The slices along only the axes that `is_kept` accepts.
    pub fn along(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|(axis, ..)| is_kept(*axis)).collect())
    }

    /// The start and the count along each axis of a shape. A later slice cuts what an earlier one left.
    pub fn over(&self, shape: &[u64]) -> Vec<(u64, u64)> {
        let mut axes: Vec<(u64, u64)> = shape.iter().map(|len| (0, *len)).collect();
        self.0.iter().for_each(|&(axis, start, count)| axes[axis] = (axes[axis].0 + start, count));
        axes
    }
}

impl Phase {
    /// Whether the workers spend CPU time on `preprocess`.
    pub fn computes(&self) -> bool {
        self.preprocess.is_some() && !self.preprocess_sleeps
    }

    /// The cores that `preprocess` needs on a rank's host to keep the rank's accelerator fully busy.
    pub fn preprocess_cores(&self) -> Option<f64> {
        let steps = self.steps.as_ref().filter(|_| self.service.is_none())?;
        Some(self.preprocess?.expectation(0) * steps.batch as f64 / steps.mean_time()?)
    }

    /// The verb as it was written.
    pub fn operation(&self) -> Operation {
        match (self.target, self.verb) {
            (Target::Model(_), Verb::Write) => Operation::Save,
            (Target::Model(_), _) => Operation::Load,
            _ if self.source.is_some() => Operation::Copy,
            (_, Verb::Read) => Operation::Read,
            (_, Verb::Write) => Operation::Write,
            (_, Verb::Stat) => Operation::Stat,
            (_, Verb::Delete) => Operation::Delete,
            (_, Verb::Mkdir) => Operation::Mkdir,
            (_, Verb::Rename) => Operation::Rename,
            (_, Verb::List) => Operation::List,
        }
    }

    pub fn warmup(&self) -> Nanos {
        self.steps.as_ref().map_or(Nanos::ZERO, |steps| steps.warmup)
    }

    /// The time after which the phase is stopped: its `warmup`, and then its `duration`.
    pub fn time_limit(&self) -> Option<Nanos> {
        self.duration.map(|duration| self.warmup() + duration)
    }

    /// Whether a later epoch finds files open, so that it opens fewer than the first.
    pub fn keeps_files_across_epochs(&self) -> bool {
        self.open == Open::AtStart || self.persistent_workers
    }

    pub fn uses_gpu(&self) -> bool {
        IoMode::of_delivery(self.deliver).is_some()
    }

    /// Whether the phase is a member of a `mix` or an `each` with steps.
    pub fn has_group_steps(&self) -> bool {
        self.group.as_ref().is_some_and(|(group, _)| group.has_steps)
    }

    /// The name of the `mix` or `each` that the phase is a member of, or else the phase's name. The steps and the
    /// nested phases belong to the phase with this name.
    pub fn outer_name(&self) -> &String {
        self.group.as_ref().map_or(&self.name, |(group, _)| &group.name)
    }

    /// Under `each`, the phase's first position in a turn.
    pub fn place_in_turn(&self) -> Option<usize> {
        self.group.as_ref().and_then(|(group, member)| group.turn_schedule.place_of(*member))
    }

    pub fn runs_in_background(&self) -> bool {
        self.nesting.as_ref().is_some_and(|nesting| nesting.is_background)
    }

    /// How often the phase takes each of its units in an epoch.
    pub fn repeats(&self) -> u64 {
        self.group.as_ref().map_or(1, |(group, member)| group.turn_schedule.repeats(*member))
    }

    /// The phase's role, if it is a member of an object cache.
    pub fn cache_role(&self) -> Option<&CacheRole> {
        let (group, member) = self.group.as_ref()?;
        Some(&group.object_cache.as_ref()?.roles[*member])
    }

    /// How the requests or turns that a `rate` paces are spaced.
    pub fn pacing(&self) -> Arrivals {
        self.group.as_ref().map_or(self.arrivals, |(group, _)| group.arrivals)
    }

    /// Whether the two phases take the same units of the same dataset, in the same order.
    pub fn takes_same_units(&self, other: &Self) -> bool {
        self.target == other.target
            && self.stages.iter().map(|(stage, _)| stage).eq(other.stages.iter().map(|(stage, _)| stage))
            && (self.stream_seed, self.reshuffles, self.shift) == (other.stream_seed, other.reshuffles, other.shift)
    }

    /// Whether the phase creates or removes the trees of directories that its dataset's files lie in.
    pub fn takes_trees(&self) -> bool {
        self.has_stage(|stage| *stage == Stage::Tree)
    }

    /// Whether a `list` walks down from the top folder, so that each folder must wait for its parent.
    pub fn walks_folders(&self) -> bool {
        self.stages.is_empty() && self.group.is_none()
    }

    pub fn takes_tensor_slices(&self) -> bool {
        self.has_stage(|stage| *stage == Stage::Shard(Shard::Slices))
    }

    pub fn uses(&self, dataset: usize) -> bool {
        self.dataset() == Some(dataset) || self.source == Some(dataset)
    }

    /// The dataset that the phase reads, which may be the source of a `copy`.
    pub fn read_dataset(&self) -> Option<usize> {
        if self.verb == Verb::Read { self.source.or(self.dataset()) } else { self.source }
    }

    pub fn epoch_noun(&self) -> &'static str {
        if self.model().is_some() { "checkpoint" } else { "epoch" }
    }

    pub fn dataset(&self) -> Option<usize> {
        if let Target::Dataset(index) = self.target { Some(index) } else { None }
    }

    pub fn model(&self) -> Option<usize> {
        if let Target::Model(index) = self.target { Some(index) } else { None }
    }

    pub fn slab(&self) -> Slab {
        let slice = |(stage, _): &(Stage, Span)| match *stage {
            Stage::Slice { axis, start, count } => Some((axis, start, count)),
            _ => None,
        };
        Slab(self.stages.iter().filter_map(slice).collect())
    }

    /// Whether the phase's stream has a stage that splits files into smaller units.
    pub fn splits_files(&self) -> bool {
        self.has_stage(|stage| matches!(stage, Stage::Split(_)))
    }

    /// The bytes of each window, if the stream has the stage `pack`.
    pub fn window_bytes(&self) -> Option<u64> {
        self.stages
            .iter()
            .find_map(|(stage, _)| if let Stage::Pack(size) = stage { Some(u64::from(*size)) } else { None })
    }

    pub fn has_stage(&self, wanted: impl Fn(&Stage) -> bool) -> bool {
        self.stages.iter().any(|(stage, _)| wanted(stage))
    }
}
