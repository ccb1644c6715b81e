//! The back end for stores. Each request is an async task, so that a few threads keep thousands in flight.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::client::Client;
use super::local::LocalRuntime;
use super::reader::Reader;
use super::runtime::spawn_in;
use super::upload::Upload;
use crate::storage::file::not_open;
use crate::storage::kept_files::{KeptFile, restore};
use crate::storage::{Access, Backend, Buffer, Completion, Request, Tag, Transfer, park, unparker};

pub struct Remote {
    accesses: Vec<Access>,
    files: Vec<Option<File>>,
    /// Dropping the set cancels the tasks, which aborts their uploads.
    tasks: JoinSet<()>,
    /// If this is set, reads run on the event loop's thread.
    local: Option<LocalRuntime>,
    owner: Arc<(Sender<Report>, Waker)>,
    done: Receiver<Report>,
}

/// A completion, and the opened file if the request was an open.
type Report = (Completion, Option<File>);

#[derive(Clone)]
enum File {
    Read(Arc<Reader>),
    Write(Arc<Upload>),
}

/// What a task gives back. A transfer returns its buffer even if it has failed.
struct TaskOutput {
    result: io::Result<u64>,
    buffer: Option<Buffer>,
    file: Option<File>,
}

impl From<io::Result<u64>> for TaskOutput {
    fn from(result: io::Result<u64>) -> Self {
        Self { result, buffer: None, file: None }
    }
}

impl Remote {
    /// `reads_locally` allows reads on the calling thread, if the store gains from that.
    pub fn new(accesses: Vec<Access>, workers: usize, reads_locally: bool) -> io::Result<Self> {
        let has_local_reads =
            |access: &Access| access.directory.object(".").is_some_and(|(client, _)| client.store().has_local_reads());
        let local = (reads_locally && accesses.iter().all(has_local_reads)).then(LocalRuntime::new).transpose()?;
        let (report, done) = mpsc::channel();
        let owner = Arc::new((report, local.as_ref().map_or_else(unparker, LocalRuntime::waker)));
        Ok(Self { accesses, files: vec![None; workers], tasks: JoinSet::new(), local, owner, done })
    }

    /// Wraps `work` in a task that reports its completion to this back end.
    fn task<F: Future<Output = TaskOutput>>(&self, tag: Tag, work: F) -> impl Future<Output = ()> + use<F> {
        let owner = self.owner.clone();
        // A combinator holds the large future once, where an `async` block would hold it twice.
        std::panic::AssertUnwindSafe(work).catch_unwind().map(move |outcome| {
            let TaskOutput { result, buffer, file } =
                outcome.unwrap_or_else(|_| Err(io::Error::other("the store's client has panicked")).into());
            _ = owner.0.send((Completion { tag, result, buffer }, file));
            owner.1.wake_by_ref();
        })
    }

    fn start(&mut self, tag: Tag, work: impl Future<Output = TaskOutput> + Send + 'static) -> Option<Completion> {
        let task = self.task(tag, work);
        spawn_in(&mut self.tasks, task);
        None
    }

    fn start_read(&mut self, tag: Tag, reader: Arc<Reader>, transfer: Transfer, is_kept: bool) -> Option<Completion> {
        // An empty read is a `HEAD`, which goes over the shared connections.
        if self.local.is_none() || transfer.len == 0 {
            return self.start(tag, read(reader, transfer, is_kept));
        }
        let task = Box::pin(self.task(tag, read(reader, transfer, is_kept)));
        self.local.as_mut()?.spawn(task);
        None
    }
}

fn bare(outcome: io::Result<impl Sized>) -> TaskOutput {
    outcome.map(|_| 0).into()
}

async fn open(client: Client, key: String, measure: bool) -> io::Result<TaskOutput> {
    let reader = client.open(&key).await?;
    let len = if measure { reader.len().await? } else { 0 };
    Ok(TaskOutput { result: Ok(len), buffer: None, file: Some(File::Read(Arc::new(reader))) })
}

async fn read(reader: Arc<Reader>, mut transfer: Transfer, is_kept: bool) -> TaskOutput {
    // The bytes have reached memory in the connection's buffer, and need not be copied unless they are decoded.
    let result = if is_kept || !transfer.is_data {
        reader.read_into(transfer.offset, transfer.bytes()).await.map(|moved| moved as u64)
    } else {
        reader.read(transfer.offset, transfer.len as u64, |_, _| {}).await
    };
    TaskOutput { result, buffer: Some(transfer.buffer), file: None }
}

async fn write(upload: Arc<Upload>, Transfer { offset, buffer, at, len, .. }: Transfer) -> TaskOutput {
    struct Lent(Arc<Buffer>);
    impl AsRef<[u8]> for Lent {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let lent = Arc::new(buffer);
    let written = upload.write(offset, Bytes::from_owner(Lent(lent.clone())).slice(at..at + len)).await;
    // The connection may hold on to the buffer a moment longer.
    match Arc::try_unwrap(lent).or_else(|_| Buffer::new(at + len)) {
        Ok(buffer) => TaskOutput { result: written.map(|()| len as u64), buffer: Some(buffer), file: None },
        Err(error) => Err(error).into(),
    }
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
                *slot = None;
                let opened = open(client.clone(), key, measure);
                self.start(tag, opened.map(|opened| opened.unwrap_or_else(|error| Err(error).into())))
            }
            (Request::Stat { name }, _) => {
                let (client, key) = object(name);
                let client = client.clone();
                self.start(tag, async move { bare(client.len(&key).await) })
            }
            (Request::Delete { name, is_folder }, _) => {
                let (client, key) = object(name);
                let client = client.clone();
                self.start(tag, async move {
                    bare(if is_folder { client.tidy(&key).await } else { client.delete(&key).await })
                })
            }
            (Request::Mkdir { .. } | Request::Rename { .. } | Request::List { .. }, _) => {
                at_once(Err(io::ErrorKind::Unsupported.into()))
            }
            // The open has failed.
            (Request::Close { .. }, None) => at_once(Ok(0)),
            (_, None) => at_once(Err(not_open())),
            (Request::Transfer(transfer), Some(File::Read(reader))) => {
                self.start_read(tag, reader, transfer, access.keeps_bytes)
            }
            (Request::Transfer(transfer), Some(File::Write(upload))) => self.start(tag, write(upload, transfer)),
            (Request::Sync { .. }, _) => at_once(Ok(0)),
            (Request::Close { is_cut }, Some(file)) => {
                *slot = None;
                let File::Write(upload) = file else { return at_once(Ok(0)) };
                self.start(tag, async move { upload.finish(is_cut).await.into() })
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

    fn flush(&mut self) -> io::Result<()> {
        if let Some(local) = &mut self.local {
            local.run(Some(Duration::ZERO));
        }
        Ok(())
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        match &mut self.local {
            Some(local) => local.run(timeout),
            None => park(timeout),
        }
        Ok(())
    }

    fn waker(&self) -> Waker {
        self.owner.1.clone()
    }
}
