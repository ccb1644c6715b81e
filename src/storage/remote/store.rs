//! The operations of every store. Each call is a single attempt, without retries.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;

use super::fault::Fault;
use crate::base::stamp::{Stamp, nanos_since_1970};

pub type Attempt<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub struct Entry {
    /// The name, relative to the folder that was listed.
    pub name: String,
    /// The length, or `None` for a folder.
    pub len: Option<u64>,
    /// The time of the last change, by the store's clock.
    pub modified: SystemTime,
    pub etag: Option<String>,
}

impl Entry {
    pub fn stamp(&self) -> Stamp {
        let version = BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.etag) as i64;
        Stamp { len: self.len.unwrap_or(0), modified: nanos_since_1970(self.modified), version }
    }

    /// A hash of the objects' names, sizes, times and ETags, whatever their order.
    pub fn digest<'a>(entries: impl IntoIterator<Item = &'a Self>) -> u64 {
        let hash = |entry: &Self| BuildHasherDefault::<DefaultHasher>::new().hash_one((&entry.name, entry.stamp()));
        entries.into_iter().filter(|entry| entry.len.is_some()).map(hash).fold(0, u64::wrapping_add)
    }
}

#[async_trait]
pub trait Store: Send + Sync {
    fn endpoints(&self) -> Vec<String>;

    /// The host name and the port of an endpoint, if the client is to spread its requests over the name's addresses.
    fn host_to_look_up(&self, _endpoint: &str) -> Option<(String, u16)> {
        None
    }

    /// Whether the store's reads gain from a [local runtime](super::local), and are safe on one.
    fn has_local_reads(&self) -> bool {
        false
    }

    /// Fetches the credentials from their source again. Returns whether they have changed after the time `since`.
    async fn renew_credentials(&self, _since: Instant) -> bool {
        false
    }

    /// The number of retries that the store's library has made by itself since the last call.
    fn take_library_retries(&self) -> u64 {
        0
    }

    async fn len(&self, endpoint_index: usize, key: &str) -> Attempt<u64>;

    /// Opens an object for reading. On an object store, this sends no request.
    async fn open(&self, key: &str) -> Attempt<Box<dyn Object>>;

    /// The object appears whole or not at all.
    async fn put(&self, endpoint_index: usize, key: &str, bytes: Bytes) -> Attempt<()>;

    async fn begin(&self, endpoint_index: usize, key: &str) -> Attempt<Box<dyn Parts>>;

    async fn delete(&self, endpoint_index: usize, key: &str) -> Attempt<()>;

    /// Removes a folder if it is empty, and what a killed upload to `key` has left. On an object store, neither has a
    /// key, so this does nothing.
    async fn tidy(&self, _key: &str) -> Attempt<()> {
        Ok(())
    }

    /// Lists a folder. With `is_deep`, the listing is recursive and has only files.
    fn list(&self, folder: &str, is_deep: bool) -> Attempt<Box<dyn Pages>>;
}

#[async_trait]
pub trait Object: Send + Sync {
    fn known_len(&self) -> Option<u64>;

    /// Returns the offset at which the bytes end, and the bytes. They end before `range` does if the object is shorter.
    async fn get(&self, endpoint_index: usize, range: Range<u64>)
    -> Attempt<(u64, BoxStream<'static, Attempt<Bytes>>)>;
}

#[async_trait]
pub trait Parts: Send + Sync {
    /// Returns when the part may be sent.
    async fn turn(&self, _index: u64) {}

    async fn put(&self, index: u64, bytes: Bytes) -> Attempt<()>;

    async fn complete(&self) -> Attempt<()>;

    async fn abort(&self) -> Attempt<()>;
}

#[async_trait]
pub trait Pages: Send + Sync {
    /// Returns the next page, and whether more pages follow.
    async fn next(&self, endpoint_index: usize) -> Attempt<(Vec<Entry>, bool)>;
}
