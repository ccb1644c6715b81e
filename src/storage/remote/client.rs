//! Sends requests to a store. The client spreads them over the endpoints, times them out, retries them and counts them.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::TryStreamExt;

use super::fault::{Cause, Fault};
use super::fence::Fence;
use super::metrics::RequestMetrics;
use super::store::{Attempt, Entry, Object, Pages, Store};
use crate::base::human;
use crate::lang::spec::{Connection, Scheme};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// An upload shows no progress until it is answered, so its time limit grows with its size.
const MIN_UPLOAD_BYTES_PER_SECOND: f64 = 1e6;
/// A body that brings fewer bytes than this within the timeout has timed out.
const MIN_PROGRESS: u64 = 4096;
/// How long a read may still take once a phase's `duration` has passed.
const GRACE_AFTER_DEADLINE: Duration = Duration::from_secs(2);

/// The payload of an `io::Error` for a read that was abandoned because its phase's `duration` had passed.
#[derive(Debug)]
pub struct Abandoned;

impl std::fmt::Display for Abandoned {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the store was still answering long after the phase's `duration`")
    }
}

impl std::error::Error for Abandoned {}

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    pub(super) metrics: Arc<RequestMetrics>,
}

struct Shared {
    store: Box<dyn Store>,
    scheme: Scheme,
    endpoints: Vec<String>,
    next: AtomicUsize,
    retries: u32,
    timeout: Duration,
    fence: Fence,
}

/// The attempts of one request.
struct Tries<'a> {
    client: &'a Client,
    endpoint_index: usize,
    is_pinned: bool,
    failed: u32,
}

pub struct Reader {
    client: Client,
    key: String,
    object: Box<dyn Object>,
}

/// A listing of one folder, whose caller asks for each page.
pub struct PagedListing {
    client: Client,
    pages: Box<dyn Pages>,
}

impl PagedListing {
    /// Returns the next page, and whether more pages follow.
    pub async fn next_page(&self) -> io::Result<(Vec<Entry>, bool)> {
        Ok(self.client.call(None, 0, |endpoint_index| self.pages.next(endpoint_index)).await?)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.shared.endpoints.fmt(out)
    }
}

impl Client {
    pub(super) fn new(store: Box<dyn Store>, scheme: Scheme, connection: &Connection) -> Self {
        let (endpoints, &Connection { retries, timeout, .. }) = (store.endpoints(), connection);
        let shared =
            Shared { store, scheme, endpoints, next: AtomicUsize::new(0), retries, timeout, fence: Fence::default() };
        Self { shared: Arc::new(shared), metrics: Arc::default() }
    }

    /// Returns a client that shares these connections, but counts its requests in `metrics`.
    pub fn counted_by(&self, metrics: &Arc<RequestMetrics>) -> Self {
        Self { shared: self.shared.clone(), metrics: metrics.clone() }
    }

    pub fn fence(&self) -> &Fence {
        &self.shared.fence
    }

    pub fn scheme(&self) -> Scheme {
        self.shared.scheme
    }

    pub(super) fn store(&self) -> &dyn Store {
        &*self.shared.store
    }

    pub fn endpoints(&self) -> &[String] {
        &self.shared.endpoints
    }

    pub(super) fn next_endpoint(&self) -> usize {
        self.shared.next.fetch_add(1, Relaxed) % self.shared.endpoints.len()
    }

