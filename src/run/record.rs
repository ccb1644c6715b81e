//! Adds up a phase's epochs into its result.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use super::caching::{self, data_bytes};
use super::figures::{self, latency, outcome, request_sizes};
use super::goodput::Goodput;
use super::name_cache;
use super::reports::Measured;
use super::service::ServiceRecord;
use super::store_figures::store;
use super::tier_figures::{hit_ratio, tier};
use super::usage::{ConcurrentActivity, Usage};
use crate::base::units::{Bytes, Nanos};
use crate::cluster::Machine;
use crate::dataset::{Eviction, Names};
use crate::engine::service::ServiceReport;
use crate::engine::{CacheFigures, Counters, Distributions, RankReport, RankSteps, Stall};
use crate::format::Decoded;
use crate::format::transform::Output;
use crate::lang::spec::{Decode, Deliver, OnError, Verb};
use crate::plan::{Epoch, Pattern, Schedule, sequential_share};
use crate::result::{
    CacheResult, Concurrency, CpuSplit, EpochResult, Errors, GpuResult, HostResult, PhaseResult, PhaseStatus,
    RankResult, TransformResult,
};
use crate::storage::cache::Medium;
use crate::storage::remote::StoreCounts;
use crate::storage::tier::TierCounts;

/// Unlimited epochs must not mean unlimited memory.
const MAX_LISTED_EPOCHS: usize = 1000;
/// What a process reads besides its data during an epoch, such as the kernel's counters, stays below this.
const MAX_OTHER_READS: Bytes = Bytes(64 << 10);

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    fn add(&mut self, value: Option<f64>, times: u64) {
        if let Some(value) = value {
            (self.sum, self.count) = (self.sum + value * times as f64, self.count + times);
        }
    }

    fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

#[derive(Clone)]
pub struct Record {
    pub schedule: Schedule,
    pub medium: Medium,
    pub concurrent_activity: ConcurrentActivity,
    pub eviction: Option<Eviction>,
    pub sparse_file: Option<String>,
    pub names: Option<Names>,
    /// The page faults that waited for storage. They may include the faults of phases that ran at the same time.
    pub major_faults: u64,
    /// The data that was read from a file system, and the part of it that memory served.
    read_bytes: f64,
    cached_bytes: f64,
    cpu_wait: Option<f64>,
    pub goodput: Goodput,
    /// The cores that `preprocess` needs for one accelerator.
    pub preprocess_cores: Option<f64>,
    pub total: Counters,
    errors: Errors,
    pub object_cache: Option<CacheFigures>,
    pub service: Option<ServiceRecord>,
    pub gpus: Vec<GpuResult>,
    /// Whether cuFile has counted a read through POSIX calls, if it keeps such counts.
    has_posix_reads: Option<bool>,
    /// The time from the end of this host's writes to the commit of a distributed checkpoint, summed over checkpoints.
    pub commit_time: Option<Nanos>,
    /// The samples that were read, including samples that no step consumed.
    samples_read: u64,
    tier: Option<TierCounts>,
    store: Option<StoreCounts>,
    transforms: Vec<(String, Output)>,
    pattern: Option<Pattern>,
    sequential_share: Option<f64>,
    /// The result of each host, and the range of its ranks.
    hosts: Vec<(HostResult, Range<usize>)>,
    pub elapsed: Nanos,
    /// The sum and the longest of the outages between epochs. `elapsed` includes them.
    gap_outages: Option<(Nanos, Nanos)>,
    pub steps: u64,
    /// How long the slowest rank waited for the first step of the first epoch, if every rank took that step.
    first_wait: Option<Nanos>,
    usage: Usage,
    au: Mean,
    pub epochs_run: u64,
    epochs: Vec<EpochResult>,
    ranks: Vec<(RankResult, Mean)>,
}

