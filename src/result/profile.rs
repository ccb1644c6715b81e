//! What a recorded job did to its data and its outputs, summed up for a page. Its size does not grow with the events.

use super::{LatencyBucket, SizeBucket};

/// A recorded job. Pairs have the reads first and the writes second, and times are in seconds.
pub struct Profile {
    pub tool: &'static str,
    pub events: u64,
    pub processes: u64,
    pub ranks: u64,
    /// The passes of the main loop over its data.
    pub epochs: u64,
    /// The length of the recording, if it has times.
    pub seconds: Option<f64>,
    /// The bytes that the recorder saw, and the kernel's count of them.
    pub coverage: Option<[u64; 2]>,
    /// A clause for each thing that the recording lacks.
    pub gaps: Vec<String>,
    pub has_failed: bool,
    /// Whether the times include a tracer's own, large cost.
    pub is_slowed: bool,
    pub groups: Vec<FileGroup>,
    /// The bytes that the job moved in other files, such as logs and settings. Code is not counted.
    pub other_bytes: f64,
    pub traffic: [Traffic; 2],
    pub timeline: Option<JobTimeline>,
    /// The main loop, or a clause that says why the recording shows none.
    pub training: Result<Training, &'static str>,
    pub bursts: Vec<WriteBurst>,
}

/// A dataset or an output.
pub struct FileGroup {
    /// The name of its block in the model.
    pub name: String,
    pub folder: String,
    pub files: u64,
    /// The sum of the files' lengths, as far as the recording shows them.
    pub stored_bytes: f64,
    /// `None` means that the files were mapped.
    pub bytes: [Option<f64>; 2],
    pub opens: f64,
}

/// The reads or the writes.
#[derive(Default)]
pub struct Traffic {
    pub bytes: f64,
    pub opens: f64,
    pub requests: f64,
    /// Whether the job used mappings for a part of the bytes that matters. The other figures leave that part out.
    pub is_mapped: bool,
    /// The reads, and their bytes, that repeated what the same thread had just read.
    pub repeated: [f64; 2],
    pub sequential_share: Option<f64>,
    pub median_size: Option<f64>,
    pub sizes: Vec<SizeBucket>,
    pub mean_latency: Option<f64>,
    /// The median and the 99th percentile.
    pub latency: Option<[f64; 2]>,
    pub latencies: Vec<LatencyBucket>,
    /// The time in opens, requests and syncs, summed over all threads.
    pub call_seconds: f64,
}

/// What happened in equal intervals, from the first access to the last.
pub struct JobTimeline {
    pub seconds_each: f64,
    pub bytes: [Vec<f64>; 2],
    pub faults: Vec<f64>,
}

pub struct Training {
    /// The steps of one rank in all epochs.
    pub steps: f64,
    /// A step's mean compute time. Like AU, it leaves out each epoch's first step.
    pub compute: f64,
    /// The waits, or a clause that says why the recording does not show them.
    pub waits: Result<Waits, &'static str>,
}

pub struct Waits {
    pub au: f64,
    /// A step's mean wait, without each epoch's first step.
    pub mean: f64,
    /// One rank's wait for the first batches of its epochs, its wait for all batches, and all its compute time.
    pub first_seconds: f64,
    pub seconds: f64,
    pub compute_seconds: f64,
    /// The CPU time of one rank's readers outside their calls.
    pub loader_cpu_seconds: Option<f64>,
    /// The longest wait of any rank in each run of `steps_each` steps.
    pub longest: Vec<f64>,
    pub steps_each: usize,
    pub stalls: Vec<Stall>,
}

/// A long wait of one step.
pub struct Stall {
    pub rank: u32,
    /// Steps are counted from 1.
    pub step: usize,
    pub is_first_of_epoch: bool,
    pub seconds: f64,
    /// What the rank read, and what the whole job wrote, during the wait.
    pub bytes: [f64; 2],
    /// The call that took the most of the wait.
    pub slowest: Option<Call>,
}

pub struct Call {
    pub verb: &'static str,
    pub path: String,
    /// A page fault has no known duration.
    pub seconds: Option<f64>,
}

/// Writes that belong together, such as one checkpoint's writes.
pub struct WriteBurst {
    pub name: String,
    pub after_step: u64,
    pub bytes: f64,
    /// The time from the first write to the end of the last write or sync.
    pub seconds: Option<f64>,
}
