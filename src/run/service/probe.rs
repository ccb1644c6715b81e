//! Measures the links between a service's workers and its trainers, before anything is timed.
//!
//! In a run, a slow link at either end looks the same: sends take long. So one worker sends to many trainers, which
//! fills that worker's link, and then many workers send to one trainer.

use std::ops::Range;
use std::sync::mpsc;
use std::time::Instant;

use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::{Cancel, TICK};
use crate::base::units::Nanos;
use crate::cluster::{Comm, Port};

const MAX_PEERS: usize = 64;
/// The rounds of a measurement grow from `FIRST_ROUND_BYTES`, until a round lasts `MIN_ROUND_TIME` or reaches
/// `MAX_ROUND_BYTES`.
const FIRST_ROUND_BYTES: u64 = 64 << 10;
const MAX_ROUND_BYTES: u64 = 64 << 20;
const MIN_ROUND_TIME: Nanos = Nanos(50_000_000);

/// Returns the bytes a second that one worker can send, and that one trainer can receive. All hosts call this.
pub fn measure_links(comm: &Comm, workers: Range<usize>, cancel: &Cancel) -> Result<(f64, f64), Diagnostic> {
    let to_trainers: Vec<_> = (0..comm.trainers()).take(MAX_PEERS).map(|trainer| (workers.start, trainer)).collect();
    let from_workers: Vec<_> = workers.take(MAX_PEERS).map(|worker| (worker, 0)).collect();
    Ok((measure(comm, &to_trainers, cancel)?, measure(comm, &from_workers, cancel)?))
}

/// Each of `pairs` is a sender and a receiver, and all pairs transfer at once.
fn measure(comm: &Comm, pairs: &[(usize, usize)], cancel: &Cancel) -> Result<f64, Diagnostic> {
    let mut bytes = FIRST_ROUND_BYTES;
    // The first round makes the connections.
    round(comm, pairs, bytes, cancel)?;
    while bytes < MAX_ROUND_BYTES && round(comm, pairs, bytes, cancel)? < MIN_ROUND_TIME {
        bytes *= 4;
    }
    // Only a round that repeats a size has its buffers ready, and noise can only slow a round down.
    let time = round(comm, pairs, bytes, cancel)?.min(round(comm, pairs, bytes, cancel)?);
    Ok(bytes as f64 / time.seconds())
}

fn round(comm: &Comm, pairs: &[(usize, usize)], bytes: u64, cancel: &Cancel) -> Result<Nanos, Diagnostic> {
    let (wake, woken) = mpsc::channel();
    let port = Port::open(comm, move || _ = wake.send(()));
    let each = bytes / pairs.len() as u64;
    comm.barrier()?;
    let start = Instant::now();
    for &(sender, receiver) in pairs {
        if sender == comm.index() {
            port.send_data(receiver, each, ());
        } else if receiver == comm.index() {
            port.receive_data(sender, each, ());
        }
    }
    while !port.is_idle() {
        _ = woken.recv_timeout(TICK);
        cancel.check()?;
    }
    Ok(Nanos(comm.greatest(Nanos::from(start.elapsed()).get().max(1))?))
}
