//! A bucket of S3, GCS or Azure as a [`Store`], through the common interface of the object_store crate.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AwsCredentialProvider;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{GetOptions, MultipartId, ObjectStore, ObjectStoreExt};

use super::direct::DirectBucket;
use super::odd_keys::{self, IsListing};
use super::transport;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::Connection;
use crate::storage::remote::attempts::CURRENT;
use crate::storage::remote::fault::{Cause, Fault};
use crate::storage::remote::local;
use crate::storage::remote::profile::unset;
use crate::storage::remote::runtime::{wait_for, with_shared_runtime};
use crate::storage::remote::store::{Attempt, Entry, Object, Pages, Parts, Store};

#[async_trait]
pub trait Bucket: ObjectStore + MultipartStore + PaginatedListStore {
    /// Fetches the credentials if needed, and returns a text that differs whenever they do.
    async fn current_secret(&self) -> object_store::Result<String>;

    /// The source of the keys that sign requests to S3.
    fn aws_credentials(&self) -> Option<&AwsCredentialProvider> {
        None
    }
}

/// The bucket as each endpoint serves it.
type Buckets = Vec<Arc<dyn Bucket>>;

#[derive(Clone)]
pub struct Cloud(Arc<Shared>);

struct Shared {
    endpoints: Vec<String>,
    buckets: RwLock<Buckets>,
    /// Builds the buckets anew. That is the only way to make the library forget a token that has not expired yet.
    build: Box<dyn Fn() -> object_store::Result<Buckets> + Send + Sync>,
    renewal: tokio::sync::Mutex<Renewal>,
    /// The bucket at each endpoint for direct reads, and whether those reads are signed.
    direct: OnceLock<(Vec<DirectBucket>, bool)>,
}

struct Renewal {
    secret: String,
    /// When the credentials were last fetched again, and when they last turned out to have changed.
    checked_at: Option<Instant>,
    changed_at: Option<Instant>,
}

impl Cloud {
    /// `build` returns the bucket for each endpoint. The first token is fetched now, so that a failure to get it is not
    /// mistaken for an error from the store.
    pub fn new<B: Bucket>(
        endpoints: Vec<String>,
        connection: &Connection,
        build: impl Fn() -> object_store::Result<Vec<B>> + Send + Sync + 'static,
    ) -> Result<Self, Diagnostic> {
        let build = move || -> object_store::Result<Buckets> {
            Ok(build()?.into_iter().map(|bucket| Arc::new(bucket) as Arc<dyn Bucket>).collect())
        };
        // The library's reason may quote the key.
        let buckets = build().map_err(|_| {
            unset(
                "the credentials are incomplete, unreadable or malformed",
                "check the variables, and any file that they name",
            )
        })?;
        let failed = |reason: &str| {
            Diagnostic::new(Code::PermissionDenied, format!("cannot get a token for the store: {reason}"))
        };
        let mut secret = String::new();
        for bucket in buckets.iter().rev() {
            secret =
                match wait_for(async { Ok(tokio::time::timeout(connection.timeout, bucket.current_secret()).await) }) {
                    Ok(Ok(fetched)) => fetched.map_err(|error| failed(&Fault::from(error).message))?,
                    Ok(Err(_)) => return Err(failed("no answer")),
                    Err(_) => return Err(crate::base::supervise::interrupted()),
                };
        }
        let renewal = Renewal { secret, checked_at: None, changed_at: None }.into();
        Ok(Self(Arc::new(Shared {
            endpoints,
            buckets: buckets.into(),
            build: Box::new(build),
            renewal,
            direct: OnceLock::new(),
        })))
    }

    /// Lets reads on a local runtime bypass the library.
    pub fn allow_direct_reads(&self, buckets: Vec<DirectBucket>, are_signed: bool) {
        _ = self.0.direct.set((buckets, are_signed));
    }

    fn at(&self, endpoint_index: usize) -> Arc<dyn Bucket> {
        self.0.buckets.read().unwrap_or_else(PoisonError::into_inner)[endpoint_index].clone()
    }
}

/// Unlike `Path::from`, this leaves the key as it is.
fn path(key: &str) -> Attempt<Path> {
    Path::parse(key).map_err(|error| Fault::new(Cause::Permanent, error.to_string()))
}

#[async_trait]
impl Store for Cloud {
    fn endpoints(&self) -> Vec<String> {
        self.0.endpoints.clone()
    }

    fn host_to_look_up(&self, endpoint: &str) -> Option<(String, u16)> {
        transport::host_to_look_up(endpoint)
    }

    fn has_local_reads(&self) -> bool {
        self.0.direct.get().is_some()
    }

    async fn renew_credentials(&self, since: Instant) -> bool {
        let mut renewal = self.0.renewal.lock().await;
        // All requests that were in flight when the credentials expired share one fetch.
        if renewal.checked_at < Some(since) {
            // If the source fails, the old credentials stay in use.
            if let Ok(buckets) = (self.0.build)()
                && let Ok(secret) = buckets[0].current_secret().await
            {
                *self.0.buckets.write().unwrap_or_else(PoisonError::into_inner) = buckets;
                if secret != renewal.secret {
                    renewal.secret = secret;
                    renewal.changed_at = Some(Instant::now());
                }
            }
            renewal.checked_at = Some(Instant::now());
        }
        renewal.changed_at >= Some(since)
    }

