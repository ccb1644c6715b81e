//! The figures of one phase. `docs/metrics.md` defines each.

use serde::{Deserialize, Serialize};

use super::{Diagnosis, Errors, History, Latency, ServiceResult, SoFar, StoreResult, TierResult};
use crate::base::json;
use crate::lang::spec::{Cache, Operation};
use crate::plan::Pattern;

/// What a phase measured, over all its epochs and ranks.
///
/// A phase that failed or was interrupted has counts, but no rates and no utilisation. Its JSON has `so_far` instead.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PhaseResult {
    /// The name of the phase's block.
    pub name: String,
    pub(crate) job: Option<String>,
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) verb: Operation,
    /// The phase in which this phase is nested.
    pub(crate) parent: Option<String>,
    pub(crate) status: PhaseStatus,
    pub(crate) engine: Option<String>,
    /// The timed part. It leaves out eviction and pauses, and nested phases in the foreground once reading ahead
    /// has stopped.
    pub seconds: f64,
    /// The time with all nested phases and the waits for them.
    #[serde(default = "json::unknown", deserialize_with = "json::number_or_null")]
    #[cfg_attr(test, schemars(!default))]
    pub(crate) wall_seconds: f64,
    /// The training time that a nested phase cost. For a parent, this is the total over all its nested phases.
    pub(crate) stall_seconds: Option<f64>,
    /// The samples that steps consumed, or the samples that were moved if the phase has no steps.
    pub samples: u64,
    /// The payload that was moved.
    pub bytes: u64,
    /// What else was moved: framing, footers, over-read and padding.
    pub overhead_bytes: u64,
    /// The part of `overhead_bytes` that is payload that was not asked for, or lies in gaps that `coalesce` spans.
    pub(crate) over_read_bytes: u64,
    /// The data requests that completed.
    pub requests: u64,
    pub(crate) overhead_requests: u64,
    pub(crate) opens: u64,
    pub(crate) syncs: u64,
    /// The bytes of the samples, arrays or pixels that decoding gave.
    pub(crate) decoded_bytes: Option<u64>,
    /// The sum of the samples' CRC-32s in hexadecimal, for existing data under `decode = verify`.
    pub(crate) checksum: Option<String>,
    pub(crate) steps: Option<u64>,
    /// The timed work from the start of the workload's first phase until the slowest rank starts this phase's first step.
    #[serde(default)]
    pub seconds_to_first_step: Option<f64>,
    /// In a `read` with `replicas`: the mean time of an epoch until its last replica has its data. It includes the
    /// phases before it that filled the page cache for it, and those phases have no such time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seconds_until_ready: Option<f64>,
    /// What a `list` has found, summed over ranks and epochs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) entries: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folders: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) entries_per_second: Option<f64>,
    /// The number of turns of a `mix` or an `each`. Unless it has steps, its `latency` is the latency of its turns.
    pub(crate) turns: Option<u64>,
    pub(crate) turns_per_second: Option<f64>,
    /// `samples` over `seconds`.
    pub samples_per_second: Option<f64>,
    /// `bytes` over `seconds`.
    pub bytes_per_second: Option<f64>,
    pub(crate) requests_per_second: Option<f64>,
    /// Accelerator utilisation from 0 to 1, where the phase has compute time and two steps or more.
    pub au: Option<f64>,
    /// Why there is no `au`.
    pub(crate) au_reason: Option<String>,
    /// All compute time over all wall time, from 0 to 1. Unlike `au`, it includes first steps and stalls.
    pub goodput: Option<f64>,
    /// The rate at which samples arrived while workers read, as a share of the demand, up to 1.
    pub(crate) supply: Option<f64>,
    pub(crate) min_au: Option<f64>,
    /// Whether the storage held the phase's `min_au`. It is `None` without a floor, and where the run cannot tell.
    pub au_met: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_p99: Option<f64>,
    /// Whether the storage met the phase's `max_p99`. It is `None` without that target, and where the run cannot tell.
    #[serde(default)]
    pub p99_met: Option<bool>,
    /// Why the run cannot tell whether the storage held the floor, or met `max_p99`.
    pub(crate) inconclusive: Option<Doubt>,
    /// A sentence for people that gives the verdict on the phase's floor.
    pub(crate) headline: Option<String>,
    /// The share of the phase's reads that this host's memory served.
    pub(crate) cached_share: Option<f64>,
    /// The share of the time for which a thread was ready to run and had no CPU, on the worst host.
    pub(crate) cpu_wait_share: Option<f64>,
    /// The longest time for which the storage did not answer. `stalled_seconds` is the sum of all such times.
    pub(crate) longest_stall_seconds: Option<f64>,
    #[serde(default = "json::unknown", deserialize_with = "json::number_or_null")]
    #[cfg_attr(test, schemars(!default))]
    pub(crate) stalled_seconds: f64,
    /// The longest time from the start of an outage until throughput was back. It is null without an outage, and if
    /// throughput never came back.
    #[serde(default)]
    pub(crate) recovery_seconds: Option<f64>,
    /// What failed, if the phase has `on_error = count`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) errors: Option<Errors>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) so_far: Option<SoFar>,
    pub(crate) latency: Option<Latency>,
    pub(crate) latency_histogram: Vec<LatencyBucket>,
    /// What the mean latency would be if each request were as fast as the fastest request of its size.
    pub(crate) unqueued_latency: Option<f64>,
    pub(crate) open_latency: Option<Latency>,
    pub(crate) index_latency: Option<Latency>,
    #[serde(default)]
    pub(crate) sync_latency: Option<Latency>,
    /// The time in syncs, summed over all workers.
    #[serde(default)]
    pub(crate) sync_seconds: Option<f64>,
    /// The part of `seconds` in which distributed checkpoints were committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) commit_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) object_cache: Option<ObjectCacheResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) service: Option<Box<ServiceResult>>,
    /// The GPU of each rank, under `deliver = cuda` and `deliver = gds`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) gpus: Vec<GpuResult>,
    pub(crate) request_sizes: Option<RequestSizes>,
    pub(crate) concurrency: Option<Concurrency>,
    pub(crate) io_skew: Option<f64>,
    pub(crate) device_bytes: Option<u64>,
    pub(crate) cpu_seconds: f64,
    pub(crate) decode_seconds: f64,
    /// Whether cuFile fell back to POSIX reads under `deliver = gds`, if that is known.
    pub(crate) gds_fell_back: Option<bool>,
    pub(crate) cpu_split: Option<CpuSplit>,
    /// The CPU cores that reading, decoding, transforming and `preprocess` need to keep one accelerator fully busy.
    pub(crate) cores_per_accelerator: Option<f64>,
    pub(crate) transforms: Vec<TransformResult>,
    pub(crate) cache: Option<CacheResult>,
    pub(crate) tier: Option<TierResult>,
    pub(crate) store: Option<StoreResult>,
    pub(crate) diagnosis: Option<Diagnosis>,
    /// What a simulation left out. `load` says how busy the simulated storage was.
    pub(crate) sampled: Option<Sampling>,
    pub(crate) load: Option<Load>,
    pub(crate) timeline: Option<Timeline>,
    /// A simulation has no history, and the members of a `mix` or an `each` share the history of their outer phase.
    #[serde(default)]
    pub(crate) history: Option<History>,
    pub(crate) access_pattern: Option<Pattern>,
    /// The share of the first planned reads that start where a recent read of the same file ended.
    #[serde(default)]
    pub(crate) sequential_share: Option<f64>,
    /// How many epochs were begun. Only the first thousand are listed.
    pub(crate) epochs_run: u64,
    pub(crate) epochs: Vec<EpochResult>,
    pub(crate) hosts: Vec<HostResult>,
    pub(crate) ranks: Vec<RankResult>,
}

