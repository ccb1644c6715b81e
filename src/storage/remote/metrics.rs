//! Counts the requests to a store, each attempt included.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::addresses::{RoundRobin, Route, Server};
use super::fault::{Cause, Fault};
use crate::base::histogram;
use crate::base::sync::locked;
use crate::base::units::Nanos;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
static ALL_RETRIES: AtomicU64 = AtomicU64::new(0);
static ALL_THROTTLED: AtomicU64 = AtomicU64::new(0);

/// The number of retries in this process, inside and outside timed phases.
pub fn retries_so_far() -> u64 {
    ALL_RETRIES.load(Relaxed)
}

/// The number of attempts in this process that a store has throttled.
pub fn throttled_so_far() -> u64 {
    ALL_THROTTLED.load(Relaxed)
}

/// Serialises a map as a list of pairs. Hosts exchange their counts as JSON, where a key must be a string.
mod as_pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(map: &BTreeMap<impl Serialize, impl Serialize>, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(map)
    }

    pub fn deserialize<'de, D, K, V>(input: D) -> Result<BTreeMap<K, V>, D::Error>
    where
        D: Deserializer<'de>,
        K: Deserialize<'de> + Ord,
        V: Deserialize<'de>,
    {
        Vec::<(K, V)>::deserialize(input).map(BTreeMap::from_iter)
    }
}

/// Requests of one class move about as many bytes in the same direction, so their latencies can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SizeClass {
    is_upload: bool,
    /// The size's logarithm to base 2. All requests below 64 KiB with any bytes are in one class.
    magnitude: u32,
}

impl SizeClass {
    pub fn of_download(bytes: u64) -> Self {
        Self { is_upload: false, magnitude: bytes.checked_ilog2().map_or(0, |magnitude| magnitude.max(15)) }
    }

    pub fn of_upload(bytes: u64) -> Self {
        Self { is_upload: true, ..Self::of_download(bytes) }
    }
}

/// The number, the sum and the maximum of some latencies.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LatencySum {
    pub count: u64,
    pub seconds: f64,
    pub max_seconds: f64,
}

impl LatencySum {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.seconds += other.seconds;
        self.max_seconds = self.max_seconds.max(other.max_seconds);
    }
}

/// The attempts that went to one server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerCounts {
    pub attempts: u64,
    /// The attempts that failed in a way that is retried.
    pub failed: u64,
    /// The attempts that failed, by their kind. A missing object is an answer, and is not counted.
    pub errors: BTreeMap<String, u64>,
    /// The time of each attempt that succeeded, from its start to its last byte.
    #[serde(with = "histogram")]
    pub latency: Histogram<u64>,
    #[serde(with = "as_pairs")]
    pub latency_by_size: BTreeMap<SizeClass, LatencySum>,
    /// The addresses of the same endpoint that were left out, because they did not accept connections.
    pub down: BTreeSet<IpAddr>,
}

impl Default for ServerCounts {
    fn default() -> Self {
        Self {
            attempts: 0,
            failed: 0,
            errors: BTreeMap::new(),
            latency: histogram::growing(),
            latency_by_size: BTreeMap::new(),
            down: BTreeSet::new(),
        }
    }
}

impl ServerCounts {
    pub fn add(&mut self, other: &Self) {
        self.attempts += other.attempts;
        self.failed += other.failed;
        for (kind, count) in &other.errors {
            *self.errors.entry(kind.clone()).or_default() += count;
        }
        self.latency += &other.latency;
        for (size, sum) in &other.latency_by_size {
            self.latency_by_size.entry(*size).or_default().add(*sum);
        }
        self.down.extend(&other.down);
    }

    pub fn record_success(&mut self, size: SizeClass, time: Duration) {
        let seconds = time.as_secs_f64();
        _ = self.latency.record(time.as_nanos() as u64);
        self.latency_by_size.entry(size).or_default().add(LatencySum { count: 1, seconds, max_seconds: seconds });
    }
}

/// How one attempt went.
pub(super) struct AttemptRecord<'a> {
    pub route: &'a Route,
    pub time: Duration,
    pub size: SizeClass,
    pub fault: Option<&'a Fault>,
    pub verify_tls: bool,
}

/// The counts of some threads. The alignment keeps two shards off one cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Shard(Mutex<Option<Box<StoreCounts>>>);

