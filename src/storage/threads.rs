//! Blocking system calls: on the caller's thread, or on helpers where a worker needs several at once.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rustix::io::{pread, pwrite};

use super::file::{Access, close, len_if, not_open};
use super::{Backend, Completion, Request, Tag, Transfer};

pub struct Threads {
    access: Access,
    files: Vec<Option<Arc<File>>>,
    helpers: Option<Helpers>,
}

type Job = (Tag, Arc<File>, Transfer);

/// Each helper has a queue of its own, so that a request wakes one thread and takes no shared lock.
struct Helpers {
    queues: Vec<Sender<Job>>,
    idle: Vec<usize>,
    waiting: std::collections::VecDeque<Job>,
    done: Receiver<(usize, Completion)>,
}

impl Threads {
    pub fn new(access: Access, workers: usize, helpers: usize) -> io::Result<Self> {
        let helpers = (helpers > 0).then(|| Helpers::start(helpers, access.writes)).transpose()?;
        Ok(Self { access, files: vec![None; workers], helpers })
    }
}

fn transfer(tag: Tag, file: &File, mut transfer: Transfer, writes: bool) -> Completion {
    let offset = transfer.offset;
    // These skip libc, whose bookkeeping for thread cancellation shows in small cached reads.
    let moved = if writes { pwrite(file, transfer.bytes(), offset) } else { pread(file, transfer.bytes(), offset) };
    Completion { tag, result: moved.map(|moved| moved as u64).map_err(io::Error::from), buffer: Some(transfer.buffer) }
}

impl Backend for Threads {
    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let slot = &mut self.files[tag.worker as usize];
        let result = match (request, &*slot) {
            (Request::Open { name, measure }, _) => {
                self.access.open(name).and_then(|file| len_if(measure, slot.insert(Arc::new(file))))
            }
            (Request::Stat { name }, _) => self.access.stat(name),
            (Request::Delete { name, is_folder }, _) => self.access.delete(name, is_folder),
            (_, None) => Err(not_open()),
            (Request::Transfer(request), Some(file)) => {
                let Some(helpers) = &mut self.helpers else {
                    return Some(transfer(tag, file, request, self.access.writes));
                };
                helpers.waiting.push_back((tag, file.clone(), request));
                helpers.dispatch();
                return None;
            }
            (Request::Sync, Some(file)) => file.sync_all().map(|()| 0),
            (Request::Close, Some(_)) => slot.take().and_then(Arc::into_inner).map_or(Ok(0), close),
        };
        Some(Completion { tag, result, buffer: None })
    }

    fn reap(&mut self, done: &mut Vec<Completion>) {
        let Some(helpers) = &mut self.helpers else { return };
        for (helper, completion) in helpers.done.try_iter() {
            helpers.idle.push(helper);
            done.push(completion);
        }
        helpers.dispatch();
    }
}

impl Helpers {
    fn start(count: usize, writes: bool) -> io::Result<Self> {
        let (report, done) = mpsc::channel();
        let start = |index: usize| {
            let (queue, jobs) = mpsc::channel::<Job>();
            let (report, owner) = (report.clone(), thread::current());
            thread::Builder::new().name("wlrun-helper".into()).spawn(move || {
                for (tag, file, request) in jobs {
                    let completion = transfer(tag, &file, request, writes);
                    // The owner may close the file as soon as it hears of the completion.
                    drop(file);
                    _ = report.send((index, completion));
                    owner.unpark();
                }
            })?;
            Ok(queue)
        };
        let queues = (0..count).map(start).collect::<io::Result<_>>()?;
        Ok(Self { queues, idle: (0..count).collect(), waiting: Default::default(), done })
    }

    fn dispatch(&mut self) {
        let ready = self.waiting.len().min(self.idle.len());
        for (job, helper) in self.waiting.drain(..ready).zip(self.idle.drain(self.idle.len() - ready..)) {
            _ = self.queues[helper].send(job);
        }
    }
}
