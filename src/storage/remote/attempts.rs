//! The attempts of one request: where each goes, when it times out, and what follows a failure.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::addresses::{Route, Server};
use super::backoff::{Backoff, OtherRequests};
use super::client::Client;
use super::fault::{Cause, Fault};
use super::metrics::{AttemptRecord, SizeClass};
use super::progress::UploadProgress;
use super::runtime::with_shared_runtime;
use super::store::Attempt;
use crate::base::human;

/// A store may need time to take in an upload after its last byte, so the time limit grows with the upload's size.
const MIN_STORED_BYTES_PER_SECOND: f64 = 1e6;
/// How often an upload's progress is looked at within its time limit.
const CHECKS_PER_LIMIT: u32 = 4;
/// The pause before expired credentials are fetched again, if the last fetch gave the same ones.
const CREDENTIALS_PAUSE: Duration = Duration::from_secs(1);

/// What the HTTP transport must know of the attempt that it serves. object_store has no way to pass this on.
#[derive(Clone)]
pub struct CurrentAttempt {
    pub server: Arc<Server>,
    pub upload: Option<Arc<UploadProgress>>,
}

tokio::task_local! {
    pub static CURRENT: CurrentAttempt;
}

pub struct Attempts<'a> {
    client: &'a Client,
    pub endpoint_index: usize,
    is_pinned: bool,
    route: Route,
    start: Instant,
    backoff: Backoff,
    /// Whether this request is one of those that the client counts as throttled.
    is_throttled: bool,
    has_renewed_credentials: bool,
}

impl Drop for Attempts<'_> {
    fn drop(&mut self) {
        if self.is_throttled {
            self.client.shared.throttled.fetch_sub(1, Relaxed);
        }
    }
}

pub fn silence(limit: Duration) -> Fault {
    Fault::new(Cause::Timeout, format!("no answer for {}", human::seconds(limit.as_secs_f64())))
}

impl<'a> Attempts<'a> {
    /// The attempts go to the `pinned` endpoint, or else to each endpoint in turn.
    pub fn new(client: &'a Client, pinned: Option<usize>) -> Self {
        let endpoint_index = pinned.unwrap_or_else(|| client.next_endpoint());
        Self {
            client,
            endpoint_index,
            is_pinned: pinned.is_some(),
            route: client.shared.endpoints[endpoint_index].route(None),
            start: Instant::now(),
            backoff: Backoff::new(client.retries),
            is_throttled: false,
            has_renewed_credentials: false,
        }
    }

    /// Waits until the client's leases are valid. Each wait that fails uses up a retry, but is not counted as a request.
    pub async fn await_leases(&mut self) -> Attempt<()> {
        let client = self.client;
        if client.is_for_leases {
            return Ok(());
        }
        let wait = || client.fence().wait(client.connection().timeout);
        while let Err(fault) = wait().await {
            let Ok(pause) = self.backoff.after(&fault, OtherRequests::default(), Instant::now()) else {
                return Err(fault);
            };
            // The pause ends as soon as the leases are back, so that it does not lengthen the outage in the result.
            let until_settled = async { while wait().await.is_err_and(|fault| fault.is_retryable()) {} };
            _ = tokio::time::timeout(pause, until_settled).await;
        }
        Ok(())
    }

    /// Runs one attempt that sends `sent` bytes, until the answer starts.
    pub async fn run<T>(&mut self, sent: usize, work: impl Future<Output = Attempt<T>>) -> Attempt<T> {
        self.start = Instant::now();
        let limit =
            self.client.connection().timeout + Duration::from_secs_f64(sent as f64 / MIN_STORED_BYTES_PER_SECOND);
        let upload = (sent > 0).then(Arc::<UploadProgress>::default);
        let work = CURRENT.scope(CurrentAttempt { server: self.route.server.clone(), upload: upload.clone() }, work);
        let Some(upload) = upload else {
            return tokio::time::timeout(limit, work).await.map_err(|_| silence(limit))?;
        };
        let mut work = std::pin::pin!(work);
        let mut position = (0, 0);
        let mut idle_checks = 0;
        while idle_checks < CHECKS_PER_LIMIT {
            if let Ok(outcome) = tokio::time::timeout(limit / CHECKS_PER_LIMIT, &mut work).await {
                return outcome;
            }
            let before = std::mem::replace(&mut position, upload.position());
            if position == before {
                idle_checks += 1;
            } else {
                idle_checks = 0;
                self.client.note_progress();
            }
        }
        Err(silence(limit))
    }

