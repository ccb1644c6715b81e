//! Turns writes at any offsets into one object, with a single request or a multipart upload. An upload that is dropped
//! before it is finished is aborted.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;

use super::client::Client;
use super::fault::{Cause, Fault};
use super::runtime::spawn;
use super::store::{Attempt, Parts};
use crate::base::supervise::TICK;
use crate::base::units;

const ABORT_TIMEOUT: Duration = Duration::from_secs(5);
/// An abort that fails during an outage is repeated in the background, this often and at this interval.
const MAX_ABORT_ROUNDS: u32 = 360;
const ABORT_INTERVAL: Duration = Duration::from_secs(10);

/// `OPEN` counts the multipart uploads that are neither complete nor aborted. `LEFT_BEHIND` counts the failed aborts.
static OPEN: AtomicU64 = AtomicU64::new(0);
static LEFT_BEHIND: AtomicU64 = AtomicU64::new(0);

/// After a failure, waits a little for the uploads to be aborted, and gives how many were not.
pub fn await_aborts() -> u64 {
    let start = Instant::now();
    while OPEN.load(SeqCst) > 0 && start.elapsed() < ABORT_TIMEOUT {
        std::thread::sleep(TICK / 10);
    }
    OPEN.load(SeqCst) + LEFT_BEHIND.swap(0, SeqCst)
}

/// What decides the size of an object's parts.
#[derive(Clone, Copy, Debug, Default)]
pub struct PartSizing {
    pub request: units::Bytes,
    /// The length of a typical object, which is used when an object's length is not known.
    pub usual_len: units::Bytes,
}

pub struct Upload {
    client: Client,
    key: String,
    len: Option<u64>,
    part: u64,
    gathered: Mutex<Gathered>,
    begun: OnceCell<Attempt<Begun>>,
    /// The bytes of the writes that have succeeded.
    accepted: AtomicU64,
    /// Whether a part could not be stored, so that the object can never be whole.
    has_failed: watch::Sender<bool>,
}

#[derive(Default)]
struct Gathered {
    /// The parts that are not whole yet, each with how much of it is there.
    parts: BTreeMap<u64, (Vec<u8>, u64)>,
    total: u64,
}

/// A multipart upload, which stays with one endpoint.
struct Begun {
    client: Client,
    endpoint_index: usize,
    parts: Option<Arc<dyn Parts>>,
    /// Whether the upload is complete, or its abort has been started.
    has_ended: AtomicBool,
}

impl Begun {
    /// Marks the upload as complete.
    fn end(&self) {
        if !self.has_ended.swap(true, SeqCst) {
            OPEN.fetch_sub(1, SeqCst);
        }
    }

    /// Starts to abort the upload, unless it has ended.
    fn abort(&self) -> Option<JoinHandle<()>> {
        let Some(parts) = self.parts.clone() else {
            self.end();
            return None;
        };
        if self.has_ended.swap(true, SeqCst) {
            return None;
        }
        let client = self.client.clone();
        let endpoint_index = self.endpoint_index;
        Some(spawn(async move {
            let mut rounds = 1;
            let aborted = loop {
                match client.call(Some(endpoint_index), |_| parts.abort()).await {
                    Err(fault) if fault.is_retryable() && rounds < MAX_ABORT_ROUNDS => rounds += 1,
                    aborted => break aborted,
                }
                tokio::time::sleep(ABORT_INTERVAL).await;
            };
            LEFT_BEHIND.fetch_add(aborted.is_err_and(|fault| fault.cause != Cause::Missing).into(), SeqCst);
            OPEN.fetch_sub(1, SeqCst);
        }))
    }
}

impl Drop for Begun {
    fn drop(&mut self) {
        self.abort();
    }
}

impl Upload {
    pub fn new(client: &Client, key: String, len: Option<u64>, part_sizing: PartSizing) -> Self {
        let scheme = client.scheme();
        let largest = len.unwrap_or(part_sizing.usual_len.saturating_mul(2).get());
        let part = part_sizing.request.max(scheme.min_part_bytes()).get().max(largest.div_ceil(scheme.max_parts()));
        Self {
            client: client.clone(),
            key,
            len,
            part,
            gathered: Mutex::default(),
            begun: OnceCell::new(),
            accepted: AtomicU64::new(0),
            has_failed: watch::Sender::new(false),
        }
    }

    pub fn part_len(&self) -> u64 {
        self.part
    }

    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the parts that these bytes make whole, each to be [sent](Self::send). No byte may come twice.
    pub fn gather(&self, mut offset: u64, mut bytes: Bytes) -> Vec<(u64, Bytes)> {
        let (mut gathered, mut whole) = (self.gathered(), Vec::new());
        gathered.total += bytes.len() as u64;
        while !bytes.is_empty() {
            let (index, within) = (offset / self.part, (offset % self.part) as usize);
            let len = self.len.map_or(self.part, |len| self.part.min(len.saturating_sub(index * self.part)));
            let piece = bytes.split_to(bytes.len().min(self.part as usize - within));
            offset += piece.len() as u64;
            if piece.len() as u64 == len {
                whole.push((index, piece));
                continue;
            }
            let (held, filled) = gathered.parts.entry(index).or_default();
            held.resize(held.len().max(within + piece.len()), 0);
            held[within..][..piece.len()].copy_from_slice(&piece);
            *filled += piece.len() as u64;
            if *filled == len {
                whole.extend(gathered.parts.remove(&index).map(|(held, _)| (index, held.into())));
            }
        }
        whole
    }

    pub async fn send(&self, index: u64, bytes: Bytes) -> io::Result<()> {
        self.store_part(index, bytes).await.inspect_err(|_| _ = self.has_failed.send_replace(true))
    }

