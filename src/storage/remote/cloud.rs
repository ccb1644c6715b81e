//! S3, GCS and Azure, through the common interface of the object_store crate.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{GetOptions, MultipartId, ObjectStore, ObjectStoreExt};

use super::fault::{Cause, Fault};
use super::store::{Attempt, Entry, Object, Pages, Parts, Store};

pub trait Bucket: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Bucket for T {}

/// One bucket, as each endpoint serves it.
#[derive(Clone)]
pub struct Cloud(Arc<[(String, Box<dyn Bucket>)]>);

impl Cloud {
    pub fn new<B: Bucket, E>(endpoints: Vec<String>, mut build: impl FnMut(&str) -> Result<B, E>) -> Result<Self, E> {
        let bucket = |endpoint: String| build(&endpoint).map(|bucket| (endpoint, Box::new(bucket) as Box<dyn Bucket>));
        endpoints.into_iter().map(bucket).collect::<Result<_, _>>().map(Self)
    }

    fn at(&self, endpoint_index: usize) -> &dyn Bucket {
        &*self.0[endpoint_index].1
    }
}

/// Unlike `Path::from`, this leaves the key as it is.
fn path(key: &str) -> Attempt<Path> {
    Path::parse(key).map_err(|error| Fault::new(Cause::Permanent, error.to_string()))
}

#[async_trait]
impl Store for Cloud {
    fn endpoints(&self) -> Vec<String> {
        self.0.iter().map(|(endpoint, _)| endpoint.clone()).collect()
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
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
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
        let answer = self.0.at(endpoint_index).get_opts(&self.1, GetOptions::new().with_range(Some(range))).await?;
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
        let options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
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
            Some(Entry { name: path.as_ref().strip_prefix(&self.prefix)?.into(), len, modified, etag })
        };
        let next = page.page_token.filter(|next| !next.is_empty());
        if next.is_some() && next == *token() {
            return Err(Fault::new(Cause::Permanent, "the listing gives the same page again"));
        }
        *token() = next;
        Ok((files.chain(folders).filter_map(entry).collect(), token().is_some()))
    }
}