    /// The time since the latest attempt started.
    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn reset_retries(&mut self) {
        self.backoff.reset();
    }

    /// Counts an attempt. If the request should be retried, this waits for the backoff and returns `None`.
    pub async fn judge<T>(&mut self, outcome: Attempt<T>, size: SizeClass) -> Attempt<Option<T>> {
        let time = self.elapsed();
        let mut fault = match outcome {
            Ok(value) => {
                self.count(time, size, None);
                self.client.note_progress();
                return Ok(Some(value));
            }
            Err(fault) => fault,
        };
        // The rare steps are boxed, so that they do not make every request's future larger.
        let min_pause = Box::pin(self.renew_credentials(&mut fault)).await;
        self.count(time, size, Some(&fault));
        let shared = &self.client.shared;
        shared.endpoints[self.endpoint_index].note_failure(&self.route.server, fault.cause);
        if fault.cause == Cause::Throttled && !std::mem::replace(&mut self.is_throttled, true) {
            shared.throttled.fetch_add(1, Relaxed);
        }
        // A lease must be renewed in time, so its requests do not wait longer when many others wait.
        let throttled = if self.client.is_for_leases { 0 } else { shared.throttled.load(Relaxed) };
        let others = OtherRequests { progress: shared.progress.load(Relaxed), throttled };
        let pause = match self.backoff.after(&fault, others, Instant::now()) {
            Ok(pause) => pause.max(min_pause),
            Err(reason) => {
                return Err(Fault::new(fault.cause, format!("{}: {}{reason}", self.route.server, fault.message)));
            }
        };
        self.client.metrics.retry(1, pause);
        tokio::time::sleep(pause).await;
        self.endpoint_index = (self.endpoint_index + usize::from(!self.is_pinned)) % shared.endpoints.len();
        self.route = shared.endpoints[self.endpoint_index].route(Some(&self.route.server));
        Ok(None)
    }

    fn count(&self, time: Duration, size: SizeClass, fault: Option<&Fault>) {
        let Client { metrics, shared, .. } = self.client;
        let verify_tls = shared.connection.verify_tls;
        metrics.attempt(AttemptRecord { route: &self.route, time, size, fault, verify_tls });
        metrics.retry(shared.store.take_library_retries(), Duration::ZERO);
    }

    /// Fetches the credentials again if the fault may come from outdated ones. A plain refusal is retried once, and only
    /// if the credentials have changed. Returns the least pause before the retry.
    async fn renew_credentials(&mut self, fault: &mut Fault) -> Duration {
        let is_expired = fault.cause == Cause::ExpiredCredentials;
        // A reader without the permission to write is refused its lease in every run.
        let is_worth_a_try = fault.suspects_credentials && !self.has_renewed_credentials && !self.client.is_for_leases;
        if !is_expired && !is_worth_a_try {
            return Duration::ZERO;
        }
        let is_first = !std::mem::replace(&mut self.has_renewed_credentials, true);
        let renewal = with_shared_runtime(self.client.store().renew_credentials(self.start));
        let have_changed = tokio::time::timeout(self.client.connection().timeout, renewal).await.unwrap_or(false);
        if have_changed && self.client.retries > 0 {
            fault.cause = Cause::ExpiredCredentials;
        }
        if have_changed || is_first { Duration::ZERO } else { CREDENTIALS_PAUSE }
    }
}