    async fn store_part(&self, index: u64, bytes: Bytes) -> io::Result<()> {
        if self.len == Some(bytes.len() as u64) {
            return self.client.put(&self.key, bytes).await;
        }
        let (endpoint_index, parts) = self.begun().await?;
        let mut has_failed = self.has_failed.subscribe();
        tokio::select! {
            biased;
            () = parts.turn(index) => {}
            // The turn never comes if an earlier part has failed. That part reports the failure.
            _ = has_failed.wait_for(|has_failed| *has_failed) => return Ok(()),
        }
        let start = Instant::now();
        self.client.change(Some(endpoint_index), bytes.len(), |_| parts.put(index, bytes.clone())).await?;
        self.client.metrics.upload(start.elapsed());
        Ok(())
    }

    /// Returns once every part that these bytes complete is stored.
    pub async fn write(&self, offset: u64, bytes: Bytes) -> io::Result<()> {
        let len = bytes.len() as u64;
        for (index, part) in self.gather(offset, bytes) {
            self.send(index, part).await?;
        }
        self.accepted.fetch_add(len, SeqCst);
        Ok(())
    }

    async fn begun(&self) -> Attempt<(usize, &dyn Parts)> {
        // The request runs on a separate task, so that an upload that is dropped meanwhile can still be aborted.
        let begin = || {
            let (client, key) = (self.client.clone(), self.key.clone());
            OPEN.fetch_add(1, SeqCst);
            let mut begun =
                Begun { endpoint_index: client.next_endpoint(), client, parts: None, has_ended: false.into() };
            let task = spawn(async move {
                let Begun { client, endpoint_index, .. } = &begun;
                begun.parts = Some(
                    client
                        .call(Some(*endpoint_index), |endpoint_index| client.store().begin(endpoint_index, &key))
                        .await?
                        .into(),
                );
                Ok(begun)
            });
            async { task.await.unwrap_or_else(|error| Err(Fault::new(Cause::Permanent, error.to_string()))) }
        };
        let begun = self.begun.get_or_init(begin).await.as_ref().map_err(Fault::clone)?;
        Ok((begun.endpoint_index, begun.parts.as_deref().expect("it has begun")))
    }

    /// Completes the object, once all writes have returned. If a deadline stopped the writes (`is_cut`), the object
    /// keeps what was written but never replaces a longer object, as on a file system. Returns the number of bytes that
    /// were never sent.
    ///
    /// If a write has failed, this aborts the upload instead. It then returns the bytes of all writes that succeeded,
    /// since the store keeps none of them.
    pub async fn finish(&self, is_cut: bool) -> io::Result<u64> {
        let has_failed = *self.has_failed.borrow();
        let outcome = if has_failed { Ok(self.accepted.load(SeqCst)) } else { self.complete(is_cut).await };
        if let Some(Ok(begun)) = self.begun.get()
            && let Some(abort) = begun.abort()
        {
            _ = tokio::time::timeout(ABORT_TIMEOUT, abort).await;
        }
        outcome
    }

    async fn complete(&self, is_cut: bool) -> io::Result<u64> {
        let Gathered { parts: rest, total } = std::mem::take(&mut *self.gathered());
        if self.len == Some(total) && (1..=self.part).contains(&total) {
            return Ok(0);
        }
        if !is_cut && (self.len.is_some_and(|len| len != total) || rest.len() > 1) {
            return Err(io::Error::other("its writes leave gaps, which an object cannot have"));
        }
        // Nothing can be made of a file whose start is missing.
        if is_cut
            && (total == 0
                || rest.values().any(|(held, filled)| held.len() as u64 != *filled)
                || self.holds(total).await?)
        {
            return Ok(rest.values().map(|(_, filled)| filled).sum());
        }
        if !self.begun.initialized() && rest.keys().all(|index| *index == 0) {
            return self
                .client
                .put(&self.key, rest.into_values().next().unwrap_or_default().0.into())
                .await
                .map(|()| 0);
        }
        for (index, (held, _)) in rest {
            self.send(index, held.into()).await?;
        }
        let (endpoint_index, parts) = self.begun().await?;
        match self.client.change(Some(endpoint_index), total as usize / 100, |_| parts.complete()).await {
            // An earlier attempt completed the upload, and its response was lost.
            Err(fault) if fault.cause == Cause::Missing && self.client.len(&self.key).await.ok() == Some(total) => {}
            outcome => outcome?,
        }
        self.begun.get().into_iter().flatten().for_each(Begun::end);
        Ok(0)
    }

    async fn holds(&self, min_len: u64) -> io::Result<bool> {
        match self.client.len(&self.key).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            len => Ok(len? >= min_len),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::remote::memory::{MemoryStore, OPEN_UPLOAD};
    use crate::storage::remote::{error_kind, wait_for};

    #[test]
    fn finishing_after_a_failed_write_aborts_and_gives_back_the_other_bytes() {
        let store = MemoryStore::default();
        let sizing = PartSizing { request: units::Bytes(10), usual_len: units::Bytes(30) };
        let upload = Upload::new(&store.client(), "object".into(), Some(30), sizing);
        let write = |offset, len| wait_for(upload.write(offset, vec![0; len].into()));
        write(0, 10).unwrap();
        write(10, 4).unwrap();
        assert_eq!(error_kind(&write(14, 6).unwrap_err()), Some("server_error"));
        assert_eq!(store.keys(), [OPEN_UPLOAD]);
        assert_eq!(wait_for(upload.finish(false)).unwrap(), 14);
        assert!(store.keys().is_empty());
    }
}
