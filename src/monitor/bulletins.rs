//! The messages in which the other hosts send their samples to the first host.

use serde::{Deserialize, Serialize};

use super::ledger::Ticks;
use super::sample::Sample;
use crate::cluster::{Comm, MAX_BULLETIN_BYTES};

/// A list's length and the variant's number take at most this many bytes.
const HEADER_BYTES: usize = 8;

#[derive(Serialize, Deserialize)]
pub enum Bulletin {
    Samples(Vec<((u64, usize), Sample)>),
    /// The host has sent all its samples.
    End,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("numbers and lists can be encoded")
}

pub fn send(comm: &Comm, bulletin: &Bulletin) {
    comm.send_bulletin(encode(bulletin));
}

/// Sends the samples in as few bulletins as they fit in.
pub fn send_samples(comm: &Comm, ticks: Ticks) {
    let mut batch = Vec::new();
    let mut batch_bytes = HEADER_BYTES;
    for entry in ticks {
        let bytes = encode(&entry).len();
        if batch_bytes + bytes > MAX_BULLETIN_BYTES {
            send(comm, &Bulletin::Samples(std::mem::take(&mut batch)));
            batch_bytes = HEADER_BYTES;
        }
        batch_bytes += bytes;
        batch.push(entry);
    }
    if !batch.is_empty() {
        send(comm, &Bulletin::Samples(batch));
    }
}

/// The bulletins that have arrived on the first host.
pub fn receive(comm: &Comm) -> impl Iterator<Item = Bulletin> {
    comm.take_bulletins().into_iter().filter_map(|bytes| postcard::from_bytes(&bytes).ok())
}