impl Record {
    /// `hosts` has the machine and the ranks of each host.
    pub fn new(
        schedule: &Schedule,
        medium: Medium,
        concurrent_activity: ConcurrentActivity,
        hosts: Vec<(Machine, Range<u64>)>,
    ) -> Self {
        let host = |(host, (machine, ranks)): (usize, (Machine, Range<u64>))| {
            let result = HostResult {
                host,
                name: machine.name,
                cores: machine.cores,
                usable_cores: machine.usable_cores,
                ranks: ranks.end - ranks.start,
                device_bytes: Some(0),
                ..HostResult::default()
            };
            (result, ranks.start as usize..ranks.end as usize)
        };
        Self {
            schedule: schedule.clone(),
            sparse_file: None,
            names: None,
            major_faults: 0,
            medium,
            concurrent_activity,
            eviction: None,
            read_bytes: 0.0,
            cached_bytes: 0.0,
            cpu_wait: None,
            goodput: Goodput::new(&schedule.phase),
            preprocess_cores: schedule.phase.preprocess_cores(),
            total: Counters::default(),
            errors: Errors::default(),
            object_cache: None,
            service: None,
            gpus: Vec::new(),
            has_posix_reads: None,
            commit_time: None,
            samples_read: 0,
            tier: None,
            store: None,
            transforms: Vec::new(),
            pattern: None,
            sequential_share: None,
            hosts: hosts.into_iter().enumerate().map(host).collect(),
            elapsed: Nanos::ZERO,
            gap_outages: None,
            steps: 0,
            first_wait: None,
            usage: Usage {
                cpu: Duration::ZERO,
                called_bytes: (schedule.phase.deliver == Deliver::Gds
                    && concurrent_activity < ConcurrentActivity::Readers)
                    .then_some(0),
                device_bytes: (schedule.phase.verb == Verb::Read && concurrent_activity < ConcurrentActivity::Readers)
                    .then_some(0),
                major_faults: (concurrent_activity < ConcurrentActivity::Readers).then_some(0),
            },
            au: Mean::default(),
            epochs_run: 0,
            epochs: Vec::new(),
            ranks: (0..schedule.all_ranks())
                .map(|rank| (RankResult { rank, ..RankResult::default() }, Mean::default()))
                .collect(),
        }
    }

    /// Makes this the record of a phase without steps. Call this before the first epoch.
    pub fn drop_steps(&mut self) {
        self.schedule = self.schedule.without_steps();
        self.goodput = Goodput::new(&self.schedule.phase);
    }

    /// Counts data that was read from a file system, of which memory served `cached` bytes.
    pub fn add_reads(&mut self, bytes: f64, cached: f64) {
        self.read_bytes += bytes;
        self.cached_bytes += cached;
    }

    /// Counts an outage between two epochs as time in which nothing moved.
    pub fn add_outage(&mut self, time: Nanos) {
        let (sum, longest) = self.gap_outages.unwrap_or_default();
        self.gap_outages = Some((sum + time, longest.max(time)));
        self.elapsed += time;
        self.goodput.add_stall(Stall { waited: time, ..Stall::default() });
    }

    pub fn add_eviction(&mut self, eviction: Eviction) {
        self.eviction = self.eviction.max(Some(eviction));
    }