    fn tries(&self, pinned: Option<usize>) -> Tries<'_> {
        Tries {
            client: self,
            endpoint_index: pinned.unwrap_or_else(|| self.next_endpoint()),
            is_pinned: pinned.is_some(),
            failed: 0,
        }
    }

    async fn in_time<T>(&self, sent: usize, work: impl Future<Output = Attempt<T>>) -> Attempt<T> {
        let limit = self.shared.timeout + Duration::from_secs_f64(sent as f64 / MIN_UPLOAD_BYTES_PER_SECOND);
        let silent = |_| Fault::new(Cause::Transient, format!("no answer for {}", human::seconds(limit.as_secs_f64())));
        tokio::time::timeout(limit, work).await.map_err(silent)?
    }

    /// Makes a request that sends `sent` bytes, with retries. The attempts go to the `pinned` endpoint, or else to each
    /// endpoint in turn.
    pub(super) async fn call<T, F: Future<Output = Attempt<T>>>(
        &self,
        pinned: Option<usize>,
        sent: usize,
        attempt: impl Fn(usize) -> F,
    ) -> Attempt<T> {
        let mut tries = self.tries(pinned);
        loop {
            if sent > 0 {
                self.fence().check().map_err(|error| Fault::new(Cause::Permanent, error.to_string()))?;
            }
            if let Some(value) = tries.judge(self.in_time(sent, attempt(tries.endpoint_index)).await).await? {
                return Ok(value);
            }
        }
    }

    /// Checks that each endpoint answers at all. An endpoint that is down would otherwise only show as retries.
    pub(super) async fn check_endpoints(&self) -> io::Result<()> {
        let check = |endpoint_index| async move {
            match self
                .call(Some(endpoint_index), 0, |endpoint_index| self.store().len(endpoint_index, ".wlrun-probe"))
                .await
            {
                Err(fault) if fault.is_retryable() => Err(fault.into()),
                _ => Ok(()),
            }
        };
        let count = self.shared.endpoints.len();
        if count < 2 {
            return Ok(());
        }
        futures_util::future::try_join_all((0..count).map(check)).await.map(drop)
    }

    pub async fn len(&self, key: &str) -> io::Result<u64> {
        Ok(self.call(None, 0, |endpoint_index| self.store().len(endpoint_index, key)).await?)
    }

    pub async fn open(&self, key: &str) -> io::Result<Reader> {
        let object = if self.scheme().is_object_store() {
            self.store().open(key).await?
        } else {
            self.call(None, 0, |_| self.store().open(key)).await?
        };
        Ok(Reader { client: self.clone(), key: key.into(), object })
    }

    /// Up to `max_bytes` bytes from the start.
    pub async fn get(&self, key: &str, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(key).await?.read(0, max_bytes, |_, chunk| bytes.extend_from_slice(chunk)).await?;
        Ok(bytes)
    }

    pub async fn put(&self, key: &str, bytes: Bytes) -> io::Result<()> {
        let start = Instant::now();
        self.call(None, bytes.len(), |endpoint_index| self.store().put(endpoint_index, key, bytes.clone())).await?;
        self.metrics.upload(start.elapsed());
        Ok(())
    }

    pub async fn delete(&self, key: &str) -> io::Result<()> {
        self.fence().check()?;
        self.release(key).await
    }

    /// Deletes an object even if a lease has lapsed.
    pub async fn release(&self, key: &str) -> io::Result<()> {
        let attempts = AtomicUsize::new(0);
        let attempt = |endpoint_index| {
            attempts.fetch_add(1, Relaxed);
            self.store().delete(endpoint_index, key)
        };
        match self.call(None, 0, attempt).await {
            // An earlier attempt deleted the object, and its response was lost.
            Err(fault) if fault.cause == Cause::Missing && attempts.load(Relaxed) > 1 => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Removes the folder of this name if it is empty, or what a killed upload has left of the file.
    pub async fn tidy(&self, key: &str) -> io::Result<()> {
        if self.scheme().is_object_store() {
            return Ok(());
        }
        Ok(self.call(None, 0, |_| self.store().tidy(key)).await?)
    }

    /// Starts to list a folder, without the folders inside it. This sends no request.
    pub fn paged_listing(&self, folder: &str) -> io::Result<PagedListing> {
        Ok(PagedListing { client: self.clone(), pages: self.store().list(folder, false)? })
    }

    /// Lists a folder page by page, until `is_enough` returns true for a page. A missing folder counts as empty.
    pub async fn list(
        &self,
        folder: &str,
        is_deep: bool,
        is_enough: impl Fn(&[Entry]) -> bool,
    ) -> io::Result<Vec<Entry>> {
        let pages = self.store().list(folder, is_deep)?;
        let mut entries = Vec::new();
        loop {
            let (mut page, has_more) = self.call(None, 0, |endpoint_index| pages.next(endpoint_index)).await?;
            let is_last = !has_more || is_enough(&page);
            entries.append(&mut page);
            if is_last {
                return Ok(entries);
            }
        }
    }
}

impl Tries<'_> {
    /// Counts an attempt. If the request should be retried, this waits for the backoff and returns `None`.
    async fn judge<T>(&mut self, outcome: Attempt<T>) -> Attempt<Option<T>> {
        let (Client { shared, metrics }, fault) = (self.client, outcome.as_ref().err());
        let endpoint = &shared.endpoints[self.endpoint_index];
        metrics.attempt(
            endpoint,
            fault.is_some_and(Fault::is_retryable),
            fault.is_some_and(|fault| fault.cause == Cause::Throttled),
        );
        metrics.retry(shared.store.take_library_retries(), Duration::ZERO);
        let Fault { cause, message } = match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(fault) if fault.is_retryable() && self.failed < shared.retries => {
                self.back_off().await;
                return Ok(None);
            }
            Err(fault) => fault,
        };
        let attempts = if self.failed > 0 { format!(", after {} attempts", self.failed + 1) } else { String::new() };
        Err(Fault::new(cause, format!("{endpoint}: {message}{attempts}")))
    }

    /// Sleeps for an exponential backoff. Jitter picks from half to all of it, so that workers do not retry together.
    async fn back_off(&mut self) {
        let chance = RandomState::new().hash_one(self.failed) as f64 / u64::MAX as f64;
        let pause = (FIRST_BACKOFF * (1 << self.failed.min(16))).min(MAX_BACKOFF).mul_f64(0.5 + chance / 2.0);
        self.failed += 1;
        self.endpoint_index = (self.endpoint_index + usize::from(!self.is_pinned)) % self.client.shared.endpoints.len();
        self.client.metrics.retry(1, pause);
        tokio::time::sleep(pause).await;
    }
}

