//! A store in memory, for tests. It keeps only names, and refuses the second part of every multipart upload.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;

use super::client::Client;
use super::fault::{Cause, Fault};
use super::store::{Attempt, Entry, Object, Pages, Parts, Store};
use crate::lang::spec::{Connection, Scheme};

/// The name that the store holds while a multipart upload is open.
pub const OPEN_UPLOAD: &str = "open upload";

#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<BTreeMap<String, SystemTime>>>);

impl MemoryStore {
    pub fn client(&self) -> Client {
        super::runtime::start().unwrap();
        let connection = Connection { retries: 0, ..Connection::default() };
        Client::new(Box::new(self.clone()), "az://memory", Scheme::Az, &connection)
    }

    pub fn add(&self, key: &str, modified: SystemTime) {
        self.0.lock().unwrap().insert(key.into(), modified);
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.lock().unwrap().keys().cloned().collect()
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn endpoints(&self) -> Vec<String> {
        vec!["memory".into()]
    }

    async fn len(&self, _: usize, key: &str) -> Attempt<u64> {
        self.0.lock().unwrap().get(key).map(|_| 0).ok_or(Fault::new(Cause::Missing, "not found"))
    }

    async fn open(&self, _: &str) -> Attempt<Box<dyn Object>> {
        Err(Fault::new(Cause::Permanent, "this store keeps no content"))
    }

    async fn put(&self, _: usize, key: &str, _: Bytes) -> Attempt<()> {
        self.add(key, SystemTime::now());
        Ok(())
    }

    async fn begin(&self, _: usize, _: &str) -> Attempt<Box<dyn Parts>> {
        self.add(OPEN_UPLOAD, SystemTime::now());
        Ok(Box::new(self.clone()))
    }

    async fn delete(&self, _: usize, key: &str) -> Attempt<()> {
        self.0.lock().unwrap().remove(key);
        Ok(())
    }

    fn list(&self, folder: &str, _: bool) -> Attempt<Box<dyn Pages>> {
        let entry = |(key, modified): (&String, &SystemTime)| {
            let name = key.strip_prefix(folder)?.strip_prefix('/')?.into();
            Some(Entry { name, len: Some(0), modified: *modified, etag: None })
        };
        Ok(Box::new(self.0.lock().unwrap().iter().filter_map(entry).collect::<Vec<_>>()))
    }
}

#[async_trait]
impl Parts for MemoryStore {
    async fn put(&self, index: u64, _: Bytes) -> Attempt<()> {
        if index == 1 { Err(Fault::new(Cause::ServerError, "500")) } else { Ok(()) }
    }

    async fn complete(&self) -> Attempt<()> {
        Ok(())
    }

    async fn abort(&self) -> Attempt<()> {
        self.delete(0, OPEN_UPLOAD).await
    }
}

#[async_trait]
impl Pages for Vec<Entry> {
    async fn next(&self, _: usize) -> Attempt<(Vec<Entry>, bool)> {
        Ok((self.clone(), false))
    }
}