/// If memory serves more than this share of the data, the metrics change by more than their noise.
pub const MAX_CACHED: f64 = 0.1;
/// A thread that waits for a CPU for this share of the time cannot keep its requests coming.
pub const MAX_CPU_WAIT_SHARE: f64 = 0.4;
/// With accelerators this busy, nothing limited the run.
pub const FULL_AU: f64 = 0.99;

impl PhaseResult {
    /// The phase's name, prefixed with its job's name if it is in a job.
    pub(crate) fn path(&self) -> String {
        self.job.as_ref().map_or(self.name.clone(), |job| format!("{job}.{}", self.name))
    }

    /// The phase's goodput, or an upper bound on it if the result was saved without goodput.
    pub(crate) fn goodput_at_most(&self) -> Option<f64> {
        let stall = if self.parent.is_none() { self.stall_seconds.unwrap_or(0.0) } else { 0.0 };
        self.goodput.or(self.au.map(|au| au.min(self.seconds / (self.seconds + stall))))
    }

    /// Whether the phase met its floor with the help of a cache.
    pub(crate) fn is_fed_from_memory(&self) -> bool {
        self.au_met == Some(true) && self.cached_share > Some(MAX_CACHED)
    }

    /// Whether the phase has a floor or a `max_p99`, and missed it or was inconclusive.
    pub(crate) fn falls_short(&self) -> bool {
        self.has_missed() || self.inconclusive.is_some()
    }

