//! How much of a job a recording saw.

use serde::{Deserialize, Serialize};

/// What a recording saw of its job, and what it missed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub ending: Ending,
    /// The bytes that the recorder saw read and written, on descriptors of any kind.
    pub bytes_seen: u64,
    /// The kernel's count of the same bytes, if it is known.
    pub bytes_counted: Option<u64>,
    pub blind_spots: Vec<BlindSpot>,
}

/// Why a recording ends where it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The job succeeded, or another tool's trace does not tell.
    #[default]
    JobEnded,
    JobFailed,
    /// A signal ended the job or the recorder.
    Killed,
    /// `--duration` had passed.
    Duration,
    /// The recording reached its largest size.
    Full,
}

/// I/O that the job did, or may have done, and that the recording lacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum BlindSpot {
    /// The program used an io_uring or Linux AIO, other than to change an epoll set.
    AsyncIo { program: String },
    /// The program did not load the recorder: it is statically linked or setuid, or its environment was cleared.
    NotLoaded { program: String },
    /// The job received these bytes over the network, as it would from an object store.
    Network { bytes: u64 },
    /// The page faults on mapped files were not seen. This matters only if the job mapped its data.
    PageFaults { reason: String },
    /// The recorder had no room or no time for these events.
    Dropped { events: u64 },
    /// The job started processes that the trace lacks, such as a loader's workers.
    MissingWorkers { evidence: String },
    /// The tool itself marked its trace as incomplete, or the trace is cut off.
    Truncated { reason: String },
}
