//! The back end for stores. Each request is an async task, so that a few threads keep thousands in flight.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Thread};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::client::Reader;
use super::runtime::spawn_in;
use super::upload::Upload;
use crate::storage::file::not_open;
use crate::storage::kept_files::{KeptFile, restore};
use crate::storage::{Access, Backend, Buffer, Completion, Request, Tag, Transfer};

pub struct Remote {
    accesses: Vec<Access>,
    files: Vec<Option<File>>,
    /// Dropping the set cancels the tasks, which aborts their uploads.
    tasks: JoinSet<()>,
    owner: Arc<(Sender<Report>, Thread)>,
    done: Receiver<Report>,
}

/// A completion, and the opened file if the request was an open.
type Report = (Completion, Option<File>);

#[derive(Clone)]
enum File {
    Read(Arc<Reader>),
    Write(Arc<Upload>),
}

/// What a task gives back beside its result.
#[derive(Default)]
struct TaskOutput {
    buffer: Option<Buffer>,
    file: Option<File>,
}

impl Remote {
    pub fn new(accesses: Vec<Access>, workers: usize) -> Self {
        let (report, done) = mpsc::channel();
        let owner = Arc::new((report, thread::current()));
        Self { accesses, files: vec![None; workers], tasks: JoinSet::new(), owner, done }
    }

    fn start(
        &mut self,
        tag: Tag,
        work: impl Future<Output = io::Result<(u64, TaskOutput)>> + Send + 'static,
    ) -> Option<Completion> {
        let owner = self.owner.clone();
        let task = async move {
            let outcome = std::panic::AssertUnwindSafe(work).catch_unwind().await;
            let (result, TaskOutput { buffer, file }) = match outcome {
                Ok(Ok((value, output))) => (Ok(value), output),
                Ok(Err(error)) => (Err(error), TaskOutput::default()),
                Err(_) => (Err(io::Error::other("the store's client has panicked")), TaskOutput::default()),
            };
            _ = owner.0.send((Completion { tag, result, buffer }, file));
            owner.1.unpark();
        };
        spawn_in(&mut self.tasks, task);
        None
    }
}

fn bare(_: impl Sized) -> (u64, TaskOutput) {
    (0, TaskOutput::default())
}

async fn read(reader: Arc<Reader>, mut transfer: Transfer, is_kept: bool) -> io::Result<(u64, TaskOutput)> {
    // The bytes have reached memory in the connection's buffer, and need not be copied unless they are decoded.
    let moved = if is_kept || !transfer.is_data {
        reader.read_into(transfer.offset, transfer.bytes()).await? as u64
    } else {
        reader.read(transfer.offset, transfer.len as u64, |_, _| {}).await?
    };
    Ok((moved, TaskOutput { buffer: Some(transfer.buffer), file: None }))
}

async fn write(
    upload: Arc<Upload>,
    Transfer { offset, buffer, at, len, .. }: Transfer,
) -> io::Result<(u64, TaskOutput)> {
    struct Lent(Arc<Buffer>);
    impl AsRef<[u8]> for Lent {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let lent = Arc::new(buffer);
    upload.write(offset, Bytes::from_owner(Lent(lent.clone())).slice(at..at + len)).await?;
    // The connection may hold on to the buffer a moment longer.
    let buffer = Arc::try_unwrap(lent).or_else(|_| Buffer::new(at + len))?;
    Ok((len as u64, TaskOutput { buffer: Some(buffer), file: None }))
}

impl Backend for Remote {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        match self.files[worker as usize].take_if(|file| matches!(file, File::Read(_)))? {
            File::Read(reader) => Some(reader),
            File::Write(_) => None,
        }
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.files[worker as usize] = Some(File::Read(restore(file)));
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let access = &self.accesses[tag.worker as usize % self.accesses.len()];
        let slot = &mut self.files[tag.worker as usize];
        let at_once = |result| Some(Completion { tag, result, buffer: None });
        let object = |name| access.directory.object(name).expect("this backend is chosen only for stores");
        match (request, slot.clone()) {
            (Request::Open { name, len, .. }, _) if access.writes => {
                let (client, key) = object(name);
                *slot = Some(File::Write(Arc::new(Upload::new(client, key, len, access.part_sizing))));
                at_once(Ok(0))
            }
            (Request::Open { name, measure, .. }, _) => {
                let (client, key) = object(name);
                if let Some(opened) = (!measure && client.scheme().is_object_store())
                    .then(|| client.open(&key))
                    .and_then(FutureExt::now_or_never)
                {
                    return at_once(opened.map(|reader| *slot = Some(File::Read(Arc::new(reader)))).map(|()| 0));
                }
                let client = client.clone();
                self.start(tag, async move {
                    let reader = client.open(&key).await?;
                    let len = if measure { reader.len().await? } else { 0 };
                    Ok((len, TaskOutput { buffer: None, file: Some(File::Read(Arc::new(reader))) }))
                })
            }
            (Request::Stat { name }, _) => {
                let (client, key) = object(name);
                let client = client.clone();
                self.start(tag, async move { client.len(&key).await.map(bare) })
            }
            (Request::Delete { name, is_folder }, _) => {
                let (client, key) = object(name);
                let client = client.clone();
                self.start(tag, async move {
                    if is_folder { client.tidy(&key).await } else { client.delete(&key).await }.map(bare)
                })
            }
            (Request::Mkdir { .. } | Request::Rename { .. } | Request::List { .. }, _) => {
                at_once(Err(io::ErrorKind::Unsupported.into()))
            }
            (_, None) => at_once(Err(not_open())),
            (Request::Transfer(transfer), Some(File::Read(reader))) => {
                self.start(tag, read(reader, transfer, access.keeps_bytes))
            }
            (Request::Transfer(transfer), Some(File::Write(upload))) => self.start(tag, write(upload, transfer)),
            (Request::Sync { .. }, _) => at_once(Ok(0)),
            (Request::Close { is_cut }, Some(file)) => {
                *slot = None;
                let File::Write(upload) = file else { return at_once(Ok(0)) };
                self.start(
                    tag,
                    async move { upload.finish(is_cut).await.map(|unsent| (unsent, TaskOutput::default())) },
                )
            }
        }
    }

    fn reap(&mut self, done: &mut Vec<Completion>) {
        while self.tasks.try_join_next().is_some() {}
        for (completion, file) in self.done.try_iter() {
            if file.is_some() {
                self.files[completion.tag.worker as usize] = file;
            }
            done.push(completion);
        }
    }
}
