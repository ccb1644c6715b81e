//! A back end that moves no data, to measure the engine by itself. Opens and footers are real.

use super::threads::Threads;
use super::{Backend, Completion, ObjectId, Request, Switch, Tag};

pub struct Null(pub Threads);

impl Backend for Null {
    fn switch(&mut self, worker: u32, switch: Switch) -> bool {
        self.0.switch(worker, switch)
    }

    fn first_kept(&self, worker: u32) -> Option<ObjectId> {
        self.0.first_kept(worker)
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
