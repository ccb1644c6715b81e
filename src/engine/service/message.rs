//! What the master, the workers and the ranks of a service tell each other. Workers and ranks have global numbers.

use serde::{Deserialize, Serialize};

use crate::base::units::Nanos;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Message {
    ToMaster(Request),
    ToWorker(u64, Order),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    /// A rank has room for one more batch.
    Batch {
        rank: u64,
    },
    Status {
        worker: u64,
        status: Status,
    },
}

/// What has changed on a worker since its previous status.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub wanted_splits: u64,
    pub offered_samples: u64,
    pub sent_pieces: u64,
    /// The time for which threads waited for room in the buffer, summed over the threads.
    pub buffer_wait: Nanos,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order {
    /// The worker gets `count` splits: `first`, `first + stride` and so on.
    Splits {
        first: u64,
        stride: u64,
        count: u64,
    },
    NoMoreSplits,
    Send {
        rank: u64,
        samples: u64,
    },
    /// The ranks have taken their last step, and no order follows.
    End,
}

/// Samples on their way from a worker to a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Piece {
    pub worker: u64,
    pub rank: u64,
    pub samples: u64,
    pub bytes: u64,
}