impl Reader {
    pub async fn len(&self) -> io::Result<u64> {
        match self.object.known_len() {
            Some(len) => Ok(len),
            None => self.client.len(&self.key).await,
        }
    }

    /// Gives `take` each piece with its distance from `offset`. Fewer than `len` bytes come only at the object's end.
    pub async fn read(&self, offset: u64, len: u64, take: impl FnMut(usize, &[u8])) -> io::Result<u64> {
        self.client.fence().check()?;
        let read = self.read_to_end(offset, len, take);
        let Some(deadline) = self.client.metrics.deadline() else { return read.await };
        let limit = deadline.saturating_duration_since(Instant::now()) + GRACE_AFTER_DEADLINE;
        tokio::time::timeout(limit, read).await.unwrap_or_else(|_| Err(io::Error::other(Abandoned)))
    }

    async fn read_to_end(&self, offset: u64, len: u64, mut take: impl FnMut(usize, &[u8])) -> io::Result<u64> {
        if len == 0 {
            // HTTP has no empty range.
            return self.len().await.map(|_| 0);
        }
        let client = &self.client;
        let mut at = offset;
        let mut tries = client.tries(None);
        loop {
            // If a response body breaks off, the next attempt resumes at that offset.
            let attempt = async {
                let (start, from) = (Instant::now(), at);
                let (end, mut body) =
                    client.in_time(0, self.object.get(tries.endpoint_index, at..offset + len)).await?;
                // The time and the offset at which the body last showed real progress.
                let mut mark = (Instant::now(), at);
                while at < end {
                    if at - mark.1 >= MIN_PROGRESS {
                        mark = (Instant::now(), at);
                    } else if mark.0.elapsed() > client.shared.timeout {
                        let time = human::seconds(client.shared.timeout.as_secs_f64());
                        return Err(Fault::new(Cause::Transient, format!("less than 4 KiB came in {time}")));
                    }
                    let short = || Fault::new(Cause::Transient, "the answer ended too soon");
                    let piece = client.in_time(0, body.try_next()).await?.ok_or_else(short)?;
                    if piece.len() as u64 > end - at {
                        return Err(Fault::new(Cause::Permanent, "the answer is longer than its range"));
                    }
                    if at == from {
                        client.metrics.first_byte(start.elapsed());
                    }
                    take((at - offset) as usize, &piece);
                    at += piece.len() as u64;
                }
                // A connection is used again only once its answer has been read out.
                _ = client.in_time(0, body.try_next()).await;
                Ok(())
            };
            let outcome =
                attempt.await.or_else(|fault| if fault.cause == Cause::PastEnd { Ok(()) } else { Err(fault) });
            if tries.judge(outcome).await?.is_some() {
                return Ok(at - offset);
            }
        }
    }

    pub async fn read_into(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len() as u64;
        self.read(offset, len, |at, piece| out[at..][..piece.len()].copy_from_slice(piece))
            .await
            .map(|len| len as usize)
    }
}