    /// Counts the epoch `times` times, which only a simulation sets above 1.
    pub fn add_epoch(&mut self, epoch: &Epoch, measured: &Measured, times: u64) {
        if self.pattern.is_none() {
            self.pattern = Some(Pattern::of(epoch));
            self.sequential_share = sequential_share(epoch);
        }
        let report = &measured.report;
        let usage = measured.usages.iter().fold(Usage::ZERO, |sum, host_usage| sum.plus(host_usage));
        (self.eviction, self.transforms) = (measured.eviction, measured.transforms.clone());
        self.names = measured.names;
        self.object_cache = report.object_cache;
        self.major_faults += usage.major_faults.unwrap_or(0);
        self.sparse_file.clone_from(&measured.sparse_file);
        self.store.clone_from(&measured.store);
        let batch = self.schedule.phase.steps.as_ref().map(|steps| steps.batch);
        let mut sum = Counters::default();
        let mut au = Mean::default();
        let of_service = report.service.as_ref().map(ServiceReport::total);
        let all_ranks = self.ranks.len() as u64;
        for ((result, rank_au), rank) in self.ranks.iter_mut().zip(&report.ranks) {
            let steps = rank.steps.unwrap_or_default();
            // All ranks take the same number of samples, so each has an even share in what a service has read.
            let read = of_service.map_or(rank.counters, |total| Counters {
                finished_at: rank.counters.finished_at,
                ..total.map_storage_counts(|count| count / all_ranks + u64::from(result.rank < count % all_ranks))
            });
            let counters = Counters { samples: batch.map_or(read.samples, |batch| steps.samples(batch)), ..read };
            sum.add(&counters);
            if let Some(losses) = &rank.losses {
                self.errors.add(&losses.errors);
            }
            self.samples_read = self.samples_read.saturating_add(rank.counters.samples);
            add_to_rank(result, &counters.times(times), &steps, times);
            let epoch_au = steps.au().filter(|_| report.failure.is_none());
            rank_au.add(epoch_au, times);
            au.add(epoch_au, 1);
        }
        if let Some(total) = of_service {
            sum = Counters { samples: sum.samples, ..total };
        }
        if let Some(service) = &mut self.service {
            service.add_epoch(report, &measured.usages, times);
        }
        self.has_posix_reads = self.has_posix_reads.max(measured.has_posix_reads);
        let steps = report.ranks.iter().map(|rank| rank.steps.map_or(0, |steps| steps.steps)).min().unwrap_or(0);
        if self.epochs_run == 0 && steps > 0 {
            self.first_wait = report.ranks.iter().filter_map(|rank| Some(rank.steps?.first_wait)).max();
        }
        let bytes = data_bytes(&sum).as_f64();
        let mut cached = 0.0;
        if let Some(evidence) = measured.cache {
            // The faults of phases that run at the same time can only lower this share.
            cached = bytes * caching::cached_share(epoch, report, evidence, usage.major_faults);
            self.add_reads(bytes, cached);
        }
        let is_credible = |fetched: &u64| self.is_credible(*fetched, bytes - cached);
        let device_bytes = self.usage.device_bytes.and(usage.device_bytes).filter(is_credible);
        let cpu = if self.concurrent_activity == ConcurrentActivity::Jobs {
            Duration::from(sum.cpu_time())
        } else {
            usage.cpu
        };
        self.usage = self.usage.plus(&Usage { device_bytes, cpu, ..usage });
        let before = std::mem::replace(&mut self.tier, measured.tier).unwrap_or_default();
        let hit_ratio = self.tier.and_then(|now| {
            hit_ratio(
                now.hit_bytes.saturating_sub(before.hit_bytes),
                now.missed_bytes.saturating_sub(before.missed_bytes),
            )
        });
        for ((host, ranks), host_usage) in self.hosts.iter_mut().zip(&measured.usages) {
            let of_threads = report.ranks[ranks.clone()].iter().map(|rank| rank.counters.cpu_time());
            host.cpu_seconds += if self.concurrent_activity == ConcurrentActivity::Jobs {
                of_threads.sum::<Nanos>().seconds()
            } else {
                host_usage.cpu.as_secs_f64()
            };
            host.device_bytes =
                device_bytes.and(host.device_bytes).zip(host_usage.device_bytes).map(|(sum, more)| sum + more);
        }
        let steady = |rank: &RankReport| rank.steps?.samples_per_second(batch?);
        let slowest = (0..)
            .zip(&report.ranks)
            .max_by_key(|(rank, rank_report)| (rank_report.counters.finished_at, Reverse(*rank)));
        if self.epochs.len() < MAX_LISTED_EPOCHS {
            let first = EpochResult {
                epoch: self.epochs_run,
                seconds: report.elapsed.seconds(),
                stall_read_seconds: report.stall_reading.seconds(),
                samples: sum.samples,
                bytes: sum.payload.get(),
                steps: batch.map(|_| steps),
                au: au.get(),
                steady_samples_per_second: report.ranks.iter().map(steady).sum(),
                device_bytes,
                hit_ratio,
                checkpoint: epoch.schedule.files.as_checkpoint().map(|(_, number)| number),
                slowest_rank: slowest.map_or(0, |(rank, _)| rank),
            };
            let repeat = |index| EpochResult {
                epoch: first.epoch + index,
                checkpoint: first.checkpoint.map(|number| number + index),
                ..first
            };
            self.epochs.extend((0..times).map(repeat).take(MAX_LISTED_EPOCHS - self.epochs.len()));
        }
        self.total.add(&sum.times(times));
        self.au.add(au.get(), times);
        self.goodput.add_epoch(report, times);
        self.cpu_wait = measured.cpu_wait;
        (self.elapsed, self.steps, self.epochs_run) =
            (self.elapsed + report.elapsed * times, self.steps + steps * times, self.epochs_run + times);
    }

