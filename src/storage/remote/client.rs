//! The requests that wlrun sends to a store. Each is spread over the endpoints, timed out, retried and counted.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};

use super::addresses::Endpoint;
use super::attempts::Attempts;
use super::fault::Cause;
use super::fence::Fence;
use super::metrics::{RequestMetrics, SizeClass};
use super::reader::Reader;
use super::store::{Attempt, Entry, Pages, Store};
use crate::lang::spec::{Connection, Scheme};

#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) metrics: Arc<RequestMetrics>,
    pub(super) retries: u32,
    pub(super) is_for_leases: bool,
}

pub(super) struct Shared {
    pub store: Box<dyn Store>,
    scheme: Scheme,
    pub connection: Connection,
    urls: Vec<String>,
    pub endpoints: Vec<Arc<Endpoint>>,
    fence: Fence,
    /// The number of requests that have been throttled, and have not ended yet.
    pub throttled: AtomicU32,
    /// While a request is throttled, this number grows whenever another request succeeds or moves bytes.
    pub progress: AtomicU64,
}

/// A listing of one folder, whose caller asks for each page.
pub struct PagedListing {
    client: Client,
    pages: Box<dyn Pages>,
}

impl PagedListing {
    /// Returns the next page, and whether more pages follow.
    pub async fn next_page(&self) -> io::Result<(Vec<Entry>, bool)> {
        Ok(self.client.call(None, |endpoint_index| self.pages.next(endpoint_index)).await?)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.shared.urls.fmt(out)
    }
}

impl Client {
    /// `root` is the URL of the bucket or of the name node.
    pub(super) fn new(store: Box<dyn Store>, root: &str, scheme: Scheme, connection: &Connection) -> Self {
        let urls = store.endpoints();
        let identity = format!("{root} {}", urls.join(" "));
        let endpoints = urls.iter().map(|url| Endpoint::new(&identity, url, store.host_to_look_up(url))).collect();
        let shared = Shared {
            store,
            scheme,
            connection: connection.clone(),
            urls,
            endpoints,
            fence: Fence::default(),
            throttled: AtomicU32::new(0),
            progress: AtomicU64::new(0),
        };
        Self { shared: Arc::new(shared), metrics: Arc::default(), retries: connection.retries, is_for_leases: false }
    }

    /// Returns a client that shares these connections, but counts its requests in `metrics`.
    pub fn counted_by(&self, metrics: &Arc<RequestMetrics>) -> Self {
        Self { metrics: metrics.clone(), ..self.clone() }
    }

    /// Returns a client for lease objects. Its requests go on when a lease has expired. They are also no sign that a
    /// store which throttles the data still accepts requests.
    pub fn for_leases(&self) -> Self {
        Self { is_for_leases: true, ..self.clone() }
    }

    pub fn with_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    pub fn connection(&self) -> &Connection {
        &self.shared.connection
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
        &self.shared.urls
    }

    pub(super) fn next_endpoint(&self) -> usize {
        self.metrics.turns.next(self.shared.endpoints.len())
    }

    /// Tells the throttled requests that the store still accepts others.
    pub(super) fn note_progress(&self) {
        if !self.is_for_leases && self.shared.throttled.load(Relaxed) > 0 {
            self.shared.progress.fetch_add(1, Relaxed);
        }
    }

    /// Makes a request that changes no data, with retries. The attempts go to the `pinned` endpoint, or else to each
    /// endpoint in turn.
    pub(super) async fn call<T, F: Future<Output = Attempt<T>>>(
        &self,
        pinned: Option<usize>,
        attempt: impl Fn(usize) -> F,
    ) -> Attempt<T> {
        self.repeat(pinned, None, attempt).await
    }

    /// Makes a request that changes data and sends `sent` bytes. Each attempt needs the client's leases to be valid.
    pub(super) async fn change<T, F: Future<Output = Attempt<T>>>(
        &self,
        pinned: Option<usize>,
        sent: usize,
        attempt: impl Fn(usize) -> F,
    ) -> Attempt<T> {
        self.repeat(pinned, Some(sent), attempt).await
    }

    async fn repeat<T, F: Future<Output = Attempt<T>>>(
        &self,
        pinned: Option<usize>,
        sent: Option<usize>,
        attempt: impl Fn(usize) -> F,
    ) -> Attempt<T> {
        let size = sent.map_or(SizeClass::of_download(0), |sent| SizeClass::of_upload(sent as u64));
        let mut attempts = Attempts::new(self, pinned);
        loop {
            if sent.is_some() {
                attempts.await_leases().await?;
            }
            let outcome = attempts.run(sent.unwrap_or(0), attempt(attempts.endpoint_index)).await;
            if let Some(value) = attempts.judge(outcome, size).await? {
                return Ok(value);
            }
        }
    }

    /// Finds the endpoints' addresses, and checks that each endpoint answers at all. An endpoint that is down would
    /// otherwise only show as retries.
    pub(super) async fn check_endpoints(&self) -> io::Result<()> {
        join_all(self.shared.endpoints.iter().map(|endpoint| endpoint.discover())).await;
        let check = |endpoint_index| async move {
            match self
                .call(Some(endpoint_index), |endpoint_index| self.store().len(endpoint_index, ".wlrun-probe"))
                .await
            {
                Err(fault) if fault.is_retryable() || fault.cause == Cause::Tls => Err(fault.into()),
                _ => Ok(()),
            }
        };
        let count = self.shared.endpoints.len();
        if count < 2 {
            return Ok(());
        }
        try_join_all((0..count).map(check)).await.map(drop)
    }

    pub async fn len(&self, key: &str) -> io::Result<u64> {
        Ok(self.call(None, |endpoint_index| self.store().len(endpoint_index, key)).await?)
    }

    pub async fn open(&self, key: &str) -> io::Result<Reader> {
        let object = if self.scheme().is_object_store() {
            self.store().open(key).await?
        } else {
            self.call(None, |_| self.store().open(key)).await?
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
        self.change(None, bytes.len(), |endpoint_index| self.store().put(endpoint_index, key, bytes.clone())).await?;
        self.metrics.upload(start.elapsed());
        Ok(())
    }

    pub async fn delete(&self, key: &str) -> io::Result<()> {
        let attempts = AtomicUsize::new(0);
        let attempt = |endpoint_index| {
            attempts.fetch_add(1, Relaxed);
            self.store().delete(endpoint_index, key)
        };
        match self.change(None, 0, attempt).await {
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
        Ok(self.call(None, |_| self.store().tidy(key)).await?)
    }

    /// Starts to list a folder, without the folders inside it. This sends no request.
    pub fn paged_listing(&self, folder: &str) -> io::Result<PagedListing> {
        Ok(PagedListing { client: self.clone(), pages: self.store().list(folder, false)? })
    }

    /// Lists a folder page by page, until `is_enough` returns true for a page. A missing folder counts as empty. The
    /// entries are sorted by name, which not every store does by itself: S3 Express lists in any order.
    pub async fn list(
        &self,
        folder: &str,
        is_deep: bool,
        is_enough: impl Fn(&[Entry]) -> bool,
    ) -> io::Result<Vec<Entry>> {
        let pages = self.store().list(folder, is_deep)?;
        let mut entries = Vec::new();
        loop {
            let (mut page, has_more) = self.call(None, |endpoint_index| pages.next(endpoint_index)).await?;
            let is_last = !has_more || is_enough(&page);
            entries.append(&mut page);
            if is_last {
                entries.sort_by(|a: &Entry, b| a.name.cmp(&b.name));
                return Ok(entries);
            }
        }
    }
}
