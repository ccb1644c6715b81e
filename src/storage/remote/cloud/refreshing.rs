//! Keeps credentials that expire, and fetches new ones before they do.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use object_store::CredentialProvider;

use crate::storage::remote::fault::{Cause, Fault};
use crate::storage::remote::runtime::spawn;
use crate::storage::remote::store::Attempt;

/// New credentials are fetched in the background this long before the old ones expire, or after half their life.
const REFRESH_MARGIN: Duration = Duration::from_secs(300);
/// Credentials are no longer used this long before they expire, or in the last tenth of their life.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);
/// Credentials are used for at least this long, even if this machine's clock says that they have expired.
const MIN_LIFE: Duration = Duration::from_secs(1);
/// How often a file of credentials is read again, and how soon a failed fetch in the background is repeated.
const RECHECK_INTERVAL: Duration = Duration::from_secs(10);
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(60);

pub enum Validity {
    Forever,
    Until(SystemTime),
    /// The source may be rewritten at any time.
    Unknown,
}

impl Validity {
    /// Parses an RFC 3339 time.
    pub fn until(text: &str) -> Attempt<Self> {
        let time: jiff::Timestamp =
            text.parse().map_err(|_| malformed("the time of expiry is not in RFC 3339 form"))?;
        Ok(Self::Until(time.into()))
    }
}

/// The fault of a source of credentials. Its answer is never quoted.
pub fn malformed(reason: impl Into<String>) -> Fault {
    Fault::new(Cause::Permanent, reason)
}

/// Checks that a token is printable ASCII, since the libraries panic on any other header.
pub fn token(what: &str, value: Option<&str>) -> Attempt<String> {
    match value.map(str::trim) {
        Some(value) if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(value.into()),
        _ => Err(malformed(format!("`{what}` is missing, or has characters that no key has"))),
    }
}

type Fetch<T> = dyn Fn() -> BoxFuture<'static, Attempt<(T, Validity)>> + Send + Sync;

pub struct Refreshing<T>(Arc<Inner<T>>);

struct Inner<T> {
    fetch: Box<Fetch<T>>,
    /// This is held during a fetch, so that many requests share one.
    fetching: tokio::sync::Mutex<()>,
    kept: Mutex<Option<Kept<T>>>,
}

struct Kept<T> {
    value: Arc<T>,
    refresh_at: Option<SystemTime>,
    usable_until: Option<SystemTime>,
}

impl<T> std::fmt::Debug for Refreshing<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Refreshing")
    }
}

impl<T> Inner<T> {
    fn kept(&self) -> MutexGuard<'_, Option<Kept<T>>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn fetch_and_keep(&self) -> Attempt<Arc<T>> {
        let (value, validity) = (self.fetch)().await?;
        let now = SystemTime::now();
        let (refresh_at, usable_until) = match validity {
            Validity::Forever => (None, None),
            Validity::Unknown => (Some(now + RECHECK_INTERVAL), None),
            Validity::Until(end) => {
                let life = end.duration_since(now).unwrap_or_default().max(MIN_LIFE);
                (Some(now + life - REFRESH_MARGIN.min(life / 2)), Some(now + life - EXPIRY_MARGIN.min(life / 10)))
            }
        };
        let value = Arc::new(value);
        *self.kept() = Some(Kept { value: value.clone(), refresh_at, usable_until });
        Ok(value)
    }
}

impl<T: Send + Sync + 'static> Refreshing<T> {
    pub fn new<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Attempt<(T, Validity)>> + Send + 'static,
    {
        let fetch: Box<Fetch<T>> = Box::new(move || fetch().boxed());
        Self(Arc::new(Inner { fetch, fetching: tokio::sync::Mutex::default(), kept: Mutex::default() }))
    }

    /// Returns the kept credentials if they are usable. If they expire soon, this starts a fetch that no request waits for.
    fn usable(&self) -> Option<Arc<T>> {
        let now = SystemTime::now();
        let mut kept = self.0.kept();
        let kept = kept.as_mut().filter(|kept| kept.usable_until.is_none_or(|end| now < end))?;
        if kept.refresh_at.is_some_and(|time| time <= now) {
            kept.refresh_at = Some(now + RECHECK_INTERVAL);
            let inner = self.0.clone();
            spawn(async move {
                if let Ok(_fetching) = inner.fetching.try_lock() {
                    // After a failure, the old credentials stay in use until they expire.
                    _ = tokio::time::timeout(BACKGROUND_TIMEOUT, inner.fetch_and_keep()).await;
                }
            });
        }
        Some(kept.value.clone())
    }

    pub async fn get(&self) -> Attempt<Arc<T>> {
        if let Some(value) = self.usable() {
            return Ok(value);
        }
        let _fetching = self.0.fetching.lock().await;
        match self.usable() {
            Some(value) => Ok(value),
            None => self.0.fetch_and_keep().await,
        }
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> CredentialProvider for Refreshing<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        Ok(self.get().await?)
    }
}
