//! The files that stay open under `open = keep` and `open = at_start`, with the headers that were read from them.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use super::rank::Address;
use crate::base::sync::locked;
use crate::format::{Layout, MetadataRange};
use crate::storage::KeptFile;

/// The indexes of a file and of one of its objects.
pub type ObjectId = (u64, u64);

#[derive(Clone)]
pub struct KeptObject {
    pub handle: KeptFile,
    /// The object's length if the open measured it, and the hash of its path if the worker needed that.
    pub len: u64,
    pub id: u64,
}

/// What a reader has learnt of a file, and need not read again.
#[derive(Clone)]
pub struct Headers {
    pub layout: Layout,
    pub metadata_requested: usize,
    pub index_nodes: Option<Box<IndexNodes>>,
}

/// The nodes of a file's index that its library would keep in memory, and those that remain to be read.
#[derive(Clone, Default)]
pub struct IndexNodes {
    pub cached: HashSet<MetadataRange>,
    pub unread: VecDeque<MetadataRange>,
}

/// The files that one worker keeps, apart from its current file.
#[derive(Default)]
pub struct KeptFiles {
    /// Each object has the number of its last use.
    objects: BTreeMap<ObjectId, (u64, KeptObject)>,
    by_last_use: BTreeMap<u64, ObjectId>,
    uses: u64,
    pub headers: HashMap<u64, Headers>,
    /// The files that the worker's rank has opened at its start.
    pub of_rank: Option<Arc<KeptFiles>>,
}

impl KeptFiles {
    pub fn len(&self) -> u64 {
        self.objects.len() as u64
    }

    pub fn insert(&mut self, id: ObjectId, object: KeptObject) {
        self.uses += 1;
        self.by_last_use.insert(self.uses, id);
        self.objects.insert(id, (self.uses, object));
    }

    /// Whether [`take`](Self::take) would find the object.
    pub fn has(&self, id: ObjectId) -> bool {
        self.objects.contains_key(&id) || self.of_rank.as_ref().is_some_and(|of_rank| of_rank.has(id))
    }

    /// Removes one of the worker's objects, or else shares one of its rank's.
    pub fn take(&mut self, id: ObjectId) -> Option<KeptObject> {
        let Some((last_use, object)) = self.objects.remove(&id) else {
            return Some(self.of_rank.as_ref()?.objects.get(&id)?.1.clone());
        };
        self.by_last_use.remove(&last_use);
        Some(object)
    }

    /// Removes the worker's headers of a file, or else copies its rank's.
    pub fn take_headers(&mut self, file: u64) -> Option<Headers> {
        self.headers.remove(&file).or_else(|| self.of_rank.as_ref()?.headers.get(&file).cloned())
    }

    /// Removes the object that was used longest ago. A file's headers go with its last object.
    pub fn take_oldest(&mut self) -> Option<(ObjectId, KeptObject)> {
        let (_, id @ (file, _)) = self.by_last_use.pop_first()?;
        let (_, object) = self.objects.remove(&id)?;
        if !self.has_object_of(file) {
            self.headers.remove(&file);
        }
        Some((id, object))
    }

    pub fn has_object_of(&self, file: u64) -> bool {
        self.objects.range((file, 0)..=(file, u64::MAX)).next().is_some()
    }

    pub fn objects(&self) -> impl Iterator<Item = (ObjectId, &KeptObject)> {
        self.objects.iter().map(|(id, (_, object))| (*id, object))
    }
}

/// The files that each of this host's ranks has opened at its start. They are closed when the phase ends.
#[derive(Default)]
pub struct SharedFiles(Mutex<HashMap<usize, RankFiles>>);

enum RankFiles {
    Opening { waiting: Vec<Address> },
    Open(Arc<KeptFiles>),
}

/// A worker's part in its rank's start.
pub enum Role {
    /// The worker must open the files, and then call [`SharedFiles::publish`].
    Opens,
    /// The worker is woken once the files are open.
    Waits,
    Shares(Arc<KeptFiles>),
}

impl SharedFiles {
    pub fn join(&self, rank: usize, worker: Address) -> Role {
        let mut ranks = locked(&self.0);
        match ranks.get_mut(&rank) {
            Some(RankFiles::Open(files)) => Role::Shares(files.clone()),
            Some(RankFiles::Opening { waiting }) => {
                waiting.push(worker);
                Role::Waits
            }
            None => {
                ranks.insert(rank, RankFiles::Opening { waiting: Vec::new() });
                Role::Opens
            }
        }
    }

    /// Ends a rank's start, and returns the workers to wake. Without `files`, the rank's next epoch starts anew.
    pub fn publish(&self, rank: usize, files: Option<Arc<KeptFiles>>) -> Vec<Address> {
        let mut ranks = locked(&self.0);
        let before = match files {
            Some(files) => ranks.insert(rank, RankFiles::Open(files)),
            None => ranks.remove(&rank),
        };
        if let Some(RankFiles::Opening { waiting }) = before { waiting } else { Vec::new() }
    }
}
