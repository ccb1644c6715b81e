//! A back end that moves no data, to measure the engine by itself. Opens and footers are real.

use super::threads::Threads;
use super::{Backend, Completion, KeptFile, Request, Tag};

pub struct Null(pub Threads);

impl Backend for Null {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        self.0.put_aside(worker)
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.0.take_up(worker, file);
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        match request {
            Request::Transfer(transfer) if transfer.is_data => {
                Some(Completion { tag, result: Ok(transfer.len as u64), buffer: Some(transfer.buffer) })
            }
            other => self.0.submit(tag, other),
        }
    }
}