    /// The part of the process's usage that is known to belong to this phase's `mix` or `each`. It is `None` if other
    /// jobs run at the same time.
    pub fn group_usage(&self, process: Usage) -> Option<Usage> {
        let is_credible = |fetched: &u64| self.is_credible(*fetched, self.read_bytes - self.cached_bytes);
        (self.concurrent_activity != ConcurrentActivity::Jobs)
            .then(|| Usage { device_bytes: process.device_bytes.filter(is_credible), ..process })
    }

    /// Whether the kernel's count of `fetched` bytes can be believed, where the storage should have served `expected`.
    /// Network file systems and FUSE may fetch without the kernel counting it.
    fn is_credible(&self, fetched: u64, expected: f64) -> bool {
        match self.medium {
            Medium::Store => false,
            Medium::Counted | Medium::Memory => true,
            _ => fetched > 0 && fetched as f64 >= expected / 2.0,
        }
    }

    pub fn cached_share(&self) -> Option<f64> {
        (self.read_bytes > 0.0).then(|| self.cached_bytes / self.read_bytes)
    }

    /// Whether data came through ordinary system calls despite `deliver = gds`. If cuFile does not say, the kernel's
    /// count decides, which also includes the process's other reads.
    fn gds_fell_back(&self) -> Option<bool> {
        if self.has_posix_reads.is_some() {
            return self.has_posix_reads;
        }
        let called = Bytes(self.usage.called_bytes?);
        let total = &self.total;
        let data = data_bytes(total);
        (!data.is_zero())
            .then(|| called.saturating_sub(total.index_bytes) > (data / 100).max(MAX_OTHER_READS).min(data / 2))
    }

    fn cpu_split(&self) -> Option<CpuSplit> {
        let total = &self.total;
        let Decoded { transform_time, check_time, .. } = self.total.decoded;
        (self.schedule.files.format.is_table()
            && self.schedule.phase.decode != Decode::None
            && self.schedule.phase.group.is_none()
            && (self.store.is_none() || self.concurrent_activity == ConcurrentActivity::Alone))
            .then(|| CpuSplit {
                read: self.reading_cpu().seconds(),
                decode: total.pool_time.saturating_sub(transform_time + check_time).seconds(),
                transform: transform_time.seconds(),
                check: check_time.seconds(),
            })
    }

    /// The CPU time of the requests, and of the decoding that the event loops do themselves.
    fn reading_cpu(&self) -> Nanos {
        let total = &self.total;
        let phase = &self.schedule.phase;
        // Other threads talk to stores and serve deep queues, so only the process's time includes their work. With
        // several hosts, that time also includes MPI's polling.
        let has_helpers = self.store.is_some() || (phase.depth > 1 && self.hosts.len() == 1 && phase.service.is_none());
        if has_helpers && self.concurrent_activity == ConcurrentActivity::Alone && phase.group.is_none() {
            return Nanos::from(self.usage.cpu).saturating_sub(total.pool_time + total.preprocess_time);
        }
        total.event_loop_time
    }

    /// `preprocess` counts with its declared time, whether it computes, sleeps or is simulated.
    fn cores_per_accelerator(&self) -> Option<f64> {
        let phase = &self.schedule.phase;
        let steps = phase.steps.as_ref().filter(|_| phase.service.is_none())?;
        let measured = self.reading_cpu() + self.total.pool_time.saturating_sub(self.total.decoded.check_time);
        let per_step = measured.as_f64() / self.samples_read as f64 * steps.batch as f64;
        let cores = per_step / steps.mean_time()? + self.preprocess_cores.unwrap_or(0.0);
        Some(cores).filter(|cores| cores.is_finite() && *cores > 0.0)
    }