    pub(crate) fn has_missed(&self) -> bool {
        self.au_met == Some(false) || self.p99_met == Some(false)
    }

    /// The number of operations that failed under `on_error = count`.
    pub(crate) fn error_count(&self) -> u64 {
        self.errors.as_ref().map_or(0, |errors| errors.count)
    }

    /// Whether the phase's requests are operations that move no bytes, such as `stat` or the creation of empty files.
    pub(crate) fn is_metadata(&self) -> bool {
        self.bytes + self.overhead_bytes == 0 && self.requests > 0
    }

    /// The 99th percentile that `max_p99` is compared with, and the noun for what was timed. A write may only fill a
    /// buffer, so the syncs and uploads that follow it must meet the target too.
    pub(crate) fn judged_p99(&self) -> Option<(f64, &'static str)> {
        let is_of_turns = self.turns.is_some() && self.steps.is_none();
        let uploads = self.store.as_ref().and_then(|store| store.upload_latency.as_ref());
        let kinds = [
            (self.sync_latency.as_ref().filter(|_| !is_of_turns), "syncs"),
            (uploads, "uploads"),
            (self.latency.as_ref(), if is_of_turns { "turns" } else { "requests" }),
        ];
        kinds.into_iter().filter_map(|(latency, noun)| Some((latency?.p99, noun))).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// Why a run cannot tell whether the storage holds a floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// No epoch outlasted its prefetch, or the phase ended within its warmup.
    TooShort,
    AuUndefined,
    Cached,
    MissingData,
    /// Samples arrived more slowly than the floor asks, and only reading ahead hid that.
    Prefetched,
    NullEngine,
    /// The phase would have missed its floor if the kernel had not had the files' names cached.
    WarmNames,
    /// Operations failed under `on_error = count`.
    Errors,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PhaseStatus {
    Complete,
    /// The phase reached its `duration`.
    Capped,
    Interrupted,
    Failed,
    #[default]
    Skipped,
}

/// The payload that was moved in each interval of the phase's timed part. The last interval ends with the phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Timeline {
    pub seconds_each: f64,
    pub bytes: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LatencyBucket {
    /// The upper bound in seconds. The lower bound is this value divided by the square root of 2.
    pub up_to: f64,
    pub requests: u64,
}

/// How a simulation sampled the phase. Each field is `None` if nothing was left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Sampling {
    pub ranks: Option<u64>,
    /// The share of the phase's time that was simulated. The rest is assumed to behave the same.
    pub time_share: Option<f64>,
    /// How many consecutive requests were simulated as one.
    pub requests_joined: Option<u64>,
}

/// The shares of the time for which the busiest storage, and the network, were at their limits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Load {
    #[serde(deserialize_with = "json::number_or_null")]
    pub bandwidth: f64,
    #[serde(deserialize_with = "json::number_or_null")]
    pub iops: f64,
    #[serde(deserialize_with = "json::number_or_null")]
    pub network: f64,
    /// In a simulation, the seconds that a request takes apart from its transfer and its time in queues.
    #[serde(skip)]
    pub(crate) request_latency: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RequestSizes {
    pub min: u64,
    pub mean: f64,
    pub p10: u64,
    pub p50: u64,
    pub p90: u64,
    pub max: u64,
    pub histogram: Vec<SizeBucket>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SizeBucket {
    /// The upper bound in bytes, which is a power of two. The lower bound is half of this value.
    pub up_to: u64,
    pub requests: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Concurrency {
    pub declared: u64,
    /// The mean number of operations in flight.
    pub reached: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CacheResult {
    #[cfg_attr(test, schemars(with = "String"))]
    pub policy: Cache,
    /// `evicted`, `unverified`, `failed`, `needless`, `remote` or `kept`.
    #[cfg_attr(test, schemars(with = "String"))]
    pub outcome: CacheOutcome,
    /// It is null if the files' names were not cached when the run started, or if a lookup costs next to nothing.
    #[serde(default)]
    pub names: Option<NameCacheResult>,
}

/// What the kernel's cache of file names has done for a phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NameCacheResult {
    /// Whose names wlrun dropped before the run, if it could drop any.
    pub dropped: Option<DroppedNames>,
    /// The share of the dataset's names that was still cached after that. It is null if the kernel would not say.
    pub cached_share: Option<f64>,
    /// The time of one lookup that the cache does not answer.
    pub lookup_seconds: f64,
    /// The time that the cached names saved, summed over all workers.
    pub saved_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum DroppedNames {
    Mount,
    Machine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheOutcome {
    Evicted,
    Unverified,
    Failed,
    Needless,
    Remote,
    Kept,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GpuResult {
    pub rank: u64,
    pub machine: String,
    /// The GPU's number among the GPUs that the rank's process can see.
    pub ordinal: usize,
    pub name: Option<String>,
    pub pci_bus_id: Option<String>,
}

/// The CPU seconds that each kind of work took on a decoded table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CpuSplit {
    pub read: f64,
    pub decode: f64,
    pub transform: f64,
    /// The time to compare values with what was written, and to sum the kernels' output. No real job does that.
    pub check: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TransformResult {
    pub chain: String,
    pub cpu_seconds: f64,
    pub values: u64,
    /// The sum of each value times its position in its row, counted from 1.
    #[serde(deserialize_with = "json::number_or_null")]
    pub weighted_sum: f64,
}

/// The figures of an `each` that is an object cache.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ObjectCacheResult {
    pub read_bytes_per_second: f64,
    pub write_bytes_per_second: f64,
    /// The largest 95th percentile of any rank, in seconds, of the time to read a whole object and of the time to sync one.
    pub read_p95: Option<f64>,
    pub sync_p95: Option<f64>,
    /// Each rank's turns divided by the time that they spent reading and writing, summed over ranks.
    pub turns_per_storage_second: f64,
    /// The shares of the wanted objects that the memory tier served, and that were nowhere.
    pub memory_share: Option<f64>,
    pub miss_share: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EpochResult {
    pub epoch: u64,
    pub seconds: f64,
    /// The part of `seconds` in which workers read ahead while a nested phase ran in the foreground.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub stall_read_seconds: f64,
    pub samples: u64,
    pub bytes: u64,
    pub steps: Option<u64>,
    pub au: Option<f64>,
    /// The rate of samples without the first step.
    pub steady_samples_per_second: Option<f64>,
    pub device_bytes: Option<u64>,
    pub hit_ratio: Option<f64>,
    /// The number of the checkpoint that was saved or loaded.
    pub checkpoint: Option<u64>,
    /// The rank that finished last.
    pub slowest_rank: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RankResult {
    pub rank: u64,
    pub seconds: f64,
    pub samples: u64,
    pub bytes: u64,
    pub requests: u64,
    pub io_seconds: f64,
    pub au: Option<f64>,
    pub compute_seconds: f64,
    /// The wait for the first batch of each epoch, which the other waits and `au` leave out.
    #[serde(default = "json::unknown", deserialize_with = "json::number_or_null")]
    #[cfg_attr(test, schemars(!default))]
    pub first_wait_seconds: f64,
    pub data_wait_seconds: f64,
    pub delivery_wait_seconds: f64,
    pub barrier_wait_seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HostResult {
    pub host: usize,
    pub name: String,
    pub cores: usize,
    /// The cores that the host's affinity and its cgroup's quota allow. In a simulation, this is `cluster.cores`.
    pub usable_cores: Option<f64>,
    pub ranks: u64,
    /// The time that the host's slowest rank took.
    pub seconds: f64,
    pub samples: u64,
    pub bytes: u64,
    pub requests: u64,
    pub bytes_per_second: Option<f64>,
    pub au: Option<f64>,
    /// The mean time that the host's ranks waited for data.
    #[serde(deserialize_with = "json::number_or_null")]
    pub data_wait_seconds: f64,
    pub cpu_seconds: f64,
    pub device_bytes: Option<u64>,
}

impl HostResult {
    pub fn with_ranks(&self, ranks: &[RankResult], is_scored: bool) -> Self {
        let sum = |figure: fn(&RankResult) -> u64| ranks.iter().map(figure).sum::<u64>();
        let seconds = ranks.iter().map(|rank| rank.seconds).fold(0.0, f64::max);
        let bytes = sum(|rank| rank.bytes);
        let count = ranks.len() as f64;
        Self {
            seconds,
            samples: sum(|rank| rank.samples),
            bytes,
            requests: sum(|rank| rank.requests),
            bytes_per_second: (is_scored && seconds > 0.0).then(|| bytes as f64 / seconds),
            au: ranks.iter().map(|rank| rank.au).sum::<Option<f64>>().map(|sum| sum / count),
            data_wait_seconds: ranks.iter().map(|rank| rank.data_wait_seconds).sum::<f64>() / count,
            ..self.clone()
        }
    }
}
