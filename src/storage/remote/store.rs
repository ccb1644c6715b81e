//! What every store can do, in single attempts. `io_path` is the number of an endpoint.

use std::ops::Range;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;

use super::fault::Fault;

pub type Attempt<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub struct Entry {
    /// From the folder that was listed.
    pub name: String,
    /// `None` for a folder.
    pub len: Option<u64>,
    /// By the store's clock.
    pub modified: SystemTime,
}

#[async_trait]
pub trait Store: Send + Sync {
    fn endpoints(&self) -> Vec<String>;

    /// Attempts that the store's library repeated by itself since this was last asked.
    fn take_own_retries(&self) -> u64 {
        0
    }

    async fn len(&self, io_path: usize, key: &str) -> Attempt<u64>;

    /// An object store is not asked anything for this.
    async fn open(&self, key: &str) -> Attempt<Box<dyn Object>>;

    /// The object appears whole or not at all.
    async fn put(&self, io_path: usize, key: &str, bytes: Bytes) -> Attempt<()>;

    async fn begin(&self, io_path: usize, key: &str) -> Attempt<Box<dyn Parts>>;

    async fn delete(&self, io_path: usize, key: &str) -> Attempt<()>;

    /// Removes a folder if it is empty, and what a killed upload to `key` has left. An object store has neither by name.
    async fn tidy(&self, _key: &str) -> Attempt<()> {
        Ok(())
    }

    /// With `is_deep`, all files below the folder, and no folders.
    fn list(&self, folder: &str, is_deep: bool) -> Attempt<Box<dyn Pages>>;
}

#[async_trait]
pub trait Object: Send + Sync {
    fn known_len(&self) -> Option<u64>;

    /// Also gives where the bytes end, which is sooner than asked at the object's end.
    async fn get(&self, io_path: usize, range: Range<u64>) -> Attempt<(u64, BoxStream<'static, Attempt<Bytes>>)>;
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
    /// With whether more follow.
    async fn next(&self, io_path: usize) -> Attempt<(Vec<Entry>, bool)>;
}