    pub fn result(&self, status: PhaseStatus, distributions: &Distributions) -> PhaseResult {
        let phase = &self.schedule.phase;
        let total = &self.total;
        let is_scored = matches!(status, PhaseStatus::Complete | PhaseStatus::Capped);
        let rate = |amount: u64| (is_scored && !self.elapsed.is_zero()).then(|| amount as f64 / self.elapsed.seconds());
        let au = self.au.get().filter(|_| is_scored);
        let min_au = phase.steps.as_ref().and_then(|steps| steps.min_au);
        let ranks =
            self.ranks.iter().map(|(rank, au)| RankResult { au: au.get().filter(|_| is_scored), ..rank.clone() });
        let ranks: Vec<RankResult> = ranks.collect();
        let slowest = self.ranks.iter().map(|(rank, _)| rank.io_seconds).fold(0.0, f64::max);
        let mean_io_seconds = total.io_time.seconds() / self.ranks.len() as f64;
        let entries = (phase.verb == Verb::List).then_some(total.entries);
        let faults = if phase.reads_mapped_dataset() { self.major_faults } else { 0 };
        let mean_fault = Nanos(total.io_time.get().checked_div(faults).unwrap_or(0));
        let outages = figures::outages(distributions, self.store.as_ref(), self.elapsed, mean_fault);
        let mut result = PhaseResult {
            name: phase.name.clone(),
            verb: phase.operation(),
            job: None,
            parent: None,
            stall_seconds: None,
            status,
            engine: None,
            seconds: self.elapsed.seconds(),
            samples: total.samples,
            bytes: total.payload.get(),
            overhead_bytes: total.overhead.get(),
            over_read_bytes: total.over_read.get(),
            requests: total.requests,
            overhead_requests: total.overhead_requests + self.store.as_ref().map_or(0, |store| store.retries),
            opens: total.opens,
            syncs: total.syncs,
            decoded_bytes: (phase.decode == Decode::Full).then_some(total.decoded.bytes),
            checksum: (is_scored && phase.decode == Decode::Verify && self.schedule.files.are_existing())
                .then(|| format!("{:016x}", total.decoded.checksum)),
            steps: phase.steps.as_ref().map(|_| self.steps),
            seconds_to_first_step: self.first_wait.filter(|_| is_scored).map(Nanos::seconds),
            seconds_until_ready: (phase.replicas.is_some() && status == PhaseStatus::Complete)
                .then(|| self.elapsed.seconds() / self.epochs_run as f64),
            entries,
            folders: entries.map(|_| total.samples),
            entries_per_second: entries.and_then(rate),
            turns: None,
            turns_per_second: None,
            samples_per_second: rate(total.samples),
            bytes_per_second: rate(total.payload.get()),
            requests_per_second: rate(total.requests),
            au,
            au_reason: au.is_none().then(|| {
                String::from(match &phase.steps {
                    _ if !is_scored => "the phase did not finish",
                    None if phase.model().is_some() => "a checkpoint feeds no accelerator",
                    None if phase.has_group_steps() => "the steps belong to the outer phase",
                    None => "the phase runs free, without `batch`",
                    Some(steps) if steps.mean_time().is_none() => "the phase has no `compute` time",
                    Some(_) => "no epoch has two steps, and the first does not count",
                })
            }),
            min_au,
            goodput: self.goodput.get().filter(|_| is_scored),
            wall_seconds: self.goodput.wall.seconds(),
            supply: self.goodput.supply().filter(|_| is_scored),
            // The floor is judged once the run has all its warnings.
            au_met: None,
            max_p99: phase.max_p99.map(Nanos::seconds),
            p99_met: None,
            inconclusive: None,
            headline: None,
            cached_share: self.cached_share(),
            cpu_wait_share: self.cpu_wait,
            longest_stall_seconds: outages
                .iter()
                .copied()
                .chain(self.gap_outages.map(|(_, longest)| longest.seconds()))
                .reduce(f64::max),
            stalled_seconds: outages.iter().fold(0.0, |sum, outage| sum + outage)
                + self.gap_outages.map_or(0.0, |(sum, _)| sum.seconds()),
            errors: (phase.on_error == OnError::Count).then(|| self.errors.clone()),
            // The monitor fills in these three when the run ends.
            recovery_seconds: None,
            so_far: None,
            history: None,
            latency: latency(&distributions.request_latency),
            latency_histogram: figures::latency_histogram(&distributions.request_latency),
            unqueued_latency: distributions.unqueued_latency().map(|time| time / 1e9),
            timeline: figures::timeline(distributions),
            access_pattern: self.pattern.clone(),
            sequential_share: self.sequential_share,
            decode_seconds: total.decode_time.seconds(),
            diagnosis: None,
            sampled: None,
            load: None,
            open_latency: latency(&distributions.open_latency),
            index_latency: latency(&distributions.index_latency),
            sync_latency: latency(&distributions.sync_latency),
            // A simulation may have made only some of the syncs.
            sync_seconds: (!distributions.sync_latency.is_empty()).then(|| {
                distributions.sync_time.seconds() * total.syncs as f64 / distributions.sync_latency.len() as f64
            }),
            commit_seconds: self.commit_time.map(Nanos::seconds),
            object_cache: None,
            service: None,
            gpus: self.gpus.clone(),
            request_sizes: request_sizes(distributions),
            concurrency: (!self.elapsed.is_zero()).then(|| Concurrency {
                declared: self.schedule.all_workers() * phase.depth,
                reached: total.io_time.ratio(self.elapsed),
            }),
            io_skew: (is_scored && !total.io_time.is_zero() && phase.service.is_none())
                .then(|| (slowest / mean_io_seconds - 1.0).max(0.0)),
            device_bytes: self.usage.device_bytes,
            cpu_seconds: self.usage.cpu.as_secs_f64(),
            gds_fell_back: self.gds_fell_back(),
            cpu_split: self.cpu_split(),
            cores_per_accelerator: self.cores_per_accelerator().filter(|_| is_scored),
            transforms: self
                .transforms
                .iter()
                .cloned()
                .map(|(chain, output)| TransformResult {
                    chain,
                    cpu_seconds: output.time.seconds(),
                    values: output.values,
                    weighted_sum: output.weighted_sum,
                })
                .collect(),
            tier: self.tier.map(tier),
            store: self.store.as_ref().map(store),
            cache: (self.epochs_run > 0).then(|| CacheResult {
                policy: phase.cache,
                outcome: outcome(self.eviction),
                names: self.names.and_then(|names| name_cache::result(&names, total.opens, self.hosts.len())),
            }),
            epochs_run: self.epochs_run,
            epochs: self
                .epochs
                .iter()
                .map(|epoch| EpochResult {
                    au: epoch.au.filter(|_| is_scored),
                    steady_samples_per_second: epoch.steady_samples_per_second.filter(|_| is_scored),
                    ..*epoch
                })
                .collect(),
            hosts: self.hosts.iter().map(|(host, range)| host.with_ranks(&ranks[range.clone()], is_scored)).collect(),
            ranks,
        };
        result.service = self.service.as_ref().and_then(|service| service.result(phase, &result)).map(Box::new);
        result
    }
}

fn add_to_rank(result: &mut RankResult, counters: &Counters, steps: &RankSteps, times: u64) {
    let repeated = |time: Nanos| time.seconds() * times as f64;
    result.seconds += repeated(counters.finished_at);
    result.samples += counters.samples;
    result.bytes += counters.payload.get();
    result.requests += counters.requests;
    result.io_seconds += counters.io_time.seconds();
    result.compute_seconds += repeated(steps.compute);
    result.first_wait_seconds += repeated(steps.first_wait);
    result.data_wait_seconds += repeated(steps.data_wait);
    result.delivery_wait_seconds += repeated(steps.delivery_wait);
    result.barrier_wait_seconds += repeated(steps.barrier_wait);
}
