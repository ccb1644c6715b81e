//! HDFS over its own protocol. A file is written under a draft's name and then renamed, as `hdfs dfs -put` does.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use hdfs_native::client::ListStatusIterator;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use tokio::sync::{Mutex, watch};

use super::fault::{Cause, Fault};
use super::profile::unset;
use super::runtime::runtime;
use super::store::{Attempt, Entry, Object, Pages, Parts, Store};
use crate::base::diagnostic::Diagnostic;

const DRAFT_SUFFIX: &str = "._COPYING_";
const PAGE: usize = 1000;

/// Counts the library's failovers to another node, which the library reports only in its log.
static FAILOVERS: Failovers = Failovers(AtomicU64::new(0));

struct Failovers(AtomicU64);

impl log::Log for Failovers {
    fn enabled(&self, about: &log::Metadata) -> bool {
        about.level() == log::Level::Warn && about.target().starts_with("hdfs_native::hdfs")
    }

    fn log(&self, record: &log::Record) {
        // A data node closes idle connections. The library then opens a new one, which is no failure.
        if self.enabled(record.metadata()) && !record.args().to_string().starts_with("Failed to use cached connection")
        {
            self.0.fetch_add(1, Relaxed);
        }
    }

    fn flush(&self) {}
}

pub struct Hdfs {
    url: String,
    client: Arc<Client>,
}

impl Hdfs {
    pub fn connect(name_node: &str) -> Result<Self, Diagnostic> {
        _ = log::set_logger(&FAILOVERS).map(|()| log::set_max_level(log::LevelFilter::Warn));
        let url = format!("hdfs://{name_node}");
        let built = ClientBuilder::new().with_url(&url).with_io_runtime(runtime().handle().clone()).build();
        let help = "give the name node's host and port, or a name service of `HADOOP_CONF_DIR`";
        let client = built.map_err(|error| unset(format!("cannot use {url}: {error}"), help))?;
        Ok(Self { url, client: Arc::new(client) })
    }

    async fn draft(&self, key: &str) -> Attempt<Draft> {
        let draft =
            self.client.create(&format!("/{key}{DRAFT_SUFFIX}"), WriteOptions::default().overwrite(true)).await?;
        Ok(Draft {
            client: self.client.clone(),
            key: key.into(),
            writer: Mutex::new(Some(draft)),
            next: watch::Sender::new(0),
        })
    }
}

impl From<HdfsError> for Fault {
    fn from(error: HdfsError) -> Self {
        let (cause, text) = match &error {
            HdfsError::FileNotFound(_) => (Cause::Missing, "no such file".into()),
            HdfsError::UnsupportedFeature(feature) if feature == "File encryption" => {
                (Cause::Permanent, "wlrun cannot use files in an HDFS encryption zone".into())
            }
            HdfsError::IOError(error) => (Cause::of_socket(error).unwrap_or(Cause::Reset), error.to_string()),
            HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
                let cause = match class.rsplit('.').next().unwrap_or_default() {
                    "FileNotFoundException" | "ParentNotDirectoryException" => Cause::Missing,
                    "AccessControlException" => Cause::Denied,
                    "DSQuotaExceededException" | "NSQuotaExceededException" => Cause::Full,
                    "RetriableException" => Cause::Throttled,
                    _ => Cause::Permanent,
                };
                // The other lines are a Java stack trace.
                (cause, message.lines().next().unwrap_or(class).into())
            }
            _ => (Cause::Permanent, error.to_string()),
        };
        Self::new(cause, text)
    }
}

#[async_trait]
impl Store for Hdfs {
    fn endpoints(&self) -> Vec<String> {
        vec![self.url.clone()]
    }

    fn take_library_retries(&self) -> u64 {
        FAILOVERS.0.swap(0, Relaxed)
    }

    async fn len(&self, _: usize, key: &str) -> Attempt<u64> {
        let status = self.client.get_file_info(&format!("/{key}")).await?;
        if status.isdir { Err(Fault::new(Cause::Missing, "it is a folder")) } else { Ok(status.length as u64) }
    }

    async fn open(&self, key: &str) -> Attempt<Box<dyn Object>> {
        Ok(Box::new(self.client.read(&format!("/{key}")).await?))
    }

    async fn put(&self, _: usize, key: &str, bytes: Bytes) -> Attempt<()> {
        let draft = self.draft(key).await?;
        let written = async { draft.put(0, bytes).await.and(draft.complete().await) }.await;
        if written.is_err() {
            _ = draft.abort().await;
        }
        written
    }

    async fn begin(&self, _: usize, key: &str) -> Attempt<Box<dyn Parts>> {
        Ok(Box::new(self.draft(key).await?))
    }

