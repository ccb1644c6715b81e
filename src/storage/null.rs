//! A back end that moves no data, to measure the engine by itself. Opens and footers are real.

use super::threads::Threads;
use super::{Backend, Completion, Request, Tag};

pub struct Null(pub Threads);

impl Backend for Null {
    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        match request {
            Request::Transfer(transfer) if transfer.is_data => {
                Some(Completion { tag, result: Ok(transfer.len as u64), buffer: Some(transfer.buffer) })
            }
            other => self.0.submit(tag, other),
        }
    }
}
