//! Blocking system calls: on the caller's thread, or on helpers where a worker needs several at once.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use super::file::{Access, not_open};
use super::handle::Handle;
use super::kept_files::{KeptFile, restore};
use super::{Backend, Completion, Request, Tag, Transfer};

pub struct Threads {
    accesses: Vec<Access>,
    files: Vec<Option<OpenFile>>,
    helpers: Option<Helpers>,
}

/// A file moves to the heap only when a helper or another worker needs it, so that a plain open allocates nothing.
enum OpenFile {
    Private(Handle),
    Shared(Arc<Handle>),
}

impl OpenFile {
    fn handle(&self) -> &Handle {
        match self {
            Self::Private(handle) => handle,
            Self::Shared(handle) => handle,
        }
    }

    fn into_shared(self) -> Arc<Handle> {
        match self {
            Self::Private(handle) => Arc::new(handle),
            Self::Shared(handle) => handle,
        }
    }

    /// Closes the file, unless another worker still holds it.
    #[inline(always)]
    fn close(self, is_cut: bool) -> io::Result<u64> {
        match self {
            Self::Private(handle) => handle.close(is_cut),
            Self::Shared(handle) => Arc::into_inner(handle).map_or(Ok(0), |handle| handle.close(is_cut)),
        }
    }
}

type Job = (Tag, Arc<Handle>, Transfer);

/// Each helper has a queue of its own, so that a request wakes one thread and takes no shared lock.
struct Helpers {
    queues: Vec<Sender<Job>>,
    idle: Vec<usize>,
    waiting: std::collections::VecDeque<Job>,
    done: Receiver<(usize, Completion)>,
}

impl Threads {
    pub fn new(accesses: Vec<Access>, workers: usize, helpers: usize) -> io::Result<Self> {
        let helpers = (helpers > 0).then(|| Helpers::start(helpers)).transpose()?;
        Ok(Self { accesses, files: (0..workers).map(|_| None).collect(), helpers })
    }
}

#[inline(always)]
fn transfer(tag: Tag, file: &Handle, mut transfer: Transfer) -> Completion {
    let (offset, is_data) = (transfer.offset, transfer.is_data);
    let moved = file.transfer(offset, transfer.bytes(), is_data);
    Completion { tag, result: moved.map(|moved| moved as u64), buffer: Some(transfer.buffer) }
}

impl Backend for Threads {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        Some(self.files[worker as usize].take()?.into_shared())
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.files[worker as usize] = Some(OpenFile::Shared(restore(file)));
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let Request::Transfer(request) = request else { return Some(self.call(tag, request)) };
        match (&self.files[tag.worker as usize], &mut self.helpers) {
            (None, _) => Some(Completion { tag, result: Err(not_open()), buffer: None }),
            (Some(OpenFile::Shared(file)), Some(helpers)) => {
                helpers.waiting.push_back((tag, file.clone(), request));
                helpers.dispatch();
                None
            }
            (Some(file), _) => Some(transfer(tag, file.handle(), request)),
        }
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

impl Threads {
    /// Serves any request but a transfer, on the caller's thread.
    #[inline(always)]
    fn call(&mut self, tag: Tag, request: Request) -> Completion {
        let slot = &mut self.files[tag.worker as usize];
        let access = || &self.accesses[tag.worker as usize % self.accesses.len()];
        let result = match (request, slot.as_ref().map(OpenFile::handle)) {
            (Request::Open { name, measure, len, .. }, _) => Handle::open(access(), name, len).and_then(|file| {
                let len = if measure { file.len()? } else { 0 };
                *slot = Some(if self.helpers.is_some() {
                    OpenFile::Shared(Arc::new(file))
                } else {
                    OpenFile::Private(file)
                });
                Ok(len)
            }),
            (Request::Stat { name }, _) => access().directory.stat(name),
            (Request::Delete { name, is_folder }, _) => access().directory.delete(name, is_folder),
            (Request::Mkdir { name }, _) => access().directory.mkdir(name).map(|()| 0),
            (Request::Rename { name, new_name }, _) => access().directory.rename(name, new_name).map(|()| 0),
            (Request::List { .. } | Request::Transfer(_), _) => Err(io::ErrorKind::Unsupported.into()),
            (_, None) => Err(not_open()),
            (Request::Sync { is_data_only: true }, Some(file)) => file.sync_data().map(|()| 0),
            (Request::Sync { .. }, Some(file)) => file.sync().map(|()| 0),
            (Request::Close { is_cut }, Some(_)) => slot.take().map_or(Ok(0), |file| file.close(is_cut)),
        };
        Completion { tag, result, buffer: None }
    }
}

impl Helpers {
    fn start(count: usize) -> io::Result<Self> {
        let (report, done) = mpsc::channel();
        let start = |index: usize| {
            let (queue, jobs) = mpsc::channel::<Job>();
            let (report, owner) = (report.clone(), thread::current());
            thread::Builder::new().name("wlrun-helper".into()).spawn(move || {
                for (tag, file, request) in jobs {
                    let completion = transfer(tag, &file, request);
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
