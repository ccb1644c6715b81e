//! Storage on a virtual clock, for tests: each request takes the time and has the outcome that a
//! function gives it. Opening, syncing and closing take no time.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::kept_files::{KeptFile, OpenFile, restore};
use super::{Backend, Completion, Request, Tag};
use crate::base::clock::Clock;
use crate::base::units::Nanos;

/// One transfer, as storage saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub time: Nanos,
    pub name: String,
    pub offset: u64,
    pub len: u64,
}

/// Gives a transfer's latency, and the bytes that it moves.
pub type Model = Box<dyn FnMut(&Seen) -> (Nanos, io::Result<u64>)>;

#[derive(Default)]
pub struct Log {
    pub transfers: Vec<Seen>,
    pub opened: Vec<String>,
    pub synced: Vec<String>,
    pub most_in_flight: usize,
    pub most_open: usize,
    /// The number of opens, syncs and closes that succeed before one fails.
    pub sound_calls: Option<u64>,
    pub has_failed_a_call: bool,
    pending: Vec<(Nanos, Completion)>,
}

impl Log {
    pub fn next_completion(&self) -> Nanos {
        self.pending.iter().map(|(time, _)| *time).min().unwrap_or(Nanos::MAX)
    }
}

pub struct Scripted {
    clock: Arc<dyn Clock>,
    model: Model,
    log: Rc<RefCell<Log>>,
    files: Vec<Option<String>>,
}

impl Scripted {
    pub fn new(clock: Arc<dyn Clock>, workers: usize, model: Model, log: Rc<RefCell<Log>>) -> Self {
        Self { clock, model, log, files: vec![None; workers] }
    }
}

impl OpenFile for String {}

impl Backend for Scripted {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        Some(Arc::new(self.files[worker as usize].take()?))
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.files[worker as usize] = Some(String::clone(&restore(file)));
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let (mut log, file) = (self.log.borrow_mut(), &mut self.files[tag.worker as usize]);
        if !matches!(request, Request::Transfer(_))
            && let Some(left) = log.sound_calls
        {
            (log.sound_calls, log.has_failed_a_call) = (left.checked_sub(1), left == 0);
            if left == 0 {
                return Some(Completion { tag, result: Err(io::Error::from_raw_os_error(libc::EIO)), buffer: None });
            }
        }
        match request {
            Request::Open { name, .. } => {
                assert!(file.replace(name.into()).is_none(), "a worker has one file open at a time");
                log.opened.push(name.into());
                log.most_open = log.most_open.max(self.files.iter().flatten().count());
            }
            Request::Stat { .. } | Request::Delete { .. } | Request::Mkdir { .. } | Request::Rename { .. } => {}
            Request::List { expected } => return Some(Completion { tag, result: Ok(expected.into()), buffer: None }),
            Request::Sync { .. } => log.synced.push(file.clone().expect("the file is open")),
            Request::Close { .. } => _ = file.take().expect("the file is open"),
            Request::Transfer(transfer) => {
                let name = file.clone().expect("the file is open");
                let seen = Seen { time: self.clock.now(), name, offset: transfer.offset, len: transfer.len as u64 };
                let (latency, result) = (self.model)(&seen);
                log.pending.push((seen.time + latency, Completion { tag, result, buffer: Some(transfer.buffer) }));
                log.most_in_flight = log.most_in_flight.max(log.pending.len());
                log.transfers.push(seen);
                return None;
            }
        }
        Some(Completion { tag, result: Ok(0), buffer: None })
    }

    fn reap(&mut self, done: &mut Vec<Completion>) {
        let (mut log, now) = (self.log.borrow_mut(), self.clock.now());
        done.extend(log.pending.extract_if(.., |(time, _)| *time <= now).map(|(_, completion)| completion));
    }
}