    async fn delete(&self, _: usize, key: &str) -> Attempt<()> {
        let was_there = self.client.delete(&format!("/{key}"), false).await?;
        was_there.then_some(()).ok_or_else(|| Fault::new(Cause::Missing, "no such file"))
    }

    async fn tidy(&self, key: &str) -> Attempt<()> {
        match self.client.get_file_info(&format!("/{key}")).await {
            // This deletion fails unless the folder is empty, as intended.
            Ok(status) if status.isdir => _ = self.client.delete(&format!("/{key}"), false).await,
            _ => _ = self.client.delete(&format!("/{key}{DRAFT_SUFFIX}"), false).await?,
        }
        Ok(())
    }

    fn list(&self, folder: &str, is_deep: bool) -> Attempt<Box<dyn Pages>> {
        let prefix = if folder.is_empty() { "/".into() } else { format!("/{folder}/") };
        let (client, state) = (self.client.clone(), Mutex::new((None, false)));
        Ok(Box::new(Listing { client, prefix, is_deep, state }))
    }
}

#[async_trait]
impl Object for FileReader {
    fn known_len(&self) -> Option<u64> {
        Some(self.file_length() as u64)
    }

    async fn get(&self, _: usize, range: Range<u64>) -> Attempt<(u64, BoxStream<'static, Attempt<Bytes>>)> {
        let end = range.end.min(self.file_length() as u64);
        if end <= range.start {
            return Err(Fault::new(Cause::PastEnd, "the file ends before this range"));
        }
        Ok((end, self.read_range_stream(range.start as usize, (end - range.start) as usize).err_into().boxed()))
    }
}

struct Draft {
    client: Arc<Client>,
    key: String,
    /// The writer is taken out while a part is written, and is not put back after a failure, so nothing is appended
    /// twice.
    writer: Mutex<Option<FileWriter>>,
    next: watch::Sender<u64>,
}

fn broken() -> Fault {
    Fault::new(Cause::Permanent, "a write to the data nodes has failed or timed out")
}

#[async_trait]
impl Parts for Draft {
    async fn turn(&self, index: u64) {
        _ = self.next.subscribe().wait_for(|next| *next >= index).await;
    }

    async fn put(&self, _: u64, bytes: Bytes) -> Attempt<()> {
        let append = async {
            let mut held = self.writer.lock().await;
            let mut writer = held.take().ok_or_else(broken)?;
            writer.write(bytes).await.map_err(Fault::from)?;
            *held = Some(writer);
            Ok(())
        };
        let outcome =
            append.await.map_err(
                |fault: Fault| if fault.is_retryable() { Fault { cause: Cause::Permanent, ..fault } } else { fault },
            );
        self.next.send_modify(|next| *next += 1);
        outcome
    }

    async fn complete(&self) -> Attempt<()> {
        let mut held = self.writer.lock().await;
        let mut writer = held.take().ok_or_else(broken)?;
        writer.close().await?;
        *held = Some(writer);
        Ok(self.client.rename(&format!("/{}{DRAFT_SUFFIX}", self.key), &format!("/{}", self.key), true).await?)
    }

    async fn abort(&self) -> Attempt<()> {
        Ok(self.client.delete(&format!("/{}{DRAFT_SUFFIX}", self.key), false).await.map(drop)?)
    }
}

struct Listing {
    client: Arc<Client>,
    prefix: String,
    is_deep: bool,
    /// The iterator, and whether a page has been returned. The iterator is taken out while it runs, since it cannot
    /// continue after a failure.
    state: Mutex<(Option<ListStatusIterator>, bool)>,
}

#[async_trait]
impl Pages for Listing {
    async fn next(&self, _: usize) -> Attempt<(Vec<Entry>, bool)> {
        let (mut state, mut entries) = (self.state.lock().await, Vec::new());
        let walk = match (state.0.take(), state.1) {
            (Some(walk), _) => walk,
            (None, false) => self.client.list_status_iter(
                self.prefix.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or("/"),
                self.is_deep,
            ),
            (None, true) => return Err(Fault::new(Cause::Permanent, "the listing broke off")),
        };
        for _ in 0..PAGE {
            let status = match walk.next().await {
                None => return Ok((entries, false)),
                Some(Err(HdfsError::FileNotFound(_))) if entries.is_empty() && !state.1 => return Ok((entries, false)),
                Some(status) => status?,
            };
            let name = status.path.strip_prefix(&self.prefix).filter(|name| !name.is_empty());
            let name = name.filter(|name| !(self.is_deep && status.isdir || name.ends_with(DRAFT_SUFFIX)));
            entries.extend(name.map(|name| Entry {
                name: name.into(),
                len: (!status.isdir).then_some(status.length as u64),
                modified: SystemTime::UNIX_EPOCH + Duration::from_millis(status.modification_time),
                etag: None,
            }));
        }
        *state = (Some(walk), true);
        Ok((entries, true))
    }
}