    async fn len(&self, endpoint_index: usize, key: &str) -> Attempt<u64> {
        Ok(self.at(endpoint_index).head(&path(key)?).await?.size)
    }

    async fn open(&self, key: &str) -> Attempt<Box<dyn Object>> {
        Ok(Box::new((self.clone(), path(key)?)))
    }

    async fn put(&self, endpoint_index: usize, key: &str, bytes: Bytes) -> Attempt<()> {
        Ok(self.at(endpoint_index).put(&path(key)?, bytes.into()).await.map(drop)?)
    }

    async fn begin(&self, endpoint_index: usize, key: &str) -> Attempt<Box<dyn Parts>> {
        let path = path(key)?;
        let id = self.at(endpoint_index).create_multipart(&path).await?;
        Ok(Box::new(Multipart { cloud: self.clone(), endpoint_index, path, id, stored: Mutex::default() }))
    }

    async fn delete(&self, endpoint_index: usize, key: &str) -> Attempt<()> {
        Ok(self.at(endpoint_index).delete(&path(key)?).await?)
    }

    fn list(&self, folder: &str, is_deep: bool) -> Attempt<Box<dyn Pages>> {
        let prefix = if folder.is_empty() { String::new() } else { odd_keys::unescape(folder) + "/" };
        Ok(Box::new(Listing { cloud: self.clone(), prefix, is_deep, token: Mutex::default() }))
    }
}

#[async_trait]
impl Object for (Cloud, Path) {
    fn known_len(&self) -> Option<u64> {
        None
    }

    async fn get(
        &self,
        endpoint_index: usize,
        range: Range<u64>,
    ) -> Attempt<(u64, BoxStream<'static, Attempt<Bytes>>)> {
        let (cloud, path) = self;
        let bucket = cloud.at(endpoint_index);
        if local::is_current()
            && let Some((direct, is_signed)) = cloud.0.direct.get()
            && let Ok(server) = CURRENT.try_with(|attempt| attempt.server.clone())
            && let Some(address) = direct[endpoint_index].address_of(&server)
            && !path.as_ref().contains(odd_keys::ESCAPE)
        {
            let credentials = match bucket.aws_credentials().filter(|_| *is_signed) {
                Some(source) => Some(with_shared_runtime(source.get_credential()).await?),
                None => None,
            };
            let (end, body) = direct[endpoint_index].get((server, address), credentials, path.as_ref(), range).await?;
            return Ok((end, body.boxed()));
        }
        let answer = with_shared_runtime(bucket.get_opts(path, GetOptions::new().with_range(Some(range)))).await?;
        Ok((answer.range.end, answer.into_stream().err_into().boxed()))
    }
}

struct Multipart {
    cloud: Cloud,
    endpoint_index: usize,
    path: Path,
    id: MultipartId,
    stored: Mutex<BTreeMap<u64, PartId>>,
}

#[async_trait]
impl Parts for Multipart {
    async fn put(&self, index: u64, bytes: Bytes) -> Attempt<()> {
        let part =
            self.cloud.at(self.endpoint_index).put_part(&self.path, &self.id, index as usize, bytes.into()).await?;
        self.stored.lock().unwrap_or_else(PoisonError::into_inner).insert(index, part);
        Ok(())
    }

    async fn complete(&self) -> Attempt<()> {
        let parts = self.stored.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect();
        Ok(self.cloud.at(self.endpoint_index).complete_multipart(&self.path, &self.id, parts).await.map(drop)?)
    }

    async fn abort(&self) -> Attempt<()> {
        Ok(self.cloud.at(self.endpoint_index).abort_multipart(&self.path, &self.id).await?)
    }
}

struct Listing {
    cloud: Cloud,
    prefix: String,
    is_deep: bool,
    token: Mutex<Option<String>>,
}

#[async_trait]
impl Pages for Listing {
    async fn next(&self, endpoint_index: usize) -> Attempt<(Vec<Entry>, bool)> {
        let token = || self.token.lock().unwrap_or_else(PoisonError::into_inner);
        let (delimiter, page_token) = ((!self.is_deep).then(|| "/".into()), token().clone());
        let mut options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
        options.extensions.insert(IsListing);
        let escaped_prefix = odd_keys::escape(&self.prefix);
        let prefix = Some(self.prefix.as_str()).filter(|prefix| !prefix.is_empty());
        let page = self.cloud.at(endpoint_index).list_paginated(prefix, options).await?;
        let folders = page.result.common_prefixes.into_iter().map(|path| (path, None, SystemTime::UNIX_EPOCH, None));
        let files = page
            .result
            .objects
            .into_iter()
            .map(|object| (object.location, Some(object.size), object.last_modified.into(), object.e_tag));
        // The empty object by which some tools mark the folder itself has lost its `/`, and so drops out.
        let entry = |(path, len, modified, etag): (Path, _, _, _)| {
            Some(Entry { name: path.as_ref().strip_prefix(&*escaped_prefix)?.into(), len, modified, etag })
        };
        let next = page.page_token.filter(|next| !next.is_empty());
        if next.is_some() && next == *token() {
            return Err(Fault::new(Cause::Permanent, "the listing gives the same page again"));
        }
        *token() = next;
        Ok((files.chain(folders).filter_map(entry).collect(), token().is_some()))
    }
}
