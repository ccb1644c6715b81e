//! The figures of a preprocessing service. `docs/service.md` defines each.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ServiceResult {
    pub name: String,
    pub workers: u64,
    pub threads: u64,
    /// Whether the workers were processes, whose batches crossed MPI.
    pub over_mpi: bool,
    /// The bytes of the samples that were read, once they were decoded. It is null if that size is unknown.
    pub decoded_bytes: Option<u64>,
    /// The workers' CPU seconds for each sample, without `preprocess`. It is null in a simulation.
    pub sample_time: Option<f64>,
    /// The most samples that any worker's buffer has held.
    pub peak_buffered_samples: u64,
    /// The sums over all workers.
    pub all_workers: WorkerFigures,
    /// Each worker's figures. The list is empty if a simulation has left workers out.
    pub each_worker: Vec<WorkerFigures>,
    pub trainers: TrainerFigures,
    pub load: ServiceLoad,
    pub autoscaler: Option<AutoscalerResult>,
}

/// The times are summed over a worker's threads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WorkerFigures {
    pub splits: u64,
    pub samples_read: u64,
    pub samples_sent: u64,
    pub stored_bytes: u64,
    pub sent_bytes: u64,
    pub cpu_seconds: f64,
    /// The time in which a thread worked on a split. `io_seconds` is the time of the threads' requests.
    pub busy_seconds: f64,
    pub io_seconds: f64,
    /// The time in which a thread waited for room in the buffer, and the time in which it had no split.
    pub buffer_wait_seconds: f64,
    pub split_wait_seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrainerFigures {
    pub hosts: u64,
    pub samples_received: u64,
    pub cpu_seconds: f64,
    /// The time that the mean rank waited for batches, with the first batch of each epoch.
    pub wait_seconds: f64,
}

/// The share of each resource that the service used. A share is null if the resource's limit is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ServiceLoad {
    pub worker_cpu: Option<f64>,
    pub worker_link: Option<f64>,
    pub trainer_link: Option<f64>,
    pub trainer_cpu: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AutoscalerResult {
    /// The number of workers after the last change.
    pub workers: u64,
    /// The mean number of workers over the phase's time.
    pub mean_workers: f64,
    /// The time of the last change, and the time that the mean rank had waited by then. Both are null unless the count
    /// settled, and the ranks were fed from then on.
    pub settle_seconds: Option<f64>,
    pub stall_seconds: Option<f64>,
    /// The first count, and then up to a thousand changes.
    pub changes: Vec<ScalingChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ScalingChange {
    pub seconds: f64,
    pub workers: u64,
}

impl WorkerFigures {
    /// Adds `other`, `times` times.
    pub fn add(&mut self, other: &Self, times: f64) {
        let counts = [
            (&mut self.splits, other.splits),
            (&mut self.samples_read, other.samples_read),
            (&mut self.samples_sent, other.samples_sent),
            (&mut self.stored_bytes, other.stored_bytes),
            (&mut self.sent_bytes, other.sent_bytes),
        ];
        counts.into_iter().for_each(|(sum, count)| *sum = sum.saturating_add((count as f64 * times).round() as u64));
        let seconds = [
            (&mut self.cpu_seconds, other.cpu_seconds),
            (&mut self.busy_seconds, other.busy_seconds),
            (&mut self.io_seconds, other.io_seconds),
            (&mut self.buffer_wait_seconds, other.buffer_wait_seconds),
            (&mut self.split_wait_seconds, other.split_wait_seconds),
        ];
        seconds.into_iter().for_each(|(sum, time)| *sum += time * times);
    }

    /// The part of `busy_seconds` that was no wait for storage. Requests that overlap make `io_seconds` too large a
    /// measure of that wait, so the CPU time is a lower bound.
    pub fn processing_seconds(&self) -> f64 {
        (self.busy_seconds - self.io_seconds).max(self.cpu_seconds).min(self.busy_seconds)
    }

    /// The share of the threads' time that `seconds` are.
    pub fn share(&self, seconds: f64) -> f64 {
        seconds / (self.busy_seconds + self.buffer_wait_seconds + self.split_wait_seconds).max(f64::MIN_POSITIVE)
    }
}

impl ServiceResult {
    /// The mean number of workers that got splits.
    pub fn active_workers(&self) -> f64 {
        self.autoscaler.as_ref().map_or(self.workers as f64, |autoscaler| autoscaler.mean_workers)
    }
}