#[derive(Debug, Default)]
pub struct RequestMetrics {
    /// Each thread counts in one shard, so that the threads seldom wait for one another.
    shards: [Shard; 32],
    /// When the phase's `duration` ends, in nanoseconds after `EPOCH`. It is 0 without a `duration`.
    deadline: AtomicU64,
    /// Each phase starts with a whole round of the endpoints, so that its requests divide evenly.
    pub(super) turns: RoundRobin,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoreCounts {
    #[serde(with = "as_pairs")]
    pub servers: BTreeMap<Server, ServerCounts>,
    /// Whether an attempt went over TLS without a check of the server's certificate.
    pub has_unverified_tls: bool,
    pub retries: u64,
    pub throttled: u64,
    /// The time between attempts.
    pub backoff: Nanos,
    /// The time to first byte of each attempt that received a byte.
    #[serde(with = "histogram")]
    pub first_byte: Histogram<u64>,
    /// The upload time of each object or part that was stored, its retries included.
    #[serde(with = "histogram")]
    pub upload: Histogram<u64>,
}

impl Default for StoreCounts {
    fn default() -> Self {
        let (first_byte, upload) = (histogram::growing(), histogram::growing());
        Self {
            servers: BTreeMap::new(),
            has_unverified_tls: false,
            retries: 0,
            throttled: 0,
            backoff: Nanos::ZERO,
            first_byte,
            upload,
        }
    }
}

impl StoreCounts {
    pub fn plus(mut self, other: Self) -> Self {
        for (server, counts) in other.servers {
            self.servers.entry(server).or_default().add(&counts);
        }
        self.has_unverified_tls |= other.has_unverified_tls;
        self.retries += other.retries;
        self.throttled += other.throttled;
        self.backoff += other.backoff;
        self.first_byte += other.first_byte;
        self.upload += other.upload;
        self
    }
}

impl RequestMetrics {
    fn note<T>(&self, change: impl FnOnce(&mut StoreCounts) -> T) -> T {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let shard = &self.shards[THREAD.with(|thread| thread % self.shards.len())];
        change(locked(&shard.0).get_or_insert_default())
    }

    /// Reads that go on long after `deadline` are abandoned.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        let nanos = |time: Instant| time.saturating_duration_since(*EPOCH).as_nanos().clamp(1, u64::MAX.into()) as u64;
        self.deadline.store(deadline.map_or(0, nanos), Relaxed);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let nanos = self.deadline.load(Relaxed);
        (nanos > 0).then(|| *EPOCH + Duration::from_nanos(nanos))
    }

    /// The same as `counts().retries`, without adding up the histograms.
    pub fn retries(&self) -> u64 {
        self.shards.iter().filter_map(|shard| Some(locked(&shard.0).as_ref()?.retries)).sum()
    }

    pub fn counts(&self) -> StoreCounts {
        let shards = self.shards.iter().filter_map(|shard| locked(&shard.0).clone());
        shards.fold(StoreCounts::default(), |total, counts| total.plus(*counts))
    }

    pub(super) fn attempt(&self, AttemptRecord { route, time, size, fault, verify_tls }: AttemptRecord) {
        self.note(|counts| {
            counts.has_unverified_tls |= !verify_tls && route.server.url.starts_with("https:");
            let server = match counts.servers.get_mut(&*route.server) {
                Some(server) => server,
                None => counts.servers.entry(Server::clone(&route.server)).or_default(),
            };
            server.attempts += 1;
            server.down.extend(route.down.iter());
            let Some(fault) = fault else { return server.record_success(size, time) };
            server.failed += u64::from(fault.is_retryable());
            if fault.cause != Cause::Missing
                && let Some(kind) = fault.cause.kind()
            {
                *server.errors.entry(kind.into()).or_default() += 1;
            }
            if fault.cause == Cause::Throttled {
                counts.throttled += 1;
                ALL_THROTTLED.fetch_add(1, Relaxed);
            }
        });
    }

    pub(super) fn retry(&self, times: u64, backoff: Duration) {
        if times > 0 {
            ALL_RETRIES.fetch_add(times, Relaxed);
            self.note(|counts| {
                counts.retries += times;
                counts.backoff += backoff.into();
            });
        }
    }

    pub(super) fn first_byte(&self, time: Duration) {
        self.note(|counts| _ = counts.first_byte.record(time.as_nanos() as u64));
    }

    pub(super) fn upload(&self, time: Duration) {
        self.note(|counts| _ = counts.upload.record(time.as_nanos() as u64));
    }
}
